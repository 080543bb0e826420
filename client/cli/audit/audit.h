/* An audit: each kernel and recorded launch of some files, judged on each of some GPUs. */
#ifndef CLI_AUDIT_AUDIT_H
#define CLI_AUDIT_AUDIT_H

#include <stdio.h>

#include "client/cli/print/phrases.h"
#include "client/cli/query_options.h"

#define AUDIT_MOST_GLOBS 256

/* Worst first. */
enum audit_finding {
    AUDIT_TOO_LARGE,
    AUDIT_SUSPECT,
    AUDIT_LIMIT,
    AUDIT_SAFE,
    /* Those from here on are counted, and not listed. */
    AUDIT_FINISHED,   /* it ran to its end with no more room than it has here */
    AUDIT_NO_SHAPE,   /* the recording gives no block size, as for a HIP graph */
    AUDIT_UNKNOWN,    /* whether it waits */
    AUDIT_UNLOADABLE, /* on every GPU of the catalog */
    AUDIT_NO_WAIT,
    AUDIT_FINDING_COUNT,
};
extern const char *const audit_finding_names[];

/* Why a grid may have to be resident at once. The strongest reason is first. */
enum audit_need {
    AUDIT_COOPERATIVE,
    AUDIT_GRID_SYNC,
    AUDIT_PERSISTENT,
    AUDIT_POLLS,
    AUDIT_MAY_WAIT,
    AUDIT_NEEDS_NOTHING,
};

struct audit_gpu {
    struct proto_device device;
    char name[sizeof((struct proto_query *)0)->device]; /* in a query; blank for ordinal 0 */
    int64_t sms;    /* a recording's count, where `name` does not give it; or unset */
    int64_t copies; /* how many GPUs of an inventory it stands for */
    const struct occd_recorded_gpu *recorded; /* for one that made a recording, or NULL */
};

/* What a GPU has for one launch. */
struct audit_room {
    int64_t blocks; /* the grid, or unset */
    int64_t capacity, capacity_max;
    int64_t crowded; /* the capacity beside the launches that overlapped it */
};

/* A subject on one GPU. */
struct audit_case {
    struct audit_subject *subject;
    const struct occd_kernel *kernel; /* as that GPU loads it */
    const struct audit_gpu *gpu;
    enum audit_finding finding;
    enum occd_waits waits;
    enum audit_need need;
    int64_t threads; /* where no launch says, the largest block that can run */
    struct audit_room room;
};

/* A distinct launch of a recording, or a kernel that no recording launched. */
struct audit_subject {
    const struct occd_kernel *kernel;
    const struct audit_gpu *home; /* that made the recording, or NULL */
    struct audit_room at_home;
    enum occd_waits waits;      /* in another target's code, for a GPU whose own cannot be read */
    enum audit_finding finding; /* the worst on any GPU */
    struct proto_buffer cases;  /* of struct audit_case: those that are listed or finished */
    const struct audit_case *featured; /* the one that a report explains, or NULL */
    int64_t judged, affected;          /* GPUs, and those of them with its finding */
    bool left_out; /* by --kernel. It still takes room from the launches that it overlapped */
};

struct audit {
    struct session session;
    struct query_options options;
    const char *globs[AUDIT_MOST_GLOBS]; /* of --persistent */
    size_t glob_count;
    const char **inputs; /* ends with NULL */
    char *only;          /* the glob of --kernel, or NULL */
    bool catalog;
    bool lacks_gpus; /* some that were asked for could not be judged */

    struct proto_buffer homes; /* of struct audit_gpu */
    struct proto_buffer gpus;  /* likewise: those that were asked for, or else the homes */
    bool judged_at_home;       /* each launch is judged only on the GPU that made it */

    /* From audit_judge(). */
    struct proto_buffer listings; /* which hold the kernels */
    struct proto_buffer subjects; /* of pointers, worst first */
    size_t launch_tally[AUDIT_FINDING_COUNT], kernel_tally[AUDIT_FINDING_COUNT];
    bool has_builds, has_launches;
    size_t unloadable;               /* GPU models on which the builds offer no kernel */
    bool loads_nowhere;              /* no GPU can load any */
    struct occd_listing *why_absent; /* the last listing of kernels */
    struct proto_notes notes;        /* the readers' */
};

/* Appends a copy of the item, and returns it. Dies without memory. */
static inline void *audit_append(struct proto_buffer *array, const void *item, size_t size)
{
    if (proto_buffer_append(array, item, size) < 0)
        cli_allocated(NULL);
    return array->data + array->length - size;
}

#endif
