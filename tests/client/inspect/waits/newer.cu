// Waits that need sm_90. Each name starts with what must be found, as in forms.h.
extern "C" __global__ void grid_multimem(unsigned *count)
{
    unsigned seen;

    if (threadIdx.x)
        return;
    atomicAdd(count, 1);
    do
        asm volatile("multimem.ld_reduce.acquire.sys.global.add.u32 %0, [%1];"
                     : "=r"(seen)
                     : "l"(count)
                     : "memory");
    while (seen < gridDim.x);
}

// The first block of a cluster polls, and the others read the value from its shared memory.
extern "C" __global__ void __cluster_dims__(2) poll_for_a_cluster(volatile unsigned *ready)
{
    __shared__ unsigned seen;
    const unsigned *first = (unsigned *)__cluster_map_shared_rank(&seen, 0);

    do {
        if (!threadIdx.x && !__clusterRelativeBlockRank())
            seen = *ready;
        __cluster_barrier_arrive();
        __cluster_barrier_wait();
    } while (!*first);
}

// The blocks of a cluster are resident together.
extern "C" __global__ void __cluster_dims__(2) none_spin_in_the_cluster(unsigned *out)
{
    __shared__ unsigned ready;

    ready = 1;
    while (!*(volatile unsigned *)__cluster_map_shared_rank(&ready, 0))
        ;
    *out = 1;
}
