/* Each user's budget of buffers, and the queues by which users take turns. */
#include <stdlib.h>

#include "daemon/server/connection.h"

#define PASS_MS 10
#define USERS_REQUESTS (7u << 20)
#define USERS_REPLIES (FAIR_SHARE_PER_USER - USERS_REQUESTS)
#define ALL_REQUESTS (16u << 20)
#define ALL_REPLIES (2 * USERS_REPLIES)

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

/*
 * A long request costs as much as the longest from its start, so that several can never wait for
 * each other's room. A reply beyond a user's share takes just that, which leaves the others theirs.
 */
static struct held cost_of(struct held bytes)
{
    size_t replies = bytes.replies < USERS_REPLIES ? bytes.replies : USERS_REPLIES;

    return (struct held){bytes.requests > CONNECTION_FREE_BYTES ? PROTO_MAX_REQUEST : 0,
                         replies > CONNECTION_FREE_BYTES ? replies : 0};
}

static struct held recharged(struct held total, const struct connection *connection,
                             struct held cost)
{
    return (struct held){total.requests - connection->held.requests + cost.requests,
                         total.replies - connection->held.replies + cost.replies};
}

bool fair_share_allows(const struct connection *connection, struct held bytes)
{
    struct held own = recharged(connection->user->held, connection, cost_of(bytes));
    struct held all = recharged(connection->server->held, connection, cost_of(bytes));

    return own.requests <= USERS_REQUESTS && own.replies <= USERS_REPLIES &&
           all.requests <= ALL_REQUESTS && all.replies <= ALL_REPLIES;
}

bool fair_share_charge(struct connection *connection, struct held bytes)
{
    if (!fair_share_allows(connection, bytes))
        return false;
    connection->user->held = recharged(connection->user->held, connection, cost_of(bytes));
    connection->server->held = recharged(connection->server->held, connection, cost_of(bytes));
    connection->held = cost_of(bytes);
    return true;
}

int fair_share_fail(struct proto_error *error)
{
    return proto_fail(
        error, PROTO_LIMIT,
        "the buffer budget is spent, on other connections of this user that have stalled: "
        "half-sent requests and unread replies may hold %u MiB for one user",
        FAIR_SHARE_PER_USER >> 20);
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

    /* A connection with work left queues, or epoll would list it before newly ready ones. */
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
