/* Takes one input through everything that reads a file of kernels. */
#ifndef TESTS_CLIENT_INSPECT_FUZZ_INPUT_H
#define TESTS_CLIENT_INSPECT_FUZZ_INPUT_H

#include <assert.h>
#include <stdlib.h>

#include "client/inspect/collection.h"
#include "client/inspect/query/query.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void check_printable(const char *text)
{
    for (; *text; text++)
        assert((unsigned char)*text >= ' ' && *text != 0x7f);
}

static inline void check_kernel(const struct inspect_kernel *found,
                                const struct proto_device *device)
{
    struct inspect_kernel kernel = *found;
    struct proto_notes notes = {0};
    struct proto_query query;
    struct proto_error error;

    check_printable(kernel.name->symbol);
    check_printable(kernel.name->demangled);
    check_printable(kernel.image->origin);
    check_printable(kernel.image->target);
    assert(kernel.name->brief.size > 0);
    kernel.figures = inspect_figures_on(found, device->arch);
    proto_init(&proto_query_message, &query);
    /* With nothing typed there is nothing to contradict, and no figure means a doubt. */
    assert(inspect_fill_query(&kernel, device, false, &query, &notes, &error) == 0);
    assert(query.kernel.regs > 0 || query.doubt[0]);
}

static inline void fuzz_input(const uint8_t *data, size_t size)
{
    static const struct proto_device devices[] = {{.vendor = PROTO_NVIDIA, .arch = "sm_90"},
                                                  {.vendor = PROTO_AMD, .arch = "gfx942"}};
    /* A pattern takes the path that unpacks only the start of an image. */
    struct inspect_collection *collection = inspect_collection_new(size % 2 ? "*e*" : NULL);
    struct inspect_found found;
    struct proto_error error;
    char targets[100];

    inspect_add_bytes(collection, "input", (struct inspect_bytes){(const char *)data, size});
    for (size_t i = 0; i < 3; i++) {
        struct inspect_search search = {
            .device = i < 2 ? &devices[i] : NULL, .ptx = true, .waits = i > 0};
        assert(inspect_find(collection, &search, &found, &error) == 0);
        for (size_t k = 0; k < found.count; k++)
            check_kernel(found.kernels[k], &devices[i % 2]);
        assert(found.count == 0 || !inspect_failure(collection, 0));
        free(found.kernels);
    }
    inspect_list_targets(collection, NULL, targets, sizeof targets);
    assert(!inspect_failure(collection, 1));
    inspect_collection_free(collection);
}

#endif
