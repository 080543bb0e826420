/* NVIDIA's side of a probe. */
#include <stdio.h>

#include "daemon/worker/gpu.h"

/* The census variants, as kernels/nvidia.cmake lists them. */
#define FEWEST_REGS 24
#define MOST_REGS 255
#define REGS_STEP 8
#define REGS_WITH_BARRIERS 32
static const int barrier_steps[] = {2, 3, 4, 8, 16};

#define PORTABLE_CLUSTER 8
#define SMEM_WITHOUT_OPT_IN 49152
#define HAS_LAUNCH_CARVEOUT 12050 /* the first driver with that launch attribute */

static int choose_image(struct gpu *gpu, bool only_ptx)
{
    gpu->image = nvidia_image_choose(&gpu->device, runtime_version(&gpu->runtime), only_ptx);
    if (gpu->device.cannot_probe[0])
        worker_fail(gpu->worker, PROTO_OUTCOME_UNSUPPORTED, "%s", gpu->device.cannot_probe);
    return worker_status(gpu->worker);
}

static void find_users(struct gpu *gpu)
{
    struct worker scratch = {.done.outcome = PROTO_OUTCOME_OK};
    struct nvml_units units;

    runtime_open_nvml(&gpu->nvml);
    nvml_focus(&gpu->nvml, gpu->worker, &gpu->device);
    nvml_list(&gpu->nvml, &scratch, &units);
    gpu->nvml_device = nvml_find(&units, gpu->device.uuid);
    gpu->worker->done.mps = gpu->worker->mps_daemon || nvml_shows_mps(&gpu->nvml, gpu->nvml_device);
    if (gpu->worker->done.mps)
        gpu->restriction = "it is under MPS";
}

static int find(struct gpu *gpu)
{
    struct worker *worker = gpu->worker;

    if (nvidia_open_only(&gpu->runtime, &gpu->nvml, worker, worker->job.probe.device.uuid,
                         &gpu->handle, &gpu->device) < 0)
        return -1;
    int mode = runtime_attribute(&gpu->runtime, gpu->handle, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
    /* A context of ours would lock out the next job, or the MPS server that it needs. */
    if (mode != CU_COMPUTEMODE_DEFAULT && !gpu->restriction)
        gpu->restriction = "it is in exclusive mode";
    return choose_image(gpu, false);
}

static bool has_other_user(const struct gpu *gpu)
{
    return gpu->nvml_device && nvml_has_other_user(&gpu->nvml, gpu->nvml_device);
}

static enum proto_load load(struct gpu *gpu, const char **reason)
{
    return gpu->nvml_device ? nvml_load(&gpu->nvml, gpu->nvml_device, reason) : PROTO_LOAD_UNKNOWN;
}

static int load_module(struct gpu *gpu)
{
    int status = gpu_try_module(gpu, gpu->image, &gpu->module);

    /* Tegra chips are outside the families. */
    if (status == CUDA_ERROR_NO_BINARY_FOR_GPU && !gpu->image->ptx) {
        if (choose_image(gpu, true) < 0)
            return -1;
        status = gpu_try_module(gpu, gpu->image, &gpu->module);
    }
    return GPU_CHECK(gpu, module_load, status);
}

static int enter(struct gpu *gpu)
{
    void *context = NULL;
    int status = GPU_TRY(gpu, context_retain, &context, gpu->handle);

    if (status == CUDA_ERROR_DEVICE_UNAVAILABLE)
        return worker_fail(gpu->worker, PROTO_OUTCOME_BUSY, "another process holds it exclusively");
    if (GPU_CHECK(gpu, context_retain, status) < 0)
        return -1;
    gpu->context = context;
    return GPU_CALL(gpu, context_set, context) < 0 ? -1 : load_module(gpu);
}

static void leave(struct gpu *gpu)
{
    if (!gpu->context)
        return;
    (void)GPU_TRY(gpu, context_set, NULL);
    (void)GPU_TRY(gpu, context_release, gpu->handle);
}

/* A variant's name is its limit. What it really has, only the driver knows. */
static int find_variant(struct gpu *gpu, const struct proto_kernel *wanted,
                        struct gpu_kernel *kernel)
{
    int64_t limit = (wanted->regs + REGS_STEP - 1) / REGS_STEP * REGS_STEP;

    for (limit = limit < FEWEST_REGS ? FEWEST_REGS : limit;; limit += REGS_STEP) {
        char name[32];
        snprintf(name, sizeof name, "census_%d", (int)(limit < MOST_REGS ? limit : MOST_REGS));
        if (gpu_find_kernel(gpu, gpu->module, name, wanted->threads, wanted->smem, kernel) < 0)
            return -1;
        if (kernel->has.regs >= wanted->regs || limit >= MOST_REGS)
            return 0;
    }
}

static int find_barrier_variant(struct gpu *gpu, const struct proto_kernel *wanted,
                                struct gpu_kernel *kernel)
{
    const int *barriers = barrier_steps;
    char name[32];

    while (*barriers < wanted->barriers)
        barriers++;
    snprintf(name, sizeof name, "census_%d_b%d", REGS_WITH_BARRIERS, *barriers);
    if (gpu_find_kernel(gpu, gpu->module, name, wanted->threads, wanted->smem, kernel) < 0)
        return -1;
    kernel->has.barriers = *barriers;
    return 0;
}

/* Attributes stay with the function, so a shape undoes the carve-out of an earlier one. */
static int configure(struct gpu *gpu, const struct gpu_kernel *kernel)
{
    const struct proto_kernel *has = &kernel->has;
    bool own_carveout = kernel->setup == PROTO_SETUP_FUNCTION_CARVEOUT;

    gpu->carveout_changed |= own_carveout;
    if (gpu->carveout_changed &&
        GPU_CALL(gpu, function_set, kernel->function,
                 CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                 own_carveout ? (int)has->carveout : CU_SHAREDMEM_CARVEOUT_DEFAULT) < 0)
        return -1;
    if (has->cluster > PORTABLE_CLUSTER &&
        GPU_CALL(gpu, function_set, kernel->function,
                 CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1) < 0)
        return -1;
    /* A GPU from before sm_70 has no opt-in to ask for. */
    if (has->smem + has->static_smem <= SMEM_WITHOUT_OPT_IN)
        return 0;
    return GPU_CALL(gpu, function_set, kernel->function,
                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)has->smem);
}

static int ask_cluster_occupancy(struct gpu *gpu, struct gpu_kernel *kernel)
{
    struct worker_cuda_attribute attributes[GPU_MAX_ATTRIBUTES];
    int64_t size = proto_or(kernel->has.cluster, 1);
    struct worker_cuda_launch launch =
        gpu_extended_launch(gpu, kernel, size * gpu->device.sms, GPU_PLAIN, attributes);
    int clusters = 0;
    int status = GPU_TRY(gpu, cluster_occupancy, &clusters, kernel->function, &launch);

    kernel->capacity = status ? 0 : clusters * size;
    if (status == CUDA_ERROR_INVALID_CLUSTER_SIZE || status == CUDA_ERROR_INVALID_VALUE)
        return 0;
    return GPU_CHECK(gpu, cluster_occupancy, status);
}

static int ask_occupancy(struct gpu *gpu, struct gpu_kernel *kernel)
{
    if (configure(gpu, kernel) < 0 || GPU_CHECK(gpu, occupancy, gpu_try_occupancy(gpu, kernel)))
        return -1;
    return kernel->per_sm > 0 && gpu_has_clusters(&kernel->has) ? ask_cluster_occupancy(gpu, kernel)
                                                                : 0;
}

static const char *find_obstacle(struct gpu *gpu, const struct proto_kernel *wanted,
                                 const struct gpu_kernel *kernel)
{
    const struct proto_kernel *has = &kernel->has;

    if (has->regs < wanted->regs)
        return wanted->barriers > 1 ? "the probes with several barriers have only 32 registers"
                                    : "no kernel can have that many registers";
    if (has->threads > gpu_kernel_attribute(gpu, kernel, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK))
        return "the block is too large for its registers";
    if (has->smem + has->static_smem > gpu->device.smem_per_block)
        return "a block cannot have that much shared memory";
    if (gpu_has_clusters(wanted) && !gpu->device.clusters)
        return "the device has no clusters";
    return NULL;
}

/* Moves the probe's stream to a green context. False if the driver makes none of that size. */
static bool enter_green_context(struct gpu *gpu, int64_t wanted, int64_t *sms)
{
    struct worker_cuda_resource whole = {0}, part = {0};
    void *description = NULL, *stream = NULL;
    unsigned parts = 1;

    if (GPU_TRY(gpu, device_resource, gpu->handle, &whole, CU_DEV_RESOURCE_TYPE_SM) ||
        GPU_TRY(gpu, resource_split, &part, &parts, &whole, NULL, 0, (unsigned)wanted) ||
        parts != 1 || GPU_TRY(gpu, resource_describe, &description, &part, 1) ||
        GPU_TRY(gpu, green_create, &gpu->green_context, description, gpu->handle,
                CU_GREEN_CTX_DEFAULT_STREAM) ||
        GPU_TRY(gpu, green_stream, &stream, gpu->green_context, CU_STREAM_NON_BLOCKING, 0))
        return false;
    gpu->primary_stream = gpu->stream;
    gpu->stream = stream;
    *sms = part.sms;
    return true;
}

/* Gives what stands in the way of the setup, or NULL. */
static const char *apply_setup(struct gpu *gpu, const struct proto_probe_shape *shape,
                               struct gpu_kernel *kernel)
{
    kernel->setup = shape->setup;
    if (shape->setup == PROTO_SETUP_PREFER_L1)
        GPU_CALL(gpu, cache_config, CU_FUNC_CACHE_PREFER_L1);
    if (shape->setup == PROTO_SETUP_LAUNCH_CARVEOUT &&
        runtime_version(&gpu->runtime) < HAS_LAUNCH_CARVEOUT)
        return "the driver is too old for that attribute";
    if (shape->setup == PROTO_SETUP_GREEN_CONTEXT &&
        !enter_green_context(gpu, shape->sms, &kernel->sms))
        return "the driver makes no such green context";
    return NULL;
}

static int undo_setup(struct gpu *gpu, enum proto_setup setup)
{
    if (gpu->primary_stream) {
        (void)GPU_TRY(gpu, stream_destroy, gpu->stream);
        gpu->stream = gpu->primary_stream;
    }
    if (gpu->green_context)
        (void)GPU_TRY(gpu, green_destroy, gpu->green_context);
    gpu->primary_stream = gpu->green_context = NULL;
    return setup == PROTO_SETUP_PREFER_L1 ? GPU_CALL(gpu, cache_config, CU_FUNC_CACHE_PREFER_NONE)
                                          : 0;
}

static int census_kernel(struct gpu *gpu, const struct proto_probe_shape *shape,
                         struct gpu_kernel *kernel, const char **obstacle)
{
    const struct proto_kernel *wanted = &shape->kernel;

    if ((wanted->barriers > 1 ? find_barrier_variant : find_variant)(gpu, wanted, kernel) < 0)
        return -1;
    kernel->has.barriers = proto_or(kernel->has.barriers, 1);
    if (shape->setup)
        kernel->has.carveout = wanted->carveout;
    if (wanted->cluster > 1)
        kernel->has.cluster = wanted->cluster;
    else
        kernel->has.clustered = wanted->clustered;
    if (!(*obstacle = find_obstacle(gpu, wanted, kernel)))
        *obstacle = apply_setup(gpu, shape, kernel);
    if (worker_status(gpu->worker) < 0)
        return -1;
    return *obstacle ? 0 : ask_occupancy(gpu, kernel);
}

static int hold_kernel(struct gpu *gpu, struct gpu_kernel *kernel)
{
    if (gpu_find_kernel(gpu, gpu->module, "hold", 1, 0, kernel) < 0)
        return -1;
    kernel->has.smem = gpu->device.smem_per_block - kernel->has.static_smem;
    return configure(gpu, kernel);
}

const struct gpu_vendor nvidia_vendor = {
    .enumerate = nvidia_enumerate,
    .find_users = find_users,
    .find = find,
    .load = load,
    .has_other_user = has_other_user,
    .settle_seconds = 0.1,
    .enter = enter,
    .leave = leave,
    .census_kernel = census_kernel,
    .undo_setup = undo_setup,
    .hold_kernel = hold_kernel,
};
