/* A growing buffer of bytes, which is also the one growing array. All zeros is an empty one. */
#ifndef PROTO_BASE_BUFFER_H
#define PROTO_BASE_BUFFER_H

#include <msgpack.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct proto_buffer {
    char *data;
    size_t length;
    size_t capacity;
    size_t limit; /* the largest capacity; 0 for no limit */
    /* Set when an append did not fit, so that a writer checks once, at the end. */
    enum proto_buffer_state {
        PROTO_BUFFER_OK,
        PROTO_BUFFER_AT_LIMIT,
        PROTO_BUFFER_NO_MEMORY,
    } state;
};

/* Makes room for `extra` more bytes. On failure it sets `state` and keeps the contents. */
bool proto_buffer_reserve(struct proto_buffer *buffer, size_t extra);

/* Appends all that is left of a file. False with `state` set, or else with errno. */
bool proto_buffer_read(struct proto_buffer *buffer, int fd);

/* Drops the first `count` bytes. */
void proto_buffer_consume(struct proto_buffer *buffer, size_t count);

/* Drops what follows the first `length` bytes, and any failure with it. */
void proto_buffer_truncate(struct proto_buffer *buffer, size_t length);

/* Gives back the capacity that a buffer with contents does not use, if it can. */
void proto_buffer_shrink(struct proto_buffer *buffer);

void proto_buffer_swap(struct proto_buffer *one, struct proto_buffer *other);

/* Releases the memory. The buffer stays usable, with its limit. */
void proto_buffer_free(struct proto_buffer *buffer);

/* Room for `count` bytes at the end, or NULL. The caller then adds what it wrote to `length`. */
static inline char *proto_buffer_room(struct proto_buffer *buffer, size_t count)
{
    if (count >= buffer->capacity - buffer->length && !proto_buffer_reserve(buffer, count))
        return NULL;
    return buffer->data + buffer->length;
}

/* Appends bytes. The signature is that of msgpack-c's write callback. */
static inline int proto_buffer_append(void *context, const char *bytes, size_t count)
{
    struct proto_buffer *buffer = context;
    char *end = proto_buffer_room(buffer, count);

    if (!end)
        return -1;
    memcpy(end, bytes, count);
    buffer->length += count;
    return 0;
}

/* A buffer as an array of that type. */
#define ARRAY_ITEMS(type, buffer) ((type *)(buffer).data)
#define ARRAY_COUNT(type, buffer) ((buffer).length / sizeof(type))
#define ARRAY_LIST(type, buffer) ((struct proto_list){(buffer).data, ARRAY_COUNT(type, buffer)})
#define ARRAY_EACH(type, item, buffer)                                                             \
    for (__typeof__(type) *item = (__typeof__(type) *)(buffer).data;                               \
         item != (void *)((buffer).data ? (buffer).data + (buffer).length : NULL); item++)

/* Appends a copy of an item, and returns the copy. NULL if there is no room. */
static inline void *array_add(struct proto_buffer *array, const void *item, size_t size)
{
    return proto_buffer_append(array, item, size) < 0 ? NULL : array->data + array->length - size;
}

/*
 * A local variable that is released when its block ends, by a function that takes its address. A
 * longjmp() releases nothing. clang's analyser does not follow `cleanup`, and would report a leak.
 */
#ifdef __clang_analyzer__
#define SCOPED(release) __attribute__((cleanup(release), suppress))
#else
#define SCOPED(release) __attribute__((cleanup(release)))
#endif
#define SCOPED_BUFFER SCOPED(proto_buffer_free) struct proto_buffer
#define SCOPED_FREE SCOPED(proto_free_pointee)
#define SCOPED_FD SCOPED(proto_close_descriptor) int
#define SCOPED_FILE SCOPED(proto_close_file) FILE

static inline void proto_free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

static inline void proto_close_descriptor(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void proto_close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

/* The length of an array whose size the compiler knows. */
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A packer for msgpack-c's functions, valid in the enclosing block. */
#define PROTO_PACKER(buffer) (&(msgpack_packer){(buffer), proto_buffer_append})

#endif
