/* The embedded AMD code objects, and the census kernels in them. */
#ifndef WORKER_AMD_IMAGE_H
#define WORKER_AMD_IMAGE_H

#include <stdint.h>

#include "kernels/images.h"

/* An unset `wave` is the architecture's default. NULL if this build has none. */
const struct kernels_image *amd_image_find(const char *arch, int64_t wave, bool cu_mode);

/* The counts are the kernel descriptor's, which the hardware obeys; HIP tells the metadata's. */
struct amd_variant {
    char name[48];
    int64_t vgprs; /* AGPRs included */
    int64_t sgprs; /* 0 from gfx10 on, where every wave gets all */
};

/* Finds the variant with the fewest VGPRs, and then SGPRs, that has at least these. */
bool amd_image_find_variant(const struct kernels_image *image, int64_t vgprs, int64_t sgprs,
                            struct amd_variant *best);

#endif
