#include "client/cli/audit/judge.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>

#include "client/cli/audit/findings.h"
#include "client/cli/audit/gpus.h"
#include "client/cli/audit/question.h"
#include "client/cli/inspect/rate.h"
#include "client/cli/progress.h"

#define LARGEST_BLOCK 1024

/* What the files hold for the GPUs of one target. */
struct view {
    char target[PROTO_TARGET_SIZE];
    struct occd_listing *launches, *kernels;
    /* Of struct audit_case: the kernels that wait, or may, and that no recording launched. */
    struct proto_buffer candidates;
};

/* Most of a library's kernels make the same few queries. */
struct known_room {
    struct audit_room room;
    size_t size;
    char query[];
};

struct judge {
    struct audit *audit;
    struct progress progress;
    size_t launch_count; /* the first subjects are the launches, in the order of each listing */
    void *by_name;       /* a subject for each symbol */
    void *rooms;         /* of the GPU in hand */
    struct proto_buffer encoded;
    const struct occd_listing *everywhere; /* the kernels of every target, once they are needed */
    bool matched[AUDIT_MOST_GLOBS];
    bool answered;
    struct proto_error refusal;
};

static struct audit_subject *subject_at(const struct audit *audit, size_t index)
{
    return ((struct audit_subject **)audit->subjects.data)[index];
}

static bool matches(const struct occd_kernel *kernel, const char *glob)
{
    int result = occd_kernel_matches(kernel, glob);

    if (result < 0)
        cli_allocated(NULL);
    return result;
}

static struct audit_subject *add_subject(struct audit *audit, const struct occd_kernel *kernel)
{
    struct audit_subject *subject = cli_allocated(calloc(1, sizeof *subject));

    subject->kernel = kernel;
    subject->finding = AUDIT_NO_WAIT;
    subject->left_out = !matches(kernel, audit->only);
    audit_append(&audit->subjects, (void *)&subject, sizeof(void *));
    return subject;
}

static int compare_symbols(const void *one, const void *other)
{
    return strcmp(((const struct audit_subject *)one)->kernel->name,
                  ((const struct audit_subject *)other)->kernel->name);
}

static struct audit_subject *find_subject(struct judge *judge, const struct occd_kernel *kernel)
{
    void **node =
        (void **)tfind(&(struct audit_subject){.kernel = kernel}, &judge->by_name, compare_symbols);

    return node ? *node : NULL;
}

static struct audit_subject *subject_named(struct judge *judge, const struct occd_kernel *kernel)
{
    struct audit_subject *subject = find_subject(judge, kernel);

    if (!subject) {
        subject = add_subject(judge->audit, kernel);
        cli_allocated(tsearch(subject, &judge->by_name, compare_symbols));
    }
    return subject;
}

static enum audit_need need_of(struct judge *judge, const struct occd_kernel *kernel,
                               enum occd_waits waits)
{
    const struct audit *audit = judge->audit;
    bool persistent = false;

    for (size_t i = 0; i < audit->glob_count; i++) {
        if (matches(kernel, audit->globs[i]))
            persistent = judge->matched[i] = true;
    }
    return kernel->cooperative             ? AUDIT_COOPERATIVE
           : waits == OCCD_WAITS_GRID_SYNC ? AUDIT_GRID_SYNC
           : persistent                    ? AUDIT_PERSISTENT
           : waits == OCCD_WAITS_POLLS     ? AUDIT_POLLS
           : waits == OCCD_WAITS_UNKNOWN   ? AUDIT_MAY_WAIT
                                           : AUDIT_NEEDS_NOTHING;
}

static struct audit_case case_of(struct judge *judge, struct audit_subject *subject,
                                 const struct occd_kernel *kernel, const struct audit_gpu *gpu)
{
    enum occd_waits waits = kernel->waits ? kernel->waits : subject->waits;

    return (struct audit_case){.subject = subject,
                               .kernel = kernel,
                               .gpu = gpu,
                               .waits = waits,
                               .need = need_of(judge, kernel, waits),
                               .threads = PROTO_UNSET};
}

static struct occd_listing *list(struct judge *judge, enum occd_rows rows, const char *target)
{
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *listing;
    struct occd_failure *failure;

    search.device_target = target;
    search.rows = rows;
    search.variants = rows == OCCD_ROWS_KERNELS;
    search.progress = progress_show;
    search.context = &judge->progress;
    judge->progress.label = "reading kernels";
    if (occd_list_kernels(judge->audit->options.build, &search, &listing, &failure) != OCCD_OK)
        cli_die_of_failure(failure);
    /* To leave a file out could hide the one kernel that hangs. */
    if (listing->failures[0])
        cli_die(CLI_BAD_INPUT, "%s", listing->failures[0]);
    /* Later listings would repeat them with other counts. */
    if (rows == OCCD_ROWS_KERNELS && !judge->audit->notes.count) {
        for (const char *const *note = listing->notes; *note; note++)
            proto_note(&judge->audit->notes, *note);
    }
    audit_append(&judge->audit->listings, (void *)&listing, sizeof(void *));
    return listing;
}

/* A grid that fits in the largest blocks fits in any. */
static void choose_threads(struct judge *judge, const struct audit_gpu *gpu,
                           struct proto_buffer *candidates)
{
    size_t count = ARRAY_COUNT(struct audit_case, *candidates), at = 0;
    const struct occd_kernel **kernels =
        (const struct occd_kernel **)cli_allocated(calloc(count + 1, sizeof(void *)));
    struct occd_query launch = OCCD_QUERY_INIT;

    launch.device = gpu->name;
    ARRAY_EACH (struct audit_case, candidate, *candidates)
        kernels[at++] = candidate->kernel;
    struct occd_rating **ratings =
        rate_kernels(&judge->audit->session, kernels, count, &launch, OCCD_AS_SHOWN);
    at = 0;
    ARRAY_EACH (struct audit_case, candidate, *candidates) {
        const struct occd_kernel *kernel = candidate->kernel;
        int64_t bound = proto_or(kernel->required_threads, kernel->max_threads);

        candidate->threads = proto_or(ratings[at++]->threads, proto_or(bound, LARGEST_BLOCK));
    }
    occd_free((void *)ratings);
    free((void *)kernels);
}

/* The driver compiles PTX as it loads it, but the machine code for other GPUs shows its waits. */
static void learn_waits_of_ptx(struct judge *judge, const struct occd_listing *kernels)
{
    bool has_ptx = false;

    for (size_t i = 0; i < kernels->count; i++) {
        subject_named(judge, kernels->kernels[i]);
        has_ptx |= kernels->kernels[i]->regs == OCCD_UNSET;
    }
    if (has_ptx && !judge->everywhere)
        judge->everywhere = list(judge, OCCD_ROWS_KERNELS, NULL);
    for (size_t i = 0; has_ptx && i < judge->everywhere->count; i++) {
        const struct occd_kernel *kernel = judge->everywhere->kernels[i];
        struct audit_subject *subject = find_subject(judge, kernel);

        if (subject && kernel->waits > subject->waits)
            subject->waits = kernel->waits;
    }
}

/* A launch speaks for its kernel, unless it has no shape. */
static void claim_symbols(struct judge *judge, const struct occd_listing *launches)
{
    for (size_t i = 0; i < launches->count; i++) {
        struct audit_subject *subject = subject_at(judge->audit, i);
        const struct occd_launch_record *recorded = launches->kernels[i]->recorded;

        if (!recorded->joined)
            continue;
        subject->kernel = launches->kernels[i];
        subject->left_out &= !matches(subject->kernel, judge->audit->only);
        if (proto_given(proto_or(recorded->threads, judge->audit->options.query.threads)))
            cli_allocated(tsearch(subject, &judge->by_name, compare_symbols));
    }
}

static void find_candidates(struct judge *judge, const struct audit_gpu *gpu, struct view *view)
{
    const struct occd_query *typed = &judge->audit->options.query;

    claim_symbols(judge, view->launches);
    learn_waits_of_ptx(judge, view->kernels);
    for (size_t i = 0; i < view->kernels->count; i++) {
        const struct occd_kernel *kernel = view->kernels->kernels[i];
        struct audit_case candidate = case_of(judge, subject_named(judge, kernel), kernel, gpu);

        if (candidate.subject->left_out || candidate.subject->kernel->recorded ||
            candidate.need == AUDIT_NEEDS_NOTHING)
            continue;
        if (candidate.need < AUDIT_MAY_WAIT || proto_given(typed->blocks) ||
            proto_given(typed->grid_per_sm) || proto_given(judge->audit->options.programs))
            audit_append(&view->candidates, &candidate, sizeof candidate);
        else if (candidate.subject->finding > AUDIT_UNKNOWN)
            candidate.subject->finding = AUDIT_UNKNOWN;
    }
    if (view->candidates.length && !proto_given(typed->threads))
        choose_threads(judge, gpu, &view->candidates);
}

static const char *target_of(const struct audit_gpu *gpu)
{
    return gpu->device.target[0] ? gpu->device.target : gpu->device.arch;
}

static const struct view *view_for(struct judge *judge, const struct audit_gpu *gpu,
                                   struct proto_buffer *views)
{
    struct view view = {0};

    ARRAY_EACH (struct view, known, *views) {
        if (strcmp(known->target, target_of(gpu)) == 0)
            return known;
    }
    PROTO_SET_TEXT(view.target, target_of(gpu));
    view.launches = list(judge, OCCD_ROWS_LAUNCHES, view.target);
    view.kernels = list(judge, OCCD_ROWS_KERNELS, view.target);
    assert(view.launches->count == judge->launch_count);
    find_candidates(judge, gpu, &view);
    return audit_append(views, &view, sizeof view);
}

static int compare_queries(const void *left, const void *right)
{
    const struct known_room *one = left, *other = right;

    return one->size != other->size ? (one->size < other->size ? -1 : 1)
                                    : memcmp(one->query, other->query, one->size);
}

/* A GPU that refuses the query, as one with fewer SMs than the margin does, has no room. */
static struct audit_room ask_for_room(struct judge *judge, struct audit_question *question)
{
    struct proto_answer answer;
    int64_t blocks = question->posed.query.blocks;

    judge->encoded.length = 0;
    proto_encode(&proto_query_message, &question->posed.query, &judge->encoded);
    struct known_room *fresh =
        cli_allocated(judge->encoded.state ? NULL : malloc(sizeof *fresh + judge->encoded.length));
    fresh->size = judge->encoded.length;
    memcpy(fresh->query, judge->encoded.data, fresh->size);
    struct known_room *known =
        *(struct known_room **)cli_allocated(tsearch(fresh, &judge->rooms, compare_queries));

    if (known != fresh) {
        free(fresh);
    } else if (audit_ask(judge->audit, question, &answer)) {
        judge->answered = true;
        known->room = (struct audit_room){proto_or(answer.blocks, blocks), answer.capacity,
                                          answer.capacity_max, answer.capacity};
    } else {
        judge->refusal = question->refusal;
        known->room = (struct audit_room){.blocks = blocks};
    }
    return known->room;
}

/* Returns false if the GPU cannot load the kernel. */
static bool measure(struct judge *judge, struct audit_case *item, bool as_recorded)
{
    struct audit_question question;
    const struct proto_query *query = &question.posed.query;

    if (!audit_pose(judge->audit, item, as_recorded, &question)) {
        judge->refusal = question.refusal;
        item->room = (struct audit_room){.blocks = judge->audit->options.query.blocks};
        return true;
    }
    item->threads = query->kernel.threads;
    if (!proto_given(item->threads)) {
        item->room = (struct audit_room){.blocks = query->blocks, .capacity_max = PROTO_UNSET};
        return true;
    }
    item->room = ask_for_room(judge, &question);
    if (item->need < AUDIT_MAY_WAIT && audit_crowd(judge->audit, item, &question))
        item->room.crowded = ask_for_room(judge, &question).capacity;
    return !query->cannot_load[0];
}

static void forget_rooms(struct judge *judge)
{
    tdestroy(judge->rooms, free);
    judge->rooms = NULL;
}

static void judge_case(struct judge *judge, struct audit_case item, const struct audit_gpu *gpu)
{
    struct audit_subject *subject = item.subject;

    if (subject->left_out || item.need == AUDIT_NEEDS_NOTHING)
        return;
    item.gpu = gpu;
    /* Nobody expects a build to load on the whole catalog. */
    bool counts = measure(judge, &item, false) || !judge->audit->catalog;
    item.finding = counts ? audit_finding_of(&item) : AUDIT_UNLOADABLE;
    subject->judged += counts ? gpu->copies : 0;
    if (item.finding < subject->finding)
        subject->finding = item.finding;
    if (item.finding <= AUDIT_FINISHED)
        audit_append(&subject->cases, &item, sizeof item);
}

static void judge_on(struct judge *judge, const struct audit_gpu *gpu, const struct view *view,
                     const struct audit_gpu *only_from)
{
    struct audit *audit = judge->audit;

    for (size_t i = 0; i < judge->launch_count; i++) {
        const struct occd_kernel *launch = view->launches->kernels[i];

        if (!only_from || subject_at(audit, i)->home == only_from)
            judge_case(judge, case_of(judge, subject_at(audit, i), launch, gpu), gpu);
    }
    ARRAY_EACH (struct audit_case, candidate, view->candidates)
        judge_case(judge, *candidate, gpu);
    bool unloadable = view->kernels->absence == OCCD_ABSENT_CANNOT_LOAD ||
                      view->kernels->absence == OCCD_ABSENT_INTERMEDIATE;

    audit->unloadable += unloadable;
    audit->loads_nowhere &= view->kernels->absence == OCCD_ABSENT_CANNOT_LOAD;
    audit->has_builds |= unloadable || view->kernels->count;
    audit->why_absent = view->kernels;
    forget_rooms(judge);
}

/* Makes a subject of each launch, and finds the room that it had where it was recorded. */
static void read_launches(struct judge *judge)
{
    struct audit *audit = judge->audit;
    const struct occd_listing *launches = list(judge, OCCD_ROWS_LAUNCHES, NULL);
    struct audit_gpu home;

    judge->launch_count = launches->count;
    for (size_t i = 0; i < launches->count; i++) {
        const struct occd_recorded_gpu *gpu = launches->kernels[i]->recorded->gpu;
        bool known = false;

        add_subject(audit, launches->kernels[i])->waits = launches->kernels[i]->waits;
        ARRAY_EACH (struct audit_gpu, other, audit->homes)
            known |= other->recorded == gpu;
        if (!known && audit_find_home(audit, gpu, &home))
            audit_append(&audit->homes, &home, sizeof home);
    }
    ARRAY_EACH (struct audit_gpu, gpu, audit->homes) {
        for (size_t i = 0; i < launches->count; i++) {
            struct audit_subject *subject = subject_at(audit, i);

            if (subject->kernel->recorded->gpu != gpu->recorded)
                continue;
            struct audit_case item = case_of(judge, subject, subject->kernel, gpu);
            measure(judge, &item, true);
            subject->home = gpu;
            subject->at_home = item.room;
        }
        forget_rooms(judge);
    }
    claim_symbols(judge, launches);
    judge->answered = false;
    judge->refusal.code = PROTO_OK;
}

static void choose_gpus(struct judge *judge)
{
    struct audit *audit = judge->audit;

    if (judge->launch_count == 0) {
        audit_add_named_gpu(audit);
        return;
    }
    for (size_t i = 0; i < judge->launch_count; i++) {
        if (!subject_at(audit, i)->home &&
            (!subject_at(audit, i)->left_out || !audit->homes.length))
            cli_die(CLI_BAD_INPUT, "%s does not say which GPU made it: give --device",
                    subject_at(audit, i)->kernel->file);
    }
    audit->judged_at_home = true;
    audit_append(&audit->gpus, audit->homes.data, audit->homes.length);
}

static void leave_in_place(void *subject)
{
    (void)subject;
}

void audit_judge(struct audit *audit)
{
    struct judge judge = {.audit = audit, .progress = progress_begin("")};
    struct proto_buffer views = {0};
    size_t done = 0;

    read_launches(&judge);
    audit->loads_nowhere = true;
    if (!audit->gpus.length)
        choose_gpus(&judge);
    ARRAY_EACH (struct audit_gpu, gpu, audit->gpus) {
        const struct view *view = view_for(&judge, gpu, &views);

        judge_on(&judge, gpu, view,
                 audit->judged_at_home ? (struct audit_gpu *)audit->homes.data + done : NULL);
        judge.progress.label = "judging on each GPU";
        progress_show(&judge.progress, ++done, ARRAY_COUNT(struct audit_gpu, audit->gpus));
    }
    terminal_end_progress();
    if (judge.refusal.code && !judge.answered)
        cli_die_of(&judge.refusal);
    for (size_t i = 0; i < audit->glob_count && audit->subjects.length; i++) {
        if (!judge.matched[i])
            cli_die(CLI_BAD_INPUT, "--persistent '%s' matches no kernel", audit->globs[i]);
    }
    ARRAY_EACH (struct view, view, views)
        proto_buffer_free(&view->candidates);
    proto_buffer_free(&views);
    proto_buffer_free(&judge.encoded);
    tdestroy(judge.by_name, leave_in_place);
    audit_rank(audit);
}

void audit_free(struct audit *audit)
{
    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        proto_buffer_free(&(*subject)->cases);
        free(*subject);
    }
    ARRAY_EACH (struct occd_listing *, listing, audit->listings)
        occd_free(*listing);
    proto_buffer_free(&audit->subjects);
    proto_buffer_free(&audit->listings);
    proto_buffer_free(&audit->gpus);
    proto_buffer_free(&audit->homes);
    free((void *)audit->inputs);
    free(audit->only);
    query_options_free(&audit->options);
}
