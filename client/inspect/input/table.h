/* The rows of CSV, SQLite and streamed JSON. Each reader numbers the fields that it wants. */
#ifndef INSPECT_INPUT_TABLE_H
#define INSPECT_INPUT_TABLE_H

#include "client/inspect/input/bytes.h"
#include "client/inspect/input/file.h"
#include "proto/codec/codec.h"

#define INSPECT_MOST_FIELDS 32

struct inspect_table_row {
    int64_t numbers[INSPECT_MOST_FIELDS]; /* PROTO_UNSET if absent, INSPECT_BAD_NUMBER for a text */
    struct inspect_bytes texts[INSPECT_MOST_FIELDS]; /* blank for what is no text */
};

/* The reading stops once its error is set, which it must not be at the start. */
typedef void inspect_row_taker(void *context, const struct inspect_table_row *row);

/* Makes fields absent. `fields` has a bit for each. */
static inline void inspect_clear_row(struct inspect_table_row *row, uint32_t fields)
{
    for (; fields; fields &= fields - 1) {
        row->numbers[__builtin_ctz(fields)] = PROTO_UNSET;
        row->texts[__builtin_ctz(fields)] = inspect_string("");
    }
}

/* csv.c */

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

/* Its functions set the error, to stop. */
struct inspect_csv_format {
    const char *marks[3][2];                   /* a header has both cells of one of these pairs */
    const char *headings[INSPECT_MOST_FIELDS]; /* by field, as "Agent_Id|GPU_ID" for either */
    bool amid_output;                          /* other lines may stand between the rows */
    /* Or NULL. Files that were joined have a header each. */
    void (*header)(void *context, struct inspect_csv *csv);
    void (*row)(void *context, const struct inspect_csv *csv);
};

bool inspect_has_csv(const char *text, const struct inspect_csv_format *format);

/* Reads from the header on, if there is one. It works in the text itself. */
void inspect_read_csv(char *text, const struct inspect_csv_format *format, void *context,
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

/* database.c */

#define INSPECT_SQLITE_MAGIC "SQLite format 3"

struct inspect_database {
    struct sqlite3 *handle;
    uint64_t rows_left; /* a damaged tree can lead to its pages again and again */
    struct proto_error *error;
};

/* `path` is NULL unless the bytes are all of that file. Close it after a failure too. */
int inspect_open_database(struct inspect_database *database, const char *path,
                          struct inspect_source *source, struct inspect_bytes bytes,
                          struct proto_error *error);
void inspect_close_database(struct inspect_database *database);

/* Each row has the name of a table, and of no view, that matches the glob. Returns 1 if any does.
 */
int inspect_list_tables(struct inspect_database *database, const char *glob,
                        inspect_row_taker *take, void *context);

struct inspect_table {
    const char *name;
    inspect_row_taker *take;
    const char *columns[INSPECT_MOST_FIELDS]; /* by field; the table need not have them */
};

/* Reads those that exist with that suffix, up to one without a name. Returns 1 if any does. */
int inspect_read_tables(struct inspect_database *database, const struct inspect_table *tables,
                        const char *suffix, void *context);

#endif
