#include "daemon/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/lock.h"
#include "daemon/model/arith.h"
#include "proto/base/hash.h"
#include "proto/codec/frame.h"
#include "proto/codec/rpc.h"

#define BUSY_MS 2000
#define POLL_MS 2
#define HEADER_SIZE 100           /* of an SQLite file; it holds a count of the commits */
#define APPLICATION_ID 0x6f636364 /* "occd" */
/* A new key needs no new version. A key that goes, or changes its meaning, does. */
#define SCHEMA_VERSION 2
#define BLOB_VERSION 1 /* of 0.1.0: each row is a key, a msgpack map and a checksum */
#define LARGEST_BLOB (16u << 10)

static const struct proto_field record_fields[] = {
    PROTO_COUNT(record, position, .flags = PROTO_REQUIRED),
    PROTO_TEXT(record, fingerprint, .flags = PROTO_REQUIRED),
};
PROTO_MESSAGE(record, record_fields);

static const struct table measurements_table = {
    .name = "measurements",
    .row_size = sizeof(struct record),
    .head = &record_message,
    .body = &proto_measurement_message,
    .body_offset = offsetof(struct record, measurement),
};

static const struct proto_field device_fields[] = {
    PROTO_COUNT(database_device, position, .flags = PROTO_REQUIRED),
    PROTO_TEXT(database_device, owner, .flags = PROTO_REQUIRED),
    PROTO_TEXT(database_device, fingerprint),
};
PROTO_MESSAGE(database_device, device_fields);

static const struct table devices_table = {
    .name = "devices",
    .row_size = sizeof(struct database_device),
    .head = &database_device_message,
    .body = &proto_device_message,
    .body_offset = offsetof(struct database_device, device),
    /* The daemon works these out, from the other rows or by its own build. */
    .left_out = (const char *const[]){"", "origin", "missing_vendor", "missing_gpus",
                                      "measurements", "probe_state", "probed_at", "cannot_probe",
                                      "typical", "typical_cooperative", NULL},
};

static const struct proto_field setting_fields[] = {
    PROTO_COUNT(database_setting, position, .flags = PROTO_REQUIRED),
    PROTO_TEXT(database_setting, name, .flags = PROTO_REQUIRED),
    PROTO_COUNT(database_setting, value),
    PROTO_TEXT(database_setting, owner),
};
PROTO_MESSAGE(database_setting, setting_fields);

static const struct table settings_table = {
    .name = "settings",
    .row_size = sizeof(struct database_setting),
    .head = &database_setting_message,
};

static const struct table *const tables[] = {&measurements_table, &devices_table, &settings_table};

/* Every row starts with its position. */
static void append_row(struct proto_buffer *rows, void *row, size_t size)
{
    *(int64_t *)row = rows->length > 0 ? *(int64_t *)(rows->data + rows->length - size) + 1 : 1;
    array_add(rows, row, size);
}

void database_add_device(struct database_rows *rows, const char *owner,
                         const struct proto_device *device)
{
    struct database_device row = {.device = *device};
    struct fingerprint fingerprint = fingerprint_of(device);

    PROTO_SET_TEXT(row.owner, owner);
    PROTO_SET_TEXT(row.fingerprint, fingerprint.text);
    row.device.measurements = row.device.missing_gpus = (struct proto_list){0};
    if (!device->missing)
        row.device.doubt[0] = '\0';
    append_row(&rows->devices, &row, sizeof row);
}

static int64_t *find_setting(const struct database_rows *rows, const char *owner, const char *name)
{
    ARRAY_EACH (struct database_setting, row, rows->settings) {
        if (!strcmp(row->owner, owner) && !strcmp(row->name, name))
            return &row->value;
    }
    return NULL;
}

void database_set(struct database_rows *rows, const char *owner, const char *name, int64_t value)
{
    struct database_setting row = {.value = value};
    int64_t *stored = find_setting(rows, owner, name);

    PROTO_SET_TEXT(row.owner, owner);
    PROTO_SET_TEXT(row.name, name);
    if (stored)
        *stored = value;
    else
        append_row(&rows->settings, &row, sizeof row);
}

int64_t database_setting(const struct database_rows *rows, const char *owner, const char *name)
{
    const int64_t *stored = find_setting(rows, owner, name);

    return stored ? *stored : PROTO_UNSET;
}

bool database_has_all(const struct database_rows *rows)
{
    return !rows->records.state && !rows->devices.state && !rows->settings.state;
}

_Static_assert(offsetof(struct database_device, owner) == offsetof(struct database_setting, owner),
               "is_owned() takes either");

static bool is_owned(const char *row, const char *owner)
{
    return !strcmp(row + offsetof(struct database_setting, owner), owner);
}

void database_filter(struct database_rows *rows, const char *owner, bool keep_owner)
{
    for (size_t i = 1; i < COUNT_OF(tables); i++) {
        struct proto_buffer *table = &rows->tables[i];
        size_t size = tables[i]->row_size, length = table->length;

        table->length = 0;
        for (size_t at = 0; at < length; at += size) {
            if (is_owned(table->data + at, owner) != keep_owner)
                continue;
            memmove(table->data + table->length, table->data + at, size);
            table->length += size;
        }
    }
}

uint64_t database_digest(const struct database_rows *rows, const char *owner)
{
    uint64_t digest = HASH_START;

    for (size_t i = 1; i < COUNT_OF(tables); i++) {
        for (size_t at = 0; at < rows->tables[i].length; at += tables[i]->row_size) {
            if (!is_owned(rows->tables[i].data + at, owner))
                continue;
            uint64_t row = table_digest(tables[i], rows->tables[i].data + at);
            digest = hash_bytes(digest, &row, sizeof row);
        }
    }
    return digest;
}

void database_free_rows(struct database_rows *rows)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        proto_buffer_free(&rows->tables[i]);
}

enum database_result database_fail(struct database *database, int cause)
{
    proto_fail(&database->error, PROTO_FAILED, "%s: %s", database->path,
               cause == EWOULDBLOCK ? "another occd is using this database"
               : cause == ENOMEM    ? "out of memory"
                                    : strerror(cause));
    return DATABASE_UNUSABLE;
}

static int query_number(sqlite3 *db, const char *sql, int *number)
{
    sqlite3_stmt *statement;
    int status = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);

    if (status == SQLITE_OK && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        *number = sqlite3_column_int(statement, 0);
        status = SQLITE_OK;
    }
    sqlite3_finalize(statement);
    return status;
}

static enum database_result leave_alone(struct database *database, const char *why)
{
    proto_fail(&database->error, PROTO_UNSUPPORTED, "%s is %s", database->path, why);
    return DATABASE_FOREIGN;
}

static enum database_result result_of(struct database *database, int status)
{
    if (status == SQLITE_OK)
        return DATABASE_OK;
    if (status == TABLE_IS_NEWER)
        return leave_alone(database, "from a newer occd");
    proto_fail(&database->error, PROTO_FAILED, "%s: %s", database->path, sqlite3_errstr(status));
    /* SQLITE_ERROR is a statement that does not match the schema. */
    return status == SQLITE_NOTADB || status == SQLITE_CORRUPT || status == SQLITE_ERROR
               ? DATABASE_DAMAGED
               : DATABASE_UNUSABLE;
}

/* The version is 0 for a file with no tables yet. */
static enum database_result read_version(struct database *database, int *version)
{
    int application = 0, count = 0;
    int status = query_number(database->sqlite, "PRAGMA user_version", version);

    if (status == SQLITE_OK)
        status = query_number(database->sqlite, "PRAGMA application_id", &application);
    if (status == SQLITE_OK && application == APPLICATION_ID && *version > SCHEMA_VERSION)
        status = TABLE_IS_NEWER;
    if (status == SQLITE_OK)
        status = query_number(database->sqlite, "SELECT count(*) FROM sqlite_master", &count);
    if (status == SQLITE_OK && application != APPLICATION_ID && (count > 0 || *version != 0))
        return leave_alone(database, "another program's database");
    if (status == SQLITE_OK && (*version < 0 || (*version == 0 && count > 0)))
        status = SQLITE_CORRUPT;
    return result_of(database, status);
}

struct blob_settings {
    bool paused;
    int64_t stamp;
};

static const struct proto_field blob_settings_fields[] = {
    PROTO_BOOL(blob_settings, paused),
    PROTO_COUNT(blob_settings, stamp),
};
PROTO_MESSAGE(blob_settings, blob_settings_fields);

static int decode_blob(sqlite3_stmt *statement, const struct proto_message *message, void *value)
{
    const char *key = (const char *)sqlite3_column_text(statement, 0);
    const char *body = sqlite3_column_blob(statement, 1);
    size_t length = (size_t)sqlite3_column_bytes(statement, 1);
    struct proto_error error = {0};
    msgpack_object object;
    msgpack_zone zone;

    if (!key || !body)
        return sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM ? SQLITE_NOMEM
                                                                             : SQLITE_CORRUPT;
    if ((int64_t)(hash_bytes(hash_text(HASH_START, key), body, length) >> 1) !=
        sqlite3_column_int64(statement, 2))
        return SQLITE_CORRUPT;
    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE))
        return SQLITE_NOMEM;
    bool decoded = proto_frame_scan(&(struct proto_frame){0}, body, length, LARGEST_BLOB,
                                    &length) == PROTO_FRAME_COMPLETE &&
                   proto_unpack(body, length, &zone, &object, &error) == 0 &&
                   proto_decode(message, &object, PROTO_LENIENT, &zone, value, &error) == 0;
    msgpack_zone_destroy(&zone);
    return decoded ? SQLITE_OK : error.code == PROTO_NO_MEMORY ? SQLITE_NOMEM : SQLITE_CORRUPT;
}

/* 0.1.0 does not say who saw its devices. A private daemon enumerates its own again. */
static int take_blob(sqlite3_stmt *statement, const struct table *table, struct database_rows *rows)
{
    struct record record = {0};
    struct blob_settings settings;
    struct proto_device device;
    int status;

    if (table == &devices_table) {
        if ((status = decode_blob(statement, &proto_device_message, &device)) == SQLITE_OK)
            database_add_device(rows, DATABASE_SERVICE, &device);
    } else if (table == &settings_table) {
        if ((status = decode_blob(statement, &blob_settings_message, &settings)) != SQLITE_OK)
            return status;
        database_set(rows, "", DATABASE_PAUSED, settings.paused);
        database_set(rows, DATABASE_SERVICE, DATABASE_DRIVER_STATE, settings.stamp);
        database_set(rows, DATABASE_SERVICE, DATABASE_DEVICE_COUNT,
                     (int64_t)(ARRAY_COUNT(struct database_device, rows->devices)));
    } else if ((status = decode_blob(statement, table->body, &record.measurement)) == SQLITE_OK) {
        PROTO_SET_TEXT(record.fingerprint.text, (const char *)sqlite3_column_text(statement, 0));
        /* Its time orders it among the counts that wait in memory for the migration. */
        record.position = history_next_position(
            &rows->records, least_of(proto_or(record.measurement.time, 0), UINT32_MAX) * 1000000);
        array_add(&rows->records, &record, sizeof record);
    }
    return database_has_all(rows) ? status : SQLITE_NOMEM;
}

static int read_blobs(sqlite3 *db, const struct table *table, struct database_rows *rows,
                      size_t *bad_rows)
{
    sqlite3_stmt *statement;
    char sql[96];

    snprintf(sql, sizeof sql, "SELECT key, body, checksum FROM %s ORDER BY rowid", table->name);
    int status = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    while (status == SQLITE_OK && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        status = take_blob(statement, table, rows);
        *bad_rows += status == SQLITE_CORRUPT;
        status = status == SQLITE_CORRUPT ? SQLITE_OK : status;
    }
    sqlite3_finalize(statement);
    return status == SQLITE_DONE ? SQLITE_OK : status;
}

static enum database_result read_rows(struct database *database, struct database_rows *rows)
{
    enum database_result result = DATABASE_OK;
    size_t bad_rows = 0;
    int intact = 1;

    /* Damage to one table spares the others. */
    for (size_t i = 0; i < COUNT_OF(tables) && result <= DATABASE_DAMAGED; i++) {
        int status = database->is_old
                         ? read_blobs(database->sqlite, tables[i], rows, &bad_rows)
                         : table_read(database->sqlite, tables[i], &rows->tables[i], &bad_rows);

        result = status == SQLITE_OK ? result : result_of(database, status);
    }
    if (result == DATABASE_OK && database->thorough) {
        int status = query_number(database->sqlite,
                                  "SELECT quick_check = 'ok' FROM pragma_quick_check", &intact);

        result = result_of(database, intact ? status : SQLITE_CORRUPT);
    }
    if (result == DATABASE_OK && bad_rows > 0) {
        proto_fail(&database->error, PROTO_FAILED, "%s: %zu of its rows failed their checksum",
                   database->path, bad_rows);
        result = DATABASE_DAMAGED;
    }
    /* A device may be among the rows that were lost, so none stays confirmed. */
    ARRAY_EACH (struct database_setting, row, rows->settings) {
        if (result == DATABASE_DAMAGED && !strcmp(row->name, DATABASE_DRIVER_STATE))
            row->value = PROTO_UNSET;
    }
    return result;
}

/* Whether an errno of stat() means that this user can have stored nothing at the path. */
static bool is_absent(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == EACCES;
}

uint64_t database_stamp(const char *path, int *fd)
{
    char header[HEADER_SIZE] = "";
    struct stat file, opened;

    if (stat(path, &file) < 0)
        return is_absent(errno) ? 0 : HASH_START;
    if (!S_ISREG(file.st_mode))
        return 0;
    if (*fd >= 0 && (fstat(*fd, &opened) < 0 || opened.st_ino != file.st_ino)) {
        close(*fd);
        *fd = -1;
    }
    if (*fd < 0)
        *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    /* The file's times are too coarse to tell two commits apart. */
    ssize_t count = pread(*fd, header, sizeof header, 0);
    return hash_bytes(hash_file_version(HASH_START, &file), header, (size_t)most_of(count, 0));
}

/* Call this only while SQLite has the file closed. */
static void take_stamp(struct database *database)
{
    int fd = -1;

    database->stamp = database_stamp(database->path, &fd);
    if (fd >= 0)
        close(fd);
}

/* SQLite's locks do not cover replacing a file, so daemons lock NAME.sync too. Returns an errno. */
static int take_turn(struct database *database)
{
    char name[PATH_MAX];

    snprintf(name, sizeof name, "%s.sync", database->path);
    database->was_written = access(name, F_OK) == 0;
    database->turn_fd = database->writing
                            ? lock_open(name)
                            : open(name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    for (uint64_t began = uv_hrtime(); database->turn_fd >= 0;) {
        if (flock(database->turn_fd, (database->writing ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
            return 0;
        if (errno != EWOULDBLOCK || (uv_hrtime() - began) / 1000000 >= BUSY_MS)
            break;
        uv_sleep(POLL_MS);
    }
    /* Where nothing can be locked nothing is written, so a reader needs no turn. */
    return database->writing || errno == EWOULDBLOCK ? errno : 0;
}

static int begin(struct database *database, const char *path)
{
    int status = sqlite3_open_v2(path, &database->sqlite, SQLITE_OPEN_READWRITE, NULL);

    if (status != SQLITE_OK)
        return status;
    sqlite3_busy_timeout(database->sqlite, BUSY_MS);
    /* Closing a later version's file must not fold its write-ahead log into it. */
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return sqlite3_exec(database->sqlite, database->writing ? "BEGIN IMMEDIATE" : "BEGIN", NULL,
                        NULL, NULL);
}

static void end(struct database *database)
{
    sqlite3_close(database->sqlite);
    database->sqlite = NULL;
}

enum database_result database_open(struct database *database, struct database_rows *rows)
{
    int cause = take_turn(database), version = 0;
    struct stat file;

    database->old_lock_fd = -1;
    database->is_old = false;
    take_stamp(database);
    if (cause)
        return database_fail(database, cause);
    if (stat(database->path, &file) < 0)
        return is_absent(errno) ? DATABASE_OK : database_fail(database, errno);
    if (!S_ISREG(file.st_mode))
        return leave_alone(database, "not a regular file");
    /* A daemon never makes an empty file, so one that has been written before was cut. */
    if (file.st_size == 0 && database->was_written)
        return result_of(database, SQLITE_CORRUPT);
    int status = begin(database, database->path);
    enum database_result result =
        status == SQLITE_OK ? read_version(database, &version) : result_of(database, status);
    database->is_old = version == BLOB_VERSION;
    /* A daemon of 0.1.0 that still runs would take a migration under its hands for damage. */
    if (database->is_old && database->writing && !database->holds_lock &&
        (database->old_lock_fd = lock_beside(database->path)) < 0)
        return database_fail(database, errno);
    return result == DATABASE_OK && version > 0 ? read_rows(database, rows) : result;
}

static int write_rows(sqlite3 *db, const struct database_rows *old,
                      const struct database_rows *rows)
{
    char marks[96];

    snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, SCHEMA_VERSION);
    int status = sqlite3_exec(db, marks, NULL, NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(tables) && status == SQLITE_OK; i++)
        status = table_write(db, tables[i], &old->tables[i], &rows->tables[i]);
    return status == SQLITE_OK ? sqlite3_exec(db, "COMMIT", NULL, NULL, NULL) : status;
}

/*
 * Writes a whole file, and only then gives it the name. So a daemon that is killed, or a disk that
 * is full, never leaves an empty file where a damaged one was. `aside` gets the old one, if given.
 */
static enum database_result replace_file(struct database *database,
                                         const struct database_rows *rows, const char *aside)
{
    static const char *const journals[] = {"-journal", "-wal", "-shm"};
    char name[PATH_MAX], journal[PATH_MAX];
    uv_fs_t copy;

    end(database);
    snprintf(name, sizeof name, "%s.new", database->path);
    /* Whoever can read the file can lock it against writing, so others may not. */
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return database_fail(database, errno);
    close(fd);
    int status = begin(database, name);
    if (status == SQLITE_OK)
        status = write_rows(database->sqlite, &(struct database_rows){0}, rows);
    end(database);
    if (result_of(database, status) != DATABASE_OK)
        return DATABASE_UNUSABLE;
    if (aside && (status = uv_fs_copyfile(NULL, &copy, database->path, aside, UV_FS_COPYFILE_EXCL,
                                          NULL)) < 0)
        return database_fail(database, -status);
    /* SQLite would roll a journal of the old file into the new one. */
    for (size_t i = 0; i < COUNT_OF(journals); i++) {
        snprintf(journal, sizeof journal, "%s%s", database->path, journals[i]);
        if (remove(journal) < 0 && errno != ENOENT)
            return database_fail(database, errno);
    }
    return rename(name, database->path) == 0 ? DATABASE_OK : database_fail(database, errno);
}

enum database_result database_commit(struct database *database, const struct database_rows *old,
                                     const struct database_rows *rows)
{
    int status = SQLITE_OK;

    if (!database->sqlite)
        return replace_file(database, rows, NULL);
    if (database->is_old)
        status = sqlite3_exec(database->sqlite,
                              "DROP TABLE measurements; DROP TABLE devices; DROP TABLE settings",
                              NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status =
            write_rows(database->sqlite, database->is_old ? &(struct database_rows){0} : old, rows);
    return result_of(database, status);
}

enum database_result database_set_aside(struct database *database, const struct database_rows *rows,
                                        char *message, size_t size)
{
    struct proto_error damage = database->error;
    long long number = time(NULL);
    char aside[PATH_MAX];

    do
        snprintf(aside, sizeof aside, "%s.damaged-%lld", database->path, number++);
    while (access(aside, F_OK) == 0);
    enum database_result result = replace_file(database, rows, aside);
    if (result == DATABASE_OK)
        snprintf(message, size, "%s; the damaged file was set aside as %s", damage.message, aside);
    return result;
}

/* A worker that has been forked holds a copy of the descriptor until its exec. */
static void unlock(int fd)
{
    if (fd < 0)
        return;
    flock(fd, LOCK_UN);
    close(fd);
}

uint64_t database_close(struct database *database)
{
    end(database);
    if (database->writing)
        take_stamp(database);
    unlock(database->old_lock_fd);
    unlock(database->turn_fd);
    return database->stamp;
}
