/* A vendor's library, loaded at run time and never unloaded: the CUDA driver, HIP or NVML. */
#ifndef WORKER_RUNTIME_H
#define WORKER_RUNTIME_H

#include "daemon/worker/declarations.h"
#include "daemon/worker/worker.h"

#define RUNTIME_CONSTANT(name, value) name = (value),
enum {
    WORKER_CUDA_CONSTANTS(RUNTIME_CONSTANT)
    WORKER_HIP_CONSTANTS(RUNTIME_CONSTANT) WORKER_NVML_CONSTANTS(RUNTIME_CONSTANT)
};

/* In place of the vendor's error number, when its library lacks the call. */
#define RUNTIME_MISSING (-1)

#define RUNTIME_MEMBER(member, symbol, parameters)                                                 \
    struct {                                                                                       \
        const char *name;                                                                          \
        int(*function) parameters;                                                                 \
    } member;
#define RUNTIME_SHARED_MEMBER(member, cuda, hip, parameters)                                       \
    RUNTIME_MEMBER(member, cuda, parameters)

/* CUDA or HIP. The other vendor's own calls stay NULL. */
struct runtime {
    struct worker *worker;
    const char *(*error_text)(int); /* HIP's counterpart of error_name */
    WORKER_SHARED_CALLS(RUNTIME_SHARED_MEMBER)
    WORKER_CUDA_CALLS(RUNTIME_MEMBER)
    WORKER_GREEN_CALLS(RUNTIME_MEMBER)
    WORKER_HIP_CALLS(RUNTIME_MEMBER)
};

struct nvml {
    int status; /* 0 once it is loaded and initialised */
    /* Of the one device that a probe opens; see nvml_focus(). */
    int64_t idle_memory;
    bool sees_all_processes, memory_is_shared;
    WORKER_NVML_CALLS(RUNTIME_MEMBER)
};

/* Makes a call into a struct runtime or nvml, and gives the vendor's error number. */
#define RUNTIME_TRY(library, call, ...)                                                            \
    ((library)->call.function ? (library)->call.function(__VA_ARGS__) : RUNTIME_MISSING)

/* Makes a call that must work. If it does not, the job fails and this gives -1. */
#define RUNTIME_CALL(runtime, call, ...)                                                           \
    runtime_check(runtime, (runtime)->call.name, RUNTIME_TRY(runtime, call, __VA_ARGS__))

int runtime_check(const struct runtime *runtime, const char *call, int status);

/* These two load and initialise the library. Without it, or without a device, the job ends. */
int runtime_open_cuda(struct runtime *runtime, struct worker *worker);
int runtime_open_hip(struct runtime *runtime, struct worker *worker);

/* The worker can do without NVML, so a failure only sets `status`. */
void runtime_open_nvml(struct nvml *nvml);

/* How many devices there are. With none the job ends, and this gives -1. */
int runtime_count_devices(const struct runtime *runtime);

/* Starts a description with what both vendors tell alike: name, PCI id and memory. */
int runtime_describe(const struct runtime *runtime, int ordinal, int *handle,
                     struct proto_device *device);

int runtime_attribute(const struct runtime *runtime, int handle, int attribute, int64_t *value);

/* roster.c finds missing GPUs, by comparing the runtime's list with the kernel driver's. */

/* In place of a name or an architecture that the kernel driver does not tell. */
#define ROSTER_UNKNOWN "unknown"

/* The owner sets the first three, and the rest starts as zeros. */
struct roster {
    struct worker *worker;
    const char *control_file; /* that every GPU needs beside its own */
    const char *cause;        /* the likely one, for a GPU that a working runtime leaves out */
    struct proto_buffer listed, expected;
    size_t denied; /* GPUs that NVML says this process may not use, without saying which */
};

/* A device that the runtime lists. Add them in its order. */
void roster_add_listed(struct roster *roster, const struct proto_device *device);

/* A GPU that the kernel driver lists, with all that it tells. Add them in the runtime's order. */
void roster_expect(struct roster *roster, const struct proto_device *gpu);

/*
 * Sends a `device` for each that is listed and for each that is missing, and frees the roster. If
 * all are missing the job fails. A GPU that is withheld from this process is not missing.
 */
int roster_report(struct roster *roster);

#endif
