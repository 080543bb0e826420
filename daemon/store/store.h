/*
 * What outlives the daemon: its measurements, its devices and the pause. All of it is in memory,
 * and a thread keeps it in step with the database, so that the loop never waits for SQLite.
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <sys/queue.h>
#include <uv.h>

#include "daemon/log.h"
#include "daemon/store/database.h"
#include "proto/status.h"

/* Whoever must know when a change is on disk embeds this. */
struct store_waiter {
    TAILQ_ENTRY(store_waiter) link;
    void (*on_saved)(struct store_waiter *waiter, bool stored);
    uint64_t sync_number;
};

struct store {
    /* Set by the owner before store_open(). */
    uv_loop_t *loop;
    struct log *log;
    const char *path;         /* blank for none */
    const char *service_path; /* the service's file, which this daemon may not read; or blank */
    bool shared;              /* a private daemon's, whose file others write too */
    /* Called from the loop after each sync or check. `changed`: the counts may be different now. */
    void (*on_progress)(struct store *store, bool changed);
    void *context;

    struct database_state own;
    int64_t unread_at;        /* the position at which the file became unreadable, or 0 */
    int64_t service_short_at; /* the position of the last shortfall in that file, or 0 */
    struct proto_cache_status status;
    bool loaded;

    struct database_rows first_rows; /* every owner's devices, until store_load_gpus() */
    bool may_write;
    int lock_fd;    /* a service keeps other services out */
    uint64_t stamp; /* of the file, as the last sync left it */
    uint64_t syncs; /* that have begun */
    uint64_t retry_at;
    bool syncing, syncs_again;
    TAILQ_HEAD(, store_waiter) waiters;
    /* A thread's, while `syncing`. */
    uv_work_t sync_work;
    struct database sync;
    int64_t found_short_at;

    int64_t checked_request; /* the last that store_is_current() was asked about */
    uint64_t awaited_sync;   /* the number of the sync that this request waits for, or 0 */
    unsigned overdue_ticks;
    bool checking;
    /* Another thread's, while `checking`. */
    uv_work_t check_work;
    int check_fd;
    uint64_t found_stamp;
};

/*
 * Loads the measurements and the pause. A service's store blocks for that, so call it before the
 * loop runs. Trouble goes to `status` and the log, and is never fatal.
 */
void store_open(struct store *store);

/* The position up to which counts may be missing from `own`, or 0. */
int64_t store_lost_at(const struct store *store);

/* Fills `own` with the GPUs that the owner had stored. Call it once. */
void store_load_gpus(struct store *store, const char *owner);

/*
 * Gives new records their positions and adds them to `own`, or adds none if memory runs out. The
 * caller changes the rest of `own` itself.
 */
bool store_add(struct store *store, struct proto_buffer *records);

/* Stores what has changed. The waiter, if any, is called later from the loop. */
void store_save(struct store *store, struct store_waiter *waiter);

/*
 * Whether `own` has every measurement that was stored before this request came, or `unread_at` says
 * that it may not. Otherwise ask again with the same number after on_progress.
 */
bool store_is_current(struct store *store, int64_t request_number);

/* Call about once a second: it tries again after a failure, and notices a service's file change. */
void store_tick(struct store *store);

/* Tries once more, if the last sync failed. */
void store_retry(struct store *store);

/* Call once the loop has ended, also if the store was never opened. */
void store_close(struct store *store);

#endif
