/* The public calls that ask the daemon something, and the results that they hand out. */
#include <stdlib.h>

#include "client/lib/connection.h"
#include "client/lib/request.h"
#include "proto/place.h"

#define BATCH_ENVELOPE 256 /* ample for all of a batch but its shapes */

/* The public enums repeat the wire's numbers. */
#define SAME(a, b) _Static_assert((int)(a) == (int)(b), #a " must equal " #b)
SAME(OCCD_ERROR_NO_MEMORY, PROTO_NO_MEMORY);
SAME(OCCD_AMD, PROTO_AMD);
SAME(OCCD_ORIGIN_CATALOG, PROTO_CATALOG);
SAME(OCCD_DOES_NOT_FIT, PROTO_DOES_NOT_FIT);
SAME(OCCD_BASIS_MEASURED, PROTO_BY_MEASUREMENT);
SAME(OCCD_TENSOR_MEMORY, PROTO_TENSOR_MEMORY);
SAME(OCCD_OVER_SMEM, PROTO_OVER_SMEM);

struct stored_answer {
    struct occd_answer answer;
    struct occd_amounts advice, headroom;
    const char *notes[]; /* then every text */
};

struct stored_device {
    struct occd_device device;
    struct proto_device text;
};

void occd_free(void *result)
{
    free(result);
}

static const struct occd_amounts *copy_amounts(const struct proto_amounts *from,
                                               struct occd_amounts *to)
{
    if (!from->present)
        return NULL;
    *to = (struct occd_amounts){from->threads, from->regs,        from->sgprs,
                                from->smem,    from->static_smem, from->barriers};
    return to;
}

static void copy_figures(const struct proto_answer *from, struct occd_answer *to)
{
    struct proto_tuning tuning = from->tuning;

    if (!tuning.present)
        proto_init(&proto_tuning_message, &tuning);
    *to = (struct occd_answer){
        .verdict = (enum occd_verdict)from->verdict,
        .origin = (enum occd_origin)from->origin,
        .basis = (enum occd_basis)from->basis,
        .blocks_per_sm = from->blocks_per_sm,
        .warps_per_sm = from->warps_per_sm,
        .occupancy = from->occupancy,
        .limiters = from->limiters,
        .usable_sms = from->usable_sms,
        .capacity = from->capacity,
        .capacity_max = from->capacity_max,
        .blocks = from->blocks,
        .waves = from->waves,
        .advised_blocks_per_sm = tuning.blocks_per_sm,
        .waves_per_eu = tuning.waves_per_eu,
        .best_threads = tuning.best_threads,
        .best_occupancy = tuning.best_occupancy,
    };
    for (int i = 0; i < OCCD_RESOURCE_SLOTS; i++)
        to->limits[i] =
            i >= PROTO_THREADS && i < PROTO_RESOURCE_END ? from->limits.by_resource[i] : OCCD_UNSET;
}

/* Each result below is one allocation, or NULL for lack of it. `refusal` may be NULL. */
static struct occd_answer *store_answer(const occd_client *client, const struct proto_answer *from,
                                        const struct proto_error *refusal)
{
    const char *key = refusal ? refusal->key : "", *message = refusal ? refusal->message : "";
    const struct proto_notes *notes = &from->notes;
    size_t texts = strlen(from->device) + strlen(from->arch) + strlen(key) + strlen(message) + 4;
    struct stored_answer *stored =
        malloc(sizeof *stored + (notes->count + 1u) * sizeof(char *) + notes->used + texts);

    if (!stored)
        return NULL;
    struct occd_answer *answer = &stored->answer;
    char *text = (char *)&stored->notes[notes->count + 1];

    copy_figures(from, answer);
    answer->device = proto_store_text(&text, from->device);
    answer->arch = proto_store_text(&text, from->arch);
    answer->advice = copy_amounts(&from->advice, &stored->advice);
    answer->headroom = copy_amounts(&from->headroom, &stored->headroom);
    answer->notes = stored->notes;
    const char *note = NULL;
    for (size_t i = 0; i < notes->count; i++, text += strlen(text) + 1) {
        note = proto_next_note(notes, note);
        memcpy(text, note, strlen(note) + 1);
        if (!client->marks_keys)
            proto_spell(text, strlen(note) + 1, text, NULL);
        stored->notes[i] = text;
    }
    stored->notes[notes->count] = NULL;
    answer->error = refusal ? (int)refusal->code : OCCD_OK;
    answer->error_key = proto_store_text(&text, key);
    answer->error_message = proto_store_text(&text, message);
    return answer;
}

/* Makes an error what a program sees. */
static void publish_error(const occd_client *client, struct proto_error *error)
{
    int code = (int)error->code;

    if (!client->marks_keys)
        proto_spell(error->message, sizeof error->message, error->message, NULL);
    if (code == OCCD_ERROR_UNKNOWN_DEVICE || code == OCCD_ERROR_NO_GPU ||
        code == OCCD_ERROR_AMBIGUOUS)
        PROTO_SET_TEXT(error->key, "device");
}

static struct occd_answer *store_refusal(const occd_client *client, struct proto_error refusal)
{
    struct proto_answer blank;

    proto_init(&proto_answer_message, &blank);
    publish_error(client, &refusal);
    return store_answer(client, &blank, &refusal);
}

static struct occd_device *store_device(const struct proto_device *from,
                                        struct stored_device *stored)
{
    stored->text = *from;
    stored->device = request_show_device(&stored->text);
    return &stored->device;
}

/* Room for `count` pointers and a NULL, then for `count` items. */
static void *allocate_array(size_t count, size_t item_size)
{
    return calloc(count + 1, sizeof(void *) + item_size);
}

static struct occd_step **store_steps(const struct proto_curve *curve)
{
    size_t count = curve ? curve->steps.count : 0;
    struct occd_step **array = allocate_array(count, sizeof(struct occd_step));

    for (size_t i = 0; array && i < count; i++) {
        const struct proto_step *step = (const struct proto_step *)curve->steps.items + i;

        array[i] = (struct occd_step *)&array[count + 1] + i;
        *array[i] = (struct occd_step){step->from,          step->to,
                                       step->blocks_per_sm, step->occupancy,
                                       step->capacity,      step->capacity_max,
                                       step->limiters,      (enum occd_verdict)step->verdict,
                                       step->warps_per_sm,  curve->current};
    }
    return array;
}

/* Turns the outcome of a public call into its return value. */
static int finish(occd_client *client, int outcome)
{
    if (outcome < 0) {
        publish_error(client, &client->error);
        return (int)client->error.code;
    }
    client->error.code = PROTO_OK;
    client->error.message[0] = client->error.key[0] = '\0';
    return OCCD_OK;
}

static int check_allocated(occd_client *client, const void *result)
{
    return result ? 0 : proto_no_memory(&client->error);
}

/* Reads the query, and finds the GPUs that it is about. With just one, it is then ready to send. */
static int read_query(occd_client *client, const struct occd_query *from, size_t size,
                      struct request *request)
{
    if (request_read(from, size, request, &client->error) < 0)
        return -1;
    const struct proto_query *query = &request->query;
    bool clusters = query->kernel.cluster > 1 || query->build.cluster_max > 1;

    if (gpus_resolve(client, request->device, clusters) < 0)
        return -1;
    return gpus_address_query(client, ARRAY_ITEMS(struct named_gpu, client->named),
                              &request->query);
}

static bool names_several(const occd_client *client)
{
    return ARRAY_COUNT(struct named_gpu, client->named) > 1;
}

/*
 * Asks each kind of GPU that the caller sees. The answer is that of the one that holds least, with
 * a range of capacities that covers them all. A GPU that lacks a feature of the kernel holds none.
 */
static int ask_each(occd_client *client, const char *method, struct proto_query *query,
                    struct proto_answer *least)
{
    int64_t lowest = INT64_MAX, highest = 0;
    struct proto_refusals refusals = {0};
    unsigned verdicts = 0;

    ARRAY_EACH (struct named_gpu, gpu, client->named) {
        struct proto_answer answer;
        bool is_first = !refusals.any_verdict;

        if (gpus_address_query(client, gpu, query) < 0)
            return -1;
        int outcome = exchange_query(client, method, query, &answer);
        if (!proto_is_refused(&refusals, outcome < 0 ? &client->error : NULL, &answer) &&
            outcome < 0)
            return -1;
        if (outcome == 0 && (is_first || answer.capacity < least->capacity))
            *least = answer;
        lowest = least_of(lowest, proto_or(answer.capacity, 0));
        highest = most_of(highest, answer.capacity_max);
        verdicts |= 1u << answer.verdict;
    }
    if (proto_all_refused(&refusals))
        return -1;
    least->capacity = lowest;
    least->capacity_max = highest;
    if (least->verdict && verdicts != 1u << least->verdict)
        least->verdict = PROTO_UNCERTAIN;
    if (query->brief || (lowest == highest && least->verdict != PROTO_UNCERTAIN))
        return 0;
    proto_note(&least->notes, "this process sees GPUs that differ, and only what all of them hold "
                              "is known to fit: give `device`");
    if (refusals.last.code)
        proto_notef(&least->notes, "one of them cannot run it: %s", refusals.last.message);
    return 0;
}

static int answer_query(occd_client *client, const char *method, struct proto_query *query,
                        struct occd_answer **result)
{
    struct proto_answer answer;

    if ((names_several(client) ? ask_each(client, method, query, &answer)
                               : exchange_query(client, method, query, &answer)) < 0)
        return -1;
    return check_allocated(client, *result = store_answer(client, &answer, NULL));
}

static int ask(occd_client *client, const char *method, const struct occd_query *query,
               struct occd_answer **result)
{
    struct request request;

    *result = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    if (read_query(client, query, request_size(query), &request) < 0)
        return finish(client, -1);
    return finish(client, answer_query(client, method, &request.query, result));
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
    if (names_several(client))
        return finish(
            client,
            CLIENT_FAIL(
                client, OCCD_ERROR_AMBIGUOUS,
                "this process sees GPUs that differ, and a sweep is of one: give `device`"));
    request.query.over = (enum proto_axis)over;
    if (exchange_decode(client,
                        exchange_call(client, "sweep", &proto_query_message, &request.query),
                        &proto_sweep_message, &sweep) < 0)
        return finish(client, -1);
    *steps = store_steps(sweep.curves.items);
    return finish(client, check_allocated(client, *steps));
}

/* One round trip's worth of a batch. */
struct chunk {
    struct proto_buffer shapes;
    size_t shape_count;
    bool any_brief;
    /* The first shape's, which the others need not repeat. */
    char device[sizeof((struct named_gpu *)0)->name];
    struct occd_answer **answers; /* the first of its answers; those still NULL await the reply */
};

static int send_chunk(occd_client *client, struct chunk *chunk)
{
    struct proto_answer answer;
    struct proto_error refusal;
    struct proto_items entries;

    if (chunk->shape_count == 0)
        return 0;
    if (exchange_call_batch(client, chunk->device, &chunk->shapes, chunk->shape_count, &entries) <
        0)
        return -1;
    for (size_t i = 0; i < chunk->shape_count; i++) {
        int refused = exchange_next_answer(client, &entries, chunk->any_brief, &answer, &refusal);

        while (*chunk->answers)
            chunk->answers++;
        if (refused < 0 ||
            check_allocated(client,
                            *chunk->answers = refused ? store_refusal(client, refusal)
                                                      : store_answer(client, &answer, NULL)) < 0)
            return -1;
    }
    chunk->shapes.length = chunk->shape_count = 0;
    return 0;
}

/* An error that concerns one query alone becomes its answer, and the batch goes on. */
static int refuse_one(occd_client *client, struct occd_answer **answer)
{
    int code = (int)client->error.code;

    if (code != OCCD_ERROR_INVALID && code != OCCD_ERROR_UNKNOWN_DEVICE &&
        code != OCCD_ERROR_NO_GPU && code != OCCD_ERROR_AMBIGUOUS)
        return -1;
    return check_allocated(client, *answer = store_refusal(client, client->error));
}

static int add_to_chunk(occd_client *client, const struct occd_query *query, size_t size,
                        struct occd_answer **answer, struct chunk *chunk)
{
    struct request request;

    if (read_query(client, query, size, &request) < 0)
        return refuse_one(client, answer);
    if (names_several(client)) {
        const char *method = proto_has_grid(&request.query) ? "fit" : "occupancy";

        return answer_query(client, method, &request.query, answer) < 0 ? refuse_one(client, answer)
                                                                        : 0;
    }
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

int occd_devices(occd_client *client, enum occd_list list, struct occd_device ***devices)
{
    const struct proto_devices_request request = {.catalog = list == OCCD_LIST_CATALOG};
    struct visible_gpus visible;
    struct proto_list found = {0};

    *devices = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    if ((unsigned)list > OCCD_LIST_VISIBLE)
        return finish(client,
                      CLIENT_FAIL(client, OCCD_ERROR_INVALID, "list must be an enum occd_list"));
    bool is_visible = list == OCCD_LIST_VISIBLE;
    if ((is_visible ? gpus_of_default(client, &visible)
                    : exchange_devices(client, &request, client->zone, &found)) < 0)
        return finish(client, -1);
    size_t count = is_visible ? visible.count : found.count;
    struct occd_device **array = *devices = allocate_array(count, sizeof(struct stored_device));

    for (size_t i = 0; array && i < count; i++)
        array[i] = store_device(is_visible ? visible.devices[i]
                                           : (const struct proto_device *)found.items + i,
                                (struct stored_device *)&array[count + 1] + i);
    return finish(client, check_allocated(client, array));
}

int occd_find_device(occd_client *client, const char *name, struct occd_device **device)
{
    *device = NULL;
    if (!client)
        return OCCD_ERROR_NO_MEMORY;
    connection_start_deadline(client);
    const struct proto_device *found = gpus_describe(client, name, client->zone);
    if (!found)
        return finish(client, -1);
    struct stored_device *stored = malloc(sizeof *stored);
    *device = stored ? store_device(found, stored) : NULL;
    return finish(client, check_allocated(client, stored));
}
