/*
 * One exchange between a daemon and the database that others write too: what it has that is new
 * goes in, and what the file then holds comes out. These calls block.
 *
 * Daemons take turns by locking NAME.sync. That file holds a token, which a writer changes before
 * it commits a measurement. So whoever finds its last token there has missed none.
 */
#ifndef GPUS_SYNC_H
#define GPUS_SYNC_H

#include <limits.h>

#include "daemon/gpus/database.h"

struct sync {
    /* Set by the caller. */
    const char *path;
    bool first;                      /* of this daemon */
    bool may_write;                  /* if only to mend or migrate the file */
    bool holds_lock;                 /* NAME.lock, which a daemon of 0.1.0 holds for life */
    char owner[DATABASE_OWNER_SIZE]; /* of the devices in `own`; blank before any are known */
    bool devices_changed, pause_changed, paused;
    struct database_rows own; /* all measurements in memory, and the owner's rows */
    /* Of the last exchange, and then of this one. */
    int64_t created; /* tells one file from the next under its name; 0 for none */
    uint64_t token;
    int64_t damaged_at;

    enum database_result result;
    struct proto_error error;
    bool has_rows;              /* the file was read, even if it could not be written */
    struct database_rows rows;  /* what it holds */
    enum record_state lacking;  /* it may lack the daemon's records from this state on */
    char damage[PATH_MAX + 64]; /* where a file that was found damaged went; otherwise blank */
};

/* The caller frees `own` and `rows`. */
void sync_run(struct sync *sync);

/* 0 if there is none. It takes no lock. */
uint64_t sync_read_token(const char *path);

#endif
