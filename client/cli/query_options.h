/* The options that describe a kernel and its launch, and the question that they make. */
#ifndef CLI_QUERY_OPTIONS_H
#define CLI_QUERY_OPTIONS_H

#include "client/cli/session.h"
#include "client/inspect/occd_inspect.h"
#include "proto/base/limits.h"

#define QUERY_OPTIONS_MOST_FILES 64

/* Where an entry of --with takes its figures from. All zeros is one that was typed in full. */
struct other_source {
    struct names files, patterns; /* at most one of each */
    bool as_shown;
    struct occd_source source;
};

struct query_options {
    struct occd_query query; /* what was typed, with --device and --with */
    int64_t programs;        /* the grid in Triton's units, in place of the query's */
    unsigned launch;         /* an enum proto_launch, or 0 if it was not given */
    const char *files[QUERY_OPTIONS_MOST_FILES];
    size_t file_count;
    struct names excluded;
    const char *pattern;
    bool as_shown;
    const char *directory; /* of relative paths, or NULL for the current one */

    /* These are set when the files are opened. */
    occd_build *build; /* NULL without --file */
    const struct occd_source *with_sources[PROTO_MAX_WITH];
    bool needs_grid;

    struct occd_query with[PROTO_MAX_WITH];
    struct other_source others[PROTO_MAX_WITH];
};

enum {
    QUERY_OPTIONS_DEVICE = 1 << 0,
    QUERY_OPTIONS_LAUNCH = 1 << 1, /* the grid, the caller's share and other kernels */
};

/* Makes them blank, and adds the kernel's options and those of the named parts. */
void query_options_add(struct query_options *options, struct cli_parser *parser, unsigned parts);

/* The path as it is to be opened, from the options' `directory`. */
const char *query_options_path(const struct query_options *options, const char *path);

/* Whether any figure of a kernel, or a file, was given. */
bool query_options_has_kernel(const struct query_options *options);

/* Whether the query depends on the device's target, as this kernel or another is from a build. */
bool query_options_reads_builds(const struct query_options *options);

/* Dies on a figure that is out of range, with no need of a daemon or GPU. */
void query_options_check_ranges(const struct occd_query *typed);

/* An empty build for these files, which lasts until occ exits. `pattern` is as for --kernel. */
occd_build *build_open(const char *pattern, const struct names *excluded, const char *const *files,
                       size_t count);

/* The same with the files added, and without those of --exclude. Dies on failure. */
occd_build *query_options_open(const struct query_options *options, const char *pattern,
                               const char *const *files, size_t count);

/* Call after parsing. Dies on what is out of range, and opens the files of --with. */
void query_options_open_with(struct query_options *options);

/* The same, but it also dies on what is missing, and opens those of --file. */
void query_options_check(struct query_options *options, bool needs_grid);

/*
 * The question for that device, or with a NULL `device` for the one that the options mean. The
 * client may be NULL if the device is not. `kernel` is a listed one, or NULL for that of --kernel.
 * Returns NULL with a failure. It dies if a grid is needed and neither typed nor recorded.
 */
struct occd_question *query_options_question(const struct query_options *options,
                                             occd_client *client, const struct proto_device *device,
                                             const struct occd_kernel *kernel,
                                             struct occd_failure **failure);

/*
 * The same as the wire has it, for the methods that liboccd has no call for. It names no device,
 * and `device` may be NULL if no build is read. It adds the readers' notes, and dies on failure.
 */
void query_options_for(const struct query_options *options, const struct proto_device *device,
                       struct proto_query *query, struct proto_notes *notes);

/* Where a result has no place for notes: prints on standard error those not yet in `said`. */
void query_options_remark(const struct proto_notes *notes, struct proto_notes *said);

/*
 * The GPUs that --catalog means, as struct proto_device: those of `vendor` unless that is 0, or
 * else of the device's vendor, the kernel's or NVIDIA.
 */
struct proto_list query_options_catalog(const struct query_options *options,
                                        struct session *session, enum proto_vendor vendor);

#endif
