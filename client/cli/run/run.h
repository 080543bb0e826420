/*
 * What the parts of `occ run` share. run.c starts the command and stands in for it. A second
 * process, the watcher, reads the job's notes (watcher.c), turns them into a record (recorder.c),
 * audits parts of that (judge.c) and reports what is stuck (stuck.c). If it dies, the job goes on.
 */
#ifndef CLI_RUN_RUN_H
#define CLI_RUN_RUN_H

#include <sys/types.h>

#include "client/cli/command.h"
#include "client/inspect/occd_inspect.h"
#include "client/run/notes.h"

#define RUN_LIBRARY "liboccd-run.so"

struct run_options {
    const char *record, *socket;
    bool check;
    int64_t stuck_ms;
    struct names persistent, independent;
};

/* The place of one line in the record's text. */
struct line {
    size_t start, size;
};

/* A kernel's line. Processes that ran the same code share it. */
struct recorded_kernel {
    uint64_t hash; /* of all that the line says */
    struct line line;
    uint64_t symbol;   /* its hash */
    char *name;        /* for people */
    bool waits, hangs; /* the second: it can hang whatever its grid */
    unsigned excerpt;  /* the last one that has it */
};

/* A row of a process's launches. */
struct watched_launch {
    uint32_t id; /* in the record, or 0 until it is there */
    uint32_t kernel;
    struct run_shape shape; /* with every row in range */
    struct line line;
    int64_t seen_at; /* 0 until its count has been above 0 */
    bool judged;
};

/* A counter of the job's that stands still while something is stuck. */
struct stall {
    uint64_t value, polls;
    int64_t since, polled_at;
    bool told;
};

struct watched_gpu {
    uint32_t id; /* in the record, or 0 until it is there */
    struct line line;
    char identity[RUN_IDENTITY_SIZE];
    bool asked, known; /* whether the service has a GPU of that identity */
};

struct process {
    pid_t pid;
    int file;
    const struct run_notes *notes; /* Nothing in them is trusted: the job may write anywhere. */
    bool ended;
    char rank[16];
    struct watched_gpu gpus[RUN_MOST_GPUS + 1];
    struct proto_buffer images;           /* of uint64_t hashes, from row 1 on */
    struct set kernels;                   /* recorder.c finds a row's line here */
    struct proto_buffer launches;         /* of struct watched_launch, from row 1 on */
    struct proto_buffer threads, streams; /* of struct stall, likewise */
};

/* The losses that only the watcher sees follow those of enum run_loss. */
enum {
    LOST_PROCESS = RUN_LOSS_COUNT,
    LOST_AFTER_END,
    LOSS_COUNT,
};

struct recorder {
    FILE *stream; /* in memory */
    char *text;
    size_t size, saved;
    struct line header;
    int file; /* in --record's folder, or -1 */
    bool failed;
    struct set images, kernels;
    uint32_t gpu_count, launch_count;
    int64_t times, lost[LOSS_COUNT];
};

/* What an audit says of the room of some launches. */
enum cause_kind {
    CAUSE_UNKNOWN,
    CAUSE_UNJUDGED,
    CAUSE_MAYBE_ROOM,
    CAUSE_ROOM,
};

struct watcher {
    const struct run_options *options;
    int64_t now;                   /* milliseconds */
    struct proto_buffer processes; /* of struct process * */
    struct recorder recorder;
    occd_client *client;
    bool cannot_judge;
    enum cause_kind worst; /* of the processes that have ended */
    struct set told;       /* counts how often each thing has been printed */
    unsigned excerpts;
};

/* watcher.c */

/* The watcher's exit status, in place of the audit's, when it has ended the command. */
#define RUN_ENDED_COMMAND 101

/* Serves the socket until `lifeline` is closed. Returns the exit status. */
int watch_job(const struct run_options *options, int listener, int lifeline, pid_t command);

/* recorder.c */

void recorder_open(struct recorder *recorder);
void recorder_take_images(struct recorder *recorder, struct process *process);

/* Gives the launch its id and line, or counts it as lost. */
void recorder_add_launch(struct recorder *recorder, struct process *process, uint32_t row);

/* Says once for each cause that launches were lost. */
void recorder_lose(struct recorder *recorder, int cause, int64_t count);

/* Adds how the process's launches ended, and releases its images. */
void recorder_end_process(struct recorder *recorder, struct process *process);
void recorder_end(struct recorder *recorder);

/* Brings `text` up to date, and the file too if there is a folder. */
void recorder_save(struct recorder *recorder, const char *folder);

void record_outcome(FILE *stream, uint32_t launch, int64_t times, bool finished);
void record_end(FILE *stream);

static inline struct watched_launch *launch_in(const struct process *process, uint32_t row)
{
    return &ARRAY_ITEMS(struct watched_launch, process->launches)[row - 1];
}

static inline uint32_t launch_count(const struct process *process)
{
    return (uint32_t)ARRAY_COUNT(struct watched_launch, process->launches);
}

static inline struct recorded_kernel *kernel_of(const struct recorder *recorder,
                                                const struct watched_launch *launch)
{
    return set_at(&recorder->kernels, launch->kernel);
}

static inline int64_t blocks_of(const struct run_shape *shape)
{
    return (int64_t)shape->grid[0] * shape->grid[1] * shape->grid[2];
}

static inline int64_t threads_of(const struct run_shape *shape)
{
    return (int64_t)shape->block[0] * shape->block[1] * shape->block[2];
}

/* Whether the launch is known to have ended: at least once, or every time. */
static inline bool has_ended(const struct process *process, uint32_t row, bool every_time)
{
    const struct run_launch *noted = &process->notes->launches[row];

    return !noted->refused &&
           (every_time ? noted->last : noted->first) <=
               process->notes->streams[launch_in(process, row)->shape.stream].ended;
}

/* A table's count, within its bounds. */
#define NOTED(process, counter, table)                                                             \
    bounded((process)->notes->counter, COUNT_OF((process)->notes->table) - 1)

static inline uint32_t bounded(uint32_t number, size_t most)
{
    return number < most ? number : (uint32_t)most;
}

/* judge.c */

/* Counts one more printing of the thing with this hash, and returns how many came before. */
unsigned count_telling(struct watcher *watcher, uint64_t hash);

/* Prints the findings about those of the process's launches that are due. */
void judge_new_launches(struct watcher *watcher, struct process *process);

struct cause {
    enum cause_kind kind;
    char text[1024];
};

/*
 * Prints the new findings about these rows of the process's launches, and returns the worst. If
 * `running` is not 0, it is the row that is stuck, and only a finding about it is returned.
 */
struct cause judge_launches(struct watcher *watcher, struct process *process,
                            const struct proto_buffer *rows, uint32_t running);

/* Audits the whole record, prints the last line, and returns the audit's status. */
enum cli_status judge_job(struct watcher *watcher);

/* stuck.c */

/* Reports what has newly been stuck for long enough. Returns whether room is a known cause. */
bool report_stuck(struct watcher *watcher);

#endif
