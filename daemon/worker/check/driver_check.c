/*
 * occd-driver-check does those steps of occd-gpu-check that call NVIDIA's driver themselves. Unlike
 * the worker it keeps its caller's environment, and so sees the GPUs as a job does.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/worker/runtime.h"
#include "kernels/state.h"

#define PATIENCE 100000u /* microseconds, roughly; see kernels/roll.h */
#define LARGEST_IMAGE (1 << 20)
#define FLOAT_ONE 0x3f800000u

static int list_missing_calls(struct runtime *cuda, struct worker *worker)
{
    int missing = 0;

    if (runtime_open_cuda(cuda, worker) < 0)
        return -1;
#define CHECK(member, ...)                                                                         \
    if (!cuda->member.function && ++missing)                                                       \
        printf("libcuda lacks %s\n", cuda->member.name);
    WORKER_SHARED_CALLS(CHECK)
    WORKER_CUDA_CALLS(CHECK)
    return missing ? worker_fail(worker, PROTO_OUTCOME_FAILED, "%d calls are missing", missing) : 0;
}

/* Prints the digits of the UUID of ordinal 0, or nothing if CUDA shows no device. */
static int print_first_gpu(struct runtime *cuda, struct worker *worker)
{
    unsigned char uuid[16] = {0};
    int device = 0;

    if (runtime_open_cuda(cuda, worker) < 0) {
        fprintf(stderr, "%s\n", worker->done.message);
        return 0;
    }
    if (RUNTIME_CALL(cuda, device_get, &device, 0) < 0 ||
        RUNTIME_CALL(cuda, device_uuid, uuid, device) < 0)
        return -1;
    for (size_t i = 0; i < sizeof uuid; i++)
        printf("%02x", uuid[i]);
    return 0;
}

static int load_kernel(struct runtime *cuda, struct worker *worker, const char *path, void **kernel)
{
    static _Alignas(64) char image[LARGEST_IMAGE];
    void *context = NULL, *module = NULL;
    SCOPED_FILE *file = fopen(path, "re");
    size_t size = file ? fread(image, 1, sizeof image, file) : 0;
    int device = 0;

    if (size == 0 || size == sizeof image)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "cannot read %s", path);
    if (runtime_open_cuda(cuda, worker) < 0 || RUNTIME_CALL(cuda, device_get, &device, 0) < 0 ||
        RUNTIME_CALL(cuda, context_retain, &context, device) < 0 ||
        RUNTIME_CALL(cuda, context_set, context) < 0 ||
        RUNTIME_CALL(cuda, module_load, &module, image) < 0)
        return -1;
    return RUNTIME_CALL(cuda, module_function, kernel, module, "normalize");
}

/* Launches the tutorial's kernel, and prints how many of its blocks were resident together. */
static int normalize(struct runtime *cuda, struct worker *worker, const char *path, unsigned blocks)
{
    size_t length = (size_t)blocks * NORMALIZE_THREADS * NORMALIZE_EACH;
    void *kernel = NULL, *stream = NULL;
    uint64_t vector = 0, buffer = 0;
    unsigned patience = PATIENCE;
    void *arguments[] = {&vector, &buffer, &patience};
    struct normalize_state state = {0};
    float first = 0;

    if (load_kernel(cuda, worker, path, &kernel) < 0 ||
        RUNTIME_CALL(cuda, stream_create, &stream, 0) < 0 ||
        RUNTIME_CALL(cuda, allocate, &vector, length * sizeof first) < 0 ||
        RUNTIME_CALL(cuda, allocate, &buffer, sizeof state) < 0 ||
        RUNTIME_CALL(cuda, fill, vector, FLOAT_ONE, length, stream) < 0 ||
        RUNTIME_CALL(cuda, fill, buffer, 0, sizeof state / 4, stream) < 0 ||
        RUNTIME_CALL(cuda, launch, kernel, blocks, 1, 1, NORMALIZE_THREADS, 1, 1, 0, stream,
                     arguments, NULL) < 0 ||
        RUNTIME_CALL(cuda, stream_wait, stream) < 0 ||
        RUNTIME_CALL(cuda, download, &state, buffer, sizeof state) < 0 ||
        RUNTIME_CALL(cuda, download, &first, vector, sizeof first) < 0)
        return -1;
    bool whole = !(state.roll.arrivals & ROLL_CLOSED);
    if ((state.roll.arrivals & ~ROLL_CLOSED) != blocks)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "only %u of %u blocks ran",
                           state.roll.arrivals & ~ROLL_CLOSED, blocks);
    if (whole && !(fabs(first * sqrt((double)length) - 1) < 1e-6))
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "the vector was scaled wrongly, to %g",
                           first);
    printf("%u\n", whole ? blocks : state.roll.present);
    return 0;
}

int main(int argc, char **argv)
{
    struct worker worker = {.job.vendor = PROTO_NVIDIA, .done.outcome = PROTO_OUTCOME_OK};
    struct runtime cuda;
    int result;

    if (argc == 2 && strcmp(argv[1], "calls") == 0)
        result = list_missing_calls(&cuda, &worker);
    else if (argc == 2 && strcmp(argv[1], "first-gpu") == 0)
        result = print_first_gpu(&cuda, &worker);
    else if (argc == 4 && strcmp(argv[1], "normalize") == 0)
        result = normalize(&cuda, &worker, argv[2], (unsigned)strtoul(argv[3], NULL, 10));
    else
        result = worker_fail(&worker, PROTO_OUTCOME_FAILED, "occd-gpu-check starts this program");
    if (result < 0)
        fprintf(stderr, "%s\n", worker.done.message);
    return result < 0;
}
