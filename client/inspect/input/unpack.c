/* Decompression into one reused buffer. */
#include "client/inspect/input/file.h"

#include <inttypes.h>
#include <limits.h>
#include <lz4.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

static const struct {
    const char *name;
    uint64_t best_ratio; /* that the format can reach */
} codecs[] = {
    [INSPECT_LZ4] = {"LZ4", 255},
    [INSPECT_ZSTD] = {"zstd", 32768},
    [INSPECT_ZLIB] = {"zlib", 1032},
};

static int fail_corrupt(const struct inspect_packed *packed, struct proto_error *error)
{
    return proto_fail(error, PROTO_INVALID,
                      "corrupt %s data: it does not unpack to the %" PRIu64 " bytes declared",
                      codecs[packed->codec].name, packed->size);
}

int inspect_check_size(const struct inspect_packed *packed, struct proto_error *error)
{
    if (packed->codec == INSPECT_PLAIN)
        return 0;
    if (packed->size > INSPECT_MAX_IMAGE || packed->stored.size > INT_MAX)
        return proto_fail(error, PROTO_LIMIT,
                          "an image unpacks to %" PRIu64 " bytes, over the limit of 1 GiB",
                          packed->size);
    if (packed->size == 0 || packed->size / codecs[packed->codec].best_ratio > packed->stored.size)
        return fail_corrupt(packed, error);
    return 0;
}

static bool unpack_lz4(const struct inspect_packed *packed, char *output, int count)
{
    int stored = (int)packed->stored.size;

    if ((uint64_t)count == packed->size)
        return LZ4_decompress_safe(packed->stored.data, output, stored, count) == count;
    return LZ4_decompress_safe_partial(packed->stored.data, output, stored, count, count) == count;
}

static bool unpack_zstd(ZSTD_DCtx *context, const struct inspect_packed *packed, char *output,
                        size_t count)
{
    ZSTD_inBuffer in = {packed->stored.data, packed->stored.size, 0};
    ZSTD_outBuffer out = {output, count, 0};

    if (count == packed->size)
        return ZSTD_decompressDCtx(context, output, count, in.src, in.size) == count;
    ZSTD_DCtx_reset(context, ZSTD_reset_session_only);
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, 30);
    return !ZSTD_isError(ZSTD_decompressStream(context, &out, &in)) && out.pos == count;
}

static bool unpack_zlib(const struct inspect_packed *packed, char *output, size_t count)
{
    z_stream stream = {.next_in = (const Bytef *)packed->stored.data,
                       .avail_in = packed->stored.size,
                       .next_out = (Bytef *)output,
                       .avail_out = count};

    if (inflateInit(&stream) != Z_OK)
        return false;
    int result = inflate(&stream, Z_SYNC_FLUSH);
    inflateEnd(&stream);
    return stream.avail_out == 0 && result == (count == packed->size ? Z_STREAM_END : Z_OK);
}

static bool prepare(struct inspect_unpacker *unpacker, enum inspect_codec codec, size_t count)
{
    if (!proto_buffer_reserve(&unpacker->buffer, count))
        return false;
    if (codec == INSPECT_ZSTD && !unpacker->zstd)
        unpacker->zstd = ZSTD_createDCtx();
    return codec != INSPECT_ZSTD || unpacker->zstd;
}

int inspect_unpack(struct inspect_unpacker *unpacker, const struct inspect_packed *packed,
                   size_t count, struct inspect_bytes *bytes, struct proto_error *error)
{
    if (count > packed->size)
        count = packed->size;
    if (packed->codec == INSPECT_PLAIN) {
        *bytes = (struct inspect_bytes){packed->stored.data, count};
        return 0;
    }
    if (inspect_check_size(packed, error) < 0)
        return -1;
    if (!prepare(unpacker, packed->codec, count))
        return proto_no_memory(error);
    char *output = unpacker->buffer.data;
    bool unpacked = packed->codec == INSPECT_LZ4 ? unpack_lz4(packed, output, (int)count)
                    : packed->codec == INSPECT_ZLIB
                        ? unpack_zlib(packed, output, count)
                        : unpack_zstd(unpacker->zstd, packed, output, count);
    *bytes = (struct inspect_bytes){output, count};
    return unpacked ? 0 : fail_corrupt(packed, error);
}

static bool find_zlib_end(struct inspect_packed *packed)
{
    z_stream stream = {.next_in = (const Bytef *)packed->stored.data,
                       .avail_in = packed->stored.size < INT_MAX ? packed->stored.size : INT_MAX};
    Bytef discarded[16384];
    int result = inflateInit(&stream);

    while (result == Z_OK && stream.total_out <= INSPECT_MAX_IMAGE) {
        stream.next_out = discarded;
        stream.avail_out = sizeof discarded;
        result = inflate(&stream, Z_NO_FLUSH);
    }
    packed->stored.size = stream.total_in;
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

bool inspect_find_end(struct inspect_packed *packed)
{
    if (packed->codec == INSPECT_ZLIB)
        return find_zlib_end(packed);
    size_t size = ZSTD_findFrameCompressedSize(packed->stored.data, packed->stored.size);
    return !ZSTD_isError(size) && inspect_slice(packed->stored, 0, size, &packed->stored);
}

bool inspect_zstd_frame(struct inspect_bytes bytes, struct inspect_packed *packed)
{
    *packed = (struct inspect_packed){bytes, INSPECT_ZSTD,
                                      ZSTD_getFrameContentSize(bytes.data, bytes.size)};
    return packed->size < ZSTD_CONTENTSIZE_ERROR;
}

void inspect_unpacker_free(struct inspect_unpacker *unpacker)
{
    proto_buffer_free(&unpacker->buffer);
    ZSTD_freeDCtx(unpacker->zstd);
    *unpacker = (struct inspect_unpacker){0};
}
