#include <stdlib.h>
#include <yajl/yajl_parse.h>

#include "client/inspect/input/json.h"
#include "client/inspect/input/text.h"

json_t *inspect_parse_json(struct inspect_bytes bytes, struct proto_error *error)
{
    SCOPED_FREE char *text = inspect_clean_input(bytes, error);
    json_error_t problem;

    if (!text)
        return NULL;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    error->code = PROTO_OK;
    if (!root)
        proto_fail(error, PROTO_INVALID, "line %d: bad JSON: %s", problem.line, problem.text);
    return root;
}

void inspect_release_json(void *root)
{
    json_decref(root);
}

int64_t inspect_json_count(const json_t *object, const char *key, struct proto_error *error)
{
    const json_t *value = json_object_get(object, key);
    double number = json_is_number(value) ? json_number_value(value) : -1;

    if (number >= 0 && number <= INT32_MAX && number == (double)(int64_t)number)
        return (int64_t)number;
    if (value && !json_is_null(value))
        PROTO_FAIL_FIRST(error, PROTO_INVALID, "\"%s\" must be a whole number, without quotes",
                         key);
    return PROTO_UNSET;
}

const char *inspect_json_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

enum occd_waits inspect_json_waits(const json_t *object)
{
    enum occd_waits waits = OCCD_WAITS_GRID_SYNC;

    while (waits && strcmp(inspect_json_text(object, "waits"), occd_waits_name(waits)) != 0)
        waits--;
    return waits;
}

enum occd_waits_for inspect_json_waits_for(const json_t *object)
{
    return strcmp(inspect_json_text(object, "waits_for"), "grid") == 0 ? OCCD_WAITS_FOR_GRID
                                                                       : OCCD_WAITS_FOR_UNKNOWN;
}

struct inspect_figures inspect_json_figures(const json_t *object, struct proto_error *error)
{
    struct inspect_figures figures = INSPECT_NO_FIGURES;

    figures.regs = inspect_json_count(object, "regs", error);
    figures.agprs = inspect_json_count(object, "agprs", error);
    figures.sgprs = inspect_json_count(object, "sgprs", error);
    figures.static_smem = inspect_json_count(object, "static_smem", error);
    figures.smem = inspect_json_count(object, "smem", error);
    figures.stack = inspect_json_count(object, "stack", error);
    figures.barriers = inspect_json_count(object, "barriers", error);
    figures.max_threads = inspect_json_count(object, "max_threads", error);
    figures.required_threads = inspect_json_count(object, "required_threads", error);
    figures.cluster = inspect_json_count(object, "cluster", error);
    figures.wave = inspect_json_count(object, "wave", error);
    return figures;
}

#define CHUNK_SIZE ((size_t)256 << 10)
#define LONGEST_VALUE ((size_t)16 << 20)
#define MOST_DEPTH 1000
#define MOST_NAMED_DEPTH 12
#define BLANKS " \t\r\n"
#define BOM "\xef\xbb\xbf"

struct walk {
    void *context;
    struct proto_error *error;
    struct {
        const struct inspect_json_node *node, *next;
        size_t index;
    } levels[MOST_NAMED_DEPTH];
    size_t depth;   /* among the reader's places */
    size_t skipped; /* below them */
    bool advanced;  /* a token has ended */
    struct inspect_table_row row;
    uint32_t filled;                                /* a bit for each field of the row */
    struct proto_buffer texts[INSPECT_MOST_FIELDS]; /* which the row's point into */
};

static bool is_utf16(struct inspect_bytes bytes)
{
    return INSPECT_STARTS(bytes, "\xff\xfe") || INSPECT_STARTS(bytes, "\xfe\xff");
}

char *inspect_peek_json(struct inspect_source *source, struct inspect_bytes bytes)
{
    struct inspect_bytes start = inspect_first(bytes, INSPECT_START_SIZE);
    struct proto_error error = {0};
    size_t length;

    /* The first byte spares most files a longer look. */
    if (!bytes.size || !(memchr("{[" BLANKS, bytes.data[0], sizeof "{[" BLANKS - 1) ||
                         INSPECT_STARTS(bytes, BOM) || is_utf16(bytes)))
        return strdup("");
    inspect_fetch(source, start);
    /* Damage is for the reader to report. */
    char *text = proto_to_utf8(start.data, start.size & ~(size_t)is_utf16(bytes), &length, &error);
    if (!text)
        return error.code != PROTO_NO_MEMORY ? strdup("") : NULL;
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

    if (!node || node->children)
        return true;
    size_t axis = node->key_length ? 0 : walk->levels[walk->depth].index++;
    int field = node->field + (axis < 3 ? (int)axis : 0);
    struct proto_buffer *kept = &walk->texts[field];

    walk->filled |= 1u << field;
    walk->row.numbers[field] = node->is_text || axis >= 3
                                   ? INSPECT_BAD_NUMBER
                                   : inspect_parse_count((struct inspect_bytes){text, length});
    if (!node->is_text)
        return true;
    kept->length = 0;
    if (proto_buffer_append(kept, text, length) < 0) {
        proto_no_memory(walk->error);
        return false;
    }
    walk->row.texts[field] = (struct inspect_bytes){kept->data, length};
    return true;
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
    inspect_row_taker *take = walk->levels[walk->depth--].node->take;
    if (!take)
        return true;
    take(walk->context, &walk->row);
    inspect_clear_row(&walk->row, walk->filled);
    walk->filled = 0;
    return !walk->error->code;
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

static int parse_stream(struct inspect_stream *stream, struct walk *walk, yajl_handle parser,
                        char *text)
{
    size_t length = 0, offset = 0, stalled = 0;

    for (bool more = true; more;) {
        for (struct inspect_bytes next;
             length < CHUNK_SIZE && (next = inspect_next_piece(stream, CHUNK_SIZE - length)).size;
             length += next.size)
            memcpy(text + length, next.data, next.size);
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
    }
    if (walk->depth || walk->skipped || yajl_complete_parse(parser) != yajl_status_ok)
        return proto_fail(walk->error, PROTO_INVALID,
                          "truncated: the JSON breaks off after %zu bytes", offset);
    return 0;
}

static int parse_bytes(struct inspect_source *source, struct inspect_bytes bytes,
                       const struct inspect_json_node *root, void *context,
                       struct proto_error *error)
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
    struct inspect_stream stream = {.source = source, .bytes = bytes};
    struct walk walk = {.context = context, .error = error, .levels = {{.next = root}}};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &walk);
    char *text = malloc(CHUNK_SIZE);
    int result = parser && text ? 0 : proto_no_memory(error);

    inspect_clear_row(&walk.row, UINT32_MAX);
    /* Names are cleaned where they are kept, and no other text is. */
    if (result == 0 && yajl_config(parser, yajl_dont_validate_strings, 1))
        result = parse_stream(&stream, &walk, parser, text);
    for (int field = 0; field < INSPECT_MOST_FIELDS; field++)
        proto_buffer_free(&walk.texts[field]);
    proto_buffer_free(&stream.buffer);
    free(text);
    if (parser)
        yajl_free(parser);
    return result;
}

bool inspect_json_breaks_off(struct inspect_source *source, struct inspect_bytes bytes,
                             struct proto_error *error)
{
    if (inspect_stream_json(source, bytes, NULL, NULL, error) < 0 &&
        strncmp(error->message, "truncated", strlen("truncated")) != 0)
        error->code = PROTO_OK;
    return error->code != PROTO_OK;
}

int inspect_stream_json(struct inspect_source *source, struct inspect_bytes bytes,
                        const struct inspect_json_node *root, void *context,
                        struct proto_error *error)
{
    if (!is_utf16(bytes))
        return parse_bytes(source, bytes, root, context, error);
    SCOPED_FREE char *text = inspect_read_text(source, &bytes, error);
    return text ? parse_bytes(NULL, inspect_string(text), root, context, error) : -1;
}
