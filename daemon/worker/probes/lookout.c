#include "daemon/worker/probes/lookout.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define INTERVAL_MS 50

/* The probe's own thread may be deep in the driver. An exit frees the GPU wherever it is. */
static void *watch(void *argument)
{
    struct lookout *lookout = argument;
    struct pollfd stop = {.fd = lookout->stop_fd, .events = POLLIN};

    while (poll(&stop, 1, INTERVAL_MS) <= 0) {
        lookout->saw_job |= lookout->gpu->vendor->has_company(lookout->gpu);
        if (lookout->saw_job && !lookout->gpu->worker->job.probe.request.force)
            worker_exit(&(struct proto_done){.outcome = PROTO_OUTCOME_BUSY,
                                             .message = LOOKOUT_REASON,
                                             .kernels = true,
                                             .load = PROTO_LOAD_BUSY});
    }
    return NULL;
}

int lookout_start(struct lookout *lookout, const struct gpu *gpu)
{
    *lookout = (struct lookout){.gpu = gpu, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    int failure =
        lookout->stop_fd < 0 ? errno : pthread_create(&lookout->thread, NULL, watch, lookout);

    if (!failure)
        return 0;
    if (lookout->stop_fd >= 0)
        close(lookout->stop_fd);
    lookout->gpu = NULL;
    return worker_fail(gpu->worker, PROTO_OUTCOME_FAILED, "cannot watch for jobs: %s",
                       strerror(failure));
}

void lookout_stop(struct lookout *lookout)
{
    if (!lookout->gpu)
        return;
    eventfd_write(lookout->stop_fd, 1);
    pthread_join(lookout->thread, NULL);
    close(lookout->stop_fd);
    lookout->gpu = NULL;
}
