/* The vendors' containers, each of which holds one module for several targets. */

#include "client/inspect/formats.h"
#include "client/inspect/input/elf_file.h"

/* NVIDIA's fat binaries: one module, as cubins and intermediate code for several targets. */

#define FATBIN_HEADER 16
#define FATBIN_ENTRY_HEADER 64 /* at least */

enum entry_field {
    TYPE = 0,
    HEADER_SIZE = 4,
    STORED_SIZE = 8,
    COMPRESSED_SIZE = 16,
    ARCHITECTURE = 28,
    FLAGS = 40,
    UNPACKED_SIZE = 56,
};

enum entry_type {
    TYPE_PTX = 1,
    TYPE_CUBIN = 2,
};

enum entry_flag {
    FLAG_OLD_CODEC = 0x1000,
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_OBFUSCATED = 0x10000,
    FLAG_ARCH_SPECIFIC = 0x100000,
    FLAG_FAMILY_SPECIFIC = 0x200000,
};

static enum inspect_form fatbin_entry_form(struct inspect_bytes entry)
{
    uint64_t type = inspect_integer(entry, TYPE, 2);

    if (inspect_integer(entry, FLAGS, 8) & (FLAG_OBFUSCATED | FLAG_OLD_CODEC))
        return INSPECT_OPAQUE_IR;
    return type == TYPE_CUBIN ? INSPECT_CUBIN : type == TYPE_PTX ? INSPECT_PTX : INSPECT_OPAQUE_IR;
}

static int add_fatbin_entry(const struct inspect_scan *scan, struct inspect_bytes entry,
                            struct inspect_bytes payload)
{
    uint64_t flags = inspect_integer(entry, FLAGS, 8);
    uint64_t number = inspect_integer(entry, ARCHITECTURE, 4);
    struct inspect_packed packed = inspect_plain(payload);
    enum inspect_form form = fatbin_entry_form(entry);

    if (number < 10 || number > 9999)
        return INSPECT_FAIL(scan->reader, "corrupt: a fatbin entry has no valid target");
    if (flags & (FLAG_LZ4 | FLAG_ZSTD) && form != INSPECT_OPAQUE_IR) {
        packed.codec = flags & FLAG_ZSTD ? INSPECT_ZSTD : INSPECT_LZ4;
        packed.size = inspect_integer(entry, UNPACKED_SIZE, 8);
        if (!inspect_slice(payload, 0, inspect_integer(entry, COMPRESSED_SIZE, 4), &packed.stored))
            return INSPECT_FAIL(scan->reader, "corrupt: compressed data overruns its fatbin entry");
        inspect_check_size(&packed, &scan->reader->error);
    }
    struct inspect_image *image = inspect_add_image(scan, form, packed);
    if (!image)
        return -1;
    struct proto_sm sm = {.number = (int)number};
    if (flags & (FLAG_ARCH_SPECIFIC | FLAG_FAMILY_SPECIFIC))
        sm.suffix = flags & FLAG_ARCH_SPECIFIC ? 'a' : 'f';
    proto_name_sm(image->target, sm);
    return 0;
}

int inspect_scan_fatbin(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size)
{
    uint64_t header_size = inspect_integer(bytes, 6, 2);
    struct inspect_bytes rest, payload;

    if (bytes.size >= FATBIN_HEADER && inspect_integer(bytes, 4, 2) != 1)
        return INSPECT_FAIL(scan->reader, "unknown fatbin version %u",
                            (unsigned)inspect_integer(bytes, 4, 2));
    if (header_size < FATBIN_HEADER ||
        !inspect_slice(bytes, header_size, inspect_integer(bytes, 8, 8), &rest))
        return INSPECT_FAIL(scan->reader, "truncated or corrupt: a fatbin runs past the end");
    *size = header_size + rest.size;
    inspect_begin_group(scan);
    while (rest.size && !inspect_failed(scan->reader)) {
        inspect_fetch(scan->reader->source, inspect_first(rest, FATBIN_ENTRY_HEADER));
        header_size = inspect_integer(rest, HEADER_SIZE, 4);
        if (header_size < FATBIN_ENTRY_HEADER ||
            !inspect_slice(rest, header_size, inspect_integer(rest, STORED_SIZE, 8), &payload))
            return INSPECT_FAIL(scan->reader, "corrupt: an entry runs past the end of its fatbin");
        add_fatbin_entry(scan, rest, payload);
        rest = inspect_after(rest, header_size + payload.size);
    }
    return 0;
}

/* clang's containers: offload bundles, plain and compressed, and offload packages. */

#define BUNDLE_HEADER 32
#define ENTRY_HEADER 24
#define MAX_BUNDLE_INDEX 65536  /* bytes of a compressed bundle that hold its list of entries */
#define MAX_PACKED_INDEX 262144 /* that those take, at most */
#define PACKAGE_HEADER 32

/* `start` is the entry's first bytes, or empty if they are not at hand. */
static enum inspect_form entry_form(const char *target, struct inspect_bytes start)
{
    bool nvidia = proto_parse_sm(target).number;

    if (INSPECT_STARTS(start, INSPECT_BITCODE_MAGIC) ||
        (target[0] && !nvidia && !proto_parse_gfx(target).generation))
        return INSPECT_OPAQUE_IR;
    if (!nvidia)
        return INSPECT_CODE_OBJECT;
    return start.size && !INSPECT_STARTS(start, INSPECT_ELF_MAGIC) ? INSPECT_PTX : INSPECT_CUBIN;
}

/* Such as Intel's sycl-spir64. A package's id is only its architecture. */
static bool is_for_another_vendor(struct inspect_bytes id)
{
    return !INSPECT_STARTS(id, "-") && !memmem(id.data, id.size, "amdgcn", 6) &&
           !memmem(id.data, id.size, "nvptx", 5);
}

static int add_entry(const struct inspect_scan *scan, struct inspect_bytes id,
                     struct inspect_packed packed, uint64_t offset, uint64_t size)
{
    char target[PROTO_TARGET_SIZE];
    struct inspect_bytes start = {0};

    if (INSPECT_STARTS(id, "host-") || size == 0)
        return 0;
    inspect_target_of_id(target, id);
    if (!target[0] && is_for_another_vendor(id))
        return 0;
    if (packed.codec == INSPECT_PLAIN) {
        start = (struct inspect_bytes){packed.stored.data + offset, size};
        packed = inspect_plain(start);
        offset = 0;
        inspect_fetch(scan->reader->source, inspect_first(start, 4));
    }
    struct inspect_image *image = inspect_add_image(scan, entry_form(target, start), packed);
    if (!image)
        return -1;
    memcpy(image->target, target, sizeof target);
    image->offset = offset;
    image->size = size;
    return 0;
}

int inspect_scan_entry(const struct inspect_scan *scan, struct inspect_bytes id,
                       struct inspect_bytes bytes)
{
    return add_entry(scan, id, inspect_plain(bytes), 0, bytes.size);
}

/* A bundle states no size: it ends with its last entry. */
static int read_entries(const struct inspect_scan *scan, struct inspect_bytes index,
                        struct inspect_packed packed, size_t *size)
{
    uint64_t count = inspect_integer(index, sizeof INSPECT_BUNDLE_MAGIC - 1, 8);
    size_t at = BUNDLE_HEADER, end = 0;
    struct inspect_bytes id;

    if (index.size < BUNDLE_HEADER || !INSPECT_STARTS(index, INSPECT_BUNDLE_MAGIC))
        return INSPECT_FAIL(scan->reader, "truncated or corrupt: bad offload bundle header");
    inspect_begin_group(scan);
    for (; count > 0; count--, at += ENTRY_HEADER + id.size) {
        inspect_fetch(scan->reader->source, inspect_first(inspect_after(index, at), ENTRY_HEADER));
        uint64_t offset = inspect_integer(index, at, 8), length = inspect_integer(index, at + 8, 8);
        if (!inspect_slice(index, at + ENTRY_HEADER, inspect_integer(index, at + 16, 8), &id) ||
            id.size == 0 || offset > packed.size || length > packed.size - offset)
            return INSPECT_FAIL(scan->reader,
                                "truncated or corrupt: an offload bundle runs past the end");
        inspect_fetch(scan->reader->source, id);
        add_entry(scan, id, packed, offset, length);
        end = offset + length > end ? offset + length : end;
    }
    *size = end > at ? end : at;
    return 0;
}

static int read_packed_header(const struct inspect_scan *scan, struct inspect_bytes bytes,
                              struct inspect_packed *packed)
{
    static const struct {
        size_t header, size_at, width;
    } layouts[] = {{20, 8, 4}, {24, 12, 4}, {32, 16, 8}};
    unsigned version = inspect_integer(bytes, 4, 2), method = inspect_integer(bytes, 6, 2);

    if (version < 1 || version > 3 || method > 1)
        return INSPECT_FAIL(scan->reader, "unknown compressed bundle: version %u, method %u",
                            version, method);
    size_t header = layouts[version - 1].header, width = layouts[version - 1].width;
    packed->codec = method ? INSPECT_ZSTD : INSPECT_ZLIB;
    packed->size = inspect_integer(bytes, layouts[version - 1].size_at, width);
    packed->stored = inspect_after(bytes, header);
    /* Version 1 states no total, so its stream has to show where it ends. */
    uint64_t total = inspect_integer(bytes, 8, width);
    bool whole = version == 1 ? inspect_fetch_stream(scan->reader, packed)
                              : total >= header &&
                                    inspect_slice(bytes, header, total - header, &packed->stored);
    if (!whole)
        return INSPECT_FAIL(scan->reader,
                            "truncated or corrupt: a compressed bundle runs past the end");
    inspect_fetch(scan->reader->source, inspect_first(packed->stored, MAX_PACKED_INDEX));
    return 0;
}

int inspect_scan_bundle(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size)
{
    struct inspect_reader *reader = scan->reader;
    struct inspect_packed packed;
    struct inspect_bytes index;

    if (!INSPECT_STARTS(bytes, INSPECT_PACKED_BUNDLE_MAGIC))
        return read_entries(scan, bytes, inspect_plain(bytes), size);
    if (read_packed_header(scan, bytes, &packed) < 0 ||
        inspect_unpack(&reader->unpacker, &packed, MAX_BUNDLE_INDEX, &index, &reader->error) < 0 ||
        read_entries(scan, index, packed, size) < 0)
        return -1;
    *size = packed.stored.data + packed.stored.size - bytes.data;
    return 0;
}

/* Writes "-" and the value of "arch", from the entry's table of key and value offsets. */
static void read_package_arch(struct inspect_bytes package, struct inspect_bytes entry, char *id,
                              size_t size)
{
    struct inspect_bytes pairs = inspect_after(package, inspect_integer(entry, 8, 8)), key, value;

    memcpy(id, "-", 2);
    for (size_t i = 0; i < inspect_integer(entry, 16, 8) && i < pairs.size / 16; i++)
        if (inspect_table_string(package, inspect_integer(pairs, i * 16, 8), &key) &&
            inspect_is(key, "arch") &&
            inspect_table_string(package, inspect_integer(pairs, i * 16 + 8, 8), &value))
            proto_clean_text(id + 1, size - 1, value.data, value.size);
}

int inspect_scan_package(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size)
{
    struct inspect_bytes package, entry, payload;
    char id[PROTO_TARGET_SIZE];

    if (bytes.size >= PACKAGE_HEADER && inspect_integer(bytes, 4, 4) != 1)
        return INSPECT_FAIL(scan->reader, "unknown offload package version %u",
                            (unsigned)inspect_integer(bytes, 4, 4));
    inspect_fetch(scan->reader->source, inspect_first(bytes, inspect_integer(bytes, 8, 8)));
    if (!inspect_slice(bytes, 0, inspect_integer(bytes, 8, 8), &package) ||
        !inspect_slice(package, inspect_integer(package, 16, 8), 40, &entry) ||
        !inspect_slice(package, inspect_integer(entry, 24, 8), inspect_integer(entry, 32, 8),
                       &payload))
        return INSPECT_FAIL(scan->reader,
                            "truncated or corrupt: an offload package runs past the end");
    *size = package.size;
    read_package_arch(package, entry, id, sizeof id);
    inspect_begin_group(scan);
    if (INSPECT_STARTS(payload, INSPECT_FATBIN_MAGIC))
        return inspect_scan_fatbin(scan, payload, &payload.size);
    return inspect_scan_entry(scan, inspect_string(id), payload);
}
