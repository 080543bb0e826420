/* What occ inspect and occ resources share: a target, a launch, and the kernels' ratings. */
#ifndef CLI_INSPECT_RATE_H
#define CLI_INSPECT_RATE_H

#include "client/cli/print/json.h"
#include "client/cli/session.h"
#include "client/inspect/occd_inspect.h"

/* The value of --arch. `context` is a char[PROTO_TARGET_SIZE]. */
void take_target(void *context, const char *text);

/* As occd_rate(), with keys marked in the reasons. Dies if the daemon does not answer. */
struct occd_rating **rate_kernels(struct session *session, const struct occd_kernel *const *kernels,
                                  size_t count, const struct occd_query *launch, unsigned flags);

/* Writes a map with the keys that occ inspect --json gives a rating. */
void rating_put_json(struct json *json, const char *key, const struct occd_rating *rating);

#endif
