/* Every measurement that is kept, each under the fingerprint of the device that it was taken on. */
#ifndef GPUS_HISTORY_H
#define GPUS_HISTORY_H

#include "proto/probe.h"

#define HISTORY_MOST_CURRENT 512 /* for one fingerprint */
#define HISTORY_MOST_RECORDS 8192
#define HISTORY_MOST_RETIRED 1024

/* The device's id, then all that must stay the same for a measurement to hold. */
struct fingerprint {
    char text[256];
};

struct fingerprint fingerprint_of(const struct proto_device *device);

/* Whether it is a fingerprint of this device, of now or of an earlier driver or partitioning. */
bool fingerprint_is_related(const struct fingerprint *fingerprint,
                            const struct proto_device *device);

/* Whether the two differ in their driver at the most. */
bool fingerprint_has_same_hardware(const struct fingerprint *one, const struct fingerprint *other);

/* How far a record is on its way to the database. */
enum record_state {
    RECORD_STORED,
    RECORD_SENT,
    RECORD_NEW,
};

struct record {
    /* Its place in the order of all daemons' records: history_now(), or else just after the last.
     */
    int64_t position;
    enum record_state state;
    struct fingerprint fingerprint;
    struct proto_measurement measurement;
};

/* Oldest first. All zeros is an empty one. */
struct history {
    struct record *records;
    size_t count, capacity;
};

/* Makes sure that the next `count` additions cannot fail. */
bool history_reserve(struct history *history, size_t count);

/* Adds a record as it is. */
void history_restore(struct history *history, const struct record *record);

/* Adds a new count, and retires it or the one that it repeats. */
void history_add(struct history *history, const struct record *record);

/* Whether the count is not retired, and may put a capacity below the model's. */
bool history_is_shortfall(const struct proto_measurement *measurement);

/* Whether one of the history's records bears on the device that has this fingerprint. */
bool history_is_in_force(const struct history *history, const struct record *record,
                         const struct fingerprint *fingerprint);

/* Microseconds since the epoch. */
int64_t history_now(void);

/* The position for a record of that time. It follows the last, even if the clock was set back. */
int64_t history_next_position(const struct history *history, int64_t microseconds);

/* Fills an empty history with a copy, in which and in the original no record is new any more. */
bool history_send(struct history *history, struct history *copy);

/*
 * Fills an empty history with the stored records and a daemon's own from state `lacking` on. They
 * are retired as if one daemon had added them all in order.
 */
bool history_merge(struct history *merged, const struct history *stored, const struct history *own,
                   enum record_state lacking);

/* Drops the oldest records beyond the bounds, but none in force that disagrees with the model. */
void history_trim(struct history *history);

void history_free(struct history *history);

#endif
