/*
 * Messages are C structs, each described by one table of fields. The table drives encoding,
 * decoding and range checks. A field's key on the wire is its member's name.
 */
#ifndef PROTO_CODEC_CODEC_H
#define PROTO_CODEC_CODEC_H

#include <math.h>
#include <msgpack.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/arith.h"
#include "proto/base/buffer.h"
#include "proto/base/error.h"
#include "proto/base/text.h"

/* An integer that was not given. Unknown is not zero. */
#define PROTO_UNSET INT64_MIN

static inline bool proto_given(int64_t value)
{
    return value != PROTO_UNSET;
}

static inline int64_t proto_or(int64_t value, int64_t fallback)
{
    return proto_given(value) ? value : fallback;
}

/* A blank member is left out when encoding, unless its field is PROTO_ALWAYS. */
enum proto_type {
    PROTO_TYPE_INT,  /* int64_t; blank is PROTO_UNSET */
    PROTO_TYPE_REAL, /* double; blank is NaN */
    PROTO_TYPE_BOOL, /* bool; blank is false */
    PROTO_TYPE_TEXT, /* char array; decoded text is safe to print */
    PROTO_TYPE_ENUM, /* enum counted from 1, sent by name; blank is 0 */
    /* Those from here on nest. */
    PROTO_TYPE_SET,   /* unsigned with bit (1 << enum value), sent as an array of names */
    PROTO_TYPE_NOTES, /* struct proto_notes, sent as an array of strings */
    PROTO_TYPE_MAP,   /* a nested message; never blank */
    /* A nested message that starts with `bool present`. Without it the rest is undefined. */
    PROTO_TYPE_OPTIONAL,
    PROTO_TYPE_LIST, /* struct proto_list of messages */
    PROTO_TYPE_RAW,  /* const msgpack_object *, for the receiver to decode piecemeal */
};

enum {
    PROTO_REQUIRED = 1 << 0, /* decoding fails without it; such fields come first */
    PROTO_ALWAYS = 1 << 1,   /* sent even when blank; not for integers, reals and enums */
};

/* Borrowed items. After decoding they live in the zone. */
struct proto_list {
    void *items;
    size_t count;
};

#define PROTO_EACH(type, item, list)                                                               \
    for (type *item = (list).items; item && item < (type *)(list).items + (list).count; item++)

struct proto_field {
    char key[PROTO_KEY_SIZE];
    uint8_t key_length;
    uint8_t type;
    uint8_t flags;
    uint16_t size;
    uint32_t offset;
    int64_t min, max;                    /* an integer's range, from 0 up; a list's most items */
    const char *const *names;            /* by value, from "" to NULL; no longer than keys */
    const struct proto_message *message; /* what a map or a list holds */
};

struct proto_message {
    size_t size;
    size_t field_count; /* at most 64 */
    const struct proto_field *fields;
    void (*init)(void *value);
    const struct proto_field *(*find)(const char *key, size_t length);
    void (*encode)(const void *value, struct proto_buffer *buffer);
};

/* Table rows. Each takes the struct's tag and the member; `.flags = ...` may follow. */
#define PROTO_FIELD(tag, member, ...)                                                              \
    {.key = #member,                                                                               \
     .key_length = sizeof #member - 1,                                                             \
     .size = sizeof(__typeof__(((struct tag *)0)->member)),                                        \
     .offset = offsetof(struct tag, member),                                                       \
     __VA_ARGS__}
#define PROTO_INT(tag, member, least, ...)                                                         \
    PROTO_FIELD(tag, member, .type = PROTO_TYPE_INT, .min = least, .max = __VA_ARGS__)
#define PROTO_COUNT(tag, ...)                                                                      \
    PROTO_FIELD(tag, __VA_ARGS__, .type = PROTO_TYPE_INT, .max = INT64_MAX)
#define PROTO_REAL(tag, ...) PROTO_FIELD(tag, __VA_ARGS__, .type = PROTO_TYPE_REAL)
#define PROTO_BOOL(tag, ...) PROTO_FIELD(tag, __VA_ARGS__, .type = PROTO_TYPE_BOOL)
#define PROTO_TEXT(tag, ...) PROTO_FIELD(tag, __VA_ARGS__, .type = PROTO_TYPE_TEXT)
#define PROTO_NOTES(tag, ...) PROTO_FIELD(tag, __VA_ARGS__, .type = PROTO_TYPE_NOTES)
#define PROTO_RAW(tag, ...) PROTO_FIELD(tag, __VA_ARGS__, .type = PROTO_TYPE_RAW)
#define PROTO_ENUM(tag, member, ...)                                                               \
    PROTO_FIELD(tag, member, .type = PROTO_TYPE_ENUM, .names = __VA_ARGS__)
#define PROTO_SET(tag, member, ...)                                                                \
    PROTO_FIELD(tag, member, .type = PROTO_TYPE_SET, .names = __VA_ARGS__)
#define PROTO_MAP(tag, member, ...)                                                                \
    PROTO_FIELD(tag, member, .type = PROTO_TYPE_MAP, .message = __VA_ARGS__)
#define PROTO_OPTIONAL(tag, member, ...)                                                           \
    PROTO_FIELD(tag, member, .type = PROTO_TYPE_OPTIONAL, .message = __VA_ARGS__)
#define PROTO_LIST(tag, member, most, ...)                                                         \
    PROTO_FIELD(tag, member, .type = PROTO_TYPE_LIST, .max = most, .message = __VA_ARGS__)

/* Defines `tag_message` from a table. */
#define PROTO_MESSAGE(tag, table) PROTO_NAMED_MESSAGE(tag, tag, table)

/* Defines `name_message`, for a struct that has several. */
#define PROTO_NAMED_MESSAGE(name, tag, table)                                                      \
    static void init_##name(void *value)                                                           \
    {                                                                                              \
        proto_blank_members(table, sizeof table / sizeof table[0], value);                         \
    }                                                                                              \
    static const struct proto_field *find_in_##name(const char *key, size_t length)                \
    {                                                                                              \
        return proto_find_member(table, sizeof table / sizeof table[0], key, length);              \
    }                                                                                              \
    static void encode_##name(const void *value, struct proto_buffer *buffer)                      \
    {                                                                                              \
        proto_encode_members(table, sizeof table / sizeof table[0], value, buffer);                \
    }                                                                                              \
    const struct proto_message name##_message = {                                                  \
        sizeof(struct tag), sizeof table / sizeof table[0], table, init_##name, find_in_##name,    \
        encode_##name}

/* Makes every member blank. */
static inline void proto_init(const struct proto_message *message, void *value)
{
    message->init(value);
}

/* The same for an optional map, which it marks as present. */
void proto_init_present(const struct proto_message *message, void *value);

/* Appends the value as a map, or the items as an array of maps. Check the buffer's state. */
static inline void proto_encode(const struct proto_message *message, const void *value,
                                struct proto_buffer *buffer)
{
    message->encode(value, buffer);
}
void proto_encode_list(const struct proto_message *message, struct proto_list list,
                       struct proto_buffer *buffer);
void proto_encode_text(const char *text, struct proto_buffer *buffer);

enum proto_mode {
    PROTO_STRICT,  /* requests: an unknown key, or text that is too long, is an error */
    PROTO_LENIENT, /* replies and stored data: what a later version added is skipped */
};

/* Decodes a map. Lists are allocated in the zone; raw members point into `object`. */
int proto_decode(const struct proto_message *message, const msgpack_object *object,
                 enum proto_mode mode, msgpack_zone *zone, void *value, struct proto_error *error);
int proto_decode_list(const struct proto_message *message, const msgpack_object *object,
                      enum proto_mode mode, msgpack_zone *zone, struct proto_list *list,
                      struct proto_error *error);

/* The value of that key. NULL if it is not there, or the object is no map. */
const msgpack_object *proto_find_value(const msgpack_object *map, const char *key);

/* Memory in the zone, aligned for any message, or NULL. The size may be 0. */
void *proto_allocate(msgpack_zone *zone, size_t size);

/* The field with that key, or NULL. */
static inline const struct proto_field *proto_find_field(const struct proto_message *message,
                                                         const char *key, size_t length)
{
    return message->find(key, length);
}

/* The enum value with that name, or 0. */
int proto_find_name(const char *const *names, const char *name, size_t length);

/*
 * The rest of this file blanks, finds and encodes member by member, and only PROTO_MESSAGE calls
 * it. That gives it a constant table, so the compiler unrolls the loops and keeps one case a
 * member.
 */

#define PROTO_UNROLLED static inline __attribute__((always_inline))

#define PROTO_FIXMAP_TAG 0x80
#define PROTO_FIXMAP_MOST 15
#define PROTO_FIXSTR_TAG 0xa0
#define PROTO_MAP16_TAG 0xde

/* These write a value where there is room for it, and return its end. */
#define PROTO_LONGEST_NUMBER 9
char *proto_put_int(char *end, int64_t number);
char *proto_put_real(char *end, double number);
char *proto_put_bool(char *end, bool truth);
char *proto_put_text(char *end, const char *text);

void proto_encode_set(const char *const *names, unsigned set, struct proto_buffer *buffer);
void proto_encode_notes(const struct proto_notes *notes, struct proto_buffer *buffer);

PROTO_UNROLLED void proto_blank_member(const struct proto_field *field, void *member)
{
    switch ((enum proto_type)field->type) {
    case PROTO_TYPE_INT:
        *(int64_t *)member = PROTO_UNSET;
        break;
    case PROTO_TYPE_REAL:
        *(double *)member = NAN;
        break;
    case PROTO_TYPE_BOOL:
    case PROTO_TYPE_TEXT:
    case PROTO_TYPE_OPTIONAL:
        *(char *)member = 0;
        break;
    case PROTO_TYPE_ENUM:
    case PROTO_TYPE_SET:
        *(unsigned *)member = 0;
        break;
    case PROTO_TYPE_NOTES:
        memset(member, 0, offsetof(struct proto_notes, text));
        break;
    case PROTO_TYPE_MAP:
        proto_init(field->message, member);
        break;
    case PROTO_TYPE_LIST:
        *(struct proto_list *)member = (struct proto_list){0};
        break;
    case PROTO_TYPE_RAW:
        *(const msgpack_object **)member = NULL;
        break;
    }
}

PROTO_UNROLLED void proto_blank_members(const struct proto_field *fields, size_t count, void *value)
{
#pragma GCC unroll 64
    for (size_t i = 0; i < count; i++)
        proto_blank_member(&fields[i], (char *)value + fields[i].offset);
}

PROTO_UNROLLED const struct proto_field *
proto_find_member(const struct proto_field *fields, size_t count, const char *key, size_t length)
{
#pragma GCC unroll 64
    for (size_t i = 0; i < count; i++) {
        if (length == fields[i].key_length && memcmp(key, fields[i].key, fields[i].key_length) == 0)
            return &fields[i];
    }
    return NULL;
}

PROTO_UNROLLED bool proto_is_blank(const struct proto_field *field, const void *member)
{
    switch ((enum proto_type)field->type) {
    case PROTO_TYPE_INT:
        return !proto_given(*(const int64_t *)member);
    case PROTO_TYPE_REAL:
        return isnan(*(const double *)member);
    case PROTO_TYPE_BOOL:
    case PROTO_TYPE_OPTIONAL:
        return !*(const bool *)member;
    case PROTO_TYPE_TEXT:
        return *(const char *)member == '\0';
    case PROTO_TYPE_ENUM:
    case PROTO_TYPE_SET:
        return *(const unsigned *)member == 0;
    case PROTO_TYPE_NOTES:
        return ((const struct proto_notes *)member)->count == 0;
    case PROTO_TYPE_MAP:
        return false;
    case PROTO_TYPE_LIST:
        return ((const struct proto_list *)member)->count == 0;
    case PROTO_TYPE_RAW:
        return *(const msgpack_object *const *)member == NULL;
    }
    return true;
}

/* The most bytes that a member takes with its key. One that nests makes its own room. */
PROTO_UNROLLED size_t proto_room_for(const struct proto_field *field)
{
    size_t text = field->type == PROTO_TYPE_TEXT   ? field->size
                  : field->type == PROTO_TYPE_ENUM ? PROTO_KEY_SIZE
                                                   : 0;

    return 1u + field->key_length + PROTO_LONGEST_NUMBER + text;
}

PROTO_UNROLLED char *proto_put_member(char *end, const struct proto_field *field,
                                      const void *member)
{
    if (field->type == PROTO_TYPE_TEXT)
        return proto_put_text(end, member);
    if (field->type == PROTO_TYPE_ENUM)
        return proto_put_text(end, field->names[*(const unsigned *)member]);
    if (field->type == PROTO_TYPE_REAL)
        return proto_put_real(end, *(const double *)member);
    if (field->type == PROTO_TYPE_BOOL)
        return proto_put_bool(end, *(const bool *)member);
    return proto_put_int(end, *(const int64_t *)member);
}

PROTO_UNROLLED void proto_encode_nested(const struct proto_field *field, const void *member,
                                        struct proto_buffer *buffer)
{
    if (field->type == PROTO_TYPE_SET)
        proto_encode_set(field->names, *(const unsigned *)member, buffer);
    else if (field->type == PROTO_TYPE_NOTES)
        proto_encode_notes(member, buffer);
    else if (field->type == PROTO_TYPE_LIST)
        proto_encode_list(field->message, *(const struct proto_list *)member, buffer);
    else if (field->type == PROTO_TYPE_RAW)
        msgpack_pack_object(PROTO_PACKER(buffer), **(const msgpack_object *const *)member);
    else
        proto_encode(field->message, member, buffer);
}

PROTO_UNROLLED void proto_encode_members(const struct proto_field *fields, size_t count,
                                         const void *value, struct proto_buffer *buffer)
{
    size_t header = count > PROTO_FIXMAP_MOST ? 3 : 1, start = buffer->length, room = header;
    unsigned entries = 0;

#pragma GCC unroll 64
    for (size_t i = 0; i < count; i++)
        room += proto_room_for(&fields[i]);
    char *end = proto_buffer_room(buffer, room);
    if (!end)
        return;
    end += header;

#pragma GCC unroll 64
    for (size_t i = 0; i < count; i++) {
        const struct proto_field *field = &fields[i];
        const char *member = (const char *)value + field->offset;

        if (!(field->flags & PROTO_ALWAYS) && proto_is_blank(field, member))
            continue;
        entries++;
        *end++ = (char)(PROTO_FIXSTR_TAG | field->key_length);
        end = (char *)memcpy(end, field->key, field->key_length) + field->key_length;
        if (field->type < PROTO_TYPE_SET) {
            end = proto_put_member(end, field, member);
            continue;
        }
        buffer->length = (size_t)(end - buffer->data);
        proto_encode_nested(field, member, buffer);
        if (!(end = proto_buffer_room(buffer, room)))
            return;
    }
    buffer->length = (size_t)(end - buffer->data);
    if (header == 1)
        buffer->data[start] = (char)(PROTO_FIXMAP_TAG | entries);
    else
        memcpy(buffer->data + start, (const uint8_t[]){PROTO_MAP16_TAG, 0, (uint8_t)entries},
               header);
}

#endif
