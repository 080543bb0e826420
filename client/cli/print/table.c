/* Text in aligned columns, and the footnotes under it. */
#include "client/cli/print/print.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#define GAP 2
#define LONGEST_CELL 1000

void table_begin(struct table *table, const char *headings)
{
    *table = (struct table){.columns = 1};
    for (const char *at = headings; *at; at++)
        table->columns += *at == '|';
    assert(table->columns <= TABLE_MOST_COLUMNS);
    for (size_t column = 0; column < table->columns; column++) {
        table->right[column] = *headings == '>';
        headings += table->right[column];
        int length = (int)strcspn(headings, "|");
        table_cell(table, STYLE_DIM, "%.*s", length, headings);
        headings += length + 1;
    }
}

void table_cell(struct table *table, enum terminal_style style, const char *format, ...)
{
    size_t column = table->cells % table->columns;
    char text[1024];

    FORMAT_ARGUMENTS(text, format);
    proto_buffer_append(&table->text, &(char){(char)style}, 1);
    if (proto_buffer_append(&table->text, text, strlen(text) + 1) < 0)
        cli_allocated(NULL);
    table->widths[column] = (int)most_of(table->widths[column], terminal_width_of(text));
    table->used[column] |= table->cells++ >= table->columns && text[0];
}

void table_text(struct table *table, const char *text)
{
    table_cell(table, STYLE_PLAIN, "%s", text);
}

void table_number(struct table *table, int64_t number)
{
    table_range(table, number, number);
}

void table_range(struct table *table, int64_t low, int64_t high)
{
    if (!proto_given(low))
        table_text(table, "");
    else if (low == proto_or(high, low))
        table_cell(table, STYLE_PLAIN, "%" PRId64, low);
    else
        table_cell(table, STYLE_PLAIN, "%" PRId64 "-%" PRId64, low, high);
}

void table_print(struct table *table, int indent)
{
    const char *cell = table->text.data;
    int owed = indent; /* spaces, which are printed only before more text */

    assert(table->cells % table->columns == 0);
    table->used[table->columns - 1] |= table->last != NULL;
    for (size_t i = 0; table->cells > table->columns && i < table->cells;
         i++, cell += 1 + strlen(cell + 1) + 1) {
        size_t row = i / table->columns, column = i % table->columns;
        bool is_last = column == table->columns - 1;
        const char *text = table->last && row && is_last ? table->last[row - 1] : cell + 1;
        int padding = table->widths[column] - terminal_width_of(cell + 1);

        if (table->used[column] && text[0]) {
            printf("%*s", owed + (table->right[column] ? padding : 0), "");
            terminal_print((enum terminal_style)cell[0], "%s", text);
            owed = GAP + (table->right[column] ? 0 : padding);
        } else if (table->used[column]) {
            owed += padding + GAP;
        }
        if (is_last) {
            putchar('\n');
            owed = indent;
        }
    }
    if (table->hidden.text[0])
        terminal_paragraph(STYLE_DIM,
                           "A wider terminal or a pipe also shows: ", table->hidden.text);
    proto_buffer_free(&table->text);
}

/* Returns the count of columns if none has that heading. */
static size_t find_column(const struct table *table, const char *heading, size_t length)
{
    const char *cell = table->text.data;
    size_t column = 0;

    for (; column < table->columns; column++, cell += 1 + strlen(cell + 1) + 1) {
        if (strlen(cell + 1) == length && strncmp(cell + 1, heading, length) == 0)
            break;
    }
    return column;
}

size_t table_fit(struct table *table, const char *spare, size_t least, size_t usual)
{
    int room = terminal_columns();

    if (!room)
        return usual;
    for (size_t column = 0; column < table->columns; column++)
        room -= table->used[column] ? table->widths[column] + GAP : 0;
    while (room < (int)least && *spare) {
        size_t length = strcspn(spare, "|"), column = find_column(table, spare, length);

        if (column < table->columns && table->used[column]) {
            table->used[column] = false;
            TEXT_ADD(table->hidden.text, ", ", "%.*s", (int)length, spare);
            room += table->widths[column] + GAP;
        }
        spare += length + (spare[length] == '|');
    }
    return room < (int)least ? least : room > LONGEST_CELL ? LONGEST_CELL : (size_t)room;
}

void footnotes_refer(struct footnotes *footnotes, const char *text, struct phrase *references)
{
    TEXT_ADD(references->text, ",", "%zu", names_add(&footnotes->texts, text) + 1);
}

void footnotes_print(const struct footnotes *footnotes)
{
    for (size_t i = 0; i < footnotes->texts.count; i++) {
        fputs(i == 0 ? "\n" : "", stdout);
        terminal_paragraph(STYLE_DIM, phrase_format("%3zu  ", i + 1).text,
                           footnotes->texts.items[i]);
    }
}
