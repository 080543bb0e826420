#include "daemon/jobs/worker_process.h"
#include "proto/base/system.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STUCK_AFTER_MS 2000

struct worker_process {
    uv_process_t process;
    uv_poll_t poll;
    uv_timer_t timer;
    int open_handles;
    int fd;
    uint64_t deadline_ms;
    bool renewable;
    bool listening;     /* its report is still wanted */
    uint64_t killed_at; /* loop time; 0 before */
    const struct worker_process_callbacks *callbacks;
    void *owner;
    struct worker_report report;
};

static void on_closed(uv_handle_t *handle)
{
    struct worker_process *worker = handle->data;

    if (--worker->open_handles > 0)
        return;
    close(worker->fd);
    worker_report_free(&worker->report);
    free(worker);
}

static void release(struct worker_process *worker)
{
    uv_close((uv_handle_t *)&worker->process, on_closed);
    uv_close((uv_handle_t *)&worker->poll, on_closed);
    uv_close((uv_handle_t *)&worker->timer, on_closed);
}

/* The worker leads its own process group, which holds its children too. */
static void kill_group(struct worker_process *worker)
{
    kill(-worker->process.pid, SIGKILL);
    if (!worker->killed_at)
        worker->killed_at = uv_now(worker->process.loop);
}

static void stop_listening(struct worker_process *worker)
{
    worker->listening = false;
    uv_poll_stop(&worker->poll);
}

static void deliver_if_complete(struct worker_process *worker)
{
    if (!worker->listening || !worker->report.done.outcome)
        return;
    stop_listening(worker);
    worker->callbacks->on_report(worker->owner, &worker->report);
}

static void on_deadline(uv_timer_t *timer)
{
    struct worker_process *worker = timer->data;

    kill_group(worker);
    worker_report_fail(&worker->report,
                       "the driver timed out: no answer in %g s, so the worker was killed; occd's "
                       "--worker-timeout, or without a service OCCD_WORKER_TIMEOUT, allows longer",
                       (double)worker->deadline_ms / 1000);
    deliver_if_complete(worker);
}

/* False when nothing more can be read for now. */
static bool read_some(struct worker_process *worker)
{
    char bytes[16384];
    ssize_t count = read(worker->fd, bytes, sizeof bytes);

    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        uv_poll_stop(&worker->poll);
    if (count <= 0)
        return false;
    worker_report_feed(&worker->report, bytes, (size_t)count);
    if (worker->report.progressed && worker->renewable) {
        uv_timer_start(&worker->timer, on_deadline, worker->deadline_ms, 0);
        if (worker->callbacks->on_progress)
            worker->callbacks->on_progress(worker->owner, &worker->report.progress);
    }
    worker->report.progressed = false;
    return !worker->report.done.outcome;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct worker_process *worker = poll->data;

    if (status < 0 || !events)
        return;
    read_some(worker);
    if (worker->report.done.outcome == PROTO_OUTCOME_FAILED)
        kill_group(worker);
    deliver_if_complete(worker);
}

static void on_process_exit(uv_process_t *process, int64_t status, int signal_number)
{
    struct worker_process *worker = process->data;

    while (worker->listening && read_some(worker))
        continue;
    if (signal_number)
        worker_report_fail(&worker->report, "the worker died of signal %d (%s)", signal_number,
                           strsignal(signal_number));
    else
        worker_report_fail(&worker->report, "the worker exited with status %d and no result",
                           (int)status);
    deliver_if_complete(worker);
    release(worker);
    worker->callbacks->on_exit(worker->owner);
}

/* The job is smaller than the socket's buffer, so it can be written before the worker exists. */
static int send_job(int fd, const char *sysroot, struct proto_job *job, struct proto_error *error)
{
    SCOPED_BUFFER bytes = {0};

    job->version = PROTO_WORKER_VERSION;
    job->parent = getpid();
    PROTO_SET_TEXT(job->sysroot, sysroot);
    proto_rpc_notify("job", &proto_job_message, job, &bytes);
    bool sent =
        bytes.state == PROTO_BUFFER_OK &&
        send(fd, bytes.data, bytes.length, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)bytes.length;
    return sent ? 0 : proto_no_memory(error);
}

static int spawn(struct worker_process *worker, uv_loop_t *loop, char *path, int worker_fd,
                 struct proto_error *error)
{
    uv_stdio_container_t stdio[PROTO_WORKER_FD + 1] = {
        [PROTO_WORKER_FD] = {.flags = UV_INHERIT_FD, .data.fd = worker_fd}};
    uv_process_options_t options = {.exit_cb = on_process_exit,
                                    .file = path,
                                    .args = (char *[]){path, NULL},
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = PROTO_WORKER_FD + 1,
                                    .stdio = stdio};

    uv_timer_init(loop, &worker->timer);
    int result = uv_spawn(loop, &worker->process, &options);
    worker->process.data = worker->poll.data = worker->timer.data = worker;
    worker->open_handles = 3;
    if (result < 0) {
        release(worker);
        return proto_fail(error, PROTO_FAILED, "cannot run %s: %s", path, uv_strerror(result));
    }
    uv_poll_start(&worker->poll, UV_READABLE, on_readable);
    uv_timer_start(&worker->timer, on_deadline, worker->deadline_ms, 0);
    return 0;
}

struct worker_process *worker_process_start(uv_loop_t *loop, const char *sysroot,
                                            struct proto_job *job, uint64_t deadline_ms,
                                            const struct worker_process_callbacks *callbacks,
                                            void *owner, struct proto_error *error)
{
    char path[PATH_MAX];
    int fds[2];

    if (!proto_beside_program(path, OCCD_WORKER_FROM_BIN)) {
        proto_fail(error, PROTO_FAILED, "cannot find occd-worker without /proc/self/exe");
        return NULL;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0) {
        proto_fail(error, PROTO_FAILED, "cannot make a socket for the worker: %s", strerror(errno));
        return NULL;
    }
    struct worker_process *worker = calloc(1, sizeof *worker);
    if (!worker || send_job(fds[0], sysroot, job, error) < 0 ||
        uv_poll_init(loop, &worker->poll, fds[0]) < 0) {
        proto_no_memory(error);
        close(fds[0]);
        close(fds[1]);
        free(worker);
        return NULL;
    }
    worker->fd = fds[0];
    worker->deadline_ms = deadline_ms;
    worker->renewable = job->probe.present;
    worker->listening = true;
    worker->callbacks = callbacks;
    worker->owner = owner;
    worker_report_init(&worker->report);
    int result = spawn(worker, loop, path, fds[1], error);
    close(fds[1]);
    return result < 0 ? NULL : worker;
}

void worker_process_cancel(struct worker_process *worker)
{
    stop_listening(worker);
    kill_group(worker);
}

bool worker_process_is_stuck(const struct worker_process *worker)
{
    return worker->killed_at && uv_now(worker->process.loop) - worker->killed_at > STUCK_AFTER_MS;
}

void worker_process_abandon(struct worker_process *worker)
{
    kill_group(worker);
    release(worker);
}
