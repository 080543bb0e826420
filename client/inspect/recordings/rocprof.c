/* What rocprofv3 writes: JSON, CSV and rocpd databases. ROCm's other profilers share the CSV. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/formats.h"
#include "client/inspect/input/json.h"
#include "client/inspect/input/text.h"
#include "client/inspect/recordings/recording.h"
#include "proto/base/hash.h"

/* The figures of all three forms. A dispatch's come first, and then a symbol's. */
enum field {
    KERNEL = 1,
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
    NUMBERS_END,
    NAME = NUMBERS_END,
    PRODUCT,
    FIELD_END,
};

struct rocprof {
    struct inspect_recording recording;
    struct set symbols;
    struct set tracks, timestamps; /* of rocpd's schema 4 */
    struct proto_buffer names;
    uint64_t process; /* a hash that tells each one's agents and kernels from the others' */
    bool has_agprs, has_odd_vgprs;
    int64_t numbers[NUMBERS_END]; /* of the record in hand */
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

static void unset_numbers(struct rocprof *rocprof)
{
    for (int field = 0; field < NUMBERS_END; field++)
        rocprof->numbers[field] = PROTO_UNSET;
}

static int64_t in_process(const struct rocprof *rocprof, int64_t id)
{
    return (int64_t)(rocprof->process ^ (uint64_t)id);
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

static int complete(void *context, struct inspect_execution *execution,
                    uint32_t tag __attribute__((unused)))
{
    struct rocprof *rocprof = context;
    struct inspect_shape *shape = &execution->shape;
    struct inspect_figures *figures = &shape->figures;

    if (!shape->name) {
        const struct symbol *symbol = set_find(&rocprof->symbols, &execution->reference);

        if (!symbol)
            return INSPECT_FAIL(rocprof->recording.reader,
                                "damaged: a dispatch is of a kernel that is not among the symbols");
        if (!symbol->name_length)
            return INSPECT_FAIL(rocprof->recording.reader,
                                "damaged: a dispatched kernel has no name");
        struct inspect_bytes name = {rocprof->names.data + symbol->name, symbol->name_length};
        if (!(shape->name = inspect_recorded_name(&rocprof->recording, name)))
            return -1;
        figures->regs = symbol->vgprs;
        figures->agprs = symbol->agprs;
        figures->sgprs = symbol->sgprs;
        if (proto_given(symbol->static_lds) &&
            (figures->smem >= 0 || !proto_given(figures->smem))) {
            shape->traits = 0;
            figures->static_smem = symbol->static_lds;
            if (proto_given(figures->smem))
                figures->smem = inspect_max(figures->smem - inspect_max(symbol->static_lds, 0), 0);
        }
    }
    correct_registers(rocprof, shape);
    return 0;
}

/* Totals do not show whether each axis ends in a whole block. */
static int read_geometry(struct rocprof *rocprof, struct inspect_launch *launch)
{
    const int64_t *numbers = rocprof->numbers;
    const int64_t grid[] = {numbers[FLAT_GRID], 1, 1}, block[] = {numbers[FLAT_BLOCK], 1, 1};

    if (proto_given(numbers[GRID]) || !proto_given(numbers[FLAT_GRID]))
        return inspect_set_geometry(&rocprof->recording, &numbers[GRID], &numbers[BLOCK], true,
                                    launch);
    if (inspect_set_geometry(&rocprof->recording, grid, block, true, launch) < 0)
        return -1;
    if (grid[0] % block[0])
        launch->blocks = PROTO_UNSET;
    return 0;
}

/* These take the record in hand. Without a name, a kernel's own figures come from its symbol. */
static int add_dispatch(struct rocprof *rocprof, const struct inspect_name *name)
{
    const int64_t *numbers = rocprof->numbers;
    struct inspect_execution execution = inspect_blank_execution(PROTO_AMD);
    struct inspect_shape *shape = &execution.shape;
    struct inspect_figures *figures = &shape->figures;

    if (read_geometry(rocprof, &shape->launch) < 0)
        return -1;
    shape->name = name;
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
    execution.device = in_process(rocprof, numbers[AGENT]);
    execution.stream = (int64_t)((uint64_t)numbers[QUEUE] << 24 ^ (uint64_t)numbers[STREAM]);
    execution.reference = name ? 0 : in_process(rocprof, numbers[KERNEL]);
    return inspect_record_kernel(&rocprof->recording, &execution, numbers[START], numbers[END], 0);
}

static int add_symbol(struct rocprof *rocprof, struct inspect_bytes name)
{
    const int64_t *numbers = rocprof->numbers;
    struct symbol symbol = {in_process(rocprof, numbers[KERNEL]),
                            numbers[STATIC_LDS],
                            numbers[VGPRS],
                            numbers[AGPRS],
                            numbers[SGPRS],
                            rocprof->names.length,
                            name.size};

    weigh_registers(rocprof, symbol.vgprs, symbol.agprs);
    if (!set_add(&rocprof->symbols, &symbol))
        return proto_no_memory(&rocprof->recording.reader->error);
    return inspect_append(rocprof->recording.reader, &rocprof->names, name.data, name.size);
}

/* The CPUs are agents too. */
static int add_agent(struct rocprof *rocprof, struct inspect_bytes name,
                     struct inspect_bytes product)
{
    char arch[PROTO_TARGET_SIZE];
    int64_t cus = rocprof->numbers[CUS];

    proto_clean_text(arch, sizeof arch, name.data, name.size);
    if (proto_target_vendor(arch) != PROTO_AMD)
        return 0;
    return inspect_record_gpu(&rocprof->recording, in_process(rocprof, rocprof->numbers[AGENT]),
                              product, arch, cus > 0 && proto_parse_gfx(arch).wgp ? cus / 2 : cus);
}

static void begin_rocprof(struct rocprof *rocprof, const struct inspect_scan *scan)
{
    *rocprof = (struct rocprof){.recording = inspect_begin_recording(scan),
                                .symbols = SET_OF(struct symbol, static_lds),
                                .tracks = SET_OF(struct lookup, values),
                                .timestamps = SET_OF(struct lookup, values)};
    rocprof->recording.complete = complete;
    rocprof->recording.context = rocprof;
    unset_numbers(rocprof);
}

static int end_rocprof(struct rocprof *rocprof, int result)
{
    result = inspect_end_recording(&rocprof->recording, result);
    set_free(&rocprof->symbols);
    set_free(&rocprof->tracks);
    set_free(&rocprof->timestamps);
    proto_buffer_free(&rocprof->names);
    return result;
}

/* JSON, from --output-format json */

enum record {
    DISPATCH_RECORD = FIELD_END,
    SYMBOL_RECORD,
    AGENT_RECORD,
    PROCESS_RECORD,
};

struct document {
    struct rocprof rocprof;
    struct proto_buffer name, product; /* of the record in hand */
};

#define LEAF INSPECT_JSON_LEAF
#define NODE INSPECT_JSON_NODE
#define NODES INSPECT_JSON_NODES
#define HANDLE(key, field) NODE(key, 0, NODES(LEAF("handle", field)))
#define AXES(key, field)                                                                           \
    NODE(key, 0, NODES(LEAF("x", field), LEAF("y", (field) + 1), LEAF("z", (field) + 2)))
#define ARRAY(key, record, members) NODE(key, 0, NODES(NODE("", record, members)))

static const struct inspect_json_node dispatch_info[] = {
    LEAF("kernel_id", KERNEL),
    HANDLE("agent_id", AGENT),
    HANDLE("queue_id", QUEUE),
    LEAF("group_segment_size", TOTAL_LDS),
    LEAF("private_segment_size", SCRATCH),
    AXES("grid_size", GRID),
    AXES("workgroup_size", BLOCK),
    {0},
};

static const struct inspect_json_node dispatch[] = {
    LEAF("start_timestamp", START),
    LEAF("end_timestamp", END),
    HANDLE("stream_id", STREAM),
    NODE("dispatch_info", 0, dispatch_info),
    {0},
};

static const struct inspect_json_node symbol[] = {
    LEAF("kernel_id", KERNEL),
    LEAF("kernel_name", NAME),
    LEAF("group_segment_size", STATIC_LDS),
    LEAF("arch_vgpr_count", VGPRS),
    LEAF("accum_vgpr_count", AGPRS),
    LEAF("sgpr_count", SGPRS),
    {0},
};

static const struct inspect_json_node agent[] = {
    HANDLE("id", AGENT),
    LEAF("name", NAME),
    LEAF("product_name", PRODUCT),
    LEAF("cu_count", CUS),
    {0},
};

static const struct inspect_json_node process[] = {
    ARRAY("agents", AGENT_RECORD, agent),
    ARRAY("kernel_symbols", SYMBOL_RECORD, symbol),
    NODE("buffer_records", 0, NODES(ARRAY("kernel_dispatch", DISPATCH_RECORD, dispatch))),
    {0},
};

static const struct inspect_json_node results =
    NODE("", 0, NODES(ARRAY("rocprofiler-sdk-tool", PROCESS_RECORD, process)));

bool inspect_is_rocprof_json(const char *head)
{
    return strstr(head, "\"rocprofiler-sdk-tool\"");
}

static int take_value(void *context, int field, size_t index __attribute__((unused)),
                      struct inspect_bytes text)
{
    struct document *document = context;
    struct rocprof *rocprof = &document->rocprof;
    struct proto_buffer *kept = field == NAME ? &document->name : &document->product;

    if (field < NUMBERS_END) {
        rocprof->numbers[field] = inspect_parse_count(text);
        return 0;
    }
    kept->length = 0;
    return inspect_append(rocprof->recording.reader, kept, text.data, text.size);
}

static int end_record(void *context, int record)
{
    struct document *document = context;
    struct rocprof *rocprof = &document->rocprof;
    struct inspect_bytes name = inspect_buffered(&document->name);
    int result = record == DISPATCH_RECORD ? add_dispatch(rocprof, NULL)
                 : record == SYMBOL_RECORD ? add_symbol(rocprof, name)
                 : record == AGENT_RECORD
                     ? add_agent(rocprof, name, inspect_buffered(&document->product))
                     : 0;

    if (record == PROCESS_RECORD)
        rocprof->process = hash_text(rocprof->process ^ HASH_START, "next");
    unset_numbers(rocprof);
    document->name.length = document->product.length = 0;
    return result;
}

int inspect_scan_rocprof_json(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct document document = {0};
    const struct inspect_json_reader reader = {&results, take_value, end_record, &document};

    begin_rocprof(&document.rocprof, scan);
    int result = inspect_stream_json(scan->reader->source, bytes, &reader, &scan->reader->error);
    proto_buffer_free(&document.name);
    proto_buffer_free(&document.product);
    return end_rocprof(&document.rocprof, result);
}

/* CSV */

#define LARGEST_AGENT_INFO (1 << 20)

struct heading {
    const char *text;
    enum field field;
};

static const struct heading dispatch_headings[] = {
    {"Kernel_Name", NAME},
    {"Dispatch_Id", DISPATCH},
    {"Agent_Id", AGENT},
    {"GPU_ID", AGENT},
    {"Queue_Id", QUEUE},
    {"Stream_Id", STREAM},
    {"Start_Timestamp", START},
    {"End_Timestamp", END},
    {"Group_Segment_Size", TOTAL_LDS},
    {"LDS_Block_Size", STATIC_LDS},
    {"LDS_Per_Workgroup", STATIC_LDS},
    {"Private_Segment_Size", SCRATCH},
    {"Scratch_Size", SCRATCH},
    {"Scratch_Per_Workitem", SCRATCH},
    {"VGPR_Count", VGPRS},
    {"Arch_VGPR", VGPRS},
    {"Accum_VGPR_Count", AGPRS},
    {"Accum_VGPR", AGPRS},
    {"SGPR_Count", SGPRS},
    {"SGPR", SGPRS},
    {"Wave_Size", WAVE},
    {"Grid_Size", FLAT_GRID},
    {"Grid_Size_X", GRID},
    {"Grid_Size_Y", GRID + 1},
    {"Grid_Size_Z", GRID + 2},
    {"Workgroup_Size", FLAT_BLOCK},
    {"Workgroup_Size_X", BLOCK},
    {"Workgroup_Size_Y", BLOCK + 1},
    {"Workgroup_Size_Z", BLOCK + 2},
    /* The first rocprof has these headings instead. */
    {"KernelName", NAME},
    {"gpu-id", AGENT},
    {"queue-id", QUEUE},
    {"BeginNs", START},
    {"EndNs", END},
    {"grd", FLAT_GRID},
    {"wgr", FLAT_BLOCK},
    {"lds", STATIC_LDS},
    {"scr", SCRATCH},
    {"vgpr", VGPRS},
    {0},
};

static const struct heading agent_headings[] = {
    {"Node_Id", AGENT}, {"Name", NAME}, {"Product_Name", PRODUCT}, {"Cu_Count", CUS}, {0},
};

struct table {
    struct inspect_csv csv;
    const struct heading *headings;
    const char *name_heading; /* by which a header is told */
    size_t columns[FIELD_END], width;
    bool has_counters; /* it has a row for each */
};

static void read_header(struct table *table)
{
    for (int field = 0; field < FIELD_END; field++)
        table->columns[field] = INSPECT_NO_COLUMN;
    for (const struct heading *heading = table->headings; heading->text; heading++) {
        if (table->columns[heading->field] == INSPECT_NO_COLUMN)
            table->columns[heading->field] = inspect_find_column(&table->csv, heading->text);
    }
    table->width = table->csv.count;
    while (!*inspect_cell(&table->csv, table->width - 1))
        table->width--;
    table->has_counters = inspect_find_column(&table->csv, "Counter_Name") != INSPECT_NO_COLUMN;
}

static struct inspect_bytes text_of(const struct table *table, enum field field)
{
    return inspect_string(inspect_cell(&table->csv, table->columns[field]));
}

static int read_numbers(struct rocprof *rocprof, const struct table *table)
{
    const struct inspect_csv *csv = &table->csv;
    struct inspect_reader *reader = rocprof->recording.reader;

    if (csv->count < table->width)
        return INSPECT_FAIL(reader, "line %zu: truncated or damaged: it has %zu of %zu columns",
                            csv->line, csv->count, table->width);
    if (table->headings == dispatch_headings && text_of(table, NAME).size == 0)
        return INSPECT_FAIL(reader, "line %zu: damaged: it has no Kernel_Name", csv->line);
    unset_numbers(rocprof);
    for (const struct heading *heading = table->headings; heading->text; heading++) {
        enum field field = heading->field;
        struct inspect_bytes text = text_of(table, field);

        /* Nearly every grid ends in 1, and a pasted text often lacks its last line end. */
        if (csv->unended && table->columns[field] == csv->count - 1 && field > END &&
            field < NUMBERS_END && !inspect_is(text, "1"))
            return INSPECT_FAIL(reader, "line %zu: truncated: it has no end, so %s may be cut",
                                csv->line, heading->text);
        if (field == AGENT)
            text = inspect_after(text, strcspn(text.data, "0123456789"));
        if (field >= NUMBERS_END || text.size == 0)
            continue;
        rocprof->numbers[field] = inspect_parse_printed(text.data, 0, &(int64_t){0});
        if (rocprof->numbers[field] < 0 && field > END)
            return INSPECT_FAIL(reader, "line %zu: %s must be a whole number, not '%.40s'",
                                csv->line, heading->text, text.data);
    }
    return 0;
}

static int read_rows(struct rocprof *rocprof, struct table *table)
{
    int64_t previous = PROTO_UNSET;
    int more;

    while ((more = inspect_next_row(&table->csv, &rocprof->recording.reader->error)) > 0) {
        /* Files that were joined have a header each. */
        if (!table->width ||
            inspect_find_column(&table->csv, table->name_heading) != INSPECT_NO_COLUMN) {
            read_header(table);
            previous = PROTO_UNSET;
            continue;
        }
        if (strcmp(inspect_cell(&table->csv, 0), "```") == 0)
            continue;
        if (read_numbers(rocprof, table) < 0)
            return -1;
        if (table->headings == agent_headings) {
            if (add_agent(rocprof, text_of(table, NAME), text_of(table, PRODUCT)) < 0)
                return -1;
            continue;
        }
        if (table->has_counters && proto_given(previous) && rocprof->numbers[DISPATCH] == previous)
            continue;
        previous = rocprof->numbers[DISPATCH];
        const struct inspect_name *name =
            inspect_recorded_name(&rocprof->recording, text_of(table, NAME));
        if (!name || add_dispatch(rocprof, name) < 0)
            return -1;
    }
    return more;
}

static int read_csv(struct rocprof *rocprof, char *text, const char *header,
                    const struct heading *headings)
{
    const char *name = inspect_find_csv_header(header, "KernelName", "grd") == header
                           ? "KernelName"
                           : headings->text;
    struct table table = {
        .csv = inspect_begin_csv(text, header, name), .headings = headings, .name_heading = name};
    int result = read_rows(rocprof, &table);

    proto_buffer_free(&table.csv.cells);
    return result;
}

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

static int read_agent_info(struct rocprof *rocprof)
{
    struct proto_error *error = &rocprof->recording.reader->error;
    struct inspect_file file = {0};
    char path[PATH_MAX];

    if (!find_agent_info(rocprof->recording.scan->path, path))
        return 0;
    char *text = inspect_load_file(path, &file, error) == 0
                     ? inspect_clean_input(inspect_file_bytes(&file), error)
                     : NULL;
    const char *header = text ? inspect_find_csv_header(text, "Node_Id", "Name") : NULL;
    int result = header ? read_csv(rocprof, text, header, agent_headings) : text ? 0 : -1;

    free(text);
    inspect_unload_file(&file);
    return result < 0 ? inspect_name_failure(error, path, error) : 0;
}

static const char *find_dispatch_header(const char *text)
{
    const char *header = inspect_find_csv_header(text, "Kernel_Name", "Grid_Size_X");

    header = header ? header : inspect_find_csv_header(text, "Kernel_Name", "Grid_Size");
    return header ? header : inspect_find_csv_header(text, "KernelName", "grd");
}

bool inspect_is_rocprof_csv(const char *text)
{
    return find_dispatch_header(text);
}

int inspect_scan_rocprof_csv(const struct inspect_scan *scan, char *text)
{
    struct rocprof rocprof;

    begin_rocprof(&rocprof, scan);
    int result = read_csv(&rocprof, text, find_dispatch_header(text), dispatch_headings);
    return end_rocprof(&rocprof, result < 0 ? -1 : read_agent_info(&rocprof));
}

/* rocpd, the SQLite database that rocprofv3 writes by default */

#define DISPATCH_TABLE "rocpd_kernel_dispatch"

#define TRACK_COLUMN STATIC_LDS /* the first after those that fill fields */

/* Each list is in the order of the fields that it fills, after the guid. */
static const char *const dispatch_columns[] = {
    "guid",
    "kernel_id",
    "agent_id",
    "queue_id",
    "stream_id",
    "start",
    "end",
    "group_segment_size",
    "private_segment_size",
    "grid_size_x",
    "grid_size_y",
    "grid_size_z",
    "workgroup_size_x",
    "workgroup_size_y",
    "workgroup_size_z",
    /* Schema 4 has these in place of the agent, the queue, the stream and the times. */
    "track_id",
    "start_id",
    "end_id",
    NULL,
};
static const char *const symbol_columns[] = {
    "guid",       "id", "kernel_name", "group_segment_size", "arch_vgpr_count", "accum_vgpr_count",
    "sgpr_count", NULL,
};
static const char *const agent_columns[] = {"guid", "id", "name", "product_name", "extdata", NULL};

/* A merged database tells its processes apart by their guid. */
static struct rocprof *begin_row(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = context;

    unset_numbers(rocprof);
    rocprof->process = hash_bytes(HASH_START, row->texts[0].data, row->texts[0].size);
    return rocprof;
}

static struct lookup *look_up(const struct rocprof *rocprof, const struct set *set, int64_t id)
{
    return proto_given(id) ? set_find(set, &(int64_t){in_process(rocprof, id)}) : NULL;
}

static int keep_lookup(struct rocprof *rocprof, struct set *set, struct lookup lookup)
{
    lookup.id = in_process(rocprof, lookup.id);
    return set_add(set, &lookup) ? 0 : proto_no_memory(&rocprof->recording.reader->error);
}

static int take_track(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = begin_row(context, row);
    const int64_t *numbers = row->numbers;

    return keep_lookup(rocprof, &rocprof->tracks,
                       (struct lookup){numbers[1], {numbers[2], numbers[3], numbers[4]}});
}

/* Most timestamps are those of calls, so only the ones that dispatches refer to are kept. */
static int want_timestamps(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = begin_row(context, row);

    for (int column = 1; column <= 2; column++)
        if (proto_given(row->numbers[column]) &&
            keep_lookup(rocprof, &rocprof->timestamps,
                        (struct lookup){row->numbers[column], {PROTO_UNSET}}) < 0)
            return -1;
    return 0;
}

static int take_timestamp(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = begin_row(context, row);
    struct lookup *wanted = look_up(rocprof, &rocprof->timestamps, row->numbers[1]);

    if (wanted)
        wanted->values[0] = row->numbers[2];
    return 0;
}

static int take_dispatch(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = begin_row(context, row);

    memcpy(&rocprof->numbers[KERNEL], &row->numbers[1], (STATIC_LDS - KERNEL) * sizeof(int64_t));
    const struct lookup *track = look_up(rocprof, &rocprof->tracks, row->numbers[TRACK_COLUMN]);
    if (track)
        memcpy(&rocprof->numbers[AGENT], track->values, sizeof track->values);
    for (int i = 0; track && i < 2; i++) {
        const struct lookup *time =
            look_up(rocprof, &rocprof->timestamps, row->numbers[TRACK_COLUMN + 1 + i]);

        rocprof->numbers[START + i] = time ? time->values[0] : PROTO_UNSET;
    }
    if (!proto_given(rocprof->numbers[AGENT]) || !proto_given(rocprof->numbers[START]) ||
        !proto_given(rocprof->numbers[END]) ||
        !(proto_given(rocprof->numbers[QUEUE]) || proto_given(rocprof->numbers[STREAM])))
        return INSPECT_FAIL(
            rocprof->recording.reader,
            "damaged, or of an unknown rocpd schema: a dispatch has no agent, queue or times");
    return add_dispatch(rocprof, NULL);
}

static int take_symbol(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = begin_row(context, row);

    rocprof->numbers[KERNEL] = row->numbers[1];
    memcpy(&rocprof->numbers[STATIC_LDS], &row->numbers[3], (CUS - STATIC_LDS) * sizeof(int64_t));
    return add_symbol(rocprof, row->texts[2]);
}

static int take_cus(void *context, int field, size_t index __attribute__((unused)),
                    struct inspect_bytes text)
{
    ((struct rocprof *)context)->numbers[field] = inspect_parse_count(text);
    return 0;
}

/* The rest of an agent is JSON, as in the other form. */
static int take_agent(void *context, const struct inspect_table_row *row)
{
    static const struct inspect_json_node members[] = {INSPECT_JSON_LEAF("cu_count", CUS), {0}};
    static const struct inspect_json_node extdata = INSPECT_JSON_NODE("", 0, members);
    struct rocprof *rocprof = begin_row(context, row);
    const struct inspect_json_reader reader = {&extdata, take_cus, NULL, rocprof};

    rocprof->numbers[AGENT] = row->numbers[1];
    if (row->texts[4].size &&
        inspect_stream_json(NULL, row->texts[4], &reader, &rocprof->recording.reader->error) < 0)
        return -1;
    return add_agent(rocprof, row->texts[2], row->texts[3]);
}

struct rocpd {
    struct rocprof *rocprof;
    struct inspect_database *database;
};

/* The tables of one process end in its id. */
static int take_process(void *context, const struct inspect_table_row *row)
{
    const struct {
        const char *stem;
        const char *const *columns;
        inspect_row_taker *take;
    } tables[] = {{"rocpd_info_agent", agent_columns, take_agent},
                  {"rocpd_info_kernel_symbol", symbol_columns, take_symbol},
                  {"rocpd_track",
                   INSPECT_COLUMNS("guid", "id", "agent_id", "queue_id", "stream_id"), take_track},
                  {DISPATCH_TABLE, INSPECT_COLUMNS("guid", "start_id", "end_id"), want_timestamps},
                  {"rocpd_timestamp", INSPECT_COLUMNS("guid", "id", "value"), take_timestamp},
                  {DISPATCH_TABLE, dispatch_columns, take_dispatch}};
    const struct rocpd *rocpd = context;
    struct inspect_bytes suffix = inspect_after(row->texts[0], sizeof DISPATCH_TABLE - 1);
    char name[256];

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        snprintf(name, sizeof name, "%s%s", tables[i].stem, suffix.data);
        if (inspect_read_table(rocpd->database, name, tables[i].columns, tables[i].take,
                               rocpd->rocprof) < 0)
            return -1;
    }
    return 0;
}

static int count_table(void *count, const struct inspect_table_row *row __attribute__((unused)))
{
    ++*(size_t *)count;
    return 0;
}

int inspect_read_rocpd(const struct inspect_scan *scan, struct inspect_database *database)
{
    struct rocprof rocprof;
    size_t count = 0;

    if (inspect_list_tables(database, DISPATCH_TABLE "*", count_table, &count) < 0)
        return -1;
    if (count == 0)
        return 0;
    begin_rocprof(&rocprof, scan);
    int result = inspect_list_tables(database, DISPATCH_TABLE "*", take_process,
                                     &(struct rocpd){&rocprof, database});
    return end_rocprof(&rocprof, result) < 0 ? -1 : 1;
}
