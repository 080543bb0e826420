/* What the catalog says of a grid, for each kind of GPU. */
#ifndef CLI_KUBERNETES_JUDGEMENT_H
#define CLI_KUBERNETES_JUDGEMENT_H

#include "client/cli/query_options.h"
#include "client/cluster/kubernetes/affinity.h"
#include "proto/place.h"

#define JUDGEMENT_ANY_MODE LABEL_MODE_COUNT

/* A kind fits in a mode if it is in `tried` and not in that mode's set. All zeros has tried none.
 */
struct judgement {
    struct label_set tried, failed[LABEL_MODE_COUNT];
    bool cooperative; /* the launch is, by the flag or by a binary */
    bool uncertain;
    struct proto_refusals refusals;
};

/*
 * Asks about one entry of the catalog, and returns in how many modes it fits. A kind fits only if
 * all its entries that were added do.
 */
size_t judgement_add(struct query_options *options, struct session *session,
                     struct proto_device device, struct judgement *judgement);

/* `kind` is from label_kind(). JUDGEMENT_ANY_MODE asks that it fit in every mode. */
bool judgement_fits(const struct judgement *judgement, const char *kind, size_t mode);

void judgement_free(struct judgement *judgement);

#endif
