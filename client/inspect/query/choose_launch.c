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

/* If any row passes, keeps those that do, and those that `may_pass` (or NULL) cannot rule out. */
static void prefer(struct inspect_rows *rows, row_test *test, row_test *may_pass,
                   const struct choice *choice)
{
    size_t kept = 0;
    bool any = false;

    for (size_t i = 0; i < rows->count && !any; i++)
        any = test(&rows->rows[i], choice);
    for (size_t i = 0; i < rows->count; i++) {
        const struct inspect_row *row = &rows->rows[i];

        if (!any || test(row, choice) || (may_pass && may_pass(row, choice)))
            rows->rows[kept++] = *row;
    }
    rows->count = kept;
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

static bool may_have_run_there(const struct inspect_row *row, const struct choice *choice)
{
    const struct inspect_image *image = row->launched->image;

    return !image->target[0] && inspect_vendor(image) == proto_target_vendor(choice->device->arch);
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

static bool hides_threads(const struct inspect_row *row,
                          const struct choice *choice __attribute__((unused)))
{
    return !proto_given(row->kernel.launch.threads);
}

/* Whether neither the recording, the build nor the caller gives its block and its grid. */
static bool lacks_shape(const struct inspect_kernel *kernel, const struct proto_query *typed)
{
    return (!proto_given(kernel->launch.blocks) && !proto_has_grid(typed)) ||
           (!proto_given(kernel->launch.threads) && kernel->figures.required_threads <= 0 &&
            !proto_given(typed->kernel.threads));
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

/* Whether the other launch, as shown, fits wherever this one does. What is typed holds for both. */
static bool outweighs(const struct inspect_kernel *one, const struct inspect_kernel *other,
                      const struct proto_query *typed)
{
    const struct inspect_launch *own = &one->launch, *its = &other->launch;

    return is_alike(one, other) && inspect_covers(one, other) && covers_ranges(one, other) &&
           inspect_vendor(one->image) == inspect_vendor(other->image) &&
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

static void widen(int64_t *most, int64_t least, int64_t other_most)
{
    if (other_most > inspect_max(*most, least))
        *most = other_most;
}

/* One launch stands for another only with all that the other leaves open. */
static int stand_for(struct inspect_kernel other, const struct inspect_chooser *chooser,
                     const struct choice *choice, struct proto_query *query,
                     struct proto_error *error)
{
    struct proto_query its = *choice->typed;
    struct proto_build *build = &query->build;
    struct proto_notes unused;
    bool shapeless = lacks_shape(&other, &its);

    proto_mute_notes(&unused);
    /* Unknown registers are bounded by the block, and the larger block is asked about. */
    if (!proto_given(its.kernel.threads))
        other.launch.threads = query->kernel.threads;
    if (inspect_fill_query(&other, choice->device, chooser->as_shown, &its, &unused, error) < 0)
        return -1;
    widen(&build->regs_max, query->kernel.regs, its.build.regs_max);
    widen(&build->smem_max, query->kernel.smem, its.build.smem_max);
    widen(&build->static_smem_max, query->kernel.static_smem, its.build.static_smem_max);
    widen(&build->barriers_max, query->kernel.barriers, its.build.barriers_max);
    widen(&build->cluster_max, query->kernel.cluster, its.build.cluster_max);
    build->scratch = inspect_max(build->scratch, its.build.scratch);
    build->setmaxnreg_regs = inspect_max(build->setmaxnreg_regs, its.build.setmaxnreg_regs);
    if (its.doubt[0])
        inspect_fill_doubt(query, "%s", its.doubt);
    if (!chooser->as_shown && shapeless)
        inspect_fill_doubt(query, "the recording does not show the shape of every launch that "
                                  "matches: give `threads` and `blocks`, or `as_shown`");
    return 0;
}

static int fill_from_rows(const struct inspect_chooser *chooser, struct inspect_rows *rows,
                          const struct choice *choice, struct proto_query *query,
                          struct proto_notes *notes, struct proto_notes *candidates,
                          struct proto_error *error)
{
    const struct proto_device *device = choice->device;

    prefer(rows, is_named, NULL, choice);
    prefer(rows, ran_there, may_have_run_there, choice);
    prefer(rows, has_typed_threads, hides_threads, choice);
    prefer(rows, has_typed_blocks, NULL, choice);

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
    for (const struct inspect_row *row = rows->rows; row < rows->rows + rows->count; row++) {
        if (!inspect_rank(row->kernel.image, device)) {
            kernel.image = row->kernel.image;
            inspect_fill_unloadable(&kernel, device, query);
            return 0;
        }
    }
    int result = inspect_fill_query(&kernel, device, chooser->as_shown, query, notes, error);
    for (size_t i = 0; i < rows->count && result == 0; i++) {
        if (&rows->rows[i] != largest)
            result = stand_for(rows->rows[i].kernel, chooser, choice, query, error);
    }
    return result;
}

int inspect_choose_launch(const struct inspect_chooser *chooser, const struct proto_device *device,
                          struct proto_query *query, struct proto_notes *notes,
                          struct proto_notes *candidates, struct proto_error *error)
{
    struct inspect_search search = {.device = device, .waits = true};
    const struct proto_query typed = *query;
    const struct choice choice = {chooser->pattern, device, &typed};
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
