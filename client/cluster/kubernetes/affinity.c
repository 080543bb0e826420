/* A pod's required nodeAffinity. A node must meet every requirement of any one term. */
#include "client/cli/print/print.h"
#include "client/cluster/kubernetes/kubernetes.h"

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define ATTEMPTS 5

/* It is printed term by term, as YAML or JSON. */
struct affinity {
    struct survey survey;
    struct json json;
    size_t terms;
};

/* `values` may be NULL. */
static void require(struct affinity *affinity, const char *key, const char *test,
                    const struct names *values)
{
    struct json *json = &affinity->json;

    if (!affinity->survey.placer->session->json) {
        printf("      - key: %s\n        operator: %s\n", key, test);
        if (values) {
            int column = printf("        values: ") + 1;

            names_write(stdout, values, 0, values->count, column, column);
            putchar('\n');
        }
        return;
    }
    json_begin(json, NULL, JSON_MAP | JSON_ONE_LINE);
    json_put_text(json, "key", key);
    json_put_text(json, "operator", test);
    if (values)
        json_put_texts(json, "values", values->items);
    json_end(json);
}

static void require_one(struct affinity *affinity, const char *key, const char *test,
                        const char *value)
{
    require(affinity, key, test, &(struct names){(const char *[]){value, NULL}, 1});
}

static void begin_term(struct affinity *affinity)
{
    const struct occd_query *typed = &affinity->survey.placer->options.query;
    struct json *json = &affinity->json;

    if (!affinity->survey.placer->session->json) {
        printf("%s    - matchExpressions:\n",
               affinity->terms ? "" : "nodeAffinity:\n  " REQUIRED ":\n    nodeSelectorTerms:\n");
    } else {
        if (affinity->terms) {
            json_end(json);
            json_end(json);
        } else {
            json_begin(json, NULL, JSON_MAP);
            json_begin(json, "nodeAffinity", JSON_MAP);
            json_begin(json, REQUIRED, JSON_MAP);
            json_begin(json, "nodeSelectorTerms", JSON_LIST);
        }
        json_begin(json, NULL, JSON_MAP);
        json_begin(json, "matchExpressions", JSON_LIST);
    }
    affinity->terms++;
    /*
     * occd cannot see the MPS daemon of NVIDIA's device plugin, whose socket is in a folder of its
     * own. But that daemon runs only on nodes with this label.
     */
    if (!proto_given(typed->mps_percent) && !proto_given(typed->sms))
        require_one(affinity, "nvidia.com/mps.capable", "NotIn", "true");
}

/* Admits the nodes whose every kind is among these and fits: in that mode, or for NULL in all. */
static void admit_kinds(struct affinity *affinity, const struct names *kinds,
                        const struct label_mode *mode)
{
    const struct survey *survey = &affinity->survey;
    struct names fitting = {0}, or_none = {0};
    bool admits_more = false;

    for (size_t i = 0; i < kinds->count; i++) {
        unsigned failing = survey_failing_modes(survey, kinds->items[i]);

        if (failing & (mode ? 1u << (mode - label_modes) : EVERY_MODE))
            continue;
        names_add(&fitting, kinds->items[i]);
        names_add(&or_none, kinds->items[i]);
        admits_more |= !mode || failing;
    }
    names_add(&or_none, LABEL_NO_KIND);
    names_sort(&fitting, strverscmp);
    names_sort(&or_none, strverscmp);
    if (admits_more) {
        begin_term(affinity);
        for (size_t slot = 1; slot <= LABEL_KIND_SLOTS; slot++)
            require(affinity, phrase_format(LABEL_PREFIX "kind-%zu", slot).text, "In",
                    slot == 1 ? &fitting : &or_none);
        if (mode)
            require_one(affinity, LABEL_PREFIX "mode", "In", mode->value);
        if (survey->cooperative)
            require_one(affinity, LABEL_PREFIX "typical-cooperative", "In", "true");
    }
}

static enum cli_status finish(struct affinity *affinity, const char *place)
{
    bool admits = affinity->terms > 0;

    /* A pod without an affinity may run anywhere, so it takes a contradiction to match no node. */
    if (!admits) {
        begin_term(affinity);
        require(affinity, LABEL_PREFIX "fits-nowhere", "Exists", NULL);
        require(affinity, LABEL_PREFIX "fits-nowhere", "DoesNotExist", NULL);
    }
    while (affinity->json.depth)
        json_end(&affinity->json);
    return survey_conclude(&affinity->survey, admits, place, "affinity matches no node");
}

/* `wanted` are the kinds to ask about, or NULL for all. */
static void survey_kinds(struct survey *survey, struct proto_list catalog,
                         const struct names *wanted)
{
    PROTO_EACH (const struct proto_device, entry, catalog) {
        if (!wanted || names_have(wanted, label_kind(entry).text))
            survey_add(survey, label_kind(entry).text, entry, PROTO_UNSET);
    }
    survey_ask(survey);
}

enum cli_status affinity_from_catalog(struct placer *placer, enum proto_vendor vendor)
{
    struct affinity affinity = {{placer}, {stdout}};
    struct survey *survey = &affinity.survey;
    struct names kinds = {0};

    survey_kinds(survey, query_options_catalog(&placer->options, placer->session, vendor), NULL);
    if (proto_all_refused(&survey->refusals))
        cli_die_of(&survey->refusals.last);
    ARRAY_EACH (const struct surveyed, asked, survey->asked)
        names_add(&kinds, asked->name);
    admit_kinds(&affinity, &kinds, NULL);
    for (size_t mode = 0; mode < LABEL_MODE_COUNT; mode++)
        admit_kinds(&affinity, &kinds, &label_modes[mode]);
    return finish(&affinity, "GPU of the catalog");
}

/* The inventory's distinct GPUs, numbered as in a placement. */
struct distinct {
    const struct proto_device *devices;
    uint64_t *digests;
    size_t count;
};

static struct distinct fetch_distinct(struct session *session)
{
    struct proto_list list = session_devices(
        session, &(struct proto_devices_request){.inventory = true, .measurements = true});
    struct distinct distinct = {list.items, cli_array(list.count, sizeof(uint64_t)), list.count};

    for (size_t i = 0; i < distinct.count; i++)
        distinct.digests[i] = label_digest(&distinct.devices[i]);
    return distinct;
}

/*
 * Asks for the placement and the GPUs that its kinds stand for. A service may reload its inventory
 * between the calls, which may renumber them, so it asks until they have stayed the same.
 */
static struct placement ask_steadily(struct survey *survey, struct distinct *distinct)
{
    *distinct = fetch_distinct(survey->placer->session);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct distinct before = *distinct;
        struct placement placement = placement_ask(survey->placer);

        *distinct = fetch_distinct(survey->placer->session);
        if (placement.kind_count == before.count && distinct->count == before.count &&
            memcmp(before.digests, distinct->digests, before.count * sizeof(uint64_t)) == 0)
            return placement;
        placement_free(&placement);
    }
    cli_die(CLI_UNAVAILABLE, "the daemon's inventory keeps changing: give --inventory");
}

/* A node that suits is matched by its kinds if the catalog agrees, or else by its profile. */
static void add_node(const struct survey *survey, struct label_node *node, struct names *kinds,
                     struct names *profiles)
{
    struct label profile = label_take_profile(node);
    bool by_kinds = label_has_kinds(node) && !(survey->cooperative && node->atypical_cooperative);

    for (size_t i = 0; by_kinds && i < node->kind_count; i++)
        by_kinds = !survey_failing_modes(survey, node->kinds[i].text);
    for (size_t i = 0; by_kinds && i < node->kind_count; i++)
        names_add(kinds, node->kinds[i].text);
    if (!by_kinds)
        names_add(profiles, profile.text);
}

enum cli_status affinity_from_inventory(struct placer *placer)
{
    struct affinity affinity = {{placer}, {stdout}};
    struct survey *survey = &affinity.survey;
    struct names present = {0}, kinds = {0}, profiles = {0};
    struct distinct distinct;
    struct placement placement = ask_steadily(survey, &distinct);
    const char *first_partial = NULL;
    size_t partial = 0, size;

    for (size_t i = 0; i < distinct.count; i++)
        names_add(&present, label_kind(&distinct.devices[i]).text);
    survey_kinds(survey,
                 session_devices(placer->session, &(struct proto_devices_request){.catalog = true}),
                 &present);
    survey->uncertain = placement_lacks_exports(&placement);
    placement_warn_of_rejections(&placement);
    placement_sort_by_node(&placement);
    for (const struct placed_gpu *gpu = placement.gpus; gpu < placement.gpus + placement.count;
         gpu += size) {
        struct label_node node = {0};

        size = placement_node_size(&placement, gpu);
        enum proto_verdict worst = gpu[size - 1].kind->verdict;
        survey->uncertain |= worst == PROTO_UNCERTAIN;
        if (worst != PROTO_FITS) {
            if (gpu->kind->verdict == PROTO_FITS && partial++ == 0)
                first_partial = gpu->node;
            continue;
        }
        for (size_t i = 0; i < size; i++) {
            ptrdiff_t kind = gpu[i].kind - placement.kinds;

            label_add_gpu(&node, &distinct.devices[kind], distinct.digests[kind]);
        }
        add_node(survey, &node, &kinds, &profiles);
    }
    admit_kinds(&affinity, &kinds, NULL);
    if (profiles.count > 0) {
        names_sort(&profiles, strverscmp);
        begin_term(&affinity);
        require(&affinity, LABEL_PREFIX "profile", "In", &profiles);
    }
    enum cli_status status = finish(&affinity, "whole node of the inventory");
    if (partial > 0)
        cli_warn("left out, since a pod may get any GPU and only some fit: %s%s", first_partial,
                 partial > 1 ? phrase_format(" and %zu more", partial - 1).text : "");
    placement_free(&placement);
    return status;
}
