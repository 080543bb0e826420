/* The progress of long work, which quick work never shows. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stddef.h>
#include <stdint.h>

struct progress {
    const char *label;
    int64_t next; /* when to draw again */
};

struct progress progress_begin(const char *label);

/* A callback for liboccd-inspect, whose context is a struct progress. */
void progress_show(void *context, size_t done, size_t total);

#endif
