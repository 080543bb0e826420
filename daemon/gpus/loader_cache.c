#include "daemon/gpus/loader_cache.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/hash.h"

#define MAGIC "glibc-ld.so.cache1.1"
#define LARGEST_CACHE (16 << 20)

/* Up to glibc 2.31, a table in an older format stands before it. Offsets count from here. */
struct header {
    char magic[sizeof MAGIC - 1];
    uint32_t count;
    uint32_t rest[6];
};

struct entry {
    uint32_t flags, name, path, unused[3];
};

/* Those that a worker loads, and those that they load by name. */
static bool is_gpu_library(const char *name)
{
    static const char *const starts[] = {"libcuda.so",   "libnvidia-ml.so", "libnvidia-ptxjit",
                                         "libamdhip64",  "libhsa-runtime",  "libhsakmt",
                                         "libamd_comgr", "libdrm_amdgpu"};

    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

/* An upgrade keeps the path, which is a link. */
static uint64_t add_library(uint64_t digest, const char *sysroot, const char *library)
{
    char path[PATH_MAX];
    struct stat file;

    snprintf(path, sizeof path, "%s%s", sysroot, library);
    digest = hash_text(digest, library);
    return stat(path, &file) == 0 ? hash_file_version(digest, &file) : digest;
}

/* A NUL follows the bytes. */
static uint64_t digest_entries(const char *bytes, size_t size, const char *sysroot)
{
    const char *table = memmem(bytes, size, MAGIC, strlen(MAGIC));
    size_t room = table ? size - (size_t)(table - bytes) : 0;
    uint64_t digest = HASH_START;
    struct header header;
    struct entry entry;

    if (!table || room < sizeof header)
        return hash_bytes(digest, bytes, size);
    memcpy(&header, table, sizeof header);
    if (header.count > (room - sizeof header) / sizeof entry)
        return hash_bytes(digest, bytes, size);
    for (size_t i = 0; i < header.count; i++) {
        memcpy(&entry, table + sizeof header + i * sizeof entry, sizeof entry);
        if (entry.name < room && entry.path < room && is_gpu_library(table + entry.name))
            digest = add_library(digest, sysroot, table + entry.path);
    }
    return digest;
}

uint64_t loader_cache_digest(const char *path, const char *sysroot)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t digest = 0;
    struct stat file;

    if (fd < 0)
        return 0;
    size_t size = fstat(fd, &file) < 0 ? 0 : (size_t)file.st_size;
    size = size < LARGEST_CACHE ? size : LARGEST_CACHE;
    char *bytes = malloc(size + 1);
    ssize_t count = bytes ? read(fd, bytes, size) : -1;
    if (count >= 0) {
        bytes[count] = '\0';
        digest = digest_entries(bytes, (size_t)count, sysroot);
    }
    free(bytes);
    close(fd);
    return digest;
}
