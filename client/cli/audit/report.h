/* The forms of an audit's result. They only format it. */
#ifndef CLI_AUDIT_REPORT_H
#define CLI_AUDIT_REPORT_H

#include <stdio.h>

#include "client/cli/print/print.h"
#include "client/inspect/occd_inspect.h"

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
