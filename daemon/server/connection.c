#include "daemon/server/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/server/fair_share.h"
#include "daemon/server/intake.h"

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

/* The client has ended its input, which ends the calls that have on_abandon; or `all`: it has gone.
 */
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
    connection->state = CONNECTION_CLOSED;
    abandon_calls(connection, true);
    fair_share_withdraw(connection);
    fair_share_charge(connection, 0);
    proto_buffer_free(&connection->input);
    proto_buffer_free(&connection->output);
    intake_drop_unfinished(connection);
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
        if (output->length == 0 && replies->length > INTAKE_TURN_BYTES) {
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

/* With the budget spent, small requests stay in the socket instead of being read and refused. */
static size_t read_size(const struct connection *connection)
{
    size_t held = connection->input.length;

    if (held >= CONNECTION_FREE_BYTES || connection->state == CONNECTION_REFUSED ||
        fair_share_allows(connection, held + SERVER_READ_SIZE))
        return SERVER_READ_SIZE;
    return CONNECTION_FREE_BYTES - held;
}

static void take_in(struct connection *connection, const char *bytes, size_t count)
{
    intake_serve(connection, bytes, count);
    if (connection->state == CONNECTION_REFUSED)
        abandon_calls(connection, true);
}

static bool receive(struct connection *connection)
{
    char *bytes = connection->server->received;
    ssize_t count = read(connection->ends[0].fd, bytes, read_size(connection));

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
    if (fair_share_charge(connection, connection->input.length + connection->output.length +
                                          connection->unfinished.size +
                                          connection->unfinished.reply.length))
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
