#include "daemon/inventory/inventory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* As much as Munge and Kerberos let two clocks differ by default. */
#define CLOCK_SKEW_SECONDS 300

struct builder {
    struct inventory *inventory;
    struct inventory_files *files;
    struct proto_buffer kinds, rejections;
    const char *last_unusable; /* the node of the last export that was damaged, or dated ahead */
    bool no_memory;
};

static uint32_t number_of(struct builder *builder, struct inventory_kind *kind)
{
    struct inventory_kind *const *kinds = (struct inventory_kind **)builder->kinds.data;
    size_t count = ARRAY_COUNT(void *, builder->kinds);

    if (kind->number >= count || kinds[kind->number] != kind) {
        kind->number = count;
        proto_buffer_append(&builder->kinds, (const char *)&kind, sizeof(void *));
    }
    return (uint32_t)kind->number;
}

static void add_node(struct builder *builder, struct inventory_node *node)
{
    struct inventory *inventory = builder->inventory;
    uint32_t *numbers = inventory->kind_numbers + inventory->device_count;

    /* The export that is not used may tell of a shortfall, or of other GPUs. */
    if (builder->last_unusable && !strcmp(builder->last_unusable, node->name))
        node = inventory_node_in_doubt(&builder->files->kinds, node,
                                       "an export of this node that may be newer was rejected");
    else
        node->holders++;
    builder->no_memory |= !node;
    if (!node)
        return;
    for (size_t i = 0; i < node->device_count; i++)
        numbers[i] = number_of(builder, node->devices[i].kind);
    inventory->entries[inventory->node_count++] = (struct inventory_entry){node, numbers};
    inventory->device_count += node->device_count;
}

/* Nodes come by name, and then the newest first. */
static void add_or_reject(struct builder *builder, struct inventory_node *node, int64_t now)
{
    struct inventory *inventory = builder->inventory;
    const struct inventory_node *last =
        inventory->node_count ? inventory->entries[inventory->node_count - 1].node : NULL;
    bool is_ahead = node->time - CLOCK_SKEW_SECONDS > now;

    if (is_ahead || node->rejected)
        builder->last_unusable = node->name;
    if (node->rejected)
        return;
    if (!is_ahead && (!last || strcmp(last->name, node->name) != 0)) {
        add_node(builder, node);
        return;
    }
    struct proto_rejection rejection = {.lost = is_ahead};
    char reason[PROTO_REASON_SIZE];

    if (is_ahead) {
        inventory->outdated_at = least_of(inventory->outdated_at, node->time - CLOCK_SKEW_SECONDS);
        snprintf(reason, sizeof reason,
                 "the export of %.128s is dated %" PRId64 " s ahead: a clock is wrong", node->name,
                 node->time - now);
    } else {
        snprintf(reason, sizeof reason, "another export of %s is used instead: %s", last->name,
                 last->file);
    }
    PROTO_SET_TEXT(rejection.file, node->file);
    PROTO_SET_TEXT(rejection.reason, reason);
    proto_buffer_append(&builder->rejections, (const char *)&rejection, sizeof rejection);
}

static int by_file(const void *left, const void *right)
{
    const struct proto_rejection *a = left, *b = right;
    int order = strverscmp(a->file, b->file);

    return order ? order : strverscmp(a->reason, b->reason);
}

static bool fill(struct inventory *inventory, struct inventory_files *files, int64_t now)
{
    struct inventory_node *const *nodes = (struct inventory_node **)files->nodes.data;
    size_t count = ARRAY_COUNT(void *, files->nodes), device_count = 0;
    struct builder builder = {.inventory = inventory, .files = files};

    for (size_t i = 0; i < count; i++)
        device_count += nodes[i]->device_count;
    inventory->entries = malloc((count + 1) * sizeof *inventory->entries);
    inventory->kind_numbers = malloc((device_count + 1) * sizeof *inventory->kind_numbers);
    if (!inventory->entries || !inventory->kind_numbers)
        return false;
    inventory_files_list_rejections(files, &builder.rejections);
    for (size_t i = 0; i < count; i++)
        add_or_reject(&builder, nodes[i], now);
    inventory->kinds = ARRAY_LIST(void *, builder.kinds);
    inventory->rejections = ARRAY_LIST(struct proto_rejection, builder.rejections);
    if (inventory->rejections.count > 0)
        qsort(builder.rejections.data, inventory->rejections.count, sizeof(struct proto_rejection),
              by_file);
    return !builder.no_memory && builder.kinds.state == PROTO_BUFFER_OK &&
           builder.rejections.state == PROTO_BUFFER_OK;
}

struct inventory *inventory_build(struct inventory_files *files, int64_t now)
{
    struct inventory *inventory = calloc(1, sizeof *inventory);

    if (!inventory)
        return NULL;
    inventory->outdated_at = INT64_MAX;
    if (fill(inventory, files, now))
        return inventory;
    inventory_free(inventory, files);
    return NULL;
}

static int compare_name(const void *name, const void *entry)
{
    return strverscmp(name, ((const struct inventory_entry *)entry)->node->name);
}

const struct inventory_node *inventory_find(const struct inventory *inventory, const char *name)
{
    const struct inventory_entry *entry = bsearch(name, inventory->entries, inventory->node_count,
                                                  sizeof *inventory->entries, compare_name);

    return entry ? entry->node : NULL;
}

void inventory_free(struct inventory *inventory, struct inventory_files *files)
{
    while (inventory) {
        struct inventory *older = inventory->older;

        for (size_t i = 0; i < inventory->node_count; i++)
            inventory_node_release(&files->kinds, inventory->entries[i].node);
        free(inventory->entries);
        free(inventory->kind_numbers);
        free(inventory->kinds.items);
        free(inventory->rejections.items);
        free(inventory);
        inventory = older;
    }
}
