/* Which of the node's GPUs the caller sees and means, and how much of each is its own. */
#ifndef LIB_VISIBLE_GPUS_H
#define LIB_VISIBLE_GPUS_H

#include "client/lib/connection.h"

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

/* Whether that position may mean `other`, which is in the pool of visible_openable(). */
bool visible_may_mean(const struct visible_gpus *visible, size_t position,
                      const struct visible_gpus *pool, const struct proto_device *other);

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

/* Makes the query one about that GPU, with the caller's variables that limit its share of it. */
int gpus_address_query(occd_client *client, const struct named_gpu *gpu, struct proto_query *query);

#endif
