// A job for occ audit. Each kernel has at most 32 registers, so 2,048 threads fit an SM.
#include <cooperative_groups.h>

#define KERNEL __global__ void __launch_bounds__(1024, 2)

#ifndef DYNAMIC
extern "C" KERNEL synced(float *data)
{
    data[blockIdx.x] = 1;
    cooperative_groups::this_grid().sync();
    data[blockIdx.x + 1] += 1;
}

extern "C" KERNEL polling(volatile unsigned *peers)
{
    while (peers[blockIdx.x] == 0) {
    }
}

extern "C" KERNEL plain(float *data)
{
    data[threadIdx.x] += 1;
}

// A block with 40,000 bytes fits an SM of sm_90 five times.
extern "C" KERNEL tiled(volatile unsigned *flag)
{
    __shared__ volatile unsigned tile[10000];

    tile[threadIdx.x] = threadIdx.x;
    while (*flag == 0) {
    }
    flag[1] = tile[flag[2]];
}
#else
// In a module of its own, since the declaration leaves every kernel of the module in doubt.
extern "C" KERNEL dynamic(volatile unsigned *flag)
{
    extern __shared__ unsigned sized_at_launch[];

    while (*flag == 0) {
    }
    flag[1] = sized_at_launch[threadIdx.x];
}
#endif
