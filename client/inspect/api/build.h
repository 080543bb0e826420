/* What stands behind an occd_build. */
#ifndef INSPECT_API_BUILD_H
#define INSPECT_API_BUILD_H

#include "client/inspect/scan.h"

struct occd_build {
    struct inspect_collection *collection;
    const char *pattern; /* or NULL */
    bool finds_waits;
    bool searched; /* kernels now point to their images, which must not move */
};

static inline size_t inspect_failure_count(const struct inspect_collection *collection)
{
    return ARRAY_COUNT(struct proto_error, collection->failures);
}

/*
 * Runs work that may read images, and waits for it. The demangler needs more stack than a caller's
 * thread may have, so it runs on another.
 */
int inspect_run_reading(int (*work)(void *context), void *context);

#endif
