// A job for AMD's own runtime. Its first argument chooses what it launches.
// HIP's device headers match no clang here, so the kernels use the compiler's builtins.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#define HIP(call)                                                                                  \
    if (hipError_t error = (call))                                                                 \
    fprintf(stderr, "%s: %s\n", #call, hipGetErrorName(error)), exit(9)

extern "C" __global__ void plain(float *data)
{
    data[__builtin_amdgcn_workitem_id_x()] += 1;
}

extern "C" __global__ void tiled(float *data)
{
    __shared__ volatile float tile[512];
    unsigned own = __builtin_amdgcn_workitem_id_x();

    tile[own] = data[own];
    __builtin_amdgcn_s_barrier();
    data[own] = tile[own ^ 1];
}

extern "C" __global__ void barrier(unsigned *arrived)
{
    unsigned blocks = __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x();

    __builtin_amdgcn_s_barrier();
    if (__builtin_amdgcn_workitem_id_x() == 0) {
        __atomic_fetch_add(arrived, 1, __ATOMIC_RELEASE);
        while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) < blocks) {
        }
    }
    __builtin_amdgcn_s_barrier();
}

static float *data;
static void *arguments[] = {&data};

// A stream on the first `cus` CUs, or on all for 0.
static hipStream_t new_stream(int cus = 0)
{
    uint32_t mask[10] = {};
    hipStream_t stream;

    for (int cu = 0; cu < cus; cu++)
        mask[cu / 32] |= 1u << cu % 32;
    HIP(cus ? hipExtStreamCreateWithCUMask(&stream, 10, mask)
            : hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

template <class Launches> static void replay(hipStream_t stream, int times, Launches launches)
{
    hipGraph_t graph;
    hipGraphExec_t executable;

    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launches();
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    while (times--)
        HIP(hipGraphLaunch(executable, stream));
}

// The remaining arguments are code objects, each with a kernel `loaded`.
static void launch_every_way(char **files)
{
    hipStream_t stream = new_stream();

    plain<<<dim3(5, 2), dim3(64, 2)>>>(data);
    tiled<<<11, 512, 4096, stream>>>(data);
    HIP(hipLaunchCooperativeKernel((void *)plain, 12, 256, arguments, 0, stream));
    plain<<<13, 64, 0, new_stream(64)>>>(data);
    replay(stream, 3, [=] {
        plain<<<14, 64, 0, stream>>>(data);
        plain<<<15, 64, 0, stream>>>(data);
    });
    for (; *files; files++) {
        hipModule_t module;
        hipFunction_t function;

        HIP(hipModuleLoad(&module, *files));
        HIP(hipModuleGetFunction(&function, module, "loaded"));
        HIP(hipModuleLaunchKernel(function, 16, 1, 1, 64, 1, 1, 0, stream, arguments, nullptr));
        HIP(hipStreamSynchronize(stream));
        HIP(hipModuleUnload(module));
    }
    HIP(hipDeviceSynchronize());
    HIP(hipSetDevice(1));
    plain<<<17, 64>>>(data);
}

// HIP puts the eight streams on four queues.
static void launch_from_threads()
{
    std::vector<std::thread> threads;

    for (int blocks = 21; blocks <= 28; blocks++)
        threads.emplace_back([=] {
            hipStream_t stream = new_stream();

            for (int i = 0; i < 3000; i++)
                plain<<<blocks, 64, 0, stream>>>(data);
            HIP(hipStreamSynchronize(stream));
        });
    for (auto &thread : threads)
        thread.join();
    if (fork() == 0)
        _exit(0);
    wait(nullptr);
}

// Prints the median CPU time of a launch in nanoseconds, and then of one between two timed events.
static void time_launches()
{
    hipStream_t stream = new_stream();
    hipEvent_t start, end;

    HIP(hipEventCreate(&start));
    HIP(hipEventCreate(&end));
    for (bool timed : {false, true}) {
        std::vector<long> rounds;

        while (rounds.size() < 200) {
            timespec before, after;

            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
            for (int blocks = 1; blocks <= 50; blocks++) {
                HIP(timed ? hipEventRecord(start, stream) : hipSuccess);
                plain<<<blocks, 64, 0, stream>>>(data);
                HIP(timed ? hipEventRecord(end, stream) : hipSuccess);
            }
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
            rounds.push_back((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec -
                             before.tv_nsec);
            HIP(hipStreamSynchronize(stream));
        }
        std::sort(rounds.begin(), rounds.end());
        printf("%ld\n", rounds[rounds.size() / 2] / 50);
    }
}

int main(int, char **argv)
{
    std::string mode = argv[1];

    HIP(hipMalloc(&data, 1 << 16));
    if (mode == "every-way") {
        launch_every_way(argv + 2);
    } else if (mode == "threads") {
        launch_from_threads();
    } else if (mode == "time") {
        time_launches();
    } else { // `barrier BLOCKS CUS` or `graph BLOCKS CUS`
        hipStream_t stream = new_stream(atoi(argv[3]));
        auto launches = [=] {
            plain<<<8, 256, 0, stream>>>(data);
            barrier<<<atoi(argv[2]), 1024, 0, stream>>>((unsigned *)data);
            tiled<<<9, 512, 0, stream>>>(data);
        };

        mode == "graph" ? replay(stream, 1, launches) : launches();
    }
    HIP(hipGetLastError());
    HIP(hipDeviceSynchronize());
}
