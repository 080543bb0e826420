#include "proto/base/error.h"

#include <stdbool.h>
#include <string.h>

#include "proto/base/text.h"

static bool ends_word(char next)
{
    return strchr(" ,.:;)", next); /* or the text's end */
}

/* The quote that closes the one at `opening`, which an apostrophe does not. NULL for none. */
static const char *closing_quote(const char *opening)
{
    const char *quote = strchr(opening + 1, '\'');

    while (quote && !ends_word(quote[1]))
        quote = strchr(quote + 1, '\'');
    return quote;
}

/* The opening mark of the next key from `at` on, or NULL. */
static const char *find_key(const char *text, const char *at, size_t *length)
{
    for (; (at = strpbrk(at, "`'")); at++) {
        if (at > text && at[-1] != ' ')
            continue;
        if (*at == '\'') {
            const char *closing = closing_quote(at);

            at = closing ? closing : at;
            continue;
        }
        *length = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_");
        if (*length > 0 && *length < PROTO_KEY_SIZE && at[*length + 1] == '`' &&
            ends_word(at[*length + 2]))
            return at;
    }
    return NULL;
}

static char *append(char *end, const char *last, const char *text, size_t length)
{
    size_t room = (size_t)(last - end), kept = length < room ? length : room;

    return (char *)memmove(end, text, kept) + kept;
}

void proto_spell(char *spelt, size_t size, const char *marked, proto_speller *speller)
{
    const char *last = spelt + size - 1, *rest = marked;
    char *end = spelt;
    size_t length;

    for (const char *mark; (mark = find_key(marked, rest, &length)); rest = mark + length + 2) {
        char key[PROTO_SPELT_KEY_SIZE] = "";

        memcpy(key, mark + 1, length);
        const char *word = speller ? speller(key) : key;
        end = append(end, last, rest, (size_t)(mark - rest));
        end = append(end, last, word, strlen(word));
    }
    *append(end, last, rest, strlen(rest)) = '\0';
}

void proto_first_key(char key[PROTO_KEY_SIZE], const char *marked)
{
    size_t length;
    const char *mark = find_key(marked, marked, &length);

    *(mark ? (char *)mempcpy(key, mark + 1, length) : key) = '\0';
}

int proto_fail(struct proto_error *error, enum proto_code code, const char *format, ...)
{
    char raw[sizeof error->message];

    FORMAT_ARGUMENTS(raw, format);
    PROTO_SET_TEXT(error->message, raw);
    proto_first_key(error->key, error->message);
    error->code = code;
    return -1;
}

int proto_fail_within(struct proto_error *error, const char *key)
{
    proto_spell(error->message, sizeof error->message, error->message, NULL);
    return proto_fail(error, error->code, "`%s`: %s", key, error->message);
}

int proto_no_memory(struct proto_error *error)
{
    return proto_fail(error, PROTO_NO_MEMORY, "out of memory");
}
