#include "daemon/gpus/history.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/model/evidence.h"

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

bool history_reserve(struct history *history, size_t count)
{
    if (count <= history->capacity - history->count)
        return true;
    size_t capacity = history->count + count + history->count / 4;
    struct record *records = realloc(history->records, capacity * sizeof *records);
    if (!records)
        return false;
    history->records = records;
    history->capacity = capacity;
    return true;
}

void history_restore(struct history *history, const struct record *record)
{
    assert(history->count < history->capacity);
    history->records[history->count++] = *record;
}

static bool same_shape(const struct proto_measurement *one, const struct proto_measurement *other)
{
    return proto_same_kernel(&one->kernel, &other->kernel) && one->beside == other->beside;
}

static int weight_of(const struct proto_measurement *measurement)
{
    return model_is_conclusive(measurement) ? 2 : !measurement->forced;
}

static bool supersedes(const struct proto_measurement *added, const struct proto_measurement *old)
{
    if (model_is_conclusive(added))
        return true;
    /* Such a count sets no ceiling of its own, so answers would go back up to the model's. */
    if (!old->agrees && !added->agrees && weight_of(added) < weight_of(old))
        return false;
    /* A count in doubt replaces the old one only by proving more. */
    return added->count > old->count || (added->count == old->count && !model_is_conclusive(old));
}

bool history_is_shortfall(const struct proto_measurement *measurement)
{
    return !measurement->retired && !measurement->agrees && measurement->model > 0 &&
           measurement->count <= measurement->model_max;
}

bool history_is_in_force(const struct history *history, const struct record *record,
                         const struct fingerprint *fingerprint)
{
    if (!strcmp(record->fingerprint.text, fingerprint->text))
        return !record->measurement.retired;
    /* A new driver may cure a shortfall, but only a new count of its shape shows that it has. */
    if (!history_is_shortfall(&record->measurement) ||
        !fingerprint_has_same_hardware(&record->fingerprint, fingerprint))
        return false;
    for (const struct record *later = record + 1; later < history->records + history->count;
         later++) {
        if (same_shape(&later->measurement, &record->measurement) &&
            fingerprint_has_same_hardware(&later->fingerprint, fingerprint) &&
            supersedes(&later->measurement, &record->measurement))
            return false;
    }
    return true;
}

/* Counts of clusters describe one grouping of the SMs. When one falls, that grouping is gone. */
static void retire_clusters(struct history *history, const struct fingerprint *fingerprint)
{
    for (size_t i = 0; i + 1 < history->count; i++) {
        struct proto_measurement *old = &history->records[i].measurement;

        if (old->kernel.cluster > 1 && old->agrees &&
            strcmp(history->records[i].fingerprint.text, fingerprint->text) == 0)
            old->retired = true;
    }
}

void history_add(struct history *history, const struct record *record)
{
    struct proto_measurement *expendable = NULL;
    size_t current = 0;

    history_restore(history, record);
    struct proto_measurement *added = &history->records[history->count - 1].measurement;
    for (size_t i = 0; i + 1 < history->count; i++) {
        struct proto_measurement *old = &history->records[i].measurement;

        if (old->retired ||
            strcmp(history->records[i].fingerprint.text, record->fingerprint.text) != 0)
            continue;
        if (same_shape(old, added)) {
            (supersedes(added, old) ? old : added)->retired = true;
            if (!added->retired && added->count < old->count && added->kernel.cluster > 1 &&
                !proto_given(added->beside))
                retire_clusters(history, &record->fingerprint);
            return;
        }
        current++;
        /* A count that disagrees with the model stays, since answers would rise without it. */
        if (!expendable && old->agrees)
            expendable = old;
    }
    if (expendable && current >= HISTORY_MOST_CURRENT)
        expendable->retired = true;
}

int64_t history_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t history_next_position(const struct history *history, int64_t microseconds)
{
    int64_t last = history->count > 0 ? history->records[history->count - 1].position : 0;

    return microseconds > last ? microseconds : last + 1;
}

bool history_send(struct history *history, struct history *copy)
{
    if (!history_reserve(copy, history->count))
        return false;
    for (size_t i = 0; i < history->count; i++) {
        if (history->records[i].state == RECORD_NEW)
            history->records[i].state = RECORD_SENT;
        history_restore(copy, &history->records[i]);
    }
    return true;
}

static bool is_same_count(const struct record *a, const struct record *b)
{
    return !strcmp(a->fingerprint.text, b->fingerprint.text) &&
           same_shape(&a->measurement, &b->measurement) &&
           a->measurement.count == b->measurement.count &&
           weight_of(&a->measurement) == weight_of(&b->measurement);
}

static void add_in_order(struct history *merged, const struct record *record, bool again)
{
    if (again && !record->measurement.retired)
        history_add(merged, record);
    else
        history_restore(merged, record);
}

bool history_merge(struct history *merged, const struct history *stored, const struct history *own,
                   enum record_state lacking)
{
    /* What was stored after one of our own has yet to be held against it. */
    bool again = false;
    size_t next = 0, count = stored->count;

    for (size_t i = 0; i < own->count; i++)
        count += own->records[i].state >= lacking;
    if (!history_reserve(merged, count))
        return false;
    for (size_t i = 0; i < own->count; i++) {
        struct record record = own->records[i];

        if (record.state < lacking)
            continue;
        bool is_unstored = record.state != RECORD_STORED, is_there = false;
        record.position = history_next_position(merged, record.position);
        for (; next < stored->count && stored->records[next].position <= record.position; next++) {
            const struct record *other = &stored->records[next];

            add_in_order(merged, other, again);
            if (other->position < record.position)
                continue;
            /* Two daemons can pick one position. */
            is_there = is_same_count(other, &record);
            record.position += !is_there;
        }
        if (is_there)
            continue;
        record.measurement.retired &= !is_unstored;
        add_in_order(merged, &record, true);
        again = true;
    }
    for (; next < stored->count; next++)
        add_in_order(merged, &stored->records[next], again);
    return true;
}

static size_t excess_over(size_t count, size_t most)
{
    return count > most ? count - most : 0;
}

void history_trim(struct history *history)
{
    size_t retired = 0, kept = 0;

    for (size_t i = 0; i < history->count; i++)
        retired += history->records[i].measurement.retired;
    size_t excess_retired = excess_over(retired, HISTORY_MOST_RETIRED);
    size_t excess = excess_over(history->count - excess_retired, HISTORY_MOST_RECORDS);

    for (size_t i = 0; i < history->count; i++) {
        const struct record *record = &history->records[i];

        if (excess_retired > 0 && record->measurement.retired)
            excess_retired--;
        else if (excess > 0 && record->measurement.agrees)
            excess--;
        else
            history->records[kept++] = *record;
    }
    history->count = kept;
}

void history_free(struct history *history)
{
    free(history->records);
    *history = (struct history){0};
}
