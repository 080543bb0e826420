/* One run of occd-worker, with a deadline. Nothing here ever blocks on the process. */
#ifndef JOBS_WORKER_PROCESS_H
#define JOBS_WORKER_PROCESS_H

#include <uv.h>

#include "proto/codec/rpc.h"
#include "proto/job.h"

/* A worker has run a vendor's code, so nothing in its report is taken on trust. */

/* Start it with worker_report_init(). Lists are arrays of the proto structs, held in buffers. */
struct worker_report {
    struct proto_done done; /* its outcome is blank until the report is complete */
    struct proto_buffer devices, measurements, pdl;
    struct proto_reduction reduce;
    struct proto_progress progress;
    bool progressed; /* since the reader last cleared this */

    struct proto_frame frame;
    struct proto_buffer input;
    size_t total_bytes;
};

void worker_report_init(struct worker_report *report);

/* Takes the next bytes. Nonsense completes the report as a failure. */
void worker_report_feed(struct worker_report *report, const char *bytes, size_t count);

/* Completes the report as a failure, unless it is complete already. */
void worker_report_fail(struct worker_report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void worker_report_free(struct worker_report *report);

struct worker_process;

struct worker_process_callbacks {
    /* May be NULL. */
    void (*on_progress)(void *owner, const struct proto_progress *progress);
    /* Once, unless cancelled first. The report is valid during the call. */
    void (*on_report)(void *owner, const struct worker_report *report);
    /* The process is gone, and the struct with it. A stuck driver can put this off for ever. */
    void (*on_exit)(void *owner);
};

/* Progress reports renew the deadline of a probe. NULL on failure. */
struct worker_process *worker_process_start(uv_loop_t *loop, const char *sysroot,
                                            struct proto_job *job, uint64_t deadline_ms,
                                            const struct worker_process_callbacks *callbacks,
                                            void *owner, struct proto_error *error);

/* Kills the process and drops its report. on_exit follows when it has died. */
void worker_process_cancel(struct worker_process *worker);

/* Whether it was killed a while ago and is still there. */
bool worker_process_is_stuck(const struct worker_process *worker);

/* Kills the process and lets go of it. No callback follows. */
void worker_process_abandon(struct worker_process *worker);

#endif
