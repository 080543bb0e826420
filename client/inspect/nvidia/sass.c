/*
 * Decodes as much of NVIDIA's machine code as the search for waits takes. NVIDIA does not publish
 * the encodings: the tests hold them against nvdisasm.
 */
#include <endian.h>

#include "client/inspect/waits/code.h"

#define SIZE 16 /* of an instruction */
#define RZ 255
#define PT 7
#define STACK_POINTER 1
#define FIRST_ARGUMENT 4 /* of a function, and its result */

/* The first place of each kind. */
enum place {
    R = 0,
    UR = 256,
    P = 512,
    UP = 520,
    BLOCK_VOTE = 528,
};

/* Where the fields of an instruction start. */
enum field {
    FORM = 9,
    GUARD = 12,
    DESTINATION = 16,
    FIRST = 24,
    SECOND = 32,
    OFFSET = 40,
    BANK = 54,
    SECOND_NEGATED = 63,
    THIRD = 64,
    FIRST_NEGATED = 72,
    SPECIAL_REGISTER = 72,
    ACCESS_SIZE = 73,
    TAKES_CARRY = 74,
    THIRD_NEGATED = 75,
    SHIFTS_RIGHT = 76,
    ORDERING = 77,
    UPPER_HALF = 80,
    RESULT_PREDICATE = 81,
    OTHER_RESULT_PREDICATE = 84,
    SOURCE_PREDICATE = 87,
    ATOMIC_OPERATION = 87,
    WIDE_ADDRESS = 90,
    HAS_UNIFORM = 91,
};

/* What stands in the second operand's field. In a LAST form, that is the third operand. */
enum form {
    REGISTERS = 1,
    LAST_IMMEDIATE = 2,
    LAST_CONSTANT = 3,
    IMMEDIATE = 4,
    CONSTANT = 5,
    FIRST_UNIFORM = 6,
    LAST_UNIFORM = 7
};

/* clang-format off */
enum opcode {
    MOV = 0x002, P2R, R2P, CS2R, VOTE, SEL, FSEL, FMNMX, FSET, FSETP, ISETP, VIMNMX3 = 0x00f,
    IADD3, LEA, LOP3, IABS, PRMT = 0x016, IMNMX, SHF = 0x019, SGXT, BMSK, PLOP3,
    FMUL = 0x020, FADD, FFMA = 0x023, IMAD, IMAD_WIDE, IDP, IMAD_HI, DMUL, DADD, DSETP, DFMA,
    PREEXIT = 0x02d, ACQBULK, ELECT, HADD2, HFMA2, HMUL2, HSET2, HSETP2, IADD, VIADD, IMMA, I2I,
    I2IP, MOVM, LDSM, HMMA, F2FP = 0x03e, DMMA, HMNMX2, F2IP = 0x043, STSM, I2FP, VIADDMNMX, VHMNMX,
    VIMNMX, FFMA2, FMUL2, FADD2, UVIRTCOUNT,
    UFMNMX = 0x050, UFSEL, UFSETP = 0x053, UFADD, UFFMA, UFMUL, UI2F = 0x05a, UF2F, UF2I, UFRND,
    UI2FP, FMNMX3 = 0x076, QMMA = 0x07a, OMMA = 0x07f,
    UMOV = 0x082, UP2UR, UR2UP, UIMNMX, VOTEU, USEL, UISETP = 0x08c, UIADD3 = 0x090, ULEA, ULOP3,
    UPRMT = 0x096, UIADD3_64, USHF = 0x099, USGXT, UBMSK, UPLOP3, UIMAD = 0x0a4, UIMAD_WIDE,
    UIMAD_HI, ULDC = 0x0b9, ULDC_INDEXED = 0x0bb, UFLO = 0x0bd, UBREV, UPOPC, R2UR = 0x0ca, CS2UR,
    CREDUX, FLO = 0x100, BREV, FCHK, F2F = 0x104, F2I, I2F, FRND, MUFU, POPC,
    F2F_64 = 0x110, F2I_64, I2F_64, FRND_64, NOP = 0x118, S2R, DEPBAR, ENDCOLLECTIVE, B2R, BAR,
    CCTL_CONSTANT = 0x140, BSYNC, BREAK, CALL_ABSOLUTE, CALL, BSSY, YIELD, BRA, WARPSYNC, BRX, JMP,
    JMX = 0x14c, EXIT, LEPC, RET = 0x150, TO_RPC = 0x152, FROM_RPC, FROM_BMOV = 0x155, TO_BMOV,
    BRXU = 0x158, BPT = 0x15c, NANOSLEEP, UREDGR = 0x178, LDG_256 = 0x17e, STG_256,
    LD, LDG, LDC, LDL, LDS, ST, STG, STL, STS, SHFL, ATOM, ATOM_CAS, ATOMS, ATOMS_CAS, RED,
    CCTL, MEMBAR = 0x192, MATCH = 0x1a1, ATOM_FLOAT, ATOMG_FLOAT, LDGMC, LDGMC_FLOAT, RED_FLOAT,
    SYNCS, ATOMG, ATOMG_CAS, QSPC, ERRBAR, LDCU, LDGSTS = 0x1ae, LDGDEPBAR, ARRIVES, SYNCS_CCTL,
    SYNCS_UNIFORM, UTMALDG = 0x1b4, UTMASTG, UTMAREDG, UTMACMDFLUSH, UTMAPF, UTMACCTL, UBLKCP,
    UBLKRED, UBLKPF, STAS, OLD_R2UR = 0x1c2, S2UR, REDUX, WARPGROUP, FENCE, UCGABAR, USETMAXREG,
    UGETNEXTWORKID = 0x1ca, UTCATOMSWS = 0x1e3, UTCCP = 0x1e7, UTCBAR = 0x1e9, UTCMMA, STTM = 0x1ed,
    LDTM, HGMMA = 0x1f0, IGMMA, QGMMA = 0x1f3,
    OPCODES = 0x200,
};

/* The operands that an opcode has. */
enum shape {
    D = 1 << 0, A = 1 << 1, B = 1 << 2, C = 1 << 3,
    SETS = 1 << 4, SETS_TWO = SETS | 1 << 5, TESTS = 1 << 6,  /* predicates */
    PAIR_D = D | 1 << 7, PAIR_A = A | 1 << 8, PAIR_B = B | 1 << 9, PAIR_C = C | 1 << 10,
    TO_UNIFORM = 1 << 11, UNIFORM = TO_UNIFORM | 1 << 12,
    NONE = 1 << 13, /* or none that a wait passes through, as with matrices and copies of tiles */
    DAB = D | A | B, DABC = DAB | C, PAIRS = PAIR_D | PAIR_A | PAIR_B,
};

/* An opcode that has no shape here is not known. */
static const uint16_t shapes[OPCODES] = {
    [MOV] = D | B, [P2R] = DAB, [R2P] = A | B, [CS2R] = D, [VOTE] = D | SETS | TESTS,
    [SEL] = DAB | TESTS, [FSEL] = DAB | TESTS, [FMNMX] = DAB | TESTS, [FSET] = DAB | TESTS,
    [FSETP] = A | B | SETS_TWO | TESTS, [ISETP] = A | B | SETS_TWO | TESTS,
    [VIMNMX3] = DABC | TESTS, [IADD3] = DABC | SETS_TWO | TESTS, [LEA] = DABC | SETS | TESTS,
    [LOP3] = DABC | SETS | TESTS, [IABS] = D | B, [PRMT] = DABC, [IMNMX] = DAB | TESTS,
    [SHF] = DABC, [SGXT] = DAB, [BMSK] = DAB, [PLOP3] = SETS_TWO | TESTS, [FMUL] = DAB,
    [FADD] = DAB, [FFMA] = DABC, [IMAD] = DABC | TESTS,
    [IMAD_WIDE] = DAB | PAIR_D | PAIR_C | SETS | TESTS, [IDP] = DABC,
    [IMAD_HI] = DAB | PAIR_C | SETS | TESTS, [DMUL] = PAIRS, [DADD] = PAIR_D | PAIR_A | PAIR_C,
    [DSETP] = PAIR_A | PAIR_B | SETS_TWO | TESTS, [DFMA] = PAIRS | PAIR_C, [ELECT] = SETS,
    [HADD2] = DAB, [HFMA2] = DABC, [HMUL2] = DAB, [HSET2] = DAB | TESTS,
    [HSETP2] = A | B | SETS_TWO | TESTS, [IADD] = DAB | SETS | TESTS, [VIADD] = DAB, [I2I] = D | B,
    [I2IP] = DABC, [MOVM] = D | A, [F2FP] = DAB, [HMNMX2] = DAB | TESTS, [F2IP] = DABC,
    [I2FP] = D | B, [VIADDMNMX] = DABC | TESTS, [VHMNMX] = DABC | TESTS, [VIMNMX] = DAB | TESTS,
    [FFMA2] = DABC | PAIR_D, [FMUL2] = DAB | PAIR_D, [FADD2] = DAB | PAIR_D,
    [UFMNMX] = UNIFORM | DAB | TESTS, [UFSEL] = UNIFORM | DAB | TESTS,
    [UFSETP] = UNIFORM | A | B | SETS_TWO | TESTS, [UFADD] = UNIFORM | DAB,
    [UFFMA] = UNIFORM | DABC, [UFMUL] = UNIFORM | DAB, [UI2F] = UNIFORM | D | B,
    [UF2F] = UNIFORM | D | B, [UF2I] = UNIFORM | D | B, [UFRND] = UNIFORM | D | B,
    [UI2FP] = UNIFORM | D | B, [FMNMX3] = DABC | TESTS,
    [UMOV] = UNIFORM | D | B, [UP2UR] = UNIFORM | DAB, [UR2UP] = UNIFORM | A | B,
    [UIMNMX] = UNIFORM | DAB | TESTS, [VOTEU] = TO_UNIFORM | D | SETS | TESTS,
    [USEL] = UNIFORM | DAB | TESTS, [UISETP] = UNIFORM | A | B | SETS_TWO | TESTS,
    [UIADD3] = UNIFORM | DABC | SETS_TWO | TESTS, [ULEA] = UNIFORM | DABC | SETS | TESTS,
    [ULOP3] = UNIFORM | DABC | SETS | TESTS, [UPRMT] = UNIFORM | DABC,
    [UIADD3_64] = UNIFORM | PAIRS | PAIR_C | SETS_TWO | TESTS, [USHF] = UNIFORM | DABC,
    [USGXT] = UNIFORM | DAB, [UBMSK] = UNIFORM | DAB, [UPLOP3] = UNIFORM | SETS_TWO | TESTS,
    [UIMAD] = UNIFORM | DABC | TESTS, [UIMAD_WIDE] = UNIFORM | DAB | PAIR_D | PAIR_C | SETS | TESTS,
    [UIMAD_HI] = UNIFORM | DAB | PAIR_C | SETS | TESTS, [ULDC] = UNIFORM | D,
    [ULDC_INDEXED] = UNIFORM | D, [UFLO] = UNIFORM | D | B, [UBREV] = UNIFORM | D | B,
    [UPOPC] = UNIFORM | D | B, [R2UR] = TO_UNIFORM | D | A, [CS2UR] = UNIFORM | D,
    [CREDUX] = TO_UNIFORM | D | A, [FLO] = D | B | SETS, [BREV] = D | B, [FCHK] = A | B | SETS,
    [F2F] = D | B, [F2I] = D | B, [I2F] = D | B, [FRND] = D | B, [MUFU] = D | B, [POPC] = D | B,
    [F2F_64] = D | B, [F2I_64] = D | B, [I2F_64] = D | B, [FRND_64] = PAIR_D | PAIR_B, [S2R] = D,
    [B2R] = D | SETS, [CALL_ABSOLUTE] = TESTS, [CALL] = TESTS, [BRA] = TESTS, [BRX] = A | TESTS,
    [EXIT] = TESTS, [LEPC] = PAIR_D, [RET] = TESTS, [FROM_RPC] = D, [FROM_BMOV] = D,
    [BRXU] = NONE, [LDG_256] = D, [LD] = D, [LDG] = D, [LDC] = D, [LDL] = D, [LDS] = D,
    [SHFL] = D | A | SETS, [ATOM] = D, [ATOM_CAS] = D, [ATOMS] = D, [ATOMS_CAS] = D,
    [MATCH] = D | A | SETS, [ATOM_FLOAT] = D, [ATOMG_FLOAT] = D, [LDGMC] = D, [LDGMC_FLOAT] = D,
    [ATOMG] = D, [ATOMG_CAS] = D, [QSPC] = D | A | SETS, [LDCU] = UNIFORM | D,
    [OLD_R2UR] = TO_UNIFORM | D | A, [S2UR] = UNIFORM | D, [REDUX] = TO_UNIFORM | D | A,
    [PREEXIT ... ACQBULK] = NONE, [IMMA] = NONE, [LDSM ... HMMA] = NONE, [DMMA] = NONE,
    [STSM] = NONE, [UVIRTCOUNT] = NONE, [QMMA] = NONE, [OMMA] = NONE, [NOP] = NONE,
    [DEPBAR ... ENDCOLLECTIVE] = NONE, [BAR] = NONE, [CCTL_CONSTANT ... BREAK] = NONE,
    [BSSY ... YIELD] = NONE, [WARPSYNC] = NONE, [JMP] = NONE, [JMX] = NONE, [TO_RPC] = NONE,
    [TO_BMOV] = NONE, [BPT ... NANOSLEEP] = NONE, [UREDGR] = NONE, [STG_256] = NONE,
    [ST ... STS] = NONE, [RED ... CCTL] = NONE, [MEMBAR] = NONE, [RED_FLOAT ... SYNCS] = NONE,
    [ERRBAR] = NONE, [LDGSTS ... SYNCS_UNIFORM] = NONE, [UTMALDG ... STAS] = NONE,
    [WARPGROUP ... USETMAXREG] = NONE, [UGETNEXTWORKID] = NONE, [UTCATOMSWS] = NONE, [UTCCP] = NONE,
    [UTCBAR ... UTCMMA] = NONE, [STTM ... LDTM] = NONE, [HGMMA ... IGMMA] = NONE, [QGMMA] = NONE,
};

static const uint8_t actions[OPCODES] = {
    [LD] = INSPECT_LOADS, [LDG] = INSPECT_LOADS, [LDG_256] = INSPECT_LOADS,
    [LDGMC] = INSPECT_WATCHES, [LDGMC_FLOAT] = INSPECT_WATCHES,
    [ST] = INSPECT_STORES, [STG] = INSPECT_STORES, [STG_256] = INSPECT_STORES,
    [ATOM] = INSPECT_UPDATES, [ATOM_CAS] = INSPECT_UPDATES, [ATOM_FLOAT] = INSPECT_UPDATES,
    [ATOMG] = INSPECT_UPDATES, [ATOMG_CAS] = INSPECT_UPDATES, [ATOMG_FLOAT] = INSPECT_UPDATES,
    [RED] = INSPECT_UPDATES, [RED_FLOAT] = INSPECT_UPDATES,
    [NANOSLEEP] = INSPECT_SLEEPS, [CCTL] = INSPECT_FENCES, [BRA] = INSPECT_BRANCHES,
    [BRX] = INSPECT_JUMPS, [BRXU] = INSPECT_JUMPS, [JMP] = INSPECT_JUMPS, [JMX] = INSPECT_JUMPS,
    [CALL] = INSPECT_CALLS, [CALL_ABSOLUTE] = INSPECT_CALLS, [RET] = INSPECT_RETURNS,
    [EXIT] = INSPECT_EXITS, [BPT] = INSPECT_TRAPS,
};

static const uint8_t operations[OPCODES] = {
    [MOV] = INSPECT_COPY, [UMOV] = INSPECT_COPY, [R2UR] = INSPECT_COPY, [OLD_R2UR] = INSPECT_COPY,
    [S2R] = INSPECT_COPY, [S2UR] = INSPECT_COPY, [CS2R] = INSPECT_COPY, [CS2UR] = INSPECT_COPY,
    [LDC] = INSPECT_COPY, [LDCU] = INSPECT_COPY, [ULDC] = INSPECT_COPY,
    [ULDC_INDEXED] = INSPECT_COPY, [SEL] = INSPECT_SELECT, [USEL] = INSPECT_SELECT,
    [IADD3] = INSPECT_ADD, [UIADD3] = INSPECT_ADD, [UIADD3_64] = INSPECT_ADD, [IADD] = INSPECT_ADD,
    [VIADD] = INSPECT_ADD, [LEA] = INSPECT_LINEAR, [ULEA] = INSPECT_LINEAR, [SHF] = INSPECT_LINEAR,
    [USHF] = INSPECT_LINEAR, [IMAD] = INSPECT_LINEAR, [UIMAD] = INSPECT_LINEAR,
    [IMAD_WIDE] = INSPECT_LINEAR, [UIMAD_WIDE] = INSPECT_LINEAR, [IMAD_HI] = INSPECT_SHRINK,
    [UIMAD_HI] = INSPECT_SHRINK, [IMNMX] = INSPECT_SHRINK, [UIMNMX] = INSPECT_SHRINK,
    [VIMNMX] = INSPECT_SHRINK, [FMUL2] = INSPECT_SHRINK, [VIMNMX3] = INSPECT_SHRINK, [VIADDMNMX] = INSPECT_SHRINK,
};

/* By an atomic's own field: ADD, MIN, MAX, INC, DEC, AND, OR, XOR and EXCH. */
static const uint8_t atomic_operations[16] = {
    INSPECT_FETCH_ADD, INSPECT_FETCH_SET, INSPECT_FETCH_SET, INSPECT_FETCH_WRAP, INSPECT_FETCH_WRAP,
    INSPECT_FETCH_SET, INSPECT_FETCH_SET, INSPECT_FETCH_ADD, INSPECT_EXCHANGE,
};

/* Where the driver puts what a kernel asks of its launch, in constant bank 0. */
static const struct bank {
    uint16_t grid, clusters; /* three words each */
    uint16_t windows, windows_end; /* the generic addresses of shared memory and the stack */
    uint16_t workspace; /* %envreg1 and %envreg2 */
} banks[] = {
    {0x00c, 0x00c, 0x018, 0x028, 0x08c}, /* before sm_90 */
    {0x00c, 0x15c, 0x018, 0x028, 0x044},
    {0x370, 0x2c0, 0x2f8, 0x300, 0x254}, /* from sm_100 on */
};
/* clang-format on */

struct word {
    uint64_t halves[2];
    unsigned opcode;
    int sm;
};

static struct word fetch(const struct inspect_function *function, size_t at)
{
    uint64_t halves[2];

    memcpy(halves, function->code.data + at, sizeof halves);
    return (struct word){{le64toh(halves[0]), le64toh(halves[1])},
                         le64toh(halves[0]) % OPCODES,
                         function->generation};
}

/* No field that is read spans the two halves. */
static unsigned bits(const struct word *word, unsigned first, unsigned count)
{
    return (unsigned)(word->halves[first / 64] >> first % 64 & (((uint64_t)1 << count) - 1));
}

static const struct bank *bank_of(const struct word *word)
{
    return &banks[(word->sm >= 90) + (word->sm >= 100)];
}

static bool is_float_atomic(const struct word *word)
{
    return word->opcode == ATOM_FLOAT || word->opcode == ATOMG_FLOAT || word->opcode == RED_FLOAT;
}

static bool is_reduction(const struct word *word)
{
    return word->opcode == RED || word->opcode == RED_FLOAT;
}

static enum inspect_operation atomic_operation(const struct word *word)
{
    unsigned count = is_float_atomic(word) ? 2 : is_reduction(word) ? 3 : 4;

    if (word->opcode == ATOM_CAS || word->opcode == ATOMG_CAS || word->opcode == ATOMS_CAS)
        return INSPECT_COMPARE_SWAP;
    return atomic_operations[bits(word, ATOMIC_OPERATION, count)];
}

/* The scan */

/* A bit for each ordering of a load that has the scope of the GPU or the system. */
static unsigned strong_orderings(int sm)
{
    return sm < 80 ? 0xcc00 : 1 << 7 | 1 << 8 | 1 << 10 | 1 << 12;
}

static bool is_conditional(const struct word *word)
{
    /* A branch may also depend on a uniform predicate, or on whether the warp has diverged. */
    return bits(word, GUARD, 4) != PT ||
           (shapes[word->opcode] & TESTS && bits(word, SOURCE_PREDICATE, 4) != PT) ||
           (word->opcode == BRA &&
            (bits(word, FORM, 3) != IMMEDIATE || bits(word, SECOND, 2) >= 2));
}

static bool has_target(const struct word *word)
{
    return word->opcode == BRA || (word->opcode == CALL && bits(word, FORM, 3) == IMMEDIATE);
}

static enum inspect_action action_of(const struct word *word)
{
    enum inspect_action action = actions[word->opcode];

    /* What is not known may be a new kind of load. */
    if (!shapes[word->opcode] ||
        (action == INSPECT_LOADS && strong_orderings(word->sm) >> bits(word, ORDERING, 4) & 1))
        return INSPECT_WATCHES;
    /* A call with a condition is how ptxas leaves a long loop. */
    if (action == INSPECT_CALLS && has_target(word) && is_conditional(word))
        return INSPECT_BRANCHES;
    /* One kind of sleep ends at a barrier in shared memory. */
    if (action == INSPECT_SLEEPS && bits(word, 84, 1))
        return INSPECT_COMPUTES;
    /* Of the operations on the cache, the first three prefetch. */
    return action == INSPECT_FENCES && bits(word, ATOMIC_OPERATION, 4) < 3 ? INSPECT_COMPUTES
                                                                           : action;
}

static int32_t target_of(const struct word *word, size_t next)
{
    int64_t words = (int32_t)bits(word, SECOND, 32) >> 2;

    if (word->sm >= 90)
        words = words * 256 + bits(word, DESTINATION, 8);
    return (int32_t)((next + (size_t)words * 4) & ~(size_t)(SIZE - 1));
}

/* The offset of a constant, after the number of its bank. */
static unsigned constant_address(const struct word *word)
{
    return bits(word, BANK, 5) << 16 | bits(word, word->opcode == LDCU ? 37 : 38, 16);
}

/* A grid sync needs both halves of the workspace's address. */
static bool reads_workspace(const struct inspect_function *function)
{
    unsigned halves = 0;

    for (size_t at = 0; at < function->code.size; at += SIZE) {
        struct word word = fetch(function, at);
        unsigned form = bits(&word, FORM, 3);
        unsigned offset = constant_address(&word) - bank_of(&word)->workspace;

        if ((offset == 0 || offset == 4) && shapes[word.opcode] & (D | B) &&
            (form == LAST_CONSTANT || form == CONSTANT || word.opcode == LDCU))
            halves |= offset ? 2 : 1;
    }
    return halves == 3;
}

static void mark(struct inspect_function *function, size_t at)
{
    struct word word = fetch(function, at);
    struct inspect_mark found = {(uint32_t)at, (uint32_t)at + SIZE, INSPECT_NO_TARGET,
                                 (uint8_t)action_of(&word), .conditional = is_conditional(&word)};

    if (has_target(&word))
        found.target = target_of(&word, found.next);
    if (has_target(&word) && found.action == INSPECT_CALLS)
        found.callee = function;
    found.returns = found.action == INSPECT_CALLS;
    if (found.action == INSPECT_UPDATES) {
        enum inspect_operation operation = atomic_operation(&word);

        found.counts = operation == INSPECT_FETCH_WRAP ||
                       (operation == INSPECT_FETCH_ADD && bits(&word, SECOND, 8) != RZ);
        found.reads = !found.counts && shapes[word.opcode] & D && bits(&word, DESTINATION, 8) != RZ;
        found.counts &= !is_float_atomic(&word);
    }
    inspect_add_mark(function, found);
}

/* Operands */

struct decoder {
    const struct word *word;
    struct inspect_instruction *to;
    bool uniform; /* its operands are */
};

/* The place of a register, or -1 for the one that is always 0. */
static int register_at(const struct word *word, unsigned field, bool uniform)
{
    unsigned width = uniform && word->sm < 100 ? 6 : 8, number = bits(word, field, width);

    return number == (1u << width) - 1 ? -1 : (int)((uniform ? UR : R) + number);
}

static void add_register(const struct decoder *decoder, enum inspect_role role, unsigned field,
                         bool uniform, unsigned words)
{
    int place = register_at(decoder->word, field, uniform);

    inspect_add_operand(decoder->to, role, place < 0 ? INSPECT_NUMBER : INSPECT_PLACE,
                        place < 0 ? 0 : (uint32_t)place, words);
}

static void add_predicate(const struct decoder *decoder, enum inspect_role role, unsigned field,
                          bool uniform)
{
    unsigned number = bits(decoder->word, field, 3);

    inspect_add_operand(decoder->to, role, INSPECT_PLACE, (uniform ? UP : P) + number,
                        number != PT);
}

static void add_constant(const struct decoder *decoder, unsigned words)
{
    const struct bank *bank = bank_of(decoder->word);
    struct inspect_instruction *to = decoder->to;

    for (unsigned i = 0, at = constant_address(decoder->word); i < words; i++, at += 4) {
        inspect_add_operand(to, INSPECT_DATA,
                            at - bank->grid < 12 || at - bank->clusters < 12 ? INSPECT_GRID_SIZE
                            : at >= bank->windows && at < bank->windows_end  ? INSPECT_ON_CHIP_BASE
                                                                             : INSPECT_ARGUMENT,
                            at, 1);
        to->operands[to->operand_count - 1].word = (uint8_t)i;
    }
}

/* The registers that a load or a store moves. */
static unsigned access_width(const struct word *word)
{
    unsigned size = bits(word, ACCESS_SIZE, 3);

    if (word->opcode == LDG_256 || word->opcode == STG_256)
        return 4;
    if (word->opcode == LDGMC_FLOAT)
        return 1; /* its lowest word */
    /* An atomic's U64 is 2. Before sm_90, its 3 is F32, and S64 and F64 are 5 and 6. */
    if (actions[word->opcode] == INSPECT_UPDATES || word->opcode == ATOMS ||
        word->opcode == ATOMS_CAS || word->opcode == LDGMC)
        return (word->sm < 90 ? 0x64 : 0x0c) >> size & 1 && !is_float_atomic(word) ? 2 : 1;
    return size < 5 ? 1 : size == 5 ? 2 : 4;
}

/* Blackwell has given some opcodes new meanings, and some a form for 64 bits. */
static unsigned shape_of(const struct word *word)
{
    unsigned shape = shapes[word->opcode], form = bits(word, FORM, 3);
    bool last_form = form == LAST_IMMEDIATE || form == LAST_CONSTANT || form == LAST_UNIFORM;

    switch (word->opcode) {
    case IADD: /* or a form of HFMA2 */
        return word->sm < 100 ? DABC : bits(word, 73, 1) ? shape | PAIRS : shape;
    case VIADD: /* or HMMA */
        return word->sm < 90 ? NONE : shape;
    case FMUL2: /* or UVIMNMX, a minimum or a maximum */
        return word->sm >= 120 ? UNIFORM | DAB | TESTS : shape;
    case MOV:
    case UMOV:
        return word->sm >= 100 && (last_form || bits(word, 80, 1)) ? shape | PAIR_D | PAIR_B
                                                                   : shape;
    case SEL:
    case USEL:
        return word->sm >= 100 && (last_form || (word->opcode == USEL && form == FIRST_UNIFORM))
                   ? shape | PAIRS
                   : shape;
    case ISETP:
    case UISETP:
        return word->sm >= 100 && bits(word, 80, 1) ? shape | PAIR_A | PAIR_B : shape;
    case CS2R:
    case CS2UR:
        return bits(word, 80, 1) ? shape | PAIR_D : shape;
    case F2F_64:
    case F2I_64:
    case I2F_64:
        return bits(word, 75, 2) == 3 ? shape | PAIR_D : shape;
    case SYNCS: /* one form tests the barrier */
        return form == LAST_IMMEDIATE ? SETS : shape;
    default:
        return shape;
    }
}

static unsigned words_of(unsigned shape, unsigned pair)
{
    return (shape & pair) == pair ? 2 : 1;
}

static bool is_access(const struct word *word)
{
    unsigned opcode = word->opcode;

    return (actions[opcode] >= INSPECT_LOADS && actions[opcode] <= INSPECT_UPDATES) ||
           (opcode >= LDC && opcode <= ATOMS_CAS && opcode != SHFL) || opcode == LDCU ||
           opcode == ULDC || opcode == ULDC_INDEXED;
}

static void add_results(const struct decoder *decoder, unsigned shape)
{
    const struct word *word = decoder->word;
    bool uniform = shape & TO_UNIFORM;
    int place = shape & D ? register_at(word, DESTINATION, uniform) : -1;

    if (place >= 0)
        inspect_add_result(decoder->to, (unsigned)place,
                           is_access(word) ? access_width(word) : words_of(shape, PAIR_D));
    else if (!is_access(word))
        decoder->to->operation = INSPECT_OTHER; /* a carry alone is a comparison */
    if (word->opcode == LDG_256 && (place = register_at(word, THIRD, false)) >= 0)
        inspect_add_result(decoder->to, (unsigned)place, 4);
    for (unsigned i = 0; shape & SETS && i < words_of(shape, SETS_TWO); i++) {
        unsigned number = bits(word, i ? OTHER_RESULT_PREDICATE : RESULT_PREDICATE, 3);

        inspect_add_result(decoder->to, (uniform ? UP : P) + number, number != PT);
    }
}

/* The operand in the second field, whose kind the form gives. */
static void add_second(const struct decoder *decoder, unsigned words)
{
    const struct word *word = decoder->word;
    unsigned form = bits(word, FORM, 3);
    bool wide_immediate = words == 2 && operations[word->opcode] == INSPECT_COPY;

    if (form == IMMEDIATE || form == LAST_IMMEDIATE)
        inspect_add_operand(decoder->to, INSPECT_DATA, INSPECT_NUMBER,
                            bits(word, wide_immediate ? FIRST : SECOND, 32), words);
    else if ((form == CONSTANT || form == LAST_CONSTANT) && word->sm < 100)
        add_constant(decoder, words);
    else
        add_register(decoder, INSPECT_DATA, SECOND, decoder->uniform || form >= FIRST_UNIFORM,
                     words);
}

static void add_sources(const struct decoder *decoder, unsigned shape)
{
    unsigned form = bits(decoder->word, FORM, 3);
    bool last_form = form == LAST_IMMEDIATE || form == LAST_CONSTANT || form == LAST_UNIFORM;
    bool swapped = last_form && shape & C;

    if (shape & A)
        add_register(decoder, INSPECT_DATA, FIRST, decoder->uniform, words_of(shape, PAIR_A));
    if (shape & B && swapped)
        add_register(decoder, INSPECT_DATA, THIRD, decoder->uniform, words_of(shape, PAIR_B));
    if (shape & B || swapped)
        add_second(decoder, words_of(shape, swapped ? PAIR_C : PAIR_B));
    if (shape & C && !swapped)
        add_register(decoder, INSPECT_DATA, THIRD, decoder->uniform, words_of(shape, PAIR_C));
    if (shape & TESTS)
        add_predicate(decoder,
                      decoder->to->operation == INSPECT_SELECT ? INSPECT_GUARD : INSPECT_DATA,
                      SOURCE_PREDICATE, decoder->uniform);
}

static bool is_number(const struct inspect_operand *operand, uint32_t number)
{
    return operand->kind == INSPECT_NUMBER && operand->value == number;
}

/* ptxas copies and adds with whichever of the SM's units is free: RZ * RZ + C, and A * 1 + C. */
static void refine_operation(const struct decoder *decoder, struct inspect_operand *sources)
{
    const struct word *word = decoder->word;
    struct inspect_instruction *to = decoder->to;
    unsigned form = bits(word, FORM, 3), opcode = word->opcode;
    bool negates = bits(word, THIRD_NEGATED, 1) ||
                   (form != IMMEDIATE && form != LAST_IMMEDIATE && bits(word, SECOND_NEGATED, 1));
    bool halves = opcode == HFMA2 || (opcode == IADD && word->sm < 100);
    bool multiplies =
        (opcode == IMAD || opcode == UIMAD) && !negates && !bits(word, TAKES_CARRY, 1);

    if (halves)
        to->operation = INSPECT_OTHER;
    to->multiplies = multiplies || ((opcode == IMAD_WIDE || opcode == UIMAD_WIDE) && !negates);
    if ((multiplies || (halves && form == LAST_IMMEDIATE)) && is_number(&sources[0], 0)) {
        to->operation = INSPECT_COPY;
        to->multiplies = false;
        sources[0] = sources[2];
        to->operand_count = (uint8_t)(sources - to->operands + 1);
    } else if (multiplies && is_number(&sources[1], 1)) {
        to->operation = INSPECT_ADD;
        to->multiplies = false;
        sources[1].value = 0;
    } else if (to->operation == INSPECT_ADD && (negates || bits(word, FIRST_NEGATED, 1))) {
        to->operation = INSPECT_LINEAR;
    } else if (opcode == SHF || opcode == USHF
                   ? bits(word, SHIFTS_RIGHT, 1)
                   : (opcode == LEA || opcode == ULEA) && bits(word, UPPER_HALF, 1) &&
                         !bits(word, TAKES_CARRY, 1)) {
        to->operation = INSPECT_SHRINK;
    }
}

static void add_special_register(const struct decoder *decoder, unsigned words)
{
    unsigned number = bits(decoder->word, SPECIAL_REGISTER, 8);
    enum inspect_operand_kind kind = INSPECT_BLOCK_NUMBER; /* or its SM's, which serves alike */

    switch (number) {
    case 0x00:          /* the lane */
    case 0x21 ... 0x23: /* the thread */
    case 0x38 ... 0x3c: /* masks of lanes */
    case 0x88:          /* the rank in the cluster, and the cluster's size */
    case 0x8a:
        kind = INSPECT_FIXED;
        break;
    case 0x2f:
        kind = INSPECT_ON_CHIP_BASE;
        break;
    case 0x50 ... 0x53:
        kind = INSPECT_CHANGING;
        break;
    case RZ:
        kind = INSPECT_NUMBER;
        break;
    default:
        break;
    }
    inspect_add_operand(decoder->to, INSPECT_DATA, kind, number == RZ ? 0 : 1u << 24 | number,
                        words);
}

/* Without a uniform register, a generic load or store has room for a longer offset. */
static bool has_long_offset(const struct word *word)
{
    return (word->opcode == LD || word->opcode == ST) && !bits(word, HAS_UNIFORM, 1);
}

/* The bit that makes the first register a pair, where a uniform one stands beside it. */
static unsigned wide_address_bit(const struct word *word)
{
    if (actions[word->opcode] != INSPECT_UPDATES || is_reduction(word))
        return WIDE_ADDRESS;
    return word->sm < 100 ? 70 : 63;
}

static uint32_t offset_of(const struct word *word)
{
    bool in_units = word->opcode == LDG_256 || word->opcode == STG_256;
    unsigned count = in_units                                                     ? 17
                     : bits(word, HAS_UNIFORM, 1) && wide_address_bit(word) == 63 ? 23
                                                                                  : 24;

    if (has_long_offset(word))
        return bits(word, SECOND, 32);
    return (uint32_t)((int32_t)(bits(word, OFFSET, count) << (32 - count)) >> (32 - count)) *
           (in_units ? 32 : 1);
}

/* From sm_80 on, the uniform register beside a pair is a descriptor, and no part of the address. */
static void add_global_address(const struct decoder *decoder)
{
    const struct word *word = decoder->word;
    bool multimem = actions[word->opcode] == INSPECT_WATCHES,
         has_uniform = bits(word, HAS_UNIFORM, 1);
    bool narrow = has_uniform && !multimem && !bits(word, wide_address_bit(word), 1);

    add_register(decoder, INSPECT_ADDRESS, FIRST, false, narrow ? 1 : 2);
    if (has_uniform && (narrow || multimem || word->sm < 80))
        add_register(decoder, INSPECT_ADDRESS,
                     actions[word->opcode] == INSPECT_LOADS ? SECOND : THIRD, true, 2);
    inspect_add_operand(decoder->to, INSPECT_ADDRESS, INSPECT_NUMBER, offset_of(word), 1);
}

static void add_data(const struct decoder *decoder)
{
    const struct word *word = decoder->word;
    struct inspect_instruction *to = decoder->to;

    if (to->action == INSPECT_UPDATES || word->opcode == ATOMS || word->opcode == ATOMS_CAS)
        to->operation = (uint8_t)atomic_operation(word);
    /* ATOMS.POPC.INC counts its threads, and has no data. */
    if (word->opcode == ATOMS && to->operation == INSPECT_OTHER)
        return;
    bool swaps = to->operation == INSPECT_COMPARE_SWAP;
    add_register(decoder, INSPECT_EXPECTED, SECOND, false, swaps ? access_width(word) : 0);
    add_register(decoder, INSPECT_DATA, swaps || has_long_offset(word) ? THIRD : SECOND, false,
                 access_width(word));
}

static void add_access(const struct decoder *decoder)
{
    const struct word *word = decoder->word;
    struct inspect_instruction *to = decoder->to;
    unsigned opcode = word->opcode;
    bool local = opcode == LDL || opcode == STL, has_uniform = bits(word, HAS_UNIFORM, 1);
    bool writes = to->action == INSPECT_STORES || to->action == INSPECT_UPDATES ||
                  (opcode >= STL && opcode <= ATOMS_CAS);
    enum inspect_memory memory = to->action != INSPECT_COMPUTES ? INSPECT_IN_GENERIC
                                 : !local                       ? INSPECT_IN_SHARED
                                 : bits(word, FIRST, 8) == STACK_POINTER && !has_uniform
                                     ? INSPECT_IN_FRAME
                                     : INSPECT_IN_STACK;

    if (to->operation == INSPECT_COPY) { /* of a constant */
        if (opcode != ULDC && register_at(word, FIRST, decoder->uniform) >= 0)
            add_register(decoder, INSPECT_ADDRESS, FIRST, decoder->uniform, 1);
        add_constant(decoder, access_width(word));
        return;
    }
    if (writes)
        add_data(decoder);
    if (memory == INSPECT_IN_GENERIC) {
        add_global_address(decoder);
    } else if (memory != INSPECT_IN_FRAME) {
        add_register(decoder, INSPECT_ADDRESS, FIRST, false, 1);
        add_register(decoder, INSPECT_ADDRESS, writes ? THIRD : SECOND, true, has_uniform ? 1 : 0);
        inspect_add_operand(to, INSPECT_ADDRESS, INSPECT_NUMBER, offset_of(word), 1);
    }
    to->generic = opcode == LD || opcode == ST || opcode == ATOM || opcode == ATOM_CAS ||
                  opcode == ATOM_FLOAT;
    if (memory == INSPECT_IN_GENERIC && !to->generic)
        return;
    if (shapes[opcode] & D)
        inspect_add_load(to, memory, offset_of(word), access_width(word));
    if (writes && to->action != INSPECT_UPDATES)
        inspect_add_store(to, memory, offset_of(word), access_width(word));
}

/* P2R and R2P move the predicates of a mask, and leave the others. */
static void add_predicate_mask(const struct decoder *decoder, bool reads)
{
    unsigned mask = bits(decoder->word, SECOND, PT), first = decoder->uniform ? UP : P;
    unsigned lowest = (unsigned)__builtin_ctz(mask | 1u << PT), count = 0;

    for (unsigned i = lowest; i < PT; i++) {
        inspect_add_operand(decoder->to, INSPECT_DATA, INSPECT_PLACE, first + i,
                            reads && mask >> i & 1);
        count = mask >> i & 1 ? i + 1 - lowest : count;
    }
    inspect_add_result(decoder->to, first + lowest, reads ? 0 : count);
    decoder->to->keeps |= !reads && count != (unsigned)__builtin_popcount(mask);
}

static void add_irregular_operands(const struct decoder *decoder, unsigned shape)
{
    const struct word *word = decoder->word;
    struct inspect_instruction *to = decoder->to;
    unsigned form = bits(word, FORM, 3);

    switch (word->opcode) {
    case ISETP:
    case UISETP:
        add_predicate(decoder, INSPECT_DATA, 68, decoder->uniform);
        break;
    case PLOP3:
    case UPLOP3:
        add_predicate(decoder, INSPECT_DATA, 68, decoder->uniform || bits(word, 67, 1));
        __attribute__((fallthrough));
    case IADD3:
    case UIADD3:
        add_predicate(decoder, INSPECT_DATA, 77, decoder->uniform);
        break;
    case P2R:
    case UP2UR:
    case R2P:
    case UR2UP:
        add_predicate_mask(decoder, shape & D);
        break;
    case CS2R:
    case CS2UR:
    case S2R:
    case S2UR:
        add_special_register(decoder, words_of(shape, PAIR_D));
        break;
    case BRA:
        if (form != IMMEDIATE)
            add_predicate(decoder, INSPECT_DATA, FIRST, true);
        break;
    case BRXU:
        add_register(decoder, INSPECT_DATA, FIRST, true, 1);
        break;
    case BAR:
        if (bits(word, 77, 2) == 2) {
            add_predicate(decoder, INSPECT_DATA, SOURCE_PREDICATE, false);
            inspect_add_result(to, BLOCK_VOTE, 1);
        }
        break;
    case B2R:
        inspect_add_operand(to, INSPECT_DATA, INSPECT_PLACE, BLOCK_VOTE, 1);
        break;
    case SYNCS:
        inspect_add_operand(to, INSPECT_DATA, INSPECT_CHANGING, 0, 1);
        break;
    case SHFL:
        add_register(decoder, INSPECT_DATA, SECOND, false, form <= LAST_IMMEDIATE);
        add_register(decoder, INSPECT_DATA, THIRD, false, form == REGISTERS || form == IMMEDIATE);
        break;
    default:
        break;
    }
}

static void decode(const struct inspect_function *function, size_t at,
                   const struct inspect_instruction *previous __attribute__((unused)),
                   struct inspect_instruction *to)
{
    struct word word = fetch(function, at);
    unsigned shape = shape_of(&word);
    struct decoder decoder = {&word, to, (shape & UNIFORM) == UNIFORM};

    to->size = SIZE;
    to->action = (uint8_t)action_of(&word);
    to->operation = operations[word.opcode];
    to->opcode = word.opcode << 16 | bits(&word, FIRST_NEGATED, 9);
    add_predicate(&decoder, INSPECT_GUARD, GUARD, decoder.uniform);
    if ((to->keeps = to->operand_count))
        to->guard = (uint16_t)(2 * to->operands[0].value + bits(&word, GUARD + 3, 1));
    add_results(&decoder, shape ? shape : D | SETS);
    if (!shape || to->action == INSPECT_CALLS) {
        to->operation = INSPECT_UNKNOWN;
        to->keeps = true;
        inspect_add_result(to, FIRST_ARGUMENT, shape ? 4 : 0);
    } else if (is_access(&word)) {
        add_access(&decoder);
    } else {
        struct inspect_operand *sources = to->operands + to->operand_count;

        add_sources(&decoder, shape);
        add_irregular_operands(&decoder, shape);
        refine_operation(&decoder, sources);
    }
}

bool inspect_knows_sass(int sm)
{
    return sm >= 70 && sm < 130;
}

bool inspect_sass_is_plain(struct inspect_bytes text, int sm)
{
    /* For each action, the orderings at which it matters. The loop has no branch to mispredict. */
    const uint16_t orderings[INSPECT_TRAPS + 1] = {[INSPECT_LOADS] = (uint16_t)strong_orderings(sm),
                                                   [INSPECT_WATCHES... INSPECT_FENCES] =
                                                       UINT16_MAX};
    unsigned found = 0;

    for (size_t at = 0; at + SIZE <= text.size; at += SIZE) {
        struct word word = fetch(&(struct inspect_function){.code = text}, at);

        found |= orderings[actions[word.opcode]] >> bits(&word, ORDERING, 4) | !shapes[word.opcode];
    }
    return !(found & 1);
}

void inspect_scan_sass(struct inspect_function *function, struct inspect_bytes text, int sm)
{
    const unsigned syncs = INSPECT_SIGN_TRAP | INSPECT_SIGN_WATCH | INSPECT_SIGN_COUNT;
    size_t size = text.size - text.size % SIZE;

    function->code = inspect_first(text, size);
    function->generation = sm;
    function->shortest = SIZE;
    function->decode = decode;
    for (size_t at = 0; at < size; at += SIZE) {
        uint16_t start;

        memcpy(&start, text.data + at, sizeof start);
        if (actions[le16toh(start) % OPCODES] | !shapes[le16toh(start) % OPCODES])
            mark(function, at);
    }
    if ((function->signs & syncs) == syncs && reads_workspace(function))
        function->signs |= INSPECT_SIGN_WORKSPACE;
}
