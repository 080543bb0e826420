#include "daemon/model/kernel.h"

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
