/* Numbers in text, whatever the process's locale. */
#ifndef INSPECT_INPUT_DECIMAL_H
#define INSPECT_INPUT_DECIMAL_H

#include "client/inspect/input/bytes.h"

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
