/* What the readers find: images of GPU code, and the kernels in them. */
#ifndef INSPECT_KERNEL_H
#define INSPECT_KERNEL_H

#include "client/inspect/input/file.h"
#include "client/inspect/names.h"
#include "client/inspect/occd_inspect.h"
#include "proto/device.h"

/* From sm_90 on, linked code counts the driver's 1 KiB of shared memory as its own. */
static inline int64_t inspect_without_reserve(int64_t smem, struct proto_sm sm)
{
    return sm.number >= 90 && smem >= 1024 ? smem - 1024 : smem;
}

/* A figure that its source does not give is PROTO_UNSET. */
struct inspect_figures {
    int64_t regs; /* on AMD with the AGPRs */
    int64_t agprs;
    int64_t sgprs;
    int64_t static_smem; /* without the driver's reserve */
    int64_t smem;        /* dynamic bytes, from Triton or a recording */
    int64_t stack;       /* or scratch: bytes a thread */
    int64_t spills;      /* in the image's spill_unit */
    int64_t sgpr_spills;
    int64_t barriers;
    int64_t max_threads;
    int64_t required_threads;
    int64_t cluster;
    int64_t max_cluster;
    int64_t wave;
};

#define INSPECT_NO_FIGURES                                                                         \
    (struct inspect_figures)                                                                       \
    {                                                                                              \
        PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, \
            PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET,          \
            PROTO_UNSET                                                                            \
    }

bool inspect_plausible(const struct inspect_figures *figures);

#define INSPECT_LARGEST_CLUSTER 16
#define INSPECT_SETMAXNREG_UNIT 8
#define INSPECT_SETMAXNREG_UNITS 32 /* in the largest count */

/* How a recording shows a kernel to have run. What it does not show is PROTO_UNSET. */
struct inspect_launch {
    int64_t threads, blocks;
    int64_t cluster;  /* that the launch sets: 1 for none */
    int64_t carveout; /* percent */
    int64_t sms;      /* of the part of the GPU that it had, or 0 if only that much is known */
    int64_t regs_max; /* where the figure may be too low */
    /* How far shared memory may be from its figure, which is rounded: 0 where it is exact. */
    int64_t smem_below, smem_above, static_below, static_above;
};

#define INSPECT_NO_LAUNCH                                                                          \
    (struct inspect_launch){PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET, PROTO_UNSET,       \
                            PROTO_UNSET, 0,           0,           0,           0}

struct inspect_kernel {
    const struct inspect_name *name;
    const struct inspect_image *image;
    struct inspect_figures figures;
    struct inspect_launch launch; /* only if it is `recorded` */
    int64_t setmaxnreg;           /* a bit for each count that it asks for: 1 << count / 8 */
    enum occd_waits waits;
    enum occd_waits_for waits_for; /* a grid sync implies OCCD_WAITS_FOR_GRID, even if unset here */
    bool recorded;
    bool cu_mode;
    bool tensor_memory;
    bool cooperative;
    bool dynamic_stack;
    bool dynamic_smem;     /* declared, with a size that only the launch knows */
    bool needs_cluster;    /* likewise */
    bool no_dynamic_smem;  /* a linked cubin shows that its module declares none */
    bool padded;           /* the descriptor asks for more registers than the metadata */
    bool partly_shown;     /* of merged copies, one omits a figure that another gives */
    bool smem_is_total;    /* any part of `smem` may be static */
    bool clustered;        /* it has the cluster attribute, even if of one block */
    bool uses_clusters;    /* its code has a cluster's barrier */
    bool needs_pair;       /* its tensor memory instructions span two blocks of a cluster */
    bool launches_kernels; /* by dynamic parallelism */
    bool finished; /* a recording shows this very code to have ended, with the recorded block */
    bool needs_rare_mode; /* for its processor, its module has only code for xnack+ or sramecc- */
    bool from_row;        /* of a listing, which does not hold all that the build showed */
};

static inline enum occd_waits_for inspect_waits_for(const struct inspect_kernel *kernel)
{
    if (kernel->waits == OCCD_WAITS_GRID_SYNC)
        return OCCD_WAITS_FOR_GRID;
    return kernel->waits ? kernel->waits_for : OCCD_WAITS_FOR_UNKNOWN;
}

#define INSPECT_BITCODE_MAGIC "BC\xc0\xde"

enum inspect_form {
    INSPECT_CUBIN = 1,
    INSPECT_CODE_OBJECT,
    INSPECT_ASSEMBLY,
    INSPECT_PTXAS_LOG,
    INSPECT_LINKED_LOG, /* of nvlink or cuobjdump */
    INSPECT_REMARKS,
    /* These stand for the code that a profiler saw run. */
    INSPECT_NVIDIA_RECORDING,
    INSPECT_AMD_RECORDING,
    /* Registers are not yet allocated in these two. */
    INSPECT_PTX,
    INSPECT_OPAQUE_IR, /* LTO-IR, bitcode and the like: not even names can be read */
};

enum inspect_linkage {
    INSPECT_AS_STATED,   /* by the image's own header */
    INSPECT_LOADABLE,    /* handed to the driver as it is, or as nvlink's lines give it */
    INSPECT_PRELINK,     /* the device link is still to come, and may raise every figure */
    INSPECT_UNCONFIRMED, /* text without nvlink's lines: it cannot show whether a link follows */
};

/* The code of one module for one target. In a log, each entry is an image. */
struct inspect_image {
    const char *origin; /* a path, or archive(member) */
    size_t file;        /* position among the collection's files */
    size_t group;       /* the driver loads one image of a group */
    enum inspect_form form;
    enum inspect_linkage linkage;
    char target[PROTO_TARGET_SIZE]; /* sm_90a, gfx90a:xnack-; blank where a log names none */

    /* The image is this range of the unpacked bytes. */
    struct inspect_packed packed;
    size_t offset, size;

    bool wanted;
    bool decoded;
    bool code_unread;   /* some kernel was not searched for waits, and it can be decoded again */
    bool launched_read; /* the kernels that a recording names were searched */
    struct inspect_kernel *kernels; /* those that match the collection's pattern */
    size_t kernel_count;
};

enum proto_vendor inspect_vendor(const struct inspect_image *image);

static inline bool inspect_is_intermediate(const struct inspect_image *image)
{
    return image->form >= INSPECT_PTX;
}

static inline bool inspect_is_recording(const struct inspect_image *image)
{
    return image->form == INSPECT_NVIDIA_RECORDING || image->form == INSPECT_AMD_RECORDING;
}

/* In a log, an unset bound or cluster size and a false flag mean "not shown", and not "none". */
static inline bool inspect_is_log(const struct inspect_image *image)
{
    return image->form == INSPECT_PTXAS_LOG || image->form == INSPECT_LINKED_LOG ||
           image->form == INSPECT_REMARKS;
}

/* What `spills` counts: "bytes", "instructions" or "registers". */
const char *inspect_spill_unit(const struct inspect_image *image);

/* The figures on an architecture. They depend on it only where a log names no target. */
struct inspect_figures inspect_figures_on(const struct inspect_kernel *kernel, const char *arch);

/*
 * Each figure and flag of a struct inspect_kernel, for code that treats them all: merging copies,
 * saving a kernel, and telling shapes apart. Beside each is its rule in kernel.c.
 */

/* clang-format off */
#define INSPECT_KERNEL_MEMBERS(MEMBER)                                                             \
    MEMBER(figures.regs, NEED)                                                                     \
    MEMBER(figures.agprs, MOST)                                                                    \
    MEMBER(figures.sgprs, NEED)                                                                    \
    MEMBER(figures.static_smem, NEED)                                                              \
    MEMBER(figures.smem, NEED)                                                                     \
    MEMBER(figures.stack, MOST)                                                                    \
    MEMBER(figures.spills, OWN)                                                                    \
    MEMBER(figures.sgpr_spills, OWN)                                                               \
    MEMBER(figures.barriers, NEED)                                                                 \
    MEMBER(figures.max_threads, BLOCK_BOUND)                                                       \
    MEMBER(figures.required_threads, BLOCK)                                                        \
    MEMBER(figures.cluster, CLUSTER)                                                               \
    MEMBER(figures.max_cluster, BOUND)                                                             \
    MEMBER(figures.wave, MODE)                                                                     \
    MEMBER(launch.threads, OWN)                                                                    \
    MEMBER(launch.blocks, OWN)                                                                     \
    MEMBER(launch.cluster, OWN)                                                                    \
    MEMBER(launch.carveout, OWN)                                                                   \
    MEMBER(launch.sms, OWN)                                                                        \
    MEMBER(launch.regs_max, OWN)                                                                   \
    MEMBER(launch.smem_below, OWN)                                                                 \
    MEMBER(launch.smem_above, OWN)                                                                 \
    MEMBER(launch.static_below, OWN)                                                               \
    MEMBER(launch.static_above, OWN)                                                               \
    MEMBER(recorded, OWN)                                                                          \
    MEMBER(setmaxnreg, SHOWN_MODE)                                                                 \
    MEMBER(waits, WAIT)                                                                            \
    MEMBER(waits_for, MOST)                                                                        \
    MEMBER(cu_mode, MODE)                                                                          \
    MEMBER(tensor_memory, NEED)                                                                    \
    MEMBER(cooperative, MOST)                                                                      \
    MEMBER(dynamic_stack, MOST)                                                                    \
    MEMBER(dynamic_smem, MOST)                                                                     \
    MEMBER(needs_cluster, MOST)                                                                    \
    MEMBER(no_dynamic_smem, BOUND)                                                                 \
    MEMBER(padded, MOST)                                                                           \
    MEMBER(partly_shown, MOST)                                                                     \
    MEMBER(smem_is_total, MOST)                                                                    \
    MEMBER(clustered, NEED)                                                                        \
    MEMBER(uses_clusters, MOST)                                                                    \
    MEMBER(needs_pair, NEED)                                                                       \
    MEMBER(launches_kernels, MOST)                                                                 \
    MEMBER(finished, BOUND)                                                                        \
    MEMBER(needs_rare_mode, BOUND)                                                                 \
    MEMBER(from_row, MOST)
/* clang-format on */

/* The driver may load any copy of a kernel, so the copies are merged to the strictest. */

/* Whether `one` needs at least as much of everything that limits residency. */
bool inspect_covers(const struct inspect_kernel *one, const struct inspect_kernel *other);

bool inspect_same_resources(const struct inspect_kernel *one, const struct inspect_kernel *other);

/* Whether they have the same modes, and require the same block. */
bool inspect_same_launch(const struct inspect_kernel *one, const struct inspect_kernel *other);

/* Whether the image's figures may still change before they are loaded. */
bool inspect_is_provisional(const struct inspect_image *image);

/* Raises `into` to the needs of another copy, and takes on its doubts. */
void inspect_absorb(struct inspect_kernel *into, const struct inspect_kernel *copy);

/* target.c */

/* The target that a cubin's ELF header names. */
struct proto_sm inspect_cubin_sm(struct inspect_bytes header);

/* Names the target of an AMD code object from its ELF header. Blank for an unknown processor. */
void inspect_name_gfx(char target[PROTO_TARGET_SIZE], unsigned abi_version, uint32_t flags);

/* Takes the target from the end of a triple or of a bundle's id. Blank if it has none. */
void inspect_target_of_id(char target[PROTO_TARGET_SIZE], struct inspect_bytes id);

/* 0 if the device cannot load the image. Of a group, the driver takes the highest. */
int inspect_rank(const struct inspect_image *image, const struct proto_device *device);

/* Whether the target is the one named: exactly, or but for a suffix or features left out. */
bool inspect_target_is(const char *target, const char *name);

#endif
