/* Where AMD's runtime allows less than the hardware: cooperative launches, and scratch memory. */
#include "daemon/model/capacity.h"

#include <inttypes.h>

/* HIP's own arithmetic, for an `sm` that need not be the kind that the kernel runs on. */
static int hip_occupancy(const struct model_sm *sm, const struct model_block *block)
{
    /* It rounds with a bit mask, also where the unit is 12 or 24. */
    int vgprs = (block->regs + sm->reg_unit - 1) & ~(sm->reg_unit - 1);
    int waves = (int)least_of(sm->warp_slots, sm->reg_file / vgprs * sm->partitions);
    /* It divides the most LDS of one block, though a WGP has twice that. */
    int by_lds = block->smem ? sm->smem_per_block / block->smem : MODEL_NO_LIMIT;

    return (int)least_of(waves / divide_up(block->threads, sm->warp_size), by_lds);
}

int model_recent_hip_limit(const struct model_gpu *gpu, const struct model_block *block)
{
    int limit = MODEL_NO_LIMIT;

    if (!gpu->arch->wgp)
        return limit;
    /* HIP 6 takes every kernel for wave32. Any release may take a WGP for two CUs. */
    for (int wave64 = 0; wave64 <= (block->sm->warp_size == 64); wave64++) {
        limit = (int)least_of(limit, 2 * hip_occupancy(&gpu->sm[wave64][true], block));
        if (block->units == 1)
            limit = (int)least_of(limit, hip_occupancy(&gpu->sm[wave64][false], block));
    }
    return limit;
}

int model_hip_limit(const struct model_gpu *gpu, const struct model_block *block)
{
    int limit = model_recent_hip_limit(gpu, block);

    if (!gpu->arch->halved_by_old_hip)
        return limit;
    return (int)least_of(limit, hip_occupancy(&gpu->sm[false][true], block));
}

/*
 * AMD's scratch memory. ROCr finds it when a kernel is dispatched, and if it cannot, it runs fewer
 * waves at a time and says nothing. It sets some aside at its start; the rest must be free then.
 */

/* From ROCr's amd_gpu_agent.cpp, amd_aql_queue.cpp and flag.h. */
#define SET_ASIDE ((int64_t)140 << 20)
#define WAVE_UNIT 1024
#define SLOTS_PER_CU 32
#define WIDEST_WAVE 64

/* ROCr rounds CUs and blocks up to whole shader engines. That adds less than this part. */
#define ROUNDING_PARTS 8
#define FEWEST_CUS_PER_ENGINE 4

static int64_t bytes_of(int64_t scratch, int lanes, int64_t waves)
{
    int64_t bytes = divide_up64(scratch * lanes, WAVE_UNIT) * WAVE_UNIT * waves;

    return bytes + bytes / ROUNDING_PARTS;
}

void model_respect_scratch(const struct model_gpu *gpu, const struct proto_query *query,
                           const struct model_block *block, int sms, struct proto_answer *answer)
{
    int lanes = block->sm->warp_size, cus = sms * (gpu->arch->wgp ? 2 : 1);
    int64_t slots = (int64_t)cus * SLOTS_PER_CU,
            kept = bytes_of(query->build.scratch, lanes, slots);

    PROTO_EACH (const struct proto_shape, other, query->with)
        kept += bytes_of(proto_or(other->build.scratch, 0), WIDEST_WAVE, slots);
    /* Then each queue keeps enough for every wave slot of the GPU. */
    if (kept <= SET_ASIDE)
        return;
    int64_t each = bytes_of(query->build.scratch, lanes, divide_up(block->threads, lanes));
    int64_t limit =
        query->with.count ? 0 : most_of(SET_ASIDE / each - cus / FEWEST_CUS_PER_ENGINE, 0);
    if (limit >= answer->capacity)
        return;
    if (query->with.count)
        proto_note(&answer->notes,
                   "this kernel's scratch memory is more than ROCr keeps for it, and its dispatch "
                   "may then wait for the other kernels to end");
    else
        proto_notef(&answer->notes,
                    "ROCr sets aside scratch memory for %" PRId64 " blocks, and runs fewer waves "
                    "if it cannot find more: %" PRId64 " blocks need about %" PRId64
                    " MiB free; give `scratch` as 0 if there is that much",
                    limit, answer->capacity, divide_up64(answer->capacity * each, 1 << 20));
    answer->capacity = limit;
}
