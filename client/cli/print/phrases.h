/* The words that only occ uses: for verdicts, shares and durations. */
#ifndef CLI_PRINT_PHRASES_H
#define CLI_PRINT_PHRASES_H

#include "client/cli/print/terminal.h"
#include "client/lib/phrases.h"

/* phrase_gpu() for a device of the wire. */
struct phrase phrase_device(const struct proto_device *device);

const char *phrase_verdict(enum proto_verdict verdict);
enum terminal_style phrase_verdict_style(enum proto_verdict verdict);

/* 25%, 12.5% */
struct phrase phrase_percent(double share);

/* 90 s, 15 min, 3 h, 12 days */
struct phrase phrase_duration(int64_t seconds);

#endif
