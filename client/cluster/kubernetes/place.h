/* Where a grid fits, as a pod's nodeAffinity. */
#ifndef CLI_KUBERNETES_PLACE_H
#define CLI_KUBERNETES_PLACE_H

#include "client/cli/query_options.h"

/* These print it. `vendor` is as for query_options_catalog(). */
enum cli_status kubernetes_place_from_inventory(struct query_options *options,
                                                struct session *session);
enum cli_status kubernetes_place_from_catalog(struct query_options *options,
                                              struct session *session, enum proto_vendor vendor);

#endif
