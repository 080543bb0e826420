#include "client/cli/inspect/rate.h"

#include <ctype.h>
#include <stdio.h>

#include "client/cli/query_options.h"

void take_target(void *context, const char *text)
{
    char *target = context;

    snprintf(target, PROTO_TARGET_SIZE, "%s%s", isdigit((unsigned char)text[0]) ? "sm_" : "", text);
    for (char *at = target; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (target[strspn(target, "abcdefghijklmnopqrstuvwxyz0123456789_:+-")] ||
        !proto_target_vendor(target))
        cli_die(CLI_BAD_INPUT, "--arch must be a target such as sm_90 or gfx942, not '%s'", text);
}

void rate_check_launch(const struct occd_query *launch)
{
    query_options_check_ranges(launch);
}

struct occd_rating **rate_kernels(struct session *session, const struct occd_kernel *const *kernels,
                                  size_t count, const struct occd_query *launch, unsigned flags)
{
    struct occd_rating **ratings;
    struct occd_failure *failure;

    if (occd_rate(session_client(session), kernels, count, launch, flags | OCCD_MARK_KEYS, &ratings,
                  &failure) != OCCD_OK)
        cli_die_of_failure(failure);
    return ratings;
}
