/* Arrays of structs as tables of SQL, with a checksum on each row. */
#include <assert.h>
#include <sqlite3.h>
#include <stdarg.h>

#include "daemon/store/database.h"
#include "proto/base/set.h"

#define MOST_COLUMNS 128 /* two messages */

/* The fields of a table's head and body, with offsets from the start of a row. */
struct columns {
    int count;
    struct proto_field fields[MOST_COLUMNS];
};

static void add_columns(struct columns *columns, const struct proto_message *message, size_t offset,
                        const char *const *left_out)
{
    for (size_t i = 0; message && i < message->field_count; i++) {
        struct proto_field field = message->fields[i];

        if (left_out && proto_find_name(left_out, field.key, field.key_length))
            continue;
        /* A field that nests needs a table of its own, or a place in `left_out`. */
        assert(field.type < PROTO_TYPE_SET);
        field.offset += (uint32_t)offset;
        columns->fields[columns->count++] = field;
    }
}

static void list_columns(const struct table *table, struct columns *columns)
{
    columns->count = 0;
    add_columns(columns, table->head, 0, NULL);
    add_columns(columns, table->body, table->body_offset, table->left_out);
}

/* Values are msgpack's objects, so that the wire's decoder checks their types and ranges. */
static msgpack_object text_value(const char *text, size_t length)
{
    return (msgpack_object){MSGPACK_OBJECT_STR, {.str = {(uint32_t)length, text}}};
}

static msgpack_object integer_value(int64_t number)
{
    return (msgpack_object){number < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER
                                       : MSGPACK_OBJECT_POSITIVE_INTEGER,
                            {.i64 = number}};
}

static msgpack_object member_value(const struct proto_field *field, const char *row)
{
    const void *member = row + field->offset;
    bool always = field->type == PROTO_TYPE_TEXT && field->flags & PROTO_ALWAYS;

    if (!always && proto_is_blank(field, member))
        return (msgpack_object){.type = MSGPACK_OBJECT_NIL};
    if (field->type == PROTO_TYPE_INT)
        return integer_value(*(const int64_t *)member);
    if (field->type == PROTO_TYPE_REAL)
        return (msgpack_object){MSGPACK_OBJECT_FLOAT64, {.f64 = *(const double *)member}};
    if (field->type == PROTO_TYPE_BOOL)
        return (msgpack_object){MSGPACK_OBJECT_BOOLEAN, {.boolean = true}};
    const char *text =
        field->type == PROTO_TYPE_ENUM ? field->names[*(const unsigned *)member] : member;
    return text_value(text, strlen(text));
}

/* A text value lasts until the next step. Its pointer is NULL if memory ran out. */
static msgpack_object column_value(sqlite3_stmt *statement, int column,
                                   const struct proto_field *field)
{
    int type = sqlite3_column_type(statement, column);

    if (type == SQLITE_NULL)
        return (msgpack_object){.type = MSGPACK_OBJECT_NIL};
    if (type == SQLITE_FLOAT)
        return (msgpack_object){MSGPACK_OBJECT_FLOAT64,
                                {.f64 = sqlite3_column_double(statement, column)}};
    if (type != SQLITE_INTEGER) {
        const char *text = (const char *)sqlite3_column_text(statement, column);

        return text_value(text, (size_t)sqlite3_column_bytes(statement, column));
    }
    int64_t number = sqlite3_column_int64(statement, column);
    if (field->type == PROTO_TYPE_BOOL && (number == 0 || number == 1))
        return (msgpack_object){number ? MSGPACK_OBJECT_BOOLEAN : MSGPACK_OBJECT_NIL,
                                {.boolean = true}};
    return integer_value(number);
}

static void bind_value(sqlite3_stmt *statement, int number, const struct proto_field *field,
                       msgpack_object value)
{
    if (field->type == PROTO_TYPE_BOOL)
        sqlite3_bind_int(statement, number, value.type == MSGPACK_OBJECT_BOOLEAN);
    else if (value.type == MSGPACK_OBJECT_NIL)
        sqlite3_bind_null(statement, number);
    else if (value.type == MSGPACK_OBJECT_STR)
        sqlite3_bind_text(statement, number, value.via.str.ptr, (int)value.via.str.size,
                          SQLITE_STATIC);
    else if (value.type == MSGPACK_OBJECT_FLOAT64)
        sqlite3_bind_double(statement, number, value.via.f64);
    else
        sqlite3_bind_int64(statement, number, value.via.i64);
}

static int hash_packed(void *hash, const char *bytes, size_t count)
{
    *(uint64_t *)hash = hash_bytes(*(uint64_t *)hash, bytes, count);
    return 0;
}

/*
 * SQLite's own checks pass a changed byte inside a value. The checksum is a sum over the columns
 * that are not blank, so it still holds after columns are added or put in another order.
 */
static int64_t add_to_checksum(int64_t sum, const struct proto_field *field, msgpack_object value)
{
    if (value.type == MSGPACK_OBJECT_NIL)
        return sum;
    uint64_t hash = hash_text(HASH_START, field->key);
    msgpack_pack_object(&(msgpack_packer){&hash, hash_packed}, value);
    /* Without the fold, changes to the last bytes of two values could cancel out. */
    hash = hash_text(hash ^ hash >> 32, field->key);
    return (int64_t)(((uint64_t)sum + hash) & INT64_MAX);
}

/* The text is freed. It is NULL if memory ran out. */
static int prepare(sqlite3 *db, char *sql, sqlite3_stmt **statement)
{
    int status = sql ? sqlite3_prepare_v2(db, sql, -1, statement, NULL) : SQLITE_NOMEM;

    sqlite3_free(sql);
    return status;
}

int table_run(sqlite3 *db, int64_t *number, const char *format, ...)
{
    sqlite3_stmt *statement = NULL;
    va_list arguments;

    va_start(arguments, format);
    int status = prepare(db, sqlite3_vmprintf(format, arguments), &statement);
    va_end(arguments);
    if (status != SQLITE_OK)
        return status;
    if (sqlite3_step(statement) == SQLITE_ROW && number)
        *number = sqlite3_column_int64(statement, 0);
    return sqlite3_finalize(statement);
}

/* Finds each column's place in the file's rows, or -1. The checksum's place follows the others. */
static int select_all(sqlite3 *db, const struct table *table, const struct columns *columns,
                      sqlite3_stmt **statement, int *places)
{
    int status =
        prepare(db, sqlite3_mprintf("SELECT * FROM %s ORDER BY position", table->name), statement);
    int count = sqlite3_column_count(*statement), found = 0;

    for (int i = 0; i <= columns->count; i++) {
        const char *key = i < columns->count ? columns->fields[i].key : "checksum";

        places[i] = -1;
        for (int place = 0; place < count && places[i] < 0; place++) {
            const char *name = sqlite3_column_name(*statement, place);

            if (!name)
                status = SQLITE_NOMEM;
            else if (!strcmp(name, key))
                places[i] = place;
        }
        found += places[i] >= 0;
    }
    if (status != SQLITE_OK)
        return status;
    /* A later version only adds columns. One that has another name is damage. */
    if (found < count)
        return found > columns->count ? TABLE_IS_NEWER : SQLITE_CORRUPT;
    return places[columns->count] < 0 ? SQLITE_CORRUPT : SQLITE_OK;
}

static int read_row(sqlite3_stmt *statement, const struct table *table,
                    const struct columns *columns, const int *places, struct proto_buffer *rows,
                    size_t *bad_rows)
{
    msgpack_object_kv pairs[MOST_COLUMNS];
    msgpack_object map = {MSGPACK_OBJECT_MAP, {.map = {0, pairs}}};
    char *row = proto_buffer_room(rows, table->row_size);
    struct proto_error error;
    int64_t sum = 0;

    if (!row)
        return SQLITE_NOMEM;
    for (int i = 0; i < columns->count; i++) {
        const struct proto_field *field = &columns->fields[i];

        if (places[i] < 0)
            continue;
        msgpack_object value = column_value(statement, places[i], field);
        if (value.type == MSGPACK_OBJECT_STR && !value.via.str.ptr)
            return SQLITE_NOMEM;
        sum = add_to_checksum(sum, field, value);
        if (value.type != MSGPACK_OBJECT_NIL)
            pairs[map.via.map.size++] =
                (msgpack_object_kv){text_value(field->key, field->key_length), value};
    }
    memset(row, 0, table->row_size);
    if (sum == sqlite3_column_int64(statement, places[columns->count]) &&
        proto_decode(table->head, &map, PROTO_LENIENT, NULL, row, &error) == 0 &&
        (!table->body || proto_decode(table->body, &map, PROTO_LENIENT, NULL,
                                      row + table->body_offset, &error) == 0))
        rows->length += table->row_size;
    else
        ++*bad_rows;
    return SQLITE_OK;
}

int table_read(sqlite3 *db, const struct table *table, struct proto_buffer *rows, size_t *bad_rows)
{
    sqlite3_stmt *statement = NULL;
    struct columns columns;
    int places[MOST_COLUMNS + 1];
    int64_t last = 0;

    list_columns(table, &columns);
    int status = select_all(db, table, &columns, &statement, places);
    while (status == SQLITE_OK && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        int64_t position = sqlite3_column_int64(statement, places[0]);
        size_t length = rows->length;

        /* A damaged page can repeat an intact row. */
        status = SQLITE_OK;
        if (position <= last)
            ++*bad_rows;
        else
            status = read_row(statement, table, &columns, places, rows, bad_rows);
        last = rows->length > length ? position : last;
    }
    sqlite3_finalize(statement);
    return status == SQLITE_DONE ? SQLITE_OK : status;
}

static const char *type_of(const struct proto_field *field)
{
    if (field->type == PROTO_TYPE_INT)
        return "INTEGER";
    if (field->type == PROTO_TYPE_BOOL)
        return "INTEGER DEFAULT 0";
    return field->type == PROTO_TYPE_REAL ? "REAL" : "TEXT";
}

int table_create(sqlite3 *db, const struct table *table)
{
    struct columns columns;
    const struct proto_field *fields = columns.fields;
    sqlite3_str *list = sqlite3_str_new(NULL);

    list_columns(table, &columns);
    for (int i = 1; i < columns.count; i++)
        sqlite3_str_appendf(list, "  \"%s\" %s,\n", fields[i].key, type_of(&fields[i]));
    char *text = sqlite3_str_finish(list);
    int status = !text ? SQLITE_NOMEM
                       : table_run(db, NULL,
                                   "CREATE TABLE IF NOT EXISTS %s (\n"
                                   "  position INTEGER PRIMARY KEY,\n%z  checksum INTEGER)",
                                   table->name, text);
    for (int i = 1; status == SQLITE_OK && i < columns.count; i++) {
        status = sqlite3_table_column_metadata(db, NULL, table->name, fields[i].key, NULL, NULL,
                                               NULL, NULL, NULL);
        if (status == SQLITE_ERROR)
            status = table_run(db, NULL, "ALTER TABLE %s ADD \"%s\" %s", table->name, fields[i].key,
                               type_of(&fields[i]));
    }
    return status;
}

/* The parameters are the columns and then the checksum, which tells whether a row has changed. */
static char *replace_sql(const char *name, const struct columns *columns)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);

    sqlite3_str_appendf(sql, "REPLACE INTO %s (", name);
    for (int i = 0; i < columns->count; i++)
        sqlite3_str_appendf(sql, "\"%s\", ", columns->fields[i].key);
    sqlite3_str_appendall(sql, "checksum) SELECT ");
    for (int i = 0; i < columns->count; i++)
        sqlite3_str_appendall(sql, "?, ");
    sqlite3_str_appendf(sql, ":sum WHERE :sum IS NOT (SELECT checksum FROM %s WHERE position = ?1)",
                        name);
    return sqlite3_str_finish(sql);
}

static int replace_row(sqlite3_stmt *statement, const struct columns *columns, const char *row,
                       int64_t position)
{
    int64_t sum = 0;

    for (int i = 0; i < columns->count; i++) {
        const struct proto_field *field = &columns->fields[i];
        msgpack_object value = i == 0 ? integer_value(position) : member_value(field, row);

        bind_value(statement, i + 1, field, value);
        sum = add_to_checksum(sum, field, value);
    }
    sqlite3_bind_int64(statement, columns->count + 1, sum);
    sqlite3_step(statement);
    return sqlite3_reset(statement);
}

int table_put(sqlite3 *db, const struct table *table, const char *where, struct proto_list rows)
{
    sqlite3_str *kept = sqlite3_str_new(NULL);
    sqlite3_stmt *replace = NULL;
    struct columns columns;
    int64_t position = 0;

    list_columns(table, &columns);
    int status = prepare(db, replace_sql(table->name, &columns), &replace);
    sqlite3_str_appendall(kept, "0");
    for (size_t i = 0; status == SQLITE_OK && i < rows.count; i++) {
        const char *row = (const char *)rows.items + i * table->row_size;

        if (*(const int64_t *)row)
            position = *(const int64_t *)row;
        else
            status = table_run(db, &position,
                               "SELECT coalesce(min(position), (SELECT max(position) + 1 FROM %s), "
                               "1) FROM %s WHERE %s AND position > %lld",
                               table->name, table->name, where, (long long)position);
        if (status == SQLITE_OK)
            status = replace_row(replace, &columns, row, position);
        sqlite3_str_appendf(kept, ",%lld", (long long)position);
    }
    sqlite3_finalize(replace);
    if (status == SQLITE_OK && (status = sqlite3_str_errcode(kept)) == SQLITE_OK)
        status = table_run(db, NULL, "DELETE FROM %s WHERE %s AND position NOT IN (%s)",
                           table->name, where, sqlite3_str_value(kept));
    sqlite3_free(sqlite3_str_finish(kept));
    return status;
}
