/*
 * A library for LD_PRELOAD: enough of /dev/kfd and libdrm for the real ROCr and HIP to start.
 * Queues retire their packets without running them. FAKE_KFD_ROOT holds sys/class/kfd/kfd/topology.
 *
 * FAKE_KFD_LOG names a file that gets "BLOCKS THREADS LDS" for each dispatch. A dispatch of
 * FAKE_KFD_HOLD blocks stays in its queue, for ever or for FAKE_KFD_HOLD_FOR seconds.
 */
#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <xf86drm.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define ALIAS(name, of) extern __typeof__(of) name __attribute__((alias(#of)))
#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology"
#define RENDER_NODES "/dev/dri/renderD"
#define MAX_FDS 4096
#define MAX_QUEUES 256
#define NS_PER_GPU_TICK 10
#define PACKET_INVALID 1
#define PACKET_DISPATCH 2

/* The HSA runtime specification's AQL packet, and ROCr's amd_signal_t. */
struct signal {
    int64_t kind;
    _Atomic int64_t value;
    uint64_t event[2], start, end;
};

struct packet {
    _Atomic uint16_t header;
    uint16_t setup, block[3], reserved;
    uint32_t items[3], scratch, lds;
    char rest[24];
    struct signal *completion;
};

struct queue {
    struct packet *ring;
    uint64_t slots;
    _Atomic uint64_t *read, *write;
};

static atomic_bool is_fake[MAX_FDS];
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[MAX_QUEUES];
static unsigned queue_count;

static const char *redirect(const char *path, char room[PATH_MAX])
{
    if (strncmp(path, TOPOLOGY, strlen(TOPOLOGY)) != 0)
        return path;
    snprintf(room, PATH_MAX, "%s/sys/class/kfd/kfd/topology%s", getenv("FAKE_KFD_ROOT"),
             path + strlen(TOPOLOGY));
    return room;
}

static int open_fake(void)
{
    int fd = memfd_create("fake_kfd", MFD_CLOEXEC);

    if (fd < 0 || fd >= MAX_FDS)
        abort();
    is_fake[fd] = true;
    return fd;
}

static bool is_ours(int fd)
{
    return fd >= 0 && fd < MAX_FDS && is_fake[fd];
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-redundant-*) */

FILE *fopen(const char *path, const char *mode)
{
    char room[PATH_MAX];

    return REAL(fopen)(redirect(path, room), mode);
}
ALIAS(fopen64, fopen);

DIR *opendir(const char *path)
{
    char room[PATH_MAX];

    return REAL(opendir)(redirect(path, room));
}

int open(const char *path, int flags, ...)
{
    va_list list;

    va_start(list, flags);
    int mode = va_arg(list, int);
    va_end(list);
    if (strcmp(path, "/dev/kfd") == 0 || strncmp(path, RENDER_NODES, strlen(RENDER_NODES)) == 0)
        return open_fake();
    return REAL(open)(path, flags, mode);
}
ALIAS(open64, open);

/* What _FORTIFY_SOURCE makes of open(). */
int __open_2(const char *path, int flags);
int __open_2(const char *path, int flags)
{
    return open(path, flags, 0);
}
ALIAS(__open64_2, __open_2);

int close(int fd)
{
    if (is_ours(fd))
        is_fake[fd] = false;
    return REAL(close)(fd);
}

void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (is_ours(fd))
        return REAL(mmap)(at, size, PROT_READ | PROT_WRITE,
                          (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return REAL(mmap)(at, size, protection, flags, fd, offset);
}
ALIAS(mmap64, mmap);

int drmOpenRender(int minor)
{
    (void)minor;
    return open_fake();
}

/* The handle is a descriptor of its own, since the caller closes the one that it passed. */
int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, amdgpu_device_handle *device)
{
    (void)fd;
    *major = 3;
    *minor = 57;
    *device = (amdgpu_device_handle)(intptr_t)open_fake();
    return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device)
{
    (void)device;
    return 0;
}

int amdgpu_device_get_fd(amdgpu_device_handle device)
{
    return (int)(intptr_t)device;
}

const char *amdgpu_get_marketing_name(amdgpu_device_handle device)
{
    (void)device;
    return getenv("FAKE_KFD_NAME");
}

int amdgpu_query_gpu_info(amdgpu_device_handle device, struct amdgpu_gpu_info *info)
{
    (void)device;
    *info = (struct amdgpu_gpu_info){.family_id = AMDGPU_FAMILY_AI,
                                     .max_engine_clk = 2100000,
                                     .gpu_counter_freq = 1000000 / NS_PER_GPU_TICK};
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-redundant-*) */

static uint64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static bool is_dispatched(const struct packet *packet)
{
    static uint64_t held_since;
    static FILE *log;
    const char *held = getenv("FAKE_KFD_HOLD"), *seconds = getenv("FAKE_KFD_HOLD_FOR");
    const char *path = getenv("FAKE_KFD_LOG");
    unsigned long blocks = 1, threads = 1;

    for (int axis = 0; axis < 3; axis++) {
        blocks *= (packet->items[axis] - 1) / packet->block[axis] + 1;
        threads *= packet->block[axis];
    }
    if (held && blocks == strtoul(held, NULL, 10)) {
        held_since = held_since ? held_since : now();
        if (!seconds || (double)(now() - held_since) < strtod(seconds, NULL) * 1e9)
            return false;
    }
    if (path && (log || (log = fopen(path, "ae"))))
        dprintf(fileno(log), "%lu %lu %u\n", blocks, threads, packet->lds);
    return true;
}

static void retire(const struct queue *queue)
{
    while (*queue->read < *queue->write) {
        struct packet *packet = &queue->ring[*queue->read % queue->slots];
        unsigned type = packet->header & 0xff;

        if (type == PACKET_INVALID || (type == PACKET_DISPATCH && !is_dispatched(packet)))
            return;
        struct signal *completion = packet->completion;
        packet->header = PACKET_INVALID;
        ++*queue->read;
        if (completion) {
            completion->start = now() / NS_PER_GPU_TICK;
            completion->end = completion->start + 100;
            completion->value--;
        }
    }
}

static void *serve_queues(void *unused)
{
    for (;; usleep(200)) {
        pthread_mutex_lock(&queues_lock);
        for (unsigned i = 0; i < queue_count; i++)
            if (queues[i].ring)
                retire(&queues[i]);
        pthread_mutex_unlock(&queues_lock);
    }
    return unused;
}

static void create_queue(struct kfd_ioctl_create_queue_args *args)
{
    pthread_t thread;

    pthread_mutex_lock(&queues_lock);
    if (queue_count == MAX_QUEUES ||
        (queue_count == 0 && pthread_create(&thread, NULL, serve_queues, NULL) != 0))
        abort();
    args->queue_id = queue_count++;
    args->doorbell_offset = args->queue_id * sizeof(uint64_t);
    if (args->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL)
        queues[args->queue_id] = (struct queue){.ring = (void *)args->ring_base_address,
                                                .slots = args->ring_size / sizeof(struct packet),
                                                .read = (void *)args->read_pointer_address,
                                                .write = (void *)args->write_pointer_address};
    pthread_mutex_unlock(&queues_lock);
}

static void destroy_queue(const struct kfd_ioctl_destroy_queue_args *args)
{
    pthread_mutex_lock(&queues_lock);
    queues[args->queue_id].ring = NULL;
    pthread_mutex_unlock(&queues_lock);
}

static void list_apertures(struct kfd_ioctl_get_process_apertures_new_args *args)
{
    struct kfd_process_device_apertures *list = (void *)args->kfd_process_device_apertures_ptr;
    unsigned count = 0;

    for (int node = 0; count < args->num_of_nodes; node++) {
        char path[PATH_MAX], text[32];

        snprintf(path, sizeof path, TOPOLOGY "/nodes/%d/gpu_id", node);
        FILE *file = fopen(path, "r");
        if (!file)
            break;
        unsigned id = fgets(text, sizeof text, file) ? (unsigned)strtoul(text, NULL, 10) : 0;
        fclose(file);
        if (id)
            list[count++] =
                (struct kfd_process_device_apertures){.lds_base = 1ull << 48,
                                                      .lds_limit = (1ull << 48) + UINT32_MAX,
                                                      .scratch_base = 2ull << 48,
                                                      .scratch_limit = (2ull << 48) + UINT32_MAX,
                                                      .gpuvm_base = 0x10000,
                                                      .gpuvm_limit = (1ull << 47) - 1,
                                                      .gpu_id = id};
    }
    args->num_of_nodes = count;
}

#define REQUEST(name) _IOC_NR(AMDKFD_IOC_##name)
#define ARGS(name) ((struct kfd_ioctl_##name##_args *)args)

/* Any other request succeeds and changes nothing. */
static void answer(unsigned long request, void *args)
{
    static atomic_uint allocations, events;

    switch (_IOC_NR(request)) {
    case REQUEST(GET_VERSION):
        *ARGS(get_version) = (struct kfd_ioctl_get_version_args){1, 11};
        break;
    case REQUEST(GET_PROCESS_APERTURES_NEW):
        list_apertures(args);
        break;
    case REQUEST(GET_CLOCK_COUNTERS):
        ARGS(get_clock_counters)->cpu_clock_counter = now();
        ARGS(get_clock_counters)->system_clock_counter = now();
        ARGS(get_clock_counters)->gpu_clock_counter = now() / NS_PER_GPU_TICK;
        ARGS(get_clock_counters)->system_clock_freq = 1000000000;
        break;
    case REQUEST(ALLOC_MEMORY_OF_GPU):
        ARGS(alloc_memory_of_gpu)->handle = ++allocations;
        ARGS(alloc_memory_of_gpu)->mmap_offset = 4096;
        break;
    case REQUEST(MAP_MEMORY_TO_GPU):
    case REQUEST(UNMAP_MEMORY_FROM_GPU):
        ARGS(map_memory_to_gpu)->n_success = ARGS(map_memory_to_gpu)->n_devices;
        break;
    case REQUEST(CREATE_EVENT):
        ARGS(create_event)->event_id = ++events;
        ARGS(create_event)->event_slot_index =
            ARGS(create_event)->event_id % KFD_SIGNAL_EVENT_LIMIT;
        break;
    case REQUEST(WAIT_EVENTS):
        usleep(1000); /* the caller then looks at its signals again */
        ARGS(wait_events)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
        break;
    case REQUEST(CREATE_QUEUE):
        create_queue(args);
        break;
    case REQUEST(DESTROY_QUEUE):
        destroy_queue(args);
        break;
    case REQUEST(SET_XNACK_MODE):
        ARGS(set_xnack_mode)->xnack_enabled = 0;
        break;
    case REQUEST(AVAILABLE_MEMORY):
        ARGS(get_available_memory)->available = 1ull << 32;
        break;
    default:
        break;
    }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int ioctl(int fd, unsigned long request, ...)
{
    va_list list;

    va_start(list, request);
    void *args = va_arg(list, void *);
    va_end(list);
    if (!is_ours(fd))
        return REAL(ioctl)(fd, request, args);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) {
        errno = ENOTTY;
        return -1;
    }
    answer(request, args);
    return 0;
}
