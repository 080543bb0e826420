#include "daemon/probes/queue.h"

#include <stdlib.h>
#include <time.h>

#include "daemon/model/verdict.h"
#include "daemon/probes/plan.h"

/* Freed once it is neither queued, nor has a worker, nor waits for the cache. */
struct probe {
    TAILQ_ENTRY(probe) link;
    struct probe_queue *queue;
    struct call call;
    struct proto_job job;
    struct fingerprint fingerprint;
    bool queued, saving, concluded;
    bool retry; /* of a probe that nobody asked for */
    struct worker_process *worker;
    struct cache_waiter waiter;
    struct proto_probe_result result;
    /* The shapes are done with by the time that there are measurements. */
    union {
        struct proto_probe_shape shapes[PROTO_MAX_PROBE_SHAPES];
        struct proto_measurement measurements[PROTO_MAX_PROBE_SHAPES];
    };
};

static void free_if_over(struct probe *probe)
{
    if (probe->queued || probe->worker || probe->saving)
        return;
    TAILQ_REMOVE(&probe->queue->probes, probe, link);
    free(probe);
}

static void conclude(struct probe *probe, int64_t *counter, int priority, const char *how)
{
    probe->concluded = true;
    probe->queued = false;
    /* A GPU can be busy for weeks. */
    if (probe->retry && counter == &probe->queue->discovery->counters->probes_refused)
        return;
    ++*counter;
    log_event(probe->queue->discovery->log, priority, "%s probe of %s: %s",
              proto_probe_names[probe->job.probe.request.kind], probe->job.probe.device.id, how);
}

static void fail(struct probe *probe, enum proto_code code, const char *why)
{
    struct discovery *discovery = probe->queue->discovery;
    bool refused = code == PROTO_BUSY || code == PROTO_UNSUPPORTED;
    struct proto_error error;

    conclude(probe,
             refused ? &discovery->counters->probes_refused : &discovery->counters->probes_failed,
             refused || discovery->options->stdio ? LOG_INFO : LOG_WARNING, why);
    proto_fail(&error, code, "%s", why);
    call_fail(&probe->call, &error);
}

static void cancel(struct probe *probe, const char *why)
{
    if (probe->concluded)
        return;
    if (probe->worker)
        worker_process_cancel(probe->worker);
    fail(probe, PROTO_BUSY, why);
    free_if_over(probe);
}

static void on_abandon(struct call *call)
{
    cancel(CONTAINER_OF(call, struct probe, call), "cancelled by the client");
}

static void on_saved(struct cache_waiter *waiter, bool stored)
{
    struct probe *probe = CONTAINER_OF(waiter, struct probe, waiter);

    probe->saving = false;
    probe->result.stored = stored;
    if (!stored)
        proto_notef(&probe->result.notes, "the counts will be lost when occd stops: %s",
                    probe->queue->discovery->cache.status.message);
    call_reply(&probe->call, &proto_probe_result_message, &probe->result);
    free_if_over(probe);
}

static int keep_counts(struct probe *probe, struct proto_list counts, struct proto_error *error)
{
    const struct proto_device *device = &probe->job.probe.device;
    struct discovery *discovery = probe->queue->discovery;
    bool inconclusive = false;

    if (counts.count == 0)
        return proto_fail(error, PROTO_FAILED, "nothing could be counted%s%s",
                          probe->result.notes.count ? ": " : "",
                          probe->result.notes.count ? probe->result.notes.text : "");
    for (size_t i = 0; i < counts.count; i++) {
        struct proto_measurement *measurement = &probe->measurements[i];

        *measurement = ((const struct proto_measurement *)counts.items)[i];
        measurement->forced = probe->job.probe.request.force;
        measurement->retired = false;
        measurement->time = time(NULL);
        PROTO_SET_TEXT(measurement->driver_version, device->driver);
        if (model_judge(device, measurement, error) < 0)
            return proto_fail(error, PROTO_FAILED, "the worker reported nonsense: %s",
                              error->message);
        probe->result.passed &= measurement->agrees;
        inconclusive |= !measurement->agrees && !registry_is_disagreement(measurement);
    }
    if (inconclusive)
        proto_note(&probe->result.notes,
                   "a low count does not lower capacity unless it is repeatable, not forced, and "
                   "taken on a GPU known to be idle");
    probe->result.measurements = (struct proto_list){probe->measurements, counts.count};
    if (!registry_record(&discovery->registry, &probe->fingerprint, probe->result.measurements))
        return proto_no_memory(error);
    probe->saving = true;
    probe->waiter.on_saved = on_saved;
    cache_save(&discovery->cache, &probe->waiter);
    return 0;
}

static int take_result(struct probe *probe, const struct worker_report *report,
                       struct proto_error *error)
{
    struct proto_probe_result *result = &probe->result;

    proto_init(&proto_probe_result_message, result);
    PROTO_SET_TEXT(result->device, probe->job.probe.device.id);
    result->kind = probe->job.probe.request.kind;
    result->notes = report->done.notes;
    result->passed = true;
    if (result->kind == PROTO_PROBE_CAPACITY)
        return keep_counts(probe, ARRAY_LIST(struct proto_measurement, report->measurements),
                           error);
    if (result->kind == PROTO_PROBE_REDUCE) {
        result->reduce = report->reduce;
        result->passed = report->reduce.correct;
    } else {
        result->pdl = ARRAY_LIST(struct proto_pdl_point, report->pdl);
        for (size_t i = 0; i < result->pdl.count; i++)
            result->passed &= ((const struct proto_pdl_point *)result->pdl.items)[i].correct;
    }
    if (!result->reduce.present && result->pdl.count == 0)
        return proto_fail(error, PROTO_FAILED, "the worker reported no result");
    call_reply(&probe->call, &proto_probe_result_message, result);
    return 0;
}

static void fail_busy(struct probe *probe, const char *why)
{
    bool can_force = !probe->job.probe.only_if_idle && !probe->job.probe.request.force;
    struct proto_error error;

    proto_fail(&error, PROTO_BUSY, "the GPU is left alone: %s%s", why,
               can_force ? "; give force to probe it all the same" : "");
    fail(probe, error.code, error.message);
}

static bool is_of(const struct probe *probe, const struct local_gpu *local)
{
    return !strcmp(probe->fingerprint.text, local->fingerprint.text);
}

/* Keeps why a GPU is left without a count, and whether it is worth another try. */
static void note_idle_outcome(struct local_gpu *local, const struct worker_report *report,
                              const char *failure)
{
    const struct proto_measurement *counts = (const void *)report->measurements.data;
    struct proto_device *device = &local->gpu.device;
    bool busy = report->done.outcome == PROTO_OUTCOME_BUSY;
    bool interrupted = busy ? !report->done.lasting : !failure && counts->load == PROTO_LOAD_BUSY;

    local->idle.over = !busy && !interrupted;
    if (interrupted)
        device->cannot_probe[0] = '\0';
    else
        PROTO_SET_TEXT(device->cannot_probe, failure ? failure : "its counts were inconclusive");
}

/* `failure` is NULL if the probe gave a result. */
static void note_outcome(const struct probe *probe, const struct worker_report *report,
                         const char *failure)
{
    const struct registry *registry = &probe->queue->discovery->registry;

    for (size_t i = 0; i < registry->count; i++) {
        struct local_gpu *local = &registry->gpus[i];

        if (!is_of(probe, local))
            continue;
        if (!failure && local->gpu.device.probe_state != PROTO_UNMEASURED)
            local->gpu.device.cannot_probe[0] = '\0';
        else if (probe->job.probe.only_if_idle)
            note_idle_outcome(local, report, failure);
    }
}

static void on_report(void *owner, const struct worker_report *report)
{
    struct probe *probe = owner;
    struct discovery *discovery = probe->queue->discovery;
    struct proto_error error;
    const char *failure = report->done.outcome != PROTO_OUTCOME_OK ? report->done.message
                          : take_result(probe, report, &error) < 0 ? error.message
                                                                   : NULL;

    note_outcome(probe, report, failure);
    if (report->done.outcome == PROTO_OUTCOME_BUSY)
        fail_busy(probe, report->done.message);
    else if (report->done.outcome == PROTO_OUTCOME_UNSUPPORTED)
        fail(probe, PROTO_UNSUPPORTED, report->done.message);
    else if (report->done.outcome != PROTO_OUTCOME_OK)
        fail(probe, PROTO_FAILED, report->done.message);
    else if (failure)
        fail(probe, error.code, error.message);
    else if (probe->result.passed)
        conclude(probe, &discovery->counters->probes_passed, LOG_INFO, "passed");
    else
        conclude(probe, &discovery->counters->probes_failed,
                 discovery->options->stdio ? LOG_INFO : LOG_WARNING,
                 "its result is not as expected");
}

static void on_progress(void *owner, const struct proto_progress *progress)
{
    struct probe *probe = owner;
    struct proto_progress own = *progress;

    own.id = probe->call.id;
    if (probe->job.probe.request.progress)
        call_notify(&probe->call, "progress", &proto_progress_message, &own);
}

/* MIG instances share an address, and AMD's partitions all of it but the function. */
static bool share_hardware(const struct proto_device *a, const struct proto_device *b)
{
    return strncmp(a->pci, b->pci, strcspn(a->pci, ".")) == 0;
}

static const struct probe *running_on(const struct probe_queue *queue,
                                      const struct proto_device *device)
{
    const struct probe *probe;

    TAILQ_FOREACH (probe, &queue->probes, link) {
        if (probe->worker && share_hardware(&probe->job.probe.device, device))
            return probe;
    }
    return NULL;
}

static void on_worker_exit(void *owner);

static void start_if_free(struct probe *probe)
{
    static const struct worker_process_callbacks callbacks = {on_progress, on_report,
                                                              on_worker_exit};
    const struct probe *running = running_on(probe->queue, &probe->job.probe.device);
    struct discovery *discovery = probe->queue->discovery;
    struct proto_error error;

    if (running && worker_process_is_stuck(running->worker)) {
        fail(probe, PROTO_BUSY,
             "an earlier probe's worker is stuck in the driver; the GPU may need a reset");
    } else if (!running) {
        probe->queued = false;
        probe->worker =
            worker_process_start(discovery->loop, discovery->options->sysroot, &probe->job,
                                 discovery->options->probe_silence_ms, &callbacks, probe, &error);
        if (!probe->worker)
            fail(probe, error.code, error.message);
    }
    free_if_over(probe);
}

void probe_queue_tick(struct probe_queue *queue)
{
    for (struct probe *probe = TAILQ_FIRST(&queue->probes), *next; probe; probe = next) {
        next = TAILQ_NEXT(probe, link);
        if (probe->queued)
            start_if_free(probe);
    }
}

static void on_worker_exit(void *owner)
{
    struct probe *probe = owner;
    struct probe_queue *queue = probe->queue;

    probe->worker = NULL;
    free_if_over(probe);
    probe_queue_tick(queue);
    queue->on_worker_exit(queue);
}

static int check_admissible(const struct probe_queue *queue, const struct proto_device *device,
                            struct proto_error *error)
{
    const struct probe *probe;
    size_t waiting = 0;

    if (discovery_is_paused(queue->discovery))
        return proto_fail(error, PROTO_BUSY,
                          "occd is paused, and stays off the GPUs until occ resume");
    if (device->doubt[0])
        return proto_fail(error, PROTO_BUSY, "%s", device->doubt);
    TAILQ_FOREACH (probe, &queue->probes, link)
        waiting += share_hardware(&probe->job.probe.device, device);
    if (waiting >= PROBE_QUEUE_MOST_PER_GPU)
        return proto_fail(error, PROTO_LIMIT,
                          "the limit of %d probes queued for one GPU is reached",
                          PROBE_QUEUE_MOST_PER_GPU);
    return 0;
}

int probe_queue_submit(struct probe_queue *queue, const struct local_gpu *local,
                       const struct proto_probe_request *wanted, const struct request *request,
                       struct proto_error *error)
{
    if (check_admissible(queue, &local->gpu.device, error) < 0)
        return -1;
    struct probe *probe = calloc(1, sizeof *probe);
    if (!probe)
        return proto_no_memory(error);

    struct proto_probe_job *job = &probe->job.probe;
    proto_init(&proto_job_message, &probe->job);
    *job = (struct proto_probe_job){
        .present = true, .device = local->gpu.device, .request = *wanted, .only_if_idle = !request};
    job->device.measurements = (struct proto_list){0};
    if (probe_plan(&local->gpu, &job->request, probe->shapes, error) < 0) {
        free(probe);
        return -1;
    }
    probe->job.vendor = job->device.vendor;
    probe->queue = queue;
    probe->fingerprint = local->fingerprint;
    probe->queued = true;
    probe->retry = !request && local->idle.wait_ms;
    if (request)
        call_begin(&probe->call, request, on_abandon);
    TAILQ_INSERT_TAIL(&queue->probes, probe, link);
    start_if_free(probe);
    return 0;
}

bool probe_queue_holds(const struct probe_queue *queue, const struct local_gpu *local)
{
    const struct probe *probe;

    TAILQ_FOREACH (probe, &queue->probes, link) {
        if (is_of(probe, local))
            return true;
    }
    return false;
}

void probe_queue_init(struct probe_queue *queue)
{
    TAILQ_INIT(&queue->probes);
}

void probe_queue_cancel_all(struct probe_queue *queue, const char *why)
{
    for (struct probe *probe = TAILQ_FIRST(&queue->probes), *next; probe; probe = next) {
        next = TAILQ_NEXT(probe, link);
        cancel(probe, why);
    }
}

struct probe_queue_load probe_queue_load(const struct probe_queue *queue)
{
    struct probe_queue_load load = {0};
    const struct probe *probe;

    TAILQ_FOREACH (probe, &queue->probes, link) {
        load.queued += probe->queued;
        load.running += probe->worker != NULL;
        load.stuck += probe->worker && worker_process_is_stuck(probe->worker);
    }
    return load;
}

void probe_queue_stop(struct probe_queue *queue)
{
    probe_queue_cancel_all(queue, "occd is stopping");
    for (struct probe *probe = TAILQ_FIRST(&queue->probes), *next; probe; probe = next) {
        next = TAILQ_NEXT(probe, link);
        if (probe->worker)
            worker_process_abandon(probe->worker);
        probe->worker = NULL;
        free_if_over(probe);
    }
}
