/*
 * The scalar keys of a query. Each row gives the member of the wire's struct, its range, the copy
 * from struct occd_query, the check of its vendor, and the option of occ and of Slurm's list:
 *
 *     KEY(name, type, least, most, vendor, the value's name in the help, the help)
 *
 * COUNT, BYTES and DIMENSIONS are integers, which differ in how people type them. FLAG is a bool,
 * and TEXT, which a kernel cannot have, is up to `most` bytes. The vendor is the only one that has
 * the key, or 0 for both. A key without help is no option of its own: another's value gives it.
 */
#ifndef PROTO_QUERY_KEYS_H
#define PROTO_QUERY_KEYS_H

#include "proto/base/limits.h"
#include "proto/device.h"

#define PROTO_MAX_GRID ((int64_t)1 << 53)

/* clang-format off */

/* What one block needs. An entry of `with`, a probe's shape and a measurement have these too. */
#define PROTO_KERNEL_KEYS(KEY)                                                                     \
    KEY(threads, DIMENSIONS, 1, 1 << 20, 0,                                                        \
        "N", "threads of one block, such as 256 or 16x16")                                         \
    KEY(regs, COUNT, 1, 4096, 0,                                                                   \
        "N", "registers of one thread; on AMD with the AGPRs")                                     \
    KEY(smem, BYTES, 0, INT32_MAX, 0,                                                              \
        "BYTES", "dynamic shared memory, such as 48K")                                             \
    KEY(static_smem, BYTES, 0, INT32_MAX, 0,                                                       \
        "BYTES", "static shared memory")                                                           \
    KEY(vgprs, COUNT, 1, 4096, PROTO_AMD,                                                          \
        "N", "AMD: VGPRs, in place of --regs")                                                     \
    KEY(agprs, COUNT, 0, 4096, PROTO_AMD,                                                          \
        "N", "AMD: AGPRs, beside --vgprs")                                                         \
    KEY(sgprs, COUNT, 1, 128, PROTO_AMD,                                                           \
        "N", "AMD: SGPRs, as .sgpr_count")                                                         \
    KEY(wave, COUNT, 32, 64, PROTO_AMD,                                                            \
        "32|64", "AMD: the wave size (default the architecture's)")                                \
    KEY(barriers, COUNT, 0, 16, PROTO_NVIDIA,                                                      \
        "N", "NVIDIA: named barriers (default 1)")                                                 \
    KEY(carveout, COUNT, 0, 100, PROTO_NVIDIA,                                                     \
        "PERCENT", "NVIDIA: shared memory carve-out (default the largest)")                        \
    KEY(cluster, DIMENSIONS, 1, 16, PROTO_NVIDIA,                                                  \
        "N", "NVIDIA: blocks of one cluster")                                                      \
    KEY(cu_mode, FLAG, 0, 1, PROTO_AMD,                                                            \
        NULL, "AMD: the kernel was built with -mcumode")                                           \
    KEY(tensor_memory, FLAG, 0, 1, PROTO_NVIDIA,                                                   \
        NULL, "NVIDIA: the kernel allocates tensor memory")                                        \
    KEY(clustered, FLAG, 0, 1, PROTO_NVIDIA,                                                       \
        NULL, "NVIDIA: it has the cluster attribute, even if of 1")

/* What else a build shows of a kernel, or leaves open. An entry of `with` has these too. */
#define PROTO_BUILD_KEYS(KEY)                                                                      \
    KEY(regs_max, COUNT, 1, 4096, 0,                                                               \
        "N", "the most registers, if they are not known")                                          \
    KEY(smem_max, BYTES, 0, INT32_MAX, 0,                                                          \
        "BYTES", "the most dynamic shared memory, likewise")                                       \
    KEY(static_smem_max, BYTES, 0, INT32_MAX, 0,                                                   \
        "BYTES", "the most static shared memory, likewise")                                        \
    KEY(barriers_max, COUNT, 0, 16, PROTO_NVIDIA,                                                  \
        "N", "NVIDIA: the most barriers, likewise")                                                \
    KEY(cluster_max, COUNT, 1, 16, PROTO_NVIDIA,                                                   \
        "N", "NVIDIA: the largest cluster, likewise")                                              \
    KEY(tensor_memory_max, COUNT, 0, 1, PROTO_NVIDIA,                                              \
        "0|1", "NVIDIA: 1 if the kernel may use tensor memory")                                    \
    KEY(setmaxnreg_regs, COUNT, 1, 4096, PROTO_NVIDIA,                                             \
        "N", "NVIDIA: the registers that setmaxnreg needs at launch")                              \
    KEY(setmaxnreg_regs_min, COUNT, 1, 4096, PROTO_NVIDIA,                                         \
        "N", "NVIDIA: with fewer at launch, setmaxnreg surely hangs")                              \
    KEY(scratch, BYTES, 0, 1 << 24, PROTO_AMD,                                                     \
        "BYTES", "AMD: scratch memory of one thread")                                              \
    KEY(spills, COUNT, 0, INT32_MAX, 0,                                                            \
        "N", "the spills that the compiler reports")

/* The grid, the caller's share, and what else a client knows of the kernel. */
#define PROTO_LAUNCH_KEYS(KEY)                                                                     \
    KEY(blocks, DIMENSIONS, 1, PROTO_MAX_GRID, 0,                                                  \
        "N", "the grid, such as 264 or 2/sm")                                                      \
    /* In place of blocks: this many for each usable SM. */                                        \
    KEY(grid_per_sm, COUNT, 1, 1 << 20, 0,                                                         \
        NULL, NULL)                                                                                \
    KEY(sms, COUNT, 1, PROTO_MAX_SMS, 0,                                                           \
        "N", "the SMs that are the caller's, as in a green context")                               \
    KEY(sm_margin, COUNT, 0, PROTO_MAX_SMS, 0,                                                     \
        "N", "SMs left to others, such as NCCL")                                                   \
    KEY(mps_percent, COUNT, 1, 100, PROTO_NVIDIA,                                                  \
        "N", "the caller's MPS thread percentage")                                                 \
    KEY(all_resident, FLAG, 0, 1, 0,                                                               \
        NULL, "the --with kernels must fit too, in any launch order")                              \
    /* The block's third dimension. */                                                             \
    KEY(threads_z, COUNT, 1, 1 << 20, 0,                                                           \
        NULL, NULL)                                                                                \
    KEY(max_threads, COUNT, 1, 1 << 20, 0,                                                         \
        "N", "the kernel's launch bounds")                                                         \
    KEY(required_threads, COUNT, 1, 1 << 20, 0,                                                    \
        "N", "the only block size that the kernel allows")                                         \
    KEY(doubt, TEXT, 0, PROTO_REASON_SIZE - 1, 0,                                                  \
        "TEXT", "why the figures may be too low, so that nothing fits")                            \
    KEY(cannot_load, TEXT, 0, PROTO_REASON_SIZE - 1, 0,                                            \
        "TEXT", "why the GPU cannot run the kernel at all")                                        \
    /* The answer has only the verdict and the two capacities. */                                  \
    KEY(brief, FLAG, 0, 1, 0,                                                                      \
        NULL, NULL)

/* clang-format on */

/* The macro `what`_INT, `what`_BOOL or `what`_TEXT, for a key of that type. */
#define PROTO_BY_TYPE(what, type) PROTO_BY_TYPE_##type(what)
#define PROTO_BY_TYPE_COUNT(what) what##_INT
#define PROTO_BY_TYPE_BYTES(what) what##_INT
#define PROTO_BY_TYPE_DIMENSIONS(what) what##_INT
#define PROTO_BY_TYPE_FLAG(what) what##_BOOL
#define PROTO_BY_TYPE_TEXT(what) what##_TEXT

/* A row as a member of a struct. */
#define PROTO_KEY_MEMBER(name, type, least, most, ...)                                             \
    PROTO_BY_TYPE(PROTO_MEMBER, type)(name, most);
#define PROTO_MEMBER_INT(name, most) int64_t name
#define PROTO_MEMBER_BOOL(name, most) bool name
#define PROTO_MEMBER_TEXT(name, most) char name[(most) + 1]

/* A row as a field of the wire. `member` is its path in the struct. */
#define PROTO_KEY_FIELD(tag, member, name, value_type, least, most)                                \
    {.key = #name,                                                                                 \
     .key_length = sizeof #name - 1,                                                               \
     .size = sizeof(((struct tag *)0)->member),                                                    \
     .offset = offsetof(struct tag, member),                                                       \
     .type = PROTO_BY_TYPE(PROTO_TYPE, value_type),                                                \
     .min = (least),                                                                               \
     .max = (most)},

/* The same for a struct with a member `struct proto_kernel kernel`. */
#define PROTO_KERNEL_FIELD(tag, name, type, least, most, ...)                                      \
    PROTO_KEY_FIELD(tag, kernel.name, name, type, least, most)

/* And for one with a member `struct proto_build build`. */
#define PROTO_BUILD_FIELD(tag, name, type, least, most, ...)                                       \
    PROTO_KEY_FIELD(tag, build.name, name, type, least, most)

#endif
