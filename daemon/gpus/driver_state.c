/* Reads the state of the drivers from procfs and sysfs, without opening a device. */
#include "daemon/gpus/discovery.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/set.h"
#include "proto/job.h"

#define LD_CACHE_MAGIC "glibc-ld.so.cache1.1"
#define LARGEST_LD_CACHE (16 << 20)

/* Up to glibc 2.31, a table in an older format stands before it. Offsets count from here. */
struct ld_cache_header {
    char magic[sizeof LD_CACHE_MAGIC - 1];
    uint32_t count;
    uint32_t rest[6];
};

struct ld_cache_entry {
    uint32_t flags, name, path, unused[3];
};

/* These are the libraries that a worker loads, and those that they load by name. */
static bool is_gpu_library(const char *name)
{
    static const char *const starts[] = {"libcuda.so",   "libnvidia-ml.so", "libnvidia-ptxjit",
                                         "libamdhip64",  "libhsa-runtime",  "libhsakmt",
                                         "libamd_comgr", "libdrm_amdgpu"};

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

/* An upgrade keeps the path, which is a link, so the file behind it is looked at too. */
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
    const char *table = memmem(bytes, size, LD_CACHE_MAGIC, strlen(LD_CACHE_MAGIC));
    size_t room = table ? size - (size_t)(table - bytes) : 0;
    uint64_t digest = HASH_START;
    struct ld_cache_header header;
    struct ld_cache_entry entry;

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

/*
 * ldconfig rewrites ld.so.cache for any package, so only the vendors' libraries count: their order,
 * their paths and the files that those lead to. In a format that is not known, any change counts.
 */
static uint64_t digest_libraries(const char *path, const char *sysroot)
{
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;

    if (fd < 0)
        return 0;
    size_t size = fstat(fd, &file) < 0 ? 0 : (size_t)least_of(file.st_size, LARGEST_LD_CACHE);
    SCOPED_FREE char *bytes = calloc(size + 1, 1);
    ssize_t count = bytes ? read(fd, bytes, size) : -1;
    return count < 0 ? 0 : digest_entries(bytes, (size_t)count, sysroot);
}

enum reading {
    CONTENT,   /* of a file */
    IDENTITY,  /* the inode of a sysfs directory is new after a module is reloaded */
    VERSION,   /* of an ordinary file */
    LIBRARIES, /* the vendors', in the loader's cache */
    NAMES,     /* in a directory */
    INSTANCES, /* the MIG instances in a tree such as gpu0/mig/gi1/ci0 */
    NODES,     /* the GPUs' device files in it, and who may open them */
};

/* Files that take the driver's locks or wake a GPU, such as gpus/ID/information, are left alone. */
static const struct source {
    const char *path;
    enum reading reading;
    bool shows_driver;
    enum proto_vendor lists_gpus_of;
} sources[] = {
    {"/proc/sys/kernel/random/boot_id", CONTENT, false, 0},
    {"/proc/self/cgroup", CONTENT, false, 0},     /* a job's cgroup may hide devices */
    {"/proc/self/ns/cgroup", IDENTITY, false, 0}, /* in every container, that path is "/" */
    {"/etc/ld.so.cache", LIBRARIES, false, 0},
    {"/opt/rocm", VERSION, false, 0},
    {"/usr/local/nvidia/lib64", VERSION, false, 0},
    /* Device files come, and get their group, after the module. A service cannot make them. */
    {"/dev", NODES, false, 0},
    {"/dev/dri", NODES, false, 0},

    {"/proc/driver/nvidia/version", CONTENT, true, 0},
    {"/proc/driver/nvidia/gpus", NAMES, false, PROTO_NVIDIA},
    {"/proc/driver/nvidia/capabilities", INSTANCES, false, 0},
    {"/sys/module/nvidia", IDENTITY, false, 0},
    {"/sys/module/nvidia_uvm", IDENTITY, false, 0},
    {"/sys/bus/pci/drivers/nvidia", NAMES, false, 0},

    {"/sys/class/kfd/kfd/topology/generation_id", CONTENT, true, 0},
    {"/sys/class/kfd/kfd/topology/nodes", NAMES, false, PROTO_AMD},
    {"/sys/module/amdgpu", IDENTITY, false, 0},
    {"/sys/module/amdgpu/version", CONTENT, false, 0},
    {"/sys/bus/pci/drivers/amdgpu", NAMES, false, 0},
};

#define INSTANCE_LEVELS 2 /* gi1/ci0 */
#define EMPTY_DIRECTORY 1

/* Each of these returns 0 for what cannot be read. */

static uint64_t digest_content(const char *path)
{
    char bytes[1024];
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, bytes, sizeof bytes);

    return count < 0 ? 0 : hash_bytes(HASH_START, bytes, (size_t)count);
}

static uint64_t digest_directory(int parent, const char *path, enum reading reading, int levels);

static bool is_gpu_node(const char *name)
{
    if (strncmp(name, "nvidia", strlen("nvidia")) == 0)
        return isdigit((unsigned char)name[strlen("nvidia")]) || !strcmp(name, "nvidiactl") ||
               !strcmp(name, "nvidia-uvm");
    return !strcmp(name, "kfd") || !strncmp(name, "renderD", strlen("renderD"));
}

static uint64_t digest_entry(int directory, const struct dirent *entry, enum reading reading,
                             int levels)
{
    const char *name = entry->d_name;
    char folder[sizeof entry->d_name + sizeof "/mig"];
    struct stat file;

    if (reading == NAMES && name[0] != '.') {
        uint64_t facts[] = {entry->d_ino, 0};

        if (levels > 1 && entry->d_type == DT_DIR)
            facts[1] = digest_directory(directory, name, NAMES, levels - 1);
        return hash_bytes(hash_text(HASH_START, name), facts, sizeof facts);
    }
    if (reading == NODES && is_gpu_node(name) && fstatat(directory, name, &file, 0) == 0) {
        uint64_t facts[] = {file.st_ino, file.st_mode, file.st_gid};

        return hash_bytes(hash_text(HASH_START, name), facts, sizeof facts);
    }
    if (reading != INSTANCES || strncmp(name, "gpu", strlen("gpu")) != 0)
        return 0;
    snprintf(folder, sizeof folder, "%s/mig", name);
    uint64_t instances = digest_directory(directory, folder, NAMES, INSTANCE_LEVELS);
    /* A GPU's folder comes when it is first attached, which may be occd's own doing. */
    return instances > EMPTY_DIRECTORY
               ? hash_bytes(hash_text(HASH_START, folder), &instances, sizeof instances)
               : 0;
}

/* The digest is a sum, since the order of entries means nothing. */
static uint64_t digest_directory(int parent, const char *path, enum reading reading, int levels)
{
    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    uint64_t sum = reading == NAMES ? EMPTY_DIRECTORY : 0;

    if (!directory && fd >= 0)
        close(fd);
    if (!directory)
        return 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        sum += digest_entry(fd, entry, reading, levels);
    closedir(directory);
    return sum;
}

static uint64_t digest_source(const char *path, enum reading reading, const char *sysroot)
{
    struct stat file;

    if (reading == CONTENT)
        return digest_content(path);
    if (reading == LIBRARIES)
        return digest_libraries(path, sysroot);
    if (reading == NAMES || reading == INSTANCES || reading == NODES)
        return digest_directory(AT_FDCWD, path, reading, 1);
    if (stat(path, &file) < 0)
        return 0;
    return reading == IDENTITY ? file.st_ino : hash_file_version(HASH_START, &file);
}

static uint64_t add_variable(uint64_t digest, const char *name)
{
    const char *value = getenv(name);

    return hash_text(hash_text(digest, name), value ? value : "");
}

struct driver_state driver_state_read(const char *sysroot)
{
    struct driver_state driver_state = {.digest = add_variable(HASH_START, "LD_LIBRARY_PATH")};

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        char path[PATH_MAX];

        snprintf(path, sizeof path, "%s%s", sysroot, sources[i].path);
        errno = 0;
        uint64_t digest = digest_source(path, sources[i].reading, sysroot);
        driver_state.incomplete |= errno == EMFILE || errno == ENFILE || errno == ENOMEM;
        driver_state.digest = hash_bytes(driver_state.digest, &digest, sizeof digest);
        driver_state.sees_driver |= digest && sources[i].shows_driver;
        driver_state.sees_gpus[sources[i].lists_gpus_of] |= digest > EMPTY_DIRECTORY;
    }
    if (driver_state.sees_gpus[PROTO_NVIDIA] &&
        proto_mps_daemon_listens(getenv("CUDA_MPS_PIPE_DIRECTORY")))
        driver_state.digest = hash_text(driver_state.digest, "MPS");
    /* These two choose among installations of HIP. */
    if (driver_state.sees_gpus[PROTO_AMD])
        driver_state.digest = add_variable(add_variable(driver_state.digest, "ROCM_PATH"), "PATH");
    return driver_state;
}
