#include "client/inspect/input/database.h"

#include <errno.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/input/text.h"
#include "client/inspect/input/unpack.h"
#include "proto/codec/codec.h"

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
    char *real = is_file ? realpath(path, NULL) : NULL;
    if (is_file && !real)
        return proto_fail(error, PROTO_INVALID, "%s", strerror(errno));
    if (!is_file)
        inspect_fetch(source, bytes);
    int code = real ? open_path(database, real) : open_copy(database, bytes);

    free(real);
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
    database->handle = NULL;
}

static int read_row(sqlite3_stmt *statement, struct inspect_table_row *row)
{
    for (int i = 0, count = sqlite3_column_count(statement); i < count; i++) {
        int type = sqlite3_column_type(statement, i);

        row->texts[i] = inspect_string("");
        row->numbers[i] = type == SQLITE_NULL ? PROTO_UNSET
                          : type == SQLITE_INTEGER || type == SQLITE_FLOAT
                              ? sqlite3_column_int64(statement, i)
                              : INSPECT_BAD_NUMBER;
        if (type != SQLITE_TEXT)
            continue;
        if (!(row->texts[i].data = (const char *)sqlite3_column_text(statement, i)))
            return SQLITE_NOMEM;
        row->texts[i].size = (size_t)sqlite3_column_bytes(statement, i);
    }
    return SQLITE_ROW;
}

/* Takes over the text, which is from SQLite's allocator, or NULL for lack of memory. */
static int run(struct inspect_database *database, char *sql, inspect_row_taker *take, void *context)
{
    struct inspect_table_row row;
    sqlite3_stmt *statement = NULL;
    int code = sql ? sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL) : SQLITE_NOMEM;
    int result = 0;

    while (statement && result == 0 && (code = sqlite3_step(statement)) == SQLITE_ROW &&
           (code = read_row(statement, &row)) == SQLITE_ROW) {
        result = database->rows_left--
                     ? take(context, &row)
                     : proto_fail(database->error, PROTO_INVALID,
                                  "corrupt: the database has more rows than bytes");
    }
    if (result == 0 && code != SQLITE_DONE)
        result = fail(database, code);
    sqlite3_finalize(statement);
    sqlite3_free(sql);
    return result;
}

int inspect_list_tables(struct inspect_database *database, const char *glob,
                        inspect_row_taker *take, void *context)
{
    return run(database,
               sqlite3_mprintf("SELECT name FROM sqlite_master WHERE type = 'table' AND "
                               "rootpage > 0 AND name GLOB %Q",
                               glob),
               take, context);
}

struct columns {
    const char *const *names;
    bool exists, present[INSPECT_MOST_COLUMNS];
};

static int take_table(void *context, const struct inspect_table_row *row __attribute__((unused)))
{
    ((struct columns *)context)->exists = true;
    return 0;
}

/* table_info leaves out generated columns, which would run the file's own expressions. */
static int take_column(void *context, const struct inspect_table_row *row)
{
    struct columns *columns = context;

    for (size_t i = 0; columns->names[i]; i++)
        columns->present[i] |= inspect_is(row->texts[1], columns->names[i]);
    return 0;
}

int inspect_read_table(struct inspect_database *database, const char *table,
                       const char *const *names, inspect_row_taker *take, void *context)
{
    struct columns columns = {.names = names};

    if (run(database,
            sqlite3_mprintf("SELECT 1 FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
                            "AND name = %Q",
                            table),
            take_table, &columns) < 0)
        return -1;
    if (!columns.exists)
        return 0;
    if (run(database, sqlite3_mprintf("PRAGMA table_info(%Q)", table), take_column, &columns) < 0)
        return -1;
    sqlite3_str *sql = sqlite3_str_new(NULL);
    for (size_t i = 0; names[i]; i++)
        sqlite3_str_appendf(sql, columns.present[i] ? "%s \"%w\"" : "%s NULL", i ? "," : "SELECT",
                            names[i]);
    sqlite3_str_appendf(sql, " FROM \"%w\" NOT INDEXED", table);
    return run(database, sqlite3_str_finish(sql), take, context) < 0 ? -1 : 1;
}
