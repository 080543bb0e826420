#include "daemon/server/intake.h"

#include <assert.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/server/fair_share.h"

#define TURN_NANOSECONDS 2000000
/* Longer, because the request is unpacked again for each. With the clock's tick, up to 10 ms. */
#define SLICE_NANOSECONDS 5000000

/* The first call, with `*ends_at` 0, sets the time. */
static bool is_time_up(uint64_t *ends_at, uint64_t allowed)
{
    struct timespec time;

    /* The exact clock would add a thirtieth to a request. This one ticks every 1 to 10 ms. */
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;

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

void intake_drop_unfinished(struct connection *connection)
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

/* For input that leaves no way to find the next request. */
static void refuse(struct connection *connection, const char *bytes, size_t available,
                   const struct proto_error *error)
{
    struct server *server = connection->server;

    server->counters->refused_requests++;
    log_client_event(server->log, "refused a request of uid %u: %s", connection->user->uid,
                     error->message);
    proto_rpc_error(peek_id(server, bytes, available), error, &server->replies);
    connection->state = CONNECTION_REFUSED;
    intake_drop_unfinished(connection);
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

static enum request_outcome run(struct request *request, size_t length, size_t unanswered)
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
    if ((reply->length - start > INTAKE_TURN_BYTES || !finished) &&
        !fair_share_allows(request->connection,
                           reply->length + unanswered +
                               (finished ? 0 : length + request->connection->unfinished.size))) {
        request->connection->server->counters->refused_requests++;
        return fair_share_fail(&request->error);
    }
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
static bool answer(struct connection *connection, const char *bytes, size_t length,
                   size_t unanswered)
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
        outcome = run(&request, length, unanswered);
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
        intake_drop_unfinished(connection);
    if (outcome == REQUEST_WAIT || outcome == REQUEST_UNFINISHED) {
        connection->state = outcome == REQUEST_WAIT ? CONNECTION_WAITING : CONNECTION_BEHIND;
        return false;
    }
    server->counters->requests++;
    return true;
}

/* The clock starts with the second request, since most turns have only one. */
static bool is_turn_over(const struct server *server, uint64_t *ends_at)
{
    return is_time_up(ends_at, TURN_NANOSECONDS) || server->replies.length >= INTAKE_TURN_BYTES;
}

/* Answers the complete requests among these bytes, for one turn. Returns how many it is done with.
 */
static size_t serve(struct connection *connection, const char *bytes, size_t available)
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
        if (!answer(connection, bytes + used, length, available - used - length))
            break;
        used += length;
    }
    return connection->state == CONNECTION_REFUSED ? available : used;
}

void intake_serve(struct connection *connection, const char *bytes, size_t count)
{
    struct proto_buffer *input = &connection->input;
    size_t offered = input->length + count;
    struct proto_error error;

    if (input->length == 0) {
        size_t used = serve(connection, bytes, count);

        if (used == count)
            return;
        proto_buffer_append(input, bytes + used, count - used);
    } else if (count == 0 || proto_buffer_append(input, bytes, count) == 0) {
        proto_buffer_consume(input, serve(connection, input->data, input->length));
    }
    bool failed = input->state != PROTO_BUFFER_OK;
    if (failed || !fair_share_allows(connection, input->length)) {
        (failed ? proto_no_memory : fair_share_fail)(&error);
        refuse(connection, input->data, input->length, &error);
        input->length = 0;
    }
    if (input->length == 0)
        proto_buffer_free(input);
    else if (input->length < offered)
        proto_buffer_shrink(input);
}
