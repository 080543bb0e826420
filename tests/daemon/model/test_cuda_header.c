/* The NVIDIA model against NVIDIA's calculator, and against Nsight Compute's reports. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/daemon/model/cuda_oracle.h"
#include "tests/daemon/model/fixture.h"

#define SHAPES_PER_CAPABILITY 600000

static void capability_gpu(int major, int minor, struct model_gpu *gpu)
{
    char name[32];

    snprintf(name, sizeof name, "sm_%d%d", major, minor);
    named_gpu(name, gpu);
}

static void random_kernel(uint64_t *seed, const struct capability *capability,
                          struct proto_kernel *kernel)
{
    int64_t smem_scale = capability->smem_kib * 1100 >> random_between(seed, 0, 8);

    kernel->threads = random_between(seed, 1, 1056 >> random_between(seed, 0, 3));
    kernel->regs = random_between(seed, 1, 260 >> random_between(seed, 0, 2));
    kernel->smem = random_between(seed, 0, 3) ? random_between(seed, 0, smem_scale) : 0;
    kernel->static_smem = random_between(seed, 0, 3) ? 0 : random_between(seed, 0, 49152);
    kernel->barriers = random_between(seed, 0, 2) ? PROTO_UNSET : random_between(seed, 0, 16);
    kernel->carveout = random_between(seed, 0, 2) ? PROTO_UNSET : random_between(seed, 0, 100);
    /* The header would count it on sm_120 too, for which ptxas refuses tcgen05.alloc. */
    kernel->tensor_memory =
        capability->major >= 10 && capability->major <= 11 && random_between(seed, 0, 15) == 0;
}

static bool matches(const struct proto_answer *answer, const cudaOccResult *expected)
{
    const struct proto_limits *limits = &answer->limits;

    return answer->blocks_per_sm == expected->activeBlocksPerMultiprocessor &&
           limits->threads == expected->blockLimitWarps &&
           limits->registers == expected->blockLimitRegs &&
           limits->blocks == expected->blockLimitBlocks &&
           proto_or(limits->shared_memory, INT_MAX) == expected->blockLimitSharedMem &&
           proto_or(limits->barriers, INT_MAX) == expected->blockLimitBarriers &&
           proto_or(limits->tensor_memory, INT_MAX) == expected->blockLimitVirtual;
}

/*
 * The one place where the model differs on purpose. Before sm_90 the header works out a limit by
 * barriers, and then drops it. The model keeps it for a kernel with more than one.
 */
static cudaOccError keep_barrier_limit(const cudaOccDeviceProp *device,
                                       const struct proto_kernel *kernel, cudaOccResult *result)
{
    cudaOccFuncAttributes attributes = {.numBlockBarriers = (int)proto_or(kernel->barriers, 1)};

    if (device->computeMajor >= 9 || attributes.numBlockBarriers <= 1)
        return CUDA_OCC_SUCCESS;
    cudaOccError status = cudaOccMaxBlocksPerSMBlockBarrierLimit(
        &result->blockLimitBarriers, result->blockLimitBlocks, device, &attributes);
    if (result->blockLimitBarriers < result->activeBlocksPerMultiprocessor)
        result->activeBlocksPerMultiprocessor = result->blockLimitBarriers;
    return status;
}

TEST(equals_the_header_in_blocks_and_in_each_limit)
{
    struct proto_query query = shape(1, 1, 0);
    const struct proto_kernel *kernel = &query.kernel;
    struct model_gpu gpu;
    uint64_t seed = 1;

    assert_true(COUNT_OF(capabilities) * SHAPES_PER_CAPABILITY >= 10000000);
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        cudaOccDeviceProp device = oracle_device(&capabilities[i]);

        capability_gpu(capabilities[i].major, capabilities[i].minor, &gpu);
        for (int n = 0; n < SHAPES_PER_CAPABILITY; n++) {
            cudaOccResult expected = {0};

            random_kernel(&seed, &capabilities[i], &query.kernel);
            if (oracle_occupancy(&device, kernel, &expected) != CUDA_OCC_SUCCESS ||
                keep_barrier_limit(&device, kernel, &expected) != CUDA_OCC_SUCCESS ||
                !matches(ask(&gpu, &query, MODEL_OCCUPANCY), &expected))
                fail_msg("%s: %ld threads, %ld regs, %ld + %ld bytes, carve-out %ld",
                         gpu.device.arch, kernel->threads, kernel->regs, kernel->static_smem,
                         kernel->smem, kernel->carveout);
        }
    }
}

static void check_profile(char *line)
{
    enum {
        MAJOR,
        MINOR,
        THREADS,
        REGS,
        STATIC,
        DYNAMIC,
        CARVEOUT_KIB,
        SLOTS,
        BY_REGS,
        BY_SMEM,
        BY_THREADS,
        BLOCKS,
        COLUMNS
    };
    long row[COLUMNS];
    struct model_gpu gpu;

    for (int column = 0; column < COLUMNS; column++, line++)
        row[column] = strtol(line, &line, 10);
    capability_gpu((int)row[MAJOR], (int)row[MINOR], &gpu);
    struct proto_query query = shape(row[THREADS], row[REGS], row[DYNAMIC]);
    query.kernel.static_smem = row[STATIC];
    assert_int_equal(ask(&gpu, &query, MODEL_OCCUPANCY)->blocks_per_sm, row[BLOCKS]);

    query.kernel.carveout = row[CARVEOUT_KIB] * 1024 * 100 / gpu.arch->sm.smem_pool;
    const struct proto_answer *answer = ask(&gpu, &query, MODEL_OCCUPANCY);
    assert_int_equal(answer->limits.blocks, row[SLOTS]);
    assert_int_equal(answer->limits.registers, row[BY_REGS]);
    assert_int_equal(answer->limits.shared_memory, row[BY_SMEM]);
    assert_int_equal(answer->limits.threads, row[BY_THREADS]);
    assert_int_equal(answer->blocks_per_sm, row[BLOCKS]);
}

TEST(equals_the_profiler)
{
    char line[512];
    int rows = 0;

    snprintf(line, sizeof line, "%s/tests/data/profiler.tsv", getenv("OCCD_SOURCE_DIR"));
    FILE *file = fopen(line, "r");
    if (!file) {
        fail_msg("cannot open %s", line);
        return;
    }
    while (fgets(line, sizeof line, file)) {
        if (line[0] >= '0' && line[0] <= '9') {
            check_profile(line);
            rows++;
        }
    }
    fclose(file);
    assert_int_equal(rows, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equals_the_header_in_blocks_and_in_each_limit),
        cmocka_unit_test(equals_the_profiler),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
