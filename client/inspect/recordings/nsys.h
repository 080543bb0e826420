/* What Nsight Systems exports as SQLite. */
#ifndef INSPECT_RECORDINGS_NSYS_H
#define INSPECT_RECORDINGS_NSYS_H

#include "client/inspect/input/database.h"
#include "client/inspect/scan.h"

/* Returns 1, or 0 if the database is no such export. */
int inspect_read_nsys(const struct inspect_scan *scan, struct inspect_database *database);

#endif
