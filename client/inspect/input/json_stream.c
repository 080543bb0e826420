#include "client/inspect/input/json_stream.h"

#include <stdlib.h>
#include <yajl/yajl_parse.h>

#define ZLIB_CONST
#include <zlib.h>

#include "client/inspect/input/text.h"
#include "client/inspect/input/unpack.h"
#include "proto/base/utf8.h"

#define CHUNK_SIZE ((size_t)256 << 10)
#define PACKED_CHUNK_SIZE 32768
#define LONGEST_VALUE ((size_t)16 << 20)
#define MOST_DEPTH 1000
#define MOST_NAMED_DEPTH 12
#define GZIP_WINDOW (16 + MAX_WBITS)
#define BLANKS " \t\r\n"
#define BOM "\xef\xbb\xbf"

/* The document's bytes, a piece at a time. */
struct stream {
    struct inspect_source *source;
    struct inspect_bytes rest;
    struct proto_buffer looked;
    bool packed, member_ended;
    z_stream gzip;
    struct proto_error *error;
};

struct walk {
    const struct inspect_json_reader *reader;
    struct proto_error *error;
    struct {
        const struct inspect_json_node *node, *next;
        size_t index;
    } levels[MOST_NAMED_DEPTH];
    size_t depth;   /* among the reader's places */
    size_t skipped; /* below them */
    bool advanced;  /* a token has ended */
};

static struct inspect_bytes take(struct stream *stream, size_t most)
{
    struct inspect_bytes piece =
        inspect_look(stream->source, inspect_first(stream->rest, most), &stream->looked);

    stream->rest = inspect_after(stream->rest, piece.size ? piece.size : stream->rest.size);
    return piece;
}

static int open_stream(struct stream *stream)
{
    stream->packed = INSPECT_STARTS(stream->rest, INSPECT_GZIP_MAGIC);
    if (stream->packed && inflateInit2(&stream->gzip, GZIP_WINDOW) != Z_OK)
        return proto_no_memory(stream->error);
    return 0;
}

static void close_stream(struct stream *stream)
{
    if (stream->packed)
        inflateEnd(&stream->gzip);
    proto_buffer_free(&stream->looked);
}

static int inflate_some(struct stream *stream)
{
    z_stream *gzip = &stream->gzip;

    while (gzip->avail_out) {
        if (!gzip->avail_in) {
            struct inspect_bytes piece = take(stream, PACKED_CHUNK_SIZE);

            gzip->next_in = (const Bytef *)piece.data;
            gzip->avail_in = (uInt)piece.size;
        }
        if (stream->member_ended && !gzip->avail_in)
            return 0;
        if (stream->member_ended)
            inflateReset(gzip);
        int status = inflate(gzip, Z_NO_FLUSH);

        stream->member_ended = status == Z_STREAM_END;
        if (status == Z_MEM_ERROR)
            return proto_no_memory(stream->error);
        if (status == Z_BUF_ERROR)
            return proto_fail(stream->error, PROTO_INVALID, "truncated: the gzip data never ends");
        if (status != Z_OK && status != Z_STREAM_END)
            return proto_fail(stream->error, PROTO_INVALID, "corrupt gzip data: %s",
                              gzip->msg ? gzip->msg : "it needs a dictionary");
    }
    return 0;
}

/* Adds to `*length`, also when it fails. It stops short of `size` only at the end. */
static int read_stream(struct stream *stream, char *text, size_t *length, size_t size)
{
    if (!stream->packed) {
        struct inspect_bytes piece = take(stream, size - *length);

        if (piece.size)
            memcpy(text + *length, piece.data, piece.size);
        *length += piece.size;
        return 0;
    }
    stream->gzip.next_out = (Bytef *)text + *length;
    stream->gzip.avail_out = (uInt)(size - *length);
    int result = inflate_some(stream);
    *length = size - stream->gzip.avail_out;
    return result;
}

static bool is_utf16(struct inspect_bytes bytes)
{
    return INSPECT_STARTS(bytes, "\xff\xfe") || INSPECT_STARTS(bytes, "\xfe\xff");
}

/* By its first bytes, which spares most files a longer look. */
static bool may_be_json(struct inspect_bytes bytes)
{
    return bytes.size && (memchr("{[" BLANKS, bytes.data[0], sizeof "{[" BLANKS - 1) ||
                          INSPECT_STARTS(bytes, BOM) || is_utf16(bytes) ||
                          INSPECT_STARTS(bytes, INSPECT_GZIP_MAGIC));
}

char *inspect_peek_json(struct inspect_source *source, struct inspect_bytes bytes)
{
    struct proto_error error = {0};
    struct stream stream = {.source = source, .rest = bytes, .error = &error};
    size_t length = 0;

    if (!may_be_json(bytes))
        return strdup("");
    char *head = malloc(CHUNK_SIZE), *text = NULL;
    /* Damage is for the reader to report. */
    if (head && open_stream(&stream) == 0) {
        read_stream(&stream, head, &length, CHUNK_SIZE);
        text = proto_to_utf8(head, length & ~(size_t)is_utf16(bytes), &length, &error);
    }
    close_stream(&stream);
    free(head);
    if (!text)
        return head && error.code != PROTO_NO_MEMORY ? strdup("") : NULL;
    char first = text[strspn(text, BLANKS)];
    if (first != '{' && first != '[')
        text[0] = '\0';
    return text;
}

/* The place of the value that starts now, or NULL. */
static const struct inspect_json_node *begin_value(struct walk *walk)
{
    walk->advanced = true;
    return walk->skipped ? NULL : walk->levels[walk->depth].next;
}

static int on_number(void *context, const char *text, size_t length)
{
    struct walk *walk = context;
    const struct inspect_json_node *node = begin_value(walk);

    return !node || !node->id || node->children ||
           walk->reader->value(walk->reader->context, node->id, walk->levels[walk->depth].index++,
                               (struct inspect_bytes){text, length}) == 0;
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
    return on_number(context, (const char *)text, length);
}

static int on_null(void *context)
{
    begin_value(context);
    return true;
}

static int on_boolean(void *context, int value __attribute__((unused)))
{
    return on_null(context);
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    struct walk *walk = context;

    if (walk->skipped)
        return true;
    const struct inspect_json_node *child = walk->levels[walk->depth].node->children;
    while (child->key &&
           (child->key_length != length || !length || memcmp(child->key, key, length) != 0))
        child++;
    walk->levels[walk->depth].next = child->key ? child : NULL;
    return true;
}

static int on_start(void *context)
{
    struct walk *walk = context;
    const struct inspect_json_node *node = begin_value(walk);

    if (node && node->children) {
        walk->depth++;
        walk->levels[walk->depth].node = node;
        walk->levels[walk->depth].next = node->children->key_length ? NULL : node->children;
        walk->levels[walk->depth].index = 0;
    } else if (++walk->skipped > MOST_DEPTH) {
        proto_fail(walk->error, PROTO_LIMIT, "the JSON is nested deeper than the limit of %d",
                   MOST_DEPTH);
        return false;
    }
    return true;
}

static int on_end(void *context)
{
    struct walk *walk = context;

    if (walk->skipped) {
        walk->skipped--;
        return true;
    }
    int id = walk->levels[walk->depth--].node->id;
    return !id || walk->reader->end(walk->reader->context, id) == 0;
}

/* Kineto divides by an SM count that it may not have, and prints the result as C does. */
static void replace_infinities(char *text, size_t length)
{
    static const char lead[] = " SM\": ";
    char *end = text + length;

    while ((text = memmem(text, (size_t)(end - text), lead, sizeof lead - 1))) {
        text += sizeof lead - 1;
        text += text < end && *text == '-';
        if (end - text >= 3 && (memcmp(text, "inf", 3) == 0 || memcmp(text, "nan", 3) == 0)) {
            text[0] = '0';
            text[1] = text[2] = ' ';
        }
    }
}

static int fail_syntax(yajl_handle parser, size_t offset, struct proto_error *error)
{
    unsigned char *cause = yajl_get_error(parser, 0, NULL, 0);
    const char *text = cause ? (const char *)cause : "";

    proto_fail(error, PROTO_INVALID, "damaged: bad JSON at byte %zu: %.*s",
               offset + yajl_get_bytes_consumed(parser), (int)strcspn(text, "\n"), text);
    yajl_free_error(parser, cause);
    return -1;
}

static int parse_stream(struct stream *stream, struct walk *walk, yajl_handle parser, char *text)
{
    size_t length = 0, offset = 0, stalled = 0;

    for (bool more = true; more;) {
        if (read_stream(stream, text, &length, CHUNK_SIZE) < 0)
            return -1;
        if (offset == 0 && INSPECT_STARTS(((struct inspect_bytes){text, length}), BOM))
            memset(text, ' ', sizeof BOM - 1);
        /* A piece ends between members, so that none is cut for replace_infinities(). */
        const char *comma = (more = length == CHUNK_SIZE) ? memrchr(text, ',', length) : NULL;
        size_t piece = comma ? (size_t)(comma - text) + 1 : length;

        replace_infinities(text, piece);
        walk->advanced = false;
        yajl_status status = yajl_parse(parser, (const unsigned char *)text, piece);
        if (status != yajl_status_ok)
            return status == yajl_status_error ? fail_syntax(parser, offset, walk->error) : -1;
        stalled = walk->advanced ? 0 : stalled + piece;
        if (stalled > LONGEST_VALUE)
            return proto_fail(walk->error, PROTO_LIMIT, "a JSON value is over the limit of 16 MiB");
        memmove(text, text + piece, length -= piece);
        offset += piece;
        inspect_show_progress(stream->source, stream->rest.size);
    }
    if (walk->depth || walk->skipped || yajl_complete_parse(parser) != yajl_status_ok)
        return proto_fail(walk->error, PROTO_INVALID,
                          "truncated: the JSON breaks off after %zu bytes", offset);
    return 0;
}

static int parse_bytes(struct inspect_source *source, struct inspect_bytes bytes,
                       const struct inspect_json_reader *reader, struct proto_error *error)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_start,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_start,
        .yajl_end_array = on_end,
    };
    struct stream stream = {.source = source, .rest = bytes, .error = error};
    struct walk walk = {.reader = reader, .error = error, .levels = {{.next = reader->root}}};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &walk);
    char *text = malloc(CHUNK_SIZE);
    int result = parser && text ? open_stream(&stream) : proto_no_memory(error);

    /* Names are cleaned where they are kept, and no other text is. */
    if (result == 0 && yajl_config(parser, yajl_dont_validate_strings, 1))
        result = parse_stream(&stream, &walk, parser, text);
    close_stream(&stream);
    free(text);
    if (parser)
        yajl_free(parser);
    return result;
}

int inspect_stream_json(struct inspect_source *source, struct inspect_bytes bytes,
                        const struct inspect_json_reader *reader, struct proto_error *error)
{
    if (!is_utf16(bytes))
        return parse_bytes(source, bytes, reader, error);
    if (bytes.size <= INSPECT_MAX_IMAGE)
        inspect_fetch(source, bytes);
    char *text = inspect_clean_input(bytes, error);
    int result = text ? parse_bytes(NULL, inspect_string(text), reader, error) : -1;

    free(text);
    return result;
}
