#include "daemon/worker/amd/devices.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "daemon/worker/amd/image.h"
#include "daemon/worker/roster.h"
#include "daemon/worker/sysfs.h"

#define UUID_LENGTH 16
#define THREADS_PER_RDNA_CU 1024
#define SIMDS_PER_RDNA_CU 2

/* Only the device properties tell gfx906, gfx908 and gfx90a apart. */
static int read_target(const struct runtime *hip, int ordinal, struct proto_device *device)
{
    _Alignas(16) char properties[WORKER_HIP_PROPERTIES_SIZE] = {0};
    bool recent = hip->properties_6.function;
    const char *target =
        properties + (recent ? WORKER_HIP_6_TARGET_OFFSET : WORKER_HIP_TARGET_OFFSET);

    if ((recent ? RUNTIME_CALL(hip, properties_6, properties, ordinal)
                : RUNTIME_CALL(hip, properties, properties, ordinal)) < 0)
        return -1;
    /* A name that we cannot parse is a GPU without rules, and must not cost the node its list. */
    if (strncmp(target, "gfx", 3) != 0)
        return worker_fail(hip->worker, PROTO_OUTCOME_FAILED,
                           "HIP names no gfx architecture for device %d", ordinal);
    proto_clean_text(device->target, sizeof device->target, target, strnlen(target, 256));
    proto_clean_text(device->arch, sizeof device->arch, device->target,
                     strcspn(device->target, ":"));
    if (!device->name[0])
        PROTO_SET_TEXT(device->name, device->arch);
    return 0;
}

/* HIP gives 16 hexadecimal digits as text, or XX for a device that has none. */
static int read_uuid(const struct runtime *hip, int handle, struct proto_device *device)
{
    char text[UUID_LENGTH + 1] = "";

    if (!hip->device_uuid.function)
        return 0;
    if (RUNTIME_CALL(hip, device_uuid, text, handle) < 0)
        return -1;
    if (strspn(text, "0123456789abcdefABCDEF") == UUID_LENGTH && strspn(text, "0") < UUID_LENGTH)
        snprintf(device->uuid, sizeof device->uuid, "GPU-%s", text);
    return 0;
}

static int read_versions(const struct runtime *hip, struct proto_device *device)
{
    char module[32], text[96];
    int version = 0;

    if (RUNTIME_CALL(hip, version, &version) < 0)
        return -1;
    /* The module that comes with Linux has no version of its own. */
    sysfs_read(hip->worker, module, sizeof module, "/sys/module/amdgpu/version");
    snprintf(text, sizeof text, "%s%sHIP %d.%d.%d", module, module[0] ? ", " : "",
             version / 10000000, version / 100000 % 100, version % 100000);
    PROTO_SET_TEXT(device->driver, text);
    return 0;
}

/* HIP and the topology list the partitions of one slot in the same order. */
static int find_node(const struct runtime *hip, const struct proto_device *device,
                     struct kfd_nodes *nodes)
{
    int count = runtime_count_devices(hip);
    size_t siblings = 0, position = 0;

    kfd_find_nodes(hip->worker, device->pci, nodes);
    for (int ordinal = 0; ordinal < count && nodes->count > 1; ordinal++) {
        char pci[32] = "";
        if (RUNTIME_CALL(hip, device_pci, pci, sizeof pci - 1, ordinal) < 0)
            return -1;
        if (strncasecmp(pci, nodes->slot, strlen(nodes->slot)) != 0)
            continue;
        siblings++;
        position += ordinal < device->ordinal;
    }
    if (position < siblings && siblings == nodes->count) {
        nodes->items[0] = nodes->items[position];
        nodes->count = 1;
    }
    return count < 0 ? -1 : 0;
}

/* A CU of four SIMDs, as on gfx9 and gfx1250, is an SM by itself. */
static int64_t sms_of(const struct kfd_node *node)
{
    return node->simds_per_cu == SIMDS_PER_RDNA_CU ? node->cus / 2 : node->cus;
}

/* HIP's figures for registers, LDS and threads per CU are unreliable, and so are left unset. */
static int read_attributes(const struct runtime *hip, int handle, const struct kfd_nodes *nodes,
                           struct proto_device *device)
{
    int64_t cooperative, threads;

    if (runtime_attribute(hip, handle, hipDeviceAttributeMultiprocessorCount, &device->sms) < 0 ||
        runtime_attribute(hip, handle, hipDeviceAttributeCooperativeLaunch, &cooperative) < 0 ||
        runtime_attribute(hip, handle, hipDeviceAttributeMaxThreadsPerMultiProcessor, &threads) ||
        runtime_attribute(hip, handle, hipDeviceAttributeMaxThreadsPerBlock,
                          &device->threads_per_block) < 0)
        return -1;
    device->cooperative = cooperative;
    /* HIP counts WGPs by default. Taking a count of CUs for that would double the capacity. */
    if (nodes->count && nodes->items[0].cus == device->sms)
        device->sms = sms_of(&nodes->items[0]);
    else if (!nodes->count && proto_parse_gfx(device->arch).wgp && threads == THREADS_PER_RDNA_CU)
        device->sms /= 2;
    return 0;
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
    if (runtime_describe(hip, ordinal, handle, device) < 0 ||
        read_target(hip, ordinal, device) < 0 || read_uuid(hip, *handle, device) < 0 ||
        read_versions(hip, device) < 0 || find_node(hip, device, nodes) < 0)
        return -1;
    if (nodes->count && nodes->items[0].xcds > 0)
        device->xcds = nodes->items[0].xcds;
    if (nodes->count == 1)
        amd_name_device_file(&nodes->items[0], device);
    if (!amd_image_find(device->arch, PROTO_UNSET, false))
        snprintf(device->cannot_probe, sizeof device->cannot_probe,
                 "this build holds no kernels for %s", device->arch);
    kfd_partition(hip->worker, nodes, device->partition, sizeof device->partition);
    return read_attributes(hip, *handle, nodes, device);
}

static void add_listed(struct roster *roster)
{
    struct runtime hip;
    int count = runtime_open_hip(&hip, roster->worker) < 0 ? -1 : runtime_count_devices(&hip);

    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct proto_device device;
        struct kfd_nodes nodes;
        int handle;
        if (amd_describe(&hip, ordinal, &handle, &device, &nodes) < 0)
            return;
        roster_add_listed(roster, &device);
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
            roster_expect(roster, &gpu);
    }
}

int amd_enumerate(struct worker *worker)
{
    struct roster roster = {.worker = worker,
                            .control_file = "/dev/kfd",
                            .cause = "HIP leaves it out, and is probably too old for it; set "
                                     "ROCM_PATH to a later ROCm"};

    add_listed(&roster);
    add_expected(&roster);
    return roster_report(&roster);
}
