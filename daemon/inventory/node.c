#include "daemon/inventory/node.h"

#include <search.h>
#include <stdlib.h>

/* A kind is known by the encoding of its device. */
struct kind_key {
    const char *bytes;
    size_t length;
    struct inventory_kind *kind;
};

/* The kind's one allocation. Its evidence and the key's bytes follow the measurements. */
struct kind_memory {
    struct inventory_kind kind;
    struct kind_key key;
    struct proto_measurement measurements[];
};

static int compare_keys(const void *left, const void *right)
{
    const struct kind_key *a = left, *b = right;

    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->bytes, b->bytes, a->length);
}

static struct inventory_kind *add_kind(struct inventory_kinds *kinds, struct proto_device *device,
                                       struct kind_key key)
{
    size_t count = device->measurements.count;
    size_t each = sizeof(struct proto_measurement) + sizeof(struct model_evidence);
    struct kind_memory *memory = malloc(sizeof *memory + count * each + key.length);

    if (!memory)
        return NULL;
    struct model_evidence *evidence = (void *)(memory->measurements + count);
    memory->kind = (struct inventory_kind){.key = &memory->key};
    memory->key = (struct kind_key){memcpy(evidence + count, key.bytes, key.length), key.length,
                                    &memory->kind};
    if (!tsearch(&memory->key, &kinds->tree, compare_keys)) {
        free(memory);
        return NULL;
    }
    if (count > 0)
        device->measurements.items = memcpy(memory->measurements, device->measurements.items,
                                            count * sizeof *memory->measurements);
    PROTO_SET_TEXT(device->id, device->name);
    model_gpu_init(&memory->kind.gpu, device);
    model_learn(&memory->kind.gpu, evidence);
    return &memory->kind;
}

static struct inventory_kind *kind_of(struct inventory_kinds *kinds, struct proto_device *device)
{
    proto_anonymize_device(device);
    proto_buffer_truncate(&kinds->encoded, 0);
    proto_encode(&proto_device_message, device, &kinds->encoded);
    if (kinds->encoded.state != PROTO_BUFFER_OK)
        return NULL;
    struct kind_key key = {.bytes = kinds->encoded.data, .length = kinds->encoded.length};
    struct kind_key *const *known = tfind(&key, &kinds->tree, compare_keys);
    return known ? (*known)->kind : add_kind(kinds, device, key);
}

static const char *pci_of(const struct proto_device *device)
{
    return device->vendor == PROTO_AMD ? device->pci : "";
}

struct inventory_node *inventory_node_new(struct inventory_kinds *kinds, const char *file,
                                          const struct proto_export *export)
{
    struct proto_device *devices = export->devices.items;
    size_t count = export->devices.count, text_size = strlen(export->node) + strlen(file) + 2;

    for (size_t i = 0; i < count; i++)
        text_size += strlen(devices[i].id) + strlen(pci_of(&devices[i])) + 2;
    struct inventory_node *node = malloc(sizeof *node + count * sizeof *node->devices + text_size);
    if (!node)
        return NULL;
    char *texts = (char *)(node->devices + count);
    *node = (struct inventory_node){.time = export->time, .expires = export->expires, .holders = 1};
    node->name = proto_store_text(&texts, export->node);
    node->file = proto_store_text(&texts, file);
    for (size_t i = 0; i < count; i++) {
        struct inventory_device *device = &node->devices[i];

        device->id = proto_store_text(&texts, devices[i].id);
        device->pci = proto_store_text(&texts, pci_of(&devices[i]));
        device->index = proto_or(devices[i].index, (int64_t)i);
        device->kind = kind_of(kinds, &devices[i]);
        if (!device->kind) {
            inventory_node_release(kinds, node);
            return NULL;
        }
        device->kind->users++;
        node->device_count++;
    }
    return node;
}

struct inventory_node *inventory_node_in_doubt(struct inventory_kinds *kinds,
                                               const struct inventory_node *node, const char *why)
{
    struct proto_device *devices = calloc(node->device_count + 1, sizeof *devices);
    struct proto_export export = {
        .time = node->time, .expires = node->expires, .devices = {devices, node->device_count}};

    if (!devices)
        return NULL;
    PROTO_SET_TEXT(export.node, node->name);
    for (size_t i = 0; i < node->device_count; i++) {
        devices[i] = node->devices[i].kind->gpu.device;
        /* The loop's thread may be reading the measurements, and a doubt needs none. */
        devices[i].measurements = (struct proto_list){0};
        devices[i].index = node->devices[i].index;
        PROTO_SET_TEXT(devices[i].id, node->devices[i].id);
        PROTO_SET_TEXT(devices[i].pci, node->devices[i].pci);
        PROTO_SET_TEXT(devices[i].doubt, why);
    }
    struct inventory_node *copy = inventory_node_new(kinds, node->file, &export);
    free(devices);
    return copy;
}

void inventory_node_release(struct inventory_kinds *kinds, struct inventory_node *node)
{
    if (--node->holders > 0)
        return;
    for (size_t i = 0; i < node->device_count; i++) {
        struct inventory_kind *kind = node->devices[i].kind;

        if (--kind->users == 0) {
            tdelete(kind->key, &kinds->tree, compare_keys);
            free(kind);
        }
    }
    free(node);
}
