/* Input is recognised by content, so the seeds decide which profiler's reader a build of this
 * fuzzes.
 */
#include "client/inspect/occd_inspect.h"
#include "tests/client/inspect/fuzz_input.h"

/* A build for the launches to join. */
static const char build_log[] = "ptxas info    : Compiling entry function 'plain' for 'sm_90'\n"
                                "ptxas info    : Used 32 registers, 1024 bytes smem\n";

static void check_launch(const struct occd_kernel *kernel, const char *target)
{
    struct occd_source source = OCCD_SOURCE_INIT;
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_kernel *loaded;
    struct occd_filled *filled;
    char *saved;

    check_printable(kernel->demangled);
    check_printable(kernel->recorded->gpu ? kernel->recorded->gpu->name : "");
    assert(kernel->recorded->launches > 0);
    for (const struct occd_kernel *const *other = kernel->recorded->overlaps; *other; other++)
        assert((*other)->recorded->overlaps[0]);
    assert(occd_kernel_save(kernel, &saved) == OCCD_OK);
    assert(occd_kernel_load(saved, &loaded, NULL) == OCCD_OK);
    source.kernel = loaded;
    source.device_target = target;
    assert(occd_fill(NULL, &source, &query, &filled, NULL) == OCCD_OK);
    assert(query.blocks == kernel->recorded->blocks);
    occd_free(filled);
    occd_free(loaded);
    occd_free(saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_source source = OCCD_SOURCE_INIT;
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_listing *listing;
    struct occd_filled *filled;

    source.build = occd_build_open(NULL);
    source.device_target = search.device_target = size % 2 ? "sm_90" : "gfx942";
    search.rows = OCCD_ROWS_LAUNCHES;
    int added = occd_build_add_memory(source.build, "input", data, size, NULL);
    assert(occd_build_add_memory(source.build, "log", build_log, sizeof build_log - 1, NULL) ==
           OCCD_OK);
    assert(occd_list_kernels(source.build, &search, &listing, NULL) == OCCD_OK);
    assert(added == OCCD_OK || listing->count == 0);
    for (size_t i = 0; i < listing->count; i++)
        check_launch(listing->kernels[i], search.device_target);
    occd_fill(NULL, &source, &query, &filled, NULL);
    occd_free(filled);
    occd_free(listing);
    occd_build_close(source.build);
    return 0;
}
