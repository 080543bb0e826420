#include "client/inspect/dispatcher/functions.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/inspect/input/file.h"
#include "client/inspect/input/json_file.h"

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
    char *text = json_dumps(root, JSON_ENCODE_ANY);
    const char *key = inspect_resource_keys[INSPECT_VGPRS];
    bool holds = !json_object_get(root, key) && (!text || strstr(text, key));

    free(text);
    return holds;
}

static int read_profile(const json_t *root, int64_t *profile, struct proto_error *error)
{
    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++) {
        if (inspect_json_count(root, inspect_resource_keys[i], &profile[i], error) < 0)
            return -1;
        if (!proto_given(profile[i]) && (i == INSPECT_VGPRS || i == INSPECT_SGPRS))
            return proto_fail(error, PROTO_INVALID, "\"%s\" is missing", inspect_resource_keys[i]);
    }
    if (profile[INSPECT_AGPRS] > profile[INSPECT_VGPRS])
        return proto_fail(error, PROTO_INVALID,
                          "\"agpr_count\" is above \"vgpr_count\", which should include it");
    return 0;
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
    if (functions->count == functions->capacity) {
        size_t capacity = 2 * functions->capacity + 16;
        void *items = reallocarray(functions->items, capacity, sizeof function);
        if (!items)
            return proto_no_memory(error);
        functions->items = items;
        functions->capacity = capacity;
    }
    if (!(function.name = strdup(name)))
        return proto_no_memory(error);
    proto_clean_text(function.name, strlen(name) + 1, name, strlen(name));
    functions->items[functions->count++] = function;
    return 0;
}

int inspect_add_function(struct inspect_functions *functions, const char *file_name,
                         struct inspect_bytes json, struct proto_notes *others,
                         struct proto_error *error)
{
    json_t *root = inspect_parse_json(json, error);
    struct inspect_function function;
    int result = root ? 0 : -1;

    if (root && !describes_function(root)) {
        proto_notef(others, "%s", file_name);
        if (holds_functions(root))
            result = proto_fail(error, PROTO_INVALID,
                                "its figures are nested: give each function a file of its own");
    } else if (root) {
        const char *name = either_text(root, "function_name", "mangled_name");
        if (read_profile(root, function.profile, error) < 0 ||
            read_target(functions, root, error) < 0 ||
            append_function(functions, function, name ? name : file_name, error) < 0)
            result = -1;
    }
    json_decref(root);
    return result;
}

static int compare_weight(const void *left, const void *right)
{
    const struct inspect_function *one = left, *other = right;

    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++)
        if (one->profile[i] != other->profile[i])
            return one->profile[i] > other->profile[i] ? -1 : 1;
    return strcmp(one->name, other->name);
}

size_t inspect_group_end(const struct inspect_functions *functions, size_t first)
{
    const struct inspect_function *items = functions->items;
    size_t end = first + 1;

    while (end < functions->count &&
           memcmp(items[end].profile, items[first].profile, sizeof items->profile) == 0)
        end++;
    return end;
}

size_t inspect_count_groups(const struct inspect_functions *functions)
{
    size_t count = 0;

    for (size_t first = 0; first < functions->count; first = inspect_group_end(functions, first))
        count++;
    return count;
}

/* Warns of the functions whose figure lies in a range, and returns how many they are. */
static size_t warn_of(struct inspect_functions *functions, enum inspect_resource resource,
                      int64_t least, int64_t most, const char *problem)
{
    char names[NAMES_IN_A_WARNING * 100 + 32];
    size_t count = 0, used = 0;

    for (size_t i = 0; i < functions->count; i++) {
        const struct inspect_function *function = &functions->items[i];
        if (function->profile[resource] >= least && function->profile[resource] <= most &&
            count++ < NAMES_IN_A_WARNING)
            used += sprintf(names + used, "%s%.96s", used ? ", " : "", function->name);
    }
    if (count > NAMES_IN_A_WARNING)
        sprintf(names + used, " and %zu more", count - NAMES_IN_A_WARNING);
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
    qsort(functions->items, functions->count, sizeof *functions->items, compare_weight);
    for (size_t resource = 0; resource < INSPECT_RESOURCE_COUNT; resource++) {
        int64_t *most = &functions->most[resource];
        *most = PROTO_UNSET;
        for (size_t i = 0; i < functions->count; i++)
            *most = inspect_max(*most, functions->items[i].profile[resource]);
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
    struct inspect_file file = {0};
    char path[PATH_MAX + NAME_MAX + 2];
    struct stat status;

    snprintf(path, sizeof path, "%s/%s", directory, name);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        proto_notef(others, "%s", name);
        return 0;
    }
    int result = inspect_load_file(path, &file, error);
    if (result == 0)
        result = inspect_add_function(functions, name, inspect_file_bytes(&file), others, error);
    inspect_unload_file(&file);
    return result < 0 ? inspect_name_failure(error, path, error) : 0;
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

    for (size_t i = 0; i < functions->count; i++) {
        const int64_t *profile = functions->items[i].profile;
        int64_t total = profile[INSPECT_VGPRS], agprs = proto_or(profile[INSPECT_AGPRS], 0);
        /* Separate files count the larger of the two, which may hide the VGPRs altogether. */
        int64_t plain = unified ? total - agprs : total > agprs ? total : 0;
        needs.plain_vgprs = inspect_max(needs.plain_vgprs, plain);
        needs.least_plain_vgprs =
            inspect_max(needs.least_plain_vgprs, unified && agprs ? plain - 3 : plain);
    }
    /* The function with the most VGPRs and the one with the most AGPRs may be two. */
    if (unified)
        needs.accum_offset = inspect_round_up(inspect_max(needs.plain_vgprs, 1), 4);
    if (unified && most_agprs > 0)
        needs.next_free_vgpr = inspect_max(needs.next_free_vgpr, needs.accum_offset + most_agprs);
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
    for (size_t i = 0; i < functions->count; i++)
        free(functions->items[i].name);
    free(functions->items);
}
