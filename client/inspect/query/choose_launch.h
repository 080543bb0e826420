/* Chooses the recorded launch that a query is about. */
#ifndef INSPECT_QUERY_CHOOSE_LAUNCH_H
#define INSPECT_QUERY_CHOOSE_LAUNCH_H

#include "client/inspect/query/choose_kernel.h"

/*
 * As inspect_choose_kernel(), and 1 once the query is filled. 0 if the builds' kernels are meant:
 * no recording was asked for, or no launch matches.
 */
int inspect_choose_launch(const struct inspect_chooser *chooser, const struct proto_device *device,
                          struct proto_query *query, struct proto_notes *notes,
                          struct proto_notes *candidates, struct proto_error *error);

#endif
