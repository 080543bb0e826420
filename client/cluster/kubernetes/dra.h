/* Where a grid fits, as selectors for Dynamic Resource Allocation. */
#ifndef CLI_KUBERNETES_DRA_H
#define CLI_KUBERNETES_DRA_H

#include "client/cli/query_options.h"

/* These print them. `vendor` is as for query_options_catalog(). */
enum cli_status dra_place_from_inventory(struct query_options *options, struct session *session);
enum cli_status dra_place_from_catalog(struct query_options *options, struct session *session,
                                       enum proto_vendor vendor);

#endif
