/* What the daemon knows of this node's GPUs. Pointers into it last until it next changes. */
#ifndef GPUS_REGISTRY_H
#define GPUS_REGISTRY_H

#include "daemon/model/evidence.h"
#include "daemon/store/store.h"

struct local_gpu {
    struct model_gpu gpu; /* its device lists the measurements that are in force */
    struct fingerprint fingerprint;
    struct proto_buffer measurements, evidence; /* `gpu` points into these */
    /* The state of the probe that the service starts by itself. Each enumeration zeroes it. */
    struct {
        uint64_t due, wait_ms; /* loop time of the next try, and the wait before it */
        bool over;             /* another try would end as the last did */
    } idle;
};

struct registry {
    const struct store *store; /* set by the owner */
    struct local_gpu *gpus;    /* in PCI order; a `missing` one keeps its place, and is in doubt */
    size_t count;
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

/* Gives each GPU its measurements anew. Call this whenever the store's have changed. */
void registry_learn(struct registry *registry);

/* Whether a measurement shows the model to be wrong, and not merely that the GPU was in use. */
bool registry_is_disagreement(const struct proto_measurement *measurement);

void registry_free(struct registry *registry);

#endif
