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

TEST(a_static_kernel_of_separate_compilation_has_its_own_name)
{
    /* The symbol is from PyTorch, and c++filt gives this for its part from _ZN on. */
    assert_string_equal(
        look_up("__nv_static_48__a7f2b488_20_nvshmem_extension_cu_1bcdb709_35406_"
                "_ZN4c10d16symmetric_memory14barrier_kernelEPPjiiim",
                NULL)
            .demangled,
        "c10d::symmetric_memory::barrier_kernel(unsigned int**, int, int, int, unsigned long)");
    assert_string_equal(look_up("__nv_static_99__Z1kv", NULL).demangled, "__nv_static_99__Z1kv");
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

/* The names are those of vLLM, torch, cuBLAS, NCCL, flashinfer and Tensile, cut short. */
TEST(instances_share_a_family_that_matches_them)
{
    const char *pairs[][2] = {
        {"plain_kernel", "plain_kernel"},
        {"void vllm::moe::(anonymous namespace)::topk<1, float>(float*)", "vllm::topk"},
        {"void <unnamed>::store<8>(int)", "store"},
        {"std::enable_if<(((8)>(0))), void>::type v::k<b, 8>(b*)", "v::k"},
        {"void Kernel<float>(float*)", "Kernel"},
        {"void cutlass::device_kernel<flash::enable_sm90_or_later<flash::Fwd<2> > >(P)",
         "flash::Fwd"},
        {"void cutlass::Kernel2<cutlass_80_tensorop_bf16_256x128_tn>(P)", "cutlass_80_tensorop_*"},
        {"void ck_tile::kentry<256, 2, ck_tile::FmhaFwd<a> >(P)", "ck_tile::FmhaFwd"},
        {"nvjet_tst_64x64_64x16_2x1_v_bz_TNT", "nvjet_tst_*"},
        {"Cijk_Alik_Bljk_BBS_MT64x32x256", "Cijk_*"},
        {"ncclDevKernel_AllReduce_Sum_f32_RING_LL(Args)", "ncclDevKernel_*"},
        {"cross_device_reduce_1stage", "cross_device_reduce_1stage"},
        {"_ZN3sgl3act3mulI1aTnPFT_RKS3_EXadL", "sgl::mul"},
    };
    char family[INSPECT_FAMILY_SIZE];

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_string_equal(inspect_family(pairs[i][0], family), pairs[i][1]);
        assert_true(look_up(pairs[i][0], family).matches);
    }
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
        cmocka_unit_test(a_static_kernel_of_separate_compilation_has_its_own_name),
        cmocka_unit_test(the_brief_name_drops_return_type_and_parameters),
        cmocka_unit_test(instances_share_a_family_that_matches_them),
        cmocka_unit_test(control_characters_are_replaced),
        cmocka_unit_test(a_long_name_is_demangled),
        cmocka_unit_test(a_name_that_would_explode_stays_mangled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
