// Kernels whose waits lie in another module, callee.cu.
extern __device__ void sync_grid(), spin(volatile unsigned *flag), clear(volatile unsigned *flag);
extern __device__ void (*chosen)(volatile unsigned *flag);

extern "C" __global__ void sync_elsewhere()
{
    sync_grid();
}
extern "C" __global__ void poll_elsewhere(unsigned *flag)
{
    spin(flag);
}
extern "C" __global__ void poll_by_pointer(unsigned *flag)
{
    chosen(flag);
}
extern "C" __global__ void none_elsewhere(unsigned *flag)
{
    clear(flag);
}
