#include "daemon/worker/worker.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE 65536

int channel_send(int fd, const char *method, const struct proto_message *message, const void *value)
{
    SCOPED_BUFFER output = {0};
    size_t sent = 0;

    proto_rpc_notify(method, message, value, &output);
    while (output.state == PROTO_BUFFER_OK && sent < output.length) {
        ssize_t count = send(fd, output.data + sent, output.length - sent, MSG_NOSIGNAL);
        if (count >= 0)
            sent += (size_t)count;
        else if (errno != EINTR)
            break;
    }
    return output.state == PROTO_BUFFER_OK && sent == output.length ? 0 : -1;
}

static int read_more(struct channel *channel, struct proto_error *error)
{
    struct proto_buffer *input = &channel->input;
    ssize_t count;

    if (!proto_buffer_reserve(input, READ_SIZE))
        return proto_no_memory(error);
    do
        count = read(channel->fd, input->data + input->length, READ_SIZE);
    while (count < 0 && errno == EINTR);
    if (count <= 0)
        return proto_fail(error, PROTO_FAILED, "it ended without a whole message");
    input->length += (size_t)count;
    return 0;
}

int channel_receive(struct channel *channel, struct proto_rpc *rpc, struct proto_error *error)
{
    struct proto_buffer *input = &channel->input;
    struct proto_frame frame = {0};
    enum proto_frame_result result;

    if (!channel->zone && !(channel->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)))
        return proto_no_memory(error);
    proto_buffer_consume(input, channel->taken);
    while ((result = proto_frame_scan(&frame, input->data, input->length, PROTO_MAX_REQUEST,
                                      &channel->taken)) == PROTO_FRAME_PARTIAL) {
        if (read_more(channel, error) < 0)
            return -1;
    }
    if (result != PROTO_FRAME_COMPLETE)
        return proto_fail(error, PROTO_INVALID, "the message is malformed or too large");
    if (proto_rpc_parse(input->data, channel->taken, channel->zone, rpc, error) < 0)
        return -1;
    if (rpc->type != PROTO_RPC_NOTIFICATION || !rpc->body)
        return proto_fail(error, PROTO_INVALID, "the message is not a notification");
    return 0;
}

void channel_close(struct channel *channel)
{
    close(channel->fd);
    proto_buffer_free(&channel->input);
    msgpack_zone_free(channel->zone);
}

#define PROGRESS_INTERVAL 0.1

static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;

int worker_fail(struct worker *worker, enum proto_outcome outcome, const char *format, ...)
{
    char message[sizeof worker->done.message];

    if (worker_status(worker) < 0)
        return -1;
    FORMAT_ARGUMENTS(message, format);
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
    double now = SECONDS_NOW();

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

#define HOST_PID_NAMESPACE "pid:[4026531836]" /* fixed in the kernel */

bool sysfs_read(const struct worker *worker, char *text, size_t size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    size_t root = (size_t)snprintf(path, sizeof path, "%s", worker->job.sysroot);

    va_start(arguments, format);
    vsnprintf(path + root, sizeof path - root, format, arguments);
    va_end(arguments);

    SCOPED_FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, size - 1, file) : 0;
    if (length && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    return length > 0;
}

int sysfs_access(const struct worker *worker, int mode, const char *file)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s%s", worker->job.sysroot, file);
    return access(path, mode) == 0 ? 0 : errno;
}

bool sysfs_has_host_pids(const struct worker *worker)
{
    char path[PATH_MAX], namespace[64] = "";

    snprintf(path, sizeof path, "%s/proc/self/ns/pid", worker->job.sysroot);
    return readlink(path, namespace, sizeof namespace - 1) < 0 ||
           strcmp(namespace, HOST_PID_NAMESPACE) == 0;
}

/* A container can share the host's pids. Docker, Podman and Apptainer then still leave a mark. */
bool sysfs_in_container(const struct worker *worker)
{
    return !sysfs_has_host_pids(worker) || sysfs_access(worker, F_OK, "/.dockerenv") == 0 ||
           sysfs_access(worker, F_OK, "/run/.containerenv") == 0 ||
           sysfs_access(worker, F_OK, "/.singularity.d") == 0;
}
