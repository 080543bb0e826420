/* What the daemon knows: `devices` and `status`. */
#include <unistd.h>

#include "daemon/methods/methods.h"

#define MOST_DISAGREEMENTS 64

static void encode_device(const struct proto_device *device, bool with_measurements,
                          struct proto_buffer *reply)
{
    struct proto_device shown = *device;

    if (!with_measurements)
        shown.measurements.count = 0;
    proto_encode(&proto_device_message, &shown, reply);
}

/* Exports, labels and health checks go by `doubt`, so it tells of lost counts too. */
static struct proto_device shown_device(const struct discovery *discovery,
                                        const struct local_gpu *local)
{
    struct proto_device device = local->gpu.device;

    device.missing_vendor = discovery_unseen_vendor(discovery);
    if (local->gpu.lost_counts && !device.doubt[0])
        PROTO_SET_TEXT(device.doubt, local->gpu.lost_counts);
    return device;
}

static int encode_with_history(struct request *request, const struct local_gpu *local,
                               struct proto_device device)
{
    const struct registry *registry = &context_of(request)->discovery->registry;
    const struct proto_buffer *history = &registry->store->own.records;
    SCOPED_FREE struct proto_measurement *measurements =
        malloc((ARRAY_COUNT(struct record, *history) + 1) * sizeof *measurements);

    if (!measurements)
        return proto_no_memory(&request->error);
    device.measurements = (struct proto_list){measurements, 0};
    ARRAY_EACH (const struct record, record, *history) {
        if (!registry_is_about(registry, record, local))
            continue;
        struct proto_measurement *measurement = &measurements[device.measurements.count++];
        *measurement = record->measurement;
        measurement->retired = !history_is_in_force(history, record, &local->fingerprint);
    }
    proto_encode(&proto_device_message, &device, request->reply);
    return 0;
}

static int gather_missing(const struct registry *registry, msgpack_zone *zone,
                          struct proto_list *missing, struct proto_error *error)
{
    struct proto_device *devices =
        proto_allocate(zone, registry_count_missing(registry) * sizeof *devices);

    if (!devices)
        return proto_no_memory(error);
    *missing = (struct proto_list){devices, 0};
    EACH_GPU (local, registry)
        if (local->gpu.device.missing)
            devices[missing->count++] = local->gpu.device;
    return 0;
}

static int encode_local(struct request *request, const struct local_gpu *local,
                        const struct proto_devices_request *wanted, struct proto_list missing)
{
    struct proto_device device = shown_device(context_of(request)->discovery, local);

    if (wanted->history)
        return encode_with_history(request, local, device);
    device.missing_gpus = missing;
    encode_device(&device, wanted->measurements, request->reply);
    return 0;
}

static enum request_outcome list_one(struct request *request,
                                     const struct proto_devices_request *wanted)
{
    struct found_device found;
    enum request_outcome outcome = find_device(request, wanted->device, &found);

    if (outcome != REQUEST_DONE)
        return outcome;
    msgpack_pack_array(PROTO_PACKER(request->reply), 1);
    if (found.local)
        return encode_local(request, found.local, wanted, (struct proto_list){0});
    encode_device(&found.gpu->device, wanted->measurements, request->reply);
    return REQUEST_DONE;
}

static enum request_outcome list_catalog(struct request *request)
{
    const struct model_catalog *catalog = context_of(request)->catalog;

    msgpack_pack_array(PROTO_PACKER(request->reply), catalog->count);
    for (size_t i = 0; i < catalog->count; i++) {
        struct proto_device device;

        model_catalog_describe(i, &device);
        proto_encode(&proto_device_message, &device, request->reply);
    }
    return REQUEST_DONE;
}

static enum request_outcome list_kinds(struct request *request,
                                       const struct proto_devices_request *wanted)
{
    struct listing {
        struct inventory_progress of;
        size_t next;
    } *listing = request_progress(request);

    if (!listing) {
        enum request_outcome outcome = await_inventory(request);

        if (outcome != REQUEST_DONE)
            return outcome;
        if (!(listing = begin_inventory_progress(request, sizeof *listing)))
            return REQUEST_FAILED;
        msgpack_pack_array(PROTO_PACKER(request->reply), listing->of.inventory->kinds.count);
    }
    for (; listing->next < listing->of.inventory->kinds.count; listing->next++) {
        if (request_is_slice_over(request))
            return REQUEST_UNFINISHED;
        encode_device(&inventory_kind_at(listing->of.inventory, listing->next)->device,
                      wanted->measurements, request->reply);
    }
    return REQUEST_DONE;
}

static enum request_outcome list_local(struct request *request,
                                       const struct proto_devices_request *wanted)
{
    enum request_outcome outcome = await_local_gpus(request);
    const struct registry *registry = &context_of(request)->discovery->registry;
    struct proto_list missing = {0};

    if (outcome == REQUEST_DONE)
        outcome = gather_missing(registry, request->zone, &missing, &request->error);
    if (outcome == REQUEST_DONE)
        msgpack_pack_array(PROTO_PACKER(request->reply), registry->count - missing.count);
    EACH_GPU (local, registry)
        if (outcome == REQUEST_DONE && !local->gpu.device.missing)
            outcome = encode_local(request, local, wanted, missing);
    return outcome;
}

enum request_outcome method_devices(struct request *request)
{
    struct proto_devices_request wanted;

    if (request_decode(request, &proto_devices_request_message, &wanted) < 0)
        return REQUEST_FAILED;
    if (wanted.catalog + wanted.inventory + (wanted.device[0] != '\0') > 1)
        return proto_fail(&request->error, PROTO_INVALID,
                          "give only one of `catalog`, `inventory` and `device`");
    return wanted.catalog     ? list_catalog(request)
           : wanted.inventory ? list_kinds(request, &wanted)
           : wanted.device[0] ? list_one(request, &wanted)
                              : list_local(request, &wanted);
}

static void gather_vendors(const struct discovery *discovery, struct proto_vendor_status *vendors,
                           struct proto_status *status)
{
    for (int i = 0; i < PROTO_VENDOR_COUNT; i++) {
        const char *name = proto_vendor_names[discovery->vendors[i].status.vendor];

        vendors[i] = discovery->vendors[i].status;
        vendors[i].devices = 0;
        EACH_GPU (local, &discovery->registry)
            vendors[i].devices +=
                local->gpu.device.vendor == vendors[i].vendor && !local->gpu.device.missing;
        if (vendors[i].state == PROTO_OUTCOME_FAILED)
            proto_notef(&status->problems, "%s: %s", name, vendors[i].message);
        else if (vendors[i].state == PROTO_OUTCOME_PENDING && !discovery->ready)
            proto_notef(&status->problems, "%s: the first enumeration has not ended yet", name);
    }
    status->vendors = (struct proto_list){vendors, PROTO_VENDOR_COUNT};
}

static void gather_disagreements(const struct proto_device *device, struct proto_status *status)
{
    struct proto_disagreement *disagreements = status->disagreements.items;
    size_t count = 0;

    PROTO_EACH (const struct proto_measurement, measurement, device->measurements) {
        if (!registry_is_disagreement(measurement))
            continue;
        count++;
        if (status->disagreements.count == MOST_DISAGREEMENTS)
            continue;
        struct proto_disagreement *disagreement = &disagreements[status->disagreements.count++];
        PROTO_SET_TEXT(disagreement->device, device->id);
        disagreement->measurement = *measurement;
    }
    status->disagreement_count += (int64_t)count;
    if (count > 0)
        proto_notef(&status->problems, "device %d: %zu of %zu measurements disagree with the model",
                    (int)device->index, count, device->measurements.count);
}

static void gather_devices(const struct discovery *discovery, struct proto_device *devices,
                           struct proto_status *status)
{
    status->devices = (struct proto_list){devices, 0};
    EACH_GPU (local, &discovery->registry) {
        const struct proto_device *device = &local->gpu.device;

        if (device->missing) {
            proto_notef(&status->problems, PROTO_MISSING(device));
            continue;
        }
        gather_disagreements(device, status);
        devices[status->devices.count] = shown_device(discovery, local);
        devices[status->devices.count++].measurements.count = 0;
        if (local->gpu.lost_counts)
            proto_notef(&status->problems, "device %d: %s", (int)device->index,
                        local->gpu.lost_counts);
        if (device->doubt[0] && (status->starting || !status->enumerating) &&
            discovery->vendors[device->vendor - 1].status.state != PROTO_OUTCOME_FAILED)
            proto_notef(&status->problems, "device %d: %s", (int)device->index, device->doubt);
    }
}

static void gather_inventory(const struct inventory_watch *watch, struct proto_status *status)
{
    const struct inventory *inventory = watch->inventory;
    struct proto_inventory_status *shown = &status->inventory;
    int64_t now = time(NULL);

    *shown = (struct proto_inventory_status){.present = true};
    PROTO_SET_TEXT(shown->path, watch->path);
    if (!inventory) {
        proto_note(&status->problems,
                   watch->loaded ? watch->failure.message : "the inventory is still loading");
        return;
    }
    shown->nodes = (int64_t)inventory->node_count;
    shown->devices = (int64_t)inventory->device_count;
    shown->kinds = (int64_t)inventory->kinds.count;
    shown->rejected = (int64_t)inventory->rejections.count;
    for (size_t i = 0; i < inventory->node_count; i++)
        shown->rejected += inventory->entries[i].node->expires <= now;
    if (shown->rejected > 0)
        proto_notef(&status->problems, "%d exports are damaged or expired; occ place names them",
                    (int)shown->rejected);
}

int status_gather(struct method_context *context, msgpack_zone *zone, struct proto_status *status,
                  struct proto_error *error)
{
    const struct discovery *discovery = context->discovery;
    struct probe_queue_load load = probe_queue_load(context->probes);
    struct proto_vendor_status *vendors =
        proto_allocate(zone, PROTO_VENDOR_COUNT * sizeof *vendors);
    struct proto_device *devices =
        proto_allocate(zone, discovery->registry.count * sizeof *devices);

    *status = (struct proto_status){
        .paused = discovery_is_paused(discovery),
        .starting = !discovery->ready,
        .enumerating = discovery_is_scanning_briefly(discovery),
        .version = OCCD_BUILD_VERSION,
        .pid = getpid(),
        .uptime = (int64_t)(uv_now(context->server->loop) - context->started_at) / 1000,
        .connections = (int64_t)context->server->connection_count,
        .probes_running = load.running,
        .probes_queued = load.queued,
        .probes_stuck = load.stuck,
        .disagreements.items =
            proto_allocate(zone, MOST_DISAGREEMENTS * sizeof(struct proto_disagreement)),
        .cache = discovery->store.status,
        .counters = *context->server->counters,
    };
    if (!vendors || !devices || !status->disagreements.items)
        return proto_no_memory(error);
    if (status->paused)
        proto_note(&status->problems, "paused: occd stays off the GPUs until occ resume");
    gather_vendors(discovery, vendors, status);
    if (load.stuck > 0)
        proto_note(&status->problems,
                   "a probe's worker was killed and is still stuck in the driver");
    if (!status->cache.writable && !context->options->stdio)
        proto_note(&status->problems, status->cache.message);
    if (context->inventory->path)
        gather_inventory(context->inventory, status);
    if (gather_missing(&discovery->registry, zone, &status->missing_gpus, error) < 0)
        return -1;
    gather_devices(discovery, devices, status);
    status->healthy = status->problems.count == 0;
    return 0;
}

enum request_outcome method_status(struct request *request)
{
    struct proto_status status;

    if (request_decode(request, &proto_nothing_message, &status) < 0)
        return REQUEST_FAILED;
    /* A service reports on a start-up that hangs. A private daemon has yet to look. */
    if (context_of(request)->options->stdio && await_local_gpus(request) == REQUEST_WAIT)
        return REQUEST_WAIT;
    if (status_gather(context_of(request), request->zone, &status, &request->error) < 0)
        return REQUEST_FAILED;
    proto_encode(&proto_status_message, &status, request->reply);
    return REQUEST_DONE;
}
