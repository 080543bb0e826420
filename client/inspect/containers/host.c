/* Host objects, libraries and executables: their GPU sections, and GPU code among their data. */
#include "client/inspect/formats.h"

#include "client/inspect/input/elf_file.h"

#define WINDOW (256u << 10) /* of data that is searched at a time */
#define LONGEST_MAGIC 32

/* Is given bytes that start with its magic. It sets *size if it found GPU code. */
typedef int container_scanner(const struct inspect_scan *scan, struct inspect_bytes bytes,
                              size_t *size);

static container_scanner *find_container_scanner(struct inspect_bytes bytes)
{
    if (INSPECT_STARTS(bytes, INSPECT_FATBIN_MAGIC))
        return inspect_scan_fatbin;
    if (INSPECT_STARTS(bytes, INSPECT_BUNDLE_MAGIC) ||
        INSPECT_STARTS(bytes, INSPECT_PACKED_BUNDLE_MAGIC))
        return inspect_scan_bundle;
    return INSPECT_STARTS(bytes, INSPECT_PACKAGE_MAGIC) ? inspect_scan_package : NULL;
}

bool inspect_is_gpu_section(struct inspect_bytes bytes)
{
    return find_container_scanner(bytes);
}

int inspect_scan_gpu_section(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    for (size_t at = 0, size; at < bytes.size && !inspect_failed(scan->reader); at += size) {
        size = 1;
        inspect_fetch(scan->reader->source,
                      inspect_first(inspect_after(bytes, at), INSPECT_HEAD_SIZE));
        if (bytes.data[at] == '\0')
            continue;
        container_scanner *scanner = find_container_scanner(inspect_after(bytes, at));
        if (!scanner)
            return INSPECT_FAIL(scan->reader,
                                "corrupt: no fatbin or bundle starts at offset %zu of its GPU code",
                                at);
        scanner(scan, inspect_after(bytes, at), &size);
        inspect_release(scan->reader->source, inspect_first(inspect_after(bytes, at), size));
    }
    return 0;
}

/* A program that reads these formats holds their magic too, so what follows must look right. */
static int scan_fatbin(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size)
{
    bool entry_follows = inspect_integer(bytes, 18, 2) == 0x0101;

    return entry_follows ? inspect_scan_fatbin(scan, bytes, size) : 0;
}

static int scan_bundle(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size)
{
    uint64_t count = inspect_integer(bytes, 24, 8), id_length = inspect_integer(bytes, 48, 8);
    bool entry_follows = count > 0 && count < 256 && id_length > 0 && id_length < 256;

    return entry_follows ? inspect_scan_bundle(scan, bytes, size) : 0;
}

static int scan_packed_bundle(const struct inspect_scan *scan, struct inspect_bytes bytes,
                              size_t *size)
{
    uint64_t version = inspect_integer(bytes, 4, 2), method = inspect_integer(bytes, 6, 2);

    return version >= 1 && version <= 3 && method <= 1 ? inspect_scan_bundle(scan, bytes, size) : 0;
}

/* An ELF file states no size: it ends with the last of its headers and sections. */
static size_t elf_extent(const struct inspect_elf *elf)
{
    const GElf_Ehdr *header = &elf->header;
    int64_t end = most_of((int64_t)header->e_phoff + header->e_phnum * (int64_t)header->e_phentsize,
                          (int64_t)(header->e_shoff + elf->section_count * sizeof(Elf64_Shdr)));
    struct inspect_bytes contents;

    for (size_t i = 0; i < elf->section_count; i++) {
        const GElf_Shdr *section = &elf->sections[i];
        if (section->sh_type != SHT_NOBITS &&
            inspect_slice(elf->bytes, section->sh_offset, section->sh_size, &contents))
            end = most_of(end, contents.data + contents.size - elf->bytes.data);
    }
    return (size_t)end < elf->bytes.size ? (size_t)end : elf->bytes.size;
}

static int scan_elf(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size)
{
    SCOPED(inspect_elf_close) struct inspect_elf elf = {0};

    if (!inspect_is_gpu_elf(bytes) || inspect_elf_open(&elf, scan->reader, bytes) < 0 ||
        !elf.section_count)
        return 0;
    bytes.size = *size = elf_extent(&elf);
    return inspect_add_bare_image(scan, bytes, inspect_plain(bytes));
}

/* cuBLASLt keeps cubins in zstd frames with no container around them. */
static int scan_zstd(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size)
{
    struct inspect_reader *reader = scan->reader;
    struct inspect_packed packed;
    struct inspect_bytes header;

    if (!inspect_zstd_frame(bytes, &packed) || packed.size < sizeof(Elf64_Ehdr) ||
        !inspect_fetch_stream(reader, &packed))
        return 0;
    *size = packed.stored.size;
    if (inspect_unpack(&reader->unpacker, &packed, sizeof(Elf64_Ehdr), &header, &reader->error) < 0)
        return -1;
    if (inspect_is_gpu_elf(header))
        return inspect_add_bare_image(scan, header, packed);
    if (INSPECT_STARTS(header, INSPECT_FATBIN_MAGIC) ||
        INSPECT_STARTS(header, INSPECT_BUNDLE_MAGIC))
        return INSPECT_FAIL(reader, "a container in a compression of the program's own");
    return 0;
}

static const struct signature {
    struct inspect_bytes magic;
    size_t rare_byte; /* the one to search for */
    container_scanner *scan;
} signatures[] = {
    {INSPECT_MAGIC(INSPECT_FATBIN_MAGIC "\1\0\20\0"), 3, scan_fatbin},
    {INSPECT_MAGIC(INSPECT_BUNDLE_MAGIC), 6, scan_bundle},
    {INSPECT_MAGIC(INSPECT_PACKED_BUNDLE_MAGIC), 2, scan_packed_bundle},
    {INSPECT_MAGIC(INSPECT_ELF_MAGIC "\2\1\1"), 0, scan_elf},
    {INSPECT_MAGIC(INSPECT_ZSTD_MAGIC), 1, scan_zstd},
};
#define SIGNATURE_COUNT (COUNT_OF(signatures))

static size_t find_signature(const struct signature *signature, struct inspect_bytes bytes,
                             size_t from)
{
    return inspect_find_bytes(bytes, from, signature->magic, signature->rare_byte);
}

/* What only looks like GPU code is a gap in the listing, and no failure. Returns what it took. */
static size_t try_signature(const struct inspect_scan *scan, const struct signature *signature,
                            const char *start, struct inspect_bytes bytes)
{
    struct inspect_collection *collection = scan->collection;
    size_t before = collection->images.length, size = 0;

    inspect_fetch(scan->reader->source, inspect_first(bytes, INSPECT_HEAD_SIZE));
    signature->scan(scan, bytes, &size);
    if (scan->reader->error.code != PROTO_INVALID)
        return size;
    scan->reader->error.code = PROTO_OK;
    collection->images.length = before;
    inspect_omit(&collection->unreadable_parts, "data at offset %td of %s (%s)", bytes.data - start,
                 scan->origin, scan->reader->error.message);
    return size;
}

/* Tries what starts in the first WINDOW bytes of `data`. Returns how many it is done with. */
static size_t search_window(const struct inspect_scan *scan, const char *start,
                            struct inspect_bytes data)
{
    struct inspect_bytes window = inspect_look(
        scan->reader->source, inspect_first(data, WINDOW + LONGEST_MAGIC), &scan->reader->part);
    size_t next[SIGNATURE_COUNT], done = WINDOW;

    for (size_t i = 0; i < SIGNATURE_COUNT; i++)
        next[i] = find_signature(&signatures[i], window, 0);
    for (;;) {
        size_t first = 0;
        for (size_t i = 1; i < SIGNATURE_COUNT; i++)
            first = next[i] < next[first] ? i : first;
        size_t at = next[first];
        if (at == window.size || at >= WINDOW || inspect_failed(scan->reader))
            return done;
        size_t size = try_signature(scan, &signatures[first], start, inspect_after(data, at));
        at += size ? size : 1;
        done = at > WINDOW ? at : WINDOW;
        for (size_t i = 0; i < SIGNATURE_COUNT; i++)
            if (next[i] < at)
                next[i] = find_signature(&signatures[i], window, at);
    }
}

static int search_data(const struct inspect_scan *scan, const char *start,
                       struct inspect_bytes data)
{
    for (size_t done; data.size && !inspect_failed(scan->reader);
         data = inspect_after(data, done)) {
        done = search_window(scan, start, data);
        inspect_release(scan->reader->source, inspect_first(data, done));
    }
    return 0;
}

int inspect_scan_data(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    return search_data(scan, bytes.data, bytes);
}

static bool holds_linked_code(const struct inspect_elf *elf)
{
    for (size_t i = 0; i < elf->section_count && elf->header.e_type != ET_REL; i++)
        if (inspect_is(inspect_section_name(elf, &elf->sections[i]), ".nv_fatbin"))
            return true;
    return false;
}

static bool names_a_kpack(const struct inspect_scan *scan, struct inspect_bytes segment)
{
    inspect_fetch(scan->reader->source, inspect_first(segment, 4));
    return INSPECT_STARTS(segment, "HIPK");
}

static int scan_section(const struct inspect_scan *scan, const struct inspect_elf *elf,
                        const GElf_Shdr *section, bool linked)
{
    struct inspect_bytes name = inspect_section_name(elf, section);
    struct inspect_scan inner = *scan;

    if (section->sh_type == SHT_NULL)
        return 0;
    struct inspect_bytes bytes = inspect_section_bytes(elf, section);
    if (inspect_is(name, ".nv_fatbin")) {
        inner.linkage = INSPECT_LOADABLE;
    } else if (inspect_is(name, "__nv_relfatbin") && linked) {
        inspect_omit(&scan->collection->prelink_copies, "pre-link code in %s", scan->origin);
        return 0;
    } else if (inspect_is(name, "__nv_relfatbin")) {
        inner.linkage = INSPECT_PRELINK;
    } else if (INSPECT_STARTS(name, INSPECT_BUNDLE_MAGIC)) {
        return inspect_scan_entry(scan, inspect_after(name, strlen(INSPECT_BUNDLE_MAGIC)), bytes);
    } else if (!inspect_is(name, ".hip_fatbin") && !inspect_is(name, ".llvm.offloading")) {
        if (inspect_is(name, ".hipFatBinSegment") && names_a_kpack(scan, bytes))
            *scan->why_empty = "its GPU code is kept outside it, in a kpack archive";
        bool data = section->sh_type == SHT_PROGBITS && !(section->sh_flags & SHF_EXECINSTR) &&
                    !INSPECT_STARTS(name, ".debug_") && !INSPECT_STARTS(name, ".eh_frame");
        return data ? search_data(scan, elf->bytes.data, bytes) : 0;
    }
    if (section->sh_type == SHT_NOBITS && !*scan->why_empty)
        *scan->why_empty = "its GPU code was stripped, or is kept outside it";
    return inspect_scan_gpu_section(&inner, bytes);
}

int inspect_scan_host(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    SCOPED(inspect_elf_close) struct inspect_elf elf;

    if (inspect_elf_open(&elf, scan->reader, bytes) < 0)
        return -1;
    bool linked = holds_linked_code(&elf);
    inspect_begin_group(scan);
    for (size_t i = 0; i < elf.section_count && !inspect_failed(scan->reader); i++)
        scan_section(scan, &elf, &elf.sections[i], linked);
    return elf.section_count ? 0 : search_data(scan, bytes.data, inspect_after(bytes, 1));
}
