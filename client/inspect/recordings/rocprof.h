/* What rocprofv3 writes: JSON, CSV and rocpd databases. ROCm's other profilers share the CSV. */
#ifndef INSPECT_RECORDINGS_ROCPROF_H
#define INSPECT_RECORDINGS_ROCPROF_H

#include "client/inspect/input/database.h"
#include "client/inspect/scan.h"

/* `head` is from inspect_peek_json(). */
bool inspect_is_rocprof_json(const char *head);
int inspect_scan_rocprof_json(const struct inspect_scan *scan, struct inspect_bytes bytes);

/* The GPUs come from the agent_info.csv beside the file, if there is one. */
bool inspect_is_rocprof_csv(const char *text);
int inspect_scan_rocprof_csv(const struct inspect_scan *scan, char *text);

/* Returns 1, or 0 if the database is none of these. */
int inspect_read_rocpd(const struct inspect_scan *scan, struct inspect_database *database);

#endif
