/*
 * A client's connection, and the requests that it exchanges with the daemon. A failure leaves its
 * cause in the client's `error`. This header is not installed: only the library and occ use it.
 */
#ifndef LIB_CONNECTION_H
#define LIB_CONNECTION_H

#include <sys/types.h>
#include <sys/un.h>

#include "client/lib/occd.h"
#include "proto/answer.h"
#include "proto/codec/rpc.h"
#include "proto/probe.h"

/* The node's GPUs as they were last fetched, for turning ordinals into ids. */
struct client_gpus {
    msgpack_zone *zone;
    struct proto_list list; /* of struct proto_device, by index; the missing ones too */
    bool *openable;         /* for each GPU, whether the caller may open it */
    /* By vendor: the file of a GPU that the caller may open and the daemon may not, or a blank. */
    char withheld[PROTO_VENDOR_COUNT + 1][sizeof((struct proto_device *)0)->device_file];
    bool with_measurements;
    int64_t good_until;
};

/* As occd_set_fallback() describes them. */
struct client_fallback {
    int (*start)(void *context, int *fd, char *message, size_t size); /* NULL for no fallback */
    void (*ended)(void *context, int timed_out);
    void (*release)(void *context);
    void *context;
    bool in_use; /* the present connection came from `start` */
};

struct occd_client {
    struct sockaddr_un address; /* a blank path if attached, or if the path was too long */
    bool attached;
    int fd;
    pid_t owner; /* the process that `fd` was opened in */
    ino_t inode; /* of `fd` */
    struct client_fallback fallback;

    int timeout_ms;
    int64_t deadline; /* of the present call */
    const char *const *environment;
    void (*on_progress)(void *context, const struct proto_progress *progress);
    void *progress_context;
    int (*waiting)(void *context, int64_t milliseconds);
    void *waiting_context;
    bool marks_keys;

    uint32_t id;
    struct proto_buffer request, input;
    msgpack_zone *zone; /* holds the last reply, and what is decoded from it */
    struct client_gpus gpus;
    struct proto_buffer named; /* of struct named_gpu: what gpus_resolve() last found */
    struct proto_error error;  /* its code may be any enum occd_error */
};

/* proto_fail() with the library's own codes. */
#define CLIENT_FAIL(client, code, ...)                                                             \
    proto_fail(&(client)->error, (enum proto_code)(code), __VA_ARGS__)

/* A variable of the environment that the client reads, or NULL. */
const char *connection_variable(const occd_client *client, const char *name);

/* Milliseconds on a clock that never goes back. */
int64_t connection_now(void);

/* Starts the deadline that all exchanges share until it is started again. */
void connection_start_deadline(occd_client *client);

/* Connects unless it is connected. */
int connection_open(occd_client *client);

/* Returns the result, valid until the next exchange, or NULL. */
const msgpack_object *exchange_call(occd_client *client, const char *method,
                                    const struct proto_message *message, const void *arguments);

/* Sends `count` encoded queries, and gets as many entries. `device` is their default. */
int exchange_call_batch(occd_client *client, const char *device, const struct proto_buffer *queries,
                        size_t count, struct proto_items *entries);

/* The next of those entries, which is valid until the next call. */
int exchange_next_entry(occd_client *client, struct proto_items *entries, msgpack_object *entry);

/* These decode a result or a part of one. They fail for NULL, and keep the error. */
int exchange_decode(occd_client *client, const msgpack_object *result,
                    const struct proto_message *message, void *value);
int exchange_decode_list(occd_client *client, const msgpack_object *result,
                         const struct proto_message *message, msgpack_zone *zone,
                         struct proto_list *list);

/* What a brief answer lacks is blank. */
int exchange_decode_answer(occd_client *client, const msgpack_object *result, bool brief,
                           struct proto_answer *answer);

/* An entry of a batch's result: 0 for an answer, or 1 with `refusal` filled in. */
int exchange_decode_entry(occd_client *client, const msgpack_object *entry,
                          struct proto_answer *answer, struct proto_error *refusal);

#endif
