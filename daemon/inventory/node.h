/* One node's export, with its devices folded into kinds that all nodes share. */
#ifndef INVENTORY_NODE_H
#define INVENTORY_NODE_H

#include "daemon/model/evidence.h"
#include "proto/place.h"

/* The loop's thread may read what does not change. All else here is the loading thread's. */

struct inventory_kind {
    struct model_gpu gpu; /* without what tells one card from another */

    size_t users;         /* devices */
    size_t number;        /* in the inventory that was built last, if it is in that */
    struct kind_key *key; /* in the tree */
};

/* All zeros is an empty set. Once its last node is released, only `encoded` is left to free. */
struct inventory_kinds {
    void *tree;
    struct proto_buffer encoded;
};

struct inventory_device {
    const char *id;
    const char *pci; /* blank but on AMD */
    int64_t index;
    struct inventory_kind *kind;
};

struct inventory_node {
    const char *name, *file;
    int64_t time, expires;
    bool rejected; /* it could not be read, and stands only for its name and time */

    size_t holders;
    size_t number_in_file;
    struct inventory_node *previous_in_file;

    size_t device_count;
    struct inventory_device devices[];
};

/* The node has one holder. NULL without memory. The export's devices are spoilt. */
struct inventory_node *inventory_node_new(struct inventory_kinds *kinds, const char *file,
                                          const struct proto_export *export);

/* A copy with one holder, on whose devices nothing fits for that reason. NULL without memory. */
struct inventory_node *inventory_node_in_doubt(struct inventory_kinds *kinds,
                                               const struct inventory_node *node, const char *why);

/* Takes one holder away. The last frees it, and the kinds that only it had. */
void inventory_node_release(struct inventory_kinds *kinds, struct inventory_node *node);

#endif
