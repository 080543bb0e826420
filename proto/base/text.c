#include "proto/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* The length of the printable multi-byte character at `bytes`, or 0. */
static size_t multibyte_length(const unsigned char *bytes, size_t available)
{
    /* Two-byte characters start at U+00A0, after the C1 controls. */
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};

    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (length > available)
        return 0;
    uint32_t point = bytes[0] & (0xffu >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    bool barred = point == 0xfffe || point == 0xffff; /* from XML and YAML */
    return point < smallest[length] || point > 0x10ffff || surrogate || barred ? 0 : length;
}

size_t proto_clean_text(char *clean, size_t size, const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    size_t at = 0, most = length < size ? length : size - 1;

    while (at < most) {
        if (bytes[at] >= ' ' && bytes[at] <= '~') {
            clean[at] = text[at];
            at++;
            continue;
        }
        size_t width = multibyte_length(bytes + at, length - at);
        if (width == 0) {
            clean[at++] = '?';
            continue;
        }
        if (at + width >= size)
            break;
        memmove(clean + at, text + at, width);
        at += width;
    }
    clean[at] = '\0';
    return at;
}

#define LEFT_OUT "further notes that did not fit: "
/* Notes stop short of the end, so that there is always room to count those that are left out. */
#define COUNTER_ROOM (sizeof LEFT_OUT + 10)

/* The number in a note that counts others, or 0 for any other note. */
static unsigned long counted_in(const char *note)
{
    size_t length = sizeof LEFT_OUT - 1;

    return strncmp(note, LEFT_OUT, length) == 0 ? strtoul(note + length, NULL, 10) : 0;
}

void proto_note(struct proto_notes *notes, const char *text)
{
    if (!proto_takes_notes(notes))
        return;
    char *end = notes->text + notes->used, *last = end - (notes->used > 0);
    while (last > notes->text && last[-1])
        last--;
    unsigned long before = notes->used ? counted_in(last) : 0, added = counted_in(text);

    if (!before && notes->used + strlen(text) + COUNTER_ROOM < sizeof notes->text) {
        end = stpcpy(end, text);
    } else {
        end = before ? last : end;
        end += sprintf(end, LEFT_OUT "%lu", (before + (added ? added : 1)) % 1000000000);
    }
    notes->count += !before;
    notes->used = (uint16_t)(end + 1 - notes->text);
}

void proto_notef(struct proto_notes *notes, const char *format, ...)
{
    char text[768];

    if (!proto_takes_notes(notes))
        return;
    FORMAT_ARGUMENTS(text, format);
    proto_clean_text(text, sizeof text, text, strlen(text));
    proto_note(notes, text);
}

const char *proto_next_note(const struct proto_notes *notes, const char *previous)
{
    const char *next = previous ? previous + strlen(previous) + 1 : notes->text;

    return notes->count > 0 && next < notes->text + notes->used ? next : NULL;
}

size_t proto_edit_distance(const char *typed, const char *name)
{
    size_t row[PROTO_LONGEST_GUESS + 1], length = strnlen(name, PROTO_LONGEST_GUESS);

    for (size_t k = 0; k <= length; k++)
        row[k] = k;
    for (size_t i = 0; typed[i]; i++) {
        size_t diagonal = row[0]++;

        for (size_t k = 1; k <= length; k++) {
            size_t replaced = diagonal + (typed[i] != name[k - 1]);
            size_t skipped = (row[k] < row[k - 1] ? row[k] : row[k - 1]) + 1;

            diagonal = row[k];
            row[k] = replaced < skipped ? replaced : skipped;
        }
    }
    return row[length];
}

bool proto_has_note(const struct proto_notes *notes, const char *text)
{
    const char *note = proto_next_note(notes, NULL);

    while (note && strcmp(note, text) != 0)
        note = proto_next_note(notes, note);
    return note;
}

void proto_add_text(char *text, size_t size, const char *separator, const char *format, ...)
{
    size_t used = strlen(text), start = strlen(used ? separator : "") + used;
    va_list arguments;

    if (start >= size)
        return;
    va_start(arguments, format);
    if (vsnprintf(text + start, size - start, format, arguments) > 0)
        memcpy(text + used, separator, start - used);
    va_end(arguments);
}
