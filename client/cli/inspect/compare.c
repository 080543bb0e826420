/* The check of --baseline: pairs each kernel with its older self, and rates both for one launch. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/inspect/baseline.h"
#include "client/cli/print/spelling.h"

enum likeness {
    SAME_FILE = 1 << 0,
    SAME_LAUNCH = 1 << 1,
    SAME_FIGURES = 1 << 2,
    SAME_TARGET = 1 << 3,
    LOADS = 1 << 4,
};

struct side {
    const struct occd_kernel *kernel; /* NULL once it is rated */
    int64_t threads;                  /* to rate it with; unset for its own */
    const struct occd_rating *rating;
};

struct comparison {
    struct session *session;
    const struct occd_query *launch;
    unsigned flags;
    struct proto_buffer results; /* pointers to release */
};

/* One round of questions for each block size. */
static void rate_sides(struct comparison *comparison, struct side *sides, size_t count)
{
    const struct occd_kernel **kernels =
        (const struct occd_kernel **)cli_allocated(calloc(count + 1, sizeof(void *)));
    struct occd_query launch = *comparison->launch;

    for (size_t first = 0; first < count; first++) {
        if (!sides[first].kernel)
            continue;
        launch.threads = sides[first].threads;
        for (size_t i = 0; i < count; i++)
            kernels[i] = sides[i].threads == launch.threads ? sides[i].kernel : NULL;
        struct occd_rating **ratings =
            rate_kernels(comparison->session, kernels, count, &launch, comparison->flags);
        for (size_t i = 0; i < count; i++) {
            if (kernels[i])
                sides[i] = (struct side){.rating = ratings[i]};
        }
        if (proto_buffer_append(&comparison->results, (void *)&ratings, sizeof(void *)) < 0)
            cli_allocated(NULL);
    }
    free((void *)kernels);
}

/* Such as "registers 64 to 72, barriers 1 to 6", or blank. */
static struct phrase describe_changes(const struct occd_kernel *old, const struct occd_kernel *now)
{
    const struct {
        const char *what;
        int64_t old, now;
    } figures[] = {
        {now->vendor == OCCD_AMD ? "VGPRs" : "registers", old->regs, now->regs},
        {"SGPRs", old->sgprs, now->sgprs},
        {"static shared memory", old->static_smem, now->static_smem},
        {"dynamic shared memory", old->smem, now->smem},
        {"barriers", old->barriers, now->barriers},
        {"required threads", old->required_threads, now->required_threads},
        {"cluster size", old->cluster, now->cluster},
        {"wave size", old->wave, now->wave},
        {"CU mode", old->cu_mode, now->cu_mode},
        {"tensor memory", old->tensor_memory, now->tensor_memory},
    };
    struct phrase list = {""};

    for (size_t i = 0; i < sizeof figures / sizeof figures[0]; i++) {
        int64_t from = proto_or(figures[i].old, 0), to = proto_or(figures[i].now, 0);

        if (from != to)
            list = phrase_format("%s%s%s %" PRId64 " to %" PRId64, list.text,
                                 list.text[0] ? ", " : "", figures[i].what, from, to);
    }
    return list;
}

/* 0 if they are not to be compared. A device may now load the image of another target. */
static unsigned likeness_of(const struct occd_kernel *old, bool loads,
                            const struct occd_kernel *now)
{
    bool same_target = strcmp(old->target, now->target) == 0;

    if (!same_target && !loads)
        return 0;
    return LOADS | (same_target ? SAME_TARGET : 0) |
           (describe_changes(old, now).text[0] ? 0 : SAME_FIGURES) |
           (old->required_threads == now->required_threads && old->smem == now->smem ? SAME_LAUNCH
                                                                                     : 0) |
           (strcmp(old->file, now->file) == 0 ? SAME_FILE : 0);
}

/* The index of the likest kernel of that name, or the baseline's count. */
static size_t find_older(const struct baseline *baseline, const struct side *olds, bool has_device,
                         const struct occd_kernel *now)
{
    const unsigned unchanged = LOADS | SAME_TARGET | SAME_FIGURES;
    size_t low = 0, found = baseline->count;
    unsigned best = 0;

    for (size_t high = baseline->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (strcmp(baseline->kernels[middle].kernel->name, now->name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low; i < baseline->count && best < unchanged; i++) {
        const struct occd_kernel *old = baseline->kernels[i].kernel;

        if (strcmp(old->name, now->name) != 0)
            break;
        unsigned likeness = likeness_of(old, has_device && olds[i].rating->known, now);
        if (likeness > best) {
            best = likeness;
            found = i;
        }
    }
    return found;
}

/* The largest block that can launch shrinks as registers grow, which would hide the loss. */
static int64_t threads_for(const struct occd_kernel *now, const struct occd_rating *old)
{
    bool allowed =
        now->required_threads <= 0 && (now->max_threads <= 0 || old->threads <= now->max_threads);

    return old->known && allowed ? old->threads : PROTO_UNSET;
}

static enum cli_status judge(const struct old_kernel *old, const struct occd_rating *before,
                             const struct listed *row)
{
    const struct occd_rating *now = row->rating;
    int64_t had = before->blocks_per_sm;

    if (!before->known || !now->known) {
        listed_warn(row, phrase_format("%s%s", now->known ? "in the baseline, " : "",
                                       spelling_of((now->known ? before : now)->reason).text)
                             .text);
        return CLI_UNCERTAIN;
    }
    if (old->threads == before->threads && old->blocks_per_sm > had)
        had = old->blocks_per_sm;
    if (now->blocks_per_sm < had) {
        struct phrase changes = describe_changes(old->kernel, row->kernel);

        listed_warn(row,
                    phrase_format("blocks per SM fell from %" PRId64 " to %" PRId64 " with %" PRId64
                                  " threads, limited by %s: %s",
                                  had, now->blocks_per_sm, now->threads, listed_limiters(row).text,
                                  changes.text[0] ? changes.text
                                                  : "the figures are the same, so the "
                                                    "baseline had another launch or device")
                        .text);
        return CLI_FAILED;
    }
    /* Doubtful figures can only be too light, so a loss stands. */
    if (now->doubtful)
        listed_warn(row, spelling_of(now->reason).text);
    return now->doubtful ? CLI_UNCERTAIN : CLI_OK;
}

static enum cli_status conclude(const size_t outcomes[], size_t total)
{
    size_t paired = outcomes[CLI_OK] + outcomes[CLI_FAILED] + outcomes[CLI_UNCERTAIN];

    if (total && !paired) {
        cli_warn("--baseline has none of these kernels, by name and target");
        return CLI_BAD_INPUT;
    }
    if (paired < total)
        cli_warn("--baseline lacks %zu of %s, which are not compared", total - paired,
                 phrase_count((int64_t)total, "kernel").text);
    return findings_conclude(
        "--baseline", &(struct findings){outcomes[CLI_FAILED], outcomes[CLI_UNCERTAIN]}, paired);
}

enum cli_status listing_check_baseline(const struct listing *listing,
                                       const struct baseline *baseline, struct session *session,
                                       const struct occd_query *launch, unsigned flags)
{
    struct comparison comparison = {session, launch, flags};
    struct side *olds = cli_allocated(calloc(baseline->count + 1, sizeof *olds));
    struct side *nows = cli_allocated(calloc(listing->count + 1, sizeof *nows));
    size_t *older = cli_allocated(calloc(listing->count + 1, sizeof *older));
    size_t outcomes[CLI_UNCERTAIN + 1] = {0};

    for (size_t i = 0; i < baseline->count; i++)
        olds[i] = (struct side){baseline->kernels[i].kernel,
                                proto_or(launch->threads, baseline->kernels[i].threads)};
    rate_sides(&comparison, olds, baseline->count);
    for (size_t i = 0; i < listing->count; i++) {
        const struct occd_kernel *now = listing->rows[i].kernel;

        older[i] = find_older(baseline, olds, listing->device, now);
        if (older[i] < baseline->count)
            nows[i] = (struct side){
                now, proto_or(launch->threads, threads_for(now, olds[older[i]].rating))};
    }
    rate_sides(&comparison, nows, listing->count);
    for (size_t i = 0; i < listing->count; i++) {
        if (older[i] < baseline->count)
            outcomes[judge(&baseline->kernels[older[i]], olds[older[i]].rating,
                           &(struct listed){listing->rows[i].kernel, nows[i].rating})]++;
    }
    for (size_t i = 0; i < ARRAY_COUNT(void *, comparison.results); i++)
        occd_free(((void **)comparison.results.data)[i]);
    proto_buffer_free(&comparison.results);
    free(older);
    free(nows);
    free(olds);
    return conclude(outcomes, listing->count);
}
