/* The query that a kernel or a recorded launch makes on a GPU, and the daemon's answer. */
#ifndef CLI_AUDIT_QUESTION_H
#define CLI_AUDIT_QUESTION_H

#include "client/cli/audit/audit.h"

struct posed {
    const struct proto_device *device;
    struct proto_query query;
};

/* It points into itself, so it is not to be copied. */
struct audit_question {
    struct posed posed;
    struct proto_shape with[PROTO_MAX_WITH];
    struct proto_error refusal; /* of the readers or the daemon, unless its code is PROTO_OK */
};

/* With the audit's options, or for `as_recorded` with none. False leaves a refusal. */
bool audit_pose(struct audit *audit, const struct audit_case *item, bool as_recorded,
                struct audit_question *question);

/* Adds the launches that overlapped it to `with`. Returns whether there was one. */
bool audit_crowd(struct audit *audit, const struct audit_case *item,
                 struct audit_question *question);

/* Asks `fit`, or without a grid `occupancy`. False leaves a refusal. Dies without a daemon. */
bool audit_ask(struct audit *audit, struct audit_question *question, struct proto_answer *answer);

/* Drops what the input leaves open, so that the answer's limiters are those of the figures.
 * Returns whether it leaves anything open. */
bool audit_take_as_read(struct proto_query *query);

static inline size_t audit_overlaps(const struct occd_kernel *kernel)
{
    size_t count = 0;

    while (kernel->recorded && kernel->recorded->overlaps[count])
        count++;
    return count;
}

#endif
