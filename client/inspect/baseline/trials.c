/* Rates both kernels of a pair for one launch, and words what the new one has lost. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/inspect/baseline/comparer.h"

#define BLOCK_STEP 32
/* ROCr's reserve of 140 MiB gives a thread this many bytes even on a GPU of 512 CUs. */
#define SCRATCH_THAT_ALWAYS_FITS 128

/* Two kernels at one block size. */
struct trial {
    const struct candidate *now; /* its partner is the old one */
    bool is_first;               /* a pair's later trials are at block sizes that nobody stated */
    int64_t threads[2];          /* old and new; unset for the kernel's own */
    const struct occd_rating *ratings[2];
};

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

/* Asks once for each block size. */
static void rate(struct comparer *comparer, struct request *items, size_t count, unsigned flags)
{
    struct call *call = comparer->call;
    const struct occd_kernel **kernels = call_new(call, count * sizeof(void *));

    qsort(items, count, sizeof *items, compare_requests);
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct occd_query launch = comparer->launch;
        struct occd_rating **ratings;

        launch.device = comparer->device;
        launch.threads = items[first].threads;
        for (; end < count && items[end].threads == launch.threads; end++)
            kernels[end] = items[end].kernel;
        call_check_code(call, occd_rate(call->client, kernels + first, end - first, &launch,
                                        flags | OCCD_MARK_KEYS, &ratings, &call->inner));
        call_own(call, (const void *)ratings);
        for (size_t i = first; i < end; i++)
            *items[i].rating = ratings[i - first];
    }
}

/* The only block size that the kernel has, or 0. */
static int64_t fixed_threads(const struct occd_kernel *kernel)
{
    int64_t recorded = kernel->recorded ? kernel->recorded->threads : 0;

    return most_of(most_of(recorded, kernel->required_threads), 0);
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

void comparer_rate(struct comparer *comparer, const struct candidates sides[2])
{
    size_t count = sides[OLD].count + sides[NOW].count;
    struct request *requests = call_new(comparer->call, count * sizeof *requests), *next = requests;

    for (const struct candidates *side = sides; side < sides + 2; side++) {
        for (struct candidate *each = side->items; each < side->items + side->count; each++)
            *next++ = (struct request){stated_threads(comparer, each), each->kernel, &each->rating};
    }
    rate(comparer, requests, count, comparer->call->flags);
}

static void add_trial(struct comparer *comparer, const struct candidate *now, bool is_first,
                      int64_t old_threads, int64_t threads)
{
    struct trial trial = {.now = now, .is_first = is_first, .threads = {old_threads, threads}};

    call_add(comparer->call, &comparer->trials, &trial, sizeof trial);
}

/*
 * Both kernels get the baseline's block size, since the largest that can launch shrinks as
 * registers grow, and that would hide the loss.
 */
void comparer_plan(struct comparer *comparer, const struct candidate *now)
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

static void report(struct comparer *comparer, const struct candidate *candidate,
                   struct occd_regression finding, enum occd_gate gate, const char *reason)
{
    finding.reason = reason;
    finding.gate = gate;
    finding.vendor = candidate->kernel->vendor;
    finding.name = candidate->kernel->name;
    finding.demangled = candidate->name->demangled;
    finding.brief = call_format(comparer->call, "%.*s", (int)candidate->name->brief.size,
                                candidate->name->brief.data);
    finding.file = candidate->kernel->file;
    finding.target = comparer->launch.device ? candidate->kernel->target : comparer->target;
    finding.renamed_from =
        candidate->pairing == PAIRING_RENAMED ? candidate->partner->name->demangled : "";
    *(gate == OCCD_GATE_FAILED ? &comparer->counts.failed : &comparer->counts.uncertain) += 1;
    call_add(comparer->call, &comparer->findings, &finding, sizeof finding);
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
    const char *text = "";

    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        if (before.items[i].value != after.items[i].value)
            text = call_format(comparer->call, "%s%s%s %" PRId64 " to %" PRId64, text,
                               text[0] ? ", " : "", after.items[i].name, before.items[i].value,
                               after.items[i].value);
    }
    return text;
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
    const struct occd_rating *before = trial->ratings[OLD], *after = trial->ratings[NOW];
    int64_t had = before->blocks_per_sm;

    if (!before->known || !after->known)
        return false;
    if (old->saved && old->saved->threads == before->threads)
        had = most_of(had, old->saved->blocks_per_sm);
    had = blocks_as(now->kernel, old->kernel, had);
    /* A capacity of 0 below a higher `capacity_max` is a doubt, which find_doubt() names. */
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
           call_format(
               comparer->call, "%s%s fell from %" PRId64 " to %" PRId64 " with %" PRId64 " threads",
               trial->is_first ? "" : "`threads` is not given, and ",
               per_sm ? "blocks per SM" : "the capacity", per_sm ? had : finding.baseline_capacity,
               per_sm ? after->blocks_per_sm : finding.capacity, after->threads));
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
               now->stack > most_of(old->stack, SCRATCH_THAT_ALWAYS_FITS);
    const struct inspect_kernel *before = &inspect_listed(old)->kernel,
                                *after = &inspect_listed(now)->kernel;
    /* A setmaxnreg that asks for more than its block has never returns. JSON does not show it. */
    if (after->setmaxnreg &&
        (now->regs < old->regs || (!before->from_row && after->setmaxnreg != before->setmaxnreg)))
        return true;
    return now->cluster > 1 && most_of(old->cluster, 1) % now->cluster != 0;
}

/* For a pair that shows no loss: returns what could hide one, or NULL. */
static const char *find_doubt(struct comparer *comparer, const struct trial *trial)
{
    const struct candidate *now = trial->now;
    const struct occd_kernel *old = now->partner->kernel;
    const struct occd_rating *before = trial->ratings[OLD], *after = trial->ratings[NOW];
    const char *open = newly_open(now);

    if (!after->known || after->doubtful)
        return after->reason;
    if (!before->known)
        return call_format(comparer->call, "in the baseline, %s", before->reason);
    if (now->kernel->needs_cluster > old->needs_cluster && !proto_given(comparer->launch.cluster))
        return "it now runs in clusters whose size its launch sets";
    if (after->capacity == 0 && before->capacity > 0 &&
        !(now->partner->saved && now->partner->saved->capacity == 0))
        return "no grid is known to fit, for the reason that occ fit gives";
    if (open)
        return call_format(comparer->call, "the input no longer shows its %s: give %s`as_shown`",
                           open, strcmp(open, "smem") ? "" : "`smem` or ");
    if (now->kernel->static_smem > most_of(old->static_smem, 0) &&
        has_key(now->rating->open, "smem"))
        return call_format(
            comparer->call,
            "%s, which may cost a block beside its dynamic shared memory: give `smem`",
            describe_changes(comparer, now));
    if (!proto_given(after->capacity) && may_shrink_grid(old, now->kernel))
        return call_format(comparer->call, "a whole GPU may hold fewer blocks (%s): give `device`",
                           now->traits[TRAIT_FIGURES] != now->partner->traits[TRAIT_FIGURES]
                               ? describe_changes(comparer, now)
                               : "its setmaxnreg changed");
    return NULL;
}

static void report_trials(struct comparer *comparer)
{
    bool reported = false; /* about the pair in hand */

    ARRAY_EACH (const struct trial, trial, comparer->trials) {
        if (reported && !trial->is_first)
            continue;
        reported = report_loss(comparer, trial);
        const char *doubt = !reported && trial->is_first ? find_doubt(comparer, trial) : NULL;
        if (doubt) {
            report(comparer, trial->now, unrated, OCCD_GATE_UNCERTAIN, doubt);
            reported = true;
        }
    }
}

/* The figures are taken as shown, since a range that both builds leave open would hide a loss. */
void comparer_try(struct comparer *comparer)
{
    size_t count = 2 * ARRAY_COUNT(struct trial, comparer->trials);
    struct request *requests = call_new(comparer->call, count * sizeof *requests), *next = requests;

    ARRAY_EACH (struct trial, trial, comparer->trials) {
        *next++ = (struct request){trial->threads[OLD], trial->now->partner->kernel,
                                   &trial->ratings[OLD]};
        *next++ = (struct request){trial->threads[NOW], trial->now->kernel, &trial->ratings[NOW]};
    }
    rate(comparer, requests, count, OCCD_AS_SHOWN);
    report_trials(comparer);
    comparer->trials.length = 0;
}

void comparer_report_dropped(struct comparer *comparer, const struct candidate *old,
                             size_t unfinished)
{
    struct proto_error reason;
    bool is_compiled_on_loading = false;

    if (unfinished && proto_target_vendor(comparer->target)) {
        struct proto_device device = call_device_of(comparer->call, comparer->target);

        is_compiled_on_loading =
            inspect_check_loading(inspect_listed(old->partner->kernel), &device, &reason) < 0;
    }
    if (is_compiled_on_loading)
        report(comparer, old, unrated, OCCD_GATE_UNCERTAIN,
               call_format(comparer->call,
                           "only intermediate code is left for %s, which has no register counts",
                           comparer->target));
    else
        report(comparer, old, unrated, OCCD_GATE_FAILED,
               call_format(comparer->call, "it no longer has an image that %s loads",
                           comparer->target));
}
