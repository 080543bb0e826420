#include "proto/base/buffer.h"

#include <errno.h>

#define SMALLEST_CAPACITY 512
#define READ_SIZE 65536

bool proto_buffer_reserve(struct proto_buffer *buffer, size_t extra)
{
    size_t limit = buffer->limit ? buffer->limit : SIZE_MAX / 2;

    if (buffer->data && extra <= buffer->capacity - buffer->length)
        return true;
    if (buffer->state != PROTO_BUFFER_OK)
        return false;
    if (buffer->length > limit || extra > limit - buffer->length) {
        buffer->state = PROTO_BUFFER_AT_LIMIT;
        return false;
    }
    size_t capacity = buffer->capacity ? buffer->capacity : SMALLEST_CAPACITY;
    while (capacity < buffer->length + extra)
        capacity *= 2;
    if (capacity > limit)
        capacity = limit;
    char *data = realloc(buffer->data, capacity);
    if (!data) {
        buffer->state = PROTO_BUFFER_NO_MEMORY;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void proto_buffer_consume(struct proto_buffer *buffer, size_t count)
{
    buffer->length -= count;
    if (count > 0 && buffer->length > 0)
        memmove(buffer->data, buffer->data + count, buffer->length);
}

void proto_buffer_truncate(struct proto_buffer *buffer, size_t length)
{
    buffer->length = length;
    buffer->state = PROTO_BUFFER_OK;
}

void proto_buffer_shrink(struct proto_buffer *buffer)
{
    size_t capacity = buffer->length > SMALLEST_CAPACITY ? buffer->length : SMALLEST_CAPACITY;
    char *data = capacity < buffer->capacity ? realloc(buffer->data, capacity) : NULL;

    if (data) {
        buffer->data = data;
        buffer->capacity = capacity;
    }
}

void proto_buffer_swap(struct proto_buffer *one, struct proto_buffer *other)
{
    struct proto_buffer first = *one;

    *one = *other;
    *other = first;
}

void proto_buffer_free(struct proto_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct proto_buffer){.limit = buffer->limit};
}

bool proto_buffer_read(struct proto_buffer *buffer, int fd)
{
    while (proto_buffer_reserve(buffer, READ_SIZE)) {
        ssize_t count = read(fd, buffer->data + buffer->length, buffer->capacity - buffer->length);

        if (count == 0 || (count < 0 && errno != EINTR))
            return count == 0;
        buffer->length += count > 0 ? (size_t)count : 0;
    }
    return false;
}
