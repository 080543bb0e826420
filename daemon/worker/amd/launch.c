/* AMD's side of a probe. */
#include <elf.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/worker/gpu.h"

#define RSRC1_OFFSET 48 /* in a kernel descriptor */

/* The counts are the kernel descriptor's, which the hardware obeys; HIP tells the metadata's. */
struct amd_variant {
    char name[48];
    int64_t vgprs; /* AGPRs included */
    int64_t sgprs; /* 0 from gfx10 on, where every wave gets all */
};

static void read_descriptor(const struct kernels_image *image, const char *descriptor,
                            struct amd_variant *variant)
{
    struct proto_gfx gfx = proto_parse_gfx(image->gfx);
    uint32_t rsrc1;

    memcpy(&rsrc1, descriptor + RSRC1_OFFSET, sizeof rsrc1);
    variant->vgprs = ((rsrc1 & 0x3f) + 1) * proto_vgpr_step(gfx, image->wave);
    variant->sgprs = gfx.wgp ? 0 : ((rsrc1 >> 6 & 0xf) + 1) * 8;
}

static bool is_smaller(const struct amd_variant *a, const struct amd_variant *b)
{
    return a->vgprs != b->vgprs ? a->vgprs < b->vgprs : a->sgprs < b->sgprs;
}

/*
 * Finds the census kernel with the fewest VGPRs, and then SGPRs, that has at least these. The
 * images are the build's own, so their structure is taken on trust.
 */
static bool find_variant(const struct kernels_image *image, int64_t vgprs, int64_t sgprs,
                         struct amd_variant *best)
{
    const Elf64_Ehdr *header = (const void *)image->start;
    const Elf64_Shdr *sections = (const void *)(image->start + header->e_shoff), *table = sections;
    bool found = false;

    while (table->sh_type != SHT_DYNSYM)
        table++;
    const Elf64_Sym *symbols = (const void *)(image->start + table->sh_offset);
    const char *names = image->start + sections[table->sh_link].sh_offset;

    for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
        const char *name = names + symbols[i].st_name;
        if (fnmatch("census_*.kd", name, 0) != 0)
            continue;
        const Elf64_Shdr *section = &sections[symbols[i].st_shndx];
        struct amd_variant variant;
        snprintf(variant.name, sizeof variant.name, "%.*s", (int)strcspn(name, "."), name);
        read_descriptor(
            image, image->start + section->sh_offset + (symbols[i].st_value - section->sh_addr),
            &variant);
        if (variant.vgprs < vgprs || (variant.sgprs && variant.sgprs < sgprs))
            continue;
        if (!found || is_smaller(&variant, best))
            *best = variant;
        found = true;
    }
    return found;
}

/* Partitions share an address. Where the device's own node cannot be told, all of them count. */
static void find_users(struct gpu *gpu)
{
    struct kfd_nodes *nodes = &gpu->nodes;

    kfd_find_nodes(gpu->worker, gpu->device.pci, nodes);
    for (size_t i = 0; i < nodes->count; i++) {
        struct proto_device named = {0};

        amd_name_device_file(&nodes->items[i], &named);
        if (named.device_file[0] && !strcmp(named.device_file, gpu->device.device_file)) {
            nodes->items[0] = nodes->items[i];
            nodes->count = 1;
        }
    }
}

static int find(struct gpu *gpu)
{
    struct worker *worker = gpu->worker;
    int64_t ordinal = worker->job.probe.device.ordinal;

    if (runtime_open_hip(&gpu->runtime, worker) < 0)
        return -1;
    if (ordinal < 0 || ordinal >= gpu->runtime.count)
        return worker_fail(worker, PROTO_OUTCOME_NO_DEVICE, "HIP no longer finds the device");
    if (amd_describe(&gpu->runtime, (int)ordinal, &gpu->handle, &gpu->device, &gpu->nodes) < 0)
        return -1;
    if (!(gpu->image = amd_image_find(gpu->device.arch, PROTO_UNSET, false)))
        return worker_fail(worker, PROTO_OUTCOME_UNSUPPORTED, "%s", gpu->device.cannot_probe);
    return 0;
}

static enum proto_load load(struct gpu *gpu, const char **reason)
{
    enum proto_load compute = kfd_load(gpu->worker, &gpu->nodes, gpu->entered);

    *reason = "another process is using it";
    /* The activity counter covers all partitions, and the probe's own kernels too. */
    if (!gpu->entered && !gpu->device.partition[0] && kfd_is_active(gpu->worker, &gpu->nodes))
        return PROTO_LOAD_BUSY;
    return compute;
}

static bool has_other_user(const struct gpu *gpu)
{
    return kfd_load(gpu->worker, &gpu->nodes, true) == PROTO_LOAD_BUSY;
}

static int load_module(struct gpu *gpu, const struct kernels_image *image, void **module)
{
    return GPU_CHECK(gpu, module_load, gpu_try_module(gpu, image, module));
}

/* As LLVM chooses it. */
static const char *temporary_directory(void)
{
    static const char *const variables[] = {"TMPDIR", "TMP", "TEMP", "TEMPDIR"};

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *directory = getenv(variables[i]);
        if (directory)
            return directory;
    }
    return "/tmp";
}

/* HIP compiles its copy kernels for the first stream. If it cannot, it crashes or blames memory. */
static int check_temporary_directory(struct worker *worker)
{
    const char *directory = temporary_directory();
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/occd-XXXXXX", directory[0] ? directory : ".");
    if (!mkdtemp(path))
        return worker_fail(worker, PROTO_OUTCOME_FAILED,
                           "HIP needs a temporary directory, and %.100s is not writable (%s): "
                           "set TMPDIR",
                           directory, strerror(errno));
    rmdir(path);
    return 0;
}

static int enter(struct gpu *gpu)
{
    if (check_temporary_directory(gpu->worker) < 0 ||
        GPU_CALL(gpu, device_set, (int)gpu->device.ordinal) < 0)
        return -1;
    return load_module(gpu, gpu->image, &gpu->module);
}

static int open_variant(struct gpu *gpu, const struct kernels_image *image,
                        const struct amd_variant *variant, const struct proto_kernel *wanted,
                        struct gpu_kernel *kernel)
{
    void *module;

    if (load_module(gpu, image, &module) < 0 ||
        gpu_find_kernel(gpu, module, variant->name, wanted->threads, wanted->smem, kernel) < 0)
        return -1;
    /* The hardware goes by the descriptor, whatever the runtime says. */
    kernel->has.regs = variant->vgprs;
    if (variant->sgprs)
        kernel->has.sgprs = variant->sgprs;
    kernel->has.wave = image->wave;
    kernel->has.cu_mode = image->cu_mode;
    return 0;
}

static int census_kernel(struct gpu *gpu, const struct proto_probe_shape *shape,
                         struct gpu_kernel *kernel, const char **obstacle)
{
    const struct proto_kernel *wanted = &shape->kernel;
    const struct kernels_image *image =
        amd_image_find(gpu->device.arch, wanted->wave, wanted->cu_mode);
    struct amd_variant variant;

    if (gpu_has_clusters(wanted))
        *obstacle = "the device has no clusters";
    else if (shape->setup)
        *obstacle = "only NVIDIA has carve-outs and green contexts";
    else if (!image)
        *obstacle = "the device has no waves of that size";
    else if (!find_variant(image, wanted->regs, wanted->sgprs, &variant))
        *obstacle = "no kernel can have that many registers";
    else if (open_variant(gpu, image, &variant, wanted, kernel) < 0)
        return -1;
    else if (kernel->has.threads >
             gpu_kernel_attribute(gpu, kernel, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK))
        *obstacle = "the block is too large for its registers";
    else if (kernel->has.smem + kernel->has.static_smem >
             runtime_attribute(&gpu->runtime, gpu->handle,
                               hipDeviceAttributeMaxSharedMemoryPerBlock))
        *obstacle = "a block cannot have that much LDS";
    else /* This fails where HIP has the wrong register table. The count is still worth having. */
        gpu_try_occupancy(gpu, kernel);
    return worker_status(gpu->worker);
}

const struct gpu_vendor amd_vendor = {
    .enumerate = amd_enumerate,
    .find_users = find_users,
    .find = find,
    .load = load,
    .has_other_user = has_other_user,
    .settle_seconds = 1,
    .enter = enter,
    .census_kernel = census_kernel,
};
