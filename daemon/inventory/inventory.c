#include "daemon/inventory/inventory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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
        array_add(&builder->kinds, (const void *)&kind, sizeof(void *));
    }
    return (uint32_t)kind->number;
}

static void add_node(struct builder *builder, struct inventory_node *node)
{
    struct inventory *inventory = builder->inventory;
    uint32_t *numbers = inventory->kind_numbers + inventory->device_count;

    /* The export that is not used may tell of a shortfall, or of other GPUs. */
    if (builder->last_unusable && !strcmp(builder->last_unusable, node->name))
        node = inventory_node_in_doubt(builder->files, node,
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

/* The exports come sorted by name and then the newest first, so the first usable one wins. */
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
    array_add(&builder->rejections, &rejection, sizeof rejection);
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
            inventory_node_release(files, inventory->entries[i].node);
        free(inventory->entries);
        free(inventory->kind_numbers);
        free(inventory->kinds.items);
        free(inventory->rejections.items);
        free(inventory);
        inventory = older;
    }
}

/* The files are often on a shared file system, where inotify sees nothing of other hosts. */
static void look(uv_work_t *work)
{
    struct inventory_watch *watch = work->data;

    inventory_free(watch->spent, &watch->files);
    watch->spent = watch->fresh = NULL;
    int changed =
        inventory_files_look(&watch->files, watch->path, watch->thorough, &watch->fresh_failure);
    int64_t now = time(NULL);

    watch->changed = changed || !watch->inventory || watch->inventory->outdated_at <= now;
    if (watch->changed && changed >= 0 && !(watch->fresh = inventory_build(&watch->files, now)))
        proto_no_memory(&watch->fresh_failure);
}

static void log_outcome(const struct inventory_watch *watch)
{
    const struct inventory *fresh = watch->fresh;

    if (!fresh) {
        if (watch->inventory || !watch->loaded)
            log_event(watch->log, LOG_NOTICE, "%s", watch->fresh_failure.message);
        return;
    }
    log_event(watch->log, LOG_INFO,
              "inventory: %zu nodes, %zu devices of %zu kinds, %zu exports rejected",
              fresh->node_count, fresh->device_count, fresh->kinds.count, fresh->rejections.count);
}

static void push(struct inventory **list, struct inventory *inventory)
{
    if (inventory) {
        inventory->older = *list;
        *list = inventory;
    }
}

static void on_looked(uv_work_t *work, int status)
{
    struct inventory_watch *watch = work->data;

    (void)status;
    watch->looking = false;
    if (!watch->changed)
        return;
    log_outcome(watch);
    push(&watch->replaced, watch->inventory);
    watch->inventory = watch->fresh;
    watch->failure = watch->fresh_failure;
    watch->loaded = true;
    watch->on_loaded(watch);
}

static void gather_spent(struct inventory_watch *watch)
{
    struct inventory *next = watch->replaced;

    watch->replaced = NULL;
    for (struct inventory *each; (each = next);) {
        next = each->older;
        push(each->readers > 0 ? &watch->replaced : &watch->spent, each);
    }
}

void inventory_watch_tick(struct inventory_watch *watch)
{
    if (!watch->path || watch->looking)
        return;
    gather_spent(watch);
    watch->thorough = watch->wants_thorough;
    watch->wants_thorough = false;
    watch->looking = true;
    watch->work.data = watch;
    uv_queue_work(watch->loop, &watch->work, look, on_looked);
}

void inventory_watch_rescan(struct inventory_watch *watch)
{
    watch->wants_thorough = true;
    inventory_watch_tick(watch);
}

void inventory_watch_free(struct inventory_watch *watch)
{
    inventory_free(watch->inventory, &watch->files);
    inventory_free(watch->replaced, &watch->files);
    inventory_files_clear(&watch->files);
}
