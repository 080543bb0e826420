/* The distinct launches of all of a collection's recordings. */
#ifndef INSPECT_RECORDINGS_LAUNCHES_H
#define INSPECT_RECORDINGS_LAUNCHES_H

#include "client/inspect/kernel.h"
#include "client/inspect/occd_inspect.h"
#include "proto/base/set.h"

/* How a recording gives what it gives. */
enum inspect_trait {
    INSPECT_ONE_SMEM = 1, /* `smem` includes the static shared memory */
    INSPECT_RESPELT = 2,  /* the name is in the words of NVIDIA's demangler */
};

/* What tells launches apart. It has no padding. */
struct inspect_shape {
    const struct inspect_name *name;
    const struct occd_recorded_gpu *gpu; /* or NULL */
    struct inspect_figures figures;
    struct inspect_launch launch;
    int32_t vendor, traits;
};

/* What the launching call shows. A trace may have lost it for some launches of a shape. */
struct inspect_call {
    int32_t cooperative;
    int32_t plain; /* it has no way to set a cluster size */
};

struct inspect_launched {
    struct inspect_shape shape;
    int64_t count;
    struct inspect_call call;
    const struct inspect_image *image; /* stands for the first recording that has it */
};

/* Positions of launches that ran at the same time. Each pair is there once, the lower first. */
struct inspect_overlap {
    uint32_t one, other;
};

struct inspect_launches {
    struct set launched, overlaps;
    struct set gpus; /* recording.c keeps one for each model here */
    size_t recordings;
    bool asked_for; /* they did not just lie among builds */
};

#endif
