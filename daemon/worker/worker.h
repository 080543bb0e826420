/* One run of occd-worker: its job, and what it will say when it is done. */
#ifndef WORKER_WORKER_H
#define WORKER_WORKER_H

#include "proto/job.h"

struct worker {
    struct proto_job job;
    struct proto_done done;
    bool mps_daemon;      /* an MPS control daemon runs, and may serve any NVIDIA GPU */
    double last_progress; /* by worker_now() */
};

/* Ends the job with this outcome, unless an earlier failure has. Returns -1. */
int worker_fail(struct worker *worker, enum proto_outcome outcome, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Sends a notification. If nobody listens any more, the process ends. */
void worker_send(const char *method, const struct proto_message *message, const void *value);

/* Sends `done` and ends the process. Any thread may. */
_Noreturn void worker_exit(const struct proto_done *done);

/* Tells the daemon that the probe is alive. Cheap enough for an inner loop. */
void worker_progress(struct worker *worker, const char *stage, int64_t done, int64_t total);

/* Tells the daemon which shape a census begins, so that it can go on if this worker dies there. */
void worker_begin_shape(int64_t index, int64_t total);

/* Seconds on the monotonic clock. */
double worker_now(void);

/* Removes the variables that hide devices or change what a runtime reports or does. */
void worker_clean_environment(struct worker *worker);

#endif
