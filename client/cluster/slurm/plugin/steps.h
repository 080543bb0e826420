/*
 * Keeps srun's step valid where the filter gives the job's GRES a type. Slurm passes that type on
 * to the step, and then refuses it in two cases: beside the untyped count of --gpus-per-node, and
 * for shards that have no type in slurm.conf. Nothing shows which nodes' shards have one.
 */
#ifndef SLURM_STEPS_H
#define SLURM_STEPS_H

#include "client/cluster/slurm/plugin/slurm_api.h"

/*
 * In an srun that starts a job. NULL, unless the filter must keep a type out of the per-node
 * request: then the fields that srun does not repeat in its step, job and perhaps task.
 */
const char *steps_prepare_first(void);

/* In an srun within a job. */
void steps_prepare_next(void);

/* On the node: takes what those have set out of a task's variables. */
void steps_clean_task(spank_t spank);

#endif
