/* Turns the bytes of a text file into UTF-8. Its byte order mark (BOM) alone says what they are. */
#include "proto/base/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define START_SIZE 512
#define BOM "\xef\xbb\xbf"
#define BOM_SIZE (sizeof BOM - 1)

static bool has_utf16_bom(const void *bytes, size_t size)
{
    return size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
}

bool proto_is_text(const void *bytes, size_t size)
{
    return size == 0 || has_utf16_bom(bytes, size) ||
           !memchr(bytes, '\0', size < START_SIZE ? size : START_SIZE);
}

/* `*length` is the room in `text`, and becomes what was written. */
static int convert_utf16(const void *bytes, size_t size, char *text, size_t *length,
                         struct proto_error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    char *in = (char *)bytes, *out = text;
    size_t unread = size;

    if ((intptr_t)converter == -1 && errno == ENOMEM)
        return proto_no_memory(error);
    if ((intptr_t)converter == -1)
        return proto_fail(error, PROTO_INVALID,
                          "it is UTF-16, and this system lacks glibc's gconv module for that: "
                          "save it as UTF-8");
    iconv(converter, &in, &unread, &out, length);
    iconv_close(converter);
    if (unread > 0)
        return proto_fail(error, PROTO_INVALID,
                          "it starts as UTF-16, but is cut short or damaged at offset %zu",
                          size - unread);
    *length = (size_t)(out - text);
    return 0;
}

/* Files that were joined have one each. Returns the new length. */
static size_t drop_boms(char *text, size_t length)
{
    char *out = memchr(text, BOM[0], length), *end = text + length;

    if (!out)
        return length;
    for (const char *in = out; in < end;) {
        if ((size_t)(end - in) >= BOM_SIZE && memcmp(in, BOM, BOM_SIZE) == 0)
            in += BOM_SIZE;
        else
            *out++ = *in++;
    }
    return (size_t)(out - text);
}

char *proto_to_utf8(const void *bytes, size_t size, size_t *length, struct proto_error *error)
{
    bool utf16 = has_utf16_bom(bytes, size);

    if (!proto_is_text(bytes, size)) {
        proto_fail(error, PROTO_INVALID,
                   "its NUL bytes rule out text: save it as UTF-8, or as UTF-16 with a BOM");
        return NULL;
    }
    *length = utf16 ? size / 2 * 3 : size;
    char *text = malloc(*length + 1);
    if (!text) {
        proto_no_memory(error);
        return NULL;
    }
    if (utf16 && convert_utf16(bytes, size, text, length, error) < 0) {
        free(text);
        return NULL;
    }
    if (!utf16 && size > 0)
        memcpy(text, bytes, size);
    *length = drop_boms(text, *length);
    text[*length] = '\0';
    return text;
}
