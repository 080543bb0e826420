#include "daemon/model/occupancy.h"

/* The launch checks registers as if warps came in fours, also on sm_60 with its two halves. */
#define CHECKED_PARTITIONS 4
/* Tensor memory has 512 columns, and an allocation takes at least 32. */
#define MOST_TENSOR_MEMORY_BLOCKS 16

int model_warps_by_regs(const struct model_block *block)
{
    const struct model_sm *sm = block->sm;

    return block->regs > sm->max_regs ? 0 : sm->reg_file / model_reg_cost(block) * sm->partitions;
}

int model_warps_by_sgprs(const struct model_block *block)
{
    const struct model_sm *sm = block->sm;

    if (!sm->sgpr_file || !block->sgprs)
        return MODEL_NO_LIMIT;
    return sm->sgpr_file / model_sgpr_cost(block) * sm->partitions;
}

int model_most_block_warps(const struct model_block *block)
{
    if (!block->sm->regs_per_block)
        return MODEL_NO_LIMIT;
    return round_down(block->sm->regs_per_block / model_reg_cost(block), CHECKED_PARTITIONS);
}

int model_smem_pool(const struct model_block *block, int cost)
{
    const struct model_sm *sm = block->sm;

    if (block->carveout == MODEL_DEFAULT_CARVEOUT || !sm->carveouts)
        return sm->smem_pool;
    int64_t wanted = most_of((int64_t)sm->smem_pool * block->carveout / 100, cost);
    const uint8_t *step = sm->carveouts;
    while (*step != UINT8_MAX && *step * 1024 < wanted)
        step++;
    return *step == UINT8_MAX ? sm->smem_pool : (int)least_of(*step * 1024, sm->smem_pool);
}

static int register_limit(const struct model_block *block, int warps)
{
    int regs_per_block = block->sm->regs_per_block;

    if (regs_per_block &&
        model_reg_cost(block) * round_up(warps, CHECKED_PARTITIONS) > regs_per_block)
        return 0;
    return model_warps_by_regs(block) / warps;
}

static int smem_limit(const struct model_block *block)
{
    const struct model_sm *sm = block->sm;
    int cost = model_smem_cost(block);

    if (block->smem > sm->smem_per_block)
        return 0;
    return cost ? model_smem_pool(block, cost) / cost : MODEL_NO_LIMIT;
}

void model_occupancy(const struct model_block *block, struct model_occupancy *occupancy)
{
    const struct model_sm *sm = block->sm;
    int warps = divide_up(block->threads, sm->warp_size);
    int sgpr_warps = model_warps_by_sgprs(block);
    int *limits = occupancy->limits;

    limits[PROTO_THREADS] = block->threads > block->max_threads ? 0 : sm->warp_slots / warps;
    limits[PROTO_REGISTERS] = register_limit(block, warps);
    limits[PROTO_SGPRS] = sgpr_warps == MODEL_NO_LIMIT ? MODEL_NO_LIMIT : sgpr_warps / warps;
    limits[PROTO_SHARED_MEMORY] = smem_limit(block);
    limits[PROTO_BLOCKS] =
        warps == 1 && sm->single_warps_unbound ? MODEL_NO_LIMIT : sm->block_slots;
    /* Each block slot has a barrier. Where the driver shows no such limit, one is not listed. */
    limits[PROTO_BARRIERS] = sm->barrier_pool && block->barriers > (sm->barriers_unchecked ? 1 : 0)
                                 ? model_barrier_pool(block) / block->barriers
                                 : MODEL_NO_LIMIT;
    /* A GPU without rules may run such a kernel, and no limit is known for it. */
    limits[PROTO_TENSOR_MEMORY] = !block->tensor_memory || !sm->tensor_memory ? MODEL_NO_LIMIT
                                  : block->shares_tensor_memory ? MOST_TENSOR_MEMORY_BLOCKS
                                                                : 1;

    int blocks = MODEL_NO_LIMIT;
    for (int resource = PROTO_THREADS; resource < PROTO_RESOURCE_END; resource++)
        blocks = limits[resource] < blocks ? limits[resource] : blocks;
    occupancy->blocks = blocks;
    occupancy->warps = warps;
}

void model_assume_best(const struct model_gpu *gpu, bool cooperative, struct model_block *block,
                       struct model_occupancy *occupancy)
{
    const struct model_sm *sm = block->sm;

    if (block->barriers > 1 && sm->barrier_pool_max > sm->barrier_pool) {
        block->in_larger_pool = true;
        model_occupancy(block, occupancy);
    }
    /* The driver refuses a cooperative launch above one block an SM, whatever the kernel does. */
    if (block->tensor_memory && !cooperative) {
        block->shares_tensor_memory = true;
        model_occupancy(block, occupancy);
    }
    if (sm->smem_oversized && occupancy->limits[PROTO_SHARED_MEMORY] == occupancy->blocks &&
        (block->carveout == MODEL_DEFAULT_CARVEOUT || block->smem > sm->smem_per_block)) {
        block->sm = &gpu->oversized;
        model_occupancy(block, occupancy);
    }
}
