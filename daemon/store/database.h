/* The SQLite file: its schema and that of 0.1.0, and the transactions that write and read it. */
#ifndef STORE_DATABASE_H
#define STORE_DATABASE_H

#include <limits.h>

#include "daemon/store/history.h"

/* A device is seen by one owner: the service, or the private daemons of one driver state. */
#define DATABASE_OWNER_SIZE 32
#define DATABASE_SERVICE "service"

/* The GPUs that one owner enumerated last. */
struct database_gpus {
    char owner[DATABASE_OWNER_SIZE]; /* blank if there is nothing to store */
    int64_t driver_state;            /* under which all of them were confirmed, or unset */
    struct proto_buffer devices;     /* of struct proto_device */
};

/* The tables of the file, each an array in the order of positions. All zeros is empty. */
struct database_rows {
    union {
        struct {
            struct proto_buffer records, devices, settings;
        };
        struct proto_buffer tables[3];
    };
};

/* The caller frees the devices. */
struct database_gpus database_gpus_of(const struct database_rows *rows, const char *owner);
bool database_is_paused(const struct database_rows *rows);
void database_free_rows(struct database_rows *rows);

/* What a daemon brings to the file. The file gets it all again if it was deleted or replaced. */
struct database_state {
    struct proto_buffer records; /* a history of every daemon's measurements */
    struct database_gpus gpus;
    bool paused;
    bool gpus_changed, pause_changed; /* without these, what another daemon has stored stays */
    int64_t damaged_at;               /* the position at which the file was last found damaged */
};

enum database_result {
    DATABASE_OK,
    DATABASE_DAMAGED,  /* the rows that were intact have been read */
    DATABASE_FOREIGN,  /* it is a later version's or another program's, and is left alone */
    DATABASE_UNUSABLE, /* for now: it is locked, or the disk or memory failed */
};

struct database {
    /* Set by the caller. */
    const char *path;
    bool may_write;
    bool thorough;            /* checks the pages that hold no row too */
    bool holds_lock;          /* the caller has NAME.lock, which a daemon of 0.1.0 holds for life */
    uint64_t last_read_stamp; /* 0 if the caller could not read the file last time */
    struct database_state own;

    enum database_result result;
    struct proto_error error;    /* of any result but DATABASE_OK */
    bool has_rows;               /* the file was read, even if it could not be written */
    struct database_rows rows;   /* their records include those of `own` */
    uint64_t stamp;              /* of the file that these rows are from, or that was written */
    char damage[PATH_MAX + 640]; /* what became of a damaged file; otherwise blank */
};

/* Sets the result and the error from an errno. */
enum database_result database_fail(struct database *database, int cause);

/* The calls from here on block. */

/* Reads the file, and adds what it lacks of `own` in one transaction. The caller frees the rows. */
void database_sync(struct database *database);

/*
 * A number that changes with each commit, and when the file is replaced; 0 if there is no file.
 * It takes no lock, where `PRAGMA data_version` would wait for a writer's. `*fd` starts as -1 and
 * stays open between calls, since closing it would release the locks of SQLite's other threads.
 */
uint64_t database_stamp(const char *path, int *fd);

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

struct sqlite3;

/* Appends the intact rows in the order of their positions, and counts the others. */
int table_read(struct sqlite3 *db, const struct table *table, struct proto_buffer *rows,
               size_t *bad_rows);

/* Makes the table, or the columns that it lacks. */
int table_create(struct sqlite3 *db, const struct table *table);

/*
 * Makes these the rows that meet the condition `where`. SQLite writes only those that differ. A
 * row with no position gets that of the next row which meets the condition, or else a new one.
 */
int table_put(struct sqlite3 *db, const struct table *table, const char *where,
              struct proto_list rows);

/* Runs SQL that is formatted as by sqlite3_mprintf(). `number`, unless NULL, gets its result. */
int table_run(struct sqlite3 *db, int64_t *number, const char *format, ...);

#endif
