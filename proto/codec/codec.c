#include "proto/codec/codec.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "proto/base/limits.h"

struct decoder {
    enum proto_mode mode;
    msgpack_zone *zone;
    struct proto_error *error;
};

static int decode_map(const struct decoder *decoder, const struct proto_message *message,
                      const msgpack_object *object, char *value);

void proto_init_present(const struct proto_message *message, void *value)
{
    proto_init(message, value);
    *(bool *)value = true;
}

void *proto_allocate(msgpack_zone *zone, size_t size)
{
    /* Some versions of msgpack-c align a zone's memory to 4 bytes only. */
    const size_t slack = sizeof(int64_t) - 1;
    char *memory = msgpack_zone_malloc_no_align(zone, size + slack);

    return memory ? memory + (-(uintptr_t)memory & slack) : NULL;
}

int proto_find_name(const char *const *names, const char *name, size_t length)
{
    for (int i = 1; names[i]; i++) {
        if (strlen(names[i]) == length && memcmp(names[i], name, length) == 0)
            return i;
    }
    return 0;
}

/* Some clients send strings as bin. The two share their layout in msgpack_object. */
static bool is_text(const msgpack_object *object)
{
    return object->type == MSGPACK_OBJECT_STR || object->type == MSGPACK_OBJECT_BIN;
}

const msgpack_object *proto_find_value(const msgpack_object *map, const char *key)
{
    size_t length = strlen(key);

    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object *own = &map->via.map.ptr[i].key;

        if (is_text(own) && own->via.str.size == length && !memcmp(own->via.str.ptr, key, length))
            return &map->via.map.ptr[i].val;
    }
    return NULL;
}

/* Only a request's keys are ones that a user gave, so only those are marked. */
__attribute__((format(printf, 4, 5))) static int refuse(const struct decoder *decoder,
                                                        const struct proto_field *field,
                                                        enum proto_code code, const char *format,
                                                        ...)
{
    char fault[sizeof decoder->error->message];

    FORMAT_ARGUMENTS(fault, format);
    return proto_fail(decoder->error, code, decoder->mode == PROTO_STRICT ? "`%s` %s" : "%s %s",
                      field->key, fault);
}

static int wrong_type(const struct decoder *decoder, const struct proto_field *field,
                      const char *expected)
{
    return refuse(decoder, field, PROTO_INVALID, "must be %s", expected);
}

static int decode_int(const struct decoder *decoder, const struct proto_field *field,
                      const msgpack_object *object, int64_t *member)
{
    char given[24];

    if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        uint64_t number = object->via.u64;

        if (number >= (uint64_t)field->min && number <= (uint64_t)field->max) {
            *member = (int64_t)number;
            return 0;
        }
        snprintf(given, sizeof given, "%" PRIu64, number);
    } else if (object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER) {
        snprintf(given, sizeof given, "%" PRId64, object->via.i64);
    } else {
        return wrong_type(decoder, field, "an integer");
    }
    return refuse(decoder, field, PROTO_INVALID, "must be from %" PRId64 " to %" PRId64 ", not %s",
                  field->min, field->max, given);
}

static int decode_real(const struct decoder *decoder, const struct proto_field *field,
                       const msgpack_object *object, double *member)
{
    if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        *member = (double)object->via.u64;
    else if (object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        *member = (double)object->via.i64;
    else if (object->type == MSGPACK_OBJECT_FLOAT32 || object->type == MSGPACK_OBJECT_FLOAT64)
        *member = object->via.f64;
    return isfinite(*member) ? 0 : wrong_type(decoder, field, "a finite number");
}

static int decode_text(const struct decoder *decoder, const struct proto_field *field,
                       const msgpack_object *object, char *member)
{
    if (!is_text(object))
        return wrong_type(decoder, field, "a string");
    if (decoder->mode == PROTO_STRICT && object->via.str.size == 0)
        return refuse(decoder, field, PROTO_INVALID, "is empty");
    if (decoder->mode == PROTO_STRICT && object->via.str.size >= field->size)
        return refuse(decoder, field, PROTO_INVALID, "is longer than %d bytes", field->size - 1);
    proto_clean_text(member, field->size, object->via.str.ptr, object->via.str.size);
    return 0;
}

static int decode_enum(const struct decoder *decoder, const struct proto_field *field,
                       const msgpack_object *object, unsigned *member)
{
    *member = 0;
    if (is_text(object)) {
        *member = proto_find_name(field->names, object->via.str.ptr, object->via.str.size);
        if (*member || (decoder->mode == PROTO_LENIENT && !(field->flags & PROTO_REQUIRED)))
            return 0;
    }
    char choices[256] = "one of";
    for (int i = 1; field->names[i]; i++)
        TEXT_ADD(choices, i > 1 ? ", " : " ", "%s", field->names[i]);
    return wrong_type(decoder, field, choices);
}

static int decode_set(const struct decoder *decoder, const struct proto_field *field,
                      const msgpack_object *object, unsigned *member)
{
    if (object->type != MSGPACK_OBJECT_ARRAY)
        return wrong_type(decoder, field, "an array");
    for (uint32_t i = 0; i < object->via.array.size; i++) {
        unsigned value;

        if (decode_enum(decoder, field, &object->via.array.ptr[i], &value) < 0)
            return -1;
        if (value)
            *member |= 1u << value;
    }
    return 0;
}

static int decode_notes(const struct decoder *decoder, const struct proto_field *field,
                        const msgpack_object *object, struct proto_notes *notes)
{
    if (object->type != MSGPACK_OBJECT_ARRAY)
        return wrong_type(decoder, field, "an array");
    for (uint32_t i = 0; i < object->via.array.size; i++) {
        const msgpack_object *item = &object->via.array.ptr[i];
        char note[1024];

        if (!is_text(item))
            return wrong_type(decoder, field, "an array of strings");
        proto_clean_text(note, sizeof note, item->via.str.ptr, item->via.str.size);
        proto_note(notes, note);
    }
    return 0;
}

static int decode_items(const struct decoder *decoder, const struct proto_message *message,
                        const msgpack_object_array *array, struct proto_list *list)
{
    *list = (struct proto_list){0};
    if (array->size == 0)
        return 0;
    char *items = proto_allocate(decoder->zone, array->size * message->size);
    if (!items)
        return proto_no_memory(decoder->error);
    for (uint32_t i = 0; i < array->size; i++) {
        proto_init(message, items + i * message->size);
        if (decode_map(decoder, message, &array->ptr[i], items + i * message->size) < 0)
            return -1;
    }
    *list = (struct proto_list){items, array->size};
    return 0;
}

static int decode_nested(const struct decoder *decoder, const struct proto_field *field,
                         const msgpack_object *object, void *member)
{
    int result;

    if (field->type != PROTO_TYPE_LIST)
        result = decode_map(decoder, field->message, object, member);
    else if (object->type != MSGPACK_OBJECT_ARRAY)
        return wrong_type(decoder, field, "an array of maps");
    else if (object->via.array.size > field->max)
        return refuse(decoder, field, PROTO_LIMIT, "has %u entries; the limit is %" PRId64,
                      object->via.array.size, field->max);
    else
        result = decode_items(decoder, field->message, &object->via.array, member);
    if (result == 0)
        return 0;
    return decoder->mode == PROTO_STRICT
               ? proto_fail_within(decoder->error, field->key)
               : proto_fail(decoder->error, decoder->error->code, "%s: %s", field->key,
                            decoder->error->message);
}

static int decode_member(const struct decoder *decoder, const struct proto_field *field,
                         const msgpack_object *object, void *member)
{
    switch ((enum proto_type)field->type) {
    case PROTO_TYPE_INT:
        return decode_int(decoder, field, object, member);
    case PROTO_TYPE_REAL:
        return decode_real(decoder, field, object, member);
    case PROTO_TYPE_BOOL:
        if (object->type != MSGPACK_OBJECT_BOOLEAN)
            return wrong_type(decoder, field, "true or false");
        *(bool *)member = object->via.boolean;
        return 0;
    case PROTO_TYPE_TEXT:
        return decode_text(decoder, field, object, member);
    case PROTO_TYPE_ENUM:
        return decode_enum(decoder, field, object, member);
    case PROTO_TYPE_SET:
        return decode_set(decoder, field, object, member);
    case PROTO_TYPE_NOTES:
        return decode_notes(decoder, field, object, member);
    case PROTO_TYPE_OPTIONAL:
        proto_init_present(field->message, member);
        return decode_nested(decoder, field, object, member);
    case PROTO_TYPE_MAP:
    case PROTO_TYPE_LIST:
        return decode_nested(decoder, field, object, member);
    case PROTO_TYPE_RAW:
        *(const msgpack_object **)member = object;
        return 0;
    }
    return 0;
}

static int check_required(const struct decoder *decoder, const struct proto_message *message,
                          uint64_t seen)
{
    /* Required fields come first in every table. */
    for (size_t i = 0; i < message->field_count && message->fields[i].flags & PROTO_REQUIRED; i++) {
        if (!(seen >> i & 1))
            return refuse(decoder, &message->fields[i], PROTO_INVALID, "is missing");
    }
    return 0;
}

/* Decodes into a value that is already blank. */
static int decode_map(const struct decoder *decoder, const struct proto_message *message,
                      const msgpack_object *object, char *value)
{
    uint64_t seen = 0;

    /* Lua cannot tell an empty map from an empty array. */
    if (object->type == MSGPACK_OBJECT_ARRAY && object->via.array.size == 0)
        return check_required(decoder, message, seen);
    if (object->type != MSGPACK_OBJECT_MAP)
        return proto_fail(decoder->error, PROTO_INVALID, "expected a map");
    for (uint32_t i = 0; i < object->via.map.size; i++) {
        const msgpack_object_kv *pair = &object->via.map.ptr[i];

        if (!is_text(&pair->key))
            return proto_fail(decoder->error, PROTO_INVALID, "keys must be strings");
        msgpack_object_str key = pair->key.via.str;
        const struct proto_field *field = proto_find_field(message, key.ptr, key.size);
        if (!field && decoder->mode == PROTO_LENIENT)
            continue;
        if (!field)
            return proto_fail(decoder->error, PROTO_INVALID, "unknown key '%.*s'",
                              (int)(key.size < 64 ? key.size : 64), key.ptr);
        uint64_t bit = UINT64_C(1) << (field - message->fields);
        if (seen & bit)
            return refuse(decoder, field, PROTO_INVALID, "is given twice");
        seen |= bit;
        if (decode_member(decoder, field, &pair->val, value + field->offset) < 0)
            return -1;
    }
    return check_required(decoder, message, seen);
}

int proto_decode(const struct proto_message *message, const msgpack_object *object,
                 enum proto_mode mode, msgpack_zone *zone, void *value, struct proto_error *error)
{
    proto_init(message, value);
    return decode_map(&(struct decoder){mode, zone, error}, message, object, value);
}

int proto_decode_list(const struct proto_message *message, const msgpack_object *object,
                      enum proto_mode mode, msgpack_zone *zone, struct proto_list *list,
                      struct proto_error *error)
{
    if (object->type != MSGPACK_OBJECT_ARRAY)
        return proto_fail(error, PROTO_INVALID, "expected an array");
    if (object->via.array.size > PROTO_MAX_LIST)
        return proto_fail(error, PROTO_LIMIT, "an array has more than %d entries", PROTO_MAX_LIST);
    return decode_items(&(struct decoder){mode, zone, error}, message, &object->via.array, list);
}

static int put(void *end, const char *bytes, size_t count)
{
    memcpy(*(char **)end, bytes, count);
    *(char **)end += count;
    return 0;
}

/* A packer that moves a pointer along. */
#define PACKER_AT(end) (&(msgpack_packer){(void *)&(end), put})

char *proto_put_int(char *end, int64_t number)
{
    msgpack_pack_int64(PACKER_AT(end), number);
    return end;
}

char *proto_put_real(char *end, double number)
{
    msgpack_pack_double(PACKER_AT(end), number);
    return end;
}

char *proto_put_bool(char *end, bool truth)
{
    (truth ? msgpack_pack_true : msgpack_pack_false)(PACKER_AT(end));
    return end;
}

char *proto_put_text(char *end, const char *text)
{
    size_t length = strlen(text);

    msgpack_pack_str(PACKER_AT(end), length);
    return mempcpy(end, text, length);
}

void proto_encode_text(const char *text, struct proto_buffer *buffer)
{
    char *end = proto_buffer_room(buffer, PROTO_LONGEST_NUMBER + strlen(text));

    if (end)
        buffer->length = (size_t)(proto_put_text(end, text) - buffer->data);
}

void proto_encode_set(const char *const *names, unsigned set, struct proto_buffer *buffer)
{
    msgpack_pack_array(PROTO_PACKER(buffer), (size_t)__builtin_popcount(set));
    for (; set; set &= set - 1)
        proto_encode_text(names[__builtin_ctz(set)], buffer);
}

void proto_encode_notes(const struct proto_notes *notes, struct proto_buffer *buffer)
{
    msgpack_pack_array(PROTO_PACKER(buffer), notes->count);
    for (const char *note = NULL; notes->count && (note = proto_next_note(notes, note));)
        proto_encode_text(note, buffer);
}

void proto_encode_list(const struct proto_message *message, struct proto_list list,
                       struct proto_buffer *buffer)
{
    msgpack_pack_array(PROTO_PACKER(buffer), list.count);
    for (size_t i = 0; i < list.count; i++)
        proto_encode(message, (const char *)list.items + i * message->size, buffer);
}
