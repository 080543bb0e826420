/* The tables of a user's SQLite database. Nothing is written, and none of its SQL runs. */
#ifndef INSPECT_INPUT_DATABASE_H
#define INSPECT_INPUT_DATABASE_H

#include "client/inspect/input/file.h"

#define INSPECT_SQLITE_MAGIC "SQLite format 3"
#define INSPECT_MOST_COLUMNS 32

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

/* The columns that were asked for. One that the table lacks is NULL in every row. */
struct inspect_table_row {
    int64_t numbers[INSPECT_MOST_COLUMNS]; /* PROTO_UNSET for NULL, INSPECT_BAD_NUMBER for text */
    struct inspect_bytes texts[INSPECT_MOST_COLUMNS]; /* blank for what is no text */
};

/* Returns -1 with the error set, to stop. */
typedef int inspect_row_taker(void *context, const struct inspect_table_row *row);

/* Each row has the name of one table, without views, that matches the glob. */
int inspect_list_tables(struct inspect_database *database, const char *glob,
                        inspect_row_taker *take, void *context);

#define INSPECT_COLUMNS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `names` are the columns, and end with NULL. Returns 1, or 0 if there is no such table. */
int inspect_read_table(struct inspect_database *database, const char *table,
                       const char *const *names, inspect_row_taker *take, void *context);

#endif
