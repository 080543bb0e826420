/* Where on an inventory a grid fits. */
#ifndef CLI_PLACEMENT_PLACEMENT_H
#define CLI_PLACEMENT_PLACEMENT_H

#include "client/cli/query_options.h"
#include "proto/place.h"

/* Valid until the session's next call. */
struct placement {
    struct session *session;
    const msgpack_object *devices[PROTO_DOES_NOT_FIT + 1]; /* an array for each verdict */
    struct proto_list kinds;                               /* of struct proto_placement_kind */
    struct proto_list rejected;                            /* of struct proto_rejection */
};

/* With --file, each kind of GPU is judged by its own image. */
void placement_ask(struct query_options *options, struct session *session,
                   struct placement *placement);

static inline size_t placement_count(const struct placement *placement, enum proto_verdict verdict)
{
    return placement->devices[verdict]->via.array.size;
}

/* Decodes one device of those with this verdict, and returns its kind. They come by node. */
const struct proto_placement_kind *placement_at(const struct placement *placement,
                                                enum proto_verdict verdict, size_t index,
                                                struct proto_placement *device);

struct placement_node {
    char name[PROTO_NODE_SIZE];
    enum proto_verdict worst;  /* of its GPUs */
    struct proto_list fitting; /* of size_t: the kind of each GPU where the grid fits */
};

/* It holds memory until it has reached the end. */
struct placement_walk {
    struct placement_node node;
    size_t next[PROTO_DOES_NOT_FIT + 1];
    struct proto_buffer fitting;
};
#define PLACEMENT_WALK_INIT {.node.worst = PROTO_FITS}

/* Sets the walk's node, or returns false after the last. */
bool placement_next_node(const struct placement *placement, struct placement_walk *walk);

/* Whether an export could not be read, on whose GPUs the grid may fit. */
bool placement_lacks_exports(const struct placement *placement);

void placement_warn_of_rejections(const struct placement *placement);

void placement_print(const struct placement *placement);
void placement_print_json(const struct placement *placement);

#endif
