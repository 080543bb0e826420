/* Lock files: one service for each socket and database, and one writer at a time. */
#ifndef DAEMON_LOCK_H
#define DAEMON_LOCK_H

/* Opens a lock file, making it and its directories if need be. Returns -1 with errno set. */
int lock_open(char *path);

/*
 * Opens and locks PATH.lock. Returns a descriptor that holds the lock until it is closed, or -1
 * with errno set: EWOULDBLOCK when another process holds it.
 */
int lock_beside(const char *path);

#endif
