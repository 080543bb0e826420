#include "client/lib/visible_gpus.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

static void sort_by_ordinal(struct visible_gpus *visible)
{
    for (size_t i = 1; i < visible->count; i++) {
        const struct proto_device *device = visible->devices[i];
        size_t at = i;

        for (; at > 0 && visible->devices[at - 1]->ordinal > device->ordinal; at--)
            visible->devices[at] = visible->devices[at - 1];
        visible->devices[at] = device;
    }
}

static void gather(const struct client_gpus *gpus, enum proto_vendor vendor, bool all,
                   struct visible_gpus *visible)
{
    const struct proto_device *devices = gpus->list.items;

    visible->count = 0;
    for (size_t i = 0; i < gpus->list.count && visible->count < VISIBLE_ROOM; i++) {
        if (devices[i].vendor == vendor && (all || gpus->openable[i]))
            visible->devices[visible->count++] = &devices[i];
    }
}

static void mark_shifted(struct visible_gpus *visible)
{
    bool after_missing = false;

    for (size_t i = 0; i < visible->count; i++) {
        visible->shifted[i] |= after_missing;
        after_missing |= visible->devices[i]->missing;
    }
}

static size_t position_in(const struct visible_gpus *visible, const struct proto_device *device)
{
    size_t position = 0;

    while (position < visible->count && visible->devices[position] != device)
        position++;
    return position;
}

bool visible_may_mean(const struct visible_gpus *visible, size_t position,
                      const struct visible_gpus *pool, const struct proto_device *other)
{
    const struct proto_device *device = visible->devices[position];
    size_t among_visible = position_in(visible, other);

    if (visible->guessed[position] || other == device)
        return true;
    return visible->shifted[position] &&
           (position_in(pool, other) > position_in(pool, device) ||
            (among_visible > position && among_visible < visible->count));
}

bool visible_is_same_model(const struct proto_device *missing, const struct proto_device *listed)
{
    if (missing->vendor == PROTO_AMD)
        return strcmp(missing->arch, listed->arch) == 0 && missing->sms == listed->sms;
    return strcmp(missing->name, listed->name) == 0;
}

/* How a runtime reads one entry of its list. Each drops the first that is invalid, and the rest. */
struct dialect {
    bool trims;         /* white space around an entry */
    int base;           /* for strtoul() */
    bool exact;         /* no sign or leading zero, and a UUID in its own case */
    bool unquotes;      /* a list that stands in double quotes */
    bool ignores_empty; /* a variable that is set to nothing */
    bool takes_uuids;   /* or their starts */
    bool first_of_many; /* that a UUID matches; otherwise it is invalid */
    bool skips_repeats; /* otherwise a repeat is invalid */
};

static const struct dialect cuda = {.trims = true, .base = 10, .takes_uuids = true};
static const struct dialect rocr = {.trims = true, .base = 0, .takes_uuids = true};
static const struct dialect hip_5 = {
    .base = 10, .exact = true, .unquotes = true, .ignores_empty = true, .skips_repeats = true};
static const struct dialect hip = {.base = 10,
                                   .exact = true,
                                   .unquotes = true,
                                   .takes_uuids = true,
                                   .first_of_many = true,
                                   .skips_repeats = true};

/* These two give the position that an entry names, or the count for none. */

static size_t find_number(const struct visible_gpus *visible, const struct dialect *dialect,
                          const char *entry, size_t length)
{
    char *end;
    long position = strtol(entry, &end, dialect->base);

    if (length == 0 || end != entry + length || position < 0 ||
        (size_t)position >= visible->count ||
        (dialect->exact && (!isdigit((unsigned char)*entry) || (*entry == '0' && length > 1))))
        return visible->count;
    return (size_t)position;
}

static size_t find_uuid(const struct visible_gpus *visible, const struct dialect *dialect,
                        const char *entry, size_t length)
{
    size_t found = visible->count, matches = 0;

    if (!dialect->takes_uuids || length < strlen("GPU-") + !dialect->first_of_many)
        return visible->count;
    for (size_t i = 0; i < visible->count; i++) {
        const char *uuid = visible->devices[i]->uuid;

        /* HIP compares with what rocminfo shows. */
        if (!uuid[0] && dialect->first_of_many)
            uuid = "GPU-XX";
        if ((dialect->exact ? strncmp : strncasecmp)(uuid, entry, length) == 0 && matches++ == 0)
            found = i;
    }
    return matches == 1 || dialect->first_of_many ? found : visible->count;
}

static void trim(const char **entry, size_t *length)
{
    while (*length > 0 && isspace((unsigned char)**entry))
        ++*entry, --*length;
    while (*length > 0 && isspace((unsigned char)(*entry)[*length - 1]))
        --*length;
}

/* Marks the devices that a list of UUIDs names. False if it is any other list. */
static bool read_grant(const char *list, const struct visible_gpus *visible, bool *granted)
{
    static const char cdi_kind[] = "nvidia.com/gpu=";

    do {
        const char *entry =
            list + (strncmp(list, cdi_kind, strlen(cdi_kind)) ? 0 : strlen(cdi_kind));
        size_t length = strcspn(entry, ",");

        list = entry + length;
        trim(&entry, &length);
        size_t position = find_uuid(visible, &cuda, entry, length);
        if (position == visible->count)
            return false;
        granted[position] = true;
    } while (*list++ == ',');
    return true;
}

static bool has_grant_on(const struct visible_gpus *visible, const bool *granted, const char *pci)
{
    for (size_t i = 0; i < visible->count; i++) {
        if (granted[i] && strcmp(visible->devices[i]->pci, pci) == 0)
            return true;
    }
    return false;
}

/*
 * MIG instances share their GPU's device file, so only the container runtime's variable tells which
 * the caller was given. CUDA does not read it, and its order means nothing.
 */
static void confine(const occd_client *client, bool may_open, struct visible_gpus *visible)
{
    static const char variable[] = "NVIDIA_VISIBLE_DEVICES";
    const char *list = connection_variable(client, variable);
    bool granted[VISIBLE_ROOM] = {0};
    size_t kept = 0;

    if (!list || !read_grant(list, visible, granted))
        return;
    /* A caller who may open another GPU was not confined by it, as in a privileged pod. */
    for (size_t i = 0; may_open && i < visible->count; i++) {
        if (!has_grant_on(visible, granted, visible->devices[i]->pci))
            return;
    }
    for (size_t i = 0; i < visible->count; i++) {
        if (granted[i])
            visible->devices[kept++] = visible->devices[i];
    }
    visible->count = kept;
    visible->variable = variable;
}

void visible_openable(const occd_client *client, enum proto_vendor vendor,
                      struct visible_gpus *visible)
{
    const char *order =
        vendor == PROTO_NVIDIA ? connection_variable(client, "CUDA_DEVICE_ORDER") : NULL;
    bool by_pci = order && strcmp(order, "PCI_BUS_ID") == 0, has_mig = false;

    visible->variable = NULL;
    gather(&client->gpus, vendor, false, visible);
    bool may_open = visible->count > 0;
    /* One who may open none asks on behalf of others. */
    if (!may_open)
        gather(&client->gpus, vendor, true, visible);
    if (vendor == PROTO_NVIDIA)
        confine(client, may_open, visible);
    for (size_t i = 0; vendor == PROTO_NVIDIA && i < visible->count; i++)
        has_mig |= visible->devices[i]->partition[0] != '\0';
    if (!by_pci && !has_mig)
        sort_by_ordinal(visible);
    /* CUDA's default order is a heuristic, and which MIG instances it shows varies by driver. */
    for (size_t i = 0; i < visible->count; i++)
        visible->guessed[i] = vendor == PROTO_NVIDIA && (!by_pci || has_mig) && visible->count > 1;
    memset(visible->shifted, 0, sizeof visible->shifted);
    mark_shifted(visible);
}

/* False if the variable is not in force. */
static bool narrow(const occd_client *client, const char *variable, const struct dialect *dialect,
                   struct visible_gpus *visible)
{
    const char *list = connection_variable(client, variable);

    if (!list || (!*list && dialect->ignores_empty))
        return false;
    const struct visible_gpus before = *visible;
    const char *quote = list + strspn(list, " "), *ends = ",";

    if (dialect->unquotes && *quote == '"' && strchr(quote + 1, '"')) {
        list = quote + 1;
        ends = ",\"";
    }
    visible->variable = variable;
    visible->count = 0;
    do {
        const char *entry = list;
        size_t length = strcspn(list, ends);

        list += length;
        if (dialect->trims)
            trim(&entry, &length);
        bool by_number = !isalpha((unsigned char)*entry);
        size_t position = (by_number ? find_number : find_uuid)(&before, dialect, entry, length);
        if (position == before.count)
            break;
        bool repeats = position_in(visible, before.devices[position]) < visible->count;
        if (repeats && !dialect->skips_repeats)
            break;
        if (repeats)
            continue;
        visible->guessed[visible->count] = by_number && before.guessed[position];
        visible->shifted[visible->count] = by_number && before.shifted[position];
        visible->devices[visible->count++] = before.devices[position];
    } while (*list++ == ',');
    mark_shifted(visible);
    return true;
}

void visible_to_rocr(const occd_client *client, struct visible_gpus *visible)
{
    visible_openable(client, PROTO_AMD, visible);
    narrow(client, "ROCR_VISIBLE_DEVICES", &rocr, visible);
}

/* The caller is taken to have the node's HIP. */
static const struct dialect *dialect_of_hip(const struct visible_gpus *visible)
{
    for (size_t i = 0; i < visible->count; i++) {
        if (strstr(visible->devices[i]->driver, "HIP 5."))
            return &hip_5;
    }
    return &hip;
}

void visible_to_runtime(const occd_client *client, enum proto_vendor vendor,
                        struct visible_gpus *visible)
{
    if (vendor == PROTO_NVIDIA)
        visible_openable(client, vendor, visible);
    else
        visible_to_rocr(client, visible);
    if (visible->count == 0)
        return;
    const struct dialect *dialect = vendor == PROTO_NVIDIA ? &cuda : dialect_of_hip(visible);
    /* HIP falls back on CUDA's variable. */
    if (vendor == PROTO_NVIDIA || !narrow(client, "HIP_VISIBLE_DEVICES", dialect, visible))
        narrow(client, "CUDA_VISIBLE_DEVICES", dialect, visible);
}
