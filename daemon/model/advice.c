/* The occupancy arithmetic run backwards: what to change, and what is free. */
#include "daemon/model/capacity.h"

#include <stdlib.h>

/* The most of each resource that lets `blocks` blocks of `warps` warps share an SM. */

static int most_regs(const struct model_sm *sm, int blocks, int warps)
{
    int most = sm->reg_file / divide_up(blocks * warps, sm->partitions);

    if (sm->regs_per_block)
        most = (int)least_of(most, sm->regs_per_block / round_up(warps, 4));
    return (int)least_of(round_down(most, sm->reg_unit), sm->max_regs);
}

static int most_sgprs(const struct model_sm *sm, int blocks, int warps)
{
    int cost = sm->sgpr_file / divide_up(blocks * warps, sm->partitions);

    return (int)least_of(round_down(cost, MODEL_SGPR_UNIT) - MODEL_TRAP_SGPRS, MODEL_MOST_SGPRS);
}

static int most_smem(const struct model_block *block, int blocks)
{
    const struct model_sm *sm = block->sm;
    /* A low carve-out grows to hold one block, and no further. */
    int pool = blocks == 1 ? sm->smem_pool : model_smem_pool(block, 1);

    return (int)least_of(round_down(pool / blocks, sm->smem_unit) - sm->smem_reserved,
                         sm->smem_per_block);
}

static void lower(int *figure, int most, int64_t *advice)
{
    if (*figure > most)
        *advice = *figure = most;
}

/* With setmaxnreg each warpgroup has a role, and their number sets the registers to share. */
static bool has_fixed_threads(const struct proto_query *query)
{
    return proto_given(query->required_threads) || proto_given(query->build.setmaxnreg_regs);
}

static void advise_threads(const struct proto_query *query, struct model_block *block, int blocks,
                           struct proto_amounts *advice)
{
    const struct model_sm *sm = block->sm;

    if (block->max_threads == 0) {
        advice->threads = block->threads = (int)query->required_threads;
        block->max_threads = sm->max_threads;
    }
    if (has_fixed_threads(query) && block->threads <= block->max_threads)
        return;
    lower(&block->threads,
          (int)least_of(sm->warp_slots / blocks * sm->warp_size, block->max_threads),
          &advice->threads);
}

/* Dynamic shared memory goes first, since changing it needs no new build. */
static void advise_smem(const struct proto_kernel *kernel, struct model_block *block, int blocks,
                        struct proto_amounts *advice)
{
    int64_t fixed = proto_or(kernel->static_smem, 0);
    int most = (int)most_of(most_smem(block, blocks), 0);

    if (block->smem <= most)
        return;
    block->smem = most;
    if (kernel->smem > 0)
        advice->smem = most_of(most - fixed, 0);
    if (fixed > most)
        advice->static_smem = most;
}

/* `next` is one more block than now. */
static bool advise_for(const struct model_gpu *gpu, const struct proto_query *query,
                       struct model_block block, int blocks, int next, struct proto_answer *answer)
{
    const struct model_sm *sm = block.sm;
    struct proto_amounts *advice = &answer->advice;
    struct model_occupancy after;

    advise_threads(query, &block, blocks, advice);
    int warps = divide_up(block.threads, sm->warp_size);
    lower(&block.regs, most_regs(sm, blocks, warps), &advice->regs);
    bool starves = proto_given(advice->regs) && block.regs < query->build.setmaxnreg_regs;
    if (sm->sgpr_file)
        lower(&block.sgprs, most_sgprs(sm, blocks, warps), &advice->sgprs);
    advise_smem(&query->kernel, &block, blocks, advice);
    if (sm->barrier_pool)
        lower(&block.barriers, sm->barrier_pool / blocks, &advice->barriers);

    after.blocks = 0;
    if (block.regs > 0)
        model_occupancy(&block, &after);
    if (after.blocks >= blocks && starves && blocks == next)
        proto_notef(&answer->notes,
                    "%d blocks an SM need at most %d registers, at which the kernel would hang "
                    "unless its setmaxnreg counts fall too, to average no more than that",
                    blocks, block.regs);
    if (after.blocks < blocks || starves) {
        proto_init_present(&proto_amounts_message, advice);
        return false;
    }
    answer->tuning.blocks_per_sm = after.blocks;
    if (gpu->device.vendor == PROTO_AMD && proto_given(advice->regs))
        answer->tuning.waves_per_eu = divide_up(blocks * warps, sm->partitions);
    return true;
}

static void find_headroom(const struct proto_query *query, const struct model_block *block,
                          const struct model_occupancy *now, struct proto_amounts *headroom)
{
    const struct model_sm *sm = block->sm;

    headroom->regs = most_regs(sm, now->blocks, now->warps) - block->regs;
    headroom->smem = most_of(most_smem(block, now->blocks) - block->smem, 0);
    if (sm->sgpr_file && proto_given(query->kernel.sgprs))
        headroom->sgprs = most_of(most_sgprs(sm, now->blocks, now->warps) - block->sgprs, 0);
}

/* Of the block sizes that keep the most warps resident, the nearest to the present one. */
static void find_best_threads(const struct model_block *block, const struct model_occupancy *now,
                              struct proto_tuning *tuning)
{
    const struct model_sm *sm = block->sm;
    const int *limits = now->limits;
    int64_t room =
        least_of(sm->warp_slots, least_of(model_warps_by_regs(block), model_warps_by_sgprs(block)));
    int64_t largest = least_of(block->max_threads / sm->warp_size, model_most_block_warps(block));
    int64_t blocks = least_of(least_of(room, limits[PROTO_SHARED_MEMORY]),
                              least_of(limits[PROTO_BARRIERS], limits[PROTO_TENSOR_MEMORY]));
    int64_t present = (int64_t)now->blocks * now->warps, best = present;
    int best_warps = 0;

    if (present == room)
        return;
    for (int warps = 1; warps <= largest; warps++) {
        if (warps > 1 || !sm->single_warps_unbound)
            blocks = least_of(blocks, sm->block_slots);
        while (blocks * warps > room)
            blocks--;
        bool nearer = abs(warps - now->warps) < abs(best_warps - now->warps);
        if (blocks * warps > best || (blocks * warps == best && best > present && nearer)) {
            best = blocks * warps;
            best_warps = warps;
        }
    }
    if (best_warps) {
        tuning->best_threads = (int64_t)best_warps * sm->warp_size;
        tuning->best_occupancy = (double)best / sm->warp_slots;
    }
}

void model_advise(const struct model_gpu *gpu, const struct proto_query *query,
                  const struct model_kernel *kernel, int64_t wanted, struct proto_answer *answer)
{
    const struct model_block *block = &kernel->stated;
    const struct model_occupancy *now = &kernel->at_stated;
    /* There HIP's own arithmetic may cost blocks sooner than the hardware's. */
    bool hip_decides = query->launch == PROTO_COOPERATIVE && gpu->arch->wgp;
    int one_more = now->blocks + 1, slots = block->sm->warp_slots;

    proto_init_present(&proto_amounts_message, &answer->advice);
    if (!gpu->has_rules)
        return;
    proto_init_present(&proto_tuning_message, &answer->tuning);
    bool reached = wanted > one_more && wanted <= slots &&
                   advise_for(gpu, query, *block, (int)wanted, one_more, answer);
    if (!reached && one_more <= slots)
        advise_for(gpu, query, *block, one_more, one_more, answer);
    if (now->blocks > 0 && !hip_decides) {
        struct model_block as_given = *block;
        struct model_occupancy occupancy;

        as_given.sgprs = kernel->best.sgprs;
        model_occupancy(&as_given, &occupancy);
        proto_init_present(&proto_amounts_message, &answer->headroom);
        find_headroom(query, &as_given, &occupancy, &answer->headroom);
    }
    if (!has_fixed_threads(query))
        find_best_threads(block, now, &answer->tuning);
}
