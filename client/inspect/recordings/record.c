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

static int fail(struct run *run, const char *key)
{
    return INSPECT_FAIL(run->recording.reader, "damaged: \"%s\" is missing or wrong", key);
}

static int read_count(struct run *run, const json_t *line, const char *key, int64_t *count)
{
    return inspect_json_count(line, key, count, &run->recording.reader->error);
}

/* A count of launches, which weeks of a job can take past 32 bits. */
static int64_t read_times(const json_t *line, const char *key)
{
    json_int_t times = json_integer_value(json_object_get(line, key));

    return least_of(times, (int64_t)1 << 40);
}

/* A flag of another type is refused, since taking it for false could turn a hang into a fit. */
static int read_flag(struct run *run, const json_t *line, const char *key, int32_t *bits, int bit)
{
    const json_t *value = json_object_get(line, key);

    *bits |= json_is_true(value) ? bit : 0;
    return !value || json_is_boolean(value) ? 0 : fail(run, key);
}

static int define(struct run *run, struct set *set, const json_t *line,
                  const struct inspect_execution *execution)
{
    struct defined defined = {.execution = *execution};

    if (read_count(run, line, "id", &defined.id) < 0)
        return -1;
    if (!proto_given(defined.id) || set_find(set, &defined.id))
        return fail(run, "id");
    return inspect_keep(&run->recording, set, &defined) ? 0 : -1;
}

/* NULL with the error set. */
static struct defined *refer(struct run *run, const struct set *set, const json_t *line,
                             const char *key)
{
    int64_t id;
    struct defined *defined = read_count(run, line, key, &id) == 0 ? set_find(set, &id) : NULL;

    if (!defined)
        fail(run, key);
    return defined;
}

static int read_gpu(struct run *run, const json_t *line)
{
    const char *arch = inspect_json_text(line, "arch");
    struct inspect_execution execution = inspect_blank_execution(proto_target_vendor(arch));
    int64_t sms;

    if (!execution.shape.vendor)
        return fail(run, "arch");
    execution.device = (int64_t)run->gpus.count;
    if (read_count(run, line, "sms", &sms) < 0 || define(run, &run->gpus, line, &execution) < 0)
        return -1;
    return inspect_record_gpu(&run->recording, execution.device,
                              inspect_string(inspect_json_text(line, "name")), arch, sms);
}

static int read_code(struct run *run, const json_t *line, struct inspect_shape *shape)
{
    const json_t *counts = json_object_get(line, "setmaxnreg");

    shape->waits = inspect_json_waits(line);
    shape->waits_for = inspect_json_waits_for(line);
    if (counts && !json_is_array(counts))
        return fail(run, "setmaxnreg");
    for (size_t i = 0; i < json_array_size(counts); i++) {
        json_int_t count = json_integer_value(json_array_get(counts, i));

        if (count <= 0 || count > INSPECT_SETMAXNREG_UNITS * INSPECT_SETMAXNREG_UNIT ||
            count % INSPECT_SETMAXNREG_UNIT)
            return fail(run, "setmaxnreg");
        shape->setmaxnreg |= (int64_t)1 << count / INSPECT_SETMAXNREG_UNIT;
    }
    if (read_flag(run, line, "cu_mode", &shape->traits, INSPECT_CU_MODE) < 0 ||
        read_flag(run, line, "tensor_memory", &shape->traits, INSPECT_TENSOR_MEMORY) < 0 ||
        read_flag(run, line, "dynamic_stack", &shape->traits, INSPECT_DYNAMIC_STACK) < 0)
        return -1;
    return read_flag(run, line, "clustered", &shape->traits, INSPECT_CLUSTERED);
}

static int read_kernel(struct run *run, const json_t *line)
{
    struct inspect_execution execution = inspect_blank_execution(0);
    const char *name = inspect_json_text(line, "name");

    if (!name[0])
        return fail(run, "name");
    if (inspect_json_figures(line, &execution.shape.figures, &run->recording.reader->error) < 0)
        return -1;
    execution.shape.figures.agprs = PROTO_UNSET; /* They are part of `regs`. */
    execution.shape.name = inspect_recorded_name(&run->recording, inspect_string(name));
    if (!execution.shape.name || read_code(run, line, &execution.shape) < 0)
        return -1;
    return define(run, &run->kernels, line, &execution);
}

static int read_axes(struct run *run, const json_t *line, const char *key, int64_t axes[3])
{
    const json_t *array = json_object_get(line, key);

    for (size_t i = 0; i < 3; i++)
        axes[i] = json_integer_value(json_array_get(array, i));
    return json_array_size(array) == 3 ? 0 : fail(run, key);
}

static int read_launch(struct run *run, const json_t *line)
{
    const struct defined *kernel = refer(run, &run->kernels, line, "kernel");
    const struct defined *gpu = kernel ? refer(run, &run->gpus, line, "gpu") : NULL;
    int64_t grid[3], block[3], stream, branch;

    if (!gpu)
        return -1;
    struct inspect_execution execution = kernel->execution;
    struct inspect_shape *shape = &execution.shape;
    struct inspect_launch *launch = &shape->launch;

    if (read_axes(run, line, "grid", grid) < 0 || read_axes(run, line, "block", block) < 0 ||
        inspect_set_geometry(&run->recording, grid, block, false, launch) < 0 ||
        read_count(run, line, "smem", &shape->figures.smem) < 0 ||
        read_count(run, line, "cluster", &launch->cluster) < 0 ||
        read_count(run, line, "carveout", &launch->carveout) < 0 ||
        read_count(run, line, "sms", &launch->sms) < 0 ||
        read_count(run, line, "stream", &stream) < 0 ||
        read_count(run, line, "branch", &branch) < 0 ||
        read_flag(run, line, "cooperative", &execution.call.cooperative, 1) < 0)
        return -1;
    shape->vendor = gpu->execution.shape.vendor;
    if (proto_given(launch->cluster))
        shape->traits |= INSPECT_CLUSTERED;
    else if (shape->vendor == PROTO_NVIDIA)
        launch->cluster = 1;
    shape->traits |= INSPECT_UNFINISHED;
    execution.device = gpu->execution.device;
    execution.stream = proto_or(stream, 0) + (proto_or(branch, 0) << 32);
    return define(run, &run->launches, line, &execution);
}

static int read_outcome(struct run *run, const json_t *line)
{
    struct defined *launch = refer(run, &run->launches, line, "launch");
    int64_t times = read_times(line, "times");
    int32_t finished = 0;

    if (!launch || read_flag(run, line, "finished", &finished, INSPECT_UNFINISHED) < 0)
        return -1;
    if (times < 1)
        return fail(run, "times");
    launch->execution.repeats = times - 1;
    launch->execution.shape.traits =
        (launch->execution.shape.traits | INSPECT_UNFINISHED) ^ finished;
    return 0;
}

static int read_loss(struct run *run, const json_t *line)
{
    int64_t count = read_times(line, "count");

    if (count < 1)
        return fail(run, "count");
    inspect_record_hidden(&run->recording, count,
                          "remove the cause in the record's \"lost\" lines, and record again");
    return 0;
}

static int read_end(struct run *run, const json_t *line __attribute__((unused)))
{
    run->ended = true;
    return 0;
}

static int end_run(struct run *run, int result)
{
    if (!run->begun)
        return result;
    if (!run->ended)
        inspect_record_hidden(&run->recording, 1,
                              "let occ run reach the job's end, since this record breaks off");
    ARRAY_EACH (struct defined, launch, run->launches.items) {
        bool unfinished = launch->execution.shape.traits & INSPECT_UNFINISHED;

        if (result == 0)
            result = inspect_record_kernel(&run->recording, &launch->execution,
                                           unfinished ? 0 : PROTO_UNSET, PROTO_UNSET, 0);
    }
    set_free(&run->gpus);
    set_free(&run->kernels);
    set_free(&run->launches);
    run->begun = false;
    return inspect_end_recording(&run->recording, result);
}

static int read_line(const struct inspect_scan *scan, struct run *run, const json_t *line)
{
    static const struct {
        const char *name;
        int (*read)(struct run *run, const json_t *line);
    } kinds[] = {{"gpu", read_gpu},         {"kernel", read_kernel}, {"launch", read_launch},
                 {"outcome", read_outcome}, {"lost", read_loss},     {"end", read_end}};
    const json_t *version = json_object_get(line, HEADER_KEY);
    const struct set empty = SET_OF(struct defined, execution);

    if (version && end_run(run, 0) < 0)
        return -1;
    if (version && json_integer_value(version) == VERSION) {
        *run = (struct run){inspect_begin_recording(scan, NULL, NULL), empty, empty, empty,
                            .begun = true};
        return 0;
    }
    if (!run->begun)
        return INSPECT_FAIL(scan->reader,
                            "a record starts with \"" HEADER_KEY
                            "\": %d; for a later version, upgrade occd",
                            VERSION);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(inspect_json_text(line, "is"), kinds[i].name) == 0) {
            run->ended = false;
            return kinds[i].read(run, line);
        }
    }
    return fail(run, "is");
}

static size_t line_number(const char *text, const char *at)
{
    size_t number = 1;

    while ((text = memchr(text, '\n', (size_t)(at - text))))
        text++, number++;
    return number;
}

int inspect_scan_record(const struct inspect_scan *scan, char *text)
{
    const char *at = text, *end = text + strlen(text);
    struct run run = {0};
    int result = 0;

    while (result == 0 && *(at += strspn(at, " \t\n"))) {
        json_error_t problem;
        json_t *line = json_loadb(at, (size_t)(end - at),
                                  JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem);

        /* A writer that was killed, or whose disk was full, leaves half a last line. */
        if (!line && run.begun && !strchr(at, '\n')) {
            run.ended = false;
            break;
        }
        result = line ? read_line(scan, &run, line)
                      : INSPECT_FAIL(scan->reader, "damaged: bad JSON: %s", problem.text);
        if (result < 0) {
            struct proto_error cause = scan->reader->error;

            proto_fail(&scan->reader->error, cause.code, "line %zu: %s", line_number(text, at),
                       cause.message);
        } else {
            at += problem.position;
        }
        json_decref(line);
    }
    if (result == 0 && !run.begun)
        return INSPECT_FAIL(scan->reader, "the record is empty, as when its disk was full");
    return end_run(&run, result);
}
