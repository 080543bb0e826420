#include "daemon/server/server.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/server/connection.h"

#define ACCEPTS_PER_TURN 64
#define RESERVED_FDS 128 /* for workers, the database and the inventory */
#define REFUSED_LINGER_MS 2000
/* After the first of these times a user's other requests are refused, which ends their wait. */
#define USER_STALL_MS 3000
#define STALL_MS 10000
#define ADMIN_CONNECTIONS 32 /* beyond the limit, out of the reserved descriptors */
/* Holds the largest batch without growing. Pages that are never touched cost nothing. */
#define ZONE_SIZE (4u << 20)
#define IDLE_REPLY_CAPACITY (256u << 10)

static size_t connections_that_fit(void)
{
    const rlim_t wanted = PROTO_MAX_CONNECTIONS + RESERVED_FDS;
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur < wanted) {
        files.rlim_cur = files.rlim_max < wanted ? files.rlim_max : wanted;
        setrlimit(RLIMIT_NOFILE, &files);
        getrlimit(RLIMIT_NOFILE, &files);
    }
    if (files.rlim_cur >= wanted)
        return PROTO_MAX_CONNECTIONS;
    return files.rlim_cur > 2 * RESERVED_FDS ? files.rlim_cur - RESERVED_FDS : files.rlim_cur / 2;
}

int server_init(struct server *server, struct proto_error *error)
{
    uv_idle_init(server->loop, &server->catching_up);
    TAILQ_INIT(&server->wanting_room);
    server->spare_fd = -1;
    server->replies.limit = PROTO_MAX_REPLY;
    server->zone = msgpack_zone_new(ZONE_SIZE);
    return server->zone ? 0 : proto_no_memory(error);
}

static bool is_admin(const struct server *server, int fd, const struct ucred *peer)
{
    gid_t groups[NGROUPS_MAX];
    socklen_t size = sizeof groups;

    /* Old releases of gVisor give the daemon's own credentials for every peer. */
    if (peer->pid == getpid())
        return false;
    if (peer->uid == 0 || peer->uid == geteuid())
        return true;
    if (server->admin_group == (gid_t)-1)
        return false;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        size = 0;
    for (size_t i = 0; i < size / sizeof groups[0]; i++) {
        if (groups[i] == server->admin_group)
            return true;
    }
    return peer->gid == server->admin_group;
}

/* No request has been read, so the error has id 0. */
static void turn_away(struct server *server, int fd, const struct proto_error *error)
{
    server->counters->refused_connections++;
    log_client_event(server->log, "refused a connection: %s", error->message);
    proto_rpc_error(0, error, &server->replies);
    send(fd, server->replies.data, server->replies.length, MSG_NOSIGNAL | MSG_DONTWAIT);
    proto_buffer_truncate(&server->replies, 0);
    close(fd);
}

static int admit(struct server *server, int fd, struct proto_error *error)
{
    struct ucred peer;
    int result = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return proto_fail(error, PROTO_DENIED, "cannot tell who is connecting: %s",
                          strerror(errno));
    /* A health check must get through, or users could have the node drained. */
    bool admin = is_admin(server, fd, &peer);
    size_t kept = server->most_connections / 8 < ADMIN_CONNECTIONS ? server->most_connections / 8
                                                                   : ADMIN_CONNECTIONS;
    if (server->connection_count >= server->most_connections + (admin ? kept : 0))
        return proto_fail(error, PROTO_LIMIT, "the limit of %zu connections is reached",
                          server->most_connections);
    struct user *user = fair_share_find_user(server, peer.uid);
    if (user && user->connections >= server->most_connections / 2)
        result = proto_fail(error, PROTO_LIMIT,
                            "uid %u has reached the limit of %zu connections for one user",
                            peer.uid, user->connections);
    else if (!user || connection_open(server, user, admin, fd, fd) < 0)
        result = proto_no_memory(error);
    fair_share_drop_if_unused(user);
    return result;
}

void server_adopt(struct server *server, int fd)
{
    struct proto_error error;

    if (admit(server, fd, &error) < 0)
        turn_away(server, fd, &error);
}

static void take_spare(struct server *server)
{
    if (server->spare_fd < 0)
        server->spare_fd = open("/", O_PATH | O_CLOEXEC);
}

static bool turn_away_for_descriptors(struct server *server, int listening_fd)
{
    struct proto_error error;

    if (server->spare_fd < 0) {
        /* Nothing can be accepted, so wait for the next tick instead of spinning. */
        uv_poll_stop(&server->listening);
        return false;
    }
    close(server->spare_fd);
    server->spare_fd = -1;
    int fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC);
    proto_fail(&error, PROTO_LIMIT, "occd has reached its limit of open file descriptors");
    if (fd >= 0)
        turn_away(server, fd, &error);
    take_spare(server);
    return fd >= 0;
}

static void on_connecting(uv_poll_t *poll, int status, int events)
{
    struct server *server = poll->data;
    int listening_fd;

    if (status < 0 || !events || uv_fileno((uv_handle_t *)poll, &listening_fd) < 0)
        return;
    for (int accepted = 0; accepted < ACCEPTS_PER_TURN; accepted++) {
        int fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (fd >= 0)
            server_adopt(server, fd);
        else if ((errno != EMFILE && errno != ENFILE) ||
                 !turn_away_for_descriptors(server, listening_fd))
            return;
    }
}

int server_listen(struct server *server, int fd, struct proto_error *error)
{
    int result = uv_poll_init(server->loop, &server->listening, fd);

    if (result < 0)
        return proto_fail(error, PROTO_FAILED, "cannot watch the socket: %s", uv_strerror(result));
    server->listening.data = server;
    server->is_listening = true;
    server->most_connections = connections_that_fit();
    take_spare(server);
    uv_poll_start(&server->listening, UV_READABLE, on_connecting);
    return 0;
}

int server_serve_stdio(struct server *server, struct proto_error *error)
{
    /* The connection closes its descriptors, and 0 and 1 must not be handed out again. */
    int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3),
        output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    struct user *user = fair_share_find_user(server, geteuid());

    if (user && input >= 0 && output >= 0 &&
        connection_open(server, user, true, input, output) == 0)
        return 0;
    fair_share_drop_if_unused(user);
    return proto_fail(error, PROTO_INVALID, "--stdio needs an open standard input and output");
}

void server_wake(struct server *server)
{
    struct connection *connection;

    LIST_FOREACH (connection, &server->connections, link)
        connection_wake(connection);
}

static bool holds_room(const struct connection *connection)
{
    return connection->state != CONNECTION_WANTING &&
           connection->held.requests + connection->held.replies > 0;
}

static void find_stalled_users(struct server *server)
{
    uint64_t now = uv_now(server->loop);
    struct connection *connection;
    struct user *user;

    LIST_FOREACH (connection, &server->connections, link) {
        /* It is no fault of the client's if the daemon keeps it waiting. */
        bool kept_waiting = connection->queued_events || connection->state == CONNECTION_WAITING;
        uint64_t moved_at = kept_waiting ? now : connection->active_at;

        if (holds_room(connection) && moved_at > connection->user->moved_at)
            connection->user->moved_at = moved_at;
    }
    LIST_FOREACH (user, &server->users, link) {
        user->stalled = user->moved_at && now - user->moved_at > USER_STALL_MS;
        user->moved_at = 0;
    }
}

static void close_stalled(struct server *server)
{
    uint64_t now = uv_now(server->loop);

    for (struct connection *connection = LIST_FIRST(&server->connections), *next; connection;
         connection = next) {
        uint64_t idle = now - connection->active_at;

        next = LIST_NEXT(connection, link);
        /* The request of a client that reads nothing may keep an old inventory in memory. */
        if (idle > STALL_MS && !connection->queued_events)
            connection_drop_unfinished(connection);
        if ((connection->state == CONNECTION_REFUSED && idle > REFUSED_LINGER_MS) ||
            ((connection->state == CONNECTION_WAITING || connection->state == CONNECTION_WANTING) &&
             connection_has_hung_up(connection))) {
            connection_close(connection);
        } else if (holds_room(connection) && idle > STALL_MS && !connection->queued_events &&
                   (server->held.requests + server->held.replies > FAIR_SHARE_PER_USER ||
                    !TAILQ_EMPTY(&server->wanting_room))) {
            log_client_event(
                server->log, "closed a stalled connection of uid %u that held %zu bytes",
                connection->user->uid, connection->input.length + connection->output.length);
            connection_close(connection);
        }
    }
}

void server_tick(struct server *server)
{
    find_stalled_users(server);
    connection_share_out_room(server);
    close_stalled(server);
    if (server->is_listening && !uv_is_active((uv_handle_t *)&server->listening)) {
        take_spare(server);
        uv_poll_start(&server->listening, UV_READABLE, on_connecting);
    }
    if (server->replies.capacity > IDLE_REPLY_CAPACITY)
        proto_buffer_free(&server->replies);
    msgpack_zone *fresh = server->zone_grown ? msgpack_zone_new(ZONE_SIZE) : NULL;
    if (fresh) {
        msgpack_zone_free(server->zone);
        server->zone = fresh;
        server->zone_grown = false;
    }
    /* free() cannot give back buffers that lie between small blocks which are still in use. */
    if (server->trimmed_at_requests != server->counters->requests)
        malloc_trim(0);
    server->trimmed_at_requests = server->counters->requests;
}

void server_stop(struct server *server)
{
    server->on_empty = NULL;
    if (server->is_listening)
        uv_close((uv_handle_t *)&server->listening, NULL);
    server->is_listening = false;
    uv_close((uv_handle_t *)&server->catching_up, NULL);
    while (!LIST_EMPTY(&server->connections))
        connection_close(LIST_FIRST(&server->connections));
}

void server_free(struct server *server)
{
    if (server->spare_fd >= 0)
        close(server->spare_fd);
    msgpack_zone_free(server->zone);
    proto_buffer_free(&server->replies);
}
