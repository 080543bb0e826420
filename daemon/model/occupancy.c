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

/* Returns whether the figure rose. */
static bool raise_to(int *figure, int64_t most)
{
    if (most <= *figure)
        return false;
    *figure = (int)most;
    return true;
}

/* A launch with more shared memory than a block can have fails, and does not hang. */
static bool assume_worst(const struct model_gpu *gpu, const struct proto_query *query,
                         struct model_block *block)
{
    const struct proto_build *build = &query->build;
    int64_t smem = most_of(most_of(query->kernel.smem, build->smem_max), 0) +
                   most_of(most_of(query->kernel.static_smem, build->static_smem_max), 0);
    bool raised = raise_to(&block->smem, least_of(smem, block->sm->smem_per_block));

    if (build->tensor_memory_max > 0 && (block->sm->tensor_memory || !gpu->has_rules) &&
        !block->tensor_memory)
        raised = block->tensor_memory = true;
    raised |= raise_to(&block->regs, least_of(build->regs_max, block->sm->max_regs));
    return raise_to(&block->barriers, build->barriers_max) || raised;
}

int model_bound_kernel(const struct model_gpu *gpu, const struct proto_query *query,
                       struct model_kernel *kernel, struct proto_error *error)
{
    const struct proto_kernel *figures = &query->kernel;
    struct model_block *block = &kernel->best;
    struct proto_kernel lightest;

    /* A binary may not say what it needs. The lightest kernel then gives an upper bound. */
    if (query->doubt[0] || proto_given(query->build.regs_max)) {
        lightest = *figures;
        if (query->doubt[0])
            lightest.threads = proto_or(lightest.threads, proto_or(query->required_threads, 1));
        if (!proto_given(lightest.vgprs))
            lightest.regs = proto_or(lightest.regs, 1);
        figures = &lightest;
    }
    if (model_read_kernel(gpu, figures, block, error) < 0)
        return -1;
    block->max_threads = (int)least_of(block->max_threads, proto_or(query->max_threads, INT_MAX));
    if (proto_or(query->required_threads, block->threads) != block->threads)
        block->max_threads = 0;
    model_occupancy(block, &kernel->at_best);

    kernel->stated = *block;
    kernel->at_stated = kernel->at_best;
    if (block->sm->sgpr_file && block->sgprs == 0) {
        kernel->stated.sgprs = MODEL_MOST_SGPRS;
        model_occupancy(&kernel->stated, &kernel->at_stated);
    }
    kernel->worst = kernel->stated;
    kernel->at_worst = kernel->at_stated;
    if (assume_worst(gpu, query, &kernel->worst))
        model_occupancy(&kernel->worst, &kernel->at_worst);
    model_assume_best(gpu, query->launch == PROTO_COOPERATIVE, block, &kernel->at_best);
    return 0;
}
