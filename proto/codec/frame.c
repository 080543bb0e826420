/* The frame guard, which finds where one msgpack value ends without allocating. */
#include "proto/codec/rpc.h"

#include <stdbool.h>

#define FOUR(size) size, size + 1, size + 2, size + 3
#define SIXTEEN(size) FOUR(size), FOUR(size + 4), FOUR(size + 8), FOUR(size + 12)

/* The size of each value that its tag alone decides. 0 for the others. */
/* clang-format off */
static const uint8_t sizes[256] = {
    [0x00 ... 0x7f] = 1, [0xe0 ... 0xff] = 1, /* fixint */
    [0xa0] = SIXTEEN(1), SIXTEEN(17),         /* fixstr */
    [0xc0] = 1, [0xc2] = 1, 1,                /* nil and bool */
    [0xca] = 5, 9,                            /* float */
    [0xcc] = 2, 3, 5, 9,                      /* uint */
    [0xd0] = 2, 3, 5, 9,                      /* int */
    [0xd4] = 3, 4, 6, 10, 18,                 /* fixext */
};
/* clang-format on */

/* The formats with tags from 0xc0 on that a count follows. */
static const struct format {
    uint8_t count_bytes;
    uint8_t fixed_bytes; /* beyond those that the count covers */
    uint8_t values;      /* nested values per count; 0 where it counts bytes */
} formats[32] = {
    [0x04] = {1, 0, 0}, [0x05] = {2, 0, 0}, [0x06] = {4, 0, 0}, /* bin */
    [0x07] = {1, 1, 0}, [0x08] = {2, 1, 0}, [0x09] = {4, 1, 0}, /* ext */
    [0x19] = {1, 0, 0}, [0x1a] = {2, 0, 0}, [0x1b] = {4, 0, 0}, /* str */
    [0x1c] = {2, 0, 1}, [0x1d] = {4, 0, 1},                     /* array */
    [0x1e] = {2, 0, 2}, [0x1f] = {4, 0, 2},                     /* map */
};

#define UNUSED_TAG 0xc1

struct value {
    uint64_t size;   /* its own bytes */
    uint64_t nested; /* values that it contains */
    bool container;
};

/* Reads a header that holds a count. False when some of it has yet to arrive. */
static bool read_header(const uint8_t *bytes, size_t available, struct value *value)
{
    uint8_t tag = bytes[0];

    if (tag < 0xa0) {
        *value = (struct value){1, (tag & 0x0fu) * (tag < 0x90 ? 2 : 1), true};
        return true;
    }
    const struct format *format = &formats[tag - 0xc0];
    uint64_t count = 0;

    if (format->count_bytes >= available)
        return false;
    for (unsigned i = 1; i <= format->count_bytes; i++)
        count = count << 8 | bytes[i];
    value->size = 1u + format->count_bytes + format->fixed_bytes + (format->values ? 0 : count);
    value->nested = count * format->values;
    value->container = format->values != 0;
    return true;
}

enum proto_frame_result proto_frame_scan(struct proto_frame *frame, const char *message,
                                         size_t available, size_t limit, size_t *length)
{
    const uint8_t *bytes = (const uint8_t *)message;
    size_t position = frame->position;
    size_t promised = position ? frame->promised : 1;
    unsigned depth = frame->depth;
    struct value value;

    frame->values = position ? frame->values : 1;
    while (promised > 0 && position < available) {
        uint8_t tag = bytes[position];

        if (sizes[tag]) {
            position += sizes[tag];
            promised--;
            continue;
        }
        if (tag == UNUSED_TAG)
            return PROTO_FRAME_MALFORMED;
        if (!read_header(bytes + position, available - position, &value))
            break;
        /* Every value still promised takes at least one byte. */
        if (position + value.size + promised - 1 + value.nested > limit)
            return PROTO_FRAME_TOO_LARGE;
        position += value.size;
        while (value.container && depth > 0 && promised <= frame->closes_at[depth - 1])
            depth--;
        promised--;
        if (value.container && depth == PROTO_MAX_DEPTH)
            return PROTO_FRAME_TOO_DEEP;
        if (value.nested > 0) {
            frame->closes_at[depth++] = promised;
            promised += value.nested;
            frame->values += value.nested;
        }
    }
    if (position + promised > limit)
        return PROTO_FRAME_TOO_LARGE;
    bool complete = promised == 0 && position <= available;
    frame->position = complete ? 0 : position;
    frame->depth = complete ? 0 : depth;
    frame->promised = promised;
    *length = position;
    return complete ? PROTO_FRAME_COMPLETE : PROTO_FRAME_PARTIAL;
}
