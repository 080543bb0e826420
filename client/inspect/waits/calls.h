/* The signs of waiting in each function of a module, and in all that it calls. */
#ifndef INSPECT_WAITS_CALLS_H
#define INSPECT_WAITS_CALLS_H

#include "client/inspect/reader.h"

enum inspect_sign {
    INSPECT_SIGN_POLL = 1 << 0,
    INSPECT_SIGN_UNREAD = 1 << 1, /* there is code that cannot be seen or understood */
    /* The parts of a grid sync, which may lie in different functions. */
    INSPECT_SIGN_WORKSPACE_LOW = 1 << 2, /* the halves of its address are read */
    INSPECT_SIGN_WORKSPACE_HIGH = 1 << 3,
    INSPECT_SIGN_ARRIVAL = 1 << 4, /* an atomic on global memory */
    INSPECT_SIGN_TRAP = 1 << 5,
    INSPECT_SIGN_SLEEP = 1 << 6,
    INSPECT_SIGN_GRID_BARRIER = 1 << 7, /* all of it in one instruction */
};

struct inspect_function {
    unsigned signs;
    size_t last_call; /* of those to it, counted from 1 */
};

struct inspect_calls {
    struct inspect_reader *reader; /* gets the errors */
    struct inspect_function *functions;
    size_t count;
    struct proto_buffer calls;
};

/* The functions are numbered from 0, and start without signs. Free it after a failure too. */
int inspect_calls_init(struct inspect_calls *calls, struct inspect_reader *reader, size_t count);
void inspect_calls_free(struct inspect_calls *calls);

int inspect_add_call(struct inspect_calls *calls, size_t caller, size_t callee);

/* Gives each function the signs of all that it can reach. */
int inspect_spread_signs(struct inspect_calls *calls);

/* `grid_sync` has the signs that together make one. */
enum occd_waits inspect_waits_of(unsigned signs, unsigned grid_sync);

#endif
