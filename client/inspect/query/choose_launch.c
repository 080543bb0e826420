#include "client/inspect/query/choose_launch.h"

#include <stdlib.h>

#include "client/inspect/query/fill_query.h"
#include "client/inspect/query/join.h"
#include "client/inspect/query/merge_copies.h"
#include "client/inspect/scan.h"
#include "client/inspect/target.h"

struct choice {
    const char *pattern;
    const struct proto_device *device;
    const struct proto_query *typed;
};

typedef bool row_test(const struct inspect_row *row, const struct choice *choice);

/* Keeps the rows that pass, if any does. */
static void prefer(struct inspect_rows *rows, row_test *test, const struct choice *choice)
{
    size_t kept = 0;

    for (size_t i = 0; i < rows->count; i++) {
        if (test(&rows->rows[i], choice))
            rows->rows[kept++] = rows->rows[i];
    }
    rows->count = kept ? kept : rows->count;
}

static bool is_named(const struct inspect_row *row, const struct choice *choice)
{
    return choice->pattern && (inspect_is_named(row->kernel.name, choice->pattern) ||
                               inspect_is_named(row->launched->shape.name, choice->pattern));
}

static bool ran_there(const struct inspect_row *row, const struct choice *choice)
{
    return strcmp(row->launched->image->target, choice->device->arch) == 0;
}

static bool has_typed_threads(const struct inspect_row *row, const struct choice *choice)
{
    return proto_given(row->kernel.launch.threads) &&
           row->kernel.launch.threads == choice->typed->kernel.threads;
}

static bool has_typed_blocks(const struct inspect_row *row, const struct choice *choice)
{
    return proto_given(row->kernel.launch.blocks) &&
           row->kernel.launch.blocks == choice->typed->blocks;
}

static bool has_grid(const struct inspect_row *row,
                     const struct choice *choice __attribute__((unused)))
{
    return proto_given(row->kernel.launch.blocks);
}

static bool is_alike(const struct inspect_kernel *one, const struct inspect_kernel *other)
{
    struct inspect_kernel launched_so = *other;

    launched_so.figures.smem = one->figures.smem;
    return one->name == other->name || strcmp(one->name->symbol, other->name->symbol) == 0 ||
           inspect_same_resources(one, &launched_so);
}

/* inspect_covers() for the upper ends of what the recordings leave open. */
static bool covers_ranges(const struct inspect_kernel *one, const struct inspect_kernel *other)
{
    const struct inspect_launch *own = &one->launch, *its = &other->launch;

    /* A launch that is joined to no build leaves open much that a build settles. */
    if (inspect_is_recording(other->image) && !inspect_is_recording(one->image))
        return false;
    return inspect_max(one->figures.regs, own->regs_max) >= its->regs_max &&
           one->figures.smem + own->smem_above >= other->figures.smem + its->smem_above &&
           one->figures.static_smem + own->static_above >=
               other->figures.static_smem + its->static_above;
}

/* Whether the other launch fits wherever this one does. What is typed is the same for both. */
static bool outweighs(const struct inspect_kernel *one, const struct inspect_kernel *other,
                      const struct proto_query *typed)
{
    const struct inspect_launch *own = &one->launch, *its = &other->launch;

    return is_alike(one, other) && inspect_covers(one, other) && covers_ranges(one, other) &&
           inspect_vendor(one->image) == inspect_vendor(other->image) &&
           proto_given(one->figures.smem) <= proto_given(other->figures.smem) &&
           (proto_given(typed->kernel.threads) || own->threads >= its->threads) &&
           (proto_has_grid(typed) || own->blocks >= its->blocks) &&
           proto_or(own->cluster, 1) == proto_or(its->cluster, 1) &&
           own->carveout == its->carveout && own->sms == its->sms;
}

static int fail_among_launches(const struct inspect_rows *rows, struct proto_notes *candidates,
                               struct proto_error *error)
{
    bool one_name = true;

    for (size_t i = 0; i < rows->count; i++) {
        const struct inspect_kernel *kernel = &rows->rows[i].kernel;

        one_name &= strcmp(kernel->name->symbol, rows->rows->kernel.name->symbol) == 0;
        if (i < INSPECT_MOST_CANDIDATES)
            inspect_note_kernel(kernel, candidates);
    }
    inspect_note_unlisted(rows->count, candidates);
    return proto_fail(error, PROTO_INVALID, "%zu different launches match: choose one with %s",
                      rows->count, one_name ? "`threads` and `blocks`" : "`kernel`");
}

static int fill_from_rows(const struct inspect_chooser *chooser, struct inspect_rows *rows,
                          const struct choice *choice, struct proto_query *query,
                          struct proto_notes *notes, struct proto_notes *candidates,
                          struct proto_error *error)
{
    const struct proto_device *device = choice->device;

    prefer(rows, is_named, choice);
    prefer(rows, ran_there, choice);
    prefer(rows, has_typed_threads, choice);
    prefer(rows, has_typed_blocks, choice);
    size_t matching = rows->count;
    prefer(rows, has_grid, choice);

    const struct inspect_row *largest = rows->rows;
    bool cooperative = false, open_cluster = false;
    for (struct inspect_row *row = rows->rows; row < rows->rows + rows->count; row++) {
        row->kernel.figures = inspect_figures_on(&row->kernel, device->arch);
        cooperative |= row->kernel.cooperative;
        open_cluster |= !proto_given(row->kernel.launch.cluster);
        if (outweighs(&row->kernel, &largest->kernel, query))
            largest = row;
    }
    for (const struct inspect_row *row = rows->rows; row < rows->rows + rows->count; row++) {
        if (!outweighs(&largest->kernel, &row->kernel, query))
            return fail_among_launches(rows, candidates, error);
    }
    struct inspect_kernel kernel = largest->kernel;
    kernel.cooperative = cooperative;
    if (open_cluster)
        kernel.launch.cluster = PROTO_UNSET;
    inspect_note_kernel(&kernel, notes);
    if (rows->count > 1)
        proto_notef(notes, "%zu different launches match: using the largest", rows->count);
    if (matching > rows->count)
        proto_note(notes, "other launches match whose grid the recording does not show");
    if (inspect_rank(kernel.image, device))
        return inspect_fill_query(&kernel, device, chooser->as_shown, query, notes, error);
    inspect_fill_unloadable(&kernel, device, query);
    return 0;
}

int inspect_choose_launch(const struct inspect_chooser *chooser, const struct proto_device *device,
                          struct proto_query *query, struct proto_notes *notes,
                          struct proto_notes *candidates, struct proto_error *error)
{
    struct inspect_search search = {.device = device, .waits = true};
    const struct choice choice = {chooser->pattern, device, query};
    struct inspect_rows rows;

    if (!chooser->collection->launches.asked_for)
        return 0;
    int result = inspect_join(chooser->collection, &search, &rows, error);
    /* An unreadable file is reported with the kernels. */
    if (result == 0 && rows.count && !inspect_failure(chooser->collection, 0))
        result =
            fill_from_rows(chooser, &rows, &choice, query, notes, candidates, error) < 0 ? -1 : 1;
    free(rows.rows);
    return result;
}
