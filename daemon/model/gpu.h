/* A device with its rules resolved, and a kernel's figures checked against them. */
#ifndef MODEL_GPU_H
#define MODEL_GPU_H

#include "proto/query.h"

/* The unit that a block is confined to: an SM, a CU or a WGP. */
struct model_sm {
    int warp_size;
    int warp_slots;
    int block_slots;
    int max_threads; /* of one block */

    int partitions;     /* sub-partitions or SIMDs; a warp's registers lie in one of them */
    int reg_file;       /* registers per lane in one partition */
    int reg_unit;       /* a thread's registers are rounded up to this */
    int max_regs;       /* of one thread */
    int regs_per_block; /* per lane, against warps rounded up to four; 0 for no such check */
    int sgpr_file;      /* per partition; 0 where SGPRs never limit */

    int smem_pool;
    int smem_unit;
    int smem_reserved; /* added to each block by the driver */
    int smem_per_block;
    int smem_oversized;       /* the pool in a mode that a launch must ask for; 0 without one */
    const uint8_t *carveouts; /* the pool's possible sizes in KiB, ascending; NULL if fixed */

    /* An SM's named barriers: one of these two counts. Both are 0 where barriers never limit. */
    int barrier_pool, barrier_pool_max;
    bool barriers_unchecked;   /* the driver's occupancy call and cooperative launch ignore them */
    bool tensor_memory;        /* the driver counts on one block an SM of a kernel that uses it */
    bool single_warps_unbound; /* blocks of one warp take no block slot */
};

struct model_arch {
    const char *name;
    struct model_sm sm; /* from gfx10 on: a WGP running wave32 */
    /* NVIDIA */
    int gpcs;           /* the most on any such chip; 0 if that is not published */
    int max_cluster;    /* the largest cluster known to launch; 0 without clusters */
    int cluster_layers; /* the most blocks of clusters that the driver counts on in one SM */
    /* AMD */
    int most_xcds;          /* 0 for a chip of one die */
    bool wgp;               /* has wave32 and CU mode */
    bool cooperative_spare; /* cannot be relied on to use every CU in a cooperative launch */
    bool halved_by_old_hip; /* HIP 5.7 to 6.1 run on it, and accept one CU's blocks for a WGP */
};

/* NULL for an architecture without rules. It never gets a neighbour's. */
const struct model_arch *model_find_arch(const char *name);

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
    const char *lost_counts; /* why a shortfall may be missing from the evidence; or NULL */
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
