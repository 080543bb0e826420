/* One query on every device of the inventory. Each kind of device is evaluated once. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/methods/methods.h"
#include "daemon/model/verdict.h"
#include "proto/place.h"

/* The result is encoded in parts, one array each. Between these two comes one for each verdict. */
enum {
    PART_KINDS = 0,
    PART_REJECTED = PROTO_DOES_NOT_FIT + 1
};

struct progress {
    struct inventory_progress of;
    int64_t now;
    struct proto_refusals refusals;
    int part;
    size_t next;        /* of the part's items */
    uint8_t verdicts[]; /* by kind */
};

struct placing {
    struct request *request;
    struct proto_list queries;
    bool by_target;
    struct progress *progress;
    const struct inventory *inventory;
};

static int read_queries(struct placing *placing, struct proto_query *single)
{
    struct request *request = placing->request;
    struct proto_place_by_target several = {{single, 1}};

    placing->by_target = proto_find_value(request->rpc.body, "by_target") != NULL;
    if ((placing->by_target ? request_decode(request, &proto_place_by_target_message, &several)
                            : request_decode(request, &proto_query_message, single)) < 0)
        return -1;
    placing->queries = several.by_target;
    if (!placing->by_target && (single->device[0] || single->over))
        return proto_fail(&request->error, PROTO_INVALID, "`%s` is not for place",
                          single->over ? "over" : "device");
    PROTO_EACH (const struct proto_query, query, placing->queries)
        if (query->brief)
            return proto_fail(&request->error, PROTO_INVALID, "`brief` is not for place");
    return 0;
}

static const struct proto_query *query_for(const struct placing *placing,
                                           const struct proto_device *device)
{
    PROTO_EACH (const struct proto_query, query, placing->queries)
        if (!placing->by_target ||
            !strcmp(query->device, device->target[0] ? device->target : device->arch))
            return query;
    return NULL;
}

static void give_reason(const struct proto_answer *answer, struct proto_placement_kind *placed)
{
    const char *note = proto_next_note(&answer->notes, NULL);
    char joined[2 * sizeof placed->reason] = "";

    if (answer->verdict == PROTO_FITS)
        return;
    if (!note || (answer->verdict == PROTO_DOES_NOT_FIT && answer->capacity_max > 0)) {
        snprintf(placed->reason, sizeof placed->reason, "holds at most %" PRId64 " blocks",
                 answer->capacity_max);
        return;
    }
    /* All notes are joined, since any of them may be why the verdict is uncertain. */
    for (; note;
         note = answer->verdict == PROTO_UNCERTAIN ? proto_next_note(&answer->notes, note) : NULL)
        TEXT_ADD(joined, "; ", "%s", note);
    PROTO_SET_TEXT(placed->reason, joined);
}

static void answer_for_kind(struct placing *placing, const struct model_gpu *gpu,
                            struct proto_placement_kind *placed)
{
    const struct proto_query *query = query_for(placing, &gpu->device);
    struct proto_error *error = &placing->request->error;
    struct proto_answer answer;

    *placed = (struct proto_placement_kind){.vendor = gpu->device.vendor, .sms = gpu->device.sms};
    PROTO_SET_TEXT(placed->name, gpu->device.name);
    PROTO_SET_TEXT(placed->arch, gpu->device.arch);
    PROTO_SET_TEXT(placed->target, gpu->device.target);
    PROTO_SET_TEXT(placed->partition, gpu->device.partition);
    if (!query) {
        placed->verdict = PROTO_UNCERTAIN;
        placed->capacity_max = PROTO_UNSET;
        PROTO_SET_TEXT(placed->reason, "the request has no kernel for this architecture");
        placing->progress->refusals.any_verdict = true;
        return;
    }
    context_of(placing->request)->server->counters->place_evaluations++;
    bool failed = model_answer(gpu, query, MODEL_FIT, &answer, error) < 0;
    bool refused = proto_is_refused(&placing->progress->refusals, failed ? error : NULL, &answer);
    assert(refused == failed); /* the model fails on bad input alone */
    placed->verdict = answer.verdict;
    if (refused) {
        PROTO_SET_TEXT(placed->reason, error->message);
        return;
    }
    placed->capacity = answer.capacity;
    placed->capacity_max = answer.capacity_max;
    give_reason(&answer, placed);
}

static void encode_kind(struct placing *placing, size_t number)
{
    struct proto_placement_kind placed;

    answer_for_kind(placing, inventory_kind_at(placing->inventory, number), &placed);
    placing->progress->verdicts[number] = (uint8_t)placed.verdict;
    proto_encode(&proto_placement_kind_message, &placed, placing->request->reply);
}

static bool has_expired(const struct placing *placing, const struct inventory_entry *entry)
{
    return entry->node->expires <= placing->progress->now;
}

/* Encodes the devices of a node that have the current part's verdict. */
static void encode_placements(const struct placing *placing, const struct inventory_entry *entry)
{
    const struct inventory_node *node = entry->node;
    struct proto_placement placement;

    placement.node[0] = '\0';
    for (size_t i = 0; i < node->device_count; i++) {
        if (placing->progress->verdicts[entry->kinds[i]] != placing->progress->part)
            continue;
        if (!placement.node[0])
            PROTO_SET_TEXT(placement.node, node->name);
        PROTO_SET_TEXT(placement.device, node->devices[i].id);
        PROTO_SET_TEXT(placement.pci, node->devices[i].pci);
        placement.index = node->devices[i].index;
        placement.kind = entry->kinds[i];
        proto_encode(&proto_placement_message, &placement, placing->request->reply);
    }
}

static void encode_expiry(const struct placing *placing, const struct inventory_node *node)
{
    struct proto_rejection expired = {0};

    PROTO_SET_TEXT(expired.file, node->file);
    snprintf(expired.reason, sizeof expired.reason,
             "the export of %.128s expired %" PRId64 " s ago", node->name,
             placing->progress->now - node->expires);
    proto_encode(&proto_rejection_message, &expired, placing->request->reply);
}

/* A part goes through the kinds or the nodes. The last goes through the rejections first. */
static size_t count_items(const struct placing *placing)
{
    const struct inventory *inventory = placing->inventory;
    int part = placing->progress->part;

    if (part == PART_KINDS)
        return inventory->kinds.count;
    return inventory->node_count + (part == PART_REJECTED ? inventory->rejections.count : 0);
}

static void encode_item(struct placing *placing, size_t item)
{
    const struct inventory *inventory = placing->inventory;
    const struct proto_rejection *rejections = inventory->rejections.items;
    int part = placing->progress->part;
    size_t before_nodes = part == PART_REJECTED ? inventory->rejections.count : 0;

    if (part == PART_KINDS) {
        encode_kind(placing, item);
    } else if (item < before_nodes) {
        proto_encode(&proto_rejection_message, &rejections[item], placing->request->reply);
    } else {
        const struct inventory_entry *entry = &inventory->entries[item - before_nodes];

        if (!has_expired(placing, entry))
            encode_placements(placing, entry);
        else if (part == PART_REJECTED)
            encode_expiry(placing, entry->node);
    }
}

/* The length of the part's array. */
static size_t count_results(const struct placing *placing)
{
    const struct inventory *inventory = placing->inventory;
    const struct progress *progress = placing->progress;
    size_t count = progress->part == PART_REJECTED ? inventory->rejections.count : 0;

    if (progress->part == PART_KINDS)
        return inventory->kinds.count;
    for (size_t i = 0; i < inventory->node_count; i++) {
        const struct inventory_entry *entry = &inventory->entries[i];

        if (has_expired(placing, entry)) {
            count += progress->part == PART_REJECTED;
            continue;
        }
        for (size_t device = 0; device < entry->node->device_count; device++)
            count += progress->verdicts[entry->kinds[device]] == progress->part;
    }
    return count;
}

static void begin_part(const struct placing *placing)
{
    struct proto_buffer *reply = placing->request->reply;
    int part = placing->progress->part;

    if (part == PART_KINDS)
        msgpack_pack_map(PROTO_PACKER(reply), proto_place_result_message.field_count);
    proto_encode_text(part == PART_KINDS      ? "kinds"
                      : part == PART_REJECTED ? "rejected"
                                              : proto_verdict_names[part],
                      reply);
    msgpack_pack_array(PROTO_PACKER(reply), count_results(placing));
}

static enum request_outcome encode_parts(struct placing *placing)
{
    struct request *request = placing->request;
    struct progress *progress = placing->progress;

    for (; progress->part <= PART_REJECTED; progress->part++, progress->next = 0) {
        if (request_is_slice_over(request))
            return REQUEST_UNFINISHED;
        if (progress->next == 0)
            begin_part(placing);
        for (size_t count = count_items(placing); progress->next < count;) {
            encode_item(placing, progress->next++);
            if (request_is_slice_over(request))
                return REQUEST_UNFINISHED;
        }
        if (proto_all_refused(&progress->refusals)) {
            request->error = progress->refusals.last;
            return REQUEST_FAILED;
        }
    }
    return REQUEST_DONE;
}

enum request_outcome method_place(struct request *request)
{
    struct placing placing = {.request = request, .progress = request_progress(request)};
    struct proto_query single;

    if (read_queries(&placing, &single) < 0)
        return REQUEST_FAILED;
    if (!placing.progress) {
        enum request_outcome outcome = await_inventory(request);

        if (outcome != REQUEST_DONE)
            return outcome;
        size_t kinds = context_of(request)->inventory->inventory->kinds.count;
        placing.progress = begin_inventory_progress(request, sizeof *placing.progress + kinds);
        if (!placing.progress)
            return REQUEST_FAILED;
        placing.progress->now = time(NULL);
    }
    placing.inventory = placing.progress->of.inventory;
    return encode_parts(&placing);
}
