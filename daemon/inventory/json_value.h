/* Reads JSON into msgpack's objects, so that the wire's description of a message serves a file. */
#ifndef INVENTORY_JSON_VALUE_H
#define INVENTORY_JSON_VALUE_H

#include "proto/codec/codec.h"

/*
 * Reads the value that `text` starts with. It points into the text and the zone. `*used` is its
 * length, or where it went wrong.
 */
int json_value_read(const char *text, size_t length, msgpack_zone *zone, msgpack_object *value,
                    size_t *used, struct proto_error *error);

#endif
