/* Reads a JSON file of node exports. */
#ifndef INVENTORY_EXPORT_FILE_H
#define INVENTORY_EXPORT_FILE_H

#include "proto/place.h"

#define EXPORT_FILE_LIMIT (256u << 20)

struct export_sink {
    /* The export lasts for the call. Of one that was rejected, only `node` and `time` are set. */
    void (*take)(void *context, const struct proto_export *export, bool rejected);
    /* With PROTO_FAILED or PROTO_NO_MEMORY the fault is not in the text, and may pass. */
    void (*reject)(void *context, const struct proto_error *reason);
    void *context;
};

/*
 * The file holds one export, an array of them, or several in a row. Each goes to `take` or
 * `reject`, and one that is damaged costs no other. If a rejected one still shows its node, it goes
 * to both. The zone is cleared after each.
 */
void export_file_read(const char *path, msgpack_zone *zone, const struct export_sink *sink);

#endif
