#include "daemon/model/evidence.h"

#include "daemon/model/capacity.h"

bool model_is_conclusive(const struct proto_measurement *measurement)
{
    /* A stored word that this version cannot read must not hide a shortfall. */
    bool idle = measurement->load != PROTO_LOAD_BUSY && measurement->load != PROTO_LOAD_UNKNOWN;

    return idle && !measurement->forced && measurement->repeats >= 2;
}

/* Where nobody can tell whether other work lowered a repeatable count, the GPU may have. */
bool model_heeds_count(const struct proto_measurement *measurement)
{
    return measurement->load != PROTO_LOAD_BUSY && !measurement->forced &&
           measurement->repeats >= 2;
}

/* HIP's occupancy call is often below what it launches, so only CUDA's is believed. */
static int64_t drivers_figure(const struct model_gpu *gpu,
                              const struct proto_measurement *measurement)
{
    return gpu->device.vendor == PROTO_NVIDIA ? proto_or(measurement->driver, MODEL_NO_CEILING)
                                              : MODEL_NO_CEILING;
}

/* What the driver refuses does not depend on the GPU's load, so every refusal counts. */
static int64_t cooperative_ceiling(const struct model_gpu *gpu,
                                   const struct proto_measurement *measurement, int64_t expected)
{
    int64_t accepted = proto_or(measurement->cooperative_blocks, measurement->count);

    /* Failing at a size that the driver accepts, or at any, leaves none that is known to work. */
    if (measurement->cooperative == PROTO_COOPERATIVE_REFUSED ||
        (measurement->cooperative == PROTO_COOPERATIVE_STALLED && model_is_conclusive(measurement)))
        return 0;
    accepted = least_of(accepted, drivers_figure(gpu, measurement));
    bool refuses_more = measurement->one_more == PROTO_COOPERATIVE_REFUSED && accepted < expected;
    return accepted < measurement->count || refuses_more ? accepted : MODEL_NO_CEILING;
}

static int layers_of(const struct model_gpu *gpu, const struct model_evidence *evidence)
{
    return (int)least_of(evidence->blocks_per_sm, gpu->arch->cluster_layers);
}

/* Clusters may well miss some SMs, and the rules count on that. */
static int64_t expected_count(const struct model_gpu *gpu, const struct model_evidence *evidence)
{
    const struct model_block *block = &evidence->block;

    if (!block->clustered || !gpu->has_rules)
        return evidence->blocks_per_sm * gpu->device.sms * block->units;
    if (block->cluster == 1)
        return layers_of(gpu, evidence) * gpu->device.sms;
    return layers_of(gpu, evidence) *
           model_cluster_reach(
               gpu, (struct model_clusters){.size = block->cluster, .total = gpu->device.sms});
}

static void find_shortfall(const struct model_gpu *gpu, const struct proto_measurement *measurement,
                           struct model_evidence *evidence)
{
    int64_t sms = gpu->device.sms, expected = expected_count(gpu, evidence);
    int64_t reached = evidence->conclusive ? proto_or(measurement->sms_reached, sms) : sms;
    /* Other work may lower a count, but not the driver's figure. */
    int64_t allowed = most_of(evidence->count, drivers_figure(gpu, measurement));
    int64_t held = model_heeds_count(measurement) ? evidence->count : allowed;

    evidence->is_drivers = !evidence->conclusive && held == allowed;

    evidence->cooperative_ceiling = cooperative_ceiling(gpu, measurement, expected);
    if (held >= expected)
        return;
    evidence->ceiling = held;
    if (evidence->block.cluster > 1)
        return;
    if (gpu->has_rules)
        evidence->deficit = most_of(expected / sms * reached - held, 0);
    evidence->lacks_blocks = gpu->has_rules
                                 ? evidence->deficit > 0
                                 : held < proto_or(measurement->driver, 0) / sms * reached;
}

static bool read_evidence(const struct model_gpu *gpu, const struct proto_measurement *measurement,
                          struct model_evidence *evidence)
{
    bool completed = measurement->cooperative == PROTO_COOPERATIVE_COMPLETED;
    struct model_occupancy occupancy;
    struct model_block block;
    struct proto_error error;

    if (measurement->retired || proto_given(measurement->beside) ||
        model_read_kernel(gpu, &measurement->kernel, &block, &error) < 0)
        return false;
    model_occupancy(&block, &occupancy);
    *evidence = (struct model_evidence){
        .block = block,
        .warps = occupancy.warps,
        .blocks_per_sm = occupancy.blocks,
        .sms_reached = block.cluster == 1 ? (int)proto_or(measurement->sms_reached, 0) : 0,
        .conclusive = model_is_conclusive(measurement),
        .count = measurement->count,
        .cooperative_count = completed ? proto_or(measurement->cooperative_blocks, 0) : 0,
        .ceiling = MODEL_NO_CEILING,
    };
    find_shortfall(gpu, measurement, evidence);
    return true;
}

static bool needs_no_more(const struct model_block *block, int warps,
                          const struct model_evidence *evidence)
{
    const struct model_block *probe = &evidence->block;

    return warps <= evidence->warps && block->cluster == probe->cluster &&
           block->clustered == probe->clustered && model_reg_cost(block) <= model_reg_cost(probe) &&
           model_smem_cost(block) <= model_smem_cost(probe) && block->mode == probe->mode &&
           block->barriers <= probe->barriers &&
           (!block->sm->sgpr_file || model_sgpr_cost(block) <= model_sgpr_cost(probe)) &&
           !block->tensor_memory && block->carveout == probe->carveout;
}

/* At one block an SM, a count of clusters is the SMs that they reach. */
static bool shows_reach(const struct model_evidence *evidence)
{
    return evidence->block.cluster > 1 && evidence->blocks_per_sm == 1;
}

static bool promises_more(const struct model_gpu *gpu, const struct model_evidence *old,
                          const struct model_evidence *new)
{
    if (shows_reach(old) && new->block.cluster > 1 && old->block.cluster % new->block.cluster == 0)
        return old->count * layers_of(gpu, new) > new->count;
    return old->count > new->count && needs_no_more(&new->block, new->warps, old);
}

/* If this count shows that the device has lost something, the older ones no longer describe it. */
static void outrank_older(const struct model_gpu *gpu, struct model_evidence *oldest,
                          const struct model_evidence *new)
{
    bool lost_sms = new->sms_reached > 0 && new->sms_reached < gpu->device.sms;
    bool lost_more = new->lacks_blocks;

    if (!new->conclusive || (new->ceiling == MODEL_NO_CEILING && new->block.cluster == 1))
        return;
    for (const struct model_evidence *old = oldest; old < new && !lost_more; old++)
        lost_more = !old->outranked && promises_more(gpu, old, new);
    for (struct model_evidence *old = oldest; old < new; old++) {
        bool ran_without_them = old->sms_reached > 0 && old->sms_reached <= new->sms_reached;

        old->outranked |= lost_more || (lost_sms && !ran_without_them);
    }
}

/* Any count shows that SMs work. In CU mode it does not show that both halves of each do. */
static int count_unreached_sms(const struct model_gpu *gpu)
{
    int64_t reached = gpu->device.sms;

    for (size_t i = 0; i < gpu->evidence_count; i++) {
        const struct model_evidence *evidence = &gpu->evidence[i];

        if (evidence->sms_reached > 0 &&
            (evidence->sms_reached < reached ? evidence->conclusive : evidence->block.units == 1))
            reached = evidence->sms_reached;
    }
    return (int)most_of(gpu->device.sms - reached, 0);
}

static int64_t counted_reach(const struct model_gpu *gpu, int size)
{
    int64_t reach = 0;

    for (size_t i = 0; i < gpu->evidence_count; i++) {
        const struct model_evidence *evidence = &gpu->evidence[i];

        if (evidence->block.cluster == size && shows_reach(evidence) && !evidence->outranked)
            reach = most_of(reach, evidence->count);
    }
    return reach;
}

/* Holds each assumption about clusters against the counts that test it. */
static void find_cluster_faults(struct model_gpu *gpu)
{
    struct model_cluster_faults *faults = &gpu->cluster_faults;

    for (size_t i = 0; i < gpu->evidence_count; i++) {
        const struct model_evidence *evidence = &gpu->evidence[i];
        int size = evidence->block.cluster;

        bool short_of_rules = evidence->ceiling != MODEL_NO_CEILING;

        if (size == 1 || !(evidence->conclusive || short_of_rules))
            continue;
        int64_t reach = counted_reach(gpu, size);
        /* Until the reach is known, either assumption may be the one that failed. */
        faults->layout |= short_of_rules && (shows_reach(evidence) || reach == 0);
        faults->stacking |= !shows_reach(evidence) &&
                            (short_of_rules || evidence->count < layers_of(gpu, evidence) * reach);
    }
    PROTO_EACH (const struct proto_measurement, measurement, gpu->device.measurements) {
        int size = (int)proto_or(measurement->kernel.cluster, 1);

        if (!proto_given(measurement->beside) || size == 1 || measurement->retired ||
            !model_is_conclusive(measurement))
            continue;
        struct model_clusters clusters = {.size = size,
                                          .total = gpu->device.sms,
                                          .missing = gpu->unreached_sms + measurement->beside,
                                          .counted = counted_reach(gpu, size)};
        faults->beside |= measurement->count < model_cluster_reach(gpu, clusters);
    }
}

/* Where the rules leave two sizes of the barrier pool, the newest count that tells picks one. */
static void settle_barrier_pool(struct model_gpu *gpu)
{
    const struct proto_measurement *measurements = gpu->device.measurements.items;
    struct model_sm *sm = &gpu->sm[0][0];
    int64_t sms = gpu->device.sms;
    int small = gpu->arch->sm.barrier_pool, large = gpu->arch->sm.barrier_pool_max, pool = 0;

    sm->barrier_pool = small;
    sm->barrier_pool_max = large;
    for (size_t i = 0; small < large && i < gpu->device.measurements.count; i++) {
        const struct proto_measurement *measurement = &measurements[i];
        struct model_evidence evidence;
        struct model_occupancy roomy;

        if (!read_evidence(gpu, measurement, &evidence) || evidence.block.clustered)
            continue;
        evidence.block.in_larger_pool = true;
        model_occupancy(&evidence.block, &roomy);
        if (roomy.blocks == evidence.blocks_per_sm)
            continue;
        if (evidence.count >= large / evidence.block.barriers * sms)
            pool = large;
        else if (evidence.conclusive && evidence.count < roomy.blocks * sms)
            pool = evidence.count == evidence.blocks_per_sm * sms ? small : 0;
    }
    if (pool)
        sm->barrier_pool = sm->barrier_pool_max = pool;
}

void model_learn(struct model_gpu *gpu, struct model_evidence *storage)
{
    const struct model_cluster_faults *faults = &gpu->cluster_faults;
    bool lowered = false, cooperative_lowered = false;

    gpu->evidence = storage;
    gpu->evidence_count = 0;
    gpu->unreached_sms = 0;
    gpu->cluster_faults = (struct model_cluster_faults){0};
    settle_barrier_pool(gpu);
    PROTO_EACH (const struct proto_measurement, measurement, gpu->device.measurements) {
        struct model_evidence *evidence = &storage[gpu->evidence_count];

        if (!read_evidence(gpu, measurement, evidence))
            continue;
        gpu->evidence_count++;
        outrank_older(gpu, storage, evidence);
        lowered |= evidence->ceiling != MODEL_NO_CEILING;
        cooperative_lowered |= evidence->cooperative_ceiling != MODEL_NO_CEILING;
    }
    if (gpu->evidence_count > 0)
        gpu->unreached_sms = count_unreached_sms(gpu);
    if (gpu->has_rules)
        find_cluster_faults(gpu);
    gpu->device.typical = gpu->has_rules && !gpu->overrides_rules && !lowered && !gpu->device.mps &&
                          gpu->unreached_sms == 0 && !faults->stacking && !faults->beside &&
                          (gpu->device.clusters || !gpu->arch->max_cluster);
    gpu->device.typical_cooperative =
        gpu->device.typical && gpu->device.cooperative && !cooperative_lowered;
}

/*
 * This takes in every shape that needs at least as much of each resource. It is a little wider,
 * because a probe's variant rounds the shape up, and the shape that was asked for must be covered.
 */
static bool is_as_constrained(const struct model_block *block,
                              const struct model_occupancy *occupancy,
                              const struct model_evidence *evidence)
{
    const struct model_block *probe = &evidence->block;

    if (occupancy->warps * block->sm->warp_size < evidence->warps * probe->sm->warp_size ||
        block->cluster % probe->cluster != 0 || (probe->clustered && !block->clustered))
        return false;
    /* A pool of barriers that is smaller than the rules say touches all that use several. */
    if (probe->barriers > 1)
        return block->barriers > 1;
    return occupancy->blocks * block->units <= evidence->blocks_per_sm * probe->units;
}

/*
 * The blocks that a heavier shape may lack. A probe of barriers shows how small their pool may be.
 * After any other, a shape with room for fewer blocks than it counted may still lack as many.
 */
static int64_t carried_deficit(const struct model_block *block, int64_t per_sm, int64_t sms,
                               const struct model_evidence *evidence)
{
    if (evidence->block.barriers <= 1 || evidence->deficit == 0)
        return evidence->deficit;
    int64_t pool = evidence->ceiling / sms * evidence->block.barriers;
    return most_of(per_sm - pool / block->barriers, 0) * sms;
}

static void lower_ceiling(const struct model_gpu *gpu, const struct model_block *block,
                          int64_t per_sm, const struct model_evidence *evidence, bool cooperative,
                          struct model_findings *findings)
{
    int64_t sms = most_of(gpu->device.sms - gpu->unreached_sms, 1);
    int64_t deficit = carried_deficit(block, per_sm, sms, evidence);
    int64_t by_deficit = deficit ? most_of(per_sm * sms - deficit, 0) : MODEL_NO_CEILING;
    int64_t by_driver = cooperative ? evidence->cooperative_ceiling : MODEL_NO_CEILING;
    int64_t by_count = block->barriers < evidence->block.barriers && evidence->block.barriers > 1
                           ? MODEL_NO_CEILING
                           : least_of(evidence->ceiling, by_driver);

    findings->lost_per_sm = (int)most_of(findings->lost_per_sm, divide_up64(deficit, sms));
    if (least_of(by_count, by_deficit) >= findings->ceiling)
        return;
    findings->ceiling = least_of(by_count, by_deficit);
    findings->deficit = by_deficit < by_count ? evidence->deficit : 0;
    findings->ceiling_by_driver =
        evidence->is_drivers || (findings->deficit == 0 && by_driver < evidence->ceiling);
}

void model_consult(const struct model_gpu *gpu, const struct model_block *block,
                   const struct model_occupancy *occupancy, bool cooperative,
                   struct model_findings *findings)
{
    *findings = (struct model_findings){.ceiling = MODEL_NO_CEILING};
    /* Oldest first, so that the newer of two has the last word. */
    for (size_t i = 0; i < gpu->evidence_count; i++) {
        const struct model_evidence *evidence = &gpu->evidence[i];
        int64_t proven = cooperative ? evidence->cooperative_count : evidence->count;
        bool lowers = evidence->ceiling != MODEL_NO_CEILING ||
                      (cooperative && evidence->cooperative_ceiling != MODEL_NO_CEILING);

        if (lowers && is_as_constrained(block, occupancy, evidence))
            lower_ceiling(gpu, block, (int64_t)occupancy->blocks * block->units, evidence,
                          cooperative, findings);
        if (evidence->outranked || proven <= least_of(findings->proven, findings->ceiling) ||
            !needs_no_more(block, occupancy->warps, evidence))
            continue;
        findings->proven = most_of(findings->proven, proven);
        if (proven > findings->ceiling) {
            findings->ceiling = proven;
            findings->deficit = 0;
        }
    }
    if (block->cluster > 1)
        findings->cluster_reach = counted_reach(gpu, block->cluster);
}
