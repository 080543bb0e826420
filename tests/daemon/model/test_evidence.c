/* Each doubt widens the range, and measurements move it as docs/model.md says. */
#include "daemon/model/evidence.h"
#include "tests/daemon/model/fixture.h"

static struct model_gpu gpu;
static struct proto_measurement measurements[4];
static struct model_evidence evidence[4];

static void local_gpu(const char *name)
{
    named_gpu(name, &gpu);
    gpu.device.origin = PROTO_LIVE;
    gpu.device.measurements = (struct proto_list){measurements, 0};
}

/* Adds a conclusive count. Call model_learn() again after changing it. */
static struct proto_measurement *measure(struct proto_query query, int64_t count)
{
    struct proto_measurement *measurement = &measurements[gpu.device.measurements.count++];

    proto_init(&proto_measurement_message, measurement);
    measurement->kernel = query.kernel;
    measurement->count = count;
    measurement->repeats = 3;
    measurement->load = PROTO_LOAD_IDLE;
    model_learn(&gpu, evidence);
    return measurement;
}

static enum proto_basis basis(const struct proto_query *query)
{
    return ask(&gpu, query, MODEL_OCCUPANCY)->basis;
}

TEST(a_shortfall_lowers_heavier_shapes_only)
{
    struct proto_query same = shape(256, 96, 0), heavier = shape(256, 128, 4096),
                       lighter = shape(256, 32, 0);

    local_gpu("h100-sxm");
    measure(same, 200);
    assert_range(&gpu, &same, 200, 264);
    assert_range(&gpu, &heavier, 200, 264);
    assert_int_equal(basis(&heavier), PROTO_BY_MEASUREMENT);
    assert_range(&gpu, &lighter, 8 * 132, 8 * 132);
    assert_int_equal(basis(&lighter), PROTO_BY_MODEL);
    /* Ten SMs fewer may be ten that each held two blocks. */
    same.sm_margin = 10;
    assert_range(&gpu, &same, 180, 244);
}

TEST(a_count_in_doubt_never_lowers_capacity)
{
    struct proto_query query = shape(256, 96, 0);

    for (int doubt = 0; doubt < 4; doubt++) {
        local_gpu("h100-sxm");
        struct proto_measurement *measurement = measure(query, 200);
        measurement->sms_reached = 100;
        measurement->forced = doubt == 0;
        measurement->retired = doubt == 1;
        measurement->repeats = doubt == 2 ? 1 : 3;
        measurement->load = doubt == 3 ? PROTO_LOAD_BUSY : PROTO_LOAD_IDLE;
        model_learn(&gpu, evidence);
        assert_range(&gpu, &query, 264, 264);
    }
}

TEST(under_an_unknown_load_a_low_count_leaves_that_shape_uncertain)
{
    struct proto_query query = shape(256, 96, 0), lighter = shape(32, 16, 0);

    local_gpu("h100-sxm");
    struct proto_measurement *measurement = measure(query, 200);
    measurement->sms_reached = 100;
    measurement->load = PROTO_LOAD_UNKNOWN;
    model_learn(&gpu, evidence);
    assert_range(&gpu, &query, 200, 264);
    assert_int_equal(basis(&query), PROTO_BY_MEASUREMENT);
    assert_range(&gpu, &lighter, 32 * 132, 32 * 132);
    measure(query, 264);
    assert_range(&gpu, &query, 264, 264);
}

TEST(unreached_sms_lower_every_shape)
{
    struct proto_query lighter = shape(32, 16, 0);

    local_gpu("h100-sxm");
    measure(shape(1024, 64, 0), 120)->sms_reached = 120;
    model_learn(&gpu, evidence);
    assert_range(&gpu, &lighter, 32 * 120, 32 * 132);
}

TEST(a_count_never_passes_capacity_max)
{
    struct proto_query query = shape(256, 96, 0);

    local_gpu("h100-sxm");
    measure(query, 500);
    assert_range(&gpu, &query, 264, 264);
}

TEST(without_rules_only_counts_fit)
{
    struct proto_query lighter = shape(128, 32, 0), heavier = shape(256, 65, 0);

    local_gpu("rubin");
    struct proto_device device = gpu.device;
    PROTO_SET_TEXT(device.arch, "sm_109");
    device.threads_per_sm = 1024;
    device.regs_per_sm = 65536;
    model_gpu_init(&gpu, &device);
    assert_range(&gpu, &lighter, 0, 8 * 212);
    measure(shape(256, 64, 0), 4 * 212);
    assert_range(&gpu, &lighter, 4 * 212, 8 * 212);
    assert_range(&gpu, &heavier, 0, 3 * 212);
    /* A count settles nothing about the caller's share. */
    lighter.sm_margin = 12;
    assert_range(&gpu, &lighter, 0, 8 * 200);
}

TEST(a_probe_settles_clusters_of_its_size)
{
    struct proto_query probe = shape(128, 32, 200000), query = shape(384, 168, 0);

    local_gpu("h100-sxm");
    probe.kernel.cluster = query.kernel.cluster = 8;
    assert_true(ask(&gpu, &query, MODEL_OCCUPANCY)->capacity < 120);
    measure(probe, 120);
    assert_range(&gpu, &query, 120, 128);
    query.kernel.cluster = 4;
    assert_int_equal(basis(&query), PROTO_BY_MODEL);
}

/* Resident blocks that were reported from real cards, at one block per SM. */
TEST(published_cluster_counts_lie_in_the_range)
{
    static const struct {
        const char *gpu;
        int size, blocks;
    } reports[] = {{"h100-sxm", 8, 120}, {"h100-sxm", 16, 112}, {"h200", 4, 120}, {"b200", 2, 148},
                   {"b200", 4, 132},     {"b200", 6, 132},      {"b200", 8, 120}, {"b200", 16, 112},
                   {"gb200", 2, 152},    {"gb200", 4, 144},     {"gb200", 8, 120}};
    struct proto_query query = shape(1024, 64, 0);

    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        local_gpu(reports[i].gpu);
        query.kernel.cluster = reports[i].size;
        const struct proto_answer *answer = ask(&gpu, &query, MODEL_OCCUPANCY);
        assert_in_range(reports[i].blocks, answer->capacity, answer->capacity_max);
    }
}

TEST(a_count_does_not_settle_unknown_sgprs)
{
    struct proto_query query = shape(64, 32, 0), probe = query;

    local_gpu("mi300x");
    probe.kernel.sgprs = 16;
    measure(probe, 32 * 304);
    assert_range(&gpu, &query, 24 * 304, 32 * 304);
}

TEST(gfx90a_cooperative_needs_a_completed_launch)
{
    struct proto_query query = shape(256, 128, 0);

    local_gpu("mi250x");
    query.kernel.sgprs = 32;
    query.launch = PROTO_COOPERATIVE;
    struct proto_measurement *measurement = measure(query, 440);
    assert_range(&gpu, &query, 4 * 96, 4 * 110);
    measurement->cooperative = PROTO_COOPERATIVE_COMPLETED;
    measurement->cooperative_blocks = 440;
    model_learn(&gpu, evidence);
    assert_range(&gpu, &query, 440, 440);
}

TEST(a_lower_figure_of_the_driver_binds_cooperative_launches)
{
    struct proto_query query = shape(256, 96, 0);

    local_gpu("h100-sxm");
    measure(query, 264)->driver = 132;
    model_learn(&gpu, evidence);
    assert_range(&gpu, &query, 264, 264);
    query.launch = PROTO_COOPERATIVE;
    assert_range(&gpu, &query, 132, 264);
    assert_int_equal(basis(&query), PROTO_BY_DRIVER);
}

TEST(what_the_driver_answers_counts_under_any_load)
{
    struct proto_query query = shape(256, 96, 0), heavier = shape(256, 128, 0);

    for (enum proto_load load = PROTO_LOAD_BUSY; load <= PROTO_LOAD_UNKNOWN; load++) {
        local_gpu("h100-sxm");
        struct proto_measurement *measurement = measure(query, 100);
        measurement->load = load;
        measurement->forced = load == PROTO_LOAD_BUSY;
        measurement->driver = 132;
        measurement->repeats = 1;
        model_learn(&gpu, evidence);
        assert_range(&gpu, &query, 132, 264);
        assert_range(&gpu, &heavier, 132, 264);
        assert_int_equal(basis(&query), PROTO_BY_DRIVER);
        assert_false(gpu.device.typical);

        struct proto_query cooperative = query;
        cooperative.launch = PROTO_COOPERATIVE;
        measurement->driver = PROTO_UNSET;
        measurement->count = measurement->cooperative_blocks = 200;
        measurement->cooperative = PROTO_COOPERATIVE_COMPLETED;
        measurement->one_more = PROTO_COOPERATIVE_REFUSED;
        model_learn(&gpu, evidence);
        assert_range(&gpu, &cooperative, 200, 264);
    }
}

TEST(a_count_settles_the_pool_of_barriers)
{
    struct proto_query query = shape(128, 32, 0), probe = shape(32, 16, 0);

    query.kernel.barriers = 4;
    probe.kernel.barriers = 16;
    local_gpu("b300");
    assert_range(&gpu, &query, 8 * 148, 16 * 148);
    measure(probe, 2 * 148)->load = PROTO_LOAD_BUSY;
    model_learn(&gpu, evidence);
    assert_range(&gpu, &query, 8 * 148, 16 * 148);
    measure(probe, 4 * 148);
    assert_range(&gpu, &query, 16 * 148, 16 * 148);
    measure(probe, 2 * 148);
    assert_range(&gpu, &query, 8 * 148, 8 * 148);
    measurements[1].retired = measurements[2].retired = true;
    model_learn(&gpu, evidence);
    assert_range(&gpu, &query, 8 * 148, 16 * 148);
}

TEST(a_driver_that_ignores_barriers_is_no_disagreement)
{
    struct proto_query probe = shape(32, 16, 0);
    struct proto_error error;

    probe.kernel.barriers = 16;
    for (int hopper = 0; hopper < 2; hopper++) {
        local_gpu(hopper ? "h100-sxm" : "a100");
        struct proto_measurement *measurement = measure(probe, 4 * gpu.device.sms);
        measurement->driver = 32 * gpu.device.sms;
        measurement->one_more = PROTO_COOPERATIVE_STALLED;
        assert_int_equal(model_judge(&gpu.device, measurement, &error), 0);
        assert_int_equal(measurement->agrees, !hopper);
    }
}

TEST(a_count_of_plain_blocks_says_nothing_of_clusters_of_one)
{
    struct proto_query plain = shape(128, 32, 0), clustered = plain;

    clustered.kernel.clustered = true;
    local_gpu("h100-sxm");
    measure(plain, 16 * 132);
    assert_range(&gpu, &clustered, 8 * 132, 16 * 132);
    measure(clustered, 8 * 132);
    assert_true(gpu.device.typical);
    measure(clustered, 4 * 132);
    assert_range(&gpu, &clustered, 4 * 132, 16 * 132);
    assert_range(&gpu, &plain, 16 * 132, 16 * 132);
}

TEST(under_mps_nothing_fits_until_the_share_is_stated)
{
    struct proto_query query = shape(1024, 64, 0);

    local_gpu("a100");
    gpu.device.mps = true;
    model_learn(&gpu, evidence);
    assert_false(gpu.device.typical);
    measure(query, 108);
    assert_range(&gpu, &query, 0, 108);
    query.mps_percent = 100;
    assert_range(&gpu, &query, 108, 108);
    query.mps_percent = 50;
    assert_range(&gpu, &query, 54, 54);
}

TEST(an_older_hip_counts_half_of_a_wgps_lds)
{
    struct proto_query query = shape(128, 32, 18500);

    local_gpu("rx-7900-xtx");
    assert_range(&gpu, &query, 6 * 48, 6 * 48);
    query.launch = PROTO_COOPERATIVE;
    assert_range(&gpu, &query, 3 * 48, 6 * 48);
}

TEST(a_device_in_doubt_fits_nothing)
{
    struct proto_query query = shape(256, 96, 0);

    local_gpu("h100-sxm");
    measure(query, 264);
    PROTO_SET_TEXT(gpu.device.doubt, "not confirmed");
    assert_range(&gpu, &query, 0, 264);
}

TEST(shares_round_both_ways)
{
    struct proto_query query = shape(1024, 64, 0);

    local_gpu("a100");
    query.mps_percent = 50;
    assert_range(&gpu, &query, 54, 54);
    query.mps_percent = 33; /* 35.64 SMs */
    assert_range(&gpu, &query, 34, 36);

    local_gpu("mi300x");
    query = shape(1024, 128, 0);
    query.sm_margin = 20; /* three CUs on some XCDs */
    assert_range(&gpu, &query, 8 * 35, 284);
    query.sm_margin = PROTO_UNSET;
    proto_init_present(&proto_environment_message, &query.environment);
    PROTO_SET_TEXT(query.environment.hsa_cu_mask, "0-299"); /* four CUs, perhaps of one XCD */
    assert_range(&gpu, &query, 8 * 34, 300);

    local_gpu("rx-7900-xtx");
    query.kernel.regs = 192;
    PROTO_SET_TEXT(query.environment.hsa_cu_mask, "0x1f"); /* two WGPs and a half */
    assert_range(&gpu, &query, 2, 3);
}

TEST(a_gpu_is_typical_until_something_of_its_own_lowers_a_capacity)
{
    struct proto_query clustered = shape(256, 32, 200 * 1024);

    local_gpu("h100-sxm");
    measure(shape(256, 96, 0), 264)->driver = 132;
    assert_true(gpu.device.typical && gpu.device.typical_cooperative);
    clustered.kernel.cluster = 4;
    measure(clustered, 120)->model = 108;
    model_learn(&gpu, evidence);
    assert_true(gpu.device.typical && !gpu.device.typical_cooperative);
    measure(shape(128, 32, 0), 2111);
    assert_false(gpu.device.typical);

    local_gpu("h100-sxm");
    struct proto_device device = gpu.device;
    device.blocks_per_sm = 16;
    model_gpu_init(&gpu, &device);
    model_learn(&gpu, evidence);
    assert_false(gpu.device.typical);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shortfall_lowers_heavier_shapes_only),
        cmocka_unit_test(a_count_in_doubt_never_lowers_capacity),
        cmocka_unit_test(under_an_unknown_load_a_low_count_leaves_that_shape_uncertain),
        cmocka_unit_test(unreached_sms_lower_every_shape),
        cmocka_unit_test(a_count_never_passes_capacity_max),
        cmocka_unit_test(without_rules_only_counts_fit),
        cmocka_unit_test(a_probe_settles_clusters_of_its_size),
        cmocka_unit_test(published_cluster_counts_lie_in_the_range),
        cmocka_unit_test(a_count_does_not_settle_unknown_sgprs),
        cmocka_unit_test(gfx90a_cooperative_needs_a_completed_launch),
        cmocka_unit_test(a_lower_figure_of_the_driver_binds_cooperative_launches),
        cmocka_unit_test(what_the_driver_answers_counts_under_any_load),
        cmocka_unit_test(a_count_settles_the_pool_of_barriers),
        cmocka_unit_test(a_driver_that_ignores_barriers_is_no_disagreement),
        cmocka_unit_test(a_count_of_plain_blocks_says_nothing_of_clusters_of_one),
        cmocka_unit_test(under_mps_nothing_fits_until_the_share_is_stated),
        cmocka_unit_test(an_older_hip_counts_half_of_a_wgps_lds),
        cmocka_unit_test(a_device_in_doubt_fits_nothing),
        cmocka_unit_test(shares_round_both_ways),
        cmocka_unit_test(a_gpu_is_typical_until_something_of_its_own_lowers_a_capacity),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
