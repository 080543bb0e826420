/*
 * This file compiles msgpack-c's unpacker from its template. The copy in Debian's library stalls on
 * every value, since it writes an object in parts and reads it back whole.
 */
#include <assert.h>
#include <msgpack/unpack_define.h>

#include "proto/codec/rpc.h"

/* A value has plain members and no union, so the compiler keeps it in registers. */
struct value {
    msgpack_object_type type;
    uint64_t number; /* an integer, a real's bits, or the size of what `data` points to */
    void *data;      /* NULL for a value that has no size */
};

/* A bin, an array and a map are laid out as a string is, so one case stores all four. */
static inline void store(msgpack_object *object, struct value value)
{
    const char *bytes = value.data;
    uint32_t size = (uint32_t)value.number;

    object->type = value.type;
    if (value.type == MSGPACK_OBJECT_BOOLEAN)
        object->via.boolean = value.number;
    else if (!bytes)
        object->via.u64 = value.number;
    else if (value.type == MSGPACK_OBJECT_EXT)
        object->via.ext = (msgpack_object_ext){(int8_t)bytes[0], size - 1, bytes + 1};
    else
        object->via.str = (msgpack_object_str){size, bytes};
}

static int make(struct value *value, msgpack_object_type type, uint64_t number, const void *data)
{
    *value = (struct value){type, number, (void *)data};
    return 0;
}

static int make_real(struct value *value, msgpack_object_type type, double real)
{
    return make(value, type, (msgpack_object_union){.f64 = real}.u64, NULL);
}

static int make_container(msgpack_zone *zone, struct value *value, msgpack_object_type type,
                          size_t objects)
{
    make(value, type, 0, proto_allocate(zone, objects * sizeof(msgpack_object)));
    return value->data ? 0 : MSGPACK_UNPACK_NOMEM_ERROR;
}

static int add_item(struct value *array, struct value item)
{
    store((msgpack_object *)array->data + array->number++, item);
    return 0;
}

static int add_pair(struct value *map, struct value key, struct value item)
{
    msgpack_object_kv *pair = (msgpack_object_kv *)map->data + map->number++;

    store(&pair->key, key);
    store(&pair->val, item);
    return 0;
}

#define on_root(zone) ((struct value){0})
#define on_nil(zone, value) make(value, MSGPACK_OBJECT_NIL, 0, NULL)
#define on_true(zone, value) make(value, MSGPACK_OBJECT_BOOLEAN, true, NULL)
#define on_false(zone, value) make(value, MSGPACK_OBJECT_BOOLEAN, false, NULL)
#define on_uint64(zone, number, value) make(value, MSGPACK_OBJECT_POSITIVE_INTEGER, number, NULL)
#define on_int64(zone, number, value)                                                              \
    make(value, (number) < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER,  \
         (uint64_t)(number), NULL)
#define on_uint8 on_uint64
#define on_uint16 on_uint64
#define on_uint32 on_uint64
#define on_int8 on_int64
#define on_int16 on_int64
#define on_int32 on_int64
#define on_double(zone, real, value) make_real(value, MSGPACK_OBJECT_FLOAT64, real)
#define on_float(zone, real, value) make_real(value, MSGPACK_OBJECT_FLOAT32, real)
/* The template may give no pointer for an empty string, and store() needs one. */
#define on_str(zone, base, bytes, size, value)                                                     \
    make(value, MSGPACK_OBJECT_STR, size, (size) ? (bytes) : (base))
#define on_bin(zone, base, bytes, size, value) make(value, MSGPACK_OBJECT_BIN, size, bytes)
#define on_ext(zone, base, bytes, size, value) make(value, MSGPACK_OBJECT_EXT, size, bytes)
#define on_array(zone, count, value) make_container(*(zone), value, MSGPACK_OBJECT_ARRAY, count)
#define on_map(zone, count, value)                                                                 \
    make_container(*(zone), value, MSGPACK_OBJECT_MAP, 2 * (size_t)(count))
#define on_array_item(zone, array, item) add_item(array, item)
#define on_map_item(zone, map, key, item) add_pair(map, key, item)

#define msgpack_unpack_struct(name) struct unpack##name
#define msgpack_unpack_func(type, name) static inline type unpack##name
#define msgpack_unpack_callback(name) on##name
#define msgpack_unpack_object struct value
#define msgpack_unpack_user msgpack_zone *
#include <msgpack/unpack_template.h>

int proto_unpack_next(struct proto_items *items, msgpack_zone *zone, msgpack_object *object,
                      struct proto_error *error)
{
    struct unpack_context context;

    context.user = zone;
    unpack_init(&context);
    /* The frame guard has ruled out every other failure. */
    if (unpack_execute(&context, items->bytes, items->length, &items->offset) <= 0)
        return proto_no_memory(error);
    store(object, unpack_data(&context));
    return 0;
}
