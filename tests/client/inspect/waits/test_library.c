/* Waits through liboccd-inspect's public header. */
#include <occd_inspect.h>

#include "tests/client/inspect/fixture.h"

static occd_build *open_kernels(const char *name, const char *pattern)
{
    occd_build *build = occd_build_open(pattern);
    char path[4096];

    snprintf(path, sizeof path, "%s-waits/%s", getenv("OCCD_FIXTURE_DIR"), name);
    assert_int_equal(occd_build_add_path(build, path, NULL), OCCD_OK);
    return build;
}

static struct occd_listing *list_one(occd_build *build)
{
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *listing;

    assert_int_equal(occd_list_kernels(build, &search, &listing, NULL), OCCD_OK);
    assert_int_equal(listing->count, 1);
    return listing;
}

static void a_build_that_was_listed_is_read_again(void **state __attribute__((unused)))
{
    static const char *const files[] = {"sm_90.cubin", "gfx942.hsaco"};

    for (size_t i = 0; i < 2; i++) {
        occd_build *build = open_kernels(files[i], "poll_volatile");
        struct occd_listing *before = list_one(build);

        assert_int_equal(occd_build_find_waits(build), OCCD_OK);
        struct occd_listing *after = list_one(build);
        assert_int_equal(before->kernels[0]->waits, OCCD_WAITS_UNKNOWN);
        assert_int_equal(after->kernels[0]->waits, OCCD_WAITS_POLLS);
        occd_free(before);
        occd_free(after);
        occd_build_close(build);
    }
}

static void a_saved_kernel_keeps_its_waits(void **state __attribute__((unused)))
{
    occd_build *build = open_kernels("sm_90.cubin", "sync_always");
    struct occd_kernel *kernel;
    char *text;

    occd_build_find_waits(build);
    struct occd_listing *listing = list_one(build);
    assert_int_equal(occd_kernel_save(listing->kernels[0], &text), OCCD_OK);
    occd_free(listing);
    occd_build_close(build);
    assert_int_equal(occd_kernel_load(text, &kernel, NULL), OCCD_OK);
    assert_string_equal(occd_waits_name(kernel->waits), "grid_sync");
    occd_free(kernel);
    occd_free(text);
}

static void what_is_not_known_has_no_name(void **state __attribute__((unused)))
{
    assert_string_equal(occd_waits_name(OCCD_WAITS_UNKNOWN), "");
    assert_int_not_equal(occd_build_find_waits(NULL), OCCD_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_build_that_was_listed_is_read_again),
        cmocka_unit_test(a_saved_kernel_keeps_its_waits),
        cmocka_unit_test(what_is_not_known_has_no_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
