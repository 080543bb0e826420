/* The exports that are in force at one time. What the loop's thread reads of it never changes. */
#ifndef INVENTORY_INVENTORY_H
#define INVENTORY_INVENTORY_H

#include "daemon/inventory/files.h"

struct inventory_entry {
    struct inventory_node *node;
    const uint32_t *kinds; /* for each of its devices, the place in the inventory's `kinds` */
};

struct inventory {
    struct inventory_entry *entries; /* by name; of two exports of one node, the newer */
    size_t node_count, device_count;
    struct proto_list kinds;      /* of pointers to struct inventory_kind */
    struct proto_list rejections; /* of struct proto_rejection, by file */
    int64_t outdated_at;          /* when an export from the future is one no longer */

    size_t readers;          /* requests that go on with it in a later slice */
    struct inventory *older; /* for its owner's list */
    uint32_t *kind_numbers;
};

static inline const struct model_gpu *inventory_kind_at(const struct inventory *inventory,
                                                        size_t number)
{
    return &((struct inventory_kind *const *)inventory->kinds.items)[number]->gpu;
}

const struct inventory_node *inventory_find(const struct inventory *inventory, const char *name);

/* These two are for the thread that looks at the files. */

/* NULL without memory. */
struct inventory *inventory_build(struct inventory_files *files, int64_t now);

/* Frees it and all `older` ones. Accepts NULL. */
void inventory_free(struct inventory *inventory, struct inventory_files *files);

#endif
