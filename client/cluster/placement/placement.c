#include "client/cluster/placement/placement.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/print/print.h"
#include "client/lib/request.h"

#define MOST_DIGITS 9

static const msgpack_object *ask_by_target(const struct query_options *options,
                                           struct session *session)
{
    struct proto_list kinds =
        session_devices(session, &(struct proto_devices_request){.inventory = true});
    SCOPED_BUFFER queries = {0};
    struct proto_notes said = {0};
    struct names targets = {0};

    PROTO_EACH (const struct proto_device, kind, kinds) {
        const char *target = request_show_device(kind).target;
        struct proto_notes notes = {0};
        struct proto_query query;

        if (names_have(&targets, target))
            continue;
        names_add(&targets, target);
        query_options_for(options, kind, &query, &notes);
        query_options_remark(&notes, &said);
        PROTO_SET_TEXT(query.device, target);
        cli_allocated(array_add(&queries, &query, sizeof query));
    }
    return session_call(session, "place", &proto_place_by_target_message,
                        &(struct proto_place_by_target){{queries.data, targets.count}});
}

static const msgpack_object *ask_as_typed(const struct query_options *options,
                                          struct session *session)
{
    struct proto_query query;

    query_options_for(options, NULL, &query, &(struct proto_notes){0});
    return session_call(session, "place", &proto_query_message, &query);
}

static struct placement ask(const struct query_options *options, struct session *session,
                            struct proto_place_result *result)
{
    struct placement placement = {.zone = cli_allocated(msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE))};
    struct proto_list kinds, rejected;

    session_decode(
        session,
        (query_options_reads_builds(options) ? ask_by_target : ask_as_typed)(options, session),
        &proto_place_result_message, result);
    if (exchange_decode_list(session->client, result->kinds, &proto_placement_kind_message,
                             placement.zone, &kinds) < 0 ||
        exchange_decode_list(session->client, result->rejected, &proto_rejection_message,
                             placement.zone, &rejected) < 0)
        session_die(session);
    placement.kinds = kinds.items;
    placement.kind_count = kinds.count;
    placement.rejected = rejected.items;
    placement.rejected_count = rejected.count;
    return placement;
}

static const char *keep(const struct placement *placement, const char *text)
{
    size_t size = strlen(text) + 1;

    return text[0] ? memcpy(cli_allocated(proto_allocate(placement->zone, size)), text, size) : "";
}

static struct placed_gpu read_gpu(const struct placement *placement,
                                  const struct proto_placement *gpu, enum proto_verdict verdict,
                                  struct set *nodes)
{
    struct set_key name = {gpu->node, strlen(gpu->node)};
    const struct set_key *node = set_find(nodes, &name);

    if (gpu->kind >= (int64_t)placement->kind_count ||
        placement->kinds[gpu->kind].verdict != verdict)
        cli_die(CLI_UNAVAILABLE, "occd named a kind of GPU that it did not describe");
    if (!node)
        node =
            cli_allocated(set_add(nodes, &(struct set_key){keep(placement, gpu->node), name.size}));
    return (struct placed_gpu){node->data, keep(placement, gpu->device), keep(placement, gpu->pci),
                               gpu->index, &placement->kinds[gpu->kind], set_position(nodes, node)};
}

static struct placement ask_with_gpus(const struct query_options *options, struct session *session)
{
    struct proto_place_result result;
    struct placement placement = ask(options, session, &result);
    const msgpack_object *arrays[] = {NULL, result.fits, result.uncertain, result.does_not_fit};
    SCOPED_SET nodes = SET_BY_BYTES(struct set_key);
    struct proto_buffer gpus = {0};

    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        if (arrays[verdict]->type != MSGPACK_OBJECT_ARRAY)
            cli_die(CLI_UNAVAILABLE, "occd's %s is not an array", proto_verdict_names[verdict]);
        placement.count += placement.counts[verdict] = arrays[verdict]->via.array.size;
        for (size_t i = 0; i < placement.counts[verdict]; i++) {
            struct proto_placement sent;

            session_decode(session, &arrays[verdict]->via.array.ptr[i], &proto_placement_message,
                           &sent);
            struct placed_gpu gpu = read_gpu(&placement, &sent, verdict, &nodes);
            cli_allocated(array_add(&gpus, &gpu, sizeof gpu));
        }
    }
    placement.gpus = cli_allocated(gpus.data ? gpus.data : malloc(1));
    return placement;
}

/* A group is a verdict or a number below the count of GPUs, so a stable counting sort serves. */
static void sort_by_group(struct placement *placement)
{
    size_t groups = placement->count + PROTO_DOES_NOT_FIT + 1;
    struct placed_gpu *sorted = cli_allocated(calloc(placement->count + 1, sizeof *sorted));
    size_t *starts = cli_allocated(calloc(groups + 1, sizeof *starts));

    for (size_t i = 0; i < placement->count; i++)
        starts[placement->gpus[i].group + 1]++;
    for (size_t i = 0; i < groups; i++)
        starts[i + 1] += starts[i];
    for (size_t i = 0; i < placement->count; i++)
        sorted[starts[placement->gpus[i].group]++] = placement->gpus[i];
    free(starts);
    free(placement->gpus);
    placement->gpus = sorted;
}

struct placement placement_list(struct session *session)
{
    struct query_options any = {.query = OCCD_QUERY_INIT, .programs = OCCD_UNSET};

    any.query.threads = any.query.regs = any.query.blocks = 1;
    return ask_with_gpus(&any, session);
}

/* One GPU of each kind stands for the others in the audit. */
static struct placement place_job(struct placer *placer)
{
    struct placement placement = placement_list(placer->session);
    struct job_gpu *audited = cli_array(placement.kind_count, sizeof *audited);

    for (size_t i = 0; i < placement.count; i++) {
        const struct placed_gpu *gpu = &placement.gpus[i];
        struct job_gpu *own = &audited[gpu->kind - placement.kinds];

        if (!own->vendor)
            *own = (struct job_gpu){cli_format("%s/%" PRId64, gpu->node, gpu->index),
                                    gpu->kind->vendor};
    }
    job_judge(placer, audited, placement.kind_count);
    for (size_t i = 0; i < placement.kind_count; i++) {
        struct proto_placement_kind *kind = &placement.kinds[i];

        kind->verdict = audited[i].verdict;
        kind->capacity = kind->capacity_max = PROTO_UNSET;
        PROTO_SET_TEXT(kind->reason, audited[i].reason);
    }
    memset(placement.counts, 0, sizeof placement.counts);
    placement_sort_by_node(&placement);
    for (size_t i = 0; i < placement.count; i++)
        placement.counts[placement.gpus[i].group = placement.gpus[i].kind->verdict]++;
    sort_by_group(&placement);
    return placement;
}

struct placement placement_ask(struct placer *placer)
{
    return placer->job.inputs.count ? place_job(placer)
                                    : ask_with_gpus(&placer->options, placer->session);
}

struct placement placement_ask_kinds(struct placer *placer)
{
    return placer->job.inputs.count
               ? place_job(placer)
               : ask(&placer->options, placer->session, &(struct proto_place_result){0});
}

void placement_sort_by_node(struct placement *placement)
{
    for (size_t i = 0; i < placement->count; i++)
        placement->gpus[i].group = placement->gpus[i].node_number;
    sort_by_group(placement);
}

size_t placement_node_size(const struct placement *placement, const struct placed_gpu *first)
{
    const struct placed_gpu *end = first;

    while (end < placement->gpus + placement->count && end->node == first->node &&
           end->group == first->group)
        end++;
    return (size_t)(end - first);
}

bool placement_lacks_exports(const struct placement *placement)
{
    for (size_t i = 0; i < placement->rejected_count; i++) {
        if (placement->rejected[i].lost)
            return true;
    }
    return false;
}

void placement_warn_of_rejections(const struct placement *placement)
{
    for (size_t i = 0; i < placement->rejected_count; i++)
        cli_warn("not used: %s: %s", placement->rejected[i].file, placement->rejected[i].reason);
}

void placement_free(struct placement *placement)
{
    free(placement->gpus);
    msgpack_zone_free(placement->zone);
}

/* Lists of nodes */

static size_t stem_length(const char *name)
{
    size_t whole = strlen(name), length = whole;

    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    return whole - length > MOST_DIGITS ? whole : length;
}

/* Names are of one series if they differ only in the number that they end with. */
static int compare_series(const char *left, const char *right)
{
    size_t a = stem_length(left), b = stem_length(right);

    if (a != b)
        return a < b ? -1 : 1;
    return left[a] && right[b] ? memcmp(left, right, a) : strcmp(left, right);
}

int hosts_compare(const char *left, const char *right)
{
    int order = compare_series(left, right);

    order = order ? order : (int)strlen(left) - (int)strlen(right);
    return order ? order : strcmp(left, right);
}

/* In a range, each number is padded to the digits of the first. */
static bool is_further_on(const char *first, size_t steps, const char *number)
{
    char expected[2 * MOST_DIGITS];

    snprintf(expected, sizeof expected, "%0*lu", (int)strlen(first),
             strtoul(first, NULL, 10) + steps);
    return strcmp(number, expected) == 0;
}

static void write_series(FILE *stream, const char *const *names, size_t count)
{
    size_t stem = stem_length(names[0]);

    if (count == 1 || !names[0][stem]) {
        fputs(names[0], stream);
        return;
    }
    fprintf(stream, "%.*s[", (int)stem, names[0]);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1;
             end < count && is_further_on(names[first] + stem, end - first, names[end] + stem);)
            end++;
        fprintf(stream, "%s%s", first ? "," : "", names[first] + stem);
        if (end - first > 1)
            fprintf(stream, "-%s", names[end - 1] + stem);
    }
    fputs("]", stream);
}

void hosts_write(FILE *stream, const char *const *names, size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && compare_series(names[first], names[end]) == 0;)
            end++;
        fputs(first ? "," : "", stream);
        write_series(stream, names + first, end - first);
    }
}

/* The text for people */

static struct phrase title_of(const struct proto_placement_kind *kind)
{
    struct phrase title =
        phrase_format("%s (%s, %" PRId64 " SMs)", kind->name, kind->arch, kind->sms);

    return kind->verdict == PROTO_FITS && proto_given(kind->capacity)
               ? phrase_format("%s, capacity %" PRId64, title.text, kind->capacity)
               : title;
}

/* Cards of one model are of different kinds once their measurements differ, but may read alike. */
static void group_by_words(struct placement *placement)
{
    size_t *groups = cli_array(placement->kind_count, sizeof *groups); /* plus 1 */
    struct names texts = {0};

    for (struct placed_gpu *gpu = placement->gpus; gpu < placement->gpus + placement->count;
         gpu++) {
        const struct proto_placement_kind *kind = gpu->kind;
        size_t *group = &groups[kind - placement->kinds];

        if (!*group)
            *group = 1 + names_add(&texts, cli_format("%d %s\n%s", kind->verdict,
                                                      title_of(kind).text, kind->reason));
        gpu->group = *group - 1;
    }
    sort_by_group(placement);
}

static bool has_same_indices(const struct placed_gpu *one, const struct placed_gpu *other,
                             size_t count)
{
    while (count && one[count - 1].index == other[count - 1].index)
        count--;
    return !count;
}

/* Neighbouring nodes with the same GPUs share a line, as in "gpu[01-16]  GPUs 0,1". */
static void print_nodes(const struct placement *placement, const struct placed_gpu *gpu,
                        const struct placed_gpu *end)
{
    const char **names = cli_array((size_t)(end - gpu), sizeof *names);

    while (gpu < end) {
        const struct placed_gpu *first = gpu;
        size_t size = placement_node_size(placement, first), count = 0;

        for (; gpu < end && placement_node_size(placement, gpu) == size &&
               has_same_indices(first, gpu, size);
             gpu += size)
            names[count++] = gpu->node;
        fputs("    ", stdout);
        hosts_write(stdout, names, count);
        for (size_t i = 0; i < size; i++)
            printf("%s%" PRId64, i ? "," : size > 1 ? "  GPUs " : "  GPU ", first[i].index);
        putchar('\n');
    }
}

void placement_print(struct placement *placement)
{
    static const char *const headings[] = {"", "FITS", "UNCERTAIN", "DOES NOT FIT"};

    group_by_words(placement);
    const struct placed_gpu *const all = placement->gpus, *const last = all + placement->count;
    for (const struct placed_gpu *first = all, *end; first < last; first = end) {
        enum proto_verdict verdict = first->kind->verdict;
        int64_t nodes = 0;

        if (first == all || first[-1].kind->verdict != verdict) {
            fputs(first == all ? "" : "\n", stdout);
            terminal_print(phrase_verdict_style(verdict), "%s", headings[verdict]);
            printf(" on %s\n", phrase_count((int64_t)placement->counts[verdict], "GPU").text);
        }
        for (end = first; end < last && end->group == first->group; nodes++)
            end += placement_node_size(placement, end);
        terminal_print(STYLE_BOLD, "  %s", title_of(first->kind).text);
        printf(": %s on %s\n", phrase_count(end - first, "GPU").text,
               phrase_count(nodes, "node").text);
        if (first->kind->reason[0])
            terminal_paragraph(STYLE_PLAIN, "    ", spelling_of(first->kind->reason).text);
        print_nodes(placement, first, end);
    }
    if (!placement->count)
        puts("The inventory holds no GPU that can be used.");
}
