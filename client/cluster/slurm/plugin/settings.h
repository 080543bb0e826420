/* The words after the plugin's path in plugstack.conf. */
#ifndef SLURM_SETTINGS_H
#define SLURM_SETTINGS_H

#include <limits.h>
#include <stdbool.h>

struct settings {
    char occ[PATH_MAX];
    char socket[PATH_MAX];
    const char *inventory; /* borrowed; blank for the daemon's own */
    bool tolerate_absence;
    int wait_seconds;    /* for a faulty node to recover */
    int requeue_seconds; /* after a job's start; 0 for never */
};

/* `node` takes the place of %n in the socket's path. On failure it tells the user why. */
bool settings_read(struct settings *settings, int count, char **words, const char *node);

#endif
