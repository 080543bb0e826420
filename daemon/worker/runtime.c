#include "daemon/worker/runtime.h"

#include <ctype.h>
#include <dlfcn.h>

#include "daemon/worker/library.h"

#define MAX_DEVICES 4096

#define BIND(member, symbol, parameters)                                                           \
    api->member.name = #symbol;                                                                    \
    api->member.function = (int(*) parameters)dlsym(library, #symbol);
#define BIND_CUDA(member, cuda, hip, parameters) BIND(member, cuda, parameters)
#define BIND_HIP(member, cuda, hip, parameters) BIND(member, hip, parameters)

int runtime_check(const struct runtime *runtime, const char *call, int status)
{
    const char *name = NULL;

    if (status == 0)
        return 0;
    if (status == RUNTIME_MISSING)
        return worker_fail(runtime->worker, PROTO_OUTCOME_FAILED,
                           "the vendor's library is too old: it lacks %s", call);
    if (runtime->error_text)
        name = runtime->error_text(status);
    else if (RUNTIME_TRY(runtime, error_name, status, &name) != 0)
        name = NULL;
    return worker_fail(runtime->worker, PROTO_OUTCOME_FAILED, "%s: %s (%d)", call,
                       name ? name : "unknown error", status);
}

int runtime_open_cuda(struct runtime *runtime, struct worker *worker)
{
    struct runtime *api = runtime;
    void *library = library_load_cuda(worker);

    *runtime = (struct runtime){.worker = worker};
    if (!library)
        return -1;
    WORKER_SHARED_CALLS(BIND_CUDA)
    WORKER_CUDA_CALLS(BIND)
    WORKER_GREEN_CALLS(BIND)

    int status = RUNTIME_TRY(runtime, init, 0);
    if (status == CUDA_ERROR_STUB_LIBRARY)
        return worker_fail(worker, PROTO_OUTCOME_NO_LIBRARY,
                           "libcuda.so.1 is the CUDA toolkit's stub, not a driver");
    if (status == CUDA_ERROR_NO_DEVICE)
        return worker_fail(worker, PROTO_OUTCOME_NO_DEVICE, "the CUDA driver finds no device");
    return runtime_check(runtime, runtime->init.name, status);
}

int runtime_open_hip(struct runtime *runtime, struct worker *worker)
{
    struct runtime *api = runtime;
    void *library = library_load_hip(worker);

    *runtime = (struct runtime){.worker = worker};
    if (!library)
        return -1;
    WORKER_SHARED_CALLS(BIND_HIP)
    WORKER_HIP_CALLS(BIND)
    runtime->error_text = (const char *(*)(int))dlsym(library, "hipGetErrorName");

    int status = RUNTIME_TRY(runtime, init, 0);
    if (status == hipErrorNoDevice || status == hipErrorInvalidDevice)
        return worker_fail(worker, PROTO_OUTCOME_NO_DEVICE, "the HIP runtime finds no device");
    return runtime_check(runtime, runtime->init.name, status);
}

void runtime_open_nvml(struct nvml *nvml)
{
    struct nvml *api = nvml;
    void *library = library_load_nvml();

    *nvml = (struct nvml){.status = RUNTIME_MISSING};
    if (!library)
        return;
    WORKER_NVML_CALLS(BIND)
    if (nvml->init.function)
        nvml->status = nvml->init.function();
}

int runtime_count_devices(const struct runtime *runtime)
{
    int count = 0;
    int status = RUNTIME_TRY(runtime, device_count, &count);

    if (status == hipErrorNoDevice || (status == 0 && count == 0))
        return worker_fail(runtime->worker, PROTO_OUTCOME_NO_DEVICE, "%s finds no device",
                           runtime->device_count.name);
    if (runtime_check(runtime, runtime->device_count.name, status) < 0)
        return -1;
    if (count < 0 || count > MAX_DEVICES)
        return worker_fail(runtime->worker, PROTO_OUTCOME_FAILED, "%s claims %d devices",
                           runtime->device_count.name, count);
    return count;
}

int runtime_describe(const struct runtime *runtime, int ordinal, int *handle,
                     struct proto_device *device)
{
    char name[256] = "", pci[32] = "";
    size_t memory = 0;

    proto_init(&proto_device_message, device);
    if (RUNTIME_CALL(runtime, device_get, handle, ordinal) < 0 ||
        RUNTIME_CALL(runtime, device_name, name, sizeof name - 1, *handle) < 0 ||
        RUNTIME_CALL(runtime, device_pci, pci, sizeof pci - 1, *handle) < 0 ||
        RUNTIME_CALL(runtime, device_memory, &memory, *handle) < 0)
        return -1;
    for (char *letter = pci; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    PROTO_SET_TEXT(device->name, name);
    PROTO_SET_TEXT(device->pci, pci);
    device->vendor = runtime->worker->job.vendor;
    device->ordinal = ordinal;
    device->memory = (int64_t)memory;
    return 0;
}

int runtime_attribute(const struct runtime *runtime, int handle, int attribute, int64_t *value)
{
    int number = 0;

    if (RUNTIME_CALL(runtime, device_attribute, &number, attribute, handle) < 0)
        return -1;
    *value = number;
    return 0;
}
