/* The hash against the test vectors that FNV's authors publish. */
#include "proto/base/set.h"
#include "tests/unit.h"

TEST(it_is_fnv_1a)
{
    assert_int_equal(hash_bytes(HASH_START, NULL, 0), 0xcbf29ce484222325);
    assert_int_equal(hash_bytes(HASH_START, "a", 1), 0xaf63dc4c8601ec8c);
    assert_int_equal(hash_bytes(hash_bytes(HASH_START, "foo", 3), "bar", 3), 0x85944171f73967e8);
    assert_int_equal(hash_bytes(HASH_START, "\xff\x00\x00\x01", 4), 0x6961196491cc682d);
}

TEST(a_text_includes_its_nul)
{
    assert_int_equal(hash_text(HASH_START, "foobar"), 0x34531ca7168b8f38);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_fnv_1a),
        cmocka_unit_test(a_text_includes_its_nul),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
