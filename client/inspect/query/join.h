/* Joins each recorded launch, by its name, to the kernel of a build that it would run. */
#ifndef INSPECT_QUERY_JOIN_H
#define INSPECT_QUERY_JOIN_H

#include "client/inspect/collection.h"
#include "client/inspect/recordings/launches.h"

struct inspect_row {
    const struct inspect_launched *launched;
    struct inspect_kernel kernel; /* with its launch; before inspect_figures_on() */
    bool joined;
};

/* In the order of the collection's launches. The caller frees `rows`. */
struct inspect_rows {
    struct inspect_row *rows;
    size_t count;
};

/*
 * The launches that match the collection's pattern, by their own name or their kernel's. Kernels
 * are those for the search's device, or else for the GPU that ran each launch. Where that is not
 * known either, it is taken to be the search's `arch`. Fails only without memory.
 */
int inspect_join(struct inspect_collection *collection, const struct inspect_search *search,
                 struct inspect_rows *rows, struct proto_error *error);

#endif
