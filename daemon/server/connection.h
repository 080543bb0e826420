/* One client: from its bytes to its requests' replies, and the calls that answer it later. */
#ifndef SERVER_CONNECTION_H
#define SERVER_CONNECTION_H

#include "daemon/server/server.h"

/* Holding this little is not charged, so an ordinary query works when the budgets are spent. */
#define CONNECTION_FREE_BYTES 1024

struct connection {
    LIST_ENTRY(connection) link;
    struct server *server;
    struct user *user;
    bool admin;

    /* A socket is read and written through the first end; standard input and output use both. */
    struct connection_end {
        uv_poll_t poll;
        int fd, watched_fd;
        int events;
    } ends[2];
    int end_count;

    enum connection_state {
        CONNECTION_READING,
        CONNECTION_BEHIND,   /* `input` holds requests that wait for their turn */
        CONNECTION_WAITING,  /* the first request in `input` waits for server_wake() */
        CONNECTION_WANTING,  /* that request, or its reply, waits for room in the budgets */
        CONNECTION_REFUSED,  /* input is thrown away, so that the client can read why */
        CONNECTION_FINISHED, /* no more input; closes once all is answered */
        CONNECTION_CLOSED,
    } state;
    struct proto_frame frame;
    struct proto_buffer input, output; /* empty, without memory, in the ordinary case */
    /* The first request in `input`, between its slices. */
    struct unfinished {
        void *progress; /* NULL if there is none */
        size_t size, request_length;
        void (*release)(void *progress);
        struct proto_buffer reply;
    } unfinished;
    size_t written;     /* of `output` */
    struct held held;   /* charged to the budgets */
    struct held wanted; /* while CONNECTION_WANTING */
    TAILQ_ENTRY(connection) wanting_link;
    uint64_t active_at; /* loop time of the last progress */
    LIST_HEAD(, call) calls;
    TAILQ_ENTRY(connection) queue_link;
    int queued_events; /* not 0 while it is in its user's queue */
};

/* On success the connection owns the descriptors, and counts as one of the user's. */
int connection_open(struct server *server, struct user *user, bool admin, int input_fd,
                    int output_fd);

/* Forgets the slices that the first request has had. If it is served again, it starts anew. */
void connection_drop_unfinished(struct connection *connection);

void connection_wake(struct connection *connection);

/* Lets the connections go on for which there is room now, and those that would wait in vain. */
void connection_share_out_room(struct server *server);

/* Whether the client is gone altogether. One that waits is not watched, so this must be asked. */
bool connection_has_hung_up(struct connection *connection);

/* The one way that a connection ends. Its memory is released from the loop. */
void connection_close(struct connection *connection);

/* fair_share.c keeps one user from crowding out the others, in memory and in the loop's time. */

/* Makes the user's entry if there is none. NULL without memory. */
struct user *fair_share_find_user(struct server *server, uid_t uid);

/* Frees the entry of a user without connections. Accepts NULL. */
void fair_share_drop_if_unused(struct user *user);

/* What half-sent requests and unread replies may hold together for one user. */
#define FAIR_SHARE_PER_USER (12u << 20)

/* Whether the connection may hold this much, in place of what it holds now. */
bool fair_share_allows(const struct connection *connection, struct held bytes);

/* Records what the connection holds now. False, with no change, if that is not allowed. */
bool fair_share_charge(struct connection *connection, struct held bytes);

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
