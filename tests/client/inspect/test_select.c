/* Which image a device gets, and what reaches the query. The figures are those of sources/. */
#include <stdio.h>

#include "client/inspect/api/listed.h"
#include "tests/client/inspect/fixture.h"

struct outcome {
    int result;
    struct proto_query query;
    struct proto_notes notes, candidates;
    struct proto_error error;
};

static struct proto_query blank_query(void)
{
    struct proto_query query;

    proto_init(&proto_query_message, &query);
    return query;
}

static void choose(void *filling)
{
    inspect_choose(filling);
}

/* Up to two files, with a space between. */
static struct outcome apply_typed(const char *files, const char *pattern, const char *target,
                                  struct proto_query typed)
{
    struct call call = {0};
    struct inspect_filling filling = {
        &call, {.build = occd_build_open(pattern)}, call_device_of(&call, target), typed, {0}};
    char first[64], second[64];
    int count = sscanf(files, "%63s %63s", first, second);

    occd_build_add_path(filling.source.build, first, NULL);
    if (count > 1)
        occd_build_add_path(filling.source.build, second, NULL);
    int result = call_try(&call, choose, &filling) ? 0 : -1;
    call_end(&call, NULL);
    occd_build_close(filling.source.build);
    return (struct outcome){result, filling.query, filling.notes, call.candidates, call.error};
}

static struct outcome apply(const char *files, const char *pattern, const char *target)
{
    return apply_typed(files, pattern, target, blank_query());
}

/* Asserts that nothing stands between the figures and a verdict. */
static struct outcome certain(const char *files, const char *pattern, const char *target)
{
    struct proto_query typed = blank_query();

    typed.max_threads = 1024; /* which a log does not show */
    struct outcome outcome = apply_typed(files, pattern, target, typed);
    assert_string_equal(outcome.error.message, "");
    assert_string_equal(outcome.query.doubt, "");
    assert_string_equal(outcome.query.cannot_load, "");
    return outcome;
}

static bool noted(const struct proto_notes *notes, const char *part)
{
    for (const char *note = NULL; (note = proto_next_note(notes, note));)
        if (strstr(note, part))
            return true;
    return false;
}

static void check_image(const char *files, const char *device, const char *expected)
{
    struct outcome outcome = certain(files, "plain", device);
    char wanted[64];

    snprintf(wanted, sizeof wanted, "plain for %s: ", expected);
    assert_contains(outcome.notes.text, wanted);
}

static void check_cannot_load(const char *files, const char *device, const char *present)
{
    struct outcome outcome = apply(files, "plain", device);

    assert_int_equal(outcome.result, 0);
    assert_contains(outcome.query.cannot_load, present);
}

static void check_doubt(const char *files, const char *pattern, const char *device, const char *why)
{
    struct outcome outcome = apply(files, pattern, device);

    assert_int_equal(outcome.result, 0);
    assert_string_equal(outcome.query.cannot_load, "");
    assert_contains(outcome.query.doubt, why);
}

TEST(nvidia_loads_the_newest_cubin_of_its_major_version)
{
    check_image("plain.fatbin", "sm_80", "sm_80");
    check_image("plain.fatbin", "sm_89", "sm_86");
    check_image("plain.fatbin", "sm_90", "sm_90a");
    check_image("plain.fatbin", "sm_103", "sm_100f");
    check_image("sm_80.fatbin", "sm_89", "sm_80");
    check_image("sm_120.cubin", "sm_121", "sm_120");
    check_image("libkernels.so", "sm_100", "sm_100a");
}

TEST(without_a_usable_image_the_others_are_named)
{
    check_cannot_load("libkernels.so", "sm_103", "sm_80, sm_90, sm_100a");
    check_cannot_load("plain.fatbin", "sm_75", "sm_80, sm_80 (PTX), sm_86");
    check_cannot_load("sm_86.cubin", "sm_80", "sm_86");
    check_cannot_load("sm_80.cubin", "sm_90", "sm_80");
    check_cannot_load("sm_80.cubin", "gfx942", "sm_80");
    check_cannot_load("ptxas.log", "sm_120", "sm_80, sm_90, sm_100a");
    check_cannot_load("libhip.so", "gfx950", "gfx90a:xnack+, gfx90a:xnack-, gfx942");
    check_cannot_load("generic.hsaco", "gfx90a", "gfx9-4-generic");
}

TEST(the_image_is_chosen_for_each_container)
{
    struct outcome outcome = apply("sm_80.fatbin libtwins.so", "plain", "sm_90");

    assert_contains(outcome.query.cannot_load, "built for sm_80");
}

TEST(amd_matches_processor_and_features)
{
    check_image("libhip.so", "gfx90a:sramecc+:xnack-", "gfx90a:xnack-");
    check_image("v3.bundle", "gfx90a:sramecc+:xnack+", "gfx90a:xnack+");
    check_image("v2.bundle", "gfx942:sramecc+:xnack-", "gfx942");
    check_image("generic.hsaco", "gfx950", "gfx9-4-generic");
}

TEST(code_without_final_registers_is_a_doubt)
{
    check_doubt("plain.fatbin", "plain", "sm_120", "PTX");
    check_doubt("lz4.fatbin", "plain", "sm_100", "PTX");
    check_doubt("kernels.ptx", "plain", "sm_90", "PTX");
    check_doubt("sm_90.cubin ptx.fatbin", "plain", "sm_90", "PTX");
    check_doubt("lto.fatbin", "caller", "sm_90", "intermediate code");
    check_doubt("hip_rdc.o", "plain", "gfx942", "intermediate code");
    check_doubt("hip_package.o", "plain", "gfx942", "intermediate code");
    check_doubt("caller.o", "caller", "sm_90", "before the device link");
    check_doubt("relocatable.cubin", "plain", "sm_90", "before the device link");
    check_doubt("prelink_cuobjdump.txt", "caller", "sm_90", "before the device link");
    check_doubt("gfx942.remarks", "padded", "gfx942", "remarks");
    check_doubt("ptxas.log", "tensor", "sm_100", "tensor memory");
    check_doubt("ptxas.log", "bounded_192", "sm_80", "no launch bounds");
    check_doubt("sm_80.cubin", "plain", "sm_87", "Tegra");
    assert_int_equal(apply("ptx.fatbin", "bounded_192", "sm_90").query.max_threads, 192);
}

TEST(the_linked_figures_replace_those_from_before)
{
    const char *files[] = {"liblinked.so", "liblinked.a", "nvlink.log"};

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct proto_kernel kernel = certain(files[i], NULL, "sm_90").query.kernel;
        assert_true(kernel.regs > 100);
        assert_int_equal(kernel.barriers, 4);
        assert_int_equal(kernel.static_smem, 1024);
    }
}

TEST(the_reserve_is_never_part_of_the_static_size)
{
    const char *files[] = {"sm_90.cubin", "abi7_sm_90.cubin", "libkernels.so",
                           "zstd.fatbin", "ptxas.log",        "cuobjdump.txt"};

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_int_equal(certain(files[i], "shared_49152", "sm_90").query.kernel.static_smem,
                         49152);
        assert_int_equal(certain(files[i], "plain", "sm_90").query.kernel.static_smem, 0);
    }
    /* This text names no target, so it may be of sm_90a. */
    struct outcome bare = apply("bare_cuobjdump.txt", "shared_49152", "sm_90");
    assert_string_equal(bare.error.message, "");
    assert_string_equal(bare.query.cannot_load, "");
    assert_contains(bare.query.doubt, "may use setmaxnreg");
    assert_int_equal(bare.query.kernel.static_smem, 49152);
    assert_int_equal(apply("bare_cuobjdump.txt", "plain", "sm_90").query.kernel.static_smem, 0);
    assert_int_equal(certain("cuobjdump.txt", "shared_49152", "sm_86").query.kernel.static_smem,
                     49152);
    assert_int_equal(apply("relocatable.cubin", "shared_13312", "sm_90").query.kernel.static_smem,
                     13312);
}

TEST(the_launch_attributes_reach_the_query)
{
    assert_int_equal(certain("libkernels.so", "bounded_192", "sm_90").query.max_threads, 192);
    assert_int_equal(certain("libkernels.so", "barriers_6", "sm_90").query.kernel.barriers, 6);
    assert_int_equal(certain("abi7_sm_90.cubin", "barriers_6", "sm_90").query.kernel.barriers, 6);
    assert_int_equal(certain("libkernels.so", "cluster_4", "sm_90").query.kernel.cluster, 4);
    assert_true(certain("libkernels.so", "tensor", "sm_100").query.kernel.tensor_memory);
    assert_false(certain("libkernels.so", "plain", "sm_100").query.kernel.tensor_memory);
    assert_int_equal(certain("two_notes.hsaco", "first", "gfx942").query.kernel.threads, 16 * 8);

    struct proto_kernel kernel = certain("cu_mode.hsaco", "plain", "gfx1100").query.kernel;
    assert_true(kernel.cu_mode && kernel.wave == 64);
    kernel = certain("gfx1100.hsaco", "plain", "gfx1100").query.kernel;
    assert_true(!kernel.cu_mode && kernel.wave == 32);
}

TEST(different_kernels_are_listed_and_equal_ones_are_not)
{
    struct outcome outcome = apply("libkernels.so", "allreduce*", "sm_90");

    assert_int_equal(outcome.error.code, PROTO_INVALID);
    assert_int_equal(outcome.candidates.count, 2);
    assert_true(noted(&outcome.candidates, "train::allreduce<8>(float*)"));
    assert_true(noted(&outcome.candidates, "train::allreduce<72>(float*)"));

    outcome = certain("libkernels.so", "[pt][le][an][is][no]*", "sm_90");
    assert_true(noted(&outcome.notes, "2 kernels match"));
}

TEST(one_name_gets_the_most_of_each_of_its_copies)
{
    struct outcome outcome = certain("libtwins.so", "twin", "sm_90");

    assert_int_equal(outcome.query.kernel.static_smem, 8192);
    assert_int_equal(outcome.query.kernel.barriers, 4);
    assert_true(noted(&outcome.notes, "heaviest"));
}

TEST(a_pattern_that_matches_nothing_is_an_error)
{
    struct outcome outcome = apply("zstd.fatbin", "allgather", "sm_90");

    assert_int_equal(outcome.result, -1);
    assert_contains(outcome.error.message, "no kernel matches 'allgather'");
}

TEST(a_lighter_typed_figure_is_a_doubt_and_a_heavier_one_a_note)
{
    struct proto_query typed = blank_query();

    typed.kernel.static_smem = 100;
    struct outcome outcome = apply_typed("sm_90.cubin", "shared_13312", "sm_90", typed);
    assert_contains(outcome.query.doubt, "`static_smem` gives 100");

    typed.kernel.static_smem = 20000;
    outcome = apply_typed("sm_90.cubin", "shared_13312", "sm_90", typed);
    assert_string_equal(outcome.query.doubt, "");
    assert_int_equal(outcome.query.kernel.static_smem, 20000);
    assert_true(noted(&outcome.notes, "more than the 13312"));

    typed = blank_query();
    typed.kernel.vgprs = 65;
    outcome = apply_typed("gfx942.hsaco", "accumulating", "gfx942", typed);
    assert_contains(outcome.query.doubt, "needs 132");
}

TEST(what_no_launch_can_change_is_refused)
{
    struct proto_query typed = blank_query();

    typed.kernel.cluster = 2;
    assert_int_equal(apply_typed("libkernels.so", "cluster_4", "sm_90", typed).result, -1);
    typed = blank_query();
    typed.kernel.wave = 64;
    assert_int_equal(apply_typed("gfx1100.hsaco", "plain", "gfx1100", typed).result, -1);
    typed = blank_query();
    typed.kernel.cu_mode = true;
    assert_int_equal(apply_typed("gfx1100.hsaco", "plain", "gfx1100", typed).result, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvidia_loads_the_newest_cubin_of_its_major_version),
        cmocka_unit_test(without_a_usable_image_the_others_are_named),
        cmocka_unit_test(the_image_is_chosen_for_each_container),
        cmocka_unit_test(amd_matches_processor_and_features),
        cmocka_unit_test(code_without_final_registers_is_a_doubt),
        cmocka_unit_test(the_linked_figures_replace_those_from_before),
        cmocka_unit_test(the_reserve_is_never_part_of_the_static_size),
        cmocka_unit_test(the_launch_attributes_reach_the_query),
        cmocka_unit_test(different_kernels_are_listed_and_equal_ones_are_not),
        cmocka_unit_test(one_name_gets_the_most_of_each_of_its_copies),
        cmocka_unit_test(a_pattern_that_matches_nothing_is_an_error),
        cmocka_unit_test(a_lighter_typed_figure_is_a_doubt_and_a_heavier_one_a_note),
        cmocka_unit_test(what_no_launch_can_change_is_refused),
    };

    return cmocka_run_group_tests(tests, enter_fixtures, NULL);
}
