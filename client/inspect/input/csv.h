/* Tables in CSV, as tools write them and as spreadsheets save them again. */
#ifndef INSPECT_INPUT_CSV_H
#define INSPECT_INPUT_CSV_H

#include "client/inspect/input/bytes.h"
#include "proto/base/buffer.h"
#include "proto/base/error.h"

/* It works in the text itself. Free `cells` with proto_buffer_free(). */
struct inspect_csv {
    char *rest; /* NULL after the last row */
    char separator;
    size_t line, next_line; /* where the row in hand starts, and the next */
    struct proto_buffer cells;
    size_t count;
    bool unended; /* its last cell runs into the end of the text, and may be cut */
};

/* The first line that has both cells, or NULL. */
const char *inspect_find_csv_header(const char *text, const char *cell, const char *other);

/* The first row is then the header, a line of the text that has this cell. */
struct inspect_csv inspect_begin_csv(char *text, const char *header, const char *cell);

/* Reads a row that is not blank. Returns 1, or 0 after the last. */
int inspect_next_row(struct inspect_csv *csv, struct proto_error *error);

/* Passes over a line that is no row. */
void inspect_skip_line(struct inspect_csv *csv);

/* A cell of the row in hand, without the blanks around it. Blank for a column that it lacks. */
const char *inspect_cell(const struct inspect_csv *csv, size_t column);

#define INSPECT_NO_COLUMN SIZE_MAX

/* The first column in which the row in hand has this text, in either case. */
size_t inspect_find_column(const struct inspect_csv *csv, const char *name);

#endif
