/*
 * A text that is wrapped at any width, or cut at any byte, is refused or gives only figures that
 * the whole text gives. test_text.py holds those against the binaries.
 */
#include "client/inspect/collection.h"
#include "tests/client/inspect/fixture.h"

#define WIDEST 260
#define MOST_CUTS 9000 /* of a longer text, every few bytes are tried */
#define FIGURE_COUNT (sizeof(struct inspect_figures) / sizeof(int64_t))

static const char *const texts[] = {"sm_90a.log",
                                    "sm_80.log",
                                    "abi7_sm_90.log",
                                    "static_and_stack.log",
                                    "old_static_and_stack.log",
                                    "nvlink.log",
                                    "two_links.log",
                                    "cuobjdump.txt",
                                    "bare_cuobjdump.txt",
                                    "prelink_cuobjdump.txt",
                                    "gfx942.remarks",
                                    "dispatcher_gfx942.remarks",
                                    "untagged.remarks",
                                    "handwritten.s",
                                    "dispatcher_gfx942.s",
                                    "gfx1100.s"};

struct reading {
    struct inspect_collection *collection;
    struct inspect_found found;
};

static struct reading read_text(const char *text, size_t size)
{
    struct reading reading = {.collection = inspect_collection_new(NULL)};
    struct proto_error error;

    inspect_add_bytes(reading.collection, "text", (struct inspect_bytes){text, size});
    assert_int_equal(
        inspect_find(reading.collection, &(struct inspect_search){0}, &reading.found, &error), 0);
    return reading;
}

static void forget(struct reading *reading)
{
    free(reading->found.kernels);
    inspect_collection_free(reading->collection);
}

static bool agrees(const struct inspect_kernel *part, const struct inspect_kernel *whole)
{
    int64_t ours[FIGURE_COUNT], theirs[FIGURE_COUNT];

    if (strcmp(part->name->symbol, whole->name->symbol) != 0 &&
        strcmp(part->name->symbol, "(unnamed)") != 0)
        return false;
    if (part->image->target[0] && strcmp(part->image->target, whole->image->target) != 0)
        return false;
    /* The lines that tell of a link were lost. The image says that it cannot rule one out. */
    if (part->image->linkage != whole->image->linkage &&
        part->image->linkage == INSPECT_UNCONFIRMED)
        return true;
    memcpy(ours, &part->figures, sizeof ours);
    memcpy(theirs, &whole->figures, sizeof theirs);
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        if (ours[i] != theirs[i] && (proto_given(ours[i]) || !inspect_is_log(part->image)))
            return false;
    return proto_given(part->figures.static_smem) && part->dynamic_stack == whole->dynamic_stack &&
           part->cu_mode == whole->cu_mode;
}

/* Gives the number of kernels that were read. */
static size_t check(const struct inspect_found *whole, const char *text, size_t size,
                    const char *name, const char *damage, size_t amount)
{
    struct reading part = read_text(text, size);

    for (size_t i = 0; i < part.found.count; i++) {
        bool known = false;
        for (size_t k = 0; k < whole->count; k++)
            known = known || agrees(part.found.kernels[i], whole->kernels[k]);
        if (!known)
            fail_msg("%s %s %zu gives other figures for %s", name, damage, amount,
                     part.found.kernels[i]->name->symbol);
    }
    forget(&part);
    return part.found.count;
}

/* As fold does, with -s or without. */
static size_t wrap(struct inspect_bytes text, size_t width, bool at_blanks, char *wrapped)
{
    char *out = wrapped;

    while (text.size) {
        const char *end = memchr(text.data, '\n', text.size);
        size_t length = end ? (size_t)(end - text.data) : text.size;
        const char *blank = at_blanks && length > width ? memrchr(text.data, ' ', width) : NULL;
        size_t taken = blank ? (size_t)(blank - text.data) + 1 : length > width ? width : length;
        out = mempcpy(out, text.data, taken);
        *out++ = '\n';
        text = inspect_after(text, taken + (taken == length));
    }
    return (size_t)(out - wrapped);
}

static void check_wraps(const char *name, struct inspect_bytes text,
                        const struct inspect_found *whole)
{
    char *wrapped = malloc(2 * text.size + 1);

    for (size_t i = 0; i < 2 * (size_t)WIDEST; i++) {
        const char *damage = i % 2 ? "wrapped at blanks to" : "wrapped to";
        size_t width = i / 2 + 1;
        size_t count =
            check(whole, wrapped, wrap(text, width, i % 2, wrapped), name, damage, width);
        if (count && count < whole->count)
            fail_msg("%s %s %zu loses kernels", name, damage, width);
    }
    free(wrapped);
}

static void check_cuts(const char *name, struct inspect_bytes text,
                       const struct inspect_found *whole)
{
    for (size_t size = 0; size < text.size; size += 1 + 8 * (text.size / MOST_CUTS / 2))
        check(whole, text.data, size, name, "cut to", size);
}

static void check_each_text(void (*check_text)(const char *, struct inspect_bytes,
                                               const struct inspect_found *))
{
    static char text[1 << 20];

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size_t size = read_fixture(texts[i], text, sizeof text);
        struct reading whole = read_text(text, size);
        assert_true(whole.found.count > 0);
        check_text(texts[i], (struct inspect_bytes){text, size}, &whole.found);
        forget(&whole);
    }
}

TEST(a_wrapped_text_gives_no_other_figure)
{
    check_each_text(check_wraps);
}

TEST(a_cut_text_gives_no_other_figure)
{
    check_each_text(check_cuts);
}

static void check_linkage(const char *name, enum inspect_linkage linkage)
{
    char text[20000];
    struct reading reading = read_text(text, read_fixture(name, text, sizeof text));

    assert_true(reading.found.count > 0);
    for (size_t i = 0; i < reading.found.count; i++)
        assert_int_equal(reading.found.kernels[i]->image->linkage, linkage);
    forget(&reading);
}

TEST(only_nvlink_confirms_a_text)
{
    check_linkage("prelink.log", INSPECT_UNCONFIRMED);
    check_linkage("sm_90.log", INSPECT_UNCONFIRMED);
    check_linkage("linked_cuobjdump.txt", INSPECT_UNCONFIRMED);
    check_linkage("prelink_cuobjdump.txt", INSPECT_PRELINK);
    check_linkage("nvlink.log", INSPECT_LOADABLE);
    check_linkage("two_links.log", INSPECT_LOADABLE);
}

static bool rules_out_dynamic_smem(const char *name)
{
    static char contents[1 << 20];
    struct reading reading = read_text(contents, read_fixture(name, contents, sizeof contents));

    assert_true(reading.found.count > 0);
    bool ruled_out = reading.found.kernels[0]->no_dynamic_smem;
    forget(&reading);
    return ruled_out;
}

TEST(only_a_linked_cubin_rules_out_dynamic_shared_memory)
{
    assert_true(rules_out_dynamic_smem("static_and_stack.cubin"));
    assert_true(rules_out_dynamic_smem("sm_80.cubin"));
    assert_false(rules_out_dynamic_smem("static_and_dynamic.cubin"));
    assert_false(rules_out_dynamic_smem("static_and_stack.log"));
    assert_false(rules_out_dynamic_smem("relocatable.cubin"));
    assert_false(rules_out_dynamic_smem("gfx942.hsaco"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrapped_text_gives_no_other_figure),
        cmocka_unit_test(a_cut_text_gives_no_other_figure),
        cmocka_unit_test(only_nvlink_confirms_a_text),
        cmocka_unit_test(only_a_linked_cubin_rules_out_dynamic_shared_memory)};

    return cmocka_run_group_tests(tests, enter_fixtures, NULL);
}
