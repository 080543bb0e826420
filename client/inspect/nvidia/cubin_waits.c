#include "client/inspect/nvidia/cubin_waits.h"

#include <stdlib.h>

#include "client/inspect/nvidia/sass.h"
#include "client/inspect/waits/calls.h"

#define SECTION_CALL_GRAPH 0x70000001
#define CALL_RECORD_SIZE 8
#define LONGEST_NOTE 4096

/* It finds its workspace, traps if there is none, arrives and waits. */
#define GRID_SYNC                                                                                  \
    (INSPECT_SIGN_WORKSPACE_LOW | INSPECT_SIGN_WORKSPACE_HIGH | INSPECT_SIGN_TRAP |                \
     INSPECT_SIGN_ARRIVAL | INSPECT_SIGN_POLL)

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
    struct inspect_calls calls;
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

/* 1 if the number is that of a function. */
static int find_function(const struct finder *finder, uint64_t number,
                         struct inspect_symbol *function)
{
    return number < finder->symbols->count
               ? inspect_elf_symbol(finder->elf, finder->symbols, number, STT_FUNC, function)
               : 0;
}

static int add_call_to(struct finder *finder, size_t caller, uint64_t symbol)
{
    struct inspect_symbol callee;
    int found = find_function(finder, symbol, &callee);

    /* A kernel that another names is launched, and not called. */
    if (found <= 0 || callee.entry.st_other & INSPECT_SYMBOL_IS_KERNEL)
        return found < 0 ? -1 : 0;
    if (!callee.section) {
        if (!is_system_call(callee.name))
            finder->calls.functions[caller].signs |= INSPECT_SIGN_UNREAD;
        return 0;
    }
    size_t text = (size_t)(callee.section - finder->elf->sections);
    finder->needed[text] = true;
    return inspect_add_call(&finder->calls, caller, text);
}

static int add_record(struct finder *finder, int32_t list, uint64_t first, uint64_t second)
{
    struct inspect_symbol caller;

    if (list == ADDRESSES_TAKEN)
        return add_call_to(finder, ANY_POINTER, first);
    int found = find_function(finder, first, &caller);
    if (found <= 0 || !caller.section)
        return found < 0 ? -1 : 0;
    size_t text = (size_t)(caller.section - finder->elf->sections);
    if (list == DIRECT_CALLS)
        return add_call_to(finder, text, second);
    return list == INDIRECT_CALLS ? inspect_add_call(&finder->calls, text, ANY_POINTER) : 0;
}

static int read_call_graph(struct finder *finder, const GElf_Shdr *section)
{
    struct inspect_bytes records;
    int32_t list = DIRECT_CALLS;
    int result = inspect_section_bytes(finder->elf, section, &records);

    for (size_t at = 0; result == 0 && at + CALL_RECORD_SIZE <= records.size;
         at += CALL_RECORD_SIZE) {
        uint64_t first = inspect_integer(records, at, 4);
        uint64_t second = inspect_integer(records, at + 4, 4);

        if (first == 0)
            list = (int32_t)second;
        else
            result = add_record(finder, list, first, second);
    }
    return result;
}

static int read_functions(struct finder *finder)
{
    const struct inspect_elf *elf = finder->elf;
    size_t left = elf->bytes.size; /* sections that overlap could take for ever */
    struct inspect_bytes text;

    /* Before the device link, a pointer may lead to another module. */
    if (elf->header.e_type == ET_REL)
        finder->calls.functions[ANY_POINTER].signs = INSPECT_SIGN_UNREAD;
    for (size_t i = 0; i < elf->section_count; i++)
        if (elf->sections[i].sh_type == SECTION_CALL_GRAPH) {
            if (read_call_graph(finder, &elf->sections[i]) < 0)
                return -1;
            break;
        }
    for (size_t i = 0; i < elf->section_count; i++) {
        if (!finder->needed[i])
            continue;
        if (inspect_section_bytes(elf, &elf->sections[i], &text) < 0)
            return -1;
        struct inspect_code code = inspect_sass_code(text, finder->sm);
        bool readable = code.bytes.size && text.size <= left;
        left -= readable ? text.size : 0;
        finder->calls.functions[i].signs |=
            readable ? inspect_sass_signs(&code) : INSPECT_SIGN_UNREAD;
    }
    return inspect_spread_signs(&finder->calls);
}

int inspect_find_cubin_waits(const struct inspect_elf *elf, const struct inspect_symbols *symbols,
                             int sm, const size_t *texts)
{
    struct inspect_reader *reader = elf->reader;
    struct inspect_kernel *kernels = ARRAY_ITEMS(struct inspect_kernel, reader->kernels);
    size_t count = ARRAY_COUNT(struct inspect_kernel, reader->kernels);
    struct finder finder = {.elf = elf, .symbols = symbols, .sm = sm};

    if (count == 0 || !inspect_knows_sass(sm) || is_debug_build(elf))
        return 0;
    if (!(finder.needed = calloc(elf->section_count, sizeof *finder.needed)))
        return proto_no_memory(&reader->error);
    for (size_t i = 0; i < count; i++)
        finder.needed[texts[i]] = true;
    int result = inspect_calls_init(&finder.calls, reader, elf->section_count);
    if (result == 0)
        result = read_functions(&finder);
    for (size_t i = 0; result == 0 && i < count; i++)
        kernels[i].waits = inspect_waits_of(finder.calls.functions[texts[i]].signs, GRID_SYNC);
    inspect_calls_free(&finder.calls);
    free(finder.needed);
    return result;
}
