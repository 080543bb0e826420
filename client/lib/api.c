/* The public calls that ask the daemon something. */
#include <stdlib.h>

#include "client/lib/environment.h"
#include "client/lib/exchange.h"
#include "client/lib/ordinals.h"
#include "client/lib/request.h"
#include "client/lib/results.h"

#define BATCH_ENVELOPE 256 /* ample for all of a batch but its shapes */

/* Turns the outcome of a public call into its return value. */
static int finish(occd_client *client, int outcome)
{
    if (outcome < 0) {
        results_spell_error(&client->error);
        return (int)client->error.code;
    }
    client->error.message[0] = client->error.key[0] = '\0';
    return OCCD_OK;
}

static int check_allocated(occd_client *client, const void *result)
{
    return result ? 0 : proto_no_memory(&client->error);
}

static int read_query(occd_client *client, const struct occd_query *from, size_t size,
                      struct request *request)
{
    if (request_read(from, size, request, &client->error) < 0)
        return -1;
    return environment_locate(client, request->device, &request->query);
}

static int ask(occd_client *client, const char *method, const struct occd_query *query,
               struct occd_answer **result)
{
    struct request request;
    struct proto_answer answer;

    *result = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    if (read_query(client, query, request_size(query), &request) < 0 ||
        exchange_decode_answer(client,
                               exchange_call(client, method, &proto_query_message, &request.query),
                               request.query.brief, &answer) < 0)
        return finish(client, -1);
    *result = results_answer(&answer);
    return finish(client, check_allocated(client, *result));
}

int occd_fit(occd_client *client, const struct occd_query *query, struct occd_answer **answer)
{
    return ask(client, "fit", query, answer);
}

int occd_occupancy(occd_client *client, const struct occd_query *query, struct occd_answer **answer)
{
    return ask(client, "occupancy", query, answer);
}

int occd_limiter(occd_client *client, const struct occd_query *query, struct occd_answer **answer)
{
    return ask(client, "limiter", query, answer);
}

int occd_sweep(occd_client *client, const struct occd_query *query, enum occd_axis over,
               struct occd_step ***steps)
{
    struct request request;
    struct proto_sweep sweep;

    *steps = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    if (over < OCCD_OVER_REGS || over > OCCD_OVER_SMEM)
        return finish(client,
                      CLIENT_FAIL(client, OCCD_ERROR_INVALID, "`over` must be an enum occd_axis"));
    if (read_query(client, query, request_size(query), &request) < 0)
        return finish(client, -1);
    request.query.over = (enum proto_axis)over;
    if (exchange_decode(client,
                        exchange_call(client, "sweep", &proto_query_message, &request.query),
                        &proto_sweep_message, &sweep) < 0)
        return finish(client, -1);
    const struct proto_curve *curve = sweep.curves.items;
    *steps = results_steps(curve ? curve->steps : (struct proto_list){0});
    return finish(client, check_allocated(client, *steps));
}

/* One round trip's worth of a batch. */
struct chunk {
    struct proto_buffer shapes;
    size_t shape_count;
    bool any_brief;
    char device[ORDINALS_NAME_SIZE]; /* the first shape's, which the others need not repeat */
    struct occd_answer **answers; /* the first of its answers; those still NULL await the reply */
};

static int send_chunk(occd_client *client, struct chunk *chunk)
{
    struct proto_answer answer;
    struct proto_error refusal;
    struct proto_items entries;
    msgpack_object entry;

    if (chunk->shape_count == 0)
        return 0;
    if (exchange_call_batch(client, chunk->device, &chunk->shapes, chunk->shape_count, &entries) <
        0)
        return -1;
    for (size_t i = 0; i < chunk->shape_count; i++) {
        if (exchange_next_entry(client, &entries, &entry) < 0)
            return -1;
        bool brief = chunk->any_brief && !proto_find_value(&entry, "device") &&
                     !proto_find_value(&entry, "error");
        int refused = brief ? exchange_decode_answer(client, &entry, true, &answer)
                            : exchange_decode_entry(client, &entry, &answer, &refusal);

        while (*chunk->answers)
            chunk->answers++;
        if (refused < 0 ||
            check_allocated(client, *chunk->answers = refused ? results_refusal(&refusal)
                                                              : results_answer(&answer)) < 0)
            return -1;
    }
    chunk->shapes.length = chunk->shape_count = 0;
    return 0;
}

static bool concerns_one_query(int code)
{
    return code == OCCD_ERROR_INVALID || code == OCCD_ERROR_UNKNOWN_DEVICE ||
           code == OCCD_ERROR_NO_GPU || code == OCCD_ERROR_AMBIGUOUS;
}

static int add_to_chunk(occd_client *client, const struct occd_query *query, size_t size,
                        struct occd_answer **answer, struct chunk *chunk)
{
    struct request request;

    if (read_query(client, query, size, &request) < 0)
        return concerns_one_query((int)client->error.code)
                   ? check_allocated(client, *answer = results_refusal(&client->error))
                   : -1;
    if (chunk->shape_count++ == 0)
        memcpy(chunk->device, request.query.device, sizeof chunk->device);
    if (strcmp(chunk->device, request.query.device) == 0)
        request.query.device[0] = '\0';
    chunk->any_brief |= request.query.brief;
    proto_encode(&proto_query_message, &request.query, &chunk->shapes);
    if (chunk->shapes.state != PROTO_BUFFER_OK)
        return proto_no_memory(&client->error);
    /* Keys included, no request's encoding reaches twice the size of its struct. */
    bool full = chunk->shape_count == PROTO_MAX_BATCH ||
                chunk->shapes.length + 2 * sizeof request + BATCH_ENVELOPE > PROTO_MAX_REQUEST;
    return full ? send_chunk(client, chunk) : 0;
}

int occd_batch(occd_client *client, const struct occd_query *queries, size_t count,
               struct occd_answer **answers)
{
    struct chunk chunk = {.answers = answers};

    for (size_t i = 0; i < count; i++)
        answers[i] = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    size_t size = count > 0 ? request_size(queries) : 0;
    int outcome = count > 0 ? request_check_size(size, &client->error) : 0;
    for (size_t i = 0; i < count && outcome == 0; i++)
        outcome = add_to_chunk(client, request_entry(queries, i), size, &answers[i], &chunk);
    if (outcome == 0)
        outcome = send_chunk(client, &chunk);
    proto_buffer_free(&chunk.shapes);
    for (size_t i = 0; i < count && outcome < 0; i++) {
        free(answers[i]);
        answers[i] = NULL;
    }
    return finish(client, outcome);
}

static int list_devices(occd_client *client, const struct proto_devices_request *request,
                        struct proto_list *list)
{
    return exchange_decode_list(
        client, exchange_call(client, "devices", &proto_devices_request_message, request),
        &proto_device_message, client->zone, list);
}

int occd_devices(occd_client *client, enum occd_list list, struct occd_device ***devices)
{
    struct proto_list found;

    *devices = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    if (list != OCCD_LIST_LOCAL && list != OCCD_LIST_CATALOG)
        return finish(client,
                      CLIENT_FAIL(client, OCCD_ERROR_INVALID, "list must be an enum occd_list"));
    if (list_devices(client, &(struct proto_devices_request){.catalog = list == OCCD_LIST_CATALOG},
                     &found) < 0)
        return finish(client, -1);
    *devices = results_devices(found);
    return finish(client, check_allocated(client, *devices));
}

int occd_find_device(occd_client *client, const char *name, struct occd_device **device)
{
    struct proto_devices_request request = {0};
    struct proto_list found;

    *device = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    if (ordinals_name_device(client, name, false, request.device) < 0 ||
        list_devices(client, &request, &found) < 0)
        return finish(client, -1);
    if (found.count != 1)
        return finish(client, CLIENT_FAIL(client, OCCD_ERROR_CONNECTION,
                                          "the reply does not hold one device"));
    *device = results_device(found.items);
    return finish(client, check_allocated(client, *device));
}
