/* occd_open_or_start(): finds occd, starts it for one client, and sees it end. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/inspect/api/call.h"
#include "proto/base/system.h"

#define DEFAULT_DRIVER_SECONDS 20
#define LONGEST_DRIVER_SECONDS 3600
#define BEYOND_DRIVER_SECONDS 5
#define STOP_PATIENCE_US 5000000 /* the daemon itself waits 3 s for a blocked write */
#define KILL_PATIENCE_US 1000000
#define FIRST_PAUSE_US 100
#define LONGEST_PAUSE_US 20000
#define FIRST_OWN_FD (STDERR_FILENO + 1)

struct private_daemon {
    char *program, *inventory;      /* or NULL */
    const char *const *environment; /* or NULL */
    int driver_seconds;
    struct proto_error refusal; /* of the options, unless its code is PROTO_OK */
    pid_t pid, parent;
};

static bool is_program(const char *path)
{
    struct stat file;

    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

static bool has_daemon(char path[PATH_MAX], const char *folder, const char *below)
{
    return snprintf(path, PATH_MAX, "%s/%s/occd", folder, below) < PATH_MAX && is_program(path);
}

/* The loader made the folder absolute when it loaded us, so a later chdir() does no harm. */
static bool find_beside_library(char path[PATH_MAX])
{
    static const char within = 0;
    struct link_map *library;
    char folder[PATH_MAX];
    Dl_info unused;

    /* The program's own entry has no name: then we are linked statically. */
    if (!dladdr1(&within, &unused, (void **)&library, RTLD_DL_LINKMAP) || !library->l_name[0] ||
        dlinfo(library, RTLD_DI_ORIGIN, folder) < 0)
        return false;
    if (has_daemon(path, folder, OCCD_BIN_FROM_LIB))
        return true;
    /* A build tree has lib/, whatever the installation's folder is called. */
    return has_daemon(path, folder, "../bin");
}

/* The job may have closed a standard stream, and what it prints must not reach the daemon. */
static int make_sockets(int ends[2])
{
    int low[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, low) < 0)
        return errno;
    ends[0] = fcntl(low[0], F_DUPFD_CLOEXEC, FIRST_OWN_FD);
    ends[1] = ends[0] < 0 ? -1 : fcntl(low[1], F_DUPFD_CLOEXEC, FIRST_OWN_FD);
    int failure = ends[1] < 0 ? errno : 0;
    close(low[0]);
    close(low[1]);
    if (failure && ends[0] >= 0)
        close(ends[0]);
    return failure;
}

/* If the daemon held one of the job's pipes, that pipe's reader would never see its end. */
static int close_the_rest(posix_spawn_file_actions_t *actions)
{
#if __GLIBC_PREREQ(2, 34)
    return posix_spawn_file_actions_addclosefrom_np(actions, FIRST_OWN_FD);
#else
    DIR *descriptors = opendir("/proc/self/fd");
    int failure = 0;

    if (!descriptors)
        return errno == ENOENT ? 0 : errno;
    for (struct dirent *entry; !failure && (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= FIRST_OWN_FD && fcntl(fd, F_GETFD) == 0)
            failure = posix_spawn_file_actions_addclose(actions, fd);
    }
    closedir(descriptors);
    return failure;
#endif
}

/* The daemon gets a session of its own, so that Ctrl-C in a terminal or a notebook spares it. */
static void detach(posix_spawnattr_t *attributes)
{
    sigset_t signals;

    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

/* Returns 0 or an errno. posix_spawn() copies no memory, and runs none of the job's fork hooks. */
static int spawn(struct private_daemon *daemon, const char *program, int end)
{
    char timeout[32];
    char *arguments[] = {(char *)program,   "--stdio",
                         timeout,           daemon->inventory ? "--inventory" : NULL,
                         daemon->inventory, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    snprintf(timeout, sizeof timeout, "--worker-timeout=%d", daemon->driver_seconds);
    posix_spawnattr_init(&attributes);
    detach(&attributes);
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, end, STDIN_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, end, STDOUT_FILENO);
    if (!failure)
        failure = close_the_rest(&actions);
    if (!failure)
        failure = posix_spawnp(&daemon->pid, program, &actions, &attributes, arguments,
                               daemon->environment ? (char *const *)daemon->environment : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    daemon->parent = getpid();
    return failure;
}

static int start(void *context, int *fd, char *message, size_t size)
{
    struct private_daemon *daemon = context;
    const char *program = daemon->program;
    char found[PATH_MAX];
    int ends[2] = {-1, -1};

    if (daemon->refusal.code) {
        snprintf(message, size, "%s", daemon->refusal.message);
        return (int)daemon->refusal.code;
    }
    if (!program)
        program =
            find_beside_library(found) || (proto_beside_program(found, "occd") && is_program(found))
                ? found
                : "occd";
    /* A set-user-ID program's $PATH is its user's. */
    int failure = strchr(program, '/') || secure_getenv("PATH") ? make_sockets(ends) : ENOENT;
    if (!failure) {
        failure = spawn(daemon, program, ends[1]);
        close(ends[1]);
        if (failure)
            close(ends[0]);
    }
    if (failure) {
        errno = failure;
        snprintf(message, size, "no occd is running, and %s cannot be started: %m", program);
        return OCCD_ERROR_ABSENT;
    }
    *fd = ends[0];
    return OCCD_OK;
}

/* A daemon that the job has reaped itself has ended too, and its number may be another's. */
static bool ends_within(pid_t pid, long patience_us)
{
    for (long pause = FIRST_PAUSE_US; waitpid(pid, NULL, WNOHANG) == 0; patience_us -= pause) {
        if (patience_us <= 0)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = pause * 1000}, NULL);
        pause += pause < LONGEST_PAUSE_US ? pause / 4 : 0;
    }
    return true;
}

/* The daemon ends with its connection, once it has written the cache that the next one may want. */
static void see_it_end(void *context, int timed_out)
{
    struct private_daemon *daemon = context;

    if (daemon->parent == getpid() && !ends_within(daemon->pid, timed_out ? 0 : STOP_PATIENCE_US)) {
        kill(daemon->pid, SIGKILL);
        ends_within(daemon->pid, KILL_PATIENCE_US);
    }
}

static void release(void *context)
{
    struct private_daemon *daemon = context;

    free(daemon->program);
    free(daemon->inventory);
    free(daemon);
}

/* Bad options are reported by the client's first call. */
static struct private_daemon *read_options(const struct occd_daemon_options *given, bool *always)
{
    struct occd_daemon_options options = OCCD_DAEMON_OPTIONS_INIT;
    struct private_daemon *daemon = calloc(1, sizeof *daemon);

    if (!daemon)
        return NULL;
    inspect_widen(&options, given, INSPECT_SIZE_UP_TO(occd_daemon_options, always),
                  "OCCD_DAEMON_OPTIONS_INIT", &daemon->refusal);
    daemon->environment = options.environment;
    daemon->driver_seconds = DEFAULT_DRIVER_SECONDS;
    if (options.driver_seconds < 0 || options.driver_seconds > LONGEST_DRIVER_SECONDS)
        proto_fail(&daemon->refusal, PROTO_INVALID, "`driver_seconds` must be from 0 to %d",
                   LONGEST_DRIVER_SECONDS);
    else if (options.driver_seconds)
        daemon->driver_seconds = options.driver_seconds;
    *always = options.always || options.inventory || daemon->refusal.code;
    if ((options.program && !(daemon->program = strdup(options.program))) ||
        (options.inventory && !(daemon->inventory = strdup(options.inventory)))) {
        release(daemon);
        return NULL;
    }
    return daemon;
}

occd_client *occd_open_or_start(const struct occd_daemon_options *options)
{
    const char *named = secure_getenv("OCCD_SOCKET");
    bool always;
    struct private_daemon *daemon = read_options(options, &always);

    if (!daemon)
        return NULL;
    occd_client *client = always ? occd_attach(-1) : occd_open(NULL);
    occd_set_timeout(client, (daemon->driver_seconds + BEYOND_DRIVER_SECONDS) * 1000);
    if (client && (always || !named || !*named))
        occd_set_fallback(client, start, see_it_end, release, daemon);
    else
        release(daemon);
    return client;
}
