/* What Nsight Systems exports as SQLite. */
#include "client/inspect/formats.h"

#include "client/inspect/recordings/recording.h"

#define COLUMNS(...) ((const char *const[]){__VA_ARGS__, NULL})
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

static const char *const kernel_columns[] = {
    "start",
    "end",
    "globalPid",
    "deviceId",
    "streamId",
    "greenContextId",
    "mangledName",
    "demangledName",
    "launchType",
    "registersPerThread",
    "staticSharedMemory",
    "dynamicSharedMemory",
    "sharedMemoryRequestedPercentage",
    "sharedMemoryExecuted",
    "gridX",
    "gridY",
    "gridZ",
    "blockX",
    "blockY",
    "blockZ",
    "clusterX",
    "clusterY",
    "clusterZ",
    NULL,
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

static int add(struct nsys *nsys, struct set *set, const void *item)
{
    return set_add(set, item) ? 0 : proto_no_memory(&nsys->recording.reader->error);
}

static int take_launch_type(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;

    if (row->numbers[0] < 0 || row->numbers[0] >= LAUNCH_TYPES)
        return 0;
    nsys->cooperative_types &= ~(1u << row->numbers[0]);
    if (strstr(row->texts[1].data, "COOPERATIVE"))
        nsys->cooperative_types |= 1u << row->numbers[0];
    return 0;
}

static int take_gpu(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    struct gpu gpu = {.id = row->numbers[0], .sms = row->numbers[2]};

    proto_clean_text(gpu.name, sizeof gpu.name, row->texts[1].data, row->texts[1].size);
    inspect_name_capability(gpu.arch, row->numbers[3], row->numbers[4]);
    if (add(nsys, &nsys->gpus, &gpu) < 0)
        return -1;
    /* No process knows it by this number, but it counts among the node's models. */
    return inspect_record_gpu(&nsys->recording, -(int64_t)nsys->gpus.count,
                              inspect_string(gpu.name), gpu.arch, gpu.sms);
}

static int take_cuda_device(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    const struct gpu *gpu = set_find(&nsys->gpus, &row->numbers[0]);
    int64_t sms = row->numbers[3]; /* fewer in a MIG instance */

    return gpu ? inspect_record_gpu(&nsys->recording, in_process(row->numbers[1], row->numbers[2]),
                                    inspect_string(gpu->name), gpu->arch, sms > 0 ? sms : gpu->sms)
               : 0;
}

static int take_context(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    struct green_context green = {in_process(row->numbers[0], row->numbers[1]), row->numbers[3]};

    return row->numbers[2] > 0 && green.sms > 0 ? add(nsys, &nsys->green_contexts, &green) : 0;
}

static int64_t cluster_of(const int64_t axes[3])
{
    int64_t size = 1;

    for (int axis = 0; axis < 3; axis++) {
        if (axes[axis] < 0 || axes[axis] > INSPECT_LARGEST_CLUSTER)
            return axes[axis];
        size *= inspect_max(axes[axis], 1);
    }
    return size;
}

static int take_kernel(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    const int64_t *numbers = row->numbers;
    struct inspect_sighting sighting = inspect_blank_sighting(PROTO_NVIDIA);
    struct inspect_shape *shape = &sighting.shape;
    int64_t pid = inspect_max(numbers[GLOBAL_PID], 0) >> 24, type = numbers[LAUNCH_TYPE];

    if (inspect_set_geometry(&nsys->recording, &numbers[GRID], &numbers[BLOCK], false,
                             &shape->launch) < 0)
        return -1;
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
    shape->traits = proto_given(numbers[MANGLED]) ? 0 : INSPECT_RESPELT;
    if (numbers[CLUSTER] > 0)
        shape->traits |= INSPECT_CLUSTERED;
    sighting.configured_smem = numbers[CONFIGURED_SMEM];
    sighting.call.cooperative =
        type >= 0 && type < LAUNCH_TYPES && nsys->cooperative_types >> type & 1;
    sighting.device = in_process(pid, numbers[DEVICE]);
    sighting.stream = numbers[STREAM];
    sighting.reference = proto_or(numbers[MANGLED], numbers[DEMANGLED]);
    if (add(nsys, &nsys->strings, &(struct string){.id = sighting.reference}) < 0)
        return -1;
    return inspect_record_kernel(&nsys->recording, &sighting, numbers[START], numbers[END], 0);
}

/* By default a graph is one row, without its kernels. */
static int take_graph(void *context, const struct inspect_table_row *row __attribute__((unused)))
{
    struct nsys *nsys = context;

    inspect_record_hidden(&nsys->recording, 1, "record with nsys profile --cuda-graph-trace=node");
    return 0;
}

static int take_string(void *context, const struct inspect_table_row *row)
{
    struct nsys *nsys = context;
    struct string *string = set_find(&nsys->strings, &row->numbers[0]);

    return !string || (string->name = inspect_recorded_name(&nsys->recording, row->texts[1])) ? 0
                                                                                              : -1;
}

static int complete(void *context, struct inspect_sighting *sighting,
                    uint32_t tag __attribute__((unused)))
{
    const struct nsys *nsys = context;
    const struct string *string = set_find(&nsys->strings, &sighting->reference);

    sighting->shape.name = string->name;
    return string->name ? 0
                        : INSPECT_FAIL(nsys->recording.reader,
                                       "damaged: a kernel's name is not in the table StringIds");
}

/* An export has only the tables for which there is data. */
static int read_tables(struct nsys *nsys, struct inspect_database *database)
{
    const struct {
        const char *name;
        const char *const *columns;
        inspect_row_taker *take;
    } tables[] = {
        {"ENUM_CUDA_KERNEL_LAUNCH_TYPE", COLUMNS("id", "name"), take_launch_type},
        {"TARGET_INFO_GPU", COLUMNS("id", "name", "smCount", "computeMajor", "computeMinor"),
         take_gpu},
        {"TARGET_INFO_CUDA_DEVICE", COLUMNS("gpuId", "pid", "cudaId", "numMultiprocessors"),
         take_cuda_device},
        {"TARGET_INFO_CUDA_CONTEXT_INFO",
         COLUMNS("processId", "contextId", "isGreenContext", "numMultiprocessors"), take_context},
        {"CUPTI_ACTIVITY_KIND_KERNEL", kernel_columns, take_kernel},
        {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", COLUMNS("start"), take_graph},
        {"StringIds", COLUMNS("id", "value"), take_string},
    };
    int found = 0;

    for (size_t i = 0; i < sizeof tables / sizeof tables[0] && found >= 0; i++)
        found |=
            inspect_read_table(database, tables[i].name, tables[i].columns, tables[i].take, nsys);
    return found;
}

int inspect_read_nsys(const struct inspect_scan *scan, struct inspect_database *database)
{
    struct nsys nsys = {.recording = inspect_begin_recording(scan),
                        .strings = SET_OF(struct string, name),
                        .gpus = SET_OF(struct gpu, sms),
                        .green_contexts = SET_OF(struct green_context, sms),
                        .cooperative_types = USUAL_COOPERATIVE_TYPES};

    nsys.recording.complete = complete;
    nsys.recording.context = &nsys;
    int found = read_tables(&nsys, database);
    if (found && inspect_end_recording(&nsys.recording, found < 0 ? -1 : 0) < 0)
        found = -1;
    set_free(&nsys.strings);
    set_free(&nsys.gpus);
    set_free(&nsys.green_contexts);
    return found;
}
