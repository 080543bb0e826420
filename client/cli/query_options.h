/* The options that describe a kernel and its launch, and the query that they make on a device. */
#ifndef CLI_QUERY_OPTIONS_H
#define CLI_QUERY_OPTIONS_H

#include "client/cli/session.h"
#include "client/inspect/occd_inspect.h"
#include "proto/base/limits.h"

#define QUERY_OPTIONS_MOST_FILES 64

/* Where an entry of --with takes its figures from. All zeros is one that was typed in full. */
struct other_source {
    const char *file, *pattern;
    bool as_shown;
    occd_build *build;
};

struct query_options {
    const char *device; /* --device, or NULL */
    struct proto_query typed;
    bool in_programs; /* with --file, typed.blocks counts Triton's programs */
    struct proto_shape with[PROTO_MAX_WITH];
    const char *files[QUERY_OPTIONS_MOST_FILES];
    size_t file_count;
    const char *pattern;
    bool as_shown;
    occd_build *build; /* NULL without --file */
    bool needs_grid;
    struct other_source others[PROTO_MAX_WITH];
    const char *directory; /* of their relative paths, or NULL for the current one */
    msgpack_zone *zone;    /* holds their texts, and the `with` of each query; or NULL */
};

enum {
    QUERY_OPTIONS_DEVICE = 1 << 0,
    QUERY_OPTIONS_LAUNCH = 1 << 1, /* the grid, the caller's share and other kernels */
};

/* Makes them blank, and adds the kernel's options and those of the named parts. */
void query_options_add(struct query_options *options, struct cli_parser *parser, unsigned parts);

/* Whether any figure of a kernel, or a file, was given. */
bool query_options_has_kernel(const struct query_options *options);

/* Whether the query depends on the device's target, as this kernel or another is from a build. */
bool query_options_reads_builds(const struct query_options *options);

/* Dies on a figure that the wire's own table refuses, with no need of a daemon or GPU. */
void query_options_check_ranges(const struct proto_query *typed);

/* Call after parsing. Dies on what is missing or out of range, and opens the files. */
void query_options_check(struct query_options *options, bool needs_grid);

/* Without --device, takes the GPU that made the files' recording, if they have one. */
void query_options_take_recorded_device(struct query_options *options, struct session *session);

/* The typed figures, with the files' for this device. Adds the readers' remarks to `notes`. */
void query_options_for(struct query_options *options, const struct proto_device *device,
                       struct proto_query *query, struct proto_notes *notes);

/* A query as it is sent to one device. */
struct posed {
    const struct proto_device *device; /* the session's */
    struct proto_query query;
    struct proto_notes notes; /* the readers' */
};

/* Looks up --device or the recording's GPU, and adds the caller's share of it. */
void query_options_pose(struct query_options *options, struct session *session,
                        struct posed *posed);

/* The same for a device that is already known. */
void query_options_pose_on(struct query_options *options, struct session *session,
                           const struct proto_device *device, struct posed *posed);

/* The same for one listed kernel of the files, on `posed->device`. Fails if the options rule it
 * out. */
int query_options_pose_variant(struct query_options *options, struct session *session,
                               const struct occd_kernel *kernel, struct posed *posed,
                               struct proto_error *error);

/* Adds the readers' remarks to the daemon's, and spells the keys of both. */
void query_options_annotate(const struct posed *posed, struct proto_answer *answer);

/* Where a result has no place for them: prints on standard error those not yet in `said`. */
void query_options_remark(const struct proto_notes *notes, struct proto_notes *said);

/* The vendors that the kernel is for, as bits (1 << vendor). 0 where its figures suit either. */
unsigned query_options_vendors(const struct query_options *options);

void query_options_free(struct query_options *options);

#endif
