/* One run of occd-worker: its job, its socket, and its view of the machine. */
#ifndef WORKER_WORKER_H
#define WORKER_WORKER_H

#include "proto/base/system.h"
#include "proto/codec/rpc.h"
#include "proto/job.h"

struct worker {
    struct proto_job job;
    struct proto_done done;
    bool mps_daemon;      /* an MPS control daemon runs, and may serve any NVIDIA GPU */
    double last_progress; /* by SECONDS_NOW() */
};

/* Ends the job with this outcome, unless an earlier failure has. Returns -1. */
int worker_fail(struct worker *worker, enum proto_outcome outcome, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Returns -1 if the job has ended so, and otherwise 0. */
static inline int worker_status(const struct worker *worker)
{
    return worker->done.outcome == PROTO_OUTCOME_OK ? 0 : -1;
}

/* Sends a notification. If nobody listens any more, the process ends. */
void worker_send(const char *method, const struct proto_message *message, const void *value);

/* Sends `done` and ends the process. Any thread may. */
_Noreturn void worker_exit(const struct proto_done *done);

/* Tells the daemon that the probe is alive. Cheap enough for an inner loop. */
void worker_progress(struct worker *worker, const char *stage, int64_t done, int64_t total);

/* Tells the daemon which shape a census begins, so that it can go on if this worker dies there. */
void worker_begin_shape(int64_t index, int64_t total);

/* Notifications go over a blocking stream socket, to the daemon or to a worker's own child. */

/* The receiving end. All zeros but for `fd` is a new one. */
struct channel {
    int fd;
    struct proto_buffer input;
    size_t taken; /* the length of the message last received */
    msgpack_zone *zone;
};

/* Returns -1 if the peer is gone. */
int channel_send(int fd, const char *method, const struct proto_message *message,
                 const void *value);

/* Waits for a notification, which is valid until the next call. */
int channel_receive(struct channel *channel, struct proto_rpc *rpc, struct proto_error *error);

/* Closes the descriptor too. */
void channel_close(struct channel *channel);

/* The worker reads small files of /sys, /proc and /dev under the job's sysroot. */

/* Reads the file at the job's sysroot, without its last newline. On failure `text` is blank. */
bool sysfs_read(const struct worker *worker, char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* What access() says of a file at the job's sysroot: 0, or an errno value. */
int sysfs_access(const struct worker *worker, int mode, const char *file);

/* Whether this process has the host's pids, by which the drivers list a GPU's users. */
bool sysfs_has_host_pids(const struct worker *worker);

bool sysfs_in_container(const struct worker *worker);

#endif
