#include "daemon/gpus/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/lock.h"
#include "daemon/model/arith.h"

#define TURN_SUFFIX ".sync"
#define POLL_MS 2
#define NO_SUCH_FILE (-1) /* as `created`: memory holds rows that the file has lost */
/* Each boot, container and Slurm job can bring another. */
#define MOST_PRIVATE_OWNERS 32

static int open_to_read(const char *path)
{
    char name[PATH_MAX];

    snprintf(name, sizeof name, "%s" TURN_SUFFIX, path);
    return open(name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

static uint64_t token_in(int fd)
{
    uint64_t token;

    return fd >= 0 && pread(fd, &token, sizeof token, 0) == sizeof token ? token : 0;
}

uint64_t sync_read_token(const char *path)
{
    int fd = open_to_read(path);
    uint64_t token = token_in(fd);

    if (fd >= 0)
        close(fd);
    return token;
}

static enum database_result fail(struct sync *sync, int cause)
{
    proto_fail(&sync->error, PROTO_FAILED, "%s: %s", sync->path,
               cause == EWOULDBLOCK ? "another occd is using this database"
               : cause == ENOSPC    ? "the disk is full"
               : cause == ENOMEM    ? "out of memory"
                                    : strerror(cause));
    return DATABASE_UNUSABLE;
}

/* sqlite's locks would not cover setting a file aside. Returns 0 or the cause. */
static int take_turn(int fd, int operation)
{
    for (uint64_t began = uv_hrtime(); flock(fd, operation | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK || (uv_hrtime() - began) / 1000000 >= DATABASE_BUSY_MS)
            return errno;
        uv_sleep(POLL_MS);
    }
    return 0;
}

/* A worker that has been forked holds a copy of the descriptor until its exec. */
static void release(int fd)
{
    if (fd < 0)
        return;
    flock(fd, LOCK_UN);
    close(fd);
}

/* A device row may be among those that were lost. */
static void unconfirm_devices(struct database_rows *rows)
{
    DATABASE_EACH (database_setting, row, rows->settings) {
        if (!strcmp(row->name, DATABASE_DRIVER_STATE))
            row->value = PROTO_UNSET;
    }
}

static int64_t created_of(const struct database_rows *rows)
{
    return proto_or(database_setting(rows, "", DATABASE_CREATED), 0);
}

/* Reads into `rows`, and finds whether they are still what the daemon's memory came from. */
static enum database_result read_file(struct sync *sync, struct database *database)
{
    struct database_rows rows = {0};
    enum database_result result = database_open(database, &rows, &sync->error);

    if (result > DATABASE_DAMAGED) {
        database_free_rows(&rows);
        return result;
    }
    database_free_rows(&sync->rows);
    sync->rows = rows;
    sync->has_rows = true;
    sync->damaged_at = most_of(sync->damaged_at, database_setting(&rows, "", DATABASE_DAMAGED_AT));
    if (result == DATABASE_DAMAGED)
        sync->damaged_at =
            most_of(sync->damaged_at, history_next_position(&rows.history, history_now()));
    if (result == DATABASE_DAMAGED)
        unconfirm_devices(&sync->rows);
    if (result == DATABASE_DAMAGED || (sync->created && sync->created != created_of(&rows)))
        sync->lacking = RECORD_STORED;
    return result;
}

/* Returns whether the file needs mending or migrating. */
static bool read_only(struct sync *sync)
{
    struct database database = {.path = sync->path, .thorough = sync->first};
    int turn = open_to_read(sync->path);

    /* Where nothing can be locked, nothing is written either. */
    if (turn >= 0 && take_turn(turn, LOCK_SH) == EWOULDBLOCK) {
        sync->result = fail(sync, EWOULDBLOCK);
    } else {
        sync->token = token_in(turn);
        sync->result = read_file(sync, &database);
    }
    database_close(&database);
    release(turn);
    return sync->has_rows && (sync->lacking == RECORD_STORED || database_is_old(&database));
}

static bool is_private(const char *owner)
{
    return owner[0] && strcmp(owner, DATABASE_SERVICE) != 0;
}

/* Whether so many private owners have written since this one that it is forgotten. */
static bool is_crowded_out(const struct database_rows *rows, const char *owner)
{
    size_t later = 0;

    DATABASE_EACH (database_setting, row, rows->settings) {
        if (!strcmp(row->owner, owner))
            later = 0;
        else
            later += is_private(row->owner) && !strcmp(row->name, DATABASE_DEVICE_COUNT);
    }
    return is_private(owner) && later + 1 >= MOST_PRIVATE_OWNERS;
}

static void merge_devices(const struct sync *sync, bool is_replaced, struct database_rows *new)
{
    const struct database_rows *old = &sync->rows;
    bool changed = sync->owner[0] && (sync->devices_changed || is_replaced) &&
                   database_digest(old, sync->owner) != database_digest(&sync->own, sync->owner);

    DATABASE_EACH (database_device, row, old->devices) {
        if (!changed || (strcmp(row->owner, sync->owner) != 0 && !is_crowded_out(old, row->owner)))
            proto_buffer_append(&new->devices, (const char *)row, sizeof *row);
    }
    DATABASE_EACH (database_setting, row, old->settings) {
        if (!changed || (strcmp(row->owner, sync->owner) != 0 && !is_crowded_out(old, row->owner)))
            proto_buffer_append(&new->settings, (const char *)row, sizeof *row);
    }
    if (!changed)
        return;
    DATABASE_EACH (database_device, row, sync->own.devices)
        database_add_device(new, row->owner, &row->device);
    DATABASE_EACH (database_setting, row, sync->own.settings)
        database_add_setting(new, row->owner, row->name, row->value);
}

static void set(struct database_rows *rows, const char *name, int64_t value)
{
    DATABASE_EACH (database_setting, row, rows->settings) {
        if (!row->owner[0] && !strcmp(row->name, name)) {
            row->value = value;
            return;
        }
    }
    database_add_setting(rows, "", name, value);
}

/* Retiring and trimming are done here, on what the file holds during this turn. */
static bool merge(const struct sync *sync, bool is_new_file, struct database_rows *new)
{
    bool is_replaced = sync->lacking == RECORD_STORED;

    merge_devices(sync, is_replaced, new);
    if (is_new_file)
        set(new, DATABASE_CREATED, history_now());
    if (sync->damaged_at)
        set(new, DATABASE_DAMAGED_AT, sync->damaged_at);
    if (sync->pause_changed || (is_replaced && sync->paused))
        set(new, DATABASE_PAUSED, sync->paused);
    if (new->devices.state || new->settings.state ||
        !history_merge(&new->history, &sync->rows.history, &sync->own.history, sync->lacking))
        return false;
    history_trim(&new->history);
    for (size_t i = 0; i < new->history.count; i++)
        new->history.records[i].state = RECORD_STORED;
    return true;
}

static bool has_new_measurements(const struct sync *sync)
{
    for (size_t i = 0; i < sync->own.history.count; i++) {
        if (sync->own.history.records[i].state >= sync->lacking)
            return true;
    }
    return false;
}

static enum database_result commit(struct sync *sync, struct database *database, int turn)
{
    bool is_new_file = database->version == 0 || !created_of(&sync->rows);
    struct database_rows new = {0};
    enum database_result result = merge(sync, is_new_file, &new) ? DATABASE_OK : fail(sync, ENOMEM);

    if (result == DATABASE_OK && has_new_measurements(sync)) {
        /* Not a count, which would repeat once the file has been deleted. */
        uint64_t token = sync->token + uv_hrtime();

        errno = ENOSPC;
        if (pwrite(turn, &token, sizeof token, 0) == sizeof token)
            sync->token = token;
        else
            result = fail(sync, errno);
    }
    if (result == DATABASE_OK)
        result = database_commit(database, &sync->rows, &new, &sync->error);
    database_free_rows(result == DATABASE_OK ? &sync->rows : &new);
    if (result == DATABASE_OK) {
        sync->rows = new;
        sync->lacking = RECORD_NEW;
    }
    return result;
}

/* The intact rows stay in `rows`, for the new file. */
static enum database_result begin_anew(struct sync *sync, struct database *database)
{
    struct database_rows none = {0};
    char aside[PATH_MAX];

    database_close(database);
    if (database_set_aside(sync->path, aside, sizeof aside, &sync->error) < 0)
        return DATABASE_UNUSABLE;
    snprintf(sync->damage, sizeof sync->damage, "%s; the damaged file was set aside as %s",
             sync->error.message, aside);
    sync->lacking = RECORD_STORED;
    enum database_result result = database_open(database, &none, &sync->error);
    database_free_rows(&none);
    return result;
}

static enum database_result write_in_turn(struct sync *sync, int turn)
{
    struct database database = {.path = sync->path, .writing = true, .thorough = sync->first};
    int old_lock = -1;

    sync->token = token_in(turn);
    enum database_result result = read_file(sync, &database);
    /* A daemon of 0.1.0 that still runs would take a migration under its hands for damage. */
    if (result <= DATABASE_DAMAGED && database_is_old(&database) && !sync->holds_lock &&
        (old_lock = lock_beside(sync->path)) < 0)
        result = fail(sync, errno);
    if (result == DATABASE_OK)
        result = commit(sync, &database, turn);
    if (result == DATABASE_DAMAGED && (result = begin_anew(sync, &database)) == DATABASE_OK)
        result = commit(sync, &database, turn);
    database_close(&database);
    release(old_lock);
    return result;
}

static void read_and_write(struct sync *sync)
{
    int turn = lock_open(sync->path, TURN_SUFFIX);
    int cause = turn < 0 ? errno : take_turn(turn, LOCK_EX);
    enum database_result result = cause ? fail(sync, cause) : write_in_turn(sync, turn);
    struct proto_error error = sync->error;

    release(turn);
    /* A disk that takes no writes can still be read. */
    if (result == DATABASE_UNUSABLE && cause != EWOULDBLOCK && !sync->has_rows)
        read_only(sync);
    sync->result = result;
    sync->error = error;
}

void sync_run(struct sync *sync)
{
    sync->has_rows = false;
    sync->damage[0] = '\0';
    sync->lacking = RECORD_SENT;
    bool writing = sync->may_write &&
                   (sync->devices_changed || sync->pause_changed || has_new_measurements(sync));
    if (writing || (read_only(sync) && sync->may_write))
        read_and_write(sync);
    if (sync->result == DATABASE_OK)
        sync->created = created_of(&sync->rows);
    else if (sync->lacking == RECORD_STORED)
        sync->created = NO_SUCH_FILE;
}
