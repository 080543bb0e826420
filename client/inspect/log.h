/*
 * What the readers of compilers' logs share. A log has an entry for each kernel and target. Its
 * lines are found by phrase, so any prefix may stand before them.
 */
#ifndef INSPECT_LOG_H
#define INSPECT_LOG_H

#include "client/inspect/collection.h"

#define INSPECT_UNNAMED "(unnamed)"

struct inspect_entry {
    struct inspect_bytes name; /* empty for no entry */
    size_t line;
    size_t first_line; /* of any entry with this name */
    enum inspect_form form;
    enum inspect_linkage linkage;
    struct proto_sm sm;
    struct inspect_kernel kernel;
};

/* inspect_add_entries() frees `entries`. */
struct inspect_log {
    struct inspect_reader *reader;
    char *rest;
    size_t line;
    struct proto_buffer entries;
};

/* Takes the next line, with single blanks between its words. NULL at the end, or a failure. */
const char *inspect_log_line(struct inspect_log *log);

/* The start of the next line that is not blank, which is where a wrapped line goes on. */
void inspect_peek_line(const struct inspect_log *log, char *start, size_t size);

/* Refuses the latest line, as cut short or wrapped. */
int inspect_fail_line(const struct inspect_log *log);

/* PROTO_UNSET without a digit. Held above the range of a figure if it is too large. */
int64_t inspect_read_number(const char *text);
int64_t inspect_number_after(const char *line, const char *label);

struct inspect_entry inspect_new_entry(const struct inspect_log *log, struct inspect_bytes name,
                                       enum inspect_form form);

/* These two fail if the entry is still open. */
int inspect_check_closed(const struct inspect_log *log, const struct inspect_entry *entry);
int inspect_open_entry(const struct inspect_log *log, struct inspect_entry *entry,
                       struct inspect_bytes name, enum inspect_form form);

int inspect_close_entry(struct inspect_log *log, struct inspect_entry *entry);

/* Is given the entries of one name, in the log's order. It may drop one by emptying its name. */
typedef void inspect_entry_settler(const void *context, struct inspect_entry *entries,
                                   size_t count);

/* Makes an image of each entry. `settle` may be NULL. */
int inspect_add_entries(const struct inspect_scan *scan, struct inspect_log *log,
                        inspect_entry_settler *settle, const void *context);

#endif
