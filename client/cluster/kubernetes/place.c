#include "client/cluster/kubernetes/place.h"

#include <stdlib.h>

#include "client/cli/print/phrases.h"
#include "client/cluster/kubernetes/affinity.h"
#include "client/cluster/kubernetes/judgement.h"
#include "client/cluster/placement/placement.h"

#define ATTEMPTS 5

/* Admits the nodes whose every kind is among these, and fits in that mode. */
static void admit_kinds(struct affinity *affinity, const struct judgement *judgement,
                        const struct label_set *kinds, size_t mode)
{
    bool admits_more = false;

    for (const struct label *kind = kinds->items; kind && kind < kinds->items + kinds->count;
         kind++)
        admits_more |= judgement_fits(judgement, kind->text, mode) &&
                       (mode == JUDGEMENT_ANY_MODE ||
                        !judgement_fits(judgement, kind->text, JUDGEMENT_ANY_MODE));
    if (!admits_more)
        return;
    struct affinity_term *term = affinity_add_term(affinity);
    for (size_t slot = 1; slot <= LABEL_KIND_SLOTS; slot++) {
        struct label_set *values = affinity_require(term, phrase_format("kind-%zu", slot).text);

        if (slot > 1)
            label_set_add(values, LABEL_NO_KIND);
        for (size_t i = 0; i < kinds->count; i++) {
            if (judgement_fits(judgement, kinds->items[i].text, mode))
                label_set_add(values, kinds->items[i].text);
        }
    }
    if (mode != JUDGEMENT_ANY_MODE)
        label_set_add(affinity_require(term, "mode"), label_modes[mode].value);
    if (judgement->cooperative)
        label_set_add(affinity_require(term, "typical-cooperative"), "true");
}

static enum cli_status finish(struct affinity *affinity, const struct query_options *options,
                              const struct session *session, bool uncertain, const char *where)
{
    enum cli_status status = affinity->count > 0 ? CLI_OK : uncertain ? CLI_UNCERTAIN : CLI_FAILED;

    if (!proto_given(options->query.mps_percent) && !proto_given(options->query.sms))
        affinity_avoid_mps(affinity);
    affinity_print(affinity, session->json);
    if (status != CLI_OK)
        cli_warn("the grid %s no %s, so this affinity matches no node",
                 uncertain ? "is sure to fit on" : "fits on", where);
    return status;
}

enum cli_status kubernetes_place_from_catalog(struct query_options *options,
                                              struct session *session, enum proto_vendor vendor)
{
    struct proto_list catalog = query_options_catalog(options, session, vendor);
    struct judgement judgement = {0};
    struct affinity affinity = {0};

    for (size_t i = 0; i < catalog.count; i++)
        judgement_add(options, session, ((const struct proto_device *)catalog.items)[i],
                      &judgement);
    if (proto_all_refused(&judgement.refusals))
        cli_die_of(&judgement.refusals.last);
    admit_kinds(&affinity, &judgement, &judgement.tried, JUDGEMENT_ANY_MODE);
    for (size_t mode = 0; mode < LABEL_MODE_COUNT; mode++)
        admit_kinds(&affinity, &judgement, &judgement.tried, mode);
    judgement_free(&judgement);
    return finish(&affinity, options, session, judgement.uncertain, "GPU of the catalog");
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
    struct distinct distinct = {list.items, cli_allocated(calloc(list.count + 1, sizeof(uint64_t))),
                                list.count};

    for (size_t i = 0; i < distinct.count; i++)
        distinct.digests[i] = label_digest(&distinct.devices[i]);
    return distinct;
}

static void judge_present_kinds(struct query_options *options, struct session *session,
                                const struct distinct *distinct, struct judgement *judgement)
{
    struct proto_list catalog =
        session_devices(session, &(struct proto_devices_request){.catalog = true});
    struct label_set present = {0};

    for (size_t i = 0; i < distinct->count; i++)
        label_set_add(&present, label_kind(&distinct->devices[i]).text);
    for (size_t i = 0; i < catalog.count; i++) {
        const struct proto_device *device = (const struct proto_device *)catalog.items + i;

        if (label_set_has(&present, label_kind(device).text))
            judgement_add(options, session, *device, judgement);
    }
    free(present.items);
}

/* What the inventory's nodes come to. */
struct outcome {
    struct label_set kinds, profiles;
    bool uncertain; /* on some node where no GPU is too small */
    size_t partial; /* nodes where only some GPUs fit */
    char first_partial[PROTO_NODE_SIZE];
};

static bool is_admitted_by_kinds(const struct label_node *node, const struct judgement *judgement)
{
    if (!label_has_kinds(node) || (judgement->cooperative && node->atypical_cooperative))
        return false;
    for (size_t i = 0; i < node->kind_count; i++) {
        if (!judgement_fits(judgement, node->kinds[i].text, JUDGEMENT_ANY_MODE))
            return false;
    }
    return true;
}

static void take_node(const struct placement_node *placed, const struct distinct *distinct,
                      const struct judgement *judgement, struct outcome *outcome)
{
    struct label_node node = {0};

    outcome->uncertain |= placed->worst == PROTO_UNCERTAIN;
    if (placed->worst != PROTO_FITS) {
        if (placed->fitting.count > 0 && outcome->partial++ == 0)
            PROTO_SET_TEXT(outcome->first_partial, placed->name);
        return;
    }
    for (size_t i = 0; i < placed->fitting.count; i++) {
        size_t number = ((const size_t *)placed->fitting.items)[i];

        label_add_gpu(&node, &distinct->devices[number], distinct->digests[number]);
    }
    struct label profile = label_take_profile(&node);
    if (!is_admitted_by_kinds(&node, judgement)) {
        label_set_add(&outcome->profiles, profile.text);
        return;
    }
    for (size_t i = 0; i < node.kind_count; i++)
        label_set_add(&outcome->kinds, node.kinds[i].text);
}

/* False if a service reloaded its inventory between the calls, which may renumber the GPUs. */
static bool read_inventory(struct query_options *options, struct session *session,
                           struct judgement *judgement, struct outcome *outcome)
{
    struct distinct before = fetch_distinct(session);
    struct placement_walk walk = PLACEMENT_WALK_INIT;
    struct placement placement;

    judge_present_kinds(options, session, &before, judgement);
    placement_ask(options, session, &placement);
    placement_warn_of_rejections(&placement);
    outcome->uncertain |= placement_lacks_exports(&placement);
    bool steady = placement.kinds.count == before.count;
    while (steady && placement_next_node(&placement, &walk))
        take_node(&walk.node, &before, judgement, outcome);

    struct distinct after = fetch_distinct(session);
    steady = steady && after.count == before.count &&
             memcmp(before.digests, after.digests, before.count * sizeof(uint64_t)) == 0;
    free(before.digests);
    free(after.digests);
    return steady;
}

enum cli_status kubernetes_place_from_inventory(struct query_options *options,
                                                struct session *session)
{
    struct judgement judgement = {0};
    struct affinity affinity = {0};
    struct outcome outcome = {0};

    for (int attempt = 1; !read_inventory(options, session, &judgement, &outcome); attempt++) {
        if (attempt == ATTEMPTS)
            cli_die(CLI_UNAVAILABLE, "the daemon's inventory keeps changing: give --inventory");
        free(outcome.kinds.items);
        free(outcome.profiles.items);
        outcome = (struct outcome){0};
    }
    admit_kinds(&affinity, &judgement, &outcome.kinds, JUDGEMENT_ANY_MODE);
    if (outcome.profiles.count > 0)
        *affinity_require(affinity_add_term(&affinity), "profile") = outcome.profiles;
    if (outcome.partial > 0)
        cli_warn(
            "left out, since a pod may get any GPU and only some fit: %s%s", outcome.first_partial,
            outcome.partial > 1 ? phrase_format(" and %zu more", outcome.partial - 1).text : "");
    free(outcome.kinds.items);
    judgement_free(&judgement);
    return finish(&affinity, options, session, outcome.uncertain, "whole node of the inventory");
}
