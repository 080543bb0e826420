/* An audit in progress: each kernel and recorded launch of a build, judged on each of some GPUs. */
#ifndef INSPECT_AUDIT_AUDIT_H
#define INSPECT_AUDIT_AUDIT_H

#include "client/inspect/api/call.h"
#include "client/lib/phrases.h"
#include "proto/base/limits.h"

/* Why a grid may have to be resident at once. The strongest reason is first. */
enum audit_need {
    NEED_COOPERATIVE,
    NEED_PERSISTENT,
    NEED_GRID_SYNC,
    NEED_GRID_BARRIER,
    NEED_POLLS,
    NEED_UNKNOWN,
    NEED_NONE,
};

/* What stands in the way of an ordinary verdict. */
enum audit_obstacle {
    NO_OBSTACLE,
    /* These fail at any grid, or may. */
    CANNOT_LOAD,
    HANGS_ANYWAY,
    MAY_HANG_ANYWAY,
    /* These leave a launch unexamined. */
    UNSUITED_OPTIONS,
    NO_BUILD,
    ONLY_PTX,
    UNREADABLE_CODE,
    NO_SHAPE,
    NO_LAUNCH,
    OPAQUE_FILE,
    HIDDEN_LAUNCHES,
};

struct audit_gpu {
    struct occd_audited_gpu shown;
    const char *name; /* in a query; NULL for the caller's own GPUs */
    int64_t sms;      /* a recording's count, where `name` does not give it; or unset */
    int64_t most_sms; /* to which a recorded share is cut; one that was typed is not */
    int64_t copies;
    const struct occd_recorded_gpu *recorded; /* for one that made a recording, or NULL */
};

/* The range of the largest grid that is resident at once. */
struct audit_room {
    int64_t capacity, capacity_max;
    int64_t blocks; /* the grid, if the daemon chose it from `grid_per_sm` */
};

/* A distinct launch of a recording, a kernel that no recording launched, or a whole file. */
struct audit_subject {
    struct occd_audit_row row;
    const char *family; /* of a kernel with no launch */
    bool is_launch, is_file;
    bool left_out;                /* by the option `kernel`; it can still be another's rival */
    const struct audit_gpu *home; /* the GPU that recorded it, or NULL */
    struct audit_room at_home;
    enum occd_outcome outcome;    /* the worst on any GPU, or 0 */
    struct proto_buffer trials;   /* of pointers: those that are findings, or finished */
    struct audit_trial *worst;    /* the one that stands for it, or NULL */
    struct audit_trial *unloaded; /* the first on a catalog GPU that cannot load it, or NULL */
    int64_t gpus_judged, gpus_affected, gpus_unable; /* the last cannot load it */
};

/* A subject as the GPUs of one target would load it. */
struct audit_variant {
    struct audit_subject *subject;
    const struct occd_kernel *kernel; /* NULL where the subject is a file */
    const char *file, *detail;        /* the second is for the obstacle's words */
    enum occd_waits waits;
    enum occd_waits_for waits_for;
    enum audit_need need;
    enum audit_obstacle obstacle;
    bool is_accepted;    /* `independent` names it */
    bool has_any_block;  /* nothing states its block size, so `threads` is only the largest */
    bool is_as_recorded; /* the options have changed neither its grid nor its block */
    int64_t threads, blocks;
    /* These three have no device yet. The last two may be NULL, and all are where none is asked. */
    const struct occd_query *alone, *in_small_blocks, *beside_rivals;
    /* These end with NULL, or are NULL. */
    const struct audit_variant *const *rivals;
    const struct occd_kernel *const *rival_kernels;
};

/* A variant on one GPU. */
struct audit_trial {
    struct occd_finding shown;
    const struct audit_variant *variant;
    const struct audit_gpu *gpu;
    enum audit_obstacle obstacle;
    int64_t capacity_alone;
};

struct audit {
    struct occd_audit result;
    struct call *call;
    msgpack_zone *zone; /* the call's, once that has succeeded; the audit itself is in it */
    occd_build *build;
    struct occd_audit_options options;
    struct occd_query typed;

    struct proto_buffer homes, gpus; /* of pointers to struct audit_gpu */
    bool judges_at_home;             /* each launch is judged only on the GPU that recorded it */
    struct proto_buffer subjects;    /* of pointers; the launches come first, in listing order */
    size_t launch_count;
    bool has_builds;
    bool lacks_waits; /* a launch has no kernel in the builds, and no waits of its own */
    const struct occd_listing *kernels; /* the last listing of the builds' kernels */
    struct proto_buffer warnings;       /* of texts */
};

/* A question that several variants share, and its answer on the GPU in hand. */
struct audit_question {
    struct occd_query query;
    struct audit_room room;
};

static inline bool audit_has_typed_grid(const struct audit *audit)
{
    return proto_given(audit->typed.blocks) || proto_given(audit->typed.grid_per_sm) ||
           proto_given(audit->options.programs);
}

/* Beside a recording, only a detailed audit gives the limit of a kernel that never ran. */
static inline bool audit_wants_every_limit(const struct audit *audit)
{
    return audit_has_typed_grid(audit) || audit->options.detail != OCCD_EXPLAIN_FAMILIES;
}

static inline bool audit_gives_limits(const struct audit *audit)
{
    return !audit->launch_count || audit_wants_every_limit(audit);
}

static inline struct audit_room audit_room_of(const struct occd_query *query)
{
    return ((const struct audit_question *)query)->room;
}

/* A variant's query as it is sent to one GPU. */
static inline struct occd_query audit_query_on(const struct occd_query *query,
                                               const struct audit_gpu *gpu)
{
    struct occd_query placed = *query;

    placed.device = gpu->name;
    /* A context that was recorded on a larger GPU can have no more than all of this one. */
    if (placed.sms > gpu->most_sms)
        placed.sms = OCCD_UNSET;
    placed.sms = proto_or(placed.sms, gpu->sms);
    return placed;
}

static inline void audit_count_as(struct audit_subject *subject, enum occd_outcome outcome)
{
    if (!subject->outcome || outcome < subject->outcome)
        subject->outcome = outcome;
}

/* A launch whose grid is not recorded may have any. */
static inline int64_t audit_blocks_of(const struct audit_variant *launch)
{
    return proto_or(launch->kernel->recorded->blocks, PROTO_MAX_SMS);
}

/* The registers that a block really has, for each thread. */
static inline int64_t audit_allocated_regs(const struct occd_query *query)
{
    return (query->regs + 7) / 8 * 8;
}

static inline bool audit_doubts_setmaxnreg(const struct occd_query *query)
{
    return proto_given(query->regs) && query->setmaxnreg_regs > audit_allocated_regs(query);
}

static inline bool audit_needs_whole_grid(enum audit_need need)
{
    return need < NEED_POLLS;
}

/* gpus.c */

struct audit_gpu *audit_find_home(struct audit *audit, const struct occd_recorded_gpu *recorded);

/* Whether the GPU is of the model that recorded the launches of `home`. */
bool audit_is_same_model(const struct audit_gpu *home, const struct audit_gpu *gpu);

/* Chooses the GPUs, once the launches' homes are known. */
void audit_choose_gpus(struct audit *audit);

/* judge.c */

/* Makes the subjects and their questions, and has the rules judge them on each GPU. */
void audit_judge(struct audit *audit);

/* rules.c */

/* Gives its `rivals` to each launch that needs its whole grid. The variants are all launches. */
void audit_find_rivals(struct audit *audit, const struct proto_buffer *variants);

/* Adds the variant's outcome on this GPU to its subject. Its questions must have their answers. */
void audit_judge_variant(struct audit *audit, const struct audit_variant *variant,
                         const struct audit_gpu *gpu);

/* Whether the launch finished where it was recorded, with no more room than this. */
bool audit_had_no_more_room(const struct audit *audit, const struct audit_trial *trial,
                            struct audit_room here);

/* explain.c */

/* Gives the trial its words. */
void audit_explain(struct audit *audit, struct audit_trial *trial);
void audit_chart(struct audit *audit, struct audit_trial *trial);
const char *audit_why_zero(struct audit *audit, const struct audit_trial *trial);

#endif
