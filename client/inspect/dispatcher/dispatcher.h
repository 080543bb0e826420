/* Holds the assembly of dispatcher kernels against the functions that they call. */
#ifndef INSPECT_DISPATCHER_DISPATCHER_H
#define INSPECT_DISPATCHER_DISPATCHER_H

#include "client/inspect/dispatcher/functions.h"
#include "client/inspect/reader.h"

struct inspect_check {
    const char *key; /* as in the assembly */
    int64_t value, needed;
    bool ok;
};

struct inspect_checks {
    struct inspect_check items[5];
    size_t count;
};

struct inspect_dispatch {
    struct inspect_kernel built;
    struct inspect_kernel updated; /* with every value that is needed */
    bool calls;                    /* false if it needs nothing of the functions */
    struct inspect_checks descriptor, metadata;
};

/* All zeros is an empty one. */
struct inspect_dispatcher {
    char target[PROTO_TARGET_SIZE];
    struct inspect_dispatch *kernels;
    size_t count;
    struct inspect_checks maximums; /* the amdgpu.max_num_* that the file defines */
    size_t outdated;                /* checks that are not ok */
    struct proto_notes warnings;
    struct inspect_reader reader; /* owns the kernels' names */
};

/* Free the dispatcher after a failure too. */
int inspect_read_dispatcher(struct inspect_dispatcher *dispatcher, const char *path,
                            struct inspect_functions *functions, struct proto_error *error);
int inspect_check_dispatcher(struct inspect_dispatcher *dispatcher, struct inspect_bytes text,
                             struct inspect_functions *functions, struct proto_error *error);

void inspect_dispatcher_free(struct inspect_dispatcher *dispatcher);

#endif
