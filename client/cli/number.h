/* Numbers as people type them. Each of these dies with a line that starts with `label`. */
#ifndef CLI_NUMBER_H
#define CLI_NUMBER_H

#include <stdint.h>

/* 264, or 2^25 */
int64_t number_count(const char *label, const char *text);

/* 49152, 48K, 48KiB or 0.5M, where K is 1,024 */
int64_t number_bytes(const char *label, const char *text);

/* 256, 16x16 or 8x8x4. `third`, unless NULL, gets the third dimension or PROTO_UNSET. */
int64_t number_product(const char *label, const char *text, int64_t *third);

/* 900, 900s, 15m, 2h or 7d */
int64_t number_seconds(const char *label, const char *text);

/* The same, and also 0.5 */
int64_t number_milliseconds(const char *label, const char *text);

#endif
