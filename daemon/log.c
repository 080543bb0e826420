#include "daemon/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/system.h"
#include "proto/base/text.h"

#define WINDOW_SECONDS 30
#define OWN_LINES 200
#define CLIENT_LINES 20

void log_init(struct log *log, int least_urgent)
{
    const char *stream = getenv("JOURNAL_STREAM");
    char own[48] = "";
    struct stat file;

    /* The variable is inherited by programs whose standard error goes elsewhere. */
    if (fstat(STDERR_FILENO, &file) == 0)
        snprintf(own, sizeof own, "%llu:%llu", (unsigned long long)file.st_dev,
                 (unsigned long long)file.st_ino);
    *log = (struct log){.least_urgent = least_urgent, .journal = stream && !strcmp(stream, own)};
}

static bool write_line(const struct log *log, int priority, const char *text)
{
    char clean[900];

    /* A reader that has stalled must not stall the daemon. */
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) != 1)
        return false;
    PROTO_SET_TEXT(clean, text);
    if (log->journal)
        dprintf(STDERR_FILENO, "<%d>%s\n", priority, clean);
    else
        dprintf(STDERR_FILENO, "occd: %s\n", clean);
    return true;
}

static void renew(const struct log *log, struct log_allowance *allowance)
{
    time_t now = (time_t)SECONDS_NOW();
    char text[64];

    if (now - allowance->since < WINDOW_SECONDS)
        return;
    allowance->since = now;
    allowance->written = 0;
    snprintf(text, sizeof text, "%u lines were left out", allowance->dropped);
    if (allowance->dropped && write_line(log, LOG_NOTICE, text))
        allowance->dropped = 0;
}

void log_tick(struct log *log)
{
    renew(log, &log->own);
    renew(log, &log->clients);
}

void log_flush(struct log *log)
{
    log->own.since = log->clients.since = -WINDOW_SECONDS;
    log_tick(log);
}

__attribute__((format(printf, 5, 0))) static void write_event(const struct log *log,
                                                              struct log_allowance *allowance,
                                                              unsigned most, int priority,
                                                              const char *format, va_list arguments)
{
    char text[900];

    if (priority > log->least_urgent)
        return;
    renew(log, allowance);
    if (allowance->written == most) {
        allowance->dropped++;
        return;
    }
    allowance->written++;
    vsnprintf(text, sizeof text, format, arguments);
    allowance->dropped += !write_line(log, priority, text);
}

void log_event(struct log *log, int priority, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_event(log, &log->own, OWN_LINES, priority, format, arguments);
    va_end(arguments);
}

void log_client_event(struct log *log, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_event(log, &log->clients, CLIENT_LINES, LOG_NOTICE, format, arguments);
    va_end(arguments);
}
