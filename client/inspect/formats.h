/*
 * The test and the scanner of each format. recognise.c has the table that chooses among them. A
 * test is given the first bytes, what inspect_peek_json() gives (`head`), or the whole text.
 */
#ifndef INSPECT_FORMATS_H
#define INSPECT_FORMATS_H

#include "client/inspect/collection.h"
#include "client/inspect/input/table.h"

#define INSPECT_MAX_MEMBER_GIB 4 /* of a binary that is unpacked */

/* Adds the images and launches in the bytes. If there is none, *scan->why_empty says why. */
int inspect_recognise(const struct inspect_scan *scan, struct inspect_bytes bytes);

/* Whether a file's name says that it is a build, a recording or an archive. */
bool inspect_names_an_input(const char *name);

/* containers/archive.c */
int inspect_scan_ar(const struct inspect_scan *scan, struct inspect_bytes bytes);
int inspect_scan_gzip(const struct inspect_scan *scan, struct inspect_bytes bytes);
bool inspect_is_compressed(struct inspect_bytes bytes);
int inspect_scan_compressed(const struct inspect_scan *scan, struct inspect_bytes bytes);
int inspect_scan_zip(const struct inspect_scan *scan, struct inspect_bytes bytes);
bool inspect_is_tar(struct inspect_bytes bytes);
int inspect_scan_tar(const struct inspect_scan *scan, struct inspect_bytes bytes);
bool inspect_is_cupy(struct inspect_bytes bytes);
int inspect_scan_cupy(const struct inspect_scan *scan, struct inspect_bytes bytes);
bool inspect_is_notebook(struct inspect_bytes bytes);
int inspect_scan_notebook(const struct inspect_scan *scan, struct inspect_bytes bytes);

/* containers/host.c */
int inspect_scan_host(const struct inspect_scan *scan, struct inspect_bytes bytes);
/* Searches bytes of any format for the GPU code that they embed. */
int inspect_scan_data(const struct inspect_scan *scan, struct inspect_bytes bytes);
/* What a GPU section holds, also as a file: fatbins, bundles or packages, with zeros between. */
bool inspect_is_gpu_section(struct inspect_bytes bytes);
int inspect_scan_gpu_section(const struct inspect_scan *scan, struct inspect_bytes bytes);

/* containers/bundle.c. The first three read the container at the start, and give its size. */
#define INSPECT_FATBIN_MAGIC "\x50\xed\x55\xba"
#define INSPECT_BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define INSPECT_PACKED_BUNDLE_MAGIC "CCOB"
#define INSPECT_PACKAGE_MAGIC "\x10\xff\x10\xad"
int inspect_scan_fatbin(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size);
int inspect_scan_bundle(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size);
int inspect_scan_package(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size);
/* One entry of a bundle, by its id. */
int inspect_scan_entry(const struct inspect_scan *scan, struct inspect_bytes id,
                       struct inspect_bytes bytes);

/* These add an image's kernels to the reader, and complete the image's target and linkage. */
void inspect_read_cubin(struct inspect_reader *reader, struct inspect_image *image,
                        struct inspect_bytes bytes);
void inspect_read_code_object(struct inspect_reader *reader, struct inspect_image *image,
                              struct inspect_bytes bytes);
void inspect_read_ptx(struct inspect_reader *reader, struct inspect_bytes bytes);

enum inspect_peek {
    INSPECT_MAY_MATCH,
    INSPECT_NO_MATCH,
    INSPECT_NEEDS_MORE,
};

/* Tells from the first bytes of a cubin whether a kernel of it can match the pattern. */
enum inspect_peek inspect_peek_cubin(struct inspect_reader *reader, struct inspect_bytes start);

/* Compilers' text. amd/assembly.h has one more. */
bool inspect_is_ptx(const char *text);
int inspect_scan_ptx(const struct inspect_scan *scan, char *text);
bool inspect_is_ptxas_log(const char *text);
int inspect_scan_ptxas_log(const struct inspect_scan *scan, char *text);
bool inspect_has_remarks(const char *text);
int inspect_scan_remarks(const struct inspect_scan *scan, char *text);

/* recordings/ */
bool inspect_is_kineto(const char *head);
int inspect_scan_kineto(const struct inspect_scan *scan, struct inspect_bytes bytes);
bool inspect_is_record(const char *head);
int inspect_scan_record(const struct inspect_scan *scan, char *text);
bool inspect_is_ncu_text(const char *text);
int inspect_scan_ncu_text(const struct inspect_scan *scan, char *text);
bool inspect_is_ncu_csv(const char *text);
int inspect_scan_ncu_csv(const struct inspect_scan *scan, char *text);
bool inspect_is_nsys_csv(const char *text);
int inspect_scan_nsys_csv(const struct inspect_scan *scan, char *text);
bool inspect_is_rocprof_json(const char *head);
int inspect_scan_rocprof_json(const struct inspect_scan *scan, struct inspect_bytes bytes);
bool inspect_is_rocprof_csv(const char *text);
int inspect_scan_rocprof_csv(const struct inspect_scan *scan, char *text);
/* These return 1, or 0 if the database is not that profiler's. */
int inspect_read_nsys(const struct inspect_scan *scan, struct inspect_database *database);
int inspect_read_rocpd(const struct inspect_scan *scan, struct inspect_database *database);

/* Triton's cache. A kernel's launch is in NAME.json, and its registers in NAME.cubin or .hsaco. */

struct inspect_triton {
    const char *binary_suffix; /* ".cubin" or ".hsaco" */
    int64_t threads, smem, cluster;
    bool cooperative, tensor_memory;
};

/*
 * 1 for Triton's metadata, 0 for other JSON or none at all, and -1 for damaged metadata. Beside a
 * binary of the same name, whatever is not JSON counts as damaged.
 */
int inspect_parse_triton(struct inspect_bytes json, bool beside_binary,
                         struct inspect_triton *triton, struct proto_error *error);

/* Completes the kernels of the decoded binary. */
int inspect_apply_triton(const struct inspect_triton *triton, struct inspect_image *image,
                         struct proto_error *error);

/* An archive gives a kernel's files one at a time, in any order, so they are paired at its end. */
struct inspect_triton_member {
    struct inspect_bytes stem; /* of its origin */
    struct inspect_triton triton;
    bool paired;
};

/* Adds a member to the set if it is Triton's metadata. Returns as inspect_parse_triton(). */
int inspect_keep_triton(struct set *members, const struct inspect_scan *scan,
                        struct inspect_bytes json);

/* Completes the binaries among the images from `first` on, and drops their PTX and assembly. */
int inspect_pair_tritons(struct set *members, const struct inspect_scan *scan, size_t first);

#endif
