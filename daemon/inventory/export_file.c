/* Reads a JSON file of node exports. */
#include "daemon/inventory/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

#include "proto/base/limits.h"
#include "proto/probe.h"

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

/* Adds an object of that type and value. False if memory runs out. */
#define ADD(reader, kind, ...)                                                                     \
    (array_add(&((struct reader *)(reader))->pending, &(msgpack_object){kind, {__VA_ARGS__}},      \
               sizeof(msgpack_object)) != NULL)

static int on_null(void *reader)
{
    return ADD(reader, MSGPACK_OBJECT_NIL, 0);
}

static int on_boolean(void *reader, int truth)
{
    return ADD(reader, MSGPACK_OBJECT_BOOLEAN, .boolean = truth);
}

static int on_integer(void *reader, long long number)
{
    return ADD(reader,
               number < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER,
               .i64 = number);
}

static int on_double(void *reader, double number)
{
    /* Some tools write 132 back as 132.0. */
    if (number > -EXACT_DOUBLE && number < EXACT_DOUBLE && number == (double)(int64_t)number)
        return on_integer(reader, (int64_t)number);
    return ADD(reader, MSGPACK_OBJECT_FLOAT64, .f64 = number);
}

static void *keep(struct reader *reader, const void *bytes, size_t size)
{
    void *copy = proto_allocate(reader->zone, size);

    return copy && size ? memcpy(copy, bytes, size) : copy;
}

static int on_string(void *context, const unsigned char *string, size_t length)
{
    struct reader *reader = context;

    /* A string with escapes is in YAJL's own buffer, which the next one overwrites. */
    if ((uintptr_t)string < (uintptr_t)reader->text || (uintptr_t)string >= (uintptr_t)reader->end)
        string = keep(reader, string, length);
    return string &&
           ADD(reader, MSGPACK_OBJECT_STR, .str = {(uint32_t)length, (const char *)string});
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
    if (contents && type == MSGPACK_OBJECT_MAP)
        return ADD(reader, type, .map = {(uint32_t)(size / sizeof(msgpack_object_kv)), contents});
    return contents &&
           ADD(reader, type, .array = {(uint32_t)(size / sizeof(msgpack_object)), contents});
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

static int fail_for_syntax(yajl_handle parser, struct proto_error *error)
{
    unsigned char *message = yajl_get_error(parser, false, NULL, 0);

    if (!message)
        return proto_no_memory(error);
    proto_fail(error, PROTO_INVALID, "%.*s", (int)strcspn((char *)message, "\n"), message);
    yajl_free_error(parser, message);
    return -1;
}

/*
 * Reads the JSON value that `text` starts with into msgpack's objects, so that the wire's decoder
 * serves a file too. They point into the text and the zone. `*used` is where the parser stopped.
 */
static int read_json(const char *text, size_t length, msgpack_zone *zone, msgpack_object *value,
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
        result = fail_for_syntax(parser, error);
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

/* Twice what a daemon keeps in force. Each adds to the time of every answer about its device. */
#define MOST_MEASUREMENTS 1024
#define BLANK " \t\r\n"

/* A newer format may differ in any other key, so these two are looked at first. */
static int check_kind(const msgpack_object *value, struct proto_error *error)
{
    const msgpack_object *format = proto_find_value(value, "format"),
                         *version = proto_find_value(value, "version");

    if (!format || format->type != MSGPACK_OBJECT_STR ||
        format->via.str.size != strlen(PROTO_EXPORT_FORMAT) ||
        memcmp(format->via.str.ptr, PROTO_EXPORT_FORMAT, format->via.str.size) != 0)
        return proto_fail(error, PROTO_INVALID,
                          "not written by occ export: it lacks \"format\": \"%s\"",
                          PROTO_EXPORT_FORMAT);
    if (version && version->type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
        version->via.u64 > PROTO_EXPORT_VERSION)
        return proto_fail(error, PROTO_INVALID,
                          "written by a newer occd (format version %" PRIu64 ", not %d)",
                          version->via.u64, PROTO_EXPORT_VERSION);
    return 0;
}

/* A damaged key is skipped as one of a later version, which must not hide a shortfall. */
static bool lacks_its_disagreement(const struct proto_device *device)
{
    PROTO_EACH (const struct proto_measurement, measurement, device->measurements)
        if (!measurement->agrees)
            return false;
    return device->probe_state == PROTO_DISAGREES;
}

static int check_contents(const struct proto_export *export, struct proto_error *error)
{
    const struct proto_device *devices = export->devices.items;

    if (!export->node[0])
        return proto_fail(error, PROTO_INVALID, "node is empty");
    for (size_t i = 0; i < export->devices.count; i++) {
        if (!proto_given(devices[i].sms) || !devices[i].id[0])
            return proto_fail(error, PROTO_INVALID, "device %zu of %s lacks its sms or its id", i,
                              export->node);
        if (lacks_its_disagreement(&devices[i]))
            return proto_fail(
                error, PROTO_INVALID,
                "device %zu of %s disagrees with the model, and lacks those measurements", i,
                export->node);
        if (devices[i].measurements.count > MOST_MEASUREMENTS)
            return proto_fail(error, PROTO_LIMIT, "device %zu of %s has more than %d measurements",
                              i, export->node, MOST_MEASUREMENTS);
    }
    return 0;
}

static int read_export(const msgpack_object *value, msgpack_zone *zone, struct proto_export *export,
                       struct proto_error *error)
{
    return check_kind(value, error) < 0 || proto_decode(&proto_export_message, value, PROTO_LENIENT,
                                                        zone, export, error) < 0
               ? -1
               : check_contents(export, error);
}

/* Finds a rejected export's node in its text. Without its time, it counts as the node's newest. */
static bool name_rejected(const char *text, size_t length, struct proto_export *export)
{
    const char *key = memmem(text, length, "\"node\"", strlen("\"node\""));
    char nearby[2 * PROTO_NODE_SIZE], time[19], comma;

    if (!key)
        return false;
    snprintf(nearby, sizeof nearby, "%.*s", (int)(text + length - key), key);
    *export = (struct proto_export){0};
    int found = sscanf(nearby, "\"node\" : \"%255[^\"]\" , \"time\" : %18[0-9] %c", export->node,
                       time, &comma);
    export->time = found == 3 && comma == ',' ? strtoll(time, NULL, 10) : INT64_MAX;
    return found > 0;
}

static int read_bytes(const char *path, struct proto_buffer *bytes, struct proto_error *error)
{
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat file;

    if (fd >= 0 && fstat(fd, &file) == 0 && !S_ISREG(file.st_mode))
        return proto_fail(error, PROTO_INVALID, "not a regular file");
    if (fd >= 0 && proto_buffer_read(bytes, fd))
        return 0;
    if (bytes->state == PROTO_BUFFER_AT_LIMIT)
        return proto_fail(error, PROTO_LIMIT, "larger than the limit of %u MiB",
                          EXPORT_FILE_LIMIT >> 20);
    return proto_fail(error, PROTO_FAILED, "%s", strerror(errno));
}

/* A file's text, which ends in a NUL. */
struct cursor {
    const char *at, *end;
    const char *counted; /* lines are counted only for a message, and only once */
    size_t line;
    bool in_array;
};

/* Steps over what stands between exports. False at the end. */
static bool find_value(struct cursor *cursor)
{
    for (; cursor->at < cursor->end; cursor->at++) {
        char next = *cursor->at;

        if (next == (cursor->in_array ? ']' : '['))
            cursor->in_array = !cursor->in_array;
        else if (!next || !strchr(cursor->in_array ? BLANK "," : BLANK, next))
            return true;
    }
    return false;
}

/* An export is known by its first key. That may be any of its keys, since tools sort them. */
static bool starts_export(const char *brace)
{
    const char *quote = brace + 1 + strspn(brace + 1, BLANK);

    return *quote == '"' &&
           proto_find_field(&proto_export_message, quote + 1, strcspn(quote + 1, "\"")) != NULL;
}

/* The parser may have taken later exports for part of this one, so the search starts within it. */
static void skip_damage(struct cursor *cursor)
{
    const char *brace = cursor->at;

    do
        brace = memchr(brace + 1, '{', (size_t)(cursor->end - brace - 1));
    while (brace && !starts_export(brace));
    cursor->at = brace ? brace : cursor->end;
    cursor->in_array &= brace != NULL;
}

static void name_lines(struct cursor *cursor, size_t used, struct proto_error *error)
{
    cursor->line += proto_count_lines(cursor->counted, cursor->at);
    cursor->counted = cursor->at;
    if (error->code != PROTO_NO_MEMORY)
        proto_fail(error, error->code,
                   "not valid JSON at line %zu, in the export from line %zu: %s",
                   cursor->line + proto_count_lines(cursor->at, cursor->at + used), cursor->line,
                   error->message);
}

static void read_value(struct cursor *cursor, msgpack_zone *zone, const struct export_sink *sink)
{
    const char *start = cursor->at;
    struct proto_export export;
    struct proto_error error;
    msgpack_object value;
    size_t used;
    int result = read_json(start, (size_t)(cursor->end - start), zone, &value, &used, &error);

    if (result == 0) {
        result = read_export(&value, zone, &export, &error);
        cursor->at += used;
    } else {
        name_lines(cursor, used, &error);
        skip_damage(cursor);
    }
    if (result < 0)
        sink->reject(sink->context, &error);
    if (result == 0 || name_rejected(start, (size_t)(cursor->at - start), &export))
        sink->take(sink->context, &export, result < 0);
}

static int read_values(const char *text, size_t length, msgpack_zone *zone,
                       const struct export_sink *sink, struct proto_error *error)
{
    struct cursor cursor = {.at = text, .end = text + length, .counted = text, .line = 1};

    if (strspn(text, BLANK) == length)
        return proto_fail(error, PROTO_INVALID, "the file is empty");
    while (find_value(&cursor)) {
        read_value(&cursor, zone, sink);
        msgpack_zone_clear(zone);
    }
    if (cursor.in_array)
        return proto_fail(error, PROTO_INVALID, "not valid JSON: the array is cut short");
    return 0;
}

void export_file_read(const char *path, msgpack_zone *zone, const struct export_sink *sink)
{
    struct proto_buffer bytes = {.limit = EXPORT_FILE_LIMIT};
    struct proto_error error;
    size_t length = 0;
    SCOPED_FREE char *text = NULL;

    if (read_bytes(path, &bytes, &error) == 0)
        text = proto_to_utf8(bytes.data, bytes.length, &length, &error);
    proto_buffer_free(&bytes);
    if (!text || read_values(text, length, zone, sink, &error) < 0)
        sink->reject(sink->context, &error);
}
