/* occ slurm plan: the inventory's verdicts, in terms of the nodes and GRES types that Slurm has. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/print/spelling.h"
#include "client/cluster/slurm/nodes.h"
#include "client/cluster/slurm/slurm.h"
#include "client/cluster/slurm/types.h"

/* It travels in a variable, and no program starts with one of 128 KiB. */
#define LONGEST_PLAN (60 * 1024)
#define MOST_NAMED 8
#define NO_SHARE_FITS 101

struct card {
    const char *node;
    size_t kind;
    const struct slurm_gres *gres; /* of its node, or NULL */
};

struct kind {
    const char *name, *profile;
    int64_t sms;
    bool fits;
    int too_small, least_percent; /* shares of MPS, between which a bisection looks */
};

/* A node with a GPU that holds the grid. */
struct host {
    const char *name, *gpus, *features;
};

struct planning {
    struct query_options *options;
    struct session *session;
    msgpack_zone *zone;
    struct proto_list nodes; /* of struct slurm_node; none where Slurm keeps them private */
    struct card *cards;      /* by node */
    struct kind *kinds;
    struct host *hosts;
    size_t card_count, kind_count, host_count;
    bool shares_known;
};

static void *allocate(struct planning *planning, size_t count, size_t size)
{
    return memset(cli_allocated(proto_allocate(planning->zone, (count + 1) * size)), 0,
                  (count + 1) * size);
}

static const char *keep(struct planning *planning, const char *text)
{
    return memcpy(allocate(planning, strlen(text), 1), text, strlen(text) + 1);
}

static int compare_cards(const void *left, const void *right)
{
    return strcmp(((const struct card *)left)->node, ((const struct card *)right)->node);
}

static void gather_cards(struct planning *planning, const struct placement *placement)
{
    const struct proto_placement_kind *kinds = placement->kinds.items;
    const char *node = "";
    size_t total = 0;

    planning->kind_count = placement->kinds.count;
    planning->kinds = allocate(planning, planning->kind_count, sizeof *planning->kinds);
    for (size_t i = 0; i < planning->kind_count; i++) {
        planning->kinds[i].name = keep(planning, kinds[i].name);
        planning->kinds[i].profile =
            kinds[i].vendor == PROTO_NVIDIA ? keep(planning, kinds[i].partition) : "";
        planning->kinds[i].sms = kinds[i].sms;
        planning->kinds[i].fits = kinds[i].verdict == PROTO_FITS;
        /* A GPU under MPS is uncertain until the share is stated, which a job with gres/mps does.
         */
        bool may_fit = kinds[i].verdict == PROTO_UNCERTAIN &&
                       !proto_given(planning->options->query.mps_percent);
        planning->kinds[i].least_percent = planning->kinds[i].fits ? 100 : NO_SHARE_FITS;
        if (kinds[i].vendor != PROTO_NVIDIA || !(planning->kinds[i].fits || may_fit))
            planning->kinds[i].too_small = planning->kinds[i].least_percent - 1;
    }
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++)
        total += placement_count(placement, verdict);
    planning->cards = allocate(planning, total, sizeof *planning->cards);
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        for (size_t i = 0; i < placement_count(placement, verdict); i++) {
            struct proto_placement device;

            placement_at(placement, verdict, i, &device);
            node = strcmp(node, device.node) != 0 ? keep(planning, device.node) : node;
            planning->cards[planning->card_count++] = (struct card){node, (size_t)device.kind};
        }
    }
    qsort(planning->cards, total, sizeof *planning->cards, compare_cards);
}

/* One bisection for all kinds: each answer narrows the range of every kind that it falls in. */
static void find_least_shares(struct planning *planning)
{
    struct kind *kinds = planning->kinds;
    int64_t typed = planning->options->query.mps_percent;

    for (size_t i = 0; i < planning->kind_count; i++) {
        while (kinds[i].least_percent - kinds[i].too_small > 1) {
            int percent = (kinds[i].least_percent + kinds[i].too_small) / 2;
            struct placement placement;

            planning->options->query.mps_percent = percent;
            placement_ask(planning->options, planning->session, &placement);
            const struct proto_placement_kind *judged = placement.kinds.items;
            for (size_t k = i; k < planning->kind_count; k++) {
                if (percent <= kinds[k].too_small || percent >= kinds[k].least_percent)
                    continue;
                /* The inventory may have been loaded again meanwhile. */
                bool fits = k < placement.kinds.count && judged[k].verdict == PROTO_FITS &&
                            judged[k].sms == kinds[k].sms && !strcmp(judged[k].name, kinds[k].name);
                *(fits ? &kinds[k].least_percent : &kinds[k].too_small) = percent;
            }
        }
    }
    planning->options->query.mps_percent = typed;
    planning->shares_known = true;
}

/* Returns 0 if no count is enough. Slurm gives each GPU of a node an equal part of its count. */
static int64_t least_mps(struct planning *planning, const struct slurm_node *node,
                         const struct card *cards, size_t count)
{
    int percent = 0;

    if (!planning->shares_known)
        find_least_shares(planning);
    for (size_t i = 0; i < count; i++) {
        if (planning->kinds[cards[i].kind].least_percent > percent)
            percent = planning->kinds[cards[i].kind].least_percent;
    }
    return percent == NO_SHARE_FITS ? 0 : (percent * (node->mps / node->gpus) + 99) / 100;
}

static size_t rank(const struct slurm_gres *gres, const struct kind *kind)
{
    return slurm_type_rank(gres->type, kind->name, kind->profile, kind->sms);
}

static const struct slurm_gres *gres_of(const struct slurm_node *node, const struct kind *kind)
{
    const struct slurm_gres *best = NULL;
    size_t highest = 0;

    for (const struct slurm_gres *gres = node->gres; gres < node->gres + node->gres_count; gres++) {
        size_t found = rank(gres, kind);

        if (found > highest) {
            highest = found;
            best = gres;
        }
    }
    return best;
}

/* Once a type's count is used up, AutoDetect gives a GPU the next type that it matches. */
static bool is_used_up(const struct slurm_gres *gres, const struct card *cards, size_t count)
{
    int64_t takers = 0;

    for (size_t i = 0; i < count; i++)
        takers += cards[i].gres == gres;
    return gres && takers > gres->count;
}

/* Whether as many cards are known as Slurm may give, and all fit. NULL stands for every type. */
static bool all_fit(const struct planning *planning, const struct slurm_node *node,
                    const struct slurm_gres *gres, const struct card *cards, size_t count)
{
    int64_t fitting = 0;

    for (size_t i = 0; i < count; i++) {
        const struct kind *kind = &planning->kinds[cards[i].kind];
        bool is_meant = !gres || cards[i].gres == gres;

        if (!kind->fits &&
            (is_meant || (is_used_up(cards[i].gres, cards, count) && rank(gres, kind) > 0)))
            return false;
        fitting += is_meant;
    }
    return fitting >= (gres ? gres->count : node->gpus);
}

static void judge_node(struct planning *planning, const struct slurm_node *node, struct card *cards,
                       size_t count)
{
    bool whole = all_fit(planning, node, NULL, cards, count);
    int64_t others = node->gpus;
    char *text;
    size_t length;
    FILE *stream = cli_allocated(open_memstream(&text, &length));

    for (size_t i = 0; i < count && !whole; i++) {
        bool as_before = i > 0 && cards[i].kind == cards[i - 1].kind;

        cards[i].gres =
            as_before ? cards[i - 1].gres : gres_of(node, &planning->kinds[cards[i].kind]);
    }
    for (const struct slurm_gres *gres = node->gres; gres < node->gres + node->gres_count; gres++) {
        if (!whole && !all_fit(planning, node, gres, cards, count))
            continue;
        fprintf(stream, "%s%s:%" PRId64, others == node->gpus ? "fits=" : ",", gres->type,
                gres->count);
        others -= gres->count;
    }
    fprintf(stream, " others=%" PRId64, others);
    if (others == 0 && node->gpus > 0 && node->mps > 0)
        fprintf(stream, " mps=%" PRId64, least_mps(planning, node, cards, count));
    if (node->shards > 0)
        fprintf(stream, " shard=1");
    cli_allocated(fclose(stream) == 0 ? text : NULL);
    if (others < node->gpus)
        planning->hosts[planning->host_count++] =
            (struct host){node->name, keep(planning, text), node->features};
    free(text);
}

/* Where the grid fits only with a stated share, the node is offered to jobs with gres/mps alone. */
static void offer_shares(struct planning *planning, const struct slurm_node *node,
                         const struct card *cards, size_t count)
{
    if (!node->mps || !node->gpus || (int64_t)count < node->gpus ||
        all_fit(planning, node, NULL, cards, count))
        return;
    int64_t least = least_mps(planning, node, cards, count);
    struct phrase gpus =
        phrase_format("fits=:%" PRId64 " others=0 mps=%" PRId64 " only=mps", node->gpus, least);

    if (least)
        planning->hosts[planning->host_count++] =
            (struct host){node->name, keep(planning, gpus.text), node->features};
}

static void judge_nodes(struct planning *planning)
{
    struct card *cards = planning->cards;

    planning->hosts = allocate(planning, 2 * planning->card_count, sizeof *planning->hosts);
    for (size_t first = 0, end; first < planning->card_count; first = end) {
        const char *name = cards[first].node;

        for (end = first + 1; end < planning->card_count && !strcmp(cards[end].node, name);)
            end++;
        struct slurm_gres untyped = {"", (int64_t)(end - first)};
        const struct slurm_node unlisted = {name, "", &untyped, 1, untyped.count, 0, 0};
        const struct slurm_node *node =
            planning->nodes.count ? slurm_find_node(planning->nodes, name) : &unlisted;

        if (!node || !slurm_is_host(name))
            continue;
        judge_node(planning, node, cards + first, end - first);
        offer_shares(planning, node, cards + first, end - first);
    }
}

static int compare_groups(const struct host *a, const struct host *b)
{
    int order = strcmp(a->gpus, b->gpus);

    return order ? order : strcmp(a->features, b->features);
}

static int compare_hosts(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    int order = compare_groups(a, b);

    return order ? order : slurm_compare_hosts(a->name, b->name);
}

/* Prints nothing, and returns false, if it is too long. */
static bool print_plan(struct planning *planning, bool with_features)
{
    const char **names = (const char **)allocate(planning, planning->host_count, sizeof *names);
    struct host *hosts = planning->hosts;
    char *text;
    size_t length;
    FILE *stream = cli_allocated(open_memstream(&text, &length));

    for (size_t i = 0; i < planning->host_count && !with_features; i++)
        hosts[i].features = "";
    qsort(hosts, planning->host_count, sizeof *hosts, compare_hosts);
    for (size_t first = 0, end; first < planning->host_count; first = end) {
        for (end = first; end < planning->host_count && !compare_groups(hosts + first, hosts + end);
             end++)
            names[end] = hosts[end].name;
        fputs(";nodes=", stream);
        slurm_write_hosts(stream, names + first, end - first);
        fprintf(stream, " %s", hosts[first].gpus);
        if (with_features)
            fprintf(stream, " features=%s", hosts[first].features);
    }
    cli_allocated(fclose(stream) == 0 ? text : NULL);
    if (length <= LONGEST_PLAN)
        printf("occd1%s\n", text);
    free(text);
    return length <= LONGEST_PLAN;
}

static enum cli_status explain(const struct planning *planning, const struct placement *placement)
{
    const struct proto_rejection *rejected = placement->rejected.items;

    placement_print(placement);
    if (placement_count(placement, PROTO_FITS) > 0)
        puts("\nBut Slurm cannot be asked for just those GPUs: it has no such node, or no GRES\n"
             "type for them alone. occ export --format slurm gives the types.");
    for (size_t i = 0; i < placement->rejected.count && i < MOST_NAMED; i++)
        printf("Not used: %s: %s\n", rejected[i].file, rejected[i].reason);
    if (placement->rejected.count > MOST_NAMED)
        printf("Not used: %zu more\n", placement->rejected.count - MOST_NAMED);
    if (planning->card_count == 0)
        return CLI_UNAVAILABLE;
    return placement_count(placement, PROTO_DOES_NOT_FIT) == planning->card_count ? CLI_FAILED
                                                                                  : CLI_UNCERTAIN;
}

enum cli_status slurm_plan(struct query_options *options, struct session *session)
{
    struct planning planning = {.options = options, .session = session};
    struct placement placement;
    enum cli_status status = CLI_OK;

    planning.zone = cli_allocated(msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE));
    if (!isatty(STDIN_FILENO))
        planning.nodes = slurm_read_nodes(stdin, planning.zone);
    /* A missing inventory is no fault of the user's. */
    if (!exchange_call(session_client(session), "devices", &proto_devices_request_message,
                       &(struct proto_devices_request){.inventory = true}))
        cli_die(CLI_UNAVAILABLE, "%s", spelling_of(session->client->error.message).text);
    placement_ask(options, session, &placement);
    gather_cards(&planning, &placement);
    judge_nodes(&planning);
    /* The search for shares has made other calls, which end a placement. */
    if (planning.host_count == 0 && planning.shares_known)
        placement_ask(options, session, &placement);
    if (planning.host_count == 0)
        status = explain(&planning, &placement);
    /* Features only help to choose among GPUs that all hold the grid. */
    else if (!print_plan(&planning, planning.nodes.count > 0) && !print_plan(&planning, false))
        cli_die(CLI_UNAVAILABLE, "the names of the nodes where it fits take more than %d KiB",
                LONGEST_PLAN / 1024);
    msgpack_zone_free(planning.zone);
    return status;
}
