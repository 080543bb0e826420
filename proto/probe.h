/* The `probe` method, and what probes find. */
#ifndef PROTO_PROBE_H
#define PROTO_PROBE_H

#include "proto/query.h"

enum proto_probe_name {
    PROTO_PROBE_CAPACITY = 1,
    PROTO_PROBE_REDUCE,
    PROTO_PROBE_PDL,
};
extern const char *const proto_probe_names[];

/* Which shapes a capacity probe counts when it is given none. */
enum proto_shape_set {
    PROTO_SET_SHORT = 1,
    PROTO_SET_STANDARD,
    PROTO_SET_SELFTEST,
};
extern const char *const proto_shape_set_names[];

/*
 * How a census asks for less than the whole device. Such a count checks a rule of the model, and is
 * not stored, since it says nothing about other launches.
 */
enum proto_setup {
    PROTO_SETUP_FUNCTION_CARVEOUT = 1, /* the kernel's `carveout`, as the function's attribute */
    PROTO_SETUP_LAUNCH_CARVEOUT,       /* the same as the launch's attribute */
    PROTO_SETUP_PREFER_L1,             /* a `carveout` of 0, by the context's cache configuration */
    PROTO_SETUP_GREEN_CONTEXT,         /* a green context of `sms` SMs */
};
extern const char *const proto_setup_names[];

/* What a census counts. */
struct proto_probe_shape {
    struct proto_kernel kernel;
    int64_t beside; /* resident blocks of a second kernel, each with an SM's shared memory */
    enum proto_setup setup;
    int64_t sms; /* of a green context; the driver may round it up */
};
extern const struct proto_message proto_probe_shape_message;

/* Adds a note that names the shape, as "WHAT 256 threads, 96 registers, ...: WHY". */
void proto_note_shape(struct proto_notes *notes, const char *what,
                      const struct proto_probe_shape *shape, const char *why);

struct proto_probe_request {
    enum proto_probe_name kind;
    char device[128];
    bool force;    /* run on a GPU that is busy, in exclusive mode or under MPS */
    bool progress; /* send `progress` notifications */
    /* capacity */
    struct proto_list shapes; /* of struct proto_probe_shape */
    enum proto_shape_set set;
    /* reduce */
    int64_t n;
    int64_t threads;
    int64_t max_blocks;
    int64_t iterations; /* pdl too */
};
extern const struct proto_message proto_probe_request_message;

/* The `progress` notification. */
struct proto_progress {
    int64_t id; /* of the request */
    int64_t done, total;
    char stage[64];
    bool counting; /* from a worker: it now begins the shape whose index is `done` */
};
extern const struct proto_message proto_progress_message;

/* Whether anything else used the GPU, looked at before and after the kernels ran. */
enum proto_load {
    PROTO_LOAD_IDLE = 1,
    PROTO_LOAD_BUSY,
    PROTO_LOAD_UNKNOWN,
};
extern const char *const proto_load_names[];

/* How a cooperative launch went. Blank when none was tried. */
enum proto_cooperative {
    PROTO_COOPERATIVE_COMPLETED = 1,
    PROTO_COOPERATIVE_REFUSED,
    PROTO_COOPERATIVE_STALLED, /* accepted, but its bounded barrier ran out */
};
extern const char *const proto_cooperative_names[];

/* One census. Every figure is in blocks on the whole device. */
struct proto_measurement {
    /* From the worker. */
    int64_t count;              /* the most that were resident at once; 0 if `driver` is 0 */
    struct proto_kernel kernel; /* what the variant really has, not what was asked for */
    int64_t repeats;            /* runs that reached `count` */
    int64_t sms_reached;        /* distinct SMs that any block ran on */
    int64_t driver;             /* the capacity by the vendor's occupancy call */
    int64_t beside;             /* as in the shape; there is then no driver's figure */
    enum proto_setup setup;     /* as in the shape */
    int64_t sms;                /* that the green context really has */
    int64_t cooperative_blocks; /* the largest grid up to `count` that the driver accepts */
    enum proto_cooperative cooperative;
    enum proto_cooperative one_more; /* with one more block, or cluster */
    /* From the daemon. */
    enum proto_load load;
    bool forced;
    bool agrees;
    bool retired; /* taken under another driver or partitioning, or taken again since */
    int64_t model, model_max;
    int64_t time;            /* seconds since the epoch */
    char driver_version[48]; /* the device's `driver` at that time */
};
extern const struct proto_message proto_measurement_message;

struct proto_reduction {
    bool present;
    bool correct;
    int64_t n, threads, blocks, iterations;
    double sum, expected, relative_error;
    double seconds; /* for one launch */
    double gbps;
    double cpu_seconds, speedup;
    double copy_gbps, copy_ratio;
};
extern const struct proto_message proto_reduction_message;

struct proto_bandwidth {
    double p20, median, p80; /* GB/s */
};

/* The chain of vector adds at one size. */
struct proto_pdl_point {
    int64_t n;
    struct proto_bandwidth plain, pdl;
    bool graph; /* replayed from a CUDA graph */
    bool correct;
};
extern const struct proto_message proto_pdl_point_message;

struct proto_probe_result {
    char device[PROTO_ID_SIZE];
    enum proto_probe_name kind;
    bool passed;
    bool stored;                    /* it is in the database */
    struct proto_list measurements; /* of struct proto_measurement */
    struct proto_reduction reduce;
    struct proto_list pdl; /* of struct proto_pdl_point */
    struct proto_notes notes;
};
extern const struct proto_message proto_probe_result_message;

#endif
