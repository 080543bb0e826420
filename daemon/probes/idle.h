/* Has each GPU without a count measured, as soon as it is known to be idle. */
#ifndef PROBES_IDLE_H
#define PROBES_IDLE_H

#include "daemon/probes/queue.h"

struct idle_probes {
    struct probe_queue *queue; /* set by the owner */
    uint64_t not_before;       /* loop time */
};

/* Starts those that are due. Call about once a second, and when an enumeration has ended. */
void idle_probes_advance(struct idle_probes *idle);

/* After a change, an admin's next command or the first job is likely to follow. */
void idle_probes_hold_back(struct idle_probes *idle);

#endif
