/* What occ does for Slurm: its configuration, and both halves of the plugin's work. */
#ifndef CLUSTER_SLURM_H
#define CLUSTER_SLURM_H

#include "client/cli/print/print.h"
#include "client/cluster/placement/placement.h"

/* Dies unless slurm.conf would read the name as that of one node. */
void slurm_check_node_name(const char *name);

/* The node's lines of slurm.conf and gres.conf. `shards` is for each GPU, and may be 0. */
void slurm_write_configuration(FILE *stream, const struct proto_export *export, int64_t shards);

/*
 * Returns 0 if the type cannot mean that GPU. Of a node's types, the GPU has the one of the highest
 * rank: one that names its MIG profile, and then the longest, so that an L40S is not taken for an
 * l4.
 */
size_t slurm_type_rank(const char *type, const struct proto_placement_kind *kind);

/*
 * Reads Slurm's nodes from standard input, and prints one line for job_submit.lua:
 *
 *     occd1;nodes=gpu[01-16] fits=a100:8 others=0 mps=62 features=ib;nodes=...
 *
 * Of each node, `fits` counts the GPUs that hold the grid by GRES type, and `others` the rest.
 * `mps` and `shard`, on nodes that have them, are the least count that is enough. `only=mps`
 * keeps other jobs off GPUs where the grid fits only with a stated share. `features` is
 * left out where those of Slurm are not known. If no node suits, it prints the reasons instead.
 */
enum cli_status slurm_plan(struct placer *placer);

#endif
