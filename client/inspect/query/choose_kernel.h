/* Takes a kernel's figures from built files: what stands behind `file` and `kernel`. */
#ifndef INSPECT_QUERY_CHOOSE_KERNEL_H
#define INSPECT_QUERY_CHOOSE_KERNEL_H

#include "client/inspect/collection.h"
#include "proto/query.h"

#define INSPECT_MOST_CANDIDATES 12

struct inspect_chooser {
    struct inspect_collection *collection;
    const char *pattern; /* the collection's */
    bool as_shown;
};

/*
 * Fills in what the query leaves unset, from the image that the driver would load on this device
 * (by its vendor, arch and target). Remarks are added to `notes`. When several kernels with
 * different resources match, it fails with PROTO_INVALID and lists them in `candidates`.
 */
int inspect_choose_kernel(const struct inspect_chooser *chooser, const struct proto_device *device,
                          struct proto_query *query, struct proto_notes *notes,
                          struct proto_notes *candidates, struct proto_error *error);

/* Sorts the kernels by name. If the pattern is the whole name of some, it keeps only those. */
void inspect_order_variants(struct inspect_found *found, const char *pattern);

/*
 * Merges the first of the ordered kernels with its copies that have the same resources. It moves
 * those to the front, and returns how many they are in all.
 */
size_t inspect_merge_variant(const struct inspect_kernel **kernels, size_t count,
                             struct inspect_kernel *merged);

/* Adds the note that says which kernel a query is about. */
void inspect_note_kernel(const struct inspect_kernel *kernel, struct proto_notes *notes);

/* Ends a list that has the first INSPECT_MOST_CANDIDATES of `count`. */
void inspect_note_unlisted(size_t count, struct proto_notes *candidates);

#endif
