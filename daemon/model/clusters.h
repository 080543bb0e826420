/*
 * The SMs that thread-block clusters reach. A cluster stays inside one of the groups that the
 * driver makes of the SMs: one for each GPC, and a few singletons of just one pair.
 */
#ifndef MODEL_CLUSTERS_H
#define MODEL_CLUSTERS_H

#include "daemon/model/gpu.h"

#define MODEL_PORTABLE_CLUSTER 8

struct model_clusters {
    int size;
    bool whole_pairs; /* they cannot use one SM of a pair without the other */
    int64_t total;    /* the device's SMs */
    int64_t missing;  /* of those, any that are taken */
    int64_t counted;  /* what a probe found them to reach with none taken, or 0 */
};

/* The SMs that they cover at the least. */
int64_t model_cluster_reach(const struct model_gpu *gpu, struct model_clusters clusters);

/* What they cover on the cards of this model whose groups are published; 0 for any other model. */
int model_published_reach(const struct proto_device *device, int size);

#endif
