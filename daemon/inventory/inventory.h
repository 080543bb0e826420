/*
 * Other nodes' exports. A loading thread keeps up with the files, and builds a struct inventory
 * after each change. The loop's thread reads only those members of it and of its nodes that never
 * change.
 */
#ifndef INVENTORY_INVENTORY_H
#define INVENTORY_INVENTORY_H

#include <uv.h>

#include "daemon/log.h"
#include "daemon/model/evidence.h"
#include "proto/base/set.h"
#include "proto/place.h"

/* Devices that give the same answers are one kind, which all nodes share. */
struct inventory_kind {
    struct model_gpu gpu; /* without what tells one card from another */

    size_t users;            /* devices */
    size_t number;           /* in the inventory that was built last, if it is in that */
    struct set_key encoding; /* of its device, by which it is found */
    /* The model's evidence and the bytes of `encoding` follow these. */
    struct proto_measurement measurements[];
};

struct inventory_device {
    const char *id;
    const char *pci; /* blank but on AMD */
    int64_t index;
    struct inventory_kind *kind;
};

/* One node's export. */
struct inventory_node {
    const char *name, *file;
    int64_t time, expires;
    bool rejected; /* it could not be read, and stands only for its name and time */

    size_t holders;
    size_t number_in_file;
    struct inventory_node *previous_in_file;

    size_t device_count;
    struct inventory_device devices[];
};

/* What the files hold, kept so that only those that change are read again. All zeros is empty. */
struct inventory_files {
    struct set files, kinds;
    struct proto_buffer nodes; /* pointers to every export, by name and then the newest first */
    struct proto_buffer encoded;
    unsigned looks;
};

struct inventory_entry {
    struct inventory_node *node;
    const uint32_t *kinds; /* for each of its devices, the place in the inventory's `kinds` */
};

/* The exports that are in force at one time. */
struct inventory {
    struct inventory_entry *entries; /* by name; of two exports of one node, the newer */
    size_t node_count, device_count;
    struct proto_list kinds;      /* of pointers to struct inventory_kind */
    struct proto_list rejections; /* of struct proto_rejection, by file */
    int64_t outdated_at;          /* when an export from the future is one no longer */

    size_t readers;          /* requests that go on with it in a later slice */
    struct inventory *older; /* for its owner's list */
    uint32_t *kind_numbers;
};

static inline const struct model_gpu *inventory_kind_at(const struct inventory *inventory,
                                                        size_t number)
{
    return &((struct inventory_kind *const *)inventory->kinds.items)[number]->gpu;
}

const struct inventory_node *inventory_find(const struct inventory *inventory, const char *name);

struct inventory_watch {
    /* Set by the owner. */
    uv_loop_t *loop;
    struct log *log;
    const char *path; /* NULL for no inventory */
    void (*on_loaded)(struct inventory_watch *watch);

    bool loaded;                 /* at least once */
    struct inventory *inventory; /* NULL if `failure` says why not */
    struct proto_error failure;
    struct inventory *replaced; /* each is kept while it has `readers` */
    bool wants_thorough;

    bool looking;
    /* The loading thread's, while `looking`. */
    uv_work_t work;
    struct inventory_files files;
    struct inventory *spent;
    bool thorough, changed;
    struct inventory *fresh;
    struct proto_error fresh_failure;
};

/* Call at the start, and then about once a second. */
void inventory_watch_tick(struct inventory_watch *watch);

/* Looks at every file, as soon as it can. */
void inventory_watch_rescan(struct inventory_watch *watch);

/* Call once the loop has ended. */
void inventory_watch_free(struct inventory_watch *watch);

/* The rest is for the loading thread. */

/*
 * Takes in what has changed at the path: a file, or a directory whose hidden files are passed over.
 * Of many files, one that was written in place may take a few looks to be noticed, unless the look
 * is `thorough`. Returns whether anything has changed. Fails, with all forgotten, only if the path
 * cannot be read at all or for lack of memory.
 */
int inventory_files_look(struct inventory_files *files, const char *path, bool thorough,
                         struct proto_error *error);

/* Appends a struct proto_rejection for each export that could not be read. */
void inventory_files_list_rejections(const struct inventory_files *files,
                                     struct proto_buffer *rejections);

/* Releases its own hold on the nodes. It stays usable. */
void inventory_files_clear(struct inventory_files *files);

/* A copy with one holder, on whose devices nothing fits for that reason. NULL without memory. */
struct inventory_node *inventory_node_in_doubt(struct inventory_files *files,
                                               const struct inventory_node *node, const char *why);

/* Takes one holder away. The last frees it, and the kinds that only it had. */
void inventory_node_release(struct inventory_files *files, struct inventory_node *node);

/* Returns NULL if memory runs out. */
struct inventory *inventory_build(struct inventory_files *files, int64_t now);

/* Frees it and all `older` ones. Accepts NULL. */
void inventory_free(struct inventory *inventory, struct inventory_files *files);

/* export_file.c */

#define EXPORT_FILE_LIMIT (256u << 20)

struct export_sink {
    /* The export lasts for the call. Of one that was rejected, only `node` and `time` are set. */
    void (*take)(void *context, const struct proto_export *export, bool rejected);
    /* With PROTO_FAILED or PROTO_NO_MEMORY the fault is not in the text, and may pass. */
    void (*reject)(void *context, const struct proto_error *reason);
    void *context;
};

/*
 * The file holds one export, an array of them, or several in a row. Each goes to `take` or
 * `reject`, and one that is damaged costs no other. If a rejected one still shows its node, it goes
 * to both. The zone is cleared after each.
 */
void export_file_read(const char *path, msgpack_zone *zone, const struct export_sink *sink);

#endif
