/* What must hold for every shape on every GPU of the catalog. */
#include "tests/daemon/model/fixture.h"

#define ROUNDS 200000

static const struct model_gpu *random_question(uint64_t *seed, struct proto_query *query)
{
    const struct model_catalog *catalog = the_catalog();
    const struct model_gpu *gpu =
        &catalog->gpus[random_between(seed, 0, (int64_t)catalog->count - 1)];
    struct proto_kernel *kernel = &query->kernel;

    *query = shape(random_between(seed, 1, 1100 >> random_between(seed, 0, 3)),
                   random_between(seed, 1, 280 >> random_between(seed, 0, 3)),
                   random_between(seed, 0, 250000 >> random_between(seed, 0, 10)));
    if (random_between(seed, 0, 3) == 0)
        kernel->static_smem = random_between(seed, 0, 30000);
    if (gpu->device.vendor == PROTO_NVIDIA) {
        kernel->barriers = random_between(seed, 0, 3) ? 1 : random_between(seed, 0, 15);
        kernel->carveout = random_between(seed, 0, 3) ? PROTO_UNSET : random_between(seed, 0, 100);
    } else {
        kernel->sgprs = random_between(seed, 1, 111);
        kernel->wave = gpu->arch->wgp && random_between(seed, 0, 1) ? 32 : 64;
        kernel->cu_mode = random_between(seed, 0, 1);
    }
    return gpu;
}

static int64_t blocks_per_sm(const struct model_gpu *gpu, const struct proto_query *query)
{
    return ask(gpu, query, MODEL_OCCUPANCY)->blocks_per_sm;
}

TEST(more_of_a_resource_never_raises_capacity)
{
    struct proto_query query;
    uint64_t seed = 1;

    for (int round = 0; round < ROUNDS; round++) {
        const struct model_gpu *gpu = random_question(&seed, &query);
        bool nvidia = gpu->device.vendor == PROTO_NVIDIA;
        int64_t *resources[] = {&query.kernel.threads, &query.kernel.regs, &query.kernel.smem,
                                nvidia ? &query.kernel.barriers : &query.kernel.sgprs,
                                &query.sm_margin};
        int64_t most_added[] = {64, 16, 5000, 1, 5};
        int64_t which = random_between(&seed, 0, 4);

        if (gpu->device.sms <= 10) /* the margin could leave none */
            continue;
        query.sm_margin = random_between(&seed, 0, 5);
        query.launch = (enum proto_launch)random_between(&seed, 1, 3);
        if (gpu->device.clusters && random_between(&seed, 0, 1))
            query.kernel.cluster = random_between(&seed, 2, 16);
        struct proto_answer before = *ask(gpu, &query, MODEL_OCCUPANCY);
        *resources[which] += random_between(&seed, 1, most_added[which]);
        const struct proto_answer *after = ask(gpu, &query, MODEL_OCCUPANCY);
        assert_true(before.capacity >= 0 && before.capacity <= before.capacity_max);
        assert_true(before.capacity == before.capacity_max || before.notes.count > 0);
        /* HIP's rounding is uneven: it accepts more blocks of 96 VGPRs than of 88. */
        bool hip_rounds =
            which == 1 && query.launch == PROTO_COOPERATIVE && gpu->arch->sm.reg_unit == 24;
        assert_true(after->capacity <= before.capacity || hip_rounds);
        assert_true(after->capacity_max <= before.capacity_max);
    }
}

TEST(following_the_advice_gains_the_block_and_one_unit_more_does_not)
{
    struct proto_query query;
    uint64_t seed = 2;
    int advised = 0;

    for (int round = 0; round < ROUNDS; round++) {
        const struct model_gpu *gpu = random_question(&seed, &query);
        struct proto_answer answer = *ask(gpu, &query, MODEL_LIMITER);
        struct proto_kernel *kernel = &query.kernel;
        int64_t *figures[] = {&kernel->threads, &kernel->regs,        &kernel->sgprs,
                              &kernel->smem,    &kernel->static_smem, &kernel->barriers};
        int64_t advice[] = {answer.advice.threads,     answer.advice.regs,
                            answer.advice.sgprs,       answer.advice.smem,
                            answer.advice.static_smem, answer.advice.barriers};

        if (!answer.tuning.present || !proto_given(answer.tuning.blocks_per_sm))
            continue;
        advised++;
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            *figures[i] = proto_or(advice[i], *figures[i]);
        assert_true(answer.tuning.blocks_per_sm > answer.blocks_per_sm);
        assert_int_equal(blocks_per_sm(gpu, &query), answer.tuning.blocks_per_sm);
        for (size_t i = 0; i < COUNT_OF(figures); i++) {
            if (!proto_given(advice[i]))
                continue;
            ++*figures[i];
            assert_true(blocks_per_sm(gpu, &query) <= answer.blocks_per_sm);
            --*figures[i];
        }
    }
    assert_true(advised > ROUNDS * 9 / 10);
}

TEST(headroom_is_free_and_no_more_is)
{
    struct proto_query query;
    uint64_t seed = 3;

    for (int round = 0; round < ROUNDS; round++) {
        const struct model_gpu *gpu = random_question(&seed, &query);
        struct proto_answer answer = *ask(gpu, &query, MODEL_LIMITER);

        assert_int_equal(answer.headroom.present, answer.blocks_per_sm > 0);
        if (!answer.headroom.present)
            continue;
        query.kernel.regs += answer.headroom.regs;
        query.kernel.smem += answer.headroom.smem;
        assert_int_equal(blocks_per_sm(gpu, &query), answer.blocks_per_sm);
        ++*(round % 2 ? &query.kernel.regs : &query.kernel.smem);
        assert_true(blocks_per_sm(gpu, &query) < answer.blocks_per_sm);
    }
}

TEST(no_block_size_beats_the_best_one)
{
    struct proto_query query;
    uint64_t seed = 4;

    for (int round = 0; round < ROUNDS / 10; round++) {
        const struct model_gpu *gpu = random_question(&seed, &query);
        struct proto_answer answer = *ask(gpu, &query, MODEL_LIMITER);
        double best = 0;

        if (answer.tuning.present)
            query.kernel.threads = proto_or(answer.tuning.best_threads, query.kernel.threads);
        double advised = ask(gpu, &query, MODEL_OCCUPANCY)->occupancy;
        for (query.kernel.threads = 32; query.kernel.threads <= 1024; query.kernel.threads += 32) {
            double occupancy = ask(gpu, &query, MODEL_OCCUPANCY)->occupancy;
            best = occupancy > best ? occupancy : best;
        }
        assert_true(advised == best);
    }
}

TEST(a_sweep_agrees_with_single_questions)
{
    static struct model_sweep sweep;
    const struct proto_step *steps = sweep.steps;
    struct proto_query query;
    uint64_t seed = 5;

    for (int round = 0; round < 600; round++) {
        const struct model_gpu *gpu = random_question(&seed, &query);
        int64_t *values[] = {&query.kernel.regs, &query.kernel.threads, &query.kernel.smem};

        if (!gpu->has_rules)
            continue;
        model_sweep_begin(&sweep, PROTO_OVER_REGS + round % 3);
        while (model_sweep_advance(gpu, &query, &sweep))
            continue;
        assert_int_equal(sweep.current, *values[round % 3]);
        assert_true(sweep.count > 0);
        for (size_t i = 0; i < sweep.count; i++) {
            assert_true(i == 0 || steps[i].from == steps[i - 1].to + 1);
            *values[round % 3] = steps[i].from;
            assert_range(gpu, &query, steps[i].capacity, steps[i].capacity_max);
            *values[round % 3] = steps[i].to;
            assert_range(gpu, &query, steps[i].capacity, steps[i].capacity_max);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_of_a_resource_never_raises_capacity),
        cmocka_unit_test(following_the_advice_gains_the_block_and_one_unit_more_does_not),
        cmocka_unit_test(headroom_is_free_and_no_more_is),
        cmocka_unit_test(no_block_size_beats_the_best_one),
        cmocka_unit_test(a_sweep_agrees_with_single_questions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
