/* A byte that chooses the generation, and then AMD's machine code. */
#include <assert.h>

#include "client/inspect/amd/gcn_signs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const targets[] = {"gfx908", "gfx90a", "gfx942", "gfx950"};
    struct inspect_bytes input = {(const char *)data, size};
    struct inspect_code code =
        inspect_gcn_code(inspect_after(input, 1), targets[inspect_integer(input, 0, 1) % 4]);
    struct inspect_reader reader = {0};
    struct proto_buffer calls = {0};

    int signs = inspect_gcn_signs(&code, &reader, &calls);
    assert(signs >= 0);
    proto_buffer_free(&calls);
    for (size_t at = 0; at < code.bytes.size; at += 4)
        code.operands(&code, at, &(struct inspect_operands){0});
    return 0;
}
