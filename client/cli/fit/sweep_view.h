/* A sweep as text, as CSV and as a chart. */
#ifndef CLI_FIT_SWEEP_VIEW_H
#define CLI_FIT_SWEEP_VIEW_H

#include <stdio.h>

#include "client/cli/print/phrases.h"
#include "client/cli/query_options.h"

/* registers a thread */
const char *sweep_axis_title(enum proto_vendor vendor, enum proto_axis over);
struct phrase sweep_value(enum proto_axis over, int64_t value);

void sweep_print(const struct posed *posed, const struct proto_sweep *sweep);
void sweep_print_csv(const struct proto_sweep *sweep);
void sweep_write_svg(FILE *stream, const struct posed *posed, const struct proto_sweep *sweep);

#endif
