/* The question: a kernel, its launch, a device and the caller's share of it. */
#ifndef PROTO_QUERY_H
#define PROTO_QUERY_H

#include "proto/query_keys.h"

/* Its keys stand directly in each message that embeds it. */
struct proto_kernel {
    PROTO_KERNEL_KEYS(PROTO_KEY_MEMBER)
};

/* Likewise. */
struct proto_build {
    PROTO_BUILD_KEYS(PROTO_KEY_MEMBER)
};

bool proto_same_kernel(const struct proto_kernel *one, const struct proto_kernel *other);

/* The first key that is given and that only this vendor has, or with 0, that both have. Or NULL. */
const char *proto_kernel_key_of(const struct proto_kernel *keys, enum proto_vendor vendor);
const char *proto_build_key_of(const struct proto_build *keys, enum proto_vendor vendor);

/* A kernel with a grid: an entry of `with`. */
struct proto_shape {
    struct proto_kernel kernel;
    struct proto_build build;
    int64_t blocks;
};
extern const struct proto_message proto_shape_message;

enum proto_launch {
    PROTO_PERSISTENT = 1,
    PROTO_COOPERATIVE,
    PROTO_INDEPENDENT,
};
extern const char *const proto_launch_names[];

enum proto_axis {
    PROTO_OVER_REGS = 1,
    PROTO_OVER_THREADS,
    PROTO_OVER_SMEM,
};
extern const char *const proto_axis_names[];

/* The caller's variables, as it has them. They apply to local GPUs of their vendor only. */
struct proto_environment {
    bool present;
    char mps_percent[32];       /* CUDA_MPS_ACTIVE_THREAD_PERCENTAGE */
    char mps_sm_partition[128]; /* CUDA_MPS_SM_PARTITION, or its start: only its presence counts */
    bool mps_daemon;            /* one listens in the caller's CUDA_MPS_PIPE_DIRECTORY */
    char roc_cu_mask[160];      /* ROC_GLOBAL_CU_MASK */
    char wgp_mode[8];           /* GPU_ENABLE_WGP_MODE */
    char coop_cu_count[8];      /* HSA_COOP_CU_COUNT */
    char hsa_cu_mask[512];      /* this GPU's part of HSA_CU_MASK, after the colon */
};
extern const struct proto_message proto_environment_message;

/* Arguments of `occupancy`, `limiter`, `fit` and `sweep`. */
struct proto_query {
    char device[128];
    struct proto_kernel kernel;
    struct proto_build build;
    PROTO_LAUNCH_KEYS(PROTO_KEY_MEMBER)
    enum proto_launch launch;
    enum proto_axis over; /* sweep only */
    struct proto_environment environment;
    struct proto_list with; /* of struct proto_shape */
};
extern const struct proto_message proto_query_message;

static inline bool proto_has_grid(const struct proto_query *query)
{
    return proto_given(query->blocks) || proto_given(query->grid_per_sm);
}

/* proto_kernel_key_of() for all of a query's own keys. */
const char *proto_query_key_of(const struct proto_query *keys, enum proto_vendor vendor);

/* Arguments of `batch`. The result is an array of answers, with a failure for each bad shape. */
struct proto_batch {
    const msgpack_object *shapes; /* an array of queries */
    char device[128];             /* for those that name none */
    bool brief;                   /* as if each had that key */
};
extern const struct proto_message proto_batch_message;

#endif
