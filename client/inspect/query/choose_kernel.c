#include "client/inspect/query/choose_kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/query/fill_query.h"
#include "client/inspect/query/merge_copies.h"
#include "client/inspect/target.h"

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

/* The kernel is in no image that the device loads. Is it in another? */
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

/* The same search, for the case that intermediate code would run whose names cannot be read. */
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
static void prefer(struct inspect_found *found, kernel_test *test, const void *context)
{
    size_t kept = 0;

    for (size_t i = 0; i < found->count; i++)
        if (test(found->kernels[i], context))
            found->kernels[kept++] = found->kernels[i];
    if (kept)
        found->count = kept;
}

static bool is_named(const struct inspect_kernel *kernel, const void *pattern)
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

void inspect_order_variants(struct inspect_found *found, const char *pattern)
{
    if (pattern)
        prefer(found, is_named, pattern);
    qsort(found->kernels, found->count, sizeof(void *), compare_symbols);
}

static bool is_same_variant(const struct inspect_kernel *one, const struct inspect_kernel *other)
{
    return one->image->form == other->image->form && one->image->linkage == other->image->linkage &&
           strcmp(one->image->target, other->image->target) == 0 &&
           inspect_same_resources(one, other);
}

size_t inspect_merge_variant(const struct inspect_kernel **kernels, size_t count,
                             struct inspect_kernel *merged)
{
    size_t taken = 1;

    *merged = *kernels[0];
    for (size_t i = 1; i < count && strcmp(kernels[i]->name->symbol, merged->name->symbol) == 0;
         i++) {
        const struct inspect_kernel *copy = kernels[i];

        if (!is_same_variant(kernels[0], copy))
            continue;
        inspect_absorb(merged, copy);
        memmove(kernels + taken + 1, kernels + taken, (i - taken) * sizeof(void *));
        kernels[taken++] = copy;
    }
    return taken;
}

/* A name, with the most that any of its copies needs. */
struct choice {
    struct inspect_kernel kernel;
    size_t copies;
    bool differ;       /* the copies do */
    bool incomparable; /* they are launched in different ways, and none is the heaviest */
};

static struct inspect_kernel settle(const struct inspect_kernel *kernel, const char *arch)
{
    struct inspect_kernel settled = *kernel;

    settled.figures = inspect_figures_on(kernel, arch);
    return settled;
}

/* Takes the copies of the first name off the sorted kernels. */
static struct choice choose_heaviest(const struct inspect_kernel **kernels, size_t count,
                                     const char *arch)
{
    struct choice choice = {.kernel = settle(kernels[0], arch), .copies = 1};

    for (; choice.copies < count; choice.copies++) {
        struct inspect_kernel copy = settle(kernels[choice.copies], arch);
        if (strcmp(copy.name->symbol, choice.kernel.name->symbol) != 0)
            break;
        choice.differ |= !inspect_same_resources(&copy, &choice.kernel);
        if (inspect_covers(&copy, &choice.kernel) && !inspect_covers(&choice.kernel, &copy))
            choice.kernel = copy;
    }
    struct inspect_kernel heaviest = choice.kernel;
    for (size_t i = 0; i < choice.copies; i++) {
        struct inspect_kernel copy = settle(kernels[i], arch);
        choice.incomparable |= !inspect_same_launch(&heaviest, &copy) &&
                               !inspect_covers(&heaviest, &copy) &&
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
    for (size_t i = 0; i < sizeof parts / sizeof parts[0] && used < size; i++)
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
        struct inspect_kernel copy = settle(found->kernels[i], arch);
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
        struct choice choice = choose_heaviest(found->kernels + i, found->count - i, arch);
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
    struct choice first = choose_heaviest(found->kernels, found->count, arch);
    size_t names = 1;

    if (first.incomparable && first.copies == found->count)
        return fail_among_copies(found, arch, candidates, error);
    for (size_t i = first.copies; i < found->count; names++) {
        struct choice next = choose_heaviest(found->kernels + i, found->count - i, arch);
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
        inspect_order_variants(&found, chooser->pattern);
        if (proto_given(query->kernel.threads))
            prefer(&found, allows_threads, &query->kernel.threads);
        result = choose(&found, device->arch, &kernel, notes, candidates, error);
        if (result == 0)
            result = inspect_fill_query(&kernel, device, chooser->as_shown, query, notes, error);
    }
    if (result == 0)
        inspect_note_omissions(chooser->collection, notes);
    free(found.kernels);
    return result;
}
