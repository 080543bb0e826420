// The kernels of forms.h for NVIDIA's GPUs, and the forms that only those have.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

#define KERNEL extern "C" __global__ void
#define INLINED static __device__ __forceinline__
#define CALLED __device__ __noinline__
#define SHARED __shared__
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define ROW blockIdx.y
#define BLOCKS gridDim.x
#define ROWS gridDim.y

#define sync_grid() cg::this_grid().sync()
#define sync_block() __syncthreads()
#define fence() __threadfence()
#define nap() __nanosleep(20)
#define any_lane(condition) __any_sync(~0u, condition)
#define add atomicAdd
#define count_round atomicInc
#define maximum atomicMax
#define set_bits atomicOr
#define exchange atomicExch
#define swap atomicCAS
#define ticks() clock64()
#define trap() __trap()

INLINED unsigned acquire(unsigned *word)
{
    return cuda::atomic_ref<unsigned, cuda::thread_scope_device>(*word).load(
        cuda::memory_order_acquire);
}

INLINED unsigned load_streaming(unsigned *word)
{
    unsigned value;
    asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

#include "forms.h"

KERNEL sync_on_request(float *x, int wanted)
{
    x[threadIdx.x] *= 2;
    if (wanted)
        cg::this_grid().sync();
    x[threadIdx.x + 1] += 1;
}

KERNEL poll_add_float(float *count)
{
    while (atomicAdd(count, 0.f) < 132)
        ;
}

// As CUTLASS's semaphore: one thread loads, and the block votes.
KERNEL poll_by_block_vote(volatile int *turn)
{
    for (int state = -1; __syncthreads_and(state != blockIdx.z);)
        if (!threadIdx.x)
            state = *turn;
}

KERNEL none_printf(float *x)
{
    printf("%f", x[0]);
}

KERNEL none_grid_rank(float *x)
{
    x[cg::this_grid().thread_rank()] *= cg::this_grid().size();
}

KERNEL none_grid_is_valid(float *x)
{
    x[0] = cg::this_grid().is_valid();
}

KERNEL none_block_sync(float *x)
{
    x[threadIdx.x] *= 2;
    cg::this_thread_block().sync();
    x[threadIdx.x + 1] += cg::tiled_partition<32>(cg::this_thread_block()).shfl_down(x[0], 1);
}

KERNEL none_sum_of_halves(__half *sums, const __half *x)
{
    unsigned *word = (unsigned *)sums + threadIdx.x % 4, old = *word, expected;
    do {
        expected = old;
        __half sum = __ushort_as_half(old & 0xffff) + x[threadIdx.x];
        old = atomicCAS(word, expected, (old & 0xffff0000) | __half_as_ushort(sum));
    } while (old != expected);
}
