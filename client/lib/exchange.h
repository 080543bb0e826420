/* One request and its reply. A failure leaves its cause in the client's `error`. */
#ifndef LIB_EXCHANGE_H
#define LIB_EXCHANGE_H

#include "client/lib/connection.h"
#include "proto/answer.h"
#include "proto/codec/rpc.h"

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
