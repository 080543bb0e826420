#include "client/inspect/input/decimal.h"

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
        *exponent = inspect_min(*exponent * 10 + (digits.data[i] - '0'), LARGEST_EXPONENT);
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
