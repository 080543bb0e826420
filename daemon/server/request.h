/* What a method is given, and how it answers. */
#ifndef SERVER_REQUEST_H
#define SERVER_REQUEST_H

#include <sys/queue.h>
#include <sys/types.h>

#include "proto/codec/rpc.h"

/* From an embedded member, such as a call, back to its owner. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

struct connection;

/* Valid only while the method runs. */
struct request {
    void *context; /* the server's */
    struct connection *connection;
    uid_t uid;
    bool admin;
    struct proto_rpc rpc;
    msgpack_zone *zone;
    struct proto_buffer *reply; /* the envelope is written; the method appends the result */
    struct proto_error error;
    uint64_t slice_ends_at;
};

enum request_outcome {
    REQUEST_FAILED = -1, /* with `error` set; what was appended is dropped */
    REQUEST_DONE,
    REQUEST_WAIT,       /* try again after server_wake(); later requests wait behind it */
    REQUEST_DEFERRED,   /* a call will answer; later requests go ahead */
    REQUEST_UNFINISHED, /* run it again next turn, with what was appended kept */
};

/*
 * A method whose work has no small bound does it in slices. It asks this before each piece, and
 * returns REQUEST_UNFINISHED once it is true. The first call starts the slice.
 */
bool request_is_slice_over(struct request *request);

/* What an earlier slice of this request got from request_begin_progress(), or NULL. */
void *request_progress(const struct request *request);

/*
 * Zeroed memory that lasts through the request's slices, or NULL with the error set. `release`, if
 * given, is called with it when the request ends in any way, or must start anew.
 */
void *request_begin_progress(struct request *request, size_t size, void (*release)(void *));

/* A request that is answered later. Its owner embeds it. All zeros is a call that nobody awaits. */
struct call {
    LIST_ENTRY(call) link;
    struct connection *connection; /* NULL once answered, or when the client has gone */
    uint32_t id;
    /* If set, the client's leaving or ending its input calls this, with the call already over. */
    void (*on_abandon)(struct call *call);
};

void call_begin(struct call *call, const struct request *request,
                void (*on_abandon)(struct call *));

/* These do nothing for a call that is over. The first two end it. */
void call_reply(struct call *call, const struct proto_message *message, const void *result);
void call_fail(struct call *call, const struct proto_error *error);
void call_notify(struct call *call, const char *method, const struct proto_message *message,
                 const void *value);

#endif
