/* AMD's devices, through the HIP runtime and sysfs. Nothing here makes a queue. */
#ifndef WORKER_AMD_DEVICES_H
#define WORKER_AMD_DEVICES_H

#include "daemon/worker/amd/kfd.h"
#include "daemon/worker/runtime.h"

/* Sends a `device` for each GPU and partition, the missing ones too. */
int amd_enumerate(struct worker *worker);

/* `nodes` gets the device's own node, or every node that could be it. */
int amd_describe(const struct runtime *hip, int ordinal, int *handle, struct proto_device *device,
                 struct kfd_nodes *nodes);

void amd_name_device_file(const struct kfd_node *node, struct proto_device *device);

#endif
