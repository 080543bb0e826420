/* The allocation rules of each architecture. */
#include "daemon/model/gpu.h"

#define KIB 1024

/* Each list ends with the largest size, then 255. */
static const uint8_t volta[] = {0, 8, 16, 32, 64, 96, 255};
static const uint8_t turing[] = {32, 64, 255};
static const uint8_t to_100k[] = {0, 8, 16, 32, 64, 100, 255};
static const uint8_t to_164k[] = {0, 8, 16, 32, 64, 100, 132, 164, 255};
static const uint8_t to_228k[] = {0, 8, 16, 32, 64, 100, 132, 164, 196, 228, 255};

#define NVIDIA_SM(parts, warps, blocks, pool_kib, unit)                                            \
    .sm.warp_size = 32, .sm.max_threads = 1024, .sm.partitions = parts,                            \
    .sm.reg_file = 65536 / 32 / parts, .sm.reg_unit = 8, .sm.warp_slots = warps,                   \
    .sm.block_slots = blocks, .sm.smem_pool = pool_kib * KIB, .sm.smem_unit = unit

/*
 * cuda_occupancy.h lists a pool of barriers for every chip, and applies it only from sm_90 on.
 * Older cards have hung by it. Where the header has one barrier for each block slot, an sm_86 card
 * and the driver for sm_103 have behaved as if there were two.
 */
#define BARRIERS(least, most) .sm.barrier_pool = least, .sm.barrier_pool_max = most
#define UNCHECKED_BARRIERS(least, most) BARRIERS(least, most), .sm.barriers_unchecked = true

#define PASCAL(parts, pool_kib, block_regs)                                                        \
    NVIDIA_SM(parts, 64, 32, pool_kib, 256), UNCHECKED_BARRIERS(64, 64),                           \
        .sm.max_regs = 255, .sm.regs_per_block = block_regs / 32, .sm.smem_per_block = 48 * KIB

#define VOLTA_ON(warps, blocks, pool_kib, unit, reserved, steps)                                   \
    NVIDIA_SM(4, warps, blocks, pool_kib, unit),                                                   \
        .sm.max_regs = 256, .sm.regs_per_block = 65536 / 32, .sm.smem_reserved = reserved,         \
        .sm.smem_per_block = pool_kib * KIB - reserved, .sm.carveouts = steps

#define AMPERE_ON(warps, blocks, pool_kib)                                                         \
    VOLTA_ON(warps, blocks, pool_kib, 128, KIB, to_##pool_kib##k)

#define CLUSTERS(gpc_count, largest, layers)                                                       \
    .gpcs = gpc_count, .max_cluster = largest, .cluster_layers = layers

#define TENSOR_MEMORY .sm.tensor_memory = true

#define AMD_SM(vgprs, unit)                                                                        \
    .sm.max_threads = 1024, .sm.partitions = 4, .sm.reg_file = vgprs, .sm.reg_unit = unit,         \
    .sm.single_warps_unbound = true

/* gfx906 and gfx908 have 40 wave slots a CU, but the chip keeps only 32 a CU in flight. */
#define GFX9(vgprs, unit, lds_kib, lds_unit)                                                       \
    AMD_SM(vgprs, unit), .sm.warp_size = 64, .sm.warp_slots = 32, .sm.block_slots = 16,            \
                         .sm.max_regs = vgprs, .sm.sgpr_file = 800, .sm.smem_pool = lds_kib * KIB, \
                         .sm.smem_per_block = lds_kib * KIB, .sm.smem_unit = lds_unit

#define RDNA(vgprs, unit)                                                                          \
    AMD_SM(vgprs, unit), .sm.warp_size = 32, .sm.warp_slots = 64, .sm.block_slots = 32,            \
                         .sm.max_regs = 256, .sm.smem_pool = 128 * KIB,                            \
                         .sm.smem_per_block = 64 * KIB, .sm.smem_unit = KIB, .wgp = true

static const struct model_arch architectures[] = {
    {"sm_60", PASCAL(2, 64, 65536)},
    {"sm_61", PASCAL(4, 96, 65536)},
    {"sm_62", PASCAL(4, 64, 32768)},
    {"sm_70", VOLTA_ON(64, 32, 96, 256, 0, volta), UNCHECKED_BARRIERS(64, 64)},
    {"sm_72", VOLTA_ON(64, 32, 96, 256, 0, volta), UNCHECKED_BARRIERS(64, 64)},
    {"sm_75", VOLTA_ON(32, 16, 64, 256, 0, turing), UNCHECKED_BARRIERS(32, 32)},
    {"sm_80", AMPERE_ON(64, 32, 164), UNCHECKED_BARRIERS(64, 64)},
    {"sm_86", AMPERE_ON(48, 16, 100), UNCHECKED_BARRIERS(16, 32)},
    {"sm_87", AMPERE_ON(48, 16, 164), UNCHECKED_BARRIERS(16, 32)},
    {"sm_88", AMPERE_ON(48, 16, 100), UNCHECKED_BARRIERS(16, 32)},
    {"sm_89", AMPERE_ON(48, 24, 100), UNCHECKED_BARRIERS(24, 48)},
    {"sm_90", AMPERE_ON(64, 32, 228), BARRIERS(64, 64), CLUSTERS(8, 16, 8)},
    {"sm_100", AMPERE_ON(64, 32, 228), BARRIERS(64, 64), CLUSTERS(8, 16, 8), TENSOR_MEMORY},
    {"sm_101", AMPERE_ON(48, 24, 228), BARRIERS(24, 24), CLUSTERS(8, 8, 8), TENSOR_MEMORY},
    {"sm_103", AMPERE_ON(64, 32, 228), BARRIERS(32, 64), CLUSTERS(8, 16, 8), TENSOR_MEMORY},
    {"sm_107", AMPERE_ON(32, 16, 228), BARRIERS(16, 16), CLUSTERS(0, 8, 8), TENSOR_MEMORY,
     .sm.smem_oversized = 328 * KIB},
    {"sm_110", AMPERE_ON(48, 24, 228), BARRIERS(24, 24), CLUSTERS(8, 8, 8), TENSOR_MEMORY},
    {"sm_120", AMPERE_ON(48, 24, 100), BARRIERS(24, 24), CLUSTERS(12, 8, 2)},
    {"sm_121", AMPERE_ON(48, 24, 100), BARRIERS(24, 24), CLUSTERS(12, 8, 2)},

    {"gfx906", GFX9(256, 4, 64, 512)},
    {"gfx908", GFX9(256, 4, 64, 512)},
    {"gfx90a", GFX9(512, 8, 64, 512), .cooperative_spare = true},
    {"gfx942", GFX9(512, 8, 64, 512), .most_xcds = 8},
    {"gfx950", GFX9(512, 8, 160, 1280), .most_xcds = 8},
    {"gfx1030", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1031", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1032", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1033", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1034", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1035", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1036", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1100", RDNA(1536, 24), .halved_by_old_hip = true},
    {"gfx1101", RDNA(1536, 24), .halved_by_old_hip = true},
    {"gfx1102", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1103", RDNA(1024, 16), .halved_by_old_hip = true},
    {"gfx1150", RDNA(1024, 16)},
    {"gfx1151", RDNA(1536, 24)},
    {"gfx1152", RDNA(1024, 16)},
    {"gfx1153", RDNA(1024, 16)},
    {"gfx1200", RDNA(1536, 24)},
    {"gfx1201", RDNA(1536, 24)},
};

const struct model_arch *model_find_arch(const char *name)
{
    for (size_t i = 0; i < sizeof architectures / sizeof architectures[0]; i++) {
        if (strcmp(architectures[i].name, name) == 0)
            return &architectures[i];
    }
    return NULL;
}
