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

/* Lists the child's unit, unless CUDA may not use it. */
static void read_child(struct roster *roster, struct child *child)
{
    struct worker *worker = roster->worker;
    struct proto_device device = {0};
    struct proto_error error;
    struct proto_done done;

    if (read_answer(&child->channel, &device, &done, &error) < 0)
        worker_fail(worker, PROTO_OUTCOME_FAILED, "the worker for %s: %s", child->uuid,
                    error.message);
    else if (done.outcome == PROTO_OUTCOME_NO_DEVICE)
        proto_notef(&worker->done.notes, "NVML lists %s, but CUDA does not show it", child->uuid);
    else if (done.outcome != PROTO_OUTCOME_OK)
        worker_fail(worker, done.outcome, "%s: %s", child->uuid, done.message);
    else
        roster_add(roster, &roster->listed, &device);
}

static void end_child(struct child *child)
{
    channel_close(&child->channel);
    kill(child->pid, SIGKILL);
    while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* Describes each unit in a child process. After a failure, the children that run are only ended. */
static void ask_children(struct roster *roster, const struct nvml_units *units)
{
    struct worker *worker = roster->worker;
    struct child children[CHILDREN_AT_ONCE];

    for (size_t started = 0, next = 0;; next++) {
        while (worker_status(worker) == 0 && started < units->count &&
               started - next < CHILDREN_AT_ONCE &&
               start_child(worker, units->items[started].uuid,
                           &children[started % CHILDREN_AT_ONCE]) == 0)
            started++;
        if (next == started)
            return;
        if (worker_status(worker) == 0)
            read_child(roster, &children[next % CHILDREN_AT_ONCE]);
        end_child(&children[next % CHILDREN_AT_ONCE]);
    }
}

#define GPUS "/proc/driver/nvidia/gpus"
#define CONTROL_FILE "/dev/nvidiactl"
#define INFORMATION_SIZE 2048

/* The 36 characters that follow GPU- or MIG-. */
#define UUID_TEXT_SIZE 37

static void read_uuid(const struct runtime *cuda, int handle, char text[UUID_TEXT_SIZE])
{
    unsigned char bytes[16] = {0};

    RUNTIME_CALL(cuda, device_uuid, bytes, handle);
    for (int i = 0; i < 16; i++)
        text += sprintf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
}

/* A MIG instance is named as in "NVIDIA A100-SXM4-40GB MIG 3g.20gb". */
static void read_identity(const struct runtime *cuda, int handle, bool mig,
                          struct proto_device *device)
{
    const char *profile = strstr(device->name, " MIG ");
    char uuid[UUID_TEXT_SIZE];

    read_uuid(cuda, handle, uuid);
    if (mig || profile)
        PROTO_SET_TEXT(device->partition, profile ? profile + strlen(" MIG ") : "MIG");
    snprintf(device->uuid, sizeof device->uuid, "%s-%s", mig || profile ? "MIG" : "GPU", uuid);
}

static void read_versions(const struct runtime *cuda, const struct nvml *nvml,
                          struct proto_device *device)
{
    char module[96] = "", text[128];
    int version = runtime_version(cuda);

    if (nvml->status || RUNTIME_TRY(nvml, driver_version, module, sizeof module - 1) != 0)
        sysfs_read(cuda->worker, module, sizeof module, "/sys/module/nvidia/version");
    snprintf(text, sizeof text, "%s%sCUDA %d.%d", module, module[0] ? ", " : "", version / 1000,
             version % 1000 / 10);
    PROTO_SET_TEXT(device->driver, text);
}

#define ATTRIBUTE(name) runtime_attribute(cuda, handle, CU_DEVICE_ATTRIBUTE_##name)

static void read_attributes(const struct runtime *cuda, int handle, struct proto_device *device)
{
    int major = ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR), minor = ATTRIBUTE(COMPUTE_CAPABILITY_MINOR);
    int smem = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK);
    int smem_opt_in = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);

    snprintf(device->arch, sizeof device->arch, "sm_%d%d", major, minor);
    device->pdl = major >= 9;
    device->sms = ATTRIBUTE(MULTIPROCESSOR_COUNT);
    device->cooperative = ATTRIBUTE(COOPERATIVE_LAUNCH);
    device->threads_per_sm = ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR);
    device->threads_per_block = ATTRIBUTE(MAX_THREADS_PER_BLOCK);
    device->regs_per_sm = ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR);
    device->regs_per_block = ATTRIBUTE(MAX_REGISTERS_PER_BLOCK);
    device->smem_per_sm = ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    /* A GPU without opt-in may give 0 for it. */
    device->smem_per_block = smem_opt_in > smem ? smem_opt_in : smem;
    device->smem_reserved = ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK);
    device->blocks_per_sm = ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR);
}

static bool has_clusters(const struct runtime *cuda, int handle)
{
    int clusters = 0;
    int status =
        RUNTIME_TRY(cuda, device_attribute, &clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, handle);

    /* A driver from before CUDA 11.8 does not know the attribute. */
    return status != CUDA_ERROR_INVALID_VALUE &&
           RUNTIME_CHECK(cuda, device_attribute, status) == 0 && clusters;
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

    *handle = runtime_describe(cuda, ordinal, device);
    read_identity(cuda, *handle, mig, device);
    read_versions(cuda, nvml, device);
    read_attributes(cuda, *handle, device);
    device->clusters = has_clusters(cuda, *handle);
    int mode = runtime_attribute(cuda, *handle, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
    if (nvidia_image_choose(device, runtime_version(cuda), false) &&
        mode == CU_COMPUTEMODE_PROHIBITED)
        PROTO_SET_TEXT(device->cannot_probe, "its compute mode prohibits all kernels");
    sysfs_read(cuda->worker, information, sizeof information, GPUS "/%s/information", device->pci);
    read_device_file(information, device);
    return worker_status(cuda->worker);
}

int nvidia_open_only(struct runtime *cuda, const struct nvml *nvml, struct worker *worker,
                     const char *uuid, int *handle, struct proto_device *device)
{
    if (setenv("CUDA_VISIBLE_DEVICES", uuid, 1) < 0)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "out of memory");
    if (runtime_open_cuda(cuda, worker) < 0 ||
        describe(cuda, nvml, 0, strncmp(uuid, "MIG-", 4) == 0, handle, device) < 0)
        return -1;
    if (strcmp(device->uuid, uuid) != 0)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "asked for %s, the driver shows %s", uuid,
                           device->uuid);
    device->ordinal = PROTO_UNSET;
    return 0;
}

static void send_only(struct worker *worker, const struct nvml *nvml)
{
    struct proto_device device;
    struct runtime cuda;
    int handle;

    if (nvidia_open_only(&cuda, nvml, worker, worker->job.only, &handle, &device) == 0)
        worker_send("device", &proto_device_message, &device);
}

static void add_visible(struct roster *roster, const struct nvml *nvml)
{
    struct runtime cuda;

    runtime_open_cuda(&cuda, roster->worker);
    for (int ordinal = 0; ordinal < cuda.count; ordinal++) {
        struct proto_device device;
        int handle;
        if (describe(&cuda, nvml, ordinal, false, &handle, &device) < 0)
            return;
        if (device.partition[0]) {
            proto_note(&roster->worker->done.notes,
                       "without NVML, other MIG instances stay hidden");
            roster->cause = "beside a MIG instance only NVML shows it; install libnvidia-ml.so.1";
        }
        roster_add(roster, &roster->listed, &device);
    }
}

/* On a node with MIG a process sees only some of the devices. The others have no ordinal. */
static void find_ordinals(struct roster *roster)
{
    struct worker scratch = {.done.outcome = PROTO_OUTCOME_OK};
    struct runtime cuda;

    runtime_open_cuda(&cuda, &scratch);
    for (int ordinal = 0; ordinal < cuda.count; ordinal++) {
        char uuid[UUID_TEXT_SIZE];
        int handle = 0;

        RUNTIME_CALL(&cuda, device_get, &handle, ordinal);
        read_uuid(&cuda, handle, uuid);
        if (worker_status(&scratch) < 0)
            return;
        ARRAY_EACH (struct roster_entry, listed, roster->listed)
            if (strstr(listed->device.uuid, uuid))
                listed->device.ordinal = ordinal;
    }
}

static void add_units(struct roster *roster, const struct nvml_units *units)
{
    ask_children(roster, units);
    if (roster->listed.length == 0)
        worker_fail(roster->worker, PROTO_OUTCOME_NO_DEVICE,
                    "MIG is on, and no instance is usable");
    else if (worker_status(roster->worker) == 0)
        find_ordinals(roster);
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
        roster_add(roster, &roster->expected, &gpu);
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

void nvidia_enumerate(struct worker *worker)
{
    struct roster roster = {.worker = worker,
                            .control_file = CONTROL_FILE,
                            .cause = "CUDA leaves it out, so it has probably failed or fallen off "
                                     "the bus; look for NVRM and Xid in dmesg"};
    struct nvml_units units;
    struct nvml nvml;

    runtime_open_nvml(&nvml);
    if (worker->job.only[0]) {
        send_only(worker, &nvml);
        return;
    }
    if (nvml_list(&nvml, worker, &units) < 0)
        return;
    if (units.mig)
        add_units(&roster, &units);
    else
        add_visible(&roster, &nvml);
    /* A control daemon does not tell which GPUs it serves, so it counts for all of them. */
    ARRAY_EACH (struct roster_entry, listed, roster.listed)
        listed->device.mps =
            worker->mps_daemon || nvml_shows_mps(&nvml, nvml_find(&units, listed->device.uuid));
    roster.denied = units.denied;
    add_expected(&roster, &units);
    require_library_in_sandbox(worker);
    roster_report(&roster);
}
