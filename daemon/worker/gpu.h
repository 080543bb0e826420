/*
 * One device, opened for a probe. A function that returns -1 has already ended the job with the
 * reason. All work but a GPU_BESIDE launch goes through one stream, in order.
 */
#ifndef WORKER_GPU_H
#define WORKER_GPU_H

#include "daemon/worker/amd/amd.h"
#include "daemon/worker/nvidia/nvidia.h"
#include "kernels/images.h"

#define GPU_MAX_MODULES 4
#define GPU_MAX_BUFFERS 4
#define GPU_MAX_ATTRIBUTES 3 /* of one launch */

/* A kernel with its block size, ready to launch. */
struct gpu_kernel {
    void *function;
    struct proto_kernel has; /* its real resources */
    int64_t per_sm;          /* blocks by the vendor's occupancy call; unset if that failed */
    int64_t capacity;        /* the same for the whole device */
    enum proto_setup setup;
    int64_t sms; /* of its green context, if it has one */
};

/* Whether it is launched with the cluster attribute, which may say 1. */
static inline bool gpu_has_clusters(const struct proto_kernel *kernel)
{
    return kernel->cluster > 1 || kernel->clustered;
}

struct gpu;

/* What differs between the vendors. */
struct gpu_vendor {
    void (*enumerate)(struct worker *worker);
    /* Readies load() and `restriction` from `device` as it was listed, without the runtime. */
    void (*find_users)(struct gpu *gpu);
    /* Loads the runtime, describes the job's device and chooses `image`. Makes no context. */
    int (*find)(struct gpu *gpu);
    /* Who else uses the device. If anyone does, `reason` says how that shows. */
    enum proto_load (*load)(struct gpu *gpu, const char **reason);
    /* Whether another process is known to use it, after enter(). It runs on another thread. */
    bool (*has_other_user)(const struct gpu *gpu);
    /* How long the signs of a process may outlast it. */
    double settle_seconds;
    /* These make the device current and load `module`, and give the device up. */
    int (*enter)(struct gpu *gpu);
    void (*leave)(struct gpu *gpu);
    /* Finds the smallest census kernel that has what is wanted, or sets `obstacle`. */
    int (*census_kernel)(struct gpu *gpu, const struct proto_probe_shape *shape,
                         struct gpu_kernel *kernel, const char **obstacle);
    /* Undoes what census_kernel() did for the shape's `setup`. NULL on AMD. */
    int (*undo_setup)(struct gpu *gpu, enum proto_setup setup);
    /* Finds hold.cu, with so much shared memory that each block takes an SM. NULL on AMD. */
    int (*hold_kernel)(struct gpu *gpu, struct gpu_kernel *kernel);
};
extern const struct gpu_vendor nvidia_vendor, amd_vendor;

struct gpu {
    struct worker *worker;
    const struct gpu_vendor *vendor;
    struct runtime runtime;
    struct proto_device device;
    int handle;
    const char *restriction;           /* why even an idle device is probed only by force */
    const struct kernels_image *image; /* for the device's default mode */
    bool entered;

    void *module; /* of `image` */
    void *stream, *side_stream;
    void *events[2];
    struct gpu_module {
        const struct kernels_image *image;
        void *handle;
    } modules[GPU_MAX_MODULES];
    uint64_t buffers[GPU_MAX_BUFFERS];

    /* NVIDIA */
    struct nvml nvml;
    void *nvml_device;
    void *context;
    bool carveout_changed;
    void *green_context, *primary_stream; /* while `stream` is the green context's */
    /* AMD */
    struct kfd_nodes nodes;
};

#define GPU_CALL(gpu, ...) RUNTIME_CALL(&(gpu)->runtime, __VA_ARGS__)
#define GPU_CHECK(gpu, ...) RUNTIME_CHECK(&(gpu)->runtime, __VA_ARGS__)
#define GPU_TRY(gpu, ...) RUNTIME_TRY(&(gpu)->runtime, __VA_ARGS__)

/* Call gpu_close() whatever gpu_open() gives. It frees all that the functions below have made. */
int gpu_open(struct gpu *gpu);
void gpu_close(struct gpu *gpu);

/* Loads an image, unless it is loaded already. Gives the vendor's error number. */
int gpu_try_module(struct gpu *gpu, const struct kernels_image *image, void **module);

/* Starts `kernel` from the function of that name, with the resources that the runtime tells. */
int gpu_find_kernel(struct gpu *gpu, void *module, const char *name, int64_t threads, int64_t smem,
                    struct gpu_kernel *kernel);

/* A failure gives 0, as with runtime_attribute(). */
int gpu_kernel_attribute(struct gpu *gpu, const struct gpu_kernel *kernel, int attribute);

/* Sets `per_sm` and `capacity`. Gives the vendor's error number. */
int gpu_try_occupancy(struct gpu *gpu, struct gpu_kernel *kernel);

/* Half of the memory that is free now. A probe takes no more. */
int gpu_memory_budget(struct gpu *gpu, size_t *bytes);

int gpu_allocate(struct gpu *gpu, size_t bytes, uint64_t *buffer);
int gpu_clear(struct gpu *gpu, uint64_t buffer, size_t bytes);

int gpu_open_side_stream(struct gpu *gpu);

/* Waits for the streams first. */
int gpu_download(struct gpu *gpu, void *host, uint64_t buffer, size_t bytes);

enum gpu_launch {
    GPU_PLAIN,
    GPU_COOPERATIVE,
    GPU_DEPENDENT, /* may start before the launch before it has ended */
    GPU_BESIDE,    /* on the stream of gpu_open_side_stream() */
};

/* The result of a launch call. */
struct gpu_status {
    const char *call;
    int error;
};

struct gpu_status gpu_try_launch(struct gpu *gpu, const struct gpu_kernel *kernel, int64_t blocks,
                                 enum gpu_launch how, void **arguments);
int gpu_check(struct gpu *gpu, struct gpu_status status);

/* Whether the runtime can make a cooperative launch of a kernel in a module. */
bool gpu_can_cooperate(const struct gpu *gpu);

/* The configuration that cuLaunchKernelEx takes. It points to `attributes`. */
struct worker_cuda_launch
gpu_extended_launch(const struct gpu *gpu, const struct gpu_kernel *kernel, int64_t blocks,
                    enum gpu_launch how,
                    struct worker_cuda_attribute attributes[static GPU_MAX_ATTRIBUTES]);

/* The time on the device of all that is launched between these two. */
int gpu_start_timer(struct gpu *gpu);
int gpu_stop_timer(struct gpu *gpu, double *seconds);

/* The files of probes/ define the rest. */

/* How long a roll call waits for one more block, in microseconds or so. See kernels/roll.h. */
#define PROBE_PATIENCE 1000u
#define PROBE_LONG_PATIENCE 16000u

/* Whether this build holds the vendor's kernels. */
bool probe_has_kernels(enum proto_vendor vendor);

/* Does a probe job: checks the device and its load, runs the probe and sends the results. */
void probe_run(struct worker *worker, const struct gpu_vendor *vendor);

/* These send their own results. */
void probe_capacity(struct gpu *gpu);
void probe_reduce(struct gpu *gpu);
void probe_pdl(struct gpu *gpu);

#endif
