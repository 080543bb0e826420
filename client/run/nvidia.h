/*
 * What the parts that watch NVIDIA's driver share. The library is built without the toolkit, so the
 * numbers and layouts of cuda.h are repeated here. The tests' driver takes them from the header.
 */
#ifndef RUN_NVIDIA_H
#define RUN_NVIDIA_H

#include "client/run/writer.h"

enum {
    CUDA_NOT_READY = 600,
    CUDA_COOPERATIVE_TOO_LARGE = 720,
    CUDA_NOT_SUPPORTED = 801,
};

/* Attributes of a launch and of a kernel's node. */
enum {
    CUDA_COOPERATIVE = 2,
    CUDA_CLUSTER = 4,
    CUDA_CARVEOUT = 14,
};

union cuda_value {
    uint32_t numbers[16];
    uint64_t alignment;
};

/*
 * Every watched call takes only integers and pointers, and at most eleven. On x86-64 and aarch64
 * each has a word of its own, and a callee ignores words that it does not take. So one signature
 * passes them all on, in each of their versions.
 */
#define CUDA_PARAMETERS                                                                            \
    uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5,            \
        uintptr_t a6, uintptr_t a7, uintptr_t a8, uintptr_t a9, uintptr_t a10
typedef int cuda_function(CUDA_PARAMETERS);

struct cuda_call {
    cuda_function *real;
    bool per_thread; /* stream 0 is the thread's own */
    uintptr_t words[11];
};

#define CUDA_POINTER(type, call, position) ((type *)(call)->words[position])

static inline int cuda_forward(const struct cuda_call *call)
{
    const uintptr_t *a = call->words;

    return call->real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

/* What the library asks the driver. None of these gives the GPU work. */
#define CUDA_QUESTIONS(X)                                                                          \
    X(cuCtxGetCacheConfig)                                                                         \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevResource)                                                                         \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetExecAffinity)                                                                        \
    X(cuCtxPopCurrent_v2)                                                                          \
    X(cuCtxPushCurrent_v2)                                                                         \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuFuncGetAttribute)                                                                          \
    X(cuFuncGetModule)                                                                             \
    X(cuFuncGetName)                                                                               \
    X(cuGraphChildGraphNodeGetGraph)                                                               \
    X(cuGraphGetNodes)                                                                             \
    X(cuGraphKernelNodeGetAttribute)                                                               \
    X(cuGraphKernelNodeGetParams)                                                                  \
    X(cuGraphKernelNodeGetParams_v2)                                                               \
    X(cuGraphNodeGetDependencies)                                                                  \
    X(cuGraphNodeGetDependencies_v2)                                                               \
    X(cuGraphNodeGetType)                                                                          \
    X(cuGreenCtxGetDevResource)                                                                    \
    X(cuKernelGetFunction)                                                                         \
    X(cuKernelGetLibrary)                                                                          \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamGetGreenCtx)                                                                         \
    X(cuStreamIsCapturing)

#define CUDA_QUESTION_MEMBER(name) int (*_Atomic name)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);
extern struct cuda_driver {
    CUDA_QUESTIONS(CUDA_QUESTION_MEMBER)
} cuda_driver;

/* Whether the driver has that call, and it succeeded. */
#define CUDA_ASK(...) CUDA_ASK_FOUR(__VA_ARGS__, 0, 0, 0, 0)
#define CUDA_ASK_FOUR(name, a, b, c, d, ...)                                                       \
    (cuda_driver.name &&                                                                           \
     cuda_driver.name((uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d)) == 0)

static inline uintptr_t cuda_current_context(void)
{
    uintptr_t context = 0;

    return CUDA_ASK(cuCtxGetCurrent, &context) ? context : 0;
}

/* A handler makes the call, takes its notes, and returns what the driver returned. */
typedef int cuda_handler(const struct cuda_call *call);

/* An observer only takes notes of a call's arguments. */
typedef void cuda_observer(const uintptr_t *words);

/* nvidia_launches.c */
cuda_observer cuda_load, cuda_load_file, cuda_unload, cuda_get_function, cuda_get_part;
cuda_observer cuda_set_function, cuda_set_kernel, cuda_set_cache, cuda_set_context_cache;
cuda_observer cuda_set_node_attribute, cuda_launch_unknown;
cuda_handler cuda_launch, cuda_launch_cooperative, cuda_launch_configured;

bool cuda_asked_for_no_carveout(uintptr_t node, const struct run_request *request);
void cuda_apply_attribute(struct run_request *request, uint32_t id, const union cuda_value *value);

/* Asks the driver what the request's handles stand for. It leaves the stream and the branch 0. */
struct run_shape cuda_describe(const struct run_request *request);

/* nvidia_streams.c */
cuda_handler cuda_await_stream, cuda_download, cuda_await_current, cuda_await_context;
cuda_handler cuda_record_event, cuda_await_event, cuda_follow_event;
cuda_observer cuda_forget_event, cuda_forget_second_event, cuda_destroy_stream, cuda_end_context;

/* The handle with stream 0 resolved to the legacy stream or the thread's. */
uintptr_t cuda_stream_handle(const struct cuda_call *call, uintptr_t handle);

/* Work for such a stream goes into a graph. Most questions about it would spoil the capture. */
bool cuda_is_capturing(uintptr_t handle);

/* The row of a stream that is not capturing. */
uint32_t cuda_stream(uintptr_t handle);

/* nvidia_graphs.c */
cuda_observer cuda_instantiate, cuda_update_graph, cuda_set_kernel_node, cuda_set_child_node;
cuda_observer cuda_set_node, cuda_enable_node, cuda_destroy_graph;
cuda_handler cuda_launch_graph;

#endif
