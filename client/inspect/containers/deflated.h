/*
 * A zip file's deflated member, unpacked by libdeflate. That is three times as fast as libarchive's
 * zlib and can run on another thread, but it cannot stream.
 */
#ifndef INSPECT_CONTAINERS_DEFLATED_H
#define INSPECT_CONTAINERS_DEFLATED_H

#include "client/inspect/input/file.h"

struct inspect_deflated {
    struct inspect_stream stream; /* of the zip file; the caller frees its buffer */
    uint32_t size, checksum;      /* The size is 0 if the member is left to libarchive. */
    struct inspect_bytes stored;
};

/*
 * Reads the header that ends where a member's data starts, since libarchive tells neither the
 * checksum nor the stored size.
 */
void inspect_find_deflated(struct inspect_deflated *deflated, uint64_t start,
                           uint64_t unpacked_size);

/* Sets `stored`. Unlike the next call, this one uses the zip file's source. */
void inspect_read_deflated(struct inspect_deflated *deflated);

/* Writes all of the member into the room that the source's buffer has, or sets the
 * source's error. */
void inspect_inflate(const struct inspect_deflated *deflated, struct inspect_source *source);

#endif
