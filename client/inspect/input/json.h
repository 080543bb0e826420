/* JSON: small documents through jansson, and those of any size as a stream through yajl. */
#ifndef INSPECT_INPUT_JSON_H
#define INSPECT_INPUT_JSON_H

#include <jansson.h>

#include "client/inspect/input/bytes.h"
#include "client/inspect/input/file.h"
#include "client/inspect/kernel.h"
#include "proto/base/error.h"

/* Takes text as inspect_clean_input() does. The caller releases it. NULL with the error set. */
json_t *inspect_parse_json(struct inspect_bytes bytes, struct proto_error *error);

/* A member that counts something. PROTO_UNSET if it is missing or null. */
int inspect_json_count(const json_t *object, const char *key, int64_t *count,
                       struct proto_error *error);

/* Reads the figures under the keys of `occ inspect --json`, and leaves the others unset. */
int inspect_json_figures(const json_t *object, struct inspect_figures *figures,
                         struct proto_error *error);

/* A place in a streamed document. Only the values at places that a reader names reach it. */
struct inspect_json_node {
    const char *key; /* blank for each element of an array */
    size_t key_length;
    int id;                                   /* the reader's; 0 for a place on the way to others */
    const struct inspect_json_node *children; /* or NULL; they end with a NULL key */
};

/* clang-format off */
#define INSPECT_JSON_LEAF(key, id) {key, sizeof key - 1, id, NULL}
#define INSPECT_JSON_NODE(key, id, children) {key, sizeof key - 1, id, children}
#define INSPECT_JSON_NODES(...) ((const struct inspect_json_node[]){__VA_ARGS__, {0}})
/* clang-format on */

/* Its functions return -1 with the error set, to stop. */
struct inspect_json_reader {
    const struct inspect_json_node *root;
    /* A string or the text of a number, which lasts for the call. `index` counts in an array. */
    int (*value)(void *context, int id, size_t index, struct inspect_bytes text);
    /* The end of an object or an array. */
    int (*end)(void *context, int id);
    void *context;
};

/*
 * The start of the document in a new string, which is blank unless it is an object or an array.
 * The caller frees it. NULL without memory.
 */
char *inspect_peek_json(struct inspect_source *source, struct inspect_bytes bytes);

/* Whether the bytes are the start of a document, and no more. It then sets the error. */
bool inspect_json_breaks_off(struct inspect_source *source, struct inspect_bytes bytes,
                             struct proto_error *error);

int inspect_stream_json(struct inspect_source *source, struct inspect_bytes bytes,
                        const struct inspect_json_reader *reader, struct proto_error *error);

#endif
