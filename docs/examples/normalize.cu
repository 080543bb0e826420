// Scales a vector to length 1 in one launch. It was written for an H100, and hangs on an H20.
#include <cstdio>

constexpr int BLOCKS = 132; // one for each SM of an H100
constexpr int THREADS = 1024;
constexpr int EACH = 6; // values that a thread keeps in registers
constexpr int LENGTH = BLOCKS * THREADS * EACH;

__device__ double sum_of_squares;
__device__ unsigned arrived;

// No block goes on until every block has come here.
__device__ void grid_barrier()
{
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(&arrived, 1);
        while (*(volatile unsigned *)&arrived < gridDim.x) {
        }
        __threadfence();
    }
    __syncthreads();
}

__global__ void __launch_bounds__(THREADS, 1) normalize(float *vector)
{
    float *own = vector + blockIdx.x * THREADS * EACH + threadIdx.x;
    float kept[EACH];
    double sum = 0;

    for (int i = 0; i < EACH; i++) {
        kept[i] = own[i * THREADS];
        sum += (double)kept[i] * kept[i];
    }
    atomicAdd(&sum_of_squares, sum);
    grid_barrier();
    double length = sqrt(*(volatile double *)&sum_of_squares);
    for (int i = 0; i < EACH; i++)
        own[i * THREADS] = kept[i] / length;
}

int main()
{
    float *vector;
    cudaError_t error = cudaMallocManaged(&vector, LENGTH * sizeof *vector);

    if (error == cudaSuccess) {
        for (int i = 0; i < LENGTH; i++)
            vector[i] = 1;
        normalize<<<BLOCKS, THREADS>>>(vector);
        error = cudaDeviceSynchronize();
    }
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    printf("%g\n", vector[0]);
}
