/* The traces that Kineto writes for torch.profiler, on NVIDIA and on ROCm. */
#include "client/inspect/formats.h"

#include <stdlib.h>

#include "client/inspect/input/json.h"
#include "client/inspect/input/text.h"
#include "client/inspect/recordings/recording.h"

enum place {
    EVENT = 1,
    PROPERTIES,
    NAME,
    CATEGORY,
    ROCM_VERSION,
    SCHEMA_VERSION,
    /* The rest are numbers. */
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
    PLACE_END,
};

#define LEAF INSPECT_JSON_LEAF
#define NODE INSPECT_JSON_NODE
#define NODES INSPECT_JSON_NODES

static const struct inspect_json_node event[] = {
    LEAF("name", NAME),
    LEAF("cat", CATEGORY),
    LEAF("ts", START),
    LEAF("dur", DURATION),
    NODE("args", 0,
         NODES(NODE("grid", 0, NODES(LEAF("", GRID))), NODE("block", 0, NODES(LEAF("", BLOCK))),
               LEAF("registers per thread", REGS), LEAF("shared memory", SMEM),
               LEAF("device", DEVICE), LEAF("stream", STREAM),
               LEAF("original_stream", ORIGINAL_STREAM), LEAF("correlation", CORRELATION))),
    {0},
};

static const struct inspect_json_node properties[] = {
    LEAF("id", DEVICE),
    LEAF("name", NAME),
    LEAF("computeMajor", MAJOR),
    LEAF("computeMinor", MINOR),
    LEAF("numSms", SMS),
    LEAF("warpSize", WARP_SIZE),
    {0},
};

/* The first traces were a bare array of events. */
static const struct inspect_json_node trace =
    NODE("", 0,
         NODES(NODE("", EVENT, event), NODE("traceEvents", 0, NODES(NODE("", EVENT, event))),
               NODE("deviceProperties", 0, NODES(NODE("", PROPERTIES, properties))),
               LEAF("schemaVersion", SCHEMA_VERSION), LEAF("hip_runtime_version", ROCM_VERSION),
               LEAF("roctracer_version", ROCM_VERSION)));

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

    /* Of the event or the device in hand. */
    enum category {
        UNKNOWN,
        OTHER,
        KERNEL,
        CALL
    } category;
    struct proto_buffer name;
    bool named;
    int64_t numbers[PLACE_END];
};

bool inspect_is_kineto(const char *head)
{
    return strstr(head, "\"traceEvents\"") || strstr(head, "\"deviceProperties\"") ||
           (head[strspn(head, " \t\r\n")] == '[' && strstr(head, "\"ph\"") &&
            strstr(head, "\"cat\""));
}

static void forget(struct kineto *kineto)
{
    kineto->category = UNKNOWN;
    kineto->named = false;
    kineto->name.length = 0;
    for (int place = START; place < PLACE_END; place++)
        kineto->numbers[place] = PROTO_UNSET;
}

static enum category category_of(struct inspect_bytes text)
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
        if (inspect_is(text, categories[i].text))
            return categories[i].category;
    return UNKNOWN;
}

static int take_value(void *context, int place, size_t index, struct inspect_bytes text)
{
    struct kineto *kineto = context;

    switch (place) {
    case NAME:
        kineto->named = true;
        kineto->name.length = 0;
        return inspect_append(kineto->recording.reader, &kineto->name, text.data, text.size);
    case CATEGORY:
        kineto->category = category_of(text);
        return 0;
    case ROCM_VERSION:
        kineto->rocm = true;
        return 0;
    case SCHEMA_VERSION:
        kineto->has_own_keys = true;
        return 0;
    case START:
    case DURATION:
        kineto->numbers[place] = inspect_parse_decimal(text, 3);
        return 0;
    case GRID:
    case BLOCK:
        kineto->numbers[index < 3 ? place + (int)index : place] =
            index < 3 ? inspect_parse_count(text) : INSPECT_BAD_NUMBER;
        return 0;
    default:
        kineto->numbers[place] = inspect_parse_count(text);
        return 0;
    }
}

static bool is_named(const struct kineto *kineto, const char *part)
{
    struct inspect_bytes name = inspect_buffered(&kineto->name);

    return memmem(name.data, name.size, part, strlen(part));
}

/* Kineto writes zeros where the runtime told it nothing. */
static bool has_geometry(const struct kineto *kineto)
{
    return proto_or(kineto->numbers[GRID], 0) != 0 && proto_or(kineto->numbers[BLOCK], 0) != 0;
}

static int read_geometry(struct kineto *kineto, bool in_items, struct inspect_launch *launch)
{
    if (!has_geometry(kineto))
        return 0;
    return inspect_set_geometry(&kineto->recording, &kineto->numbers[GRID], &kineto->numbers[BLOCK],
                                in_items, launch);
}

static int end_call(struct kineto *kineto)
{
    struct inspect_reader *reader = kineto->recording.reader;
    struct inspect_launch launch = INSPECT_NO_LAUNCH;
    bool hip = INSPECT_STARTS(inspect_buffered(&kineto->name), "hip");

    kineto->rocm |= hip;
    uint32_t correlation = (uint32_t)kineto->numbers[CORRELATION];
    if (is_named(kineto, "GraphLaunch") && correlation && !set_add(&kineto->graphs, &correlation))
        return proto_no_memory(&reader->error);
    if (!is_named(kineto, "Launch") || !is_named(kineto, "Kernel") ||
        kineto->numbers[CORRELATION] <= 0)
        return 0;
    bool in_items =
        is_named(kineto, "hipExtModuleLaunch") || is_named(kineto, "hipHccModuleLaunch");
    if (hip && read_geometry(kineto, in_items, &launch) < 0)
        return -1;
    struct call_kind kind = {launch.threads,
                             launch.blocks,
                             hip && has_geometry(kineto) ? kineto->numbers[SMEM] : PROTO_UNSET,
                             {is_named(kineto, "Cooperative"), !is_named(kineto, "KernelEx")}};
    const struct call_kind *kept = set_add(&kineto->kinds, &kind);
    if (!kept)
        return proto_no_memory(&reader->error);
    struct call call = {correlation, (uint32_t)set_position(&kineto->kinds, kept)};
    return inspect_append(reader, &kineto->calls, &call, sizeof call);
}

static int end_kernel(struct kineto *kineto)
{
    const int64_t *numbers = kineto->numbers;
    struct inspect_execution execution = inspect_blank_execution(PROTO_NVIDIA);
    struct inspect_shape *shape = &execution.shape;
    int64_t end;

    if (!kineto->named)
        return INSPECT_FAIL(kineto->recording.reader, "damaged: a kernel's event has no name");
    if (!(shape->name =
              inspect_recorded_name(&kineto->recording, inspect_buffered(&kineto->name))) ||
        read_geometry(kineto, false, &shape->launch) < 0)
        return -1;
    shape->figures.regs = numbers[REGS] ? numbers[REGS] : PROTO_UNSET;
    shape->figures.smem = numbers[SMEM];
    execution.device = proto_or(numbers[DEVICE], 0);
    /* torch may show a graph's kernels on other streams than they ran on. */
    execution.stream = proto_or(numbers[ORIGINAL_STREAM], numbers[STREAM]);
    if (numbers[DURATION] < 0 || __builtin_add_overflow(numbers[START], numbers[DURATION], &end))
        end = PROTO_UNSET;
    return inspect_record_kernel(&kineto->recording, &execution, numbers[START], end,
                                 (uint32_t)inspect_max(numbers[CORRELATION], 0));
}

static int end_properties(struct kineto *kineto)
{
    const int64_t *numbers = kineto->numbers;
    struct gpu gpu = {proto_or(numbers[DEVICE], (int64_t)ARRAY_COUNT(struct gpu, kineto->gpus)),
                      numbers[MAJOR], numbers[MINOR], numbers[SMS], ""};

    proto_clean_text(gpu.name, sizeof gpu.name, inspect_buffered(&kineto->name).data,
                     kineto->name.length);
    kineto->rocm |= numbers[WARP_SIZE] == 64 || is_named(kineto, "AMD ");
    return inspect_append(kineto->recording.reader, &kineto->gpus, &gpu, sizeof gpu);
}

/* Tools that rewrite traces rename the categories. Other work of a GPU has names of its own. */
static enum category guess_category(const struct kineto *kineto)
{
    const int64_t *numbers = kineto->numbers;
    struct inspect_bytes name = inspect_buffered(&kineto->name);

    if (proto_given(numbers[REGS]))
        return KERNEL;
    if (!proto_given(numbers[CORRELATION]))
        return OTHER;
    if (!proto_given(numbers[DEVICE]) || !proto_given(numbers[STREAM]))
        return INSPECT_STARTS(name, "hip") || INSPECT_STARTS(name, "cu") ? CALL : OTHER;
    return INSPECT_STARTS(name, "Memcpy") || INSPECT_STARTS(name, "Memset") ? OTHER : KERNEL;
}

static int end_object(void *context, int place)
{
    struct kineto *kineto = context;

    if (kineto->category == UNKNOWN)
        kineto->category = guess_category(kineto);
    kineto->has_events |= place == EVENT;
    kineto->has_own_keys |= place == PROPERTIES || kineto->category == CALL;
    int result = place == PROPERTIES          ? end_properties(kineto)
                 : kineto->category == KERNEL ? end_kernel(kineto)
                 : kineto->category == CALL   ? end_call(kineto)
                                              : 0;

    forget(kineto);
    return result;
}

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

static int record_gpus(struct kineto *kineto)
{
    for (size_t i = 0; i < ARRAY_COUNT(struct gpu, kineto->gpus); i++) {
        const struct gpu *gpu = &ARRAY_ITEMS(struct gpu, kineto->gpus)[i];
        char arch[PROTO_TARGET_SIZE];
        /* On ROCm a kernel's device is a node of the topology, and none of these ordinals. */
        int64_t id = kineto->rocm ? -2 - (int64_t)i : gpu->id;

        inspect_name_capability(arch, gpu->major, gpu->minor);
        if (inspect_record_gpu(&kineto->recording, id, inspect_string(gpu->name),
                               kineto->rocm ? amd_processor(gpu) : arch, gpu->sms) < 0)
            return -1;
    }
    return 0;
}

static int compare_calls(const void *left, const void *right)
{
    const struct call *one = left, *other = right;

    return (one->correlation > other->correlation) - (one->correlation < other->correlation);
}

/* Merged traces repeat their numbers. Calls that share one and differ say nothing of a shape. */
static int sort_calls(struct kineto *kineto)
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

            if (!(one = set_add(&kineto->kinds, &vague)))
                return proto_no_memory(&kineto->recording.reader->error);
            last->kind = (uint32_t)set_position(&kineto->kinds, one);
        }
    }
    kineto->calls.length = kept * sizeof *calls;
    return 0;
}

static int complete(void *context, struct inspect_execution *execution, uint32_t correlation)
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
        return 0;
    }
    shape->vendor = PROTO_AMD;
    shape->launch.threads = proto_or(kind ? kind->threads : PROTO_UNSET, shape->launch.threads);
    shape->launch.blocks = kind ? kind->blocks : PROTO_UNSET;
    shape->figures.smem = kind ? kind->smem : PROTO_UNSET;
    return 0;
}

int inspect_scan_kineto(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct kineto kineto = {.recording = inspect_begin_recording(scan),
                            .kinds = SET_OF_KEYS(struct call_kind),
                            .graphs = SET_OF_KEYS(uint32_t)};
    const struct inspect_json_reader reader = {&trace, take_value, end_object, &kineto};

    kineto.recording.complete = complete;
    kineto.recording.context = &kineto;
    forget(&kineto);
    bool read =
        inspect_stream_json(scan->reader->source, bytes, &reader, &scan->reader->error) == 0 &&
        record_gpus(&kineto) == 0 && sort_calls(&kineto) == 0;
    if (read && kineto.has_events && !kineto.has_own_keys && !kineto.recording.executions.count)
        *scan->why_empty = "the trace is another tool's, and shows no kernel";
    int result = inspect_end_recording(&kineto.recording, read ? 0 : -1);

    if (result == 0)
        inspect_record_hidden(&kineto.recording, (int64_t)kineto.graphs.count,
                              "record with CUDA or HIP graphs turned off");
    set_free(&kineto.graphs);
    set_free(&kineto.kinds);
    proto_buffer_free(&kineto.calls);
    proto_buffer_free(&kineto.gpus);
    proto_buffer_free(&kineto.name);
    return result;
}
