/* From a connection's bytes to its requests' replies. */
#ifndef SERVER_INTAKE_H
#define SERVER_INTAKE_H

#include "daemon/server/connection.h"

/* A turn ends once its replies reach this size, or after a while, so that others get theirs. */
#define INTAKE_TURN_BYTES (64u << 10)

/*
 * Serves what is held together with what has just arrived, for one turn, and holds the rest. The
 * replies are left in the server's buffer, for the caller to send.
 */
void intake_serve(struct connection *connection, const char *bytes, size_t count);

/* Forgets the slices that the first request has had. If it is served again, it starts anew. */
void intake_drop_unfinished(struct connection *connection);

#endif
