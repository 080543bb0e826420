/* The stand-in libcuda: modules, occupancy and launches. The arithmetic is cuda_occupancy.h's. */
#include <cuda_occupancy.h>

#include "tests/standin/context.h"
#include "tests/standin/cuda_driver.h"

#define PORTABLE_CLUSTER 8
#define LARGEST_CLUSTER 16
#define CAPTURES_PDL 12030
#define HAS_LAUNCH_CARVEOUT 12050

static CUfunc_cache cache_config;

static int property(const char *key)
{
    return (int)script_number(context_device, key);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER_CONTEXT();
    int device = property("major") * 10 + property("minor");
    image = fatbin_image(image, device);
    int code = cubin_architecture(image);
    int64_t driver = script_number(script_node(), "cuda");

    if (code) {
        REQUIRE(code / 10 == device / 10 && code <= device, CUDA_ERROR_NO_BINARY_FOR_GPU);
        REQUIRE(driver / 1000 >= cubin_toolkit(image) / 1000, CUDA_ERROR_INVALID_IMAGE);
    } else {
        REQUIRE(ptx_architecture(image), CUDA_ERROR_INVALID_IMAGE);
        REQUIRE(ptx_architecture(image) <= device, CUDA_ERROR_INVALID_PTX);
        REQUIRE(driver >= ptx_toolkit(image), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    }
    struct object *made = context_create(MODULE);
    made->image = image;
    *module = (CUmodule)made;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    ENTER_CONTEXT();
    return context_destroy(MODULE, hmod);
}

static bool read_kernel(const char *image, const char *name, struct image_kernel *kernel)
{
    return (cubin_architecture(image) ? cubin_kernel : ptx_kernel)(image, name, kernel);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER_CONTEXT();
    return context_function((void **)hfunc, hmod, name, read_kernel);
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config)
{
    ENTER_CONTEXT();
    cache_config = config;
    return CUDA_SUCCESS;
}

/* A chip that the header does not know gets Hopper's rules. */
static int count_blocks(const struct object *function, int threads, size_t smem, int carveout,
                        bool heeds_barriers)
{
    int slots = property("blocks_per_sm"), pool = property("barrier_pool");
    cudaOccDeviceProp device = {
        .computeMajor = property("major"),
        .computeMinor = property("minor"),
        .maxThreadsPerBlock = property("threads_per_block"),
        .maxThreadsPerMultiprocessor = property("threads_per_sm"),
        .regsPerBlock = property("regs_per_block"),
        .regsPerMultiprocessor = property("regs_per_sm"),
        .warpSize = 32,
        .sharedMemPerBlock = (size_t)property("smem_without_opt_in"),
        .sharedMemPerMultiprocessor = (size_t)property("smem_per_sm"),
        .numSms = property("sms"),
        .sharedMemPerBlockOptin = (size_t)property("smem_per_block"),
        .reservedSharedMemPerBlock = (size_t)property("smem_reserved"),
    };
    cudaOccFuncAttributes attributes = {
        .maxThreadsPerBlock = device.maxThreadsPerBlock,
        .numRegs = function->kernel.regs,
        .sharedSizeBytes = (size_t)function->kernel.static_smem,
        .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
        .maxDynamicSharedSizeBytes = (size_t)function->max_dynamic_smem,
        .numBlockBarriers = pool ? 0 : function->kernel.barriers,
    };
    cudaOccDeviceState state = {.cacheConfig = (cudaOccCacheConfig)cache_config,
                                .carveoutConfig = carveout};
    cudaOccResult result = {0};

    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &attributes, &state, threads,
                                                smem) == CUDA_OCC_ERROR_UNKNOWN_DEVICE) {
        device.computeMajor = 9;
        device.computeMinor = 0;
        cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &attributes, &state, threads,
                                                smem);
    }
    if (pool && heeds_barriers && function->kernel.barriers * slots > pool)
        slots = pool / function->kernel.barriers;
    return result.activeBlocksPerMultiprocessor < slots ? result.activeBlocksPerMultiprocessor
                                                        : slots;
}

/* What the driver believes. It ignores a launch's own carve-out, and barriers before sm_90. */
static int blocks_per_sm(const struct object *function, int threads, size_t smem)
{
    return count_blocks(function, threads, smem, function->carveout, property("major") >= 9);
}

static int largest_block(const struct object *function)
{
    int threads = property("threads_per_block");

    while (threads > 0 && blocks_per_sm(function, threads, 0) == 0)
        threads -= 32;
    return threads;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    const struct object *function = context_find(FUNCTION, hfunc);

    ENTER_CONTEXT();
    REQUIRE(function, CUDA_ERROR_INVALID_HANDLE);
    if (attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *pi = largest_block(function);
    else if (attrib == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *pi = function->kernel.static_smem;
    else if (attrib == CU_FUNC_ATTRIBUTE_NUM_REGS)
        *pi = function->kernel.regs;
    else
        return script_violation(CUDA_ERROR_INVALID_VALUE, "function attribute %d", attrib);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    struct object *function = context_find(FUNCTION, hfunc);

    ENTER_CONTEXT();
    REQUIRE(function, CUDA_ERROR_INVALID_HANDLE);
    if (attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
        REQUIRE(value >= 0 && value + function->kernel.static_smem <= property("smem_per_block"),
                CUDA_ERROR_INVALID_VALUE);
        function->max_dynamic_smem = value;
    } else if (attrib == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
        REQUIRE(value >= CU_SHAREDMEM_CARVEOUT_DEFAULT && value <= 100, CUDA_ERROR_INVALID_VALUE);
        function->carveout = value;
    } else {
        REQUIRE(attrib == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED &&
                    property("clusters"),
                CUDA_ERROR_INVALID_VALUE);
        function->large_clusters = value;
    }
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction func, int blockSize,
                                                     size_t dynamicSMemSize)
{
    const struct object *function = context_find(FUNCTION, func);

    ENTER_CONTEXT();
    REQUIRE(function && blockSize > 0, CUDA_ERROR_INVALID_VALUE);
    *numBlocks = blocks_per_sm(function, blockSize, dynamicSMemSize);
    return CUDA_SUCCESS;
}

static int read_configuration(const CUlaunchConfig *config, CUfunction f, struct request *request)
{
    *request = (struct request){
        .function = context_find(FUNCTION, f),
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .smem = config->sharedMemBytes,
        .stream = config->hStream,
    };
    REQUIRE(request->function, CUDA_ERROR_INVALID_HANDLE);
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttributeValue *value = &config->attrs[i].value;
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
            REQUIRE(script_number(script_node(), "cuda") >= HAS_LAUNCH_CARVEOUT &&
                        value->sharedMemCarveout <= 100,
                    CUDA_ERROR_INVALID_VALUE);
            request->carveout = &value->sharedMemCarveout;
            continue;
        }
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
            request->cooperative = value->cooperative;
            continue;
        }
        REQUIRE(property("major") >= 9, CUDA_ERROR_NOT_SUPPORTED);
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
            request->dependent = value->programmaticStreamSerializationAllowed;
            continue;
        }
        REQUIRE(config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION &&
                    value->clusterDim.y == 1 && value->clusterDim.z == 1,
                CUDA_ERROR_INVALID_VALUE);
        request->cluster = value->clusterDim.x;
        REQUIRE(request->cluster > 0 && config->gridDimX % request->cluster == 0 &&
                    request->cluster <=
                        (request->function->large_clusters ? LARGEST_CLUSTER : PORTABLE_CLUSTER),
                CUDA_ERROR_INVALID_CLUSTER_SIZE);
    }
    return 0;
}

/* The driver knows the groups, but none of the script's defects. */
static int64_t driver_capacity(const struct request *request)
{
    int per_sm = blocks_per_sm(request->function, (int)request->block[0], request->smem);
    int64_t groups[STANDIN_MAX_DEVICES], blocks = 0;

    for (size_t group = context_gpcs(groups); group-- > 0;)
        blocks += context_group_holds(groups[group], per_sm, request->cluster);
    return blocks;
}

CUresult cuOccupancyMaxActiveClusters(int *numClusters, CUfunction func,
                                      const CUlaunchConfig *config)
{
    struct request request;

    ENTER_CONTEXT();
    TRY(read_configuration(config, func, &request));
    REQUIRE(request.cluster, CUDA_ERROR_INVALID_CLUSTER_SIZE);
    *numClusters = (int)(driver_capacity(&request) / request.cluster);
    return CUDA_SUCCESS;
}

static int launch(struct request *request)
{
    const struct object *function = request->function;
    const struct object *stream = context_find(STREAM, request->stream);

    REQUIRE(function && stream, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE((int)request->block[0] <= property("threads_per_block"), CUDA_ERROR_INVALID_VALUE);
    REQUIRE((int)request->smem <= function->max_dynamic_smem, CUDA_ERROR_INVALID_VALUE);
    int per_sm =
        count_blocks(function, (int)request->block[0], request->smem,
                     request->carveout ? (int)*request->carveout : function->carveout, true);
    REQUIRE(per_sm > 0, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    if (request->cooperative) {
        REQUIRE(property("cooperative"), CUDA_ERROR_NOT_SUPPORTED);
        if (request->grid[0] > driver_capacity(request) + property("cooperative_excess"))
            return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    }
    if (request->dependent && stream->capturing)
        REQUIRE(script_number(script_node(), "cuda") >= CAPTURES_PDL, CAPTURE_UNSUPPORTED);
    request->narrowed = request->carveout || function->carveout >= 0 || cache_config;
    return context_launch(request, per_sm);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    ENTER_CONTEXT();
    REQUIRE(!extra, CUDA_ERROR_INVALID_VALUE);
    return launch(&REQUEST(hStream, false));
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY,
                                   unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                                   unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                                   void **kernelParams)
{
    ENTER_CONTEXT();
    return launch(&REQUEST(hStream, true));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra)
{
    struct request request;

    ENTER_CONTEXT();
    REQUIRE(!extra, CUDA_ERROR_INVALID_VALUE);
    TRY(read_configuration(config, f, &request));
    request.arguments = kernelParams;
    return launch(&request);
}
