/* Not yajl or jansson, which `./dev bench json_writers` shows to be clearly slower. */
#include "client/cli/print/json.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/command.h"
#include "proto/codec/rpc.h"

/* A depth at which everything stays on one line. */
#define FLAT INT_MIN
#define AT_ONCE 16

static void write_value(FILE *stream, const msgpack_object *object, int depth);

/* Without branches, so that a fixed count of bytes is tested at once. */
static inline bool is_plain(const char *text, size_t count)
{
    unsigned char special = 0;

    for (size_t i = 0; i < count; i++)
        special |=
            ((unsigned char)(text[i] - ' ') > '~' - ' ') | (text[i] == '"') | (text[i] == '\\');
    return !special;
}

static bool needs_no_change(msgpack_object_str string)
{
    size_t at = 0;

    while (string.size - at >= AT_ONCE && is_plain(string.ptr + at, AT_ONCE))
        at += AT_ONCE;
    return is_plain(string.ptr + at, string.size - at);
}

static void write_escaped(FILE *stream, msgpack_object_str string)
{
    char *clean = cli_allocated(malloc(string.size + 1u));

    proto_clean_text(clean, string.size + 1u, string.ptr, string.size);
    for (const char *at = clean; *at; at++) {
        if (*at == '"' || *at == '\\')
            putc_unlocked('\\', stream);
        putc_unlocked(*at, stream);
    }
    free(clean);
}

static void write_string(FILE *stream, msgpack_object_str string)
{
    putc_unlocked('"', stream);
    if (string.size && needs_no_change(string))
        fwrite_unlocked(string.ptr, 1, string.size, stream);
    else
        write_escaped(stream, string);
    putc_unlocked('"', stream);
}

/* The fewest digits that read back as the same number, and never in the form of an integer. */
static void write_real(FILE *stream, double real)
{
    char text[32] = "null";

    for (int digits = 15; isfinite(real) && digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    fprintf(stream, "%s%s", text, strpbrk(text, ".en") ? "" : ".0");
}

static bool is_container(const msgpack_object *object)
{
    return object->type == MSGPACK_OBJECT_ARRAY || object->type == MSGPACK_OBJECT_MAP;
}

static const msgpack_object *item_of(const msgpack_object *container, uint32_t index)
{
    return container->type == MSGPACK_OBJECT_MAP ? &container->via.map.ptr[index].val
                                                 : &container->via.array.ptr[index];
}

/* An inner container of plain values takes one line. */
static void write_container(FILE *stream, const msgpack_object *object, int depth)
{
    bool map = object->type == MSGPACK_OBJECT_MAP, tall = false;
    uint32_t count = map ? object->via.map.size : object->via.array.size;

    for (uint32_t i = 0; i < count && !tall; i++)
        tall = depth == 0 || (depth > 0 && is_container(item_of(object, i)));
    fputc(map ? '{' : '[', stream);
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0)
            fputs(tall ? "," : ", ", stream);
        if (tall)
            fprintf(stream, "\n%*s", 2 * depth + 2, "");
        if (map) {
            write_value(stream, &object->via.map.ptr[i].key, depth + 1);
            fputs(": ", stream);
        }
        write_value(stream, item_of(object, i), depth + 1);
    }
    if (tall)
        fprintf(stream, "\n%*s", 2 * depth, "");
    fputc(map ? '}' : ']', stream);
}

static void write_value(FILE *stream, const msgpack_object *object, int depth)
{
    if (is_container(object))
        write_container(stream, object, depth);
    else if (object->type == MSGPACK_OBJECT_STR)
        write_string(stream, object->via.str);
    else if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        fprintf(stream, "%" PRIu64, object->via.u64);
    else if (object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        fprintf(stream, "%" PRId64, object->via.i64);
    else if (object->type == MSGPACK_OBJECT_FLOAT64 || object->type == MSGPACK_OBJECT_FLOAT32)
        write_real(stream, object->via.f64);
    else if (object->type == MSGPACK_OBJECT_BOOLEAN)
        fputs(object->via.boolean ? "true" : "false", stream);
    else
        fputs("null", stream);
}

static void write_document(FILE *stream, const msgpack_object *object)
{
    write_value(stream, object, 0);
    fputc('\n', stream);
}

void json_write_item(FILE *stream, const msgpack_object *object)
{
    write_value(stream, object, FLAT);
}

void json_write_packed(FILE *stream, struct proto_buffer *packed)
{
    msgpack_zone *zone = cli_allocated(msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE));
    struct proto_error error;
    msgpack_object object;

    if (packed->state != PROTO_BUFFER_OK ||
        proto_unpack(packed->data, packed->length, zone, &object, &error) < 0)
        cli_allocated(NULL);
    write_document(stream, &object);
    msgpack_zone_free(zone);
    proto_buffer_free(packed);
}

void json_write_message(FILE *stream, const struct proto_message *message, const void *value)
{
    struct proto_buffer packed = {0};

    proto_encode(message, value, &packed);
    json_write_packed(stream, &packed);
}

void json_pack_only_key(const char *key, struct proto_buffer *packed)
{
    msgpack_pack_map(PROTO_PACKER(packed), 1);
    proto_encode_text(key, packed);
}
