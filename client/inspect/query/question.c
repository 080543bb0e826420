/* From typed figures and builds to a query: occd_fill(), occd_fill_with(), occd_make_question(). */
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/lib/request.h"

static void read_source(struct inspect_filling *filling, const struct occd_source *given)
{
    struct occd_source *source = &filling->source;
    struct call *call = filling->call;

    *source = (struct occd_source)OCCD_SOURCE_INIT;
    call_check(call, inspect_widen(source, given, INSPECT_SIZE_UP_TO(occd_source, flags),
                                   "OCCD_SOURCE_INIT", &call->error));
    call_set_flags(call, source->flags);
    if (!source->build == !source->kernel)
        call_fail(call, PROTO_INVALID, "give either `build` or `kernel`");
}

void inspect_read_query(struct call *call, const struct occd_query *given,
                        struct proto_query *query)
{
    call_check(call, request_read_own(given, query, &call->error));
    call_check(call, request_check_ranges(query, &call->error));
}

static void fill_from_build(void *filling)
{
    inspect_choose(filling);
}

static void fill_for_device(void *context)
{
    struct inspect_filling *filling = context;
    struct call *call = filling->call;

    if (filling->source.build) {
        call_read(call, fill_from_build, filling);
        return;
    }
    const struct inspect_listed *listed = inspect_listed(filling->source.kernel);
    struct inspect_kernel kernel = listed->kernel;
    if (!call_check(call, inspect_check_loading(listed, &filling->device, &call->error))) {
        inspect_fill_unloadable(&kernel, &filling->device, &filling->query);
        return;
    }
    kernel.figures = inspect_figures_on(&kernel, filling->device.arch);
    inspect_note_kernel(&kernel, &filling->notes);
    if (kernel.from_row)
        inspect_fill_doubt(&filling->query,
                           "a listing does not hold all of a kernel's needs: give its build");
    call_check(call,
               inspect_fill_query(&kernel, &filling->device, filling->source.flags & OCCD_AS_SHOWN,
                                  &filling->query, &filling->notes, &call->error));
}

/* Makes one figure and its upper end the range that covers another's too, in both queries. */
static void widen(int64_t *least, int64_t *most, int64_t *other_least, int64_t *other_most)
{
    if (!proto_given(*least) || !proto_given(*other_least))
        return;
    int64_t low = *least < *other_least ? *least : *other_least;
    int64_t high = most_of(proto_or(*most, *least), proto_or(*other_most, *other_least));

    *least = *other_least = low;
    *most = *other_most = high > low ? high : PROTO_UNSET;
}

/* Makes `query` hold for the GPU of `other` too. What no range can express becomes a doubt. */
static void cover(struct proto_query *query, struct proto_query *other)
{
    bool differs = !query->cannot_load[0] != !other->cannot_load[0];

    if (query->cannot_load[0])
        *query = *other;
#define WIDEN(key)                                                                                 \
    widen(&query->kernel.key, &query->build.key##_max, &other->kernel.key, &other->build.key##_max)
    WIDEN(regs);
    WIDEN(smem);
    WIDEN(static_smem);
    WIDEN(barriers);
    other->build.spills = query->build.spills;
    if (other->doubt[0])
        inspect_fill_doubt(query, "%s", other->doubt);
    if (differs || !proto_same_kernel(&query->kernel, &other->kernel) ||
        memcmp(&query->build, &other->build, sizeof query->build) != 0 ||
        query->blocks != other->blocks || query->launch != other->launch ||
        query->max_threads != other->max_threads ||
        query->required_threads != other->required_threads)
        inspect_fill_doubt(query, "the GPUs that this process sees differ in what they would load "
                                  "of the kernel: give `device`");
}

/* A query without a device is about every GPU that the caller sees, and each loads its own image.
 */
static void fill_for_all(struct occd_device *const *gpus, struct inspect_filling *filling)
{
    const struct inspect_filling typed = *filling;
    struct call *call = filling->call;

    filling->device = call_device_of(call, gpus[0]->target);
    fill_for_device(filling);
    for (size_t i = 1; gpus[i]; i++) {
        if (strcmp(gpus[i]->target, gpus[0]->target) == 0)
            continue;
        struct inspect_filling other = typed;

        other.device = call_device_of(call, gpus[i]->target);
        if (call_try(call, fill_for_device, &other))
            cover(&filling->query, &other.query);
        else
            inspect_fill_doubt(&filling->query,
                               "give `device`, since this process also sees %s: %s", gpus[i]->arch,
                               call->error.message);
        call->candidates = (struct proto_notes){0};
    }
}

/* Fills the filling's query from its source, for the device of that name. */
static void fill(struct inspect_filling *filling, const char *name)
{
    const char *target = filling->source.device_target;
    struct call *call = filling->call;
    struct occd_device **visible = target || name ? NULL : call_devices(call, OCCD_LIST_VISIBLE);

    if (visible && visible[0]) {
        fill_for_all(visible, filling);
        return;
    }
    /* Where no GPU is visible, the search for one says why. */
    filling->device = call_device_of(call, target ? target : call_find_device(call, name)->target);
    fill_for_device(filling);
}

/* To drop a figure for which an older program has no member could give a false `fits`. */
static void doubt_lost_figures(const struct proto_query *figures, const struct occd_query *subject,
                               struct proto_query *query)
{
    if (!request_holds(request_size(subject), figures))
        inspect_fill_doubt(query,
                           "the kernel has figures for which this program's occd.h has no room");
}

/* Writes the filling's query over the caller's, which then borrows its texts from the result. */
static struct occd_filled *store_filled(const struct inspect_filling *filling,
                                        struct occd_query *query)
{
    struct {
        struct occd_filled filled;
        struct proto_query query;
    } *stored =
        call_need(filling->call, malloc(sizeof *stored + inspect_room_for_notes(&filling->notes)));
    char *room = (char *)(stored + 1);

    stored->query = filling->query;
    stored->filled.notes = inspect_put_notes(&room, &filling->notes, filling->call->flags);
    request_write(&stored->query, query);
    return &stored->filled;
}

int occd_fill(occd_client *client, const struct occd_source *source, struct occd_query *query,
              struct occd_filled **filled, struct occd_failure **failure)
{
    struct call call = {.client = client};
    struct inspect_filling filling = {.call = &call};

    *filled = NULL;
    if (CALL_BEGINS(&call)) {
        read_source(&filling, source);
        inspect_read_query(&call, query, &filling.query);
        fill(&filling, query->device);
        doubt_lost_figures(&filling.query, query, &filling.query);
        *filled = store_filled(&filling, query);
    }
    return call_end(&call, failure);
}

/* An entry of `with`. */
struct other {
    struct inspect_filling filling;
    const struct occd_query *typed;
    const char *device;
};

static void fill_entry(void *context)
{
    struct other *other = context;

    inspect_read_query(other->filling.call, other->typed, &other->filling.query);
    fill(&other->filling, other->device);
}

/*
 * An entry has no place for a doubt or for notes, so `own` takes them. Returns false, with the
 * call's error set, if the device cannot load that kernel.
 */
static bool fill_other(struct other *other, struct inspect_filling *own)
{
    struct proto_query *figures = &other->filling.query;
    struct call *call = own->call;

    if (!call_try(call, fill_entry, other))
        call_check(call, call->error.code == PROTO_INVALID ? proto_fail_within(&call->error, "with")
                                                           : -1);
    if (figures->cannot_load[0]) {
        proto_fail(&call->error, PROTO_INVALID, "`with`: %s", figures->cannot_load);
        return false;
    }
    if (figures->doubt[0])
        inspect_fill_doubt(&own->query, "`with`: %s", figures->doubt);
    /* Intermediate code has no registers yet. One gives the most that could fit. */
    if (figures->doubt[0] && !proto_given(figures->kernel.vgprs))
        figures->kernel.regs = proto_or(figures->kernel.regs, 1);
    figures->doubt[0] = '\0';
    doubt_lost_figures(figures, other->typed, &own->query);
    for (const char *note = NULL; (note = proto_next_note(&other->filling.notes, note));)
        proto_notef(&own->notes, "`with`: %s", note);
    return true;
}

int occd_fill_with(occd_client *client, const struct occd_source *source, struct occd_query *query,
                   struct occd_query *other, struct occd_filled **filled,
                   struct occd_failure **failure)
{
    struct call call = {.client = client};
    struct inspect_filling own = {.call = &call};
    struct other entry = {.filling.call = &call, .typed = other};

    *filled = NULL;
    if (CALL_BEGINS(&call)) {
        inspect_read_query(&call, query, &own.query);
        read_source(&entry.filling, source);
        entry.device = query->device;
        call_check(&call, fill_other(&entry, &own) ? 0 : -1);
        *filled = store_filled(&own, query);
        request_write(&entry.filling.query, other);
    }
    return call_end(&call, failure);
}

/* A question while it is made. */
struct draft {
    struct occd_question_parts parts;
    const char *device;
    struct inspect_filling own;
    struct proto_query with[PROTO_MAX_WITH];
    size_t with_count;
};

struct stored_question {
    struct occd_question question;
    struct occd_query query, with[PROTO_MAX_WITH];
    struct proto_query texts;
};

static void read_parts(const struct occd_question_parts *given, struct draft *draft)
{
    const struct occd_question_parts *parts = &draft->parts;
    struct proto_query *query = &draft->own.query;
    struct call *call = draft->own.call;
    struct request typed;

    call_check(call,
               inspect_widen(&draft->parts, given, INSPECT_SIZE_UP_TO(occd_question_parts, flags),
                             "OCCD_QUESTION_PARTS_INIT", &call->error));
    call_set_flags(call, parts->flags);
    call_check(call, request_read(parts->query, request_size(parts->query), &typed, &call->error));
    call_check(call, request_check_ranges(&typed.query, &call->error));
    *query = typed.query;
    query->with = (struct proto_list){0};
    draft->device = typed.device;
    if (parts->keeps_launch && !query->launch)
        query->launch = PROTO_PERSISTENT;
    if (!proto_given(parts->programs))
        return;
    if (proto_has_grid(query))
        call_fail(call, PROTO_INVALID, "give one of `programs` and `blocks`, not both");
    if (parts->programs < 1)
        call_fail(call, PROTO_INVALID, "`programs` must be at least 1");
    /* A source must see that the grid was typed, or a recording would give its own. */
    query->blocks = parts->programs;
}

static void take_source(const struct draft *draft, const struct occd_source *source,
                        struct inspect_filling *filling)
{
    read_source(filling, source);
    if (draft->parts.device_target)
        filling->source.device_target = draft->parts.device_target;
}

static void fill_own(struct draft *draft)
{
    const struct occd_source *source = &draft->own.source;
    struct call *call = draft->own.call;

    take_source(draft, draft->parts.source, &draft->own);
    if (!draft->device && !source->device_target) {
        const struct occd_launch_record *recorded =
            source->kernel ? source->kernel->recorded : NULL;
        const struct occd_recorded_gpu *gpu = recorded ? recorded->gpu : NULL;
        struct occd_query query = OCCD_QUERY_INIT;

        query.sms = draft->own.query.sms;
        if (source->build)
            call_check_code(
                call, occd_build_recorded_gpu(source->build, OCCD_MARK_KEYS, &gpu, &call->inner));
        if (gpu || recorded)
            call_check_code(call, occd_recorded_device(call->client, gpu, OCCD_MARK_KEYS, &query,
                                                       &call->inner));
        draft->device = query.device;
        draft->own.query.sms = query.sms;
    }
    fill(&draft->own, draft->device);
}

/* Triton launches a cluster of num_ctas blocks for each program. */
static void count_programs_as_blocks(int64_t programs, struct inspect_filling *own)
{
    int64_t cluster = proto_or(own->query.kernel.cluster, 1);

    if (own->query.build.cluster_max > cluster)
        call_fail(own->call, PROTO_INVALID, "`programs` needs the blocks of one: give `cluster`");
    if (programs > PROTO_MAX_GRID / cluster)
        call_fail(own->call, PROTO_INVALID, "`programs` is too large");
    own->query.blocks = programs * cluster;
}

static void add_other(size_t index, struct draft *draft)
{
    const struct occd_source *source =
        draft->parts.with_sources ? draft->parts.with_sources[index] : NULL;
    struct call *call = draft->own.call;
    struct other other = {
        {.call = call}, request_entry(draft->parts.query->with, index), draft->device};

    if (source)
        take_source(draft, source, &other.filling);
    else
        inspect_read_query(call, other.typed, &other.filling.query);
    if (!source || fill_other(&other, &draft->own))
        draft->with[draft->with_count++] = other.filling.query;
    else if (!draft->own.query.cannot_load[0])
        PROTO_SET_TEXT(draft->own.query.cannot_load, call->error.message);
}

/* Writes a struct of the caller's size, which is also the stride of an array of them. */
static void publish(const struct proto_query *from, size_t size, void *to)
{
    struct occd_query whole = OCCD_QUERY_INIT;

    whole.size = size;
    request_write(from, &whole);
    memcpy(to, &whole, size);
}

static struct occd_question *store_question(struct draft *draft)
{
    const struct occd_query *typed = draft->parts.query;
    const char *device = draft->device;
    struct stored_question *stored =
        calloc(1, sizeof *stored + inspect_room_for_notes(&draft->own.notes) +
                      inspect_room_for_text(device ? device : ""));

    call_need(draft->own.call, stored);
    char *room = (char *)(stored + 1);
    doubt_lost_figures(&draft->own.query, typed, &draft->own.query);
    stored->texts = draft->own.query;
    publish(&stored->texts, typed->size, &stored->query);
    for (size_t i = 0; i < draft->with_count; i++)
        publish(&draft->with[i], typed->with->size, (char *)stored->with + i * typed->with->size);
    stored->query.with = stored->with;
    stored->query.with_count = draft->with_count;
    stored->query.device = device ? inspect_put_text(&room, device, OCCD_MARK_KEYS) : NULL;
    stored->question = (struct occd_question){
        &stored->query, inspect_put_notes(&room, &draft->own.notes, draft->parts.flags)};
    return &stored->question;
}

int occd_make_question(occd_client *client, const struct occd_question_parts *parts,
                       struct occd_question **question, struct occd_failure **failure)
{
    struct call call = {.client = client};
    struct draft draft = {.parts = OCCD_QUESTION_PARTS_INIT, .own.call = &call};

    *question = NULL;
    if (CALL_BEGINS(&call)) {
        read_parts(parts, &draft);
        if (draft.parts.source)
            fill_own(&draft);
        if (proto_given(draft.parts.programs))
            count_programs_as_blocks(draft.parts.programs, &draft.own);
        for (size_t i = 0; i < draft.parts.query->with_count; i++)
            add_other(i, &draft);
        *question = store_question(&draft);
    }
    /* The sources have left their flags in the call. */
    call.flags = draft.parts.flags;
    return call_end(&call, failure);
}
