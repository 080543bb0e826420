/*
 * Holds the assembly of dispatcher kernels against the device functions that they call. Those are
 * compiled apart, and each is described by a JSON file as in RCCL's build.
 */
#ifndef INSPECT_DISPATCHER_DISPATCHER_H
#define INSPECT_DISPATCHER_DISPATCHER_H

#include "client/inspect/reader.h"

/* Functions are sorted by these figures, in this order. One that a file lacks is PROTO_UNSET. */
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
    bool opens_group; /* a group is a run of functions with the same profile */
};

/* All zeros is an empty set. */
struct inspect_functions {
    /* These are struct inspect_function. Once the set is finished, the heaviest come first. */
    struct proto_buffer items;
    size_t count, groups;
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

/* For a blank target, AGPRs are taken to share the VGPRs' file, which needs the most. */
struct inspect_needs inspect_find_needs(const struct inspect_functions *functions,
                                        const char *target);

/* Fails if the functions cannot have been built for the target. Warns of a figure that it needs. */
int inspect_check_target(struct inspect_functions *functions, const char *target,
                         struct proto_error *error);

void inspect_functions_free(struct inspect_functions *functions);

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
    struct inspect_reader reader;   /* owns the kernels' names */
};

/* These add their warnings to those of the functions. Free the dispatcher after a failure too. */
int inspect_read_dispatcher(struct inspect_dispatcher *dispatcher, const char *path,
                            struct inspect_functions *functions, struct proto_error *error);
int inspect_check_dispatcher(struct inspect_dispatcher *dispatcher, struct inspect_bytes text,
                             struct inspect_functions *functions, struct proto_error *error);

void inspect_dispatcher_free(struct inspect_dispatcher *dispatcher);

#endif
