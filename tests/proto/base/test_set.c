/* The set against a plain array of flags. */
#include "proto/base/set.h"
#include "tests/unit.h"

#define KEYS 700

struct numbered {
    struct set_key key;
    int64_t number;
};

/* Key N is the first N bytes of one text, so the keys differ only in length, from 0 on. */
TEST(it_holds_what_was_added_and_not_removed)
{
    static const char text[KEYS];
    struct set set = SET_BY_BYTES(struct numbered);
    bool held[KEYS] = {false};
    uint64_t seed = 1;
    size_t count = 0;

    for (int step = 0; step < 100000; step++) {
        int64_t number = random_between(&seed, 0, KEYS - 1);
        struct numbered item = {{text, (size_t)number}, number};
        const struct numbered *found = set_find(&set, &item);
        bool adds = random_between(&seed, 0, 1);

        assert_int_equal(found ? found->number : -1, held[number] ? number : -1);
        if (adds)
            assert_int_equal(((struct numbered *)set_add(&set, &item))->number, number);
        else
            set_remove(&set, &item);
        count = count + adds - held[number];
        held[number] = adds;
        assert_int_equal(set.count, count);
    }
    set_free(&set);
}

TEST(the_first_item_of_a_key_stays)
{
    struct pair {
        int32_t key, value;
    };
    struct set set = SET_OF(struct pair, value);

    for (int32_t i = 0; i < 300; i++)
        set_add(&set, &(struct pair){i % 100, i});
    assert_int_equal(set.count, 100);
    for (size_t i = 0; i < set.count; i++)
        assert_int_equal(((struct pair *)set_at(&set, i))->value, i);
    set_free(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_holds_what_was_added_and_not_removed),
        cmocka_unit_test(the_first_item_of_a_key_stays),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
