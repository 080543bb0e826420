// Each function calls the next four times, so a copy of each callee at each call makes a million.
template <int depth> __device__ __noinline__ unsigned sum(volatile unsigned *words)
{
    if constexpr (depth == 0)
        return *words;
    else
        return sum<depth - 1>(words) + sum<depth - 1>(words + 1) + sum<depth - 1>(words + 2) +
               sum<depth - 1>(words + 3);
}

extern "C" __global__ void unknown_behind_a_million_calls(unsigned *words)
{
    while (!sum<10>(words))
        ;
}
