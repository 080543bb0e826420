#include "daemon/model/catalog.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

void model_describe(struct proto_device *device, const char *id, const char *name, const char *arch)
{
    proto_init(&proto_device_message, device);
    PROTO_SET_TEXT(device->id, id);
    PROTO_SET_TEXT(device->name, name);
    PROTO_SET_TEXT(device->arch, arch);
    device->vendor = proto_target_vendor(arch);
    device->origin = PROTO_CATALOG;
    device->cooperative = true;
    device->clusters = device->pdl = proto_has_clusters(proto_parse_sm(arch));
}

/* A catalog GPU has the limits that its driver would report. */
static void describe_limits(struct proto_device *device, const struct model_sm *sm)
{
    device->threads_per_block = sm->max_threads;
    device->threads_per_sm = (int64_t)sm->warp_slots * sm->warp_size;
    device->blocks_per_sm = sm->block_slots;
    device->regs_per_sm = (int64_t)sm->reg_file * sm->partitions * sm->warp_size;
    device->smem_per_sm = sm->smem_pool;
    device->smem_per_block = sm->smem_per_block;
}

void model_catalog_describe(size_t position, struct proto_device *device)
{
    const struct model_catalog_row *row = &model_catalog_rows[position];

    *device = (struct proto_device){0};
    model_describe(device, row->id, row->name, row->arch);
    device->sms = row->sms;
    if (row->sms_max)
        device->sms_max = row->sms_max;
    if (row->xcds)
        device->xcds = row->xcds;
    if (row->partition)
        PROTO_SET_TEXT(device->partition, row->partition);
    if (device->vendor == PROTO_NVIDIA)
        describe_limits(device, &model_find_arch(row->arch)->sm);
}

void model_catalog_init(struct model_catalog *catalog)
{
    catalog->count = model_catalog_row_count;
    for (size_t i = 0; i < catalog->count; i++) {
        size_t slot = model_catalog_slot(model_catalog_rows[i].id, MODEL_CATALOG_ID_SLOTS);

        while (catalog->by_id[slot])
            slot = (slot + 1) % MODEL_CATALOG_ID_SLOTS;
        catalog->by_id[slot] = (uint16_t)(i + 1);
    }
}

const struct model_gpu *model_catalog_at(struct model_catalog *catalog, size_t position)
{
    if (!catalog->built[position]) {
        struct proto_device device;

        model_catalog_describe(position, &device);
        model_gpu_init(&catalog->gpus[position], &device);
        catalog->built[position] = true;
    }
    return &catalog->gpus[position];
}

const struct model_gpu *model_catalog_get(struct model_catalog *catalog, const char *id)
{
    for (size_t slot = model_catalog_slot(id, MODEL_CATALOG_ID_SLOTS); catalog->by_id[slot];
         slot = (slot + 1) % MODEL_CATALOG_ID_SLOTS) {
        size_t position = catalog->by_id[slot] - 1u;

        if (strcmp(model_catalog_rows[position].id, id) == 0)
            return model_catalog_at(catalog, position);
    }
    return NULL;
}

#define KEY_SIZE 96
#define DIGITS "0123456789"
#define MOST_SIMILAR 6

/* Letters and digits in lower case, without the brand words in front. */
static void make_key(const char *name, size_t length, char *key)
{
    static const char *const brands[] = {
        "grid",     "nvidia", "amd", "geforce", "tesla",
        "instinct", "radeon", "tm",  "instinct" /* Radeon Instinct MI50 */};
    size_t used = 0, start = 0;

    for (size_t i = 0; i < length && used + 1 < KEY_SIZE; i++) {
        if (isalnum((unsigned char)name[i]))
            key[used++] = (char)tolower((unsigned char)name[i]);
    }
    key[used] = '\0';
    for (size_t i = 0; i < COUNT_OF(brands); i++) {
        size_t brand = strlen(brands[i]);

        if (key[start] == brands[i][0] && strncmp(key + start, brands[i], brand) == 0)
            start += brand;
    }
    memmove(key, key + start, used - start + 1);
}

/* Steps through the keys of a row's id, name and aliases. It starts as all zeros but for `row`. */
struct names {
    const struct model_catalog_row *row;
    size_t field, offset;
    char key[KEY_SIZE];
};

static bool next_name(struct names *names)
{
    const char *fields[] = {names->row->id, names->row->name, names->row->aliases, NULL};

    if (!fields[names->field])
        return false;
    const char *name = fields[names->field] + names->offset;
    size_t length = strcspn(name, "|");

    make_key(name, length, names->key);
    names->field += !name[length];
    names->offset = name[length] ? names->offset + length + 1 : 0;
    return true;
}

static void index_names(struct model_catalog *catalog)
{
    size_t used = 0;

    for (size_t i = 0; i < catalog->count; i++) {
        for (struct names names = {.row = &model_catalog_rows[i]}; next_name(&names); used++) {
            size_t slot = model_catalog_slot(names.key, MODEL_CATALOG_NAME_SLOTS);

            assert(used < MODEL_CATALOG_NAME_SLOTS / 2);
            while (catalog->by_name[slot])
                slot = (slot + 1) % MODEL_CATALOG_NAME_SLOTS;
            catalog->by_name[slot] = (uint16_t)(i + 1);
        }
    }
    catalog->has_names = true;
}

static const struct model_gpu *by_key(struct model_catalog *catalog, const char *key)
{
    if (!catalog->has_names)
        index_names(catalog);
    for (size_t slot = model_catalog_slot(key, MODEL_CATALOG_NAME_SLOTS); catalog->by_name[slot];
         slot = (slot + 1) % MODEL_CATALOG_NAME_SLOTS) {
        size_t position = catalog->by_name[slot] - 1u;

        for (struct names names = {.row = &model_catalog_rows[position]}; next_name(&names);) {
            if (strcmp(names.key, key) == 0)
                return model_catalog_at(catalog, position);
        }
    }
    return NULL;
}

static bool cut_suffix(char *key, const char *suffix)
{
    size_t length = strlen(key), cut = strlen(suffix);

    if (length < cut || strcmp(key + length - cut, suffix) != 0)
        return false;
    key[length - cut] = '\0';
    return true;
}

/* A model's number without its series, as in 4090, a6000 or w7900. */
static const struct model_gpu *by_model(struct model_catalog *catalog, const char *name,
                                        const char *key)
{
    static const char *const series[] = {"rtx", "gtx", "rx", "pro"};
    bool amd = strcasestr(name, "amd") || strcasestr(name, "radeon");
    bool nvidia = strcasestr(name, "nvidia") || strcasestr(name, "geforce");

    for (size_t i = 0; i < COUNT_OF(series); i++) {
        char whole[KEY_SIZE + 3];

        snprintf(whole, sizeof whole, "%s%s", series[i], key);
        const struct model_gpu *gpu = by_key(catalog, whole);
        if (gpu && !(gpu->device.vendor == PROTO_NVIDIA ? amd : nvidia))
            return gpu;
    }
    return NULL;
}

/* The name's first `length` characters as they are, or less the words that tools add to a name. */
static const struct model_gpu *by_name(struct model_catalog *catalog, const char *name,
                                       size_t length)
{
    /* Last first. None of them changes the SMs that the card has. */
    static const char *const additions[] = {"shared",      "vf",  "hf",         "oam",
                                            "accelerator", "gpu", "tensorcore", "graphics"};
    char key[KEY_SIZE];

    make_key(name, length, key);
    const struct model_gpu *gpu = by_key(catalog, key);
    for (size_t i = 0; !gpu && i < COUNT_OF(additions); i++) {
        if (cut_suffix(key, additions[i]))
            gpu = by_key(catalog, key);
    }
    return gpu ? gpu : by_model(catalog, name, key);
}

/* `profile` is a key, as 3g40gb. */
static const struct model_gpu *instance_of(struct model_catalog *catalog,
                                           const struct model_gpu *card, const char *profile)
{
    char name[PROTO_ID_SIZE + KEY_SIZE + 3], key[KEY_SIZE];

    if (!card)
        return NULL;
    snprintf(name, sizeof name, "%smig%s", card->device.id, profile);
    make_key(name, strlen(name), key);
    return by_key(catalog, key);
}

/* Any name of a card, then a profile: A100-SXM4-40GB-MIG-1g.5gb, or Slurm's a100_1g.5gb. */
static const struct model_gpu *by_profile(struct model_catalog *catalog, const char *name)
{
    /* A profile's variants have other media engines, and the same SMs. */
    static const char *const variants[] = {"shared", "gfx", "all", "me"};

    for (const char *at = name; *at; at++) {
        char profile[KEY_SIZE];

        if (!strchr(" -_", at[0]) || !isdigit((unsigned char)at[1]) ||
            tolower((unsigned char)at[2]) != 'g' || isalpha((unsigned char)at[3]))
            continue;
        make_key(at, strlen(at), profile);
        for (size_t i = 0; i < COUNT_OF(variants); i++)
            cut_suffix(profile, variants[i]);
        size_t card = (size_t)(at - name);
        if (card >= 3 && strncasecmp(at - 3, "mig", 3) == 0)
            card -= 3;
        return instance_of(catalog, by_name(catalog, name, card), profile);
    }
    return NULL;
}

/* The length of a name less the dash and the digits that end it, or 0 if it does not end so. */
static size_t before_number(const char *name, size_t length)
{
    size_t start = length;

    while (start > 0 && isdigit((unsigned char)name[start - 1]))
        start--;
    return start < length && start > 0 && name[start - 1] == '-' ? start - 1 : 0;
}

/*
 * A vGPU that runs CUDA. A10-24Q takes turns on the whole card, and H100L-1-12C is the MIG instance
 * 1g.12gb.
 */
static const struct model_gpu *by_vgpu(struct model_catalog *catalog, const char *name)
{
    size_t length = strlen(name);

    if (length > 3 && strcasecmp(name + length - 3, "CME") == 0) /* with media engines */
        length -= 2;
    if (length == 0 || !strchr("CQcq", name[length - 1]))
        return NULL;
    size_t memory = before_number(name, length - 1), slices = before_number(name, memory);
    if (memory == 0)
        return NULL;
    if (slices == 0 || memory - slices != 2)
        return by_name(catalog, name, memory);

    char profile[KEY_SIZE];
    snprintf(profile, sizeof profile, "%cg%.*sgb", name[slices + 1], (int)(length - memory - 2),
             name + memory + 1);
    return instance_of(catalog, by_name(catalog, name, slices), profile);
}

/* Reads 9.0, sm90, sm_90a, compute_90, gfx942:xnack- and the like. */
static bool read_arch(const char *name, char *arch)
{
    size_t major = strspn(name, DIGITS);
    bool dotted = major > 0 && name[major] == '.' && strspn(name + major + 1, DIGITS) == 1;
    char key[KEY_SIZE];

    make_key(name, strcspn(name, ":"), key);
    size_t prefix = strncmp(key, "sm", 2) == 0 ? 2 : strncmp(key, "compute", 7) == 0 ? 7 : 0;
    if (prefix || dotted) {
        size_t digits = strspn(key + prefix, DIGITS);
        const char *suffix = key + prefix + digits;

        snprintf(arch, PROTO_ARCH_SIZE, "sm_%.*s", (int)digits, key + prefix);
        return digits >= 2 && digits <= 3 && (!dotted || digits == major + 1) &&
               (!*suffix || !strcmp(suffix, "a") || !strcmp(suffix, "f"));
    }
    if (strncmp(key, "gfx", 3) != 0 || !isdigit((unsigned char)key[3]))
        return false;
    size_t digits = strspn(key + 3, DIGITS "abcdef");
    snprintf(arch, PROTO_ARCH_SIZE, "%.*s", (int)(3 + digits), key);
    return digits >= 3 && digits <= 4 && !key[3 + digits];
}

/* Keeps what decides which image loads: the features of gfx942:xnack-. */
static const struct model_gpu *with_target(struct proto_device *device, const char *target,
                                           struct model_gpu *scratch)
{
    const char *features = strchr(target, ':');

    if (device->vendor == PROTO_AMD && features)
        snprintf(device->target, sizeof device->target, "%s%.*s", device->arch,
                 (int)strcspn(features, ")"), features);
    model_gpu_init(scratch, device);
    return scratch;
}

/* AMD Instinct MI300X (gfx942:sramecc+:xnack-) */
static const struct model_gpu *by_name_and_target(struct model_catalog *catalog, const char *name,
                                                  struct model_gpu *scratch)
{
    const char *target = strstr(name, "(gfx");
    char arch[PROTO_ARCH_SIZE];

    if (!target || !read_arch(target, arch))
        return NULL;
    const struct model_gpu *gpu = by_name(catalog, name, (size_t)(target - name));
    if (!gpu || strcmp(gpu->device.arch, arch) != 0)
        return NULL;
    struct proto_device device = gpu->device;
    return with_target(&device, target, scratch);
}

/* Whether the key has the id's model number: h100 of h100-sxm, or 4070 of rtx-4070-ti. */
static bool shares_model(const char *key, const char *id)
{
    const char *start = id + strcspn(id, DIGITS);
    size_t digits = strspn(start, DIGITS);
    const char *end = start + digits;
    char model[KEY_SIZE];

    while (start > id && start[-1] != '-')
        start--;
    snprintf(model, sizeof model, "%.*s", (int)(end - start), start);
    const char *found = digits ? strstr(key, model) : NULL;
    return found && (found == key || !isdigit((unsigned char)found[-1])) &&
           (digits > 2 || !isdigit((unsigned char)found[end - start]));
}

static void list_similar(const char *name, char *list, size_t size)
{
    char key[KEY_SIZE];
    size_t listed = 0;

    make_key(name, strlen(name), key);
    bool partitions = strstr(key, "mig") || strstr(key, "px");
    for (size_t i = 0; i < model_catalog_row_count && listed <= MOST_SIMILAR; i++) {
        const struct model_catalog_row *row = &model_catalog_rows[i];

        if ((row->partition != NULL) == partitions && shares_model(key, row->id))
            proto_add_text(list, size, ", ", "%s", listed++ < MOST_SIMILAR ? row->id : "and more");
    }
}

static void explain_unknown(const char *name, struct proto_error *error)
{
    char similar[256] = "";

    list_similar(name, similar, sizeof similar);
    proto_fail(error, PROTO_UNKNOWN_DEVICE,
               "unknown device '%s': describe it with `device` sm_XX `sms` N (on AMD, `device` "
               "gfxXXX `sms` N), or see occ devices --catalog%s%s",
               name, similar[0] ? ". Similar names, which may be other GPUs: " : "", similar);
}

const struct model_gpu *model_catalog_find(struct model_catalog *catalog, const char *name,
                                           struct model_gpu *scratch, struct proto_error *error)
{
    char arch[PROTO_ARCH_SIZE];

    if (read_arch(name, arch)) {
        struct proto_device device = {0};

        model_describe(&device, arch, arch, arch);
        return with_target(&device, name, scratch);
    }
    const struct model_gpu *gpu = by_name(catalog, name, strlen(name));
    if (!gpu)
        gpu = by_profile(catalog, name);
    if (!gpu)
        gpu = by_vgpu(catalog, name);
    if (!gpu)
        gpu = by_name_and_target(catalog, name, scratch);
    if (!gpu)
        explain_unknown(name, error);
    if (!gpu || !strcasestr(name, "shared") || gpu->device.vendor != PROTO_NVIDIA)
        return gpu;
    /* NVIDIA's device plugin gives this suffix to cards that MPS divides, and to time slices. */
    struct proto_device device = gpu->device;
    device.mps = true;
    model_gpu_init(scratch, &device);
    return scratch;
}
