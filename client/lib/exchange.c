#include "client/lib/exchange.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "proto/codec/frame.h"

#define READ_SIZE 4096
#define IDLE_CAPACITY (64u << 10) /* a large reply's memory is not kept for the job's life */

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
        else if (connection_wait(client, POLLOUT) < 0)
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
        if (connection_wait(client, POLLIN) < 0)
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

static enum outcome take_reply(occd_client *client, const struct proto_rpc *rpc)
{
    bool ours = rpc->type == PROTO_RPC_REPLY && rpc->id == client->id;

    if (rpc->failure && (ours || rpc->id == 0)) {
        proto_rpc_failure(rpc->failure, &client->error);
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

int exchange_next_entry(occd_client *client, struct proto_items *entries, msgpack_object *entry)
{
    msgpack_zone_clear(client->zone);
    return proto_unpack_next(entries, client->zone, entry, &client->error);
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

int exchange_decode_answer(occd_client *client, const msgpack_object *result, bool brief,
                           struct proto_answer *answer)
{
    if (!brief)
        return exchange_decode(client, result, &proto_answer_message, answer);
    proto_init(&proto_answer_message, answer);
    return exchange_decode(client, result, &proto_brief_answer_message, answer);
}

int exchange_decode_entry(occd_client *client, const msgpack_object *entry,
                          struct proto_answer *answer, struct proto_error *refusal)
{
    struct proto_failure failure;

    if (exchange_decode(client, entry, &proto_answer_message, answer) == 0)
        return 0;
    if (exchange_decode(client, entry, &proto_failure_message, &failure) < 0)
        return -1;
    proto_fail(refusal, (enum proto_code)proto_or(failure.code, PROTO_FAILED), "%s", failure.error);
    return 1;
}
