/*
 * What CUDA and HIP do alike on the current device: objects, memory, launches and time. Functions
 * return an error number, in which the two agree too. Work is done at once, unless it overlaps.
 *
 * The device's clock advances by 3 microseconds for a launch or copy (1 for a dependent launch),
 * and by the bytes moved at 1000 GB/s.
 */
#ifndef STANDIN_CONTEXT_H
#define STANDIN_CONTEXT_H

#include "tests/standin/host_kernels.h"
#include "tests/standin/image.h"
#include "tests/standin/script.h"

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_FAILED = 719,
    CAPTURE_UNSUPPORTED = 900,
};

enum type {
    BUFFER = 1,
    STREAM,
    EVENT,
    MODULE,
    FUNCTION,
    GRAPH,
    REPLAY,
    GREEN_CONTEXT,
};

struct launch {
    struct launch *next; /* in a graph */
    const struct host_kernel *host;
    struct grid grid;
};

/* A handle is the object's address. */
struct object {
    struct object *next;
    enum type type;
    /* BUFFER */
    char *memory;
    size_t size;
    /* EVENT */
    bool recorded, awaited;
    double time;
    /* MODULE */
    const char *image;
    /* FUNCTION */
    struct object *module;
    char name[64];
    struct image_kernel kernel;
    const struct host_kernel *host;
    int max_dynamic_smem, carveout;
    bool large_clusters;
    /* GREEN_CONTEXT, and its STREAM: it has the first so many SMs */
    int64_t sms;
    /* STREAM, while it captures; GRAPH; REPLAY */
    bool capturing;
    struct launch *launches;
};

/* The current device, or NULL. */
extern const struct section *context_device;

/* ENTER() for a call that needs a current device. */
#define ENTER_CONTEXT()                                                                            \
    ENTER();                                                                                       \
    REQUIRE(context_device, INVALID_CONTEXT)

struct object *context_create(enum type type);
struct object *context_find(enum type type, const void *handle); /* or NULL */
int context_destroy(enum type type, const void *handle);
void context_report_leaks(void);

int context_memory_info(size_t *available, size_t *total);
int context_allocate(void **memory, size_t size);
int context_release(const void *memory);
int context_upload(void *to, const void *from, size_t size);
int context_download(void *to, const void *from, size_t size);
int context_copy(void *to, const void *from, size_t size, const void *stream);
int context_fill(void *to, unsigned value, size_t count, const void *stream);

int context_wait(const void *stream);
int context_record(const void *event, const void *stream);
int context_await(const void *event);
int context_elapsed(float *milliseconds, const void *start, const void *stop);

/* Finds a function in a module with `read`, one of the readers in image.h. */
int context_function(void **function, const void *module, const char *name,
                     bool (*read)(const char *, const char *, struct image_kernel *));

/* A launch call's arguments. */
struct request {
    const struct object *function;
    unsigned grid[3], block[3];
    unsigned smem;
    const void *stream;
    void **arguments;
    bool cooperative, dependent;
    unsigned cluster;         /* 0 for none */
    bool narrowed;            /* a carve-out applies, in whatever way it was set */
    const unsigned *carveout; /* the launch's own, or NULL */
};

/* A request from the parameters of a launch call, which both vendors name alike. */
#define REQUEST(on_stream, is_cooperative)                                                         \
    ((struct request){.function = context_find(FUNCTION, f),                                       \
                      .grid = {gridDimX, gridDimY, gridDimZ},                                      \
                      .block = {blockDimX, blockDimY, blockDimZ},                                  \
                      .smem = sharedMemBytes,                                                      \
                      .stream = (on_stream),                                                       \
                      .arguments = kernelParams,                                                   \
                      .cooperative = (is_cooperative)})

/* The SMs in each group that a cluster stays within. Returns how many groups there are. */
size_t context_gpcs(int64_t sms[static STANDIN_MAX_DEVICES]);

/* The blocks that a group of so many SMs holds, in clusters unless `cluster` is 0. */
int64_t context_group_holds(int64_t sms, int per_sm, unsigned cluster);

/*
 * Runs or captures a launch that the vendor's checks have passed. `per_sm` is how many blocks a
 * sound SM would hold; the script's defects are taken off here.
 */
int context_launch(const struct request *request, int per_sm);
int context_run(const struct launch *launch);

#endif
