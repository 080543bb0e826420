/*
 * liboccd asks occd whether a GPU grid is resident all at once.
 *
 *     occd_client *client = occd_open(NULL);
 *     struct occd_query query = OCCD_QUERY_INIT;
 *     struct occd_answer *answer;
 *
 *     query.threads = 256;
 *     query.regs = 96;
 *     query.blocks = 264;
 *     if (occd_fit(client, &query, &answer) == OCCD_OK && answer->verdict == OCCD_FITS)
 *         launch();
 *     occd_free(answer);
 *     occd_close(client);
 *
 * The library starts no thread or process, installs no handler, never prints or exits, and loads
 * no GPU library. A client serves one thread at a time. After a fork between calls, parent and
 * child may both go on using it: the child gets a connection of its own.
 *
 * Later versions only append to structs and enums. So a query carries its size, and results are
 * allocated by the library. A program works with the library of its header's version or a later
 * one.
 */
#ifndef OCCD_H
#define OCCD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* A figure that was not given, or is not known. */
#define OCCD_UNSET INT64_MIN

/* What each call returns. occd_error_message() has the details. */
enum occd_error {
    OCCD_OK = 0,
    OCCD_ERROR_INVALID = 1, /* a value is missing, out of range or not for this device */
    OCCD_ERROR_UNKNOWN_METHOD = 2,
    OCCD_ERROR_UNKNOWN_DEVICE = 3,
    OCCD_ERROR_NO_GPU = 4, /* the node has none, or the caller sees none */
    OCCD_ERROR_DENIED = 5,
    OCCD_ERROR_LIMIT = 6, /* of the daemon's connections, buffers or message sizes */
    OCCD_ERROR_BUSY = 7,
    OCCD_ERROR_UNSUPPORTED = 8, /* also where the daemon is too old for the question */
    OCCD_ERROR_FAILED = 9,
    OCCD_ERROR_NO_MEMORY = 10,

    OCCD_ERROR_ABSENT = 100,      /* nothing listens on the socket; known at once */
    OCCD_ERROR_TIMEOUT = 101,     /* the deadline passed */
    OCCD_ERROR_CONNECTION = 102,  /* it broke, or what came is not a reply of occd's */
    OCCD_ERROR_AMBIGUOUS = 103,   /* the ordinal may mean GPUs that differ: name one by its id */
    OCCD_ERROR_INTERRUPTED = 104, /* the callback of occd_set_wait_callback() ended the call */
};

/* The library's version, such as "0.3.0". */
const char *occd_version(void);

/* Releases a result of any call below. Accepts NULL. */
void occd_free(void *result);

/* Clients */

typedef struct occd_client occd_client;

/*
 * A client of the daemon on that socket. NULL means $OCCD_SOCKET, or else /run/occd/occd.sock.
 * It connects when first used, and again after the daemon restarts. Returns NULL only for lack of
 * memory, and a call with a NULL client fails with OCCD_ERROR_NO_MEMORY.
 */
occd_client *occd_open(const char *socket_path);

/*
 * A client on a connected stream socket, such as one end of a pair whose other end is the input
 * and output of `occd --stdio`. On success the client owns the descriptor. It cannot reconnect:
 * after a timeout, a broken connection or a fork, calls fail with OCCD_ERROR_ABSENT.
 */
occd_client *occd_attach(int fd);

/*
 * Gives the client another way to a daemon, for each time that it would fail with
 * OCCD_ERROR_ABSENT. occd_open_or_start() in occd_inspect.h is made of this. Call it once, before
 * the client is used.
 *
 * `start` gives a connected socket and returns OCCD_OK, or writes a message and returns an error.
 * `ended` follows when the client has closed that socket, in a forked child too. `release` is the
 * last call, from occd_close().
 */
void occd_set_fallback(occd_client *client,
                       int (*start)(void *context, int *fd, char *message, size_t size),
                       void (*ended)(void *context, int timed_out), void (*release)(void *context),
                       void *context);

/* Accepts NULL. Results stay valid. */
void occd_close(occd_client *client);

/* One deadline for each call, from connecting to the last byte: 5,000 at first, none if below 0. */
void occd_set_timeout(occd_client *client, int milliseconds);

/*
 * While a call waits for the daemon, it calls `waiting` after each signal and every 100 ms, with
 * the time that it has waited, and afterwards with -1. If that returns anything but 0, the call
 * fails with OCCD_ERROR_INTERRUPTED. The callback must not use the client. NULL removes it.
 */
void occd_set_wait_callback(occd_client *client,
                            int (*waiting)(void *context, int64_t milliseconds), void *context);

/*
 * With 1, errors and notes mark each member of the query that they name, as in "give `smem`". That
 * is for a front end that spells them in its own way.
 */
void occd_mark_keys(occd_client *client, int marked);

/*
 * Makes the client read another process's variables in place of the caller's own: a borrowed array
 * of "NAME=VALUE" that ends with NULL. NULL restores the caller's. They say which GPU an ordinal
 * means (CUDA_, HIP_, NVIDIA_ and ROCR_VISIBLE_DEVICES, CUDA_DEVICE_ORDER), and how much of a local
 * GPU is the caller's (CUDA_MPS_ACTIVE_THREAD_PERCENTAGE, ROC_GLOBAL_CU_MASK, HSA_CU_MASK and the
 * like).
 */
void occd_set_environment(occd_client *client, const char *const *environment);

/* One line on the last failure, valid until the client's next call. */
const char *occd_error_message(const occd_client *client);

/* The member of the query that was at fault, such as "sm_margin", or "". Valid for as long. */
const char *occd_error_key(const occd_client *client);

/* Devices */

enum occd_vendor {
    OCCD_NVIDIA = 1,
    OCCD_AMD = 2,
};

enum occd_origin {
    OCCD_ORIGIN_LIVE = 1,
    OCCD_ORIGIN_CACHED = 2,
    OCCD_ORIGIN_INVENTORY = 3,
    OCCD_ORIGIN_CATALOG = 4,
};

/* A GPU, a MIG instance or a partition. Strings are never NULL, and blank where unknown. */
struct occd_device {
    const char *id; /* names it in a query */
    const char *name;
    const char *arch;      /* sm_90, gfx942 */
    const char *uuid;      /* may be blank or repeat on AMD */
    const char *pci;       /* 0000:3b:00.0 */
    const char *partition; /* 3g.40gb, CPX */
    const char *driver;
    const char *doubt; /* why these properties may be out of date */
    int64_t index;     /* in PCI order among all of the node's; not the caller's ordinal */
    int64_t sms;       /* on AMD: CUs on gfx9, WGPs from gfx10 on */
    int64_t memory;    /* bytes */
    enum occd_vendor vendor;
    enum occd_origin origin;
    int cooperative, clusters, pdl; /* 1 where supported */
    int64_t sms_max;    /* of a catalog name that covers several cards; `sms` is then the fewest */
    const char *target; /* `arch` with the modes that are known, as gfx942:xnack- */
};

enum occd_list {
    OCCD_LIST_LOCAL = 0, /* every GPU of the node, whether the caller sees it or not */
    OCCD_LIST_CATALOG = 1,
    OCCD_LIST_VISIBLE = 2, /* those that a query without `device` is about, ordinal 0 first */
};

/*
 * Each call sets its result to NULL on failure, and the caller releases it with occd_free().
 * Here that is an array of pointers that ends with NULL, released in one piece.
 */
int occd_devices(occd_client *client, enum occd_list list, struct occd_device ***devices);

/* The device that a query with this `device` would ask about. NULL is "0" here. */
int occd_find_device(occd_client *client, const char *name, struct occd_device **device);

/* Queries */

enum occd_launch {
    OCCD_PERSISTENT = 0,  /* a grid that is too large hangs */
    OCCD_COOPERATIVE = 1, /* is refused, or hangs where the driver counts too much room */
    OCCD_INDEPENDENT = 2, /* runs in waves */
};

/* Start from OCCD_QUERY_INIT. Strings and `with` are borrowed for the length of a call. */
struct occd_query {
    size_t size;
    /*
     * An ordinal as the caller's runtime counts ("0"; "cuda:0" or "hip:0" on a node with both
     * vendors), a UUID or its prefix, a PCI id, a catalog name or an architecture. NULL is
     * every GPU that the caller sees: only what all of them hold fits.
     */
    const char *device;

    int64_t threads; /* of one block */
    int64_t regs;    /* of one thread; on AMD as .vgpr_count, AGPRs included */
    int64_t smem;    /* dynamic bytes */
    int64_t static_smem;
    /* AMD */
    int64_t vgprs, agprs; /* in place of regs */
    int64_t sgprs;
    int64_t wave;
    int64_t cu_mode; /* 1 for yes */
    /* NVIDIA */
    int64_t barriers;
    int64_t carveout; /* percent */
    int64_t cluster;
    int64_t tensor_memory; /* 1 for yes */

    int64_t blocks;      /* the grid */
    int64_t grid_per_sm; /* in place of blocks: this many for each usable SM */
    int64_t launch;      /* enum occd_launch */

    /* The caller's share of the GPU. */
    int64_t sms;
    int64_t sm_margin;
    int64_t mps_percent;
    /* Up to 8 other kernels that are resident meanwhile. Only their figures and blocks count. */
    const struct occd_query *with;
    size_t with_count;

    int64_t max_threads;      /* the kernel's launch bounds */
    int64_t required_threads; /* the only block size that it allows */
    int64_t threads_z;        /* the block's third dimension */
    /* What a binary told, in up to 255 bytes each, or NULL. A kernel in `with` cannot have them. */
    const char *doubt;       /* why the figures may be too low: nothing fits */
    const char *cannot_load; /* why the device cannot run the kernel at all */

    /* Where a figure is not known, the most that it may be. `capacity` is then for that much. */
    int64_t regs_max, smem_max, static_smem_max, barriers_max, cluster_max;
    int64_t setmaxnreg_regs; /* NVIDIA: the registers at launch that its setmaxnreg needs */
    int64_t scratch;         /* AMD: bytes of one thread */
    int64_t spills;          /* as the compiler reports them */
    int64_t all_resident;    /* 1 if the kernels of `with` must fit too, in any launch order */
    /*
     * 1 for a quicker answer with only `verdict`, `capacity` and `capacity_max`. Its other figures
     * are OCCD_UNSET, and its texts blank. Not for occd_sweep().
     */
    int64_t brief;
    int64_t tensor_memory_max; /* 1 where it is not known whether the kernel uses tensor memory */
    /* NVIDIA: 1 if the kernel or its launch has the cluster attribute, even with a size of 1. */
    int64_t clustered;
    int64_t setmaxnreg_regs_min; /* NVIDIA: with fewer registers at launch it surely hangs */
};

/* clang-format off */
#define OCCD_QUERY_INIT                                                                            \
    {sizeof(struct occd_query), NULL,                                                              \
     OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, OCCD_UNSET,                                               \
     OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, 0,                                            \
     OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, 0,                                                        \
     OCCD_UNSET, OCCD_UNSET, OCCD_PERSISTENT,                                                      \
     OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, NULL, 0,                                                  \
     OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, NULL, NULL,                                              \
     OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, OCCD_UNSET,                                   \
     OCCD_UNSET, OCCD_UNSET, OCCD_UNSET, 0, 0, OCCD_UNSET,                                         \
     0, OCCD_UNSET}
/* clang-format on */

enum occd_verdict {
    OCCD_NO_VERDICT = 0, /* the query had no grid, or failed */
    OCCD_FITS = 1,
    OCCD_UNCERTAIN = 2,
    OCCD_DOES_NOT_FIT = 3,
};

enum occd_basis {
    OCCD_BASIS_MODEL = 1,
    OCCD_BASIS_DRIVER = 2,
    OCCD_BASIS_MEASURED = 3,
};

enum occd_resource {
    OCCD_THREADS = 1,
    OCCD_REGISTERS = 2,
    OCCD_SGPRS = 3,
    OCCD_SHARED_MEMORY = 4,
    OCCD_BLOCK_SLOTS = 5,
    OCCD_BARRIERS = 6,
    OCCD_TENSOR_MEMORY = 7,
};
#define OCCD_RESOURCE_SLOTS 16

/* Amounts of a kernel's resources. Those that do not apply are OCCD_UNSET. */
struct occd_amounts {
    int64_t threads, regs, sgprs, smem, static_smem, barriers;
};

struct occd_answer {
    int error;                 /* OCCD_OK, except for a query of a batch that was refused */
    enum occd_verdict verdict; /* only OCCD_FITS is a promise */
    const char *error_message;
    const char *device; /* its id */
    const char *arch;
    enum occd_origin origin;
    enum occd_basis basis;

    int64_t blocks_per_sm;
    int64_t warps_per_sm;
    double occupancy;                    /* from 0 to 1 */
    int64_t limits[OCCD_RESOURCE_SLOTS]; /* blocks per SM by enum occd_resource, or OCCD_UNSET */
    uint64_t limiters;                   /* bit (1 << resource) for each limit that binds */

    int64_t usable_sms;   /* this and the capacities are OCCD_UNSET for a bare architecture */
    int64_t capacity;     /* the largest grid known to be resident at once */
    int64_t capacity_max; /* the largest that could be */
    int64_t blocks;       /* the grid that grid_per_sm chose */
    int64_t waves;

    /* From occd_limiter(), and with OCCD_DOES_NOT_FIT from occd_fit(); otherwise NULL or unset. */
    const struct occd_amounts *advice;   /* the most of each limiter that allows more blocks */
    const struct occd_amounts *headroom; /* how much more costs no block */
    int64_t advised_blocks_per_sm;       /* after following the advice */
    int64_t waves_per_eu;                /* AMD: the compiler setting for the advised registers */
    int64_t best_threads;                /* a block size with a higher occupancy */
    double best_occupancy;               /* with best_threads; otherwise NaN */

    const char *const *notes; /* every doubt and assumption; ends with NULL */
    const char *error_key;    /* with `error`, as from occd_error_key() */
};

/* occd_fit() needs a grid. The other two give a verdict too if they get one. */
int occd_fit(occd_client *client, const struct occd_query *query, struct occd_answer **answer);
int occd_occupancy(occd_client *client, const struct occd_query *query,
                   struct occd_answer **answer);
int occd_limiter(occd_client *client, const struct occd_query *query, struct occd_answer **answer);

/*
 * Asks occd_fit(), or without a grid occd_occupancy(), about each query, in one round trip for up
 * to 10,000. `answers` has room for `count` pointers, each to be released. A bad query gets an
 * answer with `error` set, and the call still succeeds. On failure every pointer is NULL.
 */
int occd_batch(occd_client *client, const struct occd_query *queries, size_t count,
               struct occd_answer **answers);

enum occd_axis {
    OCCD_OVER_REGS = 1,
    OCCD_OVER_THREADS = 2,
    OCCD_OVER_SMEM = 3,
};

/* A run of values over which the answer stays the same. */
struct occd_step {
    int64_t from, to;
    int64_t blocks_per_sm;
    double occupancy;
    int64_t capacity, capacity_max;
    uint64_t limiters;
    enum occd_verdict verdict;
    int64_t warps_per_sm;
    int64_t current; /* the query's own value of the resource, which is the same in every step */
};

/*
 * The answers over all values of one resource: ascending, and returned as by occd_devices().
 * Without a `device` it fails with OCCD_ERROR_AMBIGUOUS if the caller's GPUs differ.
 */
int occd_sweep(occd_client *client, const struct occd_query *query, enum occd_axis over,
               struct occd_step ***steps);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
