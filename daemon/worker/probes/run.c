/* Runs a probe, and keeps it out of the way of any job on its GPU. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/worker/gpu.h"

#define WATCH_INTERVAL_MS 50
#define JOB_STARTED "a job has started on it"

/*
 * A thread that watches for a job on the GPU, and then ends the worker unless its probe is forced.
 * While it runs, the probe leaves NVML and the GPU's list of nodes alone.
 */
struct watcher {
    const struct gpu *gpu;
    pthread_t thread;
    int stop_fd;
    bool saw_job;
};

/* The probe's own thread may be deep in the driver. An exit frees the GPU wherever it is. */
static void *watch(void *argument)
{
    struct watcher *watcher = argument;
    struct pollfd stop = {.fd = watcher->stop_fd, .events = POLLIN};

    while (poll(&stop, 1, WATCH_INTERVAL_MS) <= 0) {
        watcher->saw_job |= watcher->gpu->vendor->has_other_user(watcher->gpu);
        if (watcher->saw_job && !watcher->gpu->worker->job.probe.request.force)
            worker_exit(&(struct proto_done){.outcome = PROTO_OUTCOME_BUSY,
                                             .message = JOB_STARTED,
                                             .kernels = true,
                                             .load = PROTO_LOAD_BUSY});
    }
    return NULL;
}

static int start_watching(struct watcher *watcher, const struct gpu *gpu)
{
    *watcher = (struct watcher){.gpu = gpu, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    int failure =
        watcher->stop_fd < 0 ? errno : pthread_create(&watcher->thread, NULL, watch, watcher);

    if (!failure)
        return 0;
    if (watcher->stop_fd >= 0)
        close(watcher->stop_fd);
    return worker_fail(gpu->worker, PROTO_OUTCOME_FAILED, "cannot watch for jobs: %s",
                       strerror(failure));
}

static void stop_watching(struct watcher *watcher)
{
    eventfd_write(watcher->stop_fd, 1);
    pthread_join(watcher->thread, NULL);
    close(watcher->stop_fd);
}

#define SETTLE_STEP_MICROSECONDS 50000

bool probe_has_kernels(enum proto_vendor vendor)
{
    for (const struct kernels_image *image = kernels_images; image->start; image++)
        if (vendor == (image->gfx ? PROTO_AMD : PROTO_NVIDIA))
            return true;
    return false;
}

static int check_request(struct worker *worker)
{
    const struct proto_probe_request *request = &worker->job.probe.request;
    bool nvidia = worker->job.vendor == PROTO_NVIDIA;
    const char *complaint = NULL;

    if (request->kind == PROTO_PROBE_PDL && !worker->job.probe.device.pdl)
        return worker_fail(worker, PROTO_OUTCOME_UNSUPPORTED,
                           "not supported on this device: programmatic dependent launch needs "
                           "NVIDIA compute capability 9.0 or later");
    if (!probe_has_kernels(worker->job.vendor))
        return worker_fail(worker, PROTO_OUTCOME_UNSUPPORTED,
                           "this build lacks the %s probes: it was made without %s",
                           nvidia ? "NVIDIA" : "AMD", nvidia ? "nvcc" : "clang");
    if (!request->kind)
        complaint = "this worker does not know that probe";
    else if (request->kind == PROTO_PROBE_CAPACITY)
        complaint = request->shapes.count ? NULL : "the capacity probe needs a shape";
    else if (!proto_given(request->iterations))
        complaint = "the probe needs `iterations`";
    else if (request->kind == PROTO_PROBE_REDUCE && !proto_given(request->n))
        complaint = "the reduction needs `n`";
    else if (request->kind == PROTO_PROBE_REDUCE &&
             (request->threads < 1 || request->threads & (request->threads - 1)))
        complaint = "the reduction needs `threads` to be a power of two";
    return complaint ? worker_fail(worker, PROTO_OUTCOME_FAILED, "%s", complaint) : 0;
}

/* The result will be stored under the device as the daemon knows it. */
static int check_device(struct gpu *gpu)
{
    const struct proto_device *now = &gpu->device, *then = &gpu->worker->job.probe.device;

    if (strcmp(now->uuid, then->uuid) != 0 || strcmp(now->pci, then->pci) != 0 ||
        strcmp(now->arch, then->arch) != 0 || strcmp(now->driver, then->driver) != 0 ||
        strcmp(now->partition, then->partition) != 0 || now->sms != then->sms)
        return worker_fail(gpu->worker, PROTO_OUTCOME_FAILED,
                           "the device or its driver has changed since it was listed: run "
                           "`occ rescan`");
    if (gpu->worker->job.probe.request.kind == PROTO_PROBE_REDUCE && !gpu_can_cooperate(gpu))
        return worker_fail(gpu->worker, PROTO_OUTCOME_UNSUPPORTED,
                           "not supported on this device: %s",
                           now->cooperative ? "a cooperative launch from a module needs HIP 5.5"
                                            : "it has no cooperative launch");
    return 0;
}

/* A probe that has just ended, this one or the one before, must not pass for a job. */
static enum proto_load settled_load(struct gpu *gpu, const char **reason)
{
    double deadline = SECONDS_NOW() + gpu->vendor->settle_seconds;
    enum proto_load load;

    while ((load = gpu->vendor->load(gpu, reason)) == PROTO_LOAD_BUSY && SECONDS_NOW() < deadline)
        usleep(SETTLE_STEP_MICROSECONDS);
    return load;
}

static int check_load(struct gpu *gpu, enum proto_load *load)
{
    const struct proto_probe_job *probe = &gpu->worker->job.probe;
    const char *reason = NULL;

    *load = settled_load(gpu, &reason);
    if (*load != PROTO_LOAD_BUSY)
        reason = gpu->restriction;
    if (!reason && *load == PROTO_LOAD_UNKNOWN && probe->only_if_idle)
        reason = "nothing tells whether it is in use";
    if (!reason || probe->request.force)
        return 0;
    gpu->worker->done.lasting = *load != PROTO_LOAD_BUSY;
    return worker_fail(gpu->worker, PROTO_OUTCOME_BUSY, "%s", reason);
}

static enum proto_load load_throughout(struct gpu *gpu, enum proto_load before)
{
    const char *reason;

    if (before == PROTO_LOAD_BUSY)
        return before;
    enum proto_load after = settled_load(gpu, &reason);
    return after == PROTO_LOAD_IDLE ? before : after;
}

/* Returns whether a job came meanwhile. */
static bool run_kernels(struct gpu *gpu)
{
    static void (*const probes[])(struct gpu *) = {[PROTO_PROBE_CAPACITY] = probe_capacity,
                                                   [PROTO_PROBE_REDUCE] = probe_reduce,
                                                   [PROTO_PROBE_PDL] = probe_pdl};
    struct watcher watcher;

    worker_progress(gpu->worker, "loading the kernels", 0, 1);
    if (start_watching(&watcher, gpu) < 0)
        return false;
    if (gpu_open(gpu) == 0)
        probes[gpu->worker->job.probe.request.kind](gpu);
    gpu_close(gpu);
    stop_watching(&watcher);
    return watcher.saw_job;
}

/* A job may have taken the memory that the probe then lacked. */
static void blame_any_job(struct gpu *gpu)
{
    struct worker *worker = gpu->worker;

    if (worker->done.outcome != PROTO_OUTCOME_FAILED || worker->job.probe.request.force ||
        !gpu->vendor->has_other_user(gpu))
        return;
    worker->done.outcome = PROTO_OUTCOME_BUSY;
    PROTO_SET_TEXT(worker->done.message, JOB_STARTED);
}

void probe_run(struct worker *worker, const struct gpu_vendor *vendor)
{
    struct gpu gpu = {.worker = worker, .vendor = vendor, .device = worker->job.probe.device};
    enum proto_load load;

    if (check_request(worker) < 0)
        return;
    vendor->find_users(&gpu);
    /* A probe that nobody asked for comes back, so it does not start a runtime beside a job. */
    if ((worker->job.probe.only_if_idle && check_load(&gpu, &load) < 0) || vendor->find(&gpu) < 0 ||
        check_device(&gpu) < 0 || check_load(&gpu, &load) < 0)
        return;
    if (run_kernels(&gpu))
        load = PROTO_LOAD_BUSY;
    blame_any_job(&gpu);
    worker->done.load = load_throughout(&gpu, load);
    if (worker->done.load == PROTO_LOAD_BUSY)
        proto_note(&worker->done.notes, "the GPU was in use, so these figures may be low");
}
