/* What one thread reads with: its memory, its error, and the kernels of the image in hand. */
#ifndef INSPECT_READER_H
#define INSPECT_READER_H

#include "client/inspect/kernel.h"

struct inspect_reader {
    struct inspect_names names; /* its zone holds all that lasts as long as the collection */
    struct inspect_unpacker unpacker;
    struct inspect_source *source; /* that is being scanned, or NULL */
    struct proto_buffer part;      /* of a large file */
    struct proto_buffer kernels;   /* of the image in hand */
    bool finds_waits;              /* in the image in hand */
    /* Unless this is NULL, waits are sought only in kernels whose INSPECT_BY_WORDS is in it. */
    const struct set *launched;
    struct proto_error error;
};

/*
 * The first failure in a file or an image stays in the reader's error, and what has failed gives an
 * empty result. So a reader need only stop where it cannot go on, which it does by returning -1.
 * Nothing is kept of what was read with the error set. The caller adds the file's name.
 */
#define INSPECT_FAIL(reader, ...) PROTO_FAIL_FIRST(&(reader)->error, PROTO_INVALID, __VA_ARGS__)

static inline bool inspect_failed(const struct inspect_reader *reader)
{
    return reader->error.code != PROTO_OK;
}

/* Keeps only the kernels that match the borrowed glob. Free it after a failure too. */
bool inspect_reader_init(struct inspect_reader *reader, const char *pattern);
void inspect_reader_free(struct inspect_reader *reader);

/* Memory that lasts as long as the reader, or NULL with the reader's error set. */
void *inspect_allocate(struct inspect_reader *reader, size_t size);
/* As array_add(), but it returns 0, or -1 with the reader's error set. */
int inspect_append(struct inspect_reader *reader, struct proto_buffer *array, const void *item,
                   size_t size);

/* Fetches the zstd or zlib stream that starts `stored`, and cuts that to it. False if endless. */
bool inspect_fetch_stream(struct inspect_reader *reader, struct inspect_packed *packed);

/* Whether the code of a kernel of that name is to be searched, if any is. */
bool inspect_wants_waits(const struct inspect_reader *reader, const struct inspect_name *name);

/* Kernels are added to the reader, and then all given to their image. */
int inspect_add_kernel(struct inspect_reader *reader, struct inspect_bytes symbol,
                       struct inspect_kernel kernel);
int inspect_finish_image(struct inspect_reader *reader, struct inspect_image *image);

#endif
