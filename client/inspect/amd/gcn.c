/*
 * Decodes as much of AMD's machine code, from gfx9 to gfx12, as the search for waits takes. The
 * tests hold it against llvm-objdump.
 */
#include <endian.h>

#include "client/inspect/waits/code.h"
#include "proto/base/target.h"

#define LANES 64

/* Where the encodings differ. A function's `generation` is one of these, with WAVE32 added. */
enum generation {
    GFX900,
    GFX90A,
    GFX942,
    GFX10,
    GFX11,
    GFX12,
    WAVE32 = 8
};

/* clang-format off */
/* Registers have the places that are their numbers as operands. */
enum place {
    RETURN_ADDRESS = 30, STACK_POINTER = 32, FRAME_POINTER, VCC = 106, EXEC = 126, SCC = 253,
    VGPR = 256, AGPR = 512,
    LANE = 768, /* SGPRs are spilled to the lanes of a VGPR */
};

/* Operands that are no register. */
enum operand {
    ZERO = 128, LAST_POSITIVE = 192, LAST_NEGATIVE = 208, DPP8 = 233, DPP8_FI, SHARED_BASE,
    PRIVATE_BASE = 237, SDWA = 249, DPP, LITERAL = 255,
};

enum format {
    SOP2, SOPK, SOP1, SOPC, SOPP, SMEM, VOP3P, DS, FLAT, GRAPHICS, INVALID,
    MUBUF, VOP2, VOP1, VOPC, VOP3, VOPD,
};

/*
 * A vector opcode has the number that it has in VOP3, and any other has its format in front. MUBUF
 * shares the numbers of FLAT.
 */
#define OP(format, number) (0x400 + 0x100 * (format) + (number))
#define OPS(format, first, last) OP(format, first) ... OP(format, last)
#define OPCODES OP(MUBUF, 0)

/*
 * An opcode's shape starts with four hex digits: the registers of its result, and of three sources.
 * There 8 is half a register, 9 a mask of lanes, and f is 16. Its effects and its kind follow.
 */
enum effect {
    SETS_SCC = 1 << 16, TESTS_SCC = 1 << 17, SETS_EXEC = 1 << 18,
    UPDATES = 1 << 19,                       /* it reads its destination */
    CARRIES = 1 << 20, TESTS_MASK = 1 << 21, /* through VCC, or in VOP3 through any register */
    TO_SCALAR = 1 << 22,
    HAS_LITERAL = 1 << 23,
};

#define KIND(number) ((number) << 24)
enum kind {
    COPY = KIND(1), SELECT = KIND(2), ADD = KIND(3), LINEAR = KIND(4), PRODUCT = KIND(5),
    SHRINK = KIND(6), OR = KIND(7), AND_NOT = KIND(8), GET_PC = KIND(9), GET_REG = KIND(10),
    CLOCK = KIND(11), READ_LANE = KIND(12), WRITE_LANE = KIND(13), FROM_AGPR = KIND(14),
    TO_AGPR = KIND(15), AMONG_AGPRS = KIND(16), PERMUTE = KIND(17), GRID_SYNC = KIND(18),
    LOAD = KIND(19), STORE = KIND(20), FETCH_ADD = KIND(21), FETCH_WRAP = KIND(22),
    FETCH_SET = KIND(23), EXCHANGE = KIND(24), COMPARE_SWAP = KIND(25), FENCE = KIND(26),
    SLEEP = KIND(27), BRANCH = KIND(28), IF_SCC = KIND(29), IF_VCC = KIND(30), IF_EXEC = KIND(31),
    CALL = KIND(32), SET_PC = KIND(33), END = KIND(34), TRAP = KIND(35),
};

static const struct { uint8_t action, operation; } meanings[(TRAP >> 24) + 1] = {
#define MEANS(kind, action, operation) [(kind) >> 24] = {INSPECT_##action, INSPECT_##operation}
    MEANS(COPY, COMPUTES, COPY), MEANS(SELECT, COMPUTES, SELECT), MEANS(ADD, COMPUTES, ADD),
    MEANS(LINEAR, COMPUTES, LINEAR), MEANS(SHRINK, COMPUTES, SHRINK), MEANS(GET_PC, COMPUTES, ADD),
    MEANS(PRODUCT, COMPUTES, LINEAR),
    MEANS(READ_LANE, COMPUTES, COPY), MEANS(WRITE_LANE, COMPUTES, COPY),
    MEANS(FROM_AGPR, COMPUTES, COPY), MEANS(TO_AGPR, COMPUTES, COPY),
    MEANS(AMONG_AGPRS, COMPUTES, COPY), MEANS(LOAD, LOADS, OTHER), MEANS(STORE, STORES, OTHER),
    MEANS(FETCH_ADD, UPDATES, FETCH_ADD), MEANS(FETCH_WRAP, UPDATES, FETCH_WRAP),
    MEANS(FETCH_SET, UPDATES, FETCH_SET), MEANS(EXCHANGE, UPDATES, EXCHANGE),
    MEANS(COMPARE_SWAP, UPDATES, COMPARE_SWAP), MEANS(FENCE, FENCES, OTHER),
    MEANS(SLEEP, SLEEPS, OTHER), MEANS(BRANCH, BRANCHES, OTHER), MEANS(IF_SCC, BRANCHES, OTHER),
    MEANS(IF_VCC, BRANCHES, OTHER), MEANS(IF_EXEC, BRANCHES, OTHER), MEANS(CALL, CALLS, UNKNOWN),
    MEANS(SET_PC, RETURNS, OTHER), MEANS(END, EXITS, OTHER), MEANS(TRAP, TRAPS, OTHER),
};

/* The runs of opcodes that every generation has, each from its own first number `n`. */
#define WIDE(n, shape) [n] = 0x1110 | (shape), [(n) + 1] = 0x2220 | (shape)
#define S_SUMS \
    [OPS(SOP2, 0, 0x7f)] = 0x1110 | SETS_SCC, [OPS(SOP2, 0, 3)] = 0x1110 | SETS_SCC | LINEAR, \
    [OP(SOP2, 0)] = 0x1110 | SETS_SCC | ADD, [OP(SOP2, 2)] = 0x1110 | SETS_SCC | ADD, \
    [OPS(SOP2, 4, 5)] = 0x1110 | SETS_SCC | TESTS_SCC | LINEAR
#define S_LOGIC(n, and_not) \
    WIDE(OP(SOP2, n), SETS_SCC), WIDE(OP(SOP2, n + 2), SETS_SCC | OR), \
    WIDE(OP(SOP2, n + 4), SETS_SCC), WIDE(OP(SOP2, n + 6), SETS_SCC), \
    WIDE(OP(SOP2, n + 8), SETS_SCC), WIDE(OP(SOP2, n + 10), SETS_SCC), \
    WIDE(OP(SOP2, n + 12), SETS_SCC), WIDE(OP(SOP2, n + 14), SETS_SCC), \
    WIDE(OP(SOP2, and_not), SETS_SCC | AND_NOT)
#define S_SHIFTS(n) \
    [OP(SOP2, n)] = 0x1110 | SETS_SCC | LINEAR, [OP(SOP2, n + 1)] = 0x2210 | SETS_SCC | LINEAR, \
    [OPS(SOP2, n + 2, n + 4)] = 0x1110 | SETS_SCC | SHRINK, \
    [OP(SOP2, n + 3)] = 0x2210 | SETS_SCC | SHRINK, [OP(SOP2, n + 5)] = 0x2210 | SETS_SCC | SHRINK
#define S_OTHERS(minimum, select, mask, multiply, field, high, shift_add) \
    [OPS(SOP2, minimum, minimum + 1)] = 0x1110 | SETS_SCC | SHRINK, \
    WIDE(OP(SOP2, select), TESTS_SCC | SELECT), [OP(SOP2, mask)] = 0x1110, \
    [OP(SOP2, mask + 1)] = 0x2110, [OP(SOP2, multiply)] = 0x1110 | PRODUCT, \
    [OPS(SOP2, field, field + 1)] = 0x2210 | SETS_SCC, \
    [OPS(SOP2, high, high + 1)] = 0x1110 | SHRINK, \
    [OPS(SOP2, shift_add, shift_add + 3)] = 0x1110 | SETS_SCC | LINEAR, \
    [OPS(SOPC, 0, 0x7f)] = 0x0110 | SETS_SCC, [OPS(SOPC, 14, 15)] = 0x0210 | SETS_SCC, \
    [OPS(SOPC, 18, 19)] = 0x0220 | SETS_SCC
#define S_CONSTANTS(n, get, set, call) \
    [OP(SOPK, 0)] = 0x1010 | COPY, [OP(SOPK, n)] = 0x1010 | UPDATES | TESTS_SCC, \
    [OPS(SOPK, n + 1, n + 12)] = 0x0110 | SETS_SCC, [OP(SOPK, n + 13)] = 0x1110 | SETS_SCC | ADD, \
    [OP(SOPK, n + 14)] = 0x1110 | PRODUCT, [OP(SOPK, get)] = 0x1000 | GET_REG, \
    [OP(SOPK, set)] = HAS_LITERAL, [OP(SOPK, call)] = CALL
#define S_MOVES(n, pc) \
    [OP(SOP1, n)] = 0x1100 | COPY, [OP(SOP1, n + 1)] = 0x2200 | COPY, \
    [OP(SOP1, n + 2)] = 0x1100 | UPDATES | TESTS_SCC, \
    [OP(SOP1, n + 3)] = 0x2200 | UPDATES | TESTS_SCC, [OP(SOP1, pc)] = 0x2000 | GET_PC, \
    [OP(SOP1, pc + 1)] = 0x0200 | SET_PC, [OP(SOP1, pc + 2)] = 0x0200 | CALL
#define S_BITS(n, shape, wide_shape) [OP(SOP1, n)] = 0x1100 | (shape), [OP(SOP1, n + 1)] = wide_shape
#define S_OLD_BITS(n) \
    [OPS(SOP1, n, n + 23)] = 0x1100, S_BITS(n + 4, SETS_SCC, 0x2200 | SETS_SCC), \
    S_BITS(n + 6, SETS_SCC, 0x2200 | SETS_SCC), S_BITS(n + 8, 0, 0x2200), \
    S_BITS(n + 10, SETS_SCC, 0x1200 | SETS_SCC), S_BITS(n + 12, SETS_SCC, 0x1200 | SETS_SCC), \
    S_BITS(n + 14, 0, 0x1200), S_BITS(n + 16, 0, 0x1200), S_BITS(n + 18, 0, 0x1200), \
    S_BITS(n + 20, 0, 0x1200), S_BITS(n + 24, UPDATES, 0x2100 | UPDATES), \
    S_BITS(n + 26, UPDATES, 0x2100 | UPDATES), S_MOVES(n, n + 28)
#define SAVES_EXEC (0x9900 | SETS_EXEC | SETS_SCC)
#define S_BRANCHES(always, n, end, sleep, trap) \
    [OP(SOPP, always)] = BRANCH, [OPS(SOPP, n, n + 1)] = IF_SCC, \
    [OPS(SOPP, n + 2, n + 3)] = IF_VCC, [OPS(SOPP, n + 4, n + 5)] = IF_EXEC, \
    [OP(SOPP, end)] = END, [OP(SOPP, sleep)] = SLEEP, [OP(SOPP, trap)] = TRAP
#define S_LOADS(n) \
    [OP(SMEM, n)] = 0x1000 | LOAD, [OP(SMEM, n + 1)] = 0x2000 | LOAD, \
    [OP(SMEM, n + 2)] = 0x4000 | LOAD, [OP(SMEM, n + 3)] = 0xe000 | LOAD, \
    [OP(SMEM, n + 4)] = 0xf000 | LOAD

#define COMPARES(n, count, exec_bit, widths, exec_widths) \
    [(n) ... (n) + (count) - 1] = (widths) | TO_SCALAR, \
    [(n) + (exec_bit) ... (n) + (exec_bit) + (count) - 1] = (exec_widths) | TO_SCALAR | SETS_EXEC
#define V_PRODUCTS(n, minimum, right, signed_right, left) \
    [n] = 0x1110 | PRODUCT, [(n) + 1] = 0x1110 | SHRINK, [(n) + 2] = 0x1110 | PRODUCT, \
    [(n) + 3] = 0x1110 | SHRINK, [minimum] = 0x1110 | SHRINK, [(minimum) + 2] = 0x1110 | SHRINK, \
    [right] = 0x1110 | SHRINK, [signed_right] = 0x1110 | SHRINK, [left] = 0x1110 | LINEAR
#define V_SUMS(n, shape) [n] = 0x1110 | ADD | (shape), [(n) + 1 ... (n) + 2] = 0x1110 | LINEAR | (shape)
#define V_UNARY(n, reciprocal, exponent) \
    [(n) + 1 ... (n) + 0x7f] = 0x1100, [(n) + 1] = 0x1100 | COPY, \
    [(n) + 2] = 0x1100 | TO_SCALAR | COPY, [(n) + 3] = 0x1200, [(n) + 4] = 0x2100, \
    [(n) + 15] = 0x1200, [(n) + 16] = 0x2100, [(n) + 21] = 0x1200, [(n) + 22] = 0x2100, \
    [(n) + 23 ... (n) + 26] = 0x2200, [reciprocal] = 0x2200, [exponent] = 0x1200, \
    [(exponent) + 1 ... (exponent) + 2] = 0x2200
#define V_DOUBLES(n, multiply, high) \
    [(n) ... (n) + 3] = 0x2220, [(n) + 4] = 0x2210, [multiply] = 0x1110 | PRODUCT, \
    [(multiply) + 1 ... high] = 0x1110 | SHRINK
#define V_WIDE(scale, multiply, shift, lane) \
    [scale] = 0x1111 | CARRIES, [(scale) + 1] = 0x2222 | CARRIES, \
    [(multiply) ... (multiply) + 1] = 0x2112 | CARRIES | PRODUCT, [shift] = 0x2120 | LINEAR, \
    [(shift) + 1 ... (shift) + 2] = 0x2120 | SHRINK, [lane] = 0x1110 | TO_SCALAR | READ_LANE, \
    [(lane) + 1] = 0x1110 | WRITE_LANE
/* No wait multiplies matrices, so those are left out. */
#define V_PACKED \
    [OPS(VOP3P, 0, 18)] = 0x1110, [OP(VOP3P, 0)] = 0x1111, [OP(VOP3P, 9)] = 0x1111, \
    [OP(VOP3P, 14)] = 0x1111, [OPS(VOP3P, 19, 43)] = 0x1111

#define SHARED(permute) \
    [OPS(DS, 0, 31)] = 0x0100 | STORE, [OPS(DS, 14, 17)] = 0x0110 | STORE, \
    [OPS(DS, 32, 52)] = 0x1100 | FETCH_SET, [OPS(DS, 32, 36)] = 0x1100 | FETCH_ADD, \
    [OPS(DS, 54, 60)] = 0x1000 | LOAD, [OPS(DS, 55, 56)] = 0x2000 | LOAD, \
    [OPS(DS, 64, 85)] = 0x0200 | STORE, [OPS(DS, 78, 81)] = 0x0220 | STORE, \
    [OPS(DS, 96, 115)] = 0x2200 | FETCH_SET, [OPS(DS, 96, 100)] = 0x2200 | FETCH_ADD, \
    [OP(DS, 118)] = 0x2000 | LOAD, [OPS(DS, 119, 120)] = 0x4000 | LOAD, \
    [OP(DS, 222)] = 0x0300 | STORE, [OP(DS, 223)] = 0x0400 | STORE, [OP(DS, 254)] = 0x3000 | LOAD, \
    [OP(DS, 255)] = 0x4000 | LOAD, [OPS(DS, permute, permute + 1)] = 0x1100 | PERMUTE
#define RDNA_SHARED \
    SHARED(178), [OP(DS, 53)] = 0x1000 | PERMUTE, [OPS(DS, 160, 161)] = 0x0100 | STORE, \
    [OPS(DS, 162, 167)] = 0x1000 | LOAD
#define ACCESSES(one, two, three, four, unit, kind) \
    [OPS(FLAT, one, two - 1)] = (unit) | (kind), [OP(FLAT, two)] = 2 * (unit) | (kind), \
    [OP(FLAT, three)] = 3 * (unit) | (kind), [OP(FLAT, four)] = 4 * (unit) | (kind)
#define ATOMICS(format, n, wrap, widths) \
    [OP(format, n)] = (widths) | EXCHANGE, [OP(format, n + 1)] = (widths) | COMPARE_SWAP, \
    [OPS(format, n + 2, n + 3)] = (widths) | FETCH_ADD, \
    [OPS(format, n + 4, wrap - 2)] = (widths) | FETCH_SET, \
    [OP(format, wrap - 1)] = (widths) | FETCH_ADD, \
    [OPS(format, wrap, wrap + 1)] = (widths) | FETCH_WRAP

/* In each table a later row replaces an earlier one. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverride-init"
static const uint32_t gfx9_shapes[OPCODES] = {
    S_SUMS, S_LOGIC(12, 18), S_SHIFTS(28), S_OTHERS(6, 10, 34, 36, 39, 44, 46),
    [OPS(SOP2, 50, 52)] = 0x1110, S_CONSTANTS(1, 17, 20, 21), S_OLD_BITS(0),
    [OPS(SOP1, 32, 39)] = SAVES_EXEC, [OP(SOP1, 48)] = 0x1100 | SETS_SCC,
    [OPS(SOP1, 51, 54)] = SAVES_EXEC, S_BRANCHES(2, 4, 1, 14, 18), S_LOADS(0), S_LOADS(8),
    [OPS(SMEM, 16, 26)] = 0x0100 | STORE, [OP(SMEM, 32)] = FENCE, [OP(SMEM, 34)] = FENCE,
    [OPS(SMEM, 36, 37)] = 0x2000 | CLOCK, ATOMICS(SMEM, 64, 75, 0x1100),
    ATOMICS(SMEM, 96, 107, 0x2200), ATOMICS(SMEM, 128, 139, 0x1100),
    ATOMICS(SMEM, 160, 171, 0x2200),
    COMPARES(0x10, 1, 1, 0x9110, 0x9110), COMPARES(0x12, 1, 1, 0x9210, 0x9210),
    COMPARES(0x14, 1, 1, 0x9110, 0x9110), COMPARES(0x20, 16, 16, 0x9110, 0x9110),
    COMPARES(0x40, 16, 16, 0x9110, 0x9110), COMPARES(0x60, 16, 16, 0x9220, 0x9220),
    COMPARES(0xa0, 16, 16, 0x9110, 0x9110), COMPARES(0xc0, 16, 16, 0x9110, 0x9110),
    COMPARES(0xe0, 16, 16, 0x9220, 0x9220),
    [0x100 ... 0x13f] = 0x1110, [0x100] = 0x1110 | TESTS_MASK | SELECT, [0x104] = 0x2220 | UPDATES,
    V_PRODUCTS(0x106, 0x10c, 0x110, 0x111, 0x112), [0x116] = 0x1110 | UPDATES,
    [0x117 ... 0x118] = 0x1110 | HAS_LITERAL, V_SUMS(0x119, CARRIES),
    [0x11c ... 0x11e] = 0x1110 | CARRIES | TESTS_MASK | LINEAR, [0x123] = 0x1110 | UPDATES,
    [0x124 ... 0x125] = 0x1110 | HAS_LITERAL, V_SUMS(0x134, 0), [0x137 ... 0x13c] = 0x1110 | UPDATES,
    V_UNARY(0x140, 0x165, 0x170), [0x166] = 0x2200, [0x168] = 0x2200, [0x178] = 0x2200 | COPY,
    [0x192] = 0x1100 | AMONG_AGPRS, [0x196 ... 0x197] = 0x2100,
    [0x1c0 ... 0x27f] = 0x1111, [0x1c2 ... 0x1c3] = 0x1111 | PRODUCT, [0x1cc] = 0x2222,
    [0x1df] = 0x2222, [0x1e3] = 0x2222, [0x1fd ... 0x1fe] = 0x1111 | LINEAR, [0x1ff] = 0x1111 | ADD,
    [0x208] = 0x2212 | LINEAR, [0x267 ... 0x268] = 0x1110, [0x280 ... 0x2a7] = 0x1110,
    V_DOUBLES(0x280, 0x285, 0x287), V_WIDE(0x1e0, 0x1e8, 0x28f, 0x289), [0x292] = 0x2210,
    V_PACKED, [OP(VOP3P, 48)] = 0x2222, [OPS(VOP3P, 49, 51)] = 0x2220,
    [OP(VOP3P, 88)] = 0x1100 | FROM_AGPR, [OP(VOP3P, 89)] = 0x1100 | TO_AGPR,
    SHARED(62), [OP(DS, 61)] = 0x1000 | PERMUTE, [OP(DS, 53)] = 0x1100 | FETCH_SET,
    [OPS(DS, 84, 85)] = 0x0100 | STORE, [OPS(DS, 86, 91)] = 0x1000 | LOAD, [OP(DS, 157)] = GRID_SYNC,
    [OPS(DS, 224, 227)] = 0x2000 | LOAD, ACCESSES(16, 21, 22, 23, 0x1000, LOAD),
    ACCESSES(24, 29, 30, 31, 0x0100, STORE), [OPS(FLAT, 32, 37)] = 0x1000 | LOAD,
    [OP(FLAT, 41)] = FENCE, [OPS(FLAT, 62, 63)] = FENCE, ATOMICS(FLAT, 64, 75, 0x1100),
    [OPS(FLAT, 77, 82)] = 0x1100 | FETCH_ADD, [OP(FLAT, 79)] = 0x2200 | FETCH_ADD,
    [OPS(FLAT, 80, 81)] = 0x2200 | FETCH_SET, ATOMICS(FLAT, 96, 107, 0x2200),
};

#define RDNA_VECTORS(right, signed_right, left, carry) \
    [0x101 ... 0x13f] = 0x1110, [0x101] = 0x1110 | TESTS_MASK | SELECT, [0x102] = 0x1110 | UPDATES, \
    [0x106] = 0x1110 | UPDATES, [0x10d] = 0x1110 | UPDATES, \
    V_PRODUCTS(0x109, 0x111, right, signed_right, left), V_SUMS(0x125, 0), \
    [(carry) ... (carry) + 2] = 0x1110 | CARRIES | TESTS_MASK | LINEAR, [0x12b] = 0x1110 | UPDATES, \
    [0x12c ... 0x12d] = 0x1110 | HAS_LITERAL, [0x136] = 0x1110 | UPDATES, \
    [0x137 ... 0x138] = 0x1110 | HAS_LITERAL, [0x13c] = 0x1110 | UPDATES, \
    V_UNARY(0x180, 0x1af, 0x1bc), [0x1b1] = 0x2200, [0x1b4] = 0x2200, V_PACKED

static const uint32_t gfx10_shapes[OPCODES] = {
    S_SUMS, S_LOGIC(14, 20), S_SHIFTS(30), S_OTHERS(6, 10, 36, 38, 41, 53, 46),
    [OPS(SOP2, 50, 52)] = 0x1110, S_CONSTANTS(2, 18, 21, 22), S_OLD_BITS(3),
    [OPS(SOP1, 36, 43)] = SAVES_EXEC, [OP(SOP1, 52)] = 0x1100 | SETS_SCC,
    [OPS(SOP1, 55, 58)] = SAVES_EXEC, [OPS(SOP1, 60, 71)] = SAVES_EXEC, S_BRANCHES(2, 4, 1, 14, 18),
    S_LOADS(0), S_LOADS(8), [OPS(SMEM, 31, 32)] = FENCE, [OPS(SMEM, 36, 37)] = 0x2000 | CLOCK,
    COMPARES(0x00, 16, 16, 0x9110, 0x0110), COMPARES(0x20, 16, 16, 0x9220, 0x0220),
    COMPARES(0x80, 16, 16, 0x9110, 0x0110), COMPARES(0xa0, 8, 16, 0x9220, 0x0220),
    COMPARES(0xa8, 1, 16, 0x9210, 0x0210), COMPARES(0xa9, 7, 16, 0x9110, 0x0110),
    COMPARES(0xc0, 16, 16, 0x9110, 0x0110), COMPARES(0xe0, 8, 16, 0x9220, 0x0220),
    COMPARES(0xe8, 8, 16, 0x9110, 0x0110), RDNA_VECTORS(0x116, 0x118, 0x11a, 0x128),
    [0x11f] = 0x1110 | UPDATES, [0x120 ... 0x121] = 0x1110 | HAS_LITERAL,
    [0x140 ... 0x17f] = 0x1111, [0x142 ... 0x143] = 0x1111 | PRODUCT, [0x14c] = 0x2222,
    [0x160] = 0x2222, V_DOUBLES(0x164, 0x169, 0x16c), [0x170] = 0x2222, [0x174] = 0x2210,
    [0x300 ... 0x37f] = 0x1110, V_SUMS(0x30f, CARRIES), [0x311] = 0x1110,
    [0x319] = 0x1110 | CARRIES | LINEAR, [0x340 ... 0x35f] = 0x1111,
    [0x346 ... 0x347] = 0x1111 | LINEAR, [0x36d] = 0x1111 | ADD, [0x36f ... 0x375] = 0x1111,
    [0x377 ... 0x378] = 0x1111, V_WIDE(0x16d, 0x176, 0x2ff, 0x360),
    RDNA_SHARED, [OP(DS, 29)] = GRID_SYNC, [OP(DS, 85)] = 0x1100 | FETCH_SET,
    ACCESSES(8, 13, 15, 14, 0x1000, LOAD), ACCESSES(24, 29, 31, 30, 0x0100, STORE),
    [OPS(FLAT, 32, 37)] = 0x1000 | LOAD, ATOMICS(FLAT, 48, 60, 0x1100),
    [OP(FLAT, 62)] = 0x1100 | COMPARE_SWAP, [OPS(FLAT, 63, 64)] = 0x1100 | FETCH_SET,
    ATOMICS(FLAT, 80, 92, 0x2200), [OP(FLAT, 94)] = 0x2200 | COMPARE_SWAP,
    [OPS(FLAT, 95, 96)] = 0x2200 | FETCH_SET, [OP(FLAT, 114)] = FENCE,
};

#define GFX11_SHAPES \
    S_SUMS, S_LOGIC(22, 34), S_SHIFTS(8), S_OTHERS(18, 48, 42, 44, 40, 45, 14), \
    [OPS(SOP2, 50, 0x7f)] = 0x1110, [OPS(SOP2, 69, 70)] = 0x1110 | HAS_LITERAL, \
    [OP(SOP2, 71)] = 0x1110 | UPDATES, S_CONSTANTS(2, 17, 19, 20), [OPS(SOP1, 4, 15)] = 0x1100, \
    S_BITS(4, 0, 0x2200), S_BITS(8, 0, 0x1200), S_BITS(10, 0, 0x1200), S_BITS(12, 0, 0x1200), \
    S_BITS(16, UPDATES, 0x2100 | UPDATES), S_BITS(18, UPDATES, 0x2100 | UPDATES), \
    [OP(SOP1, 21)] = 0x1100 | SETS_SCC, S_BITS(22, SETS_SCC, 0x1200 | SETS_SCC), \
    S_BITS(24, SETS_SCC, 0x1200 | SETS_SCC), S_BITS(30, SETS_SCC, 0x2200 | SETS_SCC), \
    [OPS(SOP1, 32, 55)] = SAVES_EXEC, S_MOVES(0, 71), [OP(SOP1, 76)] = 0x1000 | CLOCK, \
    [OP(SOP1, 77)] = 0x2000 | CLOCK, [OPS(SOPC, 16, 17)] = 0x0220 | SETS_SCC, \
    [OP(SOP1, 88)] = SLEEP, [OPS(SOP1, 96, 110)] = 0x1100, \
    S_BRANCHES(32, 33, 48, 3, 16), S_LOADS(0), [OPS(SMEM, 32, 33)] = FENCE, \
    COMPARES(0x00, 16, 0x80, 0x9880, 0x0880), COMPARES(0x10, 16, 0x80, 0x9110, 0x0110), \
    COMPARES(0x20, 16, 0x80, 0x9220, 0x0220), COMPARES(0x30, 16, 0x80, 0x9880, 0x0880), \
    COMPARES(0x40, 16, 0x80, 0x9110, 0x0110), COMPARES(0x50, 16, 0x80, 0x9220, 0x0220), \
    COMPARES(0x7d, 2, 0x80, 0x9110, 0x0110), COMPARES(0x7f, 1, 0x80, 0x9210, 0x0210), \
    RDNA_VECTORS(0x119, 0x11a, 0x118, 0x120), [0x132 ... 0x135] = 0x8880, \
    [0x139 ... 0x13b] = 0x8880, [0x18a] = 0x8100, [0x18b] = 0x1800, [0x19c] = 0x8800, \
    [0x1d0 ... 0x1e4] = 0x8800, [0x1e9] = 0x8800, [0x1ea ... 0x1eb] = 0x1800, \
    [0x200 ... 0x2ff] = 0x1111, [0x20a ... 0x20b] = 0x1111 | PRODUCT, [0x214] = 0x2222, \
    [0x228] = 0x2222, [0x238] = 0x2222, [0x246 ... 0x247] = 0x1111 | LINEAR, \
    [0x255] = 0x1111 | ADD, [0x300 ... 0x3ff] = 0x1110, V_SUMS(0x300, CARRIES), \
    V_DOUBLES(0x327, 0x32c, 0x32e), [0x32f] = 0x2210, V_WIDE(0x2fc, 0x2fe, 0x33c, 0x360), \
    RDNA_SHARED, [OP(DS, 121)] = 0x1100 | FETCH_SET, ACCESSES(16, 21, 22, 23, 0x1000, LOAD), \
    ACCESSES(24, 27, 28, 29, 0x0100, STORE), [OPS(FLAT, 30, 35)] = 0x1000 | LOAD, \
    [OPS(FLAT, 36, 37)] = 0x0100 | STORE, ATOMICS(FLAT, 51, 63, 0x1100), \
    ATOMICS(FLAT, 65, 76, 0x2200), [OPS(FLAT, 81, 82)] = 0x1100 | FETCH_SET, \
    [OP(FLAT, 86)] = 0x1100 | FETCH_ADD

static const uint32_t gfx11_shapes[OPCODES] = {
    GFX11_SHAPES, S_LOADS(8), [OP(DS, 29)] = GRID_SYNC, [OP(FLAT, 44)] = FENCE,
    [OP(FLAT, 80)] = 0x1100 | COMPARE_SWAP,
};

static const uint32_t gfx12_shapes[OPCODES] = {
    GFX11_SHAPES, [OP(SOP2, 83)] = 0x2220 | ADD, [OP(SOP2, 84)] = 0x2220 | LINEAR,
    [OP(SOP2, 85)] = 0x2220 | PRODUCT,
    [OP(SMEM, 5)] = 0x3000 | LOAD, [OPS(SMEM, 8, 11)] = 0x1000 | LOAD, S_LOADS(16),
    [OP(SMEM, 21)] = 0x3000 | LOAD, [OPS(SMEM, 24, 27)] = 0x1000 | LOAD, [0x102] = 0x2220,
    [0x106] = 0x2220, [0x10d ... 0x10e] = 0x2220, [0x11f] = 0x2120 | LINEAR,
    [0x130 ... 0x131] = 0x8880, [0x341 ... 0x342] = 0x2220, [OP(DS, 205)] = 0x1100 | PERMUTE,
    [OP(FLAT, 43)] = FENCE, [OP(FLAT, 80)] = 0x1100 | FETCH_ADD,
    [OPS(FLAT, 89, 90)] = 0x1100 | FETCH_ADD,
};
#pragma GCC diagnostic pop

struct field { uint8_t first, count; };

/* Where a format of memory instructions has its fields. Those that it lacks have no bits. */
struct layout {
    struct field opcode, offset, segment;
    struct field coherent; /* it passes the CU's cache by: glc, sc1, or the upper bit of a scope */
    struct field returns;  /* of an atomic */
    struct field result, data, vector_address, scalar_address, scalar_offset;
    struct field indexed;  /* whether, or how much, the vector address counts */
};

static const struct generation_row {
    const uint32_t *shapes;
    uint8_t long_formats[16]; /* by the four bits after the top two */
    uint8_t null;             /* the operand that is always 0 */
    struct layout flat, buffer, scalar;
} generations[] = {
#define NO {0, 0}
#define GFX9_ROW(flat_coherent, buffer_coherent) { \
    gfx9_shapes, {SMEM, GRAPHICS, INVALID, INVALID, VOP3, INVALID, DS, FLAT, MUBUF, INVALID, \
                  GRAPHICS, INVALID, GRAPHICS, INVALID, INVALID, INVALID}, 127, \
    {{18, 7}, {0, 13}, {14, 2}, {flat_coherent, 1}, {16, 1}, {56, 8}, {40, 8}, {32, 8}, {48, 7}, \
     NO, {13, 1}}, \
    {{18, 7}, {0, 12}, NO, {buffer_coherent, 1}, {14, 1}, {40, 8}, {40, 8}, {32, 8}, {48, 5}, \
     {56, 8}, {12, 2}}, \
    {{18, 8}, {32, 21}, NO, {16, 1}, {16, 1}, {6, 7}, {6, 7}, NO, {0, 6}, {57, 7}, NO}}
    [GFX900] = GFX9_ROW(16, 14), [GFX90A] = GFX9_ROW(16, 14), [GFX942] = GFX9_ROW(25, 15),
    [GFX10] = {
        gfx10_shapes, {INVALID, INVALID, INVALID, VOP3P, INVALID, VOP3, DS, FLAT, MUBUF, INVALID,
                       GRAPHICS, INVALID, GRAPHICS, SMEM, GRAPHICS, INVALID}, 125,
        {{18, 7}, {0, 12}, {14, 2}, {16, 1}, {16, 1}, {56, 8}, {40, 8}, {32, 8}, {48, 7}, NO, NO},
        {{18, 7}, {0, 12}, NO, {14, 1}, {14, 1}, {40, 8}, {40, 8}, {32, 8}, {48, 5}, {56, 8}, {12, 2}},
        {{18, 8}, {32, 21}, NO, {16, 1}, NO, {6, 7}, NO, NO, {0, 6}, {57, 7}, NO}},
    [GFX11] = {
        gfx11_shapes, {INVALID, INVALID, VOPD, VOP3P, INVALID, VOP3, DS, FLAT, MUBUF, INVALID,
                       GRAPHICS, INVALID, GRAPHICS, SMEM, GRAPHICS, INVALID}, 124,
        {{18, 7}, {0, 13}, {16, 2}, {14, 1}, {14, 1}, {56, 8}, {40, 8}, {32, 8}, {48, 7}, NO, {55, 1}},
        {{18, 8}, {0, 12}, NO, {14, 1}, {14, 1}, {40, 8}, {40, 8}, {32, 8}, {48, 5}, {56, 8}, {54, 2}},
        {{18, 8}, {32, 21}, NO, {14, 1}, NO, {6, 7}, NO, NO, {0, 6}, {57, 7}, NO}},
    [GFX12] = {
        gfx12_shapes, {INVALID, MUBUF, VOPD, VOP3P, GRAPHICS, VOP3, DS, INVALID, INVALID, GRAPHICS,
                       INVALID, FLAT, INVALID, SMEM, INVALID, INVALID}, 124,
        {{14, 8}, {72, 24}, {24, 2}, {51, 1}, {52, 1}, {32, 8}, {55, 8}, {64, 8}, {0, 7}, NO, {49, 1}},
        {{14, 8}, {72, 24}, NO, {51, 1}, {52, 1}, {32, 8}, {32, 8}, {64, 8}, {43, 5}, {0, 7}, {62, 2}},
        {{13, 6}, {32, 24}, NO, {22, 1}, NO, {6, 7}, NO, NO, {0, 6}, {57, 7}, NO}},
};
/* clang-format on */

enum segment {
    GENERIC,
    SCRATCH,
    GLOBAL
};

/* What the decoder tells itself about the next instruction. */
enum state {
    MASKED = 1 << 0, /* only some of the threads run it, and no branch shows that */
    SECOND_OF_PAIR = 1 << 1,
};

struct word {
    uint64_t halves[2]; /* with the bytes that follow a shorter instruction */
    enum generation generation;
    const struct generation_row *row;
    const struct layout *layout; /* of a memory instruction other than DS */
    enum format format;
    unsigned opcode, shape, size, mask_words;
};

/* No field spans the two halves. */
static unsigned bits(const struct word *word, unsigned first, unsigned count)
{
    return (unsigned)(word->halves[first / 64] >> first % 64 & (((uint64_t)1 << count) - 1));
}

static unsigned field(const struct word *word, struct field where)
{
    return bits(word, where.first, where.count);
}

static unsigned kind_of(const struct word *word)
{
    return word->shape >> 24 << 24;
}

/* Instructions and their lengths */

static void set_format(struct word *word, enum format format, unsigned opcode, unsigned size)
{
    word->format = format;
    word->opcode = opcode;
    word->shape = word->row->shapes[opcode];
    word->size = size + (word->shape & HAS_LITERAL ? 4 : 0);
}

static bool extends(unsigned operand)
{
    return operand == LITERAL || operand == SDWA || operand == DPP || operand == DPP8 ||
           operand == DPP8_FI;
}

static void read_short_format(struct word *word)
{
    unsigned top = bits(word, 23, 9), first = bits(word, 0, 8), second = bits(word, 8, 8);
    unsigned size = top < 0x100 ? 4 + 4 * extends(bits(word, 0, 9))
                                : 4 + 4 * (first == LITERAL || second == LITERAL);

    if (top >> 2 == 0x3f)
        set_format(word, VOP1, (word->generation < GFX10 ? 0x140 : 0x180) + bits(word, 9, 7), size);
    else if (top >> 2 == 0x3e)
        set_format(word, VOPC, bits(word, 17, 8), size);
    else if (top < 0x100)
        set_format(word, VOP2, 0x100 + bits(word, 25, 6), size);
    else if (top < 0x160)
        set_format(word, SOP2, OP(SOP2, bits(word, 23, 7)), size);
    else if (top < 0x17d)
        set_format(word, SOPK, OP(SOPK, bits(word, 23, 5)), 4);
    else if (top == 0x17d)
        set_format(word, SOP1, OP(SOP1, second), first == LITERAL ? 8 : 4);
    else if (top == 0x17e)
        set_format(word, SOPC, OP(SOPC, bits(word, 16, 7)), size);
    else
        set_format(word, SOPP, OP(SOPP, bits(word, 16, 7)), 4);
    word->size = word->size < 8 ? word->size : 8; /* two operands share one literal */
}

static void read_long_format(struct word *word)
{
    const struct generation_row *row = word->row;
    enum format format = row->long_formats[bits(word, 26, 4)];
    unsigned opcode = bits(word, 16, 10), size = word->generation == GFX12 ? 12 : 8;

    if (format == VOP3 || format == VOP3P) {
        bool extended = extends(bits(word, 32, 9)) || bits(word, 41, 9) == LITERAL ||
                        bits(word, 50, 9) == LITERAL;
        bool packed = format == VOP3P || (word->generation < GFX10 && opcode >= 0x380);

        set_format(word, VOP3, packed ? OP(VOP3P, opcode % 0x80) : opcode, 8);
        word->size = word->generation >= GFX10 && extended ? 12 : 8;
    } else if (format == VOPD) {
        bool literal = bits(word, 0, 9) == LITERAL || bits(word, 32, 9) == LITERAL ||
                       bits(word, 22, 4) - 1 < 2 || bits(word, 17, 5) - 1 < 2;

        set_format(word, VOPD, OP(GRAPHICS, 0), literal ? 12 : 8);
    } else if (format == DS) {
        set_format(word, DS, OP(DS, bits(word, word->generation < GFX10 ? 17 : 18, 8)), 8);
    } else if (format == SMEM) {
        word->layout = &row->scalar;
        set_format(word, SMEM, OP(SMEM, field(word, row->scalar.opcode)), 8);
    } else if (format == FLAT || format == MUBUF) {
        word->layout = format == FLAT ? &row->flat : &row->buffer;
        set_format(word, format, OP(FLAT, field(word, word->layout->opcode)), size);
    } else {
        /* An image's instruction may list further registers. */
        unsigned more = word->generation == GFX10 ? bits(word, 1, 2) : bits(word, 0, 1);
        bool lists = bits(word, 26, 4) == 12 && word->generation >= GFX10;

        set_format(word, format, OP(format, 0),
                   format == INVALID ? 4 : size + (lists ? 4 * more : 0));
    }
}

static struct word fetch(const struct inspect_function *function, size_t at)
{
    struct word word = {.generation = (enum generation)(function->generation % WAVE32),
                        .mask_words = function->generation & WAVE32 ? 1 : 2};

    if (function->code.size - at >= sizeof word.halves)
        memcpy(word.halves, function->code.data + at, sizeof word.halves);
    else
        memcpy(word.halves, function->code.data + at, function->code.size - at);
    word.halves[0] = le64toh(word.halves[0]);
    word.halves[1] = le64toh(word.halves[1]);
    word.row = &generations[word.generation];
    if (bits(&word, 30, 2) == 3)
        read_long_format(&word);
    else
        read_short_format(&word);
    /* Before gfx90a, v_fmac_f64 is a multiplication. In FLAT, buffer_inv is a copy to LDS. */
    if (word.opcode == 0x104 && word.generation == GFX900)
        word.shape = 0x1110;
    if (word.format == FLAT && kind_of(&word) == FENCE && word.generation < GFX12)
        word.shape = 0;
    /* v_pk_mov_b32 is how gfx90a copies a pair. */
    if (word.opcode == OP(VOP3P, 51) && bits(&word, 32, 9) == bits(&word, 41, 9))
        word.shape = 0x2200 | COPY;
    return word;
}

static enum segment segment_of(const struct word *word)
{
    return word->format == FLAT ? (enum segment)field(word, word->layout->segment) : GLOBAL;
}

static enum inspect_action action_of(const struct word *word)
{
    enum inspect_action action = meanings[word->shape >> 24].action;

    if (word->format == DS || segment_of(word) == SCRATCH)
        return INSPECT_COMPUTES;
    /* From gfx942 on, a fence has a scope. RDNA has one for the block in every barrier. */
    if (action == INSPECT_FENCES && word->format != SMEM &&
        (word->generation == GFX942 || word->generation == GFX12))
        return field(word, word->layout->coherent) ? action : INSPECT_COMPUTES;
    return action == INSPECT_LOADS && field(word, word->layout->coherent) ? INSPECT_WATCHES
                                                                          : action;
}

/* Operands */

/* The registers of the result, which is number 0, or of a source. */
static unsigned width_of(const struct word *word, unsigned number)
{
    unsigned digit = word->shape >> (12 - 4 * number) & 15;

    return digit < 8 ? digit : digit == 8 ? 1 : digit == 9 ? word->mask_words : 8 * (digit - 13);
}

static void add_source(const struct word *word, struct inspect_instruction *to,
                       enum inspect_role role, unsigned operand, unsigned words)
{
    enum inspect_operand_kind kind = INSPECT_NUMBER;
    uint32_t value = operand - ZERO;

    if (operand == word->row->null && word->generation >= GFX10) {
        value = 0;
    } else if (operand < ZERO || operand == SCC || operand >= VGPR) {
        kind = INSPECT_PLACE;
        value = operand;
    } else if (operand == LITERAL) {
        value = bits(word, 8 * (word->size - 4), 32);
    } else if (operand > LAST_NEGATIVE) {
        kind = operand == SHARED_BASE || operand == PRIVATE_BASE ? INSPECT_ON_CHIP_BASE
                                                                 : INSPECT_FIXED;
    } else if (operand > LAST_POSITIVE) {
        value = LAST_POSITIVE - operand;
    }
    inspect_add_operand(to, role, kind, value, words);
}

static void add_result(const struct word *word, struct inspect_instruction *to, unsigned place,
                       unsigned words)
{
    if (place != word->row->null || word->generation < GFX10)
        inspect_add_result(to, place, words);
}

static uint32_t offset_of(const struct word *word)
{
    unsigned unused = 32 - word->layout->offset.count, offset = field(word, word->layout->offset);

    return word->format == MUBUF ? offset : (uint32_t)((int32_t)(offset << unused) >> unused);
}

/* Returns where the address lies, if not in global memory alone. */
static enum inspect_memory add_address(const struct word *word, struct inspect_instruction *to)
{
    const struct layout *layout = word->layout;
    unsigned vector = VGPR + field(word, layout->vector_address);
    unsigned scalar = field(word, layout->scalar_address), offset = offset_of(word);
    unsigned indexed = (unsigned)__builtin_popcount(field(word, layout->indexed));
    bool has_scalar = scalar != word->row->null && scalar != 0x7f && segment_of(word) != GENERIC;

    if (word->format == FLAT && segment_of(word) == SCRATCH) {
        indexed = word->generation == GFX942 || word->generation >= GFX11
                      ? indexed
                      : scalar == word->row->null;
        if (!indexed && (!has_scalar || scalar == STACK_POINTER || scalar == FRAME_POINTER))
            return INSPECT_IN_FRAME;
        add_source(word, to, INSPECT_ADDRESS, vector, indexed);
        add_source(word, to, INSPECT_ADDRESS, scalar, has_scalar);
    } else if (word->format == FLAT) {
        add_source(word, to, INSPECT_ADDRESS, vector, has_scalar ? 1 : 2);
        add_source(word, to, INSPECT_ADDRESS, scalar, has_scalar ? 2 : 0);
    } else if (word->format == SMEM && word->generation < GFX10 && !bits(word, 14, 1)) {
        /* The one field holds either the offset or its register. */
        add_source(word, to, INSPECT_ADDRESS, 2 * scalar, 2);
        add_source(word, to, INSPECT_ADDRESS, offset % ZERO, !bits(word, 17, 1));
        offset = bits(word, 17, 1) ? offset : 0;
    } else {
        add_source(word, to, INSPECT_ADDRESS, vector, indexed);
        add_source(word, to, INSPECT_ADDRESS, scalar * (word->format == SMEM ? 2 : 4), 2);
        add_source(word, to, INSPECT_ADDRESS, field(word, layout->scalar_offset), 1);
    }
    inspect_add_operand(to, INSPECT_ADDRESS, INSPECT_NUMBER, offset, 1);
    return segment_of(word) == SCRATCH ? INSPECT_IN_STACK : INSPECT_IN_GENERIC;
}

static unsigned data_file(const struct word *word)
{
    bool has_agprs = word->generation == GFX90A || word->generation == GFX942;

    return word->format == SMEM                                       ? 0
           : has_agprs && bits(word, word->format == DS ? 25 : 55, 1) ? AGPR
                                                                      : VGPR;
}

static void add_memory_operands(const struct word *word, struct inspect_instruction *to)
{
    const struct layout *layout = word->layout;
    unsigned data = data_file(word) + field(word, layout->data), words = width_of(word, 1);
    unsigned kind = kind_of(word);
    bool to_lds = word->format == MUBUF && word->generation < GFX11 && bits(word, 16, 1);
    enum inspect_memory memory = add_address(word, to);

    if (to->action == INSPECT_UPDATES ? field(word, layout->returns) : !to_lds)
        add_result(word, to, data_file(word) + field(word, layout->result), width_of(word, 0));
    add_source(word, to, INSPECT_DATA, data, words);
    add_source(word, to, INSPECT_EXPECTED, data + words, kind == COMPARE_SWAP ? words : 0);
    to->generic = segment_of(word) == GENERIC;
    /* Where the stack is a buffer, its descriptor is in the first SGPRs. */
    if (word->format == MUBUF && field(word, layout->scalar_address) == 0 &&
        word->generation != GFX942 && word->generation < GFX11)
        memory = INSPECT_IN_STACK;
    else if (segment_of(word) == GLOBAL)
        return;
    if (kind == STORE)
        inspect_add_store(to, memory, offset_of(word), words);
    else
        inspect_add_load(to, memory, offset_of(word), width_of(word, 0));
}

static void add_shared_operands(const struct word *word, struct inspect_instruction *to)
{
    unsigned kind = kind_of(word);

    inspect_add_result(to, data_file(word) + bits(word, 56, 8), width_of(word, 0));
    add_source(word, to, kind == PERMUTE ? INSPECT_DATA : INSPECT_ADDRESS, VGPR + bits(word, 32, 8),
               1);
    add_source(word, to, INSPECT_DATA, data_file(word) + bits(word, 40, 8), width_of(word, 1));
    add_source(word, to, INSPECT_DATA, data_file(word) + bits(word, 48, 8), width_of(word, 2));
    if (kind == PERMUTE)
        return;
    inspect_add_operand(to, INSPECT_ADDRESS, INSPECT_NUMBER, bits(word, 0, 16), 1);
    if (kind != STORE)
        inspect_add_load(to, INSPECT_IN_SHARED, 0, 0);
    if (kind != LOAD)
        inspect_add_store(to, INSPECT_IN_SHARED, 0, 0);
}

struct fields {
    unsigned result, sources[3], carry;
};

/* A pair is decoded as two instructions. The one that reads the other's register comes first. */
static struct fields pair_fields(struct word *word, bool second)
{
    static const uint16_t opcodes[32] = {0x12b, 0x103, 0x103, 0x103, 0x103, 0x103, 0x103,
                                         0x103, 0x181, 0x101, 0x103, 0x103, 0x12b, 0x12b,
                                         0,     0,     0x125, 0x118, 0x11b};
    unsigned x = VGPR + bits(word, 56, 8), y = VGPR + 2 * bits(word, 49, 7) + !(x & 1);
    bool y_first =
        bits(word, 32, 9) == x || (bits(word, 17, 5) != 8 && VGPR + bits(word, 41, 8) == x);
    unsigned first = second != y_first ? 32 : 0;

    word->opcode = opcodes[first ? bits(word, 17, 5) : bits(word, 22, 4)];
    word->shape = word->row->shapes[word->opcode];
    return (struct fields){
        first ? y : x, {bits(word, first, 9), VGPR + bits(word, first + 9, 8), VCC}, VCC};
}

static struct fields short_vector_fields(const struct word *word, unsigned file)
{
    unsigned first = bits(word, 0, 9);
    struct fields fields = {word->format == VOPC ? VCC : file + bits(word, 17, 8),
                            {first, VGPR + bits(word, 9, 8), VCC},
                            VCC};

    if (extends(first) && first != LITERAL)
        fields.sources[0] = (first == SDWA && bits(word, 55, 1) ? 0 : VGPR) + bits(word, 32, 8);
    if (first == SDWA && bits(word, 63, 1))
        fields.sources[1] -= VGPR;
    if (first == SDWA && word->format == VOPC && bits(word, 47, 1))
        fields.result = bits(word, 40, 7);
    /* The top bit of a half register's number chooses the half. */
    for (unsigned i = 0; i < 3; i++) {
        unsigned *number = i ? &fields.sources[i - 1] : &fields.result;

        if ((word->shape >> (12 - 4 * i) & 15) == 8 && *number >= VGPR)
            *number &= ~0x80u;
    }
    return fields;
}

static struct fields fields_of(const struct word *word)
{
    unsigned file = word->shape & TO_SCALAR ? 0 : VGPR, first = bits(word, 32, 9);

    if (word->format < SMEM)
        return (struct fields){
            bits(word, 16, 7),
            {word->format == SOPK ? bits(word, 16, 7) : bits(word, 0, 8), bits(word, 8, 8)},
            0};
    if (word->format != VOP3)
        return short_vector_fields(word, file);
    return (struct fields){file + bits(word, 0, 8),
                           {extends(first) && first != LITERAL ? VGPR + bits(word, 64, 8) : first,
                            bits(word, 41, 9), bits(word, 50, 9)},
                           bits(word, 8, 7)};
}

/* Some copies name their registers in a way of their own. */
static void move_between_files(struct word *word, struct fields *fields)
{
    unsigned kind = kind_of(word), lane = fields->sources[1] - ZERO;

    if ((kind == FROM_AGPR || kind == AMONG_AGPRS) && fields->sources[0] >= VGPR)
        fields->sources[0] += AGPR - VGPR;
    if (kind == TO_AGPR || kind == AMONG_AGPRS)
        fields->result += AGPR - VGPR;
    if (kind == READ_LANE || kind == WRITE_LANE)
        word->shape &= ~0xf0u;
    if (kind == WRITE_LANE && lane < LANES)
        fields->result = LANE + lane;
}

static void add_special_source(const struct inspect_function *function, size_t next,
                               const struct word *word, struct inspect_instruction *to)
{
    enum {
        MEMORY_BASES = 15,
        CYCLES = 29
    };
    unsigned kind = kind_of(word), number = bits(word, 0, 6);

    if (kind == GET_PC) {
        inspect_add_operand(to, INSPECT_DATA, INSPECT_FIXED, 0, 1);
        inspect_add_operand(to, INSPECT_DATA, INSPECT_NUMBER, function->address + (uint32_t)next,
                            1);
    } else if (kind == CLOCK || (kind == GET_REG && (number == CYCLES || number == CYCLES + 1))) {
        inspect_add_operand(to, INSPECT_DATA, INSPECT_CHANGING, 0, 1);
    } else if (kind == GET_REG) { /* the number of its CU or die serves as a block's does */
        inspect_add_operand(to, INSPECT_DATA,
                            number == MEMORY_BASES ? INSPECT_ON_CHIP_BASE : INSPECT_BLOCK_NUMBER,
                            bits(word, 0, 16), 1);
    } else if (kind >= IF_SCC && kind <= IF_EXEC) {
        add_source(word, to, INSPECT_DATA, kind == IF_SCC ? SCC : kind == IF_VCC ? VCC : EXEC, 1);
    }
}

static void add_arithmetic_operands(struct word *word, struct fields fields,
                                    struct inspect_instruction *to)
{
    unsigned kind = kind_of(word), result = width_of(word, 0), lane = fields.sources[1] - ZERO;
    enum inspect_role condition = kind == SELECT ? INSPECT_GUARD : INSPECT_DATA;

    move_between_files(word, &fields);
    add_result(word, to, fields.result, result);
    if (word->shape & SETS_EXEC || (result && fields.result == EXEC))
        to->state = kind == OR || kind == AND_NOT ? 0 : MASKED;
    /* Threads join again, and EXEC is what it was before the condition that parted them. */
    if (kind == OR && fields.result == EXEC && fields.sources[0] == EXEC)
        return;
    for (unsigned i = 0; i < 3; i++)
        if (word->format == SOPK && i == 1)
            inspect_add_operand(to, INSPECT_DATA, INSPECT_NUMBER,
                                (uint32_t)(int16_t)bits(word, 0, 16), width_of(word, 2));
        else
            add_source(word, to, INSPECT_DATA, fields.sources[i], width_of(word, i + 1));
    /* The lane holds either a spilled SGPR or what the whole register does. */
    if (kind == READ_LANE && lane < LANES) {
        to->operands[to->operand_count - 1].role = INSPECT_ALIASED;
        add_source(word, to, INSPECT_DATA, LANE + lane, 1);
    }
    add_source(word, to, INSPECT_DATA, fields.result, word->shape & UPDATES ? result : 0);
    add_source(word, to, condition, fields.sources[2],
               word->shape & TESTS_MASK ? word->mask_words : 0);
    add_source(word, to, condition, SCC, word->shape & TESTS_SCC ? 1 : 0);
    add_source(word, to, INSPECT_DATA, EXEC, word->shape & SETS_EXEC ? 1 : 0);
    add_result(word, to, fields.carry, word->shape & CARRIES ? word->mask_words : 0);
    inspect_add_result(to, SCC, word->shape & SETS_SCC ? 1 : 0);
    inspect_add_result(to, EXEC, word->shape & SETS_EXEC ? word->mask_words : 0);
    to->keeps |= (word->shape >> 12 & 15) == 8;
}

static void decode(const struct inspect_function *function, size_t at,
                   const struct inspect_instruction *previous, struct inspect_instruction *to)
{
    unsigned state = previous ? previous->state : 0;
    bool second = state & SECOND_OF_PAIR;
    struct word word = fetch(function, second ? at - 4 : at);
    struct fields fields = word.format == VOPD ? pair_fields(&word, second) : fields_of(&word);

    to->size = (uint8_t)(word.format != VOPD ? word.size : second ? word.size - 4 : 4);
    to->state = (uint8_t)((state & MASKED) | (word.format == VOPD && !second ? SECOND_OF_PAIR : 0));
    to->action = (uint8_t)action_of(&word);
    to->operation =
        word.format == GRAPHICS ? INSPECT_UNKNOWN : meanings[word.shape >> 24].operation;
    to->opcode = word.opcode;
    to->multiplies = kind_of(&word) == PRODUCT;
    if (state & MASKED && word.format > SMEM && !(word.shape & TO_SCALAR)) {
        add_source(&word, to, INSPECT_GUARD, EXEC, 1);
        to->guard = 2 * EXEC;
        to->keeps = true;
    }
    if (to->operation == INSPECT_UNKNOWN) {
        inspect_add_result(to, VGPR + (word.format == GRAPHICS ? bits(&word, 40, 8) : 0), 4);
        to->keeps = true;
    }
    if (word.layout && kind_of(&word) >= LOAD && kind_of(&word) < FENCE)
        add_memory_operands(&word, to);
    else if (word.format == DS && word.shape & 0xffff)
        add_shared_operands(&word, to);
    else if (word.format == SMEM)
        inspect_add_result(to, bits(&word, 6, 7), width_of(&word, 0));
    else if (word.shape & 0xffff)
        add_arithmetic_operands(&word, fields, to);
    add_special_source(function, at + word.size, &word, to);
}

/* The scan */

/* An operand's value, where that is a number or an address in the code; or else 0. */
#define IS_NUMBER ((uint64_t)1 << 32)
#define IS_IN_CODE ((uint64_t)1 << 48)

static uint64_t sum_of(const struct inspect_instruction *is, const uint64_t *values)
{
    uint64_t kinds = 0;
    uint32_t sum = 0;

    for (size_t i = 0; i < is->operand_count; i++) {
        const struct inspect_operand *operand = &is->operands[i];
        uint64_t value = operand->kind == INSPECT_PLACE    ? values[operand->value]
                         : operand->kind == INSPECT_NUMBER ? IS_NUMBER | operand->value
                         : operand->kind == INSPECT_FIXED && !operand->value ? IS_IN_CODE
                                                                             : 0;
        if (operand->role != INSPECT_DATA || operand->word)
            continue;
        if (!value)
            return 0;
        kinds |= value >> 32 << 32;
        sum += (uint32_t)value;
    }
    return kinds | sum;
}

/* A callee's address is computed from s_getpc_b64. One pass, blind to branches, follows it. */
static void find_callees(struct inspect_function *function)
{
    struct inspect_mark *mark = ARRAY_ITEMS(struct inspect_mark, function->marks);
    const struct inspect_mark *end = mark + ARRAY_COUNT(struct inspect_mark, function->marks);
    struct inspect_instruction previous = {0};
    uint64_t values[INSPECT_PLACES] = {0};

    for (size_t at = 0; at < function->code.size && mark < end; at += previous.size) {
        struct inspect_instruction is = {0};

        decode(function, at, &previous, &is);
        uint64_t sum = sum_of(&is, values);
        if (mark->at == at && mark->action >= INSPECT_CALLS && sum & IS_IN_CODE) {
            mark->action = INSPECT_CALLS;
            mark->target = (int32_t)(((uint32_t)sum - function->address) & ~3u);
        }
        mark += mark->at == at;
        for (size_t i = 0; i < is.result_count; i++)
            memset(&values[is.results[i].first], 0, is.results[i].count * sizeof *values);
        if (is.result_count && (is.operation == INSPECT_COPY || is.operation == INSPECT_ADD))
            values[is.results[0].first] = sum;
        previous = is;
    }
}

static void mark(struct inspect_function *function, size_t at, const struct word *word)
{
    unsigned kind = kind_of(word);
    struct inspect_mark found = {(uint32_t)at, (uint32_t)at + word->size, INSPECT_NO_TARGET,
                                 (uint8_t)action_of(word),
                                 .conditional = kind >= IF_SCC && kind <= IF_EXEC};

    if (found.action == INSPECT_BRANCHES || (kind == CALL && word->format == SOPK))
        found.target = (int32_t)found.next + (int16_t)bits(word, 0, 16) * 4;
    /* A function returns through one pair of registers. Any other holds a tail call's address. */
    if (kind == SET_PC && bits(word, 0, 8) != RETURN_ADDRESS)
        found.action = INSPECT_CALLS;
    found.returns = kind == CALL;
    if (found.action == INSPECT_UPDATES) {
        found.reads = kind != FETCH_WRAP && field(word, word->layout->returns);
        found.counts = kind == FETCH_ADD || kind == FETCH_WRAP;
    }
    inspect_add_mark(function, found);
}

/* gfx1250 has encodings of its own. */
bool inspect_knows_gcn(const char *target)
{
    int generation = proto_parse_gfx(target).generation;

    return generation >= 9 && generation <= 12 && strncmp(target, "gfx125", 6) != 0;
}

void inspect_scan_gcn(struct inspect_function *function, struct inspect_bytes text,
                      const char *target, bool wave32)
{
    struct proto_gfx gfx = proto_parse_gfx(target);
    bool gets_pc = false;

    function->code = text;
    function->decode = decode;
    function->shortest = 4;
    function->generation = (gfx.generation > 9 ? GFX10 + gfx.generation - 10
                            : gfx.fixed_extras ? GFX942
                            : gfx.unified      ? GFX90A
                                               : GFX900) +
                           (wave32 ? WAVE32 : 0);
    for (size_t at = 0; at < text.size;) {
        struct word word = fetch(function, at);

        gets_pc |= kind_of(&word) == GET_PC;
        function->signs |= word.format == INVALID        ? INSPECT_SIGN_UNREAD
                           : kind_of(&word) == GRID_SYNC ? INSPECT_SIGN_GRID_SYNC
                                                         : 0;
        if (kind_of(&word) >= LOAD)
            mark(function, at, &word);
        at += word.size;
    }
    if (gets_pc)
        find_callees(function);
}
