/* Follows NVIDIA's handles from an image to its kernels, and notes their launches. */
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/run/nvidia.h"

#define MOST_HANDLES (1 << 20)
#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define WRAPPER_MAGIC "\xb1\x43\x62\x46" /* of what the CUDA runtime puts around a fat binary */

enum {
    DEVICE_SMS = 16,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    RESOURCE_SMS = 1,
    AFFINITY_SMS = 0,
};

/* Attributes of a function. */
enum {
    MAX_THREADS = 0,
    STATIC_SMEM = 1,
    STACK = 3,
    REGS = 4,
    CARVEOUT = 9,
    CLUSTER_WIDTH = 11,
    CLUSTER_DEPTH = 13,
    CACHE = 14, /* The cache configuration is no attribute, and is kept behind the last of these. */
};

/* A module, a library, a kernel, a function or a context. */
struct handle {
    uintptr_t handle;
    uintptr_t parent;
    uintptr_t root; /* the module or library whose unloading ends it */
    char *name;     /* for drivers before 12.3, which cannot tell it */
    uint32_t image;
    int64_t settings[CACHE - CARVEOUT + 1]; /* as change_setting() stores them; 0 until then */
};

struct configuration {
    uint32_t grid[3], block[3], smem;
    uintptr_t stream;
    const struct {
        uint32_t id;
        union cuda_value value;
    } *attributes;
    uint32_t count;
};

struct resource {
    char start[96];
    uint32_t sms;
    char rest[156];
};

static struct set handles = {.item_size = sizeof(struct handle), .key_size = sizeof(uintptr_t)};

/* Handles */

static struct handle find_handle(uintptr_t handle)
{
    const struct handle *found = set_find(&handles, &handle);

    return found ? *found : (struct handle){.handle = handle};
}

static struct handle *add_handle(uintptr_t handle)
{
    return handles.count < MOST_HANDLES ? set_add(&handles, &(struct handle){.handle = handle})
                                        : set_find(&handles, &handle);
}

static void remove_handles(uintptr_t root)
{
    for (size_t i = handles.count; i-- > 0;) {
        struct handle held = *(struct handle *)set_at(&handles, i);

        if (held.root == root || held.handle == root) {
            set_remove(&handles, &held.handle);
            free(held.name);
        }
    }
}

/* The driver has accepted the image, so its header can be trusted. */
static size_t size_of(const char *image)
{
    uint16_t header;
    uint64_t contents;
    Elf64_Ehdr elf;

    if (strncmp(image, FATBIN_MAGIC, 4) == 0) {
        memcpy(&header, image + 6, sizeof header);
        memcpy(&contents, image + 8, sizeof contents);
        return header + contents;
    }
    if (strncmp(image, ELFMAG, SELFMAG) != 0)
        return 0; /* The figures of PTX come from the driver. */
    memcpy(&elf, image, sizeof elf);
    size_t sections = elf.e_shoff + (size_t)elf.e_shnum * elf.e_shentsize;
    size_t segments = elf.e_phoff + (size_t)elf.e_phnum * elf.e_phentsize;
    return sections > segments ? sections : segments;
}

static void add_root(uintptr_t handle, uint32_t image)
{
    RUN_LOCKED;
    /* A context takes its modules with it, unannounced. */
    if (set_find(&handles, &handle))
        remove_handles(handle);
    struct handle *root = add_handle(handle);
    if (root)
        *root = (struct handle){.handle = handle, .root = handle, .image = image};
}

/* cuModuleLoadData(&module, image, ...) */
void cuda_load(const uintptr_t *words)
{
    const char *image = (const char *)words[1];

    if (strncmp(image, WRAPPER_MAGIC, 4) == 0)
        memcpy((void *)&image, image + 8, sizeof image);
    add_root(*(uintptr_t *)words[0], image ? run_note_image(image, size_of(image)) : 0);
}

/* cuModuleLoad(&module, path, ...). The file is copied, since a compiler's output soon goes. */
void cuda_load_file(const uintptr_t *words)
{
    SCOPED_FD file = open((const char *)words[1], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat about;
    size_t size = file >= 0 && fstat(file, &about) == 0 ? (size_t)about.st_size : 0;
    SCOPED_FREE char *contents = size && size < RUN_FILE_SIZE ? malloc(size) : NULL;
    bool is_read = contents && read(file, contents, size) == (ssize_t)size;

    add_root(*(uintptr_t *)words[0], is_read ? run_note_image(contents, size) : 0);
}

/* The handles are forgotten first, since another thread may be given them again at once. */
void cuda_unload(const uintptr_t *words)
{
    run_lock();
    if (words[0])
        remove_handles(words[0]);
    run_unlock();
    run_forget();
}

static void derive(const uintptr_t *words, const char *name)
{
    RUN_LOCKED;
    struct handle parent = find_handle(words[1]);
    struct handle *child = add_handle(*(uintptr_t *)words[0]);
    if (child && child->handle != parent.handle) {
        char *earlier = child->name;

        name = name ? name : parent.name;
        child->name = name ? strdup(name) : NULL;
        child->parent = parent.handle;
        child->root = parent.root;
        child->image = parent.image;
        free(earlier);
    }
}

/* cuModuleGetFunction(&function, module, name) */
void cuda_get_function(const uintptr_t *words)
{
    derive(words, (const char *)words[2]);
}

/* cuLibraryGetModule(&module, library), cuKernelGetFunction(&function, kernel) */
void cuda_get_part(const uintptr_t *words)
{
    derive(words, NULL);
}

/* Settings */

/* Libraries repeat a setting before each launch, so only a change makes the threads forget. */
static void change_setting(uintptr_t of, int which, uintptr_t value, uintptr_t device)
{
    int64_t stored = (int64_t)((uint16_t)device + 1) << 32 | (uint32_t)value;

    if (which < CARVEOUT || which > CACHE)
        return;
    RUN_LOCKED;
    struct handle *handle = add_handle(of);
    if (!handle || handle->settings[which - CARVEOUT] != stored)
        run_forget();
    if (handle)
        handle->settings[which - CARVEOUT] = stored;
}

static int attribute_that_counts(uintptr_t attribute)
{
    return (int)attribute <= CLUSTER_DEPTH ? (int)attribute : 0;
}

/* cuFuncSetAttribute(function, attribute, value) */
void cuda_set_function(const uintptr_t *words)
{
    change_setting(words[0], attribute_that_counts(words[1]), words[2], 0);
}

/* cuKernelSetAttribute(attribute, value, kernel, device) */
void cuda_set_kernel(const uintptr_t *words)
{
    change_setting(words[2], attribute_that_counts(words[0]), words[1], words[3] + 1);
}

/* cuFuncSetCacheConfig(function, configuration, ...) */
void cuda_set_cache(const uintptr_t *words)
{
    change_setting(words[0], CACHE, words[1], 0);
}

void cuda_set_context_cache(const uintptr_t *words)
{
    change_setting(cuda_current_context(), CACHE, words[0], 0);
}

/*
 * A graph's node whose carve-out was never set may read as 0 too, which would shrink its room. So a
 * 0 counts only for the nodes, and the captured shapes, for which the job has asked for it.
 */
static struct set without_carveout = {.item_size = sizeof(uint64_t), .key_size = sizeof(uint64_t)};

static uint64_t hash_geometry(const struct run_request *request)
{
    return set_hash(request->grid,
                    offsetof(struct run_request, cluster) - offsetof(struct run_request, grid));
}

static void ask_for_no_carveout(uint64_t key)
{
    RUN_LOCKED;
    if (without_carveout.count >= RUN_MOST_LAUNCHES || !set_add(&without_carveout, &key))
        run_notes->lost[RUN_LOST_AT_LIMIT]++;
}

bool cuda_asked_for_no_carveout(uintptr_t node, const struct run_request *request)
{
    RUN_LOCKED;
    return set_find(&without_carveout, &(uint64_t){node}) ||
           set_find(&without_carveout, &(uint64_t){hash_geometry(request)});
}

/* cuGraphKernelNodeSetAttribute(node, attribute, &value) */
void cuda_set_node_attribute(const uintptr_t *words)
{
    if ((int)words[1] == CUDA_CARVEOUT && ((const union cuda_value *)words[2])->numbers[0] == 0)
        ask_for_no_carveout(words[0]);
}

/* Describing a launch */

static int32_t attribute_of(uintptr_t function, int attribute)
{
    int32_t value;

    return CUDA_ASK(cuFuncGetAttribute, &value, attribute, function) ? value : -1;
}

static uint32_t describe_gpu(void)
{
    struct run_gpu gpu = {0};
    unsigned char uuid[16];
    int major, minor;

    if (!CUDA_ASK(cuCtxGetDevice, &gpu.ordinal) ||
        !CUDA_ASK(cuDeviceGetName, gpu.name, sizeof gpu.name - 1, gpu.ordinal) ||
        !CUDA_ASK(cuDeviceGetAttribute, &gpu.units, DEVICE_SMS, gpu.ordinal) ||
        !CUDA_ASK(cuDeviceGetAttribute, &major, DEVICE_MAJOR, gpu.ordinal) ||
        !CUDA_ASK(cuDeviceGetAttribute, &minor, DEVICE_MINOR, gpu.ordinal))
        return 0;
    size_t length = strlen(gpu.name);
    memset(gpu.name + length, 0, sizeof gpu.name - length);
    snprintf(gpu.arch, sizeof gpu.arch, "sm_%d%d", major, minor);
    if (CUDA_ASK(cuDeviceGetUuid_v2, uuid, gpu.ordinal)) {
        for (size_t i = 0; i < sizeof uuid; i++)
            sprintf(gpu.identity + strlen(gpu.identity), "%s%02x",
                    i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
    }
    return run_note_gpu(&gpu);
}

static uint32_t fewer(uint32_t sms, uint32_t other)
{
    return other && other < sms ? other : sms;
}

/* The device's own count stays that of the whole GPU in a green context. */
static uint32_t describe_share(uintptr_t stream, uintptr_t context, uint32_t all)
{
    struct resource resource = {0};
    uint32_t sms = all, affinity[16] = {0};
    uintptr_t green = 0;

    if (CUDA_ASK(cuCtxGetDevResource, context, &resource, RESOURCE_SMS))
        sms = fewer(sms, resource.sms);
    if (stream && CUDA_ASK(cuStreamGetGreenCtx, stream, &green) && green &&
        CUDA_ASK(cuGreenCtxGetDevResource, green, &resource, RESOURCE_SMS))
        sms = fewer(sms, resource.sms);
    if (CUDA_ASK(cuCtxGetExecAffinity, affinity, AFFINITY_SMS))
        sms = fewer(sms, affinity[1]);
    return sms < all ? sms : 0;
}

/* The order and the percentages are those of cuda_occupancy.h. */
static int32_t describe_carveout(uintptr_t function, uint32_t cache)
{
    static const int32_t of_cache[] = {-1, 100, 0, 50};
    int32_t carveout = attribute_of(function, CARVEOUT);

    if (carveout >= 0 || (!cache && !CUDA_ASK(cuCtxGetCacheConfig, &cache)))
        return carveout;
    return cache < COUNT_OF(of_cache) ? of_cache[cache] : -1;
}

static uint32_t describe_cluster(uintptr_t function)
{
    uint32_t blocks = 0;

    for (int attribute = CLUSTER_WIDTH; attribute <= CLUSTER_DEPTH; attribute++) {
        int32_t length = attribute_of(function, attribute);

        if (length > 0)
            blocks = (blocks ? blocks : 1) * (uint32_t)length;
    }
    return blocks;
}

static void describe_kernel(uintptr_t code, struct run_shape *shape)
{
    uintptr_t function = 0, library = 0, module = 0;
    const char *name = NULL;
    uint32_t cache = 0;

    /* A launch takes a CUkernel in place of a CUfunction, and only the driver can tell which. */
    if (!CUDA_ASK(cuKernelGetFunction, &function, code))
        function = code;
    else if (!CUDA_ASK(cuKernelGetLibrary, &library, code))
        library = 0;
    /* cuFFT gets its functions by no public call. */
    if (!CUDA_ASK(cuFuncGetModule, &module, function))
        module = 0;
    struct run_kernel kernel = {.regs = attribute_of(function, REGS),
                                .static_smem = attribute_of(function, STATIC_SMEM),
                                .stack = attribute_of(function, STACK),
                                .max_threads = attribute_of(function, MAX_THREADS)};
    run_lock();
    struct handle own = find_handle(code);
    const uintptr_t relatives[] = {function, code, own.parent, module, library};
    for (size_t i = 0; i < COUNT_OF(relatives); i++) {
        struct handle relative = find_handle(relatives[i]);

        kernel.image = relative.image ? relative.image : kernel.image;
        cache = cache ? cache : (uint32_t)relative.settings[CACHE - CARVEOUT];
    }
    SCOPED_FREE char *asked_for = own.name ? strdup(own.name) : NULL;
    run_unlock();
    if (!CUDA_ASK(cuFuncGetName, &name, function) || !name)
        name = asked_for ? asked_for : "(unnamed)";
    shape->kernel = run_note_kernel(kernel, name);
    if (shape->carveout < 0)
        shape->carveout = describe_carveout(function, cache);
    if (!shape->cluster)
        shape->cluster = describe_cluster(function);
}

struct run_shape cuda_describe(const struct run_request *request)
{
    struct run_shape shape = {.smem = request->smem,
                              .cluster = request->cluster,
                              .carveout = request->carveout,
                              .cooperative = request->cooperative};
    uintptr_t context = 0;

    memcpy(shape.grid, request->grid, sizeof shape.grid);
    memcpy(shape.block, request->block, sizeof shape.block);
    if (!request->stream || !CUDA_ASK(cuStreamGetCtx, request->stream, &context))
        context = request->context;
    /* The driver answers for the current context, and a kernel may run in another. */
    bool pushed = context != cuda_current_context() && CUDA_ASK(cuCtxPushCurrent_v2, context);
    if ((shape.gpu = describe_gpu())) {
        shape.units = describe_share(request->stream, context, run_notes->gpus[shape.gpu].units);
        describe_kernel(request->code, &shape);
    }
    if (pushed)
        (void)CUDA_ASK(cuCtxPopCurrent_v2, &context);
    return shape;
}

/* Launches */

/* The launch is noted before the call, which may never return. */
static int launch(const struct cuda_call *call, struct run_request *request)
{
    uintptr_t number;

    request->stream = cuda_stream_handle(call, request->stream);
    if (!request->code || cuda_is_capturing(request->stream)) {
        if (request->carveout == 0)
            ask_for_no_carveout(hash_geometry(request));
        return cuda_forward(call);
    }
    request->context = cuda_current_context();
    if (!run_recall(request, &number)) {
        struct run_shape shape = cuda_describe(request);

        shape.stream = cuda_stream(request->stream);
        run_remember(request, number = run_note_launch(&shape));
    }
    struct run_launch *noted = &run_notes->launches[number];
    struct run_stream *stream = &run_notes->streams[noted->shape.stream];

    run_count((uint32_t)number, 1, ++stream->begun);
    int status = cuda_forward(call);
    if (status == CUDA_COOPERATIVE_TOO_LARGE)
        noted->refused = true;
    else if (status != 0)
        run_count((uint32_t)number, -1, 0);
    stream->returned++;
    return status;
}

/* cuLaunchKernel(function, three of the grid, three of the block, bytes, stream, ...) */
static int launch_by_words(const struct cuda_call *call, bool cooperative)
{
    const uintptr_t *a = call->words;

    return launch(call,
                  &(struct run_request){.code = a[0],
                                        .grid = {(uint32_t)a[1], (uint32_t)a[2], (uint32_t)a[3]},
                                        .block = {(uint32_t)a[4], (uint32_t)a[5], (uint32_t)a[6]},
                                        .smem = (uint32_t)a[7],
                                        .stream = a[8],
                                        .carveout = -1,
                                        .cooperative = cooperative});
}

int cuda_launch(const struct cuda_call *call)
{
    return launch_by_words(call, false);
}

int cuda_launch_cooperative(const struct cuda_call *call)
{
    return launch_by_words(call, true);
}

void cuda_apply_attribute(struct run_request *request, uint32_t id, const union cuda_value *value)
{
    if (id == CUDA_COOPERATIVE)
        request->cooperative = value->numbers[0] != 0;
    else if (id == CUDA_CLUSTER)
        request->cluster = value->numbers[0] * value->numbers[1] * value->numbers[2];
    else if (id == CUDA_CARVEOUT)
        request->carveout = value->numbers[0] <= 100 ? (int32_t)value->numbers[0] : -1;
}

/* cuLaunchKernelEx(&configuration, function, ...) */
int cuda_launch_configured(const struct cuda_call *call)
{
    const struct configuration *given = CUDA_POINTER(const struct configuration, call, 0);

    if (!given)
        return cuda_forward(call);
    struct run_request request = {
        .code = call->words[1], .stream = given->stream, .smem = given->smem, .carveout = -1};
    memcpy(request.grid, given->grid, sizeof request.grid);
    memcpy(request.block, given->block, sizeof request.block);
    for (uint32_t i = 0; given->attributes && i < given->count; i++)
        cuda_apply_attribute(&request, given->attributes[i].id, &given->attributes[i].value);
    return launch(call, &request);
}

void cuda_launch_unknown(const uintptr_t *words __attribute__((unused)))
{
    run_notes->lost[RUN_LOST_UNKNOWN_CALL]++;
}
