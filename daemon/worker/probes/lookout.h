/* A thread that ends the worker as soon as a job shows on the GPU that is being probed. */
#ifndef WORKER_PROBES_LOOKOUT_H
#define WORKER_PROBES_LOOKOUT_H

#include <pthread.h>

#include "daemon/worker/gpu.h"

#define LOOKOUT_REASON "a job has started on it"

/* All zeros is one that does not run. */
struct lookout {
    const struct gpu *gpu;
    pthread_t thread;
    int stop_fd;
};

/* Until lookout_stop(), the caller leaves NVML and the GPU's list of nodes alone. */
int lookout_start(struct lookout *lookout, const struct gpu *gpu);
void lookout_stop(struct lookout *lookout);

#endif
