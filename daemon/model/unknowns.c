#include "daemon/model/unknowns.h"

#include <inttypes.h>
#include <stdio.h>

int64_t model_known_in_any_cluster(const struct model_case *known, int64_t grid, int *size)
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
        model_known_in_any_cluster(known, proto_or(answer->blocks, known->query->blocks), &size);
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
