/* Chooses the kernel or the recorded launch that a query is about. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/api/listed.h"

/* Kernels of builds */

#define SHOWN_NAME 130
#define MOST_CANDIDATES 12

static struct inspect_found find(struct inspect_filling *filling, const struct proto_device *device)
{
    struct inspect_collection *collection = filling->source.build->collection;
    struct inspect_search search = {.device = device, .ptx = true, .waits = device != NULL};
    struct inspect_found found = inspect_search(filling->call, collection, &search);
    const struct proto_error *failure = inspect_failure(collection, 0);

    if (failure)
        call_fail(filling->call, failure->code, "%s", failure->message);
    return found;
}

/* The kernel is in no image that the device loads. If another has it, the device cannot load it. */
static void explain_absence(struct inspect_filling *filling)
{
    const occd_build *build = filling->source.build;
    const struct proto_device *device = &filling->device;
    struct inspect_found found = find(filling, NULL);
    struct call *call = filling->call;
    char targets[sizeof filling->query.cannot_load];

    if (!found.count && !found.unread && build->pattern)
        call_check(call, inspect_fail_no_match(build->collection, build->pattern, &call->error));
    if (!found.count && !found.unread)
        call_fail(call, PROTO_INVALID, "the GPU code holds no kernel");
    inspect_list_targets(build->collection, found.count ? &found : NULL, targets, sizeof targets);
    snprintf(filling->query.cannot_load, sizeof targets, "no image that %s can load: built for %s",
             device->target[0] ? device->target : device->arch, targets);
}

static void fill_from(const struct inspect_kernel *kernel, struct inspect_filling *filling,
                      struct proto_query *query, struct proto_notes *notes)
{
    call_check(filling->call,
               inspect_fill_query(kernel, &filling->device, filling->source.flags & OCCD_AS_SHOWN,
                                  query, notes, &filling->call->error));
}

typedef bool kernel_test(const struct inspect_kernel *kernel, const void *context);

/* Keeps the kernels that pass, if any does. */
static void prefer_kernels(struct inspect_found *found, kernel_test *test, const void *context)
{
    size_t kept = 0;

    for (size_t i = 0; i < found->count; i++)
        if (test(found->kernels[i], context))
            found->kernels[kept++] = found->kernels[i];
    if (kept)
        found->count = kept;
}

static bool bears_name(const struct inspect_kernel *kernel, const void *pattern)
{
    return inspect_is_named(kernel->name, pattern);
}

static bool allows_threads(const struct inspect_kernel *kernel, const void *threads)
{
    int64_t wanted = *(const int64_t *)threads;

    return proto_or(kernel->figures.required_threads, wanted) == wanted;
}

static int compare_symbols(const void *one, const void *other)
{
    const struct inspect_kernel *left = *(const struct inspect_kernel *const *)one;
    const struct inspect_kernel *right = *(const struct inspect_kernel *const *)other;
    int order = strcmp(left->name->symbol, right->name->symbol);

    return order ? order : (left->image > right->image) - (left->image < right->image);
}

/* Sorts the kernels by name. If the pattern is the whole name of some, it keeps only those. */
static void order_variants(struct inspect_found *found, const char *pattern)
{
    if (pattern)
        prefer_kernels(found, bears_name, pattern);
    qsort(found->kernels, found->count, sizeof(void *), compare_symbols);
}

static bool is_same_variant(const struct inspect_kernel *one, const struct inspect_kernel *other)
{
    return strcmp(one->name->symbol, other->name->symbol) == 0 &&
           one->image->form == other->image->form && one->image->linkage == other->image->linkage &&
           strcmp(one->image->target, other->image->target) == 0 &&
           inspect_same_resources(one, other);
}

/* The variants that agree in these figures. Only they need to be compared with one another. */
struct namesakes {
    uint64_t symbol; /* its hash */
    int64_t regs, static_smem, smem, required_threads;
    size_t last; /* 1 + the position of the latest variant's first copy */
};

size_t *inspect_number_variants(struct call *call, struct inspect_found *found, const char *pattern)
{
    struct set *seen = call_new_set(call, SET_OF(struct namesakes, last));
    size_t *numbers = call_new(call, found->count * sizeof *numbers), count = 0;
    size_t *earlier = call_new(call, found->count * sizeof *earlier); /* each as `last` */

    order_variants(found, pattern);
    for (size_t i = 0; i < found->count; i++) {
        const struct inspect_kernel *kernel = found->kernels[i];
        const struct inspect_figures *figures = &kernel->figures;
        struct namesakes key = {inspect_hash_name(kernel->name, INSPECT_BY_SYMBOL),
                                figures->regs,
                                figures->static_smem,
                                figures->smem,
                                figures->required_threads,
                                0};
        struct namesakes *namesakes = call_need(call, set_add(seen, &key));
        size_t same = namesakes->last;

        while (same && !is_same_variant(found->kernels[same - 1], kernel))
            same = earlier[same - 1];
        numbers[i] = same ? numbers[same - 1] : count++;
        earlier[i] = namesakes->last;
        namesakes->last = same ? namesakes->last : i + 1;
    }
    return numbers;
}

/* A name, with the most that any of its copies needs. */
struct heaviest {
    struct inspect_kernel kernel;
    size_t copies;
    bool differ;       /* the copies do */
    bool incomparable; /* they are launched in different ways, and none is the heaviest */
};

static struct inspect_kernel on_arch(const struct inspect_kernel *kernel, const char *arch)
{
    struct inspect_kernel copy = *kernel;

    copy.figures = inspect_figures_on(kernel, arch);
    return copy;
}

/* Merges the copies of the first name among the sorted kernels. */
static struct heaviest choose_heaviest(const struct inspect_kernel **kernels, size_t count,
                                       const char *arch)
{
    struct heaviest choice = {.kernel = on_arch(kernels[0], arch), .copies = 1};

    for (; choice.copies < count; choice.copies++) {
        struct inspect_kernel copy = on_arch(kernels[choice.copies], arch);
        if (strcmp(copy.name->symbol, choice.kernel.name->symbol) != 0)
            break;
        choice.differ |= !inspect_same_resources(&copy, &choice.kernel);
        if (inspect_covers(&copy, &choice.kernel) && !inspect_covers(&choice.kernel, &copy))
            choice.kernel = copy;
    }
    struct inspect_kernel unmerged = choice.kernel;
    for (size_t i = 0; i < choice.copies; i++) {
        struct inspect_kernel copy = on_arch(kernels[i], arch);
        choice.incomparable |= !inspect_same_launch(&unmerged, &copy) &&
                               !inspect_covers(&unmerged, &copy) &&
                               !inspect_is_provisional(copy.image);
        inspect_absorb(&choice.kernel, &copy);
    }
    return choice;
}

static void note_figures(struct proto_notes *notes, const char *label,
                         const struct inspect_kernel *kernel, const char *suffix)
{
    const struct inspect_figures *figures = &kernel->figures;
    const struct inspect_launch launch = kernel->recorded ? kernel->launch : INSPECT_NO_LAUNCH;
    const struct {
        int64_t value, least;
        const char *what;
    } parts[] = {{launch.blocks, 1, launch.blocks == 1 ? "block" : "blocks"},
                 {launch.threads, 1, "threads"},
                 {figures->regs, 0, "registers"},
                 {figures->sgprs, 0, "SGPRs"},
                 {figures->static_smem, 0, "B static shared"},
                 {figures->smem, 1, "B dynamic shared"},
                 {figures->barriers, 2, "barriers"},
                 {most_of(figures->cluster, launch.cluster), 2, "blocks a cluster"},
                 {proto_given(launch.threads) ? 0 : figures->required_threads, 1, "threads"},
                 {figures->max_threads, 1, "threads at most"}};
    size_t length = strlen(label);
    char list[200] = "";

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].value >= parts[i].least)
            TEXT_ADD(list, ", ", "%" PRId64 " %s", parts[i].value, parts[i].what);
    const char *text = list[0] ? list : "no figures yet";
    if (length > SHOWN_NAME)
        proto_notef(notes, "%.*s...%s%s: %s", SHOWN_NAME / 2, label,
                    label + length - SHOWN_NAME / 2, suffix, text);
    else
        proto_notef(notes, "%s%s: %s", label, suffix, text);
}

void inspect_note_kernel(const struct inspect_kernel *kernel, struct proto_notes *notes)
{
    char suffix[PROTO_TARGET_SIZE + 4] = "";

    if (kernel->image->target[0])
        snprintf(suffix, sizeof suffix, " for %s", kernel->image->target);
    note_figures(notes, kernel->name->demangled, kernel, suffix);
}

static void note_unlisted(struct call *call, size_t count)
{
    if (count > MOST_CANDIDATES)
        proto_notef(&call->candidates, "and %zu more: occ inspect lists them",
                    count - MOST_CANDIDATES);
}

static _Noreturn void fail_among_copies(struct call *call, const struct inspect_found *found,
                                        const char *arch)
{
    for (size_t i = 0; i < found->count && i < MOST_CANDIDATES; i++) {
        struct inspect_kernel copy = on_arch(found->kernels[i], arch);
        note_figures(&call->candidates, copy.image->origin, &copy, "");
    }
    note_unlisted(call, found->count);
    call_fail(call, PROTO_INVALID,
              "%.200s has %zu variants that are launched differently: give one as `file`",
              found->kernels[0]->name->demangled, found->count);
}

static _Noreturn void fail_among_names(struct call *call, const struct inspect_found *found,
                                       const char *arch)
{
    size_t names = 0;

    for (size_t i = 0; i < found->count; names++) {
        struct heaviest choice = choose_heaviest(found->kernels + i, found->count - i, arch);
        if (names < MOST_CANDIDATES)
            note_figures(&call->candidates, choice.kernel.name->demangled, &choice.kernel, "");
        i += choice.copies;
    }
    note_unlisted(call, names);
    call_fail(call, PROTO_INVALID,
              "%zu kernels with different resources match: choose one with `kernel`", names);
}

static void fill_from_kernels(struct inspect_filling *filling, struct inspect_found *found)
{
    const char *arch = filling->device.arch;
    struct proto_notes *notes = &filling->notes;
    size_t names = 1;

    order_variants(found, filling->source.build->pattern);
    if (proto_given(filling->query.kernel.threads))
        prefer_kernels(found, allows_threads, &filling->query.kernel.threads);
    struct heaviest first = choose_heaviest(found->kernels, found->count, arch);
    if (first.incomparable && first.copies == found->count)
        fail_among_copies(filling->call, found, arch);
    for (size_t i = first.copies; i < found->count; names++) {
        struct heaviest next = choose_heaviest(found->kernels + i, found->count - i, arch);
        if (first.incomparable || next.incomparable ||
            !inspect_same_resources(&first.kernel, &next.kernel))
            fail_among_names(filling->call, found, arch);
        inspect_absorb(&first.kernel, &next.kernel);
        first.differ |= next.differ;
        i += next.copies;
    }
    inspect_note_kernel(&first.kernel, notes);
    if (names > 1)
        proto_notef(notes, "%zu kernels match, all with these resources", names);
    if (first.differ)
        proto_notef(notes, "%zu copies match, with different resources: using the heaviest",
                    found->count);
    fill_from(&first.kernel, filling, &filling->query, notes);
}

/* Intermediate code whose names cannot be read may still have the kernel, which is then a doubt. */
static void choose_kernel(struct inspect_filling *filling)
{
    struct inspect_found found = find(filling, &filling->device);

    if (found.count)
        fill_from_kernels(filling, &found);
    else if (found.unread)
        inspect_fill_doubt(&filling->query,
                           "no finished code for %s has the kernel, and intermediate code (%s) "
                           "gets its registers only when it is linked",
                           filling->device.arch, found.first_unread->target);
    else
        explain_absence(filling);
}

/* Recorded launches */

typedef bool row_test(const struct inspect_row *row, const struct inspect_filling *filling);

/* If any row passes, keeps those that do, and those that `may_pass` (or NULL) cannot rule out. */
static void prefer_rows(struct inspect_rows *rows, row_test *test, row_test *may_pass,
                        const struct inspect_filling *filling)
{
    size_t kept = 0;
    bool any = false;

    for (size_t i = 0; i < rows->count && !any; i++)
        any = test(&rows->rows[i], filling);
    for (size_t i = 0; i < rows->count; i++) {
        const struct inspect_row *row = &rows->rows[i];

        if (!any || test(row, filling) || (may_pass && may_pass(row, filling)))
            rows->rows[kept++] = *row;
    }
    rows->count = kept;
}

static bool is_named(const struct inspect_row *row, const struct inspect_filling *filling)
{
    const char *pattern = filling->source.build->pattern;

    return pattern && (inspect_is_named(row->kernel.name, pattern) ||
                       inspect_is_named(row->launched->shape.name, pattern));
}

static bool ran_there(const struct inspect_row *row, const struct inspect_filling *filling)
{
    return strcmp(row->launched->image->target, filling->device.arch) == 0;
}

static bool may_have_run_there(const struct inspect_row *row, const struct inspect_filling *filling)
{
    const struct inspect_image *image = row->launched->image;

    return !image->target[0] && inspect_vendor(image) == proto_target_vendor(filling->device.arch);
}

static bool has_typed_threads(const struct inspect_row *row, const struct inspect_filling *filling)
{
    return proto_given(row->kernel.launch.threads) &&
           row->kernel.launch.threads == filling->query.kernel.threads;
}

static bool has_typed_blocks(const struct inspect_row *row, const struct inspect_filling *filling)
{
    return proto_given(row->kernel.launch.blocks) &&
           row->kernel.launch.blocks == filling->query.blocks;
}

static bool hides_threads(const struct inspect_row *row,
                          const struct inspect_filling *filling __attribute__((unused)))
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
    return most_of(one->figures.regs, own->regs_max) >= its->regs_max &&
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
           proto_or(own->carveout, 100) <= proto_or(its->carveout, 100) && own->sms == its->sms;
}

static _Noreturn void fail_among_launches(struct call *call, const struct inspect_rows *rows)
{
    bool one_name = true;

    for (size_t i = 0; i < rows->count; i++) {
        const struct inspect_kernel *kernel = &rows->rows[i].kernel;

        one_name &= strcmp(kernel->name->symbol, rows->rows->kernel.name->symbol) == 0;
        if (i < MOST_CANDIDATES)
            inspect_note_kernel(kernel, &call->candidates);
    }
    note_unlisted(call, rows->count);
    call_fail(call, PROTO_INVALID, "%zu different launches match: choose one with %s", rows->count,
              one_name ? "`threads` and `blocks`" : "`kernel`");
}

static void widen(int64_t *most, int64_t least, int64_t other_most)
{
    if (other_most > most_of(*most, least))
        *most = other_most;
}

/* The query for the largest launch answers for another too, so it takes on the other's doubts. */
static void take_on_doubts(struct inspect_kernel other, const struct proto_query *typed,
                           struct inspect_filling *filling)
{
    struct proto_query its = *typed, *query = &filling->query;
    struct proto_build *build = &query->build;
    struct proto_notes unused;
    bool shapeless = lacks_shape(&other, &its);

    proto_mute_notes(&unused);
    /* Unknown registers are bounded by the block, and the larger block is asked about. */
    if (!proto_given(its.kernel.threads))
        other.launch.threads = query->kernel.threads;
    fill_from(&other, filling, &its, &unused);
    widen(&build->regs_max, query->kernel.regs, its.build.regs_max);
    widen(&build->smem_max, query->kernel.smem, its.build.smem_max);
    widen(&build->static_smem_max, query->kernel.static_smem, its.build.static_smem_max);
    widen(&build->barriers_max, query->kernel.barriers, its.build.barriers_max);
    widen(&build->cluster_max, query->kernel.cluster, its.build.cluster_max);
    build->scratch = most_of(build->scratch, its.build.scratch);
    build->setmaxnreg_regs = most_of(build->setmaxnreg_regs, its.build.setmaxnreg_regs);
    build->setmaxnreg_regs_min = most_of(build->setmaxnreg_regs_min, its.build.setmaxnreg_regs_min);
    query->kernel.clustered |= its.kernel.clustered;
    if (its.doubt[0])
        inspect_fill_doubt(query, "%s", its.doubt);
    if (!(filling->source.flags & OCCD_AS_SHOWN) && shapeless)
        inspect_fill_doubt(query, "the recording does not show the shape of every launch that "
                                  "matches: give `threads` and `blocks`, or `as_shown`");
}

static void fill_from_rows(struct inspect_filling *filling, struct inspect_rows *rows)
{
    const struct inspect_launches *launches = &filling->source.build->collection->launches;
    const struct proto_device *device = &filling->device;
    struct proto_query *query = &filling->query, typed = *query;
    struct proto_notes *notes = &filling->notes;

    prefer_rows(rows, is_named, NULL, filling);
    prefer_rows(rows, ran_there, may_have_run_there, filling);
    prefer_rows(rows, has_typed_threads, hides_threads, filling);
    prefer_rows(rows, has_typed_blocks, NULL, filling);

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
            fail_among_launches(filling->call, rows);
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
            return;
        }
    }
    fill_from(&kernel, filling, query, notes);
    for (size_t i = 0; i < rows->count; i++) {
        if (&rows->rows[i] != largest)
            take_on_doubts(rows->rows[i].kernel, &typed, filling);
    }
    if (launches->hidden && !(filling->source.flags & OCCD_AS_SHOWN))
        inspect_fill_doubt(query,
                           "the recording hides the kernels of its graphs: %s, or give `as_shown`",
                           launches->hidden_step);
}

void inspect_choose(struct inspect_filling *filling)
{
    struct inspect_collection *collection = filling->source.build->collection;
    struct inspect_search search = {.device = &filling->device, .waits = true};
    struct inspect_rows rows = {0};

    filling->source.build->searched = true;
    if (collection->launches.asked_for)
        rows = inspect_join(filling->call, collection, &search);
    /* An unreadable file is reported with the kernels. */
    if (rows.count && !inspect_failure(collection, 0))
        fill_from_rows(filling, &rows);
    else
        choose_kernel(filling);
    inspect_note_omissions(collection, &filling->notes);
}
