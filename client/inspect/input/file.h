/*
 * The contents of files. None is mapped, since a mapped file that shrinks kills its reader. A large
 * one gets blank memory of its size, into which only the parts that are asked for are read.
 */
#ifndef INSPECT_INPUT_FILE_H
#define INSPECT_INPUT_FILE_H

#include "client/inspect/input/bytes.h"
#include "proto/base/buffer.h"
#include "proto/base/error.h"

/* All zeros is an empty one. */
struct inspect_file {
    void *memory; /* what its images point into, or NULL */
    size_t size;
    struct inspect_disk *disk; /* where its parts come from; NULL if it was read whole */
    bool failed;
};

/* These take "-" for standard input. Unload the file after a failure too. */
int inspect_load_file(const char *path, struct inspect_file *file, struct proto_error *error);
int inspect_open_file(const char *path, struct inspect_file *file, struct proto_error *error);
void inspect_unload_file(struct inspect_file *file);

/* Gives up its descriptor and the parts that were read. inspect_read_part() still works. */
void inspect_close_file(struct inspect_file *file);

static inline struct inspect_bytes inspect_file_bytes(const struct inspect_file *file)
{
    return (struct inspect_bytes){file->memory, file->size};
}

/*
 * If `part` lies in a large file, reads it into the buffer, and points it there. Any thread may
 * call this. It fails if the file has changed since it was opened.
 */
int inspect_read_part(const struct inspect_file *file, struct inspect_bytes *part,
                      struct proto_buffer *buffer, struct proto_error *error);

struct inspect_progress {
    void (*show)(void *context, size_t done, size_t total); /* or NULL */
    void *context;
};

/*
 * Bytes that are being scanned, and that read as zeros until they are fetched. So do those that
 * could not be fetched: whoever made the source reports its error in place of the scan's result.
 */
struct inspect_source {
    struct inspect_bytes bytes;
    const struct inspect_file *file; /* or NULL, and then `fill` brings all up to `end` */
    void (*fill)(struct inspect_source *source, size_t end);
    void *context;
    struct inspect_progress progress; /* for a reader that streams it */
    struct proto_error error;
};

/* Tells how far the source, which may be NULL, has been read. */
static inline void inspect_show_progress(const struct inspect_source *source, size_t left)
{
    if (source && source->progress.show)
        source->progress.show(source->progress.context, source->bytes.size - left,
                              source->bytes.size);
}

/* These leave alone what is not in the source, which may be NULL. */
void inspect_fetch(struct inspect_source *source, struct inspect_bytes part);
void inspect_release(struct inspect_source *source, struct inspect_bytes part);

/* For bytes that are read only once. It may give a copy in the buffer, and nothing after an error.
 */
struct inspect_bytes inspect_look(struct inspect_source *source, struct inspect_bytes part,
                                  struct proto_buffer *buffer);

/* Memory that takes up room only where it is written, or NULL. Free it with munmap(). */
void *inspect_blank_memory(size_t size);

/* Puts the path before the cause, which may be the failure itself. Returns -1. */
int inspect_name_failure(struct proto_error *failure, const char *path,
                         const struct proto_error *cause);

#endif
