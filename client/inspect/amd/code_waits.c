/* Lists the functions of a code object and their calls, for the search for waits. */
#include <stdlib.h>

#include "client/inspect/amd/metadata.h"
#include "client/inspect/waits/code.h"

#define ABI_VERSION_5 3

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
    struct inspect_module search;  /* has the same functions, by the same numbers */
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

static void add_function(struct finder *finder, const struct inspect_symbol *symbol)
{
    struct inspect_bytes code = inspect_section_bytes(finder->elf, symbol->section);

    code = inspect_after(code, symbol->entry.st_value - symbol->section->sh_addr);
    /* Hand-written assembly often gives no size. */
    if (symbol->entry.st_size)
        code = inspect_first(code, symbol->entry.st_size);
    struct function function = {.name = symbol->name, .code = {code.data, code.size / 4 * 4}};
    if (function.code.size && code.size <= INSPECT_LARGEST_FUNCTION)
        inspect_append(finder->elf->reader, &finder->functions, &function, sizeof function);
}

/* No two overlap, so no code is read twice. Of those that start together, the last has the code. */
static int list_functions(struct finder *finder, const struct inspect_symbols *symbols)
{
    struct inspect_symbol symbol;

    for (size_t i = 0; i < symbols->count; i++)
        if (inspect_elf_symbol(finder->elf, symbols, i, STT_FUNC, &symbol) && symbol.section)
            add_function(finder, &symbol);
    size_t count = ARRAY_COUNT(struct function, finder->functions);
    if (count)
        qsort(finder->functions.data, count, sizeof(struct function), compare_starts);
    for (size_t i = 0; i + 1 < count; i++) {
        struct inspect_bytes *code = &function_at(finder, i)->code;
        *code = inspect_first(*code, (size_t)(function_at(finder, i + 1)->code.data - code->data));
    }
    return inspect_module_init(&finder->search, finder->elf->reader, count);
}

static void reach(struct finder *finder, size_t number)
{
    if (!function_at(finder, number)->reached)
        inspect_append(finder->elf->reader, &finder->pending, &number, sizeof number);
    function_at(finder, number)->reached = true;
}

static void add_call(struct finder *finder, size_t caller, size_t callee)
{
    inspect_add_call(&finder->search, caller, callee);
    reach(finder, callee);
}

static void follow_call(struct finder *finder, size_t caller, struct inspect_mark *mark)
{
    struct inspect_function *function = &finder->search.functions[caller];
    struct inspect_bytes own = function->code, file = finder->elf->bytes, start;
    const struct function *callee = NULL;

    /* Before the link, the offset of a callee is not yet filled in. */
    if (finder->elf->header.e_type != ET_REL && mark->target != INSPECT_NO_TARGET) {
        if ((size_t)mark->target < own.size) {
            /* A branch that is too long for its instruction is made as a call is. */
            mark->action = mark->returns ? INSPECT_CALLS : INSPECT_BRANCHES;
            mark->callee = mark->returns ? function : NULL;
            function->signs |= INSPECT_SIGN_LOOP;
            return;
        }
        if (inspect_slice(file, (uint64_t)(own.data - file.data + mark->target), 1, &start))
            callee = bsearch(&(struct function){.code = start}, finder->functions.data,
                             finder->search.count, sizeof *callee, compare_starts);
    }
    if (!callee) {
        function->signs |= INSPECT_SIGN_UNREAD;
        return;
    }
    while (callee->code.size == 0)
        callee++;
    size_t number = (size_t)(callee - function_at(finder, 0));
    mark->callee = &finder->search.functions[number];
    mark->target = 0;
    add_call(finder, caller, number);
}

static void read_function(struct finder *finder, size_t number)
{
    struct inspect_function *function = &finder->search.functions[number];
    struct inspect_bytes text = function_at(finder, number)->code;
    const struct inspect_amd_kernel *first =
        ARRAY_ITEMS(struct inspect_amd_kernel, finder->module->kernels);

    if (text.size == 0) {
        add_call(finder, number, number + 1);
        return;
    }
    function->address = (uint32_t)(text.data - finder->elf->bytes.data);
    inspect_scan_gcn(function, text, finder->module->target, first->descriptor.wave == 32);
    ARRAY_EACH (struct inspect_mark, mark, function->marks)
        if (mark->action == INSPECT_CALLS)
            follow_call(finder, number, mark);
}

/* The first SGPRs hold what the descriptor asks for, in a fixed order. */
static struct inspect_inputs inputs_of(const struct finder *finder,
                                       const struct inspect_amd_kernel *kernel)
{
    enum {
        STACK = 1 << 0,
        PACKET = 1 << 1,
        QUEUE = 1 << 2,
        ARGUMENTS = 1 << 3,
        FIRST_BLOCK_NUMBER = 1 << 7,
        TTMP7 = 115,
        TTMP9 = 117
    };
    uint32_t wanted = kernel->descriptor.properties, system = kernel->descriptor.resources_2;
    unsigned block = 1 + (system >> 1 & 31);
    unsigned arguments =
        1 + (wanted & STACK ? 4 : 0) + (wanted & PACKET ? 2 : 0) + (wanted & QUEUE ? 2 : 0);
    struct inspect_inputs inputs = {{TTMP7 + 1, TTMP9 + 1},
                                    .arguments = (uint16_t)(wanted & ARGUMENTS ? arguments : 0),
                                    .grid_size = kernel->grid_size_argument};

    for (unsigned i = 0; i < 3 && finder->gfx.generation < 12; i++)
        inputs.block_numbers[i] = (uint16_t)(system & FIRST_BLOCK_NUMBER << i ? block++ : 0);
    return inputs;
}

/* A grid sync without its own instruction sleeps and polls, and needs a hidden argument. */
static void set_waits(const struct finder *finder, struct inspect_amd_kernel *kernel)
{
    /* Older compilers pass the argument to every kernel. They know none of the newer targets. */
    bool new_compiler = finder->elf->header.e_ident[EI_ABIVERSION] >= ABI_VERSION_5 ||
                        finder->gfx.fixed_extras || finder->gfx.generation >= 11;
    bool passed_blindly = kernel->takes_grid && (kernel->takes_queue || !new_compiler);
    unsigned signs = kernel->signs;

    /* So does a build with -O0, which keeps every value on the stack. */
    if (passed_blindly && kernel->descriptor.scratch)
        signs = (kernel->takes_queue ? 0 : signs) | INSPECT_SIGN_UNREAD;
    inspect_set_waits(&kernel->metadata, signs,
                      kernel->takes_grid && !passed_blindly ? INSPECT_SIGN_SLEEP | INSPECT_SIGN_POLL
                                                            : INSPECT_SIGN_GRID_SYNC);
}

static void read_kernels(struct finder *finder, struct inspect_amd_module *module)
{
    struct inspect_reader *reader = module->reader;

    for (size_t i = 0; i < finder->search.count; i++) {
        const struct inspect_amd_kernel *named =
            inspect_amd_named(module, function_at(finder, i)->name);
        const struct inspect_name *name =
            named ? inspect_intern(&reader->names, named->name) : NULL;

        if (named && !name)
            proto_no_memory(&reader->error);
        if (!name || !inspect_wants_waits(reader, name))
            continue;
        finder->search.functions[i].is_kernel = true;
        if (!named->namesake)
            finder->search.functions[i].inputs = inputs_of(finder, named);
        reach(finder, i);
    }
    size_t kernels = ARRAY_COUNT(size_t, finder->pending);
    for (size_t i = 0; i < ARRAY_COUNT(size_t, finder->pending); i++)
        read_function(finder, ARRAY_ITEMS(size_t, finder->pending)[i]);
    inspect_search_module(&finder->search);
    /* Linked objects can each have a local kernel of one name. Each then gets the signs of all. */
    for (size_t i = 0; i < kernels; i++) {
        size_t number = ARRAY_ITEMS(size_t, finder->pending)[i];
        struct inspect_amd_kernel *named =
            inspect_amd_named(module, function_at(finder, number)->name);

        for (; named; named = named->namesake) {
            named->signs |= finder->search.functions[number].signs;
            set_waits(finder, named);
        }
    }
}

void inspect_find_amd_waits(struct inspect_amd_module *module, const struct inspect_elf *elf,
                            const struct inspect_symbols *symbols)
{
    struct finder finder = {.module = module, .elf = elf, .gfx = proto_parse_gfx(module->target)};

    if (inspect_knows_gcn(module->target) && list_functions(&finder, symbols) == 0)
        read_kernels(&finder, module);
    proto_buffer_free(&finder.functions);
    proto_buffer_free(&finder.pending);
    inspect_module_free(&finder.search);
}
