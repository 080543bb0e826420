/* The allocation rules of each architecture. */
#ifndef MODEL_ARCH_H
#define MODEL_ARCH_H

#include "proto/device.h"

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

#endif
