#include <stdio.h>

#include "client/inspect/names.h"
#include "tests/unit.h"

#define ALLREDUCE "_ZN5train9allreduceILi8EEEvPf" /* void train::allreduce<8>(float*) */

struct looked_up {
    char demangled[256], brief[256];
    size_t length;
    bool matches;
};

static struct looked_up look_up(const char *symbol, const char *pattern)
{
    struct inspect_names names = {.pattern = pattern, .zone = msgpack_zone_new(4096)};
    const struct inspect_name *name = inspect_intern(&names, inspect_string(symbol));
    struct looked_up result = {.length = strlen(name->demangled), .matches = name->matches};

    snprintf(result.demangled, sizeof result.demangled, "%s", name->demangled);
    snprintf(result.brief, sizeof result.brief, "%.*s", (int)name->brief.size, name->brief.data);
    inspect_names_free(&names);
    msgpack_zone_free(names.zone);
    return result;
}

TEST(a_pattern_may_leave_out_parts_of_the_name)
{
    const char *matching[] = {
        ALLREDUCE,          "_ZN5train*",   "void train::allreduce<8>(float*)",
        "train::allreduce", "allreduce<8>", "allreduce",
        "allreduce*",       "*reduce<?>",   "allreduce<8>(float*)"};
    const char *others[] = {"reduce", "train", "allreduce<7>", "float", "void", "Allreduce", ""};

    for (size_t i = 0; i < COUNT_OF(matching); i++)
        assert_true(look_up(ALLREDUCE, matching[i]).matches);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(look_up(ALLREDUCE, others[i]).matches);
}

TEST(the_brief_name_drops_return_type_and_parameters)
{
    const char *pairs[][2] = {
        {"plain", "plain"},
        {"void a::b<c<int, 2>, (d::e)1>(float*, g<h>)", "a::b<c<int, 2>, (d::e)1>"},
        {"(anonymous namespace)::k(int)", "(anonymous namespace)::k"},
        {"std::enable_if<true, void>::type k<int>(int)", "k<int>"},
        {"std::enable_if<(((8)>(0)))&&a<b>::c, void>::type v::k<b, 8>(b*)", "v::k<b, 8>"},
        {"std::enable_if<(8)<(9), void>::type k<8>(int)", "k<8>"},
        {"void k<f::operator()<int>(int)::{lambda()#1}>(int)",
         "k<f::operator()<int>(int)::{lambda()#1}>"},
        {"(unnamed)", "(unnamed)"},
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_string_equal(look_up(pairs[i][0], NULL).brief, pairs[i][1]);
}

TEST(control_characters_are_replaced)
{
    struct looked_up name = look_up("_Z4a\033[mv", NULL);

    assert_string_equal(name.demangled, "a?[m()");
}

/* CUTLASS's names pass the demangler's default limit of 1,024 characters. */
TEST(a_long_name_is_demangled)
{
    char symbol[2000] = "_Z1k";

    for (size_t i = 0; i < 600; i++)
        memcpy(symbol + 4 + 3 * i, "PKi", 4);
    struct looked_up name = look_up(symbol, NULL);
    assert_memory_equal(name.demangled, "k(int const*, ", 14);
}

/* Each parameter is a template over two of the one before, so the text would have 2^30 parts. */
TEST(a_name_that_would_explode_stays_mangled)
{
    char symbol[1024] = "_Z1k1aIiiE";

    for (int i = 0; i < 30; i++) {
        char previous = "0123456789ABCDEFGHIJKLMNOPQRST"[i];
        sprintf(symbol + strlen(symbol), "S_IS%c_S%c_E", previous, previous);
    }
    assert_int_equal(look_up(symbol, NULL).length, strlen(symbol));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_may_leave_out_parts_of_the_name),
        cmocka_unit_test(the_brief_name_drops_return_type_and_parameters),
        cmocka_unit_test(control_characters_are_replaced),
        cmocka_unit_test(a_long_name_is_demangled),
        cmocka_unit_test(a_name_that_would_explode_stays_mangled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
