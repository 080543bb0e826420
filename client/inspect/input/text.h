/* Text as people save and paste it. */
#ifndef INSPECT_INPUT_TEXT_H
#define INSPECT_INPUT_TEXT_H

#include "client/inspect/input/file.h"
#include "proto/base/buffer.h"
#include "proto/base/error.h"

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

#endif
