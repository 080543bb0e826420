/* Notices from the job's counters that a launch is stuck, and says which, and why. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/run/run.h"

#define MOST_NAMED 4       /* launches in one line */
#define MOST_PROCESSES 8   /* likewise */
#define TOGETHER_MS 1000   /* Ranks that got stuck within this time share a line. */
#define POLL_PAUSE_MS 5000 /* A host that has not asked for longer is not waiting. */

/* Something that has stood still. */
struct standstill {
    struct process *process;
    struct stall *stall;
    uint32_t queue; /* AMD's; 0 for a wait of the host on NVIDIA */
};

/* The line about some processes whose launches are stuck alike. */
struct report {
    char what[1024];
    struct cause cause;
    char who[MOST_PROCESSES * 64];
    size_t count;
};

static bool is_amd(const struct process *process, uint32_t gpu)
{
    return strncmp(process->notes->gpus[gpu].arch, "gfx", 3) == 0;
}

static bool is_stopped(pid_t pid)
{
    char path[64], text[512] = "";

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    SCOPED_FILE *file = fopen(path, "re");
    const char *end = file && fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    return end && (end[2] == 'T' || end[2] == 't');
}

/* Finding what stands still */

static struct stall *follow(struct proto_buffer *stalls, uint32_t row, uint64_t value, bool waiting,
                            int64_t now)
{
    struct stall *stall = &ARRAY_ITEMS(struct stall, *stalls)[row - 1];

    if (!waiting || value != stall->value || !stall->since)
        *stall = (struct stall){value, stall->polls, now, stall->polled_at, false};
    return stall;
}

static void grow(struct proto_buffer *stalls, uint32_t count)
{
    while (ARRAY_COUNT(struct stall, *stalls) < count)
        cli_allocated(array_add(stalls, &(struct stall){0}, sizeof(struct stall)));
}

static void consider(struct proto_buffer *standstills, struct standstill standstill, int64_t since)
{
    if (!standstill.stall->told && standstill.stall->since <= since)
        cli_allocated(array_add(standstills, &standstill, sizeof standstill));
}

static void find_standstills(struct process *process, int64_t now, int64_t since,
                             struct proto_buffer *standstills)
{
    uint32_t threads = NOTED(process, thread_count, threads);
    uint32_t streams = NOTED(process, stream_count, streams);

    grow(&process->threads, threads);
    grow(&process->streams, streams);
    for (uint32_t row = 1; row <= threads; row++) {
        uint64_t calls = process->notes->threads[row].calls;

        consider(
            standstills,
            (struct standstill){process, follow(&process->threads, row, calls, calls & 1, now), 0},
            since);
    }
    for (uint32_t row = 1; row <= streams; row++) {
        const struct run_stream *stream = &process->notes->streams[row];
        struct stall *stall = &ARRAY_ITEMS(struct stall, process->streams)[row - 1];
        uint64_t begun = stream->begun, ended = stream->ended;
        bool queue = !stream->returned && is_amd(process, 1);

        if (stall->polls != stream->polls)
            stall->polled_at = now;
        stall->polls = stream->polls;
        /* A stream of NVIDIA's that still takes work may be moving unseen. */
        follow(&process->streams, row, queue ? ended : begun + ended,
               ended < begun && (queue || (stall->polls && now - stall->polled_at < POLL_PAUSE_MS)),
               now);
        if (queue || stall->polled_at > stall->since + (now - stall->since) / 2)
            consider(standstills, (struct standstill){process, stall, queue ? row : 0}, since);
    }
}

/* Describing it */

static void name_launch(const struct watcher *watcher, const struct watched_launch *launch,
                        struct report *report)
{
    int64_t blocks = blocks_of(&launch->shape);

    TEXT_ADD(report->what, "", "%s (%" PRId64 " block%s of %" PRId64 " threads)",
             kernel_of(&watcher->recorder, launch)->name, blocks, blocks == 1 ? "" : "s",
             threads_of(&launch->shape));
}

/* The launches that are not known to have ended, those that wait first. */
static struct proto_buffer find_pending(const struct watcher *watcher,
                                        const struct process *process)
{
    struct proto_buffer rows = {0};

    for (int waits = 1; waits >= 0; waits--) {
        for (uint32_t row = 1; row <= launch_count(process); row++) {
            const struct watched_launch *launch = launch_in(process, row);

            if (launch->id && !process->notes->launches[row].refused &&
                !has_ended(process, row, true) &&
                (kernel_of(&watcher->recorder, launch)->waits || launch->shape.cooperative) ==
                    waits)
                cli_allocated(array_add(&rows, &row, sizeof row));
        }
    }
    return rows;
}

static uint32_t running_in(const struct process *process, uint32_t queue)
{
    uint32_t row = process->notes->streams[queue].running;

    return row && row <= launch_count(process) && launch_in(process, row)->id ? row : 0;
}

/* A GPU takes a launch off its queue once every block has started, and then a barrier waits. */
static uint32_t last_started_in(const struct process *process, uint32_t queue)
{
    uint32_t last = 0;

    for (uint32_t other = 1; other <= NOTED(process, stream_count, streams); other++) {
        if (running_in(process, other))
            return 0;
    }
    for (uint32_t row = 1; row <= launch_count(process); row++) {
        if (launch_in(process, row)->id && launch_in(process, row)->shape.stream == queue &&
            has_ended(process, row, true) &&
            (!last || process->notes->launches[row].last > process->notes->launches[last].last))
            last = row;
    }
    return last;
}

/* Returns the row of the launch that it names first, or 0 if there is none to name. */
static uint32_t describe(struct watcher *watcher, const struct standstill *standstill,
                         struct report *report)
{
    struct process *process = standstill->process;
    SCOPED_BUFFER pending = find_pending(watcher, process);
    size_t count = ARRAY_COUNT(uint32_t, pending);
    double seconds = (double)watcher->options->stuck_ms / 1000;
    uint32_t row = 0;

    if (standstill->queue && (row = running_in(process, standstill->queue))) {
        name_launch(watcher, launch_in(process, row), report);
        TEXT_ADD(report->what, "", " has not ended after %g s", seconds);
        report->cause = judge_launches(watcher, process, &pending, row);
    } else if (standstill->queue && (row = last_started_in(process, standstill->queue))) {
        TEXT_ADD(report->what, "", "a queue has waited %g s behind ", seconds);
        name_launch(watcher, launch_in(process, row), report);
    } else if (!standstill->queue && count) {
        TEXT_ADD(report->what, "", "the host has waited %g s for ", seconds);
        TEXT_ADD(report->what, "", "%s", count > 1 ? "one of " : "");
        for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
            TEXT_ADD(report->what, "", "%s", i ? ", " : "");
            name_launch(watcher, launch_in(process, ARRAY_ITEMS(uint32_t, pending)[i]), report);
        }
        if (count > MOST_NAMED)
            TEXT_ADD(report->what, "", " and %zu more", count - MOST_NAMED);
        row = *ARRAY_ITEMS(uint32_t, pending);
        report->cause = judge_launches(watcher, process, &pending, 0);
    }
    return row;
}

static void add_process(struct report *report, const struct process *process, uint32_t row)
{
    if (report->count++ >= MOST_PROCESSES)
        return;
    TEXT_ADD(report->who, ", ", "process %d (", process->pid);
    if (process->rank[0])
        TEXT_ADD(report->who, "", "rank %s, ", process->rank);
    TEXT_ADD(report->who, "", "GPU %u)",
             process->notes->gpus[launch_in(process, row)->shape.gpu].ordinal);
}

static void print_report(struct report *report)
{
    static const char *const verdicts[] = {
        [CAUSE_UNKNOWN] = "room is not the known cause",
        [CAUSE_UNJUDGED] = "its room could not be judged",
        [CAUSE_MAYBE_ROOM] = "room may be the cause: ",
        [CAUSE_ROOM] = "the cause is room: ",
    };

    if (report->count > MOST_PROCESSES)
        TEXT_ADD(report->who, "", " and %zu more", report->count - MOST_PROCESSES);
    cli_warn("stuck: %s: %s; %s%s", report->who, report->what, verdicts[report->cause.kind],
             report->cause.text);
}

static bool report_standstills(struct watcher *watcher, const struct proto_buffer *standstills)
{
    SCOPED_BUFFER reports = {0};
    bool hopeless = false;

    ARRAY_EACH (struct standstill, standstill, *standstills) {
        struct report own = {0}, *shared = NULL;

        /* A job that was stopped, as by Ctrl-Z, starts its wait anew. */
        if (is_stopped(standstill->process->pid)) {
            standstill->stall->since = watcher->now;
            continue;
        }
        standstill->stall->told = true;
        uint32_t row = describe(watcher, standstill, &own);
        hopeless |= own.cause.kind == CAUSE_ROOM;
        /* A long kernel is named once, however often it runs. */
        if (!row || count_telling(watcher, hash_text((uint64_t)standstill->process->pid, own.what)))
            continue;
        ARRAY_EACH (struct report, report, reports) {
            if (strcmp(report->what, own.what) == 0 &&
                strcmp(report->cause.text, own.cause.text) == 0)
                shared = report;
        }
        add_process(shared ? shared : cli_allocated(array_add(&reports, &own, sizeof own)),
                    standstill->process, row);
    }
    ARRAY_EACH (struct report, report, reports)
        print_report(report);
    return hopeless;
}

bool report_stuck(struct watcher *watcher)
{
    int64_t patience = watcher->options->stuck_ms, due = watcher->now - patience;
    SCOPED_BUFFER standstills = {0};
    bool is_due = false;

    ARRAY_EACH (struct process *, process, watcher->processes)
        find_standstills(*process, watcher->now, due, &standstills);
    /* The first to be due waits a moment for the other ranks. */
    ARRAY_EACH (struct standstill, standstill, standstills)
        is_due |= standstill->stall->since <=
                  due - (watcher->processes.length > sizeof(void *) ? TOGETHER_MS : 0);
    return is_due && report_standstills(watcher, &standstills);
}
