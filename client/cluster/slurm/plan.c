/* occ slurm plan: the inventory's verdicts, in terms of the nodes and GRES types that Slurm has. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/print/print.h"
#include "client/cluster/slurm/slurm.h"

/* The plan travels in a variable, and no program starts with one of 128 KiB. */
#define LONGEST_PLAN (60 * 1024)
#define MOST_NAMED 8
#define MOST_GRES 1000000000
#define NO_SHARE_FITS 101
#define BLANKS " \t\r\n"

/* GPUs that a job cannot tell apart when it asks for them. */
struct slurm_gres {
    const char *type; /* may be blank */
    int64_t count;
};

struct slurm_node {
    struct set_key name;
    const char *features;
    struct slurm_gres *gres;
    size_t gres_count;
    int64_t gpus, mps, shards; /* of all types */
};

/* The shares of MPS between which a bisection looks, for one kind of GPU. */
struct share {
    int too_small, enough;
};

/* A node's entry in the plan. */
struct host {
    const char *name, *gpus, *features;
};

struct planning {
    struct placer *placer;
    struct set nodes; /* of struct slurm_node; none where Slurm keeps them private */
    struct placement placement;
    struct share *shares; /* by kind; NULL until they are needed */
    struct proto_buffer hosts;
};

/* A node's GPUs as the inventory has them, and the GRES that Slurm would give each. */
struct cards {
    const struct placed_gpu *gpus;
    const struct slurm_gres **gres;
    size_t count;
};

/* Takes the sockets out of a text such as gpu:h100:2(S:0,1). */
static void drop_sockets(char *text)
{
    char *kept = text;

    for (bool inside = false; *text; text++) {
        inside |= *text == '(';
        if (!inside)
            *kept++ = *text;
        inside &= *text != ')';
    }
    *kept = '\0';
}

/* Reads NAME[:TYPE][:no_consume][:COUNT], and leaves the name in `entry`. */
static struct slurm_gres read_gres(char *entry)
{
    struct slurm_gres gres = {"", 1};
    char *rest = entry, *end;

    strsep(&rest, ":");
    for (char *part; (part = strsep(&rest, ":"));) {
        long long count = strtoll(part, &end, 10);

        if (end != part && count >= 0 && count <= MOST_GRES && (!*end || !strcmp(end, "K")))
            gres.count = *end ? count * 1024 : count;
        else if (strcmp(part, "no_consume") != 0)
            gres.type = part;
    }
    return gres;
}

static void read_all_gres(struct slurm_node *node, char *text)
{
    size_t most = 1;

    drop_sockets(text);
    for (const char *at = text; *at; at++)
        most += *at == ',';
    node->gres = cli_array(most, sizeof *node->gres);
    for (char *entry; (entry = strsep(&text, ","));) {
        struct slurm_gres gres = read_gres(entry);

        if (!strcmp(entry, "mps")) {
            node->mps += gres.count;
        } else if (!strcmp(entry, "shard")) {
            node->shards += gres.count;
        } else if (!strcmp(entry, "gpu") && gres.count > 0) {
            size_t at = 0;

            while (at < node->gres_count && strcmp(node->gres[at].type, gres.type) != 0)
                at++;
            if (at == node->gres_count)
                node->gres[node->gres_count++] = (struct slurm_gres){gres.type, 0};
            node->gres[at].count += gres.count;
            node->gpus += gres.count;
        }
    }
}

/* Whether the name can stand in a list of hosts. */
static bool is_host(const char *name)
{
    return *name && !name[strcspn(name, ",;[]" BLANKS)];
}

/* Reads the lines of sinfo -hNo '%N %G %f', which repeat a node for each of its partitions. */
static void read_nodes(struct planning *planning, FILE *stream)
{
    char *line = NULL, *rest;
    size_t room = 0;

    while (getline(&line, &room, stream) > 0) {
        const char *name = strtok_r(cli_keep(strdup(line)), BLANKS, &rest);

        if (!name)
            continue;
        char *gres = strtok_r(NULL, BLANKS, &rest);
        const char *features = strtok_r(NULL, BLANKS, &rest);
        struct slurm_node node = {
            {name, strlen(name)},
            features && strcmp(features, "(null)") != 0 && !strchr(features, ';') ? features : ""};

        if (!gres || !is_host(name))
            cli_die(CLI_BAD_INPUT, "'%.100s' does not begin a line of sinfo -hNo '%%N %%G %%f'",
                    name);
        read_all_gres(&node, gres);
        cli_allocated(set_add(&planning->nodes, &node));
    }
    free(line);
}

/* Each answer narrows the range of every kind that the share falls in. */
static void try_share(struct planning *planning, int percent)
{
    const struct proto_placement_kind *kinds = planning->placement.kinds;

    planning->placer->options.query.mps_percent = percent;
    struct placement tried = placement_ask_kinds(planning->placer);
    for (size_t i = 0; i < planning->placement.kind_count; i++) {
        struct share *share = &planning->shares[i];
        /* The inventory may have been loaded again meanwhile. */
        bool fits = i < tried.kind_count && tried.kinds[i].verdict == PROTO_FITS &&
                    tried.kinds[i].sms == kinds[i].sms &&
                    !strcmp(tried.kinds[i].name, kinds[i].name);

        if (percent > share->too_small && percent < share->enough)
            *(fits ? &share->enough : &share->too_small) = percent;
    }
    placement_free(&tried);
}

static void find_least_shares(struct planning *planning)
{
    size_t count = planning->placement.kind_count;
    struct share *shares = planning->shares = cli_array(count, sizeof *shares);
    bool is_stated = proto_given(planning->placer->options.query.mps_percent);

    for (size_t i = 0; i < count; i++) {
        const struct proto_placement_kind *kind = &planning->placement.kinds[i];
        /* A GPU under MPS is uncertain until its share is stated, as a job with gres/mps does. */
        bool may_fit =
            kind->verdict == PROTO_FITS || (kind->verdict == PROTO_UNCERTAIN && !is_stated);

        shares[i].enough = kind->verdict == PROTO_FITS ? 100 : NO_SHARE_FITS;
        shares[i].too_small = kind->vendor == PROTO_NVIDIA && may_fit ? 0 : shares[i].enough - 1;
    }
    for (struct share *share = shares; share < shares + count; share++) {
        while (share->enough - share->too_small > 1)
            try_share(planning, (share->enough + share->too_small) / 2);
    }
}

/* Returns the least count of gres/mps that is enough on each of the node's GPUs, or 0. */
static int64_t least_mps(struct planning *planning, const struct slurm_node *node,
                         struct cards cards)
{
    int64_t percent = 0;

    if (!node->mps || !node->gpus || (int64_t)cards.count < node->gpus)
        return 0;
    if (!planning->shares)
        find_least_shares(planning);
    for (size_t i = 0; i < cards.count; i++)
        percent = most_of(percent,
                          planning->shares[cards.gpus[i].kind - planning->placement.kinds].enough);
    /* Slurm gives each GPU of a node an equal part of its count. */
    return percent == NO_SHARE_FITS ? 0 : (percent * (node->mps / node->gpus) + 99) / 100;
}

static const struct slurm_gres *gres_of(const struct slurm_node *node,
                                        const struct proto_placement_kind *kind)
{
    const struct slurm_gres *best = NULL;
    size_t highest = 0;

    for (const struct slurm_gres *gres = node->gres; gres < node->gres + node->gres_count; gres++) {
        size_t found = slurm_type_rank(gres->type, kind);

        if (found > highest) {
            highest = found;
            best = gres;
        }
    }
    return best;
}

/* Once a type's count is used up, AutoDetect gives a GPU the next type that it matches. */
static bool is_used_up(const struct slurm_gres *gres, struct cards cards)
{
    int64_t takers = 0;

    for (size_t i = 0; i < cards.count; i++)
        takers += cards.gres[i] == gres;
    return gres && takers > gres->count;
}

/* Whether as many cards are known as Slurm may give of this type, and the grid fits them all. */
static bool type_fits(const struct slurm_gres *gres, struct cards cards)
{
    int64_t fitting = 0;

    for (size_t i = 0; i < cards.count; i++) {
        const struct proto_placement_kind *kind = cards.gpus[i].kind;
        bool is_meant = cards.gres[i] == gres;

        if (kind->verdict != PROTO_FITS && (is_meant || (is_used_up(cards.gres[i], cards) &&
                                                         slurm_type_rank(gres->type, kind) > 0)))
            return false;
        fitting += is_meant;
    }
    return fitting >= gres->count;
}

static void add_host(struct planning *planning, const struct slurm_node *node, const char *gpus)
{
    struct host host = {node->name.data, gpus, node->features};

    cli_allocated(array_add(&planning->hosts, &host, sizeof host));
}

static void plan_node(struct planning *planning, const struct slurm_node *node, struct cards cards)
{
    /* The cards are sorted by verdict, with the worst last. */
    bool whole = cards.gpus[cards.count - 1].kind->verdict == PROTO_FITS &&
                 (int64_t)cards.count >= node->gpus;
    int64_t others = node->gpus, mps = least_mps(planning, node, cards);
    FILE *stream = cli_begin_text();

    for (size_t i = 0; i < cards.count && !whole; i++) {
        bool as_before = i > 0 && cards.gpus[i].kind == cards.gpus[i - 1].kind;

        cards.gres[i] = as_before ? cards.gres[i - 1] : gres_of(node, cards.gpus[i].kind);
    }
    for (const struct slurm_gres *gres = node->gres; gres < node->gres + node->gres_count; gres++) {
        if (!whole && !type_fits(gres, cards))
            continue;
        fprintf(stream, "%s%s:%" PRId64, others == node->gpus ? "fits=" : ",", gres->type,
                gres->count);
        others -= gres->count;
    }
    fprintf(stream, " others=%" PRId64, others);
    /* Slurm may have fewer GPUs than the inventory, so the others need not fit with any share. */
    if (others == 0 && node->mps)
        fprintf(stream, " mps=%" PRId64, mps ? mps : node->mps + 1);
    if (node->shards > 0)
        fprintf(stream, " shard=1");
    const char *text = cli_keep(cli_end_text(stream));
    if (others < node->gpus)
        add_host(planning, node, text);
    if (others && mps)
        add_host(
            planning, node,
            cli_format("fits=:%" PRId64 " others=0 mps=%" PRId64 " only=mps", node->gpus, mps));
}

static void plan_nodes(struct planning *planning)
{
    struct placement *placement = &planning->placement;
    struct cards cards = {.gres = cli_array(placement->count, sizeof(void *))};

    placement_sort_by_node(placement);
    for (cards.gpus = placement->gpus; cards.gpus < placement->gpus + placement->count;
         cards.gpus += cards.count) {
        struct set_key name = {cards.gpus->node, strlen(cards.gpus->node)};

        cards.count = placement_node_size(placement, cards.gpus);
        struct slurm_gres untyped = {"", (int64_t)cards.count};
        const struct slurm_node unlisted = {name, "", &untyped, 1, untyped.count};
        const struct slurm_node *node =
            planning->nodes.count ? set_find(&planning->nodes, &name) : &unlisted;

        if (node && is_host(name.data))
            plan_node(planning, node, cards);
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

    return order ? order : hosts_compare(a->name, b->name);
}

/* If the plan is too long, this prints nothing and returns false. */
static bool print_plan(struct planning *planning, bool with_features)
{
    size_t count = ARRAY_COUNT(struct host, planning->hosts);
    const char **names = cli_array(count, sizeof *names);
    struct host *hosts = ARRAY_ITEMS(struct host, planning->hosts);
    FILE *stream = cli_begin_text();

    for (size_t i = 0; i < count && !with_features; i++)
        hosts[i].features = "";
    qsort(hosts, count, sizeof *hosts, compare_hosts);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first; end < count && !compare_groups(hosts + first, hosts + end); end++)
            names[end] = hosts[end].name;
        fputs(";nodes=", stream);
        hosts_write(stream, names + first, end - first);
        fprintf(stream, " %s", hosts[first].gpus);
        if (with_features)
            fprintf(stream, " features=%s", hosts[first].features);
    }
    const char *text = cli_keep(cli_end_text(stream));
    if (strlen(text) <= LONGEST_PLAN)
        printf("occd1%s\n", text);
    return strlen(text) <= LONGEST_PLAN;
}

/* Says why no node suits. */
static enum cli_status explain(struct placement *placement)
{
    placement_print(placement);
    if (placement->counts[PROTO_FITS] > 0)
        puts("\nBut Slurm cannot be asked for just those GPUs: it has no such node, or no GRES\n"
             "type for them alone. occ export --format slurm gives the types.");
    for (size_t i = 0; i < placement->rejected_count && i < MOST_NAMED; i++)
        printf("Not used: %s: %s\n", placement->rejected[i].file, placement->rejected[i].reason);
    if (placement->rejected_count > MOST_NAMED)
        printf("Not used: %zu more\n", placement->rejected_count - MOST_NAMED);
    if (placement->count == 0)
        return CLI_UNAVAILABLE;
    return placement->counts[PROTO_DOES_NOT_FIT] == placement->count &&
                   !placement_lacks_exports(placement)
               ? CLI_FAILED
               : CLI_UNCERTAIN;
}

enum cli_status slurm_plan(struct placer *placer)
{
    struct planning planning = {placer, SET_BY_BYTES(struct slurm_node)};
    struct session *session = placer->session;
    enum cli_status status = CLI_OK;

    if (!isatty(STDIN_FILENO))
        read_nodes(&planning, stdin);
    /* A missing inventory is no fault of the user's. */
    if (!exchange_call(session_client(session), "devices", &proto_devices_request_message,
                       &(struct proto_devices_request){.inventory = true}))
        cli_die(CLI_UNAVAILABLE, "%s", spelling_of(session->client->error.message).text);
    planning.placement = placement_ask(placer);
    plan_nodes(&planning);
    if (planning.hosts.length == 0)
        status = explain(&planning.placement);
    /* Features only help to choose among GPUs that all hold the grid. */
    else if (!print_plan(&planning, planning.nodes.count > 0) && !print_plan(&planning, false))
        cli_die(CLI_UNAVAILABLE, "the names of the nodes where it fits take more than %d KiB",
                LONGEST_PLAN / 1024);
    placement_free(&planning.placement);
    proto_buffer_free(&planning.hosts);
    set_free(&planning.nodes);
    return status;
}
