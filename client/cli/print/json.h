/* The one JSON writer. It writes as it is called, so a long listing is never held in memory. */
#ifndef CLI_PRINT_JSON_H
#define CLI_PRINT_JSON_H

#include <stdio.h>

#include "proto/codec/codec.h"

/* A document starts as `struct json json = {stdout}`. */
struct json {
    FILE *stream;
    /*
     * Blank text, an unset number, NaN and false are left out of a map, as they are on the wire.
     * While this is set they are written, as null or false.
     */
    bool keeps_blanks;

    int depth;
    uint64_t arrays, one_line; /* a bit for each depth */
    bool has_items;            /* the innermost map or array has */
};

/* A map or an array has a line for each item, unless it or one around it is JSON_ONE_LINE. */
enum {
    JSON_MAP = 0,
    JSON_LIST = 1 << 0,
    JSON_ONE_LINE = 1 << 1,
};

/* In all these calls `key` is NULL outside a map. The last json_end() writes the newline. */
void json_begin(struct json *json, const char *key, unsigned form);
void json_end(struct json *json);

/* A control character or an invalid byte becomes '?'. */
void json_put_text(struct json *json, const char *key, const char *text);
void json_put_number(struct json *json, const char *key, int64_t number);
void json_put_real(struct json *json, const char *key, double real);
void json_put_flag(struct json *json, const char *key, bool flag);

/* These write a message or a list of messages, with the keys that they have on the wire. */
void json_put_message(struct json *json, const char *key, const struct proto_message *message,
                      const void *value);
void json_put_messages(struct json *json, const char *key, const struct proto_message *message,
                       struct proto_list list);

/* Writes a document that is one message. */
void json_write_message(FILE *stream, const struct proto_message *message, const void *value);

#endif
