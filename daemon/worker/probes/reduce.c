/* The reduce probe: a cooperative sum, checked against the CPU and timed against a copy. */
#include <math.h>

#include "daemon/worker/gpu.h"
#include "kernels/state.h"

#define TOLERANCE 1e-5
#define CHUNK (1 << 20) /* floats made and uploaded at a time */
#define GRID_ATTEMPTS 8
#define WARM_UP 3
#define BATCH_SECONDS 0.25
/* One thread takes some seconds for this many, and nothing can report progress meanwhile. */
#define MAX_FLOATS_PER_THREAD (1 << 26)

struct reduction {
    struct gpu *gpu;
    struct gpu_kernel kernel;
    uint64_t data, copy, partials, state;
    struct proto_reduction result;
};

static int choose_size(struct reduction *reduction)
{
    struct worker *worker = reduction->gpu->worker;
    int64_t wanted = worker->job.probe.request.n;
    size_t budget;

    if (gpu_memory_budget(reduction->gpu, &budget) < 0)
        return -1;
    int64_t room = (int64_t)(budget / (2 * sizeof(float))); /* for the data and its copy */
    if (room < 1)
        return worker_fail(worker, PROTO_OUTCOME_BUSY, "it has no free memory");
    reduction->result.n = wanted < room ? wanted : room;
    if (room < wanted)
        proto_notef(&worker->done.notes,
                    "n is %lld, not %lld: a probe takes at most half of the free memory",
                    (long long)room, (long long)wanted);
    return 0;
}

/* The driver's figure is only where the search for the grid starts. */
static int prepare_kernel(struct reduction *reduction)
{
    struct gpu *gpu = reduction->gpu;
    const struct proto_probe_request *request = &gpu->worker->job.probe.request;
    struct gpu_kernel *kernel = &reduction->kernel;

    if (gpu_find_kernel(gpu, gpu->module, "reduce", request->threads, 0, kernel) < 0 ||
        GPU_CHECK(gpu, occupancy, gpu_try_occupancy(gpu, kernel)))
        return -1;
    if (kernel->capacity < 1)
        return worker_fail(gpu->worker, PROTO_OUTCOME_FAILED,
                           "the driver finds no room for a block of the reduction");
    int64_t most = proto_or(request->max_blocks, INT32_MAX);
    reduction->result.blocks = kernel->capacity < most ? kernel->capacity : most;
    return 0;
}

static int allocate(struct reduction *reduction)
{
    struct gpu *gpu = reduction->gpu;
    size_t bytes = (size_t)reduction->result.n * sizeof(float);

    if (gpu_allocate(gpu, bytes, &reduction->data) < 0 ||
        gpu_allocate(gpu, bytes, &reduction->copy) < 0 ||
        gpu_allocate(gpu, (size_t)reduction->result.blocks * sizeof(float), &reduction->partials))
        return -1;
    return gpu_allocate(gpu, sizeof(struct reduce_state), &reduction->state);
}

/* Uniform in (0, 1], from the high bits of Knuth's MMIX generator. */
static void fill_randomly(float *values, int64_t count, uint64_t *seed)
{
    for (int64_t i = 0; i < count; i++) {
        *seed = *seed * 6364136223846793005u + 1442695040888963407u;
        values[i] = (float)((*seed >> 40) + 1) * 0x1p-24f;
    }
}

static void sum_on_cpu(const float *values, int64_t count, struct proto_reduction *result)
{
    double start = SECONDS_NOW(), sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    result->expected += sum;
    result->cpu_seconds += SECONDS_NOW() - start;
}

static int upload_data(struct reduction *reduction)
{
    static float values[CHUNK];
    struct gpu *gpu = reduction->gpu;
    struct proto_reduction *result = &reduction->result;
    uint64_t seed = 1;

    result->expected = result->cpu_seconds = 0;
    for (int64_t done = 0; done < result->n; done += CHUNK) {
        int64_t count = result->n - done < CHUNK ? result->n - done : CHUNK;
        fill_randomly(values, count, &seed);
        sum_on_cpu(values, count, result);
        if (GPU_CALL(gpu, upload, reduction->data + (uint64_t)done * sizeof *values, values,
                     (size_t)count * sizeof *values) < 0)
            return -1;
        worker_progress(gpu->worker, "making the data", done + count, result->n);
    }
    return 0;
}

static int launch(struct reduction *reduction, enum gpu_launch how)
{
    unsigned long long n = how == GPU_COOPERATIVE ? (unsigned long long)reduction->result.n : 0;
    unsigned patience = PROBE_LONG_PATIENCE;
    void *arguments[] = {&reduction->data, &n, &reduction->partials, &reduction->state, &patience};

    return gpu_check(reduction->gpu, gpu_try_launch(reduction->gpu, &reduction->kernel,
                                                    reduction->result.blocks, how, arguments));
}

static int check_duration(struct reduction *reduction)
{
    const struct proto_reduction *result = &reduction->result;

    if (result->n / (result->blocks * result->threads) <= MAX_FLOATS_PER_THREAD)
        return 0;
    return worker_fail(reduction->gpu->worker, PROTO_OUTCOME_FAILED,
                       "one launch would take too long: give it more threads or blocks");
}

/* Shrinks the grid to the blocks that answer the roll, until all of them do. */
static int settle_grid(struct reduction *reduction, enum gpu_launch how)
{
    struct gpu *gpu = reduction->gpu;
    struct proto_reduction *result = &reduction->result;
    struct reduce_state state;

    for (int attempt = 0; attempt < GRID_ATTEMPTS && result->blocks > 0; attempt++) {
        if (check_duration(reduction) < 0 || gpu_clear(gpu, reduction->state, sizeof state) < 0 ||
            launch(reduction, how) < 0 ||
            gpu_download(gpu, &state, reduction->state, sizeof state) < 0)
            return -1;
        worker_progress(gpu->worker, "finding the grid", attempt, GRID_ATTEMPTS);
        result->sum = state.sum;
        if (!(state.started.arrivals & ROLL_CLOSED))
            return 0;
        if (state.started.present < result->blocks)
            result->blocks = state.started.present;
    }
    return worker_fail(gpu->worker, PROTO_OUTCOME_FAILED,
                       "found no grid whose blocks are all resident together");
}

static int choose_grid(struct reduction *reduction)
{
    int64_t promised = reduction->result.blocks;

    if (settle_grid(reduction, GPU_PLAIN) < 0 || settle_grid(reduction, GPU_COOPERATIVE) < 0)
        return -1;
    if (reduction->result.blocks < promised)
        proto_notef(&reduction->gpu->worker->done.notes,
                    "the driver allows %lld blocks, but only %lld are resident together",
                    (long long)reduction->kernel.capacity, (long long)reduction->result.blocks);
    return 0;
}

static int enqueue_sum(struct reduction *reduction)
{
    return launch(reduction, GPU_COOPERATIVE);
}

static int enqueue_copy(struct reduction *reduction)
{
    return GPU_CALL(reduction->gpu, copy, reduction->copy, reduction->data,
                    (size_t)reduction->result.n * sizeof(float), reduction->gpu->stream);
}

static int time_batch(struct reduction *reduction, int (*enqueue)(struct reduction *),
                      int64_t count, double *seconds)
{
    if (gpu_start_timer(reduction->gpu) < 0)
        return -1;
    for (int64_t i = 0; i < count; i++)
        if (enqueue(reduction) < 0)
            return -1;
    return gpu_stop_timer(reduction->gpu, seconds);
}

/* The mean of the iterations, which run in batches short enough to report progress between. */
static int time_one(struct reduction *reduction, int (*enqueue)(struct reduction *),
                    const char *stage, double *mean)
{
    struct worker *worker = reduction->gpu->worker;
    int64_t iterations = reduction->result.iterations;
    double seconds = 0, total = 0;

    for (int i = 0; i < WARM_UP; i++) {
        if (time_batch(reduction, enqueue, 1, &seconds) < 0)
            return -1;
        worker_progress(worker, stage, 0, iterations);
    }
    int64_t batch = 1 + (int64_t)(BATCH_SECONDS / seconds);
    for (int64_t done = 0; done < iterations; done += batch) {
        batch = batch < iterations - done ? batch : iterations - done;
        if (time_batch(reduction, enqueue, batch, &seconds) < 0)
            return -1;
        total += seconds;
        worker_progress(worker, stage, done + batch, iterations);
    }
    *mean = total / (double)iterations;
    return 0;
}

/* A launch that gave up at a roll would have left it closed, and made the rest look fast. */
static int check_sums(struct reduction *reduction)
{
    struct proto_reduction *result = &reduction->result;
    struct reduce_state state;

    if (gpu_download(reduction->gpu, &state, reduction->state, sizeof state) < 0)
        return -1;
    if (state.started.arrivals != 0 || state.summed.arrivals > result->blocks)
        return worker_fail(reduction->gpu->worker, PROTO_OUTCOME_FAILED,
                           "a launch of %lld blocks stalled at its barrier",
                           (long long)result->blocks);
    double error = fabs(result->sum - result->expected) / result->expected;
    result->correct = error <= TOLERANCE && state.sum == result->sum;
    if (isfinite(error))
        result->relative_error = error;
    else
        result->sum = NAN;
    return 0;
}

static int time_both(struct reduction *reduction)
{
    struct proto_reduction *result = &reduction->result;
    double gigabytes = (double)result->n * sizeof(float) * 1e-9, copy_seconds;

    if (time_one(reduction, enqueue_sum, "timing the sum", &result->seconds) < 0 ||
        time_one(reduction, enqueue_copy, "timing a copy", &copy_seconds) < 0)
        return -1;
    result->gbps = gigabytes / result->seconds;
    result->speedup = result->cpu_seconds / result->seconds;
    result->copy_gbps = 2 * gigabytes / copy_seconds; /* it reads and writes */
    result->copy_ratio = result->gbps / result->copy_gbps;
    return 0;
}

void probe_reduce(struct gpu *gpu)
{
    const struct proto_probe_request *request = &gpu->worker->job.probe.request;
    struct reduction reduction = {.gpu = gpu};

    proto_init_present(&proto_reduction_message, &reduction.result);
    reduction.result.threads = request->threads;
    reduction.result.iterations = request->iterations;
    if (prepare_kernel(&reduction) < 0 || choose_size(&reduction) < 0 ||
        check_duration(&reduction) < 0 || allocate(&reduction) < 0 || upload_data(&reduction) < 0 ||
        choose_grid(&reduction) < 0 || time_both(&reduction) < 0 || check_sums(&reduction) < 0)
        return;
    worker_send("reduce", &proto_reduction_message, &reduction.result);
}
