/*
 * What a service has and a private daemon lacks: a listening socket that no other daemon serves,
 * and systemd's readiness and watchdog. Without systemd, those two do nothing.
 */
#ifndef DAEMON_SERVICE_H
#define DAEMON_SERVICE_H

#include <stdint.h>

#include "proto/base/error.h"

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

#endif
