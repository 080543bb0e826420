#include "tests/standin/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LAUNCH_SECONDS 3e-6
#define DEPENDENT_LAUNCH_SECONDS 1e-6
#define BYTES_PER_SECOND 1e12
#define ALIGNMENT 16
#define CORRUPTIBLE_SIZE 4096 /* only the data's buffers are larger */

const struct section *context_device;

static struct object *objects;
static size_t allocated;
static double device_clock;
static bool timing; /* between the two events of a pair */

/* A kernel that waits for those of another stream, then these. They run at the next wait. */
static struct grid overlapping[4];
static size_t overlapping_count;
static const struct object *overlapping_stream; /* of the first */

struct object *context_create(enum type type)
{
    struct object *object = calloc(1, sizeof *object);

    if (!object)
        abort();
    object->type = type;
    object->next = objects;
    return objects = object;
}

struct object *context_find(enum type type, const void *handle)
{
    for (struct object *object = objects; object; object = object->next)
        if (object == handle && object->type == type)
            return object;
    return NULL;
}

/* The object stays, so that its handle is never valid again. */
int context_destroy(enum type type, const void *handle)
{
    struct object *object = context_find(type, handle);

    REQUIRE(object, INVALID_HANDLE);
    object->type = 0;
    for (struct object *other = objects; other; other = other->next)
        if (other->module == object)
            other->type = 0;
    return 0;
}

void context_report_leaks(void)
{
    for (const struct object *object = objects; object; object = object->next)
        if (object->type)
            script_violation(0, "an object of kind %d was not freed", object->type);
}

int context_memory_info(size_t *available, size_t *total)
{
    *available = (size_t)script_number(context_device, "free_memory") - allocated;
    *total = (size_t)script_number(context_device, "memory");
    return 0;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* A buffer starts out as garbage, and ends at a page that kills whoever touches it. */
int context_allocate(void **memory, size_t size)
{
    size_t page = (size_t)getpagesize(), span = round_up(size, page), available, total;

    REQUIRE(size > 0, INVALID_VALUE);
    context_memory_info(&available, &total);
    char *pages = size > available ? MAP_FAILED
                                   : mmap(NULL, span + page, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return OUT_OF_MEMORY;
    memset(pages, 0x7f, span);
    mprotect(pages + span, page, PROT_NONE);
    struct object *buffer = context_create(BUFFER);
    *memory = buffer->memory = pages + span - round_up(size, ALIGNMENT);
    buffer->size = size;
    allocated += size;
    return 0;
}

static struct object *buffer_holding(const void *memory, size_t size)
{
    uintptr_t start = (uintptr_t)memory;

    for (struct object *object = objects; object; object = object->next)
        if (object->type == BUFFER && start >= (uintptr_t)object->memory &&
            start + size <= (uintptr_t)object->memory + object->size)
            return object;
    return NULL;
}

int context_release(const void *memory)
{
    struct object *buffer = buffer_holding(memory, 1);

    REQUIRE(buffer && buffer->memory == memory, INVALID_VALUE);
    allocated -= buffer->size;
    return context_destroy(BUFFER, buffer);
}

int context_upload(void *to, const void *from, size_t size)
{
    REQUIRE(buffer_holding(to, size), INVALID_VALUE);
    memcpy(to, from, size);
    if (script_number(context_device, "corrupts") && size > CORRUPTIBLE_SIZE)
        *(float *)to += 4096;
    return 0;
}

int context_download(void *to, const void *from, size_t size)
{
    REQUIRE(buffer_holding(from, size), INVALID_VALUE);
    memcpy(to, from, size);
    return 0;
}

static int run_overlapping(void)
{
    size_t count = overlapping_count;
    const char *breach = count ? machine_run_beside(overlapping, overlapping + 1, count - 1) : NULL;

    while (overlapping_count > 0)
        free(overlapping[--overlapping_count].slots);
    return breach ? script_violation(LAUNCH_FAILED, "overlapping kernels: %s", breach) : 0;
}

int context_wait(const void *stream)
{
    const struct object *found = context_find(STREAM, stream);

    REQUIRE(found, INVALID_HANDLE);
    REQUIRE(!found->capturing, CAPTURE_UNSUPPORTED);
    return run_overlapping();
}

/* Advances the clock, and tells whether the work is to be done too. */
static bool spend(double latency, uint64_t bytes)
{
    device_clock += latency + (double)bytes / BYTES_PER_SECOND;
    return !timing || script_number(script_node(), "run_timed");
}

int context_copy(void *to, const void *from, size_t size, const void *stream)
{
    TRY(context_wait(stream));
    REQUIRE(buffer_holding(to, size) && buffer_holding(from, size), INVALID_VALUE);
    if (spend(LAUNCH_SECONDS, 2 * size))
        memcpy(to, from, size);
    return 0;
}

int context_fill(void *to, unsigned value, size_t count, const void *stream)
{
    TRY(context_wait(stream));
    REQUIRE(buffer_holding(to, count * sizeof value), INVALID_VALUE);
    for (size_t i = 0; i < count; i++)
        ((unsigned *)to)[i] = value;
    return 0;
}

int context_record(const void *event, const void *stream)
{
    struct object *found = context_find(EVENT, event);

    TRY(context_wait(stream));
    REQUIRE(found, INVALID_HANDLE);
    found->recorded = true;
    found->awaited = false;
    found->time = device_clock;
    timing = !timing;
    return 0;
}

int context_await(const void *event)
{
    struct object *found = context_find(EVENT, event);

    REQUIRE(found, INVALID_HANDLE);
    found->awaited = true;
    return 0;
}

int context_elapsed(float *milliseconds, const void *start, const void *stop)
{
    const struct object *first = context_find(EVENT, start), *last = context_find(EVENT, stop);

    REQUIRE(first && last && first->recorded && last->recorded, INVALID_HANDLE);
    REQUIRE(last->awaited, NOT_READY);
    *milliseconds = (float)((last->time - first->time) * 1e3);
    return 0;
}

static bool same_parameters(const char *image, const char *host)
{
    for (; *image && *host; image++, host++)
        if (*image != (*host == 'p' ? '8' : *host))
            return false;
    return *image == *host;
}

/* As in the drivers, the same name gives the same function, with the attributes set on it. */
int context_function(void **function, const void *module, const char *name,
                     bool (*read)(const char *, const char *, struct image_kernel *))
{
    struct object *owner = context_find(MODULE, module);
    struct image_kernel kernel = {0};

    REQUIRE(owner, INVALID_HANDLE);
    for (struct object *object = objects; object; object = object->next)
        if (object->module == owner && strcmp(object->name, name) == 0)
            return *function = object, 0;
    const struct host_kernel *host = host_kernel_named(name);
    REQUIRE(read(owner->image, name, &kernel), NOT_FOUND);
    REQUIRE(!host || same_parameters(kernel.parameters, host->parameters), INVALID_VALUE);

    struct object *made = *function = context_create(FUNCTION);
    made->module = owner;
    made->kernel = kernel;
    made->host = host;
    made->carveout = -1;
    made->max_dynamic_smem =
        (int)script_number(context_device, "smem_without_opt_in") - kernel.static_smem;
    snprintf(made->name, sizeof made->name, "%s", name);
    return 0;
}

size_t context_gpcs(int64_t sms[static STANDIN_MAX_DEVICES])
{
    char *text = (char *)script_text(context_device, "gpcs");
    int64_t left = script_number(context_device, "sms");
    size_t count = 0;

    /* The layout is cut or filled up to the SM count, which a test may have changed. */
    while (left > 0 && count < STANDIN_MAX_DEVICES) {
        int64_t size = strtoll(text, &text, 10);
        left -= sms[count++] = size > 0 && size < left ? size : left;
    }
    return count;
}

int64_t context_group_holds(int64_t sms, int per_sm, unsigned cluster)
{
    int64_t layers = script_number(context_device, "cluster_layers");

    if (!cluster)
        return sms * per_sm;
    return sms < cluster ? 0 : sms * (per_sm < layers ? per_sm : layers) / cluster * cluster;
}

static bool is_held(int64_t sm)
{
    int64_t span = script_number(context_device, "sms_per_neighbour");

    for (size_t i = 0; overlapping_count > 0 && i < overlapping->slot_count; i++)
        if (overlapping->slots[i] / span == sm / span)
            return true;
    return false;
}

/* As on real cards, each block goes to the next group, and to a pair of its own while it can. */
static void spread_slots(const int64_t *groups, size_t group_count, int64_t usable,
                         struct grid *grid)
{
    for (int64_t half = 0; half < 2; half++) {
        for (int64_t offset = half; offset < usable; offset += 2) {
            int64_t first = 0;

            for (size_t group = 0; group < group_count; first += groups[group++])
                if (offset < groups[group] && first + offset < usable &&
                    grid->slot_count < grid->blocks)
                    grid->slots[grid->slot_count++] = (unsigned)(first + offset);
        }
    }
}

/* The script's `recorded` has these numbers for each shape that a real card has counted. */
enum {
    THREADS,
    REGS,
    SGPRS,
    SMEM,
    BARRIERS,
    CLUSTER,
    BESIDE,
    COUNT,
    REACHED,
    RECORD_SIZE
};

static bool place_as_recorded(const struct request *request, struct grid *grid)
{
    const struct image_kernel *kernel = &request->function->kernel;
    const int64_t shape[COUNT] = {grid->threads,
                                  kernel->regs,
                                  (kernel->sgprs + 15) / 16,
                                  request->smem,
                                  kernel->barriers,
                                  request->cluster,
                                  overlapping_count ? overlapping->blocks : 0};
    int64_t record[RECORD_SIZE];

    for (char *text = (char *)script_text(context_device, "recorded"); *text;) {
        for (size_t i = 0; i < RECORD_SIZE; i++)
            record[i] = strtoll(text, &text, 10);
        if (memcmp(record, shape, sizeof shape) != 0)
            continue;
        if (!(grid->slots = calloc((size_t)record[COUNT], sizeof *grid->slots)))
            abort();
        for (int64_t i = 0; i < record[COUNT]; i++)
            grid->slots[grid->slot_count++] = (unsigned)(i % record[REACHED]);
        return true;
    }
    return false;
}

/* A cluster stays within one group. The dead SMs are the last ones. */
static void place_slots(const struct request *request, int per_sm, struct grid *grid)
{
    int64_t groups[STANDIN_MAX_DEVICES], first = 0;
    int64_t sms = script_number(context_device, "sms");
    int64_t usable = sms - script_number(context_device, "dead_sms");
    size_t group_count = context_gpcs(groups);
    int64_t green_sms = context_find(STREAM, request->stream)->sms;

    if (!green_sms && !request->narrowed && place_as_recorded(request, grid))
        return;
    if (green_sms && green_sms < usable)
        usable = green_sms;
    if (request->cooperative)
        usable -= script_number(context_device, "dead_sms_cooperative");
    per_sm -= (int)script_number(context_device, "lost_blocks_per_sm");
    per_sm = per_sm < 1 ? 1 : per_sm;
    unsigned *free_sms = calloc((size_t)sms, sizeof *free_sms);
    if (!free_sms || !(grid->slots = calloc((size_t)(sms * per_sm), sizeof *grid->slots)))
        abort();
    if (request->function->host->waits_for_others && per_sm == 1)
        spread_slots(groups, group_count, usable, grid);
    else
        for (size_t group = 0; group < group_count; first += groups[group++]) {
            int64_t size = 0;

            for (int64_t sm = first; sm < first + groups[group] && sm < usable; sm++)
                if (!is_held(sm))
                    free_sms[size++] = (unsigned)sm;
            int64_t count = context_group_holds(size, per_sm, request->cluster);
            for (int64_t i = 0; size > 0 && i < count; i++)
                grid->slots[grid->slot_count++] = free_sms[i % size];
        }
    free(free_sms);
}

static int copy_arguments(const struct request *request, struct grid *grid)
{
    const char *parameters = request->function->host->parameters;

    REQUIRE(request->arguments, INVALID_VALUE);
    for (size_t i = 0; parameters[i]; i++) {
        memcpy(&grid->arguments[i], request->arguments[i], parameters[i] == '4' ? 4 : 8);
        if (parameters[i] == 'p')
            REQUIRE(buffer_holding((void *)(uintptr_t)grid->arguments[i], 1), ILLEGAL_ADDRESS);
    }
    return 0;
}

int context_run(const struct launch *launch)
{
    const struct grid *grid = &launch->grid;
    uint64_t bytes = launch->host->traffic ? launch->host->traffic(grid->arguments) : 0;

    if (!spend(grid->dependent ? DEPENDENT_LAUNCH_SECONDS : LAUNCH_SECONDS, bytes))
        return 0;
    const char *breach = machine_run(grid);
    return breach ? script_violation(LAUNCH_FAILED, "%s: %s", launch->host->pattern, breach) : 0;
}

static void append(struct launch **list, const struct launch *launch)
{
    while (*list)
        list = &(*list)->next;
    if (!(*list = malloc(sizeof **list)))
        abort();
    **list = *launch;
}

/* With one connection to the device, the streams share one queue. */
static bool streams_overlap(void)
{
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");

    return !script_number(context_device, "serial_streams") &&
           !(connections && strcmp(connections, "1") == 0);
}

int context_launch(const struct request *request, int per_sm)
{
    struct object *stream = context_find(STREAM, request->stream);
    const struct host_kernel *host = request->function->host;
    REQUIRE(host, LAUNCH_FAILED); /* any other kernel can only be asked about */
    unsigned threads = request->block[0];
    bool few = host->first_thread_works && !script_number(script_node(), "all_threads");
    struct launch launch = {
        .host = host,
        .grid = {.kernel = host->run,
                 .blocks = request->grid[0],
                 .threads = threads,
                 .running_threads = few && threads > 2 ? 2 : threads,
                 .cooperative = request->cooperative,
                 .dependent = request->dependent},
    };

    REQUIRE(stream, INVALID_HANDLE);
    REQUIRE(request->grid[0] > 0 && request->grid[1] == 1 && request->grid[2] == 1, INVALID_VALUE);
    REQUIRE(threads > 0 && request->block[1] == 1 && request->block[2] == 1, INVALID_VALUE);
    TRY(copy_arguments(request, &launch.grid));
    place_slots(request, per_sm, &launch.grid);
    if (overlapping_count > 0 && launch.grid.slot_count == 0) {
        free(launch.grid.slots);
        launch.grid.slots = NULL;
        TRY(run_overlapping());
        place_slots(request, per_sm, &launch.grid);
    }
    if (overlapping_count > 0 || (host->waits_for_others && streams_overlap())) {
        REQUIRE(overlapping_count < sizeof overlapping / sizeof *overlapping, INVALID_VALUE);
        REQUIRE(overlapping_count == 0 || stream != overlapping_stream, INVALID_VALUE);
        overlapping_stream = overlapping_count ? overlapping_stream : stream;
        overlapping[overlapping_count++] = launch.grid;
        return 0;
    }
    if (stream->capturing) {
        append(&stream->launches, &launch);
        return 0;
    }
    int status = context_run(&launch);
    free(launch.grid.slots);
    return status;
}
