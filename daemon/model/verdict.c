#include "daemon/model/verdict.h"

#include <inttypes.h>

#include "daemon/model/capacity.h"

#define NVIDIA_MOST_THREADS_Z 64
#define SPILL_REGS 168
#define SMEM_WITHOUT_OPT_IN (48 * 1024)

static int check_grid(const struct model_gpu *gpu, const struct proto_query *query,
                      enum model_question question, struct proto_error *error)
{
    bool has_share =
        proto_given(query->sm_margin) || proto_given(query->mps_percent) || query->with.count;

    if (question == MODEL_FIT && !proto_has_grid(query))
        return proto_fail(error, PROTO_INVALID, "`blocks` is missing: the size of the grid");
    if (proto_given(query->blocks) && proto_given(query->grid_per_sm))
        return proto_fail(error, PROTO_INVALID, "give `blocks` or `grid_per_sm`, not both");
    if (!proto_given(gpu->device.sms) && !proto_given(query->sms) &&
        (proto_has_grid(query) || has_share))
        return proto_fail(error, PROTO_INVALID,
                          "%s is an architecture, with no SM count: give `sms`, or name a GPU",
                          gpu->device.id);
    if (query->kernel.cluster > 1 && proto_given(query->blocks) &&
        query->blocks % query->kernel.cluster)
        return proto_fail(error, PROTO_INVALID,
                          "`blocks`: a grid of %" PRId64
                          " blocks is no multiple of the cluster size %" PRId64,
                          query->blocks, query->kernel.cluster);
    return 0;
}

static void explain_no_launch(const struct proto_query *query, const struct model_block *block,
                              const struct model_occupancy *occupancy, struct proto_notes *notes)
{
    const struct model_sm *sm = block->sm;

    if (block->max_threads == 0)
        proto_notef(notes,
                    "cannot launch: the kernel requires blocks of %" PRId64 " threads, not %d",
                    query->required_threads, block->threads);
    else if (occupancy->limits[PROTO_THREADS] == 0)
        proto_notef(notes, "cannot launch: %d threads a block is more than the %d that %s",
                    block->threads, block->max_threads,
                    block->max_threads < sm->max_threads ? "its launch bounds allow"
                                                         : "this GPU allows");
    else if (occupancy->limits[PROTO_SHARED_MEMORY] == 0)
        proto_notef(notes,
                    "cannot launch: %" PRId64 " bytes of shared memory is more than the %d "
                    "that one block can have",
                    proto_or(query->kernel.smem, 0) + proto_or(query->kernel.static_smem, 0),
                    sm->smem_per_block);
    else if (block->regs > sm->max_regs)
        proto_notef(notes, "cannot launch: %d registers is more than one thread can have",
                    block->regs);
    else
        proto_notef(notes,
                    "cannot launch: too many registers; at %d a thread (allocated as %d) "
                    "a block can have %d threads, not %d",
                    block->regs, model_reg_cost(block),
                    (int)least_of(model_warps_by_regs(block), model_most_block_warps(block)) *
                        sm->warp_size,
                    block->threads);
}

static bool is_only_limiter(const struct model_occupancy *occupancy, enum proto_resource resource)
{
    for (enum proto_resource each = PROTO_THREADS; each < PROTO_RESOURCE_END; each++)
        if ((occupancy->limits[each] == occupancy->blocks) != (each == resource))
            return false;
    return true;
}

/* Names what makes the kernel's best case better than the stated one. */
static void note_range(const struct model_kernel *kernel, struct proto_notes *notes)
{
    const int *worst = kernel->at_stated.limits;
    int best = kernel->at_best.blocks;

    if (worst[PROTO_SGPRS] < best)
        proto_note(notes,
                   "the SGPR count was not given and could lower the capacity: give `sgprs`, "
                   "as .sgpr_count");
    if (worst[PROTO_BARRIERS] < best)
        proto_notef(notes,
                    "sources differ on whether this chip's SM has %d or %d named barriers; "
                    "`occ probe capacity` settles it",
                    kernel->best.sm->barrier_pool, kernel->best.sm->barrier_pool_max);
    if (kernel->best.sm->barriers_unchecked && is_only_limiter(&kernel->at_worst, PROTO_BARRIERS))
        proto_note(notes, "named barriers limit the blocks, which NVIDIA's occupancy call ignores "
                          "before sm_90: the driver accepts a cooperative launch that then hangs");
    if (worst[PROTO_TENSOR_MEMORY] < best)
        proto_note(notes, "blocks that use tensor memory share an SM only if their columns add up "
                          "to at most 512 and each relinquishes its allocation permit");
    if (worst[PROTO_SHARED_MEMORY] < best)
        proto_notef(notes,
                    "an SM holds %d only in the oversized shared memory mode, which the launch "
                    "must ask for%s",
                    best, worst[PROTO_SHARED_MEMORY] ? "; give `carveout` to rule it out" : "");
}

static void note_kernel(const struct model_gpu *gpu, const struct proto_query *query,
                        const struct model_kernel *kernel, struct proto_notes *notes)
{
    const struct model_block *block = &kernel->stated;

    note_range(kernel, notes);
    if (gpu->device.vendor != PROTO_NVIDIA)
        return;
    if (query->kernel.cluster == 1 && gpu->device.clusters && !block->clustered &&
        kernel->at_stated.blocks > gpu->arch->cluster_layers)
        proto_notef(notes,
                    "a cluster size of 1 means no cluster launch: give `clustered` if the launch "
                    "sets that attribute, since the driver then counts on only %d blocks an SM",
                    gpu->arch->cluster_layers);
    if (block->smem > SMEM_WITHOUT_OPT_IN)
        proto_note(notes, "more than 48 KiB of shared memory needs the opt-in, which is assumed: "
                          "cudaFuncAttributeMaxDynamicSharedMemorySize");
    if (block->carveout != MODEL_DEFAULT_CARVEOUT &&
        kernel->at_stated.limits[PROTO_SHARED_MEMORY] == kernel->at_stated.blocks &&
        block->sm->smem_pool / model_smem_cost(block) > kernel->at_stated.blocks)
        proto_note(notes, "the carve-out limits the blocks: a larger one has room for more");
    if (block->regs >= SPILL_REGS && !proto_given(query->build.spills))
        proto_note(notes, "spills are likely at this many registers: check with nvcc -Xptxas -v "
                          "or occ inspect");
}

static void report_occupancy(const struct model_kernel *kernel, struct proto_answer *answer)
{
    const struct model_occupancy *occupancy = &kernel->at_worst;
    /* An assumed SGPR count is shown only where it decides. */
    bool sgprs_matter =
        kernel->best.sgprs || occupancy->limits[PROTO_SGPRS] < kernel->at_best.blocks;

    for (int resource = PROTO_THREADS; resource < PROTO_RESOURCE_END; resource++) {
        int limit = occupancy->limits[resource];

        if (limit == MODEL_NO_LIMIT || (resource == PROTO_SGPRS && !sgprs_matter))
            continue;
        answer->limits.by_resource[resource] = limit;
        if (limit == occupancy->blocks)
            answer->limiters |= 1u << resource;
    }
    answer->blocks_per_sm = occupancy->blocks;
}

/* Applies what makes every figure unreliable. */
static void apply_doubts(const struct model_gpu *gpu, const struct proto_query *query,
                         struct proto_answer *answer)
{
    if (!gpu->has_rules)
        proto_notef(&answer->notes,
                    "occd has no rules for %s yet, so only what `occ probe "
                    "capacity` has counted is known to fit",
                    gpu->device.arch);
    if (gpu->device.doubt[0])
        proto_note(&answer->notes, gpu->device.doubt);
    if (query->doubt[0]) {
        proto_note(&answer->notes, query->doubt);
        answer->blocks_per_sm = 0;
    }
    if ((gpu->device.doubt[0] || query->doubt[0]) && proto_given(answer->capacity))
        answer->capacity = 0;
}

static int find_capacity(const struct model_gpu *gpu, const struct proto_query *query,
                         const struct model_kernel *kernel, struct proto_answer *answer,
                         struct proto_error *error)
{
    struct model_case known = {gpu, query, kernel, NULL, 0};
    struct model_share share;

    if (!proto_given(gpu->device.sms) && !proto_given(query->sms)) {
        model_note_unknowns(&known, answer);
        return 0;
    }
    known.share = &share;
    if (model_share(gpu, query, &share, &answer->notes, error) < 0)
        return -1;
    answer->usable_sms = (int64_t)share.sure * kernel->best.units;
    if (proto_given(query->grid_per_sm)) {
        int64_t sms = share.sure ? answer->usable_sms : (int64_t)share.most * kernel->best.units;
        int64_t clusters = query->grid_per_sm * sms / kernel->best.cluster;

        answer->blocks = most_of(clusters, 1) * kernel->best.cluster;
    }
    if (model_capacity(&known, answer, error) < 0)
        return -1;
    model_note_unknowns(&known, answer);
    model_respect_cluster_max(&known, answer);
    if (query->all_resident && model_leave_room(&known, answer, error) < 0)
        return -1;
    /* Where a count, not the rules, gives the capacity, it gives the blocks per SM too. */
    bool counted =
        answer->basis == PROTO_BY_MEASUREMENT && answer->usable_sms > 0 && query->with.count == 0;
    if (counted && !gpu->has_rules)
        answer->blocks_per_sm = answer->capacity / answer->usable_sms;
    else if (counted && !kernel->best.clustered)
        answer->blocks_per_sm =
            least_of(answer->blocks_per_sm, divide_up64(answer->capacity, answer->usable_sms));
    return 0;
}

static void give_verdict(const struct proto_query *query, struct proto_answer *answer)
{
    int64_t grid = proto_or(answer->blocks, query->blocks);
    int64_t wave = answer->capacity ? answer->capacity : answer->capacity_max;

    if (!proto_given(grid))
        return;
    answer->verdict = grid <= answer->capacity      ? PROTO_FITS
                      : grid > answer->capacity_max ? PROTO_DOES_NOT_FIT
                                                    : PROTO_UNCERTAIN;
    answer->waves = answer->verdict == PROTO_FITS ? 1 : wave ? divide_up64(grid, wave) : 0;
}

/* The answer for a kernel that the device refuses whatever its figures. */
static void refuse(const struct model_gpu *gpu, const struct proto_query *query, const char *why,
                   struct proto_answer *answer)
{
    proto_notef(&answer->notes, "cannot launch: %s", why);
    answer->usable_sms = proto_or(query->sms, gpu->device.sms);
    answer->capacity = answer->capacity_max = 0;
    if (proto_given(query->grid_per_sm))
        answer->blocks = query->grid_per_sm * answer->usable_sms;
    give_verdict(query, answer);
}

static void begin_answer(const struct proto_device *device, struct proto_answer *answer)
{
    proto_init(&proto_answer_message, answer);
    memcpy(answer->device, device->id, sizeof answer->device);
    memcpy(answer->arch, device->arch, sizeof answer->arch);
    answer->origin = device->origin;
    answer->basis = PROTO_BY_MODEL;
    answer->blocks_per_sm = answer->warps_per_sm = 0;
    answer->occupancy = 0;
}

int model_answer(const struct model_gpu *gpu, const struct proto_query *query,
                 enum model_question question, struct proto_answer *answer,
                 struct proto_error *error)
{
    struct model_kernel kernel;

    if (check_grid(gpu, query, question, error) < 0)
        return -1;
    begin_answer(&gpu->device, answer);
    if (question == MODEL_FIGURES || query->brief)
        proto_mute_notes(&answer->notes);
    if (query->cannot_load[0]) {
        refuse(gpu, query, query->cannot_load, answer);
        return 0;
    }
    if (model_check_vendor(gpu, query, error) < 0 ||
        model_bound_kernel(gpu, query, &kernel, error) < 0)
        return -1;
    if (query->threads_z > NVIDIA_MOST_THREADS_Z && gpu->device.vendor == PROTO_NVIDIA) {
        refuse(gpu, query, "a block's third dimension can be at most 64 threads", answer);
        return 0;
    }
    if (query->launch == PROTO_COOPERATIVE && !gpu->device.cooperative) {
        refuse(gpu, query, "this device does not support cooperative launches", answer);
        return 0;
    }

    if (kernel.at_best.blocks == 0)
        explain_no_launch(query, &kernel.best, &kernel.at_best, &answer->notes);
    if (gpu->has_rules && !query->brief)
        report_occupancy(&kernel, answer);
    if (find_capacity(gpu, query, &kernel, answer, error) < 0)
        return -1;
    apply_doubts(gpu, query, answer);
    give_verdict(query, answer);
    if (query->brief)
        return 0;

    if (kernel.at_best.blocks > 0)
        note_kernel(gpu, query, &kernel, &answer->notes);
    answer->warps_per_sm = answer->blocks_per_sm * kernel.at_worst.warps;
    answer->occupancy = (double)answer->warps_per_sm / kernel.worst.sm->warp_slots;

    if (model_setmaxnreg_hangs(query, &kernel))
        return 0;
    if (question == MODEL_LIMITER)
        model_advise(gpu, query, &kernel, 0, answer);
    else if (question == MODEL_FIT && answer->verdict == PROTO_DOES_NOT_FIT)
        model_advise(gpu, query, &kernel, proto_blocks_needed(query, answer), answer);
    return 0;
}

/* HIP's figure and its refusals are known to be off in both directions, so only CUDA's count. */
static bool agrees(const struct model_gpu *gpu, const struct proto_measurement *measurement)
{
    bool nvidia = gpu->device.vendor == PROTO_NVIDIA;
    int64_t count = measurement->count;
    int64_t driver = nvidia ? proto_or(measurement->driver, count) : count;
    /* The driver is known to be too hopeful about barriers, where the model is in doubt of them. */
    const struct model_sm *sm = &gpu->arch->sm;
    bool overlooks_barriers = measurement->kernel.barriers > 1 &&
                              (sm->barriers_unchecked || sm->barrier_pool < sm->barrier_pool_max);

    /* The driver does not heed every setup, so its figure and its refusals are then only shown. */
    if (measurement->setup)
        return count >= measurement->model && count <= measurement->model_max &&
               measurement->cooperative != PROTO_COOPERATIVE_STALLED;
    if (overlooks_barriers)
        driver = least_of(driver, count);
    /* For clusters, NVIDIA does not promise that the driver's figure can be reached. */
    bool lets_it_hang = nvidia && measurement->kernel.cluster <= 1 &&
                        !measurement->kernel.clustered && !overlooks_barriers &&
                        measurement->one_more == PROTO_COOPERATIVE_STALLED;

    return least_of(count, driver) >= measurement->model &&
           most_of(count, driver) <= measurement->model_max &&
           measurement->cooperative != PROTO_COOPERATIVE_STALLED &&
           measurement->cooperative != PROTO_COOPERATIVE_REFUSED &&
           measurement->one_more != PROTO_COOPERATIVE_COMPLETED && !lets_it_hang;
}

int model_judge(const struct proto_device *device, struct proto_measurement *measurement,
                struct proto_error *error)
{
    struct proto_answer answer;
    struct proto_query query;
    struct proto_shape other;
    struct model_gpu gpu;

    model_gpu_init(&gpu, device);
    gpu.device.doubt[0] = '\0';
    gpu.device.mps = false;       /* the worker goes around MPS */
    gpu.oversized = gpu.sm[0][0]; /* no probe asks for that mode */
    proto_init(&proto_query_message, &query);
    query.kernel = measurement->kernel;
    if (measurement->setup)
        query.sms = measurement->sms;
    if (proto_given(measurement->beside)) {
        proto_init(&proto_shape_message, &other);
        other.kernel.threads = other.kernel.regs = 1;
        other.kernel.smem = gpu.sm[0][0].smem_per_block;
        other.blocks = measurement->beside;
        query.with = (struct proto_list){&other, 1};
    }
    if (model_answer(&gpu, &query, MODEL_OCCUPANCY, &answer, error) < 0)
        return -1;
    measurement->model = answer.capacity;
    measurement->model_max = answer.capacity_max;
    measurement->agrees = agrees(&gpu, measurement);
    return 0;
}
