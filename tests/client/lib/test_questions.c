/* liboccd's calls, through its public header alone. */
#include "tests/client/lib/service.h"

TEST(an_answer_has_every_figure)
{
    occd_client *client = patient_client();
    struct occd_query query = h100_query(265);
    struct occd_answer *answer;

    assert_int_equal(occd_fit(client, &query, &answer), OCCD_OK);
    occd_close(client);
    assert_int_equal(answer->verdict, OCCD_DOES_NOT_FIT);
    assert_string_equal(answer->device, "h100-sxm");
    assert_string_equal(answer->arch, "sm_90");
    assert_true(answer->origin == OCCD_ORIGIN_CATALOG && answer->basis == OCCD_BASIS_MODEL);
    assert_true(answer->blocks_per_sm == 2 && answer->warps_per_sm == 16 &&
                answer->occupancy == 0.25);
    assert_true(answer->limits[OCCD_SHARED_MEMORY] == 4 &&
                answer->limits[OCCD_SGPRS] == OCCD_UNSET);
    assert_int_equal(answer->limiters, 1 << OCCD_REGISTERS);
    assert_true(answer->capacity == 264 && answer->capacity_max == 264 && answer->waves == 2);
    assert_true(answer->advice->regs == 80 && answer->advice->smem == OCCD_UNSET);
    assert_true(answer->headroom->regs == 32 && answer->advised_blocks_per_sm == 3);
    assert_null(answer->notes[0]);
    occd_free(answer);
}

TEST(a_brief_answer_has_three_figures_also_in_a_batch)
{
    occd_client *client = patient_client();
    struct occd_query queries[] = {h100_query(265), h100_query(264), h100_query(0)};
    struct occd_answer *answer, *answers[3];

    queries[0].brief = queries[2].brief = 1;
    assert_int_equal(occd_fit(client, &queries[0], &answer), OCCD_OK);
    assert_int_equal(occd_batch(client, queries, 3, answers), OCCD_OK);
    occd_close(client);
    for (int i = 0; i < 2; i++) {
        const struct occd_answer *brief = i ? answers[0] : answer;

        assert_int_equal(brief->verdict, OCCD_DOES_NOT_FIT);
        assert_true(brief->capacity == 264 && brief->capacity_max == 264);
        assert_true(brief->blocks_per_sm == OCCD_UNSET && !brief->advice && !brief->notes[0]);
        assert_string_equal(brief->device, "");
    }
    assert_true(answers[1]->verdict == OCCD_FITS && answers[1]->blocks_per_sm == 2);
    assert_int_equal(answers[2]->error, OCCD_ERROR_INVALID);
    occd_free(answer);
    for (int i = 0; i < 3; i++)
        occd_free(answers[i]);
}

TEST(shares_and_other_kernels_reach_the_daemon)
{
    occd_client *client = patient_client();
    struct occd_query query = h100_query(OCCD_UNSET), other = OCCD_QUERY_INIT;
    struct occd_answer *answer;

    other.threads = other.regs = 32;
    other.blocks = 10;
    query.with = &other;
    query.with_count = 1;
    query.sms = 100;
    query.sm_margin = 20;
    query.grid_per_sm = 2;
    query.launch = OCCD_COOPERATIVE;
    assert_int_equal(occd_limiter(client, &query, &answer), OCCD_OK);
    assert_true(answer->blocks == 160 && answer->capacity == 140);
    assert_int_equal(answer->verdict, OCCD_UNCERTAIN);
    assert_contains(answer->notes[0], "launch order");
    occd_free(answer);
    occd_close(client);
}

TEST(a_bad_query_gets_an_error_and_no_answer)
{
    occd_client *client = patient_client();
    struct occd_query query = h100_query(1), zeroed = {0};
    struct occd_answer *answer;

    assert_int_equal(occd_fit(client, &zeroed, &answer), OCCD_ERROR_INVALID);
    assert_contains(occd_error_message(client), "OCCD_QUERY_INIT");
    query.size += 8;
    assert_int_equal(occd_fit(client, &query, &answer), OCCD_ERROR_UNSUPPORTED);
    query = h100_query(-1);
    assert_int_equal(occd_fit(client, &query, &answer), OCCD_ERROR_INVALID);
    assert_contains(occd_error_message(client), "blocks");
    query = h100_query(1);
    query.launch = 3;
    assert_int_equal(occd_fit(client, &query, &answer), OCCD_ERROR_INVALID);
    query = h100_query(1);
    query.device = "h900";
    assert_int_equal(occd_occupancy(client, &query, &answer), OCCD_ERROR_UNKNOWN_DEVICE);
    assert_null(answer);
    assert_int_equal(occd_fit(NULL, &query, &answer), OCCD_ERROR_NO_MEMORY);
    assert_int_equal(verdict_on(client, 264), OCCD_FITS);
    assert_string_equal(occd_error_message(client), "");
    occd_close(client);
}

TEST(an_error_has_its_key)
{
    occd_client *client = patient_client();
    struct occd_query query = h100_query(1), other = h100_query(1);
    struct occd_answer *answer;

    query.sm_margin = 132;
    assert_int_equal(occd_fit(client, &query, &answer), OCCD_ERROR_INVALID);
    assert_string_equal(occd_error_key(client), "sm_margin");
    assert_int_equal(occd_batch(client, &query, 1, &answer), OCCD_OK);
    assert_string_equal(occd_error_key(client), "");
    assert_string_equal(answer->error_key, "sm_margin");
    occd_free(answer);
    query = h100_query(1);
    query.with = &other;
    query.with_count = 1;
    other.doubt = "not linked yet";
    assert_int_equal(occd_fit(client, &query, &answer), OCCD_ERROR_INVALID);
    assert_string_equal(occd_error_key(client), "with");
    occd_close(client);
}

TEST(a_batch_of_any_size_keeps_its_order)
{
    enum {
        COUNT = 25000
    };
    static struct occd_query queries[COUNT];
    static struct occd_answer *answers[COUNT];
    occd_client *client = patient_client();

    for (int i = 0; i < COUNT; i++) {
        queries[i] = h100_query(i % 300);
        queries[i].device = i % 7 == 0 ? "" : i % 2 ? "h20" : "NVIDIA H100 80GB HBM3";
        queries[i].static_smem = queries[i].sm_margin = 0;
        queries[i].max_threads = queries[i].required_threads = 256;
    }
    assert_int_equal(occd_batch(client, queries, COUNT, answers), OCCD_OK);
    for (int i = 0; i < COUNT; i++) {
        int bad = i % 7 == 0 || i % 300 == 0, capacity = i % 2 ? 156 : 264;

        assert_int_equal(answers[i]->error, bad ? OCCD_ERROR_INVALID : OCCD_OK);
        assert_int_equal(answers[i]->verdict, bad                   ? OCCD_NO_VERDICT
                                              : i % 300 <= capacity ? OCCD_FITS
                                                                    : OCCD_DOES_NOT_FIT);
        assert_int_equal(answers[i]->error_message[0] != '\0', bad);
        occd_free(answers[i]);
    }
    assert_int_equal(occd_batch(client, NULL, 0, NULL), OCCD_OK);
    occd_close(client);
}

TEST(devices_and_sweeps_are_arrays_that_end_with_null)
{
    static const int64_t cliffs[] = {64, 80, 128, 256};
    occd_client *client = patient_client();
    struct occd_query query = h100_query(264);
    struct occd_device **devices, *device;
    struct occd_step **steps;
    int64_t mi300x_cus = 0;

    assert_int_equal(occd_devices(client, OCCD_LIST_CATALOG, &devices), OCCD_OK);
    for (struct occd_device **at = devices; *at; at++)
        mi300x_cus +=
            strcmp((*at)->id, "mi300x") == 0 && (*at)->vendor == OCCD_AMD ? (*at)->sms : 0;
    assert_int_equal(mi300x_cus, 304);
    assert_int_equal(occd_find_device(client, "H100 PCIe", &device), OCCD_OK);
    assert_true(device->sms == 114 && device->clusters && device->pci[0] == '\0');

    assert_int_equal(occd_sweep(client, &query, OCCD_OVER_REGS, &steps), OCCD_OK);
    for (size_t i = 0; i < COUNT_OF(cliffs); i++)
        assert_true(steps[i]->to == cliffs[i] && steps[i]->capacity == (4 - (int64_t)i) * 132);
    assert_null(steps[COUNT_OF(cliffs)]);
    occd_free((void *)devices);
    occd_free(device);
    occd_free((void *)steps);
    occd_close(client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_has_every_figure),
        cmocka_unit_test(a_brief_answer_has_three_figures_also_in_a_batch),
        cmocka_unit_test(shares_and_other_kernels_reach_the_daemon),
        cmocka_unit_test(a_bad_query_gets_an_error_and_no_answer),
        cmocka_unit_test(an_error_has_its_key),
        cmocka_unit_test(a_batch_of_any_size_keeps_its_order),
        cmocka_unit_test(devices_and_sweeps_are_arrays_that_end_with_null),
    };

    return cmocka_run_group_tests(tests, set_up_service, tear_down_service);
}
