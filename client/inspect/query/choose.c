/* Chooses the kernel or the recorded launch that a query is about. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/collection.h"
#include "client/inspect/kernel.h"
#include "client/inspect/query/query.h"
#include "client/inspect/target.h"

/* Kernels of builds */

#define SHOWN_NAME 130

static int first_failure(const struct inspect_chooser *chooser, struct proto_error *error)
{
    const struct proto_error *failure = inspect_failure(chooser->collection, 0);

    if (failure)
        *error = *failure;
    return failure ? -1 : 0;
}

static int find(const struct inspect_chooser *chooser, const struct proto_device *device,
                struct inspect_found *found, struct proto_error *error)
{
    struct inspect_search search = {.device = device, .ptx = true, .waits = device != NULL};

    if (inspect_find(chooser->collection, &search, found, error) < 0)
        return -1;
    return first_failure(chooser, error);
}

/* The kernel is in no image that the device loads. If another has it, the device cannot load it. */
static int explain_absence(const struct inspect_chooser *chooser, const struct proto_device *device,
                           struct proto_query *query, struct proto_error *error)
{
    struct inspect_found found;
    char targets[sizeof query->cannot_load];
    int result = find(chooser, NULL, &found, error);

    if (result == 0 && found.count == 0 && found.unread == 0)
        result = chooser->pattern
                     ? inspect_fail_no_match(chooser->collection, chooser->pattern, error)
                     : proto_fail(error, PROTO_INVALID, "the GPU code holds no kernel");
    if (result == 0) {
        inspect_list_targets(chooser->collection, found.count ? &found : NULL, targets,
                             sizeof targets);
        snprintf(query->cannot_load, sizeof query->cannot_load,
                 "no image that %s can load: built for %s",
                 device->target[0] ? device->target : device->arch, targets);
    }
    free(found.kernels);
    return result;
}

/* Intermediate code whose names cannot be read may still have the kernel, which is then a doubt. */
static int explain_no_match(const struct inspect_chooser *chooser,
                            const struct proto_device *device, const struct inspect_found *found,
                            struct proto_query *query, struct proto_error *error)
{
    if (found->unread == 0)
        return explain_absence(chooser, device, query, error);
    inspect_fill_doubt(
        query,
        "no finished code for %s has the kernel, and intermediate code (%s) gets its "
        "registers only when it is linked",
        device->arch, found->first_unread->target);
    return 0;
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
    struct proto_buffer firsts; /* the position of each variant's first copy */
};

/* Returns the position of the first copy of the variant at `position`, or SIZE_MAX
 * without memory. */
static size_t first_copy(struct set *seen, const struct inspect_kernel **kernels, size_t position)
{
    const struct inspect_kernel *kernel = kernels[position];
    const struct inspect_figures *figures = &kernel->figures;
    struct namesakes *namesakes =
        set_add(seen, &(struct namesakes){inspect_hash_name(kernel->name, INSPECT_BY_SYMBOL),
                                          figures->regs,
                                          figures->static_smem,
                                          figures->smem,
                                          figures->required_threads,
                                          {0}});

    if (!namesakes)
        return SIZE_MAX;
    ARRAY_EACH (size_t, first, namesakes->firsts)
        if (is_same_variant(kernels[*first], kernel))
            return *first;
    return array_add(&namesakes->firsts, &position, sizeof position) ? position : SIZE_MAX;
}

size_t *inspect_number_variants(struct inspect_found *found, const char *pattern)
{
    struct set seen = SET_OF(struct namesakes, firsts);
    size_t *numbers = calloc(found->count, sizeof *numbers), count = 0;

    order_variants(found, pattern);
    for (size_t i = 0; numbers && i < found->count; i++) {
        size_t first = first_copy(&seen, found->kernels, i);

        if (first == SIZE_MAX) {
            free(numbers);
            numbers = NULL;
        } else {
            numbers[i] = first == i ? count++ : numbers[first];
        }
    }
    ARRAY_EACH (struct namesakes, namesakes, seen.items)
        proto_buffer_free(&namesakes->firsts);
    set_free(&seen);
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

static void describe_figures(const struct inspect_kernel *kernel, char *text, size_t size)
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
                 {inspect_max(figures->cluster, launch.cluster), 2, "blocks a cluster"},
                 {proto_given(launch.threads) ? 0 : figures->required_threads, 1, "threads"},
                 {figures->max_threads, 1, "threads at most"}};
    size_t used = 0;

    snprintf(text, size, "no figures yet");
    for (size_t i = 0; i < COUNT_OF(parts) && used < size; i++)
        if (parts[i].value >= parts[i].least)
            used += snprintf(text + used, size - used, "%s%" PRId64 " %s", used ? ", " : "",
                             parts[i].value, parts[i].what);
}

static void note_figures(struct proto_notes *notes, const char *label,
                         const struct inspect_kernel *kernel, const char *suffix)
{
    size_t length = strlen(label);
    char figures[200];

    describe_figures(kernel, figures, sizeof figures);
    if (length > SHOWN_NAME)
        proto_notef(notes, "%.*s...%s%s: %s", SHOWN_NAME / 2, label,
                    label + length - SHOWN_NAME / 2, suffix, figures);
    else
        proto_notef(notes, "%s%s: %s", label, suffix, figures);
}

void inspect_note_kernel(const struct inspect_kernel *kernel, struct proto_notes *notes)
{
    char suffix[PROTO_TARGET_SIZE + 4] = "";

    if (kernel->image->target[0])
        snprintf(suffix, sizeof suffix, " for %s", kernel->image->target);
    note_figures(notes, kernel->name->demangled, kernel, suffix);
}

void inspect_note_unlisted(size_t count, struct proto_notes *candidates)
{
    if (count > INSPECT_MOST_CANDIDATES)
        proto_notef(candidates, "and %zu more: occ inspect lists them",
                    count - INSPECT_MOST_CANDIDATES);
}

static int fail_among_copies(const struct inspect_found *found, const char *arch,
                             struct proto_notes *candidates, struct proto_error *error)
{
    for (size_t i = 0; i < found->count && i < INSPECT_MOST_CANDIDATES; i++) {
        struct inspect_kernel copy = on_arch(found->kernels[i], arch);
        note_figures(candidates, copy.image->origin, &copy, "");
    }
    inspect_note_unlisted(found->count, candidates);
    return proto_fail(error, PROTO_INVALID,
                      "%.200s has %zu variants that are launched differently: give one as `file`",
                      found->kernels[0]->name->demangled, found->count);
}

static int fail_among_names(const struct inspect_found *found, const char *arch,
                            struct proto_notes *candidates, struct proto_error *error)
{
    size_t names = 0;

    for (size_t i = 0; i < found->count; names++) {
        struct heaviest choice = choose_heaviest(found->kernels + i, found->count - i, arch);
        if (names < INSPECT_MOST_CANDIDATES)
            note_figures(candidates, choice.kernel.name->demangled, &choice.kernel, "");
        i += choice.copies;
    }
    inspect_note_unlisted(names, candidates);
    return proto_fail(error, PROTO_INVALID,
                      "%zu kernels with different resources match: choose one with `kernel`",
                      names);
}

static int choose(const struct inspect_found *found, const char *arch,
                  struct inspect_kernel *kernel, struct proto_notes *notes,
                  struct proto_notes *candidates, struct proto_error *error)
{
    struct heaviest first = choose_heaviest(found->kernels, found->count, arch);
    size_t names = 1;

    if (first.incomparable && first.copies == found->count)
        return fail_among_copies(found, arch, candidates, error);
    for (size_t i = first.copies; i < found->count; names++) {
        struct heaviest next = choose_heaviest(found->kernels + i, found->count - i, arch);
        if (first.incomparable || next.incomparable ||
            !inspect_same_resources(&first.kernel, &next.kernel))
            return fail_among_names(found, arch, candidates, error);
        inspect_absorb(&first.kernel, &next.kernel);
        first.differ |= next.differ;
        i += next.copies;
    }
    *kernel = first.kernel;
    inspect_note_kernel(kernel, notes);
    if (names > 1)
        proto_notef(notes, "%zu kernels match, all with these resources", names);
    if (first.differ)
        proto_notef(notes, "%zu copies match, with different resources: using the heaviest",
                    found->count);
    return 0;
}

int inspect_choose_kernel(const struct inspect_chooser *chooser, const struct proto_device *device,
                          struct proto_query *query, struct proto_notes *notes,
                          struct proto_notes *candidates, struct proto_error *error)
{
    struct inspect_found found;
    struct inspect_kernel kernel;
    int result = find(chooser, device, &found, error);

    if (result == 0 && found.count == 0) {
        result = explain_no_match(chooser, device, &found, query, error);
    } else if (result == 0) {
        order_variants(&found, chooser->pattern);
        if (proto_given(query->kernel.threads))
            prefer_kernels(&found, allows_threads, &query->kernel.threads);
        result = choose(&found, device->arch, &kernel, notes, candidates, error);
        if (result == 0)
            result = inspect_fill_query(&kernel, device, chooser->as_shown, query, notes, error);
    }
    if (result == 0)
        inspect_note_omissions(chooser->collection, notes);
    free(found.kernels);
    return result;
}

/* Recorded launches */

struct choice {
    const char *pattern;
    const struct proto_device *device;
    const struct proto_query *typed;
};

typedef bool row_test(const struct inspect_row *row, const struct choice *choice);

/* If any row passes, keeps those that do, and those that `may_pass` (or NULL) cannot rule out. */
static void prefer_rows(struct inspect_rows *rows, row_test *test, row_test *may_pass,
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
           proto_or(own->carveout, 100) <= proto_or(its->carveout, 100) && own->sms == its->sms;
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

/* The query for the largest launch answers for another too, so it takes on the other's doubts. */
static int take_on_doubts(struct inspect_kernel other, const struct inspect_chooser *chooser,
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
    build->setmaxnreg_regs_min =
        inspect_max(build->setmaxnreg_regs_min, its.build.setmaxnreg_regs_min);
    query->kernel.clustered |= its.kernel.clustered;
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
    const struct inspect_launches *launches = &chooser->collection->launches;

    prefer_rows(rows, is_named, NULL, choice);
    prefer_rows(rows, ran_there, may_have_run_there, choice);
    prefer_rows(rows, has_typed_threads, hides_threads, choice);
    prefer_rows(rows, has_typed_blocks, NULL, choice);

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
            result = take_on_doubts(rows->rows[i].kernel, chooser, choice, query, error);
    }
    if (launches->hidden && !chooser->as_shown)
        inspect_fill_doubt(query,
                           "the recording hides the kernels of its graphs: %s, or give `as_shown`",
                           launches->hidden_step);
    inspect_note_omissions(chooser->collection, notes);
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
