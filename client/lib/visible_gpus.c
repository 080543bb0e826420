/* Which of the node's GPUs the caller sees and means, and how much of each is its own. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "client/lib/connection.h"
#include "proto/base/limits.h"
#include "proto/job.h"

#define GPUS_GOOD_FOR_MS 1000
#define NVIDIA_CONTROL_FILE "/dev/nvidiactl"

/* A variable of the environment that the client reads, or NULL. */
static const char *variable_of(const occd_client *client, const char *name)
{
    size_t length = strlen(name);

    if (!client->environment)
        return getenv(name);
    for (const char *const *entry = client->environment; *entry; entry++) {
        if (**entry == *name && strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return NULL;
}

static int by_index(const void *left, const void *right)
{
    const struct proto_device *a = left, *b = right;

    return (a->index > b->index) - (a->index < b->index);
}

/* Gives each missing GPU its place in the list. */
static int add_missing(occd_client *client, struct client_gpus *gpus)
{
    const struct proto_device *listed = gpus->list.items;

    if (gpus->list.count == 0 || listed->missing_gpus.count == 0)
        return 0;
    struct proto_list missing = listed->missing_gpus;
    size_t count = gpus->list.count + missing.count;
    struct proto_device *all = proto_allocate(gpus->zone, count * sizeof *all);
    if (!all)
        return proto_no_memory(&client->error);
    memcpy(all, missing.items, missing.count * sizeof *all);
    memcpy(all + missing.count, listed, gpus->list.count * sizeof *all);
    for (size_t i = 0; i < missing.count; i++)
        all[i].missing_vendor = listed->missing_vendor;
    qsort(all, count, sizeof *all, by_index);
    gpus->list = (struct proto_list){all, count};
    return 0;
}

/* A cgroup or a container hides GPUs from the runtime too. access() opens nothing. */
static bool may_open(const char *file)
{
    return access(file, R_OK | W_OK) == 0;
}

/* A withheld GPU's file differs from that of a listed one only in its number. */
static void find_withheld(struct client_gpus *gpus, const struct proto_device *listed)
{
    char *found = gpus->withheld[listed->vendor], file[sizeof listed->device_file];
    int stem = (int)strcspn(listed->device_file, "0123456789");
    size_t length;

    for (const char *minor = listed->withheld_minors; stem && !*found && *minor;
         minor += length + (minor[length] != '\0')) {
        length = strcspn(minor, ",");
        if (snprintf(file, sizeof file, "%.*s%.*s", stem, listed->device_file, (int)length, minor) <
                (int)sizeof file &&
            may_open(file))
            memcpy(found, file, sizeof file);
    }
}

static bool has_vendor(const occd_client *client, enum proto_vendor vendor)
{
    PROTO_EACH (const struct proto_device, device, client->gpus.list) {
        if (device->vendor == vendor || device->missing_vendor == vendor)
            return true;
    }
    return false;
}

int gpus_fetch(occd_client *client, bool with_measurements)
{
    struct proto_devices_request request = {.measurements = with_measurements};
    struct client_gpus *gpus = &client->gpus;

    if (MILLISECONDS_NOW() < gpus->good_until && gpus->with_measurements >= with_measurements)
        return 0;
    msgpack_zone_free(gpus->zone);
    *gpus = (struct client_gpus){.zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE),
                                 .with_measurements = with_measurements};
    if (!gpus->zone)
        return proto_no_memory(&client->error);
    if (exchange_devices(client, &request, gpus->zone, &gpus->list) < 0 ||
        add_missing(client, gpus) < 0)
        return -1;
    gpus->openable = proto_allocate(gpus->zone, gpus->list.count * sizeof *gpus->openable);
    if (!gpus->openable)
        return proto_no_memory(&client->error);
    for (size_t i = 0; i < gpus->list.count; i++) {
        const struct proto_device *device = (const struct proto_device *)gpus->list.items + i;

        gpus->openable[i] = !device->device_file[0] || may_open(device->device_file);
        find_withheld(gpus, device);
    }
    /* With all of NVIDIA's GPUs withheld, no device names them, and an AMD GPU would stand in. */
    if (gpus->list.count && !has_vendor(client, PROTO_NVIDIA) && may_open(NVIDIA_CONTROL_FILE))
        PROTO_SET_TEXT(gpus->withheld[PROTO_AMD], NVIDIA_CONTROL_FILE);
    gpus->good_until = MILLISECONDS_NOW() + GPUS_GOOD_FOR_MS;
    return 0;
}

/* The runtimes' lists */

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

/* Whether that position may mean `other`, which is in the pool of visible_openable(). */
static bool may_mean(const struct visible_gpus *visible, size_t position,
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
    bool exact_prefix;  /* GPU- or MIG- in upper case, though the digits may be in either */
    enum {
        ENDS_LIST,
        IS_SKIPPED,
        HIDES_ALL
    } repeat;
};

static const struct dialect cuda = {
    .trims = true, .base = 10, .takes_uuids = true, .exact_prefix = true, .repeat = HIDES_ALL};
static const struct dialect rocr = {.trims = true, .base = 0, .takes_uuids = true};
static const struct dialect hip_5 = {
    .base = 10, .exact = true, .unquotes = true, .ignores_empty = true, .repeat = IS_SKIPPED};
static const struct dialect hip = {.base = 10,
                                   .exact = true,
                                   .unquotes = true,
                                   .takes_uuids = true,
                                   .first_of_many = true,
                                   .repeat = IS_SKIPPED};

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
        if (dialect->exact_prefix && strncmp(uuid, entry, strlen("GPU-")) != 0)
            continue;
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
static void confine(const occd_client *client, bool opens_any, struct visible_gpus *visible)
{
    static const char variable[] = "NVIDIA_VISIBLE_DEVICES";
    const char *list = variable_of(client, variable);
    bool granted[VISIBLE_ROOM] = {0};
    size_t kept = 0;

    if (!list || !read_grant(list, visible, granted))
        return;
    /* A caller who may open another GPU was not confined by it, as in a privileged pod. */
    for (size_t i = 0; opens_any && i < visible->count; i++) {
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
    const char *order = vendor == PROTO_NVIDIA ? variable_of(client, "CUDA_DEVICE_ORDER") : NULL;
    bool by_pci = order && strcmp(order, "PCI_BUS_ID") == 0, has_mig = false, has_mps = false;

    visible->variable = NULL;
    visible->cut_short = false;
    gather(&client->gpus, vendor, false, visible);
    bool opens_any = visible->count > 0;
    /* A caller that may open no GPU, such as a scheduler, asks on behalf of others. */
    if (!opens_any)
        gather(&client->gpus, vendor, true, visible);
    if (vendor == PROTO_NVIDIA)
        confine(client, opens_any, visible);
    for (size_t i = 0; vendor == PROTO_NVIDIA && i < visible->count; i++) {
        has_mig |= visible->devices[i]->partition[0] != '\0';
        has_mps |= visible->devices[i]->mps;
    }
    if (!by_pci && !has_mig)
        sort_by_ordinal(visible);
    /*
     * CUDA's default order is a heuristic, and which MIG instances it shows varies by driver. A
     * client of MPS counts only the GPUs of the MPS server.
     */
    for (size_t i = 0; i < visible->count; i++)
        visible->guessed[i] =
            vendor == PROTO_NVIDIA && (!by_pci || has_mig || has_mps) && visible->count > 1;
    memset(visible->by_uuid, 0, sizeof visible->by_uuid);
    memset(visible->shifted, 0, sizeof visible->shifted);
    mark_shifted(visible);
}

/* Keeps the GPUs that the variable lists, in its order. False if it is not in force. */
static bool narrow(const occd_client *client, const char *variable, const struct dialect *dialect,
                   struct visible_gpus *visible)
{
    const char *list = variable_of(client, variable);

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
        if (position == before.count) {
            visible->cut_short = true;
            break;
        }
        bool repeats = position_in(visible, before.devices[position]) < visible->count;
        if (repeats && dialect->repeat == HIDES_ALL)
            visible->count = 0;
        if (repeats && dialect->repeat != IS_SKIPPED)
            break;
        if (repeats)
            continue;
        visible->guessed[visible->count] = by_number && before.guessed[position];
        visible->shifted[visible->count] = by_number && before.shifted[position];
        visible->by_uuid[visible->count] = !by_number || before.by_uuid[position];
        visible->devices[visible->count++] = before.devices[position];
    } while (*list++ == ',');
    mark_shifted(visible);
    return true;
}

/* What is left after ROCR_VISIBLE_DEVICES, by which HSA_CU_MASK counts too. */
static void visible_to_rocr(const occd_client *client, struct visible_gpus *visible)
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

/* From a name to GPUs */

/* Whether each count of clusters on one card was found on the other too. */
static bool has_cluster_counts(const struct proto_device *device, const struct proto_device *of)
{
    PROTO_EACH (const struct proto_measurement, wanted, of->measurements) {
        bool found = wanted->kernel.cluster <= 1;

        PROTO_EACH (const struct proto_measurement, own, device->measurements)
            found |= own->kernel.cluster == wanted->kernel.cluster && own->count == wanted->count &&
                     own->kernel.threads == wanted->kernel.threads;
        if (!found)
            return false;
    }
    return true;
}

/* Whether an answer about `guess` also holds for `other`. */
static bool may_stand_for(const struct proto_device *guess, const struct proto_device *other,
                          bool clusters)
{
    if (other->missing)
        return visible_is_same_model(other, guess);
    return guess == other ||
           (!strcmp(guess->arch, other->arch) && guess->sms == other->sms &&
            guess->cooperative == other->cooperative && guess->mps == other->mps &&
            guess->probe_state != PROTO_DISAGREES && other->probe_state != PROTO_DISAGREES &&
            (!clusters || has_cluster_counts(other, guess)));
}

/* Fails if the ordinal may also mean a GPU that would get another answer. */
static int check_guess(occd_client *client, const struct visible_gpus *visible, size_t ordinal,
                       bool clusters)
{
    const struct proto_device *guess = visible->devices[ordinal];
    struct visible_gpus pool;

    if (!visible->guessed[ordinal] && !visible->shifted[ordinal])
        return 0;
    visible_openable(client, guess->vendor, &pool);
    for (size_t i = 0; i < pool.count; i++) {
        const struct proto_device *other = pool.devices[i];
        const char *remedy = "set CUDA_DEVICE_ORDER=PCI_BUS_ID, or ";

        if (!may_mean(visible, ordinal, &pool, other) || may_stand_for(guess, other, clusters))
            continue;
        if (other->missing || !visible->guessed[ordinal])
            remedy = "a GPU is missing (see occ status), so ";
        else if (guess->partition[0] || other->partition[0] || guess->mps || other->mps)
            remedy = "";
        return CLIENT_FAIL(client, OCCD_ERROR_AMBIGUOUS,
                           "device %zu is ambiguous: it may be %s (%s) or %s (%s), which differ; "
                           "%sname one by its id",
                           ordinal, guess->name, guess->id, other->name, other->id, remedy);
    }
    return 0;
}

static int fail_not_seen(occd_client *client, const struct visible_gpus *visible, size_t ordinal)
{
    enum occd_error code = visible->count ? OCCD_ERROR_UNKNOWN_DEVICE : OCCD_ERROR_NO_GPU;

    if (visible->variable)
        return CLIENT_FAIL(
            client, code, "there is no device %zu: %s=%.64s shows %zu of this machine's GPUs",
            ordinal, visible->variable, variable_of(client, visible->variable), visible->count);
    return CLIENT_FAIL(client, code,
                       "there is no device %zu: this process sees %zu, counted from 0", ordinal,
                       visible->count);
}

/* The vendor whose runtime counts the ordinal, or 0 where nothing tells. */
static enum proto_vendor choose_vendor(const occd_client *client, const char *name)
{
    if (!strncmp(name, "hip:", 4) || !has_vendor(client, PROTO_NVIDIA))
        return PROTO_AMD;
    if (!strncmp(name, "cuda:", 5) || !has_vendor(client, PROTO_AMD))
        return PROTO_NVIDIA;
    bool by_cuda = variable_of(client, "CUDA_VISIBLE_DEVICES");
    bool by_hip =
        variable_of(client, "HIP_VISIBLE_DEVICES") || variable_of(client, "ROCR_VISIBLE_DEVICES");
    return by_cuda == by_hip ? 0 : by_cuda ? PROTO_NVIDIA : PROTO_AMD;
}

/* Fills `visible` with the list in which the ordinal is a position. */
static int find_list(occd_client *client, const char *name, size_t ordinal,
                     struct visible_gpus *visible)
{
    enum proto_vendor vendor = choose_vendor(client, name);
    const struct proto_device *all = client->gpus.list.items;
    struct visible_gpus amd;

    visible_to_runtime(client, vendor ? vendor : PROTO_NVIDIA, visible);
    if (all->missing_vendor && vendor != all->vendor)
        return CLIENT_FAIL(client, OCCD_ERROR_NO_GPU,
                           "device %zu may be one of the %s GPUs that occd could not list (see occ "
                           "status); the others are %s:N",
                           ordinal, proto_vendor_names[all->missing_vendor],
                           all->vendor == PROTO_AMD ? "hip" : "cuda");
    if (!vendor) {
        visible_to_runtime(client, PROTO_AMD, &amd);
        if (ordinal < visible->count && ordinal < amd.count)
            return CLIENT_FAIL(
                client, OCCD_ERROR_AMBIGUOUS,
                "device %zu is ambiguous: it is %s to CUDA and %s to HIP; say cuda:%zu or hip:%zu",
                ordinal, visible->devices[ordinal]->name, amd.devices[ordinal]->name, ordinal,
                ordinal);
        if (amd.count > visible->count)
            *visible = amd;
        /* No runtime counts this far, so it is a position in the list of all. */
        if (ordinal >= visible->count && !visible->variable && ordinal < client->gpus.list.count) {
            *visible = (struct visible_gpus){0};
            for (; visible->count <= ordinal && visible->count < VISIBLE_ROOM; visible->count++)
                visible->devices[visible->count] = &all[visible->count];
        }
    }
    if (ordinal >= visible->count)
        return fail_not_seen(client, visible, ordinal);
    if (visible->devices[ordinal]->missing)
        return CLIENT_FAIL(client, OCCD_ERROR_NO_GPU, PROTO_MISSING(visible->devices[ordinal]));
    return 0;
}

/* The digits of 0, cuda:0 or hip:0. NULL for any other name. */
static const char *ordinal_in(const char *name)
{
    const char *digits = name + (!strncmp(name, "cuda:", 5)  ? 5
                                 : !strncmp(name, "hip:", 4) ? 4
                                                             : 0);
    size_t length = strspn(digits, "0123456789");

    return length > 0 && length <= PROTO_MAX_INDEX_DIGITS && !digits[length] ? digits : NULL;
}

/* Adds an entry to the client's `named`. */
static int add_named(occd_client *client, const char *name, const char *doubt)
{
    struct named_gpu *named = (struct named_gpu *)proto_buffer_room(&client->named, sizeof *named);

    if (!named)
        return proto_no_memory(&client->error);
    memcpy(named->name, name, strlen(name) + 1);
    memcpy(named->doubt, doubt, strlen(doubt) + 1);
    client->named.length += sizeof *named;
    return 0;
}

/* The daemon gives no ordinal to a GPU that it may not open, while the caller's runtime does. */
static void doubt_withheld(const occd_client *client, enum proto_vendor vendor,
                           char doubt[PROTO_REASON_SIZE])
{
    if (client->gpus.withheld[vendor][0])
        snprintf(
            doubt, PROTO_REASON_SIZE,
            "this process may use %s, a GPU that is withheld from occd, so an ordinal may mean "
            "another GPU: give `device` an id, or allow the service that GPU",
            client->gpus.withheld[vendor]);
}

bool visible_may_include(const struct visible_gpus *visible, const struct visible_gpus *pool,
                         const struct proto_device *gpu)
{
    for (size_t i = 0; i < visible->count; i++) {
        if (may_mean(visible, i, pool, gpu))
            return true;
    }
    return false;
}

/* `doubt` is set if the caller may also see a GPU for which none of the listed ones can answer. */
static int list_default(occd_client *client, struct visible_gpus *listed,
                        char doubt[PROTO_REASON_SIZE])
{
    struct visible_gpus visible, pool;

    if (find_list(client, "0", 0, &visible) < 0)
        return -1;
    const struct proto_device *first = listed->devices[0] = visible.devices[0];
    listed->count = 1;
    visible_openable(client, first->vendor, &pool);
    for (size_t i = 0; i < pool.count; i++) {
        const struct proto_device *gpu = pool.devices[i];

        if (gpu == first || !visible_may_include(&visible, &pool, gpu))
            continue;
        if (!gpu->missing)
            listed->devices[listed->count++] = gpu;
        else if (!visible_is_same_model(gpu, first))
            snprintf(doubt, PROTO_REASON_SIZE,
                     "this process may use the GPU at %s, which is missing (see occ status): give "
                     "`device`",
                     gpu->pci);
    }
    for (size_t i = 0; i < visible.count; i++) {
        if (!visible.by_uuid[i] || visible.cut_short)
            doubt_withheld(client, first->vendor, doubt);
    }
    return 0;
}

int gpus_of_default(occd_client *client, struct visible_gpus *listed)
{
    char doubt[PROTO_REASON_SIZE];

    listed->count = 0;
    if (gpus_fetch(client, false) < 0)
        return -1;
    return client->gpus.list.count ? list_default(client, listed, doubt) : 0;
}

static int resolve_default(occd_client *client, bool clusters)
{
    /* This variable may give each of several equal GPUs another share. */
    const char *masks = variable_of(client, "HSA_CU_MASK");
    char doubt[PROTO_REASON_SIZE] = "";
    struct visible_gpus listed;

    if (list_default(client, &listed, doubt) < 0)
        return -1;
    for (size_t i = 0; i < listed.count; i++) {
        const struct proto_device *gpu = listed.devices[i];
        bool is_new = true;

        for (size_t k = 0; k < i && is_new && !(masks && *masks); k++)
            is_new = !may_stand_for(listed.devices[k], gpu, clusters) ||
                     (gpu->doubt[0] && !listed.devices[k]->doubt[0]);
        if (is_new && add_named(client, gpu->id, doubt) < 0)
            return -1;
    }
    return 0;
}

static int resolve_ordinal(occd_client *client, const char *name, size_t ordinal, bool clusters)
{
    char doubt[PROTO_REASON_SIZE] = "";
    struct visible_gpus visible;

    if (find_list(client, name, ordinal, &visible) < 0 ||
        check_guess(client, &visible, ordinal, clusters) < 0)
        return -1;
    if (!visible.by_uuid[ordinal])
        doubt_withheld(client, visible.devices[ordinal]->vendor, doubt);
    return add_named(client, visible.devices[ordinal]->id, doubt);
}

int gpus_resolve(occd_client *client, const char *name, bool clusters)
{
    const size_t longest = sizeof((struct named_gpu *)0)->name - 1;
    const char *digits = name ? ordinal_in(name) : NULL;

    proto_buffer_truncate(&client->named, 0);
    if (name && (!*name || strlen(name) > longest))
        return CLIENT_FAIL(client, OCCD_ERROR_INVALID, "`device` must have 1 to %zu bytes",
                           longest);
    if (name && !digits)
        return add_named(client, name, "");
    if (gpus_fetch(client, clusters) < 0)
        return -1;
    if (client->gpus.list.count == 0) {
        /* The daemon will say why there is none. If one has just come, this matches nothing. */
        client->gpus.good_until = 0;
        return add_named(client, "GPU-none", "");
    }
    return digits ? resolve_ordinal(client, name, strtoul(digits, NULL, 10), clusters)
                  : resolve_default(client, clusters);
}

struct proto_device *gpus_describe(occd_client *client, const char *name, msgpack_zone *zone)
{
    struct proto_devices_request request = {0};
    struct proto_list found;

    if (gpus_resolve(client, name ? name : "0", false) < 0)
        return NULL;
    const struct named_gpu *named = ARRAY_ITEMS(struct named_gpu, client->named);
    PROTO_SET_TEXT(request.device, named->name);
    if (exchange_devices(client, &request, zone, &found) < 0)
        return NULL;
    struct proto_device *device = found.count == 1 ? found.items : NULL;
    if (!device)
        CLIENT_FAIL(client, OCCD_ERROR_CONNECTION, "the reply does not hold one device");
    else if (!device->doubt[0])
        proto_spell(device->doubt, sizeof device->doubt, named->doubt, NULL);
    return device;
}

/* The caller's share of a GPU */

/* Whether a list such as 0,2-4: holds the number. -1 if it is no such list, with its colon. */
static int list_holds(const char *list, size_t number)
{
    bool holds = false;

    for (char *end;; list = end + 1) {
        if (!isdigit((unsigned char)*list))
            return -1;
        unsigned long first = strtoul(list, &end, 10), last = first;
        if (*end == '-' && isdigit((unsigned char)end[1]))
            last = strtoul(end + 1, &end, 10);
        holds |= number >= first && number <= last;
        if (*end != ',')
            return *end == ':' ? holds : -1;
    }
}

static int copy_value(occd_client *client, const char *variable, const char *value, size_t length,
                      char *copy, size_t size)
{
    if (length >= size)
        return CLIENT_FAIL(client, OCCD_ERROR_INVALID, "%s is longer than %zu bytes", variable,
                           size - 1);
    snprintf(copy, size, "%.*s", (int)length, value);
    return 0;
}

static int copy_variable(occd_client *client, const char *variable, char *copy, size_t size)
{
    const char *value = variable_of(client, variable);

    return value ? copy_value(client, variable, value, strlen(value), copy, size) : 0;
}

/* HSA_CU_MASK is GPUS:MASK;GPUS:MASK. The first mask for a GPU holds. */
static int pick_mask(occd_client *client, const char *masks, size_t position,
                     struct proto_environment *environment)
{
    for (const char *part = masks; *(part += strspn(part, "; ")); part += strcspn(part, ";")) {
        int holds = list_holds(part, position);

        if (holds < 0)
            return CLIENT_FAIL(client, OCCD_ERROR_INVALID,
                               "HSA_CU_MASK must look like 0,2-4:0-15;5:0xff, not '%.64s'", masks);
        part += strcspn(part, ":") + 1;
        if (holds)
            return copy_value(client, "HSA_CU_MASK", part, strcspn(part, ";"),
                              environment->hsa_cu_mask, sizeof environment->hsa_cu_mask);
    }
    return 0;
}

static int copy_hsa_mask(occd_client *client, struct proto_query *query)
{
    const char *masks = variable_of(client, "HSA_CU_MASK");
    struct proto_devices_request request = {0};
    struct proto_list found;
    struct visible_gpus visible;

    if (!masks || !*masks)
        return 0;
    PROTO_SET_TEXT(request.device, query->device);
    if (exchange_devices(client, &request, client->zone, &found) < 0)
        return -1;
    const struct proto_device *device = found.items;
    if (found.count != 1 || device->vendor != PROTO_AMD || device->origin > PROTO_CACHED)
        return 0;
    PROTO_SET_TEXT(query->device, device->id);
    if (gpus_fetch(client, false) < 0)
        return -1;
    visible_to_rocr(client, &visible);
    for (size_t i = 0; i < visible.count; i++) {
        if (!strcmp(visible.devices[i]->id, query->device))
            return pick_mask(client, masks, i, &query->environment);
    }
    return 0;
}

int gpus_address_query(occd_client *client, const struct named_gpu *gpu, struct proto_query *query)
{
    struct proto_environment *environment = &query->environment;

    proto_init(&proto_environment_message, environment);
    memcpy(query->device, gpu->name, strlen(gpu->name) + 1);
    if (!query->doubt[0])
        memcpy(query->doubt, gpu->doubt, strlen(gpu->doubt) + 1);
    if (copy_variable(client, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", environment->mps_percent,
                      sizeof environment->mps_percent) < 0 ||
        copy_variable(client, "ROC_GLOBAL_CU_MASK", environment->roc_cu_mask,
                      sizeof environment->roc_cu_mask) < 0 ||
        copy_variable(client, "GPU_ENABLE_WGP_MODE", environment->wgp_mode,
                      sizeof environment->wgp_mode) < 0 ||
        copy_variable(client, "HSA_COOP_CU_COUNT", environment->coop_cu_count,
                      sizeof environment->coop_cu_count) < 0 ||
        copy_hsa_mask(client, query) < 0)
        return -1;
    /* The daemon only looks whether this variable is set, so a long value may be cut. */
    const char *partition = variable_of(client, "CUDA_MPS_SM_PARTITION");
    if (partition)
        PROTO_SET_TEXT(environment->mps_sm_partition, partition);
    /* The service knows only its own folder of pipes, and a job may start MPS in another. */
    const char *pipes = variable_of(client, "CUDA_MPS_PIPE_DIRECTORY");
    environment->mps_daemon = pipes && proto_mps_daemon_listens(pipes);
    environment->present = environment->mps_daemon || environment->mps_percent[0] ||
                           environment->mps_sm_partition[0] || environment->roc_cu_mask[0] ||
                           environment->hsa_cu_mask[0] || environment->coop_cu_count[0];
    return 0;
}
