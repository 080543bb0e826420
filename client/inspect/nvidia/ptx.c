/* PTX gives kernels' names and launch bounds. Its registers are virtual, and say nothing. */
#include "client/inspect/formats.h"

#include <stdlib.h>

#include "client/inspect/input/text.h"

bool inspect_is_ptx(const char *text)
{
    return inspect_find_directive(text, ".version") && inspect_find_directive(text, ".target");
}

/* The product of up to three dimensions. */
static int64_t read_volume(const char *text)
{
    int64_t product = 1;
    char *end;

    do {
        unsigned long value = strtoul(text, &end, 10);
        if (value > INT32_MAX || (product *= (int64_t)value) > INT32_MAX)
            return INT64_MAX;
        text = inspect_skip_blanks(end);
    } while (*text++ == ',');
    return product;
}

static void read_bounds(const char *line, struct inspect_figures *figures)
{
    const char *value;

    if ((value = inspect_past(line, ".maxntid")))
        figures->max_threads = read_volume(value);
    if ((value = inspect_past(line, ".reqntid")))
        figures->required_threads = read_volume(value);
    if ((value = inspect_past(line, ".reqnctapercluster")))
        figures->cluster = read_volume(value);
}

static void read_declarations(struct inspect_reader *reader, char *text)
{
    struct inspect_kernel kernel;
    struct inspect_bytes name = {0};

    for (char *line; (line = inspect_next_line(&text));) {
        const char *entry = line[0] == '.' ? inspect_past(line, ".entry") : NULL;
        if (entry && (*entry == ' ' || *entry == '\t')) {
            name = inspect_symbol_at(inspect_skip_blanks(entry));
            kernel = (struct inspect_kernel){.figures = INSPECT_NO_FIGURES};
        }
        if (!name.data)
            continue;
        read_bounds(line, &kernel.figures);
        if (strchr(line, '{'))
            inspect_add_kernel(reader, name, kernel);
        if (strpbrk(line, "{;"))
            name.data = NULL;
    }
    if (name.data)
        INSPECT_FAIL(reader, "truncated: the PTX ends before a kernel's body");
}

/* Nearly all of the text is bodies, so only the lines from an entry to its body are looked at. */
void inspect_read_ptx(struct inspect_reader *reader, struct inspect_bytes bytes)
{
    static const struct inspect_bytes entry = INSPECT_MAGIC(".entry");

    for (size_t end; (end = inspect_find_bytes(bytes, 0, entry, entry.size - 1)) < bytes.size;
         bytes = inspect_after(bytes, end)) {
        const char *newline = memrchr(bytes.data, '\n', end);
        size_t start = newline ? (size_t)(newline + 1 - bytes.data) : 0;

        for (bool last = false; end < bytes.size && !(last && bytes.data[end] == '\n'); end++)
            last |= bytes.data[end] == '{' || bytes.data[end] == ';';
        SCOPED_FREE char *text = strndup(bytes.data + start, end - start);
        if (!text)
            proto_no_memory(&reader->error);
        read_declarations(reader, text);
    }
}

int inspect_scan_ptx(const struct inspect_scan *scan, char *text)
{
    const char *target = inspect_find_directive(text, ".target") + strlen(".target");
    struct proto_sm sm = proto_parse_sm(inspect_skip_blanks(target));

    if (sm.number == 0)
        return INSPECT_FAIL(scan->reader, "corrupt: the PTX names no target");
    inspect_begin_group(scan);
    struct inspect_image *image = inspect_add_image(scan, INSPECT_PTX, (struct inspect_packed){0});
    if (!image)
        return -1;
    inspect_read_ptx(scan->reader, inspect_string(text));
    proto_name_sm(image->target, sm);
    return inspect_finish_image(scan->reader, image);
}
