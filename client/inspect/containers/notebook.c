/* Jupyter notebooks: what their cells printed, as one log. */
#include "client/inspect/formats.h"

#include <jansson.h>

static bool mentions(struct inspect_bytes bytes, const char *key)
{
    return memmem(bytes.data, bytes.size, key, strlen(key));
}

/* Jupyter writes the cells first, and Colab the format. */
bool inspect_is_notebook(struct inspect_bytes bytes)
{
    struct inspect_bytes head = inspect_first(bytes, INSPECT_HEAD_SIZE);

    return INSPECT_STARTS(head, "{") &&
           (mentions(head, "\"cells\":") || mentions(head, "\"nbformat\":"));
}

static void append_string(struct proto_buffer *log, const json_t *string)
{
    if (json_is_string(string))
        proto_buffer_append(log, json_string_value(string), json_string_length(string));
}

/* A text is a string or a list of them. One stream may be split anywhere among several outputs. */
static void append_outputs(struct proto_buffer *log, const json_t *outputs)
{
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *text = json_object_get(json_array_get(outputs, i), "text");
        append_string(log, text);
        for (size_t k = 0; k < json_array_size(text); k++)
            append_string(log, json_array_get(text, k));
    }
}

static int scan_cells(const struct inspect_scan *scan, const json_t *cells)
{
    struct proto_buffer log = {0};
    struct inspect_scan output = *scan;

    output.path = NULL;
    /* After a line end nothing passes for a binary, whose images would point into the buffer. */
    proto_buffer_append(&log, "\n", 1);
    for (size_t i = 0; i < json_array_size(cells); i++) {
        append_outputs(&log, json_object_get(json_array_get(cells, i), "outputs"));
        if (log.length && log.data[log.length - 1] != '\n')
            proto_buffer_append(&log, "\n", 1);
    }
    int result = log.state ? proto_no_memory(&scan->reader->error)
                           : scan->recognise(&output, (struct inspect_bytes){log.data, log.length});
    proto_buffer_free(&log);
    return result < 0 ? inspect_name_failure(&scan->reader->error, "its cells' output",
                                             &scan->reader->error)
                      : 0;
}

int inspect_scan_notebook(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    json_error_t problem;

    if (bytes.size > INSPECT_MAX_IMAGE)
        return proto_fail(&scan->reader->error, PROTO_LIMIT,
                          "the notebook is over the limit of 1 GiB");
    inspect_fetch(scan->reader->source, bytes);
    json_t *root =
        json_loadb(bytes.data, bytes.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    if (!root)
        return INSPECT_FAIL(scan->reader, "line %d: bad JSON in a notebook: %s", problem.line,
                            problem.text);
    int result = scan_cells(scan, json_object_get(root, "cells"));
    json_decref(root);
    return result;
}
