/* Text as people save and paste it. */
#ifndef INSPECT_INPUT_TEXT_H
#define INSPECT_INPUT_TEXT_H

#include "client/inspect/input/file.h"
#include "proto/base/buffer.h"
#include "proto/base/error.h"

bool inspect_is_text(struct inspect_bytes bytes);

/*
 * What proto_to_utf8() gives, as a C string with LF line ends, and with no colour codes, NULs, or
 * typographic spaces and quotes. The caller frees it. NULL with the error set.
 */
char *inspect_clean_input(struct inspect_bytes bytes, struct proto_error *error);

/* The same for a source, which is taken whole first. */
char *inspect_read_text(struct inspect_source *source, struct inspect_bytes *bytes,
                        struct proto_error *error);

/* Cuts the next line off the text and trims it. NULL after the last. */
char *inspect_next_line(char **text);

/* What follows the first occurrence of the phrase, or NULL. */
const char *inspect_past(const char *text, const char *phrase);

/* Where the first line that starts with this word has it, or NULL. */
const char *inspect_find_directive(const char *text, const char *word);

const char *inspect_skip_blanks(const char *text);

/* The symbol at the start of the text, which may be empty. */
struct inspect_bytes inspect_symbol_at(const char *text);

/* The same, or one in double quotes, after any blanks. Returns what follows it. */
const char *inspect_read_symbol(const char *text, struct inspect_bytes *symbol);

/* Numbers in text, whatever the process's locale. */

/* What stands for a number that is negative, too large, or not one at all. */
#define INSPECT_BAD_NUMBER (-1)

/* A number such as 12, 4.10 or 1.5e3, times 10 to the power of `scale` and rounded down. */
int64_t inspect_parse_decimal(struct inspect_bytes text, int scale);

/* The same for one that must be whole, as 32 and 32.000 are. */
int64_t inspect_parse_count(struct inspect_bytes text);

/*
 * One that was printed for people, whose locale may use either sign for groups and for fractions:
 * "102,400", "1.024", "32,77". With a `scale` it is taken to have no groups, and without to be
 * whole. `rounding` is half a unit of its last digit.
 */
int64_t inspect_parse_printed(const char *text, int scale, int64_t *rounding);

/* Tables in CSV, as tools write them and as spreadsheets save them again. */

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
