#include "client/cluster/slurm/nodes.h"

#include <ctype.h>
#include <stdlib.h>

#include "client/cli/command.h"

#define MOST_DIGITS 9
#define MOST_GRES 1000000000
#define BLANKS " \t\r\n"

/* gpu:h100:2(S:0,1) loses what is in brackets. */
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

/* NAME[:TYPE][:no_consume][:COUNT]. It leaves the name in `entry`. */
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

static void read_all_gres(struct slurm_node *node, char *text, msgpack_zone *zone)
{
    size_t most = 1;

    drop_sockets(text);
    for (const char *at = text; *at; at++)
        most += *at == ',';
    node->gres = cli_allocated(proto_allocate(zone, most * sizeof *node->gres));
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

static int compare_nodes(const void *left, const void *right)
{
    return strcmp(((const struct slurm_node *)left)->name,
                  ((const struct slurm_node *)right)->name);
}

struct proto_list slurm_read_nodes(FILE *stream, msgpack_zone *zone)
{
    struct proto_buffer nodes = {0};
    char *line = NULL, *rest;
    size_t room = 0;

    for (ssize_t length; (length = getline(&line, &room, stream)) > 0;) {
        char *copy = cli_allocated(proto_allocate(zone, (size_t)length + 1));
        struct slurm_node node = {
            .name = strtok_r(memcpy(copy, line, (size_t)length + 1), BLANKS, &rest)};

        if (!node.name)
            continue;
        char *gres = strtok_r(NULL, BLANKS, &rest);
        const char *features = strtok_r(NULL, BLANKS, &rest);
        if (!gres || !slurm_is_host(node.name))
            cli_die(CLI_BAD_INPUT, "'%.100s' does not begin a line of sinfo -hNo '%%N %%G %%f'",
                    node.name);
        node.features =
            features && strcmp(features, "(null)") != 0 && !strchr(features, ';') ? features : "";
        read_all_gres(&node, gres, zone);
        if (proto_buffer_append(&nodes, (const char *)&node, sizeof node) < 0)
            cli_allocated(NULL);
    }
    free(line);
    if (nodes.length == 0)
        return (struct proto_list){0};

    struct proto_list list = {cli_allocated(proto_allocate(zone, nodes.length)),
                              ARRAY_COUNT(struct slurm_node, nodes)};
    memcpy(list.items, nodes.data, nodes.length);
    proto_buffer_free(&nodes);
    qsort(list.items, list.count, sizeof(struct slurm_node), compare_nodes);
    return list;
}

const struct slurm_node *slurm_find_node(struct proto_list nodes, const char *name)
{
    return bsearch(&(struct slurm_node){.name = name}, nodes.items, nodes.count,
                   sizeof(struct slurm_node), compare_nodes);
}

bool slurm_is_host(const char *name)
{
    return *name && !name[strcspn(name, ",;[]" BLANKS)];
}

static size_t stem_length(const char *name)
{
    size_t whole = strlen(name), length = whole;

    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    return whole - length > MOST_DIGITS ? whole : length;
}

/* 0 for names that differ only in their last digits, and have as many of them. */
static int compare_families(const char *left, const char *right)
{
    size_t a = stem_length(left), b = stem_length(right);

    if (a != b)
        return a < b ? -1 : 1;
    int order = memcmp(left, right, a);
    return order ? order : (int)strlen(left) - (int)strlen(right);
}

int slurm_compare_hosts(const char *left, const char *right)
{
    int order = compare_families(left, right);

    return order ? order : strcmp(left, right);
}

static void write_family(FILE *stream, const char *const *names, size_t count)
{
    size_t stem = stem_length(names[0]);

    if (count == 1) {
        fputs(names[0], stream);
        return;
    }
    fprintf(stream, "%.*s[", (int)stem, names[0]);
    for (size_t first = 0, end; first < count; first = end) {
        long number = strtol(names[first] + stem, NULL, 10);

        for (end = first + 1; end < count && strtol(names[end] + stem, NULL, 10) == ++number;)
            end++;
        fprintf(stream, "%s%s", first ? "," : "", names[first] + stem);
        if (end - first > 1)
            fprintf(stream, "-%s", names[end - 1] + stem);
    }
    fputs("]", stream);
}

void slurm_write_hosts(FILE *stream, const char *const *names, size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && compare_families(names[first], names[end]) == 0;)
            end++;
        fputs(first ? "," : "", stream);
        write_family(stream, names + first, end - first);
    }
}
