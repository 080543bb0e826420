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

/* A placement with its kind written out. */
struct placed {
    char node[PROTO_NODE_SIZE], device[PROTO_ID_SIZE], name[128], arch[PROTO_ARCH_SIZE],
        reason[512];
    int64_t index, sms, capacity, capacity_max;
};

static const struct proto_field placed_fields[] = {
    PROTO_TEXT(placed, node),      PROTO_TEXT(placed, device),        PROTO_COUNT(placed, index),
    PROTO_TEXT(placed, name),      PROTO_TEXT(placed, arch),          PROTO_COUNT(placed, sms),
    PROTO_COUNT(placed, capacity), PROTO_COUNT(placed, capacity_max), PROTO_TEXT(placed, reason),
};
PROTO_MESSAGE(placed, placed_fields);

static void pack_devices(const struct placement *placement, enum proto_verdict verdict,
                         struct proto_buffer *packed)
{
    msgpack_pack_array(PROTO_PACKER(packed), placement_count(placement, verdict));
    for (size_t i = 0; i < placement_count(placement, verdict); i++) {
        struct proto_placement device;
        const struct proto_placement_kind *kind = placement_at(placement, verdict, i, &device);
        struct placed placed = {.index = device.index,
                                .sms = kind->sms,
                                .capacity = kind->capacity,
                                .capacity_max = kind->capacity_max};

        PROTO_SET_TEXT(placed.node, device.node);
        PROTO_SET_TEXT(placed.device, device.device);
        PROTO_SET_TEXT(placed.name, kind->name);
        PROTO_SET_TEXT(placed.arch, kind->arch);
        PROTO_SET_TEXT(placed.reason, spelling_of(kind->reason).text);
        proto_encode(&placed_message, &placed, packed);
    }
}

void placement_print_json(const struct placement *placement)
{
    struct proto_buffer packed = {0};

    msgpack_pack_map(PROTO_PACKER(&packed), PROTO_DOES_NOT_FIT + 1);
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        proto_encode_text(proto_verdict_names[verdict], &packed);
        pack_devices(placement, verdict, &packed);
    }
    proto_encode_text("rejected", &packed);
    proto_encode_list(&proto_rejection_message, placement->rejected, &packed);
    json_write_packed(stdout, &packed);
}
