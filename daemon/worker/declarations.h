/*
 * All that the worker uses of the vendors' interfaces, so that it builds without their headers.
 * A test holds every line against those headers. Each call returns 0 or an error number.
 *
 * The names are exact symbols, old enough for driver 535 and HIP 5: cuda.h would map some of them
 * to versions that only a recent driver has.
 */
#ifndef WORKER_DECLARATIONS_H
#define WORKER_DECLARATIONS_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */

/* X(member, CUDA's symbol, HIP's symbol, parameters): the two agree on these. */
#define WORKER_SHARED_CALLS(X) \
    X(init, cuInit, hipInit, (unsigned)) \
    X(version, cuDriverGetVersion, hipRuntimeGetVersion, (int *)) \
    X(device_count, cuDeviceGetCount, hipGetDeviceCount, (int *)) \
    X(device_get, cuDeviceGet, hipDeviceGet, (int *, int)) \
    X(device_name, cuDeviceGetName, hipDeviceGetName, (char *, int, int)) \
    X(device_uuid, cuDeviceGetUuid_v2, hipDeviceGetUuid, (void *, int)) \
    X(device_pci, cuDeviceGetPCIBusId, hipDeviceGetPCIBusId, (char *, int, int)) \
    X(device_memory, cuDeviceTotalMem_v2, hipDeviceTotalMem, (size_t *, int)) \
    X(device_attribute, cuDeviceGetAttribute, hipDeviceGetAttribute, (int *, int, int)) \
    X(module_load, cuModuleLoadData, hipModuleLoadData, (void **, const void *)) \
    X(module_unload, cuModuleUnload, hipModuleUnload, (void *)) \
    X(module_function, cuModuleGetFunction, hipModuleGetFunction, (void **, void *, const char *)) \
    X(function_attribute, cuFuncGetAttribute, hipFuncGetAttribute, (int *, int, void *)) \
    X(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, \
      hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, (int *, void *, int, size_t)) \
    X(launch, cuLaunchKernel, hipModuleLaunchKernel, \
      (void *, WORKER_DIMENSIONS, unsigned, void *, void **, void **)) \
    X(launch_cooperative, cuLaunchCooperativeKernel, hipModuleLaunchCooperativeKernel, \
      (void *, WORKER_DIMENSIONS, unsigned, void *, void **)) \
    X(memory_info, cuMemGetInfo_v2, hipMemGetInfo, (size_t *, size_t *)) \
    X(allocate, cuMemAlloc_v2, hipMalloc, (uint64_t *, size_t)) \
    X(release, cuMemFree_v2, hipFree, (uint64_t)) \
    X(upload, cuMemcpyHtoD_v2, hipMemcpyHtoD, (uint64_t, const void *, size_t)) \
    X(download, cuMemcpyDtoH_v2, hipMemcpyDtoH, (void *, uint64_t, size_t)) \
    X(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, (uint64_t, uint64_t, size_t, void *)) \
    X(fill, cuMemsetD32Async, hipMemsetD32Async, (uint64_t, unsigned, size_t, void *)) \
    X(stream_create, cuStreamCreate, hipStreamCreateWithFlags, (void **, unsigned)) \
    X(stream_wait, cuStreamSynchronize, hipStreamSynchronize, (void *)) \
    X(stream_destroy, cuStreamDestroy_v2, hipStreamDestroy, (void *)) \
    X(event_create, cuEventCreate, hipEventCreateWithFlags, (void **, unsigned)) \
    X(event_record, cuEventRecord, hipEventRecord, (void *, void *)) \
    X(event_wait, cuEventSynchronize, hipEventSynchronize, (void *)) \
    X(event_elapsed, cuEventElapsedTime, hipEventElapsedTime, (float *, void *, void *)) \
    X(event_destroy, cuEventDestroy_v2, hipEventDestroy, (void *))

/* Green contexts came after driver 535. Without them only some shapes of a selftest are skipped. */
#define WORKER_GREEN_CALLS(X) \
    X(device_resource, cuDeviceGetDevResource, (int, struct worker_cuda_resource *, int)) \
    X(resource_split, cuDevSmResourceSplitByCount, (struct worker_cuda_resource *, unsigned *, \
      const struct worker_cuda_resource *, struct worker_cuda_resource *, unsigned, unsigned)) \
    X(resource_describe, cuDevResourceGenerateDesc, \
      (void **, struct worker_cuda_resource *, unsigned)) \
    X(green_create, cuGreenCtxCreate, (void **, void *, int, unsigned)) \
    X(green_stream, cuGreenCtxStreamCreate, (void **, void *, unsigned, int)) \
    X(green_destroy, cuGreenCtxDestroy, (void *))

/* Of the grid, then of the block. */
#define WORKER_DIMENSIONS unsigned, unsigned, unsigned, unsigned, unsigned, unsigned

/* X(member, symbol, parameters) */
#define WORKER_CUDA_CALLS(X) \
    X(error_name, cuGetErrorName, (int, const char **)) \
    X(context_retain, cuDevicePrimaryCtxRetain, (void **, int)) \
    X(context_release, cuDevicePrimaryCtxRelease_v2, (int)) \
    X(context_set, cuCtxSetCurrent, (void *)) \
    X(cache_config, cuCtxSetCacheConfig, (int)) \
    X(function_set, cuFuncSetAttribute, (void *, int, int)) \
    X(cluster_occupancy, cuOccupancyMaxActiveClusters, \
      (int *, void *, const struct worker_cuda_launch *)) \
    X(launch_extended, cuLaunchKernelEx, \
      (const struct worker_cuda_launch *, void *, void **, void **)) \
    X(capture_begin, cuStreamBeginCapture_v2, (void *, int)) \
    X(capture_end, cuStreamEndCapture, (void *, void **)) \
    X(graph_instantiate, cuGraphInstantiateWithFlags, (void **, void *, unsigned long long)) \
    X(graph_destroy, cuGraphDestroy, (void *)) \
    X(replay, cuGraphLaunch, (void *, void *)) \
    X(replay_destroy, cuGraphExecDestroy, (void *))

#define WORKER_HIP_CALLS(X) \
    X(device_set, hipSetDevice, (int)) \
    X(properties, hipGetDeviceProperties, (void *, int)) \
    X(properties_6, hipGetDevicePropertiesR0600, (void *, int))

#define WORKER_NVML_CALLS(X) \
    X(init, nvmlInit_v2, (void)) \
    X(driver_version, nvmlSystemGetDriverVersion, (char *, unsigned)) \
    X(device_count, nvmlDeviceGetCount_v2, (unsigned *)) \
    X(device_by_index, nvmlDeviceGetHandleByIndex_v2, (unsigned, void **)) \
    X(device_uuid, nvmlDeviceGetUUID, (void *, char *, unsigned)) \
    X(device_minor, nvmlDeviceGetMinorNumber, (void *, unsigned *)) \
    X(mig_mode, nvmlDeviceGetMigMode, (void *, unsigned *, unsigned *)) \
    X(mig_slots, nvmlDeviceGetMaxMigDeviceCount, (void *, unsigned *)) \
    X(mig_by_index, nvmlDeviceGetMigDeviceHandleByIndex, (void *, unsigned, void **)) \
    X(compute_processes, nvmlDeviceGetComputeRunningProcesses_v3, (void *, unsigned *, void *)) \
    X(graphics_processes, nvmlDeviceGetGraphicsRunningProcesses_v3, (void *, unsigned *, void *)) \
    X(mps_processes, nvmlDeviceGetMPSComputeRunningProcesses_v3, (void *, unsigned *, void *)) \
    X(memory, nvmlDeviceGetMemoryInfo_v2, (void *, struct worker_nvml_memory *))

/* X(name, value) */
#define WORKER_CUDA_CONSTANTS(X) \
    X(CUDA_ERROR_INVALID_VALUE, 1) \
    X(CUDA_ERROR_STUB_LIBRARY, 34) \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46) \
    X(CUDA_ERROR_NO_DEVICE, 100) \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
    X(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720) \
    X(CUDA_ERROR_INVALID_CLUSTER_SIZE, 912) \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8) \
    X(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 12) \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20) \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81) \
    X(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 82) \
    X(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 95) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 106) \
    X(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 111) \
    X(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 120) \
    X(CU_COMPUTEMODE_DEFAULT, 0) \
    X(CU_COMPUTEMODE_PROHIBITED, 2) \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
    X(CU_FUNC_ATTRIBUTE_NUM_REGS, 4) \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    X(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9) \
    X(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14) \
    X(CU_SHAREDMEM_CARVEOUT_DEFAULT, -1) \
    X(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2) \
    X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4) \
    X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
    X(CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 14) \
    X(CU_FUNC_CACHE_PREFER_NONE, 0) \
    X(CU_FUNC_CACHE_PREFER_L1, 2) \
    X(CU_DEV_RESOURCE_TYPE_SM, 1) \
    X(CU_GREEN_CTX_DEFAULT_STREAM, 1) \
    X(CU_STREAM_NON_BLOCKING, 1) \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)

#define WORKER_HIP_CONSTANTS(X) \
    X(hipErrorNoDevice, 100) \
    X(hipErrorInvalidDevice, 101) \
    X(hipDeviceAttributeCooperativeLaunch, 10) \
    X(hipDeviceAttributeMaxThreadsPerBlock, 56) \
    X(hipDeviceAttributeMaxThreadsPerMultiProcessor, 57) \
    X(hipDeviceAttributeMultiprocessorCount, 63) \
    X(hipDeviceAttributeMaxSharedMemoryPerBlock, 74)

#define WORKER_NVML_CONSTANTS(X) \
    X(NVML_ERROR_INVALID_ARGUMENT, 2) \
    X(NVML_ERROR_NOT_SUPPORTED, 3) \
    X(NVML_ERROR_NO_PERMISSION, 4) \
    X(NVML_ERROR_NOT_FOUND, 6) \
    X(NVML_ERROR_INSUFFICIENT_SIZE, 7) \
    X(NVML_DEVICE_MIG_ENABLE, 1)

/* clang-format on */

/* Where gcnArchName lies in HIP's device properties, up to version 5 and from version 6. */
#define WORKER_HIP_TARGET_OFFSET 396
#define WORKER_HIP_6_TARGET_OFFSET 1160
#define WORKER_HIP_PROPERTIES_SIZE 4096 /* room to spare for either */

/* CUlaunchAttribute */
struct worker_cuda_attribute {
    int id;
    unsigned value[16] __attribute__((aligned(8)));
};

/* CUlaunchConfig */
struct worker_cuda_launch {
    unsigned grid[3], block[3];
    unsigned smem;
    void *stream;
    struct worker_cuda_attribute *attributes;
    unsigned attribute_count;
};

/* CUdevResource */
struct worker_cuda_resource {
    uint64_t opaque[12];
    unsigned sms, others[11];
};

/* nvmlMemory_v2_t */
struct worker_nvml_memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};
#define WORKER_NVML_MEMORY_VERSION (sizeof(struct worker_nvml_memory) | 2u << 24)

#endif
