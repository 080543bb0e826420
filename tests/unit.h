/* cmocka with the headers that it expects before it, and a seeded generator. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "proto/base/buffer.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("'%s' lacks '%s'", text, part);                                               \
    } while (0)

/* A number from `least` to `most`, by splitmix64. */
static inline int64_t random_between(uint64_t *seed, int64_t least, int64_t most)
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15u;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return least + (int64_t)((z ^ z >> 31) % (uint64_t)(most - least + 1));
}

#endif
