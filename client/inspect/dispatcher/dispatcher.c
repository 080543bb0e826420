#include "client/inspect/dispatcher/dispatcher.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/inspect/amd/assembly.h"
#include "client/inspect/input/text.h"

/* What a kernel must provide, by its descriptor's terms. */
struct demand {
    int64_t vgprs, accum_offset, agprs, sgprs, scratch, lds;
};

static void add_check(struct inspect_dispatcher *dispatcher, struct inspect_checks *checks,
                      const char *key, int64_t value, int64_t least, int64_t needed)
{
    bool ok = value >= least;

    checks->items[checks->count++] = (struct inspect_check){key, value, needed, ok};
    dispatcher->outdated += !ok;
}

static void require(struct inspect_dispatcher *dispatcher, struct inspect_checks *checks,
                    const char *key, int64_t value, int64_t needed)
{
    add_check(dispatcher, checks, key, value, needed, needed);
}

/* The counts in the files include the special SGPRs, and the assembler's numbers do not. */
static int64_t numbered_sgprs(struct proto_gfx gfx, int64_t total, int64_t extra)
{
    int64_t addressable = gfx.generation < 10 ? 102 : 106;

    return total - extra > addressable ? addressable : inspect_max(total - extra, 0);
}

static struct demand find_demand(const struct inspect_amd_kernel *kernel, const char *target,
                                 const struct inspect_functions *functions)
{
    struct inspect_needs needs = inspect_find_needs(functions, target);
    const int64_t *most = functions->most;
    struct demand demand = {.vgprs = needs.next_free_vgpr,
                            .accum_offset = proto_or(needs.accum_offset, 0),
                            .agprs = proto_or(most[INSPECT_AGPRS], 0),
                            .sgprs = most[INSPECT_SGPRS],
                            .scratch = proto_or(most[INSPECT_SCRATCH], 0),
                            .lds = proto_or(most[INSPECT_LDS], 0)};
    int64_t agprs = inspect_max(demand.agprs, kernel->metadata.figures.agprs);

    /* The kernel's own VGPRs push the functions' AGPRs up, and theirs push up its own. */
    if (proto_given(needs.accum_offset) && agprs > 0)
        demand.vgprs =
            inspect_max(demand.vgprs,
                        inspect_max(demand.accum_offset, kernel->descriptor.accum_offset) + agprs);
    return demand;
}

/* The GPU allocates by the descriptor, so it must also cover what the metadata admits. */
static void check_descriptor(struct inspect_dispatcher *dispatcher, struct inspect_checks *checks,
                             const struct inspect_amd_kernel *kernel, const struct demand *demand)
{
    const struct inspect_descriptor *has = &kernel->descriptor;
    const struct inspect_figures *admitted = &kernel->metadata.figures;
    struct proto_gfx gfx = proto_parse_gfx(dispatcher->target);

    require(dispatcher, checks, "next_free_vgpr", has->vgprs,
            inspect_max(demand->vgprs, admitted->regs));
    if (gfx.unified)
        require(dispatcher, checks, "accum_offset", proto_or(has->accum_offset, 0),
                demand->accum_offset);
    require(dispatcher, checks, "next_free_sgpr", has->sgprs - has->extra_sgprs,
            numbered_sgprs(gfx, inspect_max(demand->sgprs, admitted->sgprs), has->extra_sgprs));
    require(dispatcher, checks, "private_segment_fixed_size", has->scratch,
            inspect_max(demand->scratch, admitted->stack));
    require(dispatcher, checks, "group_segment_fixed_size", has->lds,
            inspect_max(demand->lds, admitted->static_smem));
}

/* The runtime allocates scratch and LDS by the metadata, and reckons occupancy from it. */
static void check_metadata(struct inspect_dispatcher *dispatcher, struct inspect_checks *checks,
                           const struct inspect_amd_kernel *kernel, const struct demand *demand)
{
    const struct inspect_figures *has = &kernel->metadata.figures;

    require(dispatcher, checks, "vgpr_count", has->regs, demand->vgprs);
    if (proto_parse_gfx(dispatcher->target).agprs)
        require(dispatcher, checks, "agpr_count", proto_or(has->agprs, 0), demand->agprs);
    require(dispatcher, checks, "sgpr_count", has->sgprs, demand->sgprs);
    require(dispatcher, checks, "private_segment_fixed_size", has->stack,
            inspect_max(demand->scratch, kernel->descriptor.scratch));
    require(dispatcher, checks, "group_segment_fixed_size", has->static_smem,
            inspect_max(demand->lds, kernel->descriptor.lds));
}

static void warn_of_kernel(struct inspect_dispatcher *dispatcher,
                           const struct inspect_dispatch *dispatch,
                           const struct inspect_amd_kernel *kernel, const struct demand *demand)
{
    const struct inspect_figures *built = &dispatch->built.figures;
    const char *name = dispatch->built.name->demangled;

    if (built->static_smem < demand->lds)
        proto_notef(&dispatcher->warnings,
                    "%.150s has %" PRId64 " bytes of LDS, below the functions' maximum of %" PRId64,
                    name, built->static_smem, demand->lds);
    if (built->spills > 0 || built->sgpr_spills > 0)
        proto_notef(&dispatcher->warnings, "%.150s spills", name);
    if (built->regs > kernel->metadata.figures.regs)
        proto_notef(&dispatcher->warnings,
                    "%.150s has %" PRId64 " VGPRs by its descriptor and %" PRId64
                    " by its metadata: HIP will overstate its occupancy",
                    name, built->regs, kernel->metadata.figures.regs);
}

static void check_kernel(struct inspect_dispatcher *dispatcher, struct inspect_dispatch *dispatch,
                         const struct inspect_amd_kernel *kernel,
                         const struct inspect_functions *functions)
{
    struct demand demand = {0};
    struct inspect_figures *updated = &dispatch->updated.figures;

    if (dispatch->calls)
        demand = find_demand(kernel, dispatcher->target, functions);
    check_descriptor(dispatcher, &dispatch->descriptor, kernel, &demand);
    check_metadata(dispatcher, &dispatch->metadata, kernel, &demand);
    warn_of_kernel(dispatcher, dispatch, kernel, &demand);
    dispatch->updated = dispatch->built;
    updated->regs = inspect_max(updated->regs, demand.vgprs);
    updated->sgprs = inspect_max(updated->sgprs, demand.sgprs);
    updated->stack = inspect_max(updated->stack, demand.scratch);
    updated->static_smem = inspect_max(updated->static_smem, demand.lds);
}

/* These symbols count VGPRs without the AGPRs, and SGPRs without the special ones. */
static void check_maximums(struct inspect_dispatcher *dispatcher,
                           const struct inspect_assembly *assembly,
                           const struct inspect_functions *functions, int64_t extra_sgprs)
{
    struct inspect_needs needs = inspect_find_needs(functions, dispatcher->target);
    struct inspect_checks *checks = &dispatcher->maximums;

    if (proto_given(assembly->max_vgprs))
        add_check(dispatcher, checks, "amdgpu.max_num_vgpr", assembly->max_vgprs,
                  needs.least_plain_vgprs, needs.plain_vgprs);
    if (proto_given(assembly->max_agprs))
        require(dispatcher, checks, "amdgpu.max_num_agpr", assembly->max_agprs,
                proto_or(functions->most[INSPECT_AGPRS], 0));
    if (proto_given(assembly->max_sgprs))
        require(dispatcher, checks, "amdgpu.max_num_sgpr", assembly->max_sgprs,
                numbered_sgprs(proto_parse_gfx(dispatcher->target), functions->most[INSPECT_SGPRS],
                               extra_sgprs));
}

static int check_kernels(struct inspect_dispatcher *dispatcher,
                         const struct inspect_assembly *assembly,
                         struct inspect_functions *functions)
{
    const struct inspect_amd_module *module = &assembly->module;
    const struct inspect_amd_kernel *kernels =
        ARRAY_ITEMS(struct inspect_amd_kernel, module->kernels);
    size_t count = ARRAY_COUNT(struct inspect_amd_kernel, module->kernels);
    int64_t extra_sgprs = 0;
    bool any_calls = false;

    if (!module->target[0])
        return INSPECT_FAIL(module->reader, "the assembly has no valid .amdgcn_target");
    if (count == 0)
        return INSPECT_FAIL(module->reader, "the assembly holds no kernel");
    if (inspect_check_target(functions, module->target, &module->reader->error) < 0 ||
        inspect_amd_publish(module) < 0)
        return -1;
    if (!(dispatcher->kernels = calloc(count, sizeof *dispatcher->kernels)))
        return proto_no_memory(&module->reader->error);
    dispatcher->count = count;
    memcpy(dispatcher->target, module->target, sizeof dispatcher->target);
    for (size_t i = 0; i < count; i++)
        any_calls = any_calls || !kernels[i].descriptor.self_contained;
    for (size_t i = 0; i < count; i++) {
        struct inspect_dispatch *dispatch = &dispatcher->kernels[i];
        dispatch->built = ARRAY_ITEMS(struct inspect_kernel, module->reader->kernels)[i];
        /* If none shows a call, the calls are added later: then every kernel counts. */
        dispatch->calls = !any_calls || !kernels[i].descriptor.self_contained;
        check_kernel(dispatcher, dispatch, &kernels[i], functions);
        if (dispatch->calls)
            extra_sgprs = inspect_max(extra_sgprs, kernels[i].descriptor.extra_sgprs);
    }
    check_maximums(dispatcher, assembly, functions, extra_sgprs);
    return 0;
}

static int check_text(struct inspect_dispatcher *dispatcher, struct inspect_reader *reader,
                      char *text, struct inspect_functions *functions)
{
    struct inspect_assembly assembly = {.module.reader = reader};
    size_t line = 0;

    if (!inspect_is_assembly(text))
        return INSPECT_FAIL(reader, "unknown format: not assembly for an AMD GPU");
    int result = inspect_read_assembly(&assembly, &text, &line);
    if (result == 0 && text)
        result = INSPECT_FAIL(reader, "mixed targets: line %zu starts the code for a second one",
                              line + 1);
    if (result == 0)
        result = check_kernels(dispatcher, &assembly, functions);
    inspect_assembly_free(&assembly);
    return result;
}

int inspect_check_dispatcher(struct inspect_dispatcher *dispatcher, struct inspect_bytes text,
                             struct inspect_functions *functions, struct proto_error *error)
{
    struct inspect_reader *reader = &dispatcher->reader;

    if (!inspect_reader_init(reader, NULL))
        return proto_no_memory(error);
    char *clean = inspect_clean_input(text, &reader->error);
    int result = clean ? check_text(dispatcher, reader, clean, functions) : -1;
    free(clean);
    if (result < 0)
        *error = reader->error;
    return result;
}

int inspect_read_dispatcher(struct inspect_dispatcher *dispatcher, const char *path,
                            struct inspect_functions *functions, struct proto_error *error)
{
    struct inspect_file file = {0};
    int result = inspect_load_file(path, &file, error);

    if (result == 0)
        result = inspect_check_dispatcher(dispatcher, inspect_file_bytes(&file), functions, error);
    inspect_unload_file(&file);
    return result < 0 ? inspect_name_failure(error, path, error) : 0;
}

void inspect_dispatcher_free(struct inspect_dispatcher *dispatcher)
{
    free(dispatcher->kernels);
    inspect_reader_free(&dispatcher->reader);
}
