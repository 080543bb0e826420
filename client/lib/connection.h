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
#include "proto/base/system.h"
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

/*
 * The next of those entries: 0 for an answer, or 1 with `refusal` filled in. What a brief answer
 * lacks is blank.
 */
int exchange_next_answer(occd_client *client, struct proto_items *entries, bool any_brief,
                         struct proto_answer *answer, struct proto_error *refusal);

/* The same for one query, whose refusal is the client's error. */
int exchange_query(occd_client *client, const char *method, const struct proto_query *query,
                   struct proto_answer *answer);

/* These decode a result or a part of one. They fail for NULL, and keep the error. */
int exchange_decode(occd_client *client, const msgpack_object *result,
                    const struct proto_message *message, void *value);
int exchange_decode_list(occd_client *client, const msgpack_object *result,
                         const struct proto_message *message, msgpack_zone *zone,
                         struct proto_list *list);

/* Asks `devices`, and decodes the list into the zone. */
int exchange_devices(occd_client *client, const struct proto_devices_request *request,
                     msgpack_zone *zone, struct proto_list *list);

/* Which of the node's GPUs the caller sees and means, in visible_gpus.c */

#define VISIBLE_ROOM 256

/* The GPUs of one vendor as the caller's runtime would count them, the missing ones too. */
struct visible_gpus {
    size_t count;
    const struct proto_device *devices[VISIBLE_ROOM];
    bool guessed[VISIBLE_ROOM]; /* the runtime may give this position to any GPU that it can open */
    bool shifted[VISIBLE_ROOM]; /* it may give it to a later one, if it lacks a missing GPU too */
    bool by_uuid[VISIBLE_ROOM]; /* a variable names this one, whatever other GPUs there are */
    bool cut_short;             /* a variable has an entry that names no GPU that occd knows */
    const char *variable;       /* the last one that narrowed the list, or NULL */
};

/* Fills in the client's `gpus`, unless they are recent. */
int gpus_fetch(occd_client *client, bool with_measurements);

/* Before the runtime's variables: the vendor's GPUs in client->gpus that the caller may open. */
void visible_openable(const occd_client *client, enum proto_vendor vendor,
                      struct visible_gpus *visible);

/* Whether any of them may be `gpu`, which is in the pool of visible_openable(). */
bool visible_may_include(const struct visible_gpus *visible, const struct visible_gpus *pool,
                         const struct proto_device *gpu);

/* Whether a missing GPU is of the same model as a listed one, as far as its kernel driver tells. */
bool visible_is_same_model(const struct proto_device *missing, const struct proto_device *listed);

/* What is left after every variable. */
void visible_to_runtime(const occd_client *client, enum proto_vendor vendor,
                        struct visible_gpus *visible);

/* The listed GPUs that a query without `device` is about, ordinal 0 first. */
int gpus_of_default(occd_client *client, struct visible_gpus *listed);

struct named_gpu {
    char name[sizeof((struct proto_query *)0)->device]; /* for the wire: an id for an ordinal */
    char doubt[PROTO_REASON_SIZE];                      /* why the caller may mean another GPU */
};

/*
 * Fills the client's `named` with the device of that name, or for NULL with one of each kind that
 * the caller sees. For a question about clusters, cards also differ by their layout of GPCs.
 */
int gpus_resolve(occd_client *client, const char *name, bool clusters);

/* The device of that name, decoded into the zone. NULL is ordinal 0. Returns NULL on failure. */
struct proto_device *gpus_describe(occd_client *client, const char *name, msgpack_zone *zone);

/* Makes the query one about that GPU, with the caller's variables that limit its share of it. */
int gpus_address_query(occd_client *client, const struct named_gpu *gpu, struct proto_query *query);

#endif
