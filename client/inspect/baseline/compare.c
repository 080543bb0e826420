/*
 * occd_compare(): the gate against a baseline. For each GPU, it pairs the kernels that the GPU
 * would load from either build, and rates both of a pair for one launch.
 */
#include <stdlib.h>

#include "client/inspect/baseline/comparer.h"

/* Names the GPU that a kernel was built for: sm_90 for sm_90a, and on AMD the whole target. */
static void name_gpu(char gpu[PROTO_TARGET_SIZE], const struct occd_kernel *kernel)
{
    memset(gpu, 0, PROTO_TARGET_SIZE);
    if (kernel->vendor == OCCD_AMD)
        proto_clean_text(gpu, PROTO_TARGET_SIZE, kernel->target, strlen(kernel->target));
    else if (kernel->target[0])
        proto_name_sm(gpu, (struct proto_sm){.number = proto_parse_sm(kernel->target).number});
}

/* Without a device, a pair is compared on sm_86 only if one of the two was built for sm_86. */
static bool is_built_for_turn(const struct comparer *comparer, const struct candidate *candidate)
{
    char gpu[PROTO_TARGET_SIZE];

    name_gpu(gpu, candidate->kernel);
    return comparer->launch.device || strcmp(gpu, comparer->target) == 0;
}

static void pair(struct comparer *comparer, struct candidates olds, struct candidates news)
{
    bool any_gone = false;

    pairing_by_name(comparer->call, olds, news);
    for (size_t i = 0; i < olds.count; i++)
        any_gone |= olds.items[i].pairing == PAIRING_NONE;
    if (!any_gone)
        return;
    if (!comparer->everywhere[NOW].items)
        comparer->everywhere[NOW] = comparer_list(comparer, NOW, NULL);
    pairing_find_dropped(comparer->call, olds, news, comparer->everywhere[NOW]);
    pairing_guess_renames(comparer->call, olds, news);
}

static void compare_sides(struct comparer *comparer, const struct candidates sides[2])
{
    struct candidates olds = sides[OLD], news = sides[NOW];
    struct occd_comparison *counts = &comparer->counts;

    comparer_rate(comparer, sides);
    pair(comparer, olds, news);
    for (const struct candidate *now = news.items; now < news.items + news.count; now++) {
        if (!is_built_for_turn(comparer, now) &&
            !(now->partner && is_built_for_turn(comparer, now->partner)))
            continue;
        *(now->partner ? &counts->compared : &counts->added) += 1;
        comparer->recognised += now->pairing == PAIRING_SAME;
        if (now->partner)
            comparer_plan(comparer, now);
    }
    comparer_try(comparer);
    for (const struct candidate *old = olds.items; old < olds.items + olds.count; old++) {
        if (!is_built_for_turn(comparer, old))
            continue;
        counts->removed += old->pairing == PAIRING_NONE;
        if (old->pairing == PAIRING_DROPPED) {
            counts->compared++;
            comparer->recognised++;
            comparer_report_dropped(comparer, old, news.unfinished);
        }
    }
}

/* For a target that is no GPU that occd knows. The kernels' ratings say why they are in doubt. */
static struct candidates list_built_for_turn(struct comparer *comparer, enum side side)
{
    const struct candidates *all = &comparer->everywhere[side];
    struct candidates built = {call_new(comparer->call, all->count * sizeof *all->items), 0,
                               all->unfinished};

    for (size_t i = 0; i < all->count; i++) {
        if (is_built_for_turn(comparer, &all->items[i]))
            built.items[built.count++] = all->items[i];
    }
    return built;
}

static void take_turn(struct comparer *comparer, const char *target, const char *device,
                      struct candidates sides[2])
{
    comparer->target = target;
    comparer->device = device;
    for (enum side side = OLD; side <= NOW; side++)
        sides[side] =
            device ? comparer_list(comparer, side, target) : list_built_for_turn(comparer, side);
    compare_sides(comparer, sides);
}

static void compare_on_target(struct comparer *comparer, const char *gpu)
{
    char *arch = call_new(comparer->call, PROTO_TARGET_SIZE);
    struct occd_device *device = NULL;
    struct candidates sides[2];

    proto_target_arch(arch, gpu);
    int code = arch[0] && !strstr(arch, "generic")
                   ? occd_find_device(comparer->call->client, arch, &device)
                   : OCCD_ERROR_UNKNOWN_DEVICE;
    occd_free(device);
    if (code != OCCD_ERROR_UNKNOWN_DEVICE)
        call_check_code(comparer->call, code);
    take_turn(comparer, gpu, code == OCCD_OK ? arch : NULL, sides);
}

static void compare_on_each_target(struct comparer *comparer)
{
    struct set *gpus = call_new_set(comparer->call, SET_OF_KEYS(char[PROTO_TARGET_SIZE]));

    for (enum side side = OLD; side <= NOW; side++) {
        struct candidates all = comparer->everywhere[side] = comparer_list(comparer, side, NULL);

        for (size_t i = 0; i < all.count; i++) {
            char gpu[PROTO_TARGET_SIZE];

            name_gpu(gpu, all.items[i].kernel);
            call_need(comparer->call, set_add(gpus, gpu));
        }
    }
    for (size_t i = 0; i < gpus->count; i++)
        compare_on_target(comparer, set_at(gpus, i));
}

static void compare_now(void *context)
{
    struct comparer *comparer = context;
    const struct inspect_collection *build = comparer->builds[NOW]->collection;
    struct occd_comparison *counts = &comparer->counts;
    const char *device = comparer->launch.device;
    struct candidates loaded[2], *sides = device ? loaded : comparer->everywhere;

    comparer_read_baseline(comparer);
    if (device)
        take_turn(comparer, call_find_device(comparer->call, device)->target, device, loaded);
    else
        compare_on_each_target(comparer);
    if (sides[NOW].unfinished)
        proto_notef(&comparer->notes, "modules with only intermediate code were not compared: %zu",
                    sides[NOW].unfinished);
    if (sides[OLD].unfinished && counts->added)
        proto_note(&comparer->notes, "the baseline may hold the new kernels as intermediate code, "
                                     "which has no register counts");
    /* Kernels may hide in a recorded graph, or in damaged code among a file's data. */
    if ((build->launches.hidden || build->unreadable_parts.count) &&
        (counts->removed || counts->compared > comparer->recognised))
        proto_note(&comparer->notes,
                   "kernels are gone, and the build has a part that cannot be read");
    if (!comparer->recognised && !comparer->notes.count)
        call_fail(comparer->call, PROTO_INVALID,
                  "`baseline` has none of these kernels, by name and target");
    counts->gate = counts->failed                               ? OCCD_GATE_FAILED
                   : counts->uncertain || comparer->notes.count ? OCCD_GATE_UNCERTAIN
                                                                : OCCD_GATE_PASSED;
}

#define TEXTS_OF(finding)                                                                          \
    {&(finding)->name,   &(finding)->demangled,    &(finding)->brief,   &(finding)->file,          \
     &(finding)->target, &(finding)->renamed_from, &(finding)->changes, &(finding)->reason}

/* The result is one allocation. */
static struct occd_comparison *make_result(const struct comparer *comparer)
{
    size_t count = ARRAY_COUNT(struct occd_regression, comparer->findings);
    size_t size = sizeof comparer->counts + comparer->findings.length +
                  (count + 1) * sizeof(void *) + inspect_room_for_notes(&comparer->notes);

    ARRAY_EACH (struct occd_regression, finding, comparer->findings) {
        const char **texts[] = TEXTS_OF(finding);

        for (size_t i = 0; i < COUNT_OF(texts); i++)
            size += inspect_room_for_text(*texts[i]);
    }
    struct occd_comparison *result = call_need(comparer->call, calloc(1, size));
    struct occd_regression *copy = (struct occd_regression *)(result + 1);
    const struct occd_regression **pointer = (const struct occd_regression **)(copy + count);
    char *room = (char *)(pointer + count + 1);

    *result = comparer->counts;
    result->findings = pointer;
    result->notes = inspect_put_notes(&room, &comparer->notes, comparer->call->flags);
    ARRAY_EACH (struct occd_regression, finding, comparer->findings) {
        const char **texts[] = TEXTS_OF(copy);

        *copy = *finding;
        /* In a name, a mark is only a character. */
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            *texts[i] = inspect_put_text(&room, *texts[i],
                                         texts[i] == &copy->reason ? comparer->call->flags
                                                                   : OCCD_MARK_KEYS);
        *pointer++ = copy++;
    }
    return result;
}

int occd_compare(occd_client *client, occd_build *build, const char *baseline,
                 const struct occd_search *search, const struct occd_query *launch, unsigned flags,
                 struct occd_comparison **comparison, struct occd_failure **failure)
{
    struct call call = {.client = client};
    struct comparer comparer = {&call, OCCD_QUERY_INIT, OCCD_SEARCH_INIT, baseline,
                                .builds[NOW] = build};

    *comparison = NULL;
    if (CALL_BEGINS(&call)) {
        call_set_flags(&call, flags);
        call_need(&call, build);
        if (!baseline)
            call_fail(&call, PROTO_INVALID, "`baseline` is NULL");
        call_check(&call, inspect_widen(&comparer.search, search, sizeof *search,
                                        "OCCD_SEARCH_INIT", &call.error));
        call_check(&call, inspect_widen(&comparer.launch, launch, sizeof *launch, "OCCD_QUERY_INIT",
                                        &call.error));
        comparer.search.variants = 0;
        comparer.names =
            (struct inspect_names){.pattern = build->pattern, .zone = call_zone(&call)};
        call_read(&call, compare_now, &comparer);
        *comparison = make_result(&comparer);
    }
    inspect_names_free(&comparer.names);
    occd_build_close(comparer.builds[OLD]);
    inspect_unload_file(&comparer.contents);
    return call_end(&call, failure);
}
