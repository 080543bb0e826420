/* A byte that chooses the instruction set, and then the machine code of one kernel. */
#include <assert.h>

#include "client/inspect/waits/code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const targets[] = {"sm_75",  "sm_80",   "sm_90",   "sm_120",  "gfx90a",
                                          "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx908"};
    struct inspect_bytes input = {(const char *)data, size}, code = inspect_after(input, 1);
    const char *target = targets[(uint8_t)(inspect_integer(input, 0, 1) - '0') % COUNT_OF(targets)];
    struct inspect_reader reader = {0};
    struct inspect_module module;

    int result = inspect_module_init(&module, &reader, 1);
    assert(result == 0);
    module.functions->is_kernel = true;
    module.functions->inputs = (struct inspect_inputs){{3}, 1, 9};
    if (target[0] == 's')
        inspect_scan_sass(module.functions, code, proto_parse_sm(target).number);
    else
        inspect_scan_gcn(module.functions, code, target, proto_parse_gfx(target).wgp);
    inspect_search_module(&module);
    result = inspect_failed(&reader);
    assert(result == 0);
    inspect_module_free(&module);
    return 0;
}
