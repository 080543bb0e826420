#include "daemon/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/lock.h"
#include "proto/base/set.h"
#include "proto/codec/rpc.h"

#define BUSY_MS 2000
#define POLL_MS 2
#define HEADER_SIZE 100           /* of an SQLite file; it holds a count of the commits */
#define APPLICATION_ID 0x6f636364 /* "occd" */
/* A new key needs no new version. A key that goes, or changes its meaning, does. */
#define SCHEMA_VERSION 2
#define BLOB_VERSION 1 /* of 0.1.0: each row is a key, a msgpack map and a checksum */
#define LARGEST_BLOB (16u << 10)
/* Each boot, container and Slurm job can bring another owner of devices. */
#define MOST_PRIVATE_OWNERS 32

/* Settings of the file, whose owner is blank. */
#define DAMAGED_AT "damaged_at"
#define PAUSED "paused"
/* Settings of an owner. */
#define DEVICE_COUNT "devices"
#define DRIVER_STATE "driver_state"

struct database_device {
    int64_t position;
    char owner[DATABASE_OWNER_SIZE];
    char fingerprint[sizeof(struct fingerprint)];
    struct proto_device device;
};

struct database_setting {
    int64_t position;
    char name[32];
    int64_t value;
    char owner[DATABASE_OWNER_SIZE];
};

struct transaction {
    struct database *database;
    bool writing;    /* keeps other daemons out until it ends */
    int64_t version; /* of the file's schema; 0 if it has none */
    bool was_written;
    sqlite3 *sqlite;
    int turn_fd, old_lock_fd;
    struct database_rows rows;
};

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

static void add_device(struct proto_buffer *rows, const char *owner,
                       const struct proto_device *device)
{
    struct database_device row = {.device = *device};
    struct fingerprint fingerprint = fingerprint_of(device);

    PROTO_SET_TEXT(row.owner, owner);
    PROTO_SET_TEXT(row.fingerprint, fingerprint.text);
    if (!device->missing)
        row.device.doubt[0] = '\0';
    array_add(rows, &row, sizeof row);
}

/* Returns PROTO_UNSET if there is no such setting. */
static int64_t setting_of(const struct database_rows *rows, const char *owner, const char *name)
{
    ARRAY_EACH (const struct database_setting, row, rows->settings) {
        if (!strcmp(row->owner, owner) && !strcmp(row->name, name))
            return row->value;
    }
    return PROTO_UNSET;
}

struct database_gpus database_gpus_of(const struct database_rows *rows, const char *owner)
{
    struct database_gpus gpus = {.driver_state = setting_of(rows, owner, DRIVER_STATE)};
    int64_t count = setting_of(rows, owner, DEVICE_COUNT);

    if (!proto_given(count))
        return gpus;
    PROTO_SET_TEXT(gpus.owner, owner);
    ARRAY_EACH (const struct database_device, row, rows->devices) {
        if (!strcmp(row->owner, owner))
            array_add(&gpus.devices, &row->device, sizeof row->device);
    }
    /* With a row deleted, each index after it would name another GPU. */
    if ((int64_t)ARRAY_COUNT(struct proto_device, gpus.devices) != count)
        gpus.driver_state = PROTO_UNSET;
    return gpus;
}

bool database_is_paused(const struct database_rows *rows)
{
    return setting_of(rows, "", PAUSED) == 1;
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
    return database->result = DATABASE_UNUSABLE;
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

static enum database_result read_version(struct transaction *transaction)
{
    sqlite3 *db = transaction->sqlite;
    int64_t application = 0, count = 0;
    int status = table_run(db, &transaction->version, "PRAGMA user_version");
    int64_t version = transaction->version;

    if (status == SQLITE_OK)
        status = table_run(db, &application, "PRAGMA application_id");
    if (status == SQLITE_OK && application == APPLICATION_ID && version > SCHEMA_VERSION)
        status = TABLE_IS_NEWER;
    if (status == SQLITE_OK)
        status = table_run(db, &count, "SELECT count(*) FROM sqlite_master");
    if (status == SQLITE_OK && application != APPLICATION_ID && (count > 0 || version != 0))
        return leave_alone(transaction->database, "another program's database");
    if (status == SQLITE_OK && (version < 0 || (version == 0 && count > 0)))
        status = SQLITE_CORRUPT;
    return result_of(transaction->database, status);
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
            add_device(&rows->devices, DATABASE_SERVICE, &device);
    } else if (table == &settings_table) {
        if ((status = decode_blob(statement, &blob_settings_message, &settings)) != SQLITE_OK)
            return status;
        int64_t count = (int64_t)ARRAY_COUNT(struct database_device, rows->devices);
        struct database_setting added[] = {{0, PAUSED, settings.paused, ""},
                                           {0, DRIVER_STATE, settings.stamp, DATABASE_SERVICE},
                                           {0, DEVICE_COUNT, count, DATABASE_SERVICE}};
        array_add(&rows->settings, added, sizeof added);
    } else if ((status = decode_blob(statement, table->body, &record.measurement)) == SQLITE_OK) {
        PROTO_SET_TEXT(record.fingerprint.text, (const char *)sqlite3_column_text(statement, 0));
        /* Its time orders it among the counts that wait in memory for the migration. */
        record.position = history_next_position(
            &rows->records, least_of(proto_or(record.measurement.time, 0), UINT32_MAX) * 1000000);
        array_add(&rows->records, &record, sizeof record);
    }
    return rows->records.state || rows->devices.state || rows->settings.state ? SQLITE_NOMEM
                                                                              : status;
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

static enum database_result read_rows(struct transaction *transaction)
{
    struct database *database = transaction->database;
    struct database_rows *rows = &transaction->rows;
    sqlite3 *db = transaction->sqlite;
    enum database_result result = DATABASE_OK;
    size_t bad_rows = 0;
    int64_t intact = 1;

    /* Damage to one table spares the others. */
    for (size_t i = 0; i < COUNT_OF(tables) && result <= DATABASE_DAMAGED; i++) {
        int status = transaction->version == BLOB_VERSION
                         ? read_blobs(db, tables[i], rows, &bad_rows)
                         : table_read(db, tables[i], &rows->tables[i], &bad_rows);

        result = status == SQLITE_OK ? result : result_of(database, status);
    }
    if (result == DATABASE_OK && database->thorough) {
        int status = table_run(db, &intact, "SELECT quick_check = 'ok' FROM pragma_quick_check");

        result = result_of(database, intact ? status : SQLITE_CORRUPT);
    }
    if (result == DATABASE_OK && bad_rows > 0) {
        proto_fail(&database->error, PROTO_FAILED, "%s: %zu of its rows failed their checksum",
                   database->path, bad_rows);
        result = DATABASE_DAMAGED;
    }
    /* A device may be among the rows that were lost, so none stays confirmed. */
    ARRAY_EACH (struct database_setting, row, rows->settings) {
        if (result == DATABASE_DAMAGED && !strcmp(row->name, DRIVER_STATE))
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
static uint64_t stamp_of(const char *path)
{
    SCOPED_FD fd = -1;

    return database_stamp(path, &fd);
}

/* SQLite's locks do not cover replacing a file, so daemons lock NAME.sync too. Returns an errno. */
static int take_turn(struct transaction *transaction)
{
    char name[PATH_MAX];

    snprintf(name, sizeof name, "%s.sync", transaction->database->path);
    transaction->was_written = access(name, F_OK) == 0;
    transaction->turn_fd = transaction->writing
                               ? lock_open(name)
                               : open(name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    for (uint64_t began = uv_hrtime(); transaction->turn_fd >= 0;) {
        if (flock(transaction->turn_fd, (transaction->writing ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
            return 0;
        if (errno != EWOULDBLOCK || (uv_hrtime() - began) / 1000000 >= BUSY_MS)
            break;
        uv_sleep(POLL_MS);
    }
    /* Where nothing can be locked nothing is written, so a reader needs no turn. */
    return transaction->writing || errno == EWOULDBLOCK ? errno : 0;
}

static int begin(struct transaction *transaction, const char *path)
{
    int status = sqlite3_open_v2(path, &transaction->sqlite, SQLITE_OPEN_READWRITE, NULL);

    if (status != SQLITE_OK)
        return status;
    sqlite3_busy_timeout(transaction->sqlite, BUSY_MS);
    /* Closing a later version's file must not fold its write-ahead log into it. */
    sqlite3_db_config(transaction->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return sqlite3_exec(transaction->sqlite, transaction->writing ? "BEGIN IMMEDIATE" : "BEGIN",
                        NULL, NULL, NULL);
}

static void end(struct transaction *transaction)
{
    sqlite3_close(transaction->sqlite);
    transaction->sqlite = NULL;
}

/* Begins the transaction, and reads every row. */
static enum database_result read_file(struct transaction *transaction, uint64_t *stamp)
{
    struct database *database = transaction->database;
    int cause = take_turn(transaction);
    struct stat file;

    *stamp = stamp_of(database->path);
    if (cause)
        return database_fail(database, cause);
    if (stat(database->path, &file) < 0)
        return is_absent(errno) ? DATABASE_OK : database_fail(database, errno);
    if (!S_ISREG(file.st_mode))
        return leave_alone(database, "not a regular file");
    /* A daemon never makes an empty file, so one that has been written before was cut. */
    if (file.st_size == 0 && transaction->was_written)
        return result_of(database, SQLITE_CORRUPT);
    int status = begin(transaction, database->path);
    enum database_result result =
        status == SQLITE_OK ? read_version(transaction) : result_of(database, status);
    /* A daemon of 0.1.0 that still runs would take a migration under its hands for damage. */
    if (transaction->version == BLOB_VERSION && transaction->writing && !database->holds_lock &&
        (transaction->old_lock_fd = lock_beside(database->path)) < 0)
        return database_fail(database, errno);
    return result == DATABASE_OK && transaction->version > 0 ? read_rows(transaction) : result;
}

/* Another daemon with the same owner may have enumerated since this one did. */
static bool lacks_gpus(const struct database_rows *rows, const struct database_state *own)
{
    return own->gpus.owner[0] &&
           (own->gpus_changed || !proto_given(setting_of(rows, own->gpus.owner, DEVICE_COUNT)));
}

static bool lacks_pause(const struct database_rows *rows, const struct database_state *own)
{
    return own->pause_changed || (own->paused && !proto_given(setting_of(rows, "", PAUSED)));
}

static int put_gpus(sqlite3 *db, const struct database_gpus *gpus)
{
    struct database_setting settings[] = {
        {0, DRIVER_STATE, gpus->driver_state, ""},
        {0, DEVICE_COUNT, (int64_t)ARRAY_COUNT(struct proto_device, gpus->devices), ""}};
    SCOPED_BUFFER devices = {0};
    char where[16 + 2 * DATABASE_OWNER_SIZE];

    sqlite3_snprintf(sizeof where, where, "owner = %Q", gpus->owner);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        PROTO_SET_TEXT(settings[i].owner, gpus->owner);
    ARRAY_EACH (const struct proto_device, device, gpus->devices)
        add_device(&devices, gpus->owner, device);
    int status = devices.state ? SQLITE_NOMEM
                               : table_put(db, &devices_table, where,
                                           ARRAY_LIST(struct database_device, devices));
    if (status == SQLITE_OK)
        status = table_put(db, &settings_table, where,
                           (struct proto_list){settings, COUNT_OF(settings)});
    for (size_t i = 1; i < COUNT_OF(tables) && status == SQLITE_OK; i++)
        status = table_run(db, NULL,
                           "DELETE FROM %s WHERE owner IN (SELECT owner FROM settings WHERE "
                           "name = %Q AND owner != %Q ORDER BY position DESC LIMIT -1 OFFSET %d)",
                           tables[i]->name, DEVICE_COUNT, DATABASE_SERVICE, MOST_PRIVATE_OWNERS);
    return status;
}

static int put_setting(sqlite3 *db, struct database_setting setting)
{
    char where[16 + 2 * sizeof setting.name];

    return table_put(db, &settings_table,
                     sqlite3_snprintf(sizeof where, where, "name = %Q", setting.name),
                     (struct proto_list){&setting, 1});
}

/* A file that is new or migrated also gets the devices and settings that were read. */
static int write_rows(const struct transaction *transaction)
{
    const struct database_state *own = &transaction->database->own;
    const struct database_rows *rows = &transaction->rows;
    sqlite3 *db = transaction->sqlite;
    bool is_new = transaction->version != SCHEMA_VERSION;
    int status =
        is_new ? table_run(db, NULL, "PRAGMA application_id = %d", APPLICATION_ID) : SQLITE_OK;

    if (status == SQLITE_OK && is_new)
        status = table_run(db, NULL, "PRAGMA user_version = %d", SCHEMA_VERSION);
    for (size_t i = 0; i < COUNT_OF(tables) && status == SQLITE_OK; i++) {
        struct proto_list all = {rows->tables[i].data,
                                 rows->tables[i].length / tables[i]->row_size};

        if (transaction->version == BLOB_VERSION)
            status = table_run(db, NULL, "DROP TABLE %s", tables[i]->name);
        if (status == SQLITE_OK)
            status = table_create(db, tables[i]);
        if (status == SQLITE_OK && (is_new || tables[i] == &measurements_table))
            status = table_put(db, tables[i], "true", all);
    }
    if (status == SQLITE_OK && own->damaged_at)
        status = put_setting(db, (struct database_setting){0, DAMAGED_AT, own->damaged_at, ""});
    if (status == SQLITE_OK && lacks_pause(rows, own))
        status = put_setting(db, (struct database_setting){0, PAUSED, own->paused, ""});
    if (status == SQLITE_OK && lacks_gpus(rows, own))
        status = put_gpus(db, &own->gpus);
    return status == SQLITE_OK ? table_run(db, NULL, "COMMIT") : status;
}

/*
 * Writes a whole file, and only then gives it the name. So a daemon that is killed, or a disk that
 * is full, never leaves an empty file where a damaged one was. `aside` gets the old one, if given.
 */
static enum database_result replace_file(struct transaction *transaction, const char *aside)
{
    struct database *database = transaction->database;
    static const char *const journals[] = {"-journal", "-wal", "-shm"};
    char name[PATH_MAX], journal[PATH_MAX];
    uv_fs_t copy;

    end(transaction);
    transaction->version = 0;
    snprintf(name, sizeof name, "%s.new", database->path);
    /* Whoever can read the file can lock it against writing, so others may not. */
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return database_fail(database, errno);
    close(fd);
    int status = begin(transaction, name);
    if (status == SQLITE_OK)
        status = write_rows(transaction);
    end(transaction);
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

/* Keeps a damaged file under another name, and replaces it. */
static enum database_result set_aside(struct transaction *transaction)
{
    struct database *database = transaction->database;
    struct proto_error damage = database->error;
    long long number = time(NULL);
    char aside[PATH_MAX];

    do
        snprintf(aside, sizeof aside, "%s.damaged-%lld", database->path, number++);
    while (access(aside, F_OK) == 0);
    enum database_result result = replace_file(transaction, aside);
    if (result == DATABASE_OK)
        snprintf(database->damage, sizeof database->damage,
                 "%s; the damaged file was set aside as %s", damage.message, aside);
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

/* Returns whether the file lacked anything. */
static bool transact(struct database *database, bool writing)
{
    struct transaction transaction = {database, writing, .old_lock_fd = -1};
    struct database_state *own = &database->own;
    struct database_rows *rows = &transaction.rows;
    uint64_t stamp;
    enum database_result result = read_file(&transaction, &stamp);
    bool lacks = result == DATABASE_DAMAGED || transaction.version == BLOB_VERSION;

    if (result <= DATABASE_DAMAGED &&
        !history_merge(&rows->records, ARRAY_LIST(struct record, own->records), &lacks))
        result = database_fail(database, ENOMEM);
    bool has_rows = result <= DATABASE_DAMAGED;
    int64_t damaged_at = most_of(setting_of(rows, "", DAMAGED_AT), 0);

    /* Damage loses nothing if the file has not changed since this daemon last read it. */
    if (result == DATABASE_DAMAGED && stamp != database->last_read_stamp)
        own->damaged_at = history_next_position(&rows->records, HISTORY_NOW());
    own->damaged_at = most_of(own->damaged_at, damaged_at);
    lacks |= own->damaged_at > damaged_at || lacks_pause(rows, own) || lacks_gpus(rows, own);
    if (writing && result == DATABASE_OK && lacks)
        result = transaction.sqlite ? result_of(database, write_rows(&transaction))
                                    : replace_file(&transaction, NULL);
    if (writing && result == DATABASE_DAMAGED)
        result = set_aside(&transaction);
    end(&transaction);
    if (has_rows || !database->has_rows)
        database->stamp = writing ? stamp_of(database->path) : stamp;
    unlock(transaction.old_lock_fd);
    unlock(transaction.turn_fd);
    database_free_rows(has_rows ? &database->rows : rows);
    if (has_rows)
        database->rows = *rows;
    database->has_rows |= has_rows;
    database->result = result;
    return has_rows && lacks;
}

/* A sync reads before it writes: most have nothing to write, and some disks take no writes. */
void database_sync(struct database *database)
{
    if (transact(database, false) && database->may_write)
        transact(database, true);
}
