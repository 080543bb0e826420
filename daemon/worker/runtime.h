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
    int count;                      /* of devices; 0 if it could not be opened */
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

/* Takes the error number of a call that must work. An error fails the job, and gives -1. */
#define RUNTIME_CHECK(runtime, call, status) runtime_check(runtime, (runtime)->call.name, status)
#define RUNTIME_CALL(runtime, call, ...)                                                           \
    RUNTIME_CHECK(runtime, call, RUNTIME_TRY(runtime, call, __VA_ARGS__))

int runtime_check(const struct runtime *runtime, const char *call, int status);

/* These two load and initialise the library. Without it, or without a device, the job ends. */
int runtime_open_cuda(struct runtime *runtime, struct worker *worker);
int runtime_open_hip(struct runtime *runtime, struct worker *worker);

/* The worker can do without NVML, so a failure only sets `status`. */
void runtime_open_nvml(struct nvml *nvml);

/*
 * These only ask. A failure ends the job and leaves a figure 0, so a caller asks all that it needs
 * and then checks worker_status() once.
 */
int runtime_version(const struct runtime *runtime);
int runtime_attribute(const struct runtime *runtime, int handle, int attribute);
/* Starts a description with what both vendors tell alike, and gives the device's handle. */
int runtime_describe(const struct runtime *runtime, int ordinal, struct proto_device *device);

/* roster.c finds missing GPUs, by comparing the runtime's list with the kernel driver's. */

/* In place of a name or an architecture that the kernel driver does not tell. */
#define ROSTER_UNKNOWN "unknown"

struct roster_entry {
    struct proto_device device;
    struct roster_entry *partner; /* the same GPU in the other list */
    bool withheld;                /* this process is not meant to have it, so it is not missing */
};

/* The owner sets the first three, and the rest starts as zeros. */
struct roster {
    struct worker *worker;
    const char *control_file; /* that every GPU needs beside its own */
    const char *cause;        /* the likely one, for a GPU that a working runtime leaves out */
    /* The entries of the runtime and those of the kernel driver, both in the runtime's order. */
    struct proto_buffer listed, expected;
    size_t denied; /* GPUs that NVML says this process may not use, without saying which */
};

/* Adds a device to `listed` or `expected`. */
void roster_add(struct roster *roster, struct proto_buffer *list,
                const struct proto_device *device);

/*
 * Sends a `device` for each that is listed and for each that is missing, and frees the roster. If
 * all are missing the job fails. A GPU that is withheld from this process is not missing.
 */
void roster_report(struct roster *roster);

#endif
