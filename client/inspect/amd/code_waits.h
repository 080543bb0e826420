/* The waits of a code object's kernels, with those of the functions that they call. */
#ifndef INSPECT_AMD_CODE_WAITS_H
#define INSPECT_AMD_CODE_WAITS_H

#include "client/inspect/amd/metadata.h"
#include "client/inspect/input/elf_file.h"

/* After the descriptors: sets `waits` of the module's kernels that match the reader's pattern. */
int inspect_find_amd_waits(struct inspect_amd_module *module, const struct inspect_elf *elf,
                           const struct inspect_symbols *symbols);

#endif
