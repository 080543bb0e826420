/* What only NVML can tell: the MIG instances, and who else uses a GPU. */
#ifndef WORKER_NVIDIA_NVML_H
#define WORKER_NVIDIA_NVML_H

#include "daemon/worker/runtime.h"

#define NVML_MAX_UNITS 1024
#define NVML_MAX_MINORS 256

/* Every whole GPU that is not in MIG mode, and every MIG instance. */
struct nvml_units {
    bool mig; /* some GPU is in MIG mode */
    bool mig_by_minor[NVML_MAX_MINORS];
    size_t excused; /* other GPUs that CUDA cannot list, as this process may not open them */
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

/* The same for a process that has a context there, and so cannot go by the memory in use. */
bool nvml_has_company(const struct nvml *nvml, void *handle);

#endif
