/* AMD's devices, through the HIP runtime and sysfs. Nothing here makes a queue. */
#ifndef WORKER_AMD_AMD_H
#define WORKER_AMD_AMD_H

#include "daemon/worker/runtime.h"
#include "kernels/images.h"

/* The kernel driver, KFD, tells in sysfs what HIP does not. Any of its files may be absent. */

#define KFD_MAX_PARTITIONS 16
#define KFD_MAX_NODES 256

/* A GPU, or a partition of one. */
struct kfd_node {
    char pci[24];
    int64_t gpu_id, xcds, cus, simds_per_cu, render_minor;
    int64_t gfx_version; /* 90010 for gfx90a; 0 if the driver is too old to tell */
    uint64_t unique_id;
};

/* The topology nodes in one PCI slot: a GPU, or its partitions in the runtime's order. */
struct kfd_nodes {
    char slot[24]; /* the PCI id without its function */
    size_t count;
    struct kfd_node items[KFD_MAX_PARTITIONS];
};

void kfd_find_nodes(const struct worker *worker, const char *pci, struct kfd_nodes *nodes);

/* Whether another process has a compute queue on any of the nodes, given whether this one has. */
enum proto_load kfd_load(const struct worker *worker, const struct kfd_nodes *nodes,
                         bool own_queue);

/* Whether the GPU's own activity counter shows work, which may be graphics. */
bool kfd_is_active(const struct worker *worker, const struct kfd_nodes *nodes);

/* Sends a `device` for each GPU and partition, the missing ones too. */
void amd_enumerate(struct worker *worker);

/* `nodes` gets the device's own node, or every node that could be it. */
int amd_describe(const struct runtime *hip, int ordinal, int *handle, struct proto_device *device,
                 struct kfd_nodes *nodes);

void amd_name_device_file(const struct kfd_node *node, struct proto_device *device);

/* An unset `wave` is the architecture's default. NULL if this build has none. */
const struct kernels_image *amd_image_find(const char *arch, int64_t wave, bool cu_mode);

#endif
