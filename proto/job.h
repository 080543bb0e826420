/*
 * Between occd and occd-worker. The worker finds a stream socket on descriptor 3, reads one
 * notification, `job`, and answers with these, of which `done` is the last:
 *
 *   device        struct proto_device, once for each device found
 *   progress      struct proto_progress; each one renews a probe's deadline
 *   measurement   struct proto_measurement, as soon as each shape has been counted
 *   reduce        struct proto_reduction
 *   pdl           struct proto_pdl_point, once for each size
 *   done          struct proto_done
 *
 * Without a `done` whose outcome is `ok`, the daemon drops all that came before but the counts.
 */
#ifndef PROTO_JOB_H
#define PROTO_JOB_H

#include "proto/probe.h"

#define PROTO_WORKER_FD 3

/* An upgrade can put a new worker under a running daemon. Raise this when a meaning changes. */
#define PROTO_WORKER_VERSION 2

struct proto_probe_job {
    bool present;
    struct proto_device device;         /* as enumerated; the worker refuses if it has changed */
    struct proto_probe_request request; /* with shapes and defaults filled in */
    bool only_if_idle;                  /* refuse also when the load is unknown */
};

/* Without `probe`, the job is to enumerate. */
struct proto_job {
    int64_t version;
    enum proto_vendor vendor;
    int64_t parent;    /* the daemon's pid, so that the worker can tell that it has died */
    char sysroot[256]; /* stands before /proc and /sys */
    char only[48];     /* from a worker to its own child: the UUID of the one device to show */
    struct proto_probe_job probe;
};
extern const struct proto_message proto_job_message;

enum proto_outcome {
    PROTO_OUTCOME_OK = 1,
    PROTO_OUTCOME_NO_LIBRARY,
    PROTO_OUTCOME_NO_DEVICE,
    PROTO_OUTCOME_BUSY,        /* in use, in exclusive mode or under MPS */
    PROTO_OUTCOME_UNSUPPORTED, /* by this device, or by this build */
    PROTO_OUTCOME_FAILED,
    PROTO_OUTCOME_PENDING, /* only in the daemon's status: it has not asked, or not yet heard */
};
extern const char *const proto_outcome_names[];

struct proto_done {
    enum proto_outcome outcome;
    char message[384];    /* why, with the vendor's call and error */
    bool lasting;         /* `busy` for another cause than a job */
    bool kernels;         /* this build holds the vendor's probe kernels */
    bool mps;             /* a probe found the device under MPS */
    enum proto_load load; /* while a probe ran; it holds for each of its measurements */
    struct proto_notes notes;
};
extern const struct proto_message proto_done_message;

/* Whether a live control daemon owns MPS's socket, in that folder or for NULL in MPS's own. */
bool proto_mps_daemon_listens(const char *folder);

#endif
