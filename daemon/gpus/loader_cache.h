/* The vendors' libraries in ld.so.cache, which ldconfig rewrites for any package. */
#ifndef GPUS_LOADER_CACHE_H
#define GPUS_LOADER_CACHE_H

#include <stdint.h>

/*
 * A digest of their order, their paths and the files under `sysroot` that those lead to. It is 0 if
 * the cache cannot be read. In a format that is not known, any change counts.
 */
uint64_t loader_cache_digest(const char *path, const char *sysroot);

#endif
