/* A GPU, a MIG instance or a partition: whatever a job sees as one device. */
#ifndef PROTO_DEVICE_H
#define PROTO_DEVICE_H

#include "proto/base/target.h"
#include "proto/codec/codec.h"

#define PROTO_ID_SIZE 96
#define PROTO_REASON_SIZE 256
#define PROTO_MAX_SMS 65536
#define PROTO_MAX_DEVICES 512 /* of one vendor on one node */

enum proto_origin {
    PROTO_LIVE = 1,
    PROTO_CACHED,
    PROTO_INVENTORY,
    PROTO_CATALOG,
};
extern const char *const proto_origin_names[];

enum proto_probe_state {
    PROTO_UNMEASURED = 1,
    PROTO_AGREES,
    PROTO_DISAGREES,
};
extern const char *const proto_probe_state_names[];

/* "SM" is a CU on gfx9 and a WGP from gfx10 on. */
struct proto_device {
    /* From the worker. */
    char name[128];
    enum proto_vendor vendor;
    char arch[PROTO_ARCH_SIZE];     /* sm_90, gfx942 */
    int64_t sms;                    /* unset only for a bare architecture */
    char target[PROTO_TARGET_SIZE]; /* AMD: the architecture with features, gfx942:xnack- */
    char uuid[48];                  /* GPU-... or MIG-...; may be blank or repeat on AMD */
    char pci[24];                   /* 0000:3b:00.0, in lower case; a MIG instance has its GPU's */
    int64_t ordinal;                /* as the runtime counts when nothing is hidden */
    char partition[32];             /* 3g.40gb, CPX; blank for a whole GPU */
    char driver[48];                /* the versions of driver and runtime, as text */
    int64_t memory;                 /* bytes */
    int64_t xcds;                   /* AMD: dies that blocks are dealt to in turn */
    char device_file[40];           /* what a job must be allowed to open; blank if unknown */
    bool cooperative;
    bool clusters;
    bool pdl;
    bool mps; /* an MPS daemon serves it, so a job may have only a share of its SMs */
    /* The kernel driver lists it and the runtime does not. `doubt` has the likely cause. */
    bool missing;
    int64_t missing_before; /* the missing GPUs that `ordinal` counts, and the runtime does not */
    /* The numbers in the device files of the vendor's GPUs that occd may not open, such as 1,3. */
    char withheld_minors[256];
    char cannot_probe[PROTO_REASON_SIZE]; /* why; the daemon adds what its own probes meet */

    /* From the worker, where the vendor's figures can be trusted. They win over the tables. */
    int64_t threads_per_sm;
    int64_t threads_per_block;
    int64_t regs_per_sm;
    int64_t regs_per_block;
    int64_t smem_per_sm;
    int64_t smem_per_block; /* with opt-in */
    int64_t smem_reserved;
    int64_t blocks_per_sm;

    /* From the daemon. */
    char id[PROTO_ID_SIZE]; /* unique on its node: the UUID where that suffices, or catalog name */
    int64_t index;
    int64_t sms_max; /* of a catalog name that covers several cards; `sms` is then the fewest */
    enum proto_origin origin;
    char doubt[PROTO_REASON_SIZE];    /* why these properties may be out of date */
    enum proto_vendor missing_vendor; /* has GPUs on this node that could not be listed */
    struct proto_list missing_gpus;   /* of struct proto_device: this node's that are `missing` */
    enum proto_probe_state probe_state;
    int64_t probed_at;              /* seconds since the epoch */
    struct proto_list measurements; /* of struct proto_measurement */
    /* No property or count of its own gives it less capacity than its architecture's rules do. */
    bool typical;
    bool typical_cooperative; /* that holds for cooperative launches too */
};
extern const struct proto_message proto_device_message;

/* A format and its arguments, which say of a missing GPU which it is and why. */
#define PROTO_MISSING(gpu)                                                                         \
    "the GPU at %s (%s) is missing: %s", (gpu)->pci, (gpu)->name, (gpu)->doubt

/* Blanks all that cannot change an answer, in its measurements too. */
void proto_anonymize_device(struct proto_device *device);

/* Arguments of `devices`. The result is an array of devices. */
struct proto_devices_request {
    bool catalog;      /* the catalog instead of the local GPUs */
    bool inventory;    /* one device of each kind in the inventory instead */
    bool measurements; /* include them */
    bool history;      /* include the retired ones too */
    char device[128];  /* only this one, local or not */
};
extern const struct proto_message proto_devices_request_message;

#endif
