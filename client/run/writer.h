/*
 * Writes the notes, for both vendors. One lock guards the tables, and is never held during a call
 * of the driver. A repeated launch takes no lock, since each thread remembers what it has noted.
 */
#ifndef RUN_WRITER_H
#define RUN_WRITER_H

#include "client/run/notes.h"

#define RUN_EXPORT __attribute__((visibility("default")))
#define RUN_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* It is set once run_watching() has returned true, until the process forks. */
extern struct run_notes *_Atomic run_notes;

/* Whether `occ run` has asked for this process to be watched. */
bool run_wanted(void);

/* Opens the notes when it is first called, so call it only once the process uses a GPU. */
bool run_watching(void);

/* Tells `occ run` of a launch in a process that has no notes. */
void run_report_unwatched(void);

void run_lock(void);
void run_unlock(void);

/* Takes the lock, up to the end of the block. */
#define RUN_LOCKED SCOPED(run_end_locked) const int locked __attribute__((unused)) = (run_lock(), 0)

static inline void run_end_locked(const int *locked __attribute__((unused)))
{
    run_unlock();
}

/* Each of these gives the row with those contents, or 0 if there is no room. They take the lock. */
uint32_t run_note_gpu(const struct run_gpu *gpu);
uint32_t run_note_image(const void *contents, size_t size);
uint32_t run_note_kernel(struct run_kernel kernel, const char *name);
uint32_t run_note_launch(const struct run_shape *shape);

/* A row for a new stream. It may be that of a closed one of this owner, whose work has ended. */
uint32_t run_open_stream(uintptr_t owner);
void run_close_stream(uint32_t stream);
uintptr_t run_stream_owner(uint32_t stream);

/* Counts a launch at that position of its stream. Row 0 is counted as lost. */
void run_count(uint32_t number, int64_t times, uint64_t position);

static inline void run_raise(_Atomic uint64_t *value, uint64_t least)
{
    for (uint64_t old = *value; old < least && !atomic_compare_exchange_weak(value, &old, least);)
        ;
}

/* A launch as its call gives it, by the driver's handles. It has no padding. */
struct run_request {
    uintptr_t code, stream, context;
    uint32_t grid[3], block[3];
    uint32_t smem, cluster;
    int32_t carveout;
    uint32_t cooperative;
};

/* What this thread has stored for the request. After a miss, store the answer with the next. */
bool run_recall(const struct run_request *request, uintptr_t *answer);
void run_remember(const struct run_request *request, uintptr_t answer);

/* Makes every thread forget, since a handle has ended or changed its meaning. */
void run_forget(void);

/* The calling thread's row. */
uint32_t run_thread(void);

#endif
