/* The targets that images name, and which of them a device loads. */
#include "client/inspect/kernel.h"

#include <elf.h>
#include <stdio.h>

/* By the low byte of e_flags. */
static const char *const processors[] = {
    [0x20] = "600",          [0x21] = "601",        [0x22] = "700",         [0x23] = "701",
    [0x24] = "702",          [0x25] = "703",        [0x26] = "704",         [0x28] = "801",
    [0x29] = "802",          [0x2a] = "803",        [0x2b] = "810",         [0x2c] = "900",
    [0x2d] = "902",          [0x2e] = "904",        [0x2f] = "906",         [0x30] = "908",
    [0x31] = "909",          [0x32] = "90c",        [0x33] = "1010",        [0x34] = "1011",
    [0x35] = "1012",         [0x36] = "1030",       [0x37] = "1031",        [0x38] = "1032",
    [0x39] = "1033",         [0x3a] = "602",        [0x3b] = "705",         [0x3c] = "805",
    [0x3d] = "1035",         [0x3e] = "1034",       [0x3f] = "90a",         [0x40] = "940",
    [0x41] = "1100",         [0x42] = "1013",       [0x43] = "1150",        [0x44] = "1103",
    [0x45] = "1036",         [0x46] = "1101",       [0x47] = "1102",        [0x48] = "1200",
    [0x49] = "1250",         [0x4a] = "1151",       [0x4b] = "941",         [0x4c] = "942",
    [0x4e] = "1201",         [0x4f] = "950",        [0x51] = "9-generic",   [0x52] = "10-1-generic",
    [0x53] = "10-3-generic", [0x54] = "11-generic", [0x55] = "1152",        [0x58] = "1153",
    [0x59] = "12-generic",   [0x5a] = "1251",       [0x5f] = "9-4-generic",
};

/* SPIR-V, which the runtime compiles for any AMD GPU. */
#define ANY_AMD "amdgcnspirv"

enum rank {
    CANNOT_LOAD,
    OPAQUE_RANK,
    PTX_RANK, /* plus the SM number, as is the next */
    CODE_RANK = 100000,
};

struct proto_sm inspect_cubin_sm(struct inspect_bytes header)
{
    uint64_t flags = inspect_integer(header, offsetof(Elf64_Ehdr, e_flags), 4);

    if (inspect_integer(header, EI_ABIVERSION, 1) < 8)
        return (struct proto_sm){(int)(flags & 0xff), flags & 0x800 ? 'a' : '\0'};
    return (struct proto_sm){(int)(flags >> 8 & 0xff), flags & 0x8 ? 'a' : '\0'};
}

void inspect_name_gfx(char target[PROTO_TARGET_SIZE], unsigned abi_version, uint32_t flags)
{
    static const char *const sramecc[] = {"", "", ":sramecc-", ":sramecc+"};
    static const char *const xnack[] = {"", "", ":xnack-", ":xnack+"};
    size_t machine = flags & 0xff;

    target[0] = '\0';
    if (machine >= COUNT_OF(processors) || !processors[machine])
        return;
    /* Version 3 sets its one bit for "any" as well as for "on", so it restricts nothing. */
    if (abi_version < 2)
        flags = 0;
    snprintf(target, PROTO_TARGET_SIZE, "gfx%s%s%s", processors[machine], sramecc[flags >> 10 & 3],
             xnack[flags >> 8 & 3]);
}

void inspect_target_of_id(char target[PROTO_TARGET_SIZE], struct inspect_bytes id)
{
    static const char *const marks[] = {"-gfx", "-sm_", ("-" ANY_AMD)};

    target[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(marks) && id.size; i++) {
        const char *mark = memmem(id.data, id.size, marks[i], strlen(marks[i]));
        if (!mark)
            continue;
        proto_clean_text(target, PROTO_TARGET_SIZE, mark + 1, id.data + id.size - mark - 1);
        /* Version 3 wrote features as "+xnack". */
        if (!strchr(target, ':'))
            target[strcspn(target, "+")] = '\0';
        return;
    }
}

bool inspect_target_is(const char *target, const char *name)
{
    char arch[PROTO_TARGET_SIZE];

    proto_target_arch(arch, target);
    return strcasecmp(target, name) == 0 || strcasecmp(arch, name) == 0;
}

static int rank_nvidia(const struct inspect_image *image, const struct proto_device *device)
{
    struct proto_sm sm = proto_parse_sm(image->target);
    int capability = proto_parse_sm(device->arch).number;
    bool same_family = proto_same_family(sm.number, capability);
    bool portable = inspect_is_intermediate(image) && !sm.suffix;

    if (sm.number > capability || !(same_family || portable) ||
        (sm.suffix == 'a' && sm.number != capability))
        return CANNOT_LOAD;
    if (image->form == INSPECT_OPAQUE_IR)
        return OPAQUE_RANK;
    return (image->form == INSPECT_PTX ? PTX_RANK : CODE_RANK) + 2 * sm.number + (sm.suffix == 'a');
}

/* A feature that either side leaves out matches anything. */
static bool features_clash(const char *target, const char *device_target)
{
    static const char *const states[] = {"xnack+", "xnack-", "sramecc+", "sramecc-"};

    for (size_t i = 0; i < COUNT_OF(states); i++)
        if (strstr(target, states[i]) && strstr(device_target, states[i ^ 1]))
            return true;
    return false;
}

static int rank_amd(const struct inspect_image *image, const struct proto_device *device)
{
    char arch[PROTO_TARGET_SIZE];

    proto_target_arch(arch, image->target);
    bool exact = strcmp(arch, device->arch) == 0;
    bool covered = exact || strcmp(arch, ANY_AMD) == 0 || proto_generic_covers(arch, device->arch);
    if (!covered || features_clash(image->target, device->target))
        return CANNOT_LOAD;
    return inspect_is_intermediate(image) ? OPAQUE_RANK : CODE_RANK + exact;
}

int inspect_rank(const struct inspect_image *image, const struct proto_device *device)
{
    if (inspect_vendor(image) != device->vendor)
        return CANNOT_LOAD;
    /* A launch may be tried on any GPU of its vendor. What may differ there becomes a range. */
    if (!image->target[0] || inspect_is_recording(image))
        return inspect_is_intermediate(image) ? OPAQUE_RANK : CODE_RANK;
    return device->vendor == PROTO_NVIDIA ? rank_nvidia(image, device) : rank_amd(image, device);
}
