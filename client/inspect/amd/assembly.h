/* AMD assembly: the descriptors, their symbols and the metadata. Instructions are not read. */
#ifndef INSPECT_AMD_ASSEMBLY_H
#define INSPECT_AMD_ASSEMBLY_H

#include "client/inspect/amd/metadata.h"
#include "client/inspect/collection.h"

bool inspect_is_assembly(const char *text);
int inspect_scan_assembly(const struct inspect_scan *scan, char *text);

/* All zeros but for the module's reader is an empty one. Names point into the text and into it. */
struct inspect_assembly {
    struct inspect_amd_module module;
    int64_t max_vgprs, max_agprs, max_sgprs; /* the amdgpu.max_num_* symbols, or unset */
    struct proto_buffer packed_metadata;
};

/*
 * Reads the code for one target off the front of the text, which it changes. The text is NULL
 * after the last. The target is blank if the text names none. `line` counts the lines taken. Free
 * the assembly after a failure too.
 */
int inspect_read_assembly(struct inspect_assembly *assembly, char **text, size_t *line);

void inspect_assembly_free(struct inspect_assembly *assembly);

#endif
