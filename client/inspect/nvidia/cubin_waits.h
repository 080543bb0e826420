/* The waits of a cubin's kernels, with those of the functions that they call. */
#ifndef INSPECT_NVIDIA_CUBIN_WAITS_H
#define INSPECT_NVIDIA_CUBIN_WAITS_H

#include "client/inspect/input/elf_file.h"

#define INSPECT_SYMBOL_IS_KERNEL 0x10 /* in st_other */

/*
 * Sets `waits` of the reader's kernels. `texts` has the number of each one's section, and `sm` is
 * such as 90.
 */
int inspect_find_cubin_waits(const struct inspect_elf *elf, const struct inspect_symbols *symbols,
                             int sm, const size_t *texts);

#endif
