#include "daemon/gpus/registry.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/model/arith.h"

/* The shortest set of `occ probe capacity` has this many plain shapes, one for each limiter. */
#define SHAPES_OF_A_RECOUNT 4
#define UNTIL_RECOUNTED ", so only what `occ probe capacity` counts anew is known to fit"

bool registry_is_disagreement(const struct proto_measurement *measurement)
{
    return !measurement->agrees &&
           (model_is_conclusive(measurement) || measurement->count > measurement->model_max);
}

/* Makes room for every measurement that may come into force, and `extra` more. */
static bool reserve_evidence(struct local_gpu *local, const struct history *history, size_t extra)
{
    struct proto_list *list = &local->gpu.device.measurements;
    size_t count = extra;

    for (size_t i = 0; i < history->count; i++)
        count +=
            !history->records[i].measurement.retired &&
            fingerprint_has_same_hardware(&history->records[i].fingerprint, &local->fingerprint);
    if (count == 0)
        return true;
    void *measurements = malloc(count * sizeof(struct proto_measurement));
    struct model_evidence *evidence = malloc(count * sizeof *evidence);
    if (!measurements || !evidence) {
        free(measurements);
        free(evidence);
        return false;
    }
    free(list->items);
    free(local->evidence);
    *list = (struct proto_list){measurements, 0};
    local->evidence = evidence;
    return true;
}

bool registry_is_about(const struct registry *registry, const struct record *record,
                       const struct local_gpu *local)
{
    if (fingerprint_has_same_hardware(&record->fingerprint, &local->fingerprint))
        return true;
    if (!fingerprint_is_related(&record->fingerprint, &local->gpu.device))
        return false;
    /* The other partitions of its card are related too, and have their own records. */
    for (size_t i = 0; i < registry->count; i++) {
        if (fingerprint_has_same_hardware(&record->fingerprint, &registry->gpus[i].fingerprint))
            return false;
    }
    return true;
}

static bool is_part_of_recount(const struct proto_measurement *measurement)
{
    return !measurement->retired && measurement->kernel.cluster <= 1 &&
           !proto_given(measurement->beside) &&
           (measurement->agrees || model_is_conclusive(measurement));
}

/*
 * Sets `lost_counts` if a shortfall of this GPU may be missing from its evidence, and it has not
 * been counted anew since. Returns the position after which records can be trusted.
 */
static int64_t find_loss(const struct registry *registry, struct local_gpu *local)
{
    const struct history *history = &registry->history;
    int64_t lost_at = most_of(registry->damaged_at, registry->unread_at), short_at = 0;
    size_t since_loss = 0, since_shortfall = 0;

    for (size_t i = 0; i < history->count; i++) {
        const struct record *record = &history->records[i];
        const struct proto_measurement *measurement = &record->measurement;

        if (!registry_is_about(registry, record, local))
            continue;
        since_loss += record->position > lost_at && is_part_of_recount(measurement);
        if (fingerprint_has_same_hardware(&record->fingerprint, &local->fingerprint)) {
            since_shortfall += is_part_of_recount(measurement);
        } else if (history_is_shortfall(measurement) && model_is_conclusive(measurement)) {
            short_at = record->position;
            since_shortfall = 0;
        }
    }
    lost_at = since_loss < SHAPES_OF_A_RECOUNT ? lost_at : 0;
    short_at = since_shortfall < SHAPES_OF_A_RECOUNT ? short_at : 0;
    if (short_at > lost_at)
        local->gpu.lost_counts = "this GPU held too few blocks before it was partitioned anew, "
                                 "moved or replaced" UNTIL_RECOUNTED;
    else if (lost_at > registry->damaged_at)
        local->gpu.lost_counts = "the cache's counts cannot be read" UNTIL_RECOUNTED;
    else
        local->gpu.lost_counts = lost_at ? "the cache was damaged" UNTIL_RECOUNTED : NULL;
    return most_of(lost_at, short_at);
}

static void learn(const struct registry *registry, struct local_gpu *local)
{
    const struct history *history = &registry->history;
    struct proto_device *device = &local->gpu.device;
    struct proto_measurement *measurements = device->measurements.items;
    int64_t trusted_after = find_loss(registry, local);

    device->measurements.count = 0;
    device->probe_state = PROTO_UNMEASURED;
    device->probed_at = PROTO_UNSET;
    for (size_t i = 0; measurements && i < history->count; i++) {
        const struct record *record = &history->records[i];
        const struct proto_measurement *measurement = &record->measurement;

        if (record->position <= trusted_after ||
            !history_is_in_force(history, record, &local->fingerprint))
            continue;
        measurements[device->measurements.count++] = *measurement;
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
    model_learn(&local->gpu, local->evidence);
}

static void learn_all(struct registry *registry)
{
    for (size_t i = 0; i < registry->count; i++)
        learn(registry, &registry->gpus[i]);
}

static void forget(struct local_gpu *local)
{
    free(local->gpu.device.measurements.items);
    free(local->evidence);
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
    int length = snprintf(device->id, sizeof device->id, "%s@%s",
                          device->uuid[0] ? device->uuid : "GPU-XX", device->pci);
    if (same_both > 1)
        snprintf(device->id + length, sizeof device->id - (size_t)length, "+%zu", before);
}

static int by_address(const void *left, const void *right)
{
    const struct proto_device *a = &((const struct local_gpu *)left)->gpu.device;
    const struct proto_device *b = &((const struct local_gpu *)right)->gpu.device;
    int order = (int)strlen(a->pci) - (int)strlen(b->pci);

    order = order ? order : strcmp(a->pci, b->pci);
    return order ? order : (int)(a->index - b->index);
}

static bool admit(struct local_gpu *local, const struct history *history, struct proto_list devices,
                  size_t position, enum proto_vendor vendor, enum proto_origin origin)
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
    return reserve_evidence(local, history, 0);
}

bool registry_replace(struct registry *registry, enum proto_vendor vendor,
                      struct proto_list devices, enum proto_origin origin)
{
    struct local_gpu *gpus = calloc(registry->count + devices.count + 1, sizeof *gpus);
    size_t count = 0;

    while (gpus && count < devices.count &&
           admit(&gpus[count], &registry->history, devices, count, vendor, origin))
        count++;
    if (!gpus || count < devices.count) {
        while (count > 0)
            forget(&gpus[--count]);
        free(gpus);
        return false;
    }
    for (size_t i = 0; i < registry->count; i++) {
        if (registry->gpus[i].gpu.device.vendor == vendor)
            forget(&registry->gpus[i]);
        else
            gpus[count++] = registry->gpus[i];
    }
    qsort(gpus, count, sizeof *gpus, by_address);
    for (size_t i = 0; i < count; i++)
        gpus[i].gpu.device.index = (int64_t)i;
    free(registry->gpus);
    registry->gpus = gpus;
    registry->count = count;
    learn_all(registry);
    return true;
}

void registry_doubt(struct registry *registry, enum proto_vendor vendor, const char *why)
{
    for (size_t i = 0; i < registry->count; i++) {
        struct proto_device *device = &registry->gpus[i].gpu.device;

        if (device->vendor == vendor) {
            if (!device->missing)
                PROTO_SET_TEXT(device->doubt, why);
            device->origin = PROTO_CACHED;
        }
    }
}

size_t registry_count_missing(const struct registry *registry)
{
    size_t count = 0;

    for (size_t i = 0; i < registry->count; i++)
        count += registry->gpus[i].gpu.device.missing;
    return count;
}

void registry_set_unread(struct registry *registry, bool unread)
{
    if (unread == (registry->unread_at != 0))
        return;
    registry->unread_at = unread ? history_next_position(&registry->history, history_now()) : 0;
    learn_all(registry);
}

bool registry_record(struct registry *registry, const struct fingerprint *fingerprint,
                     struct proto_list measurements)
{
    struct history *history = &registry->history;
    bool has_room = history_reserve(history, measurements.count);

    /* A driver's nonsense can give two devices one fingerprint. */
    for (size_t i = 0; has_room && i < registry->count; i++) {
        if (fingerprint_has_same_hardware(&registry->gpus[i].fingerprint, fingerprint))
            has_room = reserve_evidence(&registry->gpus[i], history, measurements.count);
    }
    int64_t position = history_next_position(
        history, most_of(history_now(), most_of(registry->damaged_at, registry->unread_at) + 1));
    for (size_t i = 0; has_room && i < measurements.count; i++)
        history_add(history,
                    &(struct record){position++, RECORD_NEW, *fingerprint,
                                     ((const struct proto_measurement *)measurements.items)[i]});
    history_trim(history);
    learn_all(registry);
    return has_room;
}

bool registry_adopt(struct registry *registry, const struct history *stored,
                    enum record_state lacking)
{
    struct history merged = {0};
    bool has_room = history_merge(&merged, stored, &registry->history, lacking);

    /* With room for the old ones too, to which a failure goes back. */
    for (size_t i = 0; has_room && i < registry->count; i++)
        has_room = reserve_evidence(&registry->gpus[i], &merged,
                                    registry->gpus[i].gpu.device.measurements.count);
    history_free(has_room ? &registry->history : &merged);
    if (has_room)
        registry->history = merged;
    learn_all(registry);
    return has_room;
}

void registry_free(struct registry *registry)
{
    for (size_t i = 0; i < registry->count; i++)
        forget(&registry->gpus[i]);
    free(registry->gpus);
    history_free(&registry->history);
    *registry = (struct registry){0};
}
