/* This node's GPUs: what the daemon knows of them, and how it keeps that true. */
#ifndef GPUS_DISCOVERY_H
#define GPUS_DISCOVERY_H

#include "daemon/jobs/worker_process.h"
#include "daemon/model/evidence.h"
#include "daemon/options.h"
#include "daemon/store/store.h"
#include "proto/device.h"

/* registry.c. Pointers into the registry last until it next changes. */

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

#define EACH_GPU(local, registry)                                                                  \
    for (struct local_gpu *local = (registry)->gpus;                                               \
         local && local < (registry)->gpus + (registry)->count; local++)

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

/* discovery.c */

/* While this digest of the boot, drivers and partitioning stays, what was enumerated holds. */
struct driver_state {
    uint64_t digest;
    bool sees_driver; /* without one in view, an equal digest vouches for nothing */
    bool sees_gpus[PROTO_VENDOR_COUNT + 1]; /* by vendor: its kernel driver lists some */
    bool incomplete;                        /* descriptors or memory ran out */
};

/* A hung driver can block this, so it runs off the loop. */
struct driver_state driver_state_read(const char *sysroot);

enum discovery_event {
    DISCOVERY_CHANGED,  /* the registry is in doubt, and what runs on its GPUs must end */
    DISCOVERY_PROGRESS, /* something that a request may be waiting for has happened */
};

struct discovery_vendor {
    struct discovery *discovery;
    struct proto_vendor_status status;
    struct worker_process *worker;
    bool wanted;       /* an enumeration is to start */
    bool awaited;      /* the worker's report is still to come */
    uint64_t retry_at; /* after a failure */
    int64_t retry_ms;
};

struct discovery {
    /* Set by the owner before discovery_init(). */
    uv_loop_t *loop;
    struct log *log;
    const struct options *options;
    struct proto_counters *counters;
    void (*on_event)(struct discovery *discovery, enum discovery_event event);

    struct registry registry;
    struct store store;
    int64_t confirmed_state; /* the driver state under which every device was confirmed, or unset */
    struct discovery_vendor vendors[PROTO_VENDOR_COUNT];
    bool started, stopped;
    bool confirming;   /* the workers have reported, and the driver's state is being read again */
    bool ready;        /* queries about local GPUs need not wait */
    uint64_t ready_by; /* loop time; set with the first reading */
    uint64_t scan_due; /* loop time by which a scan should end, however often it restarts */

    struct driver_state driver_state;
    bool has_driver_state;
    bool fresh_reading_wanted; /* a scan waits for a reading that begins after this is set */
    bool reading, reading_is_fresh;
    bool unreadable;                     /* no reading has succeeded for too long */
    uint64_t unread_ticks, unread_since; /* since the last one that did */
    /* The reading thread's, while `reading`. */
    uv_work_t work;
    struct driver_state read;
};

void discovery_init(struct discovery *discovery);

/* Loads the cache and looks for GPUs, unless that has begun. `store.loaded` may come later. */
void discovery_start(struct discovery *discovery);

/* Enumerates again. Until discovery_is_scanning() is false, answers come from what was known. */
void discovery_rescan(struct discovery *discovery);
bool discovery_is_scanning(const struct discovery *discovery);

/* The same, but only for as long as one enumeration may take. Such a scan is worth waiting for. */
bool discovery_is_scanning_briefly(const struct discovery *discovery);

/* Stores the registry's devices, after a change to one of them. */
void discovery_save_devices(struct discovery *discovery);

/* While paused, no worker starts. The caller has waited for the cache, and saves it. */
void discovery_set_paused(struct discovery *discovery, bool paused);

static inline bool discovery_is_paused(const struct discovery *discovery)
{
    return discovery->store.own.paused;
}

/* A vendor whose kernel driver has GPUs, though enumeration failed and none is known; or 0. */
enum proto_vendor discovery_unseen_vendor(const struct discovery *discovery);

bool discovery_has_workers(const struct discovery *discovery);

/* Call about once a second. */
void discovery_tick(struct discovery *discovery);

/* Kills the workers. Run the loop before discovery_free(). */
void discovery_stop(struct discovery *discovery);
void discovery_free(struct discovery *discovery);

#endif
