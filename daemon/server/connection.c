#include "daemon/server/connection.h"
#include "proto/base/system.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A turn ends once its replies reach this size, or after this time, so that others get theirs. */
#define TURN_BYTES (64u << 10)
#define TURN_NANOSECONDS 2000000
/* A slice is longer, because its request is unpacked again for each one. */
#define SLICE_NANOSECONDS 5000000

/* The first call, with `*ends_at` 0, sets the time. */
static bool is_time_up(uint64_t *ends_at, uint64_t allowed)
{
    /* The exact clock would add a thirtieth to a request. This one ticks every 1 to 10 ms. */
    uint64_t now = (uint64_t)proto_nanoseconds(CLOCK_MONOTONIC_COARSE);

    if (*ends_at == 0)
        *ends_at = now + allowed;
    return now >= *ends_at;
}

bool request_is_slice_over(struct request *request)
{
    return is_time_up(&request->slice_ends_at, SLICE_NANOSECONDS);
}

void *request_progress(const struct request *request)
{
    return request->connection->unfinished.progress;
}

void *request_begin_progress(struct request *request, size_t size, void (*release)(void *))
{
    struct unfinished *unfinished = &request->connection->unfinished;

    unfinished->progress = calloc(1, size);
    if (!unfinished->progress) {
        proto_no_memory(&request->error);
        return NULL;
    }
    unfinished->size = size;
    unfinished->release = release;
    return unfinished->progress;
}

void connection_drop_unfinished(struct connection *connection)
{
    struct unfinished *unfinished = &connection->unfinished;

    if (!unfinished->progress)
        return;
    if (unfinished->release)
        unfinished->release(unfinished->progress);
    free(unfinished->progress);
    unfinished->progress = NULL;
    unfinished->size = 0;
    proto_buffer_free(&unfinished->reply);
}

/* The id of a request that cannot be parsed whole, or 0. */
static uint32_t peek_id(struct server *server, const char *bytes, size_t available)
{
    struct proto_error error;
    msgpack_object id;
    size_t length;

    if (available < 3 || memcmp(bytes, "\x94\x00", 2) != 0 ||
        proto_frame_scan(&(struct proto_frame){0}, bytes + 2, available - 2, 9, &length) !=
            PROTO_FRAME_COMPLETE ||
        proto_unpack(bytes + 2, length, server->zone, &id, &error) < 0)
        return 0;
    return id.type == MSGPACK_OBJECT_POSITIVE_INTEGER ? (uint32_t)id.via.u64 : 0;
}

static void set_state(struct connection *connection, enum connection_state state)
{
    if (connection->state == CONNECTION_WANTING)
        TAILQ_REMOVE(&connection->server->wanting_room, connection, wanting_link);
    connection->state = state;
}

/* Ends the reading after input that leaves no way to find the next request. */
static void refuse(struct connection *connection, const char *bytes, size_t available,
                   const struct proto_error *error)
{
    struct server *server = connection->server;

    server->counters->refused_requests++;
    log_client_event(server->log, "refused a request of uid %u: %s", connection->user->uid,
                     error->message);
    proto_rpc_error(peek_id(server, bytes, available), error, &server->replies);
    set_state(connection, CONNECTION_REFUSED);
    connection_drop_unfinished(connection);
}

static void refuse_frame(struct connection *connection, const char *bytes, size_t available,
                         enum proto_frame_result result)
{
    struct proto_error error;

    if (result == PROTO_FRAME_TOO_LARGE)
        proto_fail(&error, PROTO_LIMIT, "the request is larger than the limit of %u MiB",
                   PROTO_MAX_REQUEST >> 20);
    else if (result == PROTO_FRAME_TOO_DEEP)
        proto_fail(&error, PROTO_LIMIT, "the request is nested deeper than the limit of %d levels",
                   PROTO_MAX_DEPTH);
    else
        proto_fail(&error, PROTO_INVALID, "the request is not msgpack");
    refuse(connection, bytes, available, &error);
}

/* A reply may be many megabytes, so it changes hands between slices and is not copied. */
static void begin_reply(struct request *request)
{
    if (!request_progress(request)) {
        proto_rpc_begin_reply(request->rpc.id, request->reply);
        return;
    }
    assert(request->reply->length == 0); /* it is the first of its turn */
    proto_buffer_swap(request->reply, &request->connection->unfinished.reply);
}

static enum request_outcome keep_unfinished(struct request *request, size_t start)
{
    struct proto_buffer *reply = request->reply, *kept = &request->connection->unfinished.reply;

    if (start == 0)
        proto_buffer_swap(reply, kept);
    else if (proto_buffer_append(kept, reply->data + start, reply->length - start) < 0)
        return proto_no_memory(&request->error);
    proto_buffer_shrink(kept);
    return REQUEST_UNFINISHED;
}

/* Whether the kernel will take a turn's replies whole, so that none of them need be held. */
static bool is_writable(const struct connection *connection)
{
    struct pollfd end = {connection->ends[connection->end_count - 1].fd, POLLOUT, 0};

    return poll(&end, 1, 0) == 1;
}

static void want_room(struct connection *connection, struct held wanted)
{
    connection->state = CONNECTION_WANTING;
    connection->wanted = wanted;
    TAILQ_INSERT_TAIL(&connection->server->wanting_room, connection, wanting_link);
}

/* The request starts anew later. It asks for twice what it has needed, so as to restart seldom. */
static enum request_outcome wait_for_room(struct request *request, size_t needed)
{
    struct connection *connection = request->connection;

    if (connection->user->stalled) {
        connection->server->counters->refused_requests++;
        return fair_share_fail(&request->error);
    }
    want_room(connection, (struct held){.replies = 2 * needed});
    return REQUEST_WAIT;
}

static enum request_outcome run(struct request *request)
{
    struct proto_buffer *reply = request->reply;
    size_t start = reply->length;

    if (request->rpc.type == PROTO_RPC_NOTIFICATION)
        return REQUEST_DEFERRED;
    if (request->rpc.type == PROTO_RPC_REPLY)
        return proto_fail(&request->error, PROTO_INVALID, "expected a request, not a reply");
    begin_reply(request);
    enum request_outcome outcome = request->connection->server->dispatch(request);
    bool finished = outcome == REQUEST_DONE;
    if (!finished && outcome != REQUEST_UNFINISHED)
        return outcome;
    if (reply->state == PROTO_BUFFER_AT_LIMIT)
        return proto_fail(&request->error, PROTO_LIMIT,
                          "the reply is larger than the limit of %u MiB", PROTO_MAX_REPLY >> 20);
    if (reply->state == PROTO_BUFFER_NO_MEMORY)
        return proto_no_memory(&request->error);
    struct held needed = {.replies = reply->length +
                                     (finished ? 0 : request->connection->unfinished.size)};
    if (!fair_share_allows(request->connection, needed) &&
        !(finished && reply->length - start <= TURN_BYTES && is_writable(request->connection)))
        return wait_for_room(request, needed.replies);
    return finished ? REQUEST_DONE : keep_unfinished(request, start);
}

static int parse(struct request *request, const char *bytes, size_t length)
{
    if (request->connection->frame.values > PROTO_MAX_VALUES)
        return proto_fail(&request->error, PROTO_LIMIT,
                          "the request has more keys and values than the limit of %d",
                          PROTO_MAX_VALUES);
    return proto_rpc_parse(bytes, length, request->zone, &request->rpc, &request->error);
}

/* Appends the reply to one message. False, with the state set, if the message must come again. */
static bool answer(struct connection *connection, const char *bytes, size_t length)
{
    struct server *server = connection->server;
    size_t start = server->replies.length;
    enum request_outcome outcome = REQUEST_FAILED;
    struct request request;

    request.context = server->context;
    request.connection = connection;
    request.uid = connection->user->uid;
    request.admin = connection->admin;
    request.zone = server->zone;
    request.reply = &server->replies;
    request.slice_ends_at = 0;
    if (parse(&request, bytes, length) == 0)
        outcome = run(&request);
    else
        request.rpc.id = peek_id(server, bytes, length);
    if (outcome != REQUEST_DONE)
        proto_buffer_truncate(&server->replies, start);
    if (outcome == REQUEST_FAILED) {
        server->counters->errors++;
        proto_rpc_error(request.rpc.id, &request.error, &server->replies);
    }
    msgpack_zone_clear(server->zone);
    server->zone_grown |= length > CONNECTION_FREE_BYTES;
    if (outcome == REQUEST_UNFINISHED)
        connection->unfinished.request_length = length;
    else
        connection_drop_unfinished(connection);
    if (outcome == REQUEST_WAIT || outcome == REQUEST_UNFINISHED) {
        if (connection->state != CONNECTION_WANTING)
            connection->state = outcome == REQUEST_WAIT ? CONNECTION_WAITING : CONNECTION_BEHIND;
        return false;
    }
    server->counters->requests++;
    return true;
}

/* The clock starts with the second request, since most turns have only one. */
static bool is_turn_over(const struct server *server, uint64_t *ends_at)
{
    return is_time_up(ends_at, TURN_NANOSECONDS) || server->replies.length >= TURN_BYTES;
}

/* Answers the complete requests among these bytes, for one turn. Returns the bytes that it used. */
static size_t answer_complete(struct connection *connection, const char *bytes, size_t available)
{
    size_t used = 0, length = connection->unfinished.request_length;
    uint64_t ends_at = 0;

    connection->state = CONNECTION_READING;
    while (used < available && connection->server->replies.state == PROTO_BUFFER_OK) {
        if (used > 0 && is_turn_over(connection->server, &ends_at)) {
            connection->state = CONNECTION_BEHIND;
            break;
        }
        enum proto_frame_result result =
            connection->unfinished.progress
                ? PROTO_FRAME_COMPLETE
                : proto_frame_scan(&connection->frame, bytes + used, available - used,
                                   PROTO_MAX_REQUEST, &length);
        if (result == PROTO_FRAME_PARTIAL)
            break;
        if (result != PROTO_FRAME_COMPLETE) {
            refuse_frame(connection, bytes + used, available - used, result);
            break;
        }
        if (!answer(connection, bytes + used, length))
            break;
        used += length;
    }
    return connection->state == CONNECTION_REFUSED ? available : used;
}

/* Answers what is held and what has just arrived, into the server's buffer, and holds the rest. */
static void take_in(struct connection *connection, const char *bytes, size_t count)
{
    struct proto_buffer *input = &connection->input;
    size_t offered = input->length + count;
    struct proto_error error;

    if (input->length == 0) {
        size_t used = answer_complete(connection, bytes, count);

        if (used == count)
            return;
        proto_buffer_append(input, bytes + used, count - used);
    } else if (count == 0 || proto_buffer_append(input, bytes, count) == 0) {
        proto_buffer_consume(input, answer_complete(connection, input->data, input->length));
    }
    if (input->state != PROTO_BUFFER_OK) {
        proto_no_memory(&error);
        refuse(connection, input->data, input->length, &error);
        input->length = 0;
    }
    if (input->length == 0)
        proto_buffer_free(input);
    else if (input->length < offered)
        proto_buffer_shrink(input);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static struct connection_end *output_end(struct connection *connection)
{
    return &connection->ends[connection->end_count - 1];
}

static void watch(struct connection_end *end, int events)
{
    if (end->events == events)
        return;
    end->events = events;
    uv_poll_start(&end->poll, events, on_ready);
}

/* Call after appending to `output`, or ending a call. */
static void update_interest(struct connection *connection)
{
    bool unsent = connection->output.length > 0 || connection->output.state != PROTO_BUFFER_OK;
    bool finished = connection->state == CONNECTION_FINISHED && LIST_EMPTY(&connection->calls);
    /* Being writable is also the cue for the next turn, and for closing. */
    int write = unsent || finished || connection->state == CONNECTION_BEHIND ? UV_WRITABLE : 0;
    int read = connection->state == CONNECTION_REFUSED ||
                       (connection->state == CONNECTION_READING && !unsent)
                   ? UV_READABLE
                   : 0;

    if (connection->queued_events)
        read = write = 0;
    if (connection->end_count == 1) {
        watch(connection->ends, read | write);
    } else {
        watch(&connection->ends[0], read);
        watch(&connection->ends[1], write);
    }
}

void call_begin(struct call *call, const struct request *request, void (*on_abandon)(struct call *))
{
    *call = (struct call){
        .connection = request->connection, .id = request->rpc.id, .on_abandon = on_abandon};
    LIST_INSERT_HEAD(&call->connection->calls, call, link);
}

static void end_call(struct call *call)
{
    LIST_REMOVE(call, link);
    update_interest(call->connection);
    call->connection = NULL;
}

void call_reply(struct call *call, const struct proto_message *message, const void *result)
{
    if (!call->connection)
        return;
    struct proto_buffer *output = &call->connection->output;
    size_t start = output->length;
    bool was_intact = output->state == PROTO_BUFFER_OK;

    proto_rpc_begin_reply(call->id, output);
    proto_encode(message, result, output);
    if (was_intact && output->state != PROTO_BUFFER_OK) {
        struct proto_error error;

        proto_no_memory(&error);
        proto_buffer_truncate(output, start);
        proto_rpc_error(call->id, &error, output);
    }
    end_call(call);
}

void call_fail(struct call *call, const struct proto_error *error)
{
    if (!call->connection)
        return;
    call->connection->server->counters->errors++;
    proto_rpc_error(call->id, error, &call->connection->output);
    end_call(call);
}

void call_notify(struct call *call, const char *method, const struct proto_message *message,
                 const void *value)
{
    if (!call->connection)
        return;
    struct proto_buffer *output = &call->connection->output;
    size_t start = output->length;

    /* A client that is behind loses progress reports, not memory of ours. */
    if (start > CONNECTION_FREE_BYTES || output->state != PROTO_BUFFER_OK)
        return;
    proto_rpc_notify(method, message, value, output);
    if (output->state != PROTO_BUFFER_OK)
        proto_buffer_truncate(output, start);
    update_interest(call->connection);
}

/* The end of a client's input ends the calls that have on_abandon. Its leaving ends `all`. */
static void abandon_calls(struct connection *connection, bool all)
{
    for (struct call *call = LIST_FIRST(&connection->calls); call;) {
        if (!all && !call->on_abandon) {
            call = LIST_NEXT(call, link);
            continue;
        }
        LIST_REMOVE(call, link);
        call->connection = NULL;
        if (call->on_abandon)
            call->on_abandon(call);
        call = LIST_FIRST(&connection->calls);
    }
}

void connection_share_out_room(struct server *server)
{
    for (struct connection *connection = TAILQ_FIRST(&server->wanting_room), *next; connection;
         connection = next) {
        struct held wanted = {connection->input.length + connection->wanted.requests,
                              connection->output.length + connection->wanted.replies};

        next = TAILQ_NEXT(connection, wanting_link);
        /* The room is charged at once, so that no more are woken than it is enough for. */
        if (!fair_share_charge(connection, wanted) && !connection->user->stalled)
            continue;
        connection->active_at = uv_now(server->loop);
        set_state(connection, connection->wanted.requests ? CONNECTION_READING : CONNECTION_BEHIND);
        update_interest(connection);
    }
}

static bool charge(struct connection *connection, struct held bytes)
{
    struct held before = connection->held;

    if (!fair_share_charge(connection, bytes))
        return false;
    if (connection->held.requests < before.requests || connection->held.replies < before.replies)
        connection_share_out_room(connection->server);
    return true;
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;

    if (--connection->end_count == 0)
        free(connection);
}

void connection_close(struct connection *connection)
{
    if (connection->state == CONNECTION_CLOSED)
        return;
    set_state(connection, CONNECTION_CLOSED);
    abandon_calls(connection, true);
    fair_share_withdraw(connection);
    charge(connection, (struct held){0});
    proto_buffer_free(&connection->input);
    proto_buffer_free(&connection->output);
    connection_drop_unfinished(connection);
    for (int i = 0; i < connection->end_count; i++) {
        uv_close((uv_handle_t *)&connection->ends[i].poll, on_closed);
        if (connection->ends[i].watched_fd != connection->ends[i].fd)
            close(connection->ends[i].watched_fd);
        close(connection->ends[i].fd);
    }
    LIST_REMOVE(connection, link);
    connection->user->connections--;
    fair_share_drop_if_unused(connection->user);
    if (--connection->server->connection_count == 0 && connection->server->on_empty)
        connection->server->on_empty(connection->server);
}

/* Writes what the descriptor takes. Negative when the client has gone. */
static ssize_t write_some(struct connection *connection, const char *bytes, size_t count)
{
    ssize_t written = write(output_end(connection)->fd, bytes, count);

    return written < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : written;
}

/* Sends this turn's replies in one write, and holds what was not taken. */
static bool send_replies(struct connection *connection)
{
    struct proto_buffer *replies = &connection->server->replies, *output = &connection->output;
    bool intact = replies->state == PROTO_BUFFER_OK;
    ssize_t written = 0;

    if (intact && replies->length > 0 && output->length == 0)
        written = write_some(connection, replies->data, replies->length);
    if (intact && written >= 0 && (size_t)written < replies->length) {
        if (output->length == 0 && replies->length > TURN_BYTES) {
            proto_buffer_swap(replies, output);
            connection->written = (size_t)written;
        } else {
            proto_buffer_append(output, replies->data + written, replies->length - (size_t)written);
        }
        proto_buffer_shrink(output);
    }
    proto_buffer_truncate(replies, 0);
    return intact && written >= 0 && output->state == PROTO_BUFFER_OK;
}

static bool send_held(struct connection *connection)
{
    struct proto_buffer *replies = &connection->server->replies, *output = &connection->output;
    ssize_t written = write_some(connection, output->data + connection->written,
                                 output->length - connection->written);

    if (written < 0 || output->state != PROTO_BUFFER_OK)
        return false;
    connection->written += (size_t)written;
    if (connection->written == output->length) {
        /* The next large reply then needs no fresh pages. */
        output->length = connection->written = 0;
        if (output->capacity > replies->capacity)
            proto_buffer_swap(replies, output);
        proto_buffer_free(output);
    }
    return true;
}

/* With the budget spent, a connection still reads as much as it may hold for free. */
static size_t read_size(const struct connection *connection)
{
    size_t held = connection->input.length;

    if (connection->state == CONNECTION_REFUSED ||
        fair_share_allows(connection, (struct held){.requests = SERVER_READ_SIZE}))
        return SERVER_READ_SIZE;
    return CONNECTION_FREE_BYTES - held;
}

static bool receive(struct connection *connection)
{
    char *bytes = connection->server->received;
    size_t size = read_size(connection);
    struct proto_error error;

    if (size == 0 && !connection->user->stalled) {
        want_room(connection, (struct held){.requests = SERVER_READ_SIZE});
        return true;
    }
    if (size == 0) {
        fair_share_fail(&error);
        refuse(connection, connection->input.data, connection->input.length, &error);
        proto_buffer_free(&connection->input);
        return true;
    }
    ssize_t count = read(connection->ends[0].fd, bytes, size);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR;
    if (count == 0) {
        connection->state = CONNECTION_FINISHED;
        abandon_calls(connection, false);
    } else if (connection->state != CONNECTION_REFUSED) {
        take_in(connection, bytes, (size_t)count);
    }
    return true;
}

static bool settle_budget(struct connection *connection)
{
    const struct unfinished *unfinished = &connection->unfinished;
    struct held bytes = {connection->input.length,
                         connection->output.length + unfinished->size + unfinished->reply.length};

    /* A request keeps the room that it has waited for, until it is answered. */
    if (unfinished->progress && connection->held.replies > bytes.replies)
        bytes.replies = connection->held.replies;
    if (charge(connection, bytes))
        return true;
    connection->server->counters->refused_requests++;
    log_client_event(connection->server->log,
                     "closed a connection of uid %u: it does not read its replies, and the "
                     "buffer budget is spent",
                     connection->user->uid);
    return false;
}

/* False when the connection is at its end. */
static bool take_turn(struct connection *connection, int events)
{
    if (connection->state != CONNECTION_REFUSED)
        connection->active_at = uv_now(connection->server->loop);
    if (events & UV_WRITABLE && connection->output.length > 0 && !send_held(connection))
        return false;
    if (events & UV_READABLE && !receive(connection))
        return false;
    if (!(events & UV_READABLE) && connection->state == CONNECTION_BEHIND &&
        connection->output.length == 0)
        take_in(connection, "", 0);
    if (connection->state == CONNECTION_REFUSED)
        abandon_calls(connection, true);
    if (!send_replies(connection) || !settle_budget(connection))
        return false;
    if (connection->output.length > 0)
        return true;
    if (connection->state == CONNECTION_REFUSED)
        shutdown(output_end(connection)->fd, SHUT_WR);
    return connection->state != CONNECTION_FINISHED || !LIST_EMPTY(&connection->calls);
}

/* One turn, for libuv's poll events. The connection may close. */
static void serve(struct connection *connection, int events)
{
    if (take_turn(connection, events))
        update_interest(connection);
    else
        connection_close(connection);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;

    if (status < 0)
        connection_close(connection);
    else if (fair_share_put_off(connection, events, serve))
        update_interest(connection);
    else
        serve(connection, events);
}

bool connection_has_hung_up(struct connection *connection)
{
    return poll(&(struct pollfd){.fd = output_end(connection)->fd}, 1, 0) == 1;
}

void connection_wake(struct connection *connection)
{
    if (connection->state == CONNECTION_WAITING) {
        connection->state = CONNECTION_BEHIND;
        update_interest(connection);
    }
}

static bool open_end(struct connection *connection, int fd)
{
    struct connection_end *end = &connection->ends[connection->end_count];
    int result = uv_poll_init(connection->server->loop, &end->poll, fd);

    /* epoll refuses a file. That is always ready, and so is an eventfd that nobody reads. */
    end->watched_fd = result == UV_EPERM ? eventfd(1, EFD_CLOEXEC) : fd;
    if (result == UV_EPERM && end->watched_fd >= 0)
        result = uv_poll_init(connection->server->loop, &end->poll, end->watched_fd);
    if (result < 0)
        return false;
    end->fd = fd;
    end->poll.data = connection;
    connection->end_count++;
    return true;
}

int connection_open(struct server *server, struct user *user, bool admin, int input_fd,
                    int output_fd)
{
    struct connection *connection = calloc(1, sizeof *connection);

    if (!connection)
        return -1;
    connection->server = server;
    connection->user = user;
    connection->admin = admin;
    connection->output.limit = connection->unfinished.reply.limit = server->replies.limit;
    if (!open_end(connection, input_fd)) {
        free(connection);
        return -1;
    }
    if (output_fd != input_fd && !open_end(connection, output_fd)) {
        uv_close((uv_handle_t *)&connection->ends[0].poll, on_closed);
        return -1;
    }
    LIST_INSERT_HEAD(&server->connections, connection, link);
    server->connection_count++;
    user->connections++;
    update_interest(connection);
    return 0;
}
