#include "daemon/gpus/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/lock.h"

#define RETRY_MS 3000
/* Longer than a lock is waited for. A request then goes on without a disk that hangs. */
#define PATIENCE_TICKS 4

static void report(struct cache *cache, int priority, const char *what, const char *consequence)
{
    char text[sizeof cache->status.message];

    snprintf(text, sizeof text, "%.400s; %s", what, consequence);
    if (strcmp(text, cache->status.message) != 0)
        log_event(cache->log, priority, "%s", text);
    PROTO_SET_TEXT(cache->status.message, text);
}

static void load_devices(struct cache *cache)
{
    const struct database_rows *rows = &cache->first_rows;
    bool complete = true;

    for (enum proto_vendor vendor = 1; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        struct proto_buffer devices = {0};

        DATABASE_EACH (database_device, row, rows->devices) {
            if (!strcmp(row->owner, cache->owner) && row->device.vendor == vendor &&
                (proto_given(row->device.sms) || row->device.missing))
                proto_buffer_append(&devices, (const char *)&row->device, sizeof row->device);
        }
        struct proto_list list = {devices.data, ARRAY_COUNT(struct proto_device, devices)};
        complete &= registry_replace(cache->registry, vendor, list, PROTO_CACHED);
        proto_buffer_free(&devices);
    }
    /* With a row deleted, each index after it would name another GPU. */
    if (complete && (int64_t)cache->registry->count ==
                        database_setting(rows, cache->owner, DATABASE_DEVICE_COUNT))
        cache->confirmed_state = database_setting(rows, cache->owner, DATABASE_DRIVER_STATE);
    cache->devices_digest = database_digest(rows, cache->owner);
}

void cache_set_driver_state(struct cache *cache, int64_t state)
{
    if (!cache->shared)
        return;
    bool first = !cache->owner[0];
    if (proto_given(state))
        snprintf(cache->owner, sizeof cache->owner, "%016" PRIx64, state);
    else
        PROTO_SET_TEXT(cache->owner, "unknown");
    if (first && proto_given(state))
        load_devices(cache);
    database_free_rows(&cache->first_rows);
}

void cache_set_paused(struct cache *cache, bool paused)
{
    cache->paused = paused;
    cache->pause_changed = true;
}

/* Gives the thread a copy of what is in memory. */
static bool prepare_sync(struct cache *cache)
{
    struct registry *registry = cache->registry;
    struct sync *sync = &cache->sync;
    struct database_rows *own = &sync->own;

    sync->first = !cache->loaded;
    sync->may_write = cache->usable;
    sync->paused = cache->paused;
    sync->pause_changed = cache->pause_changed;
    cache->pause_changed = false;
    PROTO_SET_TEXT(sync->owner, cache->owner);
    if (cache->owner[0]) {
        for (size_t i = 0; i < registry->count; i++)
            database_add_device(own, cache->owner, &registry->gpus[i].gpu.device);
        database_add_setting(own, cache->owner, DATABASE_DRIVER_STATE, cache->confirmed_state);
        database_add_setting(own, cache->owner, DATABASE_DEVICE_COUNT, (int64_t)registry->count);
    }
    cache->syncing_digest = database_digest(own, cache->owner);
    sync->devices_changed = cache->owner[0] && cache->syncing_digest != cache->devices_digest;
    return !own->devices.state && !own->settings.state &&
           history_send(&registry->history, &own->history);
}

static void fail_for_memory(struct sync *sync)
{
    sync->result = DATABASE_UNUSABLE;
    proto_fail(&sync->error, PROTO_NO_MEMORY, "%s: out of memory", sync->path);
}

static void adopt_rows(struct cache *cache)
{
    struct sync *sync = &cache->sync;

    cache->registry->damaged_at = sync->damaged_at;
    bool adopted =
        sync->has_rows && registry_adopt(cache->registry, &sync->rows.history, sync->lacking);
    if (adopted || cache->awaited_change || sync->first)
        registry_set_unread(cache->registry, !adopted);
    if (sync->has_rows && !adopted) {
        fail_for_memory(sync);
    } else if (adopted && sync->first) {
        cache->paused = database_setting(&sync->rows, "", DATABASE_PAUSED) == 1;
        cache->first_rows.devices = sync->rows.devices;
        cache->first_rows.settings = sync->rows.settings;
        sync->rows.devices = sync->rows.settings = (struct proto_buffer){0};
    }
}

static void record_outcome(struct cache *cache)
{
    const struct sync *sync = &cache->sync;

    if (sync->first && sync->result == DATABASE_FOREIGN) {
        report(cache, LOG_WARNING, sync->error.message,
               "it is left untouched, and nothing is stored");
        cache->usable = false;
    } else if (cache->usable && sync->result != DATABASE_OK) {
        /* A private daemon's client is told with each count that could not be stored. */
        report(cache, cache->shared && sync->has_rows ? LOG_INFO : LOG_WARNING, sync->error.message,
               "changes are kept in memory until it can be written");
        cache->pause_changed |= sync->pause_changed;
        cache->retry_at = uv_now(cache->loop) + RETRY_MS;
    } else if (cache->usable) {
        cache->devices_digest = cache->syncing_digest;
        if (!cache->status.writable && !sync->first) {
            log_event(cache->log, LOG_NOTICE, "%s can be written again", cache->path);
            cache->status.message[0] = '\0';
        }
    }
    cache->status.writable = cache->usable && sync->result == DATABASE_OK;
    if (!sync->damage[0])
        return;
    log_event(cache->log, LOG_WARNING, "%s", sync->damage);
    if (cache->status.writable)
        PROTO_SET_TEXT(cache->status.message, sync->damage);
}

static void end_sync(struct cache *cache)
{
    if (cache->sync.path) {
        adopt_rows(cache);
        record_outcome(cache);
    }
    if (cache->sync.has_rows)
        cache->token = cache->sync.token;
    database_free_rows(&cache->sync.own);
    database_free_rows(&cache->sync.rows);
    cache->loaded = true;
}

static void run_sync(uv_work_t *work)
{
    struct sync *sync = &((struct cache *)work->data)->sync;

    if (sync->path && sync->result == DATABASE_OK)
        sync_run(sync);
}

static void start_sync(struct cache *cache);

static void on_synced(uv_work_t *work, int status)
{
    struct cache *cache = work->data;
    struct cache_waiter *waiter;
    bool is_awaited = cache->awaited_change && cache->awaited_change <= cache->syncing_change;

    (void)status;
    end_sync(cache);
    while ((waiter = TAILQ_FIRST(&cache->waiters)) && waiter->change <= cache->syncing_change) {
        TAILQ_REMOVE(&cache->waiters, waiter, link);
        waiter->on_saved(waiter, cache->status.writable);
    }
    cache->syncing = false;
    if (cache->changes > cache->syncing_change)
        start_sync(cache);
    if (is_awaited) {
        cache->awaited_change = 0;
        cache->on_progress(cache);
    }
}

static void begin_sync(struct cache *cache)
{
    struct sync *sync = &cache->sync;

    sync->path = cache->path[0] && (cache->usable || !cache->loaded) ? cache->path : NULL;
    sync->holds_lock = cache->lock_fd >= 0;
    sync->result = DATABASE_OK;
    sync->has_rows = false;
    sync->damage[0] = '\0';
    if (sync->path && !prepare_sync(cache))
        fail_for_memory(sync);
}

static void start_sync(struct cache *cache)
{
    begin_sync(cache);
    cache->syncing = true;
    cache->syncing_change = cache->changes;
    uv_queue_work(cache->loop, &cache->sync_work, run_sync, on_synced);
}

static void open_for_service(struct cache *cache)
{
    char text[PATH_MAX + 64];

    cache->lock_fd = lock_beside(cache->path);
    bool is_taken = cache->lock_fd < 0 && errno == EWOULDBLOCK;
    if (cache->lock_fd < 0) {
        snprintf(text, sizeof text, "%s: %s", cache->path,
                 is_taken ? "another occd is using this database" : strerror(errno));
        report(cache, LOG_WARNING, text, "nothing is stored");
        cache->usable = false;
    }
    begin_sync(cache);
    run_sync(&cache->sync_work);
    end_sync(cache);
    PROTO_SET_TEXT(cache->owner, DATABASE_SERVICE);
    /* The other service may see other GPUs. */
    if (!is_taken)
        load_devices(cache);
    database_free_rows(&cache->first_rows);
}

void cache_open(struct cache *cache)
{
    TAILQ_INIT(&cache->waiters);
    PROTO_SET_TEXT(cache->status.path, cache->path);
    cache->sync_work.data = cache->check_work.data = cache;
    cache->confirmed_state = cache->checked_request = PROTO_UNSET;
    cache->usable = cache->path[0] != '\0';
    if (!cache->usable) {
        report(cache, LOG_INFO, "there is no cache directory", "nothing is stored");
        cache->loaded = true;
    } else if (cache->shared) {
        cache_save(cache, NULL);
        cache->awaited_change = cache->changes;
    } else {
        open_for_service(cache);
    }
}

static void read_token(uv_work_t *work)
{
    struct cache *cache = work->data;

    cache->found_token = sync_read_token(cache->path);
}

static void on_token(uv_work_t *work, int status)
{
    struct cache *cache = work->data;

    (void)status;
    cache->checking = false;
    if (cache->found_token == cache->token) {
        cache->on_progress(cache);
        return;
    }
    /* If this reading fails, the ticks try again, and requests do not wait for each try. */
    cache->token = cache->found_token;
    cache_save(cache, NULL);
    cache->awaited_change = cache->changes;
}

bool cache_is_current(struct cache *cache, int64_t request_number)
{
    if (!cache->shared || !cache->usable)
        return true;
    if (cache->checking || cache->awaited_change)
        return cache->overdue_ticks >= PATIENCE_TICKS;
    if (cache->checked_request == request_number)
        return true;
    cache->checked_request = request_number;
    cache->overdue_ticks = 0;
    cache->checking = true;
    uv_queue_work(cache->loop, &cache->check_work, read_token, on_token);
    return false;
}

void cache_save(struct cache *cache, struct cache_waiter *waiter)
{
    cache->changes++;
    if (waiter) {
        waiter->change = cache->changes;
        TAILQ_INSERT_TAIL(&cache->waiters, waiter, link);
    }
    if (!cache->syncing)
        start_sync(cache);
}

void cache_retry(struct cache *cache)
{
    if (cache->usable && !cache->status.writable && !cache->syncing)
        cache_save(cache, NULL);
}

void cache_tick(struct cache *cache)
{
    if ((cache->checking || cache->awaited_change) && ++cache->overdue_ticks == PATIENCE_TICKS) {
        log_event(cache->log, LOG_WARNING, "%s cannot be read in time", cache->path);
        registry_set_unread(cache->registry, true);
        cache->on_progress(cache);
    }
    if (uv_now(cache->loop) >= cache->retry_at)
        cache_retry(cache);
}

void cache_close(struct cache *cache)
{
    database_free_rows(&cache->first_rows);
    if (cache->lock_fd >= 0)
        close(cache->lock_fd);
}
