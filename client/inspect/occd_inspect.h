/*
 * liboccd-inspect reads the kernels of a build, and makes queries of them for liboccd.
 *
 *     occd_client *client = occd_open_or_start(NULL);
 *     struct occd_source source = OCCD_SOURCE_INIT;
 *     struct occd_query query = OCCD_QUERY_INIT;
 *
 *     source.build = occd_build_open("allreduce*");
 *     query.threads = 512;
 *     query.blocks = 132;
 *     if (occd_build_add_path(source.build, "libtrain.so", &failure) == OCCD_OK &&
 *         occd_fill(client, &source, &query, &filled, &failure) == OCCD_OK &&
 *         occd_fit(client, &query, &answer) == OCCD_OK && answer->verdict == OCCD_FITS)
 *         launch();
 *
 * The library never prints or exits, installs no handler, and loads no GPU library. It reads on
 * threads of its own, which end before the call returns. A build serves one thread at a time.
 *
 * Calls return an enum occd_error. They set their results to NULL on failure, and the caller
 * releases each result, and each failure, with occd_free().
 *
 * Later versions only append to structs and enums. So what a caller passes carries its size, and
 * results are allocated by the library.
 */
#ifndef OCCD_INSPECT_H
#define OCCD_INSPECT_H

#include "occd.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/*
 * Why a call failed. Pass NULL for `failure` to do without. It is set to NULL on success, and may
 * be NULL with OCCD_ERROR_NO_MEMORY.
 */
struct occd_failure {
    int error;                     /* what the call returned */
    const char *message;           /* one line */
    const char *key;               /* what was at fault, such as "kernel" or "wave"; or "" */
    const char *const *candidates; /* a line for each kernel to choose from; ends with NULL */
};

enum occd_flag {
    /* The caller's word that what a whole input does not show is absent. */
    OCCD_AS_SHOWN = 1,
    /* Text names keys as in "give `smem`", for a front end that spells them in its own way. */
    OCCD_MARK_KEYS = 2,
};

/* A daemon of one's own */

/* Start from OCCD_DAEMON_OPTIONS_INIT. The two paths are copied. */
struct occd_daemon_options {
    size_t size;
    const char *program;   /* NULL: the occd beside this library or the program, or on $PATH */
    const char *inventory; /* as occd --inventory, or NULL. It implies `always` */
    int driver_seconds;    /* how long a GPU's driver may take to start: up to 3,600, or 0 for 20 */
    int always;            /* 1 for a private daemon even beside a service */
    /* Its variables, as for occd_set_environment() and borrowed likewise; NULL for the caller's. */
    const char *const *environment;
};
/* clang-format off */
#define OCCD_DAEMON_OPTIONS_INIT {sizeof(struct occd_daemon_options), NULL, NULL, 0, 0, NULL}
/* clang-format on */

/*
 * As occd_open(NULL), but where no service listens and $OCCD_SOCKET names none, the first call
 * starts a private `occd --stdio`, or fails with OCCD_ERROR_ABSENT. The daemon is a child process
 * in a session of its own, and holds none of the caller's files but standard error. It ends with
 * occd_close(), a timeout or the caller. One that has ended is replaced, and a forked child gets
 * its own. The client's timeout starts at 5 s more than `driver_seconds`. `options` may be NULL.
 * Returns NULL only for lack of memory.
 */
occd_client *occd_open_or_start(const struct occd_daemon_options *options);

/* Builds */

/*
 * The GPU code of some files, and the launches of profilers' recordings among them. Images are
 * decoded when a call first needs them, and only once.
 */
typedef struct occd_build occd_build;

/*
 * An empty build that keeps the kernels whose symbol or demangled name matches the glob, or all
 * for NULL. Returns NULL only for lack of memory, and a call with a NULL build fails with
 * OCCD_ERROR_NO_MEMORY.
 */
occd_build *occd_build_open(const char *pattern);

/* Accepts NULL. The text of its listings goes with it. */
void occd_build_close(occd_build *build);

/*
 * Adds a file, a directory with all below it, or standard input for "-". Add everything before the
 * first listing or filling. It fails with the first file that cannot be read. The others are still
 * added and can be listed, but such a build fills no query. A binary, an archive or a directory
 * with no GPU code is passed over, and is a failure of the listing only if no other input has any.
 */
int occd_build_add_path(occd_build *build, const char *path, struct occd_failure **failure);

/*
 * Makes later additions pass over what the glob matches in directories and archives: a file's or a
 * directory's name, or any run of the parts of its path there. It may be called several times.
 */
int occd_build_exclude(occd_build *build, const char *glob);

/* As occd_build_add_path(), for a file's contents, which are borrowed until the build is closed. */
int occd_build_add_memory(occd_build *build, const char *name, const void *contents, size_t size,
                          struct occd_failure **failure);

/* The same for a Triton kernel: its cubin or hsaco, and its metadata as JSON text. */
int occd_build_add_triton(occd_build *build, const char *name, const void *binary, size_t size,
                          const char *metadata, struct occd_failure **failure);

/*
 * Makes later listings read each kernel's machine code, and give its `waits`. A filling from a
 * build always does.
 */
int occd_build_find_waits(occd_build *build);

/*
 * Has occd_build_add_path() call `progress`, on one of the library's threads, with the bytes that
 * it has read of a trace or an archive. NULL ends that.
 */
void occd_build_set_progress(occd_build *build,
                             void (*progress)(void *context, size_t done, size_t total),
                             void *context);

/* 1 if it has a recording that OCCD_ROWS_DEFAULT would list. Accepts NULL. */
int occd_build_has_launches(const occd_build *build);

/* Bit (1 << enum occd_vendor) for each vendor that it holds code for. */
unsigned occd_build_vendors(const occd_build *build);

/* Kernels */

/* Whether a kernel's code waits for other blocks. */
enum occd_waits {
    OCCD_WAITS_UNKNOWN = 0,    /* nobody asked, or the code cannot be read */
    OCCD_WAITS_NONE_FOUND = 1, /* which is no proof that it never waits */
    OCCD_WAITS_POLLS = 2,      /* a loop reads global memory until that changes */
    OCCD_WAITS_GRID_SYNC = 3,  /* cooperative groups' grid sync */
};

/* Whom a kernel waits for, where its code shows that. */
enum occd_waits_for {
    OCCD_WAITS_FOR_UNKNOWN = 0,
    OCCD_WAITS_FOR_GRID = 1, /* every block: a grid sync, or a hand-written barrier of the grid */
};

/* "none_found", "polls" or "grid_sync"; "" for any other value. */
const char *occd_waits_name(enum occd_waits waits);

/* A model of GPU, as a recording describes it. It lasts as long as the build. */
struct occd_recorded_gpu {
    const char *name; /* the driver's, or "" */
    const char *arch; /* sm_90, gfx942; or "" */
    int64_t sms;      /* as an occd_device counts them, or OCCD_UNSET */
};

/* Where a launch ran. Launches with one `gpu` and different `stream`s could have run at once. */
struct occd_stream {
    int64_t gpu;    /* one number in the build for each GPU of each recorded process */
    int64_t stream; /* the recording's own number */
};

/* A distinct launch of a recording. What the recording does not give is OCCD_UNSET. */
struct occd_launch_record {
    int64_t threads, blocks;
    int64_t launches; /* how often it ran */
    int joined;       /* 1 if the kernel's name, figures and waits are those of a build */
    const struct occd_recorded_gpu *gpu; /* one pointer for each model; NULL if it is not told */
    /*
     * The listed launches that ran at the same time, in another stream of the same GPU. It may be
     * one of them itself. Ends with NULL.
     */
    const struct occd_kernel *const *overlaps;
    /* The most that the kernel had when it ran, which a later build may exceed. */
    int64_t regs, shared;              /* the second is static and dynamic bytes together */
    const struct occd_stream *streams; /* distinct, and sorted by `gpu` and then by `stream` */
    size_t stream_count;
    int finished; /* 1 if the recording shows that it ended, at least once */
};

/*
 * A kernel in one image, or a recorded launch of one. The members up to `provisional` are the keys
 * of `occ inspect --json`. A figure that the input does not give is OCCD_UNSET, and such text is
 * blank. Only the library makes these: pass on its pointer, never a copy.
 */
struct occd_kernel {
    const char *name; /* the symbol */
    const char *demangled;
    const char *file;       /* a path, or archive(member) */
    const char *arch;       /* sm_90a, gfx90a */
    const char *target;     /* the same with its features */
    const char *spill_unit; /* "bytes", "instructions" or "registers", if `spills` is above 0 */
    enum occd_vendor vendor;
    int64_t regs; /* on AMD with the AGPRs */
    int64_t static_smem;
    int64_t stack; /* or scratch: bytes a thread */
    int64_t agprs, sgprs, wave;
    int64_t spills, sgpr_spills;
    int64_t barriers, cluster;
    int64_t max_threads, required_threads;
    int64_t smem; /* dynamic bytes, where the launch is recorded */
    /* 1 for yes */
    int cu_mode, tensor_memory, cooperative;
    int dynamic_smem;  /* declared, with a size that only the launch knows */
    int dynamic_stack; /* its size is known only at run time */
    int provisional;   /* the figures are from before the device link */

    int needs_cluster; /* it runs in clusters whose size the launch sets */
    int padded;        /* AMD: its descriptor asks for more registers than its metadata shows */
    /* Where the name starts in `demangled`, after the return type, and its bytes up to the "(". */
    size_t brief_start, brief_length;
    enum occd_waits waits;                     /* see occd_build_find_waits() */
    const struct occd_launch_record *recorded; /* or NULL. `file` is then the recording */
    /*
     * A short name that a template's instances share, and a pattern that matches them. For a
     * wrapper such as cutlass::Kernel2<...>, it names what is wrapped.
     */
    const char *family;
    enum occd_waits_for waits_for; /* known only with `waits` */
    int clustered;                 /* it has the cluster attribute, even if of one block */
    uint64_t setmaxnreg;           /* bit n is set if its code asks for 8 * n registers */
};

/* What a listing has rows for. */
enum occd_rows {
    /*
     * The launches, if some match and their recording was not just found in a folder or an archive
     * that holds GPU code too. Otherwise the kernels. occd_fill() chooses among the same.
     */
    OCCD_ROWS_DEFAULT = 0,
    /*
     * Each distinct launch, in one order whatever the device. It is joined by name to the builds'
     * kernel for `device_target`, or without one for the GPU that ran it.
     */
    OCCD_ROWS_LAUNCHES = 1,
    OCCD_ROWS_KERNELS = 2, /* only the builds' */
};

/* Start from OCCD_SEARCH_INIT. */
struct occd_search {
    size_t size;
    /* Only what a GPU would load whose occd_device has this `target`: sm_90, gfx942:xnack-. */
    const char *device_target;
    /* Only the images built for this, as --arch. Text that names no target is taken to be it. */
    const char *arch;
    /*
     * 1 for the variants among which occd_fill() would have to choose, by name. Copies with the
     * same resources are listed once, and kernels that exist only as PTX are listed too.
     */
    int variants;
    /* Called now and then with bytes decoded, on one of the library's threads; or NULL. */
    void (*progress)(void *context, size_t done, size_t total);
    void *context;
    int64_t rows; /* enum occd_rows */
    int64_t gaps; /* 1 to list the `gaps` too, which decodes an image of each such module */
};
/* clang-format off */
#define OCCD_SEARCH_INIT {sizeof(struct occd_search), NULL, NULL, 0, NULL, NULL, 0, 0}
/* clang-format on */

/* Why a listing has no kernel. */
enum occd_absence {
    OCCD_NOT_ABSENT = 0,
    OCCD_ABSENT_UNREADABLE = 1,   /* see `failures` */
    OCCD_ABSENT_NO_KERNEL = 2,    /* the GPU code holds none */
    OCCD_ABSENT_NO_MATCH = 3,     /* of the build's pattern */
    OCCD_ABSENT_NO_ARCH = 4,      /* nothing was built for `arch` */
    OCCD_ABSENT_CANNOT_LOAD = 5,  /* the device can load no image */
    OCCD_ABSENT_INTERMEDIATE = 6, /* there is only PTX or IR, which has no register counts */
    OCCD_ABSENT_NO_LAUNCH = 7,    /* for OCCD_ROWS_LAUNCHES */
};

/*
 * GPU code that a listing for a device cannot show, whatever other files offer: one kernel, or a
 * whole module whose names cannot be read.
 */
struct occd_gap {
    /* OCCD_ABSENT_CANNOT_LOAD or _INTERMEDIATE; _UNREADABLE for damaged code among a file's data */
    enum occd_absence why;
    const char *file;
    const char *built_for; /* the module's targets, such as "sm_80, sm_90 (PTX)"; or "" */
    /* The kernel in the module's newest finished image, or else in its PTX. NULL without names. */
    const struct occd_kernel *kernel;
};

/* Its arrays end with NULL. The kernels are valid until it is released or the build is closed. */
struct occd_listing {
    const struct occd_kernel *const *kernels; /* in the order of the files */
    size_t count;
    const char *const *failures; /* each file that gave no kernel for being unreadable, and why */
    const char *const *notes;    /* what was passed over, and why */
    size_t unfinished;           /* modules that offer this search only intermediate code */
    enum occd_absence absence;
    const char *absence_message; /* one line, or "" */
    /* Notes that no result depends on, such as about files that plainly hold no GPU code. */
    const char *const *asides;
    const struct occd_gap *const *gaps; /* empty unless the search asks, and has a device */
    /* Launches that the recordings have but do not show, such as graphs without their kernels. */
    int64_t hidden_launches;
    const char *hidden_step; /* what would show them, as "record with ..."; or "" */
};

/* `search` may be NULL for every image. An unreadable file does not fail the call. */
int occd_list_kernels(occd_build *build, const struct occd_search *search,
                      struct occd_listing **listing, struct occd_failure **failure);

/* 1 if a build that is opened with this glob would keep the kernel; -1 without memory. */
int occd_kernel_matches(const struct occd_kernel *kernel, const char *pattern);

/* A kernel as ASCII text, which may outlive its build and go to another process. */
int occd_kernel_save(const struct occd_kernel *kernel, char **text);

/*
 * The kernel again. Another version's text fails with OCCD_ERROR_UNSUPPORTED. An entry of
 * `occ inspect --json` is taken too, for occd_rate(); a query that is filled from it has a doubt.
 */
int occd_kernel_load(const char *text, struct occd_kernel **kernel, struct occd_failure **failure);

/* Queries */

/* Where a query's figures come from. Start from OCCD_SOURCE_INIT, and set `build` or `kernel`. */
struct occd_source {
    size_t size;
    /* The kernel that matches its pattern, in the image that the driver would load. */
    occd_build *build;
    /* A listed one. It is refused if the driver would load another image of its module. */
    const struct occd_kernel *kernel;
    /* That of the query's device, to spare a round trip. The client may then be NULL. */
    const char *device_target;
    unsigned flags; /* of enum occd_flag */
};
/* clang-format off */
#define OCCD_SOURCE_INIT {sizeof(struct occd_source), NULL, NULL, NULL, 0}
/* clang-format on */

/* It holds the text of the query's `doubt` and `cannot_load`: keep it while you use the query. */
struct occd_filled {
    const char *const *notes; /* to show beside the answer's; ends with NULL */
};

/*
 * Fills in what the query leaves unset, for the query's device, as --file does. What the input
 * leaves open becomes a range or a doubt, and so does a figure of the caller's that is below the
 * kernel's. Where kernels with different resources match, it fails with OCCD_ERROR_INVALID and
 * candidates. A failure leaves the query as it was. Without a `device`, the figures cover the
 * images that all the caller's GPUs would load.
 *
 * A recorded launch also gives `threads`, `blocks`, `smem`, `cluster` and `launch`. Of several that
 * match, it takes the one that needs the most of everything, or else fails with candidates.
 */
int occd_fill(occd_client *client, const struct occd_source *source, struct occd_query *query,
              struct occd_filled **filled, struct occd_failure **failure);

/*
 * The same for `other`, which is or will be an entry of the query's `with`. A doubt about it
 * becomes the query's. It fails if the device cannot load that kernel.
 */
int occd_fill_with(occd_client *client, const struct occd_source *source, struct occd_query *query,
                   struct occd_query *other, struct occd_filled **filled,
                   struct occd_failure **failure);

/*
 * The GPU that ran the launches among which occd_fill() would choose, or NULL if it would choose
 * among kernels. It fails if the recordings do not tell, or tell of several models.
 */
int occd_build_recorded_gpu(occd_build *build, unsigned flags, const struct occd_recorded_gpu **gpu,
                            struct occd_failure **failure);

/*
 * Makes that GPU the query's `device`, with text that is borrowed from `gpu`: its name if the
 * catalog has that model, and else its architecture. Where that leaves the SMs open, it sets `sms`
 * unless the query has it. It fails if neither is known, as for a NULL `gpu`.
 */
int occd_recorded_device(occd_client *client, const struct occd_recorded_gpu *gpu, unsigned flags,
                         struct occd_query *query, struct occd_failure **failure);

/* Questions */

/* All that a user may say about a launch. Start from OCCD_QUESTION_PARTS_INIT. */
struct occd_question_parts {
    size_t size;
    const struct occd_query *query;   /* what was typed, with its `device` and its `with` */
    const struct occd_source *source; /* where the other figures come from, or NULL */
    /* NULL, or a source for each entry of `with`, which is NULL for one that is all typed. */
    const struct occd_source *const *with_sources;
    int64_t programs; /* in place of `blocks`: Triton's grid, which counts clusters */
    /* That of the query's device, for all the sources. The client may then be NULL. */
    const char *device_target;
    int keeps_launch; /* 1 if `launch` was chosen, so that no source makes it cooperative */
    unsigned flags;   /* OCCD_MARK_KEYS; each source has its own OCCD_AS_SHOWN */
};
/* clang-format off */
#define OCCD_QUESTION_PARTS_INIT                                                                   \
    {sizeof(struct occd_question_parts), NULL, NULL, NULL, OCCD_UNSET, NULL, 0, 0}
/* clang-format on */

/* It borrows nothing. */
struct occd_question {
    struct occd_query *query; /* for any call of liboccd's; the caller may change it */
    const char *const *notes; /* to show beside the answer's; ends with NULL */
};

/*
 * Makes the query that `occ fit` sends for those options and files. Without a `device`, a recorded
 * launch is asked about on the GPU that ran it. Each source is used as by occd_fill(). If the
 * device cannot load a kernel of `with`, the job cannot run there, and the query's `cannot_load`
 * says so. The client may be NULL where there is no source.
 */
int occd_make_question(occd_client *client, const struct occd_question_parts *parts,
                       struct occd_question **question, struct occd_failure **failure);

/* Ratings */

/* `threads` to `open` are the keys of `occ inspect --json`, for the figures as they were read. */
struct occd_rating {
    int known;    /* 0 if there is only a `reason`, and the figures below are unset */
    int doubtful; /* the kernel's figures may be too low */
    int64_t threads;
    int64_t blocks_per_sm;
    int64_t warps_per_sm;
    double occupancy;
    uint64_t limiters;  /* as in an answer */
    const char *reason; /* why the occupancy is zero, missing or in doubt; or "" */

    /* The keys that the input leaves open, such as "smem". Ends with NULL. */
    const char *const *open;
    /* As occd_occupancy() gives them, with all that is open or in doubt. Unset without a device. */
    int64_t capacity, capacity_max;
};

/*
 * The occupancy of many kernels, in few round trips. `launch` has what the caller knows, such as
 * `device`, `threads` and `smem`, or is NULL. Here no device means each kernel's own architecture,
 * and no threads its required block or else the largest that can launch. `ratings` is an array of
 * `count` pointers that is released in one piece. A NULL kernel gets a NULL rating.
 */
int occd_rate(occd_client *client, const struct occd_kernel *const *kernels, size_t count,
              const struct occd_query *launch, unsigned flags, struct occd_rating ***ratings,
              struct occd_failure **failure);

/* The gate against a baseline */

/* These are the exit statuses of `occ inspect --baseline`. */
enum occd_gate {
    OCCD_GATE_PASSED = 0,
    OCCD_GATE_FAILED = 1,
    OCCD_GATE_UNCERTAIN = 3,
};

/* A kernel that holds, or may hold, fewer blocks than in the baseline. A missing text is blank. */
struct occd_regression {
    enum occd_gate gate; /* failed or uncertain */
    enum occd_vendor vendor;
    const char *name; /* the symbol */
    const char *demangled;
    const char *brief; /* the demangled name without its return type and parameters */
    const char *file, *target;
    const char *reason;       /* "blocks per SM fell from 4 to 3 with 256 threads" */
    const char *changes;      /* with a loss: "registers 64 to 72" */
    const char *renamed_from; /* the kernel that is gone, and that this new one was compared with */
    /* These are OCCD_UNSET without a loss, and the capacities also without a device. */
    int64_t threads;
    int64_t blocks_per_sm, baseline_blocks_per_sm;
    int64_t capacity, baseline_capacity;
    uint64_t limiters; /* as in an answer, if the blocks per SM fell */
};

/* It holds all its text, and its arrays end with NULL. A kernel counts once for each target. */
struct occd_comparison {
    enum occd_gate gate;
    const struct occd_regression *const *findings;
    const char *const *notes;           /* what else makes it uncertain */
    size_t compared, failed, uncertain; /* the last two are parts of the first */
    size_t added, removed;              /* these pass */
};

/*
 * Whether any kernel of the build holds fewer blocks than it did, as `occ inspect --baseline`.
 * `baseline` is a path as for occd_build_add_path(), or that of a file from `occ inspect --json`.
 * The build's pattern and exclusions narrow both. `search` may be NULL, and its `device_target` and
 * `variants` are not used. `launch` is as for occd_rate(): without a device, the builds are
 * compared on each of their targets. It fails if a file of either cannot be read, or if they share
 * no kernel.
 */
int occd_compare(occd_client *client, occd_build *build, const char *baseline,
                 const struct occd_search *search, const struct occd_query *launch, unsigned flags,
                 struct occd_comparison **comparison, struct occd_failure **failure);

/* The audit */

/* What an audit makes of a launch, or of a kernel with no launch. The worst is first. */
enum occd_outcome {
    /* These are findings. */
    OCCD_TOO_LARGE = 1,  /* it needs its whole grid and does not fit, or it fails at any grid */
    OCCD_SUSPECT = 2,    /* it waits, and is not known to fit, alone or beside a rival */
    OCCD_UNEXAMINED = 3, /* the input does not show enough to tell */
    OCCD_LIMIT = 4,      /* it waits, and no launch is known: `capacity` is the largest safe grid */
    OCCD_SAFE = 5,       /* it waits, and its launch fits */
    /* These are only counted. */
    OCCD_FINISHED = 6,       /* it ran to its end with no more room than it has here */
    OCCD_RAN_IN_WAVES = 7,   /* it exceeded the capacity where it was recorded, and finished */
    OCCD_LAUNCH_FITS = 8,    /* its waits are unknown, and it fits */
    OCCD_ACCEPTED = 9,       /* `independent` names it */
    OCCD_UNKNOWN_WAITS = 10, /* its code cannot be read, and no launch is known */
    OCCD_NO_WAIT_FOUND = 11,
    OCCD_NEVER_RAN = 12,  /* a kernel that the recordings do not launch */
    OCCD_UNLOADABLE = 13, /* a kernel for other GPUs, with no launch */
};
#define OCCD_OUTCOME_SLOTS 32

/* "too_large", "ran_in_waves" and so on; "" for any other value. */
const char *occd_outcome_name(enum occd_outcome outcome);

/* Which findings get their words. Each costs a few questions. */
enum occd_detail {
    OCCD_EXPLAIN_ALL = 0,
    OCCD_EXPLAIN_ROWS = 1, /* only each row's `worst` */
    OCCD_EXPLAIN_FAMILIES =
        2, /* only each family's first, and kernels that never ran get no limit */
};

/* Start from OCCD_AUDIT_OPTIONS_INIT. All is borrowed for the call. Lists end with NULL. */
struct occd_audit_options {
    size_t size;
    /*
     * The device, the job's share of it and other resident kernels; and figures that replace those
     * of every kernel and launch. Without a device each launch is judged on the GPU that recorded
     * it, and a build alone on the caller's GPUs. It may be NULL.
     */
    const struct occd_query *query;
    const struct occd_source *const *with_sources; /* as for occd_make_question() */
    int64_t programs;                              /* likewise */

    /* In place of the query's device, give one of these two. */
    const char *const *devices;
    const int64_t *copies; /* how many GPUs each of `devices` stands for, or NULL */
    int64_t catalog;       /* 1 for every catalog GPU of the vendor */
    int64_t vendor;        /* enum occd_vendor, or 0 for the files' own */

    /* Globs as for occd_build_open(). */
    const char *kernel;             /* judges only these; the others still count as rivals */
    const char *const *persistent;  /* these need their whole grid */
    const char *const *independent; /* these need no residency */

    int64_t detail; /* enum occd_detail */
    int64_t charts; /* how many families' first findings get a chart */
    int64_t flags;  /* of enum occd_flag */
    /* Called now and then, perhaps on one of the library's threads; or NULL. */
    void (*progress)(void *context, size_t done, size_t total);
    void *context;
    /*
     * 1 to judge a GPU only by the launches that were recorded on its own model, if there are any:
     * a library may choose other grids on each model.
     */
    int64_t prefers_own_model;
};
/* clang-format off */
#define OCCD_AUDIT_OPTIONS_INIT                                                                    \
    {sizeof(struct occd_audit_options), NULL, NULL, OCCD_UNSET, NULL, NULL, 0, 0, NULL, NULL, NULL, \
     0, 0, 0, NULL, NULL, 0}
/* clang-format on */

struct occd_audited_gpu {
    const struct occd_device *device;
    const char *description; /* NVIDIA H20 (sm_90, 78 SMs, from the catalog) */
    size_t index;            /* in the audit's `gpus` */
    int is_recorded_model;   /* some launches were recorded on this very model */
};

/* The capacity over one resource, for the figures that are known. */
struct occd_chart {
    const struct occd_query *query;
    const struct occd_answer *answer;
    enum occd_axis over;
    const struct occd_step *const *steps; /* ends with NULL */
    int narrowed;                         /* the input leaves more open than the chart shows */
};

/* A launch or a kernel on one GPU. What is not known is OCCD_UNSET, or blank. */
struct occd_finding {
    enum occd_outcome finding;
    const struct occd_kernel *kernel; /* NULL for a finding about a whole file */
    const struct occd_audited_gpu *gpu;
    const char *name, *demangled, *family, *file;
    enum occd_waits waits;
    enum occd_waits_for waits_for;
    /* "cooperative", "grid sync", "grid barrier", "persistent", "polls", "unknown" or "none" */
    const char *need;
    int64_t threads, blocks;
    int64_t capacity, capacity_max;          /* the first is that beside its rivals */
    const struct occd_kernel *const *rivals; /* ends with NULL */

    /* Words for people, if `detail` asks for them. */
    const char *where, *launch, *room, *cause, *change;
    const char *const *notes;       /* ends with NULL */
    const struct occd_chart *chart; /* or NULL */
};

/* A distinct launch or a kernel, on all the GPUs. */
struct occd_audit_row {
    const struct occd_finding *worst;
    const struct occd_finding *const *findings; /* with those that `finished`; ends with NULL */
};

/* The rows that have one `family` and one finding, and if unexamined, one cause. */
struct occd_audit_family {
    const char *name;
    enum occd_outcome finding;
    const struct occd_audit_row *const *rows; /* the worst first; ends with NULL */
    size_t count;
    int64_t least_threads, most_threads;
    int64_t capacity, capacity_max; /* the least and the most of any row's `worst` */
    const char *why_zero;           /* the reason for a `capacity` of 0, or "" */
};

/* Arrays end with NULL. It is valid until occd_audit_free(), and while its build is open. */
struct occd_audit {
    int status; /* as occ audit exits: 0, 1 for a grid that is too large, or 3 for a doubt */
    const struct occd_finding *const *findings; /* on every GPU, the worst first */
    const struct occd_audit_family *const *families;
    const struct occd_audited_gpu *const *gpus;
    /* The distinct launches, other kernels and whole files, by their worst enum occd_outcome. */
    int64_t launches[OCCD_OUTCOME_SLOTS], kernels[OCCD_OUTCOME_SLOTS], files[OCCD_OUTCOME_SLOTS];

    /* Sentences for people. */
    const char *const *heading; /* the GPU, the share, and what changes from the recorded GPU */
    const char *tally;
    const char *const *warnings; /* what the audit could not see, and what the readers remark */
    const char *const *asides;   /* files that plainly hold no GPU code */
};

/*
 * Finds the launches and kernels of a build that can hang. The build must have been opened without
 * a pattern. It fails if a file could not be read, or if there is nothing to judge. `options` may
 * be NULL.
 */
int occd_audit(occd_client *client, occd_build *build, const struct occd_audit_options *options,
               struct occd_audit **result, struct occd_failure **failure);

/* Accepts NULL. */
void occd_audit_free(struct occd_audit *result);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
