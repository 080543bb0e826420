/* Reads the SQLite database that rocprofv3 writes by default. */
#include <stdio.h>

#include "client/inspect/input/decimal.h"
#include "client/inspect/input/json_stream.h"
#include "client/inspect/recordings/rocprof.h"
#include "client/inspect/recordings/rocprof_records.h"
#include "proto/base/hash.h"

#define DISPATCH_TABLE "rocpd_kernel_dispatch"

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

    inspect_rocprof_forget(rocprof);
    rocprof->process = hash_bytes(HASH_START, row->texts[0].data, row->texts[0].size);
    return rocprof;
}

static int take_dispatch(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = begin_row(context, row);

    memcpy(&rocprof->numbers[KERNEL], &row->numbers[1], (STATIC_LDS - KERNEL) * sizeof(int64_t));
    return inspect_rocprof_add_dispatch(rocprof, NULL);
}

static int take_symbol(void *context, const struct inspect_table_row *row)
{
    struct rocprof *rocprof = begin_row(context, row);

    rocprof->numbers[KERNEL] = row->numbers[1];
    memcpy(&rocprof->numbers[STATIC_LDS], &row->numbers[3], (CUS - STATIC_LDS) * sizeof(int64_t));
    return inspect_rocprof_add_symbol(rocprof, row->texts[2]);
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
    return inspect_rocprof_add_agent(rocprof, row->texts[2], row->texts[3]);
}

struct rocpd {
    struct rocprof *rocprof;
    struct inspect_database *database;
};

/* The tables of one process end in its id. */
static int take_process(void *context, const struct inspect_table_row *row)
{
    static const struct {
        const char *stem;
        const char *const *columns;
        inspect_row_taker *take;
    } tables[] = {{"rocpd_info_agent", agent_columns, take_agent},
                  {"rocpd_info_kernel_symbol", symbol_columns, take_symbol},
                  {DISPATCH_TABLE, dispatch_columns, take_dispatch}};
    const struct rocpd *rocpd = context;
    struct inspect_bytes suffix = inspect_after(row->texts[0], sizeof DISPATCH_TABLE - 1);
    char name[256];

    for (size_t i = 0; i < sizeof tables / sizeof tables[0]; i++) {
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
    inspect_rocprof_begin(&rocprof, scan);
    int result = inspect_list_tables(database, DISPATCH_TABLE "*", take_process,
                                     &(struct rocpd){&rocprof, database});
    return inspect_rocprof_end(&rocprof, result) < 0 ? -1 : 1;
}
