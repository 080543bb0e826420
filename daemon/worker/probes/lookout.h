/* A thread that watches for a job on the probed GPU. It then ends the worker, unless that is
 * forced. */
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
    bool saw_job;
};

/* Until lookout_stop(), the caller leaves NVML and the GPU's list of nodes alone. */
int lookout_start(struct lookout *lookout, const struct gpu *gpu);
void lookout_stop(struct lookout *lookout);

#endif
