/*
 * Machine code in the form that the search for waits reads, whichever GPU it is for. A vendor's
 * decoder makes this form, and its reader lists the functions of a module and their calls.
 */
#ifndef INSPECT_WAITS_CODE_H
#define INSPECT_WAITS_CODE_H

#include "client/inspect/input/elf_file.h"

/* Instructions */

/* What an instruction does to global memory, or to the flow of control. */
enum inspect_action {
    INSPECT_COMPUTES,
    INSPECT_LOADS,
    INSPECT_STORES,
    /* A scan leaves a mark for each of the rest. */
    INSPECT_WATCHES, /* a load that passes the SM's cache by, and so sees other blocks' stores */
    INSPECT_UPDATES, /* an atomic */
    INSPECT_SLEEPS,
    INSPECT_FENCES, /* it empties the SM's cache */
    /* Each of the rest ends a basic block. */
    INSPECT_BRANCHES,
    INSPECT_JUMPS, /* to an address in a register */
    INSPECT_CALLS,
    INSPECT_RETURNS,
    INSPECT_EXITS,
    INSPECT_TRAPS,
};

/* How its result comes from its operands. */
enum inspect_operation {
    INSPECT_OTHER,
    INSPECT_UNKNOWN, /* the decoder does not know the instruction, and has guessed its results */
    INSPECT_COPY,
    INSPECT_SELECT,
    INSPECT_ADD,
    INSPECT_LINEAR, /* any other sum, a difference, a product or a shift to the left */
    INSPECT_SHRINK, /* a minimum, a shift to the right or the upper half of a product */
    /* The rest are atomics. */
    INSPECT_FETCH_ADD,  /* it changes the word each time, unless its operand is 0 */
    INSPECT_FETCH_WRAP, /* atomicInc and atomicDec */
    INSPECT_FETCH_SET,  /* it changes the word once at most, as a maximum or an OR does */
    INSPECT_EXCHANGE,
    INSPECT_COMPARE_SWAP,
};

/* A place holds one value. The decoders number their registers and flags from 0. */
enum inspect_place {
    /* These three stand for many words, so a store to one of them replaces nothing. */
    INSPECT_SHARED_MEMORY = 893,
    INSPECT_POINTED_STACK, /* what was stored on the stack through a pointer */
    INSPECT_WHOLE_STACK,
    INSPECT_STACK_WORDS, /* a place for each word at a fixed offset, modulo their number */
    INSPECT_PLACES = 1024,
};

enum inspect_operand_kind {
    INSPECT_PLACE,
    INSPECT_NUMBER,
    /* For the rest, `value` only tells one from another. */
    INSPECT_ARGUMENT,
    INSPECT_FIXED,    /* such as the thread's number */
    INSPECT_CHANGING, /* a clock */
    INSPECT_BLOCK_NUMBER,
    INSPECT_GRID_SIZE,
    INSPECT_ON_CHIP_BASE, /* it makes a generic address one of shared memory or the stack */
};

enum inspect_role {
    INSPECT_DATA = 1 << 0,
    INSPECT_GUARD = 1 << 1,    /* it decides whether the instruction runs, or what it selects */
    INSPECT_ADDRESS = 1 << 2,  /* the address is the sum of these */
    INSPECT_EXPECTED = 1 << 3, /* by a compare-and-swap */
    INSPECT_ALIASED = 1 << 4,  /* memory that a load may read */
};

struct inspect_operand {
    uint32_t value;
    uint8_t kind, role;
    uint8_t word; /* of a wider operand, from its lowest */
};

struct inspect_instruction {
    uint8_t action, operation, size;
    uint8_t frame;   /* the depth of calls, which keeps the functions' stacks apart */
    bool generic;    /* its address may also be one of shared memory or the stack */
    bool multiplies; /* its lowest word is the product of two operands, plus any others */
    bool keeps;      /* its results may keep their earlier values */
    uint8_t state;   /* what the decoder tells itself about the next instruction */
    uint16_t guard;  /* twice the place of its predicate, plus 1 if negated; 0 for none */
    uint32_t opcode; /* equal ones give equal results for equal operands */
    uint8_t result_count, operand_count;
    struct inspect_result {
        uint16_t first, count;
    } results[4]; /* places. `operation` describes the first of them */
    struct inspect_operand operands[14];
};

static inline void inspect_add_result(struct inspect_instruction *to, unsigned first,
                                      unsigned count)
{
    if (count && to->result_count < COUNT_OF(to->results))
        to->results[to->result_count++] = (struct inspect_result){
            (uint16_t)first, (uint16_t)least_of(count, INSPECT_PLACES - first)};
}

/* The upper words of a number are 0. Those of any other operand follow its first. */
static inline void inspect_add_operand(struct inspect_instruction *to, enum inspect_role role,
                                       enum inspect_operand_kind kind, uint32_t value,
                                       unsigned words)
{
    for (unsigned i = 0; i < words && to->operand_count < COUNT_OF(to->operands); i++) {
        uint32_t part = kind == INSPECT_PLACE    ? (value + i) % INSPECT_PLACES
                        : kind != INSPECT_NUMBER ? value + i
                        : i                      ? 0
                                                 : value;
        to->operands[to->operand_count++] =
            (struct inspect_operand){part, (uint8_t)kind, (uint8_t)role, (uint8_t)i};
    }
}

enum inspect_memory {
    INSPECT_IN_SHARED,
    INSPECT_IN_FRAME, /* at `offset` from the stack pointer */
    INSPECT_IN_STACK, /* anywhere in it */
    INSPECT_IN_GENERIC,
};

/* These add the places that an access to memory other than the global one reads or writes. */
void inspect_add_load(struct inspect_instruction *to, enum inspect_memory memory, uint32_t offset,
                      unsigned words);
void inspect_add_store(struct inspect_instruction *to, enum inspect_memory memory, uint32_t offset,
                       unsigned words);

/* Functions */

enum inspect_sign {
    INSPECT_SIGN_POLL = 1 << 0,
    INSPECT_SIGN_UNREAD = 1 << 1, /* there is code that cannot be seen or understood */
    INSPECT_SIGN_LOOP = 1 << 2,
    INSPECT_SIGN_WATCH = 1 << 3, /* a read may see another block's store */
    INSPECT_SIGN_COUNT = 1 << 4, /* an atomic may add to a counter in global memory */
    INSPECT_SIGN_SLEEP = 1 << 5,
    INSPECT_SIGN_TRAP = 1 << 6,
    INSPECT_SIGN_WORKSPACE = 1 << 7,     /* an NVIDIA grid sync finds its workspace, or traps */
    INSPECT_SIGN_GRID_SYNC = 1 << 8,     /* on AMD, one instruction may do all of one */
    INSPECT_SIGN_BARRIER = 1 << 9,       /* a poll is a hand-written barrier of the whole grid */
    INSPECT_SIGN_CALLED_WATCH = 1 << 10, /* that read is in a callee */
};

#define INSPECT_NO_TARGET INT32_MIN
#define INSPECT_LARGEST_FUNCTION (1 << 30) /* bytes, so that an offset fits in 32 bits */

/* An instruction that a scan finds. Offsets count from the start of its function. */
struct inspect_mark {
    uint32_t at, next;
    int32_t target;
    uint8_t action;
    bool conditional;
    bool returns; /* a call comes back to the next instruction */
    bool reads;   /* an atomic has a result, and is not known to count */
    bool counts;  /* an atomic may add to a counter */
    bool spins;   /* a branch closes a loop of a few instructions, with a plain load among them */
    bool reached; /* by the search of its own function */
    const struct inspect_function *callee; /* `target` then lies in it. NULL if it is not known */
};

/* Where an AMD kernel finds its launch. A place is counted from 1 here, and 0 is none. */
struct inspect_inputs {
    uint16_t block_numbers[3];
    uint16_t arguments; /* the pointer to them */
    uint32_t grid_size; /* its offset in the arguments, counted from 1 */
};

struct inspect_function {
    struct inspect_bytes code;
    uint32_t address;  /* on AMD, where the code is loaded */
    int generation;    /* the decoder's own number for the instruction set */
    unsigned shortest; /* of its instructions, in bytes */
    /* `to` is zeroed but for its frame. `previous` is NULL at the start of a basic block. */
    void (*decode)(const struct inspect_function *function, size_t at,
                   const struct inspect_instruction *previous, struct inspect_instruction *to);
    struct proto_buffer marks; /* in the order of the code */
    unsigned signs;            /* after the search, also those of all that it calls */
    uint32_t after_load;       /* during the scan, the end of the last plain load */
    bool is_kernel;
    struct inspect_inputs inputs;
    size_t last_call; /* of those to it, counted from 1 */
};

static inline bool inspect_may_watch(const struct inspect_mark *mark)
{
    return mark->action == INSPECT_WATCHES || mark->reads || mark->spins;
}

/* Takes each instruction that does more than compute. A failure shows in the state of `marks`. */
void inspect_add_mark(struct inspect_function *function, struct inspect_mark mark);

/* The position of the first mark at or after an offset. */
size_t inspect_find_mark(const struct inspect_function *function, uint32_t offset);

/* Decoders. A scan sets a function's code, its marks and its own signs. */

/* `sm` is such as 90. */
bool inspect_knows_sass(int sm);
void inspect_scan_sass(struct inspect_function *function, struct inspect_bytes text, int sm);

/* Whether the code has no coherent load, atomic, sleep or fence. It is much quicker than a scan. */
bool inspect_sass_is_plain(struct inspect_bytes text, int sm);

/* It leaves `callee` unset, and counts the target of a call from the start of the caller. */
bool inspect_knows_gcn(const char *target);
void inspect_scan_gcn(struct inspect_function *function, struct inspect_bytes text,
                      const char *target, bool wave32);

/* Modules */

struct inspect_module {
    struct inspect_reader *reader; /* gets the errors */
    struct inspect_function *functions;
    size_t count;
    struct proto_buffer calls;
};

/* The functions start zeroed. Free the module after a failure too. */
int inspect_module_init(struct inspect_module *module, struct inspect_reader *reader, size_t count);
void inspect_module_free(struct inspect_module *module);

void inspect_add_call(struct inspect_module *module, size_t caller, size_t callee);

/* After the scans: searches the loops, and gives each kernel the signs of all that it can reach. */
void inspect_search_module(struct inspect_module *module);

/* Sets `waits` and `waits_for`. The signs of `grid_sync` together make one. */
void inspect_set_waits(struct inspect_kernel *kernel, unsigned signs, unsigned grid_sync);

/* What the readers call (nvidia/cubin_waits.c and amd/code_waits.c) */

#define INSPECT_SYMBOL_IS_KERNEL 0x10 /* in a cubin's st_other */

/* Sets the waits of the reader's kernels. `texts` has the number of each one's section. */
void inspect_find_cubin_waits(const struct inspect_elf *elf, const struct inspect_symbols *symbols,
                              int sm, const size_t *texts);

/* After the descriptors: sets the waits of the module's kernels that match the reader's pattern. */
struct inspect_amd_module;
void inspect_find_amd_waits(struct inspect_amd_module *module, const struct inspect_elf *elf,
                            const struct inspect_symbols *symbols);

#endif
