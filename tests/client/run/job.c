/*
 * A job that finds the driver's functions as the CUDA runtime does. Its arguments are steps, such
 * as `launch plain 8 256 sync`. Kernels come from a fat binary inside the program, until `load
 * FILE`.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

__asm__(".section .rodata\n.balign 8\nfat_binary: .incbin \"" FAT_BINARY "\"\n.text");
extern const char fat_binary[];

typedef __typeof__(&cuGetProcAddress) address_getter;
static address_getter get_address;
static int version = 13000;
static cuuint64_t flags;

static void *entry(const char *name)
{
    void *found = NULL;

    if (get_address(name, &found, version, flags, NULL) != CUDA_SUCCESS || !found)
        abort();
    return found;
}

/* The header's macros give the type of the newest version, and the name stays without a suffix. */
#define FIND(name) ((__typeof__(&name))entry(#name))
#define CU(name, ...) check(#name, ((__typeof__(&name))entry(#name))(__VA_ARGS__))

static void check(const char *name, CUresult status)
{
    if (status != CUDA_SUCCESS)
        printf("%s: error %d\n", name, status);
}

static char **words;
static CUcontext context;
static CUlibrary library;
static CUstream streams[64], stream;
static CUevent event;
static CUgraph graph;
static CUgraphExec executable;
static CUlaunchAttribute attributes[4];
static unsigned attribute_count, smem;

static struct {
    const char *name;
    CUfunction function;
} functions[8];

static bool step(const char *name)
{
    bool matches = strcmp(*words, name) == 0;

    words += matches;
    return matches;
}

static unsigned number(void)
{
    return (unsigned)strtoul(*words++, NULL, 10);
}

/* A CUkernel, which the runtime passes in place of a function. */
static CUfunction kernel(void)
{
    const char *name = *words++;
    size_t i = 0;

    while (functions[i].name && strcmp(functions[i].name, name) != 0)
        i++;
    if (!functions[i].name)
        CU(cuLibraryGetKernel, (CUkernel *)&functions[i].function, library, name);
    functions[i].name = name;
    return functions[i].function;
}

static CUDA_KERNEL_NODE_PARAMS shape(void)
{
    CUfunction function = kernel();
    unsigned blocks = number(), threads = number();

    return (CUDA_KERNEL_NODE_PARAMS){function, blocks, 1, 1, threads, 1, 1, smem, .ctx = context};
}

static void launch(CUDA_KERNEL_NODE_PARAMS s, CUstream on)
{
    CUlaunchConfig config = {s.gridDimX, 1,    1,  s.blockDimX, 1,
                             1,          smem, on, attributes,  attribute_count};

    if (attribute_count)
        CU(cuLaunchKernelEx, &config, s.func, NULL, NULL);
    else
        CU(cuLaunchKernel, s.func, s.gridDimX, 1, 1, s.blockDimX, 1, 1, smem, on, NULL,
           (void **)&on);
}

static void *launch_often(void *what)
{
    CUstream own;

    CU(cuCtxSetCurrent, context);
    CU(cuStreamCreate, &own, CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < 1000; i++)
        launch(*(CUDA_KERNEL_NODE_PARAMS *)what, own);
    CU(cuStreamSynchronize, own);
    return NULL;
}

static void load(const void *image)
{
    memset(functions, 0, sizeof functions);
    CU(cuLibraryLoadData, &library, image, NULL, NULL, 0, NULL, NULL, 0);
}

static void use_device(CUdevice device)
{
    CU(cuDevicePrimaryCtxRetain, &context, device);
    CU(cuCtxSetCurrent, context);
}

static CUgraphNode node_at(void)
{
    CUgraphNode nodes[64];

    CU(cuGraphGetNodes, (CUgraph)executable, nodes, &(size_t){64});
    return nodes[number()];
}

static bool code_step(void)
{
    static char image[1 << 20];
    CUfunction function;

    if (step("load")) {
        FILE *file = fopen(*words++, "re");

        if (!file)
            abort();
        image[fread(image, 1, sizeof image - 1, file)] = '\0';
        fclose(file);
        load(image);
        memset(image, 0, sizeof image);
    } else if (step("load-file")) {
        memset(functions, 0, sizeof functions);
        CU(cuModuleLoad, (CUmodule *)&library, *words);
        unlink(*words++);
    } else if (step("unload")) {
        CU(cuLibraryUnload, library);
    } else if (step("private")) {
        CUresult (*get)(CUfunction *, CUlibrary, const char *) = entry("standin_get_function");

        get(&functions[0].function, library, functions[0].name = *words++);
    } else if (step("prefer")) {
        function = kernel();
        CU(cuKernelSetAttribute, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, (int)number(),
           (CUkernel)function, 0);
    } else if (step("function-cache")) {
        CU(cuKernelGetFunction, &function, (CUkernel)kernel());
        CU(cuFuncSetCacheConfig, function, CU_FUNC_CACHE_PREFER_EQUAL);
    } else if (step("context-cache")) {
        CU(cuCtxSetCacheConfig, CU_FUNC_CACHE_PREFER_L1);
    } else {
        return false;
    }
    return true;
}

static bool launch_step(void)
{
    pthread_t threads[8];

    if (step("launch")) {
        launch(shape(), stream);
    } else if (step("cooperative")) {
        CUDA_KERNEL_NODE_PARAMS s = shape();

        CU(cuLaunchCooperativeKernel, s.func, s.gridDimX, 1, 1, s.blockDimX, 1, 1, smem, stream,
           NULL);
    } else if (step("grids")) {
        __typeof__(&cuLaunchKernel) start = FIND(cuLaunchKernel);
        CUDA_KERNEL_NODE_PARAMS s = shape();

        while (s.gridDimX)
            start(s.func, s.gridDimX--, 1, 1, s.blockDimX, 1, 1, 0, stream, NULL, NULL);
    } else if (step("threads")) {
        CUDA_KERNEL_NODE_PARAMS s = shape();

        for (int i = 0; i < 8; i++)
            pthread_create(&threads[i], NULL, launch_often, &s);
        for (int i = 0; i < 8; i++)
            pthread_join(threads[i], NULL);
    } else if (step("smem")) {
        smem = number();
    } else if (step("cluster")) {
        attributes[attribute_count++] = (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                            .value.clusterDim = {number(), 1, 1}};
    } else if (step("carveout")) {
        attributes[attribute_count++] =
            (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                .value.sharedMemCarveout = number()};
    } else {
        return false;
    }
    return true;
}

static bool stream_step(void)
{
    CUdevResource all, part;
    CUdevResourceDesc description;
    CUgreenCtx green;

    if (step("device")) {
        use_device((CUdevice)number());
    } else if (step("stream")) {
        CUstream *chosen = &streams[number()];

        if (chosen != streams && !*chosen)
            CU(cuStreamCreate, chosen, CU_STREAM_NON_BLOCKING);
        stream = *chosen;
    } else if (step("destroy")) {
        CU(cuStreamDestroy, stream);
    } else if (step("green")) {
        CU(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
        CU(cuDevSmResourceSplitByCount, &part, &(unsigned){1}, &all, NULL, 0, number());
        CU(cuDevResourceGenerateDesc, &description, &part, 1);
        CU(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
        CU(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
    } else if (step("sync")) {
        CU(cuStreamSynchronize, stream);
    } else if (step("sync-all")) {
        check("cuCtxSynchronize", ((CUresult (*)(CUcontext))entry("cuCtxSynchronize"))(context));
    } else if (step("download")) {
        CU(cuMemcpyDtoH, &all, 0, 4);
    } else if (step("record")) {
        CU(cuEventCreate, &event, 0);
        CU(cuEventRecord, event, stream);
    } else if (step("follow")) {
        CU(cuStreamWaitEvent, stream, event, 0);
    } else if (step("await")) {
        CU(cuEventSynchronize, event);
    } else if (step("poll")) {
        while (FIND(cuEventQuery)(event) == CUDA_ERROR_NOT_READY)
            usleep(10000);
    } else {
        return false;
    }
    return true;
}

static bool graph_step(void)
{
    CUgraphNodeParams parameters = {CU_GRAPH_NODE_TYPE_GRAPH, .graph.graph = graph};
    CUgraphNode node;

    if (step("capture")) {
        CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    } else if (step("end")) {
        CU(cuStreamEndCapture, stream, &graph);
    } else if (step("nest")) {
        CU(cuGraphCreate, &graph, 0);
        CU(cuGraphAddNode, &node, graph, NULL, NULL, 0, &parameters);
    } else if (step("conditional")) {
        parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
        CU(cuGraphAddNode, &node, graph, NULL, NULL, 0, &parameters);
    } else if (step("instantiate")) {
        CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
    } else if (step("replay")) {
        CU(cuGraphLaunch, executable, stream);
    } else if (step("update")) {
        CU(cuGraphExecUpdate, executable, graph, NULL);
    } else if (step("set-child")) {
        CU(cuGraphExecChildGraphNodeSetParams, executable, node_at(), graph);
    } else if (step("set-kernel")) {
        node = node_at();
        CUDA_KERNEL_NODE_PARAMS s = shape();
        CU(cuGraphExecKernelNodeSetParams, executable, node, &s);
    } else if (step("set-node")) {
        node = node_at();
        CUDA_KERNEL_NODE_PARAMS s = shape();
        parameters.type = CU_GRAPH_NODE_TYPE_KERNEL;
        memcpy(&parameters.kernel, &s, sizeof s);
        CU(cuGraphExecNodeSetParams, executable, node, &parameters);
    } else if (step("no-carveout")) {
        CU(cuGraphGetNodes, graph, &node, &(size_t){1});
        CU(cuGraphKernelNodeSetAttribute, node,
           CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, &(CUkernelNodeAttrValue){0});
    } else if (step("disable")) {
        CU(cuGraphNodeSetEnabled, executable, node_at(), 0);
    } else {
        return false;
    }
    return true;
}

static bool process_step(void)
{
    if (step("per-thread")) {
        flags = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    } else if (step("version")) {
        version = (int)number();
    } else if (step("find")) {
        entry(*words++);
    } else if (step("say")) {
        puts(*words++);
    } else if (step("read")) {
        getchar();
    } else if (step("close-all")) {
        closefrom(3);
    } else if (step("fork")) {
        /* The child goes on with the steps, and the parent after the next `exit`. */
        if (fork() != 0)
            for (wait(NULL); strcmp(*words++, "exit") != 0;)
                ;
    } else if (step("exit")) {
        exit(0);
    } else if (step("exec")) {
        execvp(*words, words);
    } else {
        return false;
    }
    return true;
}

int main(int argc __attribute__((unused)), char **argv)
{
    const struct {
        int magic, version;
        const void *image;
    } wrapper = {0x466243b1, 1, fat_binary};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);

    setvbuf(stdout, NULL, _IOLBF, 0);
    get_address = (address_getter)dlsym(driver, "cuGetProcAddress_v2");
    get_address = FIND(cuGetProcAddress);
    CU(cuInit, 0);
    use_device(0);
    load(&wrapper);
    for (words = argv + 1; *words;) {
        if (!code_step() && !launch_step() && !stream_step() && !graph_step() && !process_step())
            abort();
    }
    return 0;
}
