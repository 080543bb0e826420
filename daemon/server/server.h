/* Admits connections, and hands their requests to a function. It knows no method. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <sys/queue.h>
#include <uv.h>

#include "daemon/log.h"
#include "daemon/server/request.h"
#include "proto/status.h"

#define SERVER_READ_SIZE (64u << 10)

/* Bytes that are held for clients. Each half has its own limit, so a request can always end. */
struct held {
    size_t requests, replies;
};

struct user {
    LIST_ENTRY(user) link;
    uid_t uid;
    size_t connections;
    struct held held;
    uint64_t moved_at; /* when a connection that holds some of that last made progress; or 0 */
    bool stalled;      /* none has for long, so that waiting for room would be in vain */
    TAILQ_HEAD(, connection) queue; /* those that wait for a turn */
};

struct server {
    /* Set by the owner before server_init(). */
    uv_loop_t *loop;
    struct log *log;
    struct proto_counters *counters;
    gid_t admin_group;                                         /* -1 for none */
    enum request_outcome (*dispatch)(struct request *request); /* runs its method */
    void *context;                                             /* for the methods */
    void (*on_empty)(struct server *server); /* the last connection has closed; may be NULL */

    uv_poll_t listening;
    bool is_listening;
    int spare_fd; /* given up for a moment to tell a client that descriptors ran out */
    LIST_HEAD(, connection) connections;
    LIST_HEAD(, user) users;
    size_t connection_count, most_connections;
    struct held held;
    TAILQ_HEAD(, connection) wanting_room; /* the oldest first */
    uv_idle_t catching_up;                 /* active while a user's queue may hold something */
    void (*serve_queued)(struct connection *connection, int events);

    /* Shared by all connections: only one is served at a time. */
    char received[SERVER_READ_SIZE];
    struct proto_buffer replies;
    msgpack_zone *zone;
    bool zone_grown;
    int64_t trimmed_at_requests;
};

int server_init(struct server *server, struct proto_error *error);

/* The descriptors stay the caller's. */
int server_listen(struct server *server, int fd, struct proto_error *error);
int server_serve_stdio(struct server *server, struct proto_error *error);

/* Takes over a connected socket: serves it, or says why not and closes it. */
void server_adopt(struct server *server, int fd);

/* Tries again the requests that returned REQUEST_WAIT. */
void server_wake(struct server *server);

/* Call about once a second: ends stalled connections and gives back memory. */
void server_tick(struct server *server);

/* Closes every connection. Run the loop before server_free(). */
void server_stop(struct server *server);
void server_free(struct server *server);

#endif
