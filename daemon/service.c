/*
 * What a service has and a private daemon lacks: a listening socket that no other daemon serves,
 * and systemd's readiness and watchdog. Without systemd, those two do nothing.
 */
#include "daemon/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/lock.h"
#include "proto/base/buffer.h"

#define FIRST_PASSED_FD 3

static long long number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtoll(text, NULL, 10) : 0;
}

static int socket_option(int fd, int name)
{
    int value = -1;

    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static int take_passed_socket(int *passed, struct proto_error *error)
{
    int fd = FIRST_PASSED_FD;

    if (number_in("LISTEN_FDS") != 1 || socket_option(fd, SO_DOMAIN) != AF_UNIX ||
        socket_option(fd, SO_TYPE) != SOCK_STREAM || socket_option(fd, SO_ACCEPTCONN) != 1)
        return proto_fail(error, PROTO_INVALID,
                          "socket activation must pass one listening Unix stream socket");
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    *passed = fd;
    return 0;
}

static int connect_to(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);

    if (length == 0 || length >= sizeof address.sun_path)
        return -1;
    memcpy(address.sun_path, name, length + 1);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (const struct sockaddr *)&address,
                           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0) {
        close(fd);
        return -1;
    }
    return fd;
}

void systemd_open_notifier(struct notifier *notifier)
{
    const char *name = getenv("NOTIFY_SOCKET");
    notifier->fd = name ? connect_to(name) : -1;
    notifier->watchdog_ms = (uint64_t)number_in("WATCHDOG_USEC") / 1000;
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
}

void systemd_notify(const struct notifier *notifier, const char *state)
{
    if (notifier->fd >= 0)
        send(notifier->fd, state, strlen(state), MSG_NOSIGNAL);
}

void systemd_close_notifier(struct notifier *notifier)
{
    if (notifier->fd >= 0)
        close(notifier->fd);
    notifier->fd = -1;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* The lock shuts out other daemons of ours, but systemd listens without it. */
static bool is_answered(const struct sockaddr_un *address)
{
    SCOPED_FD fd = new_socket();

    return fd >= 0 &&
           (connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN);
}

static int remove_stale(const struct sockaddr_un *address, struct proto_error *error)
{
    const char *path = address->sun_path;
    struct stat file;

    if (lstat(path, &file) < 0)
        return 0;
    if (!S_ISSOCK(file.st_mode))
        return proto_fail(error, PROTO_INVALID, "%s exists and is not a socket", path);
    if (is_answered(address))
        return proto_fail(error, PROTO_BUSY, "another process is listening on %s", path);
    unlink(path);
    return 0;
}

int listener_open(struct listener *listener, const char *path, struct proto_error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    *listener = (struct listener){.fd = -1, .lock_fd = -1};
    if (number_in("LISTEN_PID") == getpid())
        return take_passed_socket(&listener->fd, error);
    if (strlen(path) >= sizeof address.sun_path)
        return proto_fail(error, PROTO_INVALID, "the socket's path is longer than %zu bytes: %s",
                          sizeof address.sun_path - 1, path);
    memcpy(address.sun_path, path, strlen(path) + 1);
    listener->lock_fd = lock_beside(path);
    if (listener->lock_fd < 0 && errno == EWOULDBLOCK)
        return proto_fail(error, PROTO_BUSY, "another occd is already serving %s", path);
    if (listener->lock_fd >= 0) {
        if (remove_stale(&address, error) < 0)
            return -1;
        listener->fd = new_socket();
    }
    if (listener->fd >= 0) {
        /* Anyone may ask; admin methods check who is asking. */
        mode_t mask = umask(0111);
        int bound = bind(listener->fd, (const struct sockaddr *)&address, sizeof address);

        umask(mask);
        listener->own_path = bound == 0 ? path : NULL;
        if (bound == 0 && listen(listener->fd, SOMAXCONN) == 0)
            return 0;
    }
    return proto_fail(error, PROTO_FAILED, "cannot listen on %s: %s", path, strerror(errno));
}

void listener_close(struct listener *listener)
{
    if (listener->own_path)
        unlink(listener->own_path);
    if (listener->fd >= 0)
        close(listener->fd);
    if (listener->lock_fd >= 0)
        close(listener->lock_fd);
    *listener = (struct listener){.fd = -1, .lock_fd = -1};
}
