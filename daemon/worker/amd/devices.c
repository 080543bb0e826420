/* Lists AMD's devices, and tells who uses them. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "daemon/worker/amd/amd.h"

#define KFD "/sys/class/kfd/kfd"
#define ACTIVE_PERCENT 10

/* The value on the line "key value". */
static uint64_t property(const char *text, const char *key)
{
    size_t length = strlen(key);

    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, length) == 0 && line[length] == ' ')
            return strtoull(line + length, NULL, 10);
    }
    return 0;
}

/* False for a CPU, and for a node that the process may not use, which HIP leaves out too. */
static bool kfd_read_node(const struct worker *worker, int number, struct kfd_node *node)
{
    char text[4096], id[32];

    if (!sysfs_read(worker, text, sizeof text, KFD "/topology/nodes/%d/properties", number))
        return false;
    int64_t simds = (int64_t)property(text, "simd_count");
    int64_t simds_per_cu = (int64_t)property(text, "simd_per_cu");
    if (simds <= 0 || simds_per_cu <= 0 ||
        !sysfs_read(worker, id, sizeof id, KFD "/topology/nodes/%d/gpu_id", number))
        return false;
    *node = (struct kfd_node){
        .gpu_id = strtoll(id, NULL, 10),
        .xcds = (int64_t)property(text, "num_xcc"),
        .cus = simds / simds_per_cu,
        .simds_per_cu = simds_per_cu,
        .render_minor = (int64_t)property(text, "drm_render_minor"),
        .gfx_version = (int64_t)property(text, "gfx_target_version"),
        .unique_id = property(text, "unique_id"),
    };
    unsigned location = (unsigned)property(text, "location_id");
    snprintf(node->pci, sizeof node->pci, "%04x:%02x:%02x.%x", (unsigned)property(text, "domain"),
             location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
    return true;
}

void kfd_find_nodes(const struct worker *worker, const char *pci, struct kfd_nodes *nodes)
{
    size_t length = strcspn(pci, ".");

    nodes->count = 0;
    snprintf(nodes->slot, sizeof nodes->slot, "%.*s", (int)length, pci);
    for (int number = 0; number < KFD_MAX_NODES && nodes->count < KFD_MAX_PARTITIONS; number++) {
        struct kfd_node *node = &nodes->items[nodes->count];

        nodes->count +=
            kfd_read_node(worker, number, node) && strncmp(node->pci, pci, length + 1) == 0;
    }
}

/* Reads the compute partition mode, such as CPX, which is blank for a whole GPU. */
static void kfd_partition(const struct worker *worker, const struct kfd_nodes *nodes, char *mode,
                          size_t size)
{
    char text[32];

    sysfs_read(worker, text, sizeof text, "/sys/bus/pci/devices/%s.0/current_compute_partition",
               nodes->slot);
    bool whole = strcmp(text, "SPX") == 0 || strcmp(text, "UNKNOWN") == 0;
    proto_clean_text(mode, size, text, whole ? 0 : strlen(text));
}

static bool has_gpu_id(const struct kfd_nodes *nodes, int64_t gpu_id)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->items[i].gpu_id == gpu_id)
            return true;
    return false;
}

static enum proto_load process_load(const struct worker *worker, const struct kfd_nodes *nodes,
                                    const char *pid)
{
    char path[PATH_MAX], id[32];
    bool busy = false;

    snprintf(path, sizeof path, "%s" KFD "/proc/%s/queues", worker->job.sysroot, pid);
    DIR *queues = opendir(path);
    if (!queues)
        return errno == ENOENT ? PROTO_LOAD_IDLE : PROTO_LOAD_UNKNOWN;
    for (const struct dirent *queue; !busy && (queue = readdir(queues));)
        busy =
            sysfs_read(worker, id, sizeof id, KFD "/proc/%s/queues/%s/gpuid", pid, queue->d_name) &&
            has_gpu_id(nodes, strtoll(id, NULL, 10));
    closedir(queues);
    return busy ? PROTO_LOAD_BUSY : PROTO_LOAD_IDLE;
}

enum proto_load kfd_load(const struct worker *worker, const struct kfd_nodes *nodes, bool own_queue)
{
    /* The driver lists processes by their pid on the host, which a container cannot learn. */
    long self = sysfs_has_host_pids(worker) ? getpid() : 0;
    int others = !self && own_queue ? -1 : 0;
    bool unknown = false;
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s" KFD "/proc", worker->job.sysroot);
    DIR *processes = nodes->count ? opendir(path) : NULL;
    if (!processes)
        return PROTO_LOAD_UNKNOWN;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || pid == self)
            continue;
        enum proto_load load = process_load(worker, nodes, entry->d_name);
        others += load == PROTO_LOAD_BUSY;
        unknown |= load == PROTO_LOAD_UNKNOWN;
    }
    closedir(processes);
    if (others > 0)
        return PROTO_LOAD_BUSY;
    return unknown || others < 0 ? PROTO_LOAD_UNKNOWN : PROTO_LOAD_IDLE;
}

bool kfd_is_active(const struct worker *worker, const struct kfd_nodes *nodes)
{
    char percent[16];

    return sysfs_read(worker, percent, sizeof percent, "/sys/bus/pci/devices/%s.0/gpu_busy_percent",
                      nodes->slot) &&
           strtol(percent, NULL, 10) >= ACTIVE_PERCENT;
}

#define UUID_LENGTH 16
#define THREADS_PER_RDNA_CU 1024
#define SIMDS_PER_RDNA_CU 2

const struct kernels_image *amd_image_find(const char *arch, int64_t wave, bool cu_mode)
{
    bool wgps = proto_parse_gfx(arch).wgp;

    for (const struct kernels_image *image = kernels_images; image->start; image++)
        if (image->gfx && strcmp(image->gfx, arch) == 0 &&
            image->wave == proto_or(wave, wgps ? 32 : 64) && image->cu_mode == (cu_mode && wgps))
            return image;
    return NULL;
}

/* Only the device properties tell gfx906, gfx908 and gfx90a apart. */
static void read_target(const struct runtime *hip, int ordinal, struct proto_device *device)
{
    _Alignas(16) char properties[WORKER_HIP_PROPERTIES_SIZE] = {0};
    bool recent = hip->properties_6.function;
    const char *target =
        properties + (recent ? WORKER_HIP_6_TARGET_OFFSET : WORKER_HIP_TARGET_OFFSET);

    if (recent)
        RUNTIME_CALL(hip, properties_6, properties, ordinal);
    else
        RUNTIME_CALL(hip, properties, properties, ordinal);
    /* A name that we cannot parse is a GPU without rules, and must not cost the node its list. */
    if (strncmp(target, "gfx", 3) != 0)
        worker_fail(hip->worker, PROTO_OUTCOME_FAILED,
                    "HIP names no gfx architecture for device %d", ordinal);
    proto_clean_text(device->target, sizeof device->target, target, strnlen(target, 256));
    proto_clean_text(device->arch, sizeof device->arch, device->target,
                     strcspn(device->target, ":"));
    if (!device->name[0])
        PROTO_SET_TEXT(device->name, device->arch);
}

/* HIP gives 16 hexadecimal digits as text, or XX for a device that has none. */
static void read_uuid(const struct runtime *hip, int handle, struct proto_device *device)
{
    char text[UUID_LENGTH + 1] = "";

    if (hip->device_uuid.function)
        RUNTIME_CALL(hip, device_uuid, text, handle);
    if (strspn(text, "0123456789abcdefABCDEF") == UUID_LENGTH && strspn(text, "0") < UUID_LENGTH)
        snprintf(device->uuid, sizeof device->uuid, "GPU-%s", text);
}

static void read_versions(const struct runtime *hip, struct proto_device *device)
{
    char module[32], text[96];
    int version = runtime_version(hip);

    /* The module that comes with Linux has no version of its own. */
    sysfs_read(hip->worker, module, sizeof module, "/sys/module/amdgpu/version");
    snprintf(text, sizeof text, "%s%sHIP %d.%d.%d", module, module[0] ? ", " : "",
             version / 10000000, version / 100000 % 100, version % 100000);
    PROTO_SET_TEXT(device->driver, text);
}

/* HIP and the topology list the partitions of one slot in the same order. */
static void find_node(const struct runtime *hip, const struct proto_device *device,
                      struct kfd_nodes *nodes)
{
    size_t siblings = 0, position = 0;

    kfd_find_nodes(hip->worker, device->pci, nodes);
    for (int ordinal = 0; ordinal < hip->count && nodes->count > 1; ordinal++) {
        char pci[32] = "";

        RUNTIME_CALL(hip, device_pci, pci, sizeof pci - 1, ordinal);
        if (strncasecmp(pci, nodes->slot, strlen(nodes->slot)) != 0)
            continue;
        siblings++;
        position += ordinal < device->ordinal;
    }
    if (position < siblings && siblings == nodes->count) {
        nodes->items[0] = nodes->items[position];
        nodes->count = 1;
    }
}

/* A CU of four SIMDs, as on gfx9 and gfx1250, is an SM by itself. */
static int64_t sms_of(const struct kfd_node *node)
{
    return node->simds_per_cu == SIMDS_PER_RDNA_CU ? node->cus / 2 : node->cus;
}

/* HIP's figures for registers, LDS and threads per CU are unreliable, and so are left unset. */
static void read_attributes(const struct runtime *hip, int handle, const struct kfd_nodes *nodes,
                            struct proto_device *device)
{
    int threads = runtime_attribute(hip, handle, hipDeviceAttributeMaxThreadsPerMultiProcessor);

    device->sms = runtime_attribute(hip, handle, hipDeviceAttributeMultiprocessorCount);
    device->cooperative = runtime_attribute(hip, handle, hipDeviceAttributeCooperativeLaunch);
    device->threads_per_block =
        runtime_attribute(hip, handle, hipDeviceAttributeMaxThreadsPerBlock);
    /* HIP counts WGPs by default. Taking a count of CUs for that would double the capacity. */
    if (nodes->count && nodes->items[0].cus == device->sms)
        device->sms = sms_of(&nodes->items[0]);
    else if (!nodes->count && proto_parse_gfx(device->arch).wgp && threads == THREADS_PER_RDNA_CU)
        device->sms /= 2;
}

void amd_name_device_file(const struct kfd_node *node, struct proto_device *device)
{
    if (node->render_minor > 0)
        snprintf(device->device_file, sizeof device->device_file, "/dev/dri/renderD%d",
                 (int)node->render_minor);
}

int amd_describe(const struct runtime *hip, int ordinal, int *handle, struct proto_device *device,
                 struct kfd_nodes *nodes)
{
    *handle = runtime_describe(hip, ordinal, device);
    read_target(hip, ordinal, device);
    read_uuid(hip, *handle, device);
    read_versions(hip, device);
    find_node(hip, device, nodes);
    if (nodes->count && nodes->items[0].xcds > 0)
        device->xcds = nodes->items[0].xcds;
    if (nodes->count == 1)
        amd_name_device_file(&nodes->items[0], device);
    if (!amd_image_find(device->arch, PROTO_UNSET, false))
        snprintf(device->cannot_probe, sizeof device->cannot_probe,
                 "this build holds no kernels for %s", device->arch);
    kfd_partition(hip->worker, nodes, device->partition, sizeof device->partition);
    read_attributes(hip, *handle, nodes, device);
    return worker_status(hip->worker);
}

static void add_listed(struct roster *roster)
{
    struct runtime hip;

    runtime_open_hip(&hip, roster->worker);
    for (int ordinal = 0; ordinal < hip.count; ordinal++) {
        struct proto_device device;
        struct kfd_nodes nodes;
        int handle;
        if (amd_describe(&hip, ordinal, &handle, &device, &nodes) < 0)
            return;
        roster_add(roster, &roster->listed, &device);
    }
}

static void describe_node(const struct kfd_node *node, struct proto_device *gpu)
{
    unsigned version = (unsigned)node->gfx_version;

    proto_init(&proto_device_message, gpu);
    gpu->vendor = PROTO_AMD;
    PROTO_SET_TEXT(gpu->pci, node->pci);
    PROTO_SET_TEXT(gpu->arch, ROSTER_UNKNOWN);
    if (version)
        snprintf(gpu->arch, sizeof gpu->arch, "gfx%u%x%x", version / 10000, version / 100 % 100,
                 version % 100);
    PROTO_SET_TEXT(gpu->name, gpu->arch);
    if (sms_of(node) > 0 && sms_of(node) <= PROTO_MAX_SMS)
        gpu->sms = sms_of(node);
    if (node->unique_id)
        snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016" PRIx64, node->unique_id);
    amd_name_device_file(node, gpu);
}

static void add_expected(struct roster *roster)
{
    bool has_hip = roster->worker->done.outcome != PROTO_OUTCOME_NO_LIBRARY;

    for (int number = 0; number < KFD_MAX_NODES; number++) {
        struct proto_device gpu;
        struct kfd_node node;

        if (!kfd_read_node(roster->worker, number, &node))
            continue;
        describe_node(&node, &gpu);
        /* Without ROCm, such a GPU is there for the screen. */
        if (has_hip || !proto_parse_gfx(gpu.arch).integrated)
            roster_add(roster, &roster->expected, &gpu);
    }
}

void amd_enumerate(struct worker *worker)
{
    struct roster roster = {.worker = worker,
                            .control_file = "/dev/kfd",
                            .cause = "HIP leaves it out, and is probably too old for it; set "
                                     "ROCM_PATH to a later ROCm"};

    add_listed(&roster);
    add_expected(&roster);
    roster_report(&roster);
}
