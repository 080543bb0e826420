/* The questions about one kernel on one device. */
#include "daemon/methods/dispatch.h"
#include "daemon/methods/find_device.h"
#include "daemon/model/verdict.h"

/* A batch of costly shapes takes a second, so it stops now and then for other clients. */
#define BATCH_SLICE_NANOSECONDS 25000000
#define SHAPES_PER_CLOCK_READING 16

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
        PROTO_SET_TEXT(last->name, name);
        last->outcome = find_device(request, name, &last->found);
        if (last->outcome == REQUEST_FAILED)
            last->error = request->error;
    } else if (last->outcome == REQUEST_FAILED) {
        request->error = last->error;
    }
    if (last->outcome != REQUEST_DONE)
        return last->outcome;
    bool has_grid = proto_given(query.blocks) || proto_given(query.grid_per_sm);
    return evaluate(request, last->found.gpu, &query, has_grid ? MODEL_FIT : MODEL_OCCUPANCY);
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

    last.known = false;
    if (request->resume_at == 0)
        msgpack_pack_array(PROTO_PACKER(request->reply), shapes.size);
    uint64_t yield_at = uv_hrtime() + BATCH_SLICE_NANOSECONDS;
    for (size_t i = request->resume_at; i < shapes.size; i++) {
        if (i % SHAPES_PER_CLOCK_READING == 0 && i > request->resume_at && uv_hrtime() > yield_at) {
            request->resume_at = i;
            return REQUEST_UNFINISHED;
        }
        enum request_outcome outcome = ask_in_batch(request, &shapes.ptr[i], &batch, &last);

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

enum request_outcome method_sweep(struct request *request)
{
    struct proto_step steps[PROTO_OVER_SMEM][MODEL_MAX_STEPS];
    struct proto_curve curves[PROTO_OVER_SMEM];
    struct proto_sweep sweep;
    struct proto_query query;
    struct found_device found;
    size_t count = 0;
    enum request_outcome outcome = read_query(request, &query, &found);

    if (outcome != REQUEST_DONE)
        return outcome;
    if (query.brief)
        return proto_fail(&request->error, PROTO_INVALID, "`brief` is not for sweep");
    if (model_answer(found.gpu, &query, MODEL_OCCUPANCY, &sweep.answer, &request->error) < 0)
        return REQUEST_FAILED;
    for (enum proto_axis over = PROTO_OVER_REGS; over <= PROTO_OVER_SMEM; over++) {
        if (!query.over || query.over == over) {
            model_sweep(found.gpu, &query, over, steps[count], &curves[count]);
            count++;
        }
    }
    sweep.curves = (struct proto_list){curves, count};
    proto_encode(&proto_sweep_message, &sweep, request->reply);
    return REQUEST_DONE;
}
