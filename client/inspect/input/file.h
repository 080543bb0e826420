/*
 * The contents of files. None is mapped, since a mapped file that shrinks kills its reader. A large
 * one that is taken whole gets blank memory of its size, into which only the parts that are asked
 * for are read.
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

/* A source holds this much of its start, by which its format is told. */
#define INSPECT_START_SIZE ((size_t)256 << 10)

/*
 * A file, or what is unpacked from one, while it is scanned. Only its start is at hand until a
 * scanner takes it whole or streams it. A large file that is taken whole reads as zeros until its
 * parts are fetched. Whoever made the source reports its error in place of the scan's result.
 */
struct inspect_source {
    struct inspect_bytes bytes;
    bool whole;
    uint64_t size;             /* as stated, or 0 if that is not known */
    struct inspect_file *file; /* or NULL, and then `unpack` gives the bytes, in order and once */
    size_t (*unpack)(struct inspect_source *source, char *to, size_t most); /* 0 at the end */
    void *context;
    struct proto_buffer held; /* the caller frees it */
    struct inspect_progress progress;
    uint64_t streamed;
    struct proto_error error;
};

/* Reads the start. */
void inspect_begin_source(struct inspect_source *source);

/* In the calls below the source may be NULL, and `bytes` may be its start or any other bytes. */

static inline bool inspect_is_start(const struct inspect_source *source, struct inspect_bytes bytes)
{
    return source && !source->whole && bytes.data == source->bytes.data;
}

static inline uint64_t inspect_full_size(const struct inspect_source *source,
                                         struct inspect_bytes bytes)
{
    return inspect_is_start(source, bytes) ? source->size : bytes.size;
}

/* Whether a stream of the bytes may be read in any order. */
static inline bool inspect_can_seek(const struct inspect_source *source, struct inspect_bytes bytes)
{
    return !inspect_is_start(source, bytes) || source->file;
}

/* Widens the start to all of the source. It fails if that unpacks to more than `gib` GiB. */
int inspect_take_whole(struct inspect_source *source, struct inspect_bytes *bytes, unsigned gib,
                       struct proto_error *error);

/* Bytes that are read a piece at a time, and not kept. The caller frees `buffer`. */
struct inspect_stream {
    struct inspect_source *source;
    struct inspect_bytes bytes;
    uint64_t position;
    struct proto_buffer buffer;
};

/* The piece lasts until the next call. It is empty at the end, and after the source's error. */
struct inspect_bytes inspect_next_piece(struct inspect_stream *stream, size_t most);

/* These leave alone what is not in the source, which may be NULL. */
void inspect_fetch(struct inspect_source *source, struct inspect_bytes part);
void inspect_release(struct inspect_source *source, struct inspect_bytes part);

/* This is for bytes that are read once. It may copy to the buffer, and is empty on an error. */
struct inspect_bytes inspect_look(struct inspect_source *source, struct inspect_bytes part,
                                  struct proto_buffer *buffer);

/* Puts the path before the cause, which may be the failure itself. Returns -1. */
int inspect_name_failure(struct proto_error *failure, const char *path,
                         const struct proto_error *cause);

/* unpack.c */

/* The most that an image, a compressed bundle or a text may hold. */
#define INSPECT_MAX_IMAGE ((size_t)1 << 30)

#define INSPECT_ZSTD_MAGIC "\x28\xb5\x2f\xfd"

enum inspect_codec {
    INSPECT_PLAIN,
    INSPECT_LZ4, /* one raw block */
    INSPECT_ZSTD,
    INSPECT_ZLIB,
};

struct inspect_packed {
    struct inspect_bytes stored;
    enum inspect_codec codec;
    uint64_t size; /* unpacked, as its header claims */
};

static inline struct inspect_packed inspect_plain(struct inspect_bytes bytes)
{
    return (struct inspect_packed){bytes, INSPECT_PLAIN, bytes.size};
}

/* For one thread. All zeros is a new one. */
struct inspect_unpacker {
    struct proto_buffer buffer;
    struct ZSTD_DCtx_s *zstd;
};

/* Fails if the claimed size is past the limit. */
int inspect_check_size(const struct inspect_packed *packed, struct proto_error *error);

/* Unpacks the first `count` bytes, or all if there are no more. They last until the next call. */
int inspect_unpack(struct inspect_unpacker *unpacker, const struct inspect_packed *packed,
                   size_t count, struct inspect_bytes *bytes, struct proto_error *error);

/* Cuts `stored` to the zstd or zlib stream that starts it. False if that stream never ends. */
bool inspect_find_end(struct inspect_packed *packed);

/* Describes the zstd frame at the start, but for its end. False unless it states its size. */
bool inspect_zstd_frame(struct inspect_bytes bytes, struct inspect_packed *packed);

void inspect_unpacker_free(struct inspect_unpacker *unpacker);

#endif
