#include "daemon/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int make_directories_of(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int failed = access(path, F_OK) < 0 && mkdir(path, 0755) < 0 && errno != EEXIST;
        *slash = '/';
        if (failed)
            return -1;
    }
    return 0;
}

int lock_open(char *path)
{
    if (make_directories_of(path) < 0)
        return -1;
    /* Whoever can open the file can hold the lock, so others may not. */
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

int lock_beside(const char *path)
{
    char name[PATH_MAX];

    snprintf(name, sizeof name, "%s.lock", path);
    int fd = lock_open(name);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0) {
        int cause = errno;

        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}
