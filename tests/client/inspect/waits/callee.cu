// The functions that caller.cu calls.
#include <cooperative_groups.h>

__device__ void sync_grid()
{
    cooperative_groups::this_grid().sync();
}
__device__ void clear(volatile unsigned *flag)
{
    *flag = 0;
}
__device__ void spin(volatile unsigned *flag)
{
    while (!*flag)
        ;
}
__device__ void (*chosen)(volatile unsigned *flag) = spin;
