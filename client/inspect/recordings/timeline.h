/*
 * Puts a recording's kernels in the order of their starts. There may be millions, so they are kept
 * in sorted runs of differences, at about 8 bytes each, and the runs are merged at the end.
 */
#ifndef INSPECT_RECORDINGS_TIMELINE_H
#define INSPECT_RECORDINGS_TIMELINE_H

#include <stdint.h>

#include "proto/base/buffer.h"

struct inspect_event {
    uint64_t start, end; /* the end is not before the start */
    uint32_t subject, tag;
};

/* All zeros is an empty one. */
struct inspect_timeline {
    struct proto_buffer pending; /* events */
    struct proto_buffer runs;
};

/* These two return false without memory. Add nothing after the second. */
bool inspect_timeline_add(struct inspect_timeline *timeline, struct inspect_event event);
bool inspect_timeline_sort(struct inspect_timeline *timeline);

/* Takes off the earliest event. False after the last. */
bool inspect_timeline_next(struct inspect_timeline *timeline, struct inspect_event *event);

void inspect_timeline_free(struct inspect_timeline *timeline);

#endif
