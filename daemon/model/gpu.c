#include "daemon/model/gpu.h"

/* More shared memory than this is as impossible as this much, and might overflow. */
#define SMEM_CEILING (1 << 26)
#define ADDRESSABLE_VGPRS 256

/* More than any GPU has, and no rounding: what is left is a true upper bound. */
static const struct model_arch without_rules = {
    .name = "",
    .sm = {.warp_size = 32,
           .warp_slots = 256,
           .block_slots = 256,
           .max_threads = 4096,
           .partitions = 1,
           .reg_file = 1 << 20,
           .reg_unit = 1,
           .max_regs = 4096,
           .smem_pool = 1 << 24,
           .smem_unit = 1,
           .smem_per_block = 1 << 24},
    .cluster_layers = 256,
};

/* These two return whether a rule changed. */

static bool override(int *rule, int64_t property, int divisor)
{
    int before = *rule;

    if (proto_given(property))
        *rule = (int)(property / divisor);
    return *rule != before;
}

static bool take_properties(struct model_sm *sm, const struct proto_device *device)
{
    bool changed = override(&sm->max_threads, device->threads_per_block, 1);

    changed |= override(&sm->smem_per_block, device->smem_per_block, 1);
    /* HIP's other figures depend on its version and mode, not on the hardware. */
    if (device->vendor != PROTO_NVIDIA)
        return changed;
    changed |= override(&sm->warp_slots, device->threads_per_sm, sm->warp_size);
    changed |= override(&sm->block_slots, device->blocks_per_sm, 1);
    changed |= override(&sm->reg_file, device->regs_per_sm, sm->warp_size * sm->partitions);
    changed |= override(&sm->smem_pool, device->smem_per_sm, 1);
    changed |= override(&sm->smem_reserved, device->smem_reserved, 1);
    if (sm->regs_per_block)
        changed |= override(&sm->regs_per_block, device->regs_per_block, sm->warp_size);
    return changed;
}

static void choose_mode(struct model_sm *sm, bool wave64, bool cu_mode)
{
    if (wave64) {
        sm->warp_size = 64;
        sm->reg_file /= 2;
        sm->reg_unit /= 2;
    }
    if (cu_mode) {
        sm->partitions /= 2;
        sm->warp_slots /= 2;
        sm->block_slots /= 2;
        sm->smem_pool /= 2;
    }
}

void model_gpu_init(struct model_gpu *gpu, const struct proto_device *device)
{
    const struct model_arch *arch = model_find_arch(device->arch);
    bool has_rules = arch && (arch->name[0] == 's') == (device->vendor == PROTO_NVIDIA);

    *gpu = (struct model_gpu){
        .device = *device, .arch = has_rules ? arch : &without_rules, .has_rules = has_rules};
    for (int wave64 = 0; wave64 < 2; wave64++) {
        for (int cu_mode = 0; cu_mode < 2; cu_mode++) {
            struct model_sm *sm = &gpu->sm[wave64][cu_mode];

            *sm = gpu->arch->sm;
            gpu->overrides_rules = take_properties(sm, device);
            if (gpu->arch->wgp)
                choose_mode(sm, wave64, cu_mode);
        }
    }
    gpu->oversized = gpu->sm[0][0];
    gpu->oversized.smem_pool = gpu->oversized.smem_oversized;
    gpu->oversized.smem_per_block = gpu->oversized.smem_pool - gpu->oversized.smem_reserved;
    gpu->oversized.carveouts = NULL;
}

static enum proto_vendor other_vendor(const struct model_gpu *gpu)
{
    return gpu->device.vendor == PROTO_NVIDIA ? PROTO_AMD : PROTO_NVIDIA;
}

/* Accepts NULL, for no such key. */
static int refuse_foreign(const struct model_gpu *gpu, const char *key, struct proto_error *error)
{
    bool nvidia = gpu->device.vendor == PROTO_NVIDIA;

    if (!key)
        return 0;
    return proto_fail(error, PROTO_INVALID, "`%s` is for %s GPUs, and %s is %s's", key,
                      nvidia ? "AMD" : "NVIDIA", model_name(gpu), nvidia ? "NVIDIA" : "AMD");
}

int model_check_vendor(const struct model_gpu *gpu, const struct proto_query *query,
                       struct proto_error *error)
{
    return refuse_foreign(gpu, proto_query_key_of(query, other_vendor(gpu)), error);
}

int model_check_build(const struct model_gpu *gpu, const struct proto_build *build,
                      struct proto_error *error)
{
    return refuse_foreign(gpu, proto_build_key_of(build, other_vendor(gpu)), error);
}

static int read_split_registers(const struct model_gpu *gpu, const struct proto_kernel *kernel,
                                int *regs, struct proto_error *error)
{
    struct proto_gfx gfx = proto_parse_gfx(gpu->device.arch);
    int agprs = (int)proto_or(kernel->agprs, 0);

    if (proto_given(kernel->regs))
        return proto_fail(
            error, PROTO_INVALID,
            "give `regs`, which includes the AGPRs, or `vgprs` and `agprs`, not both");
    if (!proto_given(kernel->vgprs))
        return proto_fail(error, PROTO_INVALID, "`agprs` needs `vgprs` beside it");
    if (agprs > 0 && gpu->has_rules && !gfx.agprs)
        return proto_fail(error, PROTO_INVALID, "`agprs`: %s has no AGPRs", gpu->device.arch);
    if (gpu->has_rules && most_of(kernel->vgprs, agprs) > ADDRESSABLE_VGPRS)
        return proto_fail(error, PROTO_INVALID, "`%s` must be at most %d",
                          agprs > ADDRESSABLE_VGPRS ? "agprs" : "vgprs", ADDRESSABLE_VGPRS);
    *regs = (int)proto_total_vgprs(gfx, kernel->vgprs, agprs);
    return 0;
}

static int check_features(const struct model_gpu *gpu, const struct proto_kernel *kernel,
                          struct proto_error *error)
{
    if (refuse_foreign(gpu, proto_kernel_key_of(kernel, other_vendor(gpu)), error) < 0)
        return -1;
    if (proto_given(kernel->wave) && kernel->wave != 32 && kernel->wave != 64)
        return proto_fail(error, PROTO_INVALID, "`wave` must be 32 or 64");
    if (kernel->wave == 32 && gpu->arch->sm.warp_size != 32)
        return proto_fail(error, PROTO_INVALID, "`wave`: %s runs wave64 only", gpu->device.arch);
    if ((kernel->cluster > 1 || kernel->clustered) && !gpu->device.clusters)
        return proto_fail(error, PROTO_INVALID,
                          "`%s`: %s has no thread-block clusters; they came with sm_90",
                          kernel->cluster > 1 ? "cluster" : "clustered", gpu->device.arch);
    if (kernel->tensor_memory && gpu->has_rules && !gpu->arch->sm.tensor_memory)
        return proto_fail(error, PROTO_INVALID, "`tensor_memory`: %s has no tensor memory",
                          gpu->device.arch);
    return 0;
}

int model_read_kernel(const struct model_gpu *gpu, const struct proto_kernel *kernel,
                      struct model_block *block, struct proto_error *error)
{
    int regs = (int)proto_or(kernel->regs, 0);

    if (check_features(gpu, kernel, error) < 0)
        return -1;
    if (!proto_given(kernel->threads))
        return proto_fail(error, PROTO_INVALID, "`threads` is missing: the threads of one block");
    if ((proto_given(kernel->vgprs) || proto_given(kernel->agprs)) &&
        read_split_registers(gpu, kernel, &regs, error) < 0)
        return -1;
    if (regs == 0)
        return proto_fail(error, PROTO_INVALID, "`regs` is missing: the registers of one thread");

    /* Without rules the modes are told apart all the same: evidence holds for one mode only. */
    bool has_modes = gpu->arch->wgp || !gpu->has_rules;
    bool wave64 = has_modes && kernel->wave == 64, cu_mode = has_modes && kernel->cu_mode;
    const struct model_sm *sm = &gpu->sm[wave64][cu_mode];
    int64_t smem = proto_or(kernel->smem, 0) + proto_or(kernel->static_smem, 0);

    *block = (struct model_block){
        .sm = sm,
        .mode = 2 * wave64 + cu_mode,
        .units = gpu->arch->wgp && kernel->cu_mode ? 2 : 1,
        .threads = (int)kernel->threads,
        .max_threads = sm->max_threads,
        .regs = regs,
        .sgprs = (int)proto_or(kernel->sgprs, 0),
        .smem = (int)least_of(smem, SMEM_CEILING),
        .barriers = (int)proto_or(kernel->barriers, 1),
        .carveout = (int)proto_or(kernel->carveout, MODEL_DEFAULT_CARVEOUT),
        .cluster = (int)proto_or(kernel->cluster, 1),
        .clustered = kernel->clustered || kernel->cluster > 1,
        .tensor_memory = kernel->tensor_memory,
    };
    return 0;
}
