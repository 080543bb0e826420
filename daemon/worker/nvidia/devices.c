/* Lists NVIDIA's GPUs and MIG instances, and chooses the kernels that each can load. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/worker/nvidia/nvidia.h"

/* Machine code runs on later members of its family, PTX on all that is later. */
static const struct kernels_image *newest_image(const struct proto_device *device, bool ptx)
{
    int sm = proto_parse_sm(device->arch).number;
    const struct kernels_image *found = NULL;

    for (const struct kernels_image *image = kernels_images; image->start; image++)
        if (image->sm && image->ptx == ptx && image->sm <= sm &&
            (ptx || proto_same_family(image->sm, sm)))
            found = image;
    return found;
}

/* Machine code loads in any driver of its toolkit's major version; PTX needs the minor too. */
const struct kernels_image *nvidia_image_choose(struct proto_device *device, int driver,
                                                bool only_ptx)
{
    const struct kernels_image *image = only_ptx ? NULL : newest_image(device, false);

    if (!image && !(image = newest_image(device, true)))
        snprintf(device->cannot_probe, sizeof device->cannot_probe,
                 "this build holds no kernels for %s; CUDA 12 builds them from sm_60 on",
                 device->arch);
    else if (driver < (image->ptx ? image->toolkit : image->toolkit / 1000 * 1000))
        snprintf(device->cannot_probe, sizeof device->cannot_probe,
                 "the driver (%s) is too old for kernels built with CUDA %d.%d: update it, or "
                 "build occd with an older toolkit",
                 device->driver, image->toolkit / 1000, image->toolkit % 1000 / 10);
    else
        return image;
    return NULL;
}

#define CHILDREN_AT_ONCE 8

/*
 * A process sees at most a few MIG instances, and beside them no whole GPU. The choice is made
 * once, at cuInit, so each unit is described by a worker of its own.
 */
struct child {
    const char *uuid;
    pid_t pid;
    struct channel channel;
};

/* Returns an errno value. */
static int spawn_self(int fd, pid_t *pid)
{
    char *arguments[] = {"occd-worker", NULL};
    const char *self = "/proc/self/exe"; /* right even after an upgrade */
    posix_spawn_file_actions_t actions;

    if (access(self, X_OK) < 0)
        self = (const char *)getauxval(AT_EXECFN);
    int status = posix_spawn_file_actions_init(&actions);
    if (status)
        return status;
    status = posix_spawn_file_actions_adddup2(&actions, fd, PROTO_WORKER_FD);
    if (!status)
        status = posix_spawn(pid, self, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static int start_child(struct worker *worker, const char *uuid, struct child *child)
{
    struct proto_job job = worker->job;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "socketpair: %s", strerror(errno));
    *child = (struct child){.uuid = uuid, .channel.fd = ends[0]};
    int status = spawn_self(ends[1], &child->pid);
    close(ends[1]);
    if (status) {
        close(ends[0]);
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "cannot start a worker for %s: %s", uuid,
                           strerror(status));
    }
    job.parent = getpid();
    PROTO_SET_TEXT(job.only, uuid);
    /* A child that has died already shows when its answer is read. */
    channel_send(ends[0], "job", &proto_job_message, &job);
    return 0;
}

static int read_answer(struct channel *channel, struct proto_device *device,
                       struct proto_done *done, struct proto_error *error)
{
    struct proto_rpc rpc;

    if (channel_receive(channel, &rpc, error) < 0)
        return -1;
    if (proto_rpc_is(&rpc, "device") && (proto_decode(&proto_device_message, rpc.body, PROTO_STRICT,
                                                      channel->zone, device, error) ||
                                         channel_receive(channel, &rpc, error) < 0))
        return -1;
    return proto_decode(&proto_done_message, rpc.body, PROTO_STRICT, channel->zone, done, error);
}

/* Returns how many devices the child described: one, or none if CUDA may not use its unit. */
static int read_child(struct worker *worker, struct child *child, struct proto_device *device)
{
    struct proto_error error;
    struct proto_done done;

    if (read_answer(&child->channel, device, &done, &error) < 0)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "the worker for %s: %s", child->uuid,
                           error.message);
    if (done.outcome == PROTO_OUTCOME_NO_DEVICE) {
        proto_notef(&worker->done.notes, "NVML lists %s, but CUDA does not show it", child->uuid);
        return 0;
    }
    if (done.outcome != PROTO_OUTCOME_OK)
        return worker_fail(worker, done.outcome, "%s: %s", child->uuid, done.message);
    return 1;
}

static void end_child(struct child *child)
{
    channel_close(&child->channel);
    kill(child->pid, SIGKILL);
    while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* Describes each unit in a child process. `devices` has room for all; returns how many it holds. */
static int ask_children(struct worker *worker, const struct nvml_units *units,
                        struct proto_device *devices)
{
    struct child children[CHILDREN_AT_ONCE];
    size_t started = 0, finished = 0;
    int count = 0;

    while (count >= 0 && finished < units->count) {
        if (started < units->count && started - finished < CHILDREN_AT_ONCE) {
            if (start_child(worker, units->items[started].uuid,
                            &children[started % CHILDREN_AT_ONCE]))
                count = -1;
            else
                started++;
            continue;
        }
        struct child *child = &children[finished++ % CHILDREN_AT_ONCE];
        int found = read_child(worker, child, &devices[count]);
        count = found < 0 ? -1 : count + found;
        end_child(child);
    }
    while (finished < started)
        end_child(&children[finished++ % CHILDREN_AT_ONCE]);
    return count;
}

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

    for (size_t i = 0; i < COUNT_OF(wanted); i++)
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
    int count = ask_children(roster->worker, units, devices);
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
    roster.denied = units.denied;
    add_expected(&roster, &units);
    require_library_in_sandbox(worker);
    return roster_report(&roster);
}
