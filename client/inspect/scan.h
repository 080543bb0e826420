/* The inside of a collection, as scanners fill it. They find images; decoders read those later. */
#ifndef INSPECT_SCAN_H
#define INSPECT_SCAN_H

#include "client/inspect/collection.h"
#include "client/inspect/reader.h"
#include "client/inspect/recordings/launches.h"

#define INSPECT_MAX_THREADS 8
#define INSPECT_MAX_RATIO 1032 /* of all that a file unpacks to: the most that Deflate reaches */
#define INSPECT_HEAD_SIZE                                                                          \
    512 /* of the bytes that a test or a scanner is given, these are fetched */
#define INSPECT_MAX_NESTING 4 /* archives within archives */

/* Things that were passed over for one reason. */
struct inspect_omission {
    size_t count;
    char first[PROTO_REASON_SIZE];
};

struct inspect_collection {
    struct proto_buffer files;    /* of struct inspect_file */
    struct proto_buffer images;   /* of struct inspect_image; a group's are together */
    struct proto_buffer failures; /* of struct proto_error */
    size_t groups;
    struct inspect_launches launches;
    struct inspect_progress progress; /* of the file that is being added */
    uint64_t may_unpack; /* bytes that the file in hand has left, by INSPECT_MAX_RATIO */
    struct inspect_omission foreign_files, other_entries, unreadable_parts, prelink_copies;
    struct inspect_omission damaged_recordings; /* among the unreadable parts */
    struct inspect_reader readers[INSPECT_MAX_THREADS];
};

/* Where a scanner stands. */
struct inspect_scan {
    struct inspect_collection *collection;
    struct inspect_reader *reader;
    /* The way back in, for a container whose members may be anything. */
    int (*recognise)(const struct inspect_scan *scan, struct inspect_bytes bytes);
    const char *origin;
    const char *path; /* of the bytes in hand, if they are all of a file; or NULL */
    size_t file;
    unsigned depth;
    enum inspect_linkage linkage;
    bool incidental;      /* it was only found in a folder or a wheel, and may be a README */
    const char **foreign; /* where to say what a file is, if it holds no GPU code */
};

void inspect_fail_file(struct inspect_collection *collection, size_t file, const char *origin,
                       const struct proto_error *cause);
void inspect_omit(struct inspect_omission *omission, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether a name says that its file is for these readers, wherever it is found. */
bool inspect_names_a_build(const char *name);

/* Reads one member of an archive. Its errors and images get its name. */
int inspect_scan_member(const struct inspect_scan *scan, struct inspect_bytes name,
                        struct inspect_bytes contents);
int inspect_check_nesting(const struct inspect_scan *scan);

static inline size_t inspect_image_count(const struct inspect_collection *collection)
{
    return ARRAY_COUNT(struct inspect_image, collection->images);
}

/* Grows with each image, and with each recording that shows a launch. */
static inline size_t inspect_yield(const struct inspect_collection *collection)
{
    return inspect_image_count(collection) + collection->launches.recordings;
}

static inline bool inspect_has_failed(const struct inspect_collection *collection,
                                      const struct inspect_image *image)
{
    return ARRAY_ITEMS(struct inspect_file, collection->files)[image->file].failed;
}

/* Later images are alternatives to one another, until the next call. */
void inspect_begin_group(const struct inspect_scan *scan);
/* The image is valid until the next one is added. NULL with the reader's error set. */
struct inspect_image *inspect_add_image(const struct inspect_scan *scan, enum inspect_form form,
                                        struct inspect_packed packed);
/* A cubin or code object outside any container, given its ELF header. */
int inspect_add_bare_image(const struct inspect_scan *scan, struct inspect_bytes header,
                           struct inspect_packed packed);

#endif
