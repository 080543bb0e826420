/* NVIDIA's devices, through the CUDA driver and NVML. Nothing here makes a context. */
#ifndef WORKER_NVIDIA_DEVICES_H
#define WORKER_NVIDIA_DEVICES_H

#include "daemon/worker/nvidia/nvml.h"

/* Sends a `device` for each GPU and MIG instance, the missing GPUs too. */
int nvidia_enumerate(struct worker *worker);

/* Initialises CUDA so that it shows only the device with this UUID, and describes that. */
int nvidia_open_only(struct runtime *cuda, const struct nvml *nvml, struct worker *worker,
                     const char *uuid, int *handle, struct proto_device *device);

/* Describes each unit in a child process. `devices` has room for all; returns how many it holds. */
int nvidia_ask_children(struct worker *worker, const struct nvml_units *units,
                        struct proto_device *devices);

#endif
