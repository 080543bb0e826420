/* The results of `occupancy`, `limiter`, `fit`, `batch` and `sweep`. */
#ifndef PROTO_ANSWER_H
#define PROTO_ANSWER_H

#include "proto/query.h"

enum proto_verdict {
    PROTO_FITS = 1,
    PROTO_UNCERTAIN,
    PROTO_DOES_NOT_FIT,
};
extern const char *const proto_verdict_names[];

enum proto_basis {
    PROTO_BY_MODEL = 1,
    PROTO_BY_DRIVER,
    PROTO_BY_MEASUREMENT,
};
extern const char *const proto_basis_names[];

enum proto_resource {
    PROTO_THREADS = 1,
    PROTO_REGISTERS,
    PROTO_SGPRS,
    PROTO_SHARED_MEMORY,
    PROTO_BLOCKS,
    PROTO_BARRIERS,
    PROTO_TENSOR_MEMORY,
    PROTO_RESOURCE_END,
};
extern const char *const proto_resource_names[];

/* Blocks per SM that each resource allows; unset where it sets no limit. */
struct proto_limits {
    union {
        struct {
            int64_t none, threads, registers, sgprs, shared_memory, blocks, barriers, tensor_memory;
        };
        int64_t by_resource[PROTO_RESOURCE_END];
    };
};

/* Amounts of the kernel's resources, under the query's names. */
struct proto_amounts {
    bool present;
    int64_t threads, regs, sgprs, smem, static_smem, barriers;
};
extern const struct proto_message proto_amounts_message;

/* What `limiter`, and a `fit` that fails, add. */
struct proto_tuning {
    bool present;
    int64_t blocks_per_sm; /* after following the advice */
    int64_t waves_per_eu;  /* AMD: the compiler setting that gives the advised registers */
    int64_t best_threads;  /* the block size with the highest occupancy, if it beats this one */
    double best_occupancy;
};
extern const struct proto_message proto_tuning_message;

struct proto_answer {
    char device[PROTO_ID_SIZE];
    char arch[PROTO_ARCH_SIZE];
    enum proto_origin origin;
    enum proto_basis basis;
    int64_t blocks_per_sm;
    int64_t warps_per_sm;
    double occupancy;
    struct proto_limits limits;
    unsigned limiters;  /* set of enum proto_resource */
    int64_t usable_sms; /* this and the capacities are unset for a bare architecture */
    int64_t capacity;
    int64_t capacity_max;
    int64_t blocks; /* the grid, when grid_per_sm chose it */
    enum proto_verdict verdict;
    int64_t waves;
    struct proto_amounts advice;   /* the most of each limiter that allows one more block per SM */
    struct proto_amounts headroom; /* how much more costs no block */
    struct proto_tuning tuning;
    struct proto_notes notes; /* when the kernel cannot launch at all, the first says why */
};
extern const struct proto_message proto_answer_message;
/* The same struct with only the keys that `brief` leaves. It blanks no other member. */
extern const struct proto_message proto_brief_answer_message;

/* The blocks per SM that the grid would take, on the SMs that are certain to hold its blocks. */
int64_t proto_blocks_needed(const struct proto_query *query, const struct proto_answer *answer);

/* Stands in a batch's result for a shape that was refused. */
struct proto_failure {
    char error[512];
    int64_t code;
    char device[PROTO_ID_SIZE]; /* only in occ's lists of devices */
};
extern const struct proto_message proto_failure_message;

/* A run of values, `from` to `to`, over which the answer stays the same. */
struct proto_step {
    int64_t from, to;
    int64_t blocks_per_sm;
    int64_t warps_per_sm;
    double occupancy;
    int64_t capacity, capacity_max;
    unsigned limiters;
    enum proto_verdict verdict;
};

struct proto_curve {
    enum proto_axis over;
    int64_t current;         /* the query's own value */
    struct proto_list steps; /* of struct proto_step, ascending and without gaps */
};

struct proto_sweep {
    struct proto_answer answer; /* to the query as it stands */
    struct proto_list curves;   /* of struct proto_curve */
};
extern const struct proto_message proto_sweep_message;

#endif
