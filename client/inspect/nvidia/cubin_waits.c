/* Lists the functions of a cubin and their calls, for the search for waits. */
#include <stdlib.h>

#include "client/inspect/waits/code.h"

#define SECTION_CALL_GRAPH 0x70000001
#define CALL_RECORD_SIZE 8
#define INSTRUCTION_SIZE 16
#define LONGEST_NOTE 4096

/* The call graph has lists of pairs. A pair of 0 and one of these starts each. */
enum call_list {
    DIRECT_CALLS = -1,
    ADDRESSES_TAKEN = -2,
    INDIRECT_CALLS = -3
};

/* Functions go by their sections. The null section stands for all that a pointer may call. */
#define ANY_POINTER 0

struct finder {
    const struct inspect_elf *elf;
    const struct inspect_symbols *symbols;
    int sm;
    struct inspect_module module;
    bool *needed; /* by section */
};

/*
 * Its code keeps variables in memory, and calls for each load. Only -G says where they are kept,
 * and a note has the options of ptxas.
 */
static bool is_debug_build(const struct inspect_elf *elf)
{
    static const char unoptimised[] = "-O 0 ";
    struct inspect_bytes note;

    for (size_t i = 0; i < elf->section_count; i++) {
        const GElf_Shdr *section = &elf->sections[i];
        struct inspect_bytes name = inspect_after(elf->section_names, section->sh_name);

        if (INSPECT_STARTS(name, ".nv_debug_info_reg_sass") ||
            (INSPECT_STARTS(name, ".note.nv.tkinfo") &&
             inspect_slice(elf->bytes, section->sh_offset, section->sh_size, &note) &&
             memmem(note.data, inspect_first(note, LONGEST_NOTE).size, unoptimised,
                    sizeof unoptimised - 1)))
            return true;
    }
    return false;
}

/* The driver supplies these, and none waits for a block. */
static bool is_system_call(struct inspect_bytes name)
{
    return inspect_is(name, "vprintf") || inspect_is(name, "malloc") || inspect_is(name, "free") ||
           inspect_is(name, "__assertfail") || INSPECT_STARTS(name, "__cuda_syscall");
}

static bool find_function(const struct finder *finder, uint64_t number,
                          struct inspect_symbol *function)
{
    return inspect_elf_symbol(finder->elf, finder->symbols, number, STT_FUNC, function);
}

static void add_call_to(struct finder *finder, size_t caller, uint64_t symbol)
{
    struct inspect_symbol callee;

    /* A kernel that another names is launched, and not called. */
    if (!find_function(finder, symbol, &callee) || callee.entry.st_other & INSPECT_SYMBOL_IS_KERNEL)
        return;
    if (callee.section) {
        size_t text = (size_t)(callee.section - finder->elf->sections);

        finder->needed[text] = true;
        inspect_add_call(&finder->module, caller, text);
    } else if (!is_system_call(callee.name)) {
        finder->module.functions[caller].signs |= INSPECT_SIGN_UNREAD;
    }
}

static void read_call_graph(struct finder *finder, const GElf_Shdr *section)
{
    struct inspect_bytes records = inspect_section_bytes(finder->elf, section);
    struct inspect_symbol caller;
    int32_t list = DIRECT_CALLS;

    for (size_t at = 0; at + CALL_RECORD_SIZE <= records.size; at += CALL_RECORD_SIZE) {
        uint64_t first = inspect_integer(records, at, 4);
        uint64_t second = inspect_integer(records, at + 4, 4);

        if (first == 0) {
            list = (int32_t)second;
        } else if (list == ADDRESSES_TAKEN) {
            add_call_to(finder, ANY_POINTER, first);
        } else if (find_function(finder, first, &caller) && caller.section) {
            size_t text = (size_t)(caller.section - finder->elf->sections);

            if (list == DIRECT_CALLS)
                add_call_to(finder, text, second);
            else if (list == INDIRECT_CALLS)
                inspect_add_call(&finder->module, text, ANY_POINTER);
        }
    }
}

/* A call to another section has a relocation, which names the callee. */
static void find_callees(struct finder *finder, const GElf_Shdr *relocations)
{
    struct inspect_function *caller = &finder->module.functions[relocations->sh_info];
    size_t size = relocations->sh_type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
    struct inspect_symbol callee;
    struct inspect_bytes records = inspect_section_bytes(finder->elf, relocations);

    for (size_t at = 0; at + size <= records.size; at += size) {
        uint64_t offset = inspect_integer(records, at, 8);
        size_t number = inspect_find_mark(caller, (uint32_t)offset);
        struct inspect_mark *mark = number < ARRAY_COUNT(struct inspect_mark, caller->marks)
                                        ? ARRAY_ITEMS(struct inspect_mark, caller->marks) + number
                                        : NULL;

        if (!mark || mark->at != offset || mark->action != INSPECT_CALLS)
            continue;
        if (find_function(finder, ELF64_R_SYM(inspect_integer(records, at + 8, 8)), &callee) &&
            callee.section && callee.entry.st_value % INSTRUCTION_SIZE == 0) {
            mark->callee = &finder->module.functions[callee.section - finder->elf->sections];
            mark->target = (int32_t)callee.entry.st_value;
        }
    }
}

static void read_functions(struct finder *finder)
{
    const struct inspect_elf *elf = finder->elf;
    struct inspect_function *functions = finder->module.functions;
    size_t left = elf->bytes.size; /* sections that overlap could take for ever */

    /* Before the device link, a pointer may lead to another module. */
    if (elf->header.e_type == ET_REL)
        functions[ANY_POINTER].signs = INSPECT_SIGN_UNREAD;
    for (size_t i = 0; i < elf->section_count; i++)
        if (elf->sections[i].sh_type == SECTION_CALL_GRAPH) {
            read_call_graph(finder, &elf->sections[i]);
            break;
        }
    for (size_t i = 0; i < elf->section_count; i++) {
        if (!finder->needed[i])
            continue;
        struct inspect_bytes text = inspect_section_bytes(elf, &elf->sections[i]);
        if (text.size < INSTRUCTION_SIZE || text.size > left ||
            text.size > INSPECT_LARGEST_FUNCTION) {
            functions[i].signs |= INSPECT_SIGN_UNREAD;
            continue;
        }
        left -= text.size;
        /* Plain code matters only in another function's loop, or with one inside its own. */
        if (finder->module.calls.length || !inspect_sass_is_plain(text, finder->sm))
            inspect_scan_sass(&functions[i], text, finder->sm);
    }
    for (const GElf_Shdr *section = elf->sections; section < elf->sections + elf->section_count;
         section++) {
        if ((section->sh_type != SHT_REL && section->sh_type != SHT_RELA) ||
            section->sh_info >= elf->section_count || !finder->needed[section->sh_info] ||
            section->sh_size > left)
            continue;
        left -= section->sh_size;
        find_callees(finder, section);
    }
    inspect_search_module(&finder->module);
}

void inspect_find_cubin_waits(const struct inspect_elf *elf, const struct inspect_symbols *symbols,
                              int sm, const size_t *texts)
{
    struct inspect_reader *reader = elf->reader;
    struct inspect_kernel *kernels = ARRAY_ITEMS(struct inspect_kernel, reader->kernels);
    size_t count = ARRAY_COUNT(struct inspect_kernel, reader->kernels);
    struct finder finder = {.elf = elf, .symbols = symbols, .sm = sm};

    if (count == 0 || !inspect_knows_sass(sm) || is_debug_build(elf))
        return;
    if (!(finder.needed = calloc(elf->section_count, sizeof *finder.needed)))
        proto_no_memory(&reader->error);
    inspect_module_init(&finder.module, reader, elf->section_count);
    bool wants_any = false;

    for (size_t i = 0; i < count && !inspect_failed(reader); i++)
        if (inspect_wants_waits(reader, kernels[i].name))
            wants_any = finder.needed[texts[i]] = finder.module.functions[texts[i]].is_kernel =
                true;
    if (wants_any)
        read_functions(&finder);
    for (size_t i = 0; i < count && !inspect_failed(reader); i++)
        if (finder.module.functions[texts[i]].is_kernel)
            inspect_set_waits(&kernels[i], finder.module.functions[texts[i]].signs,
                              INSPECT_SIGN_WORKSPACE | INSPECT_SIGN_POLL);
    inspect_module_free(&finder.module);
    free(finder.needed);
}
