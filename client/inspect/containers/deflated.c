#include "client/inspect/containers/deflated.h"

#include <libdeflate.h>

#define LONGEST_HEADER 512 /* that is looked for */
#define METHOD_DEFLATE 8
#define FLAG_SIZES_FOLLOW 8

/* The offsets in a member's local header. */
enum {
    FLAGS = 6,
    METHOD = 8,
    CHECKSUM = 14,
    STORED_SIZE = 18,
    NAME_LENGTH = 26,
    EXTRA_LENGTH = 28,
    NAME = 30
};

void inspect_find_deflated(struct inspect_deflated *deflated, uint64_t start,
                           uint64_t unpacked_size)
{
    size_t size = (size_t)least_of((int64_t)start, LONGEST_HEADER);

    deflated->size = 0;
    deflated->stream.position = start - size;
    for (struct inspect_bytes header = inspect_next_piece(&deflated->stream, size); header.size;
         header = inspect_after(header, 1)) {
        /* Zip64 keeps its sizes elsewhere, and has all ones here. */
        if (INSPECT_STARTS(header, "PK\3\4") &&
            header.size == NAME + inspect_integer(header, NAME_LENGTH, 2) +
                               inspect_integer(header, EXTRA_LENGTH, 2) &&
            inspect_integer(header, METHOD, 2) == METHOD_DEFLATE &&
            !(inspect_integer(header, FLAGS, 2) & FLAG_SIZES_FOLLOW) &&
            inspect_integer(header, STORED_SIZE, 4) < (unpacked_size & UINT32_MAX)) {
            deflated->checksum = (uint32_t)inspect_integer(header, CHECKSUM, 4);
            deflated->size = (uint32_t)inspect_integer(header, STORED_SIZE, 4);
        }
    }
}

void inspect_read_deflated(struct inspect_deflated *deflated)
{
    deflated->stored = inspect_next_piece(&deflated->stream, deflated->size);
}

void inspect_inflate(const struct inspect_deflated *deflated, struct inspect_source *source)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

    if (!inflater)
        proto_no_memory(&source->error);
    else if (libdeflate_deflate_decompress(inflater, deflated->stored.data, deflated->stored.size,
                                           source->held.data, source->size,
                                           NULL) != LIBDEFLATE_SUCCESS ||
             libdeflate_crc32(0, source->held.data, source->size) != deflated->checksum)
        proto_fail(&source->error, PROTO_INVALID,
                   "truncated or corrupt: it cannot be unpacked: its size or CRC is not as stated");
    libdeflate_free_decompressor(inflater);
}
