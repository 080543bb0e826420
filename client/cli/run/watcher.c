/* The watcher's loop: it takes in the job's processes, and reads their notes until they end. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/run/run.h"
#include "client/lib/connection.h"

#define TICK_MS 50
#define SEARCH_EVERY_MS 1000
#define STRAGGLER_MS 500 /* for processes that end just after the command */
#define KILL_AFTER_MS 5000
#define DEEPEST_CHILD 64

/* Processes */

/* The descriptor that a process sends right after it has connected, or -1. */
static int receive_file(int channel)
{
    union run_control control;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int file = -1;

    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 5},
               sizeof(struct timeval));
    if (recvmsg(channel, &message, MSG_CMSG_CLOEXEC) == 1 && CMSG_FIRSTHDR(&message) &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&file, CMSG_DATA(&control.header), sizeof file);
    return file;
}

/* A private mapping that is never written shows the job's writes, and does not hinder a seal. */
static const struct run_notes *map_notes(int file)
{
    struct stat about;

    if (file < 0 || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) < 0 || fstat(file, &about) < 0 ||
        about.st_size != RUN_FILE_SIZE)
        return NULL;
    struct run_notes *notes = mmap(NULL, sizeof *notes, PROT_READ, MAP_PRIVATE, file, 0);
    if (notes == MAP_FAILED)
        return NULL;
    if (strncmp(notes->version, OCCD_BUILD_VERSION, sizeof notes->version) == 0)
        return notes;
    munmap(notes, sizeof *notes);
    return NULL;
}

static void take_process(struct watcher *watcher, int channel)
{
    struct ucred peer;
    bool own =
        getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        peer.uid == geteuid();
    int file = own ? receive_file(channel) : -1;
    const struct run_notes *notes = map_notes(file);

    close(channel);
    if (!notes) {
        if (file >= 0)
            close(file);
        recorder_lose(&watcher->recorder, LOST_PROCESS, 1);
        return;
    }
    struct process *process = cli_allocated(calloc(1, sizeof *process));
    process->pid = peer.pid;
    process->file = file;
    process->notes = notes;
    proto_clean_text(process->rank, sizeof process->rank, notes->rank,
                     strnlen(notes->rank, sizeof notes->rank));
    cli_allocated(array_add(&watcher->processes, (const void *)&process, sizeof(void *)));
}

/* The seal is refused while the process has its mapping, so this also notices exec and zombies. */
static bool is_over(const struct process *process)
{
    return fcntl(process->file, F_ADD_SEALS, F_SEAL_WRITE) == 0;
}

static void read_notes(struct watcher *watcher, struct process *process)
{
    uint32_t count = NOTED(process, launch_count, launches);

    recorder_take_images(&watcher->recorder, process);
    while (launch_count(process) < count)
        cli_allocated(array_add(&process->launches, &(struct watched_launch){0},
                                sizeof(struct watched_launch)));
    for (uint32_t row = 1; row <= count; row++) {
        struct watched_launch *launch = launch_in(process, row);

        if (launch->id || launch->judged)
            continue;
        /* A call that is about to fail is counted for a moment, so a launch must last a tick. */
        if (process->notes->launches[row].count <= 0)
            launch->seen_at = 0;
        else if (launch->seen_at || process->ended)
            recorder_add_launch(&watcher->recorder, process, row);
        else
            launch->seen_at = watcher->now;
    }
    for (int cause = 0; cause < RUN_LOSS_COUNT; cause++) {
        if ((int64_t)process->notes->lost[cause] > 0)
            recorder_lose(&watcher->recorder, cause, 0);
    }
}

static void end_process(struct watcher *watcher, struct process *process)
{
    recorder_end_process(&watcher->recorder, process);
    munmap((void *)process->notes, sizeof *process->notes);
    close(process->file);
    proto_buffer_free(&process->launches);
    proto_buffer_free(&process->threads);
    proto_buffer_free(&process->streams);
    free(process);
}

/* `last` gives up on the processes that still run. */
static void look(struct watcher *watcher, int listener, bool last)
{
    struct process **processes;
    size_t kept = 0;

    watcher->now = MILLISECONDS_NOW();
    for (int channel; (channel = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        take_process(watcher, channel);
    ARRAY_EACH (struct process *, process, watcher->processes) {
        (*process)->ended = is_over(*process);
        if (last && !(*process)->ended)
            recorder_lose(&watcher->recorder, LOST_AFTER_END, 1);
        (*process)->ended |= last;
        read_notes(watcher, *process);
    }
    /* The record is saved first, since the daemon may be slow to answer. */
    recorder_save(&watcher->recorder, watcher->options->record);
    processes = ARRAY_ITEMS(struct process *, watcher->processes);
    ARRAY_EACH (struct process *, process, watcher->processes) {
        judge_new_launches(watcher, *process);
        if ((*process)->ended)
            end_process(watcher, *process);
        else
            processes[kept++] = *process;
    }
    proto_buffer_truncate(&watcher->processes, kept * sizeof(void *));
}

/* Processes that have dropped the library */

static FILE *open_in_proc(pid_t pid, const char *name)
{
    char path[320];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

static bool mentions(pid_t pid, const char *name, int separator, const char *text)
{
    FILE *file = open_in_proc(pid, name);
    char *item = NULL;
    size_t size = 0;
    bool found = false;

    while (file && !found && getdelim(&item, &size, separator, file) > 0)
        found = strstr(item, text);
    proto_close_file(&file);
    free(item);
    return found;
}

static bool is_watched(const struct watcher *watcher, pid_t pid)
{
    ARRAY_EACH (struct process *, process, watcher->processes) {
        if ((*process)->pid == pid)
            return true;
    }
    return false;
}

/* The environment is only a cheap first test, since a process may overwrite it with its title. */
static bool has_escaped(pid_t pid)
{
    bool has_variable = mentions(pid, "environ", '\0', RUN_VARIABLE "=");
    bool preloads = mentions(pid, "environ", '\0', RUN_LIBRARY);

    if ((has_variable && preloads) || mentions(pid, "comm", '\n', "occd-worker"))
        return false;
    return (mentions(pid, "maps", '\n', "/libcuda.so") ||
            mentions(pid, "maps", '\n', "/libhsa-runtime64.so")) &&
           (preloads || !mentions(pid, "maps", '\n', RUN_LIBRARY));
}

static bool find_escaped(const struct watcher *watcher, pid_t pid, int depth)
{
    char name[300], *word = NULL;
    size_t size = 0;
    bool found = !is_watched(watcher, pid) && has_escaped(pid);

    snprintf(name, sizeof name, "/proc/%d/task", pid);
    DIR *threads = depth < DEEPEST_CHILD ? opendir(name) : NULL;
    for (struct dirent *thread; threads && !found && (thread = readdir(threads));) {
        snprintf(name, sizeof name, "task/%s/children", thread->d_name);
        SCOPED_FILE *children = thread->d_name[0] == '.' ? NULL : open_in_proc(pid, name);

        while (children && !found && getdelim(&word, &size, ' ', children) > 0)
            found = find_escaped(watcher, (pid_t)strtol(word, NULL, 10), depth + 1);
    }
    if (threads)
        closedir(threads);
    free(word);
    return found;
}

/* The loop */

static void signal_job(const struct watcher *watcher, pid_t command, int number)
{
    if (command > 0 && !is_watched(watcher, command))
        kill(command, number);
    ARRAY_EACH (struct process *, process, watcher->processes) {
        if ((*process)->pid > 0 && !is_over(*process))
            kill((*process)->pid, number);
    }
}

static bool is_closed(int lifeline, int wait_ms)
{
    return poll(&(struct pollfd){lifeline, POLLIN, 0}, 1, wait_ms) > 0;
}

int watch_job(const struct run_options *options, int listener, int lifeline, pid_t command)
{
    struct watcher watcher = {.options = options};
    int64_t search_at = MILLISECONDS_NOW() + SEARCH_EVERY_MS / 4, kill_at = 0;
    struct rlimit files;

    /* Each of the job's processes that uses a GPU takes a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Findings are printed as `occ audit` prints them, and each in one write. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    recorder_open(&watcher.recorder);
    while (!is_closed(lifeline, TICK_MS)) {
        look(&watcher, listener, false);
        if (report_stuck(&watcher) && options->check && !kill_at) {
            cli_warn("ending the command, as --check asks");
            signal_job(&watcher, is_closed(lifeline, 0) ? 0 : command, SIGTERM);
            kill_at = MILLISECONDS_NOW() + KILL_AFTER_MS;
        }
        if (kill_at && watcher.now > kill_at && !is_closed(lifeline, 0))
            signal_job(&watcher, command, SIGKILL);
        if (watcher.now >= search_at && !watcher.recorder.lost[LOST_PROCESS]) {
            if (find_escaped(&watcher, command, 0))
                recorder_lose(&watcher.recorder, LOST_PROCESS, 1);
            search_at = MILLISECONDS_NOW() + SEARCH_EVERY_MS;
        }
    }
    if (kill_at)
        signal_job(&watcher, 0, SIGKILL);
    int64_t last_at = MILLISECONDS_NOW() + STRAGGLER_MS;
    while (look(&watcher, listener, MILLISECONDS_NOW() >= last_at), watcher.processes.length)
        usleep(10000);
    close(listener);
    recorder_end(&watcher.recorder);
    recorder_save(&watcher.recorder, options->record);
    enum cli_status status = judge_job(&watcher);
    occd_close(watcher.client);
    if (kill_at)
        return RUN_ENDED_COMMAND;
    return (int)(watcher.recorder.failed ? cli_worse(status, CLI_UNAVAILABLE) : status);
}
