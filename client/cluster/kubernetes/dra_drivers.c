/* How the vendors' DRA drivers describe a device, in occd's terms and in CEL. */
#include <ctype.h>
#include <inttypes.h>

#include "client/cluster/kubernetes/kubernetes.h"

/*
 * AMD's DRA driver publishes a PCI id and no architecture. The ids are from libdrm's amdgpu.ids,
 * pci.ids and AMD's GPU Operator.
 */
static const struct chip {
    const char *arch, *ids;
} chips[] = {
    {"gfx906", "66a1 66af"},
    {"gfx908", "738c 738e"},
    {"gfx90a", "7408 740c 740f 7410"},
    {"gfx942", "74a0 74a1 74a2 74a5 74a8 74a9 74b5 74b6 74b9 74bc 74bd"},
    {"gfx950", "75a0 75a3 75a8 75b0 75b3"},
    {"gfx1030", "73a1 73a2 73a3 73a5 73ab 73ae 73af 73bf"},
    {"gfx1031", "73df"},
    {"gfx1032", "73e0 73e1 73e3 73ef 73ff"},
    {"gfx1033", "163f"},
    {"gfx1034", "7421 7422 7423 7424 743f"},
    {"gfx1035", "1681"},
    {"gfx1100", "7448 7449 744a 744b 744c 745e"},
    {"gfx1101", "7460 7461 7470 747e"},
    {"gfx1102", "7480 7483 7489 7499"},
    {"gfx1103", "15bf 15c8 1900 1901"},
    {"gfx1150", "150e"},
    {"gfx1151", "1586"},
    {"gfx1152", "1114"},
    {"gfx1200", "7590"},
    {"gfx1201", "7550 7551"},
};

#define SLICE(card, profile, entry) {card " MIG " profile, "a100-mig-" entry}
#define A100_40GB(card)                                                                            \
    {card, "a100"}, SLICE(card, "1g.5gb", "1g"), SLICE(card, "1g.10gb", "1g.20gb"),                \
        SLICE(card, "2g.10gb", "2g"), SLICE(card, "3g.20gb", "3g"), SLICE(card, "4g.20gb", "4g"),  \
        SLICE(card, "7g.40gb", "7g")
#define A100_80GB(card)                                                                            \
    {card, "a100-80gb"}, SLICE(card, "1g.10gb", "1g"), SLICE(card, "1g.20gb", "1g.20gb"),          \
        SLICE(card, "2g.20gb", "2g"), SLICE(card, "3g.40gb", "3g"), SLICE(card, "4g.40gb", "4g"),  \
        SLICE(card, "7g.80gb", "7g")

const struct dra_product dra_other_products[] = {
    {"Tesla P100-PCIE-12GB", "p100"},
    {"Tesla P100-SXM2-16GB", "p100"},
    {"Tesla V100-PCIE-32GB", "v100"},
    {"Tesla V100-SXM2-16GB", "v100"},
    {"Tesla V100-SXM2-32GB", "v100"},
    {"Tesla V100-SXM3-32GB", "v100"},
    A100_40GB("NVIDIA A100-PCIE-40GB"),
    A100_40GB("NVIDIA A100-SXM4-40GB"),
    A100_80GB("NVIDIA A100 80GB PCIe"),
    {"NVIDIA A800-SXM4-40GB", "a800"},
    {"NVIDIA A800 80GB PCIe", "a800"},
    {"NVIDIA GH200 120GB", "gh200"},
    {"NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "rtx-pro-6000"},
    {NULL, NULL},
};

/* A name goes into CEL and YAML as it is, so it may hold nothing that means something there. */
static struct phrase if_plain(struct phrase name)
{
    for (const char *c = name.text; *c; c++) {
        if (!isascii(*c) || (!isalnum(*c) && !strchr(" -_.:+/()", *c)))
            return (struct phrase){""};
    }
    return name;
}

static bool has_chip(const char *arch)
{
    for (size_t i = 0; i < COUNT_OF(chips); i++) {
        if (strcmp(chips[i].arch, arch) == 0)
            return true;
    }
    return false;
}

static struct phrase amd_model(const struct proto_placement_kind *kind)
{
    struct phrase model =
        phrase_format("%s %s %" PRId64, kind->arch, kind->partition[0] ? kind->partition : "spx",
                      proto_parse_gfx(kind->arch).wgp ? 2 * kind->sms : kind->sms);

    for (char *c = model.text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return has_chip(kind->arch) ? if_plain(model) : (struct phrase){""};
}

/* The profile ends a name such as "NVIDIA H200 MIG 3g.71gb". NULL where the name has none. */
static const char *mig_profile(const struct proto_placement_kind *kind)
{
    const char *mark = strstr(kind->name, " MIG ");

    return mark ? mark + strlen(" MIG ") : NULL;
}

struct phrase dra_model(const struct proto_placement_kind *kind)
{
    if (kind->vendor == PROTO_AMD)
        return amd_model(kind);
    if (mig_profile(kind))
        return if_plain(phrase_format("%s %" PRId64, kind->name, kind->sms));
    return if_plain(phrase_format("%s", kind->partition[0] ? "" : kind->name));
}

/* An id is the UUID, followed by an address if another GPU of the node has the same. */
static struct phrase uuid_of(const struct placed_gpu *gpu, const char *prefix)
{
    struct phrase uuid = phrase_format("%.*s", (int)strcspn(gpu->id, "@"), gpu->id);

    return strncmp(uuid.text, prefix, strlen(prefix)) == 0 ? if_plain(uuid) : (struct phrase){""};
}

struct phrase dra_identity(const struct placed_gpu *gpu)
{
    const char *profile = mig_profile(gpu->kind);

    if (gpu->kind->vendor == PROTO_AMD)
        return (struct phrase){""};
    struct phrase uuid = uuid_of(gpu, profile ? "MIG-" : "GPU-");
    /* Nothing promises that a later instance of another size gets another UUID. */
    return profile && uuid.text[0] ? if_plain(phrase_format("%s %s", uuid.text, profile)) : uuid;
}

struct phrase dra_board(const struct placed_gpu *gpu)
{
    /* The runtime counts partitions as functions. The driver gives each the board's address. */
    int slot = (int)strcspn(gpu->pci, ".");

    if (gpu->kind->vendor != PROTO_AMD)
        return uuid_of(gpu, "GPU-");
    return slot > 0 ? if_plain(phrase_format("%s %.*s.0", gpu->kind->arch, slot, gpu->pci))
                    : (struct phrase){""};
}

struct phrase dra_unnamed_board(const struct proto_placement_kind *kind)
{
    return kind->vendor == PROTO_AMD ? if_plain(phrase_format("%s unknown", kind->arch))
                                     : (struct phrase){"unknown"};
}

/*
 * The API server refuses an expression whose cost it cannot bound. So names are joined by format()
 * and not by +, and an attribute goes through dyn(), since format() refuses its own type and
 * string() has no bound.
 *
 * With dynamic MIG, an instance that is yet to be made has no uuid, and a whole GPU has the
 * multiprocessors of its largest instance.
 */
static const char nvidia_model[] =
    "device.driver == \"gpu.nvidia.com\" &&\n"
    "cel.bind(gpu, device.attributes[\"gpu.nvidia.com\"],\n"
    "cel.bind(size, device.capacity[\"gpu.nvidia.com\"],\n"
    "gpu.?type.orValue(\"\") in [\"gpu\", \"mig\"] && has(gpu.productName) &&\n"
    "cel.bind(profile, dyn(gpu.?profile.orValue(\"\")),\n"
    "cel.bind(model, gpu.type == \"gpu\" ? dyn(gpu.productName)\n"
    "  : \"%s MIG %s %d\".format([dyn(gpu.productName), profile,\n"
    "    has(size.multiprocessors) ? size.multiprocessors.asInteger() : 0]),\n";

static const char nvidia_device[] =
    "cel.bind(uuid, dyn(gpu.?uuid.orValue(\"unknown\")),\n"
    "cel.bind(identity, gpu.type == \"gpu\" ? uuid : \"%s %s\".format([uuid, profile]),\n"
    "cel.bind(board, gpu.type == \"gpu\" ? uuid : dyn(gpu.?parentUUID.orValue(\"unknown\")),\n";

static const char amd_opening[] =
    "device.driver == \"gpu.amd.com\" &&\n"
    "cel.bind(gpu, device.attributes[\"gpu.amd.com\"],\n"
    "cel.bind(size, device.capacity[\"gpu.amd.com\"],\n"
    "gpu.?type.orValue(\"\") in [\"amdgpu\", \"amdgpu-partition\"] &&\n"
    "has(gpu.deviceID) && has(size.computeUnits) &&\n"
    "cel.bind(arch,\n";

/* With AutoPartition, one device stands for all of a board's partitions, and has their CUs. */
static const char amd_model_of_arch[] =
    "  \"\",\n"
    "cel.bind(profile, dyn(gpu.?partitionProfile.orValue(gpu.?computePartition.orValue(\"\"))),\n"
    "cel.bind(mode, gpu.type == \"amdgpu\" ? \"spx\" :\n"
    "  profile.startsWith(\"dpx\") ? \"dpx\" : profile.startsWith(\"tpx\") ? \"tpx\" :\n"
    "  profile.startsWith(\"qpx\") ? \"qpx\" : profile.startsWith(\"cpx\") ? \"cpx\" : \"\",\n"
    "cel.bind(model, \"%s %s %d\".format([arch, mode, size.computeUnits.asInteger() /\n"
    "  (has(size.partitions) ? size.partitions.asInteger() : 1)]),\n";

/* occd takes every PCI function for a partition, so a function above 0 may be any barred board. */
static const char amd_device[] =
    "cel.bind(address, "
    "dyn(device.attributes[\"resource.kubernetes.io\"].?pciBusID.orValue(\"\")),\n"
    "cel.bind(board, \"%s %s\".format([arch, address.endsWith(\".0\") ? address : \"unknown\"]),\n";

static void write_chip(FILE *stream, const struct chip *chip)
{
    const size_t digits = 4;

    fputs("  gpu.deviceID in [", stream);
    for (size_t at = 0; at < strlen(chip->ids); at += digits + 1)
        fprintf(stream, "%s\"0x%.*s\"", at ? ", " : "", (int)digits, chip->ids + at);
    fprintf(stream, "] ? \"%s\" :\n", chip->arch);
}

static void write_amd_model(FILE *stream, const struct names *models)
{
    fputs(amd_opening, stream);
    for (const struct chip *chip = chips; chip < chips + COUNT_OF(chips); chip++) {
        struct phrase start = phrase_format("%s ", chip->arch);
        bool is_needed = false;

        for (size_t i = 0; i < models->count; i++)
            is_needed |= strncmp(models->items[i], start.text, strlen(start.text)) == 0;
        if (is_needed)
            write_chip(stream, chip);
    }
    fputs(amd_model_of_arch, stream);
}

const char *dra_write_opening(FILE *stream, enum proto_vendor vendor, const struct names *models,
                              bool names_devices)
{
    if (vendor == PROTO_AMD) {
        write_amd_model(stream, models);
        fputs(names_devices ? amd_device : "", stream);
        return names_devices ? "))))))))" : "))))))";
    }
    fputs(nvidia_model, stream);
    fputs(names_devices ? nvidia_device : "", stream);
    return names_devices ? ")))))))" : "))))";
}
