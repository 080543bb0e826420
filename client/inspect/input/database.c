/* The tables of a user's SQLite database. Nothing is written, and none of its SQL runs. */
#include "client/inspect/input/table.h"

#include <errno.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/input/text.h"

#define HEADER_SIZE 100
#define PAGE_SIZE_AT 16
#define JOURNAL_MODE_AT 18 /* two bytes: 1 for a rollback journal, 2 for a write-ahead log */
#define LONGEST_VALUE (16 << 20)

static int fail(const struct inspect_database *database, int code)
{
    if (code == SQLITE_NOMEM)
        return proto_no_memory(database->error);
    return proto_fail(database->error, PROTO_INVALID, "%s: %s",
                      code == SQLITE_CORRUPT || code == SQLITE_NOTADB
                          ? "truncated or corrupt"
                          : "the database cannot be read",
                      sqlite3_errmsg(database->handle));
}

static off_t size_beside(const char *path, const char *suffix)
{
    char name[PATH_MAX + sizeof "-journal"];
    struct stat status;

    snprintf(name, sizeof name, "%s%s", path, suffix);
    return stat(name, &status) == 0 ? status.st_size : 0;
}

/*
 * As immutable, it takes no lock and makes no file beside it. But then SQLite would overlook a log
 * or a journal, which holds part of the data.
 */
static int open_path(struct inspect_database *database, const char *path)
{
    off_t logged = size_beside(path, "-wal") + size_beside(path, "-journal");
    sqlite3_str *uri = sqlite3_str_new(NULL);

    database->rows_left += (uint64_t)logged;
    sqlite3_str_appendall(uri, "file://");
    for (; *path; path++)
        sqlite3_str_appendf(uri, strchr("%?#", *path) ? "%%%02X" : "%c", *path);
    sqlite3_str_appendall(uri, logged ? "?mode=ro" : "?immutable=1");
    char *text = sqlite3_str_finish(uri);
    int code =
        text ? sqlite3_open_v2(text, &database->handle,
                               SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL)
             : SQLITE_NOMEM;

    sqlite3_free(text);
    return code;
}

static int open_copy(struct inspect_database *database, struct inspect_bytes bytes)
{
    int code = sqlite3_open_v2(":memory:", &database->handle,
                               SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    unsigned char *copy = code == SQLITE_OK ? sqlite3_malloc64(bytes.size) : NULL;

    if (!copy)
        return code == SQLITE_OK ? SQLITE_NOMEM : code;
    memcpy(copy, bytes.data, bytes.size);
    /* A database in memory cannot have a log. */
    memset(copy + JOURNAL_MODE_AT, 1, 2);
    return sqlite3_deserialize(database->handle, "main", copy, (sqlite3_int64)bytes.size,
                               (sqlite3_int64)bytes.size,
                               SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_READONLY);
}

/* SQLite would read a cut page as ending in zeros. */
static bool has_whole_pages(struct inspect_bytes header, uint64_t size)
{
    uint64_t page = __builtin_bswap16((uint16_t)inspect_integer(header, PAGE_SIZE_AT, 2));

    return size > HEADER_SIZE && page && size % (page == 1 ? 65536 : page) == 0;
}

int inspect_open_database(struct inspect_database *database, const char *path,
                          struct inspect_source *source, struct inspect_bytes bytes,
                          struct proto_error *error)
{
    struct stat status;
    bool is_file = path && stat(path, &status) == 0 && S_ISREG(status.st_mode);

    *database = (struct inspect_database){.error = error};
    if (!is_file && inspect_take_whole(source, &bytes, 1, error) < 0)
        return -1;
    database->rows_left = inspect_full_size(source, bytes);
    if (!has_whole_pages(bytes, database->rows_left))
        return proto_fail(error, PROTO_INVALID, "truncated: the database ends within a page");
    if (!is_file && bytes.size > INSPECT_MAX_IMAGE)
        return proto_fail(error, PROTO_LIMIT,
                          "a database is over the limit of 1 GiB: give it as a file of its own");
    SCOPED_FREE char *real = is_file ? realpath(path, NULL) : NULL;
    if (is_file && !real)
        return proto_fail(error, PROTO_INVALID, "%s", strerror(errno));
    if (!is_file)
        inspect_fetch(source, bytes);
    int code = real ? open_path(database, real) : open_copy(database, bytes);
    if (code != SQLITE_OK)
        return fail(database, code);
    sqlite3_limit(database->handle, SQLITE_LIMIT_LENGTH, LONGEST_VALUE);
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    code = sqlite3_exec(database->handle, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
    return code == SQLITE_OK ? 0 : fail(database, code);
}

void inspect_close_database(struct inspect_database *database)
{
    sqlite3_close(database->handle);
}

/* The statement's columns fill, in order, the fields that have a bit in `fields`. */
static int read_row(sqlite3_stmt *statement, uint32_t fields, struct inspect_table_row *row)
{
    for (int column = 0; fields; column++, fields &= fields - 1) {
        int type = sqlite3_column_type(statement, column), field = __builtin_ctz(fields);

        row->texts[field] = inspect_string("");
        row->numbers[field] = type == SQLITE_NULL ? PROTO_UNSET
                              : type == SQLITE_INTEGER || type == SQLITE_FLOAT
                                  ? sqlite3_column_int64(statement, column)
                                  : INSPECT_BAD_NUMBER;
        if (type != SQLITE_TEXT)
            continue;
        if (!(row->texts[field].data = (const char *)sqlite3_column_text(statement, column)))
            return SQLITE_NOMEM;
        row->texts[field].size = (size_t)sqlite3_column_bytes(statement, column);
    }
    return SQLITE_ROW;
}

/*
 * Takes over the text, which is from SQLite's allocator, or NULL for lack of memory. `take` may be
 * NULL. Returns 1 if there was a row.
 */
static int run(struct inspect_database *database, char *sql, uint32_t fields,
               inspect_row_taker *take, void *context)
{
    struct inspect_table_row row;
    sqlite3_stmt *statement = NULL;
    int code = sql ? sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL) : SQLITE_NOMEM;
    int result = 0;

    inspect_clear_row(&row, UINT32_MAX);
    while (statement && result >= 0 && (code = sqlite3_step(statement)) == SQLITE_ROW &&
           (code = read_row(statement, fields, &row)) == SQLITE_ROW) {
        if (database->rows_left-- == 0)
            proto_fail(database->error, PROTO_INVALID,
                       "corrupt: the database has more rows than bytes");
        else if (take)
            take(context, &row);
        result = database->error->code ? -1 : 1;
    }
    if (result >= 0 && code != SQLITE_DONE)
        result = fail(database, code);
    sqlite3_finalize(statement);
    sqlite3_free(sql);
    return result;
}

#define SELECT_TABLES                                                                              \
    "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name "

int inspect_list_tables(struct inspect_database *database, const char *glob,
                        inspect_row_taker *take, void *context)
{
    return run(database, sqlite3_mprintf(SELECT_TABLES "GLOB %Q", glob), 0x1, take, context);
}

struct columns {
    const char *const *names;
    uint32_t present; /* a bit for each field */
};

/* table_info leaves out generated columns, which would run the file's own expressions. */
static void take_column(void *context, const struct inspect_table_row *row)
{
    struct columns *columns = context;

    for (int field = 0; field < INSPECT_MOST_FIELDS; field++) {
        if (columns->names[field] && inspect_is(row->texts[1], columns->names[field]))
            columns->present |= 1u << field;
    }
}

static int read_table(struct inspect_database *database, const struct inspect_table *table,
                      const char *suffix, void *context)
{
    struct columns columns = {table->columns, 0};
    int exists = run(database, sqlite3_mprintf(SELECT_TABLES "= '%q%q'", table->name, suffix), 0,
                     NULL, NULL);

    if (exists <= 0)
        return exists;
    if (run(database, sqlite3_mprintf("PRAGMA table_info('%q%q')", table->name, suffix), 0x3,
            take_column, &columns) < 0)
        return -1;
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendall(sql, "SELECT ");
    for (uint32_t fields = columns.present; fields; fields &= fields - 1)
        sqlite3_str_appendf(sql, "\"%w\", ", table->columns[__builtin_ctz(fields)]);
    sqlite3_str_appendf(sql, "NULL FROM \"%w%w\" NOT INDEXED", table->name, suffix);
    return run(database, sqlite3_str_finish(sql), columns.present, table->take, context) < 0 ? -1
                                                                                             : 1;
}

int inspect_read_tables(struct inspect_database *database, const struct inspect_table *tables,
                        const char *suffix, void *context)
{
    int found = 0;

    for (; tables->name && found >= 0; tables++)
        found |= read_table(database, tables, suffix, context);
    return found;
}
