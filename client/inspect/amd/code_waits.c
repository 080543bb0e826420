#include "client/inspect/amd/code_waits.h"

#include <stdlib.h>

#include "client/inspect/amd/gcn_signs.h"
#include "client/inspect/waits/calls.h"

#define ABI_VERSION_5 3
#define GETPC_REACH 4 /* words in which the offset of a callee follows s_getpc_b64 */

struct function {
    struct inspect_bytes name, code;
    bool reached;
};

struct finder {
    const struct inspect_amd_module *module;
    const struct inspect_elf *elf;
    struct proto_gfx gfx;
    struct proto_buffer functions; /* in the order of the file */
    struct proto_buffer pending;   /* of their numbers */
    struct proto_buffer targets;   /* of the calls in the function in hand */
    struct inspect_calls calls;
};

static struct function *function_at(const struct finder *finder, size_t number)
{
    return ARRAY_ITEMS(struct function, finder->functions) + number;
}

static int compare_starts(const void *one, const void *other)
{
    const char *first = ((const struct function *)one)->code.data;
    const char *second = ((const struct function *)other)->code.data;

    return (first > second) - (first < second);
}

static int add_function(struct finder *finder, const struct inspect_symbol *symbol)
{
    struct inspect_bytes code;

    if (inspect_section_bytes(finder->elf, symbol->section, &code) < 0)
        return -1;
    code = inspect_after(code, symbol->entry.st_value - symbol->section->sh_addr);
    /* Hand-written assembly often gives no size. */
    if (symbol->entry.st_size)
        code = inspect_first(code, symbol->entry.st_size);
    struct function function = {.name = symbol->name, .code = code};
    return code.size
               ? inspect_append(finder->elf->reader, &finder->functions, &function, sizeof function)
               : 0;
}

/* No two overlap, so no code is read twice. Of those that start together, the last has the code. */
static int list_functions(struct finder *finder, const struct inspect_symbols *symbols)
{
    struct inspect_symbol symbol;

    for (size_t i = 0; i < symbols->count; i++) {
        int result = inspect_elf_symbol(finder->elf, symbols, i, STT_FUNC, &symbol);
        if (result < 0 || (result > 0 && symbol.section && add_function(finder, &symbol) < 0))
            return -1;
    }
    size_t count = ARRAY_COUNT(struct function, finder->functions);
    if (count)
        qsort(finder->functions.data, count, sizeof(struct function), compare_starts);
    for (size_t i = 0; i + 1 < count; i++) {
        struct inspect_bytes *code = &function_at(finder, i)->code;
        *code = inspect_first(*code, (size_t)(function_at(finder, i + 1)->code.data - code->data));
    }
    return inspect_calls_init(&finder->calls, finder->elf->reader, count);
}

static int reach(struct finder *finder, size_t number)
{
    if (function_at(finder, number)->reached)
        return 0;
    function_at(finder, number)->reached = true;
    return inspect_append(finder->elf->reader, &finder->pending, &number, sizeof number);
}

static int add_call(struct finder *finder, size_t caller, size_t callee)
{
    return inspect_add_call(&finder->calls, caller, callee) < 0 ? -1 : reach(finder, callee);
}

static int follow_call(struct finder *finder, size_t caller, int64_t target)
{
    struct inspect_bytes own = function_at(finder, caller)->code, file = finder->elf->bytes;
    struct inspect_bytes start;
    const struct function *callee = NULL;

    /* Before the link, the offset of a callee is not yet filled in. */
    if (finder->elf->header.e_type != ET_REL && target != INSPECT_GCN_INDIRECT) {
        if (target >= 0 && (size_t)target < own.size)
            return 0;
        if (inspect_slice(file, (uint64_t)(own.data - file.data + target), 1, &start))
            callee = bsearch(&(struct function){.code = start}, finder->functions.data,
                             finder->calls.count, sizeof *callee, compare_starts);
    }
    if (callee)
        return add_call(finder, caller, (size_t)(callee - function_at(finder, 0)));
    finder->calls.functions[caller].signs |= INSPECT_SIGN_UNREAD;
    return 0;
}

/* From gfx10 on, loops are not read. The marks of a grid sync, and calls, are found by their bits.
 */
static int rdna_signs(struct finder *finder, struct inspect_bytes code)
{
    const uint32_t gws_barrier = 0xd8760000, add_literal = 0x8000ff00, sgpr_field = 0x7f0000;
    const uint32_t sleep = finder->gfx.generation == 10 ? 0xbf8e : 0xbf83;
    const uint32_t getpc = finder->gfx.generation == 10 ? 0xbe801f00 : 0xbe804700;
    int signs = INSPECT_SIGN_UNREAD;

    for (size_t at = 0; at < code.size; at += 4) {
        uint32_t word = inspect_integer(code, at, 4), sgpr = word & sgpr_field;

        if (word >> 16 == sleep)
            signs |= INSPECT_SIGN_SLEEP;
        if (word == gws_barrier && inspect_integer(code, at + 4, 4) >> 8 == 0)
            signs |= INSPECT_SIGN_GRID_BARRIER;
        for (size_t i = 1; word - sgpr == getpc && i <= GETPC_REACH; i++) {
            if (inspect_integer(code, at + 4 * i, 4) != (add_literal | sgpr | sgpr >> 16))
                continue;
            int64_t target = (int64_t)at + 4 + (int32_t)inspect_integer(code, at + 4 * i + 4, 4);
            if (inspect_append(finder->elf->reader, &finder->targets, &target, sizeof target) < 0)
                return -1;
        }
    }
    return signs;
}

static int read_function(struct finder *finder, size_t number)
{
    struct inspect_bytes text = function_at(finder, number)->code;
    struct inspect_code code = inspect_gcn_code(text, finder->module->target);

    if (text.size == 0)
        return add_call(finder, number, number + 1);
    finder->targets.length = 0;
    int signs = finder->gfx.generation == 9
                    ? inspect_gcn_signs(&code, finder->elf->reader, &finder->targets)
                    : rdna_signs(finder, text);
    if (signs < 0)
        return -1;
    finder->calls.functions[number].signs |= (unsigned)signs;
    for (size_t i = 0; i < ARRAY_COUNT(int64_t, finder->targets); i++)
        if (follow_call(finder, number, ARRAY_ITEMS(int64_t, finder->targets)[i]) < 0)
            return -1;
    return 0;
}

static enum occd_waits judge(const struct finder *finder, const struct inspect_amd_kernel *kernel,
                             unsigned signs)
{
    /* Older compilers pass the argument to every kernel. They know none of the newer targets. */
    bool new_compiler = finder->elf->header.e_ident[EI_ABIVERSION] >= ABI_VERSION_5 ||
                        finder->gfx.fixed_extras || finder->gfx.generation >= 11;
    bool passed_blindly = kernel->takes_grid && (kernel->takes_queue || !new_compiler);

    if (kernel->takes_grid && !passed_blindly)
        return inspect_waits_of(signs, finder->gfx.generation == 9
                                           ? INSPECT_SIGN_SLEEP | INSPECT_SIGN_POLL
                                           : INSPECT_SIGN_SLEEP);
    /* So does a build with -O0, which keeps every value on the stack. */
    if (passed_blindly && kernel->descriptor.scratch)
        signs = (kernel->takes_queue ? signs & ~INSPECT_SIGN_GRID_BARRIER : signs) |
                INSPECT_SIGN_UNREAD;
    return inspect_waits_of(signs, INSPECT_SIGN_GRID_BARRIER);
}

static int read_kernels(struct finder *finder, struct inspect_amd_module *module)
{
    struct inspect_reader *reader = module->reader;
    size_t count;

    for (size_t i = 0; i < finder->calls.count; i++) {
        struct inspect_amd_kernel **named =
            inspect_amd_named(module, function_at(finder, i)->name, &count);
        const struct inspect_name *name =
            count ? inspect_intern(&reader->names, named[0]->name) : NULL;

        if (count && !name)
            return proto_no_memory(&reader->error);
        if (name && name->matches && reach(finder, i) < 0)
            return -1;
    }
    size_t kernels = ARRAY_COUNT(size_t, finder->pending);
    for (size_t i = 0; i < ARRAY_COUNT(size_t, finder->pending); i++)
        if (read_function(finder, ARRAY_ITEMS(size_t, finder->pending)[i]) < 0)
            return -1;
    if (inspect_spread_signs(&finder->calls) < 0)
        return -1;
    /* Linked objects can each have a local kernel of one name. Each then gets the signs of all. */
    for (size_t i = 0; i < kernels; i++) {
        size_t number = ARRAY_ITEMS(size_t, finder->pending)[i];
        struct inspect_amd_kernel **named =
            inspect_amd_named(module, function_at(finder, number)->name, &count);

        for (size_t k = 0; k < count; k++) {
            named[k]->signs |= finder->calls.functions[number].signs;
            named[k]->metadata.waits = judge(finder, named[k], named[k]->signs);
        }
    }
    return 0;
}

int inspect_find_amd_waits(struct inspect_amd_module *module, const struct inspect_elf *elf,
                           const struct inspect_symbols *symbols)
{
    struct finder finder = {.module = module, .elf = elf, .gfx = proto_parse_gfx(module->target)};

    if (finder.gfx.generation < 9 || finder.gfx.generation > 12)
        return 0;
    int result = list_functions(&finder, symbols) < 0 ? -1 : read_kernels(&finder, module);
    proto_buffer_free(&finder.functions);
    proto_buffer_free(&finder.pending);
    proto_buffer_free(&finder.targets);
    inspect_calls_free(&finder.calls);
    return result;
}
