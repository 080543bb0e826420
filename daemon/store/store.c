#include "daemon/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/lock.h"
#include "daemon/model/evidence.h"

#define SHORTFALL_SUFFIX ".shortfall"
#define RETRY_MS 3000
/* This is longer than a lock is waited for, so a request gives up only on a disk that hangs. */
#define PATIENCE_TICKS 4

/*
 * Users cannot read the service's file, and their private daemons answer while it is down. So an
 * empty file beside it, with the time of the last shortfall, tells them that there is one.
 */
static void mark_shortfall(const struct database *sync)
{
    char name[PATH_MAX];
    int64_t position = 0;

    ARRAY_EACH (const struct record, record, sync->rows.records) {
        if (history_is_shortfall(&record->measurement) && model_heeds_count(&record->measurement))
            position = record->position;
    }
    snprintf(name, sizeof name, "%s" SHORTFALL_SUFFIX, sync->path);
    struct timespec time = {position / 1000000, position % 1000000 * 1000};
    int fd = position ? open(name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
    if (fd >= 0) {
        futimens(fd, (struct timespec[]){time, time});
        close(fd);
    } else if (!position && !sync->own.damaged_at) {
        remove(name);
    }
}

static int64_t find_shortfall_mark(const char *path)
{
    char name[PATH_MAX];
    struct stat mark;

    snprintf(name, sizeof name, "%s" SHORTFALL_SUFFIX, path);
    return path[0] && stat(name, &mark) == 0
               ? mark.st_mtim.tv_sec * 1000000 + mark.st_mtim.tv_nsec / 1000
               : 0;
}

static void run_sync(uv_work_t *work)
{
    struct store *store = work->data;
    struct database *sync = &store->sync;

    store->found_short_at = find_shortfall_mark(store->service_path);
    if (sync->path[0] && sync->result == DATABASE_OK)
        database_sync(sync);
    if (sync->holds_lock && sync->has_rows)
        mark_shortfall(sync);
}

static bool copy_array(struct proto_buffer *array)
{
    struct proto_buffer original = *array;

    *array = (struct proto_buffer){0};
    return !original.state &&
           (!original.length || array_add(array, original.data, original.length));
}

static void free_state(struct database_state *state)
{
    proto_buffer_free(&state->records);
    proto_buffer_free(&state->gpus.devices);
}

/* The thread gets a copy of what the daemon knows. */
static void begin_sync(struct store *store)
{
    struct database *sync = &store->sync;

    *sync = (struct database){.path = store->path,
                              .may_write = store->may_write,
                              .thorough = !store->loaded,
                              .holds_lock = store->lock_fd >= 0,
                              .last_read_stamp = store->unread_at ? 0 : store->stamp,
                              .own = store->own,
                              .stamp = store->stamp};
    store->own.pause_changed = store->own.gpus_changed = store->syncs_again = false;
    store->syncs++;
    bool has_records = copy_array(&sync->own.records);
    if ((!copy_array(&sync->own.gpus.devices) || !has_records) && store->path[0]) {
        database_fail(sync, ENOMEM);
        /* The file is not looked at, so it may have changed. */
        sync->stamp = ~store->stamp;
    }
}

static void report(struct store *store, int priority, const char *what, const char *consequence)
{
    char text[sizeof store->status.message];

    snprintf(text, sizeof text, "%.400s; %s", what, consequence);
    if (strcmp(text, store->status.message) != 0)
        log_event(store->log, priority, "%s", text);
    PROTO_SET_TEXT(store->status.message, text);
}

static void report_outcome(struct store *store, const struct database *sync)
{
    if (sync->result == DATABASE_FOREIGN) {
        report(store, LOG_WARNING, sync->error.message,
               "it is left untouched, and nothing is stored");
    } else if (store->may_write && sync->result != DATABASE_OK) {
        /* A private daemon's client is told with each count that could not be stored. */
        report(store, store->shared && sync->has_rows ? LOG_INFO : LOG_WARNING, sync->error.message,
               "changes are kept in memory until it can be written");
    } else if (store->may_write && sync->damage[0]) {
        log_event(store->log, LOG_WARNING, "%s", sync->damage);
        PROTO_SET_TEXT(store->status.message, sync->damage);
    } else if (store->may_write && !store->status.writable && store->loaded) {
        log_event(store->log, LOG_NOTICE, "%s can be written again", store->path);
        store->status.message[0] = '\0';
    }
    store->status.writable = store->may_write && sync->result == DATABASE_OK;
}

/* Takes the sync's measurements, and keeps those that were added while it ran. */
static void adopt_rows(struct store *store, struct database *sync)
{
    int64_t first_unsent = history_next_position(&sync->own.records, 0);
    struct proto_list unsent = ARRAY_LIST(struct record, store->own.records);

    for (struct record *next = unsent.items; unsent.count > 0 && next->position < first_unsent;)
        unsent = (struct proto_list){++next, unsent.count - 1};
    if (!history_merge(&sync->rows.records, unsent, NULL)) {
        database_fail(sync, ENOMEM);
        sync->has_rows = false;
        return;
    }
    proto_buffer_swap(&store->own.records, &sync->rows.records);
    if (!store->loaded) {
        store->own.paused = database_is_paused(&sync->rows);
        store->first_rows = sync->rows;
        sync->rows = (struct database_rows){0};
    }
}

static void note_unread(struct store *store)
{
    if (!store->unread_at)
        store->unread_at = history_next_position(&store->own.records, HISTORY_NOW());
}

static void end_sync(struct store *store)
{
    struct database *sync = &store->sync;

    if (sync->has_rows)
        adopt_rows(store, sync);
    if (sync->has_rows)
        store->unread_at = 0;
    else if (sync->stamp != store->stamp)
        note_unread(store);
    if (sync->result != DATABASE_OK) {
        store->own.pause_changed |= sync->own.pause_changed;
        store->own.gpus_changed |= sync->own.gpus_changed;
    }
    report_outcome(store, sync);
    store->own.damaged_at = sync->own.damaged_at;
    store->service_short_at = store->found_short_at;
    store->stamp = sync->stamp;
    store->retry_at = uv_now(store->loop) + RETRY_MS;
    store->loaded = true;
    free_state(&sync->own);
    database_free_rows(&sync->rows);
}

static void watch_file(struct store *store);

static void on_synced(uv_work_t *work, int status)
{
    struct store *store = work->data;
    struct store_waiter *waiter;

    (void)status;
    end_sync(store);
    if (store->awaited_sync <= store->syncs)
        store->awaited_sync = 0;
    store->on_progress(store, true);
    while ((waiter = TAILQ_FIRST(&store->waiters)) && waiter->sync_number <= store->syncs) {
        TAILQ_REMOVE(&store->waiters, waiter, link);
        waiter->on_saved(waiter, store->status.writable);
    }
    store->syncing = false;
    if (store->syncs_again)
        store_save(store, NULL);
    /* A file that this sync created still needs its descriptor for checks. */
    if (store->check_fd < 0 && store->status.writable && store->stamp)
        watch_file(store);
}

void store_save(struct store *store, struct store_waiter *waiter)
{
    if (waiter) {
        waiter->sync_number = store->syncs + 1;
        TAILQ_INSERT_TAIL(&store->waiters, waiter, link);
    }
    store->syncs_again = true;
    if (store->syncing)
        return;
    begin_sync(store);
    store->syncing = true;
    uv_queue_work(store->loop, &store->sync_work, run_sync, on_synced);
}

static void reload(struct store *store)
{
    store->awaited_sync = store->syncs + 1;
    store_save(store, NULL);
}

static void open_for_service(struct store *store)
{
    struct database database = {.path = store->path};

    store->lock_fd = lock_beside(store->path);
    bool is_taken = store->lock_fd < 0 && errno == EWOULDBLOCK;
    if (store->lock_fd < 0) {
        database_fail(&database, errno);
        report(store, LOG_WARNING, database.error.message, "nothing is stored");
        store->may_write = false;
    }
    begin_sync(store);
    run_sync(&store->sync_work);
    end_sync(store);
    /* The descriptor for checks is opened before any client can use up the rest. */
    database_stamp(store->path, &store->check_fd);
    /* The other service may see other GPUs. */
    if (is_taken)
        database_free_rows(&store->first_rows);
}

void store_open(struct store *store)
{
    TAILQ_INIT(&store->waiters);
    PROTO_SET_TEXT(store->status.path, store->path);
    store->sync_work.data = store->check_work.data = store;
    store->checked_request = PROTO_UNSET;
    store->may_write = store->path[0] != '\0';
    if (!store->path[0])
        report(store, LOG_INFO, "there is no cache directory", "nothing is stored");
    if (store->shared)
        reload(store);
    else if (store->path[0])
        open_for_service(store);
    else
        store->loaded = true;
}

int64_t store_lost_at(const struct store *store)
{
    return most_of(most_of(store->own.damaged_at, store->unread_at), store->service_short_at);
}

void store_load_gpus(struct store *store, const char *owner)
{
    proto_buffer_free(&store->own.gpus.devices);
    store->own.gpus = database_gpus_of(&store->first_rows, owner);
    database_free_rows(&store->first_rows);
}

bool store_add(struct store *store, struct proto_buffer *records)
{
    /* New counts follow a loss, even if the clock was set back. */
    int64_t position = history_next_position(&store->own.records,
                                             most_of(HISTORY_NOW(), store_lost_at(store) + 1));

    ARRAY_EACH (struct record, record, *records)
        record->position = position++;
    return history_merge(&store->own.records, ARRAY_LIST(struct record, *records), NULL);
}

static void run_check(uv_work_t *work)
{
    struct store *store = work->data;

    store->found_stamp = database_stamp(store->path, &store->check_fd);
}

static void on_checked(uv_work_t *work, int status)
{
    struct store *store = work->data;

    (void)status;
    store->checking = false;
    if (store->found_stamp != store->stamp)
        reload(store);
    else if (store->shared)
        store->on_progress(store, false);
}

static void start_check(struct store *store)
{
    store->checking = true;
    uv_queue_work(store->loop, &store->check_work, run_check, on_checked);
}

/* A service's queries do not check the file, so it checks between them. */
static void watch_file(struct store *store)
{
    if (!store->shared && store->path[0] && !store->checking && !store->syncing)
        start_check(store);
}

bool store_is_current(struct store *store, int64_t request_number)
{
    if (!store->shared)
        return true;
    if (store->checking || store->awaited_sync)
        return store->overdue_ticks >= PATIENCE_TICKS && store->unread_at;
    if (store->checked_request == request_number || !store->path[0])
        return true;
    store->checked_request = request_number;
    store->overdue_ticks = 0;
    start_check(store);
    return false;
}

void store_retry(struct store *store)
{
    bool failed = store->unread_at || (store->may_write && !store->status.writable);

    if (failed && !store->syncing && store->sync.result != DATABASE_FOREIGN)
        store_save(store, NULL);
}

void store_tick(struct store *store)
{
    bool is_awaited = store->checking || store->awaited_sync;

    if (store->shared && is_awaited && ++store->overdue_ticks >= PATIENCE_TICKS) {
        if (!store->unread_at)
            log_event(store->log, LOG_WARNING, "%s cannot be read in time", store->path);
        note_unread(store);
        store->on_progress(store, true);
    }
    if (!is_awaited && uv_now(store->loop) >= store->retry_at)
        store_retry(store);
    watch_file(store);
}

void store_close(struct store *store)
{
    free_state(&store->own);
    database_free_rows(&store->first_rows);
    if (store->check_fd >= 0)
        close(store->check_fd);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
}
