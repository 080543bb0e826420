#include "daemon/worker/nvidia/image.h"

#include <stdio.h>

/* Machine code runs on later members of its family, PTX on all that is later. */
static const struct kernels_image *newest_image(const struct proto_device *device, bool ptx)
{
    int sm = proto_parse_sm(device->arch).number;
    const struct kernels_image *found = NULL;

    for (const struct kernels_image *image = kernels_images; image->start; image++)
        if (image->sm && image->ptx == ptx && image->sm <= sm &&
            (ptx || proto_same_family(image->sm, sm)))
            found = image;
    return found;
}

/* Machine code loads in any driver of its toolkit's major version; PTX needs the minor too. */
const struct kernels_image *nvidia_image_choose(struct proto_device *device, int driver,
                                                bool only_ptx)
{
    const struct kernels_image *image = only_ptx ? NULL : newest_image(device, false);

    if (!image && !(image = newest_image(device, true)))
        snprintf(device->cannot_probe, sizeof device->cannot_probe,
                 "this build holds no kernels for %s; CUDA 12 builds them from sm_60 on",
                 device->arch);
    else if (driver < (image->ptx ? image->toolkit : image->toolkit / 1000 * 1000))
        snprintf(device->cannot_probe, sizeof device->cannot_probe,
                 "the driver (%s) is too old for kernels built with CUDA %d.%d: update it, or "
                 "build occd with an older toolkit",
                 device->driver, image->toolkit / 1000, image->toolkit % 1000 / 10);
    else
        return image;
    return NULL;
}
