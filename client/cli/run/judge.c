/* Audits the record: a few of its lines while the job runs, and all of it at the end. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/audit/audit.h"
#include "client/cli/print/print.h"
#include "client/cli/run/run.h"

/* A kernel that polls may well run in waves, and gets this long to show so by finishing. */
#define SETTLE_MS 500
#define MOST_EARLIER 1024 /* launches that new ones are held against; the last audit takes all */
#define MOST_OF_KERNEL 4  /* findings that are printed, since a job may have ever new grids */
#define MOST_TOLD 100000
#define DAEMON_TIMEOUT_MS 10000

struct told {
    uint64_t hash;
    unsigned count;
};

/* An audit, with the build that it borrows. */
struct judged {
    occd_build *build;
    struct occd_audit *audit; /* or NULL */
};

unsigned count_telling(struct watcher *watcher, uint64_t hash)
{
    if (!watcher->told.item_size || watcher->told.count > MOST_TOLD) {
        set_free(&watcher->told);
        watcher->told = SET_OF(struct told, count);
    }
    return ((struct told *)cli_allocated(set_add(&watcher->told, &(struct told){hash, 0})))
        ->count++;
}

static occd_client *with_timeout(occd_client *client)
{
    occd_set_timeout(cli_allocated(client), DAEMON_TIMEOUT_MS);
    return client;
}

/*
 * The name of the GPU if the service knows it, so that what probes have counted there counts.
 * Otherwise NULL: a private daemon would have to start the driver, which takes seconds.
 */
static const char *find_on_node(const struct watcher *watcher, struct process *process,
                                uint32_t gpu)
{
    struct watched_gpu *own = &process->gpus[gpu];

    if (!own->asked && own->identity[0]) {
        occd_client *service = with_timeout(occd_open(watcher->options->socket));
        struct occd_device *found = NULL;

        own->known = occd_find_device(service, own->identity, &found) == OCCD_OK;
        occd_free(found);
        occd_close(service);
    }
    own->asked = true;
    return own->known ? own->identity : NULL;
}

/* Without a device, each launch is judged on the catalog's row for its GPU. */
static struct judged audit(struct watcher *watcher, const char *text, size_t size,
                           const char *device)
{
    const struct run_options *given = watcher->options;
    struct occd_audit_options options = OCCD_AUDIT_OPTIONS_INIT;
    struct occd_query query = OCCD_QUERY_INIT;
    struct judged judged = {.build = occd_build_open(NULL)};
    struct occd_failure *failure = NULL;

    if (!watcher->client)
        watcher->client =
            with_timeout(given->socket ? occd_open(given->socket) : occd_open_or_start(NULL));
    query.device = device;
    options.query = &query;
    options.persistent = given->persistent.items;
    options.independent = given->independent.items;
    options.flags = OCCD_MARK_KEYS;
    if (occd_build_add_memory(judged.build, "the job", text, size, &failure) != OCCD_OK ||
        occd_audit(watcher->client, judged.build, &options, &judged.audit, &failure) != OCCD_OK) {
        if (!watcher->cannot_judge)
            cli_warn("the job runs on, and its launches are not judged: %s",
                     failure ? spelling_of(failure->message).text : "out of memory");
        watcher->cannot_judge = true;
    }
    occd_free(failure);
    return judged;
}

static void release(struct judged *judged)
{
    occd_audit_free(judged->audit);
    occd_build_close(judged->build);
}

/* `process` is NULL once the job has ended. The watcher's standard output is standard error. */
static void print_findings(struct watcher *watcher, const struct occd_audit *result,
                           enum occd_outcome mildest, const struct process *process)
{
    for (size_t i = 0; result && result->findings[i]; i++) {
        const struct occd_finding *finding = result->findings[i];
        const struct occd_kernel *kernel = finding->kernel;
        const int64_t launch[] = {finding->threads, finding->blocks};
        uint64_t hash = hash_text(HASH_START + finding->finding, finding->name);
        char title[256] = "";

        /* A finding without a kernel is about lost launches, which have a line of their own. */
        if (finding->finding > mildest || !kernel ||
            count_telling(watcher, hash_bytes(hash, launch, sizeof launch)) ||
            count_telling(watcher, hash) >= MOST_OF_KERNEL)
            continue;
        TEXT_ADD(title, "", "%.*s", (int)least_of((int64_t)kernel->brief_length, 160),
                 kernel->demangled + kernel->brief_start);
        if (process)
            TEXT_ADD(title, "", ", in process %d", process->pid);
        if (process && process->rank[0])
            TEXT_ADD(title, "", " (rank %s)", process->rank);
        fputs("occ: ", stdout);
        audit_print_finding(finding, title, false);
        fflush(stdout);
    }
}

/* A record of those launches that ran on one GPU, or NULL. `running` has not finished. */
static char *make_excerpt(struct watcher *watcher, const struct process *process,
                          const struct proto_buffer *rows, uint32_t gpu, uint32_t running)
{
    struct recorder *recorder = &watcher->recorder;
    FILE *stream = NULL;
    char *text = NULL;
    size_t size;

#define COPY(line) fwrite(recorder->text + (line).start, 1, (line).size, stream)
    recorder_save(recorder, watcher->options->record);
    watcher->excerpts++;
    ARRAY_EACH (uint32_t, row, *rows) {
        const struct watched_launch *launch = launch_in(process, *row);
        struct recorded_kernel *kernel = kernel_of(recorder, launch);

        if (launch->shape.gpu != gpu)
            continue;
        if (!stream) {
            stream = cli_allocated(open_memstream(&text, &size));
            COPY(recorder->header);
            COPY(process->gpus[gpu].line);
        }
        if (kernel->excerpt != watcher->excerpts)
            COPY(kernel->line);
        kernel->excerpt = watcher->excerpts;
        COPY(launch->line);
        record_outcome(stream, launch->id, 1,
                       *row != running && has_ended(process, *row, process->ended));
    }
    if (stream) {
        record_end(stream);
        fclose(stream);
    }
    return text;
}

static bool is_about(const struct watcher *watcher, const struct occd_finding *finding,
                     const struct watched_launch *launch)
{
    return finding->blocks == blocks_of(&launch->shape) &&
           finding->threads == threads_of(&launch->shape) &&
           hash_text(HASH_START, finding->name) == kernel_of(&watcher->recorder, launch)->symbol;
}

struct cause judge_launches(struct watcher *watcher, struct process *process,
                            const struct proto_buffer *rows, uint32_t running)
{
    struct cause cause = {CAUSE_UNKNOWN};

    for (uint32_t gpu = 0; gpu <= RUN_MOST_GPUS && !watcher->cannot_judge; gpu++) {
        bool counts =
            process->gpus[gpu].id && (!running || launch_in(process, running)->shape.gpu == gpu);
        SCOPED_FREE char *text = counts ? make_excerpt(watcher, process, rows, gpu, running) : NULL;

        if (!text)
            continue;
        SCOPED(release)
        struct judged judged =
            audit(watcher, text, strlen(text), find_on_node(watcher, process, gpu));
        print_findings(watcher, judged.audit, OCCD_SUSPECT, process);
        for (size_t i = 0; judged.audit && judged.audit->findings[i]; i++) {
            const struct occd_finding *finding = judged.audit->findings[i];
            const struct occd_kernel *kernel = finding->kernel;
            enum cause_kind kind = finding->finding == OCCD_TOO_LARGE ? CAUSE_ROOM
                                   : finding->finding == OCCD_SUSPECT ? CAUSE_MAYBE_ROOM
                                                                      : CAUSE_UNKNOWN;

            if (kind <= cause.kind || !kernel ||
                (running && !is_about(watcher, finding, launch_in(process, running))))
                continue;
            cause.kind = kind;
            snprintf(cause.text, sizeof cause.text, "the capacity for %.*s is %s",
                     (int)kernel->brief_length, kernel->demangled + kernel->brief_start,
                     spelling_of(finding->room).text);
        }
    }
    if (watcher->cannot_judge && cause.kind == CAUSE_UNKNOWN)
        cause.kind = CAUSE_UNJUDGED;
    return cause;
}

static bool may_hang(const struct watcher *watcher, const struct watched_launch *launch)
{
    const struct recorded_kernel *kernel = kernel_of(&watcher->recorder, launch);

    return kernel->waits || kernel->hangs || launch->shape.cooperative ||
           watcher->options->persistent.count;
}

/* When a process ends, all its launches are judged once more, on the GPU as the node knows it. */
void judge_new_launches(struct watcher *watcher, struct process *process)
{
    SCOPED_BUFFER rows = {0};
    size_t fresh = 0, earlier = 0;

    for (uint32_t row = launch_count(process); row > 0 && !watcher->cannot_judge; row--) {
        struct watched_launch *launch = launch_in(process, row);

        if (!launch->id || !may_hang(watcher, launch))
            continue;
        bool settles =
            !has_ended(process, row, false) && watcher->now - launch->seen_at < SETTLE_MS;
        if (!process->ended && (launch->judged ? earlier++ >= MOST_EARLIER : settles))
            continue;
        fresh += !launch->judged || (process->ended && process->gpus[launch->shape.gpu].known);
        launch->judged = true;
        cli_allocated(array_add(&rows, &row, sizeof row));
    }
    enum cause_kind kind = fresh ? judge_launches(watcher, process, &rows, 0).kind : CAUSE_UNKNOWN;
    if (process->ended && kind > watcher->worst)
        watcher->worst = kind;
}

enum cli_status judge_job(struct watcher *watcher)
{
    const struct recorder *recorder = &watcher->recorder;
    bool check = watcher->options->check;
    SCOPED(release) struct judged judged = {0};
    int64_t lost = 0, distinct = 0;
    char line[256] = "";

    for (int cause = 0; cause < LOSS_COUNT; cause++)
        lost += recorder->lost[cause];
    if (!recorder->launch_count) {
        cli_warn("saw no launch");
        return CLI_UNCERTAIN;
    }
    /* A daemon that has failed would hold up the job's end, which only --check is worth. */
    if (check || !watcher->cannot_judge)
        judged = audit(watcher, recorder->text, recorder->size, NULL);
    const struct occd_audit *result = judged.audit;
    print_findings(watcher, result, check ? OCCD_UNEXAMINED : OCCD_SUSPECT, NULL);
    for (int outcome = 0; result && outcome < OCCD_OUTCOME_SLOTS; outcome++)
        distinct += result->launches[outcome];
    const struct {
        int64_t count;
        const char *word;
    } parts[] = {{result ? result->launches[OCCD_TOO_LARGE] : 0, "too large"},
                 {result ? result->launches[OCCD_SUSPECT] : 0, "suspect"},
                 {result ? result->launches[OCCD_UNEXAMINED] : 0, "unexamined"},
                 {lost, "or more lost"}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].count)
            TEXT_ADD(line, "", "%s%" PRId64 " %s", line[0] ? ", " : ": ", parts[i].count,
                     parts[i].word);
    }
    enum cli_status status = result ? (enum cli_status)result->status : CLI_UNAVAILABLE;
    if (result && watcher->worst >= CAUSE_MAYBE_ROOM) {
        enum cli_status here = watcher->worst == CAUSE_ROOM ? CLI_FAILED : CLI_UNCERTAIN;

        if (cli_worse(status, here) != status)
            TEXT_ADD(line, "", "%sa finding holds only for this node's GPU",
                     line[0] ? ", and " : ": ");
        status = cli_worse(status, here);
    }
    cli_warn("saw %" PRId64 " launch%s, and judged %s%s", recorder->times,
             recorder->times == 1 ? "" : "es",
             result ? phrase_format("%" PRId64 " distinct", distinct).text : "none",
             line[0] || !result ? line : ": no finding");
    return status;
}
