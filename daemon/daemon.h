/* The daemon's parts, and how they are tied together. */
#ifndef DAEMON_DAEMON_H
#define DAEMON_DAEMON_H

#include <stdint.h>

#include "daemon/methods/methods.h"
#include "daemon/probes/queue.h"
#include "proto/base/error.h"

/* service.c */

struct listener {
    int fd;
    int lock_fd;
    const char *own_path; /* borrowed; NULL when the socket is not ours to remove */
};

/* Takes the socket that systemd passed, or else makes one at the path. */
int listener_open(struct listener *listener, const char *path, struct proto_error *error);

/* Call this after a failed listener_open() too. */
void listener_close(struct listener *listener);

struct notifier {
    int fd;
    uint64_t watchdog_ms; /* 0 when there is no watchdog */
};

/* Takes systemd's variables out of the environment, so that workers do not inherit them. */
void systemd_open_notifier(struct notifier *notifier);
void systemd_notify(const struct notifier *notifier, const char *state);
void systemd_close_notifier(struct notifier *notifier);

/* daemon.c */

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
