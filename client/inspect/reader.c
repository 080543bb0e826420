#include "client/inspect/reader.h"

#define ZONE_CHUNK 65536
#define FIRST_FETCH 16384

bool inspect_reader_init(struct inspect_reader *reader, const char *pattern)
{
    *reader = (struct inspect_reader){
        .names = {.pattern = pattern, .zone = msgpack_zone_new(ZONE_CHUNK)}};
    return reader->names.zone;
}

void inspect_reader_free(struct inspect_reader *reader)
{
    inspect_names_free(&reader->names);
    msgpack_zone_free(reader->names.zone);
    inspect_unpacker_free(&reader->unpacker);
    proto_buffer_free(&reader->part);
    proto_buffer_free(&reader->kernels);
}

void *inspect_allocate(struct inspect_reader *reader, size_t size)
{
    void *memory = msgpack_zone_malloc(reader->names.zone, inspect_round_up((int64_t)size, 8));

    if (!memory)
        proto_no_memory(&reader->error);
    return memory;
}

int inspect_append(struct inspect_reader *reader, struct proto_buffer *array, const void *item,
                   size_t size)
{
    return proto_buffer_append(array, item, size) < 0 ? proto_no_memory(&reader->error) : 0;
}

bool inspect_fetch_stream(struct inspect_reader *reader, struct inspect_packed *packed)
{
    struct inspect_bytes rest = packed->stored;
    /* No stream is much larger than what it holds. */
    uint64_t most =
        packed->size < INSPECT_MAX_IMAGE ? 2 * packed->size + FIRST_FETCH : INSPECT_MAX_IMAGE;

    for (size_t count = FIRST_FETCH;; count *= 2) {
        packed->stored = inspect_first(rest, count);
        inspect_fetch(reader->source, packed->stored);
        if (inspect_find_end(packed))
            return true;
        if (count >= rest.size || count >= most)
            return false;
    }
}

bool inspect_wants_waits(const struct inspect_reader *reader, const struct inspect_name *name)
{
    return name->matches &&
           (!reader->launched ||
            set_find(reader->launched, &(uint64_t){inspect_hash_name(name, INSPECT_BY_WORDS)}));
}

int inspect_add_kernel(struct inspect_reader *reader, struct inspect_bytes symbol,
                       struct inspect_kernel kernel)
{
    if (symbol.size == 0)
        return INSPECT_FAIL(reader, "corrupt: a kernel has no name");
    if (!(kernel.name = inspect_intern(&reader->names, symbol)))
        return proto_no_memory(&reader->error);
    if (!inspect_plausible(&kernel.figures))
        return INSPECT_FAIL(reader, "corrupt: a figure of %.200s is out of range",
                            kernel.name->symbol);
    if (!kernel.name->matches)
        return 0;
    return inspect_append(reader, &reader->kernels, &kernel, sizeof kernel);
}

int inspect_finish_image(struct inspect_reader *reader, struct inspect_image *image)
{
    size_t size = reader->kernels.length;

    reader->kernels.length = 0;
    if (inspect_failed(reader) || (size && !(image->kernels = inspect_allocate(reader, size))))
        return -1;
    if (size)
        memcpy(image->kernels, reader->kernels.data, size);
    image->kernel_count = size / sizeof *image->kernels;
    image->decoded = true;
    return 0;
}
