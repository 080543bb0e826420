/* Finds what an audit has to report. */
#ifndef CLI_AUDIT_JUDGE_H
#define CLI_AUDIT_JUDGE_H

#include "client/cli/audit/audit.h"

/*
 * Reads the options' build, and judges it on the audit's GPUs. Without any it takes those that made
 * the recordings, or else the caller's first. Dies on a file that cannot be read.
 */
void audit_judge(struct audit *audit);

/* Releases all that the audit holds but its session. */
void audit_free(struct audit *audit);

#endif
