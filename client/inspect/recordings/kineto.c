/* The traces that Kineto writes for torch.profiler, on NVIDIA and on ROCm. */
#include "client/inspect/formats.h"

#include <stdlib.h>

#include "client/inspect/input/json.h"
#include "client/inspect/input/text.h"
#include "client/inspect/recordings/recording.h"

enum field {
    NAME,
    CATEGORY,
    START,
    DURATION,
    GRID,
    BLOCK = GRID + 3,
    REGS = BLOCK + 3,
    SMEM,
    DEVICE,
    STREAM,
    ORIGINAL_STREAM,
    CORRELATION,
    MAJOR,
    MINOR,
    SMS,
    WARP_SIZE,
    ROCM_VERSION,
    SCHEMA_VERSION,
};

enum category {
    OTHER,
    KERNEL,
    CALL,
};

/* What a launching call says. On ROCm only it tells the unit of the grid. */
struct call_kind {
    int64_t threads, blocks, smem;
    struct inspect_call call;
};

struct call {
    uint32_t correlation, kind;
};

struct gpu {
    int64_t id, major, minor, sms;
    char name[128];
};

struct kineto {
    struct inspect_recording recording;
    struct set kinds;
    struct set graphs; /* the correlations of launches of graphs that have shown no kernel yet */
    struct proto_buffer calls, gpus;
    bool rocm;
    bool has_events, has_own_keys; /* other tools write this format too, without those keys */
};

bool inspect_is_kineto(const char *head)
{
    return strstr(head, "\"traceEvents\"") || strstr(head, "\"deviceProperties\"") ||
           (head[strspn(head, " \t\r\n")] == '[' && strstr(head, "\"ph\"") &&
            strstr(head, "\"cat\""));
}

/* Tools that rewrite traces rename the categories. Other work of a GPU has names of its own. */
static enum category guess_category(const struct inspect_table_row *event)
{
    const int64_t *numbers = event->numbers;
    struct inspect_bytes name = event->texts[NAME];

    if (proto_given(numbers[REGS]))
        return KERNEL;
    if (!proto_given(numbers[CORRELATION]))
        return OTHER;
    if (!proto_given(numbers[DEVICE]) || !proto_given(numbers[STREAM]))
        return INSPECT_STARTS(name, "hip") || INSPECT_STARTS(name, "cu") ? CALL : OTHER;
    return INSPECT_STARTS(name, "Memcpy") || INSPECT_STARTS(name, "Memset") ? OTHER : KERNEL;
}

static enum category category_of(const struct inspect_table_row *event)
{
    static const struct {
        const char *text;
        enum category category;
    } categories[] = {{"kernel", KERNEL},
                      {"cpu_op", OTHER},
                      {"cuda_runtime", CALL},
                      {"cuda_driver", CALL},
                      {"Kernel", KERNEL},
                      {"Runtime", CALL},
                      {"gpu_memcpy", OTHER},
                      {"gpu_memset", OTHER},
                      {"cuda_sync", OTHER},
                      {"cuda_event", OTHER},
                      {"gpu_user_annotation", OTHER},
                      {"graph_event_node", OTHER},
                      {"graph_host_node", OTHER},
                      {"overhead", OTHER}};

    for (size_t i = 0; i < COUNT_OF(categories); i++)
        if (inspect_is(event->texts[CATEGORY], categories[i].text))
            return categories[i].category;
    return guess_category(event);
}

static bool is_named(const struct inspect_table_row *row, const char *part)
{
    return inspect_mentions(row->texts[NAME], part);
}

/* Kineto writes zeros where the runtime told it nothing. */
static void read_geometry(struct kineto *kineto, const int64_t *numbers, bool in_items,
                          struct inspect_launch *launch)
{
    if (proto_or(numbers[GRID], 0) && proto_or(numbers[BLOCK], 0))
        inspect_set_geometry(&kineto->recording, &numbers[GRID], &numbers[BLOCK], in_items, launch);
}

static void take_call(struct kineto *kineto, const struct inspect_table_row *event)
{
    const int64_t *numbers = event->numbers;
    struct inspect_launch launch = INSPECT_NO_LAUNCH;
    bool hip = INSPECT_STARTS(event->texts[NAME], "hip");
    uint32_t correlation = (uint32_t)numbers[CORRELATION];

    kineto->has_own_keys = true;
    kineto->rocm |= hip;
    if (is_named(event, "GraphLaunch") && correlation)
        inspect_keep(&kineto->recording, &kineto->graphs, &correlation);
    if (!is_named(event, "Launch") || !is_named(event, "Kernel") || numbers[CORRELATION] <= 0)
        return;
    bool in_items = is_named(event, "hipExtModuleLaunch") || is_named(event, "hipHccModuleLaunch");
    if (hip)
        read_geometry(kineto, numbers, in_items, &launch);
    struct call_kind kind = {launch.threads,
                             launch.blocks,
                             proto_given(launch.threads) ? numbers[SMEM] : PROTO_UNSET,
                             {is_named(event, "Cooperative"), !is_named(event, "KernelEx")}};
    const struct call_kind *kept = inspect_keep(&kineto->recording, &kineto->kinds, &kind);
    if (!kept)
        return;
    struct call call = {correlation, (uint32_t)set_position(&kineto->kinds, kept)};
    inspect_append(kineto->recording.reader, &kineto->calls, &call, sizeof call);
}

static void take_kernel(struct kineto *kineto, const struct inspect_table_row *event)
{
    const int64_t *numbers = event->numbers;
    struct inspect_execution execution = inspect_blank_execution(PROTO_NVIDIA);
    struct inspect_shape *shape = &execution.shape;
    int64_t start = inspect_parse_decimal(event->texts[START], 3),
            duration = inspect_parse_decimal(event->texts[DURATION], 3), end;

    if (!proto_given(numbers[NAME]))
        INSPECT_FAIL(kineto->recording.reader, "damaged: a kernel's event has no name");
    shape->name = inspect_recorded_name(&kineto->recording, event->texts[NAME]);
    read_geometry(kineto, numbers, false, &shape->launch);
    shape->figures.regs = numbers[REGS] ? numbers[REGS] : PROTO_UNSET;
    shape->figures.smem = numbers[SMEM];
    execution.device = proto_or(numbers[DEVICE], 0);
    /* torch may show a graph's kernels on other streams than they ran on. */
    execution.stream = proto_or(numbers[ORIGINAL_STREAM], numbers[STREAM]);
    if (duration < 0 || __builtin_add_overflow(start, duration, &end))
        end = PROTO_UNSET;
    inspect_record_kernel(&kineto->recording, &execution, start, end,
                          (uint32_t)most_of(numbers[CORRELATION], 0));
}

/* A key of the trace itself comes with whichever record ends next. */
static void take_versions(void *context, const struct inspect_table_row *row)
{
    struct kineto *kineto = context;

    kineto->rocm |= proto_given(row->numbers[ROCM_VERSION]);
    kineto->has_own_keys |= proto_given(row->numbers[SCHEMA_VERSION]);
}

static void take_event(void *context, const struct inspect_table_row *event)
{
    struct kineto *kineto = context;
    enum category category = category_of(event);

    take_versions(kineto, event);
    kineto->has_events = true;
    if (category != OTHER)
        (category == KERNEL ? take_kernel : take_call)(kineto, event);
}

static void take_properties(void *context, const struct inspect_table_row *row)
{
    struct kineto *kineto = context;
    const int64_t *numbers = row->numbers;
    struct gpu gpu = {proto_or(numbers[DEVICE], (int64_t)ARRAY_COUNT(struct gpu, kineto->gpus)),
                      numbers[MAJOR], numbers[MINOR], numbers[SMS], ""};

    take_versions(kineto, row);
    proto_clean_text(gpu.name, sizeof gpu.name, row->texts[NAME].data, row->texts[NAME].size);
    kineto->has_own_keys = true;
    kineto->rocm |= numbers[WARP_SIZE] == 64 || is_named(row, "AMD ");
    inspect_append(kineto->recording.reader, &kineto->gpus, &gpu, sizeof gpu);
}

#define COUNT INSPECT_JSON_COUNT
#define TEXT INSPECT_JSON_TEXT
#define NODE INSPECT_JSON_NODE
#define RECORD INSPECT_JSON_RECORD

static const struct inspect_json_node event_members[] = {
    TEXT("name", NAME),
    TEXT("cat", CATEGORY),
    TEXT("ts", START),
    TEXT("dur", DURATION),
    NODE("args", NODE("grid", COUNT("", GRID)), NODE("block", COUNT("", BLOCK)),
         COUNT("registers per thread", REGS), COUNT("shared memory", SMEM), COUNT("device", DEVICE),
         COUNT("stream", STREAM), COUNT("original_stream", ORIGINAL_STREAM),
         COUNT("correlation", CORRELATION)),
    {0},
};

static const struct inspect_json_node device_members[] = {
    COUNT("id", DEVICE),
    TEXT("name", NAME),
    COUNT("computeMajor", MAJOR),
    COUNT("computeMinor", MINOR),
    COUNT("numSms", SMS),
    COUNT("warpSize", WARP_SIZE),
    {0},
};

/* The first traces were a bare array of events. */
static const struct inspect_json_node trace_members[] = {
    RECORD("", take_event, event_members),
    NODE("traceEvents", RECORD("", take_event, event_members)),
    NODE("deviceProperties", RECORD("", take_properties, device_members)),
    COUNT("schemaVersion", SCHEMA_VERSION),
    COUNT("hip_runtime_version", ROCM_VERSION),
    COUNT("roctracer_version", ROCM_VERSION),
    {0},
};

static const struct inspect_json_node trace = RECORD("", take_versions, trace_members);

/* HIP gives the first digits of the processor's name, which several may share. */
static const char *amd_processor(const struct gpu *gpu)
{
    static const struct {
        int64_t minor, sms;
        const char *arch;
    } processors[] = {{4, 0, "gfx942"},
                      {5, 0, "gfx950"},
                      {0, 104, "gfx90a"},
                      {0, 110, "gfx90a"},
                      {0, 120, "gfx908"}};

    for (size_t i = 0; gpu->major == 9 && i < COUNT_OF(processors); i++) {
        if (gpu->minor == processors[i].minor &&
            (!processors[i].sms || gpu->sms == processors[i].sms))
            return processors[i].arch;
    }
    return "";
}

static void record_gpus(struct kineto *kineto)
{
    for (size_t i = 0; i < ARRAY_COUNT(struct gpu, kineto->gpus); i++) {
        const struct gpu *gpu = &ARRAY_ITEMS(struct gpu, kineto->gpus)[i];
        char arch[PROTO_TARGET_SIZE];
        /* On ROCm a kernel's device is a node of the topology, and none of these ordinals. */
        int64_t id = kineto->rocm ? -2 - (int64_t)i : gpu->id;

        inspect_name_capability(arch, gpu->major, gpu->minor);
        inspect_record_gpu(&kineto->recording, id, inspect_string(gpu->name),
                           kineto->rocm ? amd_processor(gpu) : arch, gpu->sms);
    }
}

static int compare_calls(const void *left, const void *right)
{
    const struct call *one = left, *other = right;

    return (one->correlation > other->correlation) - (one->correlation < other->correlation);
}

/* Merged traces repeat their numbers. Calls that share one and differ say nothing of a shape. */
static void sort_calls(struct kineto *kineto)
{
    struct call *calls = ARRAY_ITEMS(struct call, kineto->calls);
    size_t count = ARRAY_COUNT(struct call, kineto->calls), kept = 0;

    size_t ordered = 1;
    while (ordered < count && compare_calls(&calls[ordered - 1], &calls[ordered]) <= 0)
        ordered++;
    /* It would take as much memory again. */
    if (ordered < count)
        qsort(calls, count, sizeof *calls, compare_calls);
    for (const struct call *call = calls; count--; call++) {
        struct call *last = kept ? &calls[kept - 1] : NULL;

        if (!last || last->correlation != call->correlation) {
            calls[kept++] = *call;
        } else if (last->kind != call->kind) {
            const struct call_kind *one = set_at(&kineto->kinds, last->kind);
            const struct call_kind *other = set_at(&kineto->kinds, call->kind);
            struct call_kind vague = {PROTO_UNSET,
                                      PROTO_UNSET,
                                      PROTO_UNSET,
                                      {one->call.cooperative && other->call.cooperative,
                                       one->call.plain && other->call.plain}};

            if (!(one = inspect_keep(&kineto->recording, &kineto->kinds, &vague)))
                return;
            last->kind = (uint32_t)set_position(&kineto->kinds, one);
        }
    }
    kineto->calls.length = kept * sizeof *calls;
}

static void complete(void *context, struct inspect_execution *execution, uint32_t correlation)
{
    struct kineto *kineto = context;
    struct inspect_shape *shape = &execution->shape;
    const struct call *call =
        kineto->calls.length
            ? bsearch(&(struct call){correlation, 0}, kineto->calls.data,
                      ARRAY_COUNT(struct call, kineto->calls), sizeof *call, compare_calls)
            : NULL;
    const struct call_kind *kind = call ? set_at(&kineto->kinds, call->kind) : NULL;

    if (kineto->graphs.count)
        set_remove(&kineto->graphs, &correlation);
    if (kind)
        execution->call = kind->call;
    if (!kineto->rocm) {
        shape->traits = INSPECT_ONE_SMEM;
        shape->figures.static_smem = proto_given(shape->figures.smem) ? 0 : PROTO_UNSET;
        return;
    }
    shape->vendor = PROTO_AMD;
    shape->launch.threads = proto_or(kind ? kind->threads : PROTO_UNSET, shape->launch.threads);
    shape->launch.blocks = kind ? kind->blocks : PROTO_UNSET;
    shape->figures.smem = kind ? kind->smem : PROTO_UNSET;
}

int inspect_scan_kineto(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct kineto kineto = {.recording = inspect_begin_recording(scan, complete, &kineto),
                            .kinds = SET_OF_KEYS(struct call_kind),
                            .graphs = SET_OF_KEYS(uint32_t)};

    inspect_stream_json(scan->reader->source, bytes, &trace, &kineto, &scan->reader->error);
    record_gpus(&kineto);
    sort_calls(&kineto);
    if (kineto.has_events && !kineto.has_own_keys && !kineto.recording.executions.count)
        *scan->why_empty = "the trace is another tool's, and shows no kernel";
    int result = inspect_end_recording(&kineto.recording);

    if (result == 0)
        inspect_record_hidden(&kineto.recording, (int64_t)kineto.graphs.count,
                              "record with CUDA or HIP graphs turned off");
    set_free(&kineto.graphs);
    set_free(&kineto.kinds);
    proto_buffer_free(&kineto.calls);
    proto_buffer_free(&kineto.gpus);
    return result;
}
