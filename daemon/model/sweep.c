/* The answers along one axis of a kernel, evaluated only where they can change. */
#include "daemon/model/verdict.h"

#include "daemon/model/occupancy.h"

/* Without rules there are no units, and the curve is sampled this coarsely. */
#define MOST_SAMPLES 2048
#define WARPGROUP_THREADS 128

struct axis {
    int64_t *value; /* in the query */
    int first, last;
    int unit, offset; /* the answer can change only after a value v with (v + offset) % unit == 0 */
};

static struct axis prepare_axis(struct proto_query *query, const struct model_block *block,
                                enum proto_axis over)
{
    const struct model_sm *sm = block->sm;
    struct proto_kernel *kernel = &query->kernel;

    if (over == PROTO_OVER_THREADS)
        return (struct axis){&kernel->threads, 1, sm->max_threads, sm->warp_size, 0};
    if (over == PROTO_OVER_REGS) {
        kernel->regs = block->regs;
        kernel->vgprs = kernel->agprs = query->build.regs_max = PROTO_UNSET;
        return (struct axis){&kernel->regs, 1, sm->max_regs, sm->reg_unit, 0};
    }
    int fixed = (int)least_of(proto_or(kernel->static_smem, 0), sm->smem_per_block);
    int unit = (int)most_of(sm->smem_unit, sm->smem_per_block / MOST_SAMPLES);
    kernel->smem = proto_or(kernel->smem, 0);
    query->build.smem_max = PROTO_UNSET;
    return (struct axis){&kernel->smem, 0, sm->smem_per_block - fixed, unit,
                         fixed + sm->smem_reserved};
}

/* Launch bounds need not be whole warps. */
static int end_at_bounds(const struct proto_query *query, int from, int to)
{
    int64_t required = proto_or(query->required_threads, 0);
    const int64_t edges[] = {query->max_threads, required - 1, required};

    for (size_t i = 0; i < sizeof edges / sizeof edges[0]; i++) {
        if (edges[i] >= from && edges[i] < to)
            to = (int)edges[i];
    }
    return to;
}

/* What setmaxnreg needs was worked out for the query's warpgroups, and is open for other counts. */
static void open_setmaxnreg(const struct proto_query *query, int threads, struct proto_build *build)
{
    if ((proto_given(build->setmaxnreg_regs) || proto_given(build->setmaxnreg_regs_min)) &&
        divide_up(threads, WARPGROUP_THREADS) !=
            divide_up64(query->kernel.threads, WARPGROUP_THREADS)) {
        build->setmaxnreg_regs = INT32_MAX;
        build->setmaxnreg_regs_min = PROTO_UNSET;
    }
}

static bool continues(const struct proto_step *step, const struct proto_answer *answer)
{
    return step->blocks_per_sm == answer->blocks_per_sm &&
           step->warps_per_sm == answer->warps_per_sm && step->capacity == answer->capacity &&
           step->capacity_max == answer->capacity_max;
}

static int end_of_unit(const struct axis *axis, int value)
{
    return (int)least_of(round_up(value + axis->offset, axis->unit) - axis->offset, axis->last);
}

static bool occupy_alike(const struct model_kernel *one, const struct model_kernel *other)
{
    return one->at_worst.blocks == other->at_worst.blocks &&
           one->at_stated.blocks == other->at_stated.blocks &&
           one->at_best.blocks == other->at_best.blocks && one->best.sm == other->best.sm;
}

/*
 * Shared memory has thousands of units, so the end of a step is found by bisection. While the
 * blocks on an SM stay the same, more of it can only lower the capacities: between two sizes with
 * one answer, all have it.
 */
static void bisect(const struct model_gpu *gpu, struct proto_query *query, const struct axis *axis,
                   struct model_sweep *sweep)
{
    struct proto_step *step = &sweep->steps[sweep->count - 1];
    int from = (int)step->to + 1, middle = from + (sweep->differs_from - 1 - from) / 2;
    struct model_kernel at_step, at_middle;
    struct proto_answer answer;
    struct proto_error error;

    *axis->value = step->to;
    bool is_bound = model_bound_kernel(gpu, query, &at_step, &error) == 0;
    *axis->value = end_of_unit(axis, middle);
    if (is_bound && model_bound_kernel(gpu, query, &at_middle, &error) == 0 &&
        occupy_alike(&at_step, &at_middle) &&
        model_answer(gpu, query, MODEL_FIGURES, &answer, &error) == 0 && continues(step, &answer)) {
        step->to = *axis->value;
        step->limiters = answer.limiters;
    } else {
        sweep->differs_from = round_down(middle + axis->offset - 1, axis->unit) + 1 - axis->offset;
    }
}

static void add_answer(struct model_sweep *sweep, int from, int to,
                       const struct proto_answer *answer)
{
    if (sweep->count == 0 || !continues(&sweep->steps[sweep->count - 1], answer))
        sweep->steps[sweep->count++] = (struct proto_step){
            .from = from,
            .blocks_per_sm = answer->blocks_per_sm,
            .warps_per_sm = answer->warps_per_sm,
            .occupancy = answer->occupancy,
            .capacity = answer->capacity,
            .capacity_max = answer->capacity_max,
            .verdict = answer->verdict,
        };
    sweep->steps[sweep->count - 1].to = to;
    sweep->steps[sweep->count - 1].limiters = answer->limiters;
}

void model_sweep_begin(struct model_sweep *sweep, enum proto_axis over)
{
    sweep->over = over;
    sweep->current = PROTO_UNSET;
    sweep->count = 0;
    sweep->differs_from = 0;
}

bool model_sweep_advance(const struct model_gpu *gpu, const struct proto_query *query,
                         struct model_sweep *sweep)
{
    struct proto_query varied = *query;
    struct proto_answer answer;
    struct proto_error error;
    struct model_block block;

    if (model_read_kernel(gpu, &query->kernel, &block, &error) < 0)
        return false;
    struct axis axis = prepare_axis(&varied, &block, sweep->over);
    int from = sweep->count ? (int)sweep->steps[sweep->count - 1].to + 1 : axis.first;
    sweep->current = *axis.value;
    if (from > axis.last || sweep->count == MODEL_MAX_STEPS)
        return false;
    if (sweep->differs_from > from) {
        bisect(gpu, &varied, &axis, sweep);
        return true;
    }
    int to = end_of_unit(&axis, from);
    if (sweep->over == PROTO_OVER_THREADS) {
        to = end_at_bounds(query, from, to);
        open_setmaxnreg(query, to, &varied.build);
    }
    *axis.value = to;
    if (model_answer(gpu, &varied, MODEL_FIGURES, &answer, &error) < 0)
        return false;
    add_answer(sweep, from, to, &answer);
    if (sweep->over == PROTO_OVER_SMEM)
        sweep->differs_from = axis.last + 1;
    return true;
}
