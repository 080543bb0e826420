/* Triton's cache. A kernel's launch is in NAME.json, and its registers in NAME.cubin or .hsaco. */
#ifndef INSPECT_RECORDINGS_TRITON_H
#define INSPECT_RECORDINGS_TRITON_H

#include "client/inspect/collection.h"

struct inspect_triton {
    const char *binary_suffix; /* ".cubin" or ".hsaco" */
    int64_t threads, smem, cluster;
    bool cooperative, tensor_memory;
};

/*
 * 1 for Triton's metadata, 0 for other JSON or none at all, and -1 for damaged metadata. Beside a
 * binary of the same name, whatever is not JSON counts as damaged.
 */
int inspect_parse_triton(struct inspect_bytes json, bool beside_binary,
                         struct inspect_triton *triton, struct proto_error *error);

/* Completes the kernels of the decoded binary. */
int inspect_apply_triton(const struct inspect_triton *triton, struct inspect_image *image,
                         struct proto_error *error);

/* An archive gives a kernel's files one at a time, in any order, so they are paired at its end. */
struct inspect_triton_member {
    struct inspect_bytes stem; /* of its origin */
    struct inspect_triton triton;
    bool paired;
};

/* Adds a member to the set if it is Triton's metadata. Returns as inspect_parse_triton(). */
int inspect_keep_triton(struct set *members, const struct inspect_scan *scan,
                        struct inspect_bytes json);

/* Completes the binaries among the images from `first` on, and drops their PTX and assembly. */
int inspect_pair_tritons(struct set *members, const struct inspect_scan *scan, size_t first);

#endif
