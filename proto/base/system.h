/* What several programs ask of the system: the time, and where they are installed. */
#ifndef PROTO_BASE_SYSTEM_H
#define PROTO_BASE_SYSTEM_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static inline int64_t proto_nanoseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* These two never go back, so they serve for deadlines. */
#define MILLISECONDS_NOW() (proto_nanoseconds(CLOCK_MONOTONIC) / 1000000)
#define SECONDS_NOW() ((double)proto_nanoseconds(CLOCK_MONOTONIC) * 1e-9)

/* Makes a path from the running program's folder, even if an upgrade has replaced the program. */
static inline bool proto_beside_program(char path[PATH_MAX], const char *relative)
{
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - strlen(relative) - 1);
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;

    return slash && memcpy(slash + 1, relative, strlen(relative) + 1);
}

#endif
