/* Tables in CSV, as tools write them and as spreadsheets save them again. */
#ifndef INSPECT_INPUT_CSV_H
#define INSPECT_INPUT_CSV_H

#include "client/inspect/input/row.h"

#define INSPECT_NO_COLUMN SIZE_MAX

struct inspect_csv {
    char *rest; /* NULL after the last row */
    char separator;
    size_t line, next_line; /* where the row in hand starts, and the next */
    struct proto_buffer cells;
    size_t count;
    bool unended; /* its last cell runs into the end of the text, and may be cut */

    /* Of the latest header. */
    size_t columns[INSPECT_MOST_FIELDS]; /* by field */
    const char *headings[INSPECT_MOST_FIELDS];
    size_t width; /* a row with fewer cells is refused */
};

/* Its functions return -1 with the error set, to stop. */
struct inspect_csv_format {
    const char *marks[3][2];                   /* a header has both cells of one of these pairs */
    const char *headings[INSPECT_MOST_FIELDS]; /* by field, as "Agent_Id|GPU_ID" for either */
    bool amid_output;                          /* other lines may stand between the rows */
    /* Or NULL. Files that were joined have a header each. */
    int (*header)(void *context, struct inspect_csv *csv);
    int (*row)(void *context, const struct inspect_csv *csv);
};

bool inspect_has_csv(const char *text, const struct inspect_csv_format *format);

/* Reads from the header on, if there is one. It works in the text itself. */
int inspect_read_csv(char *text, const struct inspect_csv_format *format, void *context,
                     struct proto_error *error);

/* A cell of the row in hand, without the blanks around it. Blank for a column that it lacks. */
static inline const char *inspect_cell(const struct inspect_csv *csv, int field)
{
    size_t column = csv->columns[field];

    return column < csv->count ? ARRAY_ITEMS(const char *, csv->cells)[column] : "";
}

static inline bool inspect_has_column(const struct inspect_csv *csv, int field)
{
    return csv->columns[field] != INSPECT_NO_COLUMN;
}

static inline bool inspect_may_be_cut(const struct inspect_csv *csv, int field)
{
    return csv->unended && csv->columns[field] == csv->count - 1;
}

/* The first column in which the row in hand has one of these names, in either case. */
size_t inspect_find_column(const struct inspect_csv *csv, const char *names);

#endif
