/*
 * The frame guard finds where one msgpack value ends, without allocating.
 *
 * It takes the bytes as they arrive, and refuses a claim as soon as a header makes it. The unpacker
 * is given only messages that have passed here: complete, within the size limit and not too deep.
 */
#ifndef PROTO_CODEC_FRAME_H
#define PROTO_CODEC_FRAME_H

#include <stddef.h>
#include <stdint.h>

#include "proto/base/limits.h"

enum proto_frame_result {
    PROTO_FRAME_COMPLETE,
    PROTO_FRAME_PARTIAL,
    PROTO_FRAME_TOO_LARGE,
    PROTO_FRAME_TOO_DEEP,
    PROTO_FRAME_MALFORMED,
};

/* All zeros is the start of a message. */
struct proto_frame {
    size_t position;
    size_t promised; /* values announced by headers and not yet seen */
    size_t values;   /* announced so far; of the whole message once it is complete */
    unsigned depth;
    size_t closes_at[PROTO_MAX_DEPTH]; /* `promised` once each open container has ended */
};

/*
 * Scans the `available` bytes that have arrived of a message. After PROTO_FRAME_PARTIAL, call it
 * again with the same message and more bytes: it goes on from where it stopped. After
 * PROTO_FRAME_COMPLETE, *length is the message's size and the guard is ready for the next one.
 * After any other result the stream cannot be read further.
 */
enum proto_frame_result proto_frame_scan(struct proto_frame *frame, const char *message,
                                         size_t available, size_t limit, size_t *length);

#endif
