/* Messages on a stream: where each ends, and the three envelopes of msgpack-RPC. */
#ifndef PROTO_CODEC_RPC_H
#define PROTO_CODEC_RPC_H

#include <stddef.h>
#include <stdint.h>

#include "proto/base/limits.h"
#include "proto/codec/codec.h"

/*
 * The frame guard finds where one msgpack value ends, without allocating.
 *
 * It takes the bytes as they arrive, and refuses a claim as soon as a header makes it. The unpacker
 * is given only messages that have passed here: complete, within the size limit and not too deep.
 */

enum proto_frame_result {
    PROTO_FRAME_COMPLETE,
    PROTO_FRAME_PARTIAL,
    PROTO_FRAME_TOO_LARGE,
    PROTO_FRAME_TOO_DEEP,
    PROTO_FRAME_MALFORMED,
};

/* All zeros is the start of a message. */
struct proto_frame {
    size_t position;
    size_t promised; /* values announced by headers and not yet seen */
    size_t values;   /* announced so far; of the whole message once it is complete */
    unsigned depth;
    size_t closes_at[PROTO_MAX_DEPTH]; /* `promised` once each open container has ended */
};

/*
 * Scans the `available` bytes that have arrived of a message. After PROTO_FRAME_PARTIAL, call it
 * again with the same message and more bytes: it goes on from where it stopped. After
 * PROTO_FRAME_COMPLETE, *length is the message's size and the guard is ready for the next one.
 * After any other result the stream cannot be read further.
 */
enum proto_frame_result proto_frame_scan(struct proto_frame *frame, const char *message,
                                         size_t available, size_t limit, size_t *length);

enum proto_rpc_type {
    PROTO_RPC_REQUEST = 0,      /* [0, id, method, [map]] */
    PROTO_RPC_REPLY = 1,        /* [1, id, nil or [code, message], result] */
    PROTO_RPC_NOTIFICATION = 2, /* [2, method, [map]] */
};

/* Points into the message's bytes and into the zone that it was parsed with. */
struct proto_rpc {
    enum proto_rpc_type type;
    uint32_t id;
    msgpack_object_str method;
    const msgpack_object *failure; /* a reply's error, or NULL */
    const msgpack_object *body;    /* the result or the argument map; NULL for bad params */
};

/* Unpacks one value that has passed the frame guard. It points into `bytes` and the zone. */
int proto_unpack(const char *bytes, size_t length, msgpack_zone *zone, msgpack_object *object,
                 struct proto_error *error);

/* proto_unpack() for a message, with its envelope taken apart. */
int proto_rpc_parse(const char *bytes, size_t length, msgpack_zone *zone, struct proto_rpc *rpc,
                    struct proto_error *error);

/* The items of an array that has passed the frame guard, still packed. */
struct proto_items {
    const char *bytes;
    size_t length, offset, count;
};

/*
 * Whether the message answers request `id` with an array. Unpacked whole, a long one takes several
 * times its size, so `items` gives them to proto_unpack_next() one at a time.
 */
bool proto_rpc_split_reply(const char *bytes, size_t length, uint32_t id, msgpack_zone *zone,
                           struct proto_items *items);
int proto_unpack_next(struct proto_items *items, msgpack_zone *zone, msgpack_object *object,
                      struct proto_error *error);

static inline bool proto_rpc_is(const struct proto_rpc *rpc, const char *method)
{
    return rpc->method.size == strlen(method) &&
           memcmp(rpc->method.ptr, method, rpc->method.size) == 0;
}

/* Turns a reply's failure into an error. Returns -1. */
int proto_rpc_failure(const msgpack_object *failure, struct proto_error *error);

/* These two write an envelope. The caller appends the map or the result. */
void proto_rpc_begin_request(uint32_t id, const char *method, struct proto_buffer *buffer);
void proto_rpc_begin_reply(uint32_t id, struct proto_buffer *buffer);

/* These write a whole message. */
void proto_rpc_error(uint32_t id, const struct proto_error *error, struct proto_buffer *buffer);
void proto_rpc_notify(const char *method, const struct proto_message *message, const void *value,
                      struct proto_buffer *buffer);

#endif
