/*
 * json_writers WRITER: writes the msgpack array on standard input as JSON, row by row, with occ's
 * writer or a packaged one. The seconds that the writing took go to standard error. The packaged
 * ones are spared the check for bad bytes and control characters, which occ would have to add.
 */
#include <jansson.h>
#include <stdlib.h>
#include <time.h>
#include <yajl/yajl_gen.h>

#include "client/cli/command.h"
#include "client/cli/print/print.h"

void *cli_allocated(void *pointer)
{
    if (!pointer)
        abort();
    return pointer;
}

static json_t *to_jansson(const msgpack_object *object)
{
    json_t *value;

    switch (object->type) {
    case MSGPACK_OBJECT_MAP:
        value = json_object();
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            const msgpack_object_kv *member = &object->via.map.ptr[i];

            json_object_setn_new_nocheck(value, member->key.via.str.ptr, member->key.via.str.size,
                                         to_jansson(&member->val));
        }
        return value;
    case MSGPACK_OBJECT_ARRAY:
        value = json_array();
        for (uint32_t i = 0; i < object->via.array.size; i++)
            json_array_append_new(value, to_jansson(&object->via.array.ptr[i]));
        return value;
    case MSGPACK_OBJECT_STR:
        return json_stringn_nocheck(object->via.str.ptr, object->via.str.size);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return json_integer(object->via.i64);
    case MSGPACK_OBJECT_FLOAT64:
        return json_real(object->via.f64);
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(object->via.boolean);
    default:
        return json_null();
    }
}

static int put(const char *bytes, size_t count, void *stream)
{
    return fwrite_unlocked(bytes, 1, count, stream) == count ? 0 : -1;
}

static void write_with_jansson(FILE *stream, const msgpack_object *row)
{
    json_t *value = to_jansson(row);

    json_dump_callback(value, put, stream, 0);
    json_decref(value);
}

static void to_yajl(yajl_gen generator, const msgpack_object *object)
{
    switch (object->type) {
    case MSGPACK_OBJECT_MAP:
        yajl_gen_map_open(generator);
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            const msgpack_object_kv *member = &object->via.map.ptr[i];

            yajl_gen_string(generator, (const unsigned char *)member->key.via.str.ptr,
                            member->key.via.str.size);
            to_yajl(generator, &member->val);
        }
        yajl_gen_map_close(generator);
        break;
    case MSGPACK_OBJECT_ARRAY:
        yajl_gen_array_open(generator);
        for (uint32_t i = 0; i < object->via.array.size; i++)
            to_yajl(generator, &object->via.array.ptr[i]);
        yajl_gen_array_close(generator);
        break;
    case MSGPACK_OBJECT_STR:
        yajl_gen_string(generator, (const unsigned char *)object->via.str.ptr,
                        object->via.str.size);
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        yajl_gen_integer(generator, object->via.i64);
        break;
    case MSGPACK_OBJECT_FLOAT64:
        yajl_gen_double(generator, object->via.f64);
        break;
    case MSGPACK_OBJECT_BOOLEAN:
        yajl_gen_bool(generator, object->via.boolean);
        break;
    default:
        yajl_gen_null(generator);
    }
}

/* One generator and its buffer serve every row. */
static void write_with_yajl(FILE *stream, const msgpack_object *row)
{
    static yajl_gen generator;
    const unsigned char *text;
    size_t length;

    if (!generator)
        generator = cli_allocated(yajl_gen_alloc(NULL));
    to_yajl(generator, row);
    yajl_gen_get_buf(generator, &text, &length);
    fwrite_unlocked(text, 1, length, stream);
    yajl_gen_clear(generator);
    yajl_gen_reset(generator, NULL);
}

static void to_occ(struct json *json, const char *key, const msgpack_object *object)
{
    static char text[1 << 17];

    switch (object->type) {
    case MSGPACK_OBJECT_MAP:
        json_begin(json, key, JSON_MAP | JSON_ONE_LINE);
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            const msgpack_object_kv *member = &object->via.map.ptr[i];
            char name[32] = "";

            memcpy(name, member->key.via.str.ptr, member->key.via.str.size % sizeof name);
            to_occ(json, name, &member->val);
        }
        json_end(json);
        break;
    case MSGPACK_OBJECT_ARRAY:
        json_begin(json, key, JSON_LIST);
        for (uint32_t i = 0; i < object->via.array.size; i++)
            to_occ(json, NULL, &object->via.array.ptr[i]);
        json_end(json);
        break;
    case MSGPACK_OBJECT_STR:
        *(char *)mempcpy(text, object->via.str.ptr, object->via.str.size % sizeof text) = '\0';
        json_put_text(json, key, text);
        break;
    case MSGPACK_OBJECT_FLOAT64:
        json_put_real(json, key, object->via.f64);
        break;
    case MSGPACK_OBJECT_BOOLEAN:
        json_put_flag(json, key, object->via.boolean);
        break;
    default:
        json_put_number(json, key,
                        object->type == MSGPACK_OBJECT_NIL ? PROTO_UNSET : object->via.i64);
    }
}

/* It has written the row's newline too. */
static void write_with_occ(FILE *stream, const msgpack_object *row)
{
    to_occ(&(struct json){.stream = stream, .keeps_blanks = true}, NULL, row);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    struct proto_buffer input = {0};
    msgpack_unpacked rows = {0};
    size_t count;

    while (proto_buffer_reserve(&input, BUFSIZ) &&
           (count = fread(input.data + input.length, 1, BUFSIZ, stdin)) > 0)
        input.length += count;
    if (argc != 2 ||
        msgpack_unpack_next(&rows, input.data, input.length, NULL) != MSGPACK_UNPACK_SUCCESS)
        return 2;
    void (*write_row)(FILE *, const msgpack_object *) =
        strcmp(argv[1], "jansson") == 0 ? write_with_jansson
        : strcmp(argv[1], "yajl") == 0  ? write_with_yajl
                                        : write_with_occ;
    double began = now();

    for (uint32_t i = 0; i < rows.data.via.array.size; i++) {
        write_row(stdout, &rows.data.via.array.ptr[i]);
        if (write_row != write_with_occ)
            putchar('\n');
    }
    fflush(stdout);
    fprintf(stderr, "%f\n", now() - began);
    return 0;
}
