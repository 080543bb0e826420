/* Numbers as people type them. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "client/cli/options.h"

/* Nsight Compute's Kbyte, which it prints rounded. */
#define PROFILER_KILO 1000
#define DIGITS "0123456789"

struct reading {
    const char *label, *text;
    const char *expected; /* ends "must be ..." */
    const char *at;
};

struct unit {
    const char *name;
    int64_t factor;
};

static _Noreturn void refuse(const struct reading *reading)
{
    if (reading->text[0] == '-' && isdigit((unsigned char)reading->text[1]))
        cli_die(CLI_BAD_INPUT, "%s cannot be negative: %s", reading->label, reading->text);
    cli_die(CLI_BAD_INPUT, "%s must be %s, not '%s'", reading->label, reading->expected,
            reading->text);
}

static int64_t scale(const struct reading *reading, int64_t number, int64_t factor, int64_t addend)
{
    if (__builtin_mul_overflow(number, factor, &number) ||
        __builtin_add_overflow(number, addend, &number))
        cli_die(CLI_BAD_INPUT, "%s is too large: %s", reading->label, reading->text);
    return number;
}

/* Appends the digits that come next to `number`. */
static int64_t read_digits(struct reading *reading, int64_t number)
{
    if (!isdigit((unsigned char)*reading->at))
        refuse(reading);
    for (; isdigit((unsigned char)*reading->at); reading->at++)
        number = scale(reading, number, 10, *reading->at - '0');
    return number;
}

/* The same for the digits after a point, with a ten more in `divisor` for each. */
static int64_t read_fraction(struct reading *reading, int64_t number, int64_t *divisor)
{
    const char *fraction = ++reading->at;

    number = read_digits(reading, number);
    for (; fraction < reading->at; fraction++)
        *divisor = scale(reading, *divisor, 10, 0);
    return number;
}

static int64_t read_unit(struct reading *reading, const struct unit *units)
{
    reading->at += *reading->at == ' ';
    for (; units->name; units++) {
        if (strcasecmp(reading->at, units->name) == 0)
            return units->factor;
    }
    refuse(reading);
}

int64_t number_count(const char *label, const char *text)
{
    struct reading reading = {label, text, "a whole number", text};
    int64_t number = read_digits(&reading, 0);

    if (number == 2 && *reading.at == '^') {
        reading.at++;
        number = 1;
        for (int64_t exponent = read_digits(&reading, 0); exponent > 0; exponent--)
            number = scale(&reading, number, 2, 0);
    }
    if (*reading.at)
        refuse(&reading);
    return number;
}

int64_t number_bytes(const char *label, const char *text)
{
    /* GPU documents write KB for 1,024 bytes. */
    static const struct unit units[] = {{"", 1},
                                        {"B", 1},
                                        {"K", 1 << 10},
                                        {"KB", 1 << 10},
                                        {"KiB", 1 << 10},
                                        {"M", 1 << 20},
                                        {"MB", 1 << 20},
                                        {"MiB", 1 << 20},
                                        {"byte", 1},
                                        {"byte/block", 1},
                                        {"Kbyte", PROFILER_KILO},
                                        {"Kbyte/block", PROFILER_KILO},
                                        {0}};
    struct reading reading = {label, text, "a number of bytes, such as 49152 or 48K", text};
    int64_t number = read_digits(&reading, 0), divisor = 1;
    bool grouped = *reading.at == ',' && number < 1000 && strspn(reading.at + 1, DIGITS) == 3;

    if (grouped) {
        reading.at++;
        number = read_digits(&reading, number);
    } else if (*reading.at == '.') {
        number = read_fraction(&reading, number, &divisor);
    }
    int64_t factor = read_unit(&reading, units);
    /* 49.152 may be meant with a thousands separator, and 1,500K with a decimal comma. */
    if (factor == 1 ? divisor > 1 : grouped)
        refuse(&reading);
    /* The most that is printed so: half a last digit more. */
    if (factor == PROFILER_KILO && divisor > 1)
        return scale(&reading, number, factor, factor / 2) / divisor;
    return scale(&reading, number, factor, divisor - 1) / divisor;
}

/* A bare comma before three digits may separate thousands, as in 2,112. */
static bool skip_separator(struct reading *reading, bool in_brackets)
{
    const char *at = reading->at;

    if (tolower((unsigned char)*at) != 'x' &&
        (*at != ',' || (!in_brackets && strspn(at + 1, DIGITS) == 3)))
        return false;
    reading->at += 1 + (*at == ',' ? strspn(at + 1, " ") : 0);
    return true;
}

int64_t number_product(const char *label, const char *text, int64_t *third)
{
    bool in_brackets = text[0] == '(';
    struct reading reading = {label, text, "a whole number, or dimensions such as 16x16",
                              text + in_brackets};
    int64_t number = read_digits(&reading, 0), last = number;
    int dimensions = 1;

    for (; dimensions < 3 && skip_separator(&reading, in_brackets); dimensions++) {
        last = read_digits(&reading, 0);
        number = scale(&reading, number, last, 0);
    }
    if (strcmp(reading.at, in_brackets ? ")" : "") != 0)
        refuse(&reading);
    if (third)
        *third = dimensions == 3 ? last : PROTO_UNSET;
    return number;
}

static const struct unit time_units[] = {{"", 1},     {"s", 1},     {"m", 60}, {"min", 60},
                                         {"h", 3600}, {"d", 86400}, {0}};

int64_t number_seconds(const char *label, const char *text)
{
    struct reading reading = {label, text, "a time such as 900s, 15m, 2h or 7d", text};
    int64_t number = read_digits(&reading, 0);

    return scale(&reading, number, read_unit(&reading, time_units), 0);
}

int64_t number_milliseconds(const char *label, const char *text)
{
    struct reading reading = {label, text, "a time such as 0.5, 4s or 1m", text};
    int64_t number = read_digits(&reading, 0), divisor = 1;

    if (*reading.at == '.')
        number = read_fraction(&reading, number, &divisor);
    return scale(&reading, number, read_unit(&reading, time_units) * 1000, 0) / divisor;
}
