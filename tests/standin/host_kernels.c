/* Built with STANDIN_GRID_SYNC for CUDA, and without for HIP, whose kernel has its own barrier. */
#include "tests/standin/host_kernels.h"

#include <fnmatch.h>
#include <math.h>

#define GPU_DEVICE static
#define GPU_KERNEL static
#define GPU_MAX_THREADS(threads)
#define GPU_ONE_BLOCK_OF(threads)
#define GPU_SHARED(type, name, count) type *name = machine_shared(#name, sizeof(type) * (count))

typedef struct {
    _Alignas(16) float x;
    float y, z, w;
} gpu_float4;

#define gpu_thread() machine_position.thread
#define gpu_threads() machine_position.threads
#define gpu_block() machine_position.block
#define gpu_blocks() machine_position.blocks
#define gpu_sm() machine_position.sm
#define gpu_sync_block machine_sync_block
#ifdef STANDIN_GRID_SYNC
#define gpu_sync_grid machine_sync_grid
#endif
#define gpu_exchange machine_exchange
#define gpu_pause machine_pause
#define gpu_wait_for_earlier_grids machine_wait_for_earlier_grids
#define gpu_start_later_grids()
#define gpu_fence()
#define gpu_release()
#define gpu_acquire()
#define gpu_load(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define gpu_add(word, value) __atomic_fetch_add(word, value, __ATOMIC_RELAXED)
#define gpu_add_double(sum, value) (*(sum) += (value))
#define gpu_or(word, value) __atomic_fetch_or(word, value, __ATOMIC_RELAXED)
#define gpu_replace __sync_bool_compare_and_swap

#define CENSUS_VARIANTS
#include "kernels/add.cu"
#include "kernels/census.cu"
#include "kernels/hold.cu"
#include "kernels/normalize.cu"
#include "kernels/reduce.cu"

#define POINTER(index) ((void *)(uintptr_t)arguments[index])

static void run_census(const uint64_t *arguments)
{
    census(POINTER(0), (unsigned)arguments[1]);
}

static void run_hold(const uint64_t *arguments)
{
    hold(POINTER(0), POINTER(1), (unsigned)arguments[2], POINTER(3), (unsigned)arguments[4]);
}

static void run_reduce(const uint64_t *arguments)
{
    reduce(POINTER(0), arguments[1], POINTER(2), POINTER(3), (unsigned)arguments[4]);
}

static void run_normalize(const uint64_t *arguments)
{
    normalize(POINTER(0), POINTER(1), (unsigned)arguments[2]);
}

static void run_add(const uint64_t *arguments)
{
    add(POINTER(0), POINTER(1), POINTER(2), (unsigned)arguments[3]);
}

static uint64_t reduce_traffic(const uint64_t *arguments)
{
    return arguments[1] * sizeof(float);
}

static uint64_t add_traffic(const uint64_t *arguments)
{
    return 3 * arguments[3] * sizeof(gpu_float4);
}

const struct host_kernel *host_kernel_named(const char *name)
{
    static const struct host_kernel kernels[] = {
        {"census_*", "p4", run_census, NULL, true, false},
        {"hold", "pp4p4", run_hold, NULL, true, true},
        {"reduce", "p8pp4", run_reduce, reduce_traffic, false, false},
        {"normalize", "pp4", run_normalize, NULL, false, false},
        {"add", "ppp4", run_add, add_traffic, false, false},
    };

    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (fnmatch(kernels[i].pattern, name, 0) == 0)
            return &kernels[i];
    return NULL;
}
