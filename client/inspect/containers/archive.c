/* Archives, whose members may be anything. */
#include <ar.h>
#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <sys/mman.h>

#include "client/inspect/collection.h"
#include "client/inspect/formats.h"

/* ar archives. libelf takes a damaged member for the end, so the headers are walked here. */

#define LONGEST_MEMBER_NAME 255

/* A field of decimal digits, padded with spaces. */
static bool read_decimal(const char *field, size_t width, uint64_t *value)
{
    size_t at = 0;

    for (*value = 0; at < width && field[at] >= '0' && field[at] <= '9'; at++)
        *value = *value * 10 + (uint64_t)(field[at] - '0');
    return at > 0 && (at == width || field[at] == ' ');
}

/* GNU keeps long names in a table, and BSD in front of the contents. */
static struct inspect_bytes member_name(const struct ar_hdr *header, struct inspect_bytes table,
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

int inspect_scan_archive(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct inspect_bytes rest = inspect_after(bytes, SARMAG), table = inspect_string(""), contents;
    struct inspect_source *source = scan->reader->source;
    uint64_t size;

    if (inspect_check_nesting(scan) < 0)
        return -1;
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
        struct inspect_bytes name = member_name(header, table, &contents);
        if (name.size && !INSPECT_STARTS(name, "__.SYMDEF") &&
            inspect_scan_member(scan, name, contents) < 0)
            return -1;
        inspect_release(source, contents);
    }
    return 0;
}

/* Wheels and other zip files, through libarchive. One member is in memory at a time. */

#define LARGEST_MEMBER ((uint64_t)4 << 30)
#define LONGEST_NAME 255
#define READ_SIZE 65536

struct zip {
    const struct inspect_scan *scan;
    struct archive *archive;
    locale_t utf8;                 /* libarchive drops a name that the locale cannot spell */
    struct inspect_source *source; /* of the zip file's own bytes */
    struct inspect_bytes bytes;
    size_t position, unread;
    struct proto_buffer block;
    size_t unpacked; /* of the member in hand */
};

static la_ssize_t read_block(struct archive *archive __attribute__((unused)), void *context,
                             const void **data)
{
    struct zip *zip = context;
    struct inspect_bytes next = inspect_first(inspect_after(zip->bytes, zip->position), READ_SIZE);
    struct inspect_bytes block = inspect_look(zip->source, next, &zip->block);

    zip->position += block.size;
    /* The directory at the end is read first, so the position is no measure. */
    zip->unread -= block.size < zip->unread ? block.size : zip->unread;
    inspect_show_progress(zip->source, zip->unread);
    *data = block.data;
    return (la_ssize_t)block.size;
}

static la_int64_t seek(struct archive *archive __attribute__((unused)), void *context,
                       la_int64_t offset, int whence)
{
    struct zip *zip = context;
    uint64_t position = (uint64_t)offset + (whence == SEEK_SET   ? 0
                                            : whence == SEEK_CUR ? zip->position
                                                                 : zip->bytes.size);

    if (position > zip->bytes.size)
        return ARCHIVE_FATAL;
    zip->position = position;
    return (la_int64_t)position;
}

static la_int64_t skip(struct archive *archive __attribute__((unused)), void *context,
                       la_int64_t count)
{
    struct zip *zip = context;
    size_t skipped = inspect_first(inspect_after(zip->bytes, zip->position), (uint64_t)count).size;

    zip->position += skipped;
    return (la_int64_t)skipped;
}

static int fail_zip(const struct zip *zip, struct proto_error *error)
{
    const char *cause = archive_error_string(zip->archive);

    if (archive_errno(zip->archive) == ENOMEM)
        return proto_no_memory(error);
    if (!cause)
        cause = "its size is not as stated";
    return proto_fail(error, PROTO_INVALID, "the zip file cannot be unpacked: %.*s",
                      (int)strcspn(cause, "\n"), cause);
}

/* A member is unpacked only as far as it is read, so data that its start gives away costs little.
 */
static void unpack_member(struct inspect_source *member, size_t end)
{
    struct zip *zip = member->context;
    char beyond;

    if (end <= zip->unpacked)
        return;
    if (end > INSPECT_HEAD_SIZE && member->bytes.size > LARGEST_MEMBER) {
        proto_fail(&member->error, PROTO_LIMIT, "it unpacks to %zu bytes, over the limit of 4 GiB",
                   member->bytes.size);
        return;
    }
    la_ssize_t count = 1;
    while (zip->unpacked < end && count > 0) {
        count = archive_read_data(zip->archive, (char *)member->bytes.data + zip->unpacked,
                                  end - zip->unpacked);
        zip->unpacked += count > 0 ? (size_t)count : 0;
    }
    /* The checksum is tested when the end is met. */
    if (count <= 0 ||
        (end == member->bytes.size && archive_read_data(zip->archive, &beyond, 1) != 0))
        fail_zip(zip, &member->error);
}

/* The images are decoded at once, since their bytes cannot be found again without unpacking. */
static int scan_contents(struct zip *zip, const char *name, struct inspect_source *member)
{
    struct inspect_scan scan = *zip->scan;
    struct inspect_reader *reader = scan.reader;
    struct inspect_bytes shown = inspect_string(name);
    size_t first = inspect_image_count(scan.collection);

    shown = inspect_after(shown, shown.size > LONGEST_NAME ? shown.size - LONGEST_NAME : 0);
    scan.incidental = !inspect_names_a_build(name);
    reader->source = member;
    int result = inspect_scan_member(&scan, shown, member->bytes);
    bool holds_code = result == 0 && inspect_image_count(scan.collection) > first;
    if (holds_code)
        inspect_fetch(member, member->bytes);
    reader->source = zip->source;
    if (member->error.code)
        return proto_fail(&reader->error, member->error.code, "member %s: %s", shown.data,
                          member->error.message);
    return holds_code ? inspect_decode_latest(&scan, first) : result;
}

static int scan_entry(struct zip *zip, struct archive_entry *entry)
{
    const struct inspect_scan *scan = zip->scan;
    const char *name = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "?";
    uint64_t size = (uint64_t)archive_entry_size(entry);

    if (archive_entry_filetype(entry) != AE_IFREG || size == 0 ||
        inspect_is_excluded(scan->collection, name))
        return 0;
    if (archive_entry_is_encrypted(entry)) {
        inspect_omit(&scan->collection->unreadable_parts, "%s(%s), which is encrypted",
                     scan->origin, name);
        return 0;
    }
    if (size > scan->collection->may_unpack)
        return proto_fail(&scan->reader->error, PROTO_LIMIT,
                          "its members unpack to over the limit of %d times its size",
                          INSPECT_MAX_RATIO);
    scan->collection->may_unpack -= size;
    char *memory = inspect_blank_memory(size);
    if (!memory)
        return proto_no_memory(&scan->reader->error);
    struct inspect_source member = {.bytes = {memory, size}, .fill = unpack_member, .context = zip};
    zip->unpacked = 0;
    int result = scan_contents(zip, name, &member);
    munmap(memory, size);
    return result;
}

static int next_entry(const struct zip *zip, struct archive_entry **entry)
{
    locale_t callers = uselocale(zip->utf8);
    int status = archive_read_next_header(zip->archive, entry);

    uselocale(callers);
    return status;
}

static int scan_entries(struct zip *zip)
{
    struct archive_entry *entry;
    int status;

    /* Only the directory at the end of the file shows that no member is missing. */
    if (archive_read_support_format_zip_seekable(zip->archive) != ARCHIVE_OK ||
        archive_read_set_seek_callback(zip->archive, seek) != ARCHIVE_OK ||
        archive_read_open2(zip->archive, zip, NULL, read_block, skip, NULL) != ARCHIVE_OK)
        return archive_errno(zip->archive) == ENOMEM
                   ? proto_no_memory(&zip->scan->reader->error)
                   : INSPECT_FAIL(zip->scan->reader,
                                  "truncated or corrupt: the zip file has no directory at its end");
    while ((status = next_entry(zip, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN)
        if (scan_entry(zip, entry) < 0)
            return -1;
    return status == ARCHIVE_EOF ? 0 : fail_zip(zip, &zip->scan->reader->error);
}

int inspect_scan_zip(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct zip zip = {
        .scan = scan, .source = scan->reader->source, .bytes = bytes, .unread = bytes.size};

    if (inspect_check_nesting(scan) < 0)
        return -1;
    if (!(zip.archive = archive_read_new()))
        return proto_no_memory(&scan->reader->error);
    zip.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    int result = scan_entries(&zip);
    archive_read_free(zip.archive);
    if (zip.utf8)
        freelocale(zip.utf8);
    proto_buffer_free(&zip.block);
    return result;
}
