/* From typed figures and builds to a query: occd_fill(), occd_fill_with(), occd_make_question(). */
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/api/results.h"
#include "client/inspect/query/query.h"
#include "client/lib/request.h"

struct filling {
    struct occd_source source;
    struct proto_device device;
    struct proto_query query;
    struct proto_notes notes, candidates;
    struct proto_error error;
};

struct stored_filled {
    struct occd_filled filled;
    struct proto_query query; /* for its texts */
};

static int read_source(struct filling *filling, const struct occd_source *given)
{
    const struct occd_source *source = &filling->source;

    if (inspect_widen(&filling->source, given, INSPECT_SIZE_UP_TO(occd_source, flags),
                      "OCCD_SOURCE_INIT", &filling->error) < 0)
        return -1;
    if (!source->build == !source->kernel)
        return proto_fail(&filling->error, PROTO_INVALID, "give either `build` or `kernel`");
    return inspect_check_flags(source->flags, &filling->error);
}

static int read_query(const struct occd_query *given, struct proto_query *query,
                      struct proto_error *error)
{
    return request_read_own(given, query, error) < 0 ? -1 : request_check_ranges(query, error);
}

static int fill_from_build(void *context)
{
    struct filling *filling = context;
    occd_build *build = filling->source.build;
    struct inspect_chooser chooser = {build->collection, build->pattern,
                                      filling->source.flags & OCCD_AS_SHOWN};

    build->searched = true;
    int chosen = inspect_choose_launch(&chooser, &filling->device, &filling->query, &filling->notes,
                                       &filling->candidates, &filling->error);
    if (chosen != 0)
        return chosen < 0 ? -1 : 0;
    return inspect_choose_kernel(&chooser, &filling->device, &filling->query, &filling->notes,
                                 &filling->candidates, &filling->error);
}

static int fill_from_kernel(struct filling *filling)
{
    const struct inspect_listed *listed = inspect_listed(filling->source.kernel);
    struct inspect_kernel kernel = listed->kernel;
    int loads = inspect_check_loading(listed, &filling->device, &filling->error);

    if (loads == 0)
        inspect_fill_unloadable(&kernel, &filling->device, &filling->query);
    if (loads <= 0)
        return loads;
    kernel.figures = inspect_figures_on(&kernel, filling->device.arch);
    inspect_note_kernel(&kernel, &filling->notes);
    if (kernel.from_row)
        inspect_fill_doubt(&filling->query,
                           "a listing does not hold all of a kernel's needs: give its build");
    return inspect_fill_query(&kernel, &filling->device, filling->source.flags & OCCD_AS_SHOWN,
                              &filling->query, &filling->notes, &filling->error);
}

static int fill_for_target(const char *target, struct filling *filling)
{
    if (inspect_device_of(target, &filling->device, &filling->error) < 0)
        return -1;
    return filling->source.build ? inspect_run_reading(fill_from_build, filling)
                                 : fill_from_kernel(filling);
}

/* Makes one figure and its upper end the range that covers another's too, in both queries. */
static void widen(int64_t *least, int64_t *most, int64_t *other_least, int64_t *other_most)
{
    if (!proto_given(*least) || !proto_given(*other_least))
        return;
    int64_t low = *least < *other_least ? *least : *other_least;
    int64_t high = inspect_max(proto_or(*most, *least), proto_or(*other_most, *other_least));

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

/* A query without a device is about every GPU that the caller sees, and each may load its own
 * image. */
static int fill_for_all(struct occd_device *const *gpus, struct filling *filling)
{
    const struct filling typed = *filling;

    if (fill_for_target(gpus[0]->target, filling) < 0)
        return -1;
    for (size_t i = 1; gpus[i]; i++) {
        if (strcmp(gpus[i]->target, gpus[0]->target) == 0)
            continue;
        struct filling other = typed;

        if (fill_for_target(gpus[i]->target, &other) == 0)
            cover(&filling->query, &other.query);
        else
            inspect_fill_doubt(&filling->query,
                               "give `device`, since this process also sees %s: %s", gpus[i]->arch,
                               other.error.message);
    }
    return 0;
}

/* Fills the filling's query from its source, for the device of that name. */
static int fill(occd_client *client, const char *name, struct filling *filling)
{
    struct occd_device *found = NULL, **visible = NULL;

    if (filling->source.device_target)
        return fill_for_target(filling->source.device_target, filling);
    int code = name ? OCCD_OK : occd_devices(client, OCCD_LIST_VISIBLE, &visible);
    /* Where no GPU is visible, this call says why. */
    if (code == OCCD_OK && (!visible || !visible[0]))
        code = occd_find_device(client, name, &found);
    int outcome = inspect_check_client(client, code, &filling->error);
    if (outcome == 0)
        outcome = found ? fill_for_target(found->target, filling) : fill_for_all(visible, filling);
    occd_free(found);
    occd_free((void *)visible);
    return outcome;
}

static struct stored_filled *store(struct filling *filling, const struct proto_query *query,
                                   const struct proto_notes *notes)
{
    struct stored_filled *stored = malloc(sizeof *stored + inspect_room_for_notes(notes));

    if (!stored) {
        proto_no_memory(&filling->error);
        return NULL;
    }
    char *room = (char *)(stored + 1);
    stored->query = *query;
    stored->filled.notes = inspect_put_notes(&room, notes, filling->source.flags);
    return stored;
}

/* To drop a figure for which an older program has no member could give a false `fits`. */
static void doubt_lost_figures(const struct proto_query *figures, const struct occd_query *subject,
                               struct proto_query *query)
{
    if (!request_holds(request_size(subject), figures))
        inspect_fill_doubt(query,
                           "the kernel has figures for which this program's occd.h has no room");
}

static int conclude(struct filling *filling, struct stored_filled *stored,
                    struct occd_filled **filled, struct occd_failure **failure)
{
    *filled = stored ? &stored->filled : NULL;
    return inspect_conclude(stored ? 0 : -1, &filling->error, &filling->candidates,
                            filling->source.flags, failure);
}

int occd_fill(occd_client *client, const struct occd_source *source, struct occd_query *query,
              struct occd_filled **filled, struct occd_failure **failure)
{
    struct filling filling = {.source = OCCD_SOURCE_INIT};
    struct stored_filled *stored = NULL;

    if (read_source(&filling, source) == 0 &&
        read_query(query, &filling.query, &filling.error) == 0 &&
        fill(client, query->device, &filling) == 0) {
        doubt_lost_figures(&filling.query, query, &filling.query);
        stored = store(&filling, &filling.query, &filling.notes);
    }
    if (stored)
        request_write(&stored->query, query);
    return conclude(&filling, stored, filled, failure);
}

/* Fills an entry of `with`. That has no place for a doubt or for notes, so the query takes them. */
static int fill_other(occd_client *client, const char *device, const struct occd_query *other,
                      struct filling *filling, struct proto_query *query, struct proto_notes *notes)
{
    struct proto_query *figures = &filling->query;

    if (read_query(other, figures, &filling->error) < 0 || fill(client, device, filling) < 0)
        return filling->error.code == PROTO_INVALID ? proto_fail_within(&filling->error, "with")
                                                    : -1;
    if (figures->cannot_load[0])
        return proto_fail(&filling->error, PROTO_INVALID, "`with`: %s", figures->cannot_load);
    if (figures->doubt[0])
        inspect_fill_doubt(query, "`with`: %s", figures->doubt);
    /* Intermediate code has no registers yet. One gives the most that could fit. */
    if (figures->doubt[0] && !proto_given(figures->kernel.vgprs))
        figures->kernel.regs = proto_or(figures->kernel.regs, 1);
    figures->doubt[0] = '\0';
    doubt_lost_figures(figures, other, query);
    for (const char *note = NULL; (note = proto_next_note(&filling->notes, note));)
        proto_notef(notes, "`with`: %s", note);
    return 0;
}

int occd_fill_with(occd_client *client, const struct occd_source *source, struct occd_query *query,
                   struct occd_query *other, struct occd_filled **filled,
                   struct occd_failure **failure)
{
    struct filling filling = {.source = OCCD_SOURCE_INIT};
    struct stored_filled *stored = NULL;
    struct proto_notes notes = {0};
    struct proto_query own;

    if (read_query(query, &own, &filling.error) == 0 && read_source(&filling, source) == 0 &&
        fill_other(client, query->device, other, &filling, &own, &notes) == 0)
        stored = store(&filling, &own, &notes);
    if (stored) {
        request_write(&filling.query, other);
        request_write(&stored->query, query);
    }
    return conclude(&filling, stored, filled, failure);
}

/* A question while it is made. `own` has its query, its notes and the cause of a failure. */
struct draft {
    struct occd_question_parts parts;
    const char *device;
    struct filling own;
    struct proto_query with[PROTO_MAX_WITH];
    size_t with_count;
};

struct stored_question {
    struct occd_question question;
    struct occd_query query, with[PROTO_MAX_WITH];
    struct proto_query texts;
};

static int read_parts(const struct occd_question_parts *given, struct draft *draft)
{
    const struct occd_question_parts *parts = &draft->parts;
    struct proto_query *query = &draft->own.query;
    struct proto_error *error = &draft->own.error;
    struct request typed;

    if (inspect_widen(&draft->parts, given, INSPECT_SIZE_UP_TO(occd_question_parts, flags),
                      "OCCD_QUESTION_PARTS_INIT", error) < 0 ||
        inspect_check_flags(parts->flags, error) < 0 ||
        request_read(parts->query, request_size(parts->query), &typed, error) < 0 ||
        request_check_ranges(&typed.query, error) < 0)
        return -1;
    *query = typed.query;
    query->with = (struct proto_list){0};
    draft->device = typed.device;
    if (parts->keeps_launch && !query->launch)
        query->launch = PROTO_PERSISTENT;
    if (!proto_given(parts->programs))
        return 0;
    if (proto_has_grid(query))
        return proto_fail(error, PROTO_INVALID, "give one of `programs` and `blocks`, not both");
    if (parts->programs < 1)
        return proto_fail(error, PROTO_INVALID, "`programs` must be at least 1");
    /* A source must see that the grid was typed, or a recording would give its own. */
    query->blocks = parts->programs;
    return 0;
}

static int take_source(const struct draft *draft, const struct occd_source *source,
                       struct filling *filling)
{
    int outcome = read_source(filling, source);

    if (draft->parts.device_target)
        filling->source.device_target = draft->parts.device_target;
    return outcome;
}

static int take_recorded_device(occd_client *client, struct draft *draft)
{
    const struct occd_source *source = &draft->own.source;
    const struct occd_launch_record *recorded = source->kernel ? source->kernel->recorded : NULL;
    const struct occd_recorded_gpu *gpu = recorded ? recorded->gpu : NULL;
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_failure *failure = NULL;
    int code = OCCD_OK;

    query.sms = draft->own.query.sms;
    if (source->build)
        code = occd_build_recorded_gpu(source->build, OCCD_MARK_KEYS, &gpu, &failure);
    if (code == OCCD_OK && (gpu || recorded))
        code = occd_recorded_device(client, gpu, OCCD_MARK_KEYS, &query, &failure);
    draft->device = query.device;
    draft->own.query.sms = query.sms;
    if (code != OCCD_OK)
        proto_fail(&draft->own.error, (enum proto_code)code, "%s",
                   failure ? failure->message : "out of memory");
    occd_free(failure);
    return code == OCCD_OK ? 0 : -1;
}

static int fill_own(occd_client *client, struct draft *draft)
{
    struct filling *own = &draft->own;

    if (take_source(draft, draft->parts.source, own) < 0 ||
        (!draft->device && !own->source.device_target && take_recorded_device(client, draft) < 0))
        return -1;
    return fill(client, draft->device, own);
}

/* Triton launches a cluster of num_ctas blocks for each program. */
static int count_programs_as_blocks(int64_t programs, struct filling *own)
{
    int64_t cluster = proto_or(own->query.kernel.cluster, 1);

    if (own->query.build.cluster_max > cluster)
        return proto_fail(&own->error, PROTO_INVALID,
                          "`programs` needs the blocks of one: give `cluster`");
    if (programs > PROTO_MAX_GRID / cluster)
        return proto_fail(&own->error, PROTO_INVALID, "`programs` is too large");
    own->query.blocks = programs * cluster;
    return 0;
}

static int add_other(occd_client *client, size_t index, struct draft *draft)
{
    const struct occd_query *typed = request_entry(draft->parts.query->with, index);
    const struct occd_source *source =
        draft->parts.with_sources ? draft->parts.with_sources[index] : NULL;
    struct filling other = {.source = OCCD_SOURCE_INIT}, *own = &draft->own;

    if (!source)
        return request_read_own(typed, &draft->with[draft->with_count++], &own->error);
    if (take_source(draft, source, &other) == 0 &&
        fill_other(client, draft->device, typed, &other, &own->query, &own->notes) == 0) {
        draft->with[draft->with_count++] = other.query;
        return 0;
    }
    if (!other.query.cannot_load[0]) {
        own->error = other.error;
        own->candidates = other.candidates;
        return -1;
    }
    if (!own->query.cannot_load[0])
        PROTO_SET_TEXT(own->query.cannot_load, other.error.message);
    return 0;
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

    if (!stored)
        return NULL;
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
    struct draft draft = {.parts = OCCD_QUESTION_PARTS_INIT, .own.source = OCCD_SOURCE_INIT};
    int outcome = read_parts(parts, &draft);

    *question = NULL;
    if (outcome == 0 && draft.parts.source)
        outcome = fill_own(client, &draft);
    if (outcome == 0 && proto_given(draft.parts.programs))
        outcome = count_programs_as_blocks(draft.parts.programs, &draft.own);
    for (size_t i = 0; outcome == 0 && i < draft.parts.query->with_count; i++)
        outcome = add_other(client, i, &draft);
    if (outcome == 0 && !(*question = store_question(&draft)))
        outcome = proto_no_memory(&draft.own.error);
    return inspect_conclude(outcome, &draft.own.error, &draft.own.candidates, draft.parts.flags,
                            failure);
}
