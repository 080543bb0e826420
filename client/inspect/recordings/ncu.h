/* What Nsight Compute prints: its details and raw pages, as text and as CSV. */
#ifndef INSPECT_RECORDINGS_NCU_H
#define INSPECT_RECORDINGS_NCU_H

#include "client/inspect/scan.h"

bool inspect_is_ncu_text(const char *text);
int inspect_scan_ncu_text(const struct inspect_scan *scan, char *text);

bool inspect_is_ncu_csv(const char *text);
int inspect_scan_ncu_csv(const struct inspect_scan *scan, char *text);

#endif
