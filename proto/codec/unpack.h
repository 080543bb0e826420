/*
 * From bytes to msgpack-c's objects. That library's own unpacker can stop at any byte and go on
 * later, which nothing here needs, and which adds a fifth to the time of a request.
 */
#ifndef PROTO_CODEC_UNPACK_H
#define PROTO_CODEC_UNPACK_H

#include "proto/codec/codec.h"

/*
 * Unpacks the value that the bytes start with, and returns its length. It points into `bytes` and
 * the zone. 0 if it is cut short, too deep or not msgpack, or for lack of memory.
 */
size_t proto_unpack_first(const char *bytes, size_t length, msgpack_zone *zone,
                          msgpack_object *object);

#endif
