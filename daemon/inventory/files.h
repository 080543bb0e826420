/* What the inventory's files hold, kept so that only those that change are read again. It blocks.
 */
#ifndef INVENTORY_FILES_H
#define INVENTORY_FILES_H

#include "daemon/inventory/node.h"

/* All zeros is an empty one. */
struct inventory_files {
    struct inventory_kinds kinds;
    struct proto_buffer nodes; /* pointers to every export, by name and then the newest first */
    struct proto_buffer files;
    unsigned looks;
};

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

#endif
