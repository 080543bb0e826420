#include "proto/codec/unpack.h"

#include "proto/base/limits.h"

_Static_assert(sizeof(msgpack_object_kv) == 2 * sizeof(msgpack_object), "a pair is two values");

struct unpacker {
    const uint8_t *end;
    msgpack_zone *zone;
};

/* Each of these takes the position after the tag, and returns that after the value, or NULL. */

static const uint8_t *unpack_values(const struct unpacker *unpacker, const uint8_t *at,
                                    msgpack_object *objects, size_t count, int levels);

static const uint8_t *read_number(const struct unpacker *unpacker, const uint8_t *at, int width,
                                  uint64_t *number)
{
    uint64_t value = 0;

    if (unpacker->end - at < width)
        return NULL;
    for (int i = 0; i < width; i++)
        value = value << 8 | at[i];
    *number = value;
    return at + width;
}

static const uint8_t *unpack_signed(const struct unpacker *unpacker, const uint8_t *at, int width,
                                    msgpack_object *object)
{
    uint64_t sign = UINT64_C(1) << (8 * width - 1), bits = 0;

    at = read_number(unpacker, at, width, &bits);
    object->type = bits & sign ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER;
    object->via.u64 = (bits ^ sign) - sign;
    return at;
}

static const uint8_t *unpack_real(const struct unpacker *unpacker, const uint8_t *at, int width,
                                  msgpack_object *object)
{
    union {
        uint32_t bits;
        float value;
    } single;

    at = read_number(unpacker, at, width, &object->via.u64);
    object->type = width == 8 ? MSGPACK_OBJECT_FLOAT64 : MSGPACK_OBJECT_FLOAT32;
    if (at && width == 4) {
        single.bits = (uint32_t)object->via.u64;
        object->via.f64 = single.value;
    }
    return at;
}

/* A string or a bin, which share their layout. */
static const uint8_t *unpack_bytes(const struct unpacker *unpacker, const uint8_t *at, size_t size,
                                   msgpack_object_type type, msgpack_object *object)
{
    object->type = type;
    object->via.str.size = (uint32_t)size;
    object->via.str.ptr = (const char *)at;
    return at && size <= (size_t)(unpacker->end - at) ? at + size : NULL;
}

static const uint8_t *unpack_extension(const struct unpacker *unpacker, const uint8_t *at,
                                       size_t size, msgpack_object *object)
{
    if (!at || size >= (size_t)(unpacker->end - at))
        return NULL;
    object->type = MSGPACK_OBJECT_EXT;
    object->via.ext = (msgpack_object_ext){(int8_t)at[0], (uint32_t)size, (const char *)at + 1};
    return at + 1 + size;
}

/* A map's pairs are laid out as an array of twice as many values. */
static const uint8_t *unpack_container(const struct unpacker *unpacker, const uint8_t *at,
                                       size_t size, msgpack_object_type type,
                                       msgpack_object *object, int levels)
{
    size_t count = type == MSGPACK_OBJECT_MAP ? 2 * size : size;

    if (!at || levels == 0 || count > (size_t)(unpacker->end - at))
        return NULL;
    msgpack_object *items = proto_allocate(unpacker->zone, count * sizeof *items);
    object->type = type;
    object->via.array.size = (uint32_t)size;
    object->via.array.ptr = items;
    return items ? unpack_values(unpacker, at, items, count, levels - 1) : NULL;
}

/* The formats with tags from 0xc0 to 0xdf. */
static const uint8_t *unpack_tagged(const struct unpacker *unpacker, const uint8_t *at, uint8_t tag,
                                    msgpack_object *object, int levels)
{
    uint64_t size = 0;

    switch (tag) {
    case 0xc0:
        object->type = MSGPACK_OBJECT_NIL;
        return at;
    case 0xc2 ... 0xc3:
        object->type = MSGPACK_OBJECT_BOOLEAN;
        object->via.boolean = tag & 1;
        return at;
    case 0xc4 ... 0xc6:
        at = read_number(unpacker, at, 1 << (tag - 0xc4), &size);
        return unpack_bytes(unpacker, at, size, MSGPACK_OBJECT_BIN, object);
    case 0xc7 ... 0xc9:
        at = read_number(unpacker, at, 1 << (tag - 0xc7), &size);
        return unpack_extension(unpacker, at, size, object);
    case 0xca ... 0xcb:
        return unpack_real(unpacker, at, 4 << (tag - 0xca), object);
    case 0xcc ... 0xcf:
        object->type = MSGPACK_OBJECT_POSITIVE_INTEGER;
        return read_number(unpacker, at, 1 << (tag - 0xcc), &object->via.u64);
    case 0xd0 ... 0xd3:
        return unpack_signed(unpacker, at, 1 << (tag - 0xd0), object);
    case 0xd4 ... 0xd8:
        return unpack_extension(unpacker, at, 1u << (tag - 0xd4), object);
    case 0xd9 ... 0xdb:
        at = read_number(unpacker, at, 1 << (tag - 0xd9), &size);
        return unpack_bytes(unpacker, at, size, MSGPACK_OBJECT_STR, object);
    case 0xdc ... 0xdf:
        at = read_number(unpacker, at, 2 << (tag & 1), &size);
        return unpack_container(unpacker, at, size,
                                tag < 0xde ? MSGPACK_OBJECT_ARRAY : MSGPACK_OBJECT_MAP, object,
                                levels);
    default:
        return NULL;
    }
}

static const uint8_t *unpack_values(const struct unpacker *unpacker, const uint8_t *at,
                                    msgpack_object *objects, size_t count, int levels)
{
    for (msgpack_object *object = objects; object < objects + count; object++) {
        if (!at || at == unpacker->end)
            return NULL;
        uint8_t tag = *at++;

        if ((tag & 0xe0) == 0xa0) {
            at = unpack_bytes(unpacker, at, tag & 0x1f, MSGPACK_OBJECT_STR, object);
        } else if (tag < 0x80 || tag >= 0xe0) {
            object->type =
                tag < 0x80 ? MSGPACK_OBJECT_POSITIVE_INTEGER : MSGPACK_OBJECT_NEGATIVE_INTEGER;
            object->via.i64 = tag < 0x80 ? tag : tag - 0x100;
        } else if (tag < 0xa0) {
            at = unpack_container(unpacker, at, tag & 0x0f,
                                  tag < 0x90 ? MSGPACK_OBJECT_MAP : MSGPACK_OBJECT_ARRAY, object,
                                  levels);
        } else {
            at = unpack_tagged(unpacker, at, tag, object, levels);
        }
    }
    return at;
}

size_t proto_unpack_first(const char *bytes, size_t length, msgpack_zone *zone,
                          msgpack_object *object)
{
    const uint8_t *start = (const uint8_t *)bytes;
    const uint8_t *end =
        unpack_values(&(struct unpacker){start + length, zone}, start, object, 1, PROTO_MAX_DEPTH);

    return end ? (size_t)(end - start) : 0;
}
