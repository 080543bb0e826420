/* What the daemon knows of this node's GPUs. Pointers into it last until it next changes. */
#ifndef GPUS_REGISTRY_H
#define GPUS_REGISTRY_H

#include "daemon/gpus/history.h"
#include "daemon/model/evidence.h"

struct local_gpu {
    struct model_gpu gpu; /* its device lists the measurements that are in force */
    struct fingerprint fingerprint;
    struct model_evidence *evidence;
    /* Of the probe that nobody asks for. Each enumeration starts them at zero. */
    struct {
        uint64_t due, wait_ms; /* loop time of the next try, and the wait before it */
        bool over;             /* another try would end as the last did */
    } idle;
};

/* All zeros is an empty one. */
struct registry {
    struct local_gpu *gpus; /* in PCI order; a `missing` one keeps its place, and is in doubt */
    size_t count;
    struct history history;
    /* The positions at which the database was last found damaged, and became unreadable; or 0. */
    int64_t damaged_at, unread_at;
};

/*
 * Replaces one vendor's devices, giving each its id and index. On failure, for lack of memory,
 * nothing changes.
 */
bool registry_replace(struct registry *registry, enum proto_vendor vendor,
                      struct proto_list devices, enum proto_origin origin);

/* Marks a vendor's devices as possibly out of date, so that nothing `fits` on them. */
void registry_doubt(struct registry *registry, enum proto_vendor vendor, const char *why);

size_t registry_count_missing(const struct registry *registry);

/* Whether the record was taken on this GPU, also under an earlier driver or partitioning. */
bool registry_is_about(const struct registry *registry, const struct record *record,
                       const struct local_gpu *local);

/* Says whether the database may hold counts that could not be read. */
void registry_set_unread(struct registry *registry, bool unread);

/* Adds judged measurements of a device. On failure, for lack of memory, nothing changes. */
bool registry_record(struct registry *registry, const struct fingerprint *fingerprint,
                     struct proto_list measurements);

/*
 * Takes the database's measurements in place of its own, but for those from state `lacking` on. On
 * failure, for lack of memory, nothing changes.
 */
bool registry_adopt(struct registry *registry, const struct history *stored,
                    enum record_state lacking);

/* Whether a measurement shows the model to be wrong, and not merely that the GPU was in use. */
bool registry_is_disagreement(const struct proto_measurement *measurement);

void registry_free(struct registry *registry);

#endif
