/* The public calls that put a build together. */
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/collection.h"
#include "client/lib/request.h"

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
    proto_buffer_free(&build->inputs);
    free(build);
}

struct addition {
    occd_build *build;
    const char *name;
    struct inspect_bytes contents; /* no data for a path */
    const char *metadata;          /* Triton's, or NULL */
};

static void add_now(void *context)
{
    const struct addition *addition = context;
    struct inspect_collection *collection = addition->build->collection;

    if (addition->metadata)
        inspect_add_triton(collection, addition->name, addition->contents, addition->metadata);
    else if (addition->contents.data)
        inspect_add_bytes(collection, addition->name, addition->contents);
    else
        inspect_add_path(collection, addition->name);
}

static void add_to_build(struct call *call, struct addition *addition)
{
    occd_build *build = call_need(call, addition->build);
    size_t earlier = inspect_failure_count(build->collection);

    if (!addition->name)
        call_fail(call, PROTO_INVALID, "the path or name is NULL");
    if (build->searched)
        call_fail(call, PROTO_INVALID, "the build has been searched, and takes no more");
    const char *name = strcmp(addition->name, "-") ? addition->name : "standard input";
    struct inspect_input input = {
        call_need(call, inspect_allocate(&build->collection->readers[0], strlen(name) + 1)),
        ARRAY_COUNT(struct inspect_file, build->collection->files)};

    memcpy(input.name, name, strlen(name) + 1);
    call_need(call, array_add(&build->inputs, &input, sizeof input));
    call_read(call, add_now, addition);
    const struct proto_error *first = inspect_failure(build->collection, earlier);
    if (first)
        call_fail(call, first->code, "%s", first->message);
}

/* A failure names a file, in which a mark is only a character. */
static int add(struct addition addition, struct occd_failure **failure)
{
    struct call call = {.flags = OCCD_MARK_KEYS};

    if (CALL_BEGINS(&call))
        add_to_build(&call, &addition);
    call.error.key[0] = '\0';
    return call_end(&call, failure);
}

static struct inspect_bytes bytes_of(const void *contents, size_t size)
{
    return contents ? (struct inspect_bytes){contents, size} : inspect_string("");
}

int occd_build_add_path(occd_build *build, const char *path, struct occd_failure **failure)
{
    return add((struct addition){.build = build, .name = path}, failure);
}

int occd_build_add_memory(occd_build *build, const char *name, const void *contents, size_t size,
                          struct occd_failure **failure)
{
    return add((struct addition){build, name, bytes_of(contents, size), NULL}, failure);
}

int occd_build_add_triton(occd_build *build, const char *name, const void *binary, size_t size,
                          const char *metadata, struct occd_failure **failure)
{
    return add((struct addition){build, name, bytes_of(binary, size), metadata ? metadata : ""},
               failure);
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
    unsigned built = 0, recorded = 0;

    if (!build)
        return 0;
    ARRAY_EACH (const struct inspect_image, image, build->collection->images)
        built |= 1u << inspect_vendor(image);
    ARRAY_EACH (const struct inspect_launched, launched, build->collection->launches.launched.items)
        recorded |= launched->shape.name->matches ? 1u << launched->shape.vendor : 0;
    /* A launch runs on its own vendor's GPUs, whatever else the builds are for. */
    return recorded && occd_build_has_launches(build) ? recorded : built;
}

struct gpu_search {
    struct call call;
    occd_build *build;
    const struct occd_recorded_gpu *gpu;
};

static const char *name_of(const struct occd_recorded_gpu *gpu)
{
    return gpu->name[0] ? gpu->name : gpu->arch;
}

static void find_gpu(void *context)
{
    struct gpu_search *search = context;
    struct call *call = &search->call;
    occd_build *build = search->build;
    struct inspect_rows rows = inspect_join(call, build->collection, &(struct inspect_search){0});

    for (size_t i = 0; i < rows.count; i++) {
        const struct inspect_launched *launched = rows.rows[i].launched;
        const struct occd_recorded_gpu *gpu = launched->shape.gpu;

        if (!gpu)
            call_fail(call, PROTO_INVALID, "'%.300s' does not say which GPU made it: give `device`",
                      launched->image->origin);
        if (search->gpu && search->gpu != gpu)
            call_fail(call, PROTO_INVALID,
                      "the launches ran on different GPUs, '%s' and '%s': give `device`",
                      name_of(search->gpu), name_of(gpu));
        search->gpu = gpu;
    }
    if (rows.count == 0 && inspect_image_count(build->collection) == 0 && build->pattern)
        call_check(call, inspect_fail_no_match(build->collection, build->pattern, &call->error));
}

int occd_build_recorded_gpu(occd_build *build, unsigned flags, const struct occd_recorded_gpu **gpu,
                            struct occd_failure **failure)
{
    struct gpu_search search = {.build = build};

    *gpu = NULL;
    if (CALL_BEGINS(&search.call)) {
        call_set_flags(&search.call, flags);
        if (occd_build_has_launches(call_need(&search.call, build))) {
            build->searched = true;
            call_read(&search.call, find_gpu, &search);
        }
        *gpu = search.gpu;
    }
    return call_end(&search.call, failure);
}

/* A partition, or a card with SMs turned off, may bear the name of the whole. */
static bool is_that_model(const struct occd_device *found, const struct occd_recorded_gpu *gpu)
{
    int64_t sms = proto_or(gpu->sms, found->sms);

    return found->origin == OCCD_ORIGIN_CATALOG &&
           (!gpu->arch[0] || strcmp(found->arch, gpu->arch) == 0) && sms >= found->sms &&
           sms <= proto_or(found->sms_max, found->sms);
}

static void name_device(struct call *call, const struct occd_recorded_gpu *gpu,
                        struct occd_query *query)
{
    struct occd_device *found = NULL;
    struct proto_query checked;

    call_check(call, request_read_own(query, &checked, &call->error));
    if (!gpu)
        call_fail(call, PROTO_INVALID,
                  "the recording does not say which GPU made it: give `device`");
    /* Any digit-only name would be an ordinal, and ask about this machine's GPUs. */
    if (gpu->name[strspn(gpu->name, "0123456789")]) {
        int code = occd_find_device(call->client, gpu->name, &found);

        if (code != OCCD_ERROR_UNKNOWN_DEVICE && code != OCCD_ERROR_NO_GPU &&
            code != OCCD_ERROR_INVALID)
            call_check_code(call, code);
    }
    bool listed = found && is_that_model(found, gpu);
    bool counted = listed && proto_or(found->sms_max, found->sms) == found->sms;

    occd_free(found);
    if (!listed && !gpu->arch[0])
        call_fail(call, PROTO_INVALID,
                  "the recording's GPU, '%s', is not in the catalog: give `device`", gpu->name);
    query->device = listed ? gpu->name : gpu->arch;
    if (!counted)
        query->sms = proto_or(query->sms, gpu->sms);
}

int occd_recorded_device(occd_client *client, const struct occd_recorded_gpu *gpu, unsigned flags,
                         struct occd_query *query, struct occd_failure **failure)
{
    struct call call = {.client = client};

    if (CALL_BEGINS(&call)) {
        call_set_flags(&call, flags);
        name_device(&call, gpu, query);
    }
    return call_end(&call, failure);
}
