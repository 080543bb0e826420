#include "client/inspect/dispatcher/dispatcher.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/amd/metadata.h"
#include "client/inspect/input/json.h"
#include "client/inspect/input/text.h"

#define NAMES_IN_A_WARNING 4

const char *const inspect_resource_keys[] = {
    "vgpr_count",
    "agpr_count",
    "sgpr_count",
    "private_segment_fixed_size",
    "group_segment_fixed_size",
    "vgpr_spill_count",
    "sgpr_spill_count",
};

/* The first of two members that is a string with something in it, or NULL. */
static const char *either_text(const json_t *root, const char *key, const char *other_key)
{
    const json_t *value = json_object_get(root, key);

    if (json_string_length(value) == 0)
        value = json_object_get(root, other_key);
    return json_string_length(value) ? json_string_value(value) : NULL;
}

/* The file of maximums that RCCL writes beside them has the same keys, and two more. */
static bool describes_function(const json_t *root)
{
    if (either_text(root, "function_name", "mangled_name"))
        return true;
    if (json_object_get(root, "next_free_vgpr") || json_object_get(root, "accum_offset"))
        return false;
    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++)
        if (json_object_get(root, inspect_resource_keys[i]))
            return true;
    return false;
}

/* Passing over a list of functions, or a map of them by name, would leave them unchecked. */
static bool holds_functions(const json_t *root)
{
    SCOPED_FREE char *text = json_dumps(root, JSON_ENCODE_ANY);
    const char *key = inspect_resource_keys[INSPECT_VGPRS];

    return !json_object_get(root, key) && (!text || strstr(text, key));
}

static int read_profile(const json_t *root, int64_t *profile, struct proto_error *error)
{
    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++) {
        profile[i] = inspect_json_count(root, inspect_resource_keys[i], error);
        if (!proto_given(profile[i]) && (i == INSPECT_VGPRS || i == INSPECT_SGPRS))
            PROTO_FAIL_FIRST(error, PROTO_INVALID, "\"%s\" is missing", inspect_resource_keys[i]);
    }
    if (profile[INSPECT_AGPRS] > profile[INSPECT_VGPRS])
        PROTO_FAIL_FIRST(error, PROTO_INVALID,
                         "\"agpr_count\" is above \"vgpr_count\", which should include it");
    return error->code ? -1 : 0;
}

static int read_target(struct inspect_functions *functions, const json_t *root,
                       struct proto_error *error)
{
    const char *named = either_text(root, "arch", "target");
    char arch[PROTO_TARGET_SIZE];

    if (!named || !(named = strstr(named, "gfx")))
        return 0;
    proto_target_arch(arch, named);
    if (functions->target[0] && strcmp(functions->target, arch) != 0)
        return proto_fail(error, PROTO_INVALID, "mixed targets: it is for %s, and another for %s",
                          arch, functions->target);
    memcpy(functions->target, arch, sizeof arch);
    return 0;
}

static int append_function(struct inspect_functions *functions, struct inspect_function function,
                           const char *name, struct proto_error *error)
{
    function.name = strdup(name);
    if (!function.name || !array_add(&functions->items, &function, sizeof function)) {
        free(function.name);
        return proto_no_memory(error);
    }
    proto_clean_text(function.name, strlen(name) + 1, name, strlen(name));
    functions->count++;
    return 0;
}

int inspect_add_function(struct inspect_functions *functions, const char *file_name,
                         struct inspect_bytes json, struct proto_notes *others,
                         struct proto_error *error)
{
    json_auto_t *root = inspect_parse_json(json, error);
    struct inspect_function function = {0};
    const char *name = either_text(root, "function_name", "mangled_name");

    if (root && !describes_function(root)) {
        proto_notef(others, "%s", file_name);
        if (!holds_functions(root))
            return 0;
        return proto_fail(error, PROTO_INVALID,
                          "its figures are nested: give each function a file of its own");
    }
    if (!root || read_profile(root, function.profile, error) < 0 ||
        read_target(functions, root, error) < 0)
        return -1;
    return append_function(functions, function, name ? name : file_name, error);
}

static int compare_weight(const void *left, const void *right)
{
    const struct inspect_function *one = left, *other = right;

    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++)
        ORDER_BY(other->profile[i], one->profile[i]);
    return strcmp(one->name, other->name);
}

/* Warns of the functions whose figure lies in a range, and returns how many they are. */
static size_t warn_of(struct inspect_functions *functions, enum inspect_resource resource,
                      int64_t least, int64_t most, const char *problem)
{
    char names[NAMES_IN_A_WARNING * 100 + 32] = "";
    size_t count = 0;

    ARRAY_EACH (const struct inspect_function, function, functions->items) {
        if (function->profile[resource] >= least && function->profile[resource] <= most &&
            count++ < NAMES_IN_A_WARNING)
            TEXT_ADD(names, ", ", "%.96s", function->name);
    }
    if (count > NAMES_IN_A_WARNING)
        TEXT_ADD(names, " ", "and %zu more", count - NAMES_IN_A_WARNING);
    if (count)
        proto_notef(&functions->warnings, "%s: %s", problem, names);
    return count;
}

static void warn_of_missing(struct inspect_functions *functions, enum inspect_resource resource,
                            const char *consequence)
{
    char problem[128];

    snprintf(problem, sizeof problem, "%s is missing, so %s", inspect_resource_keys[resource],
             consequence);
    if (warn_of(functions, resource, PROTO_UNSET, PROTO_UNSET, problem))
        functions->incomplete = true;
}

static void warn_of_mixed_lds(struct inspect_functions *functions)
{
    int64_t most = functions->most[INSPECT_LDS];
    char problem[128];

    snprintf(problem, sizeof problem, "mixed LDS sizes: less than the maximum of %" PRId64 " in",
             most);
    if (most > 0)
        warn_of(functions, INSPECT_LDS, 0, most - 1, problem);
}

void inspect_finish_functions(struct inspect_functions *functions)
{
    qsort(functions->items.data, functions->count, sizeof(struct inspect_function), compare_weight);
    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++)
        functions->most[i] = PROTO_UNSET;
    ARRAY_EACH (struct inspect_function, function, functions->items) {
        function->opens_group =
            !functions->groups ||
            memcmp(function->profile, function[-1].profile, sizeof function->profile) != 0;
        functions->groups += function->opens_group;
        for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++)
            functions->most[i] = most_of(functions->most[i], function->profile[i]);
    }
    warn_of_missing(functions, INSPECT_SCRATCH, "its maximum may be too low");
    warn_of_missing(functions, INSPECT_LDS, "its maximum may be too low");
    /* Only targets with AGPRs have this key. */
    if (proto_given(functions->most[INSPECT_AGPRS]))
        warn_of_missing(functions, INSPECT_AGPRS, "targets may be mixed");
    warn_of(functions, INSPECT_VGPR_SPILLS, 1, INT64_MAX, "VGPR spills");
    warn_of(functions, INSPECT_SGPR_SPILLS, 1, INT64_MAX, "SGPR spills");
    warn_of_mixed_lds(functions);
}

static int is_json(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');

    /* Hidden files are what editors and macOS leave behind. */
    return entry->d_name[0] != '.' && suffix && strcasecmp(suffix, ".json") == 0;
}

static int read_file(struct inspect_functions *functions, const char *directory, const char *name,
                     struct proto_notes *others, struct proto_error *error)
{
    SCOPED(inspect_unload_file) struct inspect_file file = {0};
    char path[PATH_MAX + NAME_MAX + 2];
    struct stat status;

    snprintf(path, sizeof path, "%s/%s", directory, name);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        proto_notef(others, "%s", name);
        return 0;
    }
    if (inspect_load_file(path, &file, error) < 0 ||
        inspect_add_function(functions, name, inspect_file_bytes(&file), others, error) < 0)
        return inspect_name_failure(error, path, error);
    return 0;
}

int inspect_read_functions(struct inspect_functions *functions, const char *directory,
                           struct proto_error *error)
{
    struct proto_notes others = {0};
    struct dirent **entries;
    int count = scandir(directory, &entries, is_json, alphasort), result = 0;

    if (count < 0)
        return proto_fail(error, PROTO_INVALID, "%s: %s", directory, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (result == 0)
            result = read_file(functions, directory, entries[i]->d_name, &others, error);
        free(entries[i]);
    }
    free(entries);
    if (result < 0)
        return -1;
    if (functions->count == 0)
        return proto_fail(error, PROTO_INVALID, "%s: no JSON file in it describes a function",
                          directory);
    inspect_finish_functions(functions);
    size_t skipped = count - functions->count;
    if (skipped == 1)
        proto_notef(&functions->warnings, "passed over, as not one function's: %s", others.text);
    else if (skipped)
        proto_notef(&functions->warnings, "passed over, as not one function's: %s and %zu more",
                    others.text, skipped - 1);
    return 0;
}

struct inspect_needs inspect_find_needs(const struct inspect_functions *functions,
                                        const char *target)
{
    int64_t most_agprs = functions->most[INSPECT_AGPRS];
    bool unified = target[0] ? proto_parse_gfx(target).unified : proto_given(most_agprs);
    struct inspect_needs needs = {.accum_offset = PROTO_UNSET,
                                  .next_free_vgpr = functions->most[INSPECT_VGPRS]};

    ARRAY_EACH (const struct inspect_function, function, functions->items) {
        const int64_t *profile = function->profile;
        int64_t total = profile[INSPECT_VGPRS], agprs = proto_or(profile[INSPECT_AGPRS], 0);
        /* With separate register files, vgpr_count is the larger of the VGPRs and the AGPRs. */
        int64_t plain = unified ? total - agprs : total > agprs ? total : 0;
        needs.plain_vgprs = most_of(needs.plain_vgprs, plain);
        needs.least_plain_vgprs =
            most_of(needs.least_plain_vgprs, unified && agprs ? plain - 3 : plain);
    }
    /* The function with the most VGPRs and the one with the most AGPRs may be two. */
    if (unified)
        needs.accum_offset = inspect_round_up(most_of(needs.plain_vgprs, 1), 4);
    if (unified && most_agprs > 0)
        needs.next_free_vgpr = most_of(needs.next_free_vgpr, needs.accum_offset + most_agprs);
    return needs;
}

int inspect_check_target(struct inspect_functions *functions, const char *target,
                         struct proto_error *error)
{
    if (functions->target[0] && !inspect_target_is(target, functions->target))
        return proto_fail(error, PROTO_INVALID, "mixed targets: the functions are for %s, not %s",
                          functions->target, target);
    if (functions->most[INSPECT_AGPRS] > 0 && !proto_parse_gfx(target).agprs)
        return proto_fail(error, PROTO_INVALID,
                          "mixed targets: the functions use AGPRs, and %s has none", target);
    if (!proto_given(functions->most[INSPECT_AGPRS]) && proto_parse_gfx(target).agprs)
        warn_of_missing(functions, INSPECT_AGPRS, "the AGPRs may be too few");
    return 0;
}

void inspect_functions_free(struct inspect_functions *functions)
{
    ARRAY_EACH (struct inspect_function, function, functions->items)
        free(function->name);
    proto_buffer_free(&functions->items);
}

/* What a kernel that calls the functions must provide, counted as its descriptor counts. */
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

    return total - extra > addressable ? addressable : most_of(total - extra, 0);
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
    int64_t agprs = most_of(demand.agprs, kernel->metadata.figures.agprs);

    /* The kernel's own VGPRs push the functions' AGPRs up, and theirs push up its own. */
    if (proto_given(needs.accum_offset) && agprs > 0)
        demand.vgprs = most_of(
            demand.vgprs, most_of(demand.accum_offset, kernel->descriptor.accum_offset) + agprs);
    return demand;
}

/* The GPU allocates by the descriptor, so that must also cover what the metadata states. */
static void check_descriptor(struct inspect_dispatcher *dispatcher, struct inspect_checks *checks,
                             const struct inspect_amd_kernel *kernel, const struct demand *demand)
{
    const struct inspect_descriptor *has = &kernel->descriptor;
    const struct inspect_figures *stated = &kernel->metadata.figures;
    struct proto_gfx gfx = proto_parse_gfx(dispatcher->target);

    require(dispatcher, checks, "next_free_vgpr", has->vgprs, most_of(demand->vgprs, stated->regs));
    if (gfx.unified)
        require(dispatcher, checks, "accum_offset", proto_or(has->accum_offset, 0),
                demand->accum_offset);
    require(dispatcher, checks, "next_free_sgpr", has->sgprs - has->extra_sgprs,
            numbered_sgprs(gfx, most_of(demand->sgprs, stated->sgprs), has->extra_sgprs));
    require(dispatcher, checks, "private_segment_fixed_size", has->scratch,
            most_of(demand->scratch, stated->stack));
    require(dispatcher, checks, "group_segment_fixed_size", has->lds,
            most_of(demand->lds, stated->static_smem));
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
            most_of(demand->scratch, kernel->descriptor.scratch));
    require(dispatcher, checks, "group_segment_fixed_size", has->static_smem,
            most_of(demand->lds, kernel->descriptor.lds));
}

static void warn_of_kernel(struct proto_notes *warnings, const struct inspect_dispatch *dispatch,
                           const struct inspect_amd_kernel *kernel, const struct demand *demand)
{
    const struct inspect_figures *built = &dispatch->built.figures;
    const char *name = dispatch->built.name->demangled;

    if (built->static_smem < demand->lds)
        proto_notef(warnings,
                    "%.150s has %" PRId64 " bytes of LDS, below the functions' maximum of %" PRId64,
                    name, built->static_smem, demand->lds);
    if (built->spills > 0 || built->sgpr_spills > 0)
        proto_notef(warnings, "%.150s spills", name);
    if (built->regs > kernel->metadata.figures.regs)
        proto_notef(warnings,
                    "%.150s has %" PRId64 " VGPRs by its descriptor and %" PRId64
                    " by its metadata: HIP will overstate its occupancy",
                    name, built->regs, kernel->metadata.figures.regs);
}

static void check_kernel(struct inspect_dispatcher *dispatcher, struct inspect_dispatch *dispatch,
                         const struct inspect_amd_kernel *kernel,
                         struct inspect_functions *functions)
{
    struct demand demand = {0};
    struct inspect_figures *updated = &dispatch->updated.figures;

    if (dispatch->calls)
        demand = find_demand(kernel, dispatcher->target, functions);
    check_descriptor(dispatcher, &dispatch->descriptor, kernel, &demand);
    check_metadata(dispatcher, &dispatch->metadata, kernel, &demand);
    warn_of_kernel(&functions->warnings, dispatch, kernel, &demand);
    dispatch->updated = dispatch->built;
    updated->regs = most_of(updated->regs, demand.vgprs);
    updated->sgprs = most_of(updated->sgprs, demand.sgprs);
    updated->stack = most_of(updated->stack, demand.scratch);
    updated->static_smem = most_of(updated->static_smem, demand.lds);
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
    if (inspect_check_target(functions, module->target, &module->reader->error) == 0)
        inspect_amd_publish(module);
    if (inspect_failed(module->reader))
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
            extra_sgprs = most_of(extra_sgprs, kernels[i].descriptor.extra_sgprs);
    }
    check_maximums(dispatcher, assembly, functions, extra_sgprs);
    return 0;
}

static int check_text(struct inspect_dispatcher *dispatcher, struct inspect_reader *reader,
                      char *text, struct inspect_functions *functions)
{
    SCOPED(inspect_assembly_free) struct inspect_assembly assembly = {.module.reader = reader};
    size_t line = 0;

    if (!inspect_is_assembly(text))
        return INSPECT_FAIL(reader, "unknown format: not assembly for an AMD GPU");
    if (inspect_read_assembly(&assembly, &text, &line) < 0 || text)
        return INSPECT_FAIL(reader, "mixed targets: line %zu starts the code for a second one",
                            line + 1);
    return check_kernels(dispatcher, &assembly, functions);
}

int inspect_check_dispatcher(struct inspect_dispatcher *dispatcher, struct inspect_bytes text,
                             struct inspect_functions *functions, struct proto_error *error)
{
    struct inspect_reader *reader = &dispatcher->reader;

    if (!inspect_reader_init(reader, NULL))
        return proto_no_memory(error);
    SCOPED_FREE char *clean = inspect_clean_input(text, &reader->error);
    int result = clean ? check_text(dispatcher, reader, clean, functions) : -1;
    if (result < 0)
        *error = reader->error;
    return result;
}

int inspect_read_dispatcher(struct inspect_dispatcher *dispatcher, const char *path,
                            struct inspect_functions *functions, struct proto_error *error)
{
    SCOPED(inspect_unload_file) struct inspect_file file = {0};

    if (inspect_load_file(path, &file, error) < 0 ||
        inspect_check_dispatcher(dispatcher, inspect_file_bytes(&file), functions, error) < 0)
        return inspect_name_failure(error, path, error);
    return 0;
}

void inspect_dispatcher_free(struct inspect_dispatcher *dispatcher)
{
    free(dispatcher->kernels);
    inspect_reader_free(&dispatcher->reader);
}
