/* The writer is our own because `./dev bench json_writers` shows yajl and jansson to be slower. */
#include "client/cli/print/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define AT_ONCE 16

/* The loop has no branch, so that the compiler tests a fixed count of bytes at once. */
static inline bool is_plain(const char *text, size_t count)
{
    unsigned char special = 0;

    for (size_t i = 0; i < count; i++)
        special |=
            ((unsigned char)(text[i] - ' ') > '~' - ' ') | (text[i] == '"') | (text[i] == '\\');
    return !special;
}

static void write_string(FILE *stream, const char *text, size_t size)
{
    size_t plain = 0;

    while (size - plain >= AT_ONCE && is_plain(text + plain, AT_ONCE))
        plain += AT_ONCE;
    putc_unlocked('"', stream);
    if (is_plain(text + plain, size - plain)) {
        fwrite_unlocked(text, 1, size, stream);
    } else {
        SCOPED_FREE char *clean = cli_allocated(malloc(size + 1));

        proto_clean_text(clean, size + 1, text, size);
        for (const char *at = clean; *at; at++) {
            if (*at == '"' || *at == '\\')
                putc_unlocked('\\', stream);
            putc_unlocked(*at, stream);
        }
    }
    putc_unlocked('"', stream);
}

static void break_line(const struct json *json)
{
    fprintf(json->stream, "\n%*s", 2 * json->depth, "");
}

/* Writes what comes before a value, and returns whether the value is still to be written. */
static bool begin_item(struct json *json, const char *key, bool is_blank)
{
    if (key && is_blank && !json->keeps_blanks)
        return false;
    if (json->depth && json->has_items)
        fputs_unlocked(json->one_line ? ", " : ",", json->stream);
    if (json->depth && !json->one_line)
        break_line(json);
    json->has_items = true;
    if (key) {
        write_string(json->stream, key, strlen(key));
        fputs_unlocked(": ", json->stream);
    }
    return true;
}

static bool begin_nullable(struct json *json, const char *key, bool is_blank)
{
    if (begin_item(json, key, is_blank) && is_blank)
        fputs_unlocked("null", json->stream);
    return !is_blank;
}

void json_begin(struct json *json, const char *key, unsigned form)
{
    begin_item(json, key, false);
    putc_unlocked(form & JSON_LIST ? '[' : '{', json->stream);
    json->arrays = json->arrays << 1 | !!(form & JSON_LIST);
    json->one_line = json->one_line << 1 | !!(form & JSON_ONE_LINE);
    json->has_items = false;
    json->depth++;
}

void json_end(struct json *json)
{
    json->depth--;
    if (json->has_items && !json->one_line)
        break_line(json);
    putc_unlocked(json->arrays & 1 ? ']' : '}', json->stream);
    if (!json->depth)
        putc_unlocked('\n', json->stream);
    json->arrays >>= 1;
    json->one_line >>= 1;
    json->has_items = true;
}

void json_put_text(struct json *json, const char *key, const char *text)
{
    if (begin_nullable(json, key, !text[0]))
        write_string(json->stream, text, strlen(text));
}

void json_put_number(struct json *json, const char *key, int64_t number)
{
    if (begin_nullable(json, key, !proto_given(number)))
        fprintf(json->stream, "%" PRId64, number);
}

/* A real gets the fewest digits that read back the same, and never the form of an integer. */
void json_put_real(struct json *json, const char *key, double real)
{
    char text[32];

    if (!begin_nullable(json, key, !isfinite(real)))
        return;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    fprintf(json->stream, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

void json_put_flag(struct json *json, const char *key, bool flag)
{
    if (begin_item(json, key, !flag))
        fputs_unlocked(flag ? "true" : "false", json->stream);
}

void json_put_texts(struct json *json, const char *key, const char *const *texts)
{
    json_begin(json, key, JSON_LIST | JSON_ONE_LINE);
    for (; *texts; texts++)
        json_put_text(json, NULL, *texts);
    json_end(json);
}

void json_put_notes(struct json *json, const char *key, const struct proto_notes *notes)
{
    json_begin(json, key, JSON_LIST | JSON_ONE_LINE);
    for (const char *note = NULL; (note = proto_next_note(notes, note));)
        json_put_text(json, NULL, note);
    json_end(json);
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

static void put_object(struct json *json, const char *key, const msgpack_object *object);

/* An inner container of plain values takes one line. */
static void put_container(struct json *json, const char *key, const msgpack_object *object)
{
    bool is_map = object->type == MSGPACK_OBJECT_MAP, is_tall = json->depth == 0;
    uint32_t count = is_map ? object->via.map.size : object->via.array.size;

    for (uint32_t i = 0; i < count && !is_tall; i++)
        is_tall = is_container(item_of(object, i));
    json_begin(json, key, (is_map ? JSON_MAP : JSON_LIST) | (is_tall ? 0 : JSON_ONE_LINE));
    for (uint32_t i = 0; i < count; i++) {
        char name[PROTO_KEY_SIZE];

        if (is_map)
            proto_clean_text(name, sizeof name, object->via.map.ptr[i].key.via.str.ptr,
                             object->via.map.ptr[i].key.via.str.size);
        put_object(json, is_map ? name : NULL, item_of(object, i));
    }
    json_end(json);
}

static void put_object(struct json *json, const char *key, const msgpack_object *object)
{
    if (is_container(object))
        put_container(json, key, object);
    else if (object->type == MSGPACK_OBJECT_FLOAT64 || object->type == MSGPACK_OBJECT_FLOAT32)
        json_put_real(json, key, object->via.f64);
    else if (object->type == MSGPACK_OBJECT_BOOLEAN)
        json_put_flag(json, key, object->via.boolean);
    else if (object->type != MSGPACK_OBJECT_STR)
        json_put_number(json, key,
                        object->type == MSGPACK_OBJECT_NIL ? PROTO_UNSET : object->via.i64);
    else if (begin_item(json, key, false))
        write_string(json->stream, object->via.str.ptr, object->via.str.size);
}

/* The codec has already chosen which blank members to send, so all that are there are written. */
static void put_packed(struct json *json, const char *key, struct proto_buffer *packed)
{
    msgpack_unpacked value = {0};
    bool kept_blanks = json->keeps_blanks;

    if (packed->state != PROTO_BUFFER_OK ||
        msgpack_unpack_next(&value, packed->data, packed->length, NULL) != MSGPACK_UNPACK_SUCCESS)
        cli_allocated(NULL);
    json->keeps_blanks = true;
    put_object(json, key, &value.data);
    json->keeps_blanks = kept_blanks;
    msgpack_unpacked_destroy(&value);
    proto_buffer_free(packed);
}

void json_put_message(struct json *json, const char *key, const struct proto_message *message,
                      const void *value)
{
    struct proto_buffer packed = {0};

    proto_encode(message, value, &packed);
    put_packed(json, key, &packed);
}

void json_put_messages(struct json *json, const char *key, const struct proto_message *message,
                       struct proto_list list)
{
    struct proto_buffer packed = {0};

    proto_encode_list(message, list, &packed);
    put_packed(json, key, &packed);
}

void json_write_message(FILE *stream, const struct proto_message *message, const void *value)
{
    json_put_message(&(struct json){.stream = stream}, NULL, message, value);
}
