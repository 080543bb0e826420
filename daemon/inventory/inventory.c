#include "daemon/inventory/inventory.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/inventory/export_file.h"
#include "proto/base/hash.h"

#define MEMORY_CHUNK (256u << 10)

/* A kind is known by the encoding of its device. */
struct kind_key {
    const char *bytes;
    size_t length;
    struct inventory_kind *kind;
};

struct builder {
    msgpack_zone *memory;
    struct proto_buffer nodes, kinds, rejections, encoded;
    void *kind_tree;
    bool failed; /* for lack of memory */
};

static void *allocate(struct builder *builder, size_t size)
{
    void *memory = proto_allocate(builder->memory, size);

    builder->failed |= !memory;
    return memory;
}

static void *copy(struct builder *builder, const void *bytes, size_t size)
{
    void *memory = allocate(builder, size);

    return memory && size ? memcpy(memory, bytes, size) : memory;
}

static const char *copy_text(struct builder *builder, const char *text)
{
    return copy(builder, text, strlen(text) + 1);
}

static void append(struct builder *builder, struct proto_buffer *array, const void *item,
                   size_t size)
{
    builder->failed |= proto_buffer_append(array, item, size) < 0;
}

static void reject(void *context, const char *path, const char *reason)
{
    struct builder *builder = context;
    struct proto_rejection rejection = {0};

    PROTO_SET_TEXT(rejection.file, path);
    PROTO_SET_TEXT(rejection.reason, reason);
    append(builder, &builder->rejections, &rejection, sizeof rejection);
}

static int compare_keys(const void *left, const void *right)
{
    const struct kind_key *a = left, *b = right;

    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->bytes, b->bytes, a->length);
}

static struct inventory_kind *add_kind(struct builder *builder, struct proto_device *device,
                                       struct kind_key key)
{
    size_t count = device->measurements.count;
    struct model_evidence *evidence = allocate(builder, count * sizeof *evidence);

    device->measurements.items =
        copy(builder, device->measurements.items, count * sizeof(struct proto_measurement));
    key.bytes = copy(builder, key.bytes, key.length);
    key.kind = allocate(builder, sizeof *key.kind);
    struct kind_key *kept = copy(builder, &key, sizeof key);
    if (builder->failed || !tsearch(kept, &builder->kind_tree, compare_keys)) {
        builder->failed = true;
        return NULL;
    }
    PROTO_SET_TEXT(device->id, device->name);
    model_gpu_init(&key.kind->gpu, device);
    model_learn(&key.kind->gpu, evidence);
    key.kind->number = builder->kinds.length / sizeof(void *);
    append(builder, &builder->kinds, (const void *)&key.kind, sizeof(void *));
    return key.kind;
}

static struct inventory_kind *kind_of(struct builder *builder, struct proto_device *device)
{
    proto_anonymize_device(device);
    builder->encoded.length = 0;
    proto_encode(&proto_device_message, device, &builder->encoded);
    if (builder->encoded.state != PROTO_BUFFER_OK) {
        builder->failed = true;
        return NULL;
    }
    struct kind_key key = {.bytes = builder->encoded.data, .length = builder->encoded.length};
    struct kind_key *const *known = tfind(&key, &builder->kind_tree, compare_keys);
    return known ? (*known)->kind : add_kind(builder, device, key);
}

static void take(void *context, const char *path, const struct proto_export *export)
{
    struct builder *builder = context;
    struct proto_device *devices = export->devices.items;
    struct inventory_node node = {
        .name = copy_text(builder, export->node),
        .file = copy_text(builder, path),
        .time = export->time,
        .expires = export->expires,
        .device_count = export->devices.count,
        .devices = allocate(builder, export->devices.count * sizeof *node.devices),
    };

    for (size_t i = 0; i < node.device_count && !builder->failed; i++) {
        node.devices[i].id = copy_text(builder, devices[i].id);
        node.devices[i].pci =
            devices[i].vendor == PROTO_AMD ? copy_text(builder, devices[i].pci) : "";
        node.devices[i].index = proto_or(devices[i].index, (int64_t)i);
        node.devices[i].kind = kind_of(builder, &devices[i]);
    }
    append(builder, &builder->nodes, &node, sizeof node);
}

/* Calls `visit` for the file, or for each file in the directory. */
static int each_file(const char *path, void (*visit)(const char *file, void *context),
                     void *context)
{
    DIR *directory = opendir(path);

    if (!directory && errno != ENOTDIR)
        return -1;
    if (!directory) {
        visit(path, context);
        return 0;
    }
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char file[PATH_MAX];

        if (entry->d_name[0] == '.')
            continue;
        snprintf(file, sizeof file, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
                 entry->d_name);
        visit(file, context);
    }
    closedir(directory);
    return 0;
}

static void read_file(const char *file, void *builder)
{
    export_file_read(file, &(struct export_sink){take, reject, builder});
}

static int by_name_then_newest(const void *left, const void *right)
{
    const struct inventory_node *a = left, *b = right;
    int order = strverscmp(a->name, b->name);

    if (order == 0 && a->time != b->time)
        order = a->time > b->time ? -1 : 1;
    return order ? order : strcmp(a->file, b->file);
}

static void keep_newest(struct builder *builder, struct inventory *inventory)
{
    size_t count = builder->nodes.length / sizeof *inventory->nodes;
    struct inventory_node *nodes = inventory->nodes;

    if (count > 0)
        qsort(nodes, count, sizeof *nodes, by_name_then_newest);
    for (size_t i = 0; i < count; i++) {
        const struct inventory_node *last =
            inventory->node_count ? &nodes[inventory->node_count - 1] : NULL;
        char reason[PROTO_REASON_SIZE];

        if (last && strcmp(last->name, nodes[i].name) == 0) {
            snprintf(reason, sizeof reason, "another export of %s is used instead: %s", last->name,
                     last->file);
            reject(builder, nodes[i].file, reason);
        } else {
            inventory->device_count += nodes[i].device_count;
            nodes[inventory->node_count++] = nodes[i];
        }
    }
}

static void keep_key(void *key)
{
    (void)key;
}

struct inventory *inventory_load(const char *path, struct proto_error *error)
{
    struct builder builder = {.memory = msgpack_zone_new(MEMORY_CHUNK)};
    struct inventory *inventory = calloc(1, sizeof *inventory);

    if (!builder.memory || !inventory) {
        msgpack_zone_free(builder.memory);
        free(inventory);
        proto_no_memory(error);
        return NULL;
    }
    int result = each_file(path, read_file, &builder);
    if (result < 0)
        proto_fail(error, PROTO_INVALID, "cannot read the inventory %s: %s", path, strerror(errno));
    inventory->memory = builder.memory;
    inventory->nodes = (void *)builder.nodes.data;
    inventory->kinds = (struct inventory_kind **)builder.kinds.data;
    inventory->kind_count = builder.kinds.length / sizeof(void *);
    if (!builder.failed)
        keep_newest(&builder, inventory);
    inventory->rejections = (struct proto_list){
        builder.rejections.data, builder.rejections.length / sizeof(struct proto_rejection)};
    tdestroy(builder.kind_tree, keep_key);
    proto_buffer_free(&builder.encoded);
    if (builder.failed)
        result = proto_no_memory(error);
    if (result == 0)
        return inventory;
    inventory_free(inventory);
    return NULL;
}

static void add_to_signature(const char *file, void *sum)
{
    struct stat status = {0};

    stat(file, &status);
    *(uint64_t *)sum += hash_file_version(hash_text(HASH_START, file), &status);
}

uint64_t inventory_signature(const char *path)
{
    uint64_t sum = 1;

    return each_file(path, add_to_signature, &sum) == 0 ? sum : 0;
}

static int compare_name(const void *name, const void *node)
{
    return strverscmp(name, ((const struct inventory_node *)node)->name);
}

const struct inventory_node *inventory_find(const struct inventory *inventory, const char *name)
{
    if (inventory->node_count == 0)
        return NULL;
    return bsearch(name, inventory->nodes, inventory->node_count, sizeof *inventory->nodes,
                   compare_name);
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    free(inventory->nodes);
    free(inventory->kinds);
    free(inventory->rejections.items);
    msgpack_zone_free(inventory->memory);
    free(inventory);
}
