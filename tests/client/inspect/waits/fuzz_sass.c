/* A byte that chooses the generation, and then NVIDIA's machine code. */
#include <assert.h>

#include "client/inspect/nvidia/sass.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int numbers[] = {75, 80, 90, 120};
    struct inspect_bytes input = {(const char *)data, size};
    struct inspect_code code =
        inspect_sass_code(inspect_after(input, 1), numbers[inspect_integer(input, 0, 1) % 4]);

    inspect_sass_signs(&code);
    for (size_t at = 0; at < code.bytes.size; at += INSPECT_SASS_SIZE) {
        code.operands(&code, at, &(struct inspect_operands){0});
        assert(code.step(&code, at).target % INSPECT_SASS_SIZE == 0);
    }
    return 0;
}
