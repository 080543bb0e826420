/* Names, as people and drivers write them. */
#include "daemon/model/catalog.h"
#include "tests/daemon/model/fixture.h"

struct spelling {
    const char *typed, *id;
};

static void assert_spellings(const struct spelling *names, size_t count)
{
    struct model_gpu gpu;

    for (size_t i = 0; i < count; i++) {
        named_gpu(names[i].typed, &gpu);
        assert_string_equal(gpu.device.id, names[i].id);
    }
}

TEST(spellings_lead_to_the_same_gpu)
{
    static const struct spelling names[] = {
        {"H100 SXM", "h100-sxm"},
        {"H100 80GB", "h100"},
        {"rtx4090", "rtx-4090"},
        {"4090", "rtx-4090"},
        {"NVIDIA A6000", "rtx-a6000"},
        {"NVIDIA L4 Tensor Core GPU", "l4"},
        {"A100-SXM4-80GB", "a100-80gb"},
        {"Quadro T2000 with Max-Q Design", "quadro-t2000"},
        {"7900 XTX", "rx-7900-xtx"},
        {"MI300X CPX", "mi300x-cpx"},
        /* Slurm's types. */
        {"nvidia_a100-sxm4-80gb", "a100-80gb"},
        {"tesla_v100s-pcie-32gb", "v100s"},
        {"nvidia_a100_3g.39gb", "a100-mig-3g"},
        {"nvidia_h100_80gb_hbm3_2g.20gb", "h100-sxm-mig-2g"},
        {"h100_2g.20gb", "h100-mig-2g"},
        /* Kubernetes' labels. */
        {"NVIDIA-H100-80GB-HBM3", "h100-sxm"},
        {"Tesla-T4-SHARED", "t4"},
        {"NVIDIA-A100-SXM4-40GB-MIG-1g.5gb-SHARED", "a100-mig-1g"},
        {"NVIDIA-H100-PCIe-MIG-1g.10gb.me", "h100-pcie-mig-1g.10gb"},
        {"AMD_Instinct_MI300X_OAM", "mi300x"},
        {"AMD_Instinct_MI325_OAM", "mi325x"},
        {"AMD_Radeon_PRO_W7900", "pro-w7900"},
        /* MIG and vGPU. */
        {"NVIDIA A100 80GB PCIe MIG 7g.80gb", "a100-mig-7g"},
        {"NVIDIA RTX PRO 6000 Blackwell Server Edition MIG 2g.48gb+me.all", "rtx-pro-6000-mig-2g"},
        {"NVIDIA A10-24Q", "a10"},
        {"GRID A100DX-80C", "a100-80gb"},
        {"NVIDIA RTX6000-Ada-48Q", "rtx-6000-ada"},
        {"GRID A100D-3-40C", "a100-mig-3g"},
        {"GRID A100X-1-5CME", "a100-mig-1g"},
        {"NVIDIA H100L-1-12C", "h100-nvl-mig-1g.12gb"},
        /* Architectures. */
        {"sm_90a", "sm_90"},
        {"sm90", "sm_90"},
        {"9.0", "sm_90"},
        {"12.0f", "sm_120"},
        {"GFX942:sramecc+:xnack-", "gfx942"},
    };

    assert_spellings(names, COUNT_OF(names));
}

/* Each name and count is a driver's, from a public log. */
TEST(a_drivers_name_covers_the_count_that_it_reported)
{
    static const struct {
        const char *name, *arch;
        int64_t sms;
    } cards[] = {
        {"Tesla P100-PCIE-16GB", "sm_60", 56},
        {"Tesla T4", "sm_75", 40},
        {"Quadro T1000", "sm_75", 14},
        {"NVIDIA PG506-230", "sm_80", 124},
        {"NVIDIA A10G", "sm_86", 80},
        {"NVIDIA RTX A6000", "sm_86", 84},
        {"NVIDIA GeForce RTX 3060", "sm_86", 28},
        {"NVIDIA GeForce RTX 3080", "sm_86", 68},
        {"NVIDIA GeForce RTX 3050 Ti Laptop GPU", "sm_86", 20},
        {"NVIDIA GeForce RTX 3080 Laptop GPU", "sm_86", 48},
        {"Orin", "sm_87", 8},
        {"Orin", "sm_87", 16},
        {"NVIDIA L4", "sm_89", 58},
        {"NVIDIA RTX 6000 Ada Generation", "sm_89", 142},
        {"NVIDIA GeForce RTX 4060 Laptop GPU", "sm_89", 24},
        {"NVIDIA GeForce RTX 4090", "sm_89", 128},
        {"NVIDIA H100 80GB HBM3", "sm_90", 132},
        {"NVIDIA H800 PCIe", "sm_90", 114},
        {"NVIDIA H200 MIG 3g.71gb", "sm_90", 60},
        {"NVIDIA GB200 MIG 1g.47gb", "sm_100", 18},
        {"NVIDIA GB200 MIG 1g.47gb", "sm_100", 32},
        {"NVIDIA B300 SXM6 AC MIG 1g.34gb", "sm_103", 18},
        {"NVIDIA Thor", "sm_110", 20},
        {"NVIDIA GeForce RTX 5050 Laptop GPU", "sm_120", 20},
        {"NVIDIA GeForce RTX 5090 Laptop GPU", "sm_120", 82},
        {"NVIDIA RTX PRO 6000 Blackwell Server Edition MIG 1g.24gb", "sm_120", 46},
        {"AMD Instinct MI250X / MI250", "gfx90a", 104},
        {"AMD Instinct MI250X", "gfx90a", 110},
        {"AMD Instinct MI300A Accelerator", "gfx942", 228},
        {"AMD Instinct MI300X VF", "gfx942", 304},
        {"AMD Instinct MI308X HF VF", "gfx942", 80},
        {"AMD Radeon 890M Graphics", "gfx1150", 8},
        {"AMD Radeon(TM) 8060S Graphics", "gfx1151", 20},
    };
    struct model_gpu gpu;

    for (size_t i = 0; i < COUNT_OF(cards); i++) {
        named_gpu(cards[i].name, &gpu);
        assert_string_equal(gpu.device.arch, cards[i].arch);
        assert_in_range(cards[i].sms, gpu.device.sms, proto_or(gpu.device.sms_max, gpu.device.sms));
    }
}

TEST(a_name_of_several_cards_fits_only_what_the_smallest_holds)
{
    /* With 384 threads of 168 registers, an SM holds one block. */
    static const struct {
        const char *name;
        int64_t fewest, most;
    } names[] = {
        {"h800", 114, 132},
        {"h100", 114, 132},
        {"h100-mig-2g", 30, 32},
        {"jetson-agx-orin", 6, 16},
    };
    struct model_gpu gpu;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct proto_query query = shape(384, 168, 0);

        named_gpu(names[i].name, &gpu);
        query.blocks = names[i].fewest;
        assert_int_equal(ask(&gpu, &query, MODEL_FIT)->verdict, PROTO_FITS);
        query.blocks = names[i].most + 1;
        assert_int_equal(ask(&gpu, &query, MODEL_FIT)->verdict, PROTO_DOES_NOT_FIT);
        query.blocks = names[i].most;
        assert_int_equal(ask(&gpu, &query, MODEL_FIT)->verdict, PROTO_UNCERTAIN);
        query.sms = names[i].most;
        assert_int_equal(ask(&gpu, &query, MODEL_FIT)->verdict, PROTO_FITS);
    }
}

TEST(a_target_after_a_name_is_kept)
{
    struct model_gpu gpu;

    named_gpu("AMD Instinct MI300X (gfx942:sramecc+:xnack-)", &gpu);
    assert_string_equal(gpu.device.id, "mi300x");
    assert_string_equal(gpu.device.target, "gfx942:sramecc+:xnack-");
    assert_int_equal(gpu.device.sms, 304);
}

TEST(no_name_leads_to_another_entry)
{
    struct model_catalog *catalog = the_catalog();

    for (size_t i = 0; i < catalog->count; i++) {
        const struct model_catalog_row *row = &model_catalog_rows[i];
        const struct spelling own[] = {{row->id, row->id}, {row->name, row->id}};
        char aliases[512], *rest = NULL;

        assert_ptr_equal(model_catalog_get(catalog, row->id), &catalog->gpus[i]);
        assert_spellings(own, COUNT_OF(own));
        snprintf(aliases, sizeof aliases, "%s", row->aliases ? row->aliases : "");
        for (char *alias = strtok_r(aliases, "|", &rest); alias; alias = strtok_r(NULL, "|", &rest))
            assert_spellings(&(struct spelling){alias, row->id}, 1);
    }
}

TEST(every_row_has_rules_a_source_and_even_dies)
{
    for (size_t i = 0; i < the_catalog()->count; i++) {
        const struct model_catalog_row *row = &model_catalog_rows[i];

        assert_true(the_catalog()->gpus[i].has_rules && row->sources && row->sms);
        assert_true(row->sms_max == 0 || row->sms_max > row->sms);
        assert_true(row->xcds == 0 || (row->sms % row->xcds == 0 && row->sms_max % row->xcds == 0));
    }
}

TEST(an_unknown_name_is_never_taken_for_a_known_one)
{
    static const char *const names[] = {
        "",
        "nvidia",
        "NVIDIA Graphics Device",
        "AMD Radeon Graphics",
        "AMD Radeon Graphics (gfx1151)",
        "AMD Instinct MI300X (gfx90a)",
        "AMD Radeon 3090",
        "Tesla M60",
        "NVIDIA A100-SXM-64GB",
        "NVIDIA GeForce RTX 5070 SUPER",
        "rtx6000",
        "A100 MIG",
        "NVIDIA A100-SXM4-40GB MIG 1c.3g.20gb",
        "NVIDIA H100 80GB HBM3 MIG 3g.47gb",
        "NVIDIA H20 MIG 3g.48gb",
        "NVIDIA H20-3-48C",
        "NVIDIA L4 MIG 1g.6gb",
        "MI300A DPX",
        "3g.40gb",
        "-1g",
        "-1-1C",
        "9.",
        "9.00",
        "9.0.1",
    };
    struct proto_error error;
    struct model_gpu gpu;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (model_catalog_find(the_catalog(), names[i], &gpu, &error))
            fail_msg("'%s' was taken", names[i]);
        assert_int_equal(error.code, PROTO_UNKNOWN_DEVICE);
        assert_contains(error.message, "`device` sm_XX `sms` N");
    }
}

TEST(only_names_of_the_same_model_are_listed_and_as_other_gpus)
{
    static const char *const cases[][2] = {
        {"h100-smx", "other GPUs: h100, h100-sxm, h100-pcie, h100-nvl, h100-cnx"},
        {"h100-mig-1g", "other GPUs: h100-mig-1g.10gb, h100-mig-1g.20gb, "},
        {"rtx6000", "other GPUs: rtx-pro-6000, rtx-6000d, quadro-rtx-6000, rtx-6000-ada"},
    };
    struct proto_error error;
    struct model_gpu gpu;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(model_catalog_find(the_catalog(), cases[i][0], &gpu, &error));
        assert_contains(error.message, cases[i][1]);
    }
    assert_null(model_catalog_find(the_catalog(), "NVIDIA GeForce RTX 6090", &gpu, &error));
    assert_null(strstr(error.message, "other GPUs"));
}

TEST(an_unknown_architecture_gets_no_neighbours_rules)
{
    static const char *const names[] = {"sm_109", "sm_122", "sm_91", "gfx1250", "gfx1010"};
    struct proto_query query = shape(32, 16, 0);
    struct model_gpu gpu;

    query.sms = 100;
    query.blocks = 1;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        named_gpu(names[i], &gpu);
        const struct proto_answer *answer = ask(&gpu, &query, MODEL_FIT);
        assert_int_equal(answer->verdict, PROTO_UNCERTAIN);
        assert_int_equal(answer->blocks_per_sm, 0);
        assert_true(has_note(answer, names[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_lead_to_the_same_gpu),
        cmocka_unit_test(a_drivers_name_covers_the_count_that_it_reported),
        cmocka_unit_test(a_name_of_several_cards_fits_only_what_the_smallest_holds),
        cmocka_unit_test(a_target_after_a_name_is_kept),
        cmocka_unit_test(no_name_leads_to_another_entry),
        cmocka_unit_test(every_row_has_rules_a_source_and_even_dies),
        cmocka_unit_test(an_unknown_name_is_never_taken_for_a_known_one),
        cmocka_unit_test(only_names_of_the_same_model_are_listed_and_as_other_gpus),
        cmocka_unit_test(an_unknown_architecture_gets_no_neighbours_rules),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
