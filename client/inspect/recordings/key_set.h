/* A set of structs, in the order of their arrival, that are told apart by their first bytes. */
#ifndef INSPECT_RECORDINGS_KEY_SET_H
#define INSPECT_RECORDINGS_KEY_SET_H

#include <stdint.h>

#include "proto/base/buffer.h"

/* All zeros but for the first two members is an empty one. */
struct inspect_set {
    size_t item_size;
    size_t key_size; /* a multiple of 8, with no padding in it */
    struct proto_buffer items;
    size_t count;
    uint32_t *slots; /* each 1 + an item's position, or 0 */
    size_t slot_count;
};

/* The members of the type before `first_other` are its key. */
#define INSPECT_SET_OF(type, first_other)                                                          \
    ((struct inspect_set){.item_size = sizeof(type), .key_size = offsetof(type, first_other)})
#define INSPECT_SET_OF_KEYS(type)                                                                  \
    ((struct inspect_set){.item_size = sizeof(type), .key_size = sizeof(type)})

/* Items stay where they are until the next is added. NULL if there is none with that key. */
void *inspect_set_find(const struct inspect_set *set, const void *key);

/* The item with this one's key, which is copied if it is the first. NULL without memory. */
void *inspect_set_add(struct inspect_set *set, const void *item);

static inline void *inspect_set_at(const struct inspect_set *set, size_t position)
{
    return set->items.data + position * set->item_size;
}

static inline size_t inspect_set_position(const struct inspect_set *set, const void *item)
{
    return (size_t)((const char *)item - set->items.data) / set->item_size;
}

void inspect_set_free(struct inspect_set *set);

#endif
