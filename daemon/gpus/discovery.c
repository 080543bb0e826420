/* Keeps the registry true: enumerates at start-up, on request, and when the node changes. */
#include "daemon/gpus/discovery.h"

#include <inttypes.h>
#include <stdio.h>

#define FIRST_RETRY_MS 5000
#define LONGEST_RETRY_MS 600000
#define READING_PATIENCE_MS 3500
#define UNREADABLE "the driver's files in /proc or /sys cannot be read"

#define EACH_VENDOR(vendor, discovery)                                                             \
    for (struct discovery_vendor *vendor = (discovery)->vendors;                                   \
         vendor < (discovery)->vendors + PROTO_VENDOR_COUNT; vendor++)

static void advance(struct discovery *discovery);
static void start_reading(struct discovery *discovery);

static int64_t storable(const struct driver_state *driver_state)
{
    return driver_state->sees_driver ? (int64_t)(driver_state->digest >> 1) : PROTO_UNSET;
}

/* Private daemons share devices only under one driver state, so each state is an owner of some. */
static void name_owner(const struct discovery *discovery, char owner[DATABASE_OWNER_SIZE])
{
    int64_t state = storable(&discovery->driver_state);

    if (discovery->options->stdio && proto_given(state))
        snprintf(owner, DATABASE_OWNER_SIZE, "%016" PRIx64, state);
    else
        snprintf(owner, DATABASE_OWNER_SIZE,
                 discovery->options->stdio ? "unknown" : DATABASE_SERVICE);
}

static void load_devices(struct discovery *discovery)
{
    const struct database_gpus *stored = &discovery->store.own.gpus;
    char owner[DATABASE_OWNER_SIZE];

    name_owner(discovery, owner);
    store_load_gpus(&discovery->store, owner);
    for (enum proto_vendor vendor = 1; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        SCOPED_BUFFER devices = {0};

        ARRAY_EACH (const struct proto_device, device, stored->devices) {
            if (device->vendor == vendor && (proto_given(device->sms) || device->missing))
                array_add(&devices, device, sizeof *device);
        }
        registry_replace(&discovery->registry, vendor, ARRAY_LIST(struct proto_device, devices),
                         PROTO_CACHED);
    }
    if (discovery->registry.count == ARRAY_COUNT(struct proto_device, stored->devices))
        discovery->confirmed_state = stored->driver_state;
}

void discovery_save_devices(struct discovery *discovery)
{
    struct database_gpus *stored = &discovery->store.own.gpus;

    if (discovery->options->stdio && !discovery->has_driver_state)
        return;
    name_owner(discovery, stored->owner);
    stored->driver_state = discovery->confirmed_state;
    proto_buffer_free(&stored->devices);
    EACH_GPU (local, &discovery->registry)
        array_add(&stored->devices, &local->gpu.device, sizeof local->gpu.device);
    discovery->store.own.gpus_changed = true;
    store_save(&discovery->store, NULL);
}

bool discovery_is_scanning(const struct discovery *discovery)
{
    for (int i = 0; i < PROTO_VENDOR_COUNT; i++) {
        if (discovery->vendors[i].wanted || discovery->vendors[i].awaited)
            return true;
    }
    return discovery->confirming;
}

bool discovery_is_scanning_briefly(const struct discovery *discovery)
{
    return discovery_is_scanning(discovery) && uv_now(discovery->loop) <= discovery->scan_due;
}

static uint64_t scan_deadline(const struct discovery *discovery)
{
    return uv_now(discovery->loop) + discovery->options->enumeration_ms + READING_PATIENCE_MS;
}

static void want(struct discovery_vendor *vendor)
{
    struct discovery *discovery = vendor->discovery;

    if (!discovery_is_scanning(discovery))
        discovery->scan_due = scan_deadline(discovery);
    vendor->wanted = !discovery_is_paused(discovery);
    discovery->confirming = false;
}

enum proto_vendor discovery_unseen_vendor(const struct discovery *discovery)
{
    for (enum proto_vendor vendor = PROTO_NVIDIA; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        bool unseen = discovery->driver_state.sees_gpus[vendor] &&
                      discovery->vendors[vendor - 1].status.state == PROTO_OUTCOME_FAILED;

        EACH_GPU (local, &discovery->registry)
            unseen &= local->gpu.device.vendor != vendor;
        if (unseen)
            return vendor;
    }
    return 0;
}

bool discovery_has_workers(const struct discovery *discovery)
{
    for (int i = 0; i < PROTO_VENDOR_COUNT; i++) {
        if (discovery->vendors[i].worker)
            return true;
    }
    return false;
}

static bool is_conclusive(enum proto_outcome outcome)
{
    return outcome == PROTO_OUTCOME_OK || outcome == PROTO_OUTCOME_NO_LIBRARY ||
           outcome == PROTO_OUTCOME_NO_DEVICE;
}

static void finish_scan(struct discovery *discovery)
{
    /* What brings a missing GPU back need not show in the driver's state. */
    bool confirmed =
        discovery->has_driver_state && registry_count_missing(&discovery->registry) == 0;

    EACH_VENDOR (vendor, discovery)
        confirmed &= is_conclusive(vendor->status.state);
    discovery->confirmed_state = confirmed ? storable(&discovery->driver_state) : PROTO_UNSET;
    discovery->ready = true;
    discovery_save_devices(discovery);
}

static void read_afresh(struct discovery *discovery)
{
    discovery->fresh_reading_wanted = true;
    discovery->reading_is_fresh = false;
    start_reading(discovery);
}

/*
 * The first cuInit of a boot loads a module and makes device files. So a scan ends only when the
 * driver's state is the same after it as before, or that change would cancel the first probe.
 */
static void end_enumeration(struct discovery_vendor *vendor, enum proto_outcome outcome,
                            const char *message)
{
    struct discovery *discovery = vendor->discovery;

    vendor->awaited = false;
    vendor->status.state = outcome;
    PROTO_SET_TEXT(vendor->status.message, message);
    if (!discovery_is_scanning(discovery) && discovery->unreadable) {
        finish_scan(discovery);
    } else if (!discovery_is_scanning(discovery)) {
        discovery->confirming = true;
        read_afresh(discovery);
    }
    discovery->on_event(discovery, DISCOVERY_PROGRESS);
}

/* The confirmation goes too, as the node may return to that state with other devices stored. */
static void doubt_vendor(struct discovery_vendor *vendor, const char *why)
{
    registry_doubt(&vendor->discovery->registry, vendor->status.vendor, why);
    vendor->discovery->confirmed_state = PROTO_UNSET;
}

static void fail_enumeration(struct discovery_vendor *vendor, const char *why)
{
    struct discovery *discovery = vendor->discovery;
    char doubt[PROTO_REASON_SIZE];

    /* A private daemon's client reports the failure itself. */
    log_event(discovery->log, discovery->options->stdio ? LOG_INFO : LOG_ERR, "%s: %s",
              proto_vendor_names[vendor->status.vendor], why);
    snprintf(doubt, sizeof doubt, "this GPU's cached properties could not be confirmed: %s", why);
    doubt_vendor(vendor, doubt);
    vendor->retry_ms = least_of(most_of(vendor->retry_ms * 2, FIRST_RETRY_MS), LONGEST_RETRY_MS);
    vendor->retry_at = uv_now(discovery->loop) + (uint64_t)vendor->retry_ms;
    end_enumeration(vendor, PROTO_OUTCOME_FAILED, why);
}

static void log_devices(const struct discovery_vendor *vendor, struct proto_list devices,
                        const char *message)
{
    const struct discovery *discovery = vendor->discovery;
    const char *name = proto_vendor_names[vendor->status.vendor];
    size_t found = 0;

    PROTO_EACH (const struct proto_device, device, devices) {
        found += !device->missing;
        if (device->missing)
            log_event(discovery->log, discovery->options->stdio ? LOG_INFO : LOG_ERR,
                      "%s: the GPU at %s is missing: %s", name, device->pci, device->doubt);
    }
    log_event(discovery->log, LOG_INFO, "%s: %zu devices%s%s", name, found, message[0] ? ": " : "",
              message);
}

static void on_report(void *owner, const struct worker_report *report)
{
    struct discovery_vendor *vendor = owner;
    struct discovery *discovery = vendor->discovery;
    struct proto_list devices = {0};

    if (!is_conclusive(report->done.outcome)) {
        fail_enumeration(vendor, report->done.message);
        return;
    }
    if (report->done.outcome == PROTO_OUTCOME_OK)
        devices = ARRAY_LIST(struct proto_device, report->devices);
    if (!registry_replace(&discovery->registry, vendor->status.vendor, devices, PROTO_LIVE)) {
        fail_enumeration(vendor, "out of memory");
        return;
    }
    log_devices(vendor, devices, report->done.message);
    vendor->status.kernels = report->done.kernels;
    vendor->retry_ms = 0;
    end_enumeration(vendor, report->done.outcome, report->done.message);
}

static void on_worker_exit(void *owner)
{
    struct discovery_vendor *vendor = owner;

    vendor->worker = NULL;
    advance(vendor->discovery);
    vendor->discovery->on_event(vendor->discovery, DISCOVERY_PROGRESS);
}

static void enumerate(struct discovery_vendor *vendor)
{
    static const struct worker_process_callbacks callbacks = {.on_report = on_report,
                                                              .on_exit = on_worker_exit};
    struct discovery *discovery = vendor->discovery;
    struct proto_error error;
    struct proto_job job;

    proto_init(&proto_job_message, &job);
    job.vendor = vendor->status.vendor;
    discovery->counters->enumerations++;
    vendor->wanted = false;
    vendor->awaited = true;
    vendor->worker =
        worker_process_start(discovery->loop, discovery->options->sysroot, &job,
                             discovery->options->enumeration_ms, &callbacks, vendor, &error);
    if (!vendor->worker)
        fail_enumeration(vendor, error.message);
}

/* Starts the enumerations that are wanted and can start. */
static void advance(struct discovery *discovery)
{
    EACH_VENDOR (vendor, discovery) {
        bool stuck = vendor->worker && worker_process_is_stuck(vendor->worker);

        if (vendor->wanted && (stuck || discovery->unreadable)) {
            vendor->wanted = false;
            fail_enumeration(vendor,
                             stuck ? "an earlier worker is still stuck in the driver" : UNREADABLE);
        } else if (vendor->wanted && !vendor->worker && !discovery->fresh_reading_wanted) {
            enumerate(vendor);
        }
    }
}

static void cancel_enumerations(struct discovery *discovery)
{
    EACH_VENDOR (vendor, discovery) {
        if (vendor->worker)
            worker_process_cancel(vendor->worker);
        vendor->wanted = vendor->awaited = false;
    }
    discovery->confirming = false;
}

static void want_all(struct discovery *discovery)
{
    EACH_VENDOR (vendor, discovery)
        want(vendor);
}

/* A scan that begins anew keeps its deadline, or a node that never settles would pass for sound. */
static void restart_scan(struct discovery *discovery)
{
    uint64_t due =
        discovery_is_scanning(discovery) ? discovery->scan_due : scan_deadline(discovery);

    cancel_enumerations(discovery);
    want_all(discovery);
    discovery->scan_due = due;
}

static void doubt_all(struct discovery *discovery, const char *why)
{
    EACH_VENDOR (vendor, discovery)
        doubt_vendor(vendor, why);
}

static void take_first_driver_state(struct discovery *discovery)
{
    bool vouched = proto_given(discovery->confirmed_state) &&
                   discovery->confirmed_state == storable(&discovery->driver_state);

    if (!vouched)
        doubt_all(discovery,
                  "this GPU's properties are from the cache, and have not been confirmed "
                  "since the node may have changed");
    discovery->ready |= vouched || discovery_is_paused(discovery);
    discovery->ready_by = scan_deadline(discovery);
    /* A private daemon has nothing to gain from opening GPUs that it already knows. */
    if (!vouched || !discovery->options->stdio)
        want_all(discovery);
}

static void take_change(struct discovery *discovery)
{
    log_event(discovery->log, LOG_NOTICE, "the driver, the GPUs or their partitioning changed");
    doubt_all(discovery, "the driver or the partitioning has changed, and this GPU has not been "
                         "enumerated again yet");
    restart_scan(discovery);
    discovery->on_event(discovery, DISCOVERY_CHANGED);
}

/* Without the driver's files a change would go unseen, so every GPU is in doubt. */
static void lose_sight_of_driver(struct discovery *discovery)
{
    discovery->unreadable = discovery->ready = true;
    doubt_all(discovery, UNREADABLE);
    restart_scan(discovery);
    advance(discovery);
    discovery->on_event(discovery, DISCOVERY_PROGRESS);
}

static void read_driver_state(uv_work_t *work)
{
    struct discovery *discovery = work->data;

    discovery->read = driver_state_read(discovery->options->sysroot);
}

static void on_driver_state(uv_work_t *work, int status)
{
    struct discovery *discovery = work->data;
    bool first = !discovery->has_driver_state,
         changed = discovery->read.digest != discovery->driver_state.digest;

    discovery->reading = false;
    if (status < 0 || discovery->stopped)
        return;
    /* Out of descriptors, every file would seem to have gone. The next tick reads again. */
    if (discovery->read.incomplete)
        return;
    discovery->driver_state = discovery->read;
    discovery->has_driver_state = true;
    discovery->unread_ticks = 0;
    /* With no driver in view, nothing tells whether stored devices were this daemon's. */
    if (first && discovery->options->stdio && discovery->driver_state.sees_driver)
        load_devices(discovery);
    if (first)
        take_first_driver_state(discovery);
    else if (changed)
        take_change(discovery);
    else if (discovery->unreadable)
        want_all(discovery);
    discovery->unreadable = false;
    if (discovery->reading_is_fresh)
        discovery->fresh_reading_wanted = false;
    else if (discovery->fresh_reading_wanted)
        start_reading(discovery);
    bool confirmed = discovery->confirming && !discovery->fresh_reading_wanted;
    if (confirmed) {
        discovery->confirming = false;
        finish_scan(discovery);
    }
    advance(discovery);
    if (first || confirmed)
        discovery->on_event(discovery, DISCOVERY_PROGRESS);
}

static void start_reading(struct discovery *discovery)
{
    if (discovery->reading || !discovery->store.loaded)
        return;
    discovery->reading = true;
    discovery->reading_is_fresh = discovery->fresh_reading_wanted;
    discovery->work.data = discovery;
    uv_queue_work(discovery->loop, &discovery->work, read_driver_state, on_driver_state);
}

static void on_store_progress(struct store *store, bool changed)
{
    struct discovery *discovery = store->context;

    if (changed)
        registry_learn(&discovery->registry);
    if (discovery->stopped)
        return;
    if (!discovery->has_driver_state) {
        /* A rescan may have begun before the pause was loaded. */
        if (discovery_is_paused(discovery))
            cancel_enumerations(discovery);
        start_reading(discovery);
    }
    discovery->on_event(discovery, DISCOVERY_PROGRESS);
}

void discovery_init(struct discovery *discovery)
{
    discovery->store = (struct store){.loop = discovery->loop,
                                      .log = discovery->log,
                                      .path = discovery->options->db,
                                      .service_path = discovery->options->service_db,
                                      .shared = discovery->options->stdio,
                                      .on_progress = on_store_progress,
                                      .context = discovery,
                                      .lock_fd = -1,
                                      .check_fd = -1};
    discovery->registry.store = &discovery->store;
    discovery->confirmed_state = PROTO_UNSET;
    for (int i = 0; i < PROTO_VENDOR_COUNT; i++)
        discovery->vendors[i] = (struct discovery_vendor){
            .discovery = discovery, .status = {.vendor = i + 1, .state = PROTO_OUTCOME_PENDING}};
}

void discovery_start(struct discovery *discovery)
{
    if (discovery->started)
        return;
    discovery->started = true;
    store_open(&discovery->store);
    if (!discovery->options->stdio)
        load_devices(discovery);
    start_reading(discovery);
}

void discovery_rescan(struct discovery *discovery)
{
    discovery_start(discovery);
    want_all(discovery);
    read_afresh(discovery);
}

void discovery_set_paused(struct discovery *discovery, bool paused)
{
    bool was_paused = discovery_is_paused(discovery);

    /* The pause is stored even if nothing changes here, as another daemon may have changed it. */
    discovery->store.own.paused = paused;
    discovery->store.own.pause_changed = true;
    if (was_paused == paused)
        return;
    log_event(discovery->log, LOG_NOTICE, paused ? "paused" : "resumed");
    if (paused) {
        cancel_enumerations(discovery);
        discovery->ready |= discovery->has_driver_state;
    } else {
        /* An admin pauses to change things, and not every change shows in procfs. */
        doubt_all(discovery, "this GPU has not been enumerated again since occd was paused");
        discovery_rescan(discovery);
    }
    discovery_save_devices(discovery);
    discovery->on_event(discovery, DISCOVERY_PROGRESS);
}

void discovery_tick(struct discovery *discovery)
{
    uint64_t now = uv_now(discovery->loop);

    if (!discovery->started)
        return;
    store_tick(&discovery->store);
    if (!discovery->store.loaded)
        return;
    if (discovery->unread_ticks++ == 0)
        discovery->unread_since = now;
    /* Ticks count too, because time also passes while the whole daemon is stopped. */
    if (!discovery->unreadable && discovery->unread_ticks > 2 &&
        now - discovery->unread_since > READING_PATIENCE_MS)
        lose_sight_of_driver(discovery);
    /* Changes and rescans that follow one another must not hold up the first queries for ever. */
    if (!discovery->ready && discovery->has_driver_state && now > discovery->ready_by) {
        discovery->ready = true;
        discovery->on_event(discovery, DISCOVERY_PROGRESS);
    }
    start_reading(discovery);
    EACH_VENDOR (vendor, discovery) {
        if (vendor->status.state == PROTO_OUTCOME_FAILED && now >= vendor->retry_at &&
            !vendor->awaited)
            want(vendor);
    }
    advance(discovery);
}

void discovery_stop(struct discovery *discovery)
{
    discovery->stopped = true;
    store_retry(&discovery->store);
    EACH_VENDOR (vendor, discovery) {
        if (vendor->worker)
            worker_process_abandon(vendor->worker);
        vendor->worker = NULL;
    }
}

void discovery_free(struct discovery *discovery)
{
    store_close(&discovery->store);
    registry_free(&discovery->registry);
}
