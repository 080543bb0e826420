/* How many blocks one SM holds. The arithmetic is the same for both vendors. */
#ifndef MODEL_OCCUPANCY_H
#define MODEL_OCCUPANCY_H

#include <limits.h>

#include "daemon/model/gpu.h"
#include "proto/answer.h"

#define MODEL_NO_LIMIT INT_MAX
#define MODEL_SGPR_UNIT 16
#define MODEL_TRAP_SGPRS 16 /* every wave pays for the trap handler's */

struct model_occupancy {
    int blocks;
    int warps;                      /* of one block */
    int limits[PROTO_RESOURCE_END]; /* blocks that each resource allows */
};

void model_occupancy(const struct model_block *block, struct model_occupancy *occupancy);

/*
 * Grants the block what its figures cannot show: the larger pool of barriers, that it shares tensor
 * memory, and that it is launched with oversized shared memory. `occupancy` is the block's, before
 * and after.
 */
void model_assume_best(const struct model_gpu *gpu, bool cooperative, struct model_block *block,
                       struct model_occupancy *occupancy);

/* What the hardware really sets aside: per lane, per wave and per block. */
static inline int model_reg_cost(const struct model_block *block)
{
    return round_up(block->regs, block->sm->reg_unit);
}

static inline int model_sgpr_cost(const struct model_block *block)
{
    return round_up(block->sgprs, MODEL_SGPR_UNIT) + MODEL_TRAP_SGPRS;
}

static inline int model_smem_cost(const struct model_block *block)
{
    return round_up(block->smem + block->sm->smem_reserved, block->sm->smem_unit);
}

static inline int model_barrier_pool(const struct model_block *block)
{
    return block->in_larger_pool ? block->sm->barrier_pool_max : block->sm->barrier_pool;
}

/* The warps that an SM's registers hold, and its SGPRs. */
int model_warps_by_regs(const struct model_block *block);
int model_warps_by_sgprs(const struct model_block *block);

/* The most warps that one block may have, by the launch's own check of its registers. */
int model_most_block_warps(const struct model_block *block);

/* The SM's shared memory under the block's carve-out, when it must hold `cost` bytes. */
int model_smem_pool(const struct model_block *block, int cost);

/* `stated` has the figures that were given, and the worst SGPR count if that was not. */
struct model_kernel {
    struct model_block worst, stated, best;
    struct model_occupancy at_worst, at_stated, at_best;
};

/* Whether no assignment of its warpgroups has the registers that their setmaxnreg asks for. */
static inline bool model_setmaxnreg_hangs(const struct proto_query *query,
                                          const struct model_kernel *kernel)
{
    return model_reg_cost(&kernel->worst) < query->build.setmaxnreg_regs_min && !query->doubt[0];
}

/* Fails as model_read_kernel() does. */
int model_bound_kernel(const struct model_gpu *gpu, const struct proto_query *query,
                       struct model_kernel *kernel, struct proto_error *error);

#endif
