/* Reads the tables of dispatches that ROCm's profilers write as CSV. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/input/csv.h"
#include "client/inspect/input/decimal.h"
#include "client/inspect/input/text.h"
#include "client/inspect/recordings/rocprof.h"
#include "client/inspect/recordings/rocprof_records.h"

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
    {0},
};

static const struct heading agent_headings[] = {
    {"Node_Id", AGENT}, {"Name", NAME}, {"Product_Name", PRODUCT}, {"Cu_Count", CUS}, {0},
};

struct table {
    struct inspect_csv csv;
    const struct heading *headings;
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
    inspect_rocprof_forget(rocprof);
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
            inspect_find_column(&table->csv, table->headings->text) != INSPECT_NO_COLUMN) {
            read_header(table);
            previous = PROTO_UNSET;
            continue;
        }
        if (strcmp(inspect_cell(&table->csv, 0), "```") == 0)
            continue;
        if (read_numbers(rocprof, table) < 0)
            return -1;
        if (table->headings == agent_headings) {
            if (inspect_rocprof_add_agent(rocprof, text_of(table, NAME), text_of(table, PRODUCT)) <
                0)
                return -1;
            continue;
        }
        if (table->has_counters && proto_given(previous) && rocprof->numbers[DISPATCH] == previous)
            continue;
        previous = rocprof->numbers[DISPATCH];
        const struct inspect_name *name =
            inspect_recorded_name(&rocprof->recording, text_of(table, NAME));
        if (!name || inspect_rocprof_add_dispatch(rocprof, name) < 0)
            return -1;
    }
    return more;
}

static int read_csv(struct rocprof *rocprof, char *text, const char *header,
                    const struct heading *headings)
{
    struct table table = {.csv = inspect_begin_csv(text, header, headings->text),
                          .headings = headings};
    int result = read_rows(rocprof, &table);

    proto_buffer_free(&table.csv.cells);
    return result;
}

/* 1234_kernel_trace.csv has 1234_agent_info.csv. False if that is no small file. */
static bool find_agent_info(const char *path, char sibling[PATH_MAX])
{
    static const char *const suffixes[] = {"kernel_trace.csv", "counter_collection.csv"};
    struct stat status;

    for (size_t i = 0; path && i < sizeof suffixes / sizeof suffixes[0]; i++) {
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

    return header ? header : inspect_find_csv_header(text, "Kernel_Name", "Grid_Size");
}

bool inspect_is_rocprof_csv(const char *text)
{
    return find_dispatch_header(text);
}

int inspect_scan_rocprof_csv(const struct inspect_scan *scan, char *text)
{
    struct rocprof rocprof;

    inspect_rocprof_begin(&rocprof, scan);
    int result = read_csv(&rocprof, text, find_dispatch_header(text), dispatch_headings);
    return inspect_rocprof_end(&rocprof, result < 0 ? -1 : read_agent_info(&rocprof));
}
