/* Cooperative launches on AMD, against the grids that AMD's own runtimes were seen to accept. */
#include "daemon/model/capacity.h"
#include "tests/daemon/model/fixture.h"

/* Blocks of 256 threads. Each capacity is the least that a release accepted. */
TEST(capacity_is_what_every_release_accepts_and_capacity_max_what_the_hardware_holds)
{
    static const struct {
        const char *device;
        int64_t vgprs, capacity, capacity_max;
    } rows[] = {
        {"rx-7900-xtx", 120, 96, 288}, /* 5.7.1; 6.3.3 accepts 192, and 7.2.4 accepts 240 */
        {"rx-9070-xt", 24, 256, 256},  {"rx-9070-xt", 96, 256, 256}, {"rx-9070-xt", 120, 128, 192},
        {"rx-9070-xt", 216, 64, 96},   {"mi355x", 64, 2048, 2048},   {"mi355x", 128, 1024, 1024},
        {"mi355x", 512, 256, 256},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct proto_query query = shape(256, rows[i].vgprs, 0);
        struct model_gpu gpu;

        named_gpu(rows[i].device, &gpu);
        query.kernel.sgprs = 32;
        assert_range(&gpu, &query, rows[i].capacity_max, rows[i].capacity_max);
        query.launch = PROTO_COOPERATIVE;
        assert_range(&gpu, &query, rows[i].capacity, rows[i].capacity_max);
    }
}

TEST(from_6_3_on_hip_counts_both_cus_of_a_wgp)
{
    struct proto_query query = shape(256, 120, 0);
    struct proto_error error;
    struct model_block block;
    struct model_gpu gpu;

    named_gpu("rx-7900-xtx", &gpu);
    assert_int_equal(model_read_kernel(&gpu, &query.kernel, &block, &error), 0);
    assert_int_equal(model_recent_hip_limit(&gpu, &block) * 48, 192);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            capacity_is_what_every_release_accepts_and_capacity_max_what_the_hardware_holds),
        cmocka_unit_test(from_6_3_on_hip_counts_both_cus_of_a_wgp),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
