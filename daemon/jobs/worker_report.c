/* Reads and checks a worker's messages. */
#include "daemon/jobs/worker_process.h"

#define LARGEST_MESSAGE (16u << 10)
#define LARGEST_OUTPUT (16u << 20)
#define MOST_PDL_POINTS 64

void worker_report_init(struct worker_report *report)
{
    *report = (struct worker_report){
        .devices.limit = PROTO_MAX_DEVICES * sizeof(struct proto_device),
        .measurements.limit = PROTO_MAX_PROBE_SHAPES * sizeof(struct proto_measurement),
        .pdl.limit = MOST_PDL_POINTS * sizeof(struct proto_pdl_point),
    };
}

void worker_report_fail(struct worker_report *report, const char *format, ...)
{
    char text[sizeof report->done.message];

    if (report->done.outcome)
        return;
    FORMAT_ARGUMENTS(text, format);
    proto_init(&proto_done_message, &report->done);
    report->done.outcome = PROTO_OUTCOME_FAILED;
    report->done.load = PROTO_LOAD_UNKNOWN; /* the worker could not look again after its counts */
    PROTO_SET_TEXT(report->done.message, text);
}

static int keep(struct proto_buffer *list, const void *item, size_t size, struct proto_error *error)
{
    if (proto_buffer_append(list, item, size) == 0)
        return 0;
    if (list->state == PROTO_BUFFER_NO_MEMORY)
        return proto_no_memory(error);
    return proto_fail(error, PROTO_LIMIT, "more than %zu results", list->limit / size);
}

static int keep_device(struct worker_report *report, struct proto_device *device,
                       struct proto_error *error)
{
    if ((!proto_given(device->sms) && !device->missing) || !device->arch[0])
        return proto_fail(error, PROTO_INVALID, "a device without an SM count or an architecture");
    device->measurements = device->missing_gpus = (struct proto_list){0};
    return keep(&report->devices, device, sizeof *device, error);
}

static int take_message(struct worker_report *report, const struct proto_rpc *rpc,
                        msgpack_zone *zone, struct proto_error *error)
{
    const struct proto_message *message = proto_rpc_is(rpc, "device") ? &proto_device_message
                                          : proto_rpc_is(rpc, "measurement")
                                              ? &proto_measurement_message
                                          : proto_rpc_is(rpc, "pdl")      ? &proto_pdl_point_message
                                          : proto_rpc_is(rpc, "reduce")   ? &proto_reduction_message
                                          : proto_rpc_is(rpc, "progress") ? &proto_progress_message
                                          : proto_rpc_is(rpc, "done")     ? &proto_done_message
                                                                          : NULL;
    union {
        struct proto_done done;
        struct proto_device device;
        struct proto_measurement measurement;
        struct proto_pdl_point pdl;
        struct proto_reduction reduce;
        struct proto_progress progress;
    } value = {0};

    if (!message || rpc->type != PROTO_RPC_NOTIFICATION || !rpc->body)
        return proto_fail(error, PROTO_INVALID, "an unknown message");
    if (proto_decode(message, rpc->body, PROTO_LENIENT, zone, &value, error) < 0)
        return -1;
    if (message == &proto_device_message)
        return keep_device(report, &value.device, error);
    if (message == &proto_measurement_message)
        return keep(&report->measurements, &value, message->size, error);
    if (message == &proto_pdl_point_message)
        return keep(&report->pdl, &value, message->size, error);
    if (message == &proto_reduction_message) {
        report->reduce = value.reduce;
        report->reduce.present = true;
    } else if (message == &proto_progress_message) {
        report->progress = value.progress;
        report->progressed = true;
    } else {
        report->done = value.done;
    }
    return 0;
}

static int read_message(struct worker_report *report, const char *bytes, size_t length,
                        struct proto_error *error)
{
    struct proto_rpc rpc;
    msgpack_zone zone;

    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE))
        return proto_no_memory(error);
    int result = proto_rpc_parse(bytes, length, &zone, &rpc, error);
    if (result == 0)
        result = take_message(report, &rpc, &zone, error);
    msgpack_zone_destroy(&zone);
    return result;
}

void worker_report_feed(struct worker_report *report, const char *bytes, size_t count)
{
    struct proto_buffer *input = &report->input;
    struct proto_error error;
    size_t used = 0, length;

    report->total_bytes += count;
    if (report->total_bytes > LARGEST_OUTPUT)
        worker_report_fail(report, "the worker flooded its output");
    if (!report->done.outcome && proto_buffer_append(input, bytes, count) < 0)
        worker_report_fail(report, "out of memory");
    while (!report->done.outcome) {
        enum proto_frame_result result = proto_frame_scan(
            &report->frame, input->data + used, input->length - used, LARGEST_MESSAGE, &length);

        if (result == PROTO_FRAME_PARTIAL)
            break;
        if (result != PROTO_FRAME_COMPLETE)
            worker_report_fail(report, "the worker's output is garbled");
        else if (read_message(report, input->data + used, length, &error) < 0)
            worker_report_fail(report, "the worker reported nonsense: %s", error.message);
        else
            used += length;
    }
    proto_buffer_consume(input, used);
}

void worker_report_free(struct worker_report *report)
{
    proto_buffer_free(&report->devices);
    proto_buffer_free(&report->measurements);
    proto_buffer_free(&report->pdl);
    proto_buffer_free(&report->input);
}
