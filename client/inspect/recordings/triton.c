/* Triton's cache. A kernel's launch is in NAME.json, and its registers in NAME.cubin or .hsaco. */
#include "client/inspect/formats.h"

#include <inttypes.h>

#include "client/inspect/input/json.h"

static int read_launch(const json_t *root, struct inspect_triton *triton, struct proto_error *error)
{
    const json_t *target = json_object_get(root, "target");
    const char *backend = json_string_value(json_object_get(target, "backend"));
    int64_t warps = inspect_json_count(root, "num_warps", error);
    int64_t wave = inspect_json_count(target, "warp_size", error);

    triton->smem = inspect_json_count(root, "shared", error);
    triton->cluster = inspect_json_count(root, "num_ctas", error);
    triton->tensor_memory = inspect_json_count(root, "tmem_size", error) > 0;
    if (error->code || !backend || warps < 1 || warps > 1024 || wave < 1 || wave > 64 ||
        !proto_given(triton->smem))
        return PROTO_FAIL_FIRST(error, PROTO_INVALID,
                                "Triton's metadata lacks a valid target, num_warps or shared");
    triton->binary_suffix = strcmp(backend, "hip") == 0 ? ".hsaco" : ".cubin";
    triton->threads = warps * wave;
    triton->cooperative = json_is_true(json_object_get(root, "launch_cooperative_grid"));
    return 1;
}

int inspect_parse_triton(struct inspect_bytes json, bool beside_binary,
                         struct inspect_triton *triton, struct proto_error *error)
{
    json_auto_t *root = inspect_parse_json(json, error);

    /* To pass over a cut file would be to lose the kernel's shared memory. */
    if (!root && (beside_binary || inspect_mentions(json, "\"warp_size\"")))
        return -1;
    error->code = PROTO_OK;
    bool metadata = json_object_get(root, "num_warps") &&
                    (json_object_get(root, "shared") || json_object_get(root, "target"));
    return metadata ? read_launch(root, triton, error) : 0;
}

int inspect_apply_triton(const struct inspect_triton *triton, struct inspect_image *image,
                         struct proto_error *error)
{
    for (size_t i = 0; i < image->kernel_count; i++) {
        struct inspect_kernel *kernel = &image->kernels[i];
        struct inspect_figures *figures = &kernel->figures;
        if (proto_or(figures->required_threads, triton->threads) != triton->threads ||
            proto_or(figures->max_threads, triton->threads) < triton->threads)
            return proto_fail(error, PROTO_INVALID,
                              "its JSON is for %" PRId64 " threads and it is not: the two files "
                              "do not belong together",
                              triton->threads);
        figures->required_threads = triton->threads;
        figures->smem = triton->smem;
        if (triton->cluster > 1)
            figures->cluster = triton->cluster;
        kernel->cooperative = triton->cooperative;
        kernel->tensor_memory |= triton->tensor_memory;
        kernel->dynamic_smem = false;
    }
    return 0;
}

static struct inspect_bytes stem_of(const char *origin)
{
    const char *dot = strrchr(origin, '.');

    return (struct inspect_bytes){origin, dot ? (size_t)(dot - origin) : 0};
}

int inspect_keep_triton(struct set *members, const struct inspect_scan *scan,
                        struct inspect_bytes json)
{
    struct inspect_triton_member member = {.stem = stem_of(scan->origin)};

    if (strcmp(scan->origin + member.stem.size, ".json)") != 0 ||
        !inspect_mentions(json, "\"num_warps\""))
        return 0;
    int found = inspect_parse_triton(json, false, &member.triton, &scan->reader->error);
    return found > 0 && !set_add(members, &member) ? proto_no_memory(&scan->reader->error) : found;
}

int inspect_pair_tritons(struct set *members, const struct inspect_scan *scan, size_t first)
{
    struct proto_buffer *all = &scan->collection->images;
    struct inspect_image *images = ARRAY_ITEMS(struct inspect_image, *all);
    struct proto_error *error = &scan->reader->error;
    size_t kept = first;

    for (size_t i = first; i < inspect_image_count(scan->collection); i++) {
        struct inspect_bytes stem = stem_of(images[i].origin);
        struct inspect_triton_member *member = set_find(members, &stem);

        if (member && images[i].form != INSPECT_CUBIN && images[i].form != INSPECT_CODE_OBJECT)
            continue;
        if (member && (inspect_decode(scan, &images[i]) < 0 ||
                       inspect_apply_triton(&member->triton, &images[i], error) < 0))
            return inspect_name_failure(error, images[i].origin + strlen(scan->origin), error);
        if (member)
            member->paired = true;
        images[kept++] = images[i];
    }
    all->length = kept * sizeof *images;
    ARRAY_EACH (struct inspect_triton_member, member, members->items)
        if (!member->paired)
            return INSPECT_FAIL(scan->reader, "member %s: the %s of this Triton kernel is missing",
                                member->stem.data + strlen(scan->origin),
                                member->triton.binary_suffix);
    return 0;
}
