#include "daemon/probes/queue.h"

#include <stdlib.h>
#include <time.h>

#include "daemon/model/verdict.h"

#define MOST_PER_GPU 16
#define MOST_FRUITLESS_WORKERS 3

/* A probe is freed once it is neither queued, nor has a worker, nor waits for the cache. */
struct probe {
    TAILQ_ENTRY(probe) link;
    struct probe_queue *queue;
    struct call call;
    struct proto_job job;
    struct fingerprint fingerprint;
    bool queued, saving, concluded;
    bool retry; /* an automatic probe that was refused before, and is not logged again */
    struct worker_process *worker;
    struct store_waiter waiter;
    struct proto_probe_result result;
    struct proto_buffer measurements; /* from all of its workers */
    int fruitless_workers;            /* in a row that failed and counted nothing */
    struct proto_probe_shape shapes[PROTO_MAX_PROBE_SHAPES];
};

static void free_if_over(struct probe *probe)
{
    if (probe->queued || probe->worker || probe->saving)
        return;
    TAILQ_REMOVE(&probe->queue->probes, probe, link);
    proto_buffer_free(&probe->measurements);
    free(probe);
}

static void conclude(struct probe *probe, int64_t *counter, int priority, const char *how)
{
    probe->concluded = true;
    probe->queued = false;
    /* A GPU can be busy for weeks, and its refusals would fill the log. */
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

static void on_saved(struct store_waiter *waiter, bool stored)
{
    struct probe *probe = CONTAINER_OF(waiter, struct probe, waiter);

    probe->saving = false;
    probe->result.stored = stored;
    if (!stored)
        proto_notef(&probe->result.notes, "the counts will be lost when occd stops: %s",
                    probe->queue->discovery->store.status.message);
    call_reply(&probe->call, &proto_probe_result_message, &probe->result);
    free_if_over(probe);
}

/* The driver's word does not depend on the load, so it is worth keeping from a spoiled census. */
static bool driver_allows_less(const struct proto_device *device,
                               const struct proto_measurement *measurement)
{
    return measurement->cooperative == PROTO_COOPERATIVE_REFUSED ||
           (device->vendor == PROTO_NVIDIA && proto_given(measurement->driver) &&
            (measurement->driver < measurement->model ||
             proto_or(measurement->cooperative_blocks, measurement->count) < measurement->count));
}

/* Adds one worker's counts to the result and to the registry, however that worker ended. */
static int keep_counts(struct probe *probe, const struct worker_report *report,
                       struct proto_error *error)
{
    const struct proto_device *device = &probe->job.probe.device;
    struct discovery *discovery = probe->queue->discovery;
    bool gave_way = report->done.outcome == PROTO_OUTCOME_BUSY;
    SCOPED_BUFFER stored = {0}; /* of struct record */
    int result = 0;

    ARRAY_EACH (const struct proto_measurement, sent, report->measurements) {
        struct proto_measurement measurement = *sent;

        measurement.load = report->done.load ? report->done.load : sent->load;
        /* Exclusive mode and MPS need force even on an idle GPU, whose count is as good as any. */
        measurement.forced = probe->job.probe.request.force && measurement.load != PROTO_LOAD_IDLE;
        measurement.retired = false;
        measurement.time = time(NULL);
        PROTO_SET_TEXT(measurement.driver_version, device->driver);
        if (model_judge(device, &measurement, error) < 0) {
            result =
                proto_fail(error, PROTO_FAILED, "the worker reported nonsense: %s", error->message);
            break;
        }
        if (measurement.count == 0 && (measurement.agrees || !proto_given(measurement.driver))) {
            struct proto_probe_shape shape = {measurement.kernel, measurement.beside,
                                              measurement.setup, measurement.sms};

            proto_note_shape(&probe->result.notes, "skipped", &shape,
                             "the driver finds no room for it");
            continue;
        }
        array_add(&probe->measurements, &measurement, sizeof measurement);
        if (!measurement.setup && (!gave_way || driver_allows_less(device, &measurement)))
            array_add(&stored, &(struct record){0, probe->fingerprint, measurement},
                      sizeof(struct record));
    }
    if (result == 0 &&
        (stored.state || probe->measurements.state || !store_add(&discovery->store, &stored)))
        result = proto_no_memory(error);
    if (stored.length)
        registry_learn(&discovery->registry);
    if (result == 0 && stored.length && report->done.outcome != PROTO_OUTCOME_OK)
        store_save(&discovery->store, NULL);
    return result;
}

/* Names the shape at which a worker failed, and leaves the rest to another, if that may help. */
static void skip_failed_shape(struct probe *probe, const struct worker_report *report)
{
    struct proto_list *shapes = &probe->job.probe.request.shapes;
    size_t index = (size_t)report->progress.done;

    probe->result.passed = false;
    if (!report->progress.counting || index >= shapes->count) {
        proto_note(&probe->result.notes, report->done.message);
        return;
    }
    struct proto_probe_shape *failed = (struct proto_probe_shape *)shapes->items + index;
    proto_note_shape(&probe->result.notes, "failed at", failed, report->done.message);
    *shapes = (struct proto_list){failed + 1, shapes->count - index - 1};
    probe->fruitless_workers = report->measurements.length ? 0 : probe->fruitless_workers + 1;
    probe->queued = shapes->count > 0 && probe->fruitless_workers < MOST_FRUITLESS_WORKERS;
    if (shapes->count > 0 && !probe->queued)
        proto_notef(&probe->result.notes, "the %zu shapes after it were not tried", shapes->count);
}

static void conclude_with_result(struct probe *probe)
{
    struct discovery *discovery = probe->queue->discovery;

    if (probe->result.passed)
        conclude(probe, &discovery->counters->probes_passed, LOG_INFO, "passed");
    else
        conclude(probe, &discovery->counters->probes_failed,
                 discovery->options->stdio ? LOG_INFO : LOG_WARNING,
                 "its result is not as expected");
}

/* The reply waits until the counts are in the database. */
static void finish_census(struct probe *probe)
{
    bool inconclusive = false;

    probe->result.measurements = ARRAY_LIST(struct proto_measurement, probe->measurements);
    ARRAY_EACH (const struct proto_measurement, measurement, probe->measurements) {
        probe->result.passed &= measurement->agrees;
        inconclusive |= !measurement->agrees && !registry_is_disagreement(measurement);
    }
    if (inconclusive)
        proto_note(&probe->result.notes,
                   "a low count is laid to the GPU only if it is repeatable, and taken on a GPU "
                   "known to be idle; under an unknown load it leaves larger grids uncertain");
    conclude_with_result(probe);
    probe->saving = true;
    probe->waiter.on_saved = on_saved;
    store_save(&probe->queue->discovery->store, &probe->waiter);
}

/* A census that has counted anything has a result, even if no more workers can be started. */
static void give_up(struct probe *probe, enum proto_code code, const char *why)
{
    if (probe->measurements.length == 0) {
        fail(probe, code, why);
        return;
    }
    probe->result.passed = false;
    proto_notef(&probe->result.notes, "the last %zu shapes were not tried: %s",
                probe->job.probe.request.shapes.count, why);
    finish_census(probe);
}

static int fail_as_worker(const struct proto_done *done, struct proto_error *error)
{
    return proto_fail(error,
                      done->outcome == PROTO_OUTCOME_BUSY          ? PROTO_BUSY
                      : done->outcome == PROTO_OUTCOME_UNSUPPORTED ? PROTO_UNSUPPORTED
                                                                   : PROTO_FAILED,
                      "%s", done->message);
}

static int take_census(struct probe *probe, const struct worker_report *report,
                       struct proto_error *error)
{
    const struct proto_done *done = &report->done;
    const struct proto_notes *notes = &probe->result.notes;
    bool continues = probe->measurements.length > 0; /* an earlier worker's census */

    if (keep_counts(probe, report, error) < 0)
        return -1;
    if (done->outcome == PROTO_OUTCOME_BUSY && !continues)
        return fail_as_worker(done, error);
    if (done->outcome != PROTO_OUTCOME_OK)
        skip_failed_shape(probe, report);
    if (probe->queued)
        return 0;
    if (probe->measurements.length == 0 && done->outcome != PROTO_OUTCOME_OK)
        return fail_as_worker(done, error);
    if (probe->measurements.length == 0)
        return proto_fail(error, PROTO_FAILED, "nothing could be counted%s%s",
                          notes->count ? ": " : "", notes->count ? notes->text : "");
    finish_census(probe);
    return 0;
}

static int take_timing(struct probe *probe, const struct worker_report *report,
                       struct proto_error *error)
{
    struct proto_probe_result *result = &probe->result;

    if (report->done.outcome != PROTO_OUTCOME_OK)
        return fail_as_worker(&report->done, error);
    if (result->kind == PROTO_PROBE_REDUCE) {
        result->reduce = report->reduce;
        result->passed = report->reduce.correct;
    } else {
        result->pdl = ARRAY_LIST(struct proto_pdl_point, report->pdl);
        ARRAY_EACH (const struct proto_pdl_point, point, report->pdl)
            result->passed &= point->correct;
    }
    if (!result->reduce.present && result->pdl.count == 0)
        return proto_fail(error, PROTO_FAILED, "the worker reported no result");
    conclude_with_result(probe);
    call_reply(&probe->call, &proto_probe_result_message, result);
    return 0;
}

static bool is_of(const struct probe *probe, const struct local_gpu *local)
{
    return !strcmp(probe->fingerprint.text, local->fingerprint.text);
}

/* Keeps why a GPU is left without a count, and whether it is worth another try. */
static void note_idle_outcome(struct local_gpu *local, const struct worker_report *report,
                              const char *failure)
{
    struct proto_device *device = &local->gpu.device;
    bool busy = report->done.outcome == PROTO_OUTCOME_BUSY;
    bool interrupted =
        busy ? !report->done.lasting : !failure && report->done.load == PROTO_LOAD_BUSY;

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
    struct discovery *discovery = probe->queue->discovery;

    EACH_GPU (local, &discovery->registry) {
        if (!is_of(probe, local))
            continue;
        /* Between its clients MPS may not show at all, so only an enumeration clears this. */
        if (report->done.mps && !local->gpu.device.mps) {
            local->gpu.device.mps = true;
            discovery_save_devices(discovery);
        }
        if (!failure && local->gpu.device.probe_state != PROTO_UNMEASURED)
            local->gpu.device.cannot_probe[0] = '\0';
        else if (probe->job.probe.only_if_idle)
            note_idle_outcome(local, report, failure);
    }
}

static void on_report(void *owner, const struct worker_report *report)
{
    struct probe *probe = owner;
    struct proto_error error;

    for (const char *note = NULL; (note = proto_next_note(&report->done.notes, note));)
        proto_note(&probe->result.notes, note);
    bool failed = (probe->result.kind == PROTO_PROBE_CAPACITY ? take_census : take_timing)(
                      probe, report, &error) < 0;
    if (!probe->queued)
        note_outcome(probe, report, failed ? error.message : NULL);
    bool can_force = !probe->job.probe.only_if_idle && !probe->job.probe.request.force;
    if (failed && error.code == PROTO_BUSY)
        proto_fail(&error, PROTO_BUSY, "the GPU is left alone: %s%s", error.message,
                   can_force ? "; give force to probe it all the same" : "");
    if (failed)
        fail(probe, error.code, error.message);
}

static void on_progress(void *owner, const struct proto_progress *progress)
{
    struct probe *probe = owner;
    struct proto_progress own = *progress;

    own.id = probe->call.id;
    own.counting = false;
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
        give_up(probe, PROTO_BUSY,
                "an earlier probe's worker is stuck in the driver; the GPU may need a reset");
    } else if (!running) {
        probe->queued = false;
        probe->worker =
            worker_process_start(discovery->loop, discovery->options->sysroot, &probe->job,
                                 discovery->options->probe_silence_ms, &callbacks, probe, &error);
        if (!probe->worker)
            give_up(probe, error.code, error.message);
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
    if (waiting >= MOST_PER_GPU)
        return proto_fail(error, PROTO_LIMIT,
                          "the limit of %d probes queued for one GPU is reached", MOST_PER_GPU);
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
    proto_init(&proto_probe_result_message, &probe->result);
    PROTO_SET_TEXT(probe->result.device, job->device.id);
    probe->result.kind = job->request.kind;
    probe->result.passed = true;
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

/* Whether a probe of that very device waits, runs or has left its worker stuck. */
static bool has_probe(const struct probe_queue *queue, const struct local_gpu *local)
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

#define FIRST_WAIT_MS 5000
#define LONGEST_WAIT_FOR_JOB_MS 60000
#define LONGEST_WAIT_MS 600000 /* for MPS, exclusive mode or an unknown load to end */

static bool wants_probe(const struct local_gpu *local)
{
    const struct proto_device *device = &local->gpu.device;
    bool ruled_out = device->cannot_probe[0] && !local->idle.wait_ms; /* by the enumeration */

    return device->origin == PROTO_LIVE && device->probe_state == PROTO_UNMEASURED &&
           !device->doubt[0] && !ruled_out && !local->idle.over;
}

static void try_probe(struct probe_queue *queue, struct local_gpu *local)
{
    int64_t longest = local->gpu.device.cannot_probe[0] ? LONGEST_WAIT_MS : LONGEST_WAIT_FOR_JOB_MS;
    struct proto_probe_request request;
    struct proto_error error;

    proto_init(&proto_probe_request_message, &request);
    request.kind = PROTO_PROBE_CAPACITY;
    request.set = PROTO_SET_SHORT;
    if (probe_queue_submit(queue, local, &request, NULL, &error) < 0)
        log_event(queue->discovery->log, LOG_INFO, "no probe of %s for now: %s",
                  local->gpu.device.id, error.message);
    local->idle.wait_ms =
        (uint64_t)least_of(most_of((int64_t)local->idle.wait_ms * 2, FIRST_WAIT_MS), longest);
}

void probe_queue_measure_idle(struct probe_queue *queue)
{
    const struct discovery *discovery = queue->discovery;
    uint64_t now = uv_now(discovery->loop);

    if (!discovery->options->startup_probe || now < queue->held_back_until ||
        discovery_is_paused(discovery) || discovery_is_scanning(discovery))
        return;
    EACH_GPU (local, &discovery->registry) {
        if (!wants_probe(local))
            continue;
        /* The wait counts from the end of the last probe. */
        if (!has_probe(queue, local)) {
            if (now < local->idle.due)
                continue;
            try_probe(queue, local);
        }
        local->idle.due = now + local->idle.wait_ms;
    }
}

void probe_queue_hold_back(struct probe_queue *queue)
{
    queue->held_back_until = uv_now(queue->discovery->loop) + FIRST_WAIT_MS;
}
