/*
 * Watches AMD's runtime as a tool in ROCr's table of functions. A code object is seen when it is
 * frozen, and a launch when its queue's doorbell is rung. Packets are only read. One thread looks
 * at how far each queue has got, and calls nothing of the runtime's.
 */
#include <ctype.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "client/run/writer.h"

#define MOST_QUEUES 512
#define MASK_WORDS 32
#define LOOK_EVERY_US 100000
#define LAUNCH_BITS 17
_Static_assert(RUN_MOST_LAUNCHES < 1 << LAUNCH_BITS, "a slot cannot hold a launch's row");

/* The numbers and layouts of hsa.h, hsa_ext_amd.h, hsa_ven_amd_loader.h and amd_hsa_queue.h. */
enum {
    AGENT_NAME = 0,
    AGENT_DEVICE = 17,
    AGENT_CUS = 0xA002,
    AGENT_ADDRESS = 0xA006,
    AGENT_PRODUCT = 0xA009,
    AGENT_DOMAIN = 0xA00F,
    DEVICE_GPU = 1,
    SYMBOL_TYPE = 0,
    SYMBOL_NAME_LENGTH = 1,
    SYMBOL_NAME = 2,
    SYMBOL_LDS = 13,
    SYMBOL_SCRATCH = 14,
    SYMBOL_OBJECT = 22,
    TYPE_KERNEL = 1,
    LOADER_EXTENSION = 0x201,
    CODE_BASE = 5,
    CODE_SIZE = 6,
    COOPERATIVE_QUEUE = 2,
    STATUS_MASK_REDUCED = 44,
};

enum {
    PACKET_VENDOR = 0,
    PACKET_INVALID = 1,
    PACKET_DISPATCH = 2,
    VENDOR_BARRIER = 2, /* Higher formats of a vendor's packet include a dispatch with clusters. */
};

struct packet {
    _Atomic uint16_t header;
    uint16_t format, block[3], reserved;
    uint32_t items[3], scratch, lds;
    uint64_t object, rest[3];
};

struct hsa_queue {
    uint32_t type, features;
    const struct packet *packets;
    uint64_t doorbell;
    uint32_t size;
    char before_written[28];
    _Atomic uint64_t written;
    char before_read[64];
    _Atomic uint64_t read;
};

struct api_table {
    uint32_t major, size, step, reserved;
    void **core, **amd;
};

struct loader {
    void *unused[3];
    int (*each_code)(uint64_t executable, int (*visit)(uint64_t, uint64_t, void *), void *data);
    int (*code_info)(uint64_t code, int attribute, void *value);
};

/* ROCr's functions, with their positions in its tables, which hsa_api_trace.h only appends to. */
#define ASKED(X)                                                                                   \
    X(core, 7, each_agent, int, (int (*)(uint64_t, void *), void *))                               \
    X(core, 8, agent_info, int, (uint64_t, int, void *))                                           \
    X(core, 95, symbol_info, int, (uint64_t, int, void *))                                         \
    X(core, 96, each_symbol, int, (uint64_t, int (*)(uint64_t, uint64_t, void *), void *))         \
    X(core, 100, extension, int, (uint16_t, uint16_t, size_t, void *))
#define WRAPPED(X)                                                                                 \
    X(core, 9, create_queue, int,                                                                  \
      (uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, struct hsa_queue **))     \
    X(core, 11, destroy_queue, int, (struct hsa_queue *))                                          \
    X(core, 43, store_relaxed, void, (uint64_t, int64_t))                                          \
    X(core, 44, store_release, void, (uint64_t, int64_t))                                          \
    X(core, 86, destroy_executable, int, (uint64_t))                                               \
    X(core, 88, freeze, int, (uint64_t, const char *))                                             \
    X(amd, 12, set_mask, int, (const struct hsa_queue *, uint32_t, const uint32_t *))

#define MEMBER(table, position, name, result, parameters) result(*name) parameters;
static struct {
    ASKED(MEMBER)
    WRAPPED(MEMBER)
} real;

/* A loaded kernel. Its row is made at its first launch, since a library loads thousands. */
struct symbol {
    uint64_t object;
    uint64_t executable;
    struct run_kernel kernel;
    char *name;
};

struct queue {
    struct hsa_queue *hsa;
    uint32_t users, gpu, stream;
    atomic_uint cus; /* that its mask leaves; 0 for all */
    bool cooperative;
    uint32_t allowed[MASK_WORDS]; /* by HSA_CU_MASK */
    uint64_t base;                /* added to a packet's index, it gives the stream's position */
    _Atomic uint64_t unseen;      /* every packet before this index has been seen */
    /* For each slot of the ring: its packet's index plus 1, above the row of its launch. */
    _Atomic uint64_t *seen;
};

/* It guards the queues' coming and going, and is taken before the writer's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[MOST_QUEUES];
static _Atomic uint64_t doorbells[MOST_QUEUES]; /* 0 for a free place */
static atomic_uint queue_count;
static struct set symbols = {.item_size = sizeof(struct symbol), .key_size = sizeof(uint64_t)};

/* Code objects */

struct loading {
    struct loader loader;
    uint32_t image, codes;
};

static int note_code(uint64_t executable __attribute__((unused)), uint64_t code, void *data)
{
    struct loading *loading = data;
    uint64_t base = 0, size = 0;

    /* With several code objects in one executable, a kernel's image cannot be told. */
    loading->image = 0;
    if (loading->codes++ == 0 && loading->loader.code_info(code, CODE_BASE, &base) == 0 && base &&
        loading->loader.code_info(code, CODE_SIZE, &size) == 0)
        loading->image = run_note_image((const void *)base, size);
    return 0;
}

static int note_symbol(uint64_t executable, uint64_t handle, void *data)
{
    struct symbol symbol = {
        .executable = executable,
        .kernel = {.image = ((struct loading *)data)->image, .regs = -1, .max_threads = -1}};
    uint32_t type = 0, length = 0;

    if (real.symbol_info(handle, SYMBOL_TYPE, &type) != 0 || type != TYPE_KERNEL ||
        real.symbol_info(handle, SYMBOL_NAME_LENGTH, &length) != 0 ||
        !(symbol.name = calloc((size_t)length + 1, 1)))
        return 0;
    real.symbol_info(handle, SYMBOL_NAME, symbol.name);
    real.symbol_info(handle, SYMBOL_OBJECT, &symbol.object);
    real.symbol_info(handle, SYMBOL_LDS, &symbol.kernel.static_smem);
    real.symbol_info(handle, SYMBOL_SCRATCH, &symbol.kernel.stack);
    if (length > 3 && strcmp(symbol.name + length - 3, ".kd") == 0)
        symbol.name[length - 3] = '\0';
    RUN_LOCKED;
    const struct symbol *added = set_add(&symbols, &symbol);
    if (!added || added->name != symbol.name)
        free(symbol.name);
    return 0;
}

static int freeze(uint64_t executable, const char *options)
{
    int status = real.freeze(executable, options);
    struct loading loading = {0};

    if (status != 0 || !run_watching())
        return status;
    if (real.extension(LOADER_EXTENSION, 1, sizeof loading.loader, &loading.loader) == 0)
        loading.loader.each_code(executable, note_code, &loading);
    real.each_symbol(executable, note_symbol, &loading);
    return status;
}

/* The next code object may be loaded at the same addresses. An executable of 0 stands for all. */
static void forget_symbols(uint64_t executable)
{
    run_lock();
    for (size_t i = symbols.count; i-- > 0;) {
        struct symbol symbol = *(struct symbol *)set_at(&symbols, i);

        if (!executable || symbol.executable == executable) {
            set_remove(&symbols, &symbol.object);
            free(symbol.name);
        }
    }
    run_unlock();
    run_forget();
}

static int destroy_executable(uint64_t executable)
{
    if (run_notes && executable)
        forget_symbols(executable);
    return real.destroy_executable(executable);
}

/* Launches */

/* False if no loaded kernel has the request's address. */
static bool describe(const struct queue *queue, const struct run_request *request, uintptr_t *row)
{
    struct run_shape shape = {.gpu = queue->gpu,
                              .units = (uint32_t)request->context,
                              .stream = queue->stream,
                              .carveout = -1,
                              .cooperative = queue->cooperative};

    run_lock();
    const struct symbol *found = set_find(&symbols, &(uint64_t){request->code});
    struct symbol symbol = found ? *found : (struct symbol){0};
    SCOPED_FREE char *name = found ? strdup(found->name) : NULL;
    run_unlock();
    if (!name)
        return false;
    /* A packet counts work-items, and its LDS includes the static part. */
    for (int axis = 0; axis < 3; axis++) {
        uint32_t block = shape.block[axis] = request->block[axis] ? request->block[axis] : 1;

        shape.grid[axis] = request->grid[axis] ? (request->grid[axis] - 1) / block + 1 : 1;
    }
    if (request->smem > (uint32_t)symbol.kernel.static_smem)
        shape.smem = request->smem - (uint32_t)symbol.kernel.static_smem;
    shape.kernel = run_note_kernel(symbol.kernel, name);
    run_remember(request, *row = run_note_launch(&shape));
    return true;
}

static const struct packet *packet_at(const struct queue *queue, uint64_t index)
{
    return &queue->hsa->packets[index & (queue->hsa->size - 1)];
}

/* False while the packet is still to be written. Threads that share a queue may race here. */
static bool see(struct queue *queue, uint64_t index)
{
    _Atomic uint64_t *seen = &queue->seen[index & (queue->hsa->size - 1)];
    const struct packet *packet = packet_at(queue, index);
    uint64_t before = *seen;
    uintptr_t row = 0;

    if (before >> LAUNCH_BITS > index)
        return true;
    unsigned type = packet->header & 0xff;
    /* After another thread's ring the GPU may have taken it already. Only its type is then gone. */
    if (type == PACKET_INVALID && index >= queue->hsa->read)
        return false;
    struct run_request request = {.code = packet->object,
                                  .stream = queue->stream,
                                  .context = queue->cus,
                                  .grid = {packet->items[0], packet->items[1], packet->items[2]},
                                  .block = {packet->block[0], packet->block[1], packet->block[2]},
                                  .smem = packet->lds,
                                  .cooperative = queue->cooperative};
    bool launch = (type == PACKET_DISPATCH || type == PACKET_INVALID) &&
                  (run_recall(&request, &row) || describe(queue, &request, &row));

    if (!atomic_compare_exchange_strong(seen, &before, (index + 1) << LAUNCH_BITS | row))
        return true;
    if (launch)
        run_count((uint32_t)row, 1, queue->base + index + 1);
    else if (type == PACKET_DISPATCH ||
             (type == PACKET_VENDOR && (packet->format & 0xff) > VENDOR_BARRIER))
        run_notes->lost[RUN_LOST_UNKNOWN_CALL]++;
    return true;
}

/* One ring may cover many packets, and those of other threads may lie unwritten between them. */
static void see_up_to(struct queue *queue, uint64_t end)
{
    uint64_t index = queue->unseen, size = queue->hsa->size;
    bool gapless = true;

    if (end > index + size) {
        run_notes->lost[RUN_LOST_UNKNOWN_CALL]++;
        index = end - size;
    }
    for (; index < end; index++) {
        gapless &= see(queue, index);
        if (gapless)
            run_raise(&queue->unseen, index + 1);
    }
}

static void before_store(uint64_t signal, int64_t index)
{
    for (unsigned i = 0, count = queue_count; i < count; i++) {
        if (doorbells[i] != signal)
            continue;
        if (run_notes)
            see_up_to(&queues[i], (uint64_t)index + 1);
        else
            run_report_unwatched();
        return;
    }
}

static void store_relaxed(uint64_t signal, int64_t value)
{
    before_store(signal, value);
    real.store_relaxed(signal, value);
}

static void store_release(uint64_t signal, int64_t value)
{
    before_store(signal, value);
    real.store_release(signal, value);
}

/* Progress */

static uint32_t launch_at(const struct queue *queue, uint64_t index)
{
    uint64_t seen = queue->seen[index & (queue->hsa->size - 1)];

    return seen >> LAUNCH_BITS == index + 1 ? seen & ((1 << LAUNCH_BITS) - 1) : 0;
}

/* The first valid packet from the read index on is the one that runs, since that index may lag. */
static void look_at(struct queue *queue)
{
    struct run_stream *stream = &run_notes->streams[queue->stream];
    uint64_t head = queue->hsa->read, written = queue->hsa->written;

    /* A writer that waits for room has already raised the write index. */
    see_up_to(queue, written < queue->unseen + queue->hsa->size ? written : queue->unseen);
    uint64_t end = queue->unseen;
    while (head < end && (packet_at(queue, head)->header & 0xff) == PACKET_INVALID)
        head++;
    stream->running = head < end ? launch_at(queue, head) : 0;
    stream->begun = queue->base + end;
    run_raise(&stream->ended, queue->base + (head < end ? head : end));
}

static void each_queue(void (*visit)(struct queue *queue))
{
    for (unsigned i = 0; i < queue_count; i++) {
        if (doorbells[i])
            visit(&queues[i]);
    }
}

static void *keep_looking(void *unused)
{
    pthread_setname_np(pthread_self(), "occ-run");
    for (;; usleep(LOOK_EVERY_US)) {
        pthread_mutex_lock(&lock);
        each_queue(look_at);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* Without it, the launches of the last tenth of a second would count as unfinished. */
static void look_last(struct queue *queue)
{
    look_at(queue);
    if (queue->unseen < queue->hsa->written)
        run_notes->lost[RUN_LOST_UNKNOWN_CALL]++;
}

/* A signal's handler may call exit() while its own thread holds the lock. */
__attribute__((destructor)) static void look_at_exit(void)
{
    if (run_notes && queue_count &&
        pthread_mutex_timedlock(&lock, &(struct timespec){.tv_sec = time(NULL) + 2}) == 0) {
        each_queue(look_last);
        pthread_mutex_unlock(&lock);
    }
}

/* The job's signals must not be delivered to this thread. */
static void start_looking(void)
{
    sigset_t all, old;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    if (pthread_create(&thread, NULL, keep_looking, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* CU masks. hsa_amd_queue_cu_get_mask() is never called: it has aborted jobs under HSA_CU_MASK. */

/* Reads 0,2-4 or 0x1d into `bits`, and returns what follows. */
static const char *read_set(const char *text, uint32_t bits[MASK_WORDS])
{
    memset(bits, 0, MASK_WORDS * sizeof *bits);
    if (strncasecmp(text, "0x", 2) == 0) {
        size_t count = strspn(text += 2, "0123456789abcdefABCDEF");

        for (size_t i = 0; i < count && i < 8 * MASK_WORDS; i++)
            bits[i / 8] |= strtoul((char[]){text[count - 1 - i], '\0'}, NULL, 16) << i % 8 * 4;
        return text + count;
    }
    for (char *end; isdigit((unsigned char)*text); text = end + (*end == ',')) {
        unsigned long first = strtoul(text, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

        for (; first <= last && first < 32 * MASK_WORDS; first++)
            bits[first / 32] |= 1u << first % 32;
    }
    return text;
}

/* HSA_CU_MASK is GPUS:CUS;GPUS:CUS. ROCr applies it itself, past its table. */
static void read_variable(uint32_t ordinal, uint32_t allowed[MASK_WORDS])
{
    uint32_t gpus[MASK_WORDS];

    for (const char *at = getenv("HSA_CU_MASK"); at && *(at = read_set(at, gpus)) == ':';) {
        at = read_set(at + 1, allowed);
        if (ordinal < 32 * MASK_WORDS && gpus[ordinal / 32] >> ordinal % 32 & 1)
            return;
        at += strspn(at, "; ");
    }
    memset(allowed, 0xff, MASK_WORDS * sizeof *allowed);
}

/* A mask of no bits leaves every CU. */
static void apply_mask(struct queue *queue, uint32_t bits, const uint32_t *mask)
{
    uint32_t all = run_notes->gpus[queue->gpu].units, count = 0;

    for (uint32_t cu = 0; cu < all && cu < 32 * MASK_WORDS && (!bits || cu < bits); cu++)
        count += (queue->allowed[cu / 32] & (bits ? mask[cu / 32] : UINT32_MAX)) >> cu % 32 & 1;
    queue->cus = count < all ? count : 0;
}

/* Queues */

struct counting {
    uint64_t agent;
    uint32_t before;
};

static int count_gpu(uint64_t agent, void *data)
{
    struct counting *counting = data;
    uint32_t type = 0;

    if (agent == counting->agent)
        return 1;
    real.agent_info(agent, AGENT_DEVICE, &type);
    counting->before += type == DEVICE_GPU;
    return 0;
}

static uint32_t describe_gpu(uint64_t agent)
{
    struct counting counting = {agent, 0};
    struct run_gpu gpu = {0};
    uint32_t domain = 0, address = 0;

    real.each_agent(count_gpu, &counting);
    gpu.ordinal = counting.before;
    real.agent_info(agent, AGENT_NAME, gpu.arch);
    real.agent_info(agent, AGENT_PRODUCT, gpu.name);
    real.agent_info(agent, AGENT_CUS, &gpu.units);
    /* Partitions may share a UUID, and differ in the function of their address. */
    if (real.agent_info(agent, AGENT_DOMAIN, &domain) == 0 &&
        real.agent_info(agent, AGENT_ADDRESS, &address) == 0 && address <= UINT16_MAX)
        snprintf(gpu.identity, sizeof gpu.identity, "%04x:%02x:%02x.%x", domain, address >> 8,
                 address >> 3 & 0x1f, address & 7);
    return run_note_gpu(&gpu);
}

/* With NULL it finds a free place. */
static struct queue *find_queue(const struct hsa_queue *hsa)
{
    for (size_t i = 0; i < MOST_QUEUES; i++) {
        if (queues[i].hsa == hsa)
            return &queues[i];
    }
    return NULL;
}

static void add_queue(struct hsa_queue *hsa, uint32_t gpu, bool cooperative)
{
    struct queue *queue = find_queue(NULL);
    _Atomic uint64_t *seen = queue ? calloc(hsa->size, sizeof *seen) : NULL;

    if (!seen) {
        run_notes->lost[RUN_LOST_AT_LIMIT]++;
        return;
    }
    uint32_t stream = run_open_stream(gpu);
    *queue = (struct queue){.hsa = hsa,
                            .users = 1,
                            .gpu = gpu,
                            .stream = stream,
                            .cooperative = cooperative,
                            .base = run_notes->streams[stream].begun - hsa->written,
                            .unseen = hsa->written,
                            .seen = seen};
    read_variable(run_notes->gpus[gpu].ordinal, queue->allowed);
    apply_mask(queue, 0, NULL);
    doorbells[queue - queues] = hsa->doorbell;
    if (queue_count == 0)
        start_looking();
    if (queue - queues >= queue_count)
        queue_count = (unsigned)(queue - queues) + 1;
}

static void remove_queue(struct queue *queue)
{
    look_last(queue);
    doorbells[queue - queues] = 0;
    run_notes->streams[queue->stream].running = 0;
    run_close_stream(queue->stream);
    free((void *)queue->seen);
    queue->hsa = NULL;
}

static int create_queue(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
                        uint32_t scratch, uint32_t lds, struct hsa_queue **made)
{
    int status = real.create_queue(agent, size, type, callback, data, scratch, lds, made);

    if (status != 0)
        return status;
    if (!run_watching()) {
        run_report_unwatched();
        return status;
    }
    uint32_t gpu = describe_gpu(agent);
    pthread_mutex_lock(&lock);
    /* A GPU has one cooperative queue, which is handed out many times. */
    struct queue *queue = find_queue(*made);
    if (queue)
        queue->users++;
    else
        add_queue(*made, gpu, type == COOPERATIVE_QUEUE);
    pthread_mutex_unlock(&lock);
    return status;
}

static int destroy_queue(struct hsa_queue *hsa)
{
    if (run_notes && hsa) {
        pthread_mutex_lock(&lock);
        struct queue *queue = find_queue(hsa);
        if (queue && --queue->users == 0)
            remove_queue(queue);
        pthread_mutex_unlock(&lock);
    }
    return real.destroy_queue(hsa);
}

static int set_mask(const struct hsa_queue *hsa, uint32_t bits, const uint32_t *mask)
{
    int status = real.set_mask(hsa, bits, mask);

    if (run_notes && hsa && (status == 0 || status == STATUS_MASK_REDUCED)) {
        pthread_mutex_lock(&lock);
        struct queue *queue = find_queue(hsa);
        if (queue)
            apply_mask(queue, bits, mask);
        pthread_mutex_unlock(&lock);
    }
    return status;
}

/* ROCr takes any loaded library with this symbol for a tool, and calls the two functions below. */
RUN_EXPORT const uint32_t HSA_AMD_TOOL_PRIORITY = 50;
RUN_EXPORT bool OnLoad(struct api_table *table);
RUN_EXPORT void OnUnload(void);

bool OnLoad(struct api_table *table)
{
    if (!run_wanted() || table->core[88] == (void *)freeze)
        return true;
#define TAKE(part, position, name, ...) real.name = (__typeof__(real.name))table->part[position];
#define PUT(part, position, name, ...) table->part[position] = (void *)name;
    ASKED(TAKE)
    WRAPPED(TAKE)
    WRAPPED(PUT)
    return true;
}

/* The runtime is about to free its queues and its code. */
void OnUnload(void)
{
    if (!run_notes)
        return;
    pthread_mutex_lock(&lock);
    each_queue(remove_queue);
    pthread_mutex_unlock(&lock);
    forget_symbols(0);
}
