/* Turns a probe request into what the worker is to run, and compares its counts with the model. */
#include "daemon/probes/queue.h"

#include "daemon/model/capacity.h"
#include "daemon/model/occupancy.h"
#include "daemon/model/verdict.h"
#include "proto/base/limits.h"

#define DEFAULT_ELEMENTS (1 << 25)
#define DEFAULT_THREADS 256
#define DEFAULT_ITERATIONS 100
#define LIGHT_REGS 32
#define LARGEST_CLUSTER 16
#define PLAIN_SMEM (48 * 1024) /* what any GPU allows one block */

struct plan {
    const struct model_gpu *gpu;
    struct proto_probe_shape *shapes;
    size_t count;
};

/* A shape in brief, in which 0 means that a figure is not given. */
struct figures {
    int threads, regs, smem, sgprs, barriers, cluster, beside, sms;
    enum proto_setup setup; /* a carve-out is always 0 */
};

static int64_t unless_zero(int figure)
{
    return figure ? figure : PROTO_UNSET;
}

/* Adds a shape unless it cannot launch. */
static void add_figures(struct plan *plan, struct figures figures)
{
    struct proto_probe_shape *shape = &plan->shapes[plan->count];
    struct model_occupancy occupancy;
    struct model_block block;
    struct proto_error error;

    if (plan->count == PROTO_MAX_PROBE_SHAPES)
        return;
    proto_init(&proto_probe_shape_message, shape);
    shape->kernel.threads = figures.threads;
    shape->kernel.regs = figures.regs;
    shape->kernel.smem = figures.smem;
    shape->kernel.sgprs = unless_zero(figures.sgprs);
    shape->kernel.barriers = unless_zero(figures.barriers);
    shape->kernel.cluster = unless_zero(figures.cluster);
    shape->kernel.clustered = figures.cluster == 1;
    shape->beside = unless_zero(figures.beside);
    shape->setup = figures.setup;
    shape->sms = unless_zero(figures.sms);
    if (figures.setup && figures.setup != PROTO_SETUP_GREEN_CONTEXT)
        shape->kernel.carveout = 0;
    if (figures.cluster && !plan->gpu->device.clusters)
        return;
    if (model_read_kernel(plan->gpu, &shape->kernel, &block, &error) < 0)
        return;
    model_occupancy(&block, &occupancy);
    plan->count += occupancy.blocks > 0;
}

#define ADD(plan, ...) add_figures(plan, (struct figures){.threads = __VA_ARGS__})

/* These threads and registers allow one block an SM, so a count is the SMs that are reached. */
#define WHOLE_SM 1024, 64

static int largest_smem(const struct model_gpu *gpu)
{
    bool known = gpu->has_rules || proto_given(gpu->device.smem_per_block);

    /* Less a little, for the static shared memory of the probe's own kernel. */
    return (known ? gpu->sm[0][0].smem_per_block : PLAIN_SMEM) - 1024;
}

/* One shape for each limiter. */
static void add_short_set(struct plan *plan)
{
    ADD(plan, 1024, LIGHT_REGS, 0);
    ADD(plan, 32, LIGHT_REGS, 0);
    ADD(plan, 256, 96, 0);
    ADD(plan, 256, LIGHT_REGS, PLAIN_SMEM);
    if (plan->gpu->sm[0][0].sgpr_file)
        ADD(plan, 64, LIGHT_REGS, .sgprs = 92);
}

/* Shapes on which rounding decides, and one with barriers, which the driver's call may ignore. */
static void add_standard_set(struct plan *plan)
{
    ADD(plan, 256, LIGHT_REGS, 0);
    ADD(plan, 224, 96, 0);
    ADD(plan, 128, 168, 0);
    ADD(plan, 256, 248, 0);
    ADD(plan, 128, LIGHT_REGS, 13000);
    ADD(plan, 128, LIGHT_REGS, 32 * 1024);
    ADD(plan, 128, LIGHT_REGS, largest_smem(plan->gpu));
    if (plan->gpu->sm[0][0].sgpr_file)
        ADD(plan, 256, LIGHT_REGS, .sgprs = 106);
    ADD(plan, 288, LIGHT_REGS, .barriers = 16);
}

static void add_selftest_set(struct plan *plan)
{
    static const int threads[] = {32, 64, 96, 128, 192, 256, 320, 384, 512, 768, 1024};
    static const int regs[] = {32, 40, 56, 64, 72, 88, 128, 168, 200};
    const int smem[] = {0, 6000, 18500, largest_smem(plan->gpu) / 2};

    for (size_t t = 0; t < COUNT_OF(threads); t++) {
        for (size_t r = 0; r < COUNT_OF(regs); r++) {
            for (size_t s = 0; s < COUNT_OF(smem); s++)
                ADD(plan, threads[t], regs[r], smem[s]);
        }
    }
}

/* Blocks of one warp, which only the slots and the pool of barriers limit, also before sm_90. */
static void add_barrier_set(struct plan *plan)
{
    static const int barriers[] = {2, 3, 4, 8, 16};

    for (size_t i = 0; i < COUNT_OF(barriers); i++)
        ADD(plan, 32, LIGHT_REGS, .barriers = barriers[i]);
}

/* Clusters several blocks deep on each SM, and clusters beside another kernel's blocks. */
static void add_crowded_clusters(struct plan *plan)
{
    static const int sizes[] = {2, 3, 4, 8}, others[] = {1, 6, 20};
    int64_t sms = plan->gpu->device.sms;

    for (int threads = 1024; threads >= 64; threads /= 4)
        ADD(plan, threads, LIGHT_REGS, .cluster = 1);
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        for (int threads = 512; threads >= 64; threads /= 2)
            ADD(plan, threads, threads == 512 ? 64 : LIGHT_REGS, .cluster = sizes[s]);
        /* Some clusters must be left, or the census would wait for the other kernel to end. */
        for (size_t o = 0; o < COUNT_OF(others) && others[o] <= sms / 4; o++)
            ADD(plan, WHOLE_SM, .cluster = sizes[s], .beside = others[o]);
    }
}

/* Each way to ask for the least shared memory, and pairs of blocks in green contexts. */
static void add_setups(struct plan *plan)
{
    for (enum proto_setup setup = PROTO_SETUP_FUNCTION_CARVEOUT;
         setup <= PROTO_SETUP_PREFER_L1 && plan->gpu->sm[0][0].carveouts; setup++)
        ADD(plan, 64, LIGHT_REGS, 6000, .setup = setup);
    for (int sms = 8; sms < plan->gpu->device.sms; sms *= 3)
        ADD(plan, WHOLE_SM, .cluster = 2, .setup = PROTO_SETUP_GREEN_CONTEXT, .sms = sms);
}

/* The model distrusts all counts before a shortfall, so the most useful shapes come last. */
static void add_set(struct plan *plan, enum proto_shape_set set)
{
    const struct model_gpu *gpu = plan->gpu;
    int largest_cluster = set == PROTO_SET_SELFTEST ? LARGEST_CLUSTER
                          : gpu->has_rules          ? gpu->arch->max_cluster
                                                    : MODEL_PORTABLE_CLUSTER;

    if (set == PROTO_SET_SELFTEST) {
        add_barrier_set(plan);
        add_selftest_set(plan);
    }
    add_short_set(plan);
    if (set != PROTO_SET_SHORT)
        add_standard_set(plan);
    if (set == PROTO_SET_SELFTEST)
        add_crowded_clusters(plan);
    else if (set == PROTO_SET_STANDARD)
        ADD(plan, 256, LIGHT_REGS, .cluster = 2); /* several blocks on each SM */
    for (int size = 2; size <= largest_cluster; size = set == PROTO_SET_SHORT ? size * 2 : size + 1)
        ADD(plan, WHOLE_SM, .cluster = size);
    if (set == PROTO_SET_SELFTEST)
        add_setups(plan);
}

static int add_requested(struct plan *plan, const struct proto_probe_shape *shape,
                         struct proto_error *error)
{
    const struct proto_kernel *kernel = &shape->kernel;
    struct proto_answer answer;
    struct proto_query query;
    struct model_block block;

    proto_init(&proto_query_message, &query);
    query.kernel = *kernel;
    if (model_read_kernel(plan->gpu, kernel, &block, error) < 0 ||
        model_answer(plan->gpu, &query, MODEL_OCCUPANCY, &answer, error) < 0)
        return -1;
    if (answer.capacity_max == 0)
        return proto_fail(error, PROTO_INVALID, "%s",
                          answer.notes.count ? answer.notes.text : "cannot launch");
    if (proto_given(kernel->carveout) || kernel->tensor_memory)
        return proto_fail(error, PROTO_INVALID,
                          "`%s`: a probe cannot take on a carve-out or tensor memory",
                          kernel->tensor_memory ? "tensor_memory" : "carveout");
    if (shape->setup || proto_given(shape->sms))
        return proto_fail(error, PROTO_INVALID, "`%s` is only for the selftest's own shapes",
                          shape->setup ? "setup" : "sms");
    if (block.barriers > 1 && block.regs > LIGHT_REGS)
        return proto_fail(error, PROTO_INVALID,
                          "`regs`: a probe with several barriers has at most %d registers",
                          LIGHT_REGS);
    if (shape->beside >= plan->gpu->device.sms)
        return proto_fail(error, PROTO_INVALID, "`beside` must leave some of the %d SMs",
                          (int)plan->gpu->device.sms);
    struct proto_kernel *planned = &plan->shapes[plan->count].kernel;
    plan->shapes[plan->count++] = *shape;
    planned->regs = block.regs;
    planned->vgprs = planned->agprs = PROTO_UNSET;
    return 0;
}

static int plan_capacity(struct plan *plan, struct proto_probe_request *request,
                         struct proto_error *error)
{
    if (request->set && request->shapes.count)
        return proto_fail(error, PROTO_INVALID, "give `set` or a kernel, not both");
    PROTO_EACH (const struct proto_probe_shape, shape, request->shapes)
        if (add_requested(plan, shape, error) < 0)
            return -1;
    if (plan->count == 0)
        add_set(plan, request->set ? request->set : PROTO_SET_STANDARD);
    request->shapes = (struct proto_list){plan->shapes, plan->count};
    return 0;
}

static const char *stray_key(const struct proto_probe_request *request)
{
    if (request->kind != PROTO_PROBE_CAPACITY && (request->shapes.count || request->set))
        return request->set ? "set" : "shapes";
    if (request->kind == PROTO_PROBE_REDUCE)
        return NULL;
    return proto_given(request->n)            ? "n"
           : proto_given(request->threads)    ? "threads"
           : proto_given(request->max_blocks) ? "max_blocks"
           : proto_given(request->iterations) && request->kind == PROTO_PROBE_CAPACITY
               ? "iterations"
               : NULL;
}

int probe_plan(const struct model_gpu *gpu, struct proto_probe_request *request,
               struct proto_probe_shape *shapes, struct proto_error *error)
{
    const char *stray = stray_key(request);

    if (stray)
        return proto_fail(error, PROTO_INVALID, "`%s` is not for the %s probe", stray,
                          proto_probe_names[request->kind]);
    if (request->kind == PROTO_PROBE_CAPACITY)
        return plan_capacity(&(struct plan){gpu, shapes, 0}, request, error);
    request->iterations = proto_or(request->iterations, DEFAULT_ITERATIONS);
    if (request->kind == PROTO_PROBE_PDL)
        return gpu->device.pdl ? 0
                               : proto_fail(error, PROTO_UNSUPPORTED,
                                            "programmatic dependent launch is not supported on "
                                            "this device: it needs sm_90 or later");
    request->n = proto_or(request->n, DEFAULT_ELEMENTS);
    request->threads = proto_or(request->threads, DEFAULT_THREADS);
    if (request->threads & (request->threads - 1))
        return proto_fail(error, PROTO_INVALID, "`threads` must be a power of two, not %d",
                          (int)request->threads);
    return 0;
}
