/* Keeps up with the inventory's files, and folds their nodes' devices into kinds. It blocks. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/inventory/inventory.h"

struct known_kind {
    struct set_key encoding;
    struct inventory_kind *kind;
};

static struct inventory_kind *add_kind(struct inventory_files *files, struct proto_device *device,
                                       struct set_key encoding)
{
    size_t count = device->measurements.count;
    size_t each = sizeof(struct proto_measurement) + sizeof(struct model_evidence);
    struct inventory_kind *kind = calloc(1, sizeof *kind + count * each + encoding.size);

    if (!kind)
        return NULL;
    struct model_evidence *evidence = (void *)(kind->measurements + count);
    kind->encoding =
        (struct set_key){memcpy(evidence + count, encoding.data, encoding.size), encoding.size};
    if (!set_add(&files->kinds, &(struct known_kind){kind->encoding, kind})) {
        free(kind);
        return NULL;
    }
    if (count > 0)
        device->measurements.items = memcpy(kind->measurements, device->measurements.items,
                                            count * sizeof *kind->measurements);
    PROTO_SET_TEXT(device->id, device->name);
    model_gpu_init(&kind->gpu, device);
    model_learn(&kind->gpu, evidence);
    return kind;
}

static struct inventory_kind *kind_of(struct inventory_files *files, struct proto_device *device)
{
    proto_anonymize_device(device);
    proto_buffer_truncate(&files->encoded, 0);
    proto_encode(&proto_device_message, device, &files->encoded);
    if (files->encoded.state != PROTO_BUFFER_OK)
        return NULL;
    struct set_key encoding = {files->encoded.data, files->encoded.length};
    const struct known_kind *known = set_find(&files->kinds, &encoding);
    return known ? known->kind : add_kind(files, device, encoding);
}

static const char *pci_of(const struct proto_device *device)
{
    return device->vendor == PROTO_AMD ? device->pci : "";
}

/* Returns a node with one holder, or NULL. It overwrites parts of the export's devices. */
static struct inventory_node *new_node(struct inventory_files *files, const char *file,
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
        device->kind = kind_of(files, &devices[i]);
        if (!device->kind) {
            inventory_node_release(files, node);
            return NULL;
        }
        device->kind->users++;
        node->device_count++;
    }
    return node;
}

struct inventory_node *inventory_node_in_doubt(struct inventory_files *files,
                                               const struct inventory_node *node, const char *why)
{
    SCOPED_FREE struct proto_device *devices = calloc(node->device_count + 1, sizeof *devices);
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
    return new_node(files, node->file, &export);
}

void inventory_node_release(struct inventory_files *files, struct inventory_node *node)
{
    if (--node->holders > 0)
        return;
    for (size_t i = 0; i < node->device_count; i++) {
        struct inventory_kind *kind = node->devices[i].kind;

        if (--kind->users == 0) {
            set_remove(&files->kinds, &kind->encoding);
            free(kind);
        }
    }
    /* An inventory may hold a node longer than the files do, so the last release frees the set. */
    if (files->kinds.count == 0)
        set_free(&files->kinds);
    free(node);
}

/*
 * A file that is replaced gets a new inode, which the listing shows. Only stat() shows one that is
 * written in place, and that is most of a look's work: among many files, each has its turn.
 */
#define FEW_FILES 2000
#define LOOKS_PER_ROUND 10
#define ZONE_SIZE (256u << 10) /* holds an ordinary export */
#define MOST_REJECTIONS 1000   /* of one file */

struct file {
    struct set_key name; /* its own copy, which ends in a NUL */
    ino_t inode;
    uint64_t version;
    unsigned listed_by; /* the number of the last look that found it */
    bool unreadable;    /* for a cause that may pass */
    struct inventory_node *last_node;
    struct proto_buffer rejections; /* of struct proto_rejection */
};

/* One pass over the files. */
struct look {
    struct inventory_files *all;
    const char *directory; /* blank where the path is the one file */
    int directory_fd;
    bool thorough, changed, no_memory;
    /* While a file is read. */
    struct file *file;
    msgpack_zone *zone;
    char path[PATH_MAX];
};

/* The order is total, so that a search finds the very node that it is given. */
static bool comes_before(const struct inventory_node *a, const struct inventory_node *b)
{
    int order = strverscmp(a->name, b->name);

    if (order == 0 && a->time != b->time)
        return a->time > b->time;
    order = order ? order : strcmp(a->file, b->file);
    return order ? order < 0 : a->number_in_file > b->number_in_file;
}

/* Where the node is among the others, or belongs: an offset into their buffer. */
static size_t find_node(const struct inventory_files *all, const struct inventory_node *node)
{
    struct inventory_node *const *nodes = (struct inventory_node **)all->nodes.data;
    size_t low = 0, high = ARRAY_COUNT(void *, all->nodes);

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (comes_before(nodes[middle], node))
            low = middle + 1;
        else
            high = middle;
    }
    return low * sizeof(void *);
}

static void take(void *context, const struct proto_export *export, bool rejected)
{
    struct look *look = context;
    struct proto_buffer *nodes = &look->all->nodes;
    struct inventory_node *node = proto_buffer_reserve(nodes, sizeof(void *))
                                      ? new_node(look->all, look->path, export)
                                      : NULL;

    look->no_memory |= !node;
    if (!node)
        return;
    node->rejected = rejected;
    node->previous_in_file = look->file->last_node;
    node->number_in_file = node->previous_in_file ? node->previous_in_file->number_in_file + 1 : 0;
    look->file->last_node = node;
    size_t at = find_node(look->all, node);
    memmove(nodes->data + at + sizeof(void *), nodes->data + at, nodes->length - at);
    memcpy(nodes->data + at, (const void *)&node, sizeof(void *));
    nodes->length += sizeof(void *);
}

static void reject(void *context, const struct proto_error *reason)
{
    struct look *look = context;
    struct file *file = look->file;
    struct proto_rejection rejection = {.lost = true};

    file->unreadable |= reason->code == PROTO_FAILED || reason->code == PROTO_NO_MEMORY;
    size_t count = ARRAY_COUNT(struct proto_rejection, file->rejections);
    PROTO_SET_TEXT(rejection.file, look->path);
    PROTO_SET_TEXT(rejection.reason, count == MOST_REJECTIONS
                                         ? "more of this file's exports are damaged"
                                         : reason->message);
    if (count <= MOST_REJECTIONS)
        look->no_memory |= !array_add(&file->rejections, &rejection, sizeof rejection);
}

static void withdraw(struct inventory_files *all, struct file *file)
{
    for (struct inventory_node *node; (node = file->last_node);) {
        size_t at = find_node(all, node);

        all->nodes.length -= sizeof(void *);
        memmove(all->nodes.data + at, all->nodes.data + at + sizeof(void *),
                all->nodes.length - at);
        file->last_node = node->previous_in_file;
        inventory_node_release(all, node);
    }
    file->unreadable = false;
    proto_buffer_free(&file->rejections);
}

static void read_if_changed(struct look *look, struct file *file)
{
    size_t length = strlen(look->directory);
    struct stat status = {0};

    fstatat(look->directory_fd, file->name.data, &status, 0);
    uint64_t version = hash_file_version(HASH_START, &status);
    bool retrying = version == file->version;
    if (retrying && !file->unreadable)
        return;
    bool had_nodes = file->last_node;
    withdraw(look->all, file);
    file->version = version;
    look->file = file;
    snprintf(look->path, sizeof look->path, "%s%s%s", look->directory,
             length == 0 || look->directory[length - 1] == '/' ? "" : "/",
             (const char *)file->name.data);
    export_file_read(look->path, look->zone, &(struct export_sink){take, reject, look});
    look->changed |= !retrying || !file->unreadable || had_nodes || file->last_node;
}

static struct file *add_file(struct look *look, const char *name)
{
    char *copy = strdup(name);
    struct file *file =
        copy ? set_add(&look->all->files, &(struct file){.name = {copy, strlen(copy)}}) : NULL;

    look->no_memory |= !file;
    if (!file)
        free(copy);
    return file;
}

static void visit(struct look *look, const char *name, ino_t inode)
{
    struct file *file = set_find(&look->all->files, &(struct set_key){name, strlen(name)});
    bool is_due = !file || file->inode != inode || look->thorough ||
                  (hash_text(HASH_START, name) + look->all->looks) % LOOKS_PER_ROUND == 0;

    if (!file && !(file = add_file(look, name)))
        return;
    file->listed_by = look->all->looks;
    file->inode = inode;
    if (is_due)
        read_if_changed(look, file);
}

static int visit_all(struct look *look, const char *path)
{
    DIR *directory = opendir(path);

    if (!directory && errno != ENOTDIR)
        return -1;
    if (!directory) {
        visit(look, path, 0);
        return 0;
    }
    look->directory = path;
    look->directory_fd = dirfd(directory);
    /* Only errno tells a listing that failed from one that has ended. */
    errno = 0;
    for (const struct dirent *entry; !look->no_memory && (entry = readdir(directory)); errno = 0) {
        if (entry->d_name[0] != '.')
            visit(look, entry->d_name, entry->d_ino);
    }
    int cause = errno;
    closedir(directory);
    errno = cause;
    return cause ? -1 : 0;
}

/* Drops the files that the last look did not find, and returns whether there were any. */
static bool drop_unlisted(struct inventory_files *all)
{
    size_t count = all->files.count;

    for (size_t i = count; i-- > 0;) {
        struct file *file = set_at(&all->files, i);
        struct set_key name = file->name;

        if (file->listed_by == all->looks)
            continue;
        withdraw(all, file);
        set_remove(&all->files, &name);
        free((void *)name.data);
    }
    return all->files.count < count;
}

int inventory_files_look(struct inventory_files *files, const char *path, bool thorough,
                         struct proto_error *error)
{
    struct look look = {.all = files,
                        .directory = "",
                        .directory_fd = AT_FDCWD,
                        .thorough = thorough || files->files.count <= FEW_FILES,
                        .zone = msgpack_zone_new(ZONE_SIZE)};

    files->files.item_size = sizeof(struct file);
    files->kinds.item_size = sizeof(struct known_kind);
    files->looks++;
    int result = look.zone ? visit_all(&look, path) : 0;
    if (result < 0)
        proto_fail(error, PROTO_INVALID, "cannot read the inventory %s: %s", path, strerror(errno));
    else if (look.no_memory || !look.zone)
        result = proto_no_memory(error);
    msgpack_zone_free(look.zone);
    if (result < 0) {
        inventory_files_clear(files);
        return -1;
    }
    return drop_unlisted(files) || look.changed;
}

void inventory_files_list_rejections(const struct inventory_files *files,
                                     struct proto_buffer *rejections)
{
    ARRAY_EACH (struct file, file, files->files.items) {
        if (file->rejections.length > 0)
            proto_buffer_append(rejections, file->rejections.data, file->rejections.length);
    }
}

void inventory_files_clear(struct inventory_files *files)
{
    files->looks++; /* as for a look that finds nothing */
    drop_unlisted(files);
    set_free(&files->files);
    proto_buffer_free(&files->nodes);
    proto_buffer_free(&files->encoded);
}
