#include "tests/standin/job_driver.h"

#include <dlfcn.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NEW(type) ((type *)calloc(1, sizeof(type)))
#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define WRAPPER_MAGIC "\xb1\x43\x62\x46"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, clang-analyzer-unix.Malloc) */

struct CUmod_st {
    char *image;
    struct CUfunc_st functions[32];
    size_t count;
};

struct CUevent_st {
    _Atomic double busy_until;
    CUgraph capture;
    CUgraphNode last;
};

static struct CUctx_st primary[STANDIN_MAX_DEVICES];
static _Thread_local CUcontext stack[16];
static _Thread_local int depth;
static _Thread_local struct CUstream_st own_stream;
static CUmodule _Atomic spare_module;
static CUstream _Atomic spare_stream;

#define CURRENT stack[depth]

/* Entry points */

/* cuda.core refuses a driver that lacks any of its calls. */
__attribute__((used)) static CUresult unsupported(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* Triton is linked with these, and calls them only for what the tests do not use. */
#define ALIAS(name) __asm__(".globl " #name "\n.set " #name ", unsupported");
ALIAS(cuCtxGetLimit)
ALIAS(cuCtxSetLimit)
ALIAS(cuPointerGetAttribute)

/* As in the driver, the name has no suffix, and the version and the flags choose among variants. */
CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus)
{
    /* The driver has a table, so its answers do not pass through an interposed dlsym(). */
    void *(*find)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34");
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    const char *suffixes[] = {"_ptsz", "_v2", ""};
    char name[128];

    find = find(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "dlsym");
    *pfn = NULL;
    for (size_t i = 0; i < 3 && !*pfn; i++) {
        snprintf(name, sizeof name, "%s%s", symbol, suffixes[i]);
        if ((i > 0 || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) &&
            (cudaVersion >= 13000 || strcmp(name, "cuCtxSynchronize_v2") != 0))
            *pfn = find(self, name);
    }
    /* A CUDA to come has changed this call. */
    if (cudaVersion >= 99000 && strcmp(symbol, "cuLaunchKernelEx") == 0)
        *pfn = (void *)cuInit;
    if (!*pfn)
        *pfn = (void *)unsupported;
    if (symbolStatus)
        *symbolStatus = CU_GET_PROC_ADDRESS_SUCCESS;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    if (cuGetErrorName(error, pStr) != CUDA_SUCCESS)
        *pStr = "an error of the stand-in";
    return CUDA_SUCCESS;
}

/* Contexts */

CUresult scripted_attribute(int *pi, CUdevice_attribute attrib, CUdevice dev);

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    *pi = attrib == CU_DEVICE_ATTRIBUTE_WARP_SIZE ? 32 : 1000;
    if (attrib == CU_DEVICE_ATTRIBUTE_WARP_SIZE || attrib == CU_DEVICE_ATTRIBUTE_CLOCK_RATE ||
        attrib == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE ||
        attrib == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)
        return CUDA_SUCCESS;
    return scripted_attribute(pi, attrib, dev);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    REQUIRE(cuda_device(dev), CUDA_ERROR_INVALID_DEVICE);
    primary[dev].device = dev;
    *pctx = primary[dev].legacy.context = &primary[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice dev)
{
    return cuda_device(dev) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    CURRENT = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    *pctx = CURRENT;
    return cuda_device(0) ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxPushCurrent_v2(CUcontext ctx)
{
    stack[++depth] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *pctx)
{
    *pctx = stack[depth--];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = CURRENT ? CURRENT->device : 0;
    return CURRENT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config)
{
    ENTER();
    CURRENT->cache = config;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCacheConfig(CUfunc_cache *pconfig)
{
    *pconfig = CURRENT->cache;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type)
{
    REQUIRE(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
    *resource = (CUdevResource){.type = type,
                                .sm.smCount = (unsigned)script_number(cuda_device(device), "sms")};
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevResource(CUcontext hCtx, CUdevResource *resource, CUdevResourceType type)
{
    TRY(cuDeviceGetDevResource(hCtx->device, resource, type));
    resource->sm.smCount = hCtx->sms ? hCtx->sms : resource->sm.smCount;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx hCtx, CUdevResource *resource, CUdevResourceType type)
{
    return cuCtxGetDevResource((CUcontext)hCtx, resource, type);
}

CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned *nbGroups,
                                     const CUdevResource *input, CUdevResource *remaining,
                                     unsigned useFlags, unsigned minCount)
{
    REQUIRE(*nbGroups == 1 && !remaining && !useFlags, CUDA_ERROR_NOT_SUPPORTED);
    *result = *input;
    result->sm.smCount = (minCount + 7) / 8 * 8;
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *phDesc, CUdevResource *resources,
                                   unsigned nbResources)
{
    *phDesc = (CUdevResourceDesc)(uintptr_t)(resources->sm.smCount * nbResources);
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *phCtx, CUdevResourceDesc desc, CUdevice dev, unsigned flags)
{
    CUcontext made = NEW(struct CUctx_st);

    REQUIRE(flags == CU_GREEN_CTX_DEFAULT_STREAM, CUDA_ERROR_INVALID_VALUE);
    *made = (struct CUctx_st){dev, (unsigned)(uintptr_t)desc, .legacy.context = made};
    *phCtx = (CUgreenCtx)made;
    return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext *pContext, CUgreenCtx hCtx)
{
    *pContext = (CUcontext)hCtx;
    return CUDA_SUCCESS;
}

/* Modules and libraries, which are the same thing here */

static char *copy_image(const char *image)
{
    int major, minor;

    cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CURRENT->device);
    cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, CURRENT->device);
    if (strncmp(image, WRAPPER_MAGIC, 4) == 0)
        image = *(const char *const *)(image + 8);
    if (strncmp(image, FATBIN_MAGIC, 4) == 0) {
        const char *end = image + 16 + *(const uint64_t *)(image + 8);

        do
            image = memmem(image + 1, (size_t)(end - image - 1), ELFMAG, SELFMAG);
        while (image && cubin_architecture(image) != 10 * major + minor);
    }
    if (!image || !cubin_architecture(image))
        return image && ptx_architecture(image) ? strdup(image) : NULL;
    const Elf64_Ehdr *elf = (const void *)image;
    size_t size = elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr);
    return memcpy(malloc(size), image, size);
}

static int load(CUmodule *module, const void *image)
{
    char *copy = copy_image(image);

    if (!copy)
        return CUDA_ERROR_INVALID_IMAGE;
    CUmodule spare = atomic_exchange(&spare_module, NULL);
    *module = spare ? spare : NEW(struct CUmod_st);
    **module = (struct CUmod_st){.image = copy};
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER();
    return load(module, image);
}

CUresult cuModuleLoad(CUmodule *module, const char *fname)
{
    static _Thread_local char image[1 << 20];
    FILE *file = fopen(fname, "re");

    if (!file)
        return CUDA_ERROR_FILE_NOT_FOUND;
    image[fread(image, 1, sizeof image - 1, file)] = '\0';
    fclose(file);
    return cuModuleLoadData(module, image);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions,
                           void **jitOptionsValues, unsigned numJitOptions,
                           CUlibraryOption *libraryOptions, void **libraryOptionValues,
                           unsigned numLibraryOptions)
{
    ENTER();
    return load((CUmodule *)library, code);
}

CUresult cuModuleUnload(CUmodule hmod)
{
    ENTER();
    free(hmod->image);
    spare_module = hmod;
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library)
{
    return cuModuleUnload((CUmodule)library);
}

CUresult cuLibraryGetModule(CUmodule *pMod, CUlibrary library)
{
    *pMod = (CUmodule)library;
    return CUDA_SUCCESS;
}

/* It also stands for the private call by which cuFFT gets its functions. */
EXPORT CUresult standin_get_function(CUfunction *hfunc, CUmodule hmod, const char *name);
CUresult standin_get_function(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    CUfunction function = &hmod->functions[hmod->count];

    if (!(cubin_architecture(hmod->image) ? cubin_kernel : ptx_kernel)(hmod->image, name,
                                                                       &function->figures))
        return CUDA_ERROR_NOT_FOUND;
    hmod->count += 2;
    function->module = hmod;
    function->name = strdup(name);
    function->attributes[CU_FUNC_ATTRIBUTE_NUM_REGS] = function->figures.regs;
    function->attributes[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = function->figures.static_smem;
    function->attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024;
    function->attributes[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = -1;
    function[1] = (struct CUfunc_st){.is_kernel = true, .other = function};
    *hfunc = function;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER();
    return standin_get_function(hfunc, hmod, name);
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name)
{
    CUfunction function;

    TRY(cuModuleGetFunction(&function, (CUmodule)library, name));
    *pKernel = (CUkernel)(function + 1);
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *pFunc, CUkernel kernel)
{
    if (!((CUfunction)kernel)->is_kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    *pFunc = ((CUfunction)kernel)->other;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule *hmod, CUfunction hfunc)
{
    *hmod = hfunc->module;
    return hfunc->is_kernel ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction hfunc)
{
    if (script_number(script_node(), "cuda") < 12030)
        return CUDA_ERROR_NOT_SUPPORTED;
    *name = hfunc->name;
    return hfunc->is_kernel ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    *pi = hfunc->attributes[attrib];
    return hfunc->is_kernel ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    ENTER();
    hfunc->attributes[attrib] = value;
    return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attrib, int val, CUkernel kernel, CUdevice dev)
{
    return cuFuncSetAttribute(((CUfunction)kernel)->other, attrib, val);
}

CUresult cuFuncSetCacheConfig(CUfunction hfunc, CUfunc_cache config)
{
    ENTER();
    return CUDA_SUCCESS;
}

/* Streams and events */

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int wait_until(double time)
{
    while (now() < time)
        usleep(2000);
    return CUDA_SUCCESS;
}

CUstream job_stream(CUstream handle, bool per_thread)
{
    if (handle == CU_STREAM_PER_THREAD || (!handle && per_thread)) {
        own_stream.context = CURRENT;
        return &own_stream;
    }
    return !handle || handle == CU_STREAM_LEGACY ? &CURRENT->legacy : handle;
}

static int outside_capture(CUstream stream)
{
    stream->spoilt |= stream->capture != NULL;
    return stream->capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *phStream, CUgreenCtx greenCtx, unsigned flags,
                                int priority)
{
    CUstream spare = atomic_exchange(&spare_stream, NULL);

    *phStream = spare ? spare : NEW(struct CUstream_st);
    **phStream = (struct CUstream_st){.context = (CUcontext)greenCtx};
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    return cuGreenCtxStreamCreate(phStream, (CUgreenCtx)CURRENT, Flags, 0);
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
    return cuStreamCreate(phStream, flags);
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    return *leastPriority = *greatestPriority = 0;
}

CUresult cuStreamDestroy_v2(CUstream hStream)
{
    ENTER();
    spare_stream = hStream;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    *pctx = job_stream(hStream, false)->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream hStream, CUgreenCtx *phCtx)
{
    CUstream stream = job_stream(hStream, false);

    *phCtx = stream->context->sms ? (CUgreenCtx)stream->context : NULL;
    return outside_capture(stream);
}

static int await_stream(CUstream stream)
{
    TRY(outside_capture(stream));
    return wait_until(stream->busy_until);
}

CUresult cuStreamQuery(CUstream hStream)
{
    TRY(outside_capture(job_stream(hStream, false)));
    return now() < job_stream(hStream, false)->busy_until ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_v2(CUcontext ctx)
{
    ENTER();
    return wait_until((ctx ? ctx : CURRENT)->busy_until);
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}

CUresult cuMemcpyDtoH_v2(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    ENTER();
    memset(dstHost, 0, ByteCount);
    return await_stream(&CURRENT->legacy);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    *phEvent = NEW(struct CUevent_st);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent hEvent)
{
    free(hEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    CUstream stream = job_stream(hStream, false);

    ENTER();
    *hEvent = (struct CUevent_st){stream->busy_until, stream->capture, stream->last};
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    ENTER();
    return wait_until(hEvent->busy_until);
}

CUresult cuEventQuery(CUevent hEvent)
{
    return now() < hEvent->busy_until ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/* In a capture this forks or joins, and a join is an empty node. */
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    CUstream stream = job_stream(hStream, false);

    ENTER();
    if (hEvent->capture && stream->capture)
        stream->last = job_add_node(stream->capture, CU_GRAPH_NODE_TYPE_EMPTY,
                                    (CUgraphNode[]){stream->last, hEvent->last}, 2);
    else if (hEvent->capture)
        stream->capture = hEvent->capture, stream->last = hEvent->last;
    else if (hEvent->busy_until > stream->busy_until)
        stream->busy_until = hEvent->busy_until;
    return CUDA_SUCCESS;
}

/* Launches */

void job_run(CUfunction function, CUstream stream)
{
    const char *hang = getenv("STANDIN_HANG"), *seconds = getenv("STANDIN_HANG_FOR");

    if (hang && strcmp((function->is_kernel ? function->other : function)->name, hang) == 0)
        stream->context->busy_until = stream->busy_until =
            seconds ? now() + strtod(seconds, NULL) : INFINITY;
}

static int launch(const CUlaunchConfig *config, CUfunction f, bool per_thread)
{
    CUstream stream = job_stream(config->hStream, per_thread);

    if (!f)
        return CUDA_ERROR_INVALID_HANDLE;
    if (config->blockDimX * config->blockDimY * config->blockDimZ > 1024 || !config->gridDimX)
        return CUDA_ERROR_INVALID_VALUE;
    if (!stream->capture) {
        job_run(f, stream);
        return CUDA_SUCCESS;
    }
    CUgraphNode node = stream->last =
        job_add_node(stream->capture, CU_GRAPH_NODE_TYPE_KERNEL, &stream->last, 1);
    node->kernel = (CUDA_KERNEL_NODE_PARAMS){
        f->is_kernel ? NULL : f, config->gridDimX,      config->gridDimY,  config->gridDimZ,
        config->blockDimX,       config->blockDimY,     config->blockDimZ, config->sharedMemBytes,
        .kern = (CUkernel)f,     .ctx = stream->context};
    for (unsigned i = 0; i < config->numAttrs; i++)
        node->attributes[config->attrs[i].id] = config->attrs[i].value;
    return CUDA_SUCCESS;
}

#define SHAPE                                                                                      \
    CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,    \
        unsigned smem, CUstream stream
#define CONFIG(...) (&(CUlaunchConfig){gx, gy, gz, bx, by, bz, smem, stream, __VA_ARGS__})

/* Defines a call and its twin for the per-thread stream. */
#define TWINS(name, parameters, result)                                                            \
    CUresult name parameters                                                                       \
    {                                                                                              \
        const bool per_thread = false;                                                             \
        ENTER();                                                                                   \
        return result;                                                                             \
    }                                                                                              \
    EXPORT CUresult name##_ptsz parameters;                                                        \
    CUresult name##_ptsz parameters                                                                \
    {                                                                                              \
        const bool per_thread = true;                                                              \
        ENTER();                                                                                   \
        return result;                                                                             \
    }

/* The last argument shows whether all of them arrive: the only one allowed is the stream again. */
TWINS(cuLaunchKernel, (SHAPE, void **arguments, void **extra),
      extra && *extra != stream ? CUDA_ERROR_INVALID_VALUE : launch(CONFIG(NULL, 0), f, per_thread))
TWINS(cuLaunchCooperativeKernel, (SHAPE, void **arguments),
      launch(CONFIG(&(CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1},
                    1),
             f, per_thread))
TWINS(cuLaunchKernelEx,
      (const CUlaunchConfig *config, CUfunction f, void **arguments, void **extra),
      launch(config, f, per_thread))
TWINS(cuStreamSynchronize, (CUstream hStream), await_stream(job_stream(hStream, per_thread)))

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, clang-analyzer-unix.Malloc) */
