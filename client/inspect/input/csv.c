#include "client/inspect/input/csv.h"

#include <strings.h>

#define SEPARATORS ",;\t"

/* The separator beside the first whole cell with this text in the line, or NUL. */
static char find_cell(struct inspect_bytes line, const char *cell)
{
    const char *end = line.data + line.size;
    size_t length = strlen(cell);

    for (const char *at = line.data; (at = memmem(at, (size_t)(end - at), cell, length)); at++) {
        const char *before = at, *after = at + length + strspn(at + length, "\" ");

        while (before > line.data && (before[-1] == '"' || before[-1] == ' '))
            before--;
        bool opens = before == line.data || strchr(SEPARATORS, before[-1]);
        if (opens && after < end && strchr(SEPARATORS, *after))
            return *after;
        if (opens && after == end && before > line.data)
            return before[-1];
    }
    return '\0';
}

static struct inspect_bytes line_at(const char *start)
{
    return (struct inspect_bytes){start, strcspn(start, "\n")};
}

const char *inspect_find_csv_header(const char *text, const char *cell, const char *other)
{
    for (const char *at; (at = strstr(text, cell));) {
        const char *newline = memrchr(text, '\n', (size_t)(at - text));
        struct inspect_bytes line = line_at(newline ? newline + 1 : text);

        if (find_cell(line, cell) && find_cell(line, other))
            return line.data;
        text = line.data + line.size;
    }
    return NULL;
}

struct inspect_csv inspect_begin_csv(char *text, const char *header, const char *cell)
{
    struct inspect_csv csv = {.rest = text + (header - text),
                              .separator = find_cell(line_at(header), cell),
                              .next_line = 1};

    for (; text < header; text++)
        csv.next_line += *text == '\n';
    return csv;
}

/* Ends the cell with a NUL, and returns what stood after it; or -1 if its quotes never close. */
static int cut_cell(struct inspect_csv *csv, char **cell)
{
    const char ends[] = {csv->separator, '\n', '\0'};
    char *in = csv->rest + strspn(csv->rest, " "), *out = *cell = in;
    bool quoted = *in == '"';

    for (in += quoted; quoted; in++) {
        /* A quote is doubled, unless it closes the cell. */
        bool closes = in[0] == '"' && in[1] != '"';

        in += *in == '"';
        if (closes)
            break;
        if (!*in)
            return -1;
        csv->next_line += *in == '\n';
        *out++ = *in;
    }
    size_t length = strcspn(in, ends);
    int after = (unsigned char)in[length];

    out = (char *)memmove(out, in, length) + length;
    while (out > *cell && out[-1] == ' ')
        out--;
    *out = '\0';
    csv->rest = after ? in + length + 1 : NULL;
    csv->unended = !after && !quoted;
    return after;
}

int inspect_next_row(struct inspect_csv *csv, struct proto_error *error)
{
    for (bool blank = true; blank; csv->next_line++) {
        if (!csv->rest)
            return 0;
        csv->line = csv->next_line;
        csv->cells.length = csv->count = 0;
        for (int after = 0; !csv->count || after == csv->separator; csv->count++) {
            char *cell;

            if ((after = cut_cell(csv, &cell)) < 0)
                return proto_fail(error, PROTO_INVALID,
                                  "line %zu: truncated or damaged: a quote never closes",
                                  csv->line);
            if (proto_buffer_append(&csv->cells, (const char *)&cell, sizeof cell) < 0)
                return proto_no_memory(error);
            blank &= !*cell;
        }
    }
    return 1;
}

void inspect_skip_line(struct inspect_csv *csv)
{
    strsep(&csv->rest, "\n");
    csv->next_line++;
}

const char *inspect_cell(const struct inspect_csv *csv, size_t column)
{
    return column < csv->count ? ((const char *const *)csv->cells.data)[column] : "";
}

size_t inspect_find_column(const struct inspect_csv *csv, const char *name)
{
    for (size_t column = 0; column < csv->count; column++) {
        if (strcasecmp(inspect_cell(csv, column), name) == 0)
            return column;
    }
    return INSPECT_NO_COLUMN;
}
