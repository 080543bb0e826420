/*
 * occd_compare(): the gate against a baseline. For each GPU, it pairs the kernels that the GPU
 * would load from either build, and rates both of a pair for one launch.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/api/results.h"
#include "client/inspect/baseline/pairing.h"
#include "client/inspect/input/json.h"
#include "client/inspect/target.h"

#define LARGEST_BLOCK 1024
#define BLOCK_STEP 32
#define OPENING_SIZE 4096
/* ROCr's reserve of 140 MiB gives a thread this many bytes even on a GPU of 512 CUs. */
#define SCRATCH_THAT_ALWAYS_FITS 128

/* An entry of occ inspect --json. */
struct saved_row {
    const struct occd_kernel *kernel;
    int64_t threads, blocks_per_sm, capacity; /* unset if it was not rated */
    bool smem_was_open;
};

struct side {
    occd_build *build;            /* NULL for a baseline in JSON, */
    struct proto_buffer saved;    /* which has these rows instead */
    struct candidates everywhere; /* for every target; listed when first needed */
    size_t unfinished;            /* modules of the last listing that have only intermediate code */
    bool hides_kernels;           /* in damaged code among its data, or in a recorded graph */
};

/* Two kernels at one block size. */
struct trial {
    const struct candidate *now; /* its partner is the old one */
    bool is_first;               /* a pair's later trials are at block sizes that nobody stated */
    int64_t threads[2];          /* old and new; unset for the kernel's own */
    const struct occd_rating *ratings[2];
};

struct comparer {
    occd_client *client;
    struct occd_query launch;
    struct occd_search search;
    unsigned flags;
    const char *baseline;

    msgpack_zone *zone; /* it releases every listing and rating at the end */
    struct inspect_names names;
    struct inspect_file contents; /* of the baseline */
    struct side old, now;

    /* The GPU whose turn it is. Without `device`, each target of either build has a turn. */
    const char *target;
    struct occd_query rated_launch;
    struct proto_buffer trials;

    struct occd_comparison counts;
    size_t recognised; /* kernels that both builds have under one name */
    struct proto_buffer findings;
    struct proto_notes notes;
    struct proto_error error;
};

/* These return NULL with the error set. */
static void *check_memory(struct comparer *comparer, void *memory)
{
    if (!memory)
        proto_no_memory(&comparer->error);
    return memory;
}

static void *own(struct comparer *comparer, void *memory)
{
    if (memory && !msgpack_zone_push_finalizer(comparer->zone, free, memory)) {
        free(memory);
        memory = NULL;
    }
    return check_memory(comparer, memory);
}

/* Takes over the outcome of a public call, and owns its result. */
static int take(struct comparer *comparer, int code, struct occd_failure *failure, void *result)
{
    if (code == OCCD_OK)
        return !result || own(comparer, result) ? 0 : -1;
    proto_fail(&comparer->error, (enum proto_code)code, "%s",
               failure ? failure->message : "out of memory");
    occd_free(failure);
    return -1;
}

/* The message of an error that is set already gets this before it. */
static int blame_baseline(struct comparer *comparer, const char *place)
{
    struct proto_error cause = comparer->error;

    return proto_fail(&comparer->error, cause.code, "`baseline` %s%s%s", place,
                      place[0] ? ": " : "", cause.message);
}

/* A log may open with a bracket too, as in [1/20]. The blanks include a BOM and UTF-16's zeros. */
static bool opens_list_of_maps(struct inspect_bytes opening)
{
    char marks[2] = "";
    size_t count = 0;

    for (size_t i = 0; i < opening.size && count < sizeof marks; i++) {
        if (!strchr(" \t\r\n\xef\xbb\xbf\xfe\xff", opening.data[i]))
            marks[count++] = opening.data[i];
    }
    return marks[0] == '[' && (marks[1] == '{' || marks[1] == ']');
}

static int read_saved_row(struct comparer *comparer, const json_t *entry)
{
    struct proto_error *error = &comparer->error;
    char *text = check_memory(comparer, json_dumps(entry, JSON_ENCODE_ANY));
    const json_t *open = json_object_get(entry, "open");
    struct occd_failure *failure;
    struct occd_kernel *kernel;
    struct saved_row row = {0};

    if (!text)
        return -1;
    int code = occd_kernel_load(text, &kernel, &failure);
    free(text);
    if (take(comparer, code, failure, kernel) < 0 ||
        inspect_json_count(entry, "capacity", &row.capacity, error) < 0 ||
        inspect_json_count(entry, "threads", &row.threads, error) < 0 ||
        inspect_json_count(entry, "blocks_per_sm", &row.blocks_per_sm, error) < 0)
        return -1;
    if (row.threads == 0 || row.threads > LARGEST_BLOCK)
        return proto_fail(error, PROTO_INVALID, "\"threads\" must be from 1 to %d", LARGEST_BLOCK);
    row.kernel = kernel;
    for (size_t i = 0; i < json_array_size(open); i++) {
        const char *key = json_string_value(json_array_get(open, i));

        row.smem_was_open |= key && strcmp(key, "smem") == 0;
    }
    return check_memory(comparer, array_add(&comparer->old.saved, &row, sizeof row)) ? 0 : -1;
}

static int read_saved_rows(struct comparer *comparer, struct inspect_bytes text)
{
    json_t *root = inspect_parse_json(text, &comparer->error);
    int outcome = root ? 0 : -1;

    for (size_t i = 0; outcome == 0 && i < json_array_size(root); i++) {
        if (read_saved_row(comparer, json_array_get(root, i)) < 0) {
            struct proto_error cause = comparer->error;

            outcome =
                proto_fail(&comparer->error, cause.code, "entry %zu: %s", i + 1, cause.message);
        }
    }
    json_decref(root);
    return outcome;
}

/* A build may be far too large to load, so this reads only the opening of a regular file. */
static bool file_opens_list_of_maps(const char *path)
{
    char opening[OPENING_SIZE];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(opening, 1, sizeof opening, file) : 0;

    if (file)
        fclose(file);
    return opens_list_of_maps((struct inspect_bytes){opening, size});
}

static int read_baseline(struct comparer *comparer)
{
    const char *path = comparer->baseline;
    struct occd_failure *failure;
    struct stat about;
    mode_t mode = strcmp(path, "-") != 0 && stat(path, &about) == 0 ? about.st_mode : 0;
    bool is_build = S_ISDIR(mode) || (S_ISREG(mode) && !file_opens_list_of_maps(path));

    /* A pipe cannot be read again, so it is loaded whatever it holds. */
    if (!is_build && inspect_load_file(path, &comparer->contents, &comparer->error) < 0)
        return blame_baseline(comparer, path);
    struct inspect_bytes loaded = inspect_file_bytes(&comparer->contents);
    if (opens_list_of_maps(loaded))
        return read_saved_rows(comparer, loaded) < 0 ? blame_baseline(comparer, path) : 0;
    occd_build *build = comparer->old.build = occd_build_open(comparer->now.build->pattern);
    ARRAY_EACH (const char *, glob, comparer->now.build->collection->exclusions) {
        if (occd_build_exclude(build, *glob) != OCCD_OK)
            return proto_no_memory(&comparer->error);
    }
    int code = is_build ? occd_build_add_path(build, path, &failure)
                        : occd_build_add_memory(build, path, loaded.data, loaded.size, &failure);
    return take(comparer, code, failure, NULL) < 0 ? blame_baseline(comparer, "") : 0;
}

/* For a name and a file, the best image that the GPU can load. */
struct best_image {
    uint64_t key;
    int rank;
};

/* JSON does not say which images are one module's, so those of one name and file are taken to be.
 */
static int keep_loaded(struct comparer *comparer, struct candidates *candidates, const char *target)
{
    const unsigned module = 1 << TRAIT_NAME | 1 << TRAIT_FOLDER | 1 << TRAIT_FILE;
    struct set best = SET_OF(struct best_image, rank);
    struct proto_device device;
    size_t kept = 0;
    int outcome = inspect_device_of(target, &device, &comparer->error);

    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; outcome == 0 && i < candidates->count; i++) {
            const struct candidate *candidate = &candidates->items[i];
            int rank = inspect_rank(inspect_listed(candidate->kernel)->kernel.image, &device);
            struct best_image *image =
                set_add(&best, &(struct best_image){pairing_key(candidate, module), 0});

            if (!image)
                outcome = proto_no_memory(&comparer->error);
            else if (round == 0 && rank > image->rank)
                image->rank = rank;
            else if (round == 1 && rank && rank == image->rank)
                candidates->items[kept++] = *candidate;
        }
    }
    candidates->count = kept;
    set_free(&best);
    return outcome;
}

static int list_saved(struct comparer *comparer, const char *target, struct candidates *candidates)
{
    const char *arch = comparer->search.arch, *pattern = comparer->now.build->pattern;
    size_t most = ARRAY_COUNT(struct saved_row, comparer->old.saved);

    *candidates =
        (struct candidates){own(comparer, calloc(most + 1, sizeof *candidates->items)), 0};
    if (!candidates->items)
        return -1;
    ARRAY_EACH (const struct saved_row, row, comparer->old.saved) {
        struct candidate *candidate = &candidates->items[candidates->count];

        *candidate = (struct candidate){.kernel = row->kernel, .saved = row};
        if (!pairing_describe(candidate, &comparer->names))
            return proto_no_memory(&comparer->error);
        candidates->count +=
            (!arch || !row->kernel->target[0] || inspect_target_is(row->kernel->target, arch)) &&
            (candidate->name->matches || occd_kernel_matches(row->kernel, pattern) > 0);
    }
    return target ? keep_loaded(comparer, candidates, target) : 0;
}

/* Lists the kernels that a GPU of this target would load, or all for NULL. */
static int list(struct comparer *comparer, struct side *side, const char *target,
                struct candidates *candidates)
{
    struct occd_search search = comparer->search;
    struct occd_listing *listing;
    struct occd_failure *failure;

    if (!side->build)
        return list_saved(comparer, target, candidates);
    search.device_target = target;
    int code = occd_list_kernels(side->build, &search, &listing, &failure);
    if (take(comparer, code, failure, listing) < 0)
        return -1;
    if (listing->failures[0])
        return proto_fail(&comparer->error, PROTO_INVALID, "%s%s",
                          side == &comparer->old ? "`baseline` " : "", listing->failures[0]);
    side->unfinished = listing->unfinished;
    side->hides_kernels =
        listing->hidden_launches || side->build->collection->unreadable_parts.count;
    *candidates = (struct candidates){
        own(comparer, calloc(listing->count + 1, sizeof *candidates->items)), listing->count};
    for (size_t i = 0; candidates->items && i < listing->count; i++) {
        candidates->items[i].kernel = listing->kernels[i];
        if (!pairing_describe(&candidates->items[i], &comparer->names))
            return proto_no_memory(&comparer->error);
    }
    return candidates->items ? 0 : -1;
}

static int list_everywhere(struct comparer *comparer, struct side *side)
{
    return side->everywhere.items ? 0 : list(comparer, side, NULL, &side->everywhere);
}

/* A kernel to rate, and where its rating goes. */
struct request {
    int64_t threads;
    const struct occd_kernel *kernel;
    const struct occd_rating **rating;
};

static int compare_requests(const void *left, const void *right)
{
    const struct request *one = left, *other = right;

    return (one->threads > other->threads) - (one->threads < other->threads);
}

/* Asks once for each block size, and releases the requests. */
static int rate(struct comparer *comparer, struct proto_buffer *requests, unsigned flags)
{
    struct request *items = ARRAY_ITEMS(struct request, *requests);
    size_t count = ARRAY_COUNT(struct request, *requests);
    const struct occd_kernel **kernels =
        (const struct occd_kernel **)calloc(count + 1, sizeof(void *));
    int outcome = kernels && !requests->state ? 0 : proto_no_memory(&comparer->error);

    if (count)
        qsort(items, count, sizeof *items, compare_requests);
    for (size_t first = 0, end = 0; kernels && outcome == 0 && first < count; first = end) {
        struct occd_query launch = comparer->rated_launch;
        struct occd_rating **ratings;
        struct occd_failure *failure;

        launch.threads = items[first].threads;
        for (; end < count && items[end].threads == launch.threads; end++)
            kernels[end] = items[end].kernel;
        int code = occd_rate(comparer->client, kernels + first, end - first, &launch,
                             flags | OCCD_MARK_KEYS, &ratings, &failure);
        outcome = take(comparer, code, failure, (void *)ratings);
        for (size_t i = first; outcome == 0 && i < end; i++)
            *items[i].rating = ratings[i - first];
    }
    free((void *)kernels);
    proto_buffer_free(requests);
    return outcome;
}

/* The only block size that the kernel has, or 0. */
static int64_t fixed_threads(const struct occd_kernel *kernel)
{
    int64_t recorded = kernel->recorded ? kernel->recorded->threads : 0;

    return inspect_max(inspect_max(recorded, kernel->required_threads), 0);
}

static bool allows(const struct occd_kernel *kernel, int64_t threads)
{
    if (kernel->required_threads > 0)
        return threads == kernel->required_threads;
    return kernel->max_threads <= 0 || threads <= kernel->max_threads;
}

/* A block size that the kernel cannot launch with would hide every loss, so it is not used. */
static int64_t stated_threads(const struct comparer *comparer, const struct candidate *candidate)
{
    int64_t typed = comparer->launch.threads;

    return proto_given(typed) && allows(candidate->kernel, typed) ? typed : PROTO_UNSET;
}

static int rate_candidates(struct comparer *comparer, const struct candidates sides[2])
{
    struct proto_buffer requests = {0};

    for (const struct candidates *side = sides; side < sides + 2; side++) {
        for (struct candidate *each = side->items; each < side->items + side->count; each++)
            array_add(
                &requests,
                &(struct request){stated_threads(comparer, each), each->kernel, &each->rating},
                sizeof(struct request));
    }
    return rate(comparer, &requests, comparer->flags);
}

static void add_trial(struct comparer *comparer, const struct candidate *now, bool is_first,
                      int64_t old_threads, int64_t threads)
{
    array_add(&comparer->trials,
              &(struct trial){.now = now, .is_first = is_first, .threads = {old_threads, threads}},
              sizeof(struct trial));
}

/*
 * Both kernels get the baseline's block size, since the largest that can launch shrinks as
 * registers grow, and that would hide the loss.
 */
static void plan_trials(struct comparer *comparer, const struct candidate *now)
{
    const struct candidate *old = now->partner;
    int64_t stated = stated_threads(comparer, old), largest = old->rating->threads;

    if (proto_given(stated) || !old->rating->known) {
        add_trial(comparer, now, true, stated, stated);
        return;
    }
    int64_t threads = old->saved ? proto_or(old->saved->threads, largest) : largest;
    int64_t forced = fixed_threads(now->kernel);
    if (!forced && !allows(now->kernel, threads))
        forced = now->kernel->max_threads;
    if (forced) {
        add_trial(comparer, now, true,
                  !fixed_threads(old->kernel) && allows(old->kernel, forced) ? forced : threads,
                  forced);
        return;
    }
    add_trial(comparer, now, true, threads, threads);
    /* AMD's compiler gives 1,024 as the bound of a kernel that has none. */
    bool is_bounded = fixed_threads(old->kernel) || !allows(old->kernel, LARGEST_BLOCK);
    if (is_bounded || threads != largest ||
        old->traits[TRAIT_FIGURES] == now->traits[TRAIT_FIGURES])
        return;
    for (threads -= BLOCK_STEP; threads > 0; threads -= BLOCK_STEP)
        add_trial(comparer, now, false, threads, threads);
}

/* The figures are taken as shown, since a range that both builds leave open would hide a loss. */
static int rate_trials(struct comparer *comparer)
{
    struct proto_buffer requests = {.state = comparer->trials.state};

    ARRAY_EACH (struct trial, trial, comparer->trials) {
        const struct request pair[] = {
            {trial->threads[0], trial->now->partner->kernel, &trial->ratings[0]},
            {trial->threads[1], trial->now->kernel, &trial->ratings[1]},
        };

        array_add(&requests, pair, sizeof pair);
    }
    return rate(comparer, &requests, OCCD_AS_SHOWN);
}

/* Adds a finding about a kernel, with `reason` made from the format. */
__attribute__((format(printf, 5, 6))) static void
report(struct comparer *comparer, const struct candidate *candidate, struct occd_regression finding,
       enum occd_gate gate, const char *format, ...)
{
    char *reason,
        *brief = own(comparer, strndup(candidate->name->brief.data, candidate->name->brief.size));
    va_list arguments;

    va_start(arguments, format);
    finding.reason = vasprintf(&reason, format, arguments) < 0 ? NULL : own(comparer, reason);
    va_end(arguments);
    finding.gate = gate;
    finding.vendor = candidate->kernel->vendor;
    finding.name = candidate->kernel->name;
    finding.demangled = candidate->name->demangled;
    finding.brief = brief;
    finding.file = candidate->kernel->file;
    finding.target = comparer->launch.device ? candidate->kernel->target : comparer->target;
    finding.renamed_from =
        candidate->pairing == PAIRING_RENAMED ? candidate->partner->name->demangled : "";
    *(gate == OCCD_GATE_FAILED ? &comparer->counts.failed : &comparer->counts.uncertain) += 1;
    if (!finding.reason || !brief || !array_add(&comparer->findings, &finding, sizeof finding))
        comparer->findings.state = PROTO_BUFFER_NO_MEMORY;
}

static const struct occd_regression unrated = {.changes = "",
                                               .threads = OCCD_UNSET,
                                               .blocks_per_sm = OCCD_UNSET,
                                               .baseline_blocks_per_sm = OCCD_UNSET,
                                               .capacity = OCCD_UNSET,
                                               .baseline_capacity = OCCD_UNSET};

/* Returns a text such as "registers 64 to 72, barriers 1 to 6". */
static const char *describe_changes(struct comparer *comparer, const struct candidate *now)
{
    struct figures before = pairing_figures(now->partner->kernel),
                   after = pairing_figures(now->kernel);
    char text[FIGURE_COUNT * 80] = "", *end = text;

    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        if (before.items[i].value != after.items[i].value)
            end += snprintf(end, sizeof text - (size_t)(end - text), "%s%s %" PRId64 " to %" PRId64,
                            end > text ? ", " : "", after.items[i].name, before.items[i].value,
                            after.items[i].value);
    }
    const char *copy = own(comparer, strdup(text));
    if (!copy)
        comparer->findings.state = PROTO_BUFFER_NO_MEMORY;
    return copy ? copy : "";
}

/* In CU mode a rating counts the blocks of half a WGP. */
static int64_t blocks_as(const struct occd_kernel *unit, const struct occd_kernel *kernel,
                         int64_t blocks)
{
    if (!proto_parse_gfx(kernel->target).wgp || unit->cu_mode == kernel->cu_mode)
        return blocks;
    return kernel->cu_mode ? 2 * blocks : (blocks + 1) / 2;
}

/* Reports a loss if the trial shows one, and returns whether it does. */
static bool report_loss(struct comparer *comparer, const struct trial *trial)
{
    const struct candidate *now = trial->now, *old = now->partner;
    const struct occd_rating *before = trial->ratings[0], *after = trial->ratings[1];
    int64_t had = before->blocks_per_sm;

    if (!before->known || !after->known)
        return false;
    if (old->saved && old->saved->threads == before->threads)
        had = inspect_max(had, old->saved->blocks_per_sm);
    had = blocks_as(now->kernel, old->kernel, had);
    /* A capacity of 0 below a higher `capacity_max` is a doubt, which report_doubt() names. */
    bool best_fell = after->capacity_max < before->capacity_max;
    bool known_fell = after->capacity < before->capacity && after->capacity > 0;
    if (after->blocks_per_sm >= had && !best_fell && !known_fell)
        return false;

    bool per_sm = after->blocks_per_sm < had;
    struct occd_regression finding = {
        .changes = describe_changes(comparer, now),
        .threads = after->threads,
        .blocks_per_sm = after->blocks_per_sm,
        .baseline_blocks_per_sm = had,
        .capacity = known_fell || !best_fell ? after->capacity : after->capacity_max,
        .baseline_capacity = known_fell || !best_fell ? before->capacity : before->capacity_max,
        .limiters = per_sm ? after->limiters : 0};
    report(comparer, now, finding,
           trial->is_first && now->pairing == PAIRING_SAME ? OCCD_GATE_FAILED : OCCD_GATE_UNCERTAIN,
           "%s%s fell from %" PRId64 " to %" PRId64 " with %" PRId64 " threads",
           trial->is_first ? "" : "`threads` is not given, and ",
           per_sm ? "blocks per SM" : "the capacity", per_sm ? had : finding.baseline_capacity,
           per_sm ? after->blocks_per_sm : finding.capacity, after->threads);
    return true;
}

static bool has_key(const char *const *keys, const char *key)
{
    while (*keys && strcmp(*keys, key) != 0)
        keys++;
    return *keys;
}

/* Returns a figure that the baseline showed and the new build leaves open, or NULL. */
static const char *newly_open(const struct candidate *now)
{
    const struct candidate *old = now->partner;
    const char *const *key = now->rating->open;

    /* Of what its build left open, JSON tells only the dynamic shared memory, if it was rated. */
    if (old->saved) {
        bool was_open = old->kernel->dynamic_smem || old->saved->smem_was_open ||
                        (!proto_given(old->saved->blocks_per_sm) && !now->kernel->dynamic_smem);

        return !was_open && has_key(key, "smem") ? "smem" : NULL;
    }
    while (*key && has_key(old->rating->open, *key))
        key++;
    return *key;
}

/* These changes take nothing from one SM, but may leave fewer SMs of use, or less room on all. */
static bool may_shrink_grid(const struct occd_kernel *old, const struct occd_kernel *now)
{
    if (now->vendor == OCCD_AMD)
        return now->cooperative > old->cooperative || now->dynamic_stack > old->dynamic_stack ||
               now->stack > inspect_max(old->stack, SCRATCH_THAT_ALWAYS_FITS);
    const struct inspect_kernel *before = &inspect_listed(old)->kernel,
                                *after = &inspect_listed(now)->kernel;
    /* A setmaxnreg that asks for more than its block has never returns. JSON does not show it. */
    if (after->setmaxnreg &&
        (now->regs < old->regs || (!before->from_row && after->setmaxnreg != before->setmaxnreg)))
        return true;
    return now->cluster > 1 && inspect_max(old->cluster, 1) % now->cluster != 0;
}

/* For a pair that shows no loss: reports what could hide one. */
static void report_doubt(struct comparer *comparer, const struct trial *trial)
{
    const struct candidate *now = trial->now;
    const struct occd_kernel *old = now->partner->kernel;
    const struct occd_rating *before = trial->ratings[0], *after = trial->ratings[1];
    const enum occd_gate gate = OCCD_GATE_UNCERTAIN;
    const char *open = newly_open(now);

    if (!after->known || after->doubtful)
        report(comparer, now, unrated, gate, "%s", after->reason);
    else if (!before->known)
        report(comparer, now, unrated, gate, "in the baseline, %s", before->reason);
    else if (now->kernel->needs_cluster > old->needs_cluster &&
             !proto_given(comparer->launch.cluster))
        report(comparer, now, unrated, gate, "it now runs in clusters whose size its launch sets");
    else if (after->capacity == 0 && before->capacity > 0 &&
             !(now->partner->saved && now->partner->saved->capacity == 0))
        report(comparer, now, unrated, gate,
               "no grid is known to fit, for the reason that occ fit gives");
    else if (open)
        report(comparer, now, unrated, gate, "the input no longer shows its %s: give %s`as_shown`",
               open, strcmp(open, "smem") ? "" : "`smem` or ");
    else if (now->kernel->static_smem > inspect_max(old->static_smem, 0) &&
             has_key(now->rating->open, "smem"))
        report(comparer, now, unrated, gate,
               "%s, which may cost a block beside its dynamic shared memory: give `smem`",
               describe_changes(comparer, now));
    else if (!proto_given(after->capacity) && may_shrink_grid(old, now->kernel))
        report(comparer, now, unrated, gate,
               "a whole GPU may hold fewer blocks (%s): give `device`",
               now->traits[TRAIT_FIGURES] != now->partner->traits[TRAIT_FIGURES]
                   ? describe_changes(comparer, now)
                   : "its setmaxnreg changed");
}

static void report_dropped(struct comparer *comparer, const struct candidate *old)
{
    struct proto_device device;
    struct proto_error reason;
    const struct inspect_listed *elsewhere = inspect_listed(old->partner->kernel);
    bool is_compiled_on_loading = comparer->now.unfinished &&
                                  inspect_device_of(comparer->target, &device, &reason) == 0 &&
                                  inspect_check_loading(elsewhere, &device, &reason) < 0;

    if (is_compiled_on_loading)
        report(comparer, old, unrated, OCCD_GATE_UNCERTAIN,
               "only intermediate code is left for %s, which has no register counts",
               comparer->target);
    else
        report(comparer, old, unrated, OCCD_GATE_FAILED, "it no longer has an image that %s loads",
               comparer->target);
}

/* Names the GPU that a kernel was built for: sm_90 for sm_90a, and on AMD the whole target. */
static void name_gpu(char gpu[PROTO_TARGET_SIZE], const struct occd_kernel *kernel)
{
    memset(gpu, 0, PROTO_TARGET_SIZE);
    if (kernel->vendor == OCCD_AMD)
        proto_clean_text(gpu, PROTO_TARGET_SIZE, kernel->target, strlen(kernel->target));
    else if (kernel->target[0])
        proto_name_sm(gpu, (struct proto_sm){.number = proto_parse_sm(kernel->target).number});
}

/* Without a device, a pair is compared on sm_86 only if one of the two was built for sm_86. */
static bool is_built_for_turn(const struct comparer *comparer, const struct candidate *candidate)
{
    char gpu[PROTO_TARGET_SIZE];

    name_gpu(gpu, candidate->kernel);
    return comparer->launch.device || strcmp(gpu, comparer->target) == 0;
}

static int pair(struct comparer *comparer, struct candidates olds, struct candidates news)
{
    bool any_gone = false;

    if (!pairing_by_name(olds, news))
        return proto_no_memory(&comparer->error);
    for (size_t i = 0; i < olds.count; i++)
        any_gone |= olds.items[i].pairing == PAIRING_NONE;
    if (!any_gone)
        return 0;
    /* The modules without machine code for this GPU are those that report_dropped() needs. */
    size_t unfinished = comparer->now.unfinished;
    if (list_everywhere(comparer, &comparer->now) < 0)
        return -1;
    comparer->now.unfinished = unfinished;
    if (!pairing_find_dropped(olds, news, comparer->now.everywhere) ||
        !pairing_guess_renames(olds, news))
        return proto_no_memory(&comparer->error);
    return 0;
}

static int compare_sides(struct comparer *comparer, const struct candidates sides[2])
{
    struct candidates olds = sides[0], news = sides[1];
    struct occd_comparison *counts = &comparer->counts;

    if (rate_candidates(comparer, sides) < 0 || pair(comparer, olds, news) < 0)
        return -1;
    comparer->trials.length = 0;
    for (const struct candidate *now = news.items; now < news.items + news.count; now++) {
        if (!is_built_for_turn(comparer, now) &&
            !(now->partner && is_built_for_turn(comparer, now->partner)))
            continue;
        *(now->partner ? &counts->compared : &counts->added) += 1;
        comparer->recognised += now->pairing == PAIRING_SAME;
        if (now->partner)
            plan_trials(comparer, now);
    }
    if (rate_trials(comparer) < 0)
        return -1;
    size_t reported = 0; /* the findings before this pair's */
    ARRAY_EACH (const struct trial, trial, comparer->trials) {
        if (trial->is_first)
            reported = counts->failed + counts->uncertain;
        if (reported == counts->failed + counts->uncertain && !report_loss(comparer, trial) &&
            trial->is_first)
            report_doubt(comparer, trial);
    }
    for (const struct candidate *old = olds.items; old < olds.items + olds.count; old++) {
        if (!is_built_for_turn(comparer, old))
            continue;
        counts->removed += old->pairing == PAIRING_NONE;
        if (old->pairing == PAIRING_DROPPED) {
            counts->compared++;
            comparer->recognised++;
            report_dropped(comparer, old);
        }
    }
    return 0;
}

static int take_turn(struct comparer *comparer, const char *target)
{
    struct candidates sides[2];

    comparer->target = target;
    if (list(comparer, &comparer->old, target, &sides[0]) < 0 ||
        list(comparer, &comparer->now, target, &sides[1]) < 0)
        return -1;
    return compare_sides(comparer, sides);
}

/* For kernels whose target is no GPU that occd knows. Their ratings say why they are in doubt. */
static int take_turn_without_gpu(struct comparer *comparer, const char *target)
{
    const struct candidates all[2] = {comparer->old.everywhere, comparer->now.everywhere};
    struct candidates sides[2] = {0};

    comparer->target = target;
    for (size_t i = 0; i < 2; i++) {
        if (!(sides[i].items = own(comparer, calloc(all[i].count + 1, sizeof *all[i].items))))
            return -1;
        for (size_t k = 0; k < all[i].count; k++) {
            if (is_built_for_turn(comparer, &all[i].items[k]))
                sides[i].items[sides[i].count++] = all[i].items[k];
        }
    }
    return compare_sides(comparer, sides);
}

static int compare_on_target(struct comparer *comparer, const char *gpu)
{
    char *target = own(comparer, strdup(gpu)), arch[PROTO_TARGET_SIZE];
    struct occd_device *device = NULL;

    if (!target)
        return -1;
    proto_target_arch(arch, target);
    int code = arch[0] && !strstr(arch, "generic")
                   ? occd_find_device(comparer->client, arch, &device)
                   : OCCD_ERROR_UNKNOWN_DEVICE;
    occd_free(device);
    comparer->rated_launch.device = code == OCCD_OK ? arch : NULL;
    int outcome = code == OCCD_OK ? take_turn(comparer, target)
                  : code == OCCD_ERROR_UNKNOWN_DEVICE
                      ? take_turn_without_gpu(comparer, target)
                      : inspect_check_client(comparer->client, code, &comparer->error);
    comparer->rated_launch.device = NULL;
    return outcome;
}

/* `unfinished` gets how many modules of each build have no machine code to compare. */
static int compare_on_each_target(struct comparer *comparer, size_t unfinished[2])
{
    struct side *const sides[] = {&comparer->old, &comparer->now};
    struct set gpus = SET_OF_KEYS(char[PROTO_TARGET_SIZE]);
    int outcome = 0;

    for (size_t i = 0; i < 2 && outcome == 0; i++) {
        outcome = list_everywhere(comparer, sides[i]);
        unfinished[i] = sides[i]->unfinished;
        for (size_t k = 0; outcome == 0 && k < sides[i]->everywhere.count; k++) {
            char gpu[PROTO_TARGET_SIZE];

            name_gpu(gpu, sides[i]->everywhere.items[k].kernel);
            outcome = check_memory(comparer, set_add(&gpus, gpu)) ? 0 : -1;
        }
    }
    for (size_t i = 0; outcome == 0 && i < gpus.count; i++)
        outcome = compare_on_target(comparer, set_at(&gpus, i));
    set_free(&gpus);
    return outcome;
}

static int compare_on_device(struct comparer *comparer, size_t unfinished[2])
{
    struct occd_device *device;
    int code = occd_find_device(comparer->client, comparer->launch.device, &device);

    if (inspect_check_client(comparer->client, code, &comparer->error) < 0 ||
        !own(comparer, device) || take_turn(comparer, device->target) < 0)
        return -1;
    unfinished[0] = comparer->old.unfinished;
    unfinished[1] = comparer->now.unfinished;
    return 0;
}

static int compare_now(void *context)
{
    struct comparer *comparer = context;
    struct occd_comparison *counts = &comparer->counts;
    size_t unfinished[2] = {0};

    if (read_baseline(comparer) < 0 ||
        (comparer->launch.device ? compare_on_device : compare_on_each_target)(comparer,
                                                                               unfinished) < 0)
        return -1;
    if (comparer->findings.state != PROTO_BUFFER_OK)
        return proto_no_memory(&comparer->error);
    if (unfinished[1])
        proto_notef(&comparer->notes, "modules with only intermediate code were not compared: %zu",
                    unfinished[1]);
    if (unfinished[0] && counts->added)
        proto_note(&comparer->notes, "the baseline may hold the new kernels as intermediate code, "
                                     "which has no register counts");
    if (comparer->now.hides_kernels && (counts->removed || counts->compared > comparer->recognised))
        proto_note(&comparer->notes,
                   "kernels are gone, and the build has a part that cannot be read");
    if (!comparer->recognised && !comparer->notes.count)
        return proto_fail(&comparer->error, PROTO_INVALID,
                          "`baseline` has none of these kernels, by name and target");
    counts->gate = counts->failed                               ? OCCD_GATE_FAILED
                   : counts->uncertain || comparer->notes.count ? OCCD_GATE_UNCERTAIN
                                                                : OCCD_GATE_PASSED;
    return 0;
}

#define TEXTS_OF(finding)                                                                          \
    {&(finding)->name,   &(finding)->demangled,    &(finding)->brief,   &(finding)->file,          \
     &(finding)->target, &(finding)->renamed_from, &(finding)->changes, &(finding)->reason}

/* The result is one allocation. NULL without memory. */
static struct occd_comparison *make_result(const struct comparer *comparer)
{
    size_t count = ARRAY_COUNT(struct occd_regression, comparer->findings);
    size_t size = sizeof comparer->counts + comparer->findings.length +
                  (count + 1) * sizeof(void *) + inspect_room_for_notes(&comparer->notes);

    ARRAY_EACH (struct occd_regression, finding, comparer->findings) {
        const char **texts[] = TEXTS_OF(finding);

        for (size_t i = 0; i < COUNT_OF(texts); i++)
            size += inspect_room_for_text(*texts[i]);
    }
    struct occd_comparison *result = calloc(1, size);
    if (!result)
        return NULL;
    struct occd_regression *copy = (struct occd_regression *)(result + 1);
    const struct occd_regression **pointer = (const struct occd_regression **)(copy + count);
    char *room = (char *)(pointer + count + 1);

    *result = comparer->counts;
    result->findings = pointer;
    result->notes = inspect_put_notes(&room, &comparer->notes, comparer->flags);
    ARRAY_EACH (struct occd_regression, finding, comparer->findings) {
        const char **texts[] = TEXTS_OF(copy);

        *copy = *finding;
        /* In a name, a mark is only a character. */
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            *texts[i] = inspect_put_text(
                &room, *texts[i], texts[i] == &copy->reason ? comparer->flags : OCCD_MARK_KEYS);
        *pointer++ = copy++;
    }
    return result;
}

static int begin(struct comparer *comparer, const struct occd_search *search,
                 const struct occd_query *launch)
{
    struct proto_error *error = &comparer->error;

    if (!comparer->now.build || !comparer->zone)
        return proto_no_memory(error);
    if (!comparer->baseline)
        return proto_fail(error, PROTO_INVALID, "`baseline` is NULL");
    if (inspect_check_flags(comparer->flags, error) < 0 ||
        inspect_widen(&comparer->search, search, sizeof *search, "OCCD_SEARCH_INIT", error) < 0 ||
        inspect_widen(&comparer->launch, launch, sizeof *launch, "OCCD_QUERY_INIT", error) < 0)
        return -1;
    comparer->search.variants = 0;
    comparer->rated_launch = comparer->launch;
    comparer->names =
        (struct inspect_names){.pattern = comparer->now.build->pattern, .zone = comparer->zone};
    return 0;
}

int occd_compare(occd_client *client, occd_build *build, const char *baseline,
                 const struct occd_search *search, const struct occd_query *launch, unsigned flags,
                 struct occd_comparison **comparison, struct occd_failure **failure)
{
    struct comparer comparer = {.client = client,
                                .launch = OCCD_QUERY_INIT,
                                .search = OCCD_SEARCH_INIT,
                                .flags = flags,
                                .baseline = baseline,
                                .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE),
                                .now.build = build};
    int outcome = begin(&comparer, search, launch);

    if (outcome == 0)
        outcome = inspect_run_reading(compare_now, &comparer);
    *comparison = outcome == 0 ? make_result(&comparer) : NULL;
    if (outcome == 0 && !*comparison)
        outcome = proto_no_memory(&comparer.error);
    inspect_names_free(&comparer.names);
    msgpack_zone_free(comparer.zone);
    occd_build_close(comparer.old.build);
    inspect_unload_file(&comparer.contents);
    proto_buffer_free(&comparer.old.saved);
    proto_buffer_free(&comparer.trials);
    proto_buffer_free(&comparer.findings);
    return inspect_conclude(outcome, &comparer.error, NULL, flags, failure);
}
