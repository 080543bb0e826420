/*
 * The GPU code in a set of files. Opening only finds the images. They are decoded when a search
 * needs them, on several threads.
 */
#ifndef INSPECT_COLLECTION_H
#define INSPECT_COLLECTION_H

#include "client/inspect/kernel.h"

struct inspect_collection;

/* Keeps only the kernels that match the borrowed glob; all for NULL. NULL without memory. */
struct inspect_collection *inspect_collection_new(const char *pattern);

/* Accepts NULL. Every image, kernel and name goes with the collection. */
void inspect_collection_free(struct inspect_collection *collection);

/*
 * Adds a file, a directory with all below it, or standard input for "-". These two come before
 * any search. A file that cannot be read adds a failure and no kernel.
 */
void inspect_add_path(struct inspect_collection *collection, const char *path);

/* The same for bytes, which are borrowed for the life of the collection. */
void inspect_add_bytes(struct inspect_collection *collection, const char *name,
                       struct inspect_bytes bytes);

struct inspect_search {
    const struct proto_device *device; /* only the images that it would load, or NULL */
    const char *arch;                  /* only this target, or NULL */
    bool ptx;                          /* kernels that exist only as PTX, too */
    bool waits;                        /* read the kernels' code for their waits */
    void (*progress)(void *context, size_t done, size_t total); /* or NULL */
    void *context;
};

/* In the order of the files. The caller frees `kernels`. */
struct inspect_found {
    const struct inspect_kernel **kernels;
    size_t count;
    size_t unread; /* images of intermediate code that were passed over */
    const struct inspect_image *first_unread; /* or NULL */
    /* Groups that offer the search only intermediate code, and those that offer it nothing. */
    size_t unfinished, unsuited;
    const struct inspect_image *first_unsuited; /* or NULL */
};

/* Fails only without memory. A corrupt image adds a failure, and its file gives no kernel. */
int inspect_find(struct inspect_collection *collection, const struct inspect_search *search,
                 struct inspect_found *found, struct proto_error *error);

/* Each names its file and the cause. NULL after the last. */
const struct proto_error *inspect_failure(const struct inspect_collection *collection,
                                          size_t index);

/* Adds a note for each reason for which something was passed over. */
void inspect_note_omissions(const struct inspect_collection *collection, struct proto_notes *notes);

const struct inspect_image *inspect_images(const struct inspect_collection *collection,
                                           size_t *count);

/* The images of the same module, which are together. Returns how many they are. */
size_t inspect_find_group(const struct inspect_collection *collection,
                          const struct inspect_image *image, const struct inspect_image **first);

/* Fails with the message for a pattern that matched nothing, which names a near miss. */
int inspect_fail_no_match(const struct inspect_collection *collection, const char *pattern,
                          struct proto_error *error);

/* Writes the targets, such as "sm_80, sm_90 (PTX)": of the kernels, or for NULL of all images. */
void inspect_list_targets(const struct inspect_collection *collection,
                          const struct inspect_found *found, char *text, size_t size);

#endif
