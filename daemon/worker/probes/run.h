/* The three probes, and the guard around them. */
#ifndef WORKER_PROBES_RUN_H
#define WORKER_PROBES_RUN_H

#include "daemon/worker/gpu.h"

/* How long a roll call waits for one more block, in microseconds or so. See kernels/roll.h. */
#define PROBE_PATIENCE 1000u
#define PROBE_LONG_PATIENCE 16000u

/* Whether this build holds the vendor's kernels. */
bool probe_has_kernels(enum proto_vendor vendor);

/* Does a probe job: checks the device and its load, runs the probe and sends the results. */
int probe_run(struct worker *worker, const struct gpu_vendor *vendor);

/* These send their own results. */
int probe_capacity(struct gpu *gpu);
int probe_reduce(struct gpu *gpu);
int probe_pdl(struct gpu *gpu);

#endif
