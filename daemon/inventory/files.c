#include "daemon/inventory/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/inventory/export_file.h"
#include "proto/base/hash.h"

/*
 * A file that is replaced gets a new inode, which the listing shows. Only stat() shows one that is
 * written in place, and that is most of a look's work: among many files, each has its turn.
 */
#define FEW_FILES 2000
#define LOOKS_PER_ROUND 10
#define ZONE_SIZE (256u << 10) /* holds an ordinary export */
#define MOST_REJECTIONS 1000   /* of one file */

struct file {
    uint64_t key; /* the hash of its name, by which they are sorted */
    char *name;
    ino_t inode;
    uint64_t version;
    uint32_t rejection_count;
    bool listed;     /* by the look at hand */
    bool unreadable; /* for a cause that may pass */
    struct inventory_node *last_node;
    struct proto_rejection *rejections;
};

struct look {
    struct inventory_files *all;
    const char *directory; /* blank where the path is the one file */
    int directory_fd;
    size_t known; /* the files that are sorted; new ones follow */
    bool thorough, changed, no_memory;
    /* While a file is read. */
    struct file *file;
    msgpack_zone *zone;
    char path[PATH_MAX];
};

static struct proto_list files_of(const struct inventory_files *all)
{
    return ARRAY_LIST(struct file, all->files);
}

/* No two nodes are equal. */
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
                                      ? inventory_node_new(&look->all->kinds, look->path, export)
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

    file->unreadable |= reason->code == PROTO_FAILED || reason->code == PROTO_NO_MEMORY;
    if (file->rejection_count > MOST_REJECTIONS)
        return;
    struct proto_rejection *rejections =
        realloc(file->rejections, (file->rejection_count + 1) * sizeof *rejections);
    look->no_memory |= !rejections;
    if (!rejections)
        return;
    struct proto_rejection *added = &rejections[file->rejection_count++];
    file->rejections = rejections;
    added->lost = true;
    PROTO_SET_TEXT(added->file, look->path);
    PROTO_SET_TEXT(added->reason, file->rejection_count > MOST_REJECTIONS
                                      ? "more of this file's exports are damaged"
                                      : reason->message);
}

static void withdraw(struct inventory_files *all, struct file *file)
{
    for (struct inventory_node *node; (node = file->last_node);) {
        size_t at = find_node(all, node);

        all->nodes.length -= sizeof(void *);
        memmove(all->nodes.data + at, all->nodes.data + at + sizeof(void *),
                all->nodes.length - at);
        file->last_node = node->previous_in_file;
        inventory_node_release(&all->kinds, node);
    }
    file->unreadable = false;
    free(file->rejections);
    file->rejections = NULL;
    file->rejection_count = 0;
}

static void read_if_changed(struct look *look, struct file *file)
{
    size_t length = strlen(look->directory);
    struct stat status = {0};

    fstatat(look->directory_fd, file->name, &status, 0);
    uint64_t version = hash_file_version(HASH_START, &status);
    bool retrying = version == file->version;
    if (retrying && !file->unreadable)
        return;
    bool had_nodes = file->last_node;
    withdraw(look->all, file);
    file->version = version;
    look->file = file;
    snprintf(look->path, sizeof look->path, "%s%s%s", look->directory,
             length == 0 || look->directory[length - 1] == '/' ? "" : "/", file->name);
    export_file_read(look->path, look->zone, &(struct export_sink){take, reject, look});
    look->changed |= !retrying || !file->unreadable || had_nodes || file->last_node;
}

static int compare_files(const void *left, const void *right)
{
    const struct file *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->inode == b->inode ? 0 : strcmp(a->name, b->name);
}

static struct file *add_file(struct look *look, struct file file)
{
    struct proto_buffer *files = &look->all->files;

    file.name = strdup(file.name);
    if (file.name && proto_buffer_append(files, (const char *)&file, sizeof file) == 0)
        return (struct file *)(files->data + files->length) - 1;
    free(file.name);
    look->no_memory = true;
    return NULL;
}

static void visit(struct look *look, const char *name, ino_t inode)
{
    struct file wanted = {.key = hash_text(HASH_START, name), .name = (char *)name, .inode = inode};
    struct file *file = look->known ? bsearch(&wanted, look->all->files.data, look->known,
                                              sizeof wanted, compare_files)
                                    : NULL;
    bool is_due = !file || file->inode != inode || look->thorough || look->known <= FEW_FILES ||
                  (file->key + look->all->looks) % LOOKS_PER_ROUND == 0;

    if (!file && !(file = add_file(look, wanted)))
        return;
    file->listed = true;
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

/* Drops the files that were not listed, and sorts in the new ones. True if any were dropped. */
static bool settle_files(struct inventory_files *all, size_t known)
{
    struct file *files = files_of(all).items;
    size_t count = files_of(all).count, kept = 0;

    if (count > known)
        qsort(files, count, sizeof *files, compare_files);
    for (size_t i = 0; i < count; i++) {
        /* A directory that changes while it is listed may give a name twice. */
        if (files[i].listed && (kept == 0 || compare_files(&files[kept - 1], &files[i]) != 0)) {
            files[i].listed = false;
            files[kept++] = files[i];
            continue;
        }
        withdraw(all, &files[i]);
        free(files[i].name);
    }
    all->files.length = kept * sizeof *files;
    return kept < count;
}

int inventory_files_look(struct inventory_files *files, const char *path, bool thorough,
                         struct proto_error *error)
{
    struct look look = {.all = files,
                        .directory = "",
                        .directory_fd = AT_FDCWD,
                        .known = files_of(files).count,
                        .thorough = thorough,
                        .zone = msgpack_zone_new(ZONE_SIZE)};
    int result = look.zone ? visit_all(&look, path) : 0;

    files->looks++;
    if (result < 0)
        proto_fail(error, PROTO_INVALID, "cannot read the inventory %s: %s", path, strerror(errno));
    else if (look.no_memory || !look.zone)
        result = proto_no_memory(error);
    msgpack_zone_free(look.zone);
    if (result < 0) {
        inventory_files_clear(files);
        return -1;
    }
    return settle_files(files, look.known) || look.changed;
}

void inventory_files_list_rejections(const struct inventory_files *files,
                                     struct proto_buffer *rejections)
{
    const struct file *file = files_of(files).items;

    for (size_t i = 0; i < files_of(files).count; i++) {
        if (file[i].rejections)
            proto_buffer_append(rejections, (const char *)file[i].rejections,
                                file[i].rejection_count * sizeof *file[i].rejections);
    }
}

void inventory_files_clear(struct inventory_files *files)
{
    struct file *file = files_of(files).items;

    for (size_t i = 0; i < files_of(files).count; i++) {
        withdraw(files, &file[i]);
        free(file[i].name);
    }
    proto_buffer_free(&files->files);
    proto_buffer_free(&files->nodes);
    proto_buffer_free(&files->kinds.encoded);
}
