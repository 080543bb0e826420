/* The queue of probes, which runs one at a time on each physical GPU. */
#ifndef PROBES_QUEUE_H
#define PROBES_QUEUE_H

#include "daemon/gpus/discovery.h"
#include "daemon/server/request.h"

struct probe_queue {
    /* Set by the owner before probe_queue_init(). */
    struct discovery *discovery;
    void (*on_worker_exit)(struct probe_queue *queue);

    TAILQ_HEAD(, probe) probes; /* in order of arrival, until answered and gone */
    uint64_t held_back_until;   /* loop time before which it starts no probe by itself */
};

void probe_queue_init(struct probe_queue *queue);

/* Queues a probe, which answers `request` when it ends. Without one it runs only on an idle GPU. */
int probe_queue_submit(struct probe_queue *queue, const struct local_gpu *local,
                       const struct proto_probe_request *wanted, const struct request *request,
                       struct proto_error *error);

/* Fails every probe, and kills those that run. */
void probe_queue_cancel_all(struct probe_queue *queue, const char *why);

/* Call about once a second: fails the probes that wait behind a worker that will not die. */
void probe_queue_tick(struct probe_queue *queue);

struct probe_queue_load {
    int64_t running, queued, stuck;
};
struct probe_queue_load probe_queue_load(const struct probe_queue *queue);

void probe_queue_stop(struct probe_queue *queue);

/*
 * The service has each GPU without a count measured, as soon as it is known to be idle. This starts
 * the probes that are due. Call it about once a second, and when an enumeration has ended.
 */
void probe_queue_measure_idle(struct probe_queue *queue);

/* After a change, an admin's next command or the first job is likely to follow. */
void probe_queue_hold_back(struct probe_queue *queue);

/*
 * Checks the request against the GPU and fills in defaults. Its shapes then lie in `shapes`, which
 * has room for PROTO_MAX_PROBE_SHAPES.
 */
int probe_plan(const struct model_gpu *gpu, struct proto_probe_request *request,
               struct proto_probe_shape *shapes, struct proto_error *error);

#endif
