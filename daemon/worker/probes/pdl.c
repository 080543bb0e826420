/* The pdl probe: a chain of vector adds, with and without programmatic dependent launch. */
#include <stdlib.h>

#include "daemon/worker/gpu.h"

#define LINKS 16
#define THREADS 256
#define WARM_UP 2
#define CHUNK (1 << 20)    /* floats uploaded or checked at a time */
#define PERIOD 65521       /* of the data: a prime, and small enough for exact sums */
#define CAPTURES_PDL 12030 /* the first driver that keeps the dependency in a graph */
#define BUFFERS 3

static const int64_t sizes[] = {1 << 12, 1 << 16, 1 << 20, 1 << 23,
                                1 << 24, 1 << 25, 1 << 26, 1 << 27};
#define SIZE_COUNT (COUNT_OF(sizes))

static float host[CHUNK];

struct chain {
    struct gpu *gpu;
    struct gpu_kernel kernel;
    uint64_t addend, sums[2];
    int64_t n;
    bool graphs;
    int64_t done, total;
};

/* One way to run the chain. */
struct variant {
    enum gpu_launch how;
    void *replay; /* its graph, or NULL */
};

static float addend_at(int64_t index)
{
    return (float)(index % PERIOD + 1);
}

static int64_t chunk_at(int64_t done, int64_t n)
{
    return n - done < CHUNK ? n - done : CHUNK;
}

static int upload_addend(struct chain *chain, int64_t n)
{
    for (int64_t done = 0; done < n; done += CHUNK) {
        int64_t count = chunk_at(done, n);
        for (int64_t i = 0; i < count; i++)
            host[i] = addend_at(done + i);
        if (GPU_CALL(chain->gpu, upload, chain->addend + (uint64_t)done * sizeof(float), host,
                     (size_t)count * sizeof(float)) < 0)
            return -1;
        worker_progress(chain->gpu->worker, "making the data", done + count, n);
    }
    return 0;
}

/* Each link adds the addend to the sum of the link before. The first has none to depend on. */
static struct gpu_status enqueue_links(struct chain *chain, enum gpu_launch how)
{
    unsigned quads = (unsigned)(chain->n / 4);
    struct gpu_status status = {0};

    for (int link = 0; link < LINKS && !status.error; link++) {
        void *arguments[] = {link ? &chain->sums[(link - 1) % 2] : &chain->addend, &chain->addend,
                             &chain->sums[link % 2], &quads};
        status = gpu_try_launch(chain->gpu, &chain->kernel, (quads + THREADS - 1) / THREADS,
                                link ? how : GPU_PLAIN, arguments);
    }
    return status;
}

/* Gives NULL if the driver cannot capture the chain. The stream is usable either way. */
static void *capture(struct chain *chain, enum gpu_launch how)
{
    struct gpu *gpu = chain->gpu;
    void *graph = NULL, *replay = NULL;

    if (GPU_TRY(gpu, capture_begin, gpu->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) != 0)
        return NULL;
    struct gpu_status status = enqueue_links(chain, how);
    if (GPU_TRY(gpu, capture_end, gpu->stream, &graph) != 0 || !graph)
        return NULL;
    if (status.error || GPU_TRY(gpu, graph_instantiate, &replay, graph, 0) != 0)
        replay = NULL;
    (void)GPU_TRY(gpu, graph_destroy, graph);
    return replay;
}

static void drop_graphs(struct chain *chain, struct variant variants[2])
{
    for (int i = 0; i < 2; i++) {
        if (variants[i].replay)
            (void)GPU_TRY(chain->gpu, replay_destroy, variants[i].replay);
        variants[i].replay = NULL;
    }
}

/* To compare like with like, both variants get a graph or neither does. */
static void make_graphs(struct chain *chain, struct variant variants[2])
{
    for (int i = 0; i < 2 && chain->graphs; i++)
        chain->graphs = (variants[i].replay = capture(chain, variants[i].how));
    if (!chain->graphs)
        drop_graphs(chain, variants);
}

static int enqueue(struct chain *chain, const struct variant *variant)
{
    if (variant->replay)
        return GPU_CALL(chain->gpu, replay, variant->replay, chain->gpu->stream);
    return gpu_check(chain->gpu, enqueue_links(chain, variant->how));
}

/* Runs the chain from cleared sums. Clears `correct` unless every element is exactly right. */
static int verify(struct chain *chain, const struct variant *variant, bool *correct)
{
    struct gpu *gpu = chain->gpu;
    size_t bytes = (size_t)chain->n * sizeof(float);

    if (gpu_clear(gpu, chain->sums[0], bytes) < 0 || gpu_clear(gpu, chain->sums[1], bytes) < 0 ||
        enqueue(chain, variant) < 0)
        return -1;
    for (int64_t done = 0; done < chain->n; done += CHUNK) {
        int64_t count = chunk_at(done, chain->n);
        if (gpu_download(gpu, host, chain->sums[(LINKS - 1) % 2] + (uint64_t)done * sizeof(float),
                         (size_t)count * sizeof(float)) < 0)
            return -1;
        for (int64_t i = 0; i < count; i++)
            *correct &= host[i] == (LINKS + 1) * addend_at(done + i);
        worker_progress(gpu->worker, "timing the chains", chain->done, chain->total);
    }
    return 0;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(const double *sorted, int64_t count, double fraction)
{
    double position = fraction * (double)(count - 1);
    int64_t below = (int64_t)position, above = below + 1 < count ? below + 1 : below;

    return sorted[below] + (sorted[above] - sorted[below]) * (position - (double)below);
}

static int time_variant(struct chain *chain, const struct variant *variant,
                        struct proto_bandwidth *bandwidth)
{
    static double samples[PROTO_MAX_ITERATIONS];
    struct gpu *gpu = chain->gpu;
    int64_t iterations = gpu->worker->job.probe.request.iterations;
    /* A link reads two vectors and writes one. */
    double gigabytes = LINKS * 3.0 * (double)chain->n * sizeof(float) * 1e-9, seconds;

    for (int64_t i = -WARM_UP; i < iterations; i++) {
        if (gpu_start_timer(gpu) < 0 || enqueue(chain, variant) < 0 ||
            gpu_stop_timer(gpu, &seconds) < 0)
            return -1;
        if (i < 0)
            continue;
        samples[i] = gigabytes / seconds;
        worker_progress(gpu->worker, "timing the chains", ++chain->done, chain->total);
    }
    qsort(samples, (size_t)iterations, sizeof *samples, compare_doubles);
    bandwidth->p20 = quantile(samples, iterations, 0.2);
    bandwidth->median = quantile(samples, iterations, 0.5);
    bandwidth->p80 = quantile(samples, iterations, 0.8);
    return 0;
}

static int measure_size(struct chain *chain, int64_t n)
{
    struct variant variants[2] = {{.how = GPU_PLAIN}, {.how = GPU_DEPENDENT}};
    struct proto_pdl_point point = {.n = n, .correct = true};

    chain->n = n;
    make_graphs(chain, variants);
    point.graph = chain->graphs;
    bool failed = verify(chain, &variants[0], &point.correct) < 0 ||
                  time_variant(chain, &variants[0], &point.plain) < 0 ||
                  verify(chain, &variants[1], &point.correct) < 0 ||
                  time_variant(chain, &variants[1], &point.pdl) < 0;
    drop_graphs(chain, variants);
    if (failed)
        return -1;
    worker_send("pdl", &proto_pdl_point_message, &point);
    return 0;
}

/* How many of the sizes there is memory for. */
static int count_sizes(struct gpu *gpu)
{
    size_t budget, count = 0;

    if (gpu_memory_budget(gpu, &budget) < 0)
        return -1;
    while (count < SIZE_COUNT && (size_t)sizes[count] * sizeof(float) * BUFFERS <= budget)
        count++;
    if (count == 0)
        return worker_fail(gpu->worker, PROTO_OUTCOME_BUSY, "it has no free memory");
    if (count < SIZE_COUNT)
        proto_notef(
            &gpu->worker->done.notes,
            "sizes from %lld on are left out: a probe takes at most half of the free memory",
            (long long)sizes[count]);
    return (int)count;
}

static int prepare(struct chain *chain, int64_t largest)
{
    struct gpu *gpu = chain->gpu;
    size_t bytes = (size_t)largest * sizeof(float);

    chain->graphs = runtime_version(&gpu->runtime) >= CAPTURES_PDL;
    if (gpu_find_kernel(gpu, gpu->module, "add", THREADS, 0, &chain->kernel) < 0 ||
        gpu_allocate(gpu, bytes, &chain->addend) < 0 ||
        gpu_allocate(gpu, bytes, &chain->sums[0]) < 0 ||
        gpu_allocate(gpu, bytes, &chain->sums[1]) < 0)
        return -1;
    return upload_addend(chain, largest);
}

void probe_pdl(struct gpu *gpu)
{
    struct chain chain = {.gpu = gpu};
    int count = count_sizes(gpu);

    if (count < 1 || prepare(&chain, sizes[count - 1]) < 0)
        return;
    chain.total = gpu->worker->job.probe.request.iterations * 2 * count;
    for (int i = 0; i < count; i++)
        if (measure_size(&chain, sizes[i]) < 0)
            return;
    if (!chain.graphs)
        proto_note(&gpu->worker->done.notes,
                   "the driver cannot capture the chain in a graph, so the "
                   "times include the host's launch calls");
}
