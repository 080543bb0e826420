/* JSON output. Values are built as msgpack, so the wire's tables give the keys. */
#ifndef CLI_PRINT_JSON_H
#define CLI_PRINT_JSON_H

#include <stdio.h>

#include "proto/codec/codec.h"

/* Writes one whole document, with a newline. */
void json_write_message(FILE *stream, const struct proto_message *message, const void *value);

/* The same for one encoded value. Releases the buffer. */
void json_write_packed(FILE *stream, struct proto_buffer *packed);

/* Opens a map of this one key. Its value must follow. */
void json_pack_only_key(const char *key, struct proto_buffer *packed);

/* For an array too long to hold: one item, on one line, with no comma or newline after it. */
void json_write_item(FILE *stream, const msgpack_object *object);

#endif
