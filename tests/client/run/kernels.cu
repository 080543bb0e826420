// Kernels for watched jobs. Each has at most 32 registers, so 2,048 threads fit an SM.
#define KERNEL extern "C" __global__ void __launch_bounds__(1024, 2)

KERNEL plain(float *data)
{
    data[threadIdx.x] += 1;
}

// A hand-written barrier of the whole grid.
KERNEL barrier(unsigned *arrived)
{
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (*(volatile unsigned *)arrived < gridDim.x) {
        }
    }
    __syncthreads();
}

// It waits for a flag that a peer, or another block, may set.
KERNEL polls(volatile unsigned *flag)
{
    while (*flag == 0) {
    }
}
