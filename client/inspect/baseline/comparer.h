/* The state of one occd_compare(). Its functions put their failures in `error`. */
#ifndef INSPECT_BASELINE_COMPARER_H
#define INSPECT_BASELINE_COMPARER_H

#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/api/results.h"
#include "client/inspect/baseline/pairing.h"

#define LARGEST_BLOCK 1024

enum side {
    OLD,
    NOW,
};

/* An entry of occ inspect --json. */
struct saved_row {
    const struct occd_kernel *kernel;
    int64_t threads, blocks_per_sm, capacity; /* unset if it was not rated */
    bool smem_was_open;
};

struct comparer {
    occd_client *client;
    struct occd_query launch;
    struct occd_search search;
    unsigned flags;
    const char *baseline;

    msgpack_zone *zone; /* it releases every listing, rating and text at the end */
    struct inspect_names names;
    struct inspect_file contents;    /* of the baseline */
    occd_build *builds[2];           /* by side; the old one is NULL for a baseline in JSON, */
    struct proto_buffer saved;       /* which has these rows instead */
    struct candidates everywhere[2]; /* for every target; listed when first needed */

    /* The GPU whose turn it is. Without the launch's device, each target of either build
     * has one. */
    const char *target;
    const char *device; /* NULL if occd knows no such GPU */

    struct occd_comparison counts;
    size_t recognised; /* kernels that both builds have under one name */
    struct proto_buffer findings;
    struct proto_notes notes;
    struct proto_error error;
};

/* Has the zone release the memory. Fails for NULL. */
static inline void *comparer_own(struct comparer *comparer, void *memory)
{
    if (memory && msgpack_zone_push_finalizer(comparer->zone, free, memory))
        return memory;
    free(memory);
    proto_no_memory(&comparer->error);
    return NULL;
}

/* Takes over the outcome of a public call, and owns its result. */
static inline int comparer_take(struct comparer *comparer, int code, struct occd_failure *failure,
                                void *result)
{
    if (code == OCCD_OK)
        return !result || comparer_own(comparer, result) ? 0 : -1;
    proto_fail(&comparer->error, (enum proto_code)code, "%s",
               failure ? failure->message : "out of memory");
    occd_free(failure);
    return -1;
}

/* sides.c */

int comparer_read_baseline(struct comparer *comparer);

/* Lists the kernels that a GPU of this target would load, or all for NULL. */
int comparer_list(struct comparer *comparer, enum side side, const char *target,
                  struct candidates *candidates);

/* trials.c. A lack of memory for a finding shows only in `error`. */

/* Gives each candidate of both sides its `rating`. */
int comparer_rate(struct comparer *comparer, const struct candidates sides[2]);

/* Adds to an array the block sizes at which a new kernel and its partner are to be compared. */
void comparer_plan(const struct comparer *comparer, const struct candidate *now,
                   struct proto_buffer *trials);

/* Adds a finding for each pair that shows a loss, or may hide one. It releases the array. */
int comparer_try(struct comparer *comparer, struct proto_buffer *trials);

/* `unfinished` counts the new build's modules that offer this GPU only intermediate code. */
void comparer_report_dropped(struct comparer *comparer, const struct candidate *old,
                             size_t unfinished);

#endif
