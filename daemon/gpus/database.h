/* The sqlite file: its schema, that of 0.1.0, and one transaction on it. These calls block. */
#ifndef GPUS_DATABASE_H
#define GPUS_DATABASE_H

#include "daemon/gpus/history.h"
#include "proto/device.h"

#define DATABASE_BUSY_MS 2000

/* A device is seen by one owner: the service, or the private daemons of one driver state. */
#define DATABASE_OWNER_SIZE 32
#define DATABASE_SERVICE "service"

/* Settings of the file, whose owner is blank. */
#define DATABASE_CREATED "created"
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

/* Each in the order of positions. All zeros is an empty one. */
struct database_rows {
    struct history history;
    struct proto_buffer devices;  /* of struct database_device */
    struct proto_buffer settings; /* of struct database_setting */
};

#define DATABASE_EACH(type, row, buffer)                                                           \
    for (struct type *row = (struct type *)(buffer).data;                                          \
         row && (char *)row < (buffer).data + (buffer).length; row++)

/* These append, with the next position. Check the buffer's state. */
void database_add_device(struct database_rows *rows, const char *owner,
                         const struct proto_device *device);
void database_add_setting(struct database_rows *rows, const char *owner, const char *name,
                          int64_t value);

/* PROTO_UNSET if there is none. */
int64_t database_setting(const struct database_rows *rows, const char *owner, const char *name);

/* A digest of an owner's devices and driver state, whatever their positions. */
uint64_t database_digest(const struct database_rows *rows, const char *owner);

void database_free_rows(struct database_rows *rows);

enum database_result {
    DATABASE_OK,
    DATABASE_DAMAGED,  /* rows that were intact have been delivered */
    DATABASE_FOREIGN,  /* of a later version or another program: leave it alone */
    DATABASE_BUSY,     /* locked for longer than DATABASE_BUSY_MS */
    DATABASE_UNUSABLE, /* for now: the disk or memory failed */
};

struct database {
    /* Set by the caller. */
    const char *path;
    bool writing;  /* makes the file if need be, and keeps other writers out */
    bool thorough; /* checks the pages that hold no row too */

    struct sqlite3 *sqlite;
    int version;
};

/* Begins the transaction and reads every row. Close it and free the rows, whatever the result. */
enum database_result database_open(struct database *database, struct database_rows *rows,
                                   struct proto_error *error);

/* Whether it has 0.1.0's schema, which a commit replaces. */
bool database_is_old(const struct database *database);

/* Writes what differs from the rows that were read. */
enum database_result database_commit(struct database *database, const struct database_rows *old,
                                     const struct database_rows *new, struct proto_error *error);

void database_close(struct database *database);

/* Renames the file and its journal to an unused name, which it returns in `aside`. */
int database_set_aside(const char *path, char *aside, size_t size, struct proto_error *error);

#endif
