/* AMD assembly as a dispatcher, and JSON as a function's and as Triton's. */
#include "client/inspect/dispatcher/dispatcher.h"
#include "client/inspect/formats.h"
#include "tests/client/inspect/fuzz_input.h"

static const char known_function[] = "{\"vgpr_count\": 200, \"sgpr_count\": 90}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct inspect_bytes bytes = {(const char *)data, size};
    struct inspect_functions functions = {0};
    struct inspect_dispatcher dispatcher = {0};
    struct inspect_triton triton;
    struct proto_notes others = {0};
    struct proto_error error;

    if (inspect_parse_triton(bytes, false, &triton, &error) == 1)
        assert(triton.threads > 0 && triton.smem >= 0);
    inspect_add_function(&functions, "input.json", bytes, &others, &error);
    assert(inspect_add_function(&functions, "known.json", inspect_string(known_function), &others,
                                &error) == 0);
    inspect_finish_functions(&functions);
    assert(inspect_find_needs(&functions, "").next_free_vgpr >= 200);
    if (inspect_check_dispatcher(&dispatcher, bytes, &functions, &error) == 0)
        for (size_t i = 0; i < dispatcher.count; i++)
            assert(!dispatcher.kernels[i].calls ||
                   dispatcher.kernels[i].updated.figures.regs >= 200);
    inspect_dispatcher_free(&dispatcher);
    inspect_functions_free(&functions);
    if (size % 4 == 0)
        fuzz_input(data, size);
    return 0;
}
