/* Runs occ with the caller's rights, and collects what it prints. */
#include "client/cluster/slurm/plugin/plugin.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define STREAMS 3

static char nothing[1];

/* A file in memory. Unlike a pipe it cannot fill up, so nobody has to read while occ runs. */
static FILE *open_stream(void)
{
    int fd = memfd_create("occ", MFD_CLOEXEC);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r+");

    if (fd >= 0 && !stream)
        close(fd);
    return stream;
}

static char *read_all(FILE *stream)
{
    char *text = NULL;
    size_t room = 0;

    if (stream && fseek(stream, 0, SEEK_SET) == 0 && getdelim(&text, &room, '\0', stream) > 0)
        return text;
    free(text);
    return nothing;
}

/* A job's LD_PRELOAD and LD_LIBRARY_PATH are for its own programs. */
static char **without_loader_settings(char *const *environment)
{
    size_t count = 0, kept = 0;

    while (environment && environment[count])
        count++;
    char **copy = (char **)calloc(count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++) {
        if (strncmp(environment[i], "LD_", 3) != 0)
            copy[kept++] = environment[i];
    }
    return copy;
}

/* Returns an errno value. */
static int spawn_and_wait(const char *const *arguments, char *const *environment,
                          FILE *const *streams, int *status)
{
    struct sigaction collect = {.sa_handler = SIG_DFL}, before;
    char **cleaned = without_loader_settings(environment);
    posix_spawn_file_actions_t actions;
    pid_t pid;

    if (!cleaned)
        return ENOMEM;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < STREAMS; i++)
        posix_spawn_file_actions_adddup2(&actions, fileno(streams[i]), i);
    /* Where SIGCHLD is ignored, the status would be lost. */
    sigaction(SIGCHLD, &collect, &before);
    int failure =
        posix_spawn(&pid, arguments[0], &actions, NULL, (char *const *)arguments, cleaned);
    while (!failure && waitpid(pid, status, 0) < 0)
        failure = errno == EINTR ? 0 : errno;
    sigaction(SIGCHLD, &before, NULL);
    posix_spawn_file_actions_destroy(&actions);
    free((void *)cleaned);
    return failure;
}

void run_occ(struct run *run, const char *const *arguments, char *const *environment,
             void (*write_input)(FILE *stream))
{
    FILE *streams[STREAMS] = {open_stream(), open_stream(), open_stream()};
    int failure = EMFILE, status = 0;

    if (streams[0] && streams[1] && streams[2]) {
        if (write_input)
            write_input(streams[0]);
        failure = fseek(streams[0], 0, SEEK_SET) < 0
                      ? errno
                      : spawn_and_wait(arguments, environment, streams, &status);
    }
    *run = (struct run){RUN_UNAVAILABLE, read_all(streams[1]), nothing};
    if (!failure && WIFEXITED(status)) {
        run->status = WEXITSTATUS(status) < RUN_UNAVAILABLE ? WEXITSTATUS(status) : RUN_UNAVAILABLE;
        run->errors = read_all(streams[2]);
    } else if (asprintf(&run->errors, "%s: %s", arguments[0],
                        failure ? strerror(failure) : strsignal(WTERMSIG(status))) < 0) {
        run->errors = nothing;
    }
    for (int i = 0; i < STREAMS; i++) {
        if (streams[i])
            fclose(streams[i]);
    }
}

void run_free(struct run *run)
{
    if (run->output != nothing)
        free(run->output);
    if (run->errors != nothing)
        free(run->errors);
}
