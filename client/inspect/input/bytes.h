/* A borrowed run of untrusted bytes. Nothing here reads outside it. */
#ifndef INSPECT_INPUT_BYTES_H
#define INSPECT_INPUT_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "proto/base/arith.h"

struct inspect_bytes {
    const char *data;
    size_t size;
};

/* False, leaving `part` alone, unless the range lies within `whole`. */
static inline bool inspect_slice(struct inspect_bytes whole, uint64_t offset, uint64_t size,
                                 struct inspect_bytes *part)
{
    if (offset > whole.size || size > whole.size - offset)
        return false;
    *part = (struct inspect_bytes){whole.data + offset, size};
    return true;
}

/* The first `count` bytes; all if there are fewer. */
static inline struct inspect_bytes inspect_first(struct inspect_bytes whole, uint64_t count)
{
    return (struct inspect_bytes){whole.data, count < whole.size ? count : whole.size};
}

/* What follows the first `count` bytes; empty if there are fewer. */
static inline struct inspect_bytes inspect_after(struct inspect_bytes whole, uint64_t count)
{
    size_t skipped = count < whole.size ? count : whole.size;

    return (struct inspect_bytes){whole.data + skipped, whole.size - skipped};
}

/* A little-endian integer of `width` bytes; 0 where it would pass the end. */
static inline uint64_t inspect_integer(struct inspect_bytes bytes, uint64_t offset, size_t width)
{
    struct inspect_bytes field;
    uint64_t value = 0;

    if (!inspect_slice(bytes, offset, width, &field))
        return 0;
    while (width--)
        value = value << 8 | (uint8_t)field.data[width];
    return value;
}

static inline struct inspect_bytes inspect_string(const char *text)
{
    return (struct inspect_bytes){text, strlen(text)};
}

static inline bool inspect_equal(struct inspect_bytes one, struct inspect_bytes other)
{
    return one.size == other.size && (!one.size || memcmp(one.data, other.data, one.size) == 0);
}

static inline bool inspect_is(struct inspect_bytes bytes, const char *text)
{
    return inspect_equal(bytes, inspect_string(text));
}

static inline bool inspect_mentions(struct inspect_bytes bytes, const char *text)
{
    return memmem(bytes.data, bytes.size, text, strlen(text));
}

/* An order for qsort(). */
static inline int inspect_compare(struct inspect_bytes one, struct inspect_bytes other)
{
    ORDER_BY(one.size, other.size);
    return one.size ? memcmp(one.data, other.data, one.size) : 0;
}

/*
 * The offset of the next `needle`, or the size. `rare` is the position of its rarest byte, on which
 * memchr() outruns memmem().
 */
static inline size_t inspect_find_bytes(struct inspect_bytes bytes, size_t from,
                                        struct inspect_bytes needle, size_t rare)
{
    for (; from + needle.size <= bytes.size; from++) {
        const char *hit = memchr(bytes.data + from + rare, needle.data[rare],
                                 bytes.size - needle.size - from + 1);
        if (!hit)
            break;
        from = (size_t)(hit - bytes.data) - rare;
        if (bytes.data[from + needle.size / 2] == needle.data[needle.size / 2] &&
            memcmp(bytes.data + from, needle.data, needle.size) == 0)
            return from;
    }
    return bytes.size;
}

/* An initializer, for a string literal that may hold NULs. */
#define INSPECT_MAGIC(text) {text, sizeof text - 1}

/* The prefix is a string literal, which may hold NULs. */
#define INSPECT_STARTS(bytes, prefix)                                                              \
    ((bytes).size >= sizeof prefix - 1 && memcmp((bytes).data, prefix, sizeof prefix - 1) == 0)

/* The string at `offset` of a string table. False if it lies outside or never ends. */
static inline bool inspect_table_string(struct inspect_bytes table, uint64_t offset,
                                        struct inspect_bytes *string)
{
    struct inspect_bytes rest = inspect_after(table, offset);
    const char *end = rest.size ? memchr(rest.data, '\0', rest.size) : NULL;

    return end && inspect_slice(rest, 0, (size_t)(end - rest.data), string);
}

/* A precision for "%.*s" that leaves room for the rest of a message. */
static inline int inspect_shown(struct inspect_bytes name)
{
    return name.size < 150 ? (int)name.size : 150;
}

static inline int64_t inspect_round_up(int64_t value, int64_t step)
{
    return (value + step - 1) / step * step;
}

#endif
