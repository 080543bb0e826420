/* NVIDIA's devices, through the CUDA driver and NVML. Nothing here makes a context. */
#ifndef WORKER_NVIDIA_NVIDIA_H
#define WORKER_NVIDIA_NVIDIA_H

#include "daemon/worker/runtime.h"
#include "kernels/images.h"

#define NVML_MAX_UNITS 1024
#define NVML_MAX_MINORS 256

/* Every whole GPU that is not in MIG mode, and every MIG instance. */
struct nvml_units {
    bool mig; /* some GPU is in MIG mode */
    bool mig_by_minor[NVML_MAX_MINORS];
    size_t denied; /* other GPUs that CUDA cannot list, as this process may not open them */
    size_t count;
    struct nvml_unit {
        void *handle;
        char uuid[96];
    } items[NVML_MAX_UNITS];
};

/* Without NVML the list is empty. It fails only where that would lose MIG instances. */
int nvml_list(const struct nvml *nvml, struct worker *worker, struct nvml_units *units);

/* The handle of the unit with that UUID, or NULL. */
void *nvml_find(const struct nvml_units *units, const char *uuid);

/* Whether clients of MPS run on the unit, wherever their daemon is. False for a NULL handle. */
bool nvml_shows_mps(const struct nvml *nvml, void *handle);

/* Prepares nvml_load() for this device. */
void nvml_focus(struct nvml *nvml, const struct worker *worker, const struct proto_device *device);

/* Whether another process uses the unit. If so, `reason` says how that shows. */
enum proto_load nvml_load(const struct nvml *nvml, void *handle, const char **reason);

/* The same as nvml_load(), for a process whose own context takes memory there. */
bool nvml_has_other_user(const struct nvml *nvml, void *handle);

/* Sends a `device` for each GPU and MIG instance, the missing GPUs too. */
void nvidia_enumerate(struct worker *worker);

/* Initialises CUDA so that it shows only the device with this UUID, and describes that. */
int nvidia_open_only(struct runtime *cuda, const struct nvml *nvml, struct worker *worker,
                     const char *uuid, int *handle, struct proto_device *device);

/*
 * Chooses an embedded image: machine code if there is any, unless `only_ptx`. `driver` is as
 * cuDriverGetVersion gives it. With NULL, the device's `cannot_probe` says why.
 */
const struct kernels_image *nvidia_image_choose(struct proto_device *device, int driver,
                                                bool only_ptx);

#endif
