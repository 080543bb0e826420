/* One line an event on standard error, with the journal's priority prefix when it is listening. */
#ifndef DAEMON_LOG_H
#define DAEMON_LOG_H

#include <stdbool.h>
#include <syslog.h>
#include <time.h>

/* The events that clients cause have their own allowance, so that they cannot hide the others. */
struct log_allowance {
    time_t since;
    unsigned written, dropped;
};

struct log {
    int least_urgent; /* a syslog priority */
    bool journal;
    struct log_allowance own, clients;
};

void log_init(struct log *log, int least_urgent);

/* These say how many lines were left out: the first when it is due, the second at once. */
void log_tick(struct log *log);
void log_flush(struct log *log);

/* Control characters and invalid UTF-8 are replaced, so client text can be passed as it is. */
void log_event(struct log *log, int priority, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void log_client_event(struct log *log, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
