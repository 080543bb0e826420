#include "client/cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/print/print.h"
#include "client/inspect/occd_inspect.h"

#define LONGEST_LINE 2048

void cli_warn(const char *format, ...)
{
    char line[LONGEST_LINE];

    FORMAT_ARGUMENTS(line, format);
    proto_clean_text(line, sizeof line, line, strlen(line));
    terminal_end_progress();
    fflush(stdout);
    fprintf(stderr, "occ: %s\n", line);
}

void cli_die(enum cli_status status, const char *format, ...)
{
    char line[LONGEST_LINE];

    FORMAT_ARGUMENTS(line, format);
    cli_warn("%s", line);
    /* Whatever is still allocated goes with the process. */
    _Exit((int)status);
}

void cli_refuse(const char *format, ...)
{
    struct phrase marked;

    FORMAT_ARGUMENTS(marked.text, format);
    cli_die(CLI_BAD_INPUT, "%s", spelling_of(marked.text).text);
}

enum cli_status cli_status_of(int code)
{
    switch (code) {
    case OCCD_ERROR_INVALID:
    case OCCD_ERROR_UNKNOWN_DEVICE:
    case OCCD_ERROR_AMBIGUOUS:
        return CLI_BAD_INPUT;
    case OCCD_ERROR_FAILED:
        return CLI_FAILED;
    default:
        return CLI_UNAVAILABLE;
    }
}

void cli_die_of(const struct proto_error *error)
{
    cli_die(cli_status_of((int)error->code), "%s", spelling_of(error->message).text);
}

void cli_die_of_failure(const struct occd_failure *failure)
{
    if (!failure)
        cli_die(CLI_UNAVAILABLE, "out of memory");
    cli_warn("%s", spelling_of(failure->message).text);
    for (const char *const *candidate = failure->candidates; *candidate; candidate++)
        fprintf(stderr, "  %s\n", *candidate);
    _Exit((int)cli_status_of(failure->error));
}

void *cli_allocated(void *pointer)
{
    if (!pointer)
        cli_die(CLI_UNAVAILABLE, "out of memory");
    return pointer;
}

enum cli_status cli_status_of_verdict(enum proto_verdict verdict)
{
    return verdict == PROTO_FITS           ? CLI_OK
           : verdict == PROTO_DOES_NOT_FIT ? CLI_FAILED
                                           : CLI_UNCERTAIN;
}

enum cli_status cli_worse(enum cli_status a, enum cli_status b)
{
    static const int rank[] = {
        [CLI_UNCERTAIN] = 1, [CLI_UNAVAILABLE] = 2, [CLI_FAILED] = 3, [CLI_BAD_INPUT] = 4};

    return rank[a] >= rank[b] ? a : b;
}
