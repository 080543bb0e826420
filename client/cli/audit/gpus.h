/* The GPUs that an audit is about. These die on failure. */
#ifndef CLI_AUDIT_GPUS_H
#define CLI_AUDIT_GPUS_H

#include "client/cli/audit/audit.h"

/* The one that --device names, or the caller's first. */
void audit_add_named_gpu(struct audit *audit);

/* Each of a list of struct proto_device. */
void audit_add_gpus(struct audit *audit, struct proto_list devices);

/* One of each kind, among the exports that are valid. */
void audit_add_inventory(struct audit *audit);

/* False if the recording says too little of its GPU. */
bool audit_find_home(struct audit *audit, const struct occd_recorded_gpu *recorded,
                     struct audit_gpu *gpu);

/* NVIDIA H20 (sm_90, 78 SMs) */
struct phrase audit_gpu_phrase(const struct audit_gpu *gpu);

#endif
