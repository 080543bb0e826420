// Each kernel's name starts with what must be found in it: sync, poll or none.
#include <cooperative_groups.h>
#include <cuda/atomic>

namespace cg = cooperative_groups;

#define KERNEL extern "C" __global__ void
#define CALLED __device__ __noinline__

template <cuda::thread_scope scope> using atomic = cuda::atomic_ref<unsigned, scope>;

CALLED void sync_grid()
{
    cg::this_grid().sync();
}
CALLED void spin(volatile unsigned *flag)
{
    while (!*flag)
        ;
}
CALLED void spin_later(unsigned *flag)
{
    spin(flag + threadIdx.x);
    flag[1] = 0;
}
CALLED float square(float value)
{
    return value * value;
}

KERNEL sync_always(float *x)
{
    auto grid = cg::this_grid();
    x[grid.thread_rank()] *= 2;
    grid.sync();
    x[grid.thread_rank() + 1] += 1;
}

KERNEL sync_on_request(float *x, int wanted)
{
    x[threadIdx.x] *= 2;
    if (wanted)
        cg::this_grid().sync();
    x[threadIdx.x + 1] += 1;
}

KERNEL sync_in_a_loop(float *x, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        x[threadIdx.x] += x[threadIdx.x + i];
        cg::this_grid().sync();
    }
}

KERNEL sync_in_a_callee(float *x)
{
    x[threadIdx.x] *= 2;
    sync_grid();
}

KERNEL poll_volatile(unsigned *count)
{
    if (!threadIdx.x) {
        atomicAdd(count, 1);
        while (*(volatile unsigned *)count < gridDim.x)
            ;
    }
    __syncthreads();
}

KERNEL poll_add_zero(unsigned *count)
{
    while (atomicAdd(count, 0) < gridDim.x)
        ;
}
KERNEL poll_or_zero(unsigned long long *flags)
{
    while (!atomicOr(flags + threadIdx.x, 0))
        ;
}
KERNEL poll_swap_alike(unsigned *count, unsigned all)
{
    while (atomicCAS(count, all, all) != all)
        ;
}
KERNEL poll_swap_zeros(unsigned *count)
{
    while (atomicCAS(count, 0, 0) < gridDim.x)
        ;
}
KERNEL poll_add_float(float *count)
{
    while (atomicAdd(count, 0.f) < gridDim.x)
        ;
}
KERNEL poll_take_signal(unsigned *signals)
{
    while (atomicCAS_system(signals + threadIdx.x, 1, 0) != 1)
        ;
}
KERNEL poll_exchange(unsigned *signal)
{
    while (!atomicExch(signal, 0))
        ;
}
KERNEL poll_past_a_fence(unsigned *flag)
{
    while (!*flag)
        __threadfence();
}
KERNEL poll_float(volatile double *value)
{
    while (value[threadIdx.x] < 0.5)
        ;
}
KERNEL poll_byte(volatile char *flags)
{
    while (!flags[blockIdx.x - 1])
        ;
}
KERNEL poll_in_a_callee(unsigned *flag)
{
    spin_later(flag);
}

KERNEL poll_acquire(unsigned *count)
{
    while (atomic<cuda::thread_scope_device>(*count).load(cuda::memory_order_acquire) < gridDim.x)
        __nanosleep(20);
}

KERNEL poll_system(unsigned *count)
{
    while (atomic<cuda::thread_scope_system>(*count).load(cuda::memory_order_relaxed) != 7)
        ;
}

KERNEL poll_with_timeout(volatile unsigned *flag)
{
    for (long long start = clock64(); !*flag;)
        if (clock64() - start > 1000000)
            __trap();
}

KERNEL poll_by_warp_vote(volatile unsigned *flags)
{
    while (__any_sync(~0u, flags[threadIdx.x] == 0))
        ;
}

// As CUTLASS's semaphore: one thread loads, and the block votes.
KERNEL poll_by_block_vote(volatile int *turn)
{
    for (int state = -1; __syncthreads_and(state != blockIdx.z);)
        if (!threadIdx.x)
            state = *turn;
}

KERNEL poll_through_shared_memory(volatile int *flag)
{
    __shared__ int seen;
    do {
        __syncthreads();
        if (!threadIdx.x)
            seen = *flag;
        __syncthreads();
    } while (!seen);
}

KERNEL poll_each_peer(volatile unsigned **flags, float *x, int peers)
{
    for (int i = 0; i < peers; i++) {
        while (flags[i][blockIdx.x] != 1)
            ;
        x[i] += 1;
    }
}

// As cuDNN's persistent RNNs.
KERNEL poll_with_a_stride(volatile unsigned *flag, long zero)
{
    for (flag += threadIdx.x; !*flag;)
        flag += zero;
}

KERNEL none_plain(float *x)
{
    x[threadIdx.x] *= 2;
}
KERNEL none_callee(float *x)
{
    x[threadIdx.x] = square(x[0]);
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

// Whoever holds a lock is running.
KERNEL none_mutex(float *x, unsigned *lock)
{
    while (atomicCAS(lock, 0, 1))
        ;
    x[0] += 1;
    __threadfence();
    atomicExch(lock, 0);
}

KERNEL none_atomic_maximum(float *x, unsigned *most)
{
    for (unsigned seen = 0, old = 1; seen != old;) {
        seen = *(volatile unsigned *)most;
        old = atomicCAS(most, seen, __float_as_uint(fmaxf(x[threadIdx.x], __uint_as_float(seen))));
    }
}

KERNEL none_last_block(volatile float *parts, float *x, unsigned *count)
{
    if (atomicInc(count, gridDim.x) == gridDim.x - 1)
        for (unsigned i = 0; i < gridDim.x; i++)
            x[0] += parts[i];
}

KERNEL none_work_queue(float *x, unsigned *next, unsigned count)
{
    for (unsigned i; (i = atomicAdd(next, 1)) < count;)
        x[i] *= 2;
}

KERNEL none_search(volatile unsigned *keys, unsigned *found)
{
    unsigned i = threadIdx.x;
    while (keys[i] != 7)
        i++;
    *found = i;
}

KERNEL none_bounded_search(volatile unsigned *key, unsigned *end, long stride)
{
    for (key += threadIdx.x; key < end && *key != 7;)
        key += stride;
    *key = 0;
}

KERNEL none_linked_list(volatile int *parents, int *root)
{
    int i = threadIdx.x;
    while (parents[i] >= 0)
        i = parents[i];
    *root = i;
}

KERNEL none_counted_samples(volatile float *value, float *x, int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++)
        if (*value > 0)
            sum += x[i];
    x[threadIdx.x] = sum;
}

KERNEL none_spin_in_the_block(float *x)
{
    volatile __shared__ int ready;
    if (!threadIdx.x)
        ready = 1;
    while (!ready)
        ;
    x[0] = 1;
}
