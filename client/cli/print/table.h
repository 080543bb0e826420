/* Text in aligned columns, and the footnotes under it. */
#ifndef CLI_PRINT_TABLE_H
#define CLI_PRINT_TABLE_H

#include "client/cli/print/phrases.h"
#include "proto/base/set.h"

#define TABLE_MOST_COLUMNS 24

struct table {
    size_t columns, cells;
    bool right[TABLE_MOST_COLUMNS];
    bool used[TABLE_MOST_COLUMNS];
    int widths[TABLE_MOST_COLUMNS];
    struct proto_buffer text; /* each cell's style, text and NUL */
};

/* Headings are parted by '|'. One that starts with '>' makes a column flush right. */
void table_begin(struct table *table, const char *headings);

/* These add the next cell, row by row. */
void table_cell(struct table *table, enum terminal_style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void table_text(struct table *table, const char *text);
void table_number(struct table *table, int64_t number); /* blank if unset */

/* 264, or 120-132 */
void table_range(struct table *table, int64_t low, int64_t high);

/* Prints and releases the table. Blank columns are left out, and so is a table without rows. */
void table_print(struct table *table, int indent);

/* How a table fits the terminal. */
struct table_fit {
    size_t room; /* for the last column */
    bool hidden[TABLE_MOST_COLUMNS];
    struct phrase headings; /* of the hidden columns */
};

/*
 * Measures and releases a table whose last column is blank. To give that the `least` room, it hides
 * those of the `spare` headings that it must, first to last. Without a terminal the room is
 * `usual`.
 */
struct table_fit table_fit(struct table *table, const char *spare, size_t least, size_t usual);

/* As table_print(), with a line on the columns that are hidden. */
void table_print_fitted(struct table *table, const struct table_fit *fit);

/* Numbered remarks, so that one that holds for many rows is printed once. All zeros is none. */
struct footnotes {
    struct set texts; /* copies of them */
};

/* Adds the text's number to a row's list, such as 1,3. */
void footnotes_refer(struct footnotes *footnotes, const char *text, struct phrase *references);

/* Prints and releases them. */
void footnotes_print(struct footnotes *footnotes);

#endif
