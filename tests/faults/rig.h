/*
 * The daemon inside a test's own process, with one admin client. Workers are played by a function,
 * in place of daemon/jobs/worker_process.c. There is one rig at a time.
 */
#ifndef TESTS_FAULTS_RIG_H
#define TESTS_FAULTS_RIG_H

#include "daemon/daemon.h"

/* Appends all that the worker for this job writes. */
typedef void rig_worker(const struct proto_job *job, struct proto_buffer *output);

struct rig {
    struct daemon daemon;
    rig_worker *worker; /* may be changed between exchanges */
    int fd;             /* the client's end, or -1 */
    /* Of the last exchange. */
    char replies[4 << 20];
    size_t length;
    bool hung_up;
    double longest_pass; /* of the loop, in seconds of its thread's CPU time */
};

/* Reports an H100 or an MI300X, and counts one block an SM for each shape. */
rig_worker rig_honest_worker;

/* Returns once the GPUs are enumerated. `db` may be blank. */
struct rig *rig_start(const char *db, rig_worker *worker);
void rig_stop(struct rig *rig);

/* Replaces the client's connection. False if the daemon could not take it. */
bool rig_connect(struct rig *rig);

/* Sends the bytes `piece` at a time, and runs the daemon until it has nothing more to do. */
void rig_exchange(struct rig *rig, const char *bytes, size_t count, size_t piece);

/* Aborts unless the replies are whole msgpack-RPC replies and notifications. Counts the former. */
size_t rig_check_replies(const struct rig *rig);

/* Appends a request whose arguments are JSON. */
void rig_request(struct proto_buffer *bytes, const char *method, const char *json);

#endif
