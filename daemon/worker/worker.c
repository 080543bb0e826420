#include "daemon/worker/worker.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/channel.h"

#define PROGRESS_INTERVAL 0.1

static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;

int worker_fail(struct worker *worker, enum proto_outcome outcome, const char *format, ...)
{
    char message[sizeof worker->done.message];
    va_list arguments;

    if (worker->done.outcome != PROTO_OUTCOME_OK)
        return -1;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    worker->done.outcome = outcome;
    PROTO_SET_TEXT(worker->done.message, message);
    return -1;
}

void worker_send(const char *method, const struct proto_message *message, const void *value)
{
    pthread_mutex_lock(&sending);
    if (channel_send(PROTO_WORKER_FD, method, message, value) < 0)
        _exit(1);
    pthread_mutex_unlock(&sending);
}

/* The vendors' exit handlers can hang or crash, and have nothing to save. */
void worker_exit(const struct proto_done *done)
{
    pthread_mutex_lock(&sending);
    _exit(channel_send(PROTO_WORKER_FD, "done", &proto_done_message, done) < 0);
}

void worker_progress(struct worker *worker, const char *stage, int64_t done, int64_t total)
{
    struct proto_progress progress = {.id = PROTO_UNSET, .done = done, .total = total};
    double now = worker_now();

    if (now - worker->last_progress < PROGRESS_INTERVAL && done < total)
        return;
    worker->last_progress = now;
    PROTO_SET_TEXT(progress.stage, stage);
    worker_send("progress", &proto_progress_message, &progress);
}

void worker_begin_shape(int64_t index, int64_t total)
{
    worker_send("progress", &proto_progress_message,
                &(struct proto_progress){PROTO_UNSET, index, total, "counting blocks", true});
}

double worker_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
