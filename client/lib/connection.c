#include "client/lib/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "proto/base/limits.h"

#define DEFAULT_TIMEOUT_MS 5000
#define BACKLOG_PAUSE_MS 2
#define CALLBACK_EVERY_MS 100
#define ZONE_SIZE 8192
#define READ_SIZE 4096
#define IDLE_CAPACITY (64u << 10) /* a large reply's memory is not kept for the job's life */

void connection_start_deadline(occd_client *client)
{
    /* The clock's reading is rounded down, so one more keeps the deadline from coming early. */
    client->deadline =
        client->timeout_ms < 0 ? INT64_MAX : MILLISECONDS_NOW() + client->timeout_ms + 1;
}

static int fail_timeout(occd_client *client)
{
    return CLIENT_FAIL(client, OCCD_ERROR_TIMEOUT, "occd did not answer within %d ms",
                       client->timeout_ms);
}

/* Waits for poll() events until the deadline. Without events, it pauses and then succeeds. */
static int wait_for(occd_client *client, short events)
{
    struct pollfd watched = {events ? client->fd : -1, events, 0};
    int64_t slice = !events ? BACKLOG_PAUSE_MS : client->waiting ? CALLBACK_EVERY_MS : INT32_MAX;
    int64_t began = MILLISECONDS_NOW();
    bool has_called = false;
    int outcome = 0;

    for (int64_t now = began; outcome == 0;) {
        int64_t left = client->deadline - now;
        int ready = left > 0 ? poll(&watched, 1, (int)(left < slice ? left : slice)) : 0;

        if (ready > 0)
            break;
        if (ready < 0 && errno != EINTR)
            outcome = CLIENT_FAIL(client, OCCD_ERROR_CONNECTION, "cannot wait for occd: %m");
        now = MILLISECONDS_NOW();
        if (left <= 0) {
            outcome = fail_timeout(client);
        } else if (outcome == 0 && client->waiting) {
            has_called = true;
            if (client->waiting(client->waiting_context, now - began) != 0)
                outcome = CLIENT_FAIL(client, OCCD_ERROR_INTERRUPTED, "the call was interrupted");
        }
        if (!events)
            break;
    }
    if (has_called && client->waiting)
        client->waiting(client->waiting_context, -1);
    return outcome;
}

static ino_t inode_of(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

static void adopt(occd_client *client, int fd)
{
    client->fd = fd;
    client->owner = getpid();
    client->inode = inode_of(fd);
}

static void connection_drop(occd_client *client)
{
    struct client_fallback *fallback = &client->fallback;
    int code = (int)client->error.code;

    /* A forked child may have closed every descriptor, and given this number to something else. */
    if (client->fd >= 0 && inode_of(client->fd) == client->inode) {
        /* The daemon is to see the end, even if forked children still have the descriptor. */
        if (fallback->in_use && client->owner == getpid())
            shutdown(client->fd, SHUT_RDWR);
        close(client->fd);
    }
    client->fd = -1;
    if (fallback->in_use)
        fallback->ended(fallback->context,
                        code == OCCD_ERROR_TIMEOUT || code == OCCD_ERROR_INTERRUPTED);
    fallback->in_use = false;
}

/* A connection that came through a fork is the parent's, and is dropped here. */
static bool connection_is_open(occd_client *client)
{
    if (client->fd >= 0 && client->owner != getpid())
        connection_drop(client);
    return client->fd >= 0;
}

static int open_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    /* The job has closed a standard stream. What it prints must not reach the daemon. */
    int higher = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return higher;
}

static int fail_connect(occd_client *client)
{
    const char *path = client->address.sun_path;

    if (errno == ENOENT || errno == ECONNREFUSED || errno == ENOTDIR)
        return CLIENT_FAIL(client, OCCD_ERROR_ABSENT, "no occd is listening on %s: %m", path);
    return CLIENT_FAIL(
        client, errno == EACCES || errno == EPERM ? OCCD_ERROR_DENIED : OCCD_ERROR_CONNECTION,
        "cannot connect to %s: %m", path);
}

static int connect_to_socket(occd_client *client)
{
    if (client->attached)
        return CLIENT_FAIL(client, OCCD_ERROR_ABSENT,
                           "the attached connection has ended, or is another process's");
    if (!client->address.sun_path[0])
        return CLIENT_FAIL(client, OCCD_ERROR_INVALID, "the socket's path must have 1 to %zu bytes",
                           sizeof client->address.sun_path - 1);
    int fd = open_socket();
    if (fd < 0)
        return CLIENT_FAIL(client, OCCD_ERROR_CONNECTION, "cannot make a socket: %m");
    while (connect(fd, (const struct sockaddr *)&client->address, sizeof client->address) < 0) {
        /* A full backlog gives nothing to wait on, so the connection is tried again. */
        if ((errno == EAGAIN ? wait_for(client, 0) : fail_connect(client)) < 0) {
            close(fd);
            return -1;
        }
    }
    adopt(client, fd);
    return 0;
}

static int fall_back(occd_client *client)
{
    struct client_fallback *fallback = &client->fallback;
    char message[sizeof client->error.message] = "";
    int fd = -1;
    int code = fallback->start(fallback->context, &fd, message, sizeof message);

    if (code != OCCD_OK)
        return CLIENT_FAIL(client, code, "%s", message);
    client->error = (struct proto_error){0};
    fallback->in_use = true;
    adopt(client, fd);
    return 0;
}

int connection_open(occd_client *client)
{
    if (connection_is_open(client) || connect_to_socket(client) == 0)
        return 0;
    return client->fallback.start && (int)client->error.code == OCCD_ERROR_ABSENT
               ? fall_back(client)
               : -1;
}

static occd_client *new_client(void)
{
    occd_client *client = calloc(1, sizeof *client);

    if (!client || !(client->zone = msgpack_zone_new(ZONE_SIZE))) {
        free(client);
        return NULL;
    }
    client->fd = -1;
    client->address.sun_family = AF_UNIX;
    client->timeout_ms = DEFAULT_TIMEOUT_MS;
    return client;
}

occd_client *occd_open(const char *socket_path)
{
    const char *variable = secure_getenv("OCCD_SOCKET");
    const char *path = socket_path             ? socket_path
                       : variable && *variable ? variable
                                               : PROTO_DEFAULT_SOCKET;
    occd_client *client = new_client();

    if (client && strlen(path) < sizeof client->address.sun_path)
        memcpy(client->address.sun_path, path, strlen(path) + 1);
    return client;
}

occd_client *occd_attach(int fd)
{
    occd_client *client = new_client();

    if (client) {
        client->attached = true;
        adopt(client, fd);
    }
    return client;
}

void occd_set_fallback(occd_client *client,
                       int (*start)(void *context, int *fd, char *message, size_t size),
                       void (*ended)(void *context, int timed_out), void (*release)(void *context),
                       void *context)
{
    if (client)
        client->fallback = (struct client_fallback){start, ended, release, context, false};
}

void occd_close(occd_client *client)
{
    if (!client)
        return;
    connection_drop(client);
    if (client->fallback.release)
        client->fallback.release(client->fallback.context);
    proto_buffer_free(&client->request);
    proto_buffer_free(&client->input);
    proto_buffer_free(&client->named);
    msgpack_zone_free(client->zone);
    msgpack_zone_free(client->gpus.zone);
    free(client);
}

void occd_set_timeout(occd_client *client, int milliseconds)
{
    if (client)
        client->timeout_ms = milliseconds;
}

void occd_set_wait_callback(occd_client *client,
                            int (*waiting)(void *context, int64_t milliseconds), void *context)
{
    if (client) {
        client->waiting = waiting;
        client->waiting_context = context;
    }
}

void occd_mark_keys(occd_client *client, int marked)
{
    if (client)
        client->marks_keys = marked;
}

void occd_set_environment(occd_client *client, const char *const *environment)
{
    if (client)
        client->environment = environment;
}

const char *occd_error_message(const occd_client *client)
{
    return client ? client->error.message : "out of memory";
}

const char *occd_error_key(const occd_client *client)
{
    return client ? client->error.key : "";
}

const char *occd_version(void)
{
    return OCCD_BUILD_VERSION;
}

/* Requests and their replies */

enum outcome {
    ANSWERED,
    REFUSED, /* by the daemon, which keeps the connection */
    BROKEN,
    SILENT, /* the connection ended before a byte came */
};

static void begin_request(occd_client *client, const char *method)
{
    if (client->request.capacity > IDLE_CAPACITY)
        proto_buffer_free(&client->request);
    proto_buffer_truncate(&client->request, 0);
    /* Id 0 is the daemon's, for refusing a connection. */
    client->id = client->id % INT8_MAX + 1;
    proto_rpc_begin_request(client->id, method, &client->request);
}

/* A daemon that has hung up is no failure here: it may have said why. */
static int send_request(occd_client *client)
{
    const struct proto_buffer *request = &client->request;

    for (size_t sent = 0; sent < request->length;) {
        ssize_t count = send(client->fd, request->data + sent, request->length - sent,
                             MSG_NOSIGNAL | MSG_DONTWAIT);

        if (count >= 0)
            sent += (size_t)count;
        else if (errno != EAGAIN && errno != EINTR)
            return errno == EPIPE || errno == ECONNRESET
                       ? 0
                       : CLIENT_FAIL(client, OCCD_ERROR_CONNECTION, "cannot write to occd: %m");
        else if (wait_for(client, POLLOUT) < 0)
            return -1;
    }
    return 0;
}

/* The number of new bytes, 0 at the connection's end, or -1. */
static ssize_t receive(occd_client *client)
{
    struct proto_buffer *input = &client->input;
    ssize_t count;

    if (!proto_buffer_reserve(input, READ_SIZE))
        return proto_no_memory(&client->error);
    do {
        if (wait_for(client, POLLIN) < 0)
            return -1;
        count = recv(client->fd, input->data + input->length, input->capacity - input->length,
                     MSG_DONTWAIT);
    } while (count < 0 && (errno == EAGAIN || errno == EINTR));
    if (count > 0) {
        input->length += (size_t)count;
        return count;
    }
    CLIENT_FAIL(client, OCCD_ERROR_CONNECTION, "occd closed the connection without an answer");
    return 0;
}

static int fail_garbled(occd_client *client)
{
    if (client->error.code == PROTO_NO_MEMORY)
        return -1;
    return CLIENT_FAIL(client, OCCD_ERROR_CONNECTION, "the reply is not one of occd's: %s",
                       client->error.message);
}

static void take_notification(occd_client *client, const struct proto_rpc *rpc)
{
    struct proto_progress progress;

    if (client->on_progress && proto_rpc_is(rpc, "progress") &&
        exchange_decode(client, rpc->body, &proto_progress_message, &progress) == 0)
        client->on_progress(client->progress_context, &progress);
}

#define OLDER_DAEMON "the occd that answers is older than this client, and does not know "
#define UPGRADE ": upgrade occd, and restart it"

/* The client sends only methods and keys that it knows, so a daemon that lacks one is older. */
static void explain_older_daemon(struct proto_error *error)
{
    static const char unknown_key[] = "unknown key '";
    const char *quote = strchr(error->message, '\''), *key = strstr(error->message, unknown_key);

    if (error->code == PROTO_UNKNOWN_METHOD && quote)
        proto_fail(error, PROTO_UNKNOWN_METHOD, OLDER_DAEMON "the method %s" UPGRADE, quote);
    else if (error->code == PROTO_INVALID && key && key + strlen(unknown_key) == quote + 1)
        proto_fail(error, PROTO_UNSUPPORTED, OLDER_DAEMON "`%.*s`" UPGRADE,
                   (int)strcspn(quote + 1, "'"), quote + 1);
}

static enum outcome take_reply(occd_client *client, const struct proto_rpc *rpc)
{
    bool ours = rpc->type == PROTO_RPC_REPLY && rpc->id == client->id;

    if (rpc->failure && (ours || rpc->id == 0)) {
        proto_rpc_failure(rpc->failure, &client->error);
        explain_older_daemon(&client->error);
        /* Past some limits the daemon hangs up. */
        return ours && client->error.code != PROTO_LIMIT ? REFUSED : BROKEN;
    }
    if (ours)
        return ANSWERED;
    proto_fail(&client->error, PROTO_INVALID, "it answers another request");
    fail_garbled(client);
    return BROKEN;
}

/* With `items`, a result that is an array stays packed, and the reply has no body. */
static int parse(occd_client *client, size_t length, struct proto_rpc *rpc,
                 struct proto_items *items)
{
    const char *bytes = client->input.data;

    if (!items || !proto_rpc_split_reply(bytes, length, client->id, client->zone, items))
        return proto_rpc_parse(bytes, length, client->zone, rpc, &client->error);
    *rpc = (struct proto_rpc){.type = PROTO_RPC_REPLY, .id = client->id};
    return 0;
}

static enum outcome await_reply(occd_client *client, struct proto_rpc *rpc,
                                struct proto_items *items)
{
    struct proto_buffer *input = &client->input;
    struct proto_frame frame = {0};
    bool heard = false;
    size_t length;

    for (;;) {
        enum proto_frame_result scanned =
            proto_frame_scan(&frame, input->data, input->length, PROTO_MAX_REPLY, &length);

        if (scanned == PROTO_FRAME_PARTIAL) {
            ssize_t count = receive(client);

            if (count <= 0)
                return count == 0 && !heard ? SILENT : BROKEN;
            heard = true;
            continue;
        }
        msgpack_zone_clear(client->zone);
        if (scanned != PROTO_FRAME_COMPLETE)
            proto_fail(&client->error, PROTO_INVALID, "it is too large, too deep or not msgpack");
        if (scanned != PROTO_FRAME_COMPLETE || parse(client, length, rpc, items) < 0) {
            fail_garbled(client);
            return BROKEN;
        }
        if (rpc->type != PROTO_RPC_NOTIFICATION) {
            /* What follows the reply would be taken for the start of the next. */
            if (length < input->length)
                connection_drop(client);
            return take_reply(client, rpc);
        }
        take_notification(client, rpc);
        proto_buffer_consume(input, length);
    }
}

static enum outcome attempt(occd_client *client, struct proto_rpc *rpc, struct proto_items *items)
{
    if (client->input.capacity > IDLE_CAPACITY)
        proto_buffer_free(&client->input);
    proto_buffer_truncate(&client->input, 0);
    enum outcome outcome = send_request(client) < 0 ? BROKEN : await_reply(client, rpc, items);
    if (outcome == BROKEN || outcome == SILENT)
        connection_drop(client);
    return outcome;
}

static int run(occd_client *client, struct proto_rpc *rpc, struct proto_items *items)
{
    if (client->request.state != PROTO_BUFFER_OK)
        return proto_no_memory(&client->error);
    /* An old connection that ends at once is a daemon's restart. */
    enum outcome outcome = connection_is_open(client) ? attempt(client, rpc, items) : SILENT;
    if (outcome == SILENT)
        outcome = connection_open(client) < 0 ? BROKEN : attempt(client, rpc, items);
    return outcome == ANSWERED ? 0 : -1;
}

const msgpack_object *exchange_call(occd_client *client, const char *method,
                                    const struct proto_message *message, const void *arguments)
{
    struct proto_rpc rpc = {0};

    begin_request(client, method);
    proto_encode(message, arguments, &client->request);
    return run(client, &rpc, NULL) < 0 ? NULL : rpc.body;
}

int exchange_call_batch(occd_client *client, const char *device, const struct proto_buffer *queries,
                        size_t count, struct proto_items *entries)
{
    struct proto_rpc rpc = {0};

    begin_request(client, "batch");
    msgpack_pack_map(PROTO_PACKER(&client->request), 2);
    proto_encode_text("device", &client->request);
    proto_encode_text(device, &client->request);
    proto_encode_text("shapes", &client->request);
    msgpack_pack_array(PROTO_PACKER(&client->request), count);
    proto_buffer_append(&client->request, queries->data, queries->length);

    if (run(client, &rpc, entries) < 0)
        return -1;
    if (!rpc.body && entries->count == count)
        return 0;
    return CLIENT_FAIL(client, OCCD_ERROR_CONNECTION,
                       "the reply does not have one answer for each query");
}

int exchange_decode(occd_client *client, const msgpack_object *result,
                    const struct proto_message *message, void *value)
{
    if (!result)
        return -1;
    if (proto_decode(message, result, PROTO_LENIENT, client->zone, value, &client->error) < 0)
        return fail_garbled(client);
    return 0;
}

int exchange_decode_list(occd_client *client, const msgpack_object *result,
                         const struct proto_message *message, msgpack_zone *zone,
                         struct proto_list *list)
{
    if (!result)
        return -1;
    if (proto_decode_list(message, result, PROTO_LENIENT, zone, list, &client->error) < 0)
        return fail_garbled(client);
    return 0;
}

int exchange_devices(occd_client *client, const struct proto_devices_request *request,
                     msgpack_zone *zone, struct proto_list *list)
{
    return exchange_decode_list(
        client, exchange_call(client, "devices", &proto_devices_request_message, request),
        &proto_device_message, zone, list);
}

static int decode_answer(occd_client *client, const msgpack_object *result, bool brief,
                         struct proto_answer *answer)
{
    if (!brief)
        return exchange_decode(client, result, &proto_answer_message, answer);
    proto_init(&proto_answer_message, answer);
    return exchange_decode(client, result, &proto_brief_answer_message, answer);
}

int exchange_query(occd_client *client, const char *method, const struct proto_query *query,
                   struct proto_answer *answer)
{
    return decode_answer(client, exchange_call(client, method, &proto_query_message, query),
                         query->brief, answer);
}

int exchange_next_answer(occd_client *client, struct proto_items *entries, bool any_brief,
                         struct proto_answer *answer, struct proto_error *refusal)
{
    struct proto_failure failure;
    msgpack_object entry;

    msgpack_zone_clear(client->zone);
    if (proto_unpack_next(entries, client->zone, &entry, &client->error) < 0)
        return -1;
    bool brief =
        any_brief && !proto_find_value(&entry, "device") && !proto_find_value(&entry, "error");
    int outcome = decode_answer(client, &entry, brief, answer);
    if (outcome == 0 || brief)
        return outcome;
    if (exchange_decode(client, &entry, &proto_failure_message, &failure) < 0)
        return -1;
    proto_fail(refusal, (enum proto_code)proto_or(failure.code, PROTO_FAILED), "%s", failure.error);
    explain_older_daemon(refusal);
    return 1;
}
