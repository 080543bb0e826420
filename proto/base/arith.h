/* Integer helpers. Sizes of one SM use the 32-bit ones, whose division is quicker. */
#ifndef PROTO_BASE_ARITH_H
#define PROTO_BASE_ARITH_H

#include <stdint.h>

static inline int64_t least_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t most_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a function that compares two things: returns their order, if these keys of theirs differ. */
#define ORDER_BY(one, other)                                                                       \
    if ((one) != (other))                                                                          \
    return (one) < (other) ? -1 : 1

static inline int64_t divide_up64(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int divide_up(int value, int divisor)
{
    return (value + divisor - 1) / divisor;
}

/* Nearly every unit is a power of two, which needs no division. */
static inline int round_down(int value, int unit)
{
    return unit & (unit - 1) ? value / unit * unit : value & -unit;
}

static inline int round_up(int value, int unit)
{
    return round_down(value + unit - 1, unit);
}

#endif
