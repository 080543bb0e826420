/* Hashes, and the one hash set, which finds structs by their keys and keeps their order. */
#ifndef PROTO_BASE_SET_H
#define PROTO_BASE_SET_H

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "proto/base/buffer.h"

/* A key of any length. Its bytes are borrowed for as long as its item is in the set. */
struct set_key {
    const void *data;
    size_t size;
};

/* Start from one of the macros below. */
struct set {
    size_t item_size;
    size_t key_size; /* 0 where each item starts with a struct set_key */
    struct proto_buffer items;
    size_t count;
    struct set_slot *slots;
    size_t slot_count;
};

/* The members of the type before `first_other` are its key, and have no padding between them. */
#define SET_OF(type, first_other)                                                                  \
    ((struct set){.item_size = sizeof(type), .key_size = offsetof(type, first_other)})
/* The whole item is its key. */
#define SET_OF_KEYS(type) ((struct set){.item_size = sizeof(type), .key_size = sizeof(type)})
/* The type's first member is a struct set_key, or a struct of the same two members. */
#define SET_BY_BYTES(type) ((struct set){.item_size = sizeof(type)})

/* `key` is laid out as an item's start. Items stay in place until one is added or removed. */
void *set_find(const struct set *set, const void *key);

/* The item with this one's key, which is copied if it is the first. NULL without memory. */
void *set_add(struct set *set, const void *item);

/* Removes the item with that key, if there is one. The last item takes its position. */
void set_remove(struct set *set, const void *key);

static inline void *set_at(const struct set *set, size_t position)
{
    return set->items.data + position * set->item_size;
}

static inline size_t set_position(const struct set *set, const void *item)
{
    return (size_t)((const char *)item - set->items.data) / set->item_size;
}

/* The hash of the keys. It is fast on long data, and may change with any release. */
uint64_t set_hash(const void *data, size_t size);

/* Releases the memory. The set stays usable. */
void set_free(struct set *set);
#define SCOPED_SET SCOPED(set_free) struct set

/*
 * The hash below is 64-bit FNV-1a, and no defence against a forger. Its values are stored in the
 * cache and published in Kubernetes labels, so they must never change.
 */

#define HASH_START UINT64_C(0xcbf29ce484222325)

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);

/* Includes the NUL, so that texts in a row stay apart. */
uint64_t hash_text(uint64_t hash, const char *text);

/* What changes when a file is written or replaced. */
uint64_t hash_file_version(uint64_t hash, const struct stat *file);

#endif
