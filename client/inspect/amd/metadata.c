#include "client/inspect/amd/metadata.h"

#include "proto/codec/rpc.h"

#define SGPR_STEP 8

#define FIGURE(member) offsetof(struct inspect_figures, member)

static const struct {
    const char *key;
    size_t offset;
    bool required;
} figure_keys[] = {
    {".vgpr_count", FIGURE(regs), true},
    {".agpr_count", FIGURE(agprs), false},
    {".sgpr_count", FIGURE(sgprs), true},
    {".group_segment_fixed_size", FIGURE(static_smem), true},
    {".private_segment_fixed_size", FIGURE(stack), true},
    {".vgpr_spill_count", FIGURE(spills), false},
    {".sgpr_spill_count", FIGURE(sgpr_spills), false},
    {".max_flat_workgroup_size", FIGURE(max_threads), false},
    {".wavefront_size", FIGURE(wave), false},
};

/* Empty unless it is a string. */
static struct inspect_bytes text_of(const msgpack_object *object)
{
    if (!object || object->type != MSGPACK_OBJECT_STR)
        return inspect_string("");
    return (struct inspect_bytes){object->via.str.ptr, object->via.str.size};
}

/* -1, which no figure can be, unless it is a count. */
static int64_t count_of(const msgpack_object *object)
{
    bool count = object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 <= INT32_MAX;

    return count ? object->via.i64 : -1;
}

static bool is_set(const msgpack_object *flag)
{
    return flag && (flag->type == MSGPACK_OBJECT_BOOLEAN ? flag->via.boolean : count_of(flag) > 0);
}

static int64_t required_threads(const msgpack_object *shape)
{
    int64_t product = 1;

    if (!shape || shape->type != MSGPACK_OBJECT_ARRAY)
        return PROTO_UNSET;
    for (size_t i = 0; i < shape->via.array.size && product > 0 && product <= INT32_MAX; i++)
        product *= count_of(&shape->via.array.ptr[i]);
    return product ? product : PROTO_UNSET;
}

static void read_arguments(struct inspect_amd_kernel *kernel, const msgpack_object *arguments)
{
    if (!arguments || arguments->type != MSGPACK_OBJECT_ARRAY)
        return;
    for (size_t i = 0; i < arguments->via.array.size; i++) {
        const msgpack_object *argument = &arguments->via.array.ptr[i];
        struct inspect_bytes kind = text_of(proto_find_value(argument, ".value_kind"));
        const msgpack_object *offset =
            inspect_is(kind, "hidden_block_count_x") ? proto_find_value(argument, ".offset") : NULL;

        kernel->takes_grid |= inspect_is(kind, "hidden_multigrid_sync_arg");
        kernel->takes_queue |= inspect_is(kind, "hidden_default_queue");
        if (offset && offset->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
            kernel->grid_size_argument = (uint32_t)offset->via.u64 + 1;
    }
}

static int read_kernel(struct inspect_amd_module *module, const msgpack_object *map)
{
    struct inspect_amd_kernel kernel = {.name = text_of(proto_find_value(map, ".name")),
                                        .symbol = text_of(proto_find_value(map, ".symbol")),
                                        .metadata.figures = INSPECT_NO_FIGURES};

    if (kernel.name.size == 0)
        return INSPECT_FAIL(module->reader, "corrupt: a kernel's metadata has no .name");
    if (kernel.symbol.size > 3)
        kernel.symbol.size -= strlen(".kd");
    else
        kernel.symbol = kernel.name;
    for (size_t i = 0; i < COUNT_OF(figure_keys); i++) {
        const msgpack_object *value = proto_find_value(map, figure_keys[i].key);
        int64_t figure = value ? count_of(value) : PROTO_UNSET;
        if (value ? figure < 0 : figure_keys[i].required)
            return INSPECT_FAIL(module->reader, "corrupt: the metadata of %.*s has no valid %s",
                                inspect_shown(kernel.name), kernel.name.data, figure_keys[i].key);
        memcpy((char *)&kernel.metadata.figures + figure_keys[i].offset, &figure, sizeof figure);
    }
    kernel.metadata.figures.required_threads =
        required_threads(proto_find_value(map, ".reqd_workgroup_size"));
    kernel.metadata.dynamic_stack = is_set(proto_find_value(map, ".uses_dynamic_stack"));
    if (module->reader->finds_waits)
        read_arguments(&kernel, proto_find_value(map, ".args"));
    return inspect_append(module->reader, &module->kernels, &kernel, sizeof kernel);
}

static int read_document(struct inspect_amd_module *module, const msgpack_object *root)
{
    const msgpack_object *kernels = proto_find_value(root, "amdhsa.kernels");

    if (!kernels || kernels->type != MSGPACK_OBJECT_ARRAY)
        return INSPECT_FAIL(module->reader, "corrupt: the metadata has no amdhsa.kernels");
    if (!module->target[0])
        inspect_target_of_id(module->target, text_of(proto_find_value(root, "amdhsa.target")));
    for (size_t i = 0; i < kernels->via.array.size; i++)
        read_kernel(module, &kernels->via.array.ptr[i]);
    return 0;
}

int inspect_amd_add_metadata(struct inspect_amd_module *module, struct inspect_bytes document)
{
    struct proto_frame frame = {0};
    msgpack_object root;
    msgpack_zone zone;
    size_t length;

    switch (proto_frame_scan(&frame, document.data, document.size, document.size, &length)) {
    case PROTO_FRAME_COMPLETE:
        break;
    case PROTO_FRAME_TOO_DEEP:
        return INSPECT_FAIL(module->reader, "the metadata is nested deeper than the limit of %d",
                            PROTO_MAX_DEPTH);
    default:
        return INSPECT_FAIL(module->reader, "corrupt: the metadata is not valid msgpack");
    }
    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE))
        return proto_no_memory(&module->reader->error);
    int result = proto_unpack(document.data, length, &zone, &root, &module->reader->error);
    if (result == 0)
        result = read_document(module, &root);
    msgpack_zone_destroy(&zone);
    return result;
}

struct namesakes {
    struct inspect_bytes symbol;
    struct inspect_amd_kernel *first;
};

static int index_symbols(struct inspect_amd_module *module)
{
    module->by_symbol = SET_BY_BYTES(struct namesakes);
    ARRAY_EACH (struct inspect_amd_kernel, kernel, module->kernels) {
        struct namesakes *all =
            set_add(&module->by_symbol, &(struct namesakes){kernel->symbol, NULL});

        if (!all)
            return proto_no_memory(&module->reader->error);
        kernel->namesake = all->first;
        all->first = kernel;
    }
    return 0;
}

/* Linked objects can each have a local kernel of one name. Each then gets the largest figures. */
static void give_descriptor(struct inspect_amd_kernel *kernel, struct inspect_descriptor given)
{
    const struct inspect_descriptor *earlier = &kernel->descriptor;

    given.vgprs = most_of(given.vgprs, earlier->vgprs);
    given.sgprs = most_of(given.sgprs, earlier->sgprs);
    given.lds = most_of(given.lds, earlier->lds);
    given.scratch = most_of(given.scratch, earlier->scratch);
    kernel->descriptor = given;
    kernel->described = true;
}

struct inspect_amd_kernel *inspect_amd_named(const struct inspect_amd_module *module,
                                             struct inspect_bytes symbol)
{
    const struct namesakes *all = set_find(&module->by_symbol, &symbol);

    return all ? all->first : NULL;
}

void inspect_amd_describe(struct inspect_amd_module *module, struct inspect_bytes symbol,
                          const struct inspect_descriptor *descriptor)
{
    if (module->by_symbol.count == 0 && index_symbols(module) < 0)
        return;
    struct inspect_amd_kernel *kernel = inspect_amd_named(module, symbol);
    if (!kernel)
        INSPECT_FAIL(module->reader, "truncated or corrupt: the kernel %.*s has no metadata",
                     inspect_shown(symbol), symbol.data);
    for (; kernel; kernel = kernel->namesake)
        give_descriptor(kernel, *descriptor);
}

void inspect_amd_check(const struct inspect_amd_module *module)
{
    ARRAY_EACH (const struct inspect_amd_kernel, kernel, module->kernels)
        if (!kernel->described)
            INSPECT_FAIL(module->reader, "truncated or corrupt: the kernel %.*s has no descriptor",
                         inspect_shown(kernel->name), kernel->name.data);
}

/* A descriptor rounds up. It is the larger only where it asks for more than that rounding. */
static bool raise_count(int64_t *count, int64_t described, int64_t step)
{
    bool larger = described > inspect_round_up(most_of(*count, 1), step);

    if (larger)
        *count = described;
    return larger;
}

static struct inspect_kernel merge(const char *target, const struct inspect_amd_kernel *source)
{
    const struct inspect_descriptor *descriptor = &source->descriptor;
    struct inspect_kernel kernel = source->metadata;
    struct inspect_figures *figures = &kernel.figures;

    figures->wave = proto_or(descriptor->wave, figures->wave);
    kernel.padded = raise_count(&figures->regs, descriptor->vgprs,
                                proto_vgpr_step(proto_parse_gfx(target), figures->wave));
    if (proto_parse_gfx(target).generation < 10)
        kernel.padded |= raise_count(&figures->sgprs, descriptor->sgprs, SGPR_STEP);
    figures->static_smem = most_of(figures->static_smem, descriptor->lds);
    figures->stack = most_of(figures->stack, descriptor->scratch);
    kernel.dynamic_stack |= descriptor->dynamic_stack;
    kernel.cu_mode = descriptor->cu_mode;
    /* Spills go to scratch, and hand-written metadata often leaves their count out. */
    if (figures->stack == 0)
        figures->spills = proto_or(figures->spills, 0);
    return kernel;
}

void inspect_amd_publish(const struct inspect_amd_module *module)
{
    ARRAY_EACH (const struct inspect_amd_kernel, kernel, module->kernels)
        inspect_add_kernel(module->reader, kernel->name, merge(module->target, kernel));
}

void inspect_amd_module_free(struct inspect_amd_module *module)
{
    proto_buffer_free(&module->kernels);
    set_free(&module->by_symbol);
}
