/* The forms of an audit's result. Each asks the daemon for the details that it shows. */
#ifndef CLI_AUDIT_REPORT_H
#define CLI_AUDIT_REPORT_H

#include "client/cli/audit/audit.h"

/* The first few findings, or with `whole` every one. */
void audit_print(struct audit *audit, bool whole);

void audit_print_json(struct audit *audit);
void audit_write_html(struct audit *audit, FILE *stream);

#endif
