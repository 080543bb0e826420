#include "client/inspect/input/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE 65536

struct inspect_disk {
    char *path;
    int descriptor; /* -1 once it is closed: a folder may hold more files than can be open */
    struct stat status;
    size_t page;
    bool *fetched; /* by page */
};

static int fail_errno(struct proto_error *error)
{
    return proto_fail(error, PROTO_INVALID, "%s", strerror(errno));
}

static int fail_changed(struct proto_error *error)
{
    return proto_fail(error, PROTO_INVALID, "it was truncated or changed while it was read");
}

static int read_whole(int descriptor, const struct stat *status, struct inspect_file *file,
                      struct proto_error *error)
{
    bool regular = S_ISREG(status->st_mode);
    struct proto_buffer buffer = {.limit = INSPECT_MAX_IMAGE + READ_SIZE};
    struct stat after;

    if (regular && (uint64_t)status->st_size > INSPECT_MAX_IMAGE)
        return proto_fail(error, PROTO_LIMIT, "it is over the limit of 1 GiB");
    bool whole = proto_buffer_read(&buffer, descriptor);
    file->memory = buffer.data;
    file->size = buffer.length;
    if (buffer.state == PROTO_BUFFER_AT_LIMIT)
        return proto_fail(error, PROTO_LIMIT, "a stream is over the limit of 1 GiB: give a file");
    if (!whole)
        return buffer.state ? proto_no_memory(error) : fail_errno(error);
    return regular && fstat(descriptor, &after) == 0 && after.st_size < status->st_size
               ? fail_changed(error)
               : 0;
}

/* Takes over the descriptor. */
static int prepare_parts(const char *path, int descriptor, const struct stat *status,
                         struct inspect_file *file, struct proto_error *error)
{
    struct inspect_disk *disk = file->disk = malloc(sizeof *disk);

    if (!disk) {
        close(descriptor);
        return proto_no_memory(error);
    }
    *disk = (struct inspect_disk){realpath(path, NULL), descriptor, *status, (size_t)getpagesize(),
                                  NULL};
    /* A file in memory has only its name under /proc. */
    if (!disk->path)
        disk->path = strdup(path);
    return disk->path ? 0 : proto_no_memory(error);
}

/* The memory takes up room only where it is written. */
static int reserve_memory(struct inspect_file *file, struct proto_error *error)
{
    size_t size = (size_t)file->disk->status.st_size;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        return proto_no_memory(error);
    file->memory = memory;
    file->size = size;
    /* One small part must not take up a huge page. */
    madvise(memory, size, MADV_NOHUGEPAGE);
    file->disk->fetched = calloc(size / file->disk->page + 1, sizeof(bool));
    return file->disk->fetched ? 0 : proto_no_memory(error);
}

static int open_file(const char *path, bool in_parts, struct inspect_file *file,
                     struct proto_error *error)
{
    bool standard = strcmp(path, "-") == 0;
    int descriptor = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (descriptor < 0)
        return fail_errno(error);
    int result = fstat(descriptor, &status) < 0 ? fail_errno(error) : 0;
    if (result == 0 && in_parts && !standard && S_ISREG(status.st_mode) &&
        status.st_size > READ_SIZE)
        return prepare_parts(path, descriptor, &status, file, error);
    if (result == 0)
        result = read_whole(descriptor, &status, file, error);
    if (!standard)
        close(descriptor);
    return result;
}

int inspect_load_file(const char *path, struct inspect_file *file, struct proto_error *error)
{
    return open_file(path, false, file, error);
}

int inspect_open_file(const char *path, struct inspect_file *file, struct proto_error *error)
{
    return open_file(path, true, file, error);
}

void inspect_close_file(struct inspect_file *file)
{
    if (!file->disk || file->disk->descriptor < 0)
        return;
    close(file->disk->descriptor);
    file->disk->descriptor = -1;
    free(file->disk->fetched);
    file->disk->fetched = NULL;
    if (file->memory)
        madvise(file->memory, file->size, MADV_DONTNEED);
}

void inspect_unload_file(struct inspect_file *file)
{
    inspect_close_file(file);
    if (!file->disk)
        free(file->memory);
    else if (file->memory)
        munmap(file->memory, file->size);
    if (file->disk)
        free(file->disk->path);
    free(file->disk);
    file->memory = file->disk = NULL;
}

/* False unless the part has bytes, and they lie in the whole. */
static bool find_offset(struct inspect_bytes whole, struct inspect_bytes part, size_t *offset)
{
    *offset = (uintptr_t)part.data - (uintptr_t)whole.data;
    return part.size && *offset < whole.size;
}

static int read_at(int descriptor, char *to, size_t size, size_t offset, struct proto_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, to + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return fail_changed(error);
        if (count < 0 && errno != EINTR)
            return fail_errno(error);
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

static bool is_unchanged(int descriptor, const struct stat *before)
{
    struct stat now;

    return fstat(descriptor, &now) == 0 && now.st_dev == before->st_dev &&
           now.st_ino == before->st_ino && now.st_size == before->st_size &&
           now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

int inspect_read_part(const struct inspect_file *file, struct inspect_bytes *part,
                      struct proto_buffer *buffer, struct proto_error *error)
{
    const struct inspect_disk *disk = file->disk;
    size_t offset;

    if (!disk || !find_offset(inspect_file_bytes(file), *part, &offset))
        return 0;
    if (part->size > INSPECT_MAX_IMAGE)
        return proto_fail(error, PROTO_LIMIT, "an image is over the limit of 1 GiB");
    if (!proto_buffer_reserve(buffer, part->size)) {
        proto_buffer_free(buffer);
        return proto_no_memory(error);
    }
    /* A pipe may have taken the file's name, and opening that would wait. */
    int descriptor = disk->descriptor >= 0 ? disk->descriptor
                                           : open(disk->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return errno == ENOENT ? fail_changed(error) : fail_errno(error);
    int result = read_at(descriptor, buffer->data, part->size, offset, error);
    if (!is_unchanged(descriptor, &disk->status))
        result = fail_changed(error);
    if (descriptor != disk->descriptor)
        close(descriptor);
    part->data = buffer->data;
    return result;
}

static void fetch_pages(struct inspect_source *source, size_t offset, size_t size)
{
    const struct inspect_file *file = source->file;
    const struct inspect_disk *disk = file->disk;
    size_t last = (offset + size - 1) / disk->page;

    for (size_t first = offset / disk->page, end; first <= last; first = end + 1) {
        for (end = first; end <= last && !disk->fetched[end]; end++)
            disk->fetched[end] = true;
        size_t from = first * disk->page,
               to = end * disk->page < file->size ? end * disk->page : file->size;
        if (end > first && read_at(disk->descriptor, (char *)file->memory + from, to - from, from,
                                   &source->error) < 0)
            return;
    }
}

void inspect_fetch(struct inspect_source *source, struct inspect_bytes part)
{
    size_t offset;

    if (source && source->file && source->file->disk && !source->error.code &&
        find_offset(inspect_file_bytes(source->file), part, &offset))
        fetch_pages(source, offset, part.size);
}

void inspect_release(struct inspect_source *source, struct inspect_bytes part)
{
    const struct inspect_disk *disk = source && source->file ? source->file->disk : NULL;
    size_t offset;

    if (!disk || !find_offset(inspect_file_bytes(source->file), part, &offset))
        return;
    /* The pages at its ends also hold its neighbours. */
    size_t first = (offset + disk->page - 1) / disk->page, end = (offset + part.size) / disk->page;
    if (end <= first || !memchr(disk->fetched + first, true, end - first))
        return;
    memset(disk->fetched + first, false, end - first);
    madvise((char *)source->file->memory + first * disk->page, (end - first) * disk->page,
            MADV_DONTNEED);
}

struct inspect_bytes inspect_look(struct inspect_source *source, struct inspect_bytes part,
                                  struct proto_buffer *buffer)
{
    if (source && source->file && !source->error.code)
        inspect_read_part(source->file, &part, buffer, &source->error);
    return source && source->error.code ? inspect_string("") : part;
}

/* Appends up to `most` bytes from that position of a source that is not whole. */
static void read_on(struct inspect_source *source, uint64_t position, size_t most,
                    struct proto_buffer *to)
{
    const struct inspect_disk *disk = source->file ? source->file->disk : NULL;
    size_t count = 1;

    if (disk)
        most = position < source->size
                   ? (size_t)least_of((int64_t)most, (int64_t)(source->size - position))
                   : 0;
    if (!source->error.code && !proto_buffer_reserve(to, most + 1))
        proto_no_memory(&source->error);
    if (disk && !source->error.code &&
        read_at(disk->descriptor, to->data + to->length, most, position, &source->error) == 0)
        to->length += most;
    if (disk && !source->error.code && !is_unchanged(disk->descriptor, &disk->status))
        fail_changed(&source->error);
    for (; !disk && most && count && !source->error.code; most -= count) {
        count = source->unpack(source, to->data + to->length, most);
        to->length += count;
    }
}

void inspect_begin_source(struct inspect_source *source)
{
    const struct inspect_file *file = source->file;

    if (file && !file->disk) {
        source->bytes = inspect_file_bytes(file);
        source->size = file->size;
        source->whole = true;
        return;
    }
    if (file)
        source->size = (uint64_t)file->disk->status.st_size;
    read_on(source, 0, INSPECT_START_SIZE, &source->held);
    source->bytes = (struct inspect_bytes){source->held.data, source->held.length};
    source->whole = !file && source->held.length < INSPECT_START_SIZE;
}

int inspect_take_whole(struct inspect_source *source, struct inspect_bytes *bytes, unsigned gib,
                       struct proto_error *error)
{
    if (!inspect_is_start(source, *bytes))
        return 0;
    struct proto_buffer *held = &source->held;
    uint64_t limit = (uint64_t)gib << 30;

    if (source->file) {
        if (reserve_memory(source->file, error) < 0)
            return -1;
        *bytes = source->bytes = inspect_file_bytes(source->file);
        inspect_fetch(source, inspect_first(*bytes, 1));
    } else {
        for (size_t before = 0;
             held->length > before && held->length <= limit && source->size <= limit;) {
            before = held->length;
            read_on(source, before,
                    source->size > before ? source->size - before : INSPECT_START_SIZE, held);
        }
        *bytes = source->bytes = (struct inspect_bytes){held->data, held->length};
        if (held->length > limit || source->size > limit)
            proto_fail(&source->error, PROTO_LIMIT, "it unpacks to over the limit of %u GiB", gib);
    }
    source->whole = true;
    if (source->error.code)
        *error = source->error;
    return source->error.code ? -1 : 0;
}

struct inspect_bytes inspect_next_piece(struct inspect_stream *stream, size_t most)
{
    struct inspect_source *source = stream->source;
    struct inspect_bytes piece =
        inspect_first(inspect_after(stream->bytes, stream->position), most);

    stream->buffer.length = 0;
    if (!inspect_is_start(source, stream->bytes) || (piece.size && !source->file)) {
        piece = inspect_look(source, piece, &stream->buffer);
    } else {
        read_on(source, stream->position, most, &stream->buffer);
        piece = (struct inspect_bytes){stream->buffer.data,
                                       source->error.code ? 0 : stream->buffer.length};
    }
    stream->position += piece.size;
    /* A zip file's directory is read first, so the position is no measure of progress. */
    if (source && source->progress.show) {
        source->streamed =
            (uint64_t)least_of((int64_t)(source->streamed + piece.size), (int64_t)source->size);
        source->progress.show(source->progress.context, source->streamed, source->size);
    }
    return piece;
}

int inspect_name_failure(struct proto_error *failure, const char *path,
                         const struct proto_error *cause)
{
    /* The end of a long path says the most, and the cause must fit after it. */
    size_t length = strlen(path), kept = length < 250 ? length : 250;

    return proto_fail(failure, cause->code, "%s%s: %s", kept < length ? "..." : "",
                      path + length - kept, cause->message);
}
