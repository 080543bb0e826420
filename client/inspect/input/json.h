/* JSON: small documents through jansson, and those of any size as a stream through yajl. */
#ifndef INSPECT_INPUT_JSON_H
#define INSPECT_INPUT_JSON_H

#include <jansson.h>

#include "client/inspect/input/table.h"
#include "client/inspect/kernel.h"

/*
 * Takes text as inspect_clean_input() does. The caller releases it. It clears the error, for the
 * calls below that keep their first failure there, or returns NULL with the error set.
 */
json_t *inspect_parse_json(struct inspect_bytes bytes, struct proto_error *error);

/* json_decref(), for call_defer(). */
void inspect_release_json(void *root);

/* A member that counts something. PROTO_UNSET if it is missing or null. */
int64_t inspect_json_count(const json_t *object, const char *key, struct proto_error *error);

/* A member that is a string. Blank for any other. */
const char *inspect_json_text(const json_t *object, const char *key);

/* Read "waits" and "waits_for". A value that a later release names is unknown to this one. */
enum occd_waits inspect_json_waits(const json_t *object);
enum occd_waits_for inspect_json_waits_for(const json_t *object);

/* Reads the figures under the keys of `occ inspect --json`, and leaves the others unset. */
struct inspect_figures inspect_json_figures(const json_t *object, struct proto_error *error);

/* A place in a streamed document. The values at the places that a reader names fill a row. */
struct inspect_json_node {
    const char *key; /* blank for each element of an array */
    size_t key_length;
    const struct inspect_json_node *children; /* NULL for a value; they end with a NULL key */
    inspect_row_taker *take;                  /* or NULL. It gets the row at this place's end */
    int field;    /* of a value. The three axes of an array have it and the next two */
    bool is_text; /* and otherwise a count */
};

/* clang-format off */
#define INSPECT_JSON_COUNT(key, field) {key, sizeof key - 1, NULL, NULL, field, false}
#define INSPECT_JSON_TEXT(key, field) {key, sizeof key - 1, NULL, NULL, field, true}
#define INSPECT_JSON_RECORD(key, take, children) {key, sizeof key - 1, children, take, 0, false}
#define INSPECT_JSON_NODES(...) ((const struct inspect_json_node[]){__VA_ARGS__, {0}})
#define INSPECT_JSON_NODE(key, ...) INSPECT_JSON_RECORD(key, NULL, INSPECT_JSON_NODES(__VA_ARGS__))
/* clang-format on */

/*
 * The start of the document in a new string, which is blank unless it is an object or an array.
 * The caller frees it. NULL without memory.
 */
char *inspect_peek_json(struct inspect_source *source, struct inspect_bytes bytes);

/* Whether the bytes are the start of a document, and no more. It then sets the error. */
bool inspect_json_breaks_off(struct inspect_source *source, struct inspect_bytes bytes,
                             struct proto_error *error);

int inspect_stream_json(struct inspect_source *source, struct inspect_bytes bytes,
                        const struct inspect_json_node *root, void *context,
                        struct proto_error *error);

#endif
