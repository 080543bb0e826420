/* The GPUs of one vendor as the caller's runtime would count them, the missing ones too. */
#ifndef LIB_VISIBLE_GPUS_H
#define LIB_VISIBLE_GPUS_H

#include "client/lib/connection.h"

#define VISIBLE_ROOM 256

struct visible_gpus {
    size_t count;
    const struct proto_device *devices[VISIBLE_ROOM];
    bool guessed[VISIBLE_ROOM]; /* it may be any of the devices that visible_openable() gives */
    bool shifted[VISIBLE_ROOM]; /* it is a later one if the caller's runtime lacks a missing GPU too
                                 */
    const char *variable;       /* the last one that narrowed them, or NULL */
};

/* Before the runtime's variables: the vendor's GPUs in client->gpus that the caller may open. */
void visible_openable(const occd_client *client, enum proto_vendor vendor,
                      struct visible_gpus *visible);

/* Whether a position among them may mean `other`, which is one of the pool of visible_openable().
 */
bool visible_may_mean(const struct visible_gpus *visible, size_t position,
                      const struct visible_gpus *pool, const struct proto_device *other);

/* Whether a missing GPU is of the same model as a listed one, by all that its kernel driver tells.
 */
bool visible_is_same_model(const struct proto_device *missing, const struct proto_device *listed);

/* What is left after ROCR_VISIBLE_DEVICES, by which HSA_CU_MASK counts too. */
void visible_to_rocr(const occd_client *client, struct visible_gpus *visible);

/* What is left after every variable. */
void visible_to_runtime(const occd_client *client, enum proto_vendor vendor,
                        struct visible_gpus *visible);

#endif
