/* What only NVML can tell: the MIG instances, and who else uses a GPU. */
#include "daemon/worker/nvidia/nvidia.h"

#include <unistd.h>

#define MIB (1ll << 20)
/* An idle GPU shows some memory as used, and a context takes a few hundred MiB more. */
#define IDLE_MEMORY (128 * MIB)
#define CONTEXT_MEMORY (256 * MIB)
/* Idle instances of an A100 show 36, 71 and 107 MiB at 14, 28 and 42 SMs. */
#define IDLE_INSTANCE_MEMORY(sms) ((8 + 3 * (sms)) * MIB)

static int fail(struct worker *worker, const char *call, int status)
{
    return worker_fail(worker, PROTO_OUTCOME_FAILED, "%s: NVML error %d", call, status);
}

static int add_unit(const struct nvml *nvml, void *handle, struct nvml_units *units)
{
    if (units->count == NVML_MAX_UNITS)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    struct nvml_unit *unit = &units->items[units->count];
    *unit = (struct nvml_unit){.handle = handle};
    int status = RUNTIME_TRY(nvml, device_uuid, handle, unit->uuid, sizeof unit->uuid - 1);
    units->count += status == 0;
    return status;
}

static int add_instances(const struct nvml *nvml, struct worker *worker, void *gpu,
                         struct nvml_units *units)
{
    unsigned slots = 0;
    int status = RUNTIME_TRY(nvml, mig_slots, gpu, &slots);

    if (status)
        return fail(worker, nvml->mig_slots.name, status);
    for (unsigned slot = 0; slot < slots && slot < NVML_MAX_UNITS; slot++) {
        void *instance = NULL;
        status = RUNTIME_TRY(nvml, mig_by_index, gpu, slot, &instance);
        /* Some drivers call an empty slot an invalid argument. */
        if (status == NVML_ERROR_NOT_FOUND || status == NVML_ERROR_INVALID_ARGUMENT ||
            status == NVML_ERROR_NO_PERMISSION)
            continue;
        if (status)
            return fail(worker, nvml->mig_by_index.name, status);
        if ((status = add_unit(nvml, instance, units)))
            return fail(worker, nvml->device_uuid.name, status);
    }
    return 0;
}

static int add_gpu(const struct nvml *nvml, struct worker *worker, unsigned index,
                   struct nvml_units *units)
{
    unsigned mode = 0, pending = 0;
    void *gpu = NULL;
    int status = RUNTIME_TRY(nvml, device_by_index, index, &gpu);
    size_t before = units->count;

    if (!status && RUNTIME_TRY(nvml, mig_mode, gpu, &mode, &pending) == 0 &&
        mode == NVML_DEVICE_MIG_ENABLE) {
        unsigned minor = 0;

        units->mig = true;
        if (add_instances(nvml, worker, gpu, units) < 0)
            return -1;
        if (units->count == before)
            proto_notef(&worker->done.notes, "GPU %u is in MIG mode and has no instance", index);
        if (RUNTIME_TRY(nvml, device_minor, gpu, &minor) == 0 && minor < NVML_MAX_MINORS)
            units->mig_by_minor[minor] = true;
        else
            units->denied += units->count == before;
        return 0;
    }
    if (!status)
        status = add_unit(nvml, gpu, units);
    /* A container is told of GPUs that it may not open. */
    if (status == NVML_ERROR_NO_PERMISSION)
        units->denied++;
    else if (status)
        proto_notef(&worker->done.notes, "NVML cannot reach GPU %u (error %d)", index, status);
    return 0;
}

int nvml_list(const struct nvml *nvml, struct worker *worker, struct nvml_units *units)
{
    unsigned count = 0;

    memset(units, 0, offsetof(struct nvml_units, items));
    if (nvml->status || RUNTIME_TRY(nvml, device_count, &count) != 0)
        return 0;
    for (unsigned index = 0; index < count && index < NVML_MAX_UNITS; index++)
        if (add_gpu(nvml, worker, index, units) < 0)
            return -1;
    return 0;
}

void *nvml_find(const struct nvml_units *units, const char *uuid)
{
    for (size_t i = 0; i < units->count; i++)
        if (strcmp(units->items[i].uuid, uuid) == 0)
            return units->items[i].handle;
    return NULL;
}

/* The driver may list a process by its pid on the host, which a container cannot learn. */
static enum proto_load processes(int (*list)(void *, unsigned *, void *), void *handle,
                                 bool one_is_own)
{
    /* The size of an entry has changed between drivers, but each starts with the pid. */
    _Alignas(8) unsigned entry[32] = {0};
    unsigned count = 1;
    int status = list ? list(handle, &count, entry) : RUNTIME_MISSING;

    if (status == NVML_ERROR_INSUFFICIENT_SIZE)
        return PROTO_LOAD_BUSY;
    if (status)
        return PROTO_LOAD_UNKNOWN;
    return count == 0 || one_is_own || entry[0] == (unsigned)getpid() ? PROTO_LOAD_IDLE
                                                                      : PROTO_LOAD_BUSY;
}

bool nvml_shows_mps(const struct nvml *nvml, void *handle)
{
    return handle && processes(nvml->mps_processes.function, handle, false) == PROTO_LOAD_BUSY;
}

void nvml_focus(struct nvml *nvml, const struct worker *worker, const struct proto_device *device)
{
    /* Beside a Grace CPU the GPU's memory is a NUMA node, where Linux keeps its page cache too. */
    static const char *const coherent[] = {"GH200", "GB200", "GB300"};

    nvml->idle_memory = device->partition[0] ? IDLE_INSTANCE_MEMORY(device->sms) : IDLE_MEMORY;
    nvml->sees_all_processes = sysfs_has_host_pids(worker);
    for (size_t i = 0; i < COUNT_OF(coherent); i++)
        nvml->memory_is_shared |= strstr(device->name, coherent[i]) != NULL;
}

enum proto_load nvml_load(const struct nvml *nvml, void *handle, const char **reason)
{
    struct worker_nvml_memory memory = {.version = WORKER_NVML_MEMORY_VERSION};
    enum proto_load compute = processes(nvml->compute_processes.function, handle, false);

    *reason = "it is under MPS";
    if (nvml_shows_mps(nvml, handle))
        return PROTO_LOAD_BUSY;
    *reason = "another process is using it";
    if (compute == PROTO_LOAD_BUSY ||
        processes(nvml->graphics_processes.function, handle, false) == PROTO_LOAD_BUSY)
        return PROTO_LOAD_BUSY;
    int status = RUNTIME_TRY(nvml, memory, handle, &memory);
    /* A GB10 has no memory of its own to report. */
    if (nvml->sees_all_processes && (nvml->memory_is_shared || status == NVML_ERROR_NOT_SUPPORTED))
        return compute;
    /* From inside a container, the processes of others show only by their memory. */
    if (status)
        return PROTO_LOAD_UNKNOWN;
    *reason = "its memory is in use";
    /* nvml.h says that `used` includes the driver's reserve, and drivers leave it out. */
    long long used = (long long)(memory.total - memory.free - memory.reserved);
    if (used >= nvml->idle_memory + CONTEXT_MEMORY)
        return PROTO_LOAD_BUSY;
    return used < nvml->idle_memory ? compute : PROTO_LOAD_UNKNOWN;
}

bool nvml_has_other_user(const struct nvml *nvml, void *handle)
{
    return processes(nvml->compute_processes.function, handle, !nvml->sees_all_processes) ==
               PROTO_LOAD_BUSY ||
           processes(nvml->graphics_processes.function, handle, false) == PROTO_LOAD_BUSY ||
           nvml_shows_mps(nvml, handle);
}
