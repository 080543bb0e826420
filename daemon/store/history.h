/*
 * A history is an array of struct record, oldest first: every measurement that is kept, under the
 * fingerprint of the device that it was taken on.
 */
#ifndef STORE_HISTORY_H
#define STORE_HISTORY_H

#include "proto/base/system.h"
#include "proto/probe.h"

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

struct record {
    int64_t position; /* orders all daemons' records; see history_next_position() */
    struct fingerprint fingerprint;
    struct proto_measurement measurement;
};

/* Microseconds since the epoch. */
#define HISTORY_NOW() (proto_nanoseconds(CLOCK_REALTIME) / 1000)

/* The position for a record of that time. It follows the last, even if the clock was set back. */
int64_t history_next_position(const struct proto_buffer *history, int64_t microseconds);

/*
 * Adds the records that the history lacks, retires counts as if one daemon had taken them all in
 * order, and drops the oldest beyond the bounds. If memory runs out, nothing changes. `changed`,
 * unless NULL, is set if the history did.
 */
bool history_merge(struct proto_buffer *history, struct proto_list records, bool *changed);

/* Whether the count is not retired, and may put a capacity below the model's. */
bool history_is_shortfall(const struct proto_measurement *measurement);

/* Whether one of the history's records bears on the device that has this fingerprint. */
bool history_is_in_force(const struct proto_buffer *history, const struct record *record,
                         const struct fingerprint *fingerprint);

#endif
