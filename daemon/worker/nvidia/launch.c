/* NVIDIA's side of a probe. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/worker/gpu.h"
#include "daemon/worker/nvidia/devices.h"
#include "daemon/worker/nvidia/image.h"

/* The census variants, as kernels/nvidia.cmake lists them. */
#define FEWEST_REGS 24
#define MOST_REGS 255
#define REGS_STEP 8
#define REGS_WITH_BARRIERS 32
static const int barrier_steps[] = {2, 3, 4, 8, 16};

#define PORTABLE_CLUSTER 8
#define SMEM_WITHOUT_OPT_IN 49152

static int choose_image(struct gpu *gpu, bool only_ptx)
{
    int driver = 0;

    if (GPU_CALL(gpu, version, &driver) < 0)
        return -1;
    gpu->image = nvidia_image_choose(&gpu->device, driver, only_ptx);
    if (gpu->device.cannot_probe[0])
        return worker_fail(gpu->worker, PROTO_OUTCOME_UNSUPPORTED, "%s", gpu->device.cannot_probe);
    return 0;
}

static void find_nvml_device(struct gpu *gpu)
{
    struct worker scratch = {.done.outcome = PROTO_OUTCOME_OK};
    struct nvml_units units;

    nvml_list(&gpu->nvml, &scratch, &units);
    for (size_t i = 0; i < units.count; i++)
        if (strcmp(units.items[i].uuid, gpu->device.uuid) == 0)
            gpu->nvml_device = units.items[i].handle;
}

static void find_users(struct gpu *gpu)
{
    char control[PATH_MAX];

    runtime_open_nvml(&gpu->nvml);
    nvml_focus(&gpu->nvml, gpu->worker, &gpu->device);
    find_nvml_device(gpu);
    snprintf(control, sizeof control, "%s/control", gpu->worker->mps_directory);
    if (access(control, F_OK) == 0)
        gpu->restriction = "it is under MPS";
}

static int find(struct gpu *gpu)
{
    struct worker *worker = gpu->worker;
    int64_t mode;

    if (nvidia_open_only(&gpu->runtime, &gpu->nvml, worker, worker->job.probe.device.uuid,
                         &gpu->handle, &gpu->device) < 0 ||
        runtime_attribute(&gpu->runtime, gpu->handle, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, &mode) < 0)
        return -1;
    /* A context of ours would lock out the next job, or the MPS server that it needs. */
    if (mode != CU_COMPUTEMODE_DEFAULT && !gpu->restriction)
        gpu->restriction = "it is in exclusive mode";
    return choose_image(gpu, false);
}

static bool has_company(const struct gpu *gpu)
{
    return gpu->nvml_device && nvml_has_company(&gpu->nvml, gpu->nvml_device);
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
    return runtime_check(&gpu->runtime, gpu->runtime.module_load.name, status);
}

static int enter(struct gpu *gpu)
{
    void *context = NULL;
    int status = GPU_TRY(gpu, context_retain, &context, gpu->handle);

    if (status == CUDA_ERROR_DEVICE_UNAVAILABLE)
        return worker_fail(gpu->worker, PROTO_OUTCOME_BUSY, "another process holds it exclusively");
    if (runtime_check(&gpu->runtime, gpu->runtime.context_retain.name, status) < 0)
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

    gpu->carveout_changed |= proto_given(has->carveout);
    if (gpu->carveout_changed &&
        GPU_CALL(gpu, function_set, kernel->function,
                 CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                 (int)proto_or(has->carveout, CU_SHAREDMEM_CARVEOUT_DEFAULT)) < 0)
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
    struct worker_cuda_attribute attributes[2];
    struct worker_cuda_launch launch = gpu_extended_launch(
        gpu, kernel, kernel->has.cluster * gpu->device.sms, GPU_PLAIN, attributes);
    int clusters = 0;
    int status = GPU_TRY(gpu, cluster_occupancy, &clusters, kernel->function, &launch);

    kernel->capacity = status ? 0 : clusters * kernel->has.cluster;
    if (status == CUDA_ERROR_INVALID_CLUSTER_SIZE || status == CUDA_ERROR_INVALID_VALUE)
        return 0;
    return runtime_check(&gpu->runtime, gpu->runtime.cluster_occupancy.name, status);
}

static int ask_occupancy(struct gpu *gpu, struct gpu_kernel *kernel)
{
    if (configure(gpu, kernel) < 0 ||
        runtime_check(&gpu->runtime, gpu->runtime.occupancy.name, gpu_try_occupancy(gpu, kernel)))
        return -1;
    return kernel->per_sm > 0 && proto_given(kernel->has.cluster)
               ? ask_cluster_occupancy(gpu, kernel)
               : 0;
}

static const char *find_obstacle(const struct gpu *gpu, const struct proto_kernel *wanted,
                                 const struct proto_kernel *has, int64_t max_threads)
{
    if (has->regs < wanted->regs)
        return wanted->barriers > 1 ? "the probes with several barriers have only 32 registers"
                                    : "no kernel can have that many registers";
    if (has->threads > max_threads)
        return "the block is too large for its registers";
    if (has->smem + has->static_smem > gpu->device.smem_per_block)
        return "a block cannot have that much shared memory";
    if (wanted->cluster > 1 && !gpu->device.clusters)
        return "the device has no clusters";
    return NULL;
}

static int census_kernel(struct gpu *gpu, const struct proto_kernel *wanted,
                         struct gpu_kernel *kernel, const char **obstacle)
{
    int64_t max_threads;

    if ((wanted->barriers > 1 ? find_barrier_variant : find_variant)(gpu, wanted, kernel) < 0 ||
        gpu_kernel_attribute(gpu, kernel, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &max_threads))
        return -1;
    if ((*obstacle = find_obstacle(gpu, wanted, &kernel->has, max_threads)))
        return 0;
    kernel->has.barriers = proto_or(kernel->has.barriers, 1);
    kernel->has.carveout = wanted->carveout;
    if (wanted->cluster > 1)
        kernel->has.cluster = wanted->cluster;
    if (ask_occupancy(gpu, kernel) < 0)
        return -1;
    if (kernel->capacity <= 0)
        *obstacle = "the driver finds no room for it";
    return 0;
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
    .has_company = has_company,
    .settle_seconds = 0.1,
    .enter = enter,
    .leave = leave,
    .census_kernel = census_kernel,
    .hold_kernel = hold_kernel,
};
