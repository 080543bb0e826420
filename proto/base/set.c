#include "proto/base/set.h"

#include <stdlib.h>

#define FIRST_SLOTS 64

struct set_slot {
    uint32_t hash;
    uint32_t item; /* its position plus 1, or 0 in an empty slot */
};

static struct set_key key_of(const struct set *set, const void *item)
{
    struct set_key key = {item, set->key_size};

    if (!set->key_size)
        memcpy(&key, item, sizeof key);
    return key;
}

/* The hash takes a word at a time, since a trace asks about millions of keys of 100 bytes. */
uint64_t set_hash(const void *data, size_t size)
{
    const char *bytes = data;
    uint64_t hash = size;

    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;

        if (size - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, size - at);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash * UINT64_C(0x9e3779b97f4a7c15);
}

static uint32_t hash_key(struct set_key key)
{
    return (uint32_t)(set_hash(key.data, key.size) >> 32);
}

/* The key's slot, or the empty one where it belongs. */
static struct set_slot *find_slot(const struct set *set, struct set_key key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct set_slot *slot = &set->slots[at & (set->slot_count - 1)];

        if (!slot->item)
            return slot;
        if (slot->hash != hash)
            continue;
        struct set_key held = key_of(set, set_at(set, slot->item - 1));
        if (held.size == key.size && (!key.size || memcmp(held.data, key.data, key.size) == 0))
            return slot;
    }
}

static struct set_slot *slot_of(const struct set *set, const void *item)
{
    struct set_key key = key_of(set, item);

    return find_slot(set, key, hash_key(key));
}

static void place(struct set_slot *slots, size_t count, struct set_slot slot)
{
    size_t at = slot.hash;

    while (slots[at & (count - 1)].item)
        at++;
    slots[at & (count - 1)] = slot;
}

static bool grow(struct set *set)
{
    size_t count = set->slot_count ? 2 * set->slot_count : FIRST_SLOTS;
    struct set_slot *slots = count <= UINT32_MAX ? calloc(count, sizeof *slots) : NULL;

    if (!slots)
        return false;
    for (size_t i = 0; i < set->slot_count; i++)
        if (set->slots[i].item)
            place(slots, count, set->slots[i]);
    free(set->slots);
    set->slots = slots;
    set->slot_count = count;
    return true;
}

void *set_find(const struct set *set, const void *key)
{
    uint32_t found = set->slots ? slot_of(set, key)->item : 0;

    return found ? set_at(set, found - 1) : NULL;
}

void *set_add(struct set *set, const void *item)
{
    if (2 * set->count >= set->slot_count && !grow(set))
        return NULL;
    struct set_key key = key_of(set, item);
    uint32_t hash = hash_key(key);
    struct set_slot *slot = find_slot(set, key, hash);

    if (!slot->item) {
        if (proto_buffer_append(&set->items, item, set->item_size) < 0)
            return NULL;
        *slot = (struct set_slot){hash, (uint32_t)++set->count};
    }
    return set_at(set, slot->item - 1);
}

void set_remove(struct set *set, const void *key)
{
    struct set_slot *slot = set->slots ? slot_of(set, key) : NULL;

    if (!slot || !slot->item)
        return;
    uint32_t item = slot->item;
    size_t mask = set->slot_count - 1;

    /* A search stops at an empty slot, so the run of slots after the gap is placed anew. */
    slot->item = 0;
    for (size_t at = (size_t)(slot - set->slots) + 1; set->slots[at & mask].item; at++) {
        struct set_slot moved = set->slots[at & mask];

        set->slots[at & mask].item = 0;
        place(set->slots, set->slot_count, moved);
    }
    if (item < set->count) {
        const void *last = set_at(set, set->count - 1);

        slot_of(set, last)->item = item;
        memcpy(set_at(set, item - 1), last, set->item_size);
    }
    proto_buffer_truncate(&set->items, --set->count * set->item_size);
}

void set_free(struct set *set)
{
    proto_buffer_free(&set->items);
    free(set->slots);
    set->slots = NULL;
    set->count = set->slot_count = 0;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text) + 1);
}

uint64_t hash_file_version(uint64_t hash, const struct stat *file)
{
    int64_t version[] = {(int64_t)file->st_ino, file->st_size, file->st_ctim.tv_sec,
                         file->st_ctim.tv_nsec};

    return hash_bytes(hash, version, sizeof version);
}
