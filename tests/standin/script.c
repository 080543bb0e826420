#include "tests/standin/script.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_LINES 16384
#define MAX_FAULTS 32

static struct section *lines;
static int matches[MAX_FAULTS];
static int call_log = -1;
static int sticky_error;

int script_open(const char *name, int flags)
{
    const char *script = getenv("OCCD_STANDIN");
    const char *slash = script ? strrchr(script, '/') : NULL;
    char path[PATH_MAX];

    if (!slash)
        return -1;
    snprintf(path, sizeof path, "%.*s/%s", (int)(slash - script), script, name);
    return open(path, flags | O_CLOEXEC, 0666);
}

void script_reload(void)
{
    const char *path = getenv("OCCD_STANDIN");
    FILE *file = path ? fopen(path, "re") : NULL;
    char *text = NULL;
    size_t size = 0, count = 0;

    lines = calloc(MAX_LINES, sizeof *lines);
    if (!lines)
        abort();
    if (!file)
        return;
    ssize_t length = getdelim(&text, &size, '\0', file);
    fclose(file);
    if (length <= 0) {
        free(text);
        return;
    }
    for (char *line; count + 1 < MAX_LINES && (line = strsep(&text, "\n"));) {
        lines[count].key = strsep(&line, " ");
        lines[count++].value = line ? line : "";
    }
}

const struct section *script_node(void)
{
    if (!lines)
        script_reload();
    return lines;
}

static bool in_section(const struct section *line)
{
    return line->key && strcmp(line->key, "device") != 0;
}

const struct section *script_device(const char *vendor, int index)
{
    for (const struct section *line = script_node(); line->key; line++)
        if (!in_section(line) && strcmp(line->value, vendor) == 0 && index-- == 0)
            return line + 1;
    return NULL;
}

const char *script_text(const struct section *section, const char *key)
{
    for (; in_section(section); section++)
        if (strcmp(section->key, key) == 0)
            return section->value;
    return "";
}

int64_t script_number(const struct section *section, const char *key)
{
    return strtoll(script_text(section, key), NULL, 10);
}

void script_copy(const struct section *section, const char *key, char *text, size_t size)
{
    snprintf(text, size, "%s", script_text(section, key));
}

static void flood(int fd, int mebibytes)
{
    static char junk[1 << 16];

    memset(junk, 0xc1, sizeof junk); /* the one byte that msgpack never uses */
    for (int i = 0; i < mebibytes * 16 && write(fd, junk, sizeof junk) > 0; i++)
        continue;
}

static void hold(void)
{
    int fd;

    while ((fd = script_open("released", O_RDONLY)) < 0)
        usleep(5000);
    close(fd);
}

static int play(const char *action, int value)
{
    if (strcmp(action, "crash") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    } else if (strcmp(action, "poison") == 0) {
        return sticky_error = value;
    } else if (strcmp(action, "exit") == 0) {
        _exit(value);
    } else if (strcmp(action, "hang") == 0) {
        signal(SIGTERM, SIG_IGN);
        for (;;)
            pause();
    } else if (strcmp(action, "hold") == 0) {
        hold();
    } else if (strcmp(action, "slow") == 0) {
        usleep((unsigned)value * 1000);
    } else if (strcmp(action, "flood") == 0) {
        flood(STDOUT_FILENO, value);
        flood(STDERR_FILENO, value);
    } else if (strcmp(action, "garbage") == 0) {
        flood(3, value);
    }
    return strcmp(action, "error") == 0 ? value : 0;
}

/* A fault's value is "CALL ACTION VALUE NTH". */
static int play_faults(const char *call)
{
    int fault = 0;

    for (const struct section *line = script_node(); in_section(line); line++) {
        char pattern[96], action[16], *rest;
        int length = 0;
        if (strcmp(line->key, "fault") != 0 || fault == MAX_FAULTS ||
            sscanf(line->value, "%95s %15s%n", pattern, action, &length) != 2)
            continue;
        int *seen = &matches[fault++];
        long value = strtol(line->value + length, &rest, 10), nth = strtol(rest, NULL, 10);
        if (fnmatch(pattern, call, 0) == 0 && (++*seen == nth || nth == 0))
            TRY(play(action, (int)value));
    }
    return 0;
}

int script_enter(const char *call)
{
    if (call_log < 0)
        call_log = script_open("calls.log", O_WRONLY | O_APPEND);
    if (call_log >= 0)
        dprintf(call_log, "%d %s\n", (int)getpid(), call);
    return sticky_error ? sticky_error : play_faults(call);
}

int script_violation(int error, const char *format, ...)
{
    char text[512];
    va_list arguments;
    int fd = script_open("violations.log", O_WRONLY | O_APPEND);

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (fd >= 0) {
        dprintf(fd, "%s\n", text);
        close(fd);
    }
    return error;
}
