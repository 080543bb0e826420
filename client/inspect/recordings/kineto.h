/* The traces that Kineto writes for torch.profiler, on NVIDIA and on ROCm. */
#ifndef INSPECT_RECORDINGS_KINETO_H
#define INSPECT_RECORDINGS_KINETO_H

#include "client/inspect/scan.h"

/* `head` is from inspect_peek_json(). */
bool inspect_is_kineto(const char *head);
int inspect_scan_kineto(const struct inspect_scan *scan, struct inspect_bytes bytes);

#endif
