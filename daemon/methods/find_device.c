/* From a request's `device` to a GPU, after any wait for the enumeration or the inventory. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "daemon/methods/methods.h"
#include "proto/base/limits.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define UUID_PREFIX_LENGTH 4 /* GPU- or MIG- */
#define SHORTEST_BARE_UUID 6

/* A private daemon has one client, so the count of answered requests numbers the one at hand. */
static bool is_store_current(struct request *request)
{
    struct discovery *discovery = context_of(request)->discovery;

    discovery_start(discovery);
    return store_is_current(&discovery->store, context_of(request)->server->counters->requests);
}

enum request_outcome await_local_gpus(struct request *request)
{
    return is_store_current(request) && context_of(request)->discovery->ready ? REQUEST_DONE
                                                                              : REQUEST_WAIT;
}

enum request_outcome await_inventory(struct request *request)
{
    const struct inventory_watch *watch = context_of(request)->inventory;

    if (!watch->path)
        return proto_fail(&request->error, PROTO_INVALID,
                          "this occd has no inventory: give --inventory PATH");
    if (!watch->loaded)
        return REQUEST_WAIT;
    if (!watch->inventory)
        request->error = watch->failure;
    return watch->inventory ? REQUEST_DONE : REQUEST_FAILED;
}

static void release_inventory(void *progress)
{
    ((struct inventory_progress *)progress)->inventory->readers--;
}

void *begin_inventory_progress(struct request *request, size_t size)
{
    struct inventory_progress *progress = request_begin_progress(request, size, release_inventory);

    if (progress) {
        progress->inventory = context_of(request)->inventory->inventory;
        progress->inventory->readers++;
    }
    return progress;
}

static bool consists_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

static bool is_index(const char *name)
{
    return consists_of(name, DIGITS) && strlen(name) <= PROTO_MAX_INDEX_DIGITS;
}

static bool has_uuid_prefix(const char *name)
{
    return name[0] && name[1] && name[2] && name[3] == '-' &&
           (!strncasecmp(name, "GPU-", UUID_PREFIX_LENGTH) ||
            !strncasecmp(name, "MIG-", UUID_PREFIX_LENGTH));
}

/* NODE/DEVICE. No node's name has a space, as "AMD Instinct MI250X / MI250" has. */
static bool has_node_prefix(const char *name)
{
    return name[strcspn(name, " /")] == '/';
}

/* Rewrites 3B:00.0 and nvidia-smi's 00000000:3B:00.0 as 0000:3b:00.0. */
static bool read_pci(const char *name, char *pci, size_t size)
{
    unsigned long parts[3] = {0}, function = 0;
    size_t count = 0;
    char *end = NULL;

    for (const char *at = name; count < 3 && isxdigit((unsigned char)*at); at = end + 1) {
        parts[count++] = strtoul(at, &end, 16);
        if (*end != ':')
            break;
    }
    if (count < 2)
        return false;
    if (*end == '.' && isxdigit((unsigned char)end[1]))
        function = strtoul(end + 1, &end, 16);
    snprintf(pci, size, "%04lx:%02lx:%02lx.%lx", count == 3 ? parts[0] : 0, parts[count - 2],
             parts[count - 1], function);
    return *end == '\0';
}

static int fail_no_gpu(struct request *request)
{
    const struct discovery *discovery = context_of(request)->discovery;

    for (int i = 0; i < PROTO_VENDOR_COUNT; i++) {
        const struct proto_vendor_status *status = &discovery->vendors[i].status;

        if (status->state == PROTO_OUTCOME_FAILED)
            return proto_fail(&request->error, PROTO_NO_GPU, "no GPU could be found: %s: %s",
                              proto_vendor_names[status->vendor], status->message);
    }
    return proto_fail(&request->error, PROTO_NO_GPU,
                      discovery_is_paused(discovery) ? "no GPU is known, and occd is paused"
                      : discovery_is_scanning(discovery)
                          ? "no GPU is known yet, and occd is still looking"
                          : "this machine has no GPU");
}

static enum request_outcome take_local(struct request *request, const struct local_gpu *local,
                                       struct found_device *found)
{
    if (local->gpu.device.missing)
        return proto_fail(&request->error, PROTO_NO_GPU, PROTO_MISSING(&local->gpu.device));
    found->local = local;
    found->gpu = &local->gpu;
    return REQUEST_DONE;
}

static enum request_outcome by_index(struct request *request, const char *name,
                                     struct found_device *found)
{
    const struct registry *registry = &context_of(request)->discovery->registry;
    unsigned long index = strtoul(name, NULL, 10);

    if (index < registry->count)
        return take_local(request, &registry->gpus[index], found);
    return proto_fail(&request->error, PROTO_UNKNOWN_DEVICE,
                      "there is no device %s: this machine has %zu, counted from 0", name,
                      registry->count);
}

static enum request_outcome by_identity(struct request *request, const char *name, const char *pci,
                                        struct found_device *found)
{
    size_t skip = has_uuid_prefix(name) ? 0 : UUID_PREFIX_LENGTH, matches = 0;
    const struct local_gpu *match = NULL;

    EACH_GPU (local, &context_of(request)->discovery->registry) {
        const struct proto_device *device = &local->gpu.device;

        if (pci ? !strcasecmp(device->pci, pci)
                : strlen(device->id) > skip &&
                      !strncasecmp(device->id + skip, name, strlen(name))) {
            match = local;
            matches++;
        }
    }
    if (matches == 1)
        return take_local(request, match, found);
    if (matches == 0)
        return proto_fail(&request->error, PROTO_UNKNOWN_DEVICE,
                          "no GPU of this machine is '%s' (see occ devices)", name);
    return proto_fail(&request->error, PROTO_UNKNOWN_DEVICE,
                      "'%s' matches %zu devices: give a whole id from occ devices", name, matches);
}

static enum request_outcome find_local(struct request *request, const char *name, const char *pci,
                                       struct found_device *found)
{
    const struct discovery *discovery = context_of(request)->discovery;

    if (!is_store_current(request))
        return REQUEST_WAIT;
    /* One vendor's hung driver need not hold up a question about another's GPU. */
    EACH_GPU (local, &discovery->registry) {
        if ((discovery->ready || local->gpu.device.origin == PROTO_LIVE) &&
            !strcmp(local->gpu.device.id, name))
            return take_local(request, local, found);
    }
    if (!discovery->ready)
        return REQUEST_WAIT;
    if (discovery->registry.count == 0)
        return fail_no_gpu(request);
    if (is_index(name))
        return by_index(request, name, found);
    return by_identity(request, name, pci, found);
}

static enum request_outcome find_in_inventory(struct request *request, const char *name,
                                              struct found_device *found)
{
    enum request_outcome outcome = await_inventory(request);
    const char *wanted = strchr(name, '/') + 1;
    char node_name[PROTO_NODE_SIZE];

    if (outcome != REQUEST_DONE)
        return outcome;
    snprintf(node_name, sizeof node_name, "%.*s", (int)(wanted - 1 - name), name);
    const struct inventory_node *node =
        inventory_find(context_of(request)->inventory->inventory, node_name);
    for (size_t i = 0; node && *wanted && i < node->device_count; i++) {
        const struct inventory_device *device = &node->devices[i];

        if (consists_of(wanted, DIGITS) ? device->index != strtol(wanted, NULL, 10)
                                        : strcmp(device->id, wanted) != 0)
            continue;
        found->scratch = device->kind->gpu;
        PROTO_SET_TEXT(found->scratch.device.id, name);
        if (node->expires <= time(NULL))
            PROTO_SET_TEXT(found->scratch.device.doubt, "this node's export has expired");
        found->gpu = &found->scratch;
        return REQUEST_DONE;
    }
    return proto_fail(&request->error, PROTO_UNKNOWN_DEVICE, "the inventory has no device '%s'",
                      name);
}

enum request_outcome find_device(struct request *request, const char *name,
                                 struct found_device *found)
{
    struct method_context *context = context_of(request);
    char pci[64];

    found->local = NULL;
    if (has_uuid_prefix(name))
        return find_local(request, name, NULL, found);
    found->gpu = model_catalog_get(context->catalog, name);
    if (found->gpu)
        return REQUEST_DONE;
    if (is_index(name))
        return find_local(request, name, NULL, found);
    if (read_pci(name, pci, sizeof pci))
        return find_local(request, name, pci, found);
    if (context->inventory->path && has_node_prefix(name))
        return find_in_inventory(request, name, found);
    /* The catalog comes first, because names such as a100-80 are hexadecimal too. */
    found->gpu = model_catalog_find(context->catalog, name, &found->scratch, &request->error);
    if (found->gpu)
        return REQUEST_DONE;
    if (strspn(name, HEX_DIGITS) >= SHORTEST_BARE_UUID && consists_of(name, HEX_DIGITS "-"))
        return find_local(request, name, NULL, found);
    return REQUEST_FAILED;
}
