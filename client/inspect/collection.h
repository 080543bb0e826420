/*
 * The GPU code in a set of files. Opening only finds the images. They are decoded when a search
 * needs them, on several threads.
 */
#ifndef INSPECT_COLLECTION_H
#define INSPECT_COLLECTION_H

#include <pthread.h>

#include "client/inspect/occd_inspect.h"
#include "client/inspect/reader.h"

struct inspect_collection;

/* Keeps only the kernels that match the borrowed glob; all for NULL. NULL without memory. */
struct inspect_collection *inspect_collection_new(const char *pattern);

/* Accepts NULL. Every image, kernel and name goes with the collection. */
void inspect_collection_free(struct inspect_collection *collection);

/*
 * Adds a file, a directory with all below it, or standard input for "-". Additions come before
 * any search. A file that cannot be read adds a failure and no kernel.
 */
void inspect_add_path(struct inspect_collection *collection, const char *path);

/* The same for bytes, which are borrowed for the life of the collection. */
void inspect_add_bytes(struct inspect_collection *collection, const char *name,
                       struct inspect_bytes bytes);

/* The same for a Triton kernel's binary, with its metadata as JSON text. */
void inspect_add_triton(struct inspect_collection *collection, const char *name,
                        struct inspect_bytes binary, const char *metadata);

/* What an audit will ask, so that a search need not decode more than that takes. */
struct inspect_interest {
    bool needs_every_wait; /* A join then also searches the kernels that never ran. */
    bool counts_gaps;      /* It has no grid to judge for kernels that the device cannot load. */
};

struct inspect_search {
    const struct proto_device *device; /* only the images that it would load, or NULL */
    const char *arch;                  /* only this target, or NULL */
    bool ptx;                          /* kernels that exist only as PTX, too */
    bool waits;                        /* read the kernels' code for their waits */
    struct inspect_interest interest;
    /* This is as in struct inspect_reader. Every search that has it must have the same names. */
    const struct set *launched;
    void (*progress)(void *context, size_t done, size_t total); /* or NULL */
    void *context;
};

/* The kernels of a search, in the order of the files. The caller frees `kernels`. */
struct inspect_found {
    const struct inspect_kernel **kernels;
    size_t count;
    size_t unread; /* images of intermediate code that were passed over */
    const struct inspect_image *first_unread; /* or NULL */
    /* Groups that offer the search only intermediate code, and those that offer it nothing. */
    size_t unfinished, unsuited;
    const struct inspect_image *first_unsuited; /* or NULL */
};

/* Fails only without memory. A corrupt image adds a failure, and its file gives no kernel. */
int inspect_find(struct inspect_collection *collection, const struct inspect_search *search,
                 struct inspect_found *found, struct proto_error *error);

/* A failure names its file and the cause. NULL after the last. */
const struct proto_error *inspect_failure(const struct inspect_collection *collection,
                                          size_t index);

/* Add a note for each reason for which something was passed over. No result depends on an aside. */
void inspect_note_omissions(const struct inspect_collection *collection, struct proto_notes *notes);
void inspect_note_asides(const struct inspect_collection *collection, struct proto_notes *notes);

/* Adds the failures that depend on the whole input. Each search starts with it. */
void inspect_end_adding(struct inspect_collection *collection);

/* Whether a glob of occd_build_exclude() matches this path within a folder or an archive. */
bool inspect_is_excluded(struct inspect_collection *collection, const char *path);

/* A kernel, or a module without readable names, that a device cannot load as it is. */
struct inspect_gap {
    const struct inspect_image *image;
    const struct inspect_kernel *kernel; /* or NULL */
    enum occd_absence why;
    const char *built_for;
};

/* Appends to an array of gaps, for the search's device. Fails only without memory. */
int inspect_find_gaps(struct inspect_collection *collection, const struct inspect_search *search,
                      struct proto_buffer *gaps, struct proto_error *error);

/* The images of the same module, which are together. Returns how many they are. */
size_t inspect_find_group(const struct inspect_collection *collection,
                          const struct inspect_image *image, const struct inspect_image **first);

/* Fails with the message for a pattern that matched nothing, which names a near miss. */
int inspect_fail_no_match(const struct inspect_collection *collection, const char *pattern,
                          struct proto_error *error);

/* Writes the targets, such as "sm_80, sm_90 (PTX)": of the kernels, or for NULL of all images. */
void inspect_list_targets(const struct inspect_collection *collection,
                          const struct inspect_found *found, char *text, size_t size);

/* The distinct launches of all of a collection's recordings. */

/* Flags of a shape: how its recording gives the figures, and what else it shows. */
enum inspect_trait {
    INSPECT_ONE_SMEM = 1,    /* `smem` includes the static shared memory */
    INSPECT_NVIDIA_NAME = 2, /* the name is in the words of NVIDIA's demangler */
    INSPECT_CLUSTERED = 4,   /* the launch has the cluster attribute, even if of one block */
    /* Only the record of `occ run` has these. */
    INSPECT_CU_MODE = 8,
    INSPECT_TENSOR_MEMORY = 16,
    INSPECT_DYNAMIC_STACK = 32,
    INSPECT_UNFINISHED = 64, /* It stays apart, so that no other rank's end excuses it. */
};

/* What tells launches apart. It has no padding. */
struct inspect_shape {
    const struct inspect_name *name;
    const struct occd_recorded_gpu *gpu; /* or NULL */
    struct inspect_figures figures;
    struct inspect_launch launch;
    int32_t vendor, traits;
    /* The waits are known only where the recording has read the code that ran. */
    int32_t waits, waits_for;
    int64_t setmaxnreg;
};

/* What the launching call shows. A trace may have lost it for some launches of a shape. */
struct inspect_call {
    int32_t cooperative;
    int32_t plain; /* it has no way to set a cluster size */
};

struct inspect_launched {
    struct inspect_shape shape;
    int64_t count;
    struct inspect_call call;
    bool finished;
    const struct inspect_image *image; /* stands for the first recording that has it */
};

/* Positions of launches that ran at the same time. Each pair is there once, the lower first. */
struct inspect_overlap {
    uint32_t one, other;
};

/* A stream on which the launch at that position ran. */
struct inspect_placement {
    uint32_t launched, gpu;
    int64_t stream;
};

struct inspect_launches {
    struct set launched, overlaps, placements;
    uint32_t gpu_count; /* of all recorded processes */
    int64_t hidden;     /* launches of graphs whose kernels are not shown */
    const char *hidden_step;
    bool at_limit;   /* the failure has been recorded, and later recordings add nothing */
    struct set gpus; /* recording.c keeps one for each model here */
    size_t recordings;
    bool asked_for; /* a recording was named, or lay in a folder or an archive without builds */
};

/* The inside of a collection, as scanners fill it. They find images; decoders read those later. */

#define INSPECT_MAX_THREADS 8

/* A scan's `why_empty` for a binary or an archive that was read whole, and has no GPU code. */
extern const char inspect_no_code[];

#define INSPECT_MAX_RATIO 1032 /* of all that a file unpacks to: the most that Deflate reaches */

/* So many of the bytes that a test or a scanner is given have been fetched. */
#define INSPECT_HEAD_SIZE 512

/* Things that were passed over for one reason. */
struct inspect_omission {
    size_t count;
    char first[PROTO_REASON_SIZE];
};

struct inspect_collection {
    struct proto_buffer files;    /* of struct inspect_file */
    struct proto_buffer images;   /* of struct inspect_image; a group's are together */
    struct proto_buffer failures; /* of struct proto_error */
    struct proto_buffer kept;     /* of struct proto_buffer: unpacked bytes that images lie in */
    size_t kept_size;
    size_t groups;
    struct inspect_launches launches;
    struct inspect_progress progress; /* of the file that is being added */
    uint64_t may_unpack; /* bytes that the file in hand has left, by INSPECT_MAX_RATIO */
    struct inspect_omission codeless_files, other_entries, unreadable_parts, prelink_copies;
    struct inspect_omission excluded;
    struct proto_buffer passed_over; /* the series and the origin of each such file */
    struct proto_buffer reports;     /* the stem and the failure of each */
    struct set recorded_names;       /* the hashes of each recording's series and stem */
    struct proto_buffer exclusions;  /* of globs */
    struct proto_buffer
        codeless_inputs; /* of failures, which count only if no input gives anything */
    struct inspect_reader readers[INSPECT_MAX_THREADS];
};

/* Where a scanner stands. */
struct inspect_scan {
    struct inspect_collection *collection;
    struct inspect_reader *reader;
    /* The way back in, for a container whose members may be anything. */
    int (*recognise)(const struct inspect_scan *scan, struct inspect_bytes bytes);
    const char *origin;
    const char *name; /* of the file or the member, without the suffix of a compression */
    const char *path; /* of the bytes in hand, if they are all of a file; or NULL */
    size_t file;
    unsigned depth;
    enum inspect_linkage linkage;
    bool incidental;        /* it was only found in a folder or an archive */
    const char **why_empty; /* where to say what a file is, if it holds no GPU code */
};

/* Records a failure, once for each file. `file` is SIZE_MAX where no file's kernels are to go. */
void inspect_fail_file(struct inspect_collection *collection, size_t file, const char *origin,
                       const struct proto_error *cause);

/* Counts one more, and keeps the description of the first. */
void inspect_omit(struct inspect_omission *omission, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Counts a file that was found, and holds nothing. */
void inspect_pass_over(const struct inspect_scan *scan);

/* Sets the reader's error about a profiler's report aside, in case its export turns up. */
int inspect_await_export(const struct inspect_scan *scan);

/* Counts a recording that shows launches. */
void inspect_count_recording(const struct inspect_scan *scan);

#define INSPECT_IMAGES(collection) ARRAY_ITEMS(struct inspect_image, (collection)->images)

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

/* Whether an image from `first` on still needs its bytes. */
bool inspect_has_undecoded(const struct inspect_collection *collection, size_t first);

/* Later images are alternatives to one another, until the next call. */
void inspect_begin_group(const struct inspect_scan *scan);
/* The image is valid until the next one is added. NULL with the reader's error set. */
struct inspect_image *inspect_add_image(const struct inspect_scan *scan, enum inspect_form form,
                                        struct inspect_packed packed);
/* A cubin or code object outside any container, given its ELF header. */
int inspect_add_bare_image(const struct inspect_scan *scan, struct inspect_bytes header,
                           struct inspect_packed packed);

/* Starts a thread whose stack is large enough for the demangler. The caller joins it. */
bool inspect_start_thread(pthread_t *thread, void *(*run)(void *context), void *context);

/* These two also find the waits, since the images' bytes will be gone. This one uses no thread. */
int inspect_decode(const struct inspect_scan *scan, struct inspect_image *image);

/* Decodes every image from `first` on. It records a failure itself. */
int inspect_decode_latest(const struct inspect_scan *scan, size_t first);

#endif
