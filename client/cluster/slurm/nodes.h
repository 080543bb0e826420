/* Slurm's nodes, and sets of them in Slurm's notation. */
#ifndef CLI_SLURM_NODES_H
#define CLI_SLURM_NODES_H

#include <stdio.h>

#include "proto/codec/codec.h"

/* GPUs that a job cannot tell apart when it asks for them. */
struct slurm_gres {
    const char *type; /* may be blank */
    int64_t count;
};

struct slurm_node {
    const char *name, *features;
    struct slurm_gres *gres;
    size_t gres_count;
    int64_t gpus, mps, shards; /* of all types */
};

/* Reads lines of sinfo -hNo '%N %G %f' into the zone, and sorts them by name. Dies on failure. */
struct proto_list slurm_read_nodes(FILE *stream, msgpack_zone *zone);

/* NULL if there is none of that name. */
const struct slurm_node *slurm_find_node(struct proto_list nodes, const char *name);

/* Whether the name can stand in a list of hosts. */
bool slurm_is_host(const char *name);

/* An order in which gpu9 comes just before gpu10. */
int slurm_compare_hosts(const char *left, const char *right);

/* Writes names that are in that order as gpu[01-16,20],big. */
void slurm_write_hosts(FILE *stream, const char *const *names, size_t count);

#endif
