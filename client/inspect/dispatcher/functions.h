/* Device functions that are compiled apart, each described by a JSON file as in RCCL's build. */
#ifndef INSPECT_DISPATCHER_FUNCTIONS_H
#define INSPECT_DISPATCHER_FUNCTIONS_H

#include "client/inspect/target.h"

/* In the order of weight. A figure that the file lacks is PROTO_UNSET. */
enum inspect_resource {
    INSPECT_VGPRS, /* with the AGPRs */
    INSPECT_AGPRS,
    INSPECT_SGPRS, /* with the special ones */
    INSPECT_SCRATCH,
    INSPECT_LDS,
    INSPECT_VGPR_SPILLS,
    INSPECT_SGPR_SPILLS,
    INSPECT_RESOURCE_COUNT,
};

/* As in the files: "vgpr_count" and so on. */
extern const char *const inspect_resource_keys[];

struct inspect_function {
    char *name; /* safe to print */
    int64_t profile[INSPECT_RESOURCE_COUNT];
};

/* All zeros is an empty set. */
struct inspect_functions {
    struct inspect_function *items; /* once finished: heaviest first, equal profiles together */
    size_t count, capacity;
    char target[PROTO_TARGET_SIZE]; /* if the files name one */
    int64_t most[INSPECT_RESOURCE_COUNT];
    bool incomplete; /* a file lacks a figure, so a maximum may be too low */
    struct proto_notes warnings;
};

/* The registers of a kernel that can call every function. */
struct inspect_needs {
    int64_t plain_vgprs;       /* without the AGPRs */
    int64_t least_plain_vgprs; /* what that may have been before it was rounded up */
    int64_t accum_offset;      /* unset unless AGPRs follow the VGPRs in one file */
    int64_t next_free_vgpr;
};

/* Reads each .json file of the directory, and finishes the set. Free it after a failure too. */
int inspect_read_functions(struct inspect_functions *functions, const char *directory,
                           struct proto_error *error);

/* Adds one file. One that describes no function adds its name to `others` instead. */
int inspect_add_function(struct inspect_functions *functions, const char *file_name,
                         struct inspect_bytes json, struct proto_notes *others,
                         struct proto_error *error);

/* Sorts a set that is not empty, and finds its maximums and warnings. */
void inspect_finish_functions(struct inspect_functions *functions);

/* A group is a run of functions with one profile. This gives the index after its last. */
size_t inspect_group_end(const struct inspect_functions *functions, size_t first);
size_t inspect_count_groups(const struct inspect_functions *functions);

/* For a blank target, AGPRs are taken to share the VGPRs' file, which needs the most. */
struct inspect_needs inspect_find_needs(const struct inspect_functions *functions,
                                        const char *target);

/* Fails if the functions cannot have been built for the target. Warns of a figure that it needs. */
int inspect_check_target(struct inspect_functions *functions, const char *target,
                         struct proto_error *error);

void inspect_functions_free(struct inspect_functions *functions);

#endif
