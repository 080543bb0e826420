/*
 * One recording while it is read. Its reader reports each kernel that ran, and the GPUs, in any
 * order. At the end they become the collection's distinct launches, with their overlaps.
 */
#ifndef INSPECT_RECORDINGS_RECORDING_H
#define INSPECT_RECORDINGS_RECORDING_H

#include "client/inspect/collection.h"
#include "proto/base/buffer.h"

/* timeline.c sorts these. */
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

/* One execution of a kernel, as far as its reader knows it on meeting it. It has no padding. */
struct inspect_execution {
    struct inspect_shape shape;
    struct inspect_call call;
    int64_t device; /* kernels overlap only on one device, and in different streams */
    int64_t stream;
    int64_t configured_smem; /* the carve-out in bytes that it ran with, or 0 */
    int64_t unfinished;      /* 1 if it has a start and no end */
    int64_t repeats;         /* how many more launches each event stands for */
    int64_t reference;       /* the reader's own, for what it looks up at the end */
};

/*
 * Adds to an execution what the file gives elsewhere, such as its name. It is called at the end,
 * when `shape.gpu` is set if the GPU is known.
 */
typedef void inspect_completer(void *context, struct inspect_execution *execution, uint32_t tag);

struct inspect_recording {
    const struct inspect_scan *scan;
    struct inspect_reader *reader;
    struct set executions, devices, busy_gpus;
    struct inspect_timeline timeline;
    uint64_t untimed;
    const char *hidden_step; /* or NULL */
    const struct occd_recorded_gpu *only_model;
    const struct inspect_image *image; /* of its latest new launch */
    inspect_completer *complete;       /* or NULL */
    void *context;
};

/* An execution with no figure. */
struct inspect_execution inspect_blank_execution(enum proto_vendor vendor);

struct inspect_recording inspect_begin_recording(const struct inspect_scan *scan,
                                                 inspect_completer *complete, void *context);

/* The calls below put their failures in the reader's error. */

/* set_add() for a reader's own sets. */
void *inspect_keep(struct inspect_recording *recording, struct set *set, const void *item);

/* A kernel's name, without what AMD's tools append. */
const struct inspect_name *inspect_recorded_name(struct inspect_recording *recording,
                                                 struct inspect_bytes name);

/* Sets the threads and the blocks. With `in_items` the grid counts work-items. */
void inspect_set_geometry(struct inspect_recording *recording, const int64_t grid[3],
                          const int64_t block[3], bool in_items, struct inspect_launch *launch);

/* Times are in any one unit, or PROTO_UNSET. `tag` is passed on to `complete`. */
void inspect_record_kernel(struct inspect_recording *recording, struct inspect_execution *execution,
                           int64_t start, int64_t end, uint32_t tag);

/* Counts launches of graphs whose kernels the recording lacks. `step` would show them. */
void inspect_record_hidden(struct inspect_recording *recording, int64_t count, const char *step);

/* Texts may be blank, and `sms` PROTO_UNSET. A later report of a device replaces the earlier. */
void inspect_record_gpu(struct inspect_recording *recording, int64_t device,
                        struct inspect_bytes name, const char *arch, int64_t sms);

/* Writes sm_90 for 9 and 0, and a blank for what is no compute capability. */
void inspect_name_capability(char arch[PROTO_TARGET_SIZE], int64_t major, int64_t minor);

/* Adds the launches, and frees the recording. Returns -1 if the reader has failed. */
int inspect_end_recording(struct inspect_recording *recording);

#endif
