#include "daemon/inventory/json_value.h"

#include <yajl/yajl_parse.h>

#include "proto/base/limits.h"

/* Doubles hold every integer below this exactly. */
#define EXACT_DOUBLE 9007199254740992.0

/* YAJL's callbacks fill it in, and return 0 to stop. */
struct reader {
    const unsigned char *text, *end;
    msgpack_zone *zone;
    struct proto_buffer pending;       /* the keys and values of the containers that are open */
    size_t opened_at[PROTO_MAX_DEPTH]; /* in `pending` */
    unsigned depth;
    bool too_deep;
};

/* The caller fills in its value. NULL without memory. */
static msgpack_object_union *add(struct reader *reader, msgpack_object_type type)
{
    msgpack_object *object = (void *)proto_buffer_room(&reader->pending, sizeof *object);

    if (!object)
        return NULL;
    reader->pending.length += sizeof *object;
    object->type = type;
    return &object->via;
}

static int on_null(void *reader)
{
    return add(reader, MSGPACK_OBJECT_NIL) != NULL;
}

static int on_boolean(void *reader, int truth)
{
    msgpack_object_union *value = add(reader, MSGPACK_OBJECT_BOOLEAN);

    if (value)
        value->boolean = truth;
    return value != NULL;
}

static int on_integer(void *reader, long long number)
{
    msgpack_object_union *value =
        add(reader, number < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER);

    if (value)
        value->i64 = number;
    return value != NULL;
}

static int on_double(void *reader, double number)
{
    /* Some tools write 132 back as 132.0. */
    if (number > -EXACT_DOUBLE && number < EXACT_DOUBLE && number == (double)(int64_t)number)
        return on_integer(reader, (int64_t)number);
    msgpack_object_union *value = add(reader, MSGPACK_OBJECT_FLOAT64);
    if (value)
        value->f64 = number;
    return value != NULL;
}

static void *keep(struct reader *reader, const void *bytes, size_t size)
{
    void *copy = proto_allocate(reader->zone, size);

    return copy && size ? memcpy(copy, bytes, size) : copy;
}

static int on_string(void *context, const unsigned char *string, size_t length)
{
    struct reader *reader = context;

    /* One with escapes is in YAJL's own buffer. */
    if ((uintptr_t)string < (uintptr_t)reader->text || (uintptr_t)string >= (uintptr_t)reader->end)
        string = keep(reader, string, length);
    msgpack_object_union *value = string ? add(reader, MSGPACK_OBJECT_STR) : NULL;
    if (value)
        value->str = (msgpack_object_str){(uint32_t)length, (const char *)string};
    return value != NULL;
}

static int on_open(void *context)
{
    struct reader *reader = context;

    reader->too_deep = reader->depth == PROTO_MAX_DEPTH;
    if (!reader->too_deep)
        reader->opened_at[reader->depth++] = reader->pending.length;
    return !reader->too_deep;
}

/* Moves the contents of the innermost container into the zone, and adds it in their place. */
static int close_container(struct reader *reader, msgpack_object_type type)
{
    size_t start = reader->opened_at[--reader->depth], size = reader->pending.length - start;
    void *contents = keep(reader, size ? reader->pending.data + start : NULL, size);

    reader->pending.length = start;
    msgpack_object_union *value = contents ? add(reader, type) : NULL;
    if (value && type == MSGPACK_OBJECT_MAP)
        value->map = (msgpack_object_map){(uint32_t)(size / sizeof(msgpack_object_kv)), contents};
    else if (value)
        value->array = (msgpack_object_array){(uint32_t)(size / sizeof(msgpack_object)), contents};
    return value != NULL;
}

static int on_close_map(void *reader)
{
    return close_container(reader, MSGPACK_OBJECT_MAP);
}

static int on_close_array(void *reader)
{
    return close_container(reader, MSGPACK_OBJECT_ARRAY);
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_integer = on_integer,
    .yajl_double = on_double,
    .yajl_string = on_string,
    .yajl_start_map = on_open,
    .yajl_map_key = on_string,
    .yajl_end_map = on_close_map,
    .yajl_start_array = on_open,
    .yajl_end_array = on_close_array,
};

static int explain(yajl_handle parser, struct proto_error *error)
{
    unsigned char *message = yajl_get_error(parser, false, NULL, 0);

    if (!message)
        return proto_no_memory(error);
    proto_fail(error, PROTO_INVALID, "%.*s", (int)strcspn((char *)message, "\n"), message);
    yajl_free_error(parser, message);
    return -1;
}

int json_value_read(const char *text, size_t length, msgpack_zone *zone, msgpack_object *value,
                    size_t *used, struct proto_error *error)
{
    const unsigned char *bytes = (const unsigned char *)text;
    struct reader reader = {.text = bytes, .end = bytes + length, .zone = zone};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &reader);
    int result = 0;

    yajl_config(parser, yajl_allow_trailing_garbage, 1);
    yajl_status status = yajl_parse(parser, bytes, length);
    *used = yajl_get_bytes_consumed(parser);
    if (status == yajl_status_error)
        result = explain(parser, error);
    else if (reader.too_deep)
        result = proto_fail(error, PROTO_LIMIT, "nested deeper than %d levels", PROTO_MAX_DEPTH);
    else if (status == yajl_status_client_canceled)
        result = proto_no_memory(error);
    else if (reader.depth > 0 || reader.pending.length == 0)
        result = proto_fail(error, PROTO_INVALID, "it is cut short");
    else
        memcpy(value, reader.pending.data, sizeof *value);
    yajl_free(parser);
    proto_buffer_free(&reader.pending);
    return result;
}
