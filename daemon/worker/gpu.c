#include "daemon/worker/gpu.h"

#include <assert.h>

/* HIP numbers the function attributes as CUDA does. */
#define REGS CU_FUNC_ATTRIBUTE_NUM_REGS
#define STATIC_SMEM CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES

/* Events resolve about half a microsecond. */
#define SHORTEST_TIME 1e-7

int gpu_open(struct gpu *gpu)
{
    gpu->entered = true;
    /* With no flags, the stream is ordered against the synchronous copies. */
    if (gpu->vendor->enter(gpu) < 0 || GPU_CALL(gpu, stream_create, &gpu->stream, 0) < 0 ||
        GPU_CALL(gpu, event_create, &gpu->events[0], 0) < 0)
        return -1;
    return GPU_CALL(gpu, event_create, &gpu->events[1], 0);
}

/* Errors here change nothing: the results are in, and the process is about to end. */
void gpu_close(struct gpu *gpu)
{
    if (gpu->stream)
        (void)GPU_TRY(gpu, stream_wait, gpu->stream);
    if (gpu->side_stream) {
        (void)GPU_TRY(gpu, stream_wait, gpu->side_stream);
        (void)GPU_TRY(gpu, stream_destroy, gpu->side_stream);
    }
    for (size_t i = 0; i < GPU_MAX_BUFFERS && gpu->buffers[i]; i++)
        (void)GPU_TRY(gpu, release, gpu->buffers[i]);
    for (size_t i = 0; i < 2 && gpu->events[i]; i++)
        (void)GPU_TRY(gpu, event_destroy, gpu->events[i]);
    if (gpu->stream)
        (void)GPU_TRY(gpu, stream_destroy, gpu->stream);
    for (size_t i = 0; i < GPU_MAX_MODULES && gpu->modules[i].image; i++)
        (void)GPU_TRY(gpu, module_unload, gpu->modules[i].handle);
    if (gpu->vendor->leave)
        gpu->vendor->leave(gpu);
}

int gpu_try_module(struct gpu *gpu, const struct kernels_image *image, void **module)
{
    struct gpu_module *slot = gpu->modules;

    while (slot->image && slot->image != image) {
        slot++;
        assert(slot < gpu->modules + GPU_MAX_MODULES);
    }
    int status = slot->image ? 0 : GPU_TRY(gpu, module_load, &slot->handle, image->start);
    if (status == 0) {
        slot->image = image;
        *module = slot->handle;
    }
    return status;
}

int gpu_find_kernel(struct gpu *gpu, void *module, const char *name, int64_t threads, int64_t smem,
                    struct gpu_kernel *kernel)
{
    struct proto_shape blank;

    proto_init(&proto_shape_message, &blank);
    *kernel = (struct gpu_kernel){
        .has = blank.kernel, .per_sm = PROTO_UNSET, .capacity = PROTO_UNSET, .sms = PROTO_UNSET};
    kernel->has.threads = threads;
    kernel->has.smem = smem;
    if (GPU_CALL(gpu, module_function, &kernel->function, module, name) < 0)
        return -1;
    kernel->has.regs = gpu_kernel_attribute(gpu, kernel, REGS);
    kernel->has.static_smem = gpu_kernel_attribute(gpu, kernel, STATIC_SMEM);
    return worker_status(gpu->worker);
}

int gpu_kernel_attribute(struct gpu *gpu, const struct gpu_kernel *kernel, int attribute)
{
    int value = 0;

    return GPU_CALL(gpu, function_attribute, &value, attribute, kernel->function) < 0 ? 0 : value;
}

int gpu_try_occupancy(struct gpu *gpu, struct gpu_kernel *kernel)
{
    int blocks = 0;
    int status = GPU_TRY(gpu, occupancy, &blocks, kernel->function, (int)kernel->has.threads,
                         (size_t)kernel->has.smem);

    if (status == 0 && blocks >= 0) {
        /* For a kernel in CU mode HIP answers for one CU, which is half a WGP. */
        kernel->per_sm = (int64_t)blocks * (kernel->has.cu_mode ? 2 : 1);
        kernel->capacity = kernel->per_sm * gpu->device.sms;
    }
    return status;
}

int gpu_memory_budget(struct gpu *gpu, size_t *bytes)
{
    size_t available = 0, total = 0;

    if (GPU_CALL(gpu, memory_info, &available, &total) < 0)
        return -1;
    *bytes = available / 2;
    return 0;
}

int gpu_allocate(struct gpu *gpu, size_t bytes, uint64_t *buffer)
{
    uint64_t *slot = gpu->buffers;

    while (*slot) {
        slot++;
        assert(slot < gpu->buffers + GPU_MAX_BUFFERS);
    }
    if (GPU_CALL(gpu, allocate, buffer, bytes) < 0)
        return -1;
    *slot = *buffer;
    return 0;
}

int gpu_clear(struct gpu *gpu, uint64_t buffer, size_t bytes)
{
    return GPU_CALL(gpu, fill, buffer, 0, bytes / 4, gpu->stream);
}

int gpu_open_side_stream(struct gpu *gpu)
{
    return gpu->side_stream ? 0 : GPU_CALL(gpu, stream_create, &gpu->side_stream, 0);
}

int gpu_download(struct gpu *gpu, void *host, uint64_t buffer, size_t bytes)
{
    if (GPU_CALL(gpu, stream_wait, gpu->stream) < 0 ||
        (gpu->side_stream && GPU_CALL(gpu, stream_wait, gpu->side_stream) < 0))
        return -1;
    return GPU_CALL(gpu, download, host, buffer, bytes);
}

struct worker_cuda_launch
gpu_extended_launch(const struct gpu *gpu, const struct gpu_kernel *kernel, int64_t blocks,
                    enum gpu_launch how,
                    struct worker_cuda_attribute attributes[static GPU_MAX_ATTRIBUTES])
{
    unsigned count = 0;

    if (gpu_has_clusters(&kernel->has))
        attributes[count++] =
            (struct worker_cuda_attribute){CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                           {(unsigned)proto_or(kernel->has.cluster, 1), 1, 1}};
    if (kernel->setup == PROTO_SETUP_LAUNCH_CARVEOUT)
        attributes[count++] = (struct worker_cuda_attribute){
            CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, {(unsigned)kernel->has.carveout}};
    if (how == GPU_COOPERATIVE)
        attributes[count++] = (struct worker_cuda_attribute){CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
    else if (how == GPU_DEPENDENT)
        attributes[count++] = (struct worker_cuda_attribute){
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    return (struct worker_cuda_launch){
        .grid = {(unsigned)blocks, 1, 1},
        .block = {(unsigned)kernel->has.threads, 1, 1},
        .smem = (unsigned)kernel->has.smem,
        .stream = how == GPU_BESIDE ? gpu->side_stream : gpu->stream,
        .attributes = attributes,
        .attribute_count = count,
    };
}

struct gpu_status gpu_try_launch(struct gpu *gpu, const struct gpu_kernel *kernel, int64_t blocks,
                                 enum gpu_launch how, void **arguments)
{
#define ATTEMPT(call, ...)                                                                         \
    (struct gpu_status)                                                                            \
    {                                                                                              \
        gpu->runtime.call.name, GPU_TRY(gpu, call, __VA_ARGS__)                                    \
    }
    struct worker_cuda_attribute attributes[GPU_MAX_ATTRIBUTES];
    struct worker_cuda_launch launch = gpu_extended_launch(gpu, kernel, blocks, how, attributes);

    /* A launch that is only cooperative has a call of its own, which HIP has too. */
    if (launch.attribute_count > (how == GPU_COOPERATIVE))
        return ATTEMPT(launch_extended, &launch, kernel->function, arguments, NULL);
    if (how == GPU_COOPERATIVE)
        return ATTEMPT(launch_cooperative, kernel->function, launch.grid[0], 1, 1, launch.block[0],
                       1, 1, launch.smem, launch.stream, arguments);
    return ATTEMPT(launch, kernel->function, launch.grid[0], 1, 1, launch.block[0], 1, 1,
                   launch.smem, launch.stream, arguments, NULL);
}

int gpu_check(struct gpu *gpu, struct gpu_status status)
{
    return runtime_check(&gpu->runtime, status.call, status.error);
}

bool gpu_can_cooperate(const struct gpu *gpu)
{
    return gpu->device.cooperative && gpu->runtime.launch_cooperative.function;
}

int gpu_start_timer(struct gpu *gpu)
{
    return GPU_CALL(gpu, event_record, gpu->events[0], gpu->stream);
}

int gpu_stop_timer(struct gpu *gpu, double *seconds)
{
    float milliseconds = 0;

    if (GPU_CALL(gpu, event_record, gpu->events[1], gpu->stream) < 0 ||
        GPU_CALL(gpu, event_wait, gpu->events[1]) < 0 ||
        GPU_CALL(gpu, event_elapsed, &milliseconds, gpu->events[0], gpu->events[1]) < 0)
        return -1;
    *seconds = milliseconds * 1e-3 > SHORTEST_TIME ? milliseconds * 1e-3 : SHORTEST_TIME;
    return 0;
}
