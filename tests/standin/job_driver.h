/*
 * A second stand-in libcuda, for whole jobs: any thread, context and kernel, with libraries, green
 * contexts, graphs and cuGetProcAddress(). The devices are those of the script. No kernel runs.
 *
 * The kernel named by STANDIN_HANG keeps its stream busy, for ever or for STANDIN_HANG_FOR seconds.
 * Only calls that change something are logged, and can be given faults. Objects are never freed,
 * but the handles of an unloaded module and of a destroyed stream are given out again.
 */
#ifndef STANDIN_JOB_DRIVER_H
#define STANDIN_JOB_DRIVER_H

#include "tests/standin/cuda_driver.h"
#include "tests/standin/image.h"

#define EXPORT __attribute__((visibility("default")))

struct CUstream_st {
    CUcontext context;
    CUgraph capture;
    CUgraphNode last; /* of the capture */
    bool spoilt;      /* by a call that a capture forbids */
    _Atomic double busy_until;
};

struct CUctx_st {
    CUdevice device;
    unsigned sms; /* of a green context, or 0 */
    CUfunc_cache cache;
    struct CUstream_st legacy;
    _Atomic double busy_until;
};

struct CUfunc_st {
    bool is_kernel; /* a CUkernel, which stands for the function of `other` */
    CUfunction other;
    CUmodule module;
    char *name;
    struct image_kernel figures;
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
};

struct CUgraphNode_st {
    CUgraphNodeType type;
    CUDA_KERNEL_NODE_PARAMS kernel;
    CUlaunchAttributeValue attributes[32];
    CUgraph child;
    CUgraphNode before[8];
    size_t before_count;
};

struct CUgraph_st {
    CUgraphNode nodes[256];
    size_t count;
};

CUstream job_stream(CUstream handle, bool per_thread);
void job_run(CUfunction function, CUstream stream);
CUgraphNode job_add_node(CUgraph graph, CUgraphNodeType type, const CUgraphNode *before,
                         size_t count);

#endif
