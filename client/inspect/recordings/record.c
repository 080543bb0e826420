/*
 * Reads the record that `occ run` keeps, which docs/hangs.md describes. Its launches carry all that
 * their kernels' code showed, so they need no build.
 */
#include "client/inspect/formats.h"
#include "client/inspect/input/json.h"
#include "client/inspect/recordings/recording.h"

#define HEADER_KEY "occd_record"
#define VERSION 1

/* What a line has defined: a GPU's vendor, a kernel's part of a launch, or a whole launch. */
struct defined {
    int64_t id;
    struct inspect_execution execution;
};

/* One run. Records that were joined into one file have a header each. */
struct run {
    struct inspect_recording recording;
    struct set gpus, kernels, launches;
    bool begun, ended;
};

bool inspect_is_record(const char *head)
{
    const char *key = strstr(head, "\"" HEADER_KEY "\"");

    return key && !memchr(head, '}', (size_t)(key - head));
}

static void fail(struct run *run, const char *key)
{
    INSPECT_FAIL(run->recording.reader, "damaged: \"%s\" is missing or wrong", key);
}

static int64_t read_count(struct run *run, const json_t *line, const char *key)
{
    return inspect_json_count(line, key, &run->recording.reader->error);
}

/* A count of launches, which weeks of a job can take past 32 bits. */
static int64_t read_times(const json_t *line, const char *key)
{
    json_int_t times = json_integer_value(json_object_get(line, key));

    return least_of(times, (int64_t)1 << 40);
}

/* A flag of another type is refused, since taking it for false could turn a hang into a fit. */
static int read_flag(struct run *run, const json_t *line, const char *key, int bit)
{
    const json_t *value = json_object_get(line, key);

    if (value && !json_is_boolean(value))
        fail(run, key);
    return json_is_true(value) ? bit : 0;
}

static void define(struct run *run, struct set *set, const json_t *line,
                   const struct inspect_execution *execution)
{
    struct defined defined = {read_count(run, line, "id"), *execution};

    if (!proto_given(defined.id) || set_find(set, &defined.id))
        fail(run, "id");
    inspect_keep(&run->recording, set, &defined);
}

/* NULL with the error set. */
static struct defined *refer(struct run *run, const struct set *set, const json_t *line,
                             const char *key)
{
    struct defined *defined = set_find(set, &(int64_t){read_count(run, line, key)});

    if (!defined)
        fail(run, key);
    return defined;
}

static void read_gpu(struct run *run, const json_t *line)
{
    const char *arch = inspect_json_text(line, "arch");
    struct inspect_execution execution = inspect_blank_execution(proto_target_vendor(arch));

    if (!execution.shape.vendor)
        fail(run, "arch");
    execution.device = (int64_t)run->gpus.count;
    int64_t sms = read_count(run, line, "sms");
    define(run, &run->gpus, line, &execution);
    inspect_record_gpu(&run->recording, execution.device,
                       inspect_string(inspect_json_text(line, "name")), arch, sms);
}

static void read_code(struct run *run, const json_t *line, struct inspect_shape *shape)
{
    const json_t *counts = json_object_get(line, "setmaxnreg");

    shape->waits = inspect_json_waits(line);
    shape->waits_for = inspect_json_waits_for(line);
    if (counts && !json_is_array(counts))
        fail(run, "setmaxnreg");
    for (size_t i = 0; i < json_array_size(counts); i++) {
        json_int_t count = json_integer_value(json_array_get(counts, i));

        if (count <= 0 || count > INSPECT_SETMAXNREG_UNITS * INSPECT_SETMAXNREG_UNIT ||
            count % INSPECT_SETMAXNREG_UNIT)
            fail(run, "setmaxnreg");
        else
            shape->setmaxnreg |= (int64_t)1 << count / INSPECT_SETMAXNREG_UNIT;
    }
    shape->traits |= read_flag(run, line, "cu_mode", INSPECT_CU_MODE);
    shape->traits |= read_flag(run, line, "tensor_memory", INSPECT_TENSOR_MEMORY);
    shape->traits |= read_flag(run, line, "dynamic_stack", INSPECT_DYNAMIC_STACK);
    shape->traits |= read_flag(run, line, "clustered", INSPECT_CLUSTERED);
}

static void read_kernel(struct run *run, const json_t *line)
{
    struct inspect_execution execution = inspect_blank_execution(0);
    const char *name = inspect_json_text(line, "name");

    if (!name[0])
        fail(run, "name");
    execution.shape.figures = inspect_json_figures(line, &run->recording.reader->error);
    execution.shape.figures.agprs = PROTO_UNSET; /* They are part of `regs`. */
    execution.shape.name = inspect_recorded_name(&run->recording, inspect_string(name));
    read_code(run, line, &execution.shape);
    define(run, &run->kernels, line, &execution);
}

static void read_axes(struct run *run, const json_t *line, const char *key, int64_t axes[3])
{
    const json_t *array = json_object_get(line, key);

    for (size_t i = 0; i < 3; i++)
        axes[i] = json_integer_value(json_array_get(array, i));
    if (json_array_size(array) != 3)
        fail(run, key);
}

static void read_launch(struct run *run, const json_t *line)
{
    const struct defined *kernel = refer(run, &run->kernels, line, "kernel");
    const struct defined *gpu = kernel ? refer(run, &run->gpus, line, "gpu") : NULL;
    int64_t grid[3], block[3];

    if (!gpu)
        return;
    struct inspect_execution execution = kernel->execution;
    struct inspect_shape *shape = &execution.shape;
    struct inspect_launch *launch = &shape->launch;

    read_axes(run, line, "grid", grid);
    read_axes(run, line, "block", block);
    inspect_set_geometry(&run->recording, grid, block, false, launch);
    shape->figures.smem = read_count(run, line, "smem");
    launch->cluster = read_count(run, line, "cluster");
    launch->carveout = read_count(run, line, "carveout");
    launch->sms = read_count(run, line, "sms");
    execution.stream = proto_or(read_count(run, line, "stream"), 0);
    execution.stream += proto_or(read_count(run, line, "branch"), 0) << 32;
    execution.call.cooperative = read_flag(run, line, "cooperative", 1);
    shape->vendor = gpu->execution.shape.vendor;
    if (proto_given(launch->cluster))
        shape->traits |= INSPECT_CLUSTERED;
    else if (shape->vendor == PROTO_NVIDIA)
        launch->cluster = 1;
    shape->traits |= INSPECT_UNFINISHED;
    execution.device = gpu->execution.device;
    define(run, &run->launches, line, &execution);
}

static void read_outcome(struct run *run, const json_t *line)
{
    struct defined *launch = refer(run, &run->launches, line, "launch");
    int64_t times = read_times(line, "times");
    int finished = read_flag(run, line, "finished", INSPECT_UNFINISHED);

    if (times < 1)
        fail(run, "times");
    if (!launch || times < 1)
        return;
    launch->execution.repeats = times - 1;
    launch->execution.shape.traits =
        (launch->execution.shape.traits | INSPECT_UNFINISHED) ^ finished;
}

static void read_loss(struct run *run, const json_t *line)
{
    int64_t count = read_times(line, "count");

    if (count < 1)
        fail(run, "count");
    else
        inspect_record_hidden(&run->recording, count,
                              "remove the cause in the record's \"lost\" lines, and record again");
}

static void read_end(struct run *run, const json_t *line __attribute__((unused)))
{
    run->ended = true;
}

static void end_run(struct run *run)
{
    if (!run->begun)
        return;
    if (!run->ended)
        inspect_record_hidden(&run->recording, 1,
                              "let occ run reach the job's end, since this record breaks off");
    ARRAY_EACH (struct defined, launch, run->launches.items) {
        bool unfinished = launch->execution.shape.traits & INSPECT_UNFINISHED;

        inspect_record_kernel(&run->recording, &launch->execution, unfinished ? 0 : PROTO_UNSET,
                              PROTO_UNSET, 0);
    }
    set_free(&run->gpus);
    set_free(&run->kernels);
    set_free(&run->launches);
    run->begun = false;
    inspect_end_recording(&run->recording);
}

static void read_line(const struct inspect_scan *scan, struct run *run, const json_t *line)
{
    static const struct {
        const char *name;
        void (*read)(struct run *run, const json_t *line);
    } kinds[] = {{"gpu", read_gpu},         {"kernel", read_kernel}, {"launch", read_launch},
                 {"outcome", read_outcome}, {"lost", read_loss},     {"end", read_end}};
    const json_t *version = json_object_get(line, HEADER_KEY);
    const struct set empty = SET_OF(struct defined, execution);
    size_t kind = 0;

    while (kind < COUNT_OF(kinds) && strcmp(inspect_json_text(line, "is"), kinds[kind].name) != 0)
        kind++;
    if (version)
        end_run(run);
    if (version && json_integer_value(version) == VERSION) {
        *run = (struct run){inspect_begin_recording(scan, NULL, NULL), empty, empty, empty,
                            .begun = true};
    } else if (!run->begun) {
        INSPECT_FAIL(scan->reader,
                     "a record starts with \"" HEADER_KEY
                     "\": %d; for a later version, upgrade occd",
                     VERSION);
    } else if (kind == COUNT_OF(kinds)) {
        fail(run, "is");
    } else {
        run->ended = false;
        kinds[kind].read(run, line);
    }
}

int inspect_scan_record(const struct inspect_scan *scan, char *text)
{
    const char *at = text, *end = text + strlen(text);
    struct run run = {0};

    while (!inspect_failed(scan->reader) && *(at += strspn(at, " \t\n"))) {
        json_error_t problem;
        json_auto_t *line = json_loadb(at, (size_t)(end - at),
                                       JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem);

        /* A writer that was killed, or whose disk was full, leaves half a last line. */
        if (!line && run.begun && !strchr(at, '\n')) {
            run.ended = false;
            break;
        }
        if (line)
            read_line(scan, &run, line);
        else
            INSPECT_FAIL(scan->reader, "damaged: bad JSON: %s", problem.text);
        if (inspect_failed(scan->reader))
            proto_fail(&scan->reader->error, scan->reader->error.code, "line %zu: %s",
                       1 + proto_count_lines(text, at), scan->reader->error.message);
        else
            at += problem.position;
    }
    if (!run.begun)
        return INSPECT_FAIL(scan->reader, "the record is empty, as when its disk was full");
    end_run(&run);
    return 0;
}
