/* Loads the inventory off the loop, and keeps it up with its files. */
#ifndef INVENTORY_WATCH_H
#define INVENTORY_WATCH_H

#include <uv.h>

#include "daemon/inventory/inventory.h"
#include "daemon/log.h"

struct inventory_watch {
    /* Set by the owner. */
    uv_loop_t *loop;
    struct log *log;
    const char *path; /* NULL for no inventory */
    void (*on_loaded)(struct inventory_watch *watch);

    bool loaded;                 /* at least once */
    struct inventory *inventory; /* NULL if `failure` says why not */
    struct proto_error failure;
    struct inventory *replaced; /* each is kept while it has `readers` */
    bool wants_thorough;

    bool looking;
    /* The loading thread's, while `looking`. */
    uv_work_t work;
    struct inventory_files files;
    struct inventory *spent;
    bool thorough, changed;
    struct inventory *fresh;
    struct proto_error fresh_failure;
};

/* Call at the start, and then about once a second. */
void inventory_watch_tick(struct inventory_watch *watch);

/* Looks at every file, as soon as it can. */
void inventory_watch_rescan(struct inventory_watch *watch);

/* Call once the loop has ended. */
void inventory_watch_free(struct inventory_watch *watch);

#endif
