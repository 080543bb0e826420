/* Reads the images that a job's kernels came from, and writes the record of docs/hangs.md. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/print/print.h"
#include "client/cli/run/run.h"
#include "proto/base/target.h"

#define MOST_LAUNCHES 200000
#define MOST_TEXT ((size_t)128 << 20)
#define MOST_COPIES ((size_t)2 << 30)
#define LARGEST_IMAGE ((size_t)4 << 30)

/* An image, which all the running processes that have loaded it share. */
struct image {
    uint64_t hash;
    size_t users;
    struct run_image noted;
    char *path; /* of the file that holds it; or NULL, and then there may be a copy */
    void *copy;
    struct set kernels; /* of struct image_kernel */
};

/* The entry with the hash of a target alone says that the image has been read for it. */
struct image_kernel {
    uint64_t hash;              /* of the target and the symbol */
    struct occd_kernel figures; /* Its pointers are stale. */
    char *name;
};

struct kernel_row {
    uint32_t row, gpu;
    uint32_t recorded;
};

static size_t copied;

static const struct {
    const char *key, *text;
} losses[LOSS_COUNT] = {
    [RUN_LOST_AT_LIMIT] = {"limit", "the job has more distinct launches than occ run keeps"},
    [RUN_LOST_UNKNOWN_CALL] = {"call", "the job launches in a way that occ run does not know"},
    [RUN_LOST_IN_GRAPH] = {"graph", "a graph has nodes whose kernels the driver does not show"},
    [LOST_PROCESS] = {"process",
                      "a process uses a GPU unwatched, as after clearing its environment"},
    [LOST_AFTER_END] = {"outlived", "a process of the job runs on unwatched"},
};

/* Lines */

static struct json begin_line(FILE *stream, const char *kind)
{
    struct json json = {stream};

    json_begin(&json, NULL, JSON_ONE_LINE);
    json_put_text(&json, "is", kind);
    return json;
}

static struct line end_line(struct json *json, long start)
{
    json_end(json);
    return (struct line){(size_t)start, (size_t)(ftell(json->stream) - start)};
}

void recorder_open(struct recorder *recorder)
{
    char host[HOST_NAME_MAX + 1] = "";

    *recorder = (struct recorder){.file = -1,
                                  .images = SET_OF(struct image, users),
                                  .kernels = SET_OF(struct recorded_kernel, line)};
    recorder->stream = cli_allocated(open_memstream(&recorder->text, &recorder->size));
    struct json json = begin_line(recorder->stream, "");
    gethostname(host, sizeof host - 1);
    json_put_number(&json, "occd_record", 1);
    json_put_text(&json, "host", host);
    json_put_number(&json, "time", time(NULL));
    recorder->header = end_line(&json, 0);
}

void record_outcome(FILE *stream, uint32_t launch, int64_t times, bool finished)
{
    struct json json = begin_line(stream, "outcome");

    json.keeps_blanks = true;
    json_put_number(&json, "launch", launch);
    json_put_number(&json, "times", times);
    json_put_flag(&json, "finished", finished);
    json_end(&json);
}

void record_end(FILE *stream)
{
    struct json json = begin_line(stream, "end");

    json_end(&json);
}

void recorder_lose(struct recorder *recorder, int cause, int64_t count)
{
    static bool told[LOSS_COUNT];

    if (!told[cause])
        cli_warn("launches are lost: %s", losses[cause].text);
    told[cause] = true;
    recorder->lost[cause] += count;
}

void recorder_end(struct recorder *recorder)
{
    for (int cause = 0; cause < LOSS_COUNT; cause++) {
        if (!recorder->lost[cause])
            continue;
        struct json json = begin_line(recorder->stream, "lost");

        json_put_number(&json, "count", recorder->lost[cause]);
        json_put_text(&json, "why", losses[cause].key);
        json_end(&json);
    }
    if ((size_t)ftell(recorder->stream) > recorder->header.size)
        record_end(recorder->stream);
}

/* The file */

static int create_file(const char *folder)
{
    char path[PATH_MAX], host[HOST_NAME_MAX + 1] = "", stamp[32];

    gethostname(host, sizeof host - 1);
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime(&(time_t){time(NULL)}));
    snprintf(path, sizeof path, "%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    /* Containers may agree in their host's name and their process ids. */
    for (int number = getpid();; number++) {
        snprintf(path, sizeof path, "%s/%s-%s-%d.occd.jsonl", folder, host, stamp, number);
        int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

        if (file >= 0 || errno != EEXIST)
            return file;
    }
}

/* A job without a launch leaves no file, since an empty recording would fail the whole folder. */
void recorder_save(struct recorder *recorder, const char *folder)
{
    if (fflush(recorder->stream) != 0 || ferror(recorder->stream))
        cli_allocated(NULL);
    if (!folder || recorder->failed || recorder->size == recorder->header.size)
        return;
    if (recorder->file < 0)
        recorder->failed = (recorder->file = create_file(folder)) < 0;
    while (!recorder->failed && recorder->saved < recorder->size) {
        ssize_t count = write(recorder->file, recorder->text + recorder->saved,
                              recorder->size - recorder->saved);

        recorder->failed = count <= 0;
        recorder->saved += count > 0 ? (size_t)count : 0;
    }
    if (recorder->failed)
        cli_warn("the record in %s is incomplete: %s", folder, strerror(errno));
}

/* Images */

static char *copy_text(const struct process *process, uint64_t place)
{
    place = place < RUN_TEXT_SIZE ? place : 0;
    return cli_allocated(strndup(process->notes->text + place, RUN_TEXT_SIZE - place));
}

static void *read_part(int file, const struct run_image *noted)
{
    char *contents = noted->size < LARGEST_IMAGE ? malloc(noted->size + 1) : NULL;

    for (size_t done = 0; contents && done < noted->size;) {
        ssize_t count =
            pread(file, contents + done, noted->size - done, (off_t)(noted->offset + done));

        if (count <= 0) {
            free(contents);
            return NULL;
        }
        done += (size_t)count;
    }
    return contents;
}

/* Copies move here at once, so that eight ranks hold one copy of an image and not eight. */
void recorder_take_images(struct recorder *recorder, struct process *process)
{
    uint32_t count = NOTED(process, image_count, images);

    for (size_t row = ARRAY_COUNT(uint64_t, process->images) + 1; row <= count; row++) {
        struct image wanted = {.noted = process->notes->images[row],
                               .kernels = SET_OF(struct image_kernel, figures)};
        const struct run_image *noted = &wanted.noted;

        wanted.hash = hash_bytes(noted->hash, &noted->size, sizeof noted->size);
        struct image *image = cli_allocated(set_add(&recorder->images, &wanted));
        cli_allocated(array_add(&process->images, &wanted.hash, sizeof wanted.hash));
        if (image->users++ == 0 && noted->path)
            image->path = copy_text(process, noted->path);
        if (noted->path)
            continue;
        if (!image->copy && noted->size < MOST_COPIES - copied &&
            (image->copy = read_part(process->file, noted)))
            copied += image->noted.size;
        if (noted->offset >= RUN_CODE_START)
            fallocate(process->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      (off_t)noted->offset, (off_t)noted->size);
    }
}

static void release_image(struct recorder *recorder, uint64_t hash)
{
    struct image *image = set_find(&recorder->images, &hash);

    if (--image->users)
        return;
    ARRAY_EACH (struct image_kernel, kernel, image->kernels.items)
        free(kernel->name);
    set_free(&image->kernels);
    copied -= image->copy ? image->noted.size : 0;
    free(image->copy);
    free(image->path);
    set_remove(&recorder->images, &hash);
}

/* NULL if the file has changed since the job loaded the image. */
static void *read_from_file(const struct image *image)
{
    SCOPED_FD file = open(image->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    void *contents = file >= 0 ? read_part(file, &image->noted) : NULL;
    struct stat about;

    if (contents && (fstat(file, &about) < 0 ||
                     run_hash_mapped(&about, contents, image->noted.size) + image->noted.offset !=
                         image->noted.hash)) {
        free(contents);
        contents = NULL;
    }
    return contents;
}

/* All of an image's kernels are read at once, since unpacking it is most of the cost. */
static void read_image(struct image *image, const char *target)
{
    void *contents = image->path ? read_from_file(image) : image->copy;
    occd_build *build = occd_build_open(NULL);
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *listing = NULL;

    /* ROCr is given the one code object that it runs, and the driver of NVIDIA chooses. */
    search.device_target = proto_target_vendor(target) == PROTO_NVIDIA ? target : NULL;
    search.rows = OCCD_ROWS_KERNELS;
    if (contents && occd_build_find_waits(build) == OCCD_OK &&
        occd_build_add_memory(build, "image", contents, image->noted.size, NULL) == OCCD_OK)
        occd_list_kernels(build, &search, &listing, NULL);
    for (size_t i = 0; listing && i < listing->count; i++) {
        const struct occd_kernel *kernel = listing->kernels[i];
        struct image_kernel entry = {hash_text(hash_text(HASH_START, target), kernel->name),
                                     *kernel};

        /* The driver's link may change code that is not yet linked. */
        if (kernel->provisional || set_find(&image->kernels, &entry))
            continue;
        entry.name =
            cli_allocated(strndup(kernel->demangled + kernel->brief_start, kernel->brief_length));
        cli_allocated(set_add(&image->kernels, &entry));
    }
    occd_free(listing);
    occd_build_close(build);
    if (image->path)
        free(contents);
}

/* NULL for PTX, and for an image that could not be kept or read. */
static const struct image_kernel *find_kernel(struct recorder *recorder,
                                              const struct process *process, uint32_t row,
                                              const char *target, const char *symbol)
{
    struct image_kernel read = {hash_text(HASH_START, target)};

    if (row == 0 || row > ARRAY_COUNT(uint64_t, process->images))
        return NULL;
    struct image *image =
        set_find(&recorder->images, &ARRAY_ITEMS(uint64_t, process->images)[row - 1]);
    if (!set_find(&image->kernels, &read)) {
        cli_allocated(set_add(&image->kernels, &read));
        read_image(image, target);
    }
    return set_find(&image->kernels, &(uint64_t){hash_text(read.hash, symbol)});
}

/* Kernels, GPUs and launches */

static int64_t given(int64_t number)
{
    return number >= 0 ? number : PROTO_UNSET;
}

static int64_t larger(int64_t read, int32_t drivers)
{
    return given(read > drivers ? read : drivers);
}

static void put_kernel(struct json *json, const char *symbol, const struct run_kernel *noted,
                       const struct occd_kernel *read)
{
    json_put_text(json, "name", symbol);
    json_put_number(json, "regs", larger(read ? read->regs : -1, noted->regs));
    json_put_number(json, "static_smem", larger(read ? read->static_smem : -1, noted->static_smem));
    json_put_number(json, "stack", larger(read ? read->stack : -1, noted->stack));
    json_put_number(json, "max_threads", given(read ? read->max_threads : noted->max_threads));
    if (!read)
        return;
    json_put_number(json, "required_threads", read->required_threads);
    json_put_number(json, "sgprs", read->sgprs);
    json_put_number(json, "wave", read->wave);
    json_put_number(json, "barriers", read->barriers);
    json_put_number(json, "cluster", read->cluster);
    json_put_flag(json, "clustered", read->clustered);
    json_put_flag(json, "cu_mode", read->cu_mode);
    json_put_flag(json, "tensor_memory", read->tensor_memory);
    json_put_flag(json, "dynamic_stack", read->dynamic_stack);
    json_put_text(json, "waits", occd_waits_name(read->waits));
    json_put_text(json, "waits_for", read->waits_for == OCCD_WAITS_FOR_GRID ? "grid" : "");
    if (!read->setmaxnreg)
        return;
    json_begin(json, "setmaxnreg", JSON_LIST);
    for (int bit = 0; bit < 64; bit++) {
        if (read->setmaxnreg >> bit & 1)
            json_put_number(json, NULL, 8 * bit);
    }
    json_end(json);
}

/* The line is written without an id first, to find out whether the record has it already. */
static uint32_t add_kernel(struct recorder *recorder, const char *symbol,
                           const struct run_kernel *noted, const struct image_kernel *found)
{
    const struct occd_kernel *read = found ? &found->figures : NULL;
    struct json json = begin_line(cli_begin_text(), "");

    put_kernel(&json, symbol, noted, read);
    SCOPED_FREE char *draft = cli_end_text(json.stream);
    struct recorded_kernel *kernel = cli_allocated(
        set_add(&recorder->kernels, &(struct recorded_kernel){hash_text(HASH_START, draft)}));
    uint32_t position = (uint32_t)set_position(&recorder->kernels, kernel);
    long start = ftell(recorder->stream);

    if (kernel->name)
        return position;
    kernel->name = cli_allocated(strndup(found ? found->name : symbol, 160));
    kernel->symbol = hash_text(HASH_START, symbol);
    kernel->waits = read && read->waits > OCCD_WAITS_NONE_FOUND;
    kernel->hangs = read && read->setmaxnreg;
    json = begin_line(recorder->stream, "kernel");
    json_put_number(&json, "id", position + 1);
    put_kernel(&json, symbol, noted, read);
    kernel->line = end_line(&json, start);
    return position;
}

static struct run_gpu gpu_at(const struct process *process, uint32_t row)
{
    struct run_gpu gpu = process->notes->gpus[row];

    gpu.name[sizeof gpu.name - 1] = gpu.arch[PROTO_ARCH_SIZE - 1] = '\0';
    return gpu;
}

/* occd counts the WGPs of a GPU that has them, and ROCr their CUs. */
static int64_t sms_of(const struct run_gpu *gpu, uint32_t units)
{
    return proto_parse_gfx(gpu->arch).wgp ? units / 2 : units;
}

static void add_gpu(struct recorder *recorder, struct process *process, uint32_t row)
{
    struct run_gpu gpu = gpu_at(process, row);
    long start = ftell(recorder->stream);
    struct json json = begin_line(recorder->stream, "gpu");

    json_put_number(&json, "id", process->gpus[row].id = ++recorder->gpu_count);
    json_put_text(&json, "name", gpu.name);
    json_put_text(&json, "arch", gpu.arch);
    json_put_number(&json, "sms", sms_of(&gpu, gpu.units));
    json_put_number(&json, "process", process->pid);
    json_put_text(&json, "rank", process->rank);
    json_put_number(&json, "ordinal", gpu.ordinal);
    snprintf(process->gpus[row].identity, RUN_IDENTITY_SIZE, "%.*s", RUN_IDENTITY_SIZE - 1,
             gpu.identity);
    process->gpus[row].line = end_line(&json, start);
}

static uint32_t find_recorded_kernel(struct recorder *recorder, struct process *process,
                                     const struct run_shape *shape)
{
    if (!process->kernels.item_size)
        process->kernels = SET_OF(struct kernel_row, recorded);
    struct kernel_row *known = cli_allocated(
        set_add(&process->kernels, &(struct kernel_row){shape->kernel, shape->gpu, UINT32_MAX}));

    if (known->recorded == UINT32_MAX) {
        struct run_kernel noted = process->notes->kernels[shape->kernel];
        struct run_gpu gpu = gpu_at(process, shape->gpu);
        SCOPED_FREE char *symbol = copy_text(process, noted.name);

        known->recorded = add_kernel(recorder, symbol[0] ? symbol : "(unnamed)", &noted,
                                     find_kernel(recorder, process, noted.image, gpu.arch, symbol));
    }
    return known->recorded;
}

/* One line that the reader refuses would take the whole record with it. */
static bool is_recordable(const struct run_shape *shape, const struct run_gpu *gpu)
{
    double threads = (double)shape->block[0] * shape->block[1] * shape->block[2];
    double blocks = (double)shape->grid[0] * shape->grid[1] * shape->grid[2];

    return proto_target_vendor(gpu->arch) && threads >= 1 && threads <= 1 << 20 && blocks >= 1 &&
           blocks <= 0x1p40 && shape->smem <= INT32_MAX && shape->cluster <= 16 &&
           shape->carveout <= 100 && shape->units <= PROTO_MAX_SMS && shape->branch <= INT32_MAX;
}

static void put_axes(struct json *json, const char *key, const uint32_t axes[3])
{
    json_begin(json, key, JSON_LIST);
    for (int axis = 0; axis < 3; axis++)
        json_put_number(json, NULL, axes[axis]);
    json_end(json);
}

void recorder_add_launch(struct recorder *recorder, struct process *process, uint32_t row)
{
    struct watched_launch *launch = launch_in(process, row);
    struct run_shape *shape = &launch->shape;

    *shape = process->notes->launches[row].shape;
    shape->kernel = bounded(shape->kernel, RUN_MOST_KERNELS);
    shape->gpu = bounded(shape->gpu, RUN_MOST_GPUS);
    shape->stream = bounded(shape->stream, RUN_MOST_STREAMS);
    struct run_gpu gpu = gpu_at(process, shape->gpu);
    bool full =
        recorder->launch_count == MOST_LAUNCHES || (size_t)ftell(recorder->stream) > MOST_TEXT;

    if (full || !is_recordable(shape, &gpu)) {
        recorder_lose(recorder, full ? RUN_LOST_AT_LIMIT : RUN_LOST_UNKNOWN_CALL, 1);
        launch->judged = true;
        return;
    }
    if (!process->gpus[shape->gpu].id)
        add_gpu(recorder, process, shape->gpu);
    launch->kernel = find_recorded_kernel(recorder, process, shape);
    long start = ftell(recorder->stream);
    struct json json = begin_line(recorder->stream, "launch");

    json_put_number(&json, "id", launch->id = ++recorder->launch_count);
    json_put_number(&json, "kernel", launch->kernel + 1);
    json_put_number(&json, "gpu", process->gpus[shape->gpu].id);
    json_put_number(&json, "stream", shape->stream);
    json_put_number(&json, "branch", shape->branch ? shape->branch : PROTO_UNSET);
    put_axes(&json, "grid", shape->grid);
    put_axes(&json, "block", shape->block);
    json_put_number(&json, "smem", shape->smem);
    json_put_number(&json, "cluster", shape->cluster ? shape->cluster : PROTO_UNSET);
    json_put_number(&json, "carveout", given(shape->carveout));
    json_put_number(&json, "sms", shape->units ? sms_of(&gpu, shape->units) : PROTO_UNSET);
    json_put_flag(&json, "cooperative", shape->cooperative);
    launch->line = end_line(&json, start);
}

/* Only now is a launch called finished, since its next run may be the one that hangs. */
void recorder_end_process(struct recorder *recorder, struct process *process)
{
    const int64_t most = (int64_t)1 << 40;

    for (uint32_t row = 1; row <= launch_count(process); row++) {
        int64_t times = process->notes->launches[row].count;

        if (!launch_in(process, row)->id)
            continue;
        times = times < 1 ? 1 : times < most ? times : most;
        record_outcome(recorder->stream, launch_in(process, row)->id, times,
                       has_ended(process, row, true));
        recorder->times += times;
    }
    for (int cause = 0; cause < RUN_LOSS_COUNT; cause++) {
        int64_t count = (int64_t)process->notes->lost[cause];

        if (count > 0)
            recorder_lose(recorder, cause, count < most ? count : most);
    }
    ARRAY_EACH (uint64_t, hash, process->images)
        release_image(recorder, *hash);
    proto_buffer_free(&process->images);
    set_free(&process->kernels);
}
