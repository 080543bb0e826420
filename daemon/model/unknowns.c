/* The worst of what a question leaves open, in a build or in the order of launches. */
#include "daemon/model/capacity.h"

#include <inttypes.h>
#include <stdio.h>

/*
 * model_known_capacity() for the worst cluster size that `cluster_max` allows and that divides the
 * grid, which may be unset. `size`, if not NULL, is set to it.
 */
static int64_t known_in_any_cluster(const struct model_case *known, int64_t grid, int *size)
{
    struct model_kernel kernel = *known->kernel;
    struct model_case clustered = *known;
    int64_t least = model_known_capacity(known);
    int worst = kernel.worst.cluster;
    bool is_open = worst == 1 && known->gpu->device.clusters && known->query->build.cluster_max > 1;

    clustered.kernel = &kernel;
    kernel.worst.clustered = kernel.best.clustered = true;
    for (int each = 1; is_open && each <= known->query->build.cluster_max; each++) {
        if (proto_or(grid, each) % each)
            continue;
        kernel.worst.cluster = kernel.best.cluster = each;
        int64_t capacity = model_known_capacity(&clustered);
        worst = capacity < least ? each : worst;
        least = least_of(least, capacity);
    }
    if (size)
        *size = worst;
    return least;
}

void model_respect_cluster_max(const struct model_case *known, struct proto_answer *answer)
{
    int size;

    if (known->query->build.cluster_max <= 1)
        return;
    int64_t least =
        known_in_any_cluster(known, proto_or(answer->blocks, known->query->blocks), &size);
    if (least >= answer->capacity)
        return;
    proto_notef(&answer->notes,
                "the cluster size is not known: in clusters of %d only %" PRId64
                " blocks are known to fit, and %" PRId64
                " with none; give `cluster`, as 1 for none",
                size, least, answer->capacity);
    answer->capacity = least;
}

/* One figure of a block, between the stated value and the worst. */
struct open_figure {
    const char *what, *unit, *key;
    size_t offset; /* of an int in struct model_block */
    int64_t least, most;
};

/* The known capacity, if this figure had that value and the others were as stated. */
static int64_t capacity_with(const struct model_case *known, const struct open_figure *figure,
                             int64_t value)
{
    struct model_kernel kernel = *known->kernel;
    struct model_case varied = *known;

    kernel.worst = kernel.stated;
    *(int *)((char *)&kernel.worst + figure->offset) += (int)(value - figure->least);
    model_occupancy(&kernel.worst, &kernel.at_worst);
    varied.kernel = &kernel;
    return known->share ? model_known_capacity(&varied) : kernel.at_worst.blocks;
}

static void note_figure(const struct model_case *known, const struct open_figure *figure,
                        struct proto_answer *answer)
{
    int64_t grid = proto_or(answer->blocks, known->query->blocks), low = figure->least;
    int64_t high = figure->most;

    if (high <= low)
        return;
    int64_t as_stated = capacity_with(known, figure, low),
            at_most = capacity_with(known, figure, high);
    if (at_most >= as_stated)
        return;
    bool for_grid = proto_given(grid) && grid > at_most && grid <= as_stated;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;

        *(capacity_with(known, figure, middle) >= (for_grid ? grid : as_stated) ? &low : &high) =
            middle;
    }
    proto_notef(
        &answer->notes,
        for_grid ? "%s is not known: the grid still fits with up to %" PRId64 "%s; give `%s`"
                 : "%s is not known: more than %" PRId64 "%s would lower the capacity; give `%s`",
        figure->what, low, figure->unit, figure->key);
}

void model_note_unknowns(const struct model_case *known, struct proto_answer *answer)
{
    const struct model_block *stated = &known->kernel->stated, *worst = &known->kernel->worst;
    const struct proto_query *query = known->query;
    int64_t dynamic = proto_or(query->kernel.smem, 0),
            fixed = proto_or(query->kernel.static_smem, 0);
    int64_t room = worst->smem - stated->smem;
    bool amd = known->gpu->device.vendor == PROTO_AMD;

    if (!proto_takes_notes(&answer->notes) ||
        (known->kernel->at_worst.blocks == known->kernel->at_stated.blocks &&
         known->gpu->has_rules))
        return;
    const struct open_figure figures[] = {
        {amd ? "the dynamic LDS" : "the dynamic shared memory", " bytes", "smem",
         offsetof(struct model_block, smem), dynamic,
         least_of(query->build.smem_max, dynamic + room)},
        {amd ? "the static LDS" : "the static shared memory", " bytes", "static_smem",
         offsetof(struct model_block, smem), fixed,
         least_of(query->build.static_smem_max, fixed + room)},
        {"the number of registers", "", "regs", offsetof(struct model_block, regs), stated->regs,
         worst->regs},
        {"the number of barriers", "", "barriers", offsetof(struct model_block, barriers),
         stated->barriers, worst->barriers},
    };
    for (size_t i = 0; i < sizeof figures / sizeof figures[0]; i++)
        note_figure(known, &figures[i], answer);
    if (worst->tensor_memory && !stated->tensor_memory)
        proto_note(&answer->notes,
                   "the kernel may use tensor memory, which leaves one block an SM; "
                   "give `tensor_memory_max` 0 if it does not");
}

/* The further SMs that another kernel can do without. Negative if it has too few already. */
static int64_t spare_sms(struct model_case other, int64_t grid)
{
    int64_t taken = other.taken, low = -1, high = other.share->sure;

    while (low < high) {
        int64_t middle = low + (high - low + 1) / 2;

        other.taken = taken + middle;
        if (known_in_any_cluster(&other, grid, NULL) >= grid)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void note_limit(const struct proto_query *other, const struct model_kernel *kernel,
                       int64_t limit, struct proto_notes *notes)
{
    const char *why =
        kernel->at_worst.blocks < kernel->at_stated.blocks || other->build.cluster_max > 1
            ? ", with the worst of what its build leaves open"
            : "";

    if (limit > 0)
        proto_notef(notes,
                    "launched first, each block of this grid may take an SM of its own: at most "
                    "%" PRId64 " leave room for another kernel's %" PRId64 "%s",
                    limit, other->blocks, why);
    else
        proto_notef(notes,
                    "another kernel's %" PRId64 " blocks are not known to fit beside this grid%s",
                    other->blocks, why);
}

int model_leave_room(const struct model_case *ours, struct proto_answer *answer,
                     struct proto_error *error)
{
    const struct proto_shape *shapes = ours->query->with.items;
    struct proto_query query;
    struct model_kernel kernel;
    struct model_case other = {ours->gpu, &query, &kernel, ours->share, 0};

    proto_init(&proto_query_message, &query);
    query.with = ours->query->with;
    for (size_t i = 0; i < query.with.count; i++) {
        query.kernel = shapes[i].kernel;
        query.build = shapes[i].build;
        query.blocks = shapes[i].blocks;
        if (model_bound_kernel(ours->gpu, &query, &kernel, error) < 0)
            return proto_fail_within(error, "with");
        other.taken = ours->taken - model_sms_taken(ours->share, query.blocks);
        int64_t limit =
            round_down((int)most_of(spare_sms(other, query.blocks), 0), ours->share->dies);
        limit -= limit % ours->kernel->best.cluster;
        if (limit < answer->capacity) {
            answer->capacity = limit;
            note_limit(&query, &kernel, limit, &answer->notes);
        }
    }
    return 0;
}
