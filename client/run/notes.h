/*
 * The notes that a watched process keeps for `occ run`. They lie in a memory file, which the
 * process sends once over a socket. So nothing goes to a disk, the process never waits for its
 * reader, and the notes outlast it however it ends.
 *
 * Tables only grow, and a row is complete before its table's count includes it. Rows are numbered
 * from 1. Row 0 stands for "none", and takes the writes for whatever found no room.
 */
#ifndef RUN_NOTES_H
#define RUN_NOTES_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "proto/base/set.h"

/* The variable holds the name of an abstract socket. */
#define RUN_VARIABLE "OCCD_RUN"

#define RUN_MOST_GPUS 128
#define RUN_MOST_THREADS 1024
#define RUN_MOST_STREAMS 4096
#define RUN_MOST_IMAGES 16384
#define RUN_MOST_KERNELS 32768
#define RUN_MOST_LAUNCHES 65536
#define RUN_IDENTITY_SIZE 40
#define RUN_TEXT_SIZE (16 << 20)

/* Copies of images follow the notes in the file. Pages that are never written take no memory. */
#define RUN_CODE_START ((size_t)32 << 20)
#define RUN_FILE_SIZE (RUN_CODE_START + ((size_t)512 << 20))

/* Why launches are missing from the notes. */
enum run_loss {
    RUN_LOST_AT_LIMIT,
    RUN_LOST_UNKNOWN_CALL,
    RUN_LOST_IN_GRAPH,
    RUN_LOSS_COUNT,
};

struct run_gpu {
    char name[128];
    char arch[64];
    char identity[RUN_IDENTITY_SIZE]; /* a UUID or a PCI address, as occd takes them; or blank */
    uint32_t ordinal;                 /* as the process counts them */
    uint32_t units;                   /* SMs, or CUs */
};

/* GPU code as the driver was given it. */
struct run_image {
    uint64_t hash; /* of a copy's contents, or from run_hash_mapped() */
    uint64_t size;
    uint64_t path;   /* the place in `text` of a file that holds it; 0 for a copy */
    uint64_t offset; /* in that file, or of the copy in this one */
};

/* The figures are the driver's, and -1 where it gives none. */
struct run_kernel {
    uint32_t image;
    uint32_t name; /* a place in `text` */
    int32_t regs, static_smem, stack, max_threads;
};

/* What tells launches apart. */
struct run_shape {
    uint32_t kernel, gpu;
    uint32_t units; /* of a green context or a CU mask; 0 for the whole GPU */
    uint32_t stream;
    uint32_t branch; /* of a graph, whose branches run side by side; 0 for the stream itself */
    uint32_t grid[3], block[3];
    uint32_t smem;    /* dynamic bytes */
    uint32_t cluster; /* 0 without the attribute */
    int32_t carveout; /* percent, or -1 */
    uint32_t cooperative;
};

struct run_launch {
    _Alignas(64) struct run_shape shape;
    atomic_uint refused;          /* the driver found its cooperative grid too large */
    _Atomic int64_t count;        /* without the calls that failed otherwise */
    _Atomic uint64_t first, last; /* positions in its stream */
};

/* A stream of NVIDIA's, or a queue of AMD's. Its work has positions that count from 1. */
struct run_stream {
    _Alignas(64) _Atomic uint64_t begun;
    _Atomic uint64_t ended;    /* all up to this position is known to be over */
    _Atomic uint64_t returned; /* NVIDIA: how many of the calls that began work have returned */
    _Atomic uint64_t polls;    /* NVIDIA: how often a query was told "not ready" */
    atomic_uint running;       /* AMD: the launch that holds up the queue, if one does */
};

struct run_thread {
    _Alignas(64) _Atomic uint64_t calls; /* odd while it is inside NVIDIA's driver */
};

struct run_notes {
    char version[32]; /* only the same release reads them */
    char rank[16];
    atomic_uint gpu_count, thread_count, stream_count, image_count, kernel_count, launch_count;
    _Atomic uint64_t lost[RUN_LOSS_COUNT];
    struct run_gpu gpus[RUN_MOST_GPUS + 1];
    struct run_thread threads[RUN_MOST_THREADS + 1];
    struct run_stream streams[RUN_MOST_STREAMS + 1];
    struct run_image images[RUN_MOST_IMAGES + 1];
    struct run_kernel kernels[RUN_MOST_KERNELS + 1];
    struct run_launch launches[RUN_MOST_LAUNCHES + 1];
    char text[RUN_TEXT_SIZE];
};
_Static_assert(sizeof(struct run_notes) <= RUN_CODE_START, "the notes overlap the images");

/* Tells the reader whether a file still holds an image, without reading all of it in the job. */
static inline uint64_t run_hash_mapped(const struct stat *file, const void *image, size_t size)
{
    return hash_bytes(hash_file_version(HASH_START, file), image, size < 1024 ? size : 1024);
}

static inline socklen_t run_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%.100s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Room for the one descriptor that a process sends. */
union run_control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

#endif
