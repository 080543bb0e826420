/* A node's export, and the `place` method that judges a query on an inventory of them. */
#ifndef PROTO_PLACE_H
#define PROTO_PLACE_H

#include "proto/answer.h"

#define PROTO_EXPORT_FORMAT "occd-inventory"
/* New keys keep this number. A reader refuses a higher one. */
#define PROTO_EXPORT_VERSION 1

#define PROTO_NODE_SIZE 256

/* What `occ export` writes, as JSON. */
struct proto_export {
    char format[32];
    int64_t version;
    char node[PROTO_NODE_SIZE];
    int64_t time, expires;     /* seconds since the epoch */
    struct proto_list devices; /* of struct proto_device, with their measurements */
};
extern const struct proto_message proto_export_message;

/*
 * `place` takes the arguments of `fit`. A kernel that differs by architecture is sent as this
 * instead, one query for each; its `device` is a device's `target`, or else its `arch`.
 */
struct proto_place_by_target {
    struct proto_list by_target; /* of struct proto_query */
};
extern const struct proto_message proto_place_by_target_message;

/* One device of one node. */
struct proto_placement {
    char node[PROTO_NODE_SIZE];
    char device[PROTO_ID_SIZE];
    char pci[24]; /* on AMD, where Kubernetes tells cards apart by nothing else */
    int64_t index;
    int64_t kind; /* its entry in `kinds` */
};
extern const struct proto_message proto_placement_message;

/* What devices that are alike share. */
struct proto_placement_kind {
    char name[128];
    enum proto_vendor vendor;
    char arch[PROTO_ARCH_SIZE];
    char target[PROTO_TARGET_SIZE];
    char partition[32];
    int64_t sms;
    enum proto_verdict verdict;
    int64_t capacity, capacity_max;
    char reason[512]; /* blank where it fits */
};
extern const struct proto_message proto_placement_kind_message;

/* An export that could not be used. */
struct proto_rejection {
    char file[512];
    char reason[PROTO_REASON_SIZE];
    bool lost; /* it has neither expired nor been replaced, so its GPUs went unjudged */
};
extern const struct proto_message proto_rejection_message;

/*
 * The result is a map of five arrays: `fits`, `uncertain` and `does_not_fit` hold placements,
 * `kinds` and `rejected` the other two. They can be long, so each side takes them piecemeal.
 */
struct proto_place_result {
    const msgpack_object *fits, *uncertain, *does_not_fit, *kinds, *rejected;
};
extern const struct proto_message proto_place_result_message;

/*
 * One query on several devices. A device that refuses it, as an NVIDIA GPU does an AMD figure, is
 * one where the grid does not fit. But what every device refuses is bad input, and gets no verdict.
 * Start from all zeros.
 */
struct proto_refusals {
    bool any_verdict;
    struct proto_error last;
};

/*
 * Takes one device's error, or NULL if it answered. If that is a refusal, it makes `answer` a blank
 * one that does not fit. Any other error is the caller's to deal with.
 */
bool proto_is_refused(struct proto_refusals *refusals, const struct proto_error *error,
                      struct proto_answer *answer);

/* If every device has refused the query, `last` is the error to report. */
bool proto_all_refused(const struct proto_refusals *refusals);

#endif
