#include "daemon/inventory/watch.h"

#include <time.h>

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
