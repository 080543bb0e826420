/* The stand-in libcuda: the context, memory, streams, events and graphs. */
#include "tests/standin/context.h"
#include "tests/standin/cuda_driver.h"

#define HOST(pointer) ((void *)(uintptr_t)(pointer))

/* cuda.h hides the name that drivers before 12.8 have. */
#undef cuEventElapsedTime
__attribute__((visibility("default"))) CUresult cuEventElapsedTime(float *pMilliseconds,
                                                                   CUevent hStart, CUevent hEnd);

static const struct section *retained;

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    const struct section *device = cuda_device(dev);

    ENTER();
    REQUIRE(device && !retained, CUDA_ERROR_INVALID_DEVICE);
    int64_t mode = script_number(device, "compute_mode");
    bool held = script_number(device, "busy") || script_number(device, "mps");
    if (mode == CU_COMPUTEMODE_PROHIBITED || (mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS && held))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    retained = device;
    *pctx = (CUcontext)&retained;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice dev)
{
    ENTER();
    REQUIRE(retained && retained == cuda_device(dev), CUDA_ERROR_INVALID_CONTEXT);
    context_report_leaks();
    context_device = retained = NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    ENTER();
    REQUIRE(!ctx || (retained && ctx == (CUcontext)&retained), CUDA_ERROR_INVALID_CONTEXT);
    context_device = ctx ? retained : NULL;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free, size_t *total)
{
    ENTER_CONTEXT();
    return context_memory_info(free, total);
}

CUresult cuMemAlloc_v2(CUdeviceptr *dptr, size_t bytesize)
{
    void *memory = NULL;

    ENTER_CONTEXT();
    TRY(context_allocate(&memory, bytesize));
    *dptr = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr dptr)
{
    ENTER_CONTEXT();
    return context_release(HOST(dptr));
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    ENTER_CONTEXT();
    return context_upload(HOST(dstDevice), srcHost, ByteCount);
}

CUresult cuMemcpyDtoH_v2(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    ENTER_CONTEXT();
    return context_download(dstHost, HOST(srcDevice), ByteCount);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                              CUstream hStream)
{
    ENTER_CONTEXT();
    return context_copy(HOST(dstDevice), HOST(srcDevice), ByteCount, hStream);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream)
{
    ENTER_CONTEXT();
    return context_fill(HOST(dstDevice), ui, N, hStream);
}

/* A non-blocking stream would race with the synchronous copies. */
CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    ENTER_CONTEXT();
    REQUIRE(Flags == CU_STREAM_DEFAULT, CUDA_ERROR_INVALID_VALUE);
    *phStream = (CUstream)context_create(STREAM);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type)
{
    ENTER();
    REQUIRE(cuda_device(device) && type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_VALUE);
    *resource = (CUdevResource){.type = type,
                                .sm.smCount = (unsigned)script_number(cuda_device(device), "sms")};
    return CUDA_SUCCESS;
}

/* From sm_90 on, a part has a multiple of 8 SMs. */
CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned *nbGroups,
                                     const CUdevResource *input, CUdevResource *remaining,
                                     unsigned useFlags, unsigned minCount)
{
    ENTER();
    REQUIRE(input->type == CU_DEV_RESOURCE_TYPE_SM && *nbGroups == 1 && !remaining && !useFlags &&
                minCount <= input->sm.smCount,
            CUDA_ERROR_INVALID_VALUE);
    *result = (CUdevResource){.type = input->type, .sm.smCount = (minCount + 7) / 8 * 8};
    return CUDA_SUCCESS;
}

/* The descriptor is the count of SMs itself. */
CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *phDesc, CUdevResource *resources,
                                   unsigned nbResources)
{
    ENTER();
    REQUIRE(nbResources == 1 && resources->type == CU_DEV_RESOURCE_TYPE_SM,
            CUDA_ERROR_INVALID_VALUE);
    *phDesc = HOST(resources->sm.smCount);
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *phCtx, CUdevResourceDesc desc, CUdevice dev, unsigned flags)
{
    ENTER();
    REQUIRE(desc && cuda_device(dev) && flags == CU_GREEN_CTX_DEFAULT_STREAM,
            CUDA_ERROR_INVALID_VALUE);
    struct object *green = context_create(GREEN_CONTEXT);
    green->sms = (int64_t)(uintptr_t)desc;
    *phCtx = (CUgreenCtx)green;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *phStream, CUgreenCtx greenCtx, unsigned flags,
                                int priority)
{
    const struct object *green = context_find(GREEN_CONTEXT, greenCtx);

    ENTER();
    REQUIRE(green && flags == CU_STREAM_NON_BLOCKING && priority == 0, CUDA_ERROR_INVALID_VALUE);
    struct object *stream = context_create(STREAM);
    stream->sms = green->sms;
    *phStream = (CUstream)stream;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx hCtx)
{
    ENTER();
    return context_destroy(GREEN_CONTEXT, hCtx);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER_CONTEXT();
    return context_wait(hStream);
}

CUresult cuStreamDestroy_v2(CUstream hStream)
{
    ENTER_CONTEXT();
    return context_destroy(STREAM, hStream);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    ENTER_CONTEXT();
    REQUIRE(!(Flags & CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_VALUE);
    *phEvent = (CUevent)context_create(EVENT);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER_CONTEXT();
    return context_record(hEvent, hStream);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    ENTER_CONTEXT();
    return context_await(hEvent);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    ENTER_CONTEXT();
    return context_elapsed(pMilliseconds, hStart, hEnd);
}

CUresult cuEventDestroy_v2(CUevent hEvent)
{
    ENTER_CONTEXT();
    return context_destroy(EVENT, hEvent);
}

CUresult cuStreamBeginCapture_v2(CUstream hStream, CUstreamCaptureMode mode)
{
    ENTER_CONTEXT();
    TRY(context_wait(hStream));
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE);
    context_find(STREAM, hStream)->capturing = true;
    return CUDA_SUCCESS;
}

/* The capture ends even if it has failed. */
CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    struct object *stream = context_find(STREAM, hStream);

    REQUIRE(stream && stream->capturing, CUDA_ERROR_ILLEGAL_STATE);
    struct launch *launches = stream->launches;
    stream->capturing = false;
    stream->launches = NULL;
    *phGraph = NULL;
    ENTER_CONTEXT();
    struct object *graph = context_create(GRAPH);
    graph->launches = launches;
    *phGraph = (CUgraph)graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    const struct object *graph = context_find(GRAPH, hGraph);

    ENTER_CONTEXT();
    REQUIRE(graph && flags == 0, CUDA_ERROR_INVALID_VALUE);
    struct object *replay = context_create(REPLAY);
    replay->launches = graph->launches;
    *phGraphExec = (CUgraphExec)replay;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    const struct object *replay = context_find(REPLAY, hGraphExec);

    ENTER_CONTEXT();
    TRY(context_wait(hStream));
    REQUIRE(replay, CUDA_ERROR_INVALID_VALUE);
    for (const struct launch *launch = replay->launches; launch; launch = launch->next)
        TRY(context_run(launch));
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    ENTER_CONTEXT();
    return context_destroy(GRAPH, hGraph);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    ENTER_CONTEXT();
    return context_destroy(REPLAY, hGraphExec);
}
