/* The daemon's parts, and how they are tied together. */
#ifndef DAEMON_DAEMON_H
#define DAEMON_DAEMON_H

#include "daemon/methods/methods.h"
#include "daemon/probes/queue.h"
#include "daemon/service.h"

struct daemon {
    struct options options;
    uv_loop_t loop;
    struct log log;
    struct proto_counters counters;
    bool stopping;

    struct model_catalog catalog;
    struct discovery discovery;
    struct probe_queue probes;
    struct inventory_watch inventory;
    struct listener listener;
    struct server server;
    struct notifier notifier;
    struct method_context methods;

    uv_timer_t ticker;
    uv_signal_t signals[3];
};

/* Takes a daemon that is all zeros but for `options`. It has no client yet, and opens no GPU. */
int daemon_init(struct daemon *daemon, struct proto_error *error);

/* Begins to serve as the options say. Run the loop next, also after a failure. */
int daemon_start(struct daemon *daemon, struct proto_error *error);

/* Makes the loop end. */
void daemon_stop(struct daemon *daemon);

/* Call once the loop has ended. */
void daemon_free(struct daemon *daemon);

#endif
