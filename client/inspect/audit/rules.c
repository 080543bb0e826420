/* The rules of docs/hangs.md, which turn the answers about a launch on a GPU into a finding. */
#include "client/inspect/audit/audit.h"

static bool ran_in_waves(const struct audit_variant *variant)
{
    const struct audit_subject *subject = variant->subject;

    return variant->is_as_recorded && variant->kernel->recorded->finished && subject->home &&
           variant->need > NEED_PERSISTENT && subject->at_home.capacity_max > 0 &&
           variant->blocks > subject->at_home.capacity_max;
}

static bool needs_residency(const struct audit_variant *variant)
{
    return audit_needs_whole_grid(variant->need) && !variant->is_accepted && !ran_in_waves(variant);
}

/* A launch on one stream of one GPU. */
struct on_stream {
    struct occd_stream stream;
    const struct audit_variant *variant;
};

/* Launches of one stream run one after another, so each stream's largest stands for it. */
static void keep_largest(struct audit *audit, struct set *streams, struct occd_stream stream,
                         const struct audit_variant *variant)
{
    struct on_stream *kept =
        call_need(audit->call, set_add(streams, &(struct on_stream){stream, variant}));

    if (audit_blocks_of(variant) > audit_blocks_of(kept->variant))
        kept->variant = variant;
}

static bool is_on_another_stream(const struct occd_launch_record *record, struct occd_stream other)
{
    for (size_t i = 0; i < record->stream_count; i++) {
        if (record->streams[i].gpu == other.gpu && record->streams[i].stream != other.stream)
            return true;
    }
    return false;
}

struct launch_variant {
    const struct occd_kernel *kernel;
    const struct audit_variant *variant;
};

/*
 * The launches that may take the most room from this one: those that overlapped it and may wait,
 * or the largest that waits on another stream of its GPU.
 */
static void find_rivals(struct audit *audit, const struct audit_variant *variant,
                        const struct set *by_kernel, const struct set *waiting, struct set *rivals)
{
    const struct occd_launch_record *record = variant->kernel->recorded;
    const struct audit_variant *largest = NULL;
    int64_t overlapping = 0;

    for (const struct occd_kernel *const *each = record->overlaps; *each; each++) {
        const struct audit_variant *other =
            ((struct launch_variant *)set_find(by_kernel, (const void *)each))->variant;
        const struct occd_launch_record *its = other->kernel->recorded;
        /* Each GPU's rank numbers its streams alike, so the number alone tells them apart. */
        struct occd_stream stream = {
            0, its->stream_count ? its->streams[its->stream_count - 1].stream : 0};

        if (other->need != NEED_NONE && !other->is_accepted)
            keep_largest(audit, rivals, stream, other);
    }
    ARRAY_EACH (struct on_stream, rival, rivals->items)
        overlapping += audit_blocks_of(rival->variant);
    ARRAY_EACH (struct on_stream, other, waiting->items) {
        if (audit_blocks_of(other->variant) > (largest ? audit_blocks_of(largest) : overlapping) &&
            is_on_another_stream(record, other->stream))
            largest = other->variant;
    }
    if (largest) {
        set_free(rivals);
        keep_largest(audit, rivals, (struct occd_stream){0}, largest);
    }
}

void audit_find_rivals(struct audit *audit, const struct proto_buffer *variants)
{
    struct set *by_kernel = call_new_set(audit->call, SET_OF(struct launch_variant, variant));
    struct set *waiting = call_new_set(audit->call, SET_OF(struct on_stream, variant));
    struct set *rivals = call_new_set(audit->call, SET_OF(struct on_stream, variant));

    ARRAY_EACH (struct audit_variant *, each, *variants) {
        const struct audit_variant *variant = *each;
        const struct occd_launch_record *record = variant->kernel->recorded;

        call_need(audit->call,
                  set_add(by_kernel, &(struct launch_variant){variant->kernel, variant}));
        for (size_t i = 0; i < record->stream_count; i++) {
            if (variant->need <= NEED_POLLS && !variant->is_accepted)
                keep_largest(audit, waiting, record->streams[i], variant);
        }
    }
    ARRAY_EACH (struct audit_variant *, each, *variants) {
        if (!(*each)->alone || (*each)->subject->left_out || !needs_residency(*each))
            continue;
        find_rivals(audit, *each, by_kernel, waiting, rivals);
        const struct audit_variant **kept =
            call_new(audit->call, (rivals->count + 1) * sizeof(void *));

        (*each)->rivals = kept;
        ARRAY_EACH (struct on_stream, rival, rivals->items)
            *kept++ = rival->variant;
        set_free(rivals);
    }
}

bool audit_had_no_more_room(const struct audit *audit, const struct audit_trial *trial,
                            struct audit_room here)
{
    const struct audit_variant *variant = trial->variant;
    const struct audit_gpu *home = variant->subject->home;
    const struct audit_room *there = &variant->subject->at_home;

    if (!variant->is_as_recorded || !variant->kernel->recorded->finished || !home ||
        here.capacity_max == 0 || here.capacity < there->capacity ||
        here.capacity_max < there->capacity_max)
        return false;
    /* Another architecture runs other code, which may lie elsewhere in its range. */
    if (strcmp(home->shown.device->arch, trial->gpu->shown.device->arch) != 0)
        return false;
    /* Two ranges that start at 0 can be compared only on one model of GPU, with nothing beside. */
    return there->capacity > 0 ||
           (!audit->typed.with_count &&
            strcmp(home->shown.device->id, trial->gpu->shown.device->id) == 0);
}

static enum audit_obstacle why_waits_are_unknown(const struct occd_kernel *kernel)
{
    if (kernel->recorded && !kernel->recorded->joined)
        return NO_BUILD;
    return kernel->regs == OCCD_UNSET ? ONLY_PTX : UNREADABLE_CODE;
}

static enum occd_outcome outcome_without_launch(const struct audit *audit,
                                                const struct audit_variant *variant)
{
    if (!audit_gives_limits(audit))
        return OCCD_NEVER_RAN;
    return variant->need == NEED_UNKNOWN ? OCCD_UNKNOWN_WAITS : OCCD_LIMIT;
}

static enum occd_outcome outcome_of(const struct audit *audit, struct audit_trial *trial)
{
    const struct audit_variant *variant = trial->variant;
    const struct occd_finding *shown = &trial->shown;
    bool exceeds = shown->blocks > shown->capacity_max;

    if (trial->obstacle == CANNOT_LOAD || trial->obstacle == HANGS_ANYWAY)
        return OCCD_TOO_LARGE;
    if (trial->obstacle == MAY_HANG_ANYWAY)
        return variant->is_accepted ? OCCD_ACCEPTED : OCCD_SUSPECT;
    if (variant->need == NEED_NONE)
        return OCCD_NO_WAIT_FOUND;
    /* The driver refuses a cooperative grid that is too large, whatever its kernel does. */
    if (variant->is_accepted && !(variant->need == NEED_COOPERATIVE && variant->alone && exceeds))
        return OCCD_ACCEPTED;
    if (trial->obstacle)
        return OCCD_UNEXAMINED;
    if (!proto_given(shown->blocks))
        return outcome_without_launch(audit, variant);
    if (shown->blocks <= shown->capacity)
        return variant->need == NEED_UNKNOWN ? OCCD_LAUNCH_FITS : OCCD_SAFE;
    if (ran_in_waves(variant))
        return OCCD_RAN_IN_WAVES;
    if (audit_needs_whole_grid(variant->need) && exceeds)
        return OCCD_TOO_LARGE;
    /* Rivals that finished did so by luck. */
    if (!variant->beside_rivals &&
        audit_had_no_more_room(audit, trial, audit_room_of(variant->alone)))
        return OCCD_FINISHED;
    if (variant->need != NEED_UNKNOWN)
        return OCCD_SUSPECT;
    trial->obstacle = why_waits_are_unknown(variant->kernel);
    return OCCD_UNEXAMINED;
}

static void measure(struct audit_trial *trial)
{
    const struct audit_variant *variant = trial->variant;
    const struct occd_query *query = variant->alone;
    struct occd_finding *shown = &trial->shown;
    struct audit_room room = audit_room_of(query);

    shown->blocks = proto_or(variant->blocks, room.blocks);
    shown->capacity = trial->capacity_alone = room.capacity;
    shown->capacity_max = room.capacity_max;
    if (variant->in_small_blocks)
        shown->capacity_max =
            most_of(room.capacity_max, audit_room_of(variant->in_small_blocks).capacity_max);
    if (variant->beside_rivals)
        shown->capacity = audit_room_of(variant->beside_rivals).capacity;
    if (variant->beside_rivals && shown->blocks > shown->capacity)
        shown->rivals = variant->rival_kernels;
    if (query->cannot_load && variant->need != NEED_NONE && proto_given(shown->blocks) &&
        variant->need != NEED_UNKNOWN)
        trial->obstacle = CANNOT_LOAD;
    if (room.capacity_max == 0 && !query->cannot_load && !variant->has_any_block &&
        query->setmaxnreg_regs_min > query->regs)
        trial->obstacle = HANGS_ANYWAY;
    else if (variant->need >= NEED_UNKNOWN && proto_given(shown->blocks) && room.capacity_max > 0 &&
             audit_doubts_setmaxnreg(query))
        trial->obstacle = MAY_HANG_ANYWAY;
}

static struct audit_trial begin_trial(const struct audit_variant *variant,
                                      const struct audit_gpu *gpu)
{
    static const char *const needs[] = {"cooperative", "persistent", "grid sync", "grid barrier",
                                        "polls",       "unknown",    "none"};
    static const void *const none[] = {NULL};
    const struct occd_kernel *kernel = variant->kernel;

    return (struct audit_trial){
        .variant = variant,
        .gpu = gpu,
        .obstacle = variant->obstacle,
        .shown = {.kernel = kernel,
                  .gpu = &gpu->shown,
                  .name = kernel ? kernel->name : variant->file,
                  .demangled = kernel ? kernel->demangled : variant->file,
                  .family = kernel ? kernel->family : variant->file,
                  .file = variant->obstacle == HIDDEN_LAUNCHES ? "" : variant->file,
                  .waits = variant->waits,
                  .waits_for = variant->waits_for,
                  .need = needs[variant->need],
                  .threads = variant->threads,
                  .blocks = variant->blocks,
                  .capacity_max = variant->obstacle == CANNOT_LOAD ? 0 : OCCD_UNSET,
                  .rivals = (const struct occd_kernel *const *)none,
                  .where = "",
                  .launch = "",
                  .room = "",
                  .cause = "",
                  .change = "",
                  .notes = (const char *const *)none},
    };
}

void audit_judge_variant(struct audit *audit, const struct audit_variant *variant,
                         const struct audit_gpu *gpu)
{
    struct audit_subject *subject = variant->subject;
    struct audit_trial trial = begin_trial(variant, gpu);

    if (variant->alone)
        measure(&trial);
    trial.shown.finding = outcome_of(audit, &trial);
    /* Nobody expects a build to load on the whole catalog, but it must load somewhere. */
    if (audit->options.catalog && variant->need != NEED_NONE &&
        (trial.obstacle == CANNOT_LOAD || (variant->alone && variant->alone->cannot_load))) {
        if (subject->gpus_unable++ == 0)
            subject->unloaded = call_copy(audit->call, &trial, sizeof trial);
        return;
    }
    subject->gpus_judged += gpu->copies;
    audit_count_as(subject, trial.shown.finding);
    if (trial.shown.finding <= OCCD_FINISHED)
        call_push(audit->call, &subject->trials, call_copy(audit->call, &trial, sizeof trial));
}
