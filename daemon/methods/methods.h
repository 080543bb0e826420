/* The methods of the wire protocol, which docs/protocol.md describes, and what they share. */
#ifndef METHODS_METHODS_H
#define METHODS_METHODS_H

#include "daemon/inventory/inventory.h"
#include "daemon/model/catalog.h"
#include "daemon/probes/queue.h"
#include "daemon/server/server.h"

/* The parts of the daemon that the methods work on. */
struct method_context {
    /* Set by the owner, and borrowed. */
    const struct options *options;
    struct server *server; /* with the loop, the log and the counters */
    struct model_catalog *catalog;
    struct discovery *discovery;
    struct probe_queue *probes;
    const struct inventory_watch *inventory;
    uint64_t started_at; /* loop time */

    LIST_HEAD(, admin_call) admin_calls;
    size_t admin_call_count;
};

static inline struct method_context *context_of(const struct request *request)
{
    return request->context;
}

/* Runs the request's method. The request's context is a struct method_context. */
enum request_outcome dispatch_method(struct request *request);

typedef enum request_outcome method_handler(struct request *request);

method_handler method_fit, method_occupancy, method_limiter, method_batch, method_sweep;
method_handler method_devices, method_status;
method_handler method_place;
method_handler method_probe, method_rescan, method_pause, method_resume;

/* Decodes the request's arguments. Negative on failure, as REQUEST_FAILED is. */
static inline int request_decode(struct request *request, const struct proto_message *message,
                                 void *value)
{
    return proto_decode(message, request->rpc.body, PROTO_STRICT, request->zone, value,
                        &request->error);
}

/* The status's lists are allocated in the zone. */
int status_gather(struct method_context *context, msgpack_zone *zone, struct proto_status *status,
                  struct proto_error *error);

/* Answers the rescans, pauses and resumes that have nothing more to wait for. */
void admin_calls_advance(struct method_context *context);

struct found_device {
    const struct model_gpu *gpu;   /* valid while the request runs */
    const struct local_gpu *local; /* NULL unless it is this node's */
    struct model_gpu scratch;
};

/* Finds a GPU of this node, of the catalog, or NODE/DEVICE of the inventory. A blank is index 0. */
enum request_outcome find_device(struct request *request, const char *name,
                                 struct found_device *found);

/* These are REQUEST_DONE once the registry, or the inventory, can be used. */
enum request_outcome await_local_gpus(struct request *request);
enum request_outcome await_inventory(struct request *request);

/* A request that goes through the inventory in slices starts its progress with this. */
struct inventory_progress {
    struct inventory *inventory;
};

/* request_begin_progress(), with the loaded inventory kept for as long as the progress lasts. */
void *begin_inventory_progress(struct request *request, size_t size);

#endif
