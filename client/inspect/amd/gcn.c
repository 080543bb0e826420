#include "client/inspect/amd/gcn.h"

#include <endian.h>

#include "proto/base/target.h"

#define LANES 64

/* Where the encodings differ. */
enum generation {
    GFX900,
    GFX90A,
    GFX942
};

/* clang-format off */
enum format {
    SOP2, SOPK, SOP1, SOPC, SOPP, SMEM, VOP2, VOP1, VOPC, VOP3, DS, FLAT, MUBUF, GRAPHICS, INVALID,
};

/* Operands that are no register. */
enum { ZERO = INSPECT_GCN_ZERO, SDWA = 249, DPP, LITERAL = INSPECT_GCN_LITERAL };

/* Each opcode has the number that it has in VOP3, or else its format's number in front. */
#define OP(format, number) (0x400 + 0x100 * (format) + (number))
enum opcode {
    FIRST_VOP2 = 0x100, FIRST_VOP1 = 0x140, FIRST_VOP3P = 0x380,
    V_MOV = 0x141, V_MOV_64 = 0x178, V_READLANE = 0x289, V_WRITELANE,
    V_ACCVGPR_MOV = 0x192, V_ACCVGPR_READ = 0x3d8, V_ACCVGPR_WRITE,
    S_ADD_U = OP(SOP2, 0), S_ADD_I = OP(SOP2, 2), S_OR_64 = OP(SOP2, 15),
    S_SETREG_IMM = OP(SOPK, 20), S_CALL,
    S_MOV = OP(SOP1, 0), S_MOV_64, S_GETPC = OP(SOP1, 28), S_SETPC, S_SWAPPC,
    S_ENDPGM = OP(SOPP, 1), S_BRANCH, S_CBRANCH_SCC0 = OP(SOPP, 4), S_CBRANCH_VCCZ = OP(SOPP, 6),
    S_CBRANCH_EXECZ = OP(SOPP, 8), S_CBRANCH_EXECNZ, S_SLEEP = OP(SOPP, 14), S_TRAP = OP(SOPP, 18),
    S_MEMTIME = OP(SMEM, 36), S_MEMREALTIME,
    DS_GWS_FIRST = OP(DS, 152), DS_GWS_BARRIER = OP(DS, 157),
    BUFFER_INV = OP(MUBUF, 41), BUFFER_WBINVL1_VOL = OP(MUBUF, 63),
};

enum atomic { SWAP, CMPSWAP, ADD, SUB, UMAX = 7, OR = 9, XOR };

/* What an instruction does besides its numbered operands. */
enum effect {
    SETS_SCC = 1 << 0, TESTS_SCC = 1 << 1, SETS_EXEC = 1 << 2,
    UPDATES = 1 << 3,                   /* it reads its destination */
    CARRIES = 1 << 4, TESTS_MASK = 1 << 5,  /* through VCC, or in VOP3 through any pair */
    TO_SCALAR = 1 << 6,
};

/* The operands of a range of opcodes. The first row that has an opcode holds. */
static const struct shape {
    uint16_t first, last;
    uint16_t widths; /* a hex digit each: the registers of the result, and of the three sources */
    uint8_t effects;
} shapes[] = {
#define ROW(format, first, last) OP(format, first), OP(format, last)
    /* Comparisons */
    {0x012, 0x013, 0x2210, TO_SCALAR}, {0x060, 0x07f, 0x2220, TO_SCALAR},
    {0x000, 0x0df, 0x2110, TO_SCALAR}, {0x0e0, 0x0ff, 0x2220, TO_SCALAR},
    /* VOP2 */
    {0x100, 0x100, 0x1110, TESTS_MASK}, {0x104, 0x104, 0x2220, UPDATES},
    {0x116, 0x116, 0x1110, UPDATES}, {0x119, 0x11b, 0x1110, CARRIES},
    {0x11c, 0x11e, 0x1110, CARRIES | TESTS_MASK}, {0x123, 0x123, 0x1110, UPDATES},
    {0x137, 0x13c, 0x1110, UPDATES}, {0x100, 0x13f, 0x1110, 0},
    /* VOP1 */
    {0x140, 0x140, 0x0000, 0}, {0x142, 0x142, 0x1100, TO_SCALAR}, {0x143, 0x143, 0x1200, 0},
    {0x144, 0x144, 0x2100, 0}, {0x14f, 0x14f, 0x1200, 0}, {0x150, 0x150, 0x2100, 0},
    {0x155, 0x155, 0x1200, 0}, {0x156, 0x156, 0x2100, 0}, {0x157, 0x15a, 0x2200, 0},
    {0x165, 0x166, 0x2200, 0}, {0x168, 0x168, 0x2200, 0}, {0x170, 0x170, 0x1200, 0},
    {0x171, 0x172, 0x2200, 0}, {0x178, 0x178, 0x2200, 0}, {0x196, 0x197, 0x2100, 0},
    {0x140, 0x1bf, 0x1100, 0},
    /* VOP3 alone */
    {0x1cc, 0x1cc, 0x2222, 0}, {0x1df, 0x1df, 0x2222, 0}, {0x1e0, 0x1e0, 0x1111, CARRIES},
    {0x1e1, 0x1e1, 0x2222, CARRIES}, {0x1e3, 0x1e3, 0x2222, 0}, {0x1e8, 0x1e9, 0x2112, CARRIES},
    {0x208, 0x208, 0x2212, 0}, {0x267, 0x268, 0x1110, 0},
    {0x1c0, 0x27f, 0x1111, 0}, {0x280, 0x283, 0x2220, 0},
    {0x284, 0x284, 0x2210, 0}, {0x289, 0x289, 0x1110, TO_SCALAR}, {0x28f, 0x291, 0x2120, 0},
    {0x292, 0x292, 0x2210, 0}, {0x280, 0x2a7, 0x1110, 0},
    /* Packed. No wait multiplies matrices, so those are left out. */
    {0x380, 0x380, 0x1111, 0}, {0x389, 0x389, 0x1111, 0}, {0x38e, 0x38e, 0x1111, 0},
    {0x380, 0x392, 0x1110, 0}, {0x3b0, 0x3b0, 0x2222, 0}, {0x3b1, 0x3b3, 0x2220, 0},
    {0x393, 0x3ab, 0x1111, 0}, {0x3d8, 0x3d9, 0x1100, 0},
    /* Scalar */
    {ROW(SOP2, 4, 5), 0x1110, SETS_SCC | TESTS_SCC}, {ROW(SOP2, 10, 10), 0x1110, TESTS_SCC},
    {ROW(SOP2, 11, 11), 0x2220, TESTS_SCC}, {ROW(SOP2, 13, 13), 0x2220, SETS_SCC},
    {ROW(SOP2, 15, 15), 0x2220, SETS_SCC}, {ROW(SOP2, 17, 17), 0x2220, SETS_SCC},
    {ROW(SOP2, 19, 19), 0x2220, SETS_SCC}, {ROW(SOP2, 21, 21), 0x2220, SETS_SCC},
    {ROW(SOP2, 23, 23), 0x2220, SETS_SCC}, {ROW(SOP2, 25, 25), 0x2220, SETS_SCC},
    {ROW(SOP2, 27, 27), 0x2220, SETS_SCC}, {ROW(SOP2, 29, 29), 0x2210, SETS_SCC},
    {ROW(SOP2, 31, 31), 0x2210, SETS_SCC}, {ROW(SOP2, 33, 33), 0x2210, SETS_SCC},
    {ROW(SOP2, 35, 35), 0x2110, 0}, {ROW(SOP2, 34, 36), 0x1110, 0},
    {ROW(SOP2, 39, 40), 0x2210, SETS_SCC}, {ROW(SOP2, 44, 45), 0x1110, 0},
    {ROW(SOP2, 0, 49), 0x1110, SETS_SCC}, {ROW(SOP2, 50, 52), 0x1110, 0},
    {ROW(SOPK, 0, 0), 0x1000, 0}, {ROW(SOPK, 1, 1), 0x1000, UPDATES | TESTS_SCC},
    {ROW(SOPK, 2, 13), 0x0100, SETS_SCC}, {ROW(SOPK, 14, 14), 0x1000, UPDATES | SETS_SCC},
    {ROW(SOPK, 15, 15), 0x1000, UPDATES}, {ROW(SOPK, 17, 17), 0x1000, 0},
    {ROW(SOPK, 21, 21), 0x2000, 0},
    {ROW(SOP1, 1, 1), 0x2200, 0}, {ROW(SOP1, 2, 2), 0x1100, UPDATES | TESTS_SCC},
    {ROW(SOP1, 3, 3), 0x2200, UPDATES | TESTS_SCC}, {ROW(SOP1, 4, 4), 0x1100, SETS_SCC},
    {ROW(SOP1, 5, 5), 0x2200, SETS_SCC}, {ROW(SOP1, 9, 9), 0x2200, 0},
    {ROW(SOP1, 11, 11), 0x1200, SETS_SCC}, {ROW(SOP1, 13, 13), 0x1200, SETS_SCC},
    {ROW(SOP1, 10, 12), 0x1100, SETS_SCC}, {ROW(SOP1, 15, 15), 0x1200, 0},
    {ROW(SOP1, 17, 17), 0x1200, 0}, {ROW(SOP1, 19, 19), 0x1200, 0}, {ROW(SOP1, 21, 21), 0x1200, 0},
    {ROW(SOP1, 0, 23), 0x1100, 0}, {ROW(SOP1, 24, 24), 0x1100, UPDATES},
    {ROW(SOP1, 26, 26), 0x1100, UPDATES}, {ROW(SOP1, 28, 28), 0x2000, 0},
    {ROW(SOP1, 29, 29), 0x0200, 0}, {ROW(SOP1, 30, 30), 0x2200, 0},
    {ROW(SOP1, 32, 39), 0x2200, SETS_EXEC | SETS_SCC}, {ROW(SOP1, 48, 48), 0x1100, SETS_SCC},
    {ROW(SOP1, 51, 54), 0x2200, SETS_EXEC | SETS_SCC},
    {ROW(SOPC, 0, 13), 0x0110, SETS_SCC}, {ROW(SOPC, 14, 15), 0x0210, SETS_SCC},
    {ROW(SOPC, 18, 19), 0x0220, SETS_SCC},
    {0, UINT16_MAX, 0, 0},
};
/* clang-format on */

struct instruction {
    uint64_t word; /* with the four bytes that follow a short one */
    enum format format;
    unsigned opcode, size;
    enum generation generation;
};

static unsigned bits(const struct instruction *op, unsigned first, unsigned count)
{
    return (unsigned)(op->word >> first & (((uint64_t)1 << count) - 1));
}

static enum format format_of(uint32_t word)
{
    static const uint8_t long_formats[16] = {
        SMEM,  GRAPHICS, INVALID,  INVALID, VOP3,     INVALID, DS,      FLAT,
        MUBUF, INVALID,  GRAPHICS, INVALID, GRAPHICS, INVALID, INVALID, INVALID};

    if (word >> 31 == 0)
        return word >> 25 == 0x3f ? VOP1 : word >> 25 == 0x3e ? VOPC : VOP2;
    if (word >> 30 == 3)
        return long_formats[word >> 26 & 15];
    if (word >> 28 != 0xb)
        return SOP2;
    return word >> 23 == 0x17d   ? SOP1
           : word >> 23 == 0x17e ? SOPC
           : word >> 23 == 0x17f ? SOPP
                                 : SOPK;
}

static bool has_second_word(const struct instruction *op)
{
    switch (op->format) {
    case SOP2:
    case SOPC:
        return bits(op, 0, 8) == LITERAL || bits(op, 8, 8) == LITERAL;
    case SOP1:
        return bits(op, 0, 8) == LITERAL;
    case SOPK:
    case SOPP:
    case INVALID:
        return op->opcode == S_SETREG_IMM;
    case VOP2:
    case VOP1:
    case VOPC:
        /* These four multiply by a constant, or add one. */
        return bits(op, 0, 9) == LITERAL || bits(op, 0, 9) == SDWA || bits(op, 0, 9) == DPP ||
               op->opcode == 0x117 || op->opcode == 0x118 || op->opcode == 0x124 ||
               op->opcode == 0x125;
    default:
        return true;
    }
}

static struct instruction fetch(const struct inspect_code *code, size_t at)
{
    /* clang-format off */
    static const struct { uint8_t first, count; uint16_t base; } opcodes[INVALID + 1] = {
        [SOP2] = {23, 7, OP(SOP2, 0)}, [SOPK] = {23, 5, OP(SOPK, 0)}, [SOP1] = {8, 8, OP(SOP1, 0)},
        [SOPC] = {16, 7, OP(SOPC, 0)}, [SOPP] = {16, 7, OP(SOPP, 0)}, [SMEM] = {18, 8, OP(SMEM, 0)},
        [VOP2] = {25, 6, FIRST_VOP2}, [VOP1] = {9, 8, FIRST_VOP1}, [VOPC] = {17, 8, 0},
        [VOP3] = {16, 10, 0}, [DS] = {17, 8, OP(DS, 0)}, [FLAT] = {18, 7, OP(FLAT, 0)},
        [MUBUF] = {18, 7, OP(MUBUF, 0)}, [GRAPHICS] = {0, 0, OP(GRAPHICS, 0)},
        [INVALID] = {0, 0, OP(INVALID, 0)},
    };
    /* clang-format on */
    struct instruction op = {.generation = (enum generation)code->generation};

    if (code->bytes.size - at >= sizeof op.word)
        memcpy(&op.word, code->bytes.data + at, sizeof op.word);
    else
        memcpy(&op.word, code->bytes.data + at, code->bytes.size - at);
    op.word = le64toh(op.word);
    op.format = format_of((uint32_t)op.word);
    op.opcode =
        opcodes[op.format].base + bits(&op, opcodes[op.format].first, opcodes[op.format].count);
    op.size = has_second_word(&op) ? 8 : 4;
    return op;
}

/* Its opcode within its own format. */
static unsigned number_of(const struct instruction *op)
{
    return op->opcode % 0x100;
}

/* Memory */

static bool is_scratch(const struct instruction *op)
{
    return op->format == FLAT && bits(op, 14, 2) == 1;
}

/* Its address may be in LDS. So are all volatile accesses to LDS compiled. */
static bool is_generic(const struct instruction *op)
{
    return op->format == FLAT && bits(op, 14, 2) == 0;
}

static bool has_glc(const struct instruction *op)
{
    return bits(op, op->format == MUBUF ? 14 : 16, 1);
}

/* It passes the CU's cache by. gfx942 renamed glc to sc0, and there it reaches only the block. */
static bool is_coherent(const struct instruction *op)
{
    if (op->generation == GFX942 && op->format != SMEM)
        return bits(op, op->format == MUBUF ? 15 : 25, 1);
    return has_glc(op);
}

static enum inspect_action access_of(const struct instruction *op)
{
    unsigned number = number_of(op);

    if (op->format == SMEM)
        return number < 16   ? INSPECT_LOADS
               : number < 32 ? INSPECT_STORES
               : number < 64 ? INSPECT_COMPUTES
                             : INSPECT_UPDATES;
    if (op->format != FLAT && op->format != MUBUF)
        return INSPECT_COMPUTES;
    if (number >= 64 && number < 125)
        return INSPECT_UPDATES;
    if (number < 16)
        return number & 4 ? INSPECT_STORES : INSPECT_LOADS;
    if (number >= 24 && number < 32)
        return INSPECT_STORES;
    return number < 38 ? INSPECT_LOADS : INSPECT_COMPUTES;
}

static bool is_wide_atomic(const struct instruction *op)
{
    return number_of(op) & 32 || (op->format != SMEM && number_of(op) >= 79 && number_of(op) <= 81);
}

/* The registers that it returns. */
static unsigned result_width(const struct instruction *op)
{
    unsigned number = number_of(op);

    if (access_of(op) == INSPECT_UPDATES)
        return !has_glc(op) ? 0 : is_wide_atomic(op) ? 2 : 1;
    if (access_of(op) != INSPECT_LOADS)
        return 0;
    if (op->format == SMEM)
        return 1u << (number % 8 > 4 ? number % 8 - 5 : number % 8);
    if (op->format == MUBUF && bits(op, 16, 1))
        return 0; /* to LDS */
    return number < 4 || (number >= 20 && number < 24) ? number % 4 + 1 : 1;
}

/* The first register of what it stores or returns. */
static unsigned data_place(const struct instruction *op, bool result)
{
    if (op->format == SMEM)
        return bits(op, 6, 7);
    bool agpr = op->generation != GFX900 && bits(op, op->format == DS ? 25 : 55, 1);
    return (agpr ? INSPECT_GCN_AGPR : INSPECT_GCN_VGPR) +
           bits(op, result && op->format != MUBUF ? 56 : 40, 8);
}

static void add_source(struct inspect_places *set, unsigned operand, unsigned count)
{
    if (operand < ZERO || operand >= INSPECT_GCN_VGPR)
        inspect_add_places(set, operand, count);
}

static void add_address(const struct instruction *op, struct inspect_places *address)
{
    unsigned vgpr = INSPECT_GCN_VGPR + bits(op, 32, 8);

    if (op->format == SMEM) {
        add_source(address, 2 * bits(op, 0, 6), number_of(op) & 8 && number_of(op) < 32 ? 4 : 2);
        if (bits(op, 14, 1) || !bits(op, 17, 1))
            add_source(address, bits(op, bits(op, 14, 1) ? 57 : 32, 7), 1);
    } else if (op->format == MUBUF) {
        add_source(address, vgpr, bits(op, 12, 1) + bits(op, 13, 1));
        add_source(address, 4 * bits(op, 48, 5), 4);
        add_source(address, bits(op, 56, 8), 1);
    } else if (is_generic(op) || bits(op, 48, 7) == 0x7f) {
        add_source(address, vgpr, 2);
    } else {
        add_source(address, vgpr, 1);
        add_source(address, bits(op, 48, 7), 2);
    }
}

static void add_memory_operands(const struct instruction *op, struct inspect_operands *operands)
{
    operands->varies = op->opcode == S_MEMTIME || op->opcode == S_MEMREALTIME;
    inspect_add_places(&operands->writes, data_place(op, true),
                       operands->varies ? 2 : result_width(op));
    if (access_of(op) != INSPECT_COMPUTES && !is_scratch(op))
        add_address(op, &operands->address);
    operands->reads = operands->address;
    if (is_generic(op) && access_of(op) == INSPECT_LOADS)
        inspect_add_places(&operands->reads, INSPECT_GCN_LDS, 1);
    if (is_generic(op) && access_of(op) == INSPECT_STORES) {
        inspect_add_places(&operands->reads, data_place(op, false), 1);
        inspect_add_places(&operands->writes, INSPECT_GCN_LDS, 1);
        operands->keeps = true;
    }
}

static unsigned lds_width(unsigned number)
{
    /* clang-format off */
    static const uint8_t ranges[][3] = {
        {32, 63, 1}, {86, 91, 1}, {96, 118, 2}, {119, 120, 4}, {189, 190, 1}, {224, 227, 2},
        {254, 254, 3}, {255, 255, 4}};
    /* clang-format on */

    if (number == 46 || number == 47 || number == 55 || number == 56)
        return 2;
    for (size_t i = 0; i < sizeof ranges / sizeof ranges[0]; i++)
        if (number >= ranges[i][0] && number <= ranges[i][1])
            return ranges[i][2];
    return 0;
}

static void add_lds_operands(const struct instruction *op, struct inspect_operands *operands)
{
    unsigned number = number_of(op), width = lds_width(number);
    bool permutes = number == 62 || number == 63, swizzles = number == 61;

    if (op->opcode >= DS_GWS_FIRST && op->opcode <= DS_GWS_BARRIER)
        return;
    inspect_add_places(&operands->writes, data_place(op, true), width);
    inspect_add_places(&operands->reads, INSPECT_GCN_VGPR + bits(op, 32, 8), 1);
    if (!width || permutes)
        inspect_add_places(&operands->reads, data_place(op, false), 1);
    if (!permutes && !swizzles)
        inspect_add_places(width ? &operands->reads : &operands->writes, INSPECT_GCN_LDS, 1);
    operands->keeps = !width;
    operands->varies = (number >= 32 && number < 54) || (number >= 96 && number < 118);
}

/* Arithmetic */

struct fields {
    unsigned result, sources[3], carry;
};

static struct fields vector_fields(const struct instruction *op, const struct shape *shape)
{
    unsigned first = bits(op, 0, 9), file = shape->effects & TO_SCALAR ? 0 : INSPECT_GCN_VGPR;

    if (op->format == VOP3)
        return (struct fields){file + bits(op, 0, 8),
                               {bits(op, 32, 9), bits(op, 41, 9), bits(op, 50, 9)},
                               bits(op, 8, 7)};
    struct fields fields = {op->format == VOPC ? INSPECT_GCN_VCC : file + bits(op, 17, 8),
                            {first, INSPECT_GCN_VGPR + bits(op, 9, 8), INSPECT_GCN_VCC},
                            INSPECT_GCN_VCC};
    if (first == SDWA || first == DPP)
        fields.sources[0] =
            (first == SDWA && bits(op, 55, 1) ? 0 : INSPECT_GCN_VGPR) + bits(op, 32, 8);
    if (first == SDWA && bits(op, 63, 1))
        fields.sources[1] -= INSPECT_GCN_VGPR;
    if (first == SDWA && op->format == VOPC && bits(op, 47, 1))
        fields.result = bits(op, 40, 7);
    return fields;
}

static struct fields fields_of(const struct instruction *op, const struct shape *shape)
{
    if (op->format < SMEM)
        return (struct fields){
            bits(op, 16, 7),
            {op->format == SOPK ? bits(op, 16, 7) : bits(op, 0, 8), bits(op, 8, 8)},
            0};
    struct fields fields = vector_fields(op, shape);
    bool fixed_lane = fields.sources[1] >= ZERO && fields.sources[1] < ZERO + LANES;

    if (op->opcode == V_ACCVGPR_READ || op->opcode == V_ACCVGPR_MOV)
        fields.sources[0] += INSPECT_GCN_AGPR - INSPECT_GCN_VGPR;
    if (op->opcode == V_ACCVGPR_WRITE || op->opcode == V_ACCVGPR_MOV)
        fields.result += INSPECT_GCN_AGPR - INSPECT_GCN_VGPR;
    if (op->opcode == V_WRITELANE && fixed_lane)
        fields.result = INSPECT_GCN_LANE + fields.sources[1] - ZERO;
    return fields;
}

static const struct shape *shape_of(const struct instruction *op)
{
    const struct shape *shape = shapes;
    /* Before gfx90a, the opcode of v_fmac_f64 is a multiplication. */
    unsigned opcode = op->opcode + (op->opcode == 0x104 && op->generation == GFX900);

    while (opcode < shape->first || opcode > shape->last)
        shape++;
    return shape;
}

static unsigned source_width(const struct shape *shape, size_t number)
{
    return shape->widths >> (8 - 4 * number) & 15;
}

/* The place of the lane that v_readlane_b32 reads, or 0. */
static unsigned lane_read(const struct instruction *op)
{
    unsigned lane = bits(op, 41, 9) - ZERO;

    return op->opcode == V_READLANE && lane < LANES ? INSPECT_GCN_LANE + lane : 0;
}

static void add_arithmetic_operands(const struct instruction *op, struct inspect_operands *operands)
{
    const struct shape *shape = shape_of(op);
    struct fields fields = fields_of(op, shape);
    unsigned result = shape->widths >> 12;
    bool masks = shape->effects & SETS_EXEC ||
                 (op->opcode < FIRST_VOP2 && op->opcode & (op->opcode < 0x20 ? 1 : 0x10));

    /* Threads join again, and EXEC is what it was before the condition that parted them. */
    if (op->opcode == S_OR_64 && fields.result == INSPECT_GCN_EXEC &&
        fields.sources[0] == INSPECT_GCN_EXEC) {
        inspect_add_places(&operands->writes, INSPECT_GCN_EXEC, 2);
        return;
    }
    inspect_add_places(&operands->writes, fields.result, result);
    for (size_t i = 0; i < 3; i++)
        add_source(&operands->reads, fields.sources[i], source_width(shape, i));
    inspect_add_places(&operands->reads, lane_read(op), lane_read(op) != 0);
    inspect_add_places(&operands->reads, fields.result, shape->effects & UPDATES ? result : 0);
    add_source(&operands->reads, fields.sources[2], shape->effects & TESTS_MASK ? 2 : 0);
    inspect_add_places(&operands->writes, fields.carry, shape->effects & CARRIES ? 2 : 0);
    inspect_add_places(&operands->reads, INSPECT_GCN_SCC, (shape->effects & TESTS_SCC) != 0);
    inspect_add_places(&operands->writes, INSPECT_GCN_SCC, shape->effects & SETS_SCC);
    inspect_add_places(&operands->writes, INSPECT_GCN_EXEC, masks ? 2 : 0);
}

static bool is_conditional_branch(const struct instruction *op)
{
    return op->opcode >= S_CBRANCH_SCC0 && op->opcode <= S_CBRANCH_EXECNZ;
}

static void decode_operands(const struct inspect_code *code, size_t at,
                            struct inspect_operands *operands)
{
    const struct instruction fetched = fetch(code, at), *op = &fetched;

    if (is_conditional_branch(op))
        inspect_add_places(&operands->reads,
                           op->opcode < S_CBRANCH_VCCZ    ? INSPECT_GCN_SCC
                           : op->opcode < S_CBRANCH_EXECZ ? INSPECT_GCN_VCC
                                                          : INSPECT_GCN_EXEC,
                           1);
    else if (op->format == SMEM || op->format == FLAT || op->format == MUBUF)
        add_memory_operands(op, operands);
    else if (op->format == DS)
        add_lds_operands(op, operands);
    else if (op->format < DS)
        add_arithmetic_operands(op, operands);
}

static struct inspect_step step_of(const struct instruction *op, size_t at)
{
    struct inspect_step step = {.action = is_scratch(op) ? INSPECT_COMPUTES : access_of(op),
                                .next = at + op->size};

    step.conditional = step.action == INSPECT_STORES && is_generic(op);
    if (step.action == INSPECT_LOADS && is_coherent(op))
        step.action = INSPECT_WATCHES;
    if (op->opcode == S_ENDPGM || op->opcode == S_SETPC || op->opcode == S_TRAP)
        step.action = INSPECT_LEAVES;
    if (op->opcode == S_BRANCH || is_conditional_branch(op)) {
        step.action = INSPECT_BRANCHES;
        step.conditional = op->opcode != S_BRANCH;
        step.shortcut = op->opcode == S_CBRANCH_EXECZ;
    }
    if (step.action == INSPECT_BRANCHES || op->opcode == S_CALL)
        step.target = step.next + (size_t)(int16_t)bits(op, 0, 16) * 4;
    return step;
}

static struct inspect_step decode_step(const struct inspect_code *code, size_t at)
{
    struct instruction op = fetch(code, at);

    return step_of(&op, at);
}

struct inspect_code inspect_gcn_code(struct inspect_bytes text, const char *target)
{
    struct proto_gfx gfx = proto_parse_gfx(target);
    enum generation generation = gfx.fixed_extras ? GFX942 : gfx.unified ? GFX90A : GFX900;

    return (struct inspect_code){text, (int)generation, decode_step, decode_operands};
}

static enum inspect_gcn_role role_of_atomic(const struct instruction *op)
{
    unsigned operation = number_of(op) % 32;

    if (!has_glc(op))
        return INSPECT_GCN_OTHER;
    if (operation == SWAP || operation == ADD || operation == SUB || operation == UMAX ||
        operation == OR || operation == XOR)
        return INSPECT_GCN_FETCHES;
    return operation == CMPSWAP ? INSPECT_GCN_SWAPS : INSPECT_GCN_OTHER;
}

static enum inspect_gcn_role role_of(const struct instruction *op, enum inspect_action action)
{
    if (action == INSPECT_WATCHES)
        return is_generic(op) ? INSPECT_GCN_MAY_WATCH : INSPECT_GCN_WATCHES;
    if (action == INSPECT_UPDATES)
        return role_of_atomic(op);
    switch (op->opcode) {
    case S_MOV:
    case S_MOV_64:
    case V_MOV:
    case V_MOV_64:
    case V_READLANE:
    case V_WRITELANE:
    case V_ACCVGPR_READ:
    case V_ACCVGPR_WRITE:
        return INSPECT_GCN_COPIES;
    case S_ADD_U:
    case S_ADD_I:
        return INSPECT_GCN_ADDS;
    case S_GETPC:
        return INSPECT_GCN_GETS_PC;
    case S_CALL:
    case S_SWAPPC:
        return INSPECT_GCN_CALLS;
    case S_SETPC:
        return INSPECT_GCN_JUMPS;
    case BUFFER_INV:
    case BUFFER_WBINVL1_VOL:
        return INSPECT_GCN_FENCES;
    case S_SLEEP:
        return INSPECT_GCN_SLEEPS;
    case DS_GWS_BARRIER:
        return INSPECT_GCN_SYNCS_GRID;
    default:
        return op->format == INVALID ? INSPECT_GCN_INVALID : INSPECT_GCN_OTHER;
    }
}

enum inspect_gcn_role inspect_gcn_role(const struct inspect_code *code, size_t at, size_t *next)
{
    struct instruction op = fetch(code, at);
    struct inspect_step step = step_of(&op, at);

    *next = step.next;
    return role_of(&op, step.action);
}

struct inspect_gcn_flow inspect_gcn_flow(const struct inspect_code *code, size_t at)
{
    struct instruction op = fetch(code, at);
    struct inspect_gcn_flow flow = {
        .sources = {INSPECT_GCN_ZERO, INSPECT_GCN_ZERO, INSPECT_GCN_ZERO},
        .literal = bits(&op, 32, 32)};

    if (access_of(&op) == INSPECT_UPDATES) {
        flow.width = is_wide_atomic(&op) ? 2 : 1;
        flow.sources[0] = data_place(&op, false);
    } else if (is_generic(&op)) {
        flow.sources[0] = INSPECT_GCN_VGPR + bits(&op, 32, 8);
    } else if (op.format < DS && op.format != SMEM && op.opcode >= FIRST_VOP2) {
        const struct shape *shape = shape_of(&op);
        struct fields fields = fields_of(&op, shape);

        flow.result = fields.result;
        flow.width = shape->widths >> 12;
        for (size_t i = 0; i < 3; i++)
            if (source_width(shape, i))
                flow.sources[i] = fields.sources[i];
        if (lane_read(&op))
            flow.sources[0] = lane_read(&op);
    }
    return flow;
}
