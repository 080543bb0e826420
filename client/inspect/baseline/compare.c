/*
 * occd_compare(): the gate against a baseline. For each GPU, it pairs the kernels that the GPU
 * would load from either build, and rates both of a pair for one launch.
 */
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

static int pair(struct comparer *comparer, struct candidates olds, struct candidates news)
{
    struct candidates *elsewhere = &comparer->everywhere[NOW];
    bool any_gone = false;

    if (!pairing_by_name(olds, news))
        return proto_no_memory(&comparer->error);
    for (size_t i = 0; i < olds.count; i++)
        any_gone |= olds.items[i].pairing == PAIRING_NONE;
    if (!any_gone)
        return 0;
    if (!elsewhere->items && comparer_list(comparer, NOW, NULL, elsewhere) < 0)
        return -1;
    if (!pairing_find_dropped(olds, news, *elsewhere) || !pairing_guess_renames(olds, news))
        return proto_no_memory(&comparer->error);
    return 0;
}

static int compare_sides(struct comparer *comparer, const struct candidates sides[2])
{
    struct candidates olds = sides[OLD], news = sides[NOW];
    struct occd_comparison *counts = &comparer->counts;
    struct proto_buffer trials = {0};

    if (comparer_rate(comparer, sides) < 0 || pair(comparer, olds, news) < 0)
        return -1;
    for (const struct candidate *now = news.items; now < news.items + news.count; now++) {
        if (!is_built_for_turn(comparer, now) &&
            !(now->partner && is_built_for_turn(comparer, now->partner)))
            continue;
        *(now->partner ? &counts->compared : &counts->added) += 1;
        comparer->recognised += now->pairing == PAIRING_SAME;
        if (now->partner)
            comparer_plan(comparer, now, &trials);
    }
    if (comparer_try(comparer, &trials) < 0)
        return -1;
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
    return comparer->error.code ? -1 : 0;
}

/* For a target that is no GPU that occd knows. The kernels' ratings say why they are in doubt. */
static int list_built_for_turn(struct comparer *comparer, enum side side, struct candidates *built)
{
    const struct candidates *all = &comparer->everywhere[side];

    *built = (struct candidates){comparer_own(comparer, calloc(all->count + 1, sizeof *all->items)),
                                 0, all->unfinished};
    for (size_t i = 0; built->items && i < all->count; i++) {
        if (is_built_for_turn(comparer, &all->items[i]))
            built->items[built->count++] = all->items[i];
    }
    return built->items ? 0 : -1;
}

static int take_turn(struct comparer *comparer, const char *target, const char *device,
                     struct candidates sides[2])
{
    comparer->target = target;
    comparer->device = device;
    for (enum side side = OLD; side <= NOW; side++) {
        if ((device ? comparer_list(comparer, side, target, &sides[side])
                    : list_built_for_turn(comparer, side, &sides[side])) < 0)
            return -1;
    }
    return compare_sides(comparer, sides);
}

static int compare_on_target(struct comparer *comparer, const char *gpu)
{
    char *target = comparer_own(comparer, strdup(gpu));
    char *arch = comparer_own(comparer, malloc(PROTO_TARGET_SIZE));
    struct occd_device *device = NULL;
    struct candidates sides[2];

    if (!target || !arch)
        return -1;
    proto_target_arch(arch, gpu);
    int code = arch[0] && !strstr(arch, "generic")
                   ? occd_find_device(comparer->client, arch, &device)
                   : OCCD_ERROR_UNKNOWN_DEVICE;
    occd_free(device);
    if (code != OCCD_ERROR_UNKNOWN_DEVICE &&
        inspect_check_client(comparer->client, code, &comparer->error) < 0)
        return -1;
    return take_turn(comparer, target, code == OCCD_OK ? arch : NULL, sides);
}

static int compare_on_each_target(struct comparer *comparer)
{
    struct set gpus = SET_OF_KEYS(char[PROTO_TARGET_SIZE]);
    int outcome = 0;

    for (enum side side = OLD; side <= NOW && outcome == 0; side++) {
        struct candidates *all = &comparer->everywhere[side];

        outcome = comparer_list(comparer, side, NULL, all);
        for (size_t i = 0; outcome == 0 && i < all->count; i++) {
            char gpu[PROTO_TARGET_SIZE];

            name_gpu(gpu, all->items[i].kernel);
            outcome = set_add(&gpus, gpu) ? 0 : proto_no_memory(&comparer->error);
        }
    }
    for (size_t i = 0; outcome == 0 && i < gpus.count; i++)
        outcome = compare_on_target(comparer, set_at(&gpus, i));
    set_free(&gpus);
    return outcome;
}

static int compare_on_device(struct comparer *comparer, struct candidates sides[2])
{
    struct occd_device *device;
    int code = occd_find_device(comparer->client, comparer->launch.device, &device);

    if (inspect_check_client(comparer->client, code, &comparer->error) < 0 ||
        !comparer_own(comparer, device))
        return -1;
    return take_turn(comparer, device->target, comparer->launch.device, sides);
}

static int compare_now(void *context)
{
    struct comparer *comparer = context;
    const struct inspect_collection *build = comparer->builds[NOW]->collection;
    struct occd_comparison *counts = &comparer->counts;
    bool one_device = comparer->launch.device != NULL;
    struct candidates loaded[2], *sides = one_device ? loaded : comparer->everywhere;

    if (comparer_read_baseline(comparer) < 0 ||
        (one_device ? compare_on_device(comparer, loaded) : compare_on_each_target(comparer)) < 0)
        return -1;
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
        return proto_fail(&comparer->error, PROTO_INVALID,
                          "`baseline` has none of these kernels, by name and target");
    counts->gate = counts->failed                               ? OCCD_GATE_FAILED
                   : counts->uncertain || comparer->notes.count ? OCCD_GATE_UNCERTAIN
                                                                : OCCD_GATE_PASSED;
    return 0;
}

#define TEXTS_OF(finding)                                                                          \
    {&(finding)->name,   &(finding)->demangled,    &(finding)->brief,   &(finding)->file,          \
     &(finding)->target, &(finding)->renamed_from, &(finding)->changes, &(finding)->reason}

/* The result is one allocation. NULL without memory. */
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
    struct occd_comparison *result = calloc(1, size);
    if (!result)
        return NULL;
    struct occd_regression *copy = (struct occd_regression *)(result + 1);
    const struct occd_regression **pointer = (const struct occd_regression **)(copy + count);
    char *room = (char *)(pointer + count + 1);

    *result = comparer->counts;
    result->findings = pointer;
    result->notes = inspect_put_notes(&room, &comparer->notes, comparer->flags);
    ARRAY_EACH (struct occd_regression, finding, comparer->findings) {
        const char **texts[] = TEXTS_OF(copy);

        *copy = *finding;
        /* In a name, a mark is only a character. */
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            *texts[i] = inspect_put_text(
                &room, *texts[i], texts[i] == &copy->reason ? comparer->flags : OCCD_MARK_KEYS);
        *pointer++ = copy++;
    }
    return result;
}

static int begin(struct comparer *comparer, const struct occd_search *search,
                 const struct occd_query *launch)
{
    struct proto_error *error = &comparer->error;

    if (!comparer->builds[NOW] || !comparer->zone)
        return proto_no_memory(error);
    if (!comparer->baseline)
        return proto_fail(error, PROTO_INVALID, "`baseline` is NULL");
    if (inspect_check_flags(comparer->flags, error) < 0 ||
        inspect_widen(&comparer->search, search, sizeof *search, "OCCD_SEARCH_INIT", error) < 0 ||
        inspect_widen(&comparer->launch, launch, sizeof *launch, "OCCD_QUERY_INIT", error) < 0)
        return -1;
    comparer->search.variants = 0;
    comparer->names =
        (struct inspect_names){.pattern = comparer->builds[NOW]->pattern, .zone = comparer->zone};
    return 0;
}

int occd_compare(occd_client *client, occd_build *build, const char *baseline,
                 const struct occd_search *search, const struct occd_query *launch, unsigned flags,
                 struct occd_comparison **comparison, struct occd_failure **failure)
{
    struct comparer comparer = {.client = client,
                                .launch = OCCD_QUERY_INIT,
                                .search = OCCD_SEARCH_INIT,
                                .flags = flags,
                                .baseline = baseline,
                                .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE),
                                .builds[NOW] = build};
    int outcome = begin(&comparer, search, launch);

    if (outcome == 0)
        outcome = inspect_run_reading(compare_now, &comparer);
    *comparison = outcome == 0 ? make_result(&comparer) : NULL;
    if (outcome == 0 && !*comparison)
        outcome = proto_no_memory(&comparer.error);
    inspect_names_free(&comparer.names);
    msgpack_zone_free(comparer.zone);
    occd_build_close(comparer.builds[OLD]);
    inspect_unload_file(&comparer.contents);
    proto_buffer_free(&comparer.saved);
    proto_buffer_free(&comparer.findings);
    return inspect_conclude(outcome, &comparer.error, NULL, flags, failure);
}
