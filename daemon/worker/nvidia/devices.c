#include "daemon/worker/nvidia/devices.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/worker/nvidia/image.h"
#include "daemon/worker/roster.h"
#include "daemon/worker/sysfs.h"

#define GPUS "/proc/driver/nvidia/gpus"
#define CONTROL_FILE "/dev/nvidiactl"
#define INFORMATION_SIZE 2048

/* The 36 characters that follow GPU- or MIG-. */
#define UUID_TEXT_SIZE 37

static int read_uuid(const struct runtime *cuda, int handle, char text[UUID_TEXT_SIZE])
{
    unsigned char bytes[16] = {0};

    if (RUNTIME_CALL(cuda, device_uuid, bytes, handle) < 0)
        return -1;
    for (int i = 0; i < 16; i++)
        text += sprintf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
    return 0;
}

/* A MIG instance is named as in "NVIDIA A100-SXM4-40GB MIG 3g.20gb". */
static int read_identity(const struct runtime *cuda, int handle, bool mig,
                         struct proto_device *device)
{
    const char *profile = strstr(device->name, " MIG ");
    char uuid[UUID_TEXT_SIZE];

    if (read_uuid(cuda, handle, uuid) < 0)
        return -1;
    if (mig || profile)
        PROTO_SET_TEXT(device->partition, profile ? profile + strlen(" MIG ") : "MIG");
    snprintf(device->uuid, sizeof device->uuid, "%s-%s", mig || profile ? "MIG" : "GPU", uuid);
    return 0;
}

static int read_versions(const struct runtime *cuda, const struct nvml *nvml,
                         struct proto_device *device)
{
    char module[96] = "", text[128];
    int version = 0;

    if (RUNTIME_CALL(cuda, version, &version) < 0)
        return -1;
    if (nvml->status || RUNTIME_TRY(nvml, driver_version, module, sizeof module - 1) != 0)
        sysfs_read(cuda->worker, module, sizeof module, "/sys/module/nvidia/version");
    snprintf(text, sizeof text, "%s%sCUDA %d.%d", module, module[0] ? ", " : "", version / 1000,
             version % 1000 / 10);
    PROTO_SET_TEXT(device->driver, text);
    return 0;
}

static int read_attributes(const struct runtime *cuda, int handle, struct proto_device *device)
{
    int64_t major = 0, minor = 0, cooperative = 0, smem = 0, smem_opt_in = 0;
    const struct {
        int attribute;
        int64_t *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &device->sms},
        {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, &cooperative},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &device->threads_per_sm},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &device->threads_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, &device->regs_per_sm},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, &device->regs_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &device->smem_per_sm},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &smem},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &smem_opt_in},
        {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, &device->smem_reserved},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, &device->blocks_per_sm},
    };

    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        if (runtime_attribute(cuda, handle, wanted[i].attribute, wanted[i].value) < 0)
            return -1;
    snprintf(device->arch, sizeof device->arch, "sm_%d%d", (int)major, (int)minor);
    /* A GPU without opt-in may give 0 for it. */
    device->smem_per_block = smem_opt_in > smem ? smem_opt_in : smem;
    device->cooperative = cooperative;
    device->pdl = major >= 9;
    return 0;
}

static int read_cluster_support(const struct runtime *cuda, int handle, struct proto_device *device)
{
    int clusters = 0;
    int status =
        RUNTIME_TRY(cuda, device_attribute, &clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, handle);

    device->clusters = status == 0 && clusters;
    /* A driver from before CUDA 11.8 does not know the attribute. */
    if (status == CUDA_ERROR_INVALID_VALUE)
        return 0;
    return runtime_check(cuda, cuda->device_attribute.name, status);
}

static int find_obstacle(const struct runtime *cuda, int handle, struct proto_device *device)
{
    int64_t mode;
    int driver = 0;

    if (RUNTIME_CALL(cuda, version, &driver) < 0 ||
        runtime_attribute(cuda, handle, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, &mode) < 0)
        return -1;
    if (nvidia_image_choose(device, driver, false) && mode == CU_COMPUTEMODE_PROHIBITED)
        PROTO_SET_TEXT(device->cannot_probe, "its compute mode prohibits all kernels");
    return 0;
}

/* The value on one line of a GPU's file in procfs, or blank. */
static void read_field(const char *information, const char *key, char *value, size_t size)
{
    const char *line = strstr(information, key);
    const char *start = line ? line + strlen(key) + strspn(line + strlen(key), " \t") : "";

    proto_clean_text(value, size, start, strcspn(start, "\n"));
}

/* Sets the device file and returns its number, which is neither CUDA's nor NVML's; or -1. */
static long read_device_file(const char *information, struct proto_device *device)
{
    char minor[8];

    read_field(information, "Device Minor:", minor, sizeof minor);
    if (!minor[0])
        return -1;
    snprintf(device->device_file, sizeof device->device_file, "/dev/nvidia%s", minor);
    return strtol(minor, NULL, 10);
}

static int describe(const struct runtime *cuda, const struct nvml *nvml, int ordinal, bool mig,
                    int *handle, struct proto_device *device)
{
    char information[INFORMATION_SIZE];

    if (runtime_describe(cuda, ordinal, handle, device) < 0 ||
        read_identity(cuda, *handle, mig, device) < 0 || read_versions(cuda, nvml, device) < 0 ||
        read_attributes(cuda, *handle, device) < 0 || find_obstacle(cuda, *handle, device) < 0)
        return -1;
    sysfs_read(cuda->worker, information, sizeof information, GPUS "/%s/information", device->pci);
    read_device_file(information, device);
    return read_cluster_support(cuda, *handle, device);
}

int nvidia_open_only(struct runtime *cuda, const struct nvml *nvml, struct worker *worker,
                     const char *uuid, int *handle, struct proto_device *device)
{
    if (setenv("CUDA_VISIBLE_DEVICES", uuid, 1) < 0)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "out of memory");
    if (runtime_open_cuda(cuda, worker) < 0 || runtime_count_devices(cuda) < 0 ||
        describe(cuda, nvml, 0, strncmp(uuid, "MIG-", 4) == 0, handle, device) < 0)
        return -1;
    if (strcmp(device->uuid, uuid) != 0)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "asked for %s, the driver shows %s", uuid,
                           device->uuid);
    device->ordinal = PROTO_UNSET;
    return 0;
}

static int send_only(struct worker *worker, const struct nvml *nvml)
{
    struct proto_device device;
    struct runtime cuda;
    int handle;

    if (nvidia_open_only(&cuda, nvml, worker, worker->job.only, &handle, &device) < 0)
        return -1;
    worker_send("device", &proto_device_message, &device);
    return 0;
}

/* A control daemon does not tell which GPUs it serves, so it counts for all of them. */
static void add_device(struct roster *roster, const struct nvml *nvml,
                       const struct nvml_units *units, struct proto_device *device)
{
    device->mps =
        roster->worker->mps_daemon || nvml_shows_mps(nvml, nvml_find(units, device->uuid));
    roster_add_listed(roster, device);
}

static void add_visible(struct roster *roster, const struct nvml *nvml,
                        const struct nvml_units *units)
{
    struct runtime cuda;
    int count = runtime_open_cuda(&cuda, roster->worker) < 0 ? -1 : runtime_count_devices(&cuda);

    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct proto_device device;
        int handle;
        if (describe(&cuda, nvml, ordinal, false, &handle, &device) < 0)
            return;
        if (device.partition[0]) {
            proto_note(&roster->worker->done.notes,
                       "without NVML, other MIG instances stay hidden");
            roster->cause = "beside a MIG instance only NVML shows it; install libnvidia-ml.so.1";
        }
        add_device(roster, nvml, units, &device);
    }
}

/* On a node with MIG a process sees only some of the devices. The others have no ordinal. */
static void find_ordinals(struct proto_device *devices, int count)
{
    struct worker scratch = {.done.outcome = PROTO_OUTCOME_OK};
    struct runtime cuda;
    int visible = runtime_open_cuda(&cuda, &scratch) < 0 ? 0 : runtime_count_devices(&cuda);

    for (int ordinal = 0; ordinal < visible; ordinal++) {
        char uuid[UUID_TEXT_SIZE];
        int handle = 0;
        if (RUNTIME_CALL(&cuda, device_get, &handle, ordinal) < 0 ||
            read_uuid(&cuda, handle, uuid) < 0)
            return;
        for (int i = 0; i < count; i++)
            if (strstr(devices[i].uuid, uuid))
                devices[i].ordinal = ordinal;
    }
}

static void add_units(struct roster *roster, const struct nvml *nvml,
                      const struct nvml_units *units)
{
    struct proto_device *devices = calloc(units->count + 1, sizeof *devices);

    if (!devices) {
        worker_fail(roster->worker, PROTO_OUTCOME_FAILED, "out of memory");
        return;
    }
    int count = nvidia_ask_children(roster->worker, units, devices);
    if (count > 0)
        find_ordinals(devices, count);
    for (int i = 0; i < count; i++)
        add_device(roster, nvml, units, &devices[i]);
    free(devices);
    if (count == 0)
        worker_fail(roster->worker, PROTO_OUTCOME_NO_DEVICE,
                    "MIG is on, and no instance is usable");
}

static void expect_gpu(struct roster *roster, const struct nvml_units *units, const char *pci)
{
    char information[INFORMATION_SIZE], excluded[8];
    struct proto_device gpu;

    sysfs_read(roster->worker, information, sizeof information, GPUS "/%s/information", pci);
    proto_init(&proto_device_message, &gpu);
    gpu.vendor = PROTO_NVIDIA;
    PROTO_SET_TEXT(gpu.pci, pci);
    PROTO_SET_TEXT(gpu.arch, ROSTER_UNKNOWN);
    read_field(information, "Model:", gpu.name, sizeof gpu.name);
    if (!gpu.name[0])
        PROTO_SET_TEXT(gpu.name, ROSTER_UNKNOWN);
    /* Until the driver has started a GPU, its UUID is question marks. */
    read_field(information, "GPU UUID:", gpu.uuid, sizeof gpu.uuid);
    if (strchr(gpu.uuid, '?'))
        gpu.uuid[0] = '\0';
    read_field(information, "GPU Excluded:", excluded, sizeof excluded);
    long minor = read_device_file(information, &gpu);
    /* An admin has chosen how many instances it has, and that may be none. */
    bool partitioned = minor >= 0 && minor < NVML_MAX_MINORS && units->mig_by_minor[minor] &&
                       roster->worker->done.outcome != PROTO_OUTCOME_NO_LIBRARY;

    if (strcmp(excluded, "Yes") != 0 && !partitioned)
        roster_expect(roster, &gpu);
}

static int is_address(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void add_expected(struct roster *roster, const struct nvml_units *units)
{
    char path[PATH_MAX];
    struct dirent **entries = NULL;

    snprintf(path, sizeof path, "%s" GPUS, roster->worker->job.sysroot);
    int count = scandir(path, &entries, is_address, alphasort);
    for (int i = 0; i < count; i++) {
        expect_gpu(roster, units, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

/* gVisor lists no GPUs, and has the driver's files only in a sandbox that was given some. */
static void require_library_in_sandbox(struct worker *worker)
{
    if (worker->done.outcome == PROTO_OUTCOME_NO_LIBRARY &&
        sysfs_access(worker, F_OK, GPUS) == ENOENT &&
        sysfs_access(worker, F_OK, "/proc/driver/nvidia/params") == 0 &&
        sysfs_access(worker, F_OK, CONTROL_FILE) == 0)
        worker->done.outcome = PROTO_OUTCOME_FAILED;
}

int nvidia_enumerate(struct worker *worker)
{
    struct roster roster = {.worker = worker,
                            .control_file = CONTROL_FILE,
                            .cause = "CUDA leaves it out, so it has probably failed or fallen off "
                                     "the bus; look for NVRM and Xid in dmesg"};
    struct nvml_units units;
    struct nvml nvml;

    runtime_open_nvml(&nvml);
    if (worker->job.only[0])
        return send_only(worker, &nvml);
    if (nvml_list(&nvml, worker, &units) < 0)
        return -1;
    if (units.mig)
        add_units(&roster, &nvml, &units);
    else
        add_visible(&roster, &nvml, &units);
    roster.excused = units.excused;
    add_expected(&roster, &units);
    require_library_in_sandbox(worker);
    return roster_report(&roster);
}
