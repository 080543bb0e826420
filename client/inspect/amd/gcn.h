/*
 * Decodes as much of AMD's gfx9 machine code as finding waits takes. The tests hold it against
 * llvm-objdump.
 */
#ifndef INSPECT_AMD_GCN_H
#define INSPECT_AMD_GCN_H

#include "client/inspect/waits/loop.h"

/* The first place of each kind. Registers have the numbers that they have as operands. */
enum inspect_gcn_place {
    INSPECT_GCN_SGPR = 0,
    INSPECT_GCN_VCC = 106,
    INSPECT_GCN_EXEC = 126,
    INSPECT_GCN_SCC = 253,
    INSPECT_GCN_LDS,
    INSPECT_GCN_VGPR = 256,
    INSPECT_GCN_AGPR = 512,
    INSPECT_GCN_LANE = 768, /* SGPRs are spilled to the lanes of a VGPR */
};

/* Operands that are no place. */
enum inspect_gcn_operand {
    INSPECT_GCN_ZERO = 128, /* followed by 1 to 64 */
    INSPECT_GCN_SHARED_BASE = 235,
    INSPECT_GCN_LITERAL = 255,
};

enum inspect_gcn_role {
    INSPECT_GCN_OTHER,
    INSPECT_GCN_INVALID,
    INSPECT_GCN_SLEEPS,
    INSPECT_GCN_SYNCS_GRID,
    INSPECT_GCN_WATCHES,
    INSPECT_GCN_FENCES,
    INSPECT_GCN_COPIES,
    INSPECT_GCN_ADDS,
    INSPECT_GCN_GETS_PC,
    /* What these do depends on the value of their first source. */
    INSPECT_GCN_MAY_WATCH, /* unless that address is in LDS */
    INSPECT_GCN_FETCHES,   /* an atomic that only reads, or takes a signal, if that is 0 */
    INSPECT_GCN_SWAPS,     /* it is the new value, and the expected one follows it */
    INSPECT_GCN_CALLS,
    INSPECT_GCN_JUMPS,
};

/* Where values come from and go to. */
struct inspect_gcn_flow {
    unsigned result, width; /* in registers */
    unsigned sources[3];    /* places or operands */
    uint32_t literal;
};

struct inspect_code inspect_gcn_code(struct inspect_bytes text, const char *target);

/* These take the offset of an instruction. The first is quick, and gives that of the next. */
enum inspect_gcn_role inspect_gcn_role(const struct inspect_code *code, size_t at, size_t *next);
struct inspect_gcn_flow inspect_gcn_flow(const struct inspect_code *code, size_t at);

#endif
