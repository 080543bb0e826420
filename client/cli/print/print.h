/* What occ prints with: the terminal, words, tables, JSON, charts and output files. */
#ifndef CLI_PRINT_PRINT_H
#define CLI_PRINT_PRINT_H

#include <stdio.h>

#include "client/cli/command.h"
#include "client/lib/phrases.h"

/* terminal.c: colour only on a terminal, and plain ASCII outside a UTF-8 locale */

enum terminal_style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_DOUBT,
    STYLE_BAD,
    STYLE_ACCENT,
};

/* printf() to standard output in a style. */
void terminal_print(enum terminal_style style, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints `lead`, then the text and a newline. On a terminal, long text wraps under its start. */
void terminal_paragraph(enum terminal_style style, const char *lead, const char *text);

/* Prints each note as a paragraph, but for the first `skipped`. */
void terminal_notes(const struct proto_notes *notes, int skipped);

const char *terminal_symbol(const char *utf8, const char *ascii);

/* A bar of up to 40 cells, valid until the next call. */
const char *terminal_bar(int cells);

/* The width of the terminal that standard output is, or 0. */
int terminal_columns(void);

/* The columns that UTF-8 text takes. */
int terminal_width_of(const char *text);

/* A progress bar on standard error, if that is a terminal. End it before other output. */
void terminal_progress(const char *label, int64_t done, int64_t total);
void terminal_end_progress(void);

/* words.c: the words that only occ uses, and the options that stand for marked keys */

/* phrase_gpu() for a device of the wire. */
struct phrase phrase_device(const struct proto_device *device);

const char *phrase_verdict(enum proto_verdict verdict);
enum terminal_style phrase_verdict_style(enum proto_verdict verdict);

/* The protocol's names for a set of limiters, up to a NULL. */
struct limiter_keys {
    const char *items[PROTO_RESOURCE_END];
};
struct limiter_keys limiter_keys_of(uint64_t limiters);

/* Prints words up to a NULL as one cell of CSV, parted by spaces. */
void print_csv_words(const char *const *words);

/* 25%, 12.5% */
struct phrase phrase_percent(double share);

/* 90 s, 15 min, 3 h, 12 days */
struct phrase phrase_duration(int64_t seconds);

struct spelt {
    char text[1024];
};

/* "`sm_margin` is too large" becomes "--sm-margin is too large". */
struct spelt spelling_of(const char *marked);

/* From now on keys are written as in the list of Slurm's --occd-fit: sm-margin. */
void spelling_omit_dashes(void);

/* Turns a key into its option's name, in place, and returns it. */
char *spelling_hyphenate(char *key);

/* table.c: text in aligned columns, and the footnotes under it */

#define TABLE_MOST_COLUMNS 24

struct table {
    size_t columns, cells;
    bool right[TABLE_MOST_COLUMNS];
    bool used[TABLE_MOST_COLUMNS];
    int widths[TABLE_MOST_COLUMNS];
    struct proto_buffer text; /* each cell's style, text and NUL */
    char *const *last;        /* if it is set, each row's text in place of its blank last cell */
    struct phrase hidden;     /* the headings that table_fit() has hidden */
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

/*
 * Returns the room that the terminal leaves for the `last` texts, or `usual` without a terminal. To
 * leave the `least` room, it hides those of the `spare` headings that it must, first to last.
 */
size_t table_fit(struct table *table, const char *spare, size_t least, size_t usual);

/* Numbered remarks, so that one that holds for many rows is printed once. All zeros is none. */
struct footnotes {
    struct names texts;
};

/* Adds the text's number to a row's list, such as 1,3. */
void footnotes_refer(struct footnotes *footnotes, const char *text, struct phrase *references);

void footnotes_print(const struct footnotes *footnotes);

/* json.c: the one JSON writer. It writes as it is called, and holds no document in memory */

/* A document starts as `struct json json = {stdout}`. */
struct json {
    FILE *stream;
    /*
     * Blank text, an unset number, NaN and false are left out of a map, as they are on the wire.
     * While this is set they are written, as null or false.
     */
    bool keeps_blanks;

    int depth;
    uint64_t arrays, one_line; /* a bit for each depth */
    bool has_items;            /* the innermost map or array has */
};

/* A map or an array has a line for each item, unless it or one around it is JSON_ONE_LINE. */
enum {
    JSON_MAP = 0,
    JSON_LIST = 1 << 0,
    JSON_ONE_LINE = 1 << 1,
};

/* In all these calls `key` is NULL outside a map. The last json_end() writes the newline. */
void json_begin(struct json *json, const char *key, unsigned form);
void json_end(struct json *json);

/* A control character or an invalid byte becomes '?'. */
void json_put_text(struct json *json, const char *key, const char *text);
void json_put_number(struct json *json, const char *key, int64_t number);
void json_put_real(struct json *json, const char *key, double real);
void json_put_flag(struct json *json, const char *key, bool flag);

/* These write a list on one line. `texts` ends with NULL. */
void json_put_texts(struct json *json, const char *key, const char *const *texts);
void json_put_notes(struct json *json, const char *key, const struct proto_notes *notes);

/* These write a message or a list of messages, with the keys that they have on the wire. */
void json_put_message(struct json *json, const char *key, const struct proto_message *message,
                      const void *value);
void json_put_messages(struct json *json, const char *key, const struct proto_message *message,
                       struct proto_list list);

/* Writes a document that is one message. */
void json_write_message(FILE *stream, const struct proto_message *message, const void *value);

/* svg.c: the parts that charts are made of */

#define SVG_WIDTH 1080
#define SVG_MARGIN 28
#define SVG_HEADER 76
#define SVG_CHARACTER_WIDTH 6.6 /* of a label's digits */

#define SVG_INK "#1f2933"
#define SVG_MUTED "#616e7c"
#define SVG_BLUE "#1f6fb2"
#define SVG_GREEN "#13795b"
#define SVG_ORANGE "#c8500a"

/* Text as it may stand in an element or a quoted attribute, of SVG or HTML. */
void svg_write_escaped(FILE *stream, const char *text);

void svg_begin(FILE *stream, int height, const char *title, const char *subtitle);
void svg_end(FILE *stream);

/* `anchor` is start, middle or end. The text has a white edge, so it can stand over lines. */
void svg_label(FILE *stream, double x, double y, const char *anchor, const char *colour,
               const char *text);
void svg_line(FILE *stream, double x1, double y1, double x2, double y2, const char *colour,
              const char *dashes);
void svg_dot(FILE *stream, double x, double y, double radius, const char *colour);

/* A rectangle of the picture, and the values at its edges. The bottom is 0. */
struct plot {
    FILE *stream;
    double left, top, width, height;
    double x_least, x_most, y_most;
};

double plot_x(const struct plot *plot, double value);
double plot_y(const struct plot *plot, double value);

/* The least of 1, 2, 2.5 and 5 times a power of ten that parts `range` in no more than `parts`. */
double plot_round_step(double range, int parts);

/* Draws the heading, the axes and a rule for each `y_step`, whose label ends in `unit`. */
void plot_frame(const struct plot *plot, const char *heading, const char *x_title, double y_step,
                const char *unit);
void plot_x_tick(const struct plot *plot, double value, const char *text);

/* atomic_file.c: a file that its readers see whole or not at all. These die on failure */

struct atomic_file {
    FILE *stream; /* collects the text in memory */
    const char *path;
    int fd; /* a copy of the descriptor that `path` stands for, or -1 */
    char *text;
    size_t length;
};

enum output_kind {
    OUTPUT_SVG,
    OUTPUT_AUDIT_PAGE,
    OUTPUT_SELFTEST_REPORT,
    OUTPUT_METRICS,
    OUTPUT_EXPORT,
    OUTPUT_LABELS,
    OUTPUT_SLURM_LINES,
};

/*
 * NULL or "-" is standard output, and a path such as /dev/stdout is written where its descriptor
 * stands. It fails early on a path that cannot be written, and on a file that holds anything but
 * output of this kind: a forgotten name, as in `--html trace.json lib.so`, must not cost the trace.
 */
FILE *atomic_file_open(struct atomic_file *output, const char *path, enum output_kind kind);

/* Puts the text in place, and releases it. */
void atomic_file_commit(struct atomic_file *output);

#endif
