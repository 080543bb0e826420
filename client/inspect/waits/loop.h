/* Tells whether a load is polled in a loop, in the code of any GPU that has a decoder. */
#ifndef INSPECT_WAITS_LOOP_H
#define INSPECT_WAITS_LOOP_H

#include "client/inspect/input/bytes.h"

/* What an instruction does to the flow of control, or to global memory. */
enum inspect_action {
    INSPECT_COMPUTES,
    INSPECT_LOADS,
    INSPECT_WATCHES, /* a load that sees other blocks' stores, or an atomic that stands for one */
    INSPECT_STORES,
    INSPECT_UPDATES, /* any other atomic */
    INSPECT_BRANCHES,
    INSPECT_LEAVES, /* the function, or for a place that is not known */
};

struct inspect_step {
    enum inspect_action action;
    bool conditional;
    bool shortcut;       /* a branch over code that no thread would run */
    size_t next, target; /* offsets in the code, which may lie past its end */
};

/* A set of places that hold values: registers, flags and kinds of memory. Decoders number them. */
#define INSPECT_PLACES 832
struct inspect_places {
    uint64_t bits[INSPECT_PLACES / 64];
};

static inline void inspect_add_places(struct inspect_places *set, unsigned first, unsigned count)
{
    for (unsigned place = first; place < first + count && place < INSPECT_PLACES; place++)
        set->bits[place / 64] |= (uint64_t)1 << place % 64;
}

struct inspect_operands {
    struct inspect_places reads, writes;
    struct inspect_places guard;   /* whether it runs depends on these */
    struct inspect_places address; /* in global memory */
    bool keeps;                    /* what it writes may keep its earlier value */
    bool varies;                   /* no fixed global address comes of it: a clock, say */
};

/* One function. The decoders are given an offset inside it, and zeroed operands. */
struct inspect_code {
    struct inspect_bytes bytes;
    int generation; /* for the decoders */
    struct inspect_step (*step)(const struct inspect_code *code, size_t at);
    void (*operands)(const struct inspect_code *code, size_t at, struct inspect_operands *operands);
};

/*
 * Whether the instruction, which watches memory, can run again and again at one address, with
 * nothing else done in between, until what it reads changes.
 */
bool inspect_is_polled(const struct inspect_code *code, size_t at);

/* The same for any plain load in a short loop with this instruction, which empties the cache. */
bool inspect_is_polled_past(const struct inspect_code *code, size_t fence);

#endif
