/* The tables of a user's SQLite database. Nothing is written, and none of its SQL runs. */
#ifndef INSPECT_INPUT_DATABASE_H
#define INSPECT_INPUT_DATABASE_H

#include "client/inspect/input/file.h"
#include "client/inspect/input/row.h"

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

/* Each row has the name of one table, without views, that matches the glob. Returns 1 if
 * any does. */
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
