/* The public calls that put a build together. */
#include <pthread.h>
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/api/results.h"
#include "client/inspect/collection.h"
#include "client/inspect/formats.h"
#include "client/inspect/input/elf_file.h"
#include "client/lib/request.h"

struct reading {
    int (*work)(void *context);
    void *context;
    int outcome;
};

static void *read_now(void *context)
{
    struct reading *reading = context;

    reading->outcome = reading->work(reading->context);
    return NULL;
}

int inspect_run_reading(int (*work)(void *context), void *context)
{
    struct reading reading = {work, context, -1};
    pthread_t thread;
    int cancellable;

    /* The other thread uses this one's stack. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    if (inspect_start_thread(&thread, read_now, &reading))
        pthread_join(thread, NULL);
    else
        read_now(&reading);
    pthread_setcancelstate(cancellable, &cancellable);
    return reading.outcome;
}

occd_build *occd_build_open(const char *pattern)
{
    size_t size = pattern ? strlen(pattern) + 1 : 0;
    occd_build *build = calloc(1, sizeof *build + size);

    if (!build)
        return NULL;
    build->pattern = pattern ? memcpy(build + 1, pattern, size) : NULL;
    build->collection = inspect_collection_new(build->pattern);
    if (build->collection)
        return build;
    free(build);
    return NULL;
}

void occd_build_close(occd_build *build)
{
    if (!build)
        return;
    inspect_collection_free(build->collection);
    ARRAY_EACH (struct inspect_input, input, build->inputs)
        free(input->name);
    proto_buffer_free(&build->inputs);
    free(build);
}

struct addition {
    occd_build *build;
    const char *name;
    struct inspect_bytes contents; /* no data for a path */
    const char *metadata;          /* Triton's, or NULL */
};

static int add_now(void *context)
{
    const struct addition *addition = context;
    struct inspect_collection *collection = addition->build->collection;

    if (addition->metadata)
        inspect_add_triton(collection, addition->name, addition->contents, addition->metadata);
    else if (addition->contents.data)
        inspect_add_bytes(collection, addition->name, addition->contents);
    else
        inspect_add_path(collection, addition->name);
    return 0;
}

static int add(struct addition *addition, struct proto_error *error)
{
    if (!addition->build)
        return proto_no_memory(error);
    if (!addition->name)
        return proto_fail(error, PROTO_INVALID, "the path or name is NULL");
    if (addition->build->searched)
        return proto_fail(error, PROTO_INVALID, "the build has been searched, and takes no more");
    const struct inspect_collection *collection = addition->build->collection;
    size_t earlier = inspect_failure_count(collection);

    struct inspect_input input = {
        strdup(strcmp(addition->name, "-") ? addition->name : "standard input"),
        ARRAY_COUNT(struct inspect_file, collection->files)};

    if (!input.name || !array_add(&addition->build->inputs, &input, sizeof input)) {
        free(input.name);
        return proto_no_memory(error);
    }
    inspect_run_reading(add_now, addition);
    const struct proto_error *first = inspect_failure(collection, earlier);
    if (first)
        *error = *first;
    return first ? -1 : 0;
}

/* A failure names a file, in which a mark is only a character. */
static int add_publicly(struct addition addition, struct occd_failure **failure)
{
    struct proto_error error;
    int outcome = add(&addition, &error);

    error.key[0] = '\0';
    return inspect_conclude(outcome, &error, NULL, OCCD_MARK_KEYS, failure);
}

static struct inspect_bytes bytes_of(const void *contents, size_t size)
{
    return contents ? (struct inspect_bytes){contents, size} : inspect_string("");
}

int occd_build_add_path(occd_build *build, const char *path, struct occd_failure **failure)
{
    return add_publicly((struct addition){.build = build, .name = path}, failure);
}

int occd_build_add_memory(occd_build *build, const char *name, const void *contents, size_t size,
                          struct occd_failure **failure)
{
    return add_publicly((struct addition){build, name, bytes_of(contents, size), NULL}, failure);
}

int occd_build_add_triton(occd_build *build, const char *name, const void *binary, size_t size,
                          const char *metadata, struct occd_failure **failure)
{
    return add_publicly(
        (struct addition){build, name, bytes_of(binary, size), metadata ? metadata : ""}, failure);
}

int occd_build_exclude(occd_build *build, const char *glob)
{
    if (!build || !glob || build->searched)
        return build ? OCCD_ERROR_INVALID : OCCD_ERROR_NO_MEMORY;
    size_t length = strlen(glob);
    char *copy = inspect_allocate(&build->collection->readers[0], length + 1);

    if (!copy)
        return OCCD_ERROR_NO_MEMORY;
    /* A shell completes a folder's name with a slash. */
    proto_clean_text(copy, length + 1, glob, length - (length > 1 && glob[length - 1] == '/'));
    return array_add(&build->collection->exclusions, &copy, sizeof copy) ? OCCD_OK
                                                                         : OCCD_ERROR_NO_MEMORY;
}

int occd_build_find_waits(occd_build *build)
{
    if (!build)
        return OCCD_ERROR_NO_MEMORY;
    build->finds_waits = true;
    return OCCD_OK;
}

void occd_build_set_progress(occd_build *build,
                             void (*progress)(void *context, size_t done, size_t total),
                             void *context)
{
    if (build)
        build->collection->progress = (struct inspect_progress){progress, context};
}

int occd_build_has_launches(const occd_build *build)
{
    return build && build->collection->launches.asked_for;
}

unsigned occd_build_vendors(const occd_build *build)
{
    size_t count = 0;
    const struct inspect_image *images = build ? inspect_images(build->collection, &count) : NULL;
    unsigned vendors = 0;

    for (size_t i = 0; i < count; i++)
        vendors |= 1u << inspect_vendor(&images[i]);
    if (!build || !occd_build_has_launches(build))
        return vendors;
    /* A launch runs on its own vendor's GPUs, whatever else the builds are for. */
    const struct set *launches = &build->collection->launches.launched;
    unsigned recorded = 0;
    for (size_t i = 0; i < launches->count; i++) {
        const struct inspect_launched *launched = set_at(launches, i);

        recorded |= launched->shape.name->matches ? 1u << launched->shape.vendor : 0;
    }
    return recorded ? recorded : vendors;
}

struct gpu_search {
    occd_build *build;
    const struct occd_recorded_gpu *gpu;
    struct proto_error error;
};

static const char *name_of(const struct occd_recorded_gpu *gpu)
{
    return gpu->name[0] ? gpu->name : gpu->arch;
}

static int find_gpu(void *context)
{
    struct gpu_search *search = context;
    struct inspect_rows rows;
    int result =
        inspect_join(search->build->collection, &(struct inspect_search){0}, &rows, &search->error);

    for (size_t i = 0; result == 0 && i < rows.count; i++) {
        const struct inspect_launched *launched = rows.rows[i].launched;
        const struct occd_recorded_gpu *gpu = launched->shape.gpu;

        if (!gpu)
            result = proto_fail(&search->error, PROTO_INVALID,
                                "'%.300s' does not say which GPU made it: give `device`",
                                launched->image->origin);
        else if (search->gpu && search->gpu != gpu)
            result = proto_fail(&search->error, PROTO_INVALID,
                                "the launches ran on different GPUs, '%s' and '%s': give `device`",
                                name_of(search->gpu), name_of(gpu));
        search->gpu = gpu;
    }
    if (result == 0 && rows.count == 0 && inspect_image_count(search->build->collection) == 0 &&
        search->build->pattern)
        result = inspect_fail_no_match(search->build->collection, search->build->pattern,
                                       &search->error);
    free(rows.rows);
    return result;
}

int occd_build_recorded_gpu(occd_build *build, unsigned flags, const struct occd_recorded_gpu **gpu,
                            struct occd_failure **failure)
{
    struct gpu_search search = {.build = build};
    int outcome =
        build ? inspect_check_flags(flags, &search.error) : proto_no_memory(&search.error);

    if (build && outcome == 0 && build->collection->launches.asked_for) {
        build->searched = true;
        outcome = inspect_run_reading(find_gpu, &search);
    }
    *gpu = outcome == 0 ? search.gpu : NULL;
    return inspect_conclude(outcome, &search.error, NULL, flags, failure);
}

/* A partition, or a card with SMs turned off, may bear the name of the whole. */
static bool is_that_model(const struct occd_device *found, const struct occd_recorded_gpu *gpu)
{
    int64_t sms = proto_or(gpu->sms, found->sms);

    return found->origin == OCCD_ORIGIN_CATALOG &&
           (!gpu->arch[0] || strcmp(found->arch, gpu->arch) == 0) && sms >= found->sms &&
           sms <= proto_or(found->sms_max, found->sms);
}

static int name_device(occd_client *client, const struct occd_recorded_gpu *gpu,
                       struct occd_query *query, struct proto_error *error)
{
    struct occd_device *found = NULL;
    struct proto_query checked;

    if (request_read_own(query, &checked, error) < 0)
        return -1;
    if (!gpu)
        return proto_fail(error, PROTO_INVALID,
                          "the recording does not say which GPU made it: give `device`");
    /* Any digit-only name would be an ordinal, and ask about this machine's GPUs. */
    if (gpu->name[strspn(gpu->name, "0123456789")]) {
        int code = occd_find_device(client, gpu->name, &found);

        if (code != OCCD_ERROR_UNKNOWN_DEVICE && code != OCCD_ERROR_NO_GPU &&
            code != OCCD_ERROR_INVALID && inspect_check_client(client, code, error) < 0)
            return -1;
    }
    bool listed = found && is_that_model(found, gpu);
    bool counted = listed && proto_or(found->sms_max, found->sms) == found->sms;

    occd_free(found);
    if (!listed && !gpu->arch[0])
        return proto_fail(error, PROTO_INVALID,
                          "the recording's GPU, '%s', is not in the catalog: give `device`",
                          gpu->name);
    query->device = listed ? gpu->name : gpu->arch;
    if (!counted)
        query->sms = proto_or(query->sms, gpu->sms);
    return 0;
}

int occd_recorded_device(occd_client *client, const struct occd_recorded_gpu *gpu, unsigned flags,
                         struct occd_query *query, struct occd_failure **failure)
{
    struct proto_error error;
    int outcome = inspect_check_flags(flags, &error);

    if (outcome == 0)
        outcome = name_device(client, gpu, query, &error);
    return inspect_conclude(outcome, &error, NULL, flags, failure);
}
