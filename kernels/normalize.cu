/*
 * The tutorial's kernel, docs/examples/normalize.cu, for occd-gpu-check. Its barrier is a roll
 * call, so a grid that is too large ends with a wrong result where the tutorial's hangs.
 */
#include "kernels/roll.h"

#if defined(__CUDACC__)
#define GPU_ONE_BLOCK_OF(threads) __launch_bounds__(threads, 1)
#define gpu_add_double atomicAdd
#define gpu_fence __threadfence
#endif

GPU_KERNEL void GPU_ONE_BLOCK_OF(NORMALIZE_THREADS)
    normalize(float *vector, struct normalize_state *state, unsigned patience)
{
    float *own = vector + (size_t)gpu_block() * NORMALIZE_THREADS * NORMALIZE_EACH + gpu_thread();
    float kept[NORMALIZE_EACH];
    double sum = 0;

    for (size_t i = 0; i < NORMALIZE_EACH; i++) {
        kept[i] = own[i * NORMALIZE_THREADS];
        sum += (double)kept[i] * kept[i];
    }
    gpu_add_double(&state->sum_of_squares, sum);
    gpu_sync_block();
    if (gpu_thread() == 0) {
        gpu_fence();
        roll_answer(&state->roll);
        roll_wait(&state->roll, patience);
        gpu_fence();
    }
    gpu_sync_block();
    double length = sqrt(*(volatile double *)&state->sum_of_squares);
    for (size_t i = 0; i < NORMALIZE_EACH; i++)
        own[i * NORMALIZE_THREADS] = (float)(kept[i] / length);
}
