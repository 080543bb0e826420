/*
 * The timeline puts a recording's kernels in the order of their starts. There may be millions, so
 * it keeps them in sorted runs of differences, at about 8 bytes each, and merges those at the end.
 */
#include "client/inspect/recordings/recording.h"

#include <stdlib.h>

#define RUN_LENGTH 16384

struct run {
    struct inspect_event first; /* of those that are left */
    struct proto_buffer bytes;
    size_t read;
};

static int compare_events(const void *left, const void *right)
{
    const struct inspect_event *one = left, *other = right;

    ORDER_BY(one->start, other->start);
    return (one->subject > other->subject) - (one->subject < other->subject);
}

/* Seven bits a byte, the lowest first. */
static void put_number(struct proto_buffer *bytes, uint64_t number)
{
    do {
        char byte = (char)((number & 0x7f) | (number > 0x7f ? 0x80 : 0));

        proto_buffer_append(bytes, &byte, 1);
    } while (number >>= 7);
}

static uint64_t take_number(struct run *run)
{
    uint64_t number = 0;

    for (unsigned shift = 0;; shift += 7) {
        unsigned char byte = (unsigned char)run->bytes.data[run->read++];

        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

static bool close_run(struct inspect_timeline *timeline)
{
    struct inspect_event *events = ARRAY_ITEMS(struct inspect_event, timeline->pending);
    size_t count = ARRAY_COUNT(struct inspect_event, timeline->pending);

    if (count == 0)
        return true;
    qsort(events, count, sizeof *events, compare_events);
    struct run run = {.first = events[0]};
    for (const struct inspect_event *event = events + 1; event < events + count; event++) {
        put_number(&run.bytes, event->start - event[-1].start);
        put_number(&run.bytes, event->end - event->start);
        put_number(&run.bytes, event->subject);
        put_number(&run.bytes, event->tag ^ event[-1].tag);
    }
    timeline->pending.length = 0;
    proto_buffer_shrink(&run.bytes);
    if (!run.bytes.state && array_add(&timeline->runs, &run, sizeof run))
        return true;
    proto_buffer_free(&run.bytes);
    return false;
}

bool inspect_add_event(struct inspect_timeline *timeline, struct inspect_event event)
{
    if (!array_add(&timeline->pending, &event, sizeof event))
        return false;
    return ARRAY_COUNT(struct inspect_event, timeline->pending) < RUN_LENGTH || close_run(timeline);
}

/* The runs form a heap, with the earliest first. */
static void sift_down(struct inspect_timeline *timeline, size_t at)
{
    struct run *runs = ARRAY_ITEMS(struct run, timeline->runs);
    size_t count = ARRAY_COUNT(struct run, timeline->runs);

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && compare_events(&runs[child + 1].first, &runs[child].first) < 0)
            child++;
        if (compare_events(&runs[at].first, &runs[child].first) <= 0)
            return;
        struct run later = runs[at];
        runs[at] = runs[child];
        runs[child] = later;
    }
}

bool inspect_sort_events(struct inspect_timeline *timeline)
{
    if (!close_run(timeline))
        return false;
    for (size_t at = ARRAY_COUNT(struct run, timeline->runs) / 2; at-- > 0;)
        sift_down(timeline, at);
    return true;
}

bool inspect_next_event(struct inspect_timeline *timeline, struct inspect_event *event)
{
    struct run *run = ARRAY_ITEMS(struct run, timeline->runs);

    if (timeline->runs.length == 0)
        return false;
    *event = run->first;
    if (run->read < run->bytes.length) {
        run->first.start += take_number(run);
        run->first.end = run->first.start + take_number(run);
        run->first.subject = (uint32_t)take_number(run);
        run->first.tag ^= (uint32_t)take_number(run);
    } else {
        proto_buffer_free(&run->bytes);
        timeline->runs.length -= sizeof *run;
        *run = run[ARRAY_COUNT(struct run, timeline->runs)];
    }
    sift_down(timeline, 0);
    return true;
}

void inspect_free_timeline(struct inspect_timeline *timeline)
{
    ARRAY_EACH (struct run, run, timeline->runs)
        proto_buffer_free(&run->bytes);
    proto_buffer_free(&timeline->runs);
    proto_buffer_free(&timeline->pending);
}
