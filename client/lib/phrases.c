#include "client/lib/phrases.h"

#include <inttypes.h>

#define MOST_NVCC_REGS 255

struct phrase phrase_format(const char *format, ...)
{
    struct phrase phrase;

    FORMAT_ARGUMENTS(phrase.text, format);
    return phrase;
}

struct phrase phrase_count(int64_t count, const char *noun)
{
    return phrase_format("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct phrase phrase_bytes(int64_t bytes)
{
    return bytes && bytes % 1024 == 0 ? phrase_format("%" PRId64 "K", bytes / 1024)
                                      : phrase_format("%" PRId64, bytes);
}

const char *phrase_unit(const struct occd_device *device, const struct occd_query *kernel)
{
    if (device->vendor == OCCD_NVIDIA)
        return "SM";
    return proto_parse_gfx(device->arch).wgp && !(kernel && kernel->cu_mode) ? "WGP" : "CU";
}

struct phrase phrase_gpu(const struct occd_device *device)
{
    static const char *const origins[] = {"", "", ", from the cache", ", from the inventory",
                                          ", from the catalog"};

    if (!proto_given(device->sms))
        return phrase_format("%s (an architecture)", device->arch);
    bool local = device->origin == OCCD_ORIGIN_LIVE || device->origin == OCCD_ORIGIN_CACHED;
    struct phrase sms =
        phrase_count(proto_or(device->sms_max, device->sms), phrase_unit(device, NULL));

    if (proto_given(device->sms_max))
        sms = phrase_format("%" PRId64 " to %s", device->sms, sms.text);
    return phrase_format("%s (%s, %s%s%s%s)", device->name, device->arch, sms.text,
                         local ? ", at " : "", local ? device->pci : "", origins[device->origin]);
}

const char *phrase_resource(enum proto_vendor vendor, enum proto_resource resource)
{
    static const char *const names[PROTO_RESOURCE_END] = {
        "",         "threads",      "registers", "SGPRs", "shared memory", "block slots",
        "barriers", "tensor memory"};

    if (vendor == PROTO_AMD && resource == PROTO_REGISTERS)
        return "VGPRs";
    return vendor == PROTO_AMD && resource == PROTO_SHARED_MEMORY ? "LDS" : names[resource];
}

struct phrase phrase_limiters(enum proto_vendor vendor, unsigned limiters)
{
    struct phrase list = {""};

    for (enum proto_resource resource = PROTO_THREADS; resource < PROTO_RESOURCE_END; resource++) {
        if (limiters & 1u << resource)
            TEXT_ADD(list.text, ", ", "%s", phrase_resource(vendor, resource));
    }
    return list;
}

struct phrase phrase_figures(const struct occd_device *device, const struct occd_query *kernel)
{
    int64_t regs = proto_or(kernel->regs, kernel->vgprs);
    int64_t smem = proto_or(kernel->smem, 0) + proto_or(kernel->static_smem, 0);
    struct phrase text = proto_given(kernel->threads) ? phrase_count(kernel->threads, "thread")
                                                      : phrase_format("any size");

    if (proto_given(regs))
        TEXT_ADD(text.text, ", ", "%s",
                 phrase_count(regs, device->vendor == OCCD_AMD ? "VGPR" : "register").text);
    if (kernel->agprs > 0)
        TEXT_ADD(text.text, ", ", "%s", phrase_count(kernel->agprs, "AGPR").text);
    if (smem > 0)
        TEXT_ADD(text.text, ", ", "%s%s of %s", phrase_bytes(smem).text,
                 smem % 1024 ? " bytes" : "",
                 phrase_resource((enum proto_vendor)device->vendor, PROTO_SHARED_MEMORY));
    if (kernel->cluster > 1)
        TEXT_ADD(text.text, ", ", "clusters of %" PRId64, kernel->cluster);
    return text;
}

struct phrase phrase_register_limit(const struct occd_device *device,
                                    const struct occd_query *kernel,
                                    const struct occd_answer *answer)
{
    if (device->vendor == OCCD_AMD)
        return phrase_format("__attribute__((amdgpu_waves_per_eu(%" PRId64 ")))",
                             answer->waves_per_eu);
    return phrase_format("__launch_bounds__(%" PRId64 ", %" PRId64 ") or -maxrregcount=%" PRId64,
                         proto_or(answer->advice->threads, kernel->threads),
                         answer->advised_blocks_per_sm,
                         least_of(answer->advice->regs, MOST_NVCC_REGS));
}
