/* The exports of many nodes, with devices that are alike folded into kinds. It never changes. */
#ifndef INVENTORY_INVENTORY_H
#define INVENTORY_INVENTORY_H

#include "daemon/model/evidence.h"
#include "proto/place.h"

struct inventory_kind {
    struct model_gpu gpu; /* without what tells one card from another */
    size_t number;
};

struct inventory_device {
    const char *id;
    const char *pci; /* blank but on AMD */
    int64_t index;
    const struct inventory_kind *kind;
};

struct inventory_node {
    const char *name, *file;
    int64_t time, expires;
    size_t device_count;
    struct inventory_device *devices;
};

struct inventory {
    struct inventory_node *nodes; /* by name; of two exports of one node, the newer */
    size_t node_count, device_count;
    struct inventory_kind **kinds;
    size_t kind_count;
    struct proto_list rejections; /* of struct proto_rejection */
    msgpack_zone *memory;
};

/* These two block. The path is a file, or a directory whose hidden files are passed over. */

/* Fails only if the path cannot be read at all, or for lack of memory. */
struct inventory *inventory_load(const char *path, struct proto_error *error);

/* Differs after any change to the files. */
uint64_t inventory_signature(const char *path);

const struct inventory_node *inventory_find(const struct inventory *inventory, const char *name);

/* Accepts NULL. */
void inventory_free(struct inventory *inventory);

#endif
