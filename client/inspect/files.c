/* Adds files, directories and standard input to a collection. */
#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/inspect/collection.h"
#include "client/inspect/formats.h"
#include "client/inspect/input/elf_file.h"

/* Triton's is a few KiB. Only beside its binary is a larger file worth parsing to be sure. */
#define LARGEST_METADATA (16 << 20)
#define LARGEST_LONE_METADATA (256 << 10)
#define LEAST_UNPACKED                                                                             \
    (64 << 20) /* that any file may unpack to, since xz and zstd outdo Deflate                     \
                */

/* Starts the scan of a file, under a copy of its name. False after recording a failure. */
static bool begin_file(struct inspect_collection *collection, const char *name,
                       struct inspect_scan *scan)
{
    struct inspect_reader *reader = &collection->readers[0];
    size_t size = strlen(name) + 1;
    char *origin = inspect_allocate(reader, size);

    *scan = (struct inspect_scan){.collection = collection,
                                  .reader = reader,
                                  .recognise = inspect_recognise,
                                  .origin = origin,
                                  .name = origin,
                                  .file = ARRAY_COUNT(struct inspect_file, collection->files)};
    reader->kernels.length = 0;
    if (origin && inspect_append(reader, &collection->files, &(struct inspect_file){0},
                                 sizeof(struct inspect_file)) == 0) {
        proto_clean_text(origin, size, name, size - 1);
        reader->error.code = PROTO_OK;
        return true;
    }
    inspect_fail_file(collection, SIZE_MAX, name, &reader->error);
    return false;
}

/* An input that was named and plainly holds nothing is a failure only if every input is such. */
static void pass_over_input(struct inspect_collection *collection, const char *path,
                            const char *cause)
{
    struct proto_error failure;

    proto_fail(&failure, PROTO_INVALID, "%s", cause);
    inspect_name_failure(&failure, path, &failure);
    if (!array_add(&collection->codeless_inputs, &failure, sizeof failure))
        array_add(&collection->failures, &failure, sizeof failure);
}

/* A single image is decoded at once, so that thousands of small files need not stay in memory. */
static int scan_contents(struct inspect_scan scan, struct inspect_bytes bytes,
                         const struct inspect_triton *triton, bool named)
{
    struct inspect_collection *collection = scan.collection;
    size_t first = inspect_image_count(collection);
    const char *why_empty = NULL;

    scan.why_empty = &why_empty;
    scan.incidental = !named;
    collection->may_unpack = most_of(
        (int64_t)inspect_full_size(scan.reader->source, bytes) * INSPECT_MAX_RATIO, LEAST_UNPACKED);
    if (inspect_recognise(&scan, bytes) < 0)
        return -1;
    if (triton && !inspect_is_gpu_machine(bytes))
        return INSPECT_FAIL(scan.reader, "it is not the binary of a Triton kernel");
    if (why_empty == inspect_no_code && named)
        pass_over_input(collection, scan.origin, why_empty);
    else if (why_empty && named)
        return INSPECT_FAIL(scan.reader, "%s", why_empty);
    if (why_empty)
        inspect_pass_over(&scan);
    if (!inspect_is_gpu_machine(bytes) || inspect_image_count(collection) == first)
        return 0;
    struct inspect_image *image = INSPECT_IMAGES(collection) + first;
    if (inspect_decode(&scan, image) < 0)
        return -1;
    return triton ? inspect_apply_triton(triton, image, &scan.reader->error) : 0;
}

/* `first` is the number of images before this file's. */
static void end_file(const struct inspect_scan *scan, size_t first, int result)
{
    struct inspect_collection *collection = scan->collection;
    struct inspect_file *file = &ARRAY_ITEMS(struct inspect_file, collection->files)[scan->file];

    if (result < 0 || inspect_failed(scan->reader)) {
        collection->images.length = first * sizeof(struct inspect_image);
        inspect_fail_file(collection, scan->file, scan->origin, &scan->reader->error);
    }
    if (inspect_has_undecoded(collection, first))
        inspect_close_file(file);
    else
        inspect_unload_file(file);
}

/* A recording that lies among builds does not take their place unasked. */
static void weigh_recordings(struct inspect_collection *collection, size_t images, size_t yield)
{
    collection->launches.asked_for |=
        inspect_image_count(collection) == images && inspect_yield(collection) > yield;
}

static void add_bytes(struct inspect_collection *collection, const char *name,
                      struct inspect_bytes bytes, const struct inspect_triton *triton)
{
    size_t first = inspect_image_count(collection), yield = inspect_yield(collection);
    struct inspect_scan scan;

    if (begin_file(collection, name, &scan))
        end_file(&scan, first, scan_contents(scan, bytes, triton, true));
    weigh_recordings(collection, first, yield);
}

void inspect_add_bytes(struct inspect_collection *collection, const char *name,
                       struct inspect_bytes bytes)
{
    add_bytes(collection, name, bytes, NULL);
}

void inspect_add_triton(struct inspect_collection *collection, const char *name,
                        struct inspect_bytes binary, const char *metadata)
{
    struct inspect_triton triton;
    struct proto_error cause;
    int found = inspect_parse_triton(inspect_string(metadata), true, &triton, &cause);

    if (found == 0)
        proto_fail(&cause, PROTO_INVALID, "its metadata is not that of a Triton kernel");
    if (found > 0)
        add_bytes(collection, name, binary, &triton);
    else
        inspect_fail_file(collection, SIZE_MAX, name, &cause);
}

static void add_contents(struct inspect_collection *collection, const char *path,
                         const struct inspect_triton *triton, bool named)
{
    size_t first = inspect_image_count(collection);
    struct inspect_scan scan;

    if (!begin_file(collection, strcmp(path, "-") == 0 ? "standard input" : path, &scan))
        return;
    struct inspect_file *file = &ARRAY_ITEMS(struct inspect_file, collection->files)[scan.file];
    int result = inspect_open_file(path, file, &scan.reader->error);
    struct inspect_source source = {.file = file, .progress = collection->progress};
    scan.reader->source = &source;
    scan.path = strcmp(path, "-") == 0 ? NULL : path;
    if (result == 0)
        inspect_begin_source(&source);
    if (result == 0 && !source.error.code)
        result = scan_contents(scan, source.bytes, triton, named);
    proto_buffer_free(&source.held);
    scan.reader->source = NULL;
    if (source.error.code) {
        scan.reader->error = source.error;
        result = -1;
    }
    end_file(&scan, first, result);
}

/* The suffix, if it is one that Triton gives to a kernel's files. */
static const char *triton_suffix(const char *path)
{
    static const char *const suffixes[] = {".json", ".cubin", ".hsaco", ".ptx",   ".amdgcn",
                                           ".llir", ".ttir",  ".ttgir", ".source"};
    const char *suffix = strrchr(path, '.');

    for (size_t i = 0; suffix && i < COUNT_OF(suffixes); i++)
        if (strcmp(suffix, suffixes[i]) == 0)
            return suffix;
    return NULL;
}

static bool lies_beside_binary(const char *json)
{
    int stem = (int)(strlen(json) - strlen(".json"));
    char cubin[PATH_MAX + 16], hsaco[PATH_MAX + 16];

    snprintf(cubin, sizeof cubin, "%.*s.cubin", stem, json);
    snprintf(hsaco, sizeof hsaco, "%.*s.hsaco", stem, json);
    return access(cubin, F_OK) == 0 || access(hsaco, F_OK) == 0;
}

/* Reads the file if it may be Triton's metadata. Returns as inspect_parse_triton(). */
static int load_triton(const char *path, struct inspect_triton *triton, struct proto_error *error)
{
    SCOPED(inspect_unload_file) struct inspect_file file = {0};
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > LARGEST_METADATA)
        return 0;
    bool beside_binary = lies_beside_binary(path);
    if (!beside_binary && status.st_size > LARGEST_LONE_METADATA)
        return 0;
    if (inspect_load_file(path, &file, error) < 0)
        return -1;
    return inspect_parse_triton(inspect_file_bytes(&file), beside_binary, triton, error);
}

/* Any file of a Triton kernel stands for the kernel. In a directory, only its JSON does. */
static void add_file(struct inspect_collection *collection, const char *path, bool named)
{
    const char *suffix = triton_suffix(path);
    struct inspect_triton triton;
    struct proto_error error;
    char sibling[PATH_MAX + 8];
    int found = 0;

    if (suffix) {
        snprintf(sibling, sizeof sibling, "%.*s.json", (int)(suffix - path), path);
        found = load_triton(sibling, &triton, &error);
    }
    if (found == 0) {
        add_contents(collection, path, NULL, named);
    } else if (!named && strcmp(suffix, ".json") != 0) {
        return;
    } else if (found < 0) {
        inspect_fail_file(collection, SIZE_MAX, sibling, &error);
    } else {
        snprintf(sibling, sizeof sibling, "%.*s%s", (int)(suffix - path), path,
                 triton.binary_suffix);
        add_contents(collection, sibling, &triton, true);
    }
}

static void fail_path(struct inspect_collection *collection, const char *path, const char *cause)
{
    struct proto_error error;

    proto_fail(&error, PROTO_INVALID, "%s", cause);
    inspect_fail_file(collection, SIZE_MAX, path, &error);
}

static bool lies_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 &&
           (path[length] == '/' || !path[length] || length == 1);
}

/*
 * A link counts unless it leads to what the walk meets anyway, as libx.so.1 does, or to a folder
 * above the walk's own. Returns whether it is one to a folder that is to be walked.
 */
static bool add_link(struct inspect_collection *collection, const char *path, const char *root)
{
    SCOPED_FREE char *real = realpath(path, NULL);
    struct stat status = {0};

    if (!real && inspect_names_an_input(path)) {
        fail_path(collection, path, "it is a link that leads nowhere");
    } else if (!real || !lies_within(real, root)) {
        if (!real || lies_within(root, real) || stat(real, &status) < 0 ||
            !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
            inspect_omit(&collection->other_entries, "%s", path);
        else if (S_ISREG(status.st_mode))
            add_file(collection, path, false);
    }
    return S_ISDIR(status.st_mode);
}

/* Several links may lead to one folder. */
static bool is_new_folder(struct set *folders, const struct stat *status)
{
    uint64_t identity[] = {status->st_dev, status->st_ino};
    size_t before = folders->count;

    return !set_add(folders, identity) || folders->count > before;
}

static int compare_entries(const FTSENT **one, const FTSENT **other)
{
    return strcmp((*one)->fts_name, (*other)->fts_name);
}

static void walk(struct inspect_collection *collection, FTS *tree, const char *root)
{
    SCOPED_SET folders = SET_OF_KEYS(uint64_t[2]);
    size_t root_length = 0;

    for (FTSENT *entry; (entry = fts_read(tree));) {
        int kind = entry->fts_info;

        if (entry->fts_level == FTS_ROOTLEVEL)
            root_length = entry->fts_pathlen + (entry->fts_path[entry->fts_pathlen - 1] != '/');
        if (kind == FTS_DP)
            continue;
        if ((entry->fts_level > FTS_ROOTLEVEL &&
             inspect_is_excluded(collection, entry->fts_path + root_length)) ||
            (kind == FTS_D && !is_new_folder(&folders, entry->fts_statp)))
            fts_set(tree, entry, FTS_SKIP);
        else if (kind == FTS_F && strncmp(entry->fts_name, "__grp__", 7) != 0)
            add_file(collection, entry->fts_path, false);
        else if ((kind == FTS_SL || kind == FTS_SLNONE) &&
                 add_link(collection, entry->fts_path, root))
            fts_set(tree, entry, FTS_FOLLOW);
        else if (kind == FTS_DEFAULT)
            inspect_omit(&collection->other_entries, "%s", entry->fts_path);
        else if (entry->fts_errno)
            fail_path(collection, entry->fts_path, strerror(entry->fts_errno));
    }
}

static void add_directory(struct inspect_collection *collection, const char *path)
{
    size_t before = inspect_yield(collection) + collection->failures.length;
    SCOPED_FREE char *root = realpath(path, NULL);
    FTS *tree = root ? fts_open((char *[]){(char *)path, NULL},
                                FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_entries)
                     : NULL;

    if (tree) {
        walk(collection, tree, root);
        fts_close(tree);
    }
    if (!tree)
        fail_path(collection, path, strerror(errno));
    else if (inspect_yield(collection) + collection->failures.length == before)
        pass_over_input(collection, path, "no file in it holds GPU code");
}

void inspect_add_path(struct inspect_collection *collection, const char *path)
{
    size_t images = inspect_image_count(collection), yield = inspect_yield(collection);
    struct stat status;

    if (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        add_directory(collection, path);
    else
        add_file(collection, path, true);
    weigh_recordings(collection, images, yield);
}
