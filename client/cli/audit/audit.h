/* The parts of occ audit that other commands use too. */
#ifndef CLI_AUDIT_AUDIT_H
#define CLI_AUDIT_AUDIT_H

#include <stdio.h>

#include "client/cli/print/print.h"
#include "client/cli/query_options.h"
#include "client/inspect/occd_inspect.h"

/* job.c */

struct audit_job {
    struct names inputs, persistent, independent;
    const char *kernel; /* the glob of --kernel, once the job is open; or NULL */
};

/* Adds --persistent and --independent. */
void audit_job_add_options(struct audit_job *job, struct cli_parser *parser, const char *title);

/* Opens the inputs and those of --file as the options' build, and turns handles into globs. */
void audit_job_open(struct audit_job *job, struct query_options *typed);

/* `options` has chosen the GPUs and the detail. Dies on failure. */
struct occd_audit *audit_job_run(const struct audit_job *job, const struct query_options *typed,
                                 struct session *session, struct occd_audit_options options);

/* report_text.c and report_html.c only format a result. */

/* Prints one screen, or with `whole` every row. */
void audit_print(const struct occd_audit *audit, bool whole);

/* Prints one finding in words, as the text of an audit does, under a title. */
void audit_print_finding(const struct occd_finding *finding, const char *title, bool with_place);

/* `inputs` ends with NULL. */
void audit_write_html(const struct occd_audit *audit, const char *const *inputs, FILE *stream);

/* too large */
const char *audit_finding_phrase(enum occd_outcome finding);

/* 3 launches, 1 kernel */
struct phrase audit_family_size(const struct occd_audit_family *family);

/* A name of at most `room` bytes for each row of a family, which tells it from the others. */
char **audit_row_names(const struct occd_audit_family *family, size_t room);

#endif
