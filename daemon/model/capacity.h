/*
 * From blocks per SM to the range of co-resident grids: what the model's files share. Every doubt
 * widens the range and adds a note.
 */
#ifndef MODEL_CAPACITY_H
#define MODEL_CAPACITY_H

#include "daemon/model/occupancy.h"

struct model_share {
    int sure;              /* SMs that it certainly has */
    int most;              /* SMs that it may have */
    int total, total_most; /* of the device; they differ where its name covers several */
    int dies; /* blocks are dealt to an AMD chip's in turn, so the smallest sets the capacity */
    bool ungrouped;            /* it is a bare count of SMs, which may lie in any GPCs */
    bool corrects_cooperative; /* HSA_COOP_CU_COUNT is on */
};

/* The device must have an SM count, or the query `sms`. Each restriction adds a note. */
int model_share(const struct model_gpu *gpu, const struct proto_query *query,
                struct model_share *share, struct proto_notes *notes, struct proto_error *error);

/* A kernel on the caller's share of a GPU. All is borrowed. */
struct model_case {
    const struct model_gpu *gpu;
    const struct proto_query *query;
    const struct model_kernel *kernel;
    const struct model_share *share;
    int64_t taken; /* the SMs of that share that other kernels may hold */
};

/* Each block of another kernel may take an SM of its own. */
static inline int64_t model_sms_taken(const struct model_share *share, int64_t blocks)
{
    return divide_up64(blocks, share->dies) * share->dies;
}

/* Sets the case's `taken` from the query's other kernels, then capacity, capacity_max and basis. */
int model_capacity(struct model_case *known, struct proto_answer *answer,
                   struct proto_error *error);

/* Only `capacity`, with `taken` as it stands. */
int64_t model_known_capacity(const struct model_case *known);

#define MODEL_PORTABLE_CLUSTER 8

struct model_clusters {
    int size;
    bool whole_pairs; /* they cannot use one SM of a pair without the other */
    int64_t total;    /* the device's SMs */
    int64_t missing;  /* of those, any that are taken */
    int64_t counted;  /* what a probe found them to reach with none taken, or 0 */
};

/* The SMs that they cover at the least. */
int64_t model_cluster_reach(const struct model_gpu *gpu, struct model_clusters clusters);

/* What they cover on the cards of this model whose groups are published; 0 for any other model. */
int model_published_reach(const struct proto_device *device, int size);

/*
 * An upper bound on the blocks of `ours` that `sms` SMs hold beside `count` blocks of `other`.
 * Both kernels can launch and have the same `sm`. Negative if the other kernel alone is too large.
 */
int64_t model_best_packing(const struct model_block *ours, const struct model_block *other,
                           int64_t count, int64_t sms);

/* Whether one SM holds `blocks` of ours together with one of the other's. */
bool model_can_share(const struct model_block *ours, int blocks, const struct model_block *other);

/* Lowers `capacity` for an unknown cluster size, with a note. */
void model_respect_cluster_max(const struct model_case *known, struct proto_answer *answer);

/* Adds a note for each open figure that lowers `capacity`. The share may be NULL. */
void model_note_unknowns(const struct model_case *known, struct proto_answer *answer);

/*
 * Fills in advice, headroom and tuning. The advice is for `wanted` blocks per SM, or for one more
 * than now if that many cannot be had; it is empty if no change gains a block.
 */
void model_advise(const struct model_gpu *gpu, const struct proto_query *query,
                  const struct model_kernel *kernel, int64_t wanted, struct proto_answer *answer);

/* Lowers `capacity` to the largest grid beside which every kernel of `with` is sure to fit. */
int model_leave_room(const struct model_case *ours, struct proto_answer *answer,
                     struct proto_error *error);

/* Lowers `capacity` to the blocks whose scratch is sure to be found, with a note. */
void model_respect_scratch(const struct model_gpu *gpu, const struct proto_query *query,
                           const struct model_block *block, int sms, struct proto_answer *answer);

/*
 * The most blocks for each of the device's SMs that every release accepts. It can be above what the
 * hardware holds, and is MODEL_NO_LIMIT where no release accepts less than that.
 */
int model_hip_limit(const struct model_gpu *gpu, const struct model_block *block);

/* The same for the releases from 6.3 on. */
int model_recent_hip_limit(const struct model_gpu *gpu, const struct model_block *block);

#endif
