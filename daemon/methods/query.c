/* The questions about one kernel on one device. */
#include "daemon/methods/methods.h"
#include "daemon/model/verdict.h"

static enum request_outcome evaluate(struct request *request, const struct model_gpu *gpu,
                                     const struct proto_query *query, enum model_question question)
{
    struct proto_counters *counters = context_of(request)->server->counters;
    struct proto_answer answer;

    if (query->over)
        return proto_fail(&request->error, PROTO_INVALID, "`over` is only for sweep");
    if (model_answer(gpu, query, question, &answer, &request->error) < 0)
        return REQUEST_FAILED;
    counters->fits += answer.verdict == PROTO_FITS;
    counters->uncertain += answer.verdict == PROTO_UNCERTAIN;
    counters->does_not_fit += answer.verdict == PROTO_DOES_NOT_FIT;
    proto_encode(query->brief ? &proto_brief_answer_message : &proto_answer_message, &answer,
                 request->reply);
    return REQUEST_DONE;
}

static enum request_outcome read_query(struct request *request, struct proto_query *query,
                                       struct found_device *found)
{
    if (request_decode(request, &proto_query_message, query) < 0)
        return REQUEST_FAILED;
    return find_device(request, query->device, found);
}

static enum request_outcome ask(struct request *request, enum model_question question)
{
    struct proto_query query;
    struct found_device found;
    enum request_outcome outcome = read_query(request, &query, &found);

    return outcome == REQUEST_DONE ? evaluate(request, found.gpu, &query, question) : outcome;
}

enum request_outcome method_fit(struct request *request)
{
    return ask(request, MODEL_FIT);
}

enum request_outcome method_occupancy(struct request *request)
{
    return ask(request, MODEL_OCCUPANCY);
}

enum request_outcome method_limiter(struct request *request)
{
    return ask(request, MODEL_LIMITER);
}

/* The shapes of a batch mostly name the same device, so the last lookup is kept, failed or not. */
struct last_device {
    bool known;
    char name[sizeof((struct proto_query *)0)->device];
    enum request_outcome outcome;
    struct proto_error error;
    struct found_device found;
};

static enum request_outcome ask_in_batch(struct request *request, const msgpack_object *shape,
                                         const struct proto_batch *batch, struct last_device *last)
{
    struct proto_query query;

    if (proto_decode(&proto_query_message, shape, PROTO_STRICT, request->zone, &query,
                     &request->error) < 0)
        return REQUEST_FAILED;
    query.brief |= batch->brief;
    const char *name = query.device[0] ? query.device : batch->device;
    if (!last->known || strcmp(name, last->name) != 0) {
        last->known = true;
        memcpy(last->name, name, sizeof last->name);
        last->outcome = find_device(request, name, &last->found);
        if (last->outcome == REQUEST_FAILED)
            last->error = request->error;
    } else if (last->outcome == REQUEST_FAILED) {
        request->error = last->error;
    }
    if (last->outcome != REQUEST_DONE)
        return last->outcome;
    return evaluate(request, last->found.gpu, &query,
                    proto_has_grid(&query) ? MODEL_FIT : MODEL_OCCUPANCY);
}

enum request_outcome method_batch(struct request *request)
{
    struct proto_batch batch;
    struct last_device last;

    if (request_decode(request, &proto_batch_message, &batch) < 0)
        return REQUEST_FAILED;
    if (batch.shapes->type != MSGPACK_OBJECT_ARRAY)
        return proto_fail(&request->error, PROTO_INVALID, "`shapes` must be an array of maps");
    msgpack_object_array shapes = batch.shapes->via.array;
    if (shapes.size > PROTO_MAX_BATCH)
        return proto_fail(&request->error, PROTO_LIMIT, "the batch has %u shapes; the limit is %d",
                          shapes.size, PROTO_MAX_BATCH);

    size_t *next = request_progress(request);
    if (!next) {
        next = request_begin_progress(request, sizeof *next, NULL);
        if (!next)
            return REQUEST_FAILED;
        msgpack_pack_array(PROTO_PACKER(request->reply), shapes.size);
    }
    last.known = false;
    for (; *next < shapes.size; ++*next) {
        if (request_is_slice_over(request))
            return REQUEST_UNFINISHED;
        enum request_outcome outcome = ask_in_batch(request, &shapes.ptr[*next], &batch, &last);

        if (outcome == REQUEST_WAIT)
            return outcome;
        if (outcome == REQUEST_FAILED) {
            struct proto_failure failure = {.code = request->error.code};

            PROTO_SET_TEXT(failure.error, request->error.message);
            proto_encode(&proto_failure_message, &failure, request->reply);
        }
    }
    return REQUEST_DONE;
}

struct sweeping {
    struct proto_answer answer;
    size_t count, done;
    struct model_sweep sweeps[PROTO_OVER_SMEM];
};

static struct sweeping *begin_sweeping(struct request *request, const struct model_gpu *gpu,
                                       const struct proto_query *query)
{
    struct sweeping *sweeping = request_begin_progress(request, sizeof *sweeping, NULL);

    if (!sweeping ||
        model_answer(gpu, query, MODEL_OCCUPANCY, &sweeping->answer, &request->error) < 0)
        return NULL;
    for (enum proto_axis over = PROTO_OVER_REGS; over <= PROTO_OVER_SMEM; over++) {
        if (!query->over || query->over == over)
            model_sweep_begin(&sweeping->sweeps[sweeping->count++], over);
    }
    return sweeping;
}

static void encode_sweep(struct sweeping *sweeping, struct proto_buffer *reply)
{
    struct proto_curve curves[PROTO_OVER_SMEM];

    for (size_t i = 0; i < sweeping->count; i++) {
        struct model_sweep *sweep = &sweeping->sweeps[i];

        curves[i] = (struct proto_curve){sweep->over, sweep->current, {sweep->steps, sweep->count}};
    }
    proto_encode(&proto_sweep_message,
                 &(struct proto_sweep){sweeping->answer, {curves, sweeping->count}}, reply);
}

enum request_outcome method_sweep(struct request *request)
{
    struct sweeping *sweeping = request_progress(request);
    struct proto_query query;
    struct found_device found;
    enum request_outcome outcome = read_query(request, &query, &found);

    if (outcome != REQUEST_DONE)
        return outcome;
    if (query.brief)
        return proto_fail(&request->error, PROTO_INVALID, "`brief` is not for sweep");
    request_is_slice_over(request); /* the first answer counts too */
    if (!sweeping && !(sweeping = begin_sweeping(request, found.gpu, &query)))
        return REQUEST_FAILED;
    while (sweeping->done < sweeping->count) {
        sweeping->done +=
            !model_sweep_advance(found.gpu, &query, &sweeping->sweeps[sweeping->done]);
        if (request_is_slice_over(request))
            return REQUEST_UNFINISHED;
    }
    encode_sweep(sweeping, request->reply);
    return REQUEST_DONE;
}
