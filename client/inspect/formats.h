/* The test and the scanner of each format. recognise.c has the table that chooses among them. */
#ifndef INSPECT_FORMATS_H
#define INSPECT_FORMATS_H

#include "client/inspect/collection.h"
#include "client/inspect/input/database.h"
#include "client/inspect/reader.h"

/* Adds the images in the bytes. If there is none, *scan->foreign says what they are instead. */
int inspect_recognise(const struct inspect_scan *scan, struct inspect_bytes bytes);

int inspect_scan_archive(const struct inspect_scan *scan, struct inspect_bytes bytes);

#define INSPECT_ZIP_MAGIC "PK\3\4"

int inspect_scan_zip(const struct inspect_scan *scan, struct inspect_bytes bytes);

bool inspect_is_notebook(struct inspect_bytes bytes);
int inspect_scan_notebook(const struct inspect_scan *scan, struct inspect_bytes bytes);

int inspect_scan_host(const struct inspect_scan *scan, struct inspect_bytes bytes);

/* What a GPU section holds, also as a file: fatbins, bundles or packages, with zeros between. */
bool inspect_is_gpu_section(struct inspect_bytes bytes);
int inspect_scan_gpu_section(const struct inspect_scan *scan, struct inspect_bytes bytes);

#define INSPECT_FATBIN_MAGIC "\x50\xed\x55\xba"

/* Reads the fatbin that starts the bytes, and gives its size. */
int inspect_scan_fatbin(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size);

#define INSPECT_BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define INSPECT_PACKED_BUNDLE_MAGIC "CCOB"
#define INSPECT_PACKAGE_MAGIC "\x10\xff\x10\xad"

/* These read the one that starts the bytes, and give its size. */
int inspect_scan_bundle(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size);
int inspect_scan_package(const struct inspect_scan *scan, struct inspect_bytes bytes, size_t *size);

/* One entry of a bundle, by its id. */
int inspect_scan_entry(const struct inspect_scan *scan, struct inspect_bytes id,
                       struct inspect_bytes bytes);

/* Adds its kernels to the reader, and completes the image's target and linkage. */
int inspect_read_cubin(struct inspect_reader *reader, struct inspect_image *image,
                       struct inspect_bytes bytes);

enum inspect_peek {
    INSPECT_MAY_MATCH,
    INSPECT_NO_MATCH,
    INSPECT_NEEDS_MORE,
};

/* Tells from the first bytes of a cubin whether a kernel of it can match the pattern. */
enum inspect_peek inspect_peek_cubin(struct inspect_reader *reader, struct inspect_bytes start);

bool inspect_is_ptx(const char *text);
int inspect_scan_ptx(const struct inspect_scan *scan, char *text);

/* Adds its kernels to the reader. */
int inspect_read_ptx(struct inspect_reader *reader, struct inspect_bytes bytes);

bool inspect_is_ptxas_log(const char *text);
int inspect_scan_ptxas_log(const struct inspect_scan *scan, char *text);

/* Adds its kernels to the reader, and completes the image's target. */
int inspect_read_code_object(struct inspect_reader *reader, struct inspect_image *image,
                             struct inspect_bytes bytes);

bool inspect_has_remarks(const char *text);
int inspect_scan_remarks(const struct inspect_scan *scan, char *text);

/* `head` is from inspect_peek_json(). */
bool inspect_is_kineto(const char *head);
int inspect_scan_kineto(const struct inspect_scan *scan, struct inspect_bytes bytes);

/* `head` is from inspect_peek_json(). */
bool inspect_is_record(const char *head);
int inspect_scan_record(const struct inspect_scan *scan, char *text);

bool inspect_is_ncu_text(const char *text);
int inspect_scan_ncu_text(const struct inspect_scan *scan, char *text);

bool inspect_is_ncu_csv(const char *text);
int inspect_scan_ncu_csv(const struct inspect_scan *scan, char *text);

/* Returns 1, or 0 if the database is no such export. */
int inspect_read_nsys(const struct inspect_scan *scan, struct inspect_database *database);

/* `head` is from inspect_peek_json(). */
bool inspect_is_rocprof_json(const char *head);
int inspect_scan_rocprof_json(const struct inspect_scan *scan, struct inspect_bytes bytes);

/* The GPUs come from the agent_info.csv beside the file, if there is one. */
bool inspect_is_rocprof_csv(const char *text);
int inspect_scan_rocprof_csv(const struct inspect_scan *scan, char *text);

/* Returns 1, or 0 if the database is none of these. */
int inspect_read_rocpd(const struct inspect_scan *scan, struct inspect_database *database);

#endif
