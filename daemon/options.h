/* The daemon's flags, which are its only configuration. */
#ifndef DAEMON_OPTIONS_H
#define DAEMON_OPTIONS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define NO_ADMIN_GROUP ((gid_t) - 1)

/* The pointers are into argv, or constant. */
struct options {
    const char *socket;
    const char *inventory; /* or NULL */
    const char *sysroot;
    char db[PATH_MAX];         /* blank for no cache */
    char service_db[PATH_MAX]; /* where a private daemon expects the service's; otherwise blank */
    bool stdio;
    bool startup_probe;
    gid_t admin_group;
    uint64_t enumeration_ms;
    uint64_t probe_silence_ms;
};

#endif
