#include <ctype.h>
#include <stdlib.h>

#include "client/inspect/input/text.h"
#include "proto/base/text.h"

#define ESCAPE '\033'

static const struct {
    const char *typed, *plain;
} substitutes[] = {
    {"\xe2\x80\x8b", ""},   {"\xc2\xa0", " "},     {"\xe2\x80\xaf", " "},
    {"\xe2\x80\x98", "'"},  {"\xe2\x80\x99", "'"}, {"\xe2\x80\x9c", "\""},
    {"\xe2\x80\x9d", "\""}, {"\r\n", "\n"},        {"\r", "\n"},
};

/* The length of a terminal's escape sequence: a colour, a link or a choice of character set. */
static size_t escape_length(const char *text)
{
    size_t at = 2;

    if (text[1] == ']')
        return at + strcspn(text + at, "\a\033\n");
    if (text[1] != '[' && text[1] != '(')
        return text[1] == '\\' ? 2 : 1;
    while (text[at] >= ' ' && text[at] < '@')
        at++;
    return at + (text[at] >= '@' && text[at] <= '~');
}

/* Copies one character or what stands for it, and returns how many bytes it took. */
static size_t copy_character(const char *in, char **out)
{
    if (*in == ESCAPE)
        return escape_length(in);
    if (*in == '\0' || *in == '\a' || *in == '\032')
        return 1;
    bool special = *in == '\r' || *in & 0x80;
    for (size_t i = 0; special && i < COUNT_OF(substitutes); i++) {
        if (*in != substitutes[i].typed[0])
            continue;
        size_t length = strlen(substitutes[i].typed);
        if (strncmp(in, substitutes[i].typed, length) == 0) {
            *out = mempcpy(*out, substitutes[i].plain, strlen(substitutes[i].plain));
            return length;
        }
    }
    *(*out)++ = *in;
    return 1;
}

static bool is_too_long(uint64_t size, struct proto_error *error)
{
    return size > INSPECT_MAX_IMAGE &&
           proto_fail(error, PROTO_LIMIT, "the text is over the limit of 1 GiB");
}

char *inspect_clean_input(struct inspect_bytes bytes, struct proto_error *error)
{
    size_t length;

    if (is_too_long(bytes.size, error))
        return NULL;
    char *text = proto_to_utf8(bytes.data, bytes.size, &length, error), *out = text;
    if (!text)
        return NULL;
    for (size_t at = 0; at < length;)
        at += copy_character(text + at, &out);
    *out = '\0';
    return text;
}

char *inspect_read_text(struct inspect_source *source, struct inspect_bytes *bytes,
                        struct proto_error *error)
{
    if (is_too_long(inspect_full_size(source, *bytes), error) ||
        inspect_take_whole(source, bytes, 1, error) < 0)
        return NULL;
    inspect_fetch(source, *bytes);
    return inspect_clean_input(*bytes, error);
}

char *inspect_next_line(char **text)
{
    char *line = strsep(text, "\n");

    if (!line)
        return NULL;
    line += strspn(line, " \t");
    for (size_t end = strlen(line); end > 0 && isblank((unsigned char)line[end - 1]); end--)
        line[end - 1] = '\0';
    return line;
}

const char *inspect_past(const char *text, const char *phrase)
{
    const char *found = strstr(text, phrase);

    return found ? found + strlen(phrase) : NULL;
}

const char *inspect_skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

const char *inspect_find_directive(const char *text, const char *word)
{
    size_t length = strlen(word);

    for (; text; text = strchr(text, '\n')) {
        text = inspect_skip_blanks(text + (*text == '\n'));
        if (strncmp(text, word, length) == 0 &&
            (!text[length] || isspace((unsigned char)text[length])))
            return text;
    }
    return NULL;
}

struct inspect_bytes inspect_symbol_at(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] & 0x80 ||
           (text[length] && strchr("_.$", text[length])))
        length++;
    return (struct inspect_bytes){text, length};
}

const char *inspect_read_symbol(const char *text, struct inspect_bytes *symbol)
{
    text = inspect_skip_blanks(text);
    const char *closing = *text == '"' ? strchr(text + 1, '"') : NULL;

    if (closing) {
        *symbol = (struct inspect_bytes){text + 1, closing - text - 1};
        return closing + 1;
    }
    *symbol = inspect_symbol_at(text);
    return text + symbol->size;
}

/* Numbers in text, whatever the process's locale. */

#define LARGEST_EXPONENT 400

static size_t count_digits(struct inspect_bytes text)
{
    size_t count = 0;

    while (count < text.size && text.data[count] >= '0' && text.data[count] <= '9')
        count++;
    return count;
}

/* False unless the text is empty, or all of it is such as "e-3". */
static bool read_exponent(struct inspect_bytes text, int64_t *exponent)
{
    *exponent = 0;
    if (text.size == 0)
        return true;
    if (text.size < 2 || (text.data[0] | 0x20) != 'e')
        return false;
    bool negative = text.data[1] == '-';
    struct inspect_bytes digits = inspect_after(text, negative || text.data[1] == '+' ? 2 : 1);

    if (digits.size == 0 || count_digits(digits) != digits.size)
        return false;
    for (size_t i = 0; i < digits.size; i++)
        *exponent = least_of(*exponent * 10 + (digits.data[i] - '0'), LARGEST_EXPONENT);
    *exponent = negative ? -*exponent : *exponent;
    return true;
}

static int64_t parse(struct inspect_bytes text, int scale, bool *rounded)
{
    size_t whole = count_digits(text), length = whole;
    int64_t value = 0, exponent;

    if (length < text.size && text.data[length] == '.')
        length += 1 + count_digits(inspect_after(text, length + 1));
    if (whole == 0 || !read_exponent(inspect_after(text, length), &exponent))
        return INSPECT_BAD_NUMBER;
    int64_t places = (int64_t)whole + exponent + scale;
    for (size_t i = 0; i < length || places > 0; i++) {
        int digit = i < length ? text.data[i] - '0' : 0;

        if (i == whole && i < length)
            continue;
        if (places-- <= 0)
            *rounded |= digit != 0;
        else if (__builtin_mul_overflow(value, 10, &value) ||
                 __builtin_add_overflow(value, digit, &value))
            return INSPECT_BAD_NUMBER;
    }
    return value;
}

int64_t inspect_parse_decimal(struct inspect_bytes text, int scale)
{
    return parse(text, scale, &(bool){false});
}

int64_t inspect_parse_count(struct inspect_bytes text)
{
    bool rounded = false;
    int64_t value = parse(text, 0, &rounded);

    return rounded ? INSPECT_BAD_NUMBER : value;
}

/* Returns the digits of the fraction. */
static int normalise_number(const char *text, bool may_group, char *plain, size_t size)
{
    size_t length = 0;
    int fraction = 0;

    for (; *text && length + 1 < size; text++) {
        size_t digits = strspn(text + 1, "0123456789");

        if (!strchr(",.' ", *text)) {
            plain[length++] = *text;
        } else if (!may_group || digits != 3) {
            plain[length++] = *text == ',' ? '.' : *text;
            fraction = (int)digits;
        }
    }
    plain[*text ? 0 : length] = '\0';
    return fraction;
}

int64_t inspect_parse_printed(const char *text, int scale, int64_t *rounding)
{
    char plain[64];
    bool may_group = scale == 0 && !strpbrk(text, "eE");
    int places = scale - normalise_number(text, may_group, plain, sizeof plain);

    *rounding = places > 0 ? 5 : 0;
    while (places-- > 1)
        *rounding *= 10;
    return scale ? inspect_parse_decimal(inspect_string(plain), scale)
                 : inspect_parse_count(inspect_string(plain));
}
