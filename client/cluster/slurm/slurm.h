/* What occ does for Slurm: its configuration, and both halves of the plugin's work. */
#ifndef CLI_SLURM_SLURM_H
#define CLI_SLURM_SLURM_H

#include <stdio.h>

#include "client/cluster/placement/placement.h"

/* Dies unless slurm.conf would read the name as that of one node. */
void slurm_check_node_name(const char *name);

/* The node's lines of slurm.conf and gres.conf. `shards` is for each GPU, and may be 0. */
void slurm_write_configuration(FILE *stream, const struct proto_export *export, int64_t shards);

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
enum cli_status slurm_plan(struct query_options *options, struct session *session);

/*
 * Prints the least capacity of the task's GPUs, or nothing if it has none, or else the verdict. The
 * plugin takes a failure with nothing on standard output for a possible fault of the node.
 */
enum cli_status slurm_check(struct query_options *options, struct session *session);

#endif
