/* Reads what rocprofv3 writes with --output-format json. */
#include "client/inspect/input/decimal.h"
#include "client/inspect/input/json_stream.h"
#include "client/inspect/recordings/rocprof.h"
#include "client/inspect/recordings/rocprof_records.h"
#include "proto/base/hash.h"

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
    int result =
        record == DISPATCH_RECORD ? inspect_rocprof_add_dispatch(rocprof, NULL)
        : record == SYMBOL_RECORD ? inspect_rocprof_add_symbol(rocprof, name)
        : record == AGENT_RECORD
            ? inspect_rocprof_add_agent(rocprof, name, inspect_buffered(&document->product))
            : 0;

    if (record == PROCESS_RECORD)
        rocprof->process = hash_text(rocprof->process ^ HASH_START, "next");
    inspect_rocprof_forget(rocprof);
    document->name.length = document->product.length = 0;
    return result;
}

int inspect_scan_rocprof_json(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct document document = {0};
    const struct inspect_json_reader reader = {&results, take_value, end_record, &document};

    inspect_rocprof_begin(&document.rocprof, scan);
    int result = inspect_stream_json(scan->reader->source, bytes, &reader, &scan->reader->error);
    proto_buffer_free(&document.name);
    proto_buffer_free(&document.product);
    return inspect_rocprof_end(&document.rocprof, result);
}
