/* Decompression into one reused buffer. */
#ifndef INSPECT_INPUT_UNPACK_H
#define INSPECT_INPUT_UNPACK_H

#include "client/inspect/input/bytes.h"
#include "proto/base/buffer.h"
#include "proto/base/error.h"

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

/* Describes the zstd frame that starts `bytes`, but for its end. False unless it states
 * its size. */
bool inspect_zstd_frame(struct inspect_bytes bytes, struct inspect_packed *packed);

void inspect_unpacker_free(struct inspect_unpacker *unpacker);

#endif
