/* A placement for people, grouped by reason, and for programs. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/print/json.h"
#include "client/cli/print/phrases.h"
#include "client/cli/print/spelling.h"
#include "client/cluster/placement/placement.h"

/* Neighbouring nodes with the same GPUs share a line: gpu[01-16]  GPUs 0,1 */
struct run {
    char first[PROTO_NODE_SIZE], last[PROTO_NODE_SIZE];
    struct phrase gpus;
};

/* The GPUs that are described in the same words. */
struct group {
    struct phrase title;
    const char *reason;
    size_t gpus, nodes;
    struct run node, run; /* the node being gathered, and the nodes before it */
    struct proto_buffer lines;
};

static size_t stem_length(const char *name)
{
    size_t length = strlen(name);

    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    return length;
}

static bool follows(const char *name, const struct run *run)
{
    size_t stem = stem_length(run->last);

    if (!run->last[stem] || strlen(run->last + stem) > 9)
        return false;
    struct phrase next =
        phrase_format("%.*s%0*ld", (int)stem, run->last, (int)strlen(run->first + stem),
                      strtol(run->last + stem, NULL, 10) + 1);
    return strcmp(name, next.text) == 0;
}

static void end_run(struct group *group)
{
    const struct run *run = &group->run;
    size_t stem = stem_length(run->first);
    char line[1024];

    if (!run->first[0])
        return;
    struct phrase nodes = strcmp(run->first, run->last) != 0
                              ? phrase_format("%.*s[%s-%s]", (int)stem, run->first,
                                              run->first + stem, run->last + stem)
                              : phrase_format("%s", run->first);
    snprintf(line, sizeof line, "    %s  GPU%s %s\n", nodes.text,
             strchr(run->gpus.text, ',') ? "s" : "", run->gpus.text);
    proto_buffer_append(&group->lines, line, strlen(line));
}

static void end_node(struct group *group)
{
    if (!group->node.first[0])
        return;
    if (strcmp(group->node.gpus.text, group->run.gpus.text) == 0 &&
        follows(group->node.first, &group->run)) {
        memcpy(group->run.last, group->node.first, sizeof group->run.last);
    } else {
        end_run(group);
        group->run = group->node;
    }
    group->nodes++;
}

static void add_device(struct group *group, const struct proto_placement *device)
{
    struct run *node = &group->node;

    if (strcmp(node->first, device->node) != 0) {
        end_node(group);
        PROTO_SET_TEXT(node->first, device->node);
        PROTO_SET_TEXT(node->last, device->node);
        node->gpus.text[0] = '\0';
    }
    node->gpus = phrase_format("%s%s%" PRId64, node->gpus.text, node->gpus.text[0] ? "," : "",
                               device->index);
    group->gpus++;
}

static void print_group(struct group *group)
{
    end_node(group);
    end_run(group);
    terminal_print(STYLE_BOLD, "  %s", group->title.text);
    printf(": %s on %s\n", phrase_count((int64_t)group->gpus, "GPU").text,
           phrase_count((int64_t)group->nodes, "node").text);
    if (group->reason[0])
        terminal_paragraph(STYLE_PLAIN, "    ", spelling_of(group->reason).text);
    if (group->lines.state != PROTO_BUFFER_OK)
        cli_allocated(NULL);
    fwrite(group->lines.data, 1, group->lines.length, stdout);
    proto_buffer_free(&group->lines);
}

/* Cards of one model are of different kinds once their measurements differ. */
static struct group *group_of(const struct proto_placement_kind *kind, struct group *groups,
                              size_t *count)
{
    struct phrase title =
        phrase_format("%s (%s, %" PRId64 " SMs)", kind->name, kind->arch, kind->sms);

    if (kind->verdict == PROTO_FITS)
        title = phrase_format("%s, capacity %" PRId64, title.text, kind->capacity);
    for (size_t i = 0; i < *count; i++) {
        if (!strcmp(groups[i].title.text, title.text) && !strcmp(groups[i].reason, kind->reason))
            return &groups[i];
    }
    groups[*count] = (struct group){.title = title, .reason = kind->reason};
    return &groups[(*count)++];
}

static void print_verdict(const struct placement *placement, enum proto_verdict verdict)
{
    static const char *const headings[] = {"", "FITS", "UNCERTAIN", "DOES NOT FIT"};
    struct group *groups = cli_allocated(calloc(placement->kinds.count + 1, sizeof *groups));
    struct group **by_kind =
        (struct group **)cli_allocated(calloc(placement->kinds.count + 1, sizeof *by_kind));
    size_t count = 0;

    terminal_print(phrase_verdict_style(verdict), "%s", headings[verdict]);
    printf(" on %s\n", phrase_count((int64_t)placement_count(placement, verdict), "GPU").text);
    for (size_t i = 0; i < placement_count(placement, verdict); i++) {
        struct proto_placement device;
        const struct proto_placement_kind *kind = placement_at(placement, verdict, i, &device);

        if (!by_kind[device.kind])
            by_kind[device.kind] = group_of(kind, groups, &count);
        add_device(by_kind[device.kind], &device);
    }
    for (size_t i = 0; i < count; i++)
        print_group(&groups[i]);
    free((void *)by_kind);
    free(groups);
}

void placement_print(const struct placement *placement)
{
    bool first = true;

    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        if (placement_count(placement, verdict) == 0)
            continue;
        fputs(first ? "" : "\n", stdout);
        first = false;
        print_verdict(placement, verdict);
    }
    if (first)
        puts("The inventory holds no GPU that can be used.");
}

void placement_print_json(const struct placement *placement)
{
    struct json json = {stdout};

    json_begin(&json, NULL, JSON_MAP);
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        json_begin(&json, proto_verdict_names[verdict], JSON_LIST);
        for (size_t i = 0; i < placement_count(placement, verdict); i++) {
            struct proto_placement device;
            const struct proto_placement_kind *kind = placement_at(placement, verdict, i, &device);

            json_begin(&json, NULL, JSON_MAP | JSON_ONE_LINE);
            json_put_text(&json, "node", device.node);
            json_put_text(&json, "device", device.device);
            json_put_number(&json, "index", device.index);
            json_put_text(&json, "name", kind->name);
            json_put_text(&json, "arch", kind->arch);
            json_put_number(&json, "sms", kind->sms);
            json_put_number(&json, "capacity", kind->capacity);
            json_put_number(&json, "capacity_max", kind->capacity_max);
            json_put_text(&json, "reason", spelling_of(kind->reason).text);
            json_end(&json);
        }
        json_end(&json);
    }
    json_put_messages(&json, "rejected", &proto_rejection_message, placement->rejected);
    json_end(&json);
}
