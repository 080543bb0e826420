/* From a request's `device` to a GPU: local, of the catalog, or NODE/DEVICE of the inventory. */
#ifndef METHODS_FIND_DEVICE_H
#define METHODS_FIND_DEVICE_H

#include "daemon/methods/context.h"

struct found_device {
    const struct model_gpu *gpu;   /* valid while the request runs */
    const struct local_gpu *local; /* NULL unless it is this node's */
    struct model_gpu scratch;
};

/* A blank name is index 0. */
enum request_outcome find_device(struct request *request, const char *name,
                                 struct found_device *found);

/* These are REQUEST_DONE once the registry, or the inventory, can be used. */
enum request_outcome await_local_gpus(struct request *request);
enum request_outcome await_inventory(struct request *request);

/* What the progress of a request starts with, if it goes through the inventory in slices. */
struct inventory_progress {
    struct inventory *inventory;
};

/* request_begin_progress(), with the loaded inventory kept for as long as the progress lasts. */
void *begin_inventory_progress(struct request *request, size_t size);

#endif
