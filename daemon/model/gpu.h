/* A device with its rules resolved, and a kernel's figures checked against them. */
#ifndef MODEL_GPU_H
#define MODEL_GPU_H

#include "daemon/model/arch.h"
#include "proto/query.h"

struct model_evidence;

#define MODEL_SMS_PER_TPC 2

/* The assumptions about clusters that this device's counts have broken. */
struct model_cluster_faults {
    bool layout;   /* they reach fewer SMs than any grouping by the rules allows */
    bool stacking; /* they do not stack on an SM as plain blocks do */
    bool beside;   /* another kernel's block costs them more than one SM's absence */
};

/* Evidence points into this struct: a copy borrows from it, and a move needs model_learn(). */
struct model_gpu {
    struct proto_device device;
    const struct model_arch *arch; /* never NULL; without rules, its limits are upper bounds */
    bool has_rules;
    bool overrides_rules;      /* one of the device's properties differs from them */
    struct model_sm sm[2][2];  /* by wave64 and CU mode; all alike where there is no choice */
    struct model_sm oversized; /* in the mode of `smem_oversized`, if there is one */

    const struct model_evidence *evidence; /* borrowed */
    size_t evidence_count;
    int unreached_sms;
    struct model_cluster_faults cluster_faults;
};

/* Copies the device. It starts without evidence. */
void model_gpu_init(struct model_gpu *gpu, const struct proto_device *device);

#define MODEL_DEFAULT_CARVEOUT (-1)
#define MODEL_MOST_SGPRS 112

/* What one block needs, with defaults filled in. */
struct model_block {
    const struct model_sm *sm;
    int mode;  /* which of the GPU's `sm` that is */
    int units; /* of `sm` in one of the device's SMs: 2 in CU mode, else 1 */
    int threads;
    int max_threads; /* 0 when the kernel cannot be launched with `threads` at all */
    int regs;
    int sgprs; /* 0 when not given */
    int smem;  /* static and dynamic */
    int barriers;
    int carveout;
    int cluster;         /* 1 for none */
    bool clustered;      /* the launch has the cluster attribute, perhaps with a size of 1 */
    bool in_larger_pool; /* the SM is taken to have `barrier_pool_max` barriers */
    bool tensor_memory;
    bool shares_tensor_memory; /* it takes the least, and gives up its permit to allocate more */
};

/* These fail on a key that only the other vendor has. */
int model_check_vendor(const struct model_gpu *gpu, const struct proto_query *query,
                       struct proto_error *error);
int model_check_build(const struct model_gpu *gpu, const struct proto_build *build,
                      struct proto_error *error);

/* Fails on a figure that is missing, or that means nothing on this device. */
int model_read_kernel(const struct model_gpu *gpu, const struct proto_kernel *kernel,
                      struct model_block *block, struct proto_error *error);

/* The device's name in a message. */
static inline const char *model_name(const struct model_gpu *gpu)
{
    return gpu->device.origin == PROTO_CATALOG ? gpu->device.id : gpu->device.name;
}

#endif
