/* What the daemon knows of this node's GPUs. */
#include "daemon/gpus/discovery.h"

#include <stdio.h>
#include <stdlib.h>

/* The shortest set of `occ probe capacity` has this many plain shapes, one for each limiter. */
#define SHAPES_OF_A_RECOUNT 4
#define UNTIL_RECOUNTED ", so only what `occ probe capacity` counts anew is known to fit"

bool registry_is_disagreement(const struct proto_measurement *measurement)
{
    return !measurement->agrees &&
           (model_is_conclusive(measurement) || measurement->count > measurement->model_max);
}

bool registry_is_about(const struct registry *registry, const struct record *record,
                       const struct local_gpu *local)
{
    if (fingerprint_has_same_hardware(&record->fingerprint, &local->fingerprint))
        return true;
    if (!fingerprint_is_related(&record->fingerprint, &local->gpu.device))
        return false;
    /* The other partitions of its card are related too, and have their own records. */
    EACH_GPU (other, registry)
        if (fingerprint_has_same_hardware(&record->fingerprint, &other->fingerprint))
            return false;
    return true;
}

static bool is_part_of_recount(const struct proto_measurement *measurement)
{
    return !measurement->retired && measurement->kernel.cluster <= 1 &&
           !proto_given(measurement->beside) &&
           (measurement->agrees || model_heeds_count(measurement));
}

/*
 * Sets `lost_counts` if a shortfall of this GPU may be missing from its evidence, and it has not
 * been counted anew since. Returns the position after which records can be trusted.
 */
static int64_t find_loss(const struct registry *registry, struct local_gpu *local)
{
    const struct store *store = registry->store;
    int64_t lost_at = store_lost_at(store), short_at = 0;
    size_t since_loss = 0, since_shortfall = 0;

    ARRAY_EACH (const struct record, record, store->own.records) {
        const struct proto_measurement *measurement = &record->measurement;

        /* The first test spares a sound node the search for each record's GPU. */
        if (!((lost_at && record->position > lost_at) || short_at ||
              history_is_shortfall(measurement)) ||
            !registry_is_about(registry, record, local))
            continue;
        since_loss += record->position > lost_at && is_part_of_recount(measurement);
        if (fingerprint_has_same_hardware(&record->fingerprint, &local->fingerprint)) {
            since_shortfall += is_part_of_recount(measurement);
        } else if (history_is_shortfall(measurement) && model_heeds_count(measurement)) {
            short_at = record->position;
            since_shortfall = 0;
        }
    }
    lost_at = since_loss < SHAPES_OF_A_RECOUNT ? lost_at : 0;
    short_at = since_shortfall < SHAPES_OF_A_RECOUNT ? short_at : 0;
    if (short_at > lost_at)
        local->gpu.lost_counts = "this GPU held too few blocks before it was partitioned anew, "
                                 "moved or replaced" UNTIL_RECOUNTED;
    else if (lost_at && lost_at == store->service_short_at)
        local->gpu.lost_counts = "the service, which does not answer, has counted a shortfall on "
                                 "this node" UNTIL_RECOUNTED;
    else if (lost_at > store->own.damaged_at)
        local->gpu.lost_counts = "the cache's counts cannot be read" UNTIL_RECOUNTED;
    else
        local->gpu.lost_counts = lost_at ? "the cache was damaged" UNTIL_RECOUNTED : NULL;
    return most_of(lost_at, short_at);
}

static void forget(struct local_gpu *local)
{
    proto_buffer_free(&local->measurements);
    proto_buffer_free(&local->evidence);
}

static void learn(const struct registry *registry, struct local_gpu *local)
{
    const struct proto_buffer *history = &registry->store->own.records;
    struct proto_device *device = &local->gpu.device;
    int64_t trusted_after = find_loss(registry, local);

    forget(local);
    device->probe_state = PROTO_UNMEASURED;
    device->probed_at = PROTO_UNSET;
    ARRAY_EACH (const struct record, record, *history) {
        const struct proto_measurement *measurement = &record->measurement;

        if (record->position <= trusted_after ||
            !history_is_in_force(history, record, &local->fingerprint))
            continue;
        array_add(&local->measurements, measurement, sizeof *measurement);
        /* These leave the GPU unmeasured, so that a service counts it when it is next idle. */
        if (local->gpu.lost_counts ||
            strcmp(record->fingerprint.text, local->fingerprint.text) != 0)
            continue;
        device->probed_at = most_of(device->probed_at, measurement->time);
        if (registry_is_disagreement(measurement))
            device->probe_state = PROTO_DISAGREES;
        else if (measurement->agrees && device->probe_state == PROTO_UNMEASURED)
            device->probe_state = PROTO_AGREES;
    }
    device->measurements = ARRAY_LIST(struct proto_measurement, local->measurements);
    if (local->measurements.state ||
        !proto_buffer_reserve(&local->evidence,
                              device->measurements.count * sizeof(struct model_evidence))) {
        device->measurements.count = 0;
        local->gpu.lost_counts = "the daemon ran out of memory for this GPU's counts";
    }
    model_learn(&local->gpu, ARRAY_ITEMS(struct model_evidence, local->evidence));
}

void registry_learn(struct registry *registry)
{
    EACH_GPU (local, registry)
        learn(registry, local);
}

/* AMD's UUIDs can be missing, and partitions can share one, and even an address. */
static void assign_id(struct proto_device *device, struct proto_list all, size_t position)
{
    const struct proto_device *devices = all.items;
    size_t same_uuid = 0, same_both = 0, before = 0;

    for (size_t i = 0; i < all.count; i++) {
        bool uuid_matches = !strcmp(devices[i].uuid, device->uuid);
        bool both_match = uuid_matches && !strcmp(devices[i].pci, device->pci);

        same_uuid += uuid_matches;
        same_both += both_match;
        before += both_match && i < position;
    }
    if (device->uuid[0] && same_uuid == 1) {
        PROTO_SET_TEXT(device->id, device->uuid);
        return;
    }
    snprintf(device->id, sizeof device->id, "%s@%s", device->uuid[0] ? device->uuid : "GPU-XX",
             device->pci);
    if (same_both > 1)
        TEXT_ADD(device->id, "+", "%zu", before);
}

static int by_address(const void *left, const void *right)
{
    const struct proto_device *a = &((const struct local_gpu *)left)->gpu.device;
    const struct proto_device *b = &((const struct local_gpu *)right)->gpu.device;
    int order = (int)strlen(a->pci) - (int)strlen(b->pci);

    order = order ? order : strcmp(a->pci, b->pci);
    return order ? order : (int)(a->index - b->index);
}

static void admit(struct local_gpu *local, struct proto_list devices, size_t position,
                  enum proto_vendor vendor, enum proto_origin origin)
{
    struct proto_device device = ((const struct proto_device *)devices.items)[position];

    assign_id(&device, devices, position);
    device.vendor = vendor;
    device.origin = origin;
    device.index = (int64_t)position;
    if (!device.missing)
        device.doubt[0] = '\0';
    else if (!device.doubt[0])
        PROTO_SET_TEXT(device.doubt, "the runtime does not list it");
    device.measurements = device.missing_gpus = (struct proto_list){0};
    model_gpu_init(&local->gpu, &device);
    local->fingerprint = fingerprint_of(&device);
}

bool registry_replace(struct registry *registry, enum proto_vendor vendor,
                      struct proto_list devices, enum proto_origin origin)
{
    struct local_gpu *gpus = calloc(registry->count + devices.count + 1, sizeof *gpus);
    size_t count = 0;

    if (!gpus)
        return false;
    for (; count < devices.count; count++)
        admit(&gpus[count], devices, count, vendor, origin);
    EACH_GPU (local, registry) {
        if (local->gpu.device.vendor == vendor)
            forget(local);
        else
            gpus[count++] = *local;
    }
    qsort(gpus, count, sizeof *gpus, by_address);
    for (size_t i = 0; i < count; i++)
        gpus[i].gpu.device.index = (int64_t)i;
    free(registry->gpus);
    registry->gpus = gpus;
    registry->count = count;
    registry_learn(registry);
    return true;
}

void registry_doubt(struct registry *registry, enum proto_vendor vendor, const char *why)
{
    EACH_GPU (local, registry) {
        if (local->gpu.device.vendor != vendor)
            continue;
        if (!local->gpu.device.missing)
            PROTO_SET_TEXT(local->gpu.device.doubt, why);
        local->gpu.device.origin = PROTO_CACHED;
    }
}

size_t registry_count_missing(const struct registry *registry)
{
    size_t count = 0;

    EACH_GPU (local, registry)
        count += local->gpu.device.missing;
    return count;
}

void registry_free(struct registry *registry)
{
    EACH_GPU (local, registry)
        forget(local);
    free(registry->gpus);
}
