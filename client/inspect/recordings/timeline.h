/*
 * The timeline puts a recording's kernels in the order of their starts. There may be millions, so
 * it keeps them in sorted runs of differences, at about 8 bytes each, and merges the runs at the
 * end.
 */
#ifndef INSPECT_RECORDINGS_TIMELINE_H
#define INSPECT_RECORDINGS_TIMELINE_H

#include "proto/base/buffer.h"

struct inspect_event {
    uint64_t start, end;   /* the end is not before the start */
    uint32_t subject, tag; /* the position among `executions`, and the reader's own */
};

struct inspect_timeline {
    struct proto_buffer pending, runs;
};

/* These two return false without memory. */
bool inspect_add_event(struct inspect_timeline *timeline, struct inspect_event event);
bool inspect_sort_events(struct inspect_timeline *timeline);

/* Takes off the earliest of the sorted events. False after the last. */
bool inspect_next_event(struct inspect_timeline *timeline, struct inspect_event *event);

void inspect_free_timeline(struct inspect_timeline *timeline);

#endif
