#include "client/cli/audit/findings.h"

#include <stdlib.h>

#include "client/cli/audit/question.h"

const char *const audit_finding_names[] = {"too_large", "suspect",    "limit",
                                           "safe",      "finished",   "no_shape",
                                           "unknown",   "unloadable", "no_wait"};

/* Options can make another launch of a recorded one. */
static bool is_as_recorded(const struct audit_case *item)
{
    const struct occd_launch_record *recorded = item->kernel->recorded;

    return item->subject->home && item->threads == recorded->threads &&
           item->room.blocks == recorded->blocks;
}

bool audit_ran_in_waves(const struct audit_case *item)
{
    const struct audit_room *home = &item->subject->at_home;

    return is_as_recorded(item) && home->capacity_max > 0 && audit_exceeds(home);
}

bool audit_is_only_crowded(const struct audit_case *item)
{
    return item->room.blocks > item->room.crowded && item->room.blocks <= item->room.capacity;
}

static bool has_its_recorded_room(const struct audit_case *item)
{
    const struct audit_room *here = &item->room, *home = &item->subject->at_home;

    return is_as_recorded(item) && here->capacity_max > 0 && here->crowded >= home->crowded &&
           here->capacity >= home->capacity && here->capacity_max >= home->capacity_max;
}

enum audit_finding audit_finding_of(const struct audit_case *item)
{
    const struct audit_room *room = &item->room;

    if (item->kernel->recorded && !proto_given(item->threads))
        return AUDIT_NO_SHAPE;
    /* Nearly half of all launches exceed the capacity, so that alone says nothing. */
    if (item->need == AUDIT_MAY_WAIT) {
        bool excused = item->kernel->recorded && (!item->subject->home || audit_ran_in_waves(item));

        return audit_exceeds(room) && !excused ? AUDIT_SUSPECT : AUDIT_UNKNOWN;
    }
    if (!proto_given(room->blocks))
        return AUDIT_LIMIT;
    if (room->blocks <= room->crowded)
        return AUDIT_SAFE;
    if (item->need != AUDIT_POLLS && audit_exceeds(room))
        return AUDIT_TOO_LARGE;
    /* CUDA starts a cooperative grid only if it fits, which settles what a recording leaves open.
     */
    bool vouched = item->need == AUDIT_COOPERATIVE && item->kernel->vendor == OCCD_NVIDIA &&
                   !audit_overlaps(item->kernel);

    return (vouched || item->need == AUDIT_POLLS) && has_its_recorded_room(item) ? AUDIT_FINISHED
                                                                                 : AUDIT_SUSPECT;
}

/*
 * The GPU with the least room, since a change that suits it suits all. The catalog has tiny ones
 * that nobody would run the job on, so there it is the one with the most that is surely too little.
 */
static bool is_more_telling(const struct audit *audit, const struct audit_room *one,
                            const struct audit_room *other)
{
    if (!one->capacity_max != !other->capacity_max)
        return one->capacity_max;
    if (!audit->catalog)
        return one->capacity < other->capacity;
    if (audit_exceeds(one) != audit_exceeds(other))
        return audit_exceeds(one);
    return one->capacity > other->capacity;
}

static void choose_featured(const struct audit *audit, struct audit_subject *subject)
{
    ARRAY_EACH (struct audit_case, item, subject->cases) {
        const struct audit_case *best = subject->featured;

        if (item->finding != subject->finding)
            continue;
        subject->affected += item->gpu->copies;
        if (!best || is_more_telling(audit, &item->room, &best->room))
            subject->featured = item;
    }
}

#define PREFER_LESS(one, other)                                                                    \
    if ((one) != (other))                                                                          \
    return (one) < (other) ? -1 : 1

static int64_t launches_of(const struct audit_case *item)
{
    return item->kernel->recorded ? item->kernel->recorded->launches : 0;
}

static int compare_cases(const struct audit_case *one, const struct audit_case *other)
{
    PREFER_LESS(!one->room.capacity_max, !other->room.capacity_max);
    PREFER_LESS(audit_ran_in_waves(one), audit_ran_in_waves(other));
    PREFER_LESS(audit_is_only_crowded(one), audit_is_only_crowded(other));
    PREFER_LESS(one->need, other->need);
    PREFER_LESS(!audit_exceeds(&one->room), !audit_exceeds(&other->room));
    PREFER_LESS(-launches_of(one), -launches_of(other));
    PREFER_LESS(one->room.capacity, other->room.capacity);
    PREFER_LESS(one->room.capacity_max, other->room.capacity_max);
    PREFER_LESS(one->room.blocks, other->room.blocks);
    return strcmp(one->kernel->demangled, other->kernel->demangled);
}

static int compare_subjects(const void *left, const void *right)
{
    const struct audit_subject *one = *(const struct audit_subject *const *)left;
    const struct audit_subject *other = *(const struct audit_subject *const *)right;

    PREFER_LESS(one->finding, other->finding);
    return one->featured ? compare_cases(one->featured, other->featured) : 0;
}

void audit_rank(struct audit *audit)
{
    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        size_t *tally = (*subject)->kernel->recorded ? audit->launch_tally : audit->kernel_tally;

        tally[(*subject)->finding] += !(*subject)->left_out;
        audit->has_launches |= tally == audit->launch_tally && !(*subject)->left_out;
        choose_featured(audit, *subject);
    }
    if (audit->subjects.length)
        qsort(audit->subjects.data, ARRAY_COUNT(void *, audit->subjects), sizeof(void *),
              compare_subjects);
}

static bool has(const struct audit *audit, enum audit_finding finding)
{
    return audit->launch_tally[finding] || audit->kernel_tally[finding];
}

enum cli_status audit_status(const struct audit *audit)
{
    if (has(audit, AUDIT_TOO_LARGE) || has(audit, AUDIT_UNLOADABLE) || audit->loads_nowhere)
        return CLI_FAILED;
    return has(audit, AUDIT_SUSPECT) || audit->lacks_gpus ? CLI_UNCERTAIN : CLI_OK;
}
