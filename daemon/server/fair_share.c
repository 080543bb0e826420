/* Each user's budget of buffers, and the queues by which users take turns. */
#include <stdlib.h>

#include "daemon/server/connection.h"

#define PASS_MS 10

struct user *fair_share_find_user(struct server *server, uid_t uid)
{
    struct user *user;

    LIST_FOREACH (user, &server->users, link) {
        if (user->uid == uid)
            return user;
    }
    user = calloc(1, sizeof *user);
    if (user) {
        user->uid = uid;
        TAILQ_INIT(&user->queue);
        LIST_INSERT_HEAD(&server->users, user, link);
    }
    return user;
}

void fair_share_drop_if_unused(struct user *user)
{
    if (user && user->connections == 0) {
        LIST_REMOVE(user, link);
        free(user);
    }
}

/* A reply beyond a user's whole share takes just that, which leaves the others theirs. */
static size_t cost_of(size_t bytes)
{
    if (bytes <= CONNECTION_FREE_BYTES)
        return 0;
    return bytes < FAIR_SHARE_PER_USER ? bytes : FAIR_SHARE_PER_USER;
}

bool fair_share_allows(const struct connection *connection, size_t bytes)
{
    size_t cost = cost_of(bytes);

    return connection->user->held - connection->held + cost <= FAIR_SHARE_PER_USER &&
           connection->server->held - connection->held + cost <= FAIR_SHARE_TOTAL;
}

bool fair_share_charge(struct connection *connection, size_t bytes)
{
    size_t cost = cost_of(bytes);

    if (!fair_share_allows(connection, bytes))
        return false;
    connection->user->held += cost - connection->held;
    connection->server->held += cost - connection->held;
    connection->held = cost;
    return true;
}

int fair_share_fail(struct proto_error *error)
{
    return proto_fail(error, PROTO_LIMIT,
                      "the buffer budget is spent: half-sent requests and unread replies may hold "
                      "%u MiB for one user, %u MiB in all",
                      FAIR_SHARE_PER_USER >> 20, FAIR_SHARE_TOTAL >> 20);
}

static uint64_t now_ms(void)
{
    return uv_hrtime() / 1000000;
}

/* Serves one connection of each user that waits. False if none did. */
static bool serve_round(struct server *server)
{
    bool served = false;

    /* Serving a connection can end that one and its user, but no other. */
    for (struct user *user = LIST_FIRST(&server->users), *next; user; user = next) {
        struct connection *connection = TAILQ_FIRST(&user->queue);

        next = LIST_NEXT(user, link);
        if (!connection)
            continue;
        int events = connection->queued_events;
        fair_share_withdraw(connection);
        server->serve_queued(connection, events);
        served = true;
    }
    return served;
}

static void on_idle(uv_idle_t *idle)
{
    struct server *server = CONTAINER_OF(idle, struct server, catching_up);
    uint64_t began_at = now_ms();

    do {
        if (!serve_round(server)) {
            uv_idle_stop(idle);
            return;
        }
    } while (now_ms() - began_at < PASS_MS);
}

bool fair_share_put_off(struct connection *connection, int events,
                        void (*serve)(struct connection *, int))
{
    struct server *server = connection->server;
    struct user *user = connection->user;
    bool may_go = user->connections == 1 ||
                  (TAILQ_EMPTY(&user->queue) && now_ms() < uv_now(server->loop) + PASS_MS);

    /* One with work left queues, or epoll would list it before those that became ready meanwhile.
     */
    if (may_go && !(connection->state == CONNECTION_BEHIND && connection->output.length == 0))
        return false;
    connection->queued_events = events;
    TAILQ_INSERT_TAIL(&user->queue, connection, queue_link);
    server->serve_queued = serve;
    uv_idle_start(&server->catching_up, on_idle);
    return true;
}

void fair_share_withdraw(struct connection *connection)
{
    if (connection->queued_events)
        TAILQ_REMOVE(&connection->user->queue, connection, queue_link);
    connection->queued_events = 0;
}
