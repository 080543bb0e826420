#include "daemon/gpus/database.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "daemon/gpus/table.h"
#include "daemon/model/arith.h"
#include "proto/base/hash.h"
#include "proto/codec/frame.h"
#include "proto/codec/rpc.h"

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
    .left_out = (const char *const[]){"origin", "missing_vendor", "missing_gpus", "measurements",
                                      "probe_state", "probed_at", "cannot_probe", "typical",
                                      "typical_cooperative", NULL},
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

static void append_row(struct proto_buffer *rows, void *row, size_t size)
{
    int64_t last = 0;

    if (rows->length > 0)
        memcpy(&last, rows->data + rows->length - size, sizeof last);
    *(int64_t *)row = last + 1;
    proto_buffer_append(rows, row, size);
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

void database_add_setting(struct database_rows *rows, const char *owner, const char *name,
                          int64_t value)
{
    struct database_setting row = {.value = value};

    PROTO_SET_TEXT(row.owner, owner);
    PROTO_SET_TEXT(row.name, name);
    append_row(&rows->settings, &row, sizeof row);
}

int64_t database_setting(const struct database_rows *rows, const char *owner, const char *name)
{
    DATABASE_EACH (database_setting, row, rows->settings) {
        if (!strcmp(row->owner, owner) && !strcmp(row->name, name))
            return row->value;
    }
    return PROTO_UNSET;
}

uint64_t database_digest(const struct database_rows *rows, const char *owner)
{
    int64_t settings[] = {database_setting(rows, owner, DATABASE_DEVICE_COUNT),
                          database_setting(rows, owner, DATABASE_DRIVER_STATE)};
    uint64_t digest = hash_bytes(hash_text(HASH_START, owner), settings, sizeof settings);

    DATABASE_EACH (database_device, row, rows->devices) {
        if (strcmp(row->owner, owner) != 0)
            continue;
        struct database_device unplaced = *row;
        unplaced.position = 0;
        int64_t checksum = table_checksum(&devices_table, &unplaced);
        digest = hash_bytes(digest, &checksum, sizeof checksum);
    }
    return digest;
}

void database_free_rows(struct database_rows *rows)
{
    history_free(&rows->history);
    proto_buffer_free(&rows->devices);
    proto_buffer_free(&rows->settings);
    *rows = (struct database_rows){0};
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

static enum database_result explain(const char *path, int status, struct proto_error *error)
{
    if (status == SQLITE_OK)
        return DATABASE_OK;
    if (status == TABLE_IS_NEWER) {
        proto_fail(error, PROTO_UNSUPPORTED, "%s is from a newer occd (it has more columns)", path);
        return DATABASE_FOREIGN;
    }
    proto_fail(error, PROTO_FAILED, "%s: %s", path, sqlite3_errstr(status));
    /* SQLITE_ERROR is a statement that does not match the schema. */
    if (status == SQLITE_NOTADB || status == SQLITE_CORRUPT || status == SQLITE_ERROR)
        return DATABASE_DAMAGED;
    return status == SQLITE_BUSY ? DATABASE_BUSY : DATABASE_UNUSABLE;
}

static enum database_result read_version(struct database *database, struct proto_error *error)
{
    const char *path = database->path;
    int application = 0, tables = 0, version = 0;
    int status = query_number(database->sqlite, "PRAGMA user_version", &version);

    if (status == SQLITE_OK)
        status = query_number(database->sqlite, "PRAGMA application_id", &application);
    if (status == SQLITE_OK && application == APPLICATION_ID && version > SCHEMA_VERSION) {
        proto_fail(error, PROTO_UNSUPPORTED, "%s is from a newer occd (schema %d, not %d)", path,
                   version, SCHEMA_VERSION);
        return DATABASE_FOREIGN;
    }
    if (status == SQLITE_OK)
        status = query_number(database->sqlite, "SELECT count(*) FROM sqlite_master", &tables);
    if (status != SQLITE_OK)
        return explain(path, status, error);
    if (application != APPLICATION_ID && (tables > 0 || version != 0)) {
        proto_fail(error, PROTO_UNSUPPORTED, "%s is another program's database", path);
        return DATABASE_FOREIGN;
    }
    database->version = version;
    return version < 0 || (version == 0 && tables > 0) ? explain(path, SQLITE_CORRUPT, error)
                                                       : DATABASE_OK;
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
        database_add_setting(rows, "", DATABASE_PAUSED, settings.paused);
        database_add_setting(rows, DATABASE_SERVICE, DATABASE_DRIVER_STATE, settings.stamp);
        database_add_setting(rows, DATABASE_SERVICE, DATABASE_DEVICE_COUNT,
                             (int64_t)(ARRAY_COUNT(struct database_device, rows->devices)));
    } else if ((status = decode_blob(statement, table->body, &record.measurement)) == SQLITE_OK) {
        PROTO_SET_TEXT(record.fingerprint.text, (const char *)sqlite3_column_text(statement, 0));
        /* By its time, to be held against counts that wait for the migration. */
        record.position = history_next_position(
            &rows->history, least_of(proto_or(record.measurement.time, 0), UINT32_MAX) * 1000000);
        if (!history_reserve(&rows->history, 1))
            return SQLITE_NOMEM;
        history_restore(&rows->history, &record);
    }
    return rows->devices.state || rows->settings.state ? SQLITE_NOMEM : status;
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

static const struct table *const tables[] = {&measurements_table, &devices_table, &settings_table};
#define TABLE_COUNT (sizeof tables / sizeof tables[0])

static enum database_result read_rows(const struct database *database, struct database_rows *rows,
                                      struct proto_error *error)
{
    struct proto_buffer records = {0};
    struct proto_buffer *buffers[TABLE_COUNT] = {&records, &rows->devices, &rows->settings};
    enum database_result result = DATABASE_OK;
    size_t bad_rows = 0;
    int intact = 1;

    /* Damage to one table spares the others. */
    for (size_t i = 0; i < TABLE_COUNT && result <= DATABASE_DAMAGED; i++) {
        int status = database_is_old(database)
                         ? read_blobs(database->sqlite, tables[i], rows, &bad_rows)
                         : table_read(database->sqlite, tables[i], buffers[i], &bad_rows);

        result = status == SQLITE_OK ? result : explain(database->path, status, error);
    }
    if (!database_is_old(database))
        rows->history =
            (struct history){(struct record *)records.data, ARRAY_COUNT(struct record, records),
                             records.capacity / sizeof(struct record)};
    if (result == DATABASE_OK && database->thorough) {
        int status = query_number(database->sqlite,
                                  "SELECT quick_check = 'ok' FROM pragma_quick_check", &intact);

        result = explain(database->path, intact ? status : SQLITE_CORRUPT, error);
    }
    if (result != DATABASE_OK || bad_rows == 0)
        return result;
    proto_fail(error, PROTO_FAILED, "%s: %zu of its rows failed their checksum", database->path,
               bad_rows);
    return DATABASE_DAMAGED;
}

enum database_result database_open(struct database *database, struct database_rows *rows,
                                   struct proto_error *error)
{
    const char *path = database->path;
    struct stat file;

    database->version = 0;
    /* Whoever can read the file can lock it against writing, so others may not. */
    int fd = database->writing ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        close(fd);
    bool exists = stat(path, &file) == 0;
    if (exists && !S_ISREG(file.st_mode)) {
        proto_fail(error, PROTO_INVALID, "%s is not a regular file", path);
        return DATABASE_FOREIGN;
    }
    if (!database->writing && (!exists || file.st_size == 0))
        return DATABASE_OK;
    int status = sqlite3_open_v2(path, &database->sqlite, SQLITE_OPEN_READWRITE, NULL);
    if (status != SQLITE_OK)
        return explain(path, status, error);
    sqlite3_busy_timeout(database->sqlite, DATABASE_BUSY_MS);
    /* Closing a later version's file must not fold its write-ahead log into it. */
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    status = sqlite3_exec(database->sqlite, database->writing ? "BEGIN IMMEDIATE" : "BEGIN", NULL,
                          NULL, NULL);
    enum database_result result =
        status == SQLITE_OK ? read_version(database, error) : explain(path, status, error);
    return result == DATABASE_OK && database->version > 0 ? read_rows(database, rows, error)
                                                          : result;
}

bool database_is_old(const struct database *database)
{
    return database->version == BLOB_VERSION;
}

static struct proto_list list_of(const struct database_rows *rows, const struct table *table)
{
    if (table == &measurements_table)
        return (struct proto_list){rows->history.records, rows->history.count};
    const struct proto_buffer *buffer = table == &devices_table ? &rows->devices : &rows->settings;
    return (struct proto_list){buffer->data, buffer->length / table->row_size};
}

enum database_result database_commit(struct database *database, const struct database_rows *old,
                                     const struct database_rows *new, struct proto_error *error)
{
    sqlite3 *db = database->sqlite;
    bool is_current = database->version == SCHEMA_VERSION;
    int status = SQLITE_OK;
    char marks[96];

    if (database_is_old(database))
        status =
            sqlite3_exec(db, "DROP TABLE measurements; DROP TABLE devices; DROP TABLE settings",
                         NULL, NULL, NULL);
    snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, SCHEMA_VERSION);
    if (status == SQLITE_OK && !is_current)
        status = sqlite3_exec(db, marks, NULL, NULL, NULL);
    for (size_t i = 0; i < TABLE_COUNT && status == SQLITE_OK; i++) {
        struct proto_list before = is_current ? list_of(old, tables[i]) : (struct proto_list){0};

        status = table_create(db, tables[i]);
        if (status == SQLITE_OK)
            status = table_write(db, tables[i], before, list_of(new, tables[i]));
    }
    if (status == SQLITE_OK)
        status = sqlite3_exec(db, "COMMIT", NULL, NULL, NULL);
    return explain(database->path, status, error);
}

void database_close(struct database *database)
{
    sqlite3_close(database->sqlite);
    database->sqlite = NULL;
}

int database_set_aside(const char *path, char *aside, size_t size, struct proto_error *error)
{
    static const char *const companions[] = {"-journal", "-wal", "-shm"};
    long long number = time(NULL);

    do
        snprintf(aside, size, "%s.damaged-%lld", path, number++);
    while (access(aside, F_OK) == 0);
    if (rename(path, aside) < 0)
        return proto_fail(error, PROTO_FAILED, "%s, and it cannot be set aside: %s", error->message,
                          strerror(errno));
    for (size_t i = 0; i < sizeof companions / sizeof companions[0]; i++) {
        char from[PATH_MAX], to[PATH_MAX];

        snprintf(from, sizeof from, "%s%s", path, companions[i]);
        snprintf(to, sizeof to, "%s%s", aside, companions[i]);
        if (rename(from, to) < 0 && errno != ENOENT)
            return proto_fail(error, PROTO_FAILED, "cannot set %s aside: %s", from,
                              strerror(errno));
    }
    return 0;
}
