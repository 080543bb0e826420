/* The queue of probes, which runs one at a time on each physical GPU. */
#ifndef PROBES_QUEUE_H
#define PROBES_QUEUE_H

#include "daemon/gpus/discovery.h"
#include "daemon/server/request.h"

#define PROBE_QUEUE_MOST_PER_GPU 16

struct probe_queue {
    /* Set by the owner before probe_queue_init(). */
    struct discovery *discovery;
    void (*on_worker_exit)(struct probe_queue *queue);

    TAILQ_HEAD(, probe) probes; /* in order of arrival, until answered and gone */
};

void probe_queue_init(struct probe_queue *queue);

/* Queues a probe, which answers `request` when it ends. Without one it runs only on an idle GPU. */
int probe_queue_submit(struct probe_queue *queue, const struct local_gpu *local,
                       const struct proto_probe_request *wanted, const struct request *request,
                       struct proto_error *error);

/* Whether a probe of that very device waits, runs or has left its worker stuck. */
bool probe_queue_holds(const struct probe_queue *queue, const struct local_gpu *local);

/* Fails every probe, and kills those that run. */
void probe_queue_cancel_all(struct probe_queue *queue, const char *why);

/* Call about once a second: fails the probes that wait behind a worker that will not die. */
void probe_queue_tick(struct probe_queue *queue);

struct probe_queue_load {
    int64_t running, queued, stuck;
};
struct probe_queue_load probe_queue_load(const struct probe_queue *queue);

void probe_queue_stop(struct probe_queue *queue);

/* The service has each GPU without a count measured, as soon as it is known to be idle. */

struct idle_probes {
    struct probe_queue *queue; /* set by the owner */
    uint64_t not_before;       /* loop time */
};

/* Starts those that are due. Call about once a second, and when an enumeration has ended. */
void idle_probes_advance(struct idle_probes *idle);

/* After a change, an admin's next command or the first job is likely to follow. */
void idle_probes_hold_back(struct idle_probes *idle);

/*
 * Checks the request against the GPU and fills in defaults. Its shapes then lie in `shapes`, which
 * has room for PROTO_MAX_PROBE_SHAPES.
 */
int probe_plan(const struct model_gpu *gpu, struct proto_probe_request *request,
               struct proto_probe_shape *shapes, struct proto_error *error);

/* Sets a measurement's `model`, `model_max` and `agrees`, also if it has a `setup`. */
int probe_compare(const struct proto_device *device, struct proto_measurement *measurement,
                  struct proto_error *error);

#endif
