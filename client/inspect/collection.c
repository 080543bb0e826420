#include "client/inspect/collection.h"

#include <ctype.h>
#include <fnmatch.h>
#include <libelf.h>
#include <stdlib.h>

#include "client/inspect/input/text.h"

const char inspect_no_code[] = "it holds no GPU code";

struct inspect_collection *inspect_collection_new(const char *pattern)
{
    struct inspect_collection *collection = calloc(1, sizeof *collection);

    /* With room for one failure, running out of memory later cannot pass for success. */
    bool made =
        collection && proto_buffer_reserve(&collection->failures, 2 * sizeof(struct proto_error));
    for (size_t i = 0; made && i < INSPECT_MAX_THREADS; i++)
        made = inspect_reader_init(&collection->readers[i], pattern);
    if (!made) {
        inspect_collection_free(collection);
        return NULL;
    }
    collection->recorded_names = SET_OF_KEYS(uint64_t);
    elf_version(EV_CURRENT);
    return collection;
}

void inspect_collection_free(struct inspect_collection *collection)
{
    if (!collection)
        return;
    ARRAY_EACH (struct inspect_file, file, collection->files)
        inspect_unload_file(file);
    for (size_t i = 0; i < INSPECT_MAX_THREADS; i++)
        inspect_reader_free(&collection->readers[i]);
    set_free(&collection->launches.launched);
    set_free(&collection->launches.overlaps);
    set_free(&collection->launches.placements);
    set_free(&collection->launches.gpus);
    set_free(&collection->recorded_names);
    ARRAY_EACH (struct proto_buffer, bytes, collection->kept)
        proto_buffer_free(bytes);
    proto_buffer_free(&collection->kept);
    proto_buffer_free(&collection->passed_over);
    proto_buffer_free(&collection->reports);
    proto_buffer_free(&collection->exclusions);
    proto_buffer_free(&collection->codeless_inputs);
    proto_buffer_free(&collection->files);
    proto_buffer_free(&collection->images);
    proto_buffer_free(&collection->failures);
    free(collection);
}

void inspect_fail_file(struct inspect_collection *collection, size_t file, const char *origin,
                       const struct proto_error *cause)
{
    struct proto_error failure;

    if (file < ARRAY_COUNT(struct inspect_file, collection->files)) {
        bool *failed = &ARRAY_ITEMS(struct inspect_file, collection->files)[file].failed;
        if (*failed)
            return;
        *failed = true;
    }
    inspect_name_failure(&failure, origin, cause);
    proto_buffer_append(&collection->failures, (const char *)&failure, sizeof failure);
}

const struct proto_error *inspect_failure(const struct inspect_collection *collection, size_t index)
{
    if (index >= ARRAY_COUNT(struct proto_error, collection->failures))
        return NULL;
    return &ARRAY_ITEMS(struct proto_error, collection->failures)[index];
}

void inspect_omit(struct inspect_omission *omission, const char *format, ...)
{
    if (omission->count++)
        return;
    FORMAT_ARGUMENTS(omission->first, format);
}

static void note_omission(const struct inspect_omission *omission, const char *what,
                          struct proto_notes *notes)
{
    if (omission->count == 1)
        proto_notef(notes, "passed over, %s: %s", what, omission->first);
    else if (omission->count)
        proto_notef(notes, "passed over, %s: %s and %zu more", what, omission->first,
                    omission->count - 1);
}

void inspect_note_omissions(const struct inspect_collection *collection, struct proto_notes *notes)
{
    note_omission(&collection->unreadable_parts, "as unreadable", notes);
    note_omission(&collection->excluded, "as excluded", notes);
}

void inspect_note_asides(const struct inspect_collection *collection, struct proto_notes *notes)
{
    note_omission(&collection->codeless_files, "as holding no GPU code", notes);
    note_omission(&collection->other_entries, "as neither a file nor a folder, nor a link to one",
                  notes);
    note_omission(&collection->prelink_copies, "as the linked code replaces it", notes);
}

struct passed_over {
    uint64_t series;
    const char *origin;
};

struct report {
    uint64_t stem;
    struct proto_error failure;
};

/* Hashes the origin up to the first dot of the file's own name. */
static uint64_t hash_stem(uint64_t hash, const char *origin, bool with_digits)
{
    const char *slash = strrchr(origin, '/'), *last = slash ? slash : origin,
               *member = strrchr(last, '(');

    last = member ? member : last;
    for (const char *at = origin; *at && (at < last || *at != '.'); at++)
        hash = !with_digits && isdigit((unsigned char)*at) ? hash : hash_bytes(hash, at, 1);
    return hash;
}

/* The files of a job's ranks share this, since their names differ only in digits. */
static uint64_t hash_series(const struct inspect_scan *scan)
{
    const char *suffix = strrchr(scan->name, '.');

    return hash_stem(hash_text(HASH_START, suffix && !strchr(suffix, '/') ? suffix : "."),
                     scan->origin, false);
}

void inspect_count_recording(const struct inspect_scan *scan)
{
    uint64_t series = hash_series(scan), stem = hash_stem(HASH_START, scan->origin, true);
    struct set *names = &scan->collection->recorded_names;

    scan->collection->launches.recordings++;
    if (!set_add(names, &series) || !set_add(names, &stem))
        proto_no_memory(&scan->reader->error);
}

int inspect_await_export(const struct inspect_scan *scan)
{
    struct report report = {.stem = hash_stem(HASH_START, scan->origin, true)};

    inspect_name_failure(&report.failure, scan->origin, &scan->reader->error);
    scan->reader->error.code = PROTO_OK;
    return inspect_append(scan->reader, &scan->collection->reports, &report, sizeof report);
}

void inspect_pass_over(const struct inspect_scan *scan)
{
    struct passed_over file = {hash_series(scan), scan->origin};

    inspect_omit(&scan->collection->codeless_files, "%s", scan->origin);
    inspect_append(scan->reader, &scan->collection->passed_over, &file, sizeof file);
}

void inspect_end_adding(struct inspect_collection *collection)
{
    struct proto_error cause;

    /* A recording that was cut early, or whose start is damaged, shows only by its name. */
    proto_fail(&cause, PROTO_INVALID,
               "it is named like the recordings beside it, but shows no launch");
    ARRAY_EACH (struct passed_over, file, collection->passed_over)
        if (set_find(&collection->recorded_names, &file->series))
            inspect_fail_file(collection, SIZE_MAX, file->origin, &cause);
    ARRAY_EACH (struct report, report, collection->reports)
        if (!set_find(&collection->recorded_names, &report->stem))
            array_add(&collection->failures, &report->failure, sizeof report->failure);
    proto_buffer_free(&collection->reports);
    proto_buffer_free(&collection->passed_over);
    if (inspect_yield(collection) == 0)
        ARRAY_EACH (struct proto_error, failure, collection->codeless_inputs)
            array_add(&collection->failures, failure, sizeof *failure);
    collection->codeless_inputs.length = 0;
}

/* As in .gitignore, a glob may match any run of a path's parts. */
bool inspect_is_excluded(struct inspect_collection *collection, const char *path)
{
    ARRAY_EACH (const char *, glob, collection->exclusions) {
        for (const char *part = path; part; part = inspect_past(part, "/")) {
            if (fnmatch(*glob, part, FNM_LEADING_DIR) != 0)
                continue;
            inspect_omit(&collection->excluded, "%s", path);
            return true;
        }
    }
    return false;
}

bool inspect_has_undecoded(const struct inspect_collection *collection, size_t first)
{
    for (size_t i = first; i < inspect_image_count(collection); i++)
        if (!INSPECT_IMAGES(collection)[i].decoded)
            return true;
    return false;
}

void inspect_begin_group(const struct inspect_scan *scan)
{
    scan->collection->groups++;
}

struct inspect_image *inspect_add_image(const struct inspect_scan *scan, enum inspect_form form,
                                        struct inspect_packed packed)
{
    struct proto_buffer *images = &scan->collection->images;
    struct inspect_image image = {.origin = scan->origin,
                                  .file = scan->file,
                                  .group = scan->collection->groups,
                                  .form = form,
                                  .linkage = scan->linkage,
                                  .packed = packed,
                                  .size = packed.size,
                                  .decoded = form == INSPECT_OPAQUE_IR};

    if (inspect_append(scan->reader, images, &image, sizeof image) < 0)
        return NULL;
    return (struct inspect_image *)(images->data + images->length) - 1;
}

int inspect_add_bare_image(const struct inspect_scan *scan, struct inspect_bytes header,
                           struct inspect_packed packed)
{
    bool nvidia = inspect_integer(header, offsetof(Elf64_Ehdr, e_machine), 2) == EM_CUDA;

    inspect_begin_group(scan);
    struct inspect_image *image =
        inspect_add_image(scan, nvidia ? INSPECT_CUBIN : INSPECT_CODE_OBJECT, packed);
    if (!image)
        return -1;
    if (nvidia)
        proto_name_sm(image->target, inspect_cubin_sm(header));
    else
        inspect_name_gfx(image->target, inspect_integer(header, EI_ABIVERSION, 1),
                         inspect_integer(header, offsetof(Elf64_Ehdr, e_flags), 4));
    return 0;
}

size_t inspect_find_group(const struct inspect_collection *collection,
                          const struct inspect_image *image, const struct inspect_image **first)
{
    size_t count = inspect_image_count(collection);
    const struct inspect_image *images = INSPECT_IMAGES(collection), *end = image;

    *first = image;
    if (inspect_is_recording(image))
        return 1;
    while (*first > images && (*first)[-1].group == image->group)
        --*first;
    while (end < images + count && end->group == image->group)
        end++;
    return (size_t)(end - *first);
}
