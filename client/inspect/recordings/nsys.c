/* What Nsight Systems exports as SQLite, and its report cuda_gpu_trace as CSV. */
#include "client/inspect/formats.h"

#include <fnmatch.h>
#include <strings.h>

#include "client/inspect/input/text.h"
#include "client/inspect/recordings/recording.h"

#define USUAL_COOPERATIVE_TYPES (1u << 2 | 1u << 3)
#define LAUNCH_TYPES 32

enum kernel_column {
    START,
    END,
    GLOBAL_PID,
    DEVICE,
    STREAM,
    GREEN_CONTEXT,
    MANGLED,
    DEMANGLED,
    LAUNCH_TYPE,
    REGS,
    STATIC_SMEM,
    DYNAMIC_SMEM,
    CARVEOUT,
    CONFIGURED_SMEM,
    GRID,
    BLOCK = GRID + 3,
    CLUSTER = BLOCK + 3,
};

struct string {
    int64_t id;
    const struct inspect_name *name;
};

struct gpu {
    int64_t id, sms;
    char name[128], arch[PROTO_TARGET_SIZE];
};

struct green_context {
    int64_t id, sms;
};

struct nsys {
    struct inspect_recording recording;
    struct set strings, gpus, green_contexts;
    uint32_t cooperative_types;
};

/* Processes number their devices and contexts each for itself. */
static int64_t in_process(int64_t pid, int64_t id)
{
    return (proto_or(pid, 0) & 0xffffff) << 32 | (proto_or(id, 0) & 0xffffffff);
}

static void take_launch_type(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;

    if (row->numbers[0] < 0 || row->numbers[0] >= LAUNCH_TYPES)
        return;
    nsys->cooperative_types &= ~(1u << row->numbers[0]);
    if (strstr(row->texts[1].data, "COOPERATIVE"))
        nsys->cooperative_types |= 1u << row->numbers[0];
}

static void take_gpu(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    struct gpu gpu = {.id = row->numbers[0], .sms = row->numbers[2]};

    proto_clean_text(gpu.name, sizeof gpu.name, row->texts[1].data, row->texts[1].size);
    inspect_name_capability(gpu.arch, row->numbers[3], row->numbers[4]);
    inspect_keep(&nsys->recording, &nsys->gpus, &gpu);
    /* No process knows it by this number, but it counts among the node's models. */
    inspect_record_gpu(&nsys->recording, -(int64_t)nsys->gpus.count, inspect_string(gpu.name),
                       gpu.arch, gpu.sms);
}

static void take_cuda_device(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    const struct gpu *gpu = set_find(&nsys->gpus, &row->numbers[0]);
    int64_t sms = row->numbers[3]; /* fewer in a MIG instance */

    if (gpu)
        inspect_record_gpu(&nsys->recording, in_process(row->numbers[1], row->numbers[2]),
                           inspect_string(gpu->name), gpu->arch, sms > 0 ? sms : gpu->sms);
}

static void take_context(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    struct green_context green = {in_process(row->numbers[0], row->numbers[1]), row->numbers[3]};

    if (row->numbers[2] > 0 && green.sms > 0)
        inspect_keep(&nsys->recording, &nsys->green_contexts, &green);
}

static int64_t cluster_of(const int64_t axes[3])
{
    int64_t size = 1;

    for (int axis = 0; axis < 3; axis++) {
        if (axes[axis] < 0 || axes[axis] > INSPECT_LARGEST_CLUSTER)
            return axes[axis];
        size *= most_of(axes[axis], 1);
    }
    return size;
}

static void take_kernel(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    const int64_t *numbers = row->numbers;
    struct inspect_execution execution = inspect_blank_execution(PROTO_NVIDIA);
    struct inspect_shape *shape = &execution.shape;
    int64_t pid = most_of(numbers[GLOBAL_PID], 0) >> 24, type = numbers[LAUNCH_TYPE];

    inspect_set_geometry(&nsys->recording, &numbers[GRID], &numbers[BLOCK], false, &shape->launch);
    shape->figures.regs = numbers[REGS];
    shape->figures.static_smem = numbers[STATIC_SMEM];
    shape->figures.smem = numbers[DYNAMIC_SMEM];
    shape->launch.cluster = cluster_of(&numbers[CLUSTER]);
    if (numbers[CARVEOUT] >= 0 && numbers[CARVEOUT] <= 100)
        shape->launch.carveout = numbers[CARVEOUT];
    if (numbers[GREEN_CONTEXT] > 0) {
        int64_t id = in_process(pid, numbers[GREEN_CONTEXT]);
        const struct green_context *green = set_find(&nsys->green_contexts, &id);

        shape->launch.sms = green ? green->sms : 0;
    }
    shape->traits = proto_given(numbers[MANGLED]) ? 0 : INSPECT_NVIDIA_NAME;
    if (numbers[CLUSTER] > 0)
        shape->traits |= INSPECT_CLUSTERED;
    execution.configured_smem = numbers[CONFIGURED_SMEM];
    execution.call.cooperative =
        type >= 0 && type < LAUNCH_TYPES && nsys->cooperative_types >> type & 1;
    execution.device = in_process(pid, numbers[DEVICE]);
    execution.stream = numbers[STREAM];
    execution.reference = proto_or(numbers[MANGLED], numbers[DEMANGLED]);
    inspect_keep(&nsys->recording, &nsys->strings, &(struct string){.id = execution.reference});
    inspect_record_kernel(&nsys->recording, &execution, numbers[START], numbers[END], 0);
}

/* By default a graph is one row, without its kernels. */
static void take_graph(void *context, const struct inspect_table_row *row __attribute__((unused)))
{
    struct nsys *nsys = context;

    inspect_record_hidden(&nsys->recording, 1, "record with nsys profile --cuda-graph-trace=node");
}

static void take_string(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    struct string *string = set_find(&nsys->strings, &row->numbers[0]);

    if (string)
        string->name = inspect_recorded_name(&nsys->recording, row->texts[1]);
}

static void complete(void *context, struct inspect_execution *execution,
                     uint32_t tag __attribute__((unused)))
{
    const struct nsys *nsys = context;
    const struct string *string = set_find(&nsys->strings, &execution->reference);

    if (!(execution->shape.name = string->name))
        INSPECT_FAIL(nsys->recording.reader,
                     "damaged: a kernel's name is not in the table StringIds");
}

/* An export has only the tables for which there is data. */
static const struct inspect_table tables[] = {
    {"ENUM_CUDA_KERNEL_LAUNCH_TYPE", take_launch_type, {"id", "name"}},
    {"TARGET_INFO_GPU", take_gpu, {"id", "name", "smCount", "computeMajor", "computeMinor"}},
    {"TARGET_INFO_CUDA_DEVICE", take_cuda_device, {"gpuId", "pid", "cudaId", "numMultiprocessors"}},
    {"TARGET_INFO_CUDA_CONTEXT_INFO",
     take_context,
     {"processId", "contextId", "isGreenContext", "numMultiprocessors"}},
    /* clang-format off */
    {"CUPTI_ACTIVITY_KIND_KERNEL", take_kernel, {
        [START] = "start", "end", "globalPid", "deviceId", "streamId", "greenContextId",
        [MANGLED] = "mangledName", "demangledName", "launchType",
        [REGS] = "registersPerThread", "staticSharedMemory", "dynamicSharedMemory",
        [CARVEOUT] = "sharedMemoryRequestedPercentage", "sharedMemoryExecuted",
        [GRID] = "gridX", "gridY", "gridZ",
        [BLOCK] = "blockX", "blockY", "blockZ",
        [CLUSTER] = "clusterX", "clusterY", "clusterZ"}},
    /* clang-format on */
    {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", take_graph, {NULL}},
    {"StringIds", take_string, {"id", "value"}},
    {0},
};

int inspect_read_nsys(const struct inspect_scan *scan, struct inspect_database *database)
{
    struct nsys nsys = {.recording = inspect_begin_recording(scan, complete, &nsys),
                        .strings = SET_OF(struct string, name),
                        .gpus = SET_OF(struct gpu, sms),
                        .green_contexts = SET_OF(struct green_context, sms),
                        .cooperative_types = USUAL_COOPERATIVE_TYPES};
    int found = inspect_read_tables(database, tables, "", &nsys);

    if (found && inspect_end_recording(&nsys.recording) < 0)
        found = -1;
    set_free(&nsys.strings);
    set_free(&nsys.gpus);
    set_free(&nsys.green_contexts);
    return found;
}

/* CSV, from nsys stats */

enum csv_column {
    CSV_NAME,
    CSV_DEVICE,
    CSV_GREEN_CONTEXT,
    /* The rest are numbers. */
    CSV_START,
    CSV_DURATION,
    CSV_STREAM,
    CSV_REGS,
    CSV_GRID,
    CSV_BLOCK = CSV_GRID + 3,
    CSV_STATIC_SMEM = CSV_BLOCK + 3,
    CSV_DYNAMIC_SMEM,
    CSV_END,
};

static void check_header(void *context, struct inspect_csv *csv)
{
    const struct inspect_recording *recording = context;

    if (!inspect_has_column(csv, CSV_STATIC_SMEM) || !inspect_has_column(csv, CSV_DYNAMIC_SMEM))
        INSPECT_FAIL(recording->reader,
                     "line %zu: no columns are StcSMem and DymSMem, in (MB) or (B)", csv->line);
}

/* The power of 10 of the unit that ends the column's heading. */
static int scale_of(const struct inspect_csv *csv, enum csv_column column)
{
    const char *unit = strchr(csv->headings[column], '(');

    return unit && strcasecmp(unit, "(MB)") == 0 ? 6 : 0;
}

static int add_report_row(struct inspect_recording *recording, const struct inspect_csv *csv)
{
    struct inspect_execution execution = inspect_blank_execution(PROTO_NVIDIA);
    struct inspect_shape *shape = &execution.shape;
    int64_t numbers[CSV_END], rounding[CSV_END] = {0}, end;
    const char *name = inspect_cell(csv, CSV_NAME), *device = inspect_cell(csv, CSV_DEVICE);

    if (!*name)
        return INSPECT_FAIL(recording->reader,
                            "line %zu: truncated or damaged: it lacks a column or the name",
                            csv->line);
    /* A copy or a fill has neither a grid nor registers. */
    if (!*inspect_cell(csv, CSV_GRID) && !*inspect_cell(csv, CSV_REGS))
        return 0;
    for (int column = CSV_START; column < CSV_END; column++) {
        const char *text = inspect_cell(csv, column);

        numbers[column] =
            *text ? inspect_parse_printed(text, scale_of(csv, column), &rounding[column])
                  : PROTO_UNSET;
        if (numbers[column] == INSPECT_BAD_NUMBER && column >= CSV_REGS)
            return INSPECT_FAIL(recording->reader, "line %zu: '%.40s' must be a number", csv->line,
                                text);
    }
    shape->traits = INSPECT_NVIDIA_NAME;
    shape->figures.regs = numbers[CSV_REGS];
    shape->figures.static_smem = numbers[CSV_STATIC_SMEM];
    shape->figures.smem = numbers[CSV_DYNAMIC_SMEM];
    shape->launch.static_below = shape->launch.static_above = rounding[CSV_STATIC_SMEM];
    shape->launch.smem_below = shape->launch.smem_above = rounding[CSV_DYNAMIC_SMEM];
    if (inspect_parse_count(inspect_string(inspect_cell(csv, CSV_GREEN_CONTEXT))) > 0)
        shape->launch.sms = 0;
    execution.device = (int64_t)hash_text(HASH_START, device);
    execution.stream = numbers[CSV_STREAM];
    if (numbers[CSV_DURATION] < 0 ||
        __builtin_add_overflow(numbers[CSV_START], numbers[CSV_DURATION], &end))
        numbers[CSV_START] = end = PROTO_UNSET;
    /* A device is such as "NVIDIA H100 80GB HBM3 (0)". */
    const char *ordinal = strrchr(device, '(');
    struct inspect_bytes model = {
        device, ordinal && ordinal > device ? (size_t)(ordinal - 1 - device) : strlen(device)};
    shape->name = inspect_recorded_name(recording, inspect_string(name));
    inspect_set_geometry(recording, &numbers[CSV_GRID], &numbers[CSV_BLOCK], false, &shape->launch);
    inspect_record_gpu(recording, execution.device, model, "", PROTO_UNSET);
    inspect_record_kernel(recording, &execution, numbers[CSV_START], end, 0);
    return inspect_failed(recording->reader) ? -1 : 0;
}

/* Whether it ends as only a whole name does: "k<int>(float*)" or "[CUDA memset]". */
static bool is_closed(const char *name)
{
    int depth = 0;

    for (const char *at = name; *at; at++)
        depth += (strchr("(<[", *at) != NULL) - (strchr(")>]", *at) != NULL);
    return depth == 0 && fnmatch("*[])]", name, 0) == 0 &&
           fnmatch("*(anonymous namespace)", name, 0) != 0;
}

/*
 * An editor may save the last line without its end. That is taken if the name which ends it is
 * whole. It is also taken if it only repeats a launch: then a cut is as one between two lines.
 */
static void read_report_row(void *context, const struct inspect_csv *csv)
{
    struct inspect_recording *recording = context;
    size_t distinct = recording->executions.count;
    int result = add_report_row(recording, csv);

    if (csv->unended &&
        !(inspect_may_be_cut(csv, CSV_NAME) && is_closed(inspect_cell(csv, CSV_NAME))) &&
        (result < 0 || !*inspect_cell(csv, CSV_REGS) || recording->executions.count > distinct))
        proto_fail(&recording->reader->error, PROTO_INVALID,
                   "line %zu: truncated: it has no end, so its last cell may be cut", csv->line);
}

/* Times in another unit stay unknown. */
static const struct inspect_csv_format report = {
    .marks = {{"GrdX", "Reg/Trd"}},
    .headings = {"Name", "Device", "GreenCtx", "Start (ns)", "Duration (ns)", "Strm", "Reg/Trd",
                 "GrdX", "GrdY", "GrdZ", "BlkX", "BlkY", "BlkZ", "StcSMem (B)|StcSMem (MB)",
                 "DymSMem (B)|DymSMem (MB)"},
    .header = check_header,
    .row = read_report_row,
};

bool inspect_is_nsys_csv(const char *text)
{
    return inspect_has_csv(text, &report);
}

int inspect_scan_nsys_csv(const struct inspect_scan *scan, char *text)
{
    struct inspect_recording recording = inspect_begin_recording(scan, NULL, NULL);

    inspect_read_csv(text, &report, &recording, &scan->reader->error);
    return inspect_end_recording(&recording);
}
