#include "client/inspect/recordings/key_set.h"

#include <stdlib.h>

#define FIRST_SLOTS 64

/* By words: a trace asks about millions of keys of some hundred bytes. */
static size_t hash_key(const char *key, size_t size)
{
    uint64_t hash = 0, word;

    for (size_t at = 0; at < size; at += sizeof word) {
        memcpy(&word, key + at, sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return (size_t)hash;
}

/* The key's slot, or the empty one where it belongs. */
static uint32_t *find_slot(const struct inspect_set *set, const void *key)
{
    for (size_t at = hash_key(key, set->key_size);; at++) {
        uint32_t *slot = &set->slots[at & (set->slot_count - 1)];

        if (!*slot || memcmp(inspect_set_at(set, *slot - 1), key, set->key_size) == 0)
            return slot;
    }
}

static bool grow(struct inspect_set *set)
{
    size_t count = set->slot_count ? 2 * set->slot_count : FIRST_SLOTS;
    uint32_t *slots = count <= UINT32_MAX ? calloc(count, sizeof *slots) : NULL;

    if (!slots)
        return false;
    free(set->slots);
    set->slots = slots;
    set->slot_count = count;
    for (size_t i = 0; i < set->count; i++)
        *find_slot(set, inspect_set_at(set, i)) = (uint32_t)i + 1;
    return true;
}

void *inspect_set_find(const struct inspect_set *set, const void *key)
{
    uint32_t found = set->slots ? *find_slot(set, key) : 0;

    return found ? inspect_set_at(set, found - 1) : NULL;
}

void *inspect_set_add(struct inspect_set *set, const void *item)
{
    if (2 * set->count >= set->slot_count && !grow(set))
        return NULL;
    uint32_t *slot = find_slot(set, item);

    if (!*slot) {
        if (proto_buffer_append(&set->items, item, set->item_size) < 0)
            return NULL;
        *slot = (uint32_t)++set->count;
    }
    return inspect_set_at(set, *slot - 1);
}

void inspect_set_free(struct inspect_set *set)
{
    proto_buffer_free(&set->items);
    free(set->slots);
    set->slots = NULL;
    set->count = set->slot_count = 0;
}
