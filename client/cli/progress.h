/* The progress of long work, which quick work never shows. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stddef.h>
#include <stdint.h>

#include "client/inspect/occd_inspect.h"

struct progress {
    const char *label;
    int64_t next; /* when to draw again */
};

struct progress progress_begin(const char *label);

/* A callback for liboccd-inspect, whose context is a struct progress. */
void progress_show(void *context, size_t done, size_t total);

/* occd_build_add_path(), with the progress of a long trace. */
int progress_add_path(occd_build *build, const char *path, struct occd_failure **failure);

#endif
