/* Archives and compressed files, whose contents may be anything. */
#include <ar.h>
#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <jansson.h>
#include <libdeflate.h>
#include <locale.h>
#include <stdio.h>

#define ZLIB_CONST
#include <zlib.h>

#include "client/inspect/formats.h"
#include "client/inspect/input/elf_file.h"

#define MOST_NESTING 8
#define LONGEST_MEMBER_NAME 255
#define READ_SIZE 65536
#define MOST_KEPT ((size_t)512 << 20)  /* bytes of all members that wait for a search */
#define MOST_AHEAD ((size_t)256 << 20) /* bytes of all libraries that threads are unpacking */
#define BYTES_WORTH_A_THREAD (1 << 20)
#define GZIP_WINDOW (16 + MAX_WBITS)

struct member {
    struct inspect_scan scan;
    const char *why_empty;
};

static int go_deeper(struct inspect_scan *scan)
{
    scan->path = NULL;
    if (++scan->depth <= MOST_NESTING)
        return 0;
    return proto_fail(&scan->reader->error, PROTO_LIMIT,
                      "archives and compression are nested deeper than the limit of %d",
                      MOST_NESTING);
}

/* A member's images and errors get its name. */
static int begin_member(struct member *member, const struct inspect_scan *scan,
                        struct inspect_bytes name)
{
    size_t size = strlen(scan->origin) + name.size + sizeof "()";
    char *origin = inspect_allocate(scan->reader, size);
    char *clean = inspect_allocate(scan->reader, name.size + 1);

    *member = (struct member){.scan = *scan};
    if (!origin || !clean)
        return -1;
    proto_clean_text(clean, name.size + 1, name.data, name.size);
    member->scan.name = clean;
    snprintf(origin, size, "%s(%s)", scan->origin, member->scan.name);
    member->scan.origin = origin;
    member->scan.incidental = true;
    member->scan.why_empty = &member->why_empty;
    return go_deeper(&member->scan);
}

static int end_member(const struct member *member, int result)
{
    struct proto_error *error = &member->scan.reader->error;
    struct inspect_bytes name = inspect_string(member->scan.name);

    if (result == 0 && member->why_empty)
        inspect_pass_over(&member->scan);
    if (result == 0 && !error->code)
        return 0;
    name =
        inspect_after(name, name.size > LONGEST_MEMBER_NAME ? name.size - LONGEST_MEMBER_NAME : 0);
    return proto_fail(error, error->code, "member %s: %s", name.data, error->message);
}

/*
 * ar archives, and so .deb files. Their members are stored as they are, so they are read in place:
 * of a static library only the images for one device are then decoded. libarchive would copy each
 * member, and takes a cut between two for the end.
 */

/* A field of decimal digits, padded with spaces. */
static bool read_decimal(const char *field, size_t width, uint64_t *value)
{
    size_t at = 0;

    for (*value = 0; at < width && field[at] >= '0' && field[at] <= '9'; at++)
        *value = *value * 10 + (uint64_t)(field[at] - '0');
    return at > 0 && (at == width || field[at] == ' ');
}

/* GNU keeps long names in a table, and BSD in front of the contents. */
static struct inspect_bytes ar_member_name(const struct ar_hdr *header, struct inspect_bytes table,
                                           struct inspect_bytes *contents)
{
    struct inspect_bytes name = {header->ar_name, sizeof header->ar_name};
    uint64_t number;
    size_t length = 0;

    if (name.data[0] == '/' && read_decimal(name.data + 1, name.size - 1, &number)) {
        name = inspect_after(table, number);
    } else if (INSPECT_STARTS(name, "#1/") && read_decimal(name.data + 3, name.size - 3, &number)) {
        inspect_slice(*contents, 0, number, &name);
        *contents = inspect_after(*contents, number);
    }
    while (length < name.size && length < LONGEST_MEMBER_NAME && !strchr("/\n", name.data[length]))
        length++;
    while (length > 0 && name.data[length - 1] == ' ')
        length--;
    return (struct inspect_bytes){name.data, length};
}

/* The symbol index lists members by offset, so it shows an archive that was cut between two. */
static bool index_fits(struct inspect_source *source, struct inspect_bytes index,
                       size_t archive_size)
{
    inspect_fetch(source, index);
    uint64_t count = __builtin_bswap32(inspect_integer(index, 0, 4));

    return count == 0 || __builtin_bswap32(inspect_integer(index, 4 * count, 4)) < archive_size;
}

int inspect_scan_ar(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct inspect_bytes rest = inspect_after(bytes, SARMAG), table = inspect_string(""), contents;
    struct inspect_source *source = scan->reader->source;
    struct member member;
    uint64_t size;

    for (; rest.size; rest = inspect_after(rest, sizeof(struct ar_hdr) + size + size % 2)) {
        const struct ar_hdr *header = (const struct ar_hdr *)rest.data;
        inspect_fetch(source, inspect_first(rest, sizeof *header + LONGEST_MEMBER_NAME));
        if (rest.size < sizeof *header || memcmp(header->ar_fmag, ARFMAG, 2) != 0 ||
            !read_decimal(header->ar_size, sizeof header->ar_size, &size) ||
            !inspect_slice(rest, sizeof *header, size, &contents) ||
            (INSPECT_STARTS(rest, "/ ") && !index_fits(source, contents, bytes.size)))
            return INSPECT_FAIL(scan->reader,
                                "truncated or corrupt: an archive member runs past the end");
        if (INSPECT_STARTS(rest, "// ")) {
            table = contents;
            inspect_fetch(source, table);
            continue;
        }
        struct inspect_bytes name = ar_member_name(header, table, &contents);
        if (name.size && !INSPECT_STARTS(name, "__.SYMDEF") &&
            (begin_member(&member, scan, name) < 0 ||
             end_member(&member, scan->recognise(&member.scan, contents)) < 0))
            return -1;
        inspect_release(source, contents);
    }
    return 0;
}

/*
 * libdeflate unpacks a zip file's deflated members. It is three times as fast as libarchive's zlib
 * and can run on another thread, but it cannot stream.
 */

struct deflated {
    struct inspect_stream stream; /* of the zip file */
    uint32_t size, checksum;      /* The size is 0 if the member is left to libarchive. */
    struct inspect_bytes stored;
};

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

/* libarchive tells neither the checksum nor the stored size. The header ends where the data starts.
 */
static void find_deflated(struct deflated *deflated, uint64_t start, uint64_t unpacked_size)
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

/* Writes all of the member into the room that the source's buffer has, or sets its error. */
static void inflate_whole(const struct deflated *deflated, struct inspect_source *source)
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

/* What is unpacked */

/* A large library of a zip file, which a thread unpacks while later members are scanned. */
struct library {
    struct member member;
    struct inspect_source source;
    struct deflated deflated;
    pthread_t thread;
    bool has_thread;
};

struct unpacking {
    const struct inspect_scan *scan;
    struct inspect_stream packed;
    struct archive *archive; /* or NULL */
    z_stream gzip;
    struct deflated deflated; /* the member in hand */
    /* The libraries from `scanned` up to `started` are being unpacked. They go round this array. */
    struct library libraries[INSPECT_MAX_THREADS];
    size_t scanned, started, bytes_ahead;
    bool ended;
    struct set tritons; /* of struct inspect_triton_member */
};

static struct unpacking begin_unpacking(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    return (struct unpacking){.scan = scan,
                              .packed = {.source = scan->reader->source, .bytes = bytes},
                              .deflated.stream = {.source = scan->reader->source, .bytes = bytes},
                              .tritons = SET_BY_BYTES(struct inspect_triton_member)};
}

static void end_unpacking(struct unpacking *unpacking)
{
    archive_read_free(unpacking->archive);
    inflateEnd(&unpacking->gzip);
    proto_buffer_free(&unpacking->packed.buffer);
    proto_buffer_free(&unpacking->deflated.stream.buffer);
    set_free(&unpacking->tritons);
}

/* Counts bytes against all that the file in hand may unpack to. */
static int charge(const struct inspect_scan *scan, uint64_t size, struct proto_error *error)
{
    if (size > scan->collection->may_unpack)
        return proto_fail(error, PROTO_LIMIT, "it unpacks to over the limit of %d times its size",
                          INSPECT_MAX_RATIO);
    scan->collection->may_unpack -= size;
    return 0;
}

/*
 * A library has code for many GPUs, of which a search wants little, so its bytes are kept for that
 * search while there is room. Other images are decoded now, while their bytes last.
 */
static int keep_or_decode(const struct inspect_scan *scan, struct inspect_source *source,
                          size_t first)
{
    struct inspect_collection *collection = scan->collection;
    size_t size = (size_t)most_of((int64_t)source->held.length, INSPECT_START_SIZE);

    if (!inspect_has_undecoded(collection, first))
        return 0;
    if (inspect_is_gpu_machine(source->bytes) || size > MOST_KEPT - collection->kept_size)
        return inspect_decode_latest(scan, first);
    if (inspect_append(scan->reader, &collection->kept, &source->held, sizeof source->held) < 0)
        return -1;
    collection->kept_size += size;
    source->held = (struct proto_buffer){0};
    return 0;
}

/* Scans a source that has begun, and frees it. */
static int scan_unpacked(const struct inspect_scan *scan, struct inspect_source *source)
{
    struct inspect_reader *reader = scan->reader;
    struct inspect_source *outer = reader->source;
    size_t first = inspect_image_count(scan->collection);

    reader->source = source;
    int result = source->error.code ? -1 : scan->recognise(scan, source->bytes);
    reader->source = outer;
    if (source->error.code) {
        reader->error = source->error;
        result = -1;
    }
    if (result == 0)
        result = keep_or_decode(scan, source, first);
    proto_buffer_free(&source->held);
    return result;
}

/* Scans the one content of a compressed file, under the file's name without its last suffix. */
static int scan_content(struct unpacking *unpacking,
                        size_t (*unpack)(struct inspect_source *, char *, size_t))
{
    struct inspect_source source = {.unpack = unpack, .context = unpacking};
    struct inspect_scan scan = *unpacking->scan;
    const char *slash = strrchr(scan.name, '/'), *name = slash ? slash + 1 : scan.name,
               *dot = strrchr(name, '.');
    char stem[LONGEST_MEMBER_NAME + 1];

    proto_clean_text(stem, sizeof stem, name, dot ? (size_t)(dot - name) : strlen(name));
    scan.name = stem;
    if (go_deeper(&scan) < 0)
        return -1;
    inspect_begin_source(&source);
    return scan_unpacked(&scan, &source);
}

/* gzip. libarchive's filter does not test the checksum, so damage could pass for other figures. */

static size_t unpack_gzip(struct inspect_source *source, char *to, size_t most)
{
    struct unpacking *unpacking = source->context;
    z_stream *gzip = &unpacking->gzip;

    gzip->next_out = (Bytef *)to;
    gzip->avail_out = (uInt)least_of((int64_t)most, INT32_MAX);
    while (gzip->avail_out && !source->error.code) {
        if (!gzip->avail_in) {
            struct inspect_bytes piece = inspect_next_piece(&unpacking->packed, READ_SIZE);

            gzip->next_in = (const Bytef *)piece.data;
            gzip->avail_in = (uInt)piece.size;
        }
        if (unpacking->ended && !gzip->avail_in)
            break;
        if (unpacking->ended)
            inflateReset(gzip);
        int status = inflate(gzip, Z_NO_FLUSH);

        unpacking->ended = status == Z_STREAM_END;
        if (status == Z_MEM_ERROR)
            proto_no_memory(&source->error);
        else if (status == Z_BUF_ERROR)
            proto_fail(&source->error, PROTO_INVALID, "truncated: the gzip data never ends");
        else if (status != Z_OK && status != Z_STREAM_END)
            proto_fail(&source->error, PROTO_INVALID, "corrupt gzip data: %s",
                       gzip->msg ? gzip->msg : "it needs a dictionary");
    }
    size_t count = (size_t)((char *)gzip->next_out - to);
    return charge(unpacking->scan, count, &source->error) < 0 ? 0 : count;
}

int inspect_scan_gzip(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    SCOPED(end_unpacking) struct unpacking unpacking = begin_unpacking(scan, bytes);

    if (inflateInit2(&unpacking.gzip, GZIP_WINDOW) != Z_OK)
        return proto_no_memory(&scan->reader->error);
    return scan_content(&unpacking, unpack_gzip);
}

/*
 * CuPy's cache has each binary behind its SHA-1 in hexadecimal, and a cubin without its last NUL.
 * A list of names stands between the two if the kernels are instances of templates.
 */

#define CUPY_HASH_SIZE 40
#define CUPY_NAMES_MAGIC                                                                           \
    "\x93"                                                                                         \
    "CUPYNE\0"

static struct inspect_bytes past_cupy_header(struct inspect_bytes bytes)
{
    bytes = inspect_after(bytes, CUPY_HASH_SIZE);
    if (!INSPECT_STARTS(bytes, CUPY_NAMES_MAGIC))
        return bytes;
    uint64_t names = inspect_integer(bytes, sizeof CUPY_NAMES_MAGIC - 1, 4);

    for (bytes = inspect_after(bytes, sizeof CUPY_NAMES_MAGIC - 1 + 4); names-- && bytes.size;)
        bytes = inspect_after(bytes, 4 + inspect_integer(bytes, 0, 4));
    return bytes;
}

bool inspect_is_cupy(struct inspect_bytes bytes)
{
    struct inspect_bytes binary = past_cupy_header(bytes);

    return (inspect_is_gpu_machine(binary) || inspect_is_gpu_section(binary) ||
            INSPECT_STARTS(binary, "//\n")) &&
           strspn(bytes.data, "0123456789abcdef") >= CUPY_HASH_SIZE;
}

static size_t unpack_cupy(struct inspect_source *source, char *to, size_t most)
{
    struct unpacking *unpacking = source->context;
    struct inspect_bytes piece = inspect_next_piece(&unpacking->packed, most);

    if (!piece.size) {
        piece = (struct inspect_bytes){"", !unpacking->ended};
        unpacking->ended = true;
    }
    memcpy(to, piece.data, piece.size);
    return piece.size;
}

int inspect_scan_cupy(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    SCOPED(end_unpacking) struct unpacking unpacking = begin_unpacking(scan, bytes);

    unpacking.packed.position = bytes.size - past_cupy_header(bytes).size;
    return scan_content(&unpacking, unpack_cupy);
}

/* All else is libarchive's. */

static la_ssize_t read_block(struct archive *archive __attribute__((unused)), void *stream,
                             const void **data)
{
    struct inspect_bytes piece = inspect_next_piece(stream, READ_SIZE);

    *data = piece.data;
    return (la_ssize_t)piece.size;
}

static la_int64_t seek(struct archive *archive __attribute__((unused)), void *context,
                       la_int64_t offset, int whence)
{
    struct inspect_stream *stream = context;
    uint64_t size = inspect_full_size(stream->source, stream->bytes);
    uint64_t position = (uint64_t)offset + (whence == SEEK_SET   ? 0
                                            : whence == SEEK_CUR ? stream->position
                                                                 : size);

    if (position > size)
        return ARCHIVE_FATAL;
    stream->position = position;
    return (la_int64_t)position;
}

/* Where this skips nothing, libarchive reads instead. */
static la_int64_t skip(struct archive *archive, void *stream, la_int64_t count)
{
    return seek(archive, stream, count, SEEK_CUR) < 0 ? 0 : count;
}

static int fail_archive(const struct unpacking *unpacking, struct proto_error *error)
{
    const char *cause = archive_error_string(unpacking->archive);

    if (archive_errno(unpacking->archive) == ENOMEM)
        return proto_no_memory(error);
    if (!cause)
        cause = "its size is not as stated";
    return proto_fail(error, PROTO_INVALID, "truncated or corrupt: it cannot be unpacked: %.*s",
                      (int)strcspn(cause, "\n"), cause);
}

/* `filter` may be NULL. */
static int open_archive(struct unpacking *unpacking, int (*format)(struct archive *),
                        int (*filter)(struct archive *))
{
    struct inspect_stream *packed = &unpacking->packed;
    struct archive *archive = unpacking->archive = archive_read_new();
    bool seeks = inspect_can_seek(packed->source, packed->bytes);

    if (!archive)
        return proto_no_memory(&unpacking->scan->reader->error);
    if (format(archive) == ARCHIVE_OK && (!filter || filter(archive) == ARCHIVE_OK) &&
        archive_read_support_format_empty(archive) == ARCHIVE_OK &&
        archive_read_set_seek_callback(archive, seeks ? seek : NULL) == ARCHIVE_OK &&
        archive_read_open2(archive, packed, NULL, read_block, seeks ? skip : NULL, NULL) ==
            ARCHIVE_OK)
        return 0;
    return fail_archive(unpacking, &unpacking->scan->reader->error);
}

/* A checksum is tested when the end is met. A size that is stated has been charged before. */
static size_t unpack_entry(struct inspect_source *source, char *to, size_t most)
{
    struct unpacking *unpacking = source->context;
    const struct proto_buffer *held = &source->held;

    /* The source wants all the rest in its own buffer. */
    if (unpacking->deflated.size && to == held->data + held->length &&
        held->length < source->size && most >= source->size - held->length) {
        unpacking->deflated.stored =
            inspect_next_piece(&unpacking->deflated.stream, unpacking->deflated.size);
        inflate_whole(&unpacking->deflated, source);
        unpacking->ended = true;
        return source->error.code ? 0 : source->size - held->length;
    }
    la_ssize_t count = unpacking->ended ? 0 : archive_read_data(unpacking->archive, to, most);

    if (count < 0)
        fail_archive(unpacking, &source->error);
    else if (!source->size)
        charge(unpacking->scan, (uint64_t)count, &source->error);
    return source->error.code ? 0 : (size_t)count;
}

static const struct {
    struct inspect_bytes magic;
    int (*filter)(struct archive *archive);
} compressions[] = {
    {INSPECT_MAGIC(INSPECT_ZSTD_MAGIC), archive_read_support_filter_zstd},
    {INSPECT_MAGIC("P*M\x18"), archive_read_support_filter_zstd}, /* pzstd's first frame */
    {INSPECT_MAGIC("\3757zXZ"), archive_read_support_filter_xz},
    {INSPECT_MAGIC("\4\"M\x18"), archive_read_support_filter_lz4},
    {INSPECT_MAGIC("BZh"), archive_read_support_filter_bzip2},
};

static size_t find_compression(struct inspect_bytes bytes)
{
    size_t row = 0;

    while (
        row < COUNT_OF(compressions) &&
        !inspect_equal(inspect_first(bytes, compressions[row].magic.size), compressions[row].magic))
        row++;
    return row;
}

bool inspect_is_compressed(struct inspect_bytes bytes)
{
    return find_compression(bytes) < COUNT_OF(compressions);
}

int inspect_scan_compressed(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    SCOPED(end_unpacking) struct unpacking unpacking = begin_unpacking(scan, bytes);
    struct archive_entry *entry;

    if (open_archive(&unpacking, archive_read_support_format_raw,
                     compressions[find_compression(bytes)].filter) < 0)
        return -1;
    /* libarchive hands on as it is what its filter does not take. */
    if (archive_filter_count(unpacking.archive) < 2)
        return INSPECT_FAIL(scan->reader, "truncated or corrupt: bad header of a compressed file");
    int status = archive_read_next_header(unpacking.archive, &entry);
    unpacking.ended = status == ARCHIVE_EOF;
    return status < 0 ? fail_archive(&unpacking, &scan->reader->error)
                      : scan_content(&unpacking, unpack_entry);
}

static void *inflate_library(void *context)
{
    struct library *library = context;
    struct inspect_source *source = &library->source;

    if (proto_buffer_reserve(&source->held, source->size - source->held.length + 1))
        inflate_whole(&library->deflated, source);
    else
        proto_no_memory(&source->error);
    source->held.length = source->size;
    source->bytes = (struct inspect_bytes){source->held.data, source->size};
    source->whole = true;
    proto_buffer_free(&library->deflated.stream.buffer);
    return NULL;
}

/* Waits for the oldest library, and scans it unless the `result` so far is a failure. */
static int finish_library(struct unpacking *unpacking, int result)
{
    struct library *library = &unpacking->libraries[unpacking->scanned++ % INSPECT_MAX_THREADS];

    if (library->has_thread)
        pthread_join(library->thread, NULL);
    else
        inflate_library(library);
    unpacking->bytes_ahead -= library->source.size;
    library->member.scan.why_empty = &library->member.why_empty;
    if (result == 0)
        return end_member(&library->member, scan_unpacked(&library->member.scan, &library->source));
    proto_buffer_free(&library->source.held);
    return result;
}

/* Takes over the member in hand, whose source has begun. */
static int start_library(struct unpacking *unpacking, const struct member *member,
                         const struct inspect_source *source)
{
    int result = 0;

    while (unpacking->started - unpacking->scanned == INSPECT_MAX_THREADS ||
           unpacking->bytes_ahead + source->size > MOST_AHEAD)
        result = finish_library(unpacking, result);
    struct library *library = &unpacking->libraries[unpacking->started++ % INSPECT_MAX_THREADS];

    *library =
        (struct library){.member = *member, .source = *source, .deflated = unpacking->deflated};
    unpacking->deflated.stream.buffer = (struct proto_buffer){0};
    unpacking->bytes_ahead += source->size;
    /* Only this thread may use the zip file's source. */
    library->deflated.stored =
        inspect_next_piece(&library->deflated.stream, library->deflated.size);
    library->has_thread = inspect_start_thread(&library->thread, inflate_library, library);
    return result;
}

static int scan_entry(struct unpacking *unpacking, struct archive_entry *entry, bool compressed)
{
    const struct inspect_scan *scan = unpacking->scan;
    struct proto_error *error = &scan->reader->error;
    const char *name = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "?";
    struct inspect_source source = {
        .size = (uint64_t)archive_entry_size(entry), .unpack = unpack_entry, .context = unpacking};
    struct member member;

    /* An image's layer marks a deleted file with an empty one, named .wh.NAME. */
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) ||
        strncmp(name, ".wh.", 4) == 0 || strstr(name, "/.wh.") ||
        inspect_is_excluded(scan->collection, name))
        return 0;
    if (begin_member(&member, scan, inspect_string(name)) < 0)
        return -1;
    if (archive_entry_is_encrypted(entry))
        return end_member(&member, INSPECT_FAIL(scan->reader, "it is encrypted"));
    if ((compressed || archive_entry_sparse_count(entry)) && charge(scan, source.size, error) < 0)
        return end_member(&member, -1);
    /* libarchive fails on an empty member of some methods. */
    unpacking->ended = source.size == 0;
    if (compressed)
        find_deflated(&unpacking->deflated, (uint64_t)archive_filter_bytes(unpacking->archive, 0),
                      source.size);
    inspect_begin_source(&source);
    if (unpacking->deflated.size && !source.error.code && source.size >= BYTES_WORTH_A_THREAD &&
        source.size <= MOST_AHEAD && INSPECT_STARTS(source.bytes, INSPECT_ELF_MAGIC))
        return start_library(unpacking, &member, &source);
    int triton = source.whole && !source.error.code
                     ? inspect_keep_triton(&unpacking->tritons, &member.scan, source.bytes)
                     : 0;
    if (triton)
        proto_buffer_free(&source.held);
    return end_member(&member, triton < 0 ? -1 : triton ? 0 : scan_unpacked(&member.scan, &source));
}

static int scan_entries(struct unpacking *unpacking, bool compressed)
{
    size_t first = inspect_image_count(unpacking->scan->collection);
    /* libarchive drops a name that the locale cannot spell. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), callers = uselocale(utf8);
    struct archive_entry *entry;
    int status, result = 0;

    while (result == 0 &&
           (status = archive_read_next_header(unpacking->archive, &entry)) != ARCHIVE_EOF)
        result = status == ARCHIVE_OK || status == ARCHIVE_WARN
                     ? scan_entry(unpacking, entry, compressed)
                     : fail_archive(unpacking, &unpacking->scan->reader->error);
    while (unpacking->scanned < unpacking->started)
        result = finish_library(unpacking, result);
    uselocale(callers);
    if (utf8)
        freelocale(utf8);
    return result < 0 ? -1 : inspect_pair_tritons(&unpacking->tritons, unpacking->scan, first);
}

/* Only the directory at the end of a zip file shows that no member is missing. */
int inspect_scan_zip(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct inspect_reader *reader = scan->reader;

    if (!inspect_can_seek(reader->source, bytes) &&
        inspect_take_whole(reader->source, &bytes, INSPECT_MAX_MEMBER_GIB, &reader->error) < 0)
        return -1;
    SCOPED(end_unpacking) struct unpacking unpacking = begin_unpacking(scan, bytes);
    int result = open_archive(&unpacking, archive_read_support_format_zip_seekable, NULL);

    if (result < 0 && reader->error.code == PROTO_INVALID)
        proto_fail(&reader->error, PROTO_INVALID,
                   "truncated or corrupt: the zip file has no directory at its end");
    return result < 0 ? -1 : scan_entries(&unpacking, true);
}

bool inspect_is_tar(struct inspect_bytes bytes)
{
    struct inspect_bytes magic = inspect_after(bytes, 257);

    return INSPECT_STARTS(magic, "ustar\0") || INSPECT_STARTS(magic, "ustar  \0");
}

int inspect_scan_tar(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    SCOPED(end_unpacking) struct unpacking unpacking = begin_unpacking(scan, bytes);

    if (open_archive(&unpacking, archive_read_support_format_tar, NULL) < 0 ||
        scan_entries(&unpacking, false) < 0)
        return -1;
    /* libarchive takes a cut between two members for the end, which blocks of zeros must mark. */
    if (archive_filter_bytes(unpacking.archive, 0) ==
        archive_read_header_position(unpacking.archive))
        return INSPECT_FAIL(scan->reader, "truncated: the tar file has no end mark");
    /* The checksum of a compression around it is tested at its very end. */
    while (!inspect_can_seek(unpacking.packed.source, bytes) &&
           inspect_next_piece(&unpacking.packed, READ_SIZE).size)
        continue;
    return 0;
}

/* Jupyter notebooks: what their cells printed, as one log. */

/* Jupyter writes the cells first, and Colab the format. */
bool inspect_is_notebook(struct inspect_bytes bytes)
{
    struct inspect_bytes head = inspect_first(bytes, INSPECT_HEAD_SIZE);

    return INSPECT_STARTS(head, "{") &&
           (inspect_mentions(head, "\"cells\":") || inspect_mentions(head, "\"nbformat\":"));
}

static void append_string(struct proto_buffer *log, const json_t *string)
{
    if (json_is_string(string))
        proto_buffer_append(log, json_string_value(string), json_string_length(string));
}

/* A text is a string or a list of them. One stream may be split anywhere among several outputs. */
static void append_outputs(struct proto_buffer *log, const json_t *outputs)
{
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *text = json_object_get(json_array_get(outputs, i), "text");
        append_string(log, text);
        for (size_t k = 0; k < json_array_size(text); k++)
            append_string(log, json_array_get(text, k));
    }
}

static int scan_cells(const struct inspect_scan *scan, const json_t *cells)
{
    SCOPED_BUFFER log = {0};
    struct inspect_scan output = *scan;

    output.path = NULL;
    /* After a line end nothing passes for a binary, whose images would point into the buffer. */
    proto_buffer_append(&log, "\n", 1);
    for (size_t i = 0; i < json_array_size(cells); i++) {
        append_outputs(&log, json_object_get(json_array_get(cells, i), "outputs"));
        if (log.length && log.data[log.length - 1] != '\n')
            proto_buffer_append(&log, "\n", 1);
    }
    int result = log.state ? proto_no_memory(&scan->reader->error)
                           : scan->recognise(&output, (struct inspect_bytes){log.data, log.length});
    return result < 0 ? inspect_name_failure(&scan->reader->error, "its cells' output",
                                             &scan->reader->error)
                      : 0;
}

int inspect_scan_notebook(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    json_error_t problem;

    if (bytes.size > INSPECT_MAX_IMAGE)
        return proto_fail(&scan->reader->error, PROTO_LIMIT,
                          "the notebook is over the limit of 1 GiB");
    inspect_fetch(scan->reader->source, bytes);
    json_auto_t *root =
        json_loadb(bytes.data, bytes.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    if (!root)
        return INSPECT_FAIL(scan->reader, "line %d: bad JSON in a notebook: %s", problem.line,
                            problem.text);
    return scan_cells(scan, json_object_get(root, "cells"));
}
