/* One query on every device of the inventory. Each kind of device is evaluated once. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/methods/dispatch.h"
#include "daemon/methods/find_device.h"
#include "daemon/model/verdict.h"
#include "proto/refusals.h"

struct placing {
    struct request *request;
    const struct inventory *inventory;
    int64_t now;
    struct proto_list queries;
    bool by_target;
    enum proto_verdict *verdicts; /* by kind */
    struct proto_refusals refusals;
};

static int read_queries(struct placing *placing, struct proto_query *single)
{
    struct request *request = placing->request;
    struct proto_place_by_target several = {{single, 1}};

    placing->by_target = proto_has_key(request->rpc.body, "by_target");
    if ((placing->by_target ? request_decode(request, &proto_place_by_target_message, &several)
                            : request_decode(request, &proto_query_message, single)) < 0)
        return -1;
    placing->queries = several.by_target;
    if (!placing->by_target && (single->device[0] || single->over))
        return proto_fail(&request->error, PROTO_INVALID, "`%s` is not for place",
                          single->over ? "over" : "device");
    for (size_t i = 0; i < placing->queries.count; i++) {
        if (((const struct proto_query *)placing->queries.items)[i].brief)
            return proto_fail(&request->error, PROTO_INVALID, "`brief` is not for place");
    }
    return 0;
}

static const struct proto_query *query_for(const struct placing *placing,
                                           const struct proto_device *device)
{
    const struct proto_query *queries = placing->queries.items;

    for (size_t i = 0; i < placing->queries.count; i++) {
        if (!placing->by_target ||
            !strcmp(queries[i].device, device->target[0] ? device->target : device->arch))
            return &queries[i];
    }
    return NULL;
}

static void give_reason(const struct proto_answer *answer, struct proto_placement_kind *judged)
{
    const char *note = proto_next_note(&answer->notes, NULL);
    char joined[2 * sizeof judged->reason];

    if (answer->verdict == PROTO_FITS)
        return;
    if (!note || (answer->verdict == PROTO_DOES_NOT_FIT && answer->capacity_max > 0)) {
        snprintf(judged->reason, sizeof judged->reason, "holds at most %" PRId64 " blocks",
                 answer->capacity_max);
        return;
    }
    size_t length = (size_t)snprintf(joined, sizeof joined, "%s", note);
    /* Any of the notes may be the doubt. */
    while (answer->verdict == PROTO_UNCERTAIN && length < sizeof joined &&
           (note = proto_next_note(&answer->notes, note)))
        length += (size_t)snprintf(joined + length, sizeof joined - length, "; %s", note);
    PROTO_SET_TEXT(judged->reason, joined);
}

static void judge(struct placing *placing, const struct model_gpu *gpu,
                  struct proto_placement_kind *judged)
{
    const struct proto_query *query = query_for(placing, &gpu->device);
    struct proto_error *error = &placing->request->error;
    struct proto_answer answer;

    *judged = (struct proto_placement_kind){.vendor = gpu->device.vendor, .sms = gpu->device.sms};
    PROTO_SET_TEXT(judged->name, gpu->device.name);
    PROTO_SET_TEXT(judged->arch, gpu->device.arch);
    PROTO_SET_TEXT(judged->target, gpu->device.target);
    PROTO_SET_TEXT(judged->partition, gpu->device.partition);
    if (!query) {
        judged->verdict = PROTO_UNCERTAIN;
        judged->capacity_max = PROTO_UNSET;
        PROTO_SET_TEXT(judged->reason, "the request has no kernel for this architecture");
        placing->refusals.any_verdict = true;
        return;
    }
    context_of(placing->request)->server->counters->place_evaluations++;
    bool failed = model_answer(gpu, query, MODEL_FIT, &answer, error) < 0;
    bool refused = proto_is_refused(&placing->refusals, failed ? error : NULL, &answer);
    assert(refused == failed); /* the model fails on bad input alone */
    judged->verdict = answer.verdict;
    if (refused) {
        PROTO_SET_TEXT(judged->reason, error->message);
        return;
    }
    judged->capacity = answer.capacity;
    judged->capacity_max = answer.capacity_max;
    give_reason(&answer, judged);
}

static int encode_kinds(struct placing *placing)
{
    const struct inventory *inventory = placing->inventory;
    struct proto_buffer *reply = placing->request->reply;

    proto_encode_text("kinds", reply);
    msgpack_pack_array(PROTO_PACKER(reply), inventory->kind_count);
    for (size_t i = 0; i < inventory->kind_count; i++) {
        struct proto_placement_kind judged;

        judge(placing, &inventory->kinds[i]->gpu, &judged);
        placing->verdicts[i] = judged.verdict;
        proto_encode(&proto_placement_kind_message, &judged, reply);
    }
    return proto_all_refused(&placing->refusals) ? -1 : 0;
}

/* Counts the devices with this verdict, and encodes them if there is a buffer. */
static size_t visit_placements(const struct placing *placing, enum proto_verdict verdict,
                               struct proto_buffer *reply)
{
    const struct inventory *inventory = placing->inventory;
    struct proto_placement placement;
    size_t count = 0;

    for (const struct inventory_node *node = inventory->nodes;
         node < inventory->nodes + inventory->node_count; node++) {
        if (reply)
            PROTO_SET_TEXT(placement.node, node->name);
        for (size_t i = 0; node->expires > placing->now && i < node->device_count; i++) {
            const struct inventory_device *device = &node->devices[i];

            if (placing->verdicts[device->kind->number] != verdict)
                continue;
            count++;
            if (!reply)
                continue;
            PROTO_SET_TEXT(placement.device, device->id);
            PROTO_SET_TEXT(placement.pci, device->pci);
            placement.index = device->index;
            placement.kind = (int64_t)device->kind->number;
            proto_encode(&proto_placement_message, &placement, reply);
        }
    }
    return count;
}

static void encode_rejections(const struct placing *placing)
{
    const struct inventory *inventory = placing->inventory;
    const struct proto_rejection *damaged = inventory->rejections.items;
    struct proto_buffer *reply = placing->request->reply;
    size_t count = inventory->rejections.count;

    for (size_t i = 0; i < inventory->node_count; i++)
        count += inventory->nodes[i].expires <= placing->now;
    proto_encode_text("rejected", reply);
    msgpack_pack_array(PROTO_PACKER(reply), count);
    for (size_t i = 0; i < inventory->rejections.count; i++)
        proto_encode(&proto_rejection_message, &damaged[i], reply);
    for (size_t i = 0; i < inventory->node_count; i++) {
        const struct inventory_node *node = &inventory->nodes[i];
        struct proto_rejection expired;

        if (node->expires > placing->now)
            continue;
        PROTO_SET_TEXT(expired.file, node->file);
        snprintf(expired.reason, sizeof expired.reason,
                 "the export of %.128s expired %" PRId64 " s ago", node->name,
                 placing->now - node->expires);
        proto_encode(&proto_rejection_message, &expired, reply);
    }
}

enum request_outcome method_place(struct request *request)
{
    struct placing placing = {.request = request, .now = time(NULL)};
    struct proto_query single;

    if (read_queries(&placing, &single) < 0)
        return REQUEST_FAILED;
    enum request_outcome outcome = await_inventory(request);
    if (outcome != REQUEST_DONE)
        return outcome;
    placing.inventory = context_of(request)->inventory->inventory;
    placing.verdicts =
        proto_allocate(request->zone, placing.inventory->kind_count * sizeof *placing.verdicts);
    if (!placing.verdicts)
        return proto_no_memory(&request->error);

    msgpack_pack_map(PROTO_PACKER(request->reply), proto_place_result_message.field_count);
    if (encode_kinds(&placing) < 0)
        return REQUEST_FAILED;
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        proto_encode_text(proto_verdict_names[verdict], request->reply);
        msgpack_pack_array(PROTO_PACKER(request->reply), visit_placements(&placing, verdict, NULL));
        visit_placements(&placing, verdict, request->reply);
    }
    encode_rejections(&placing);
    return REQUEST_DONE;
}
