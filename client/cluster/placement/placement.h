/* Where on an inventory a grid fits. */
#ifndef CLUSTER_PLACEMENT_H
#define CLUSTER_PLACEMENT_H

#include <stdio.h>

#include "client/cli/query_options.h"
#include "proto/place.h"

struct placed_gpu {
    const char *node; /* the GPUs of one node share this pointer */
    const char *id, *pci;
    int64_t index;
    const struct proto_placement_kind *kind; /* it has the verdict */
    size_t node_number;                      /* nodes are numbered as they first appear */
    size_t group;                            /* what they were last sorted by */
};

/* It owns all its memory, so it outlasts the session's later calls. */
struct placement {
    struct placed_gpu *gpus; /* by verdict with the fitting ones first, and then by node */
    size_t count, counts[PROTO_DOES_NOT_FIT + 1]; /* of all, and by verdict */
    const struct proto_placement_kind *kinds;
    const struct proto_rejection *rejected;
    size_t kind_count, rejected_count;
    msgpack_zone *zone;
};

/* With --file, each kind of GPU is judged by its own image. */
struct placement placement_ask(struct query_options *options, struct session *session);

/* The same without the `gpus`, which is quicker on a large inventory. */
struct placement placement_ask_kinds(struct query_options *options, struct session *session);

/* Puts each node's GPUs together, with those where the grid fits first. */
void placement_sort_by_node(struct placement *placement);

/* The number of GPUs from this one on that are on its node and in its group. */
size_t placement_node_size(const struct placement *placement, const struct placed_gpu *first);

/* Whether an export could not be read, on whose GPUs the grid may fit. */
bool placement_lacks_exports(const struct placement *placement);

void placement_warn_of_rejections(const struct placement *placement);

/* Prints the GPUs for people, grouped by model and reason. It sorts them so. */
void placement_print(struct placement *placement);

void placement_free(struct placement *placement);

/* Orders the names of nodes so that gpu9 comes just before gpu10. */
int hosts_compare(const char *left, const char *right);

/* Writes names in Slurm's notation, as gpu[01-16,20],big. It is shortest if they are in order. */
void hosts_write(FILE *stream, const char *const *names, size_t count);

#endif
