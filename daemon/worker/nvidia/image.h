/* Which of the embedded NVIDIA images a device and its driver can load. */
#ifndef WORKER_NVIDIA_IMAGE_H
#define WORKER_NVIDIA_IMAGE_H

#include "kernels/images.h"
#include "proto/device.h"

/*
 * Machine code if there is any, unless `only_ptx`. `driver` is as cuDriverGetVersion gives it.
 * With NULL, the device's `cannot_probe` says why.
 */
const struct kernels_image *nvidia_image_choose(struct proto_device *device, int driver,
                                                bool only_ptx);

#endif
