/* The files and options of an audit, as occ audit, occ place --job and Slurm's job= all
 * take them. */
#ifndef CLI_AUDIT_JOB_H
#define CLI_AUDIT_JOB_H

#include "client/cli/query_options.h"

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

#endif
