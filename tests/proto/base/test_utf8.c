/* Text files in each encoding. The compiler writes the expected bytes. */
#include <stdlib.h>
#include <uchar.h>

#include "proto/base/text.h"
#include "tests/unit.h"

/* Characters of one to four bytes; the last is a surrogate pair in UTF-16. */
#define WORDS "n\u00e4\u6838\U0001f680\r\n"

static void assert_gives(const void *bytes, size_t size, const char *expected)
{
    struct proto_error error;
    size_t length;
    char *text = proto_to_utf8(bytes, size, &length, &error);

    assert_non_null(text);
    assert_string_equal(text, expected);
    assert_int_equal(length, strlen(expected));
    free(text);
}

static void assert_refused(const void *bytes, size_t size, const char *cause)
{
    struct proto_error error;
    size_t length;

    assert_null(proto_to_utf8(bytes, size, &length, &error));
    assert_contains(error.message, cause);
}

#define SIZE(literal) (sizeof(literal) - sizeof((literal)[0]))
#define BYTES(literal) literal, SIZE(literal)

TEST(utf8_loses_only_its_boms)
{
    assert_gives(NULL, 0, "");
    assert_gives(BYTES("\ufeff"), "");
    assert_gives(BYTES(WORDS), WORDS);
    assert_gives(BYTES("\ufeff" WORDS "\ufeff\ufeff" WORDS), WORDS WORDS);
    assert_gives(BYTES("\ufeffcaf\xe9 \xef\xbb"), "caf\xe9 \xef\xbb");
}

TEST(utf16_is_read_in_either_order)
{
    char16_t units[] = u"\ufeff" WORDS "\ufeff\u6838\u6838";

    assert_gives(BYTES(units), WORDS "\u6838\u6838");
    for (size_t i = 0; i < COUNT_OF(units); i++)
        units[i] = __builtin_bswap16(units[i]);
    assert_gives(BYTES(units), WORDS "\u6838\u6838");
    assert_gives(BYTES(u"\ufeff"), "");
}

TEST(what_is_neither_gets_its_cause)
{
    assert_refused(BYTES(u"" WORDS), "UTF-16 with a BOM");
    assert_refused(u"\ufeffab", 5, "cut short or damaged at offset 4");
    assert_refused(BYTES(u"\ufeffa\xd83dz"), "cut short or damaged at offset 4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_loses_only_its_boms),
        cmocka_unit_test(utf16_is_read_in_either_order),
        cmocka_unit_test(what_is_neither_gets_its_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
