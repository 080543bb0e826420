/* What rocprofv3 writes: JSON, CSV and rocpd databases. ROCm's other profilers share the CSV. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/formats.h"
#include "client/inspect/input/json.h"
#include "client/inspect/input/text.h"
#include "client/inspect/recordings/recording.h"

/* The fields of all three forms. */
enum field {
    KERNEL,
    AGENT,
    QUEUE,
    STREAM,
    START,
    END,
    TOTAL_LDS,
    SCRATCH,
    GRID,
    BLOCK = GRID + 3,
    STATIC_LDS = BLOCK + 3,
    VGPRS,
    AGPRS,
    SGPRS,
    CUS,
    DISPATCH,
    WAVE,
    FLAT_GRID,
    FLAT_BLOCK,
    /* The rest are texts, or references to rocpd's other tables. */
    NAME,
    PRODUCT,
    COUNTER,
    GUID, /* by which a merged database tells its processes apart */
    AGENT_JSON,
    TRACK,
    START_ID,
    END_ID,
};

struct rocprof {
    struct inspect_recording recording;
    struct set symbols;
    struct proto_buffer names;
    bool has_agprs, has_odd_vgprs;

    uint64_t process;      /* in JSON: how many have ended */
    int64_t last_dispatch; /* in CSV */
    struct inspect_database *database;
    struct set tracks, timestamps; /* of rocpd's schema 4 */
};

#define LDS_STEP 512
#define SGPRS_OF_RDNA 128 /* which it reports for every kernel */
#define MOST_VGPRS 512

/* A row that a dispatch refers to: an agent, a queue and a stream, or a time. */
struct lookup {
    int64_t id, values[3];
};

struct symbol {
    int64_t id;
    int64_t static_lds, vgprs, agprs, sgprs;
    size_t name, name_length; /* in `names`: few of a library's kernels run */
};

/* Each process numbers its agents and its kernels for itself. */
static int64_t in_process(const struct rocprof *rocprof, const struct inspect_table_row *row,
                          enum field field)
{
    uint64_t process = set_hash(row->texts[GUID].data, row->texts[GUID].size) ^
                       set_hash(&rocprof->process, sizeof rocprof->process);

    return (int64_t)(process ^ (uint64_t)row->numbers[field]);
}

static void weigh_registers(struct rocprof *rocprof, int64_t vgprs, int64_t agprs)
{
    rocprof->has_agprs |= agprs > 0;
    rocprof->has_odd_vgprs |= vgprs > 0 && vgprs % 8 != 0;
}

/*
 * Releases that do not know gfx950 decode its descriptors as gfx900's: they report half of the
 * registers, and no AGPRs. The later ones always report a multiple of 8 in all.
 */
static void correct_registers(const struct rocprof *rocprof, struct inspect_shape *shape)
{
    struct inspect_figures *figures = &shape->figures;
    const char *arch = shape->gpu ? shape->gpu->arch : "";

    if (figures->sgprs == 0 || figures->sgprs == SGPRS_OF_RDNA)
        figures->sgprs = PROTO_UNSET;
    if (figures->regs == 0)
        figures->regs = PROTO_UNSET;
    if (figures->regs < 0 || figures->regs > MOST_VGPRS)
        return;
    bool gfx95 = strncmp(arch, "gfx95", 5) == 0;
    if (!proto_given(figures->agprs) && (!arch[0] || proto_parse_gfx(arch).agprs)) {
        shape->launch.regs_max = MOST_VGPRS;
    } else if (gfx95 && !rocprof->has_agprs && rocprof->has_odd_vgprs) {
        figures->regs *= 2;
        figures->agprs = PROTO_UNSET;
    } else if ((gfx95 || !arch[0]) && !rocprof->has_agprs) {
        shape->launch.regs_max = 2 * figures->regs;
    }
}

static void complete(void *context, struct inspect_execution *execution,
                     uint32_t tag __attribute__((unused)))
{
    struct rocprof *rocprof = context;
    struct inspect_shape *shape = &execution->shape;
    struct inspect_figures *figures = &shape->figures;

    if (!shape->name) {
        const struct symbol *symbol = set_find(&rocprof->symbols, &execution->reference);

        if (!symbol || !symbol->name_length) {
            INSPECT_FAIL(rocprof->recording.reader,
                         symbol
                             ? "damaged: a dispatched kernel has no name"
                             : "damaged: a dispatch is of a kernel that is not among the symbols");
            return;
        }
        struct inspect_bytes name = {rocprof->names.data + symbol->name, symbol->name_length};
        shape->name = inspect_recorded_name(&rocprof->recording, name);
        figures->regs = symbol->vgprs;
        figures->agprs = symbol->agprs;
        figures->sgprs = symbol->sgprs;
        if (proto_given(symbol->static_lds) &&
            (figures->smem >= 0 || !proto_given(figures->smem))) {
            shape->traits = 0;
            figures->static_smem = symbol->static_lds;
            if (proto_given(figures->smem))
                figures->smem = most_of(figures->smem - most_of(symbol->static_lds, 0), 0);
        }
    }
    correct_registers(rocprof, shape);
}

/* Totals do not show whether each axis ends in a whole block. */
static void read_geometry(struct rocprof *rocprof, const int64_t *numbers,
                          struct inspect_launch *launch)
{
    const int64_t grid[] = {numbers[FLAT_GRID], 1, 1}, block[] = {numbers[FLAT_BLOCK], 1, 1};
    bool flat = !proto_given(numbers[GRID]) && proto_given(numbers[FLAT_GRID]);

    inspect_set_geometry(&rocprof->recording, flat ? grid : &numbers[GRID],
                         flat ? block : &numbers[BLOCK], true, launch);
    if (flat && grid[0] % launch->threads)
        launch->blocks = PROTO_UNSET;
}

/* Without a name, a kernel's own figures come from its symbol. */
static void take_dispatch(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;
    const int64_t *numbers = row->numbers;
    struct inspect_execution execution = inspect_blank_execution(PROTO_AMD);
    struct inspect_shape *shape = &execution.shape;
    struct inspect_figures *figures = &shape->figures;

    read_geometry(rocprof, numbers, &shape->launch);
    if (row->texts[NAME].size)
        shape->name = inspect_recorded_name(&rocprof->recording, row->texts[NAME]);
    figures->regs = numbers[VGPRS];
    figures->agprs = numbers[AGPRS];
    figures->sgprs = numbers[SGPRS];
    figures->stack = numbers[SCRATCH];
    if (numbers[WAVE] == 32 || numbers[WAVE] == 64)
        figures->wave = numbers[WAVE];
    if (proto_given(numbers[TOTAL_LDS])) {
        shape->traits = INSPECT_ONE_SMEM;
        figures->smem = numbers[TOTAL_LDS];
        figures->static_smem = 0;
    } else if (proto_given(numbers[STATIC_LDS])) {
        figures->static_smem = numbers[STATIC_LDS];
        shape->launch.static_below = numbers[STATIC_LDS] > 0 ? LDS_STEP - 1 : 0;
    }
    weigh_registers(rocprof, figures->regs, figures->agprs);
    execution.device = in_process(rocprof, row, AGENT);
    execution.stream = (int64_t)((uint64_t)numbers[QUEUE] << 24 ^ (uint64_t)numbers[STREAM]);
    execution.reference = shape->name ? 0 : in_process(rocprof, row, KERNEL);
    inspect_record_kernel(&rocprof->recording, &execution, numbers[START], numbers[END], 0);
}

static void take_symbol(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;
    const int64_t *numbers = row->numbers;
    struct inspect_bytes name = row->texts[NAME];
    struct symbol symbol = {in_process(rocprof, row, KERNEL),
                            numbers[STATIC_LDS],
                            numbers[VGPRS],
                            numbers[AGPRS],
                            numbers[SGPRS],
                            rocprof->names.length,
                            name.size};

    weigh_registers(rocprof, symbol.vgprs, symbol.agprs);
    inspect_keep(&rocprof->recording, &rocprof->symbols, &symbol);
    inspect_append(rocprof->recording.reader, &rocprof->names, name.data, name.size);
}

/* The CPUs are agents too. */
static void take_agent(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;
    char arch[PROTO_TARGET_SIZE];
    int64_t cus = row->numbers[CUS];

    proto_clean_text(arch, sizeof arch, row->texts[NAME].data, row->texts[NAME].size);
    if (proto_target_vendor(arch) == PROTO_AMD)
        inspect_record_gpu(&rocprof->recording, in_process(rocprof, row, AGENT),
                           row->texts[PRODUCT], arch,
                           cus > 0 && proto_parse_gfx(arch).wgp ? cus / 2 : cus);
}

static void begin_rocprof(struct rocprof *rocprof, const struct inspect_scan *scan)
{
    *rocprof = (struct rocprof){.recording = inspect_begin_recording(scan, complete, rocprof),
                                .symbols = SET_OF(struct symbol, static_lds),
                                .tracks = SET_OF(struct lookup, values),
                                .timestamps = SET_OF(struct lookup, values)};
}

static int end_rocprof(struct rocprof *rocprof)
{
    int result = inspect_end_recording(&rocprof->recording);

    set_free(&rocprof->symbols);
    set_free(&rocprof->tracks);
    set_free(&rocprof->timestamps);
    proto_buffer_free(&rocprof->names);
    return result;
}

/* JSON, from --output-format json */

static void end_process(void *context, const struct inspect_table_row *row __attribute__((unused)))
{
    ((struct rocprof *)context)->process++;
}

#define COUNT INSPECT_JSON_COUNT
#define TEXT INSPECT_JSON_TEXT
#define NODE INSPECT_JSON_NODE
#define HANDLE(key, field) NODE(key, COUNT("handle", field))
#define AXES(key, field)                                                                           \
    NODE(key, COUNT("x", field), COUNT("y", (field) + 1), COUNT("z", (field) + 2))
#define ARRAY(key, take, members) NODE(key, INSPECT_JSON_RECORD("", take, members))

static const struct inspect_json_node dispatch[] = {
    COUNT("start_timestamp", START),
    COUNT("end_timestamp", END),
    HANDLE("stream_id", STREAM),
    NODE("dispatch_info", COUNT("kernel_id", KERNEL), HANDLE("agent_id", AGENT),
         HANDLE("queue_id", QUEUE), COUNT("group_segment_size", TOTAL_LDS),
         COUNT("private_segment_size", SCRATCH), AXES("grid_size", GRID),
         AXES("workgroup_size", BLOCK)),
    {0},
};

static const struct inspect_json_node symbol[] = {
    COUNT("kernel_id", KERNEL),
    TEXT("kernel_name", NAME),
    COUNT("group_segment_size", STATIC_LDS),
    COUNT("arch_vgpr_count", VGPRS),
    COUNT("accum_vgpr_count", AGPRS),
    COUNT("sgpr_count", SGPRS),
    {0},
};

static const struct inspect_json_node agent[] = {
    HANDLE("id", AGENT),
    TEXT("name", NAME),
    TEXT("product_name", PRODUCT),
    COUNT("cu_count", CUS),
    {0},
};

static const struct inspect_json_node process[] = {
    ARRAY("agents", take_agent, agent),
    ARRAY("kernel_symbols", take_symbol, symbol),
    NODE("buffer_records", ARRAY("kernel_dispatch", take_dispatch, dispatch)),
    {0},
};

static const struct inspect_json_node results =
    NODE("", ARRAY("rocprofiler-sdk-tool", end_process, process));

bool inspect_is_rocprof_json(const char *head)
{
    return strstr(head, "\"rocprofiler-sdk-tool\"");
}

int inspect_scan_rocprof_json(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct rocprof rocprof;

    begin_rocprof(&rocprof, scan);
    inspect_stream_json(scan->reader->source, bytes, &results, &rocprof, &scan->reader->error);
    return end_rocprof(&rocprof);
}

/* CSV */

#define LARGEST_AGENT_INFO (1 << 20)

static int read_cells(struct rocprof *rocprof, const struct inspect_csv *csv,
                      struct inspect_table_row *row)
{
    struct inspect_reader *reader = rocprof->recording.reader;

    inspect_clear_row(row, UINT32_MAX);
    row->texts[NAME] = inspect_string(inspect_cell(csv, NAME));
    row->texts[PRODUCT] = inspect_string(inspect_cell(csv, PRODUCT));
    for (int field = 0; field < NAME; field++) {
        const char *text = inspect_cell(csv, field);

        /* Nearly every grid ends in 1, and a pasted text often lacks its last line end. */
        if (field > END && inspect_may_be_cut(csv, field) && strcmp(text, "1") != 0)
            return INSPECT_FAIL(reader, "line %zu: truncated: it has no end, so %s may be cut",
                                csv->line, csv->headings[field]);
        if (field == AGENT)
            text += strcspn(text, "0123456789");
        if (!*text)
            continue;
        row->numbers[field] = inspect_parse_printed(text, 0, &(int64_t){0});
        if (row->numbers[field] < 0 && field > END)
            return INSPECT_FAIL(reader, "line %zu: %s must be a whole number, not '%.40s'",
                                csv->line, csv->headings[field], text);
    }
    return 0;
}

static void begin_dispatches(void *context, struct inspect_csv *csv __attribute__((unused)))
{
    ((struct rocprof *)context)->last_dispatch = PROTO_UNSET;
}

static void read_dispatch(void *context, const struct inspect_csv *csv)
{
    struct rocprof *rocprof = context;
    int64_t previous = rocprof->last_dispatch;
    struct inspect_table_row row;

    if (!*inspect_cell(csv, NAME))
        INSPECT_FAIL(rocprof->recording.reader, "line %zu: damaged: it has no Kernel_Name",
                     csv->line);
    read_cells(rocprof, csv, &row);
    rocprof->last_dispatch = row.numbers[DISPATCH];
    /* A table of counters has a row for each counter of a dispatch. */
    if (!inspect_has_column(csv, COUNTER) || !proto_given(previous) ||
        row.numbers[DISPATCH] != previous)
        take_dispatch(rocprof, &row);
}

static void read_agent(void *context, const struct inspect_csv *csv)
{
    struct inspect_table_row row;

    read_cells(context, csv, &row);
    take_agent(context, &row);
}

/* The headings in lower case or without an underscore are those of the first rocprof. */
static const struct inspect_csv_format dispatches = {
    .marks = {{"Kernel_Name", "Grid_Size_X"}, {"Kernel_Name", "Grid_Size"}, {"KernelName", "grd"}},
    /* clang-format off */
    .headings = {
        [NAME] = "Kernel_Name|KernelName", [DISPATCH] = "Dispatch_Id", [COUNTER] = "Counter_Name",
        [AGENT] = "Agent_Id|GPU_ID|gpu-id", [QUEUE] = "Queue_Id|queue-id", [STREAM] = "Stream_Id",
        [START] = "Start_Timestamp|BeginNs", [END] = "End_Timestamp|EndNs",
        [TOTAL_LDS] = "Group_Segment_Size", [STATIC_LDS] = "LDS_Block_Size|LDS_Per_Workgroup|lds",
        [SCRATCH] = "Private_Segment_Size|Scratch_Size|Scratch_Per_Workitem|scr",
        [VGPRS] = "VGPR_Count|Arch_VGPR|vgpr", [AGPRS] = "Accum_VGPR_Count|Accum_VGPR",
        [SGPRS] = "SGPR_Count|SGPR", [WAVE] = "Wave_Size",
        [GRID] = "Grid_Size_X", "Grid_Size_Y", "Grid_Size_Z",
        [BLOCK] = "Workgroup_Size_X", "Workgroup_Size_Y", "Workgroup_Size_Z",
        [FLAT_GRID] = "Grid_Size|grd", [FLAT_BLOCK] = "Workgroup_Size|wgr"},
    /* clang-format on */
    .header = begin_dispatches,
    .row = read_dispatch,
};

static const struct inspect_csv_format agents = {
    .marks = {{"Node_Id", "Name"}},
    .headings = {[AGENT] = "Node_Id",
                 [NAME] = "Name",
                 [PRODUCT] = "Product_Name",
                 [CUS] = "Cu_Count"},
    .row = read_agent,
};

/* 1234_kernel_trace.csv has 1234_agent_info.csv. False if that is no small file. */
static bool find_agent_info(const char *path, char sibling[PATH_MAX])
{
    static const char *const suffixes[] = {"kernel_trace.csv", "counter_collection.csv"};
    struct stat status;

    for (size_t i = 0; path && i < COUNT_OF(suffixes); i++) {
        int stem = (int)strlen(path) - (int)strlen(suffixes[i]);

        if (stem >= 0 && strcmp(path + stem, suffixes[i]) == 0)
            return snprintf(sibling, PATH_MAX, "%.*sagent_info.csv", stem, path) < PATH_MAX &&
                   stat(sibling, &status) == 0 && S_ISREG(status.st_mode) &&
                   status.st_size <= LARGEST_AGENT_INFO;
    }
    return false;
}

static void read_agent_info(struct rocprof *rocprof)
{
    struct proto_error *error = &rocprof->recording.reader->error;
    SCOPED(inspect_unload_file) struct inspect_file file = {0};
    char path[PATH_MAX];

    if (error->code || !find_agent_info(rocprof->recording.scan->path, path))
        return;
    SCOPED_FREE char *text = inspect_load_file(path, &file, error) == 0
                                 ? inspect_clean_input(inspect_file_bytes(&file), error)
                                 : NULL;
    if (text)
        inspect_read_csv(text, &agents, rocprof, error);
    if (error->code)
        inspect_name_failure(error, path, error);
}

bool inspect_is_rocprof_csv(const char *text)
{
    return inspect_has_csv(text, &dispatches);
}

int inspect_scan_rocprof_csv(const struct inspect_scan *scan, char *text)
{
    struct rocprof rocprof;

    begin_rocprof(&rocprof, scan);
    inspect_read_csv(text, &dispatches, &rocprof, &scan->reader->error);
    read_agent_info(&rocprof);
    return end_rocprof(&rocprof);
}

/* rocpd, the SQLite database that rocprofv3 writes by default */

#define DISPATCH_TABLE "rocpd_kernel_dispatch"

static struct lookup *look_up(const struct rocprof *rocprof, const struct set *set,
                              const struct inspect_table_row *row, enum field field)
{
    return proto_given(row->numbers[field])
               ? set_find(set, &(int64_t){in_process(rocprof, row, field)})
               : NULL;
}

static void take_track(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;
    struct lookup track = {in_process(rocprof, row, TRACK),
                           {row->numbers[AGENT], row->numbers[QUEUE], row->numbers[STREAM]}};

    inspect_keep(&rocprof->recording, &rocprof->tracks, &track);
}

/* Most timestamps are those of calls, so only the ones that dispatches refer to are kept. */
static void want_timestamps(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;

    for (enum field field = START_ID; field <= END_ID; field++) {
        if (proto_given(row->numbers[field]))
            inspect_keep(&rocprof->recording, &rocprof->timestamps,
                         &(struct lookup){in_process(rocprof, row, field), {PROTO_UNSET}});
    }
}

static void take_timestamp(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;
    struct lookup *wanted = look_up(rocprof, &rocprof->timestamps, row, START_ID);

    if (wanted)
        wanted->values[0] = row->numbers[START];
}

/* Schema 4 has references in place of the agent, the queue, the stream and the times. */
static void take_stored_dispatch(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;
    const struct lookup *track = look_up(rocprof, &rocprof->tracks, row, TRACK);
    struct inspect_table_row whole = *row;
    int64_t *numbers = whole.numbers;

    if (track) {
        const struct lookup *start = look_up(rocprof, &rocprof->timestamps, row, START_ID),
                            *end = look_up(rocprof, &rocprof->timestamps, row, END_ID);

        memcpy(&numbers[AGENT], track->values, sizeof track->values);
        numbers[START] = start ? start->values[0] : PROTO_UNSET;
        numbers[END] = end ? end->values[0] : PROTO_UNSET;
    }
    if (!proto_given(numbers[AGENT]) || !proto_given(numbers[START]) ||
        !proto_given(numbers[END]) ||
        !(proto_given(numbers[QUEUE]) || proto_given(numbers[STREAM])))
        INSPECT_FAIL(
            rocprof->recording.reader,
            "damaged, or of an unknown rocpd schema: a dispatch has no agent, queue or times");
    take_dispatch(rocprof, &whole);
}

static void take_cus(void *cus, const struct inspect_table_row *row)
{
    *(int64_t *)cus = row->numbers[CUS];
}

/* The rest of an agent is JSON, as in the other form. */
static void take_stored_agent(void *context, const struct inspect_table_row *row)
{
    static const struct inspect_json_node rest = INSPECT_JSON_RECORD("", take_cus, agent);
    struct rocprof *rocprof = context;
    struct inspect_table_row whole = *row;

    if (row->texts[AGENT_JSON].size)
        inspect_stream_json(NULL, row->texts[AGENT_JSON], &rest, &whole.numbers[CUS],
                            &rocprof->recording.reader->error);
    take_agent(rocprof, &whole);
}

/* clang-format off */
static const struct inspect_table tables[] = {
    {"rocpd_info_agent", take_stored_agent, {
        [GUID] = "guid", [AGENT] = "id", [NAME] = "name", [PRODUCT] = "product_name",
        [AGENT_JSON] = "extdata"}},
    {"rocpd_info_kernel_symbol", take_symbol, {
        [GUID] = "guid", [KERNEL] = "id", [NAME] = "kernel_name", [STATIC_LDS] = "group_segment_size",
        [VGPRS] = "arch_vgpr_count", [AGPRS] = "accum_vgpr_count", [SGPRS] = "sgpr_count"}},
    {"rocpd_track", take_track, {
        [GUID] = "guid", [TRACK] = "id", [AGENT] = "agent_id", "queue_id", "stream_id"}},
    {DISPATCH_TABLE, want_timestamps, {[GUID] = "guid", [START_ID] = "start_id", "end_id"}},
    {"rocpd_timestamp", take_timestamp, {[GUID] = "guid", [START_ID] = "id", [START] = "value"}},
    {DISPATCH_TABLE, take_stored_dispatch, {
        [GUID] = "guid", [KERNEL] = "kernel_id", [AGENT] = "agent_id", "queue_id", "stream_id",
        [START] = "start", "end", [TRACK] = "track_id", [START_ID] = "start_id", "end_id",
        [TOTAL_LDS] = "group_segment_size", [SCRATCH] = "private_segment_size",
        [GRID] = "grid_size_x", "grid_size_y", "grid_size_z",
        [BLOCK] = "workgroup_size_x", "workgroup_size_y", "workgroup_size_z"}},
    {0},
};
/* clang-format on */

/* The tables of one process end in its id. */
static void take_process(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;
    struct inspect_bytes suffix = inspect_after(row->texts[0], strlen(DISPATCH_TABLE));

    inspect_read_tables(rocprof->database, tables, suffix.data, rocprof);
}

int inspect_read_rocpd(const struct inspect_scan *scan, struct inspect_database *database)
{
    struct rocprof rocprof;

    begin_rocprof(&rocprof, scan);
    rocprof.database = database;
    int found = inspect_list_tables(database, DISPATCH_TABLE "*", take_process, &rocprof);
    return found && end_rocprof(&rocprof) < 0 ? -1 : found;
}
