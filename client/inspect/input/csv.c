/* Tables in CSV, as tools write them and as spreadsheets save them again. */
#include "client/inspect/input/table.h"

#include <strings.h>

#include "client/inspect/input/text.h"

#define SEPARATORS ",;\t"
#define NEAR_THE_TOP 2048

/* The first place before `end` at which the word starts in either case, or NULL. */
static const char *find_word(const char *text, const char *end, const char *word)
{
    for (; text < end; text++) {
        if ((*text | 0x20) == (*word | 0x20) && strncasecmp(text, word, strlen(word)) == 0)
            return text;
    }
    return NULL;
}

/* The separator beside the first whole cell with this text in the line, or NUL. */
static char find_cell(struct inspect_bytes line, const char *cell)
{
    const char *end = line.data + line.size;
    size_t length = strlen(cell);

    for (const char *at = line.data; (at = find_word(at, end, cell)); at++) {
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

/*
 * The first line that has both cells, or NULL. Unless `end` is NULL, it is above that line. Every
 * text is searched, and to ignore case is slow, so that is done only where a saved table starts.
 */
static const char *find_line(const char *text, const char *end, const char *const mark[2])
{
    const char *top = text + strnlen(text, NEAR_THE_TOP);

    for (const char *at; ((at = find_word(text, top, mark[0])) || (at = strstr(text, mark[0]))) &&
                         (!end || at < end);) {
        const char *newline = memrchr(text, '\n', (size_t)(at - text));
        struct inspect_bytes line = line_at(newline ? newline + 1 : text);

        if (find_cell(line, mark[0]) && find_cell(line, mark[1]))
            return line.data;
        text = line.data + line.size;
    }
    return NULL;
}

/* The earliest line with any of the marks: tables of several kinds may be joined in any order. */
static const char *find_header(const char *text, const struct inspect_csv_format *format,
                               char *separator)
{
    const char *first = NULL;

    for (size_t i = 0; i < COUNT_OF(format->marks) && format->marks[i][0]; i++) {
        const char *line = find_line(text, first, format->marks[i]);

        if (line) {
            first = line;
            *separator = find_cell(line_at(line), format->marks[i][0]);
        }
    }
    return first;
}

bool inspect_has_csv(const char *text, const struct inspect_csv_format *format)
{
    return find_header(text, format, &(char){0});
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

/* Reads a row that is not blank. Returns 1, or 0 after the last. */
static int next_row(struct inspect_csv *csv, struct proto_error *error)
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

/* Tells a profiler's message or the program's output from a row. A lone number is a cut row. */
static bool is_no_row(const struct inspect_csv *csv)
{
    const char *line = inspect_skip_blanks(csv->rest);
    const char ends[] = {csv->separator, '\n', '\0'};

    return strncmp(csv->rest, "==", 2) == 0 ||
           (*line != '"' && line[strcspn(line, ends)] != csv->separator &&
            !(*line && !line[strspn(line, "0123456789")]));
}

size_t inspect_find_column(const struct inspect_csv *csv, const char *names)
{
    const char *const *cells = ARRAY_ITEMS(const char *, csv->cells);

    for (size_t length; names && *names; names += length + (names[length] == '|')) {
        length = strcspn(names, "|");
        for (size_t column = 0; column < csv->count; column++) {
            if ((*cells[column] | 0x20) == (*names | 0x20) &&
                strncasecmp(cells[column], names, length) == 0 && !cells[column][length])
                return column;
        }
    }
    return INSPECT_NO_COLUMN;
}

/* One cell is not enough, since a kernel may be called kernel_name. */
static bool is_header(const struct inspect_csv *csv, const struct inspect_csv_format *format)
{
    for (size_t i = 0; i < COUNT_OF(format->marks); i++) {
        if (inspect_find_column(csv, format->marks[i][0]) != INSPECT_NO_COLUMN &&
            inspect_find_column(csv, format->marks[i][1]) != INSPECT_NO_COLUMN)
            return true;
    }
    return false;
}

static void read_header(struct inspect_csv *csv, const struct inspect_csv_format *format,
                        void *context)
{
    for (int field = 0; field < INSPECT_MOST_FIELDS; field++) {
        csv->columns[field] = inspect_find_column(csv, format->headings[field]);
        csv->headings[field] = inspect_cell(csv, field);
    }
    csv->width = csv->count;
    while (!*ARRAY_ITEMS(const char *, csv->cells)[csv->width - 1])
        csv->width--;
    if (format->header)
        format->header(context, csv);
}

void inspect_read_csv(char *text, const struct inspect_csv_format *format, void *context,
                      struct proto_error *error)
{
    struct inspect_csv csv = {0};
    const char *header = find_header(text, format, &csv.separator);

    csv.rest = (char *)header;
    csv.next_line = 1 + proto_count_lines(text, header ? header : text);
    while (!error->code) {
        for (; format->amid_output && csv.rest && is_no_row(&csv); csv.next_line++)
            strsep(&csv.rest, "\n");
        if (next_row(&csv, error) <= 0)
            break;
        if (!csv.width || is_header(&csv, format))
            read_header(&csv, format, context);
        else if (strcmp(*ARRAY_ITEMS(const char *, csv.cells), "```") == 0)
            continue;
        else if (csv.count < csv.width)
            proto_fail(error, PROTO_INVALID,
                       "line %zu: truncated or damaged: it has %zu of %zu columns", csv.line,
                       csv.count, csv.width);
        else
            format->row(context, &csv);
    }
    proto_buffer_free(&csv.cells);
}
