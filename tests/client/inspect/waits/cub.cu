// Kernels that were not written for these tests. CUB's scan and selection look back at earlier
// tiles, and its reduction waits for nothing.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

void launch(void *room, size_t &size, double *values, int *keys, int *count)
{
    cub::DeviceScan::InclusiveSum(room, size, values, values, 1 << 20);
    cub::DeviceSelect::Unique(room, size, keys, keys, count, 1 << 20);
    cub::DeviceReduce::Sum(room, size, values, values, 1 << 20);
}
