/* occ run: starts the command, passes signals on to it, and ends as it does. */
#include "client/cli/run/run.h"
#include "client/cli/session.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/options.h"

#define DEFAULT_STUCK_MS 30000
#define SIGNAL_SPREAD_NS 20000000 /* from one process of a group getting a signal to the next */
#define WITNESS_TIMEOUT_MS 1000

struct job {
    pid_t command, watcher; /* the second is 0 without one */
    int lifeline, witness;
    int watcher_status;
};

static void take_time(void *milliseconds, const char *text)
{
    if ((*(int64_t *)milliseconds = number_milliseconds("--stuck-after", text)) < 500)
        cli_die(CLI_BAD_INPUT, "--stuck-after must be at least 0.5s");
}

static void parse(struct session *session, struct run_options *options)
{
    const struct cli_option own[] = {
        {"record", "DIR", "keep a record of the launches in this folder", .text = &options->record},
        {"check", NULL, "exit as an audit would, and end a job that hangs",
         .flag = &options->check},
        {"stuck-after", "TIME", "report a launch that takes this long (default 30s)",
         .take = take_time, .context = &options->stuck_ms},
        {"persistent", "GLOB", "these kernels need their whole grid resident",
         .names = &options->persistent},
        {"independent", "GLOB", "these kernels need no residency", .names = &options->independent},
        {0},
    };
    size_t after_dashes = 0;

    for (char **at = session->operands; *at; at++)
        after_dashes += after_dashes || strcmp(*at, "--") == 0;
    /* Without the dashes, an option of the command could be taken for one of these. */
    size_t count = session_parse(session, own);
    options->socket = session->socket;
    if (count == 0 || count + 1 != after_dashes)
        cli_die(CLI_BAD_INPUT, "give the command after --, as in: occ run -- python train.py");
}

/* Starting */

static int warn_unwatched(const char *what)
{
    cli_warn("the job runs unwatched: %s: %s", what, strerror(errno));
    return -1;
}

static int find_library(char library[PATH_MAX])
{
    char path[PATH_MAX];

    if (!proto_beside_program(path, OCCD_LIBEXEC_FROM_BIN "/" RUN_LIBRARY))
        return warn_unwatched("/proc/self/exe");
    if (!realpath(path, library))
        return warn_unwatched(path);
    errno = EINVAL;
    return strpbrk(library, ":;") ? warn_unwatched("the loader cannot take a path with : or ;") : 0;
}

static int listen_for_notes(char *name, size_t size)
{
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;

    /* Containers that share a network have the same process ids. */
    snprintf(name, size, "occd-run-%d-%lld", getpid(),
             (long long)proto_nanoseconds(CLOCK_REALTIME));
    socklen_t length = run_address(&address, name);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, length) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return listener;
    warn_unwatched("no socket");
    close(listener);
    return -1;
}

static void prepend(const char *variable, const char *item)
{
    const char *old = getenv(variable);

    setenv(variable, old && *old ? cli_format("%s:%s", item, old) : item, 1);
}

static void set_environment(char *library, const char *name)
{
    /* LD_PRELOAD splits at spaces, and the search path does not. */
    bool spaced = strchr(library, ' ');

    prepend("LD_PRELOAD", spaced ? RUN_LIBRARY : library);
    *strrchr(library, '/') = '\0';
    if (spaced)
        prepend("LD_LIBRARY_PATH", library);
    setenv(RUN_VARIABLE, name, 1);
    /* ROCr otherwise skips its table's tools once a profiler such as Kineto has registered. */
    setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1", 0);
}

static _Noreturn void execute(char **command)
{
    execvp(command[0], command);
    cli_die(errno == ENOENT ? 127 : 126, "cannot run %s: %s", command[0], strerror(errno));
}

/*
 * A signal to the whole process group has reached the command already, and a second Ctrl-C means
 * more than the first. The watcher is in that group and blocks every signal, so it can tell.
 */
static void *bear_witness(void *channel)
{
    int file = (int)(intptr_t)channel;
    siginfo_t asked, own;

    while (read(file, &asked, sizeof asked) == sizeof asked) {
        sigset_t one;

        sigemptyset(&one);
        sigaddset(&one, asked.si_signo);
        bool too = sigtimedwait(&one, &own, &(struct timespec){.tv_nsec = SIGNAL_SPREAD_NS}) > 0 &&
                   own.si_pid == asked.si_pid;
        send(file, &too, sizeof too, MSG_NOSIGNAL);
    }
    return NULL;
}

static void start_watcher(struct job *job, const struct run_options *options, int listener)
{
    int lifeline[2], witness[2];
    pthread_t thread;

    if (pipe2(lifeline, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, witness) < 0 ||
        (job->watcher = fork()) < 0) {
        job->watcher = 0;
        warn_unwatched("no second process");
        return;
    }
    close(lifeline[!job->watcher]);
    close(witness[!job->watcher]);
    if (job->watcher) {
        job->lifeline = lifeline[1];
        job->witness = witness[1];
        return;
    }
    /* `pkill occ` must not look like a signal to the group. */
    prctl(PR_SET_NAME, "run-watcher");
    if (pthread_create(&thread, NULL, bear_witness, (void *)(intptr_t)witness[0]) != 0)
        close(witness[0]);
    _exit(watch_job(options, listener, lifeline[0], job->command));
}

/* Whoever reads the command's output, or writes its input, must see when it closes them. */
static void let_go_of_pipes(void)
{
    int nothing = open("/dev/null", O_RDWR);

    if (nothing < 0)
        return;
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    if (nothing > STDERR_FILENO)
        close(nothing);
}

/* Standing in for the command */

static bool has_reached_command(const struct job *job, const siginfo_t *signal)
{
    bool too = signal->si_code == SI_KERNEL && signal->si_signo != SIGHUP, late;

    while (job->watcher && recv(job->witness, &late, sizeof late, MSG_DONTWAIT) > 0)
        ;
    if (job->watcher && send(job->witness, signal, sizeof *signal, MSG_NOSIGNAL) > 0 &&
        poll(&(struct pollfd){job->witness, POLLIN, 0}, 1, WITNESS_TIMEOUT_MS) > 0)
        recv(job->witness, &too, sizeof too, 0);
    return too && getpgid(job->command) == getpgrp();
}

static void take_by_default(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static void reap_watcher(struct job *job)
{
    int status;

    if (!job->watcher || waitpid(job->watcher, &status, WNOHANG) <= 0)
        return;
    job->watcher = 0;
    if (WIFEXITED(status))
        job->watcher_status = WEXITSTATUS(status);
    else
        cli_warn("the job runs on unwatched: its watcher died (%s)", strsignal(WTERMSIG(status)));
}

/* Returns the command's status, as waitpid() gives it. */
static int follow_command(struct job *job, const sigset_t *all)
{
    for (;;) {
        siginfo_t signal;
        int status;

        if (sigwaitinfo(all, &signal) < 0)
            continue;
        if (signal.si_signo != SIGCHLD) {
            if (signal.si_pid != getpid() && !has_reached_command(job, &signal))
                kill(job->command, signal.si_signo);
            continue;
        }
        reap_watcher(job);
        if (waitpid(job->command, &status, WNOHANG | WUNTRACED) <= 0)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        /* A shell must see its job stop. Whoever sent SIGSTOP continues only the command. */
        if (WSTOPSIG(status) != SIGSTOP)
            take_by_default(WSTOPSIG(status));
    }
}

/* The watcher completes the record by itself if a signal ends this wait. */
static void await_watcher(struct job *job, const sigset_t *all)
{
    int number = 0;

    if (job->watcher)
        close(job->lifeline);
    while (reap_watcher(job), job->watcher && number != SIGINT && number != SIGTERM &&
                                  number != SIGHUP && number != SIGQUIT)
        number = sigwaitinfo(all, NULL);
}

static enum cli_status run(struct session *session)
{
    struct run_options options = {.stuck_ms = DEFAULT_STUCK_MS};
    struct job job = {.watcher_status = CLI_UNAVAILABLE};
    char library[PATH_MAX], name[80];
    struct sigaction children;
    sigset_t all, inherited;

    parse(session, &options);
    int listener = find_library(library) == 0 ? listen_for_notes(name, sizeof name) : -1;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &inherited);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &children);
    if ((job.command = fork()) <= 0) {
        if (job.command < 0)
            warn_unwatched("no second process");
        else if (listener >= 0)
            set_environment(library, name);
        sigaction(SIGCHLD, &children, NULL);
        sigprocmask(SIG_SETMASK, &inherited, NULL);
        execute(session->operands);
    }
    /* The socket has one of the standard numbers if occ was started with that one closed. */
    if (listener >= 0 && listener <= STDERR_FILENO)
        listener = fcntl(listener, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    let_go_of_pipes();
    if (listener >= 0) {
        start_watcher(&job, &options, listener);
        close(listener);
    }
    int status = follow_command(&job, &all);
    await_watcher(&job, &all);
    if (job.watcher_status == RUN_ENDED_COMMAND)
        return CLI_FAILED;
    if (WIFSIGNALED(status)) {
        /* A core of this process would replace the command's. */
        prctl(PR_SET_DUMPABLE, 0);
        take_by_default(WTERMSIG(status));
        return 128 + WTERMSIG(status);
    }
    return options.check && WEXITSTATUS(status) == 0 ? job.watcher_status : WEXITSTATUS(status);
}

const struct cli_command cli_run = {
    "run",
    "-- COMMAND...",
    "watch a job, and name the launch that hangs",
    "Runs the command and its children unchanged, and tells on standard error when\n"
    "one of their launches cannot be resident, or is stuck. The exit status is the\n"
    "command's. With --check, a command that succeeded gets that of occ audit.\n",
    "  occ run -- torchrun --nproc-per-node 8 train.py\n"
    "  occ run --record job -- python serve.py\n"
    "  occ run --check --stuck-after 10s -- pytest\n",
    .lacks_json = true,
    .run = run,
};
