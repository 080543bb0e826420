/* Keeps one user from crowding out the others, in memory and in the loop's time. */
#ifndef SERVER_FAIR_SHARE_H
#define SERVER_FAIR_SHARE_H

#include "daemon/server/connection.h"

/* Makes the user's entry if there is none. NULL without memory. */
struct user *fair_share_find_user(struct server *server, uid_t uid);

/* Frees the entry of a user without connections. Accepts NULL. */
void fair_share_drop_if_unused(struct user *user);

/* Bytes held for half-sent requests and unread replies, counted for each user and in all. */
#define FAIR_SHARE_TOTAL (24u << 20)
#define FAIR_SHARE_PER_USER (FAIR_SHARE_TOTAL / 2)

/* Whether the connection may hold this much, in place of what it holds now. */
bool fair_share_allows(const struct connection *connection, size_t bytes);

/* Records what the connection holds now. False, with no change, if that is not allowed. */
bool fair_share_charge(struct connection *connection, size_t bytes);

/* Fills in the error that names the limits. */
int fair_share_fail(struct proto_error *error);

/*
 * Once a pass of the loop has taken long, connections that are ready queue by user, and the users
 * then take turns, however many connections each has. One that has work left from its last turn
 * always queues. True if this one has been queued: `serve` then follows with these events.
 */
bool fair_share_put_off(struct connection *connection, int events,
                        void (*serve)(struct connection *, int));

/* Takes the connection out of its queue, if it is in one. */
void fair_share_withdraw(struct connection *connection);

#endif
