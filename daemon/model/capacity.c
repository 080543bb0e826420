#include "daemon/model/capacity.h"

#include <inttypes.h>

#include "daemon/model/evidence.h"
#include "proto/base/limits.h"

#define SHADER_ENGINES_GFX90A 8

/* One calculation in progress. SMs are the device's, also in CU mode. */
struct estimate {
    const struct model_gpu *gpu;
    const struct proto_query *query;
    const struct model_kernel *kernel;
    const struct model_share *share;
    struct model_findings findings;
    struct proto_answer *answer;
    int64_t sure_sms; /* the share, less all that is in doubt */
};

/* The blocks of clusters that one SM is known to hold, if its resources allow as many. */
static int known_layers(const struct model_gpu *gpu)
{
    return gpu->cluster_faults.stacking ? 1 : gpu->arch->cluster_layers;
}

/* The blocks in clusters that any `sms` of the device's SMs hold. */
static int64_t clustered_blocks_on(const struct estimate *estimate, int64_t sms)
{
    const struct model_gpu *gpu = estimate->gpu;
    const struct model_block *block = &estimate->kernel->worst;
    const struct model_share *share = estimate->share;
    /* A bare count of SMs may be a share of the largest card that the name covers. */
    int64_t total = share->ungrouped ? share->total_most : share->total;
    int64_t layers = least_of(estimate->kernel->at_worst.blocks - estimate->findings.lost_per_sm,
                              known_layers(gpu));
    struct model_clusters clusters = {
        .size = block->cluster,
        /* Two blocks that work on tensor memory together need both SMs of a pair. */
        .whole_pairs = block->tensor_memory && block->cluster % MODEL_SMS_PER_TPC == 0,
        .total = total,
        .missing = total - sms,
        .counted = estimate->findings.cluster_reach,
    };

    if (layers <= 0 || (share->ungrouped && block->cluster > MODEL_SMS_PER_TPC))
        return 0;
    if (block->cluster == 1)
        return layers * sms;
    /* A green context is made of whole pairs, so the SMs outside it leave none single. */
    if (share->ungrouped && proto_given(estimate->query->sms) && !gpu->cluster_faults.layout &&
        !gpu->cluster_faults.beside) {
        clusters.total = estimate->query->sms;
        clusters.missing = clusters.total - sms;
        clusters.counted = 0;
    }
    return layers * model_cluster_reach(gpu, clusters);
}

static int64_t blocks_on(const struct estimate *estimate, int64_t sms)
{
    const struct model_kernel *kernel = estimate->kernel;

    if (!estimate->gpu->has_rules || sms <= 0)
        return 0;
    if (kernel->worst.clustered)
        return clustered_blocks_on(estimate, sms);
    return kernel->at_worst.blocks * sms * kernel->worst.units;
}

/* Those of gfx90a's CUs that ROCm relies on in a cooperative launch. */
static int reliable_cus(const struct model_share *share)
{
    return (int)most_of(round_down(share->total, SHADER_ENGINES_GFX90A) - SHADER_ENGINES_GFX90A, 0);
}

static void discount_doubtful_sms(struct estimate *estimate)
{
    const struct model_gpu *gpu = estimate->gpu;
    struct proto_notes *notes = &estimate->answer->notes;

    if (gpu->unreached_sms > 0) {
        estimate->sure_sms -= gpu->unreached_sms;
        estimate->answer->basis = PROTO_BY_MEASUREMENT;
        proto_notef(notes, "no probe's block ever ran on %d of the %d SMs", gpu->unreached_sms,
                    estimate->share->total);
    }
    if (gpu->arch->cooperative_spare && estimate->query->launch == PROTO_COOPERATIVE) {
        int reliable = reliable_cus(estimate->share);

        estimate->sure_sms -= estimate->share->total - reliable;
        if (estimate->findings.proven < estimate->answer->capacity_max)
            proto_notef(notes,
                        "in a cooperative launch ROCm relies on only %d of this chip's %d "
                        "CUs; `occ probe capacity` can settle it",
                        reliable, estimate->share->total);
    }
}

/* With `sms` of the device's SMs, what a shortfall on the whole device leaves for certain. */
static int64_t ceiling_on(const struct estimate *estimate, int64_t sms)
{
    int64_t ceiling = estimate->findings.ceiling, total = estimate->share->total;
    int64_t per_sm = (int64_t)estimate->kernel->at_best.blocks * estimate->kernel->best.units;

    if (ceiling == MODEL_NO_CEILING)
        return ceiling;
    sms = least_of(sms + estimate->gpu->unreached_sms, total);
    return most_of(ceiling - (total - sms) * per_sm, 0);
}

static void apply_findings(struct estimate *estimate, bool whole_device)
{
    const struct model_findings *findings = &estimate->findings;
    struct proto_answer *answer = estimate->answer;
    int64_t ceiling = ceiling_on(estimate, estimate->sure_sms);

    if (findings->cluster_reach > 0)
        answer->basis = PROTO_BY_MEASUREMENT;
    if (whole_device && findings->proven > 0 && findings->proven >= answer->capacity) {
        answer->capacity = least_of(findings->proven, answer->capacity_max);
        answer->basis = PROTO_BY_MEASUREMENT;
        ceiling = findings->ceiling;
    }
    if (ceiling >= answer->capacity)
        return;
    answer->capacity = ceiling;
    answer->basis = findings->ceiling_by_driver ? PROTO_BY_DRIVER : PROTO_BY_MEASUREMENT;
    if (findings->deficit > 0) {
        proto_notef(&answer->notes,
                    "this GPU%s %" PRId64 " blocks fewer than it should of a lighter probe; "
                    "`occ probe capacity` counts this shape",
                    findings->ceiling_by_driver ? "'s driver allows" : " held", findings->deficit);
        return;
    }
    proto_notef(&answer->notes,
                findings->ceiling_by_driver
                    ? "this GPU's driver allows no more than %" PRId64 " blocks of a similar or "
                      "lighter probe"
                    : "this GPU held only %" PRId64 " blocks of a similar or lighter probe",
                findings->ceiling);
}

static void note_cluster_faults(const struct estimate *estimate)
{
    const struct model_cluster_faults *faults = &estimate->gpu->cluster_faults;
    struct proto_notes *notes = &estimate->answer->notes;
    int most = known_layers(estimate->gpu);

    if (estimate->kernel->at_worst.blocks > most)
        proto_notef(notes,
                    "%s, so only %d an SM %s counted on; `occ probe capacity` counts this shape",
                    faults->stacking
                        ? "this GPU stacked fewer blocks in clusters than it should"
                        : "the driver stacks fewer blocks in a cluster launch than in a plain one",
                    most, most == 1 ? "is" : "are");
    if (faults->beside &&
        (estimate->query->with.count || estimate->sure_sms < estimate->share->total))
        proto_note(notes, "beside another kernel, this GPU held fewer clusters than it should");
}

static void note_clusters(const struct estimate *estimate)
{
    struct proto_answer *answer = estimate->answer;
    int size = estimate->kernel->worst.cluster;

    if (size > MODEL_PORTABLE_CLUSTER)
        proto_note(&answer->notes, "clusters above 8 need the non-portable cluster size attribute");
    if (answer->capacity == answer->capacity_max)
        return;
    if (estimate->share->ungrouped && size > MODEL_SMS_PER_TPC) {
        proto_notef(&answer->notes,
                    "a count of SMs does not say how they are grouped: a green context or an MPS "
                    "share may have no room for a cluster of %d; for a whole GPU, give its name",
                    size);
        return;
    }
    note_cluster_faults(estimate);
    if (size == 1)
        return;
    int published = model_published_reach(&estimate->gpu->device, size);
    int64_t layers = least_of(estimate->kernel->at_worst.blocks, known_layers(estimate->gpu));
    if (estimate->findings.cluster_reach > 0)
        proto_notef(&answer->notes, "clusters of %d reach %" PRId64 " of this GPU's %d SMs", size,
                    estimate->findings.cluster_reach, estimate->share->total);
    else if (published > 0 && layers > 0)
        proto_notef(
            &answer->notes,
            "clusters of %d reach %d SMs on measured cards of this model, which hold %" PRId64
            " blocks with nothing beside them; GPCs differ from card to card, and "
            "`occ probe capacity` counts this one's",
            size, published, published * layers);
    else
        proto_notef(&answer->notes,
                    "a cluster stays inside one GPC, and GPCs differ from card to "
                    "card, so clusters of %d may miss SMs; `occ probe capacity` counts them",
                    size);
}

static void respect_corrected_count(const struct estimate *estimate)
{
    int64_t limit = blocks_on(estimate, reliable_cus(estimate->share));

    if (limit >= estimate->answer->capacity)
        return;
    estimate->answer->capacity = limit;
    proto_notef(&estimate->answer->notes,
                "under HSA_COOP_CU_COUNT=1, HIP refuses a cooperative launch above %" PRId64
                " blocks",
                limit);
}

static void respect_hip_limit(const struct estimate *estimate)
{
    int64_t limit =
        (int64_t)model_hip_limit(estimate->gpu, &estimate->kernel->worst) * estimate->share->sure;
    int64_t held = estimate->answer->capacity;

    if (limit >= held)
        return;
    estimate->answer->capacity = limit;
    int64_t recent = (int64_t)model_recent_hip_limit(estimate->gpu, &estimate->kernel->worst) *
                     estimate->share->sure;
    if (limit == 0)
        proto_note(&estimate->answer->notes,
                   "some HIP releases refuse any cooperative launch of this kernel");
    else
        proto_notef(&estimate->answer->notes,
                    "the hardware holds more, but some HIP releases refuse a "
                    "cooperative launch above %" PRId64 " blocks",
                    limit);
    if (recent > limit)
        proto_notef(&estimate->answer->notes, "HIP 6.3 and later accept %" PRId64 " blocks",
                    least_of(recent, held));
}

static void respect_setmaxnreg(const struct estimate *estimate)
{
    const struct proto_build *build = &estimate->query->build;
    int64_t needed = most_of(build->setmaxnreg_regs, build->setmaxnreg_regs_min);

    if (model_setmaxnreg_hangs(estimate->query, estimate->kernel)) {
        estimate->answer->capacity = estimate->answer->capacity_max = 0;
        proto_notef(&estimate->answer->notes,
                    "the kernel hangs at any grid: its setmaxnreg requests need at least %" PRId64
                    " registers a thread at launch, and it has %d",
                    build->setmaxnreg_regs_min, model_reg_cost(&estimate->kernel->worst));
        return;
    }
    if (model_reg_cost(&estimate->kernel->stated) >= needed)
        return;
    estimate->answer->capacity = 0;
    proto_notef(&estimate->answer->notes,
                "the kernel may hang at any grid: its setmaxnreg requests need up to %" PRId64
                " registers a thread at launch, and it has %d",
                needed, model_reg_cost(&estimate->kernel->stated));
}

/* The most blocks that the other kernels may have in all, for the grid to be safe in any order. */
static int64_t harmless_blocks(const struct estimate *estimate, int64_t grid)
{
    int64_t low = -1, high = estimate->sure_sms;

    while (low < high) {
        int64_t middle = low + (high - low + 1) / 2, left = estimate->sure_sms - middle;

        if (least_of(blocks_on(estimate, left), ceiling_on(estimate, left)) >= grid)
            low = middle;
        else
            high = middle - 1;
    }
    return low > 0 ? round_down((int)low, estimate->share->dies) : 0;
}

static void note_launch_order(const struct estimate *estimate, int64_t others)
{
    struct proto_answer *answer = estimate->answer;
    int64_t grid = proto_or(answer->blocks, estimate->query->blocks);
    int64_t harmless = grid > answer->capacity ? harmless_blocks(estimate, grid) : 0;

    proto_notef(&answer->notes,
                "launch order matters: each of the %" PRId64 " other blocks may "
                "take an SM of its own, and only a tight packing leaves room for %" PRId64,
                others, answer->capacity_max);
    if (harmless > 0)
        proto_notef(&answer->notes,
                    "the grid is safe in any launch order if the other kernels "
                    "have at most %" PRId64 " blocks in all",
                    harmless);
}

/* Launched first, the grid spreads over every SM that it can, and may shut the other kernel out. */
static void note_starvation(const struct estimate *estimate, const struct model_block *other,
                            int64_t other_blocks)
{
    const struct model_block *ours = &estimate->kernel->best;
    int64_t grid = proto_or(estimate->answer->blocks, estimate->query->blocks);
    int64_t sms = estimate->sure_sms * ours->units;

    if (estimate->query->all_resident || !proto_given(grid) || sms <= 0 ||
        grid + other_blocks <= sms)
        return;
    int64_t per_sm = divide_up64(grid, sms);
    if (per_sm <= estimate->kernel->at_best.blocks && !model_can_share(ours, (int)per_sm, other))
        proto_note(&estimate->answer->notes,
                   "launch the other kernel first: once this grid has "
                   "spread over the SMs, there may be no room for the other's blocks");
}

static int read_other(const struct model_gpu *gpu, const struct proto_shape *shape,
                      struct model_block *other, struct proto_error *error)
{
    struct model_occupancy alone;

    if (model_check_build(gpu, &shape->build, error) < 0 ||
        model_read_kernel(gpu, &shape->kernel, other, error) < 0)
        return proto_fail_within(error, "with");
    if (!proto_given(shape->blocks))
        return proto_fail(error, PROTO_INVALID, "`with`: blocks is missing");
    model_occupancy(other, &alone);
    model_assume_best(gpu, false, other, &alone);
    if (alone.blocks == 0)
        return proto_fail(error, PROTO_INVALID, "`with`: that kernel cannot launch on %s",
                          model_name(gpu));
    return 0;
}

/* Our blocks that the other kernels cost at the least, in the best order. */
static int64_t least_loss(const struct estimate *estimate, const struct model_block *others)
{
    const struct proto_shape *shapes = estimate->query->with.items;
    const struct model_block *ours = &estimate->kernel->best;
    const struct model_block *apart[PROTO_MAX_WITH]; /* no two of these can share an SM */
    int64_t sms = (int64_t)estimate->share->most * ours->units,
            all = estimate->answer->capacity_max;
    int64_t largest = 0, sum_apart = 0;
    size_t apart_count = 0;

    for (size_t i = 0; i < estimate->query->with.count; i++) {
        if (others[i].sm != ours->sm)
            continue;
        int64_t left = model_best_packing(ours, &others[i], shapes[i].blocks, sms);
        if (left < 0) {
            proto_notef(&estimate->answer->notes,
                        "another kernel's %" PRId64 " blocks cannot all "
                        "be resident, even alone",
                        shapes[i].blocks);
            return all;
        }
        if (proto_takes_notes(&estimate->answer->notes))
            note_starvation(estimate, &others[i], shapes[i].blocks);
        largest = most_of(largest, all - left);
        size_t tried = 0;
        while (tried < apart_count && !model_can_share(apart[tried], 1, &others[i]))
            tried++;
        if (tried == apart_count) {
            apart[apart_count++] = &others[i];
            sum_apart += all - left;
        }
    }
    return least_of(most_of(largest, sum_apart), all);
}

static struct estimate begin_estimate(const struct model_case *known, struct proto_answer *answer)
{
    const struct model_kernel *kernel = known->kernel;
    const struct model_share *share = known->share;

    answer->capacity_max = kernel->best.cluster > share->most
                               ? 0
                               : (int64_t)kernel->at_best.blocks * share->most * kernel->best.units;
    return (struct estimate){known->gpu, known->query,     kernel,
                             share,      .answer = answer, .sure_sms = share->sure};
}

/* Sets `capacity`. */
static void find_known(struct estimate *estimate, int64_t taken)
{
    const struct model_gpu *gpu = estimate->gpu;
    const struct proto_query *query = estimate->query;
    const struct model_kernel *kernel = estimate->kernel;
    const struct model_share *share = estimate->share;
    struct proto_answer *answer = estimate->answer;
    bool cooperative = query->launch == PROTO_COOPERATIVE;
    bool whole_device = share->sure == share->total && taken == 0;

    model_consult(gpu, &kernel->worst, &kernel->at_worst, cooperative, &estimate->findings);
    discount_doubtful_sms(estimate);
    answer->capacity = blocks_on(estimate, estimate->sure_sms);
    apply_findings(estimate, whole_device);
    if (gpu->lost_counts) {
        answer->capacity = whole_device ? least_of(answer->capacity, estimate->findings.proven) : 0;
        proto_note(&answer->notes, gpu->lost_counts);
    }
    if (cooperative && gpu->device.vendor == PROTO_AMD && gpu->has_rules)
        respect_hip_limit(estimate);
    if (cooperative && share->corrects_cooperative && gpu->arch->cooperative_spare)
        respect_corrected_count(estimate);
    if (taken > 0) {
        int64_t left = estimate->sure_sms - taken;

        answer->capacity = least_of(
            answer->capacity, least_of(blocks_on(estimate, left), ceiling_on(estimate, left)));
    }
    if (query->build.scratch > 0)
        model_respect_scratch(gpu, query, &kernel->worst, share->total_most, answer);
    respect_setmaxnreg(estimate);
    if (kernel->best.cluster > 1)
        answer->capacity -= answer->capacity % kernel->best.cluster;
}

int64_t model_known_capacity(const struct model_case *known)
{
    struct proto_answer unheard;
    struct estimate estimate = begin_estimate(known, &unheard);

    proto_mute_notes(&unheard.notes);
    find_known(&estimate, known->taken);
    return unheard.capacity;
}

int model_capacity(struct model_case *known, struct proto_answer *answer, struct proto_error *error)
{
    const struct proto_shape *shapes = known->query->with.items;
    struct estimate estimate = begin_estimate(known, answer);
    struct model_block others[PROTO_MAX_WITH];
    int64_t other_blocks = 0;
    int cluster = known->kernel->best.cluster;

    known->taken = 0;
    for (size_t i = 0; i < known->query->with.count; i++) {
        if (read_other(known->gpu, &shapes[i], &others[i], error) < 0)
            return -1;
        other_blocks += shapes[i].blocks;
        known->taken += model_sms_taken(known->share, shapes[i].blocks);
    }
    find_known(&estimate, known->taken);
    if (other_blocks > 0 && answer->capacity_max > 0 && known->gpu->has_rules)
        answer->capacity_max -= least_loss(&estimate, others);
    if (cluster > 1)
        answer->capacity_max -= answer->capacity_max % cluster;
    answer->capacity = least_of(answer->capacity, answer->capacity_max);
    if (!proto_takes_notes(&answer->notes))
        return 0;
    if (other_blocks > 0 && answer->capacity < answer->capacity_max)
        note_launch_order(&estimate, other_blocks);
    if (known->kernel->best.clustered)
        note_clusters(&estimate);
    return 0;
}
