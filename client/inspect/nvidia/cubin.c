/* Cubins, of ELF ABI 7 and 8. NVIDIA publishes none of this layout, so unknown ids are skipped. */
#include "client/inspect/formats.h"

#include <stdlib.h>

#include "client/inspect/input/elf_file.h"
#include "client/inspect/waits/code.h"

#define SECTION_INFO 0x70000000
#define SECTION_CALLS 0x70000001
#define SECTION_COMPAT 0x70000086
#define FORMAT_BYTE 2
#define FORMAT_SIZED 4
#define COMPAT_ARCH_SPECIFIC 0x09
#define ANNOTATION_SPILL 1
#define DYNAMIC_SMEM_ALIGNMENT 16
#define DEEPEST_CALL 64

/* Machine code from sm_90 on. */
#define INSTRUCTION_SIZE 16
#define OPCODE_MASK 0xfff
#define OPCODE_UCGABAR_ARV 0x9c7
#define OPCODE_USETMAXREG 0x9c8

enum attribute_id {
    MAX_THREADS = 0x05,
    REQUIRED_THREADS = 0x10,
    OWN_FRAME = 0x11,
    STACK_WITH_CALLEES = 0x12,
    REGISTERS = 0x2f,
    CLUSTER_SHAPE = 0x3d,
    EXPLICIT_CLUSTER = 0x3e,
    MAX_CLUSTER = 0x3f,
    VIRTUAL_RESOURCES = 0x4a,
    BARRIERS = 0x4c,
    TENSOR_MEMORY_1_CTA = 0x51,
    TENSOR_MEMORY_2_CTAS = 0x52,
    ANNOTATIONS = 0x55,
};

struct attribute {
    unsigned id, value;
    struct inspect_bytes payload;
};

/* The sections that belong to a text section, and what the module says of a symbol. */
struct companions {
    const GElf_Shdr *info, *shared;
};

struct usage {
    uint32_t registers, stack;
    bool launches_kernels;
};

struct cubin {
    struct inspect_elf elf;
    struct inspect_symbols symbols;
    struct proto_sm sm;
    struct companions *companions; /* by section */
    struct usage *usage;           /* by symbol */
    size_t *texts;                 /* the section of each kernel that the reader keeps */
    bool callee_uses_clusters;     /* any kernel may reach that function through a pointer */
};

/* Takes one record off the front. False at the end. */
static bool next_attribute(const struct cubin *cubin, struct inspect_bytes *rest,
                           struct attribute *attribute)
{
    uint64_t format = inspect_integer(*rest, 0, 1);

    if (rest->size == 0)
        return false;
    attribute->id = inspect_integer(*rest, 1, 1);
    attribute->value = inspect_integer(*rest, 2, format == FORMAT_BYTE ? 1 : 2);
    size_t size = format == FORMAT_SIZED ? attribute->value : 0;
    if (format < 1 || format > FORMAT_SIZED || !inspect_slice(*rest, 4, size, &attribute->payload))
        INSPECT_FAIL(cubin->elf.reader, "corrupt: bad attribute record in a cubin");
    *rest = inspect_after(*rest, 4 + size);
    return !inspect_failed(cubin->elf.reader);
}

static void read_module_attributes(struct cubin *cubin, const GElf_Shdr *section)
{
    struct inspect_bytes rest = inspect_section_bytes(&cubin->elf, section);

    for (struct attribute attribute; next_attribute(cubin, &rest, &attribute);) {
        uint64_t symbol = inspect_integer(attribute.payload, 0, 4);
        uint32_t value = inspect_integer(attribute.payload, 4, 4);
        if (section->sh_type == SECTION_COMPAT) {
            if (attribute.id == COMPAT_ARCH_SPECIFIC && attribute.value == 1)
                cubin->sm.suffix = 'a';
        } else if (symbol < cubin->symbols.count && attribute.id == REGISTERS) {
            cubin->usage[symbol].registers = value;
        } else if (symbol < cubin->symbols.count &&
                   (attribute.id == STACK_WITH_CALLEES || attribute.id == OWN_FRAME) &&
                   value > cubin->usage[symbol].stack) {
            /* Before the device link there is only the frame. */
            cubin->usage[symbol].stack = value;
        }
    }
}

static void index_section(struct cubin *cubin, const GElf_Shdr *section)
{
    uint32_t type = section->sh_type;
    /* By its name alone: its type varies, and in cuBLASLt's assembled kernels it is PROGBITS. */
    bool shared =
        INSPECT_STARTS(inspect_after(cubin->elf.section_names, section->sh_name), ".nv.shared.");

    if (type == SECTION_COMPAT || (type == SECTION_INFO && section->sh_info == 0))
        read_module_attributes(cubin, section);
    else if ((type == SECTION_INFO || shared) && section->sh_info >= cubin->elf.section_count)
        INSPECT_FAIL(cubin->elf.reader, "corrupt: a cubin's section belongs to no code");
    else if (shared)
        cubin->companions[section->sh_info].shared = section;
    else if (type == SECTION_INFO)
        cubin->companions[section->sh_info].info = section;
}

/* The product of three dimensions, held above the range of a figure if it would overflow. */
static int64_t volume(struct inspect_bytes payload)
{
    uint64_t product = 1;

    for (size_t at = 0; at < 12 && product <= INT32_MAX; at += 4)
        product *= inspect_integer(payload, at, 4);
    return (int64_t)product;
}

/* One annotation marks each instruction that spills or refills. The others vary in length. */
static int64_t count_spills(struct inspect_bytes payload)
{
    int64_t count = 0;

    for (size_t at = 0; inspect_integer(payload, at, 4) == ANNOTATION_SPILL; at += 8)
        count++;
    return count;
}

static void apply_attribute(const struct attribute *attribute, struct inspect_kernel *kernel)
{
    struct inspect_figures *figures = &kernel->figures;

    switch (attribute->id) {
    case MAX_THREADS:
        figures->max_threads = volume(attribute->payload);
        break;
    case REQUIRED_THREADS:
        figures->required_threads = volume(attribute->payload);
        break;
    case CLUSTER_SHAPE:
        figures->cluster = volume(attribute->payload);
        kernel->clustered = true;
        break;
    case EXPLICIT_CLUSTER:
        kernel->needs_cluster = kernel->clustered = true;
        break;
    case MAX_CLUSTER:
        figures->max_cluster = (int64_t)inspect_integer(attribute->payload, 0, 4);
        break;
    case BARRIERS:
        figures->barriers = most_of(figures->barriers, attribute->value);
        break;
    case VIRTUAL_RESOURCES:
        kernel->tensor_memory = kernel->tensor_memory || attribute->value > 0;
        break;
    case TENSOR_MEMORY_1_CTA:
        kernel->tensor_memory = true;
        break;
    case TENSOR_MEMORY_2_CTAS:
        kernel->tensor_memory = kernel->needs_pair = kernel->needs_cluster = true;
        break;
    case ANNOTATIONS:
        figures->spills += count_spills(attribute->payload);
        break;
    default:
        break;
    }
}

/* Finds what no attribute gives: a cluster's barrier, and the counts of setmaxnreg. */
static void read_instructions(const struct cubin *cubin, const GElf_Shdr *text,
                              struct inspect_kernel *kernel)
{
    if (!proto_has_clusters(cubin->sm))
        return;
    struct inspect_bytes code = inspect_section_bytes(&cubin->elf, text);
    for (size_t at = 0; at + INSTRUCTION_SIZE <= code.size; at += INSTRUCTION_SIZE) {
        const uint8_t *instruction = (const uint8_t *)code.data + at;
        int opcode = (instruction[0] | instruction[1] << 8) & OPCODE_MASK;

        if (opcode == OPCODE_UCGABAR_ARV)
            kernel->uses_clusters = true;
        if (opcode != OPCODE_USETMAXREG)
            continue;
        int64_t units = ((int64_t)inspect_integer(code, at + 4, 2) + INSPECT_SETMAXNREG_UNIT - 1) /
                        INSPECT_SETMAXNREG_UNIT;
        kernel->setmaxnreg |= (int64_t)1 << least_of(units, INSPECT_SETMAXNREG_UNITS);
    }
}

/* The call graph starts with pairs of a caller and its callee. A second pair with 0 ends those. */
static bool mark_callers(struct cubin *cubin, struct inspect_bytes calls)
{
    bool marked = false;

    for (size_t at = 8; inspect_integer(calls, at, 4); at += 8) {
        uint64_t caller = inspect_integer(calls, at, 4), callee = inspect_integer(calls, at + 4, 4);

        if (caller < cubin->symbols.count && callee < cubin->symbols.count &&
            cubin->usage[callee].launches_kernels && !cubin->usage[caller].launches_kernels)
            marked = cubin->usage[caller].launches_kernels = true;
    }
    return marked;
}

/* Finds what kernels take on from the functions that they call. */
static void read_callees(struct cubin *cubin)
{
    struct inspect_kernel callees = {0};
    struct inspect_symbol symbol;
    struct inspect_bytes calls = {0};

    for (size_t i = 0; i < cubin->symbols.count; i++) {
        if (!inspect_elf_symbol(&cubin->elf, &cubin->symbols, i, STT_FUNC, &symbol) ||
            symbol.entry.st_other & INSPECT_SYMBOL_IS_KERNEL)
            continue;
        cubin->usage[i].launches_kernels = INSPECT_STARTS(symbol.name, "__cudaCDP2LaunchDevice") ||
                                           INSPECT_STARTS(symbol.name, "cudaLaunchDevice");
        /* A function at another offset lies in its caller's section. */
        if (symbol.section && symbol.entry.st_value == 0)
            read_instructions(cubin, symbol.section, &callees);
    }
    cubin->callee_uses_clusters = callees.uses_clusters;
    for (size_t i = 0; i < cubin->elf.section_count; i++)
        if (cubin->elf.sections[i].sh_type == SECTION_CALLS)
            calls = inspect_section_bytes(&cubin->elf, &cubin->elf.sections[i]);
    for (int depth = 0; depth < DEEPEST_CALL && mark_callers(cubin, calls); depth++)
        continue;
}

static int64_t static_size(const struct cubin *cubin, const GElf_Shdr *shared)
{
    int64_t size = shared->sh_size <= INT32_MAX ? (int64_t)shared->sh_size : INT64_MAX;

    return cubin->elf.header.e_type == ET_EXEC ? inspect_without_reserve(size, cubin->sm) : size;
}

/* If a module declares dynamic shared memory, each of its kernels has a section aligned for it. */
static bool rules_out_dynamic_smem(const struct cubin *cubin, const GElf_Shdr *shared)
{
    return cubin->elf.header.e_type == ET_EXEC &&
           (!shared ||
            (static_size(cubin, shared) > 0 && shared->sh_addralign < DYNAMIC_SMEM_ALIGNMENT));
}

static int read_kernel(const struct cubin *cubin, const struct inspect_symbol *symbol,
                       struct usage usage)
{
    const GElf_Shdr *text = symbol->section;
    struct companions companions = cubin->companions[text - cubin->elf.sections];
    struct inspect_kernel kernel = {.figures = INSPECT_NO_FIGURES};
    struct inspect_figures *figures = &kernel.figures;
    bool old_abi = cubin->elf.header.e_ident[EI_ABIVERSION] < 8;

    /* The count in the section header is older, and goes stale at a device link. */
    figures->regs = usage.registers ? usage.registers : text->sh_info >> 24;
    if (figures->regs == 0 || !companions.info)
        return INSPECT_FAIL(cubin->elf.reader, "corrupt: a cubin gives no resources for %.200s",
                            symbol->name.data);
    kernel.dynamic_stack = usage.stack == UINT32_MAX;
    figures->stack = kernel.dynamic_stack ? PROTO_UNSET : (int64_t)usage.stack;
    figures->barriers = old_abi ? (int64_t)(text->sh_flags >> 20 & 0x1f) : 0;
    figures->static_smem = companions.shared ? static_size(cubin, companions.shared) : 0;
    figures->spills = 0;
    kernel.dynamic_smem = companions.shared && figures->static_smem == 0;
    /* A kernel without a count of its own was assembled by hand, and may declare nothing. */
    kernel.no_dynamic_smem = usage.registers && rules_out_dynamic_smem(cubin, companions.shared);
    kernel.launches_kernels = usage.launches_kernels;
    kernel.uses_clusters = cubin->callee_uses_clusters;
    struct inspect_bytes rest = inspect_section_bytes(&cubin->elf, companions.info);
    for (struct attribute attribute; next_attribute(cubin, &rest, &attribute);)
        apply_attribute(&attribute, &kernel);
    read_instructions(cubin, text, &kernel);
    /* Only newer compilers mark spills, so in the old ABI an unmarked stack may hold some. */
    if (old_abi && figures->spills == 0 && usage.stack)
        figures->spills = PROTO_UNSET;
    kernel.needs_cluster = kernel.needs_cluster && !proto_given(figures->cluster);
    cubin->texts[ARRAY_COUNT(struct inspect_kernel, cubin->elf.reader->kernels)] =
        (size_t)(text - cubin->elf.sections);
    return inspect_add_kernel(cubin->elf.reader, symbol->name, kernel);
}

static int read_kernels(struct cubin *cubin)
{
    struct inspect_reader *reader = cubin->elf.reader;
    struct inspect_symbol symbol;

    if (!inspect_is_gpu_elf(cubin->elf.bytes) || cubin->elf.header.e_machine != EM_CUDA ||
        cubin->elf.header.e_ident[EI_ABIVERSION] > 8)
        return INSPECT_FAIL(reader, "unknown cubin: only 64-bit ABIs up to 8 are read");
    cubin->symbols = inspect_elf_symbols(&cubin->elf, SHT_SYMTAB);
    if (!cubin->symbols.table.data || cubin->sm.number == 0)
        return INSPECT_FAIL(reader, "corrupt: a cubin has no symbol table or no target");
    cubin->companions = calloc(cubin->elf.section_count, sizeof *cubin->companions);
    cubin->usage = calloc(cubin->symbols.count + 1, sizeof *cubin->usage);
    cubin->texts = calloc(cubin->symbols.count + 1, sizeof *cubin->texts);
    if (!cubin->companions || !cubin->usage || !cubin->texts)
        return proto_no_memory(&reader->error);
    for (size_t i = 0; i < cubin->elf.section_count; i++)
        index_section(cubin, &cubin->elf.sections[i]);
    read_callees(cubin);
    for (size_t i = 0; i < cubin->symbols.count; i++)
        if (inspect_elf_symbol(&cubin->elf, &cubin->symbols, i, STT_FUNC, &symbol) &&
            symbol.section && symbol.entry.st_other & INSPECT_SYMBOL_IS_KERNEL)
            read_kernel(cubin, &symbol, cubin->usage[i]);
    if (reader->finds_waits && !inspect_failed(reader))
        inspect_find_cubin_waits(&cubin->elf, &cubin->symbols, cubin->sm.number, cubin->texts);
    return 0;
}

void inspect_read_cubin(struct inspect_reader *reader, struct inspect_image *image,
                        struct inspect_bytes bytes)
{
    struct cubin cubin = {.sm = inspect_cubin_sm(bytes)};

    if (inspect_elf_open(&cubin.elf, reader, bytes) == 0)
        read_kernels(&cubin);
    /* Only a container can say "f", and newer cubins say "a" outside their header. */
    if (!inspect_failed(reader) && !proto_parse_sm(image->target).suffix)
        proto_name_sm(image->target, cubin.sm);
    if (image->linkage == INSPECT_AS_STATED && cubin.elf.header.e_type == ET_REL)
        image->linkage = INSPECT_PRELINK;
    free(cubin.companions);
    free(cubin.usage);
    free(cubin.texts);
    inspect_elf_close(&cubin.elf);
}

/*
 * The section names follow the ELF header, and the symbol names follow them. Both tables start
 * with the same string, which shows where the first ends. Any other layout may match.
 */
enum inspect_peek inspect_peek_cubin(struct inspect_reader *reader, struct inspect_bytes start)
{
    struct inspect_bytes table = inspect_after(start, sizeof(Elf64_Ehdr)), name;
    size_t at = sizeof "\0.shstrtab";

    if (!INSPECT_STARTS(table, "\0.shstrtab\0"))
        return INSPECT_MAY_MATCH;
    for (; inspect_table_string(table, at, &name); at += name.size + 1) {
        if (inspect_is(name, ".shstrtab"))
            return INSPECT_NO_MATCH;
        if (!INSPECT_STARTS(name, ".text."))
            continue;
        const struct inspect_name *function =
            inspect_intern(&reader->names, inspect_after(name, strlen(".text.")));
        if (!function || function->matches)
            return INSPECT_MAY_MATCH;
    }
    return INSPECT_NEEDS_MORE;
}
