/* Text that is safe for a terminal, a log and JSON: valid UTF-8 without control characters. */
#ifndef PROTO_BASE_TEXT_H
#define PROTO_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/error.h"

/*
 * Copies `length` bytes, with '?' for each control character or invalid byte. The copy is cut
 * between characters to fit `size`, and always ends in NUL. Returns its length.
 */
size_t proto_clean_text(char *clean, size_t size, const char *text, size_t length);

#define PROTO_LONGEST_GUESS 127

/* How many characters to add, drop or replace, to make `typed` into as long a start of `name`. */
size_t proto_edit_distance(const char *typed, const char *name);

/* Sets a char array from a C string. */
#define PROTO_SET_TEXT(array, text) proto_clean_text(array, sizeof(array), text, strlen(text))

/* In a function that takes `format, ...`: formats its arguments into a char array, cut to fit. */
#define FORMAT_ARGUMENTS(array, format)                                                            \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(array, sizeof(array), format, arguments);                                        \
        va_end(arguments);                                                                         \
    } while (0)

/* Adds an item to a text, cut to fit, with the separator between them if neither is blank. */
void proto_add_text(char *text, size_t size, const char *separator, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
#define TEXT_ADD(array, ...) proto_add_text(array, sizeof(array), __VA_ARGS__)

/* The line ends from one place in a text up to another. */
static inline size_t proto_count_lines(const char *from, const char *to)
{
    size_t count = 0;

    for (; from < to; from++)
        count += *from == '\n';
    return count;
}

/* Copies the text to `*room`, which then points past its NUL. Returns the copy. */
static inline const char *proto_store_text(char **room, const char *text)
{
    const char *copy = *room;

    *room = stpcpy(*room, text) + 1;
    return copy;
}

/* Remarks on a result, stored end to end with a NUL after each. */
struct proto_notes {
    uint16_t count;
    uint16_t used;
    char text[3068];
};

/* For notes that nobody will read: they are made empty, with no room for any. */
static inline void proto_mute_notes(struct proto_notes *notes)
{
    notes->count = 0;
    notes->used = sizeof notes->text;
}

static inline bool proto_takes_notes(const struct proto_notes *notes)
{
    return notes->used < sizeof notes->text;
}

/* These add one note of safe text. A last note counts those for which there is no room. */
void proto_note(struct proto_notes *notes, const char *text);
void proto_notef(struct proto_notes *notes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The note after `previous`, or the first for NULL. NULL after the last. */
const char *proto_next_note(const struct proto_notes *notes, const char *previous);

bool proto_has_note(const struct proto_notes *notes, const char *text);

/* utf8.c */

/* False for a binary file, and for UTF-16 without a BOM: both have a NUL near the start. */
bool proto_is_text(const void *bytes, size_t size);

/*
 * A copy without BOMs, and with a NUL after its `*length` bytes. What is not UTF-16 is copied
 * unchecked, since one Latin-1 path must not spoil a log. The caller frees it. NULL with the error
 * set.
 */
char *proto_to_utf8(const void *bytes, size_t size, size_t *length, struct proto_error *error);

#endif
