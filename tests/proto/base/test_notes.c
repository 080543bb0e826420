/* Notes for which there is no room are counted. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "tests/unit.h"

/* The notes that are there, and those that the last one counts. */
static unsigned long accounted_for(const struct proto_notes *notes)
{
    unsigned long listed = 0, counted = 0;

    for (const char *note = NULL; (note = proto_next_note(notes, note)); listed++) {
        assert_int_equal(counted, 0);
        if (strstr(note, "did not fit"))
            counted = strtoul(strrchr(note, ' '), NULL, 10);
    }
    assert_int_equal(listed, notes->count);
    return counted ? listed - 1 + counted : listed;
}

TEST(none_is_lost_silently_also_in_a_copy)
{
    uint64_t seed = 1;

    for (int round = 0; round < 200; round++) {
        struct proto_notes notes = {0}, copy = {0};
        int added = (int)random_between(&seed, 1, 40);

        for (int i = 0; i < added; i++)
            proto_notef(&notes, "%0*d", (int)random_between(&seed, 1, 400), i);
        assert_int_equal(accounted_for(&notes), added);
        proto_notef(&copy, "%0*d", 700, 0);
        for (const char *note = NULL; (note = proto_next_note(&notes, note));)
            proto_note(&copy, note);
        assert_int_equal(accounted_for(&copy), added + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(none_is_lost_silently_also_in_a_copy)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
