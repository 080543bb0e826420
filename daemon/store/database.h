/* The SQLite file: its rows, its schema and that of 0.1.0, and one transaction on it. */
#ifndef STORE_DATABASE_H
#define STORE_DATABASE_H

#include "daemon/store/history.h"

/* A device is seen by one owner: the service, or the private daemons of one driver state. */
#define DATABASE_OWNER_SIZE 32
#define DATABASE_SERVICE "service"

/* Settings of the file, whose owner is blank. */
#define DATABASE_DAMAGED_AT "damaged_at"
#define DATABASE_PAUSED "paused"
/* Settings of an owner. */
#define DATABASE_DEVICE_COUNT "devices"
#define DATABASE_DRIVER_STATE "driver_state"

struct database_device {
    int64_t position;
    char owner[DATABASE_OWNER_SIZE];
    char fingerprint[sizeof(struct fingerprint)];
    struct proto_device device;
};

struct database_setting {
    int64_t position;
    char owner[DATABASE_OWNER_SIZE];
    char name[32];
    int64_t value;
};

/* Each table is an array in the order of positions. All zeros is empty. */
struct database_rows {
    union {
        struct {
            struct proto_buffer records, devices, settings;
        };
        struct proto_buffer tables[3];
    };
};

/* If memory runs out in these two, database_has_all() becomes false. */
void database_add_device(struct database_rows *rows, const char *owner,
                         const struct proto_device *device);
void database_set(struct database_rows *rows, const char *owner, const char *name, int64_t value);
bool database_has_all(const struct database_rows *rows);

/* Returns PROTO_UNSET if there is no such setting. */
int64_t database_setting(const struct database_rows *rows, const char *owner, const char *name);

/* Keeps only the owner's devices and settings, or else all but those. */
void database_filter(struct database_rows *rows, const char *owner, bool keep_owner);

/* A digest of an owner's devices and settings, whatever their positions. */
uint64_t database_digest(const struct database_rows *rows, const char *owner);

void database_free_rows(struct database_rows *rows);

/* The calls from here on block. */

/*
 * A number that changes with each commit, and when the file is replaced; 0 if there is no file.
 * It takes no lock, where `PRAGMA data_version` would wait for a writer's. `*fd` starts as -1 and
 * stays open between calls, since closing it would release the locks of SQLite's other threads.
 */
uint64_t database_stamp(const char *path, int *fd);

enum database_result {
    DATABASE_OK,
    DATABASE_DAMAGED,  /* the rows that were intact have been read */
    DATABASE_FOREIGN,  /* it is a later version's or another program's, and is left alone */
    DATABASE_UNUSABLE, /* for now: it is locked, or the disk or memory failed */
};

struct database {
    /* Set by the caller. */
    const char *path;
    bool writing;    /* keeps other daemons out until it is closed */
    bool thorough;   /* checks the pages that hold no row too */
    bool holds_lock; /* the caller has NAME.lock, which a daemon of 0.1.0 holds for life */

    struct proto_error error; /* of any result but DATABASE_OK */
    uint64_t stamp;           /* from before the rows were read */
    bool is_old;              /* it has 0.1.0's schema, which a commit replaces */
    bool was_written;
    struct sqlite3 *sqlite;
    int turn_fd, old_lock_fd;
};

/* Begins the transaction and reads every row. Close it and free the rows, whatever the result. */
enum database_result database_open(struct database *database, struct database_rows *rows);

/* Writes what differs from the rows that were read, into a new file if there was none. */
enum database_result database_commit(struct database *database, const struct database_rows *old,
                                     const struct database_rows *rows);

/* Keeps a damaged file under another name, replaces it by these rows, and says so in `message`. */
enum database_result database_set_aside(struct database *database, const struct database_rows *rows,
                                        char *message, size_t size);

/* Returns the stamp of the file as this transaction left it. */
uint64_t database_close(struct database *database);

/* Sets the error from an errno, and returns DATABASE_UNUSABLE. */
enum database_result database_fail(struct database *database, int cause);

/*
 * table.c keeps an array of structs as a table of SQL. The columns come from the structs' proto
 * tables, and each row has a checksum. Its calls need a transaction, and return SQLite's status.
 */
struct table {
    const char *name;
    size_t row_size;
    const struct proto_message *head; /* its first member is `int64_t position`, the primary key */
    const struct proto_message *body; /* may be NULL */
    size_t body_offset;
    const char *const *left_out; /* keys of the body that have no column, from "" to NULL */
};

/* One more status: the table has all of our columns, and others too. */
#define TABLE_IS_NEWER (-1)

/* Appends the intact rows in the order of their positions, and counts the others. */
int table_read(struct sqlite3 *db, const struct table *table, struct proto_buffer *rows,
               size_t *bad_rows);

/* Makes the table or the columns that it lacks, and writes the rows that differ from the old. */
int table_write(struct sqlite3 *db, const struct table *table, const struct proto_buffer *old,
                const struct proto_buffer *rows);

/* A checksum of the row's columns but its position. */
uint64_t table_digest(const struct table *table, const void *row);

#endif
