// Holds each of the worker's declarations against the vendor's own header, as it compiles.
#include <cuda.h>
#include <hip/hip_runtime_api.h>
#include <nvml.h>

#include <cstdio>
#include <type_traits>

#include "daemon/worker/declarations.h"

// cuda.h gives this name to a later version, whose parameters are the same.
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
decltype(cuEventElapsedTime_v2) cuEventElapsedTime;
#endif

// The HIP 5.2 headers lack these two, so only the build against HIP 7 checks them.
#if HIP_VERSION_MAJOR < 6
extern "C" hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t, unsigned, unsigned, unsigned,
                                                       unsigned, unsigned, unsigned, unsigned,
                                                       hipStream_t, void **);
hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t *, int);
#endif

namespace
{

// Two types are passed alike if both are integers or pointers of one size. Where ours points to
// something other than void, the things pointed to must be passed alike too.
template <class Ours, class Theirs> constexpr bool alike()
{
    using OurTarget = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    using TheirTarget = std::remove_cv_t<std::remove_pointer_t<Theirs>>;

    if constexpr (sizeof(Ours) != sizeof(Theirs))
        return false;
    else if constexpr (!std::is_pointer_v<Ours>)
        return std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
    else if constexpr (std::is_void_v<OurTarget>)
        return std::is_pointer_v<Theirs>;
    else
        return std::is_pointer_v<Theirs> && alike<OurTarget, TheirTarget>();
}

template <class Signature> struct Declared;
template <class... Ours> struct Declared<int(Ours...)> {
    template <class Result, class... Theirs> static constexpr bool matches(Result (*)(Theirs...))
    {
        if constexpr (sizeof...(Ours) != sizeof...(Theirs))
            return false;
        else
            return sizeof(Result) == sizeof(int) && (alike<Ours, Theirs>() && ...);
    }
};

} // namespace

// The header overloads this one for C++.
#define hipMalloc static_cast<hipError_t (*)(void **, size_t)>(hipMalloc)

#define CALL(member, symbol, parameters)                                                           \
    static_assert(Declared<int parameters>::matches(symbol), #symbol);
#define SHARED_CALL(member, cuda, hip, parameters)                                                 \
    CALL(member, cuda, parameters) CALL(member, hip, parameters)
#define CONSTANT(name, value) static_assert((name) == (value), #name);

WORKER_SHARED_CALLS(SHARED_CALL)
WORKER_CUDA_CALLS(CALL)
WORKER_GREEN_CALLS(CALL)
WORKER_HIP_CALLS(CALL)
WORKER_NVML_CALLS(CALL)
WORKER_CUDA_CONSTANTS(CONSTANT)
WORKER_HIP_CONSTANTS(CONSTANT)
WORKER_NVML_CONSTANTS(CONSTANT)

// The check itself can fail.
static_assert(!Declared<int(int *, int)>::matches(cuDeviceTotalMem_v2));
static_assert(!Declared<int(int *)>::matches(cuDeviceGet));
static_assert(!Declared<int(int *, void *, void *)>::matches(cuEventElapsedTime));

// What the worker asks of both vendors by one number.
#define SAME(a, b) static_assert(static_cast<int>(a) == static_cast<int>(b))
SAME(HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME(HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
SAME(HIP_FUNC_ATTRIBUTE_NUM_REGS, CU_FUNC_ATTRIBUTE_NUM_REGS);
SAME(hipErrorNoDevice, CUDA_ERROR_NO_DEVICE);
SAME(hipErrorCooperativeLaunchTooLarge, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);

SAME(offsetof(worker_cuda_attribute, value), offsetof(CUlaunchAttribute, value));
SAME(sizeof(worker_cuda_attribute), sizeof(CUlaunchAttribute));
SAME(offsetof(worker_cuda_launch, block), offsetof(CUlaunchConfig, blockDimX));
SAME(offsetof(worker_cuda_launch, smem), offsetof(CUlaunchConfig, sharedMemBytes));
SAME(offsetof(worker_cuda_launch, stream), offsetof(CUlaunchConfig, hStream));
SAME(offsetof(worker_cuda_launch, attributes), offsetof(CUlaunchConfig, attrs));
SAME(offsetof(worker_cuda_launch, attribute_count), offsetof(CUlaunchConfig, numAttrs));
SAME(offsetof(worker_cuda_resource, sms), offsetof(CUdevResource, sm.smCount));
SAME(offsetof(worker_nvml_memory, total), offsetof(nvmlMemory_v2_t, total));
SAME(offsetof(worker_nvml_memory, reserved), offsetof(nvmlMemory_v2_t, reserved));
SAME(offsetof(worker_nvml_memory, free), offsetof(nvmlMemory_v2_t, free));
SAME(WORKER_NVML_MEMORY_VERSION, nvmlMemory_v2);
SAME(offsetof(nvmlProcessInfo_t, pid), 0);
SAME(HIP_VERSION_MAJOR < 6 ? WORKER_HIP_TARGET_OFFSET : WORKER_HIP_6_TARGET_OFFSET,
     offsetof(hipDeviceProp_t, gcnArchName));
static_assert(WORKER_HIP_PROPERTIES_SIZE >= sizeof(hipDeviceProp_t));

// Lists the symbols for test_symbols.py.
int main()
{
#define PRINT(member, symbol, parameters) std::puts(#symbol);
#define PRINT_SHARED(member, cuda, hip, parameters) std::puts(#cuda "\n" #hip);
    WORKER_SHARED_CALLS(PRINT_SHARED)
    WORKER_CUDA_CALLS(PRINT)
    WORKER_HIP_CALLS(PRINT)
    return 0;
}
