#include "daemon/store/history.h"

#include <stdio.h>

#include "daemon/model/evidence.h"

#define MOST_IN_FORCE 512 /* for one fingerprint */
#define MOST_RECORDS 8192
#define MOST_RETIRED 1024

struct fingerprint fingerprint_of(const struct proto_device *device)
{
    struct fingerprint fingerprint;

    snprintf(fingerprint.text, sizeof fingerprint.text, "%s|%s|%s|%d|%s|%s", device->id,
             device->pci, device->arch, (int)device->sms, device->partition, device->driver);
    return fingerprint;
}

bool fingerprint_is_related(const struct fingerprint *fingerprint,
                            const struct proto_device *device)
{
    const char *pci = strchr(fingerprint->text, '|');
    size_t id_length = strlen(device->id), pci_length = strlen(device->pci);

    if (!pci)
        return false;
    /* A new partitioning brings new ids at the same address. */
    return (pci == fingerprint->text + id_length &&
            !strncmp(fingerprint->text, device->id, id_length)) ||
           (pci_length > 0 && !strncmp(pci + 1, device->pci, pci_length));
}

bool fingerprint_has_same_hardware(const struct fingerprint *one, const struct fingerprint *other)
{
    const char *driver = strrchr(one->text, '|');

    return driver && !strncmp(one->text, other->text, (size_t)(driver - one->text) + 1);
}

static bool same_shape(const struct proto_measurement *one, const struct proto_measurement *other)
{
    return proto_same_kernel(&one->kernel, &other->kernel) && one->beside == other->beside;
}

static int weight_of(const struct proto_measurement *measurement)
{
    return model_is_conclusive(measurement) ? 3
           : model_heeds_count(measurement) ? 2
                                            : !measurement->forced;
}

static bool supersedes(const struct proto_measurement *added, const struct proto_measurement *old)
{
    if (model_is_conclusive(added))
        return true;
    /* What the driver refuses does not depend on the GPU's load. */
    if (old->agrees && !added->agrees &&
        (proto_or(added->driver, INT64_MAX) < old->driver ||
         added->cooperative == PROTO_COOPERATIVE_REFUSED))
        return true;
    /* The newer of two counts wins, so one that lowers capacity must come into force. */
    if (added->count < old->count && !added->agrees && model_heeds_count(added))
        return true;
    /* A count of less weight lowers less or nothing, so answers would go back up to the model's. */
    if (!old->agrees && !added->agrees && weight_of(added) < weight_of(old))
        return false;
    /* Any other inconclusive count replaces the old one only by proving more. */
    return added->count > old->count || (added->count == old->count && !model_is_conclusive(old));
}

bool history_is_shortfall(const struct proto_measurement *measurement)
{
    return !measurement->retired && !measurement->agrees && measurement->model > 0 &&
           measurement->count <= measurement->model_max;
}

bool history_is_in_force(const struct proto_buffer *history, const struct record *record,
                         const struct fingerprint *fingerprint)
{
    if (!strcmp(record->fingerprint.text, fingerprint->text))
        return !record->measurement.retired;
    /* A new driver may cure a shortfall, but only a new count of its shape shows that it has. */
    if (!history_is_shortfall(&record->measurement) ||
        !fingerprint_has_same_hardware(&record->fingerprint, fingerprint))
        return false;
    for (const struct record *later = record + 1;
         (const char *)later < history->data + history->length; later++) {
        if (same_shape(&later->measurement, &record->measurement) &&
            fingerprint_has_same_hardware(&later->fingerprint, fingerprint) &&
            supersedes(&later->measurement, &record->measurement))
            return false;
    }
    return true;
}

/* Counts of clusters describe one grouping of the SMs. When one falls, that grouping is gone. */
static void retire_clusters(struct proto_buffer *history, const struct fingerprint *fingerprint)
{
    ARRAY_EACH (struct record, old, *history) {
        old->measurement.retired |= old->measurement.kernel.cluster > 1 &&
                                    old->measurement.agrees &&
                                    !strcmp(old->fingerprint.text, fingerprint->text);
    }
}

/* Retires a record that is about to be appended, or the older one that it repeats or crowds out. */
static void retire_for(struct proto_buffer *history, struct record *record)
{
    struct proto_measurement *added = &record->measurement, *expendable = NULL;
    size_t in_force = 0;

    ARRAY_EACH (struct record, earlier, *history) {
        struct proto_measurement *old = &earlier->measurement;

        if (old->retired || strcmp(earlier->fingerprint.text, record->fingerprint.text) != 0)
            continue;
        if (same_shape(old, added)) {
            (supersedes(added, old) ? old : added)->retired = true;
            if (!added->retired && added->count < old->count && added->kernel.cluster > 1 &&
                !proto_given(added->beside))
                retire_clusters(history, &record->fingerprint);
            return;
        }
        in_force++;
        /* A count that disagrees with the model stays, since answers would rise without it. */
        if (!expendable && old->agrees)
            expendable = old;
    }
    if (expendable && in_force >= MOST_IN_FORCE)
        expendable->retired = true;
}

static void trim(struct proto_buffer *history)
{
    int64_t excess_retired = -MOST_RETIRED;
    size_t kept = 0;

    ARRAY_EACH (struct record, record, *history)
        excess_retired += record->measurement.retired;
    int64_t excess =
        (int64_t)ARRAY_COUNT(struct record, *history) - most_of(excess_retired, 0) - MOST_RECORDS;
    ARRAY_EACH (struct record, record, *history) {
        if (excess_retired > 0 && record->measurement.retired)
            excess_retired--;
        else if (excess > 0 && record->measurement.agrees)
            excess--;
        else
            memmove(history->data + kept++ * sizeof *record, record, sizeof *record);
    }
    history->length = kept * sizeof(struct record);
}

int64_t history_next_position(const struct proto_buffer *history, int64_t microseconds)
{
    size_t count = ARRAY_COUNT(struct record, *history);
    int64_t last = count > 0 ? ARRAY_ITEMS(struct record, *history)[count - 1].position : 0;

    return most_of(microseconds, last + 1);
}

static bool is_same_count(const struct record *a, const struct record *b)
{
    return !strcmp(a->fingerprint.text, b->fingerprint.text) &&
           same_shape(&a->measurement, &b->measurement) &&
           a->measurement.count == b->measurement.count &&
           weight_of(&a->measurement) == weight_of(&b->measurement);
}

/* The history has room. A copy keeps every byte, so that memcmp() finds a change. */
static void append(struct proto_buffer *history, const struct record *record, bool retired,
                   bool retires)
{
    struct record *copy = memcpy(history->data + history->length, record, sizeof *record);

    copy->measurement.retired |= retired;
    if (retires && !copy->measurement.retired)
        retire_for(history, copy);
    history->length += sizeof *record;
}

bool history_merge(struct proto_buffer *history, struct proto_list records, bool *changed)
{
    const struct record *old = ARRAY_ITEMS(struct record, *history);
    size_t next = 0, count = ARRAY_COUNT(struct record, *history);
    SCOPED_BUFFER merged = {0};
    /* From the first record that the history lacked, each must be held against those before it. */
    bool retires = false;

    if (records.count == 0)
        return true;
    if (!proto_buffer_reserve(&merged, (count + records.count) * sizeof *old))
        return false;
    for (size_t i = 0; i < records.count; i++) {
        struct record record = ((const struct record *)records.items)[i];
        bool is_there = false;

        record.position = history_next_position(&merged, record.position);
        for (; next < count && old[next].position <= record.position; next++) {
            bool collides = old[next].position == record.position;

            is_there = collides && is_same_count(&old[next], &record);
            /* Two daemons can pick one position for different counts. */
            record.position += collides && !is_there;
            append(&merged, &old[next], is_there && record.measurement.retired, retires);
        }
        retires |= !is_there && !record.measurement.retired;
        if (!is_there)
            append(&merged, &record, false, retires);
    }
    for (; next < count; next++)
        append(&merged, &old[next], false, retires);
    trim(&merged);
    if (changed &&
        (merged.length != history->length || memcmp(merged.data, old, merged.length) != 0))
        *changed = true;
    proto_buffer_shrink(&merged);
    proto_buffer_swap(history, &merged);
    return true;
}
