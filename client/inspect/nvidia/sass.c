#include "client/inspect/nvidia/sass.h"

#include <endian.h>

#include "client/inspect/waits/calls.h"

#define RZ 255
#define PT 7
#define STACK_PLACES 128
#define COPY_REACH 24 /* instructions that are searched for the source of a value */

/* Where the fields of an instruction start. */
enum field {
    FORM = 9,
    GUARD = 12,
    DESTINATION = 16,
    FIRST = 24,
    SECOND = 32,
    OFFSET = 40,
    THIRD = 64,
    SPECIAL_REGISTER = 72,
    ACCESS_SIZE = 73,
    ORDERING = 77,
    RESULT_PREDICATE = 81,
    OTHER_RESULT_PREDICATE = 84,
    SOURCE_PREDICATE = 87,
    ATOMIC_OPERATION = 87,
    WIDE_ADDRESS = 90,
    HAS_UNIFORM = 91,
};

/* What stands in the second operand's field. */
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
    MOV = 0x002, P2R, R2P, CS2R, VOTE, SEL, FSEL, FMNMX, FSET, FSETP, ISETP,
    IADD3 = 0x010, LEA, LOP3, IABS, PRMT = 0x016, IMNMX, SHF = 0x019, SGXT, BMSK, PLOP3,
    FMUL = 0x020, FADD, FFMA = 0x023, IMAD, IMAD_WIDE, IDP, IMAD_HI, DMUL, DADD, DSETP, DFMA,
    HADD2 = 0x030, HFMA2, HMUL2, HSET2, HSETP2, IADD, VIADD, F2FP = 0x03e,
    I2FP = 0x045, VIADDMNMX, VIMNMX = 0x048,
    UMOV = 0x082, VOTEU = 0x086, USEL, UISETP = 0x08c, UIADD3 = 0x090, ULEA, ULOP3,
    UPRMT = 0x096, UIADD3_64, USHF = 0x099, USGXT, UPLOP3 = 0x09c, UIMAD = 0x0a4, UIMAD_WIDE,
    ULDC = 0x0b9, UFLO = 0x0bd, UBREV, UPOPC, R2UR = 0x0ca, CS2UR,
    FLO = 0x100, BREV, F2F = 0x104, F2I, I2F, FRND, MUFU, POPC,
    F2F_64 = 0x110, F2I_64, I2F_64, FRND_64, S2R = 0x119, B2R = 0x11c, BAR,
    CALL = 0x144, BRA = 0x147, BRX = 0x149, JMP, JMX = 0x14c, EXIT, RET = 0x150, BPT = 0x15c,
    LD = 0x180, LDG, LDC, LDL, LDS, ST, STG, STL, STS, SHFL, ATOM, ATOM_CAS, ATOMS, ATOMS_CAS, RED,
    CCTL, MATCH = 0x1a1, ATOM_FLOAT, ATOMG_FLOAT, RED_FLOAT = 0x1a6, ATOMG = 0x1a8, ATOMG_CAS,
    LDCU = 0x1ac, OLD_R2UR = 0x1c2, S2UR, REDUX,
    OPCODES = 0x200,
};

/* The operands that an opcode has. One that is not in the table has none that matter here. */
enum shape {
    D = 1 << 0, A = 1 << 1, B = 1 << 2, C = 1 << 3,
    SETS = 1 << 4, SETS_TWO = SETS | 1 << 5, TESTS = 1 << 6,  /* predicates */
    PAIR_D = D | 1 << 7, PAIR_A = A | 1 << 8, PAIR_B = B | 1 << 9, PAIR_C = C | 1 << 10,
    TO_UNIFORM = 1 << 11, UNIFORM = TO_UNIFORM | 1 << 12,
    DAB = D | A | B, DABC = DAB | C, PAIRS = PAIR_D | PAIR_A | PAIR_B,
};

static const uint16_t shapes[OPCODES] = {
    [MOV] = D | B, [P2R] = DAB, [R2P] = A | B, [CS2R] = D, [VOTE] = D | SETS | TESTS,
    [SEL] = DAB | TESTS, [FSEL] = DAB | TESTS, [FMNMX] = DAB | TESTS, [FSET] = DAB | TESTS,
    [FSETP] = A | B | SETS_TWO | TESTS, [ISETP] = A | B | SETS_TWO | TESTS,
    [IADD3] = DABC | SETS_TWO | TESTS, [LEA] = DABC | SETS | TESTS, [LOP3] = DABC | SETS | TESTS,
    [IABS] = D | B, [PRMT] = DABC, [IMNMX] = DAB | TESTS, [SHF] = DABC, [SGXT] = DAB, [BMSK] = DAB,
    [PLOP3] = SETS_TWO | TESTS, [FMUL] = DAB, [FADD] = DAB, [FFMA] = DABC, [IMAD] = DABC | TESTS,
    [IMAD_WIDE] = DAB | PAIR_D | PAIR_C | SETS | TESTS, [IDP] = DABC,
    [IMAD_HI] = DAB | PAIR_C | SETS | TESTS, [DMUL] = PAIRS, [DADD] = PAIR_D | PAIR_A | PAIR_C,
    [DSETP] = PAIR_A | PAIR_B | SETS_TWO | TESTS, [DFMA] = PAIRS | PAIR_C,
    [HADD2] = DAB, [HFMA2] = DABC, [HMUL2] = DAB, [HSET2] = DAB | TESTS,
    [HSETP2] = A | B | SETS_TWO | TESTS, [IADD] = DAB | SETS | TESTS, [VIADD] = DAB, [F2FP] = DAB,
    [I2FP] = D | B, [VIADDMNMX] = DABC | TESTS, [VIMNMX] = DAB | TESTS,
    [UMOV] = UNIFORM | D | B, [VOTEU] = TO_UNIFORM | D | SETS | TESTS,
    [USEL] = UNIFORM | DAB | TESTS, [UISETP] = UNIFORM | A | B | SETS_TWO | TESTS,
    [UIADD3] = UNIFORM | DABC | SETS_TWO | TESTS, [ULEA] = UNIFORM | DABC | SETS | TESTS,
    [ULOP3] = UNIFORM | DABC | SETS | TESTS, [UPRMT] = UNIFORM | DABC,
    [UIADD3_64] = UNIFORM | PAIRS | PAIR_C | SETS_TWO | TESTS, [USHF] = UNIFORM | DABC,
    [USGXT] = UNIFORM | DAB, [UPLOP3] = UNIFORM | SETS_TWO | TESTS,
    [UIMAD] = UNIFORM | DABC | TESTS, [UIMAD_WIDE] = UNIFORM | DAB | PAIR_D | PAIR_C | SETS | TESTS,
    [ULDC] = UNIFORM | D, [UFLO] = UNIFORM | D | B, [UBREV] = UNIFORM | D | B,
    [UPOPC] = UNIFORM | D | B, [R2UR] = TO_UNIFORM | D | A, [CS2UR] = UNIFORM | D,
    [FLO] = D | B | SETS, [BREV] = D | B, [F2F] = D | B, [F2I] = D | B, [I2F] = D | B,
    [FRND] = D | B, [MUFU] = D | B, [POPC] = D | B, [F2F_64] = D | B, [F2I_64] = D | B,
    [I2F_64] = D | B, [FRND_64] = PAIR_D | PAIR_B, [S2R] = D, [B2R] = D | SETS,
    [CALL] = TESTS, [BRA] = TESTS, [EXIT] = TESTS, [RET] = TESTS,
    [LD] = D, [LDG] = D, [LDC] = D | A, [LDL] = D | A, [LDS] = D | A, [SHFL] = D | A | SETS,
    [ATOM] = D, [ATOM_CAS] = D, [ATOMS] = D | A, [ATOMS_CAS] = D | A, [MATCH] = D | A | SETS,
    [ATOM_FLOAT] = D, [ATOMG_FLOAT] = D, [ATOMG] = D, [ATOMG_CAS] = D, [LDCU] = UNIFORM | D | A,
    [OLD_R2UR] = TO_UNIFORM | D | A, [S2UR] = UNIFORM | D, [REDUX] = TO_UNIFORM | D | A,
};

static const uint8_t actions[OPCODES] = {
    [LD] = INSPECT_LOADS, [LDG] = INSPECT_LOADS, [ST] = INSPECT_STORES, [STG] = INSPECT_STORES,
    [ATOM] = INSPECT_UPDATES, [ATOM_CAS] = INSPECT_UPDATES, [ATOM_FLOAT] = INSPECT_UPDATES,
    [ATOMG] = INSPECT_UPDATES, [ATOMG_CAS] = INSPECT_UPDATES, [ATOMG_FLOAT] = INSPECT_UPDATES,
    [RED] = INSPECT_UPDATES, [RED_FLOAT] = INSPECT_UPDATES,
    [BRA] = INSPECT_BRANCHES, [CALL] = INSPECT_BRANCHES,
    [BRX] = INSPECT_LEAVES, [JMP] = INSPECT_LEAVES, [JMX] = INSPECT_LEAVES, [EXIT] = INSPECT_LEAVES,
    [RET] = INSPECT_LEAVES, [BPT] = INSPECT_LEAVES,
};
/* clang-format on */

struct instruction {
    uint64_t halves[2];
    unsigned opcode;
    int sm;
};

static struct instruction fetch(const struct inspect_code *code, size_t at)
{
    uint64_t halves[2];

    memcpy(halves, code->bytes.data + at, sizeof halves);
    return (struct instruction){
        {le64toh(halves[0]), le64toh(halves[1])}, le64toh(halves[0]) % OPCODES, code->generation};
}

/* No field that is read spans the two halves. */
static unsigned bits(const struct instruction *word, unsigned first, unsigned count)
{
    return (unsigned)(word->halves[first / 64] >> first % 64 & (((uint64_t)1 << count) - 1));
}

static void add_registers(struct inspect_places *set, const struct instruction *word,
                          unsigned field, bool uniform, unsigned count)
{
    unsigned width = uniform && word->sm < 100 ? 6 : 8, number = bits(word, field, width);

    if (number != (1u << width) - 1)
        inspect_add_places(set, (uniform ? INSPECT_SASS_UR : INSPECT_SASS_R) + number, count);
}

static void add_predicate(struct inspect_places *set, const struct instruction *word,
                          unsigned field, bool uniform)
{
    if (bits(word, field, 3) != PT)
        inspect_add_places(set, (uniform ? INSPECT_SASS_UP : INSPECT_SASS_P) + bits(word, field, 3),
                           1);
}

/* The registers that a load or a store moves. */
static unsigned access_width(const struct instruction *word)
{
    unsigned size = bits(word, ACCESS_SIZE, 3);

    return size < 5 ? 1 : size == 5 ? 2 : 4;
}

static bool has_wide_result(const struct instruction *word)
{
    switch (word->opcode) {
    case CS2R:
    case CS2UR:
        return bits(word, 80, 1);
    case MOV:
    case UMOV:
        return word->sm >= 100 && bits(word, 80, 1);
    case IADD:
        return word->sm >= 100 && bits(word, 73, 1);
    case F2F_64:
    case F2I_64:
    case I2F_64:
        return bits(word, 75, 2) == 3;
    case ATOM:
    case ATOMG:
    case ATOM_CAS:
    case ATOMG_CAS:
        /* U64 is 2. Before sm_90, 3 is F32, and S64 and F64 are 5 and 6. */
        return (word->sm < 90 ? 0x64 : 0x0c) >> bits(word, ACCESS_SIZE, 3) & 1;
    default:
        return false;
    }
}

static unsigned result_width(const struct instruction *word, unsigned shape)
{
    if ((word->opcode >= LD && word->opcode <= LDS) || word->opcode == ULDC || word->opcode == LDCU)
        return access_width(word);
    return (shape & PAIR_D) == PAIR_D || has_wide_result(word) ? 2 : 1;
}

static unsigned shape_of(const struct instruction *word)
{
    /* Before Blackwell, this opcode is a form of HFMA2. */
    if (word->opcode == IADD && word->sm < 100)
        return DABC;
    return shapes[word->opcode];
}

static void add_regular_operands(const struct instruction *word, struct inspect_operands *operands)
{
    unsigned shape = shape_of(word), form = bits(word, FORM, 3);
    bool uniform = (shape & UNIFORM) == UNIFORM, to_uniform = shape & TO_UNIFORM;
    bool moves_pair = (word->opcode == MOV || word->opcode == UMOV) && has_wide_result(word);
    unsigned second = (shape & PAIR_B) == PAIR_B || moves_pair ? 2 : 1;

    add_predicate(&operands->guard, word, GUARD, uniform);
    operands->keeps = bits(word, GUARD, 3) != PT;
    if (shape & D)
        add_registers(&operands->writes, word, DESTINATION, to_uniform, result_width(word, shape));
    if (shape & SETS)
        add_predicate(&operands->writes, word, RESULT_PREDICATE, to_uniform);
    if ((shape & SETS_TWO) == SETS_TWO)
        add_predicate(&operands->writes, word, OTHER_RESULT_PREDICATE, to_uniform);
    if (shape & A)
        add_registers(&operands->reads, word, FIRST, uniform, (shape & PAIR_A) == PAIR_A ? 2 : 1);
    if ((shape & B && form == REGISTERS) || (shape & (B | C) && form >= FIRST_UNIFORM))
        add_registers(&operands->reads, word, SECOND, uniform || form != REGISTERS, second);
    if (shape & C && (shape & B || form == REGISTERS))
        add_registers(&operands->reads, word, THIRD, uniform, (shape & PAIR_C) == PAIR_C ? 2 : 1);
    if (shape & TESTS)
        add_predicate(&operands->reads, word, SOURCE_PREDICATE, uniform);
}

static void add_address(const struct instruction *word, struct inspect_operands *operands)
{
    bool loads = actions[word->opcode] == INSPECT_LOADS, uniform = bits(word, HAS_UNIFORM, 1);
    bool narrow = loads && uniform && !bits(word, WIDE_ADDRESS, 1);

    add_registers(&operands->address, word, FIRST, false, narrow ? 1 : 2);
    if (uniform)
        add_registers(&operands->address, word, loads ? SECOND : THIRD, true, 2);
    for (size_t i = 0; i < INSPECT_PLACES / 64; i++)
        operands->reads.bits[i] |= operands->address.bits[i];
}

static void add_stack_words(struct inspect_places *set, const struct instruction *word)
{
    inspect_add_places(set, INSPECT_SASS_STACK + bits(word, OFFSET, 24) / 4 % STACK_PLACES,
                       access_width(word));
}

/* Clocks do. So, for our purpose, does what makes a generic address one of shared memory. */
static bool special_register_varies(const struct instruction *word)
{
    enum {
        SHARED_WINDOW = 0x2f,
        FIRST_CLOCK = 0x50,
        LAST_CLOCK = 0x53
    };
    unsigned number = bits(word, SPECIAL_REGISTER, 8);

    return number == SHARED_WINDOW || (number >= FIRST_CLOCK && number <= LAST_CLOCK);
}

static void add_special_operands(const struct instruction *word, struct inspect_operands *operands)
{
    struct inspect_places *reads = &operands->reads, *writes = &operands->writes;
    bool uniform = (shapes[word->opcode] & UNIFORM) == UNIFORM;
    unsigned form = bits(word, FORM, 3);

    switch (word->opcode) {
    case ISETP:
    case UISETP:
        add_predicate(reads, word, 68, uniform);
        break;
    case PLOP3:
    case UPLOP3:
        add_predicate(reads, word, 68, uniform || bits(word, 67, 1));
        __attribute__((fallthrough));
    case IADD3:
    case UIADD3:
        add_predicate(reads, word, 77, uniform);
        break;
    case P2R:
    case R2P:
        for (unsigned i = 0; i < PT; i++)
            inspect_add_places(word->opcode == P2R ? reads : writes, INSPECT_SASS_P + i,
                               bits(word, SECOND + i, 1));
        break;
    case CS2R:
    case CS2UR:
    case S2R:
    case S2UR:
        operands->varies = special_register_varies(word);
        break;
    case BRA:
        if (form != IMMEDIATE)
            add_predicate(reads, word, FIRST, true);
        break;
    case BAR:
        if (bits(word, 77, 2) == 2) {
            add_predicate(reads, word, SOURCE_PREDICATE, false);
            inspect_add_places(writes, INSPECT_SASS_BARRIER, 1);
        }
        break;
    case B2R:
        inspect_add_places(reads, INSPECT_SASS_BARRIER, 1);
        break;
    case ATOMS:
    case ATOMS_CAS:
        operands->varies = true;
        break;
    case SHFL:
        add_registers(reads, word, SECOND, false, form <= LAST_IMMEDIATE);
        add_registers(reads, word, THIRD, false, form == REGISTERS || form == IMMEDIATE);
        break;
    case LDS:
        add_registers(reads, word, SECOND, true, bits(word, HAS_UNIFORM, 1));
        inspect_add_places(reads, INSPECT_SASS_SHARED, 1);
        break;
    case LDL:
        add_registers(reads, word, SECOND, true, bits(word, HAS_UNIFORM, 1));
        add_stack_words(reads, word);
        break;
    case STS:
        operands->keeps = true;
        inspect_add_places(writes, INSPECT_SASS_SHARED, 1);
        add_registers(reads, word, SECOND, false, access_width(word));
        break;
    case STL:
        add_stack_words(writes, word);
        add_registers(reads, word, SECOND, false, access_width(word));
        break;
    default:
        break;
    }
}

static void decode_operands(const struct inspect_code *code, size_t at,
                            struct inspect_operands *operands)
{
    struct instruction word = fetch(code, at);

    add_regular_operands(&word, operands);
    add_special_operands(&word, operands);
    if (actions[word.opcode] >= INSPECT_LOADS && actions[word.opcode] <= INSPECT_UPDATES)
        add_address(&word, operands);
}

/* At the scope of the GPU or the system. */
static bool is_strong(const struct instruction *word)
{
    unsigned ordering = bits(word, ORDERING, 4);

    if (word->sm < 80)
        return ordering % 4 >= 2 && ordering / 4 >= 2;
    return ordering == 7 || ordering == 8 || ordering == 10 || ordering == 12;
}

/* Atomics that add 0 and the like only read. One that leaves 0 takes a signal. */
static bool fetch_waits(const struct instruction *word)
{
    enum {
        ADD = 0,
        MAX = 2,
        OR = 6,
        XOR = 7,
        EXCHANGE = 8
    };
    unsigned operation = bits(word, ATOMIC_OPERATION, 4);

    return bits(word, SECOND, 8) == RZ &&
           (operation == ADD || operation == MAX || operation == OR || operation == XOR ||
            operation == EXCHANGE);
}

/* What a copy takes: a form, and the register or constant. 0 for any other instruction. */
static uint64_t copied_value(const struct instruction *word)
{
    uint64_t form = bits(word, FORM, 3), value = bits(word, SECOND, 32);

    if (word->opcode == MOV)
        return form << 32 | value;
    if (word->opcode == LDC && form == CONSTANT && bits(word, FIRST, 8) == RZ)
        return form << 32 | value;
    /* RZ * RZ + C is a copy too, on another of the SM's units. */
    if ((word->opcode != IMAD && word->opcode != HFMA2 && word->opcode != IADD) ||
        bits(word, FIRST, 8) != RZ || (word->opcode == IADD && word->sm >= 100))
        return 0;
    if (form == REGISTERS)
        return bits(word, 75, 1) ? 0 : form << 32 | bits(word, THIRD, 8);
    form = form == LAST_IMMEDIATE  ? IMMEDIATE
           : form == LAST_CONSTANT ? CONSTANT
           : form == LAST_UNIFORM  ? FIRST_UNIFORM
                                   : 0;
    return form ? form << 32 | value : 0;
}

/* Follows the copies that lead to a register. Equal results are equal values. */
static uint64_t source_of(const struct inspect_code *code, size_t at, unsigned number)
{
    for (size_t seen = 0; at && seen < COPY_REACH && number != RZ; seen++) {
        struct instruction word = fetch(code, at -= INSPECT_SASS_SIZE);
        unsigned shape = shape_of(&word), first = bits(&word, DESTINATION, 8);

        if (!(shape & D) || shape & TO_UNIFORM || number < first ||
            number >= first + result_width(&word, shape))
            continue;
        if (word.opcode == CS2R && bits(&word, SPECIAL_REGISTER, 8) == RZ)
            return (uint64_t)IMMEDIATE << 32;
        uint64_t value = number == first ? copied_value(&word) : 0;
        if (value >> 32 != REGISTERS)
            return value ? value : (uint64_t)1 << 63 | at << 8 | number;
        number = value & RZ;
    }
    return number == RZ ? (uint64_t)IMMEDIATE << 32 : number;
}

/*
 * A compare-and-swap of a value for itself only reads, and one of a constant other than 0 takes a
 * signal. Any other takes a lock, or computes.
 */
static bool swap_waits(const struct inspect_code *code, size_t at, const struct instruction *word)
{
    uint64_t expected = source_of(code, at, bits(word, SECOND, 8));
    uint64_t desired = source_of(code, at, bits(word, THIRD, 8));

    return expected == desired ||
           (expected >> 32 == IMMEDIATE && desired >> 32 == IMMEDIATE && (uint32_t)expected);
}

static bool watches(const struct inspect_code *code, size_t at, const struct instruction *word)
{
    switch (word->opcode) {
    case LD:
    case LDG:
        return is_strong(word);
    case ATOM:
    case ATOMG:
    case ATOM_FLOAT:
    case ATOMG_FLOAT:
        return fetch_waits(word);
    case ATOM_CAS:
    case ATOMG_CAS:
        return swap_waits(code, at, word);
    default:
        return false;
    }
}

static size_t branch_target(const struct instruction *word, size_t next)
{
    int64_t words = (int32_t)bits(word, SECOND, 32) >> 2;

    if (word->sm >= 90)
        words = words * 256 + bits(word, DESTINATION, 8);
    return (next + (size_t)words * 4) & ~(size_t)(INSPECT_SASS_SIZE - 1);
}

static struct inspect_step decode_step(const struct inspect_code *code, size_t at)
{
    struct instruction word = fetch(code, at);
    struct inspect_step step = {.action = actions[word.opcode],
                                .conditional = bits(&word, GUARD, 4) != PT,
                                .next = at + INSPECT_SASS_SIZE};

    if (step.action == INSPECT_COMPUTES)
        return step;
    if (shapes[word.opcode] & TESTS)
        step.conditional |= bits(&word, SOURCE_PREDICATE, 4) != PT;
    /* These depend on a uniform predicate, or on whether the warp has diverged. */
    if (word.opcode == BRA)
        step.conditional |= bits(&word, FORM, 3) != IMMEDIATE || bits(&word, SECOND, 2) >= 2;
    /* A call comes back. But with a condition, it is how ptxas leaves a long loop. */
    if (word.opcode == CALL && (!step.conditional || bits(&word, FORM, 3) != IMMEDIATE))
        step.action = INSPECT_COMPUTES;
    if (step.action == INSPECT_BRANCHES)
        step.target = branch_target(&word, step.next);
    else if (watches(code, at, &word))
        step.action = INSPECT_WATCHES;
    return step;
}

bool inspect_knows_sass(int number)
{
    return number >= 70 && number < 130;
}

struct inspect_code inspect_sass_code(struct inspect_bytes text, int number)
{
    return (struct inspect_code){inspect_first(text, text.size - text.size % INSPECT_SASS_SIZE),
                                 number, decode_step, decode_operands};
}

/* Where an instruction reads constant bank 0, or else 0. */
static unsigned constant_offset(const struct instruction *word)
{
    unsigned form = bits(word, FORM, 3);

    if (word->opcode == LDCU)
        return bits(word, 37, 22);
    return form == LAST_CONSTANT || form == CONSTANT ? bits(word, 38, 21) : 0;
}

/* The driver puts the address of a cooperative launch's workspace in %envreg1 and %envreg2. */
static unsigned workspace_signs(const struct inspect_code *code)
{
    unsigned high = code->generation < 90 ? 0x8c : code->generation < 100 ? 0x44 : 0x254;
    unsigned signs = 0;

    for (size_t at = 0; at < code->bytes.size; at += INSPECT_SASS_SIZE) {
        struct instruction word = fetch(code, at);
        unsigned offset = shapes[word.opcode] ? constant_offset(&word) : 0;

        if (offset == high)
            signs |= INSPECT_SIGN_WORKSPACE_HIGH;
        if (offset == high + 4)
            signs |= INSPECT_SIGN_WORKSPACE_LOW;
    }
    return signs;
}

/* From the end, so that a load is known to lie in a loop when it is met. */
unsigned inspect_sass_signs(const struct inspect_code *code)
{
    size_t loops_from = SIZE_MAX;
    unsigned signs = 0;

    for (size_t at = code->bytes.size; at;) {
        struct instruction word = fetch(code, at -= INSPECT_SASS_SIZE);
        enum inspect_action action = actions[word.opcode];

        if (action == INSPECT_COMPUTES && word.opcode != CCTL)
            continue;
        if (word.opcode == BRA) {
            size_t target = branch_target(&word, at + INSPECT_SASS_SIZE);
            loops_from = target < loops_from ? target : loops_from;
        }
        if (word.opcode == BPT)
            signs |= INSPECT_SIGN_TRAP;
        if (action == INSPECT_UPDATES)
            signs |= INSPECT_SIGN_ARRIVAL;
        if (at < loops_from || signs & INSPECT_SIGN_POLL)
            continue;
        if (word.opcode == CCTL ? inspect_is_polled_past(code, at)
                                : watches(code, at, &word) && inspect_is_polled(code, at))
            signs |= INSPECT_SIGN_POLL;
    }
    return signs & INSPECT_SIGN_TRAP ? signs | workspace_signs(code) : signs;
}
