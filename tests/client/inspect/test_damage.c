/* A file that was cut anywhere gives an error, or else every kernel that the whole file gives. */
#include "client/inspect/collection.h"
#include "tests/client/inspect/fixture.h"

#define CUTS 150

/* The number of kernels, or -1 after one failure that names the file. */
static long count_kernels(const char *name, const char *data, size_t size)
{
    struct inspect_collection *collection = inspect_collection_new(NULL);
    char *copy = memcpy(malloc(size + !size), data, size); /* so that ASan sees an overrun */
    struct inspect_found found;
    struct proto_error error;

    inspect_add_bytes(collection, name, (struct inspect_bytes){copy, size});
    assert_int_equal(inspect_find(collection, &(struct inspect_search){0}, &found, &error), 0);
    const struct proto_error *failure = inspect_failure(collection, 0);
    if (failure) {
        assert_contains(failure->message, name);
        assert_null(inspect_failure(collection, 1));
        assert_int_equal(found.count, 0);
    }
    long count = failure ? -1 : (long)found.count;
    free(found.kernels);
    inspect_collection_free(collection);
    free(copy);
    return count;
}

static void check_cuts(const char *name)
{
    struct inspect_file file = {0};
    struct proto_error error;
    uint64_t seed = 1;

    assert_int_equal(inspect_load_file(name, &file, &error), 0);
    long whole = count_kernels(name, file.memory, file.size);
    assert_true(whole > 0);
    for (size_t i = 0; i < CUTS; i++) {
        size_t size = i < 70 ? i : (size_t)random_between(&seed, 0, (int64_t)file.size - 1);
        long count = count_kernels(name, file.memory, size);
        if (count >= 0 && count != whole)
            fail_msg("%s cut to %zu bytes gives %ld of %ld kernels", name, size, count, whole);
    }
    inspect_unload_file(&file);
}

TEST(a_cut_binary_is_refused)
{
    const char *names[] = {"sm_90.cubin", "abi7_sm_80.cubin", "plain.fatbin",  "lz4.fatbin",
                           "zstd.fatbin", "kernels.o",        "libkernels.so", "libkernels.a",
                           "liblinked.a", "gfx942.hsaco",     "gfx942.rel",    "plain.bundle",
                           "v2.bundle",   "v3.bundle",        "libhip.so"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        check_cuts(names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_cut_binary_is_refused)};

    return cmocka_run_group_tests(tests, enter_fixtures, NULL);
}
