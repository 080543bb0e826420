/*
 * GRES types: the lines of occ export --format slurm, and which GPUs a type may mean. As with
 * Slurm's AutoDetect, a type is some part of a name of the GPU.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cluster/slurm/slurm.h"

/* Slurm 22.05 counts the memory itself, and calls an A100's 3g.40gb a 3g.39gb. */
#define MOST_GB_SHORT 2
#define LONGER_THAN_ANY_TYPE sizeof(struct phrase)

/* Returns a name such as nvidia_a100-sxm4-80gb. */
static struct phrase plain_name(const char *name)
{
    struct phrase result = phrase_format("%s", name);

    for (char *at = result.text; *at; at++) {
        unsigned char letter = (unsigned char)*at;

        *at = (char)(isalnum(letter) || strchr("-.+", letter) ? tolower(letter) : '_');
    }
    return result;
}

/* Returns a name such as nvidia_a100-sxm4-80gb_108sm, which tells apart cards of one name. */
static struct phrase card_name(const char *name, int64_t sms)
{
    return phrase_format("%s_%" PRId64 "sm", plain_name(name).text, sms);
}

static struct phrase parent_name(const char *name)
{
    const char *end = strstr(name, " MIG ");

    return plain_name(end ? phrase_format("%.*s", (int)(end - name), name).text : name);
}

/* Returns Slurm's own name for a MIG instance, such as nvidia_a100_3g.40gb. */
static struct phrase instance_name(const char *name, const char *profile)
{
    struct phrase parent = parent_name(name);

    return phrase_format("%.*s_%s", (int)strcspn(parent.text, "-"), parent.text,
                         plain_name(profile).text);
}

static bool is_in_older_name(const char *type, const char *name, const char *profile)
{
    const char *slices_end = strstr(profile, "g.");
    long gb = slices_end && slices_end > profile ? strtol(slices_end + strlen("g."), NULL, 10) : 0;

    for (long counted = gb; counted > 0 && counted >= gb - MOST_GB_SHORT; counted--) {
        struct phrase older = phrase_format("%cg.%ldgb", slices_end[-1], counted);

        if (strcasestr(instance_name(name, older.text).text, type))
            return true;
    }
    return false;
}

size_t slurm_type_rank(const char *type, const struct proto_placement_kind *kind)
{
    const char *name = kind->name, *profile = kind->vendor == PROTO_NVIDIA ? kind->partition : "";
    size_t length = strlen(type);
    bool is_in_name = strcasestr(card_name(name, kind->sms).text, type);

    if (!*profile || strcasestr(parent_name(name).text, type))
        return is_in_name ? length : 0;
    if (is_in_name || strcasestr(instance_name(name, profile).text, type))
        return 2 * LONGER_THAN_ANY_TYPE + length;
    return is_in_older_name(type, name, profile) ? LONGER_THAN_ANY_TYPE + length : 0;
}

struct card {
    const struct proto_device *device;
    struct phrase type;
};

void slurm_check_node_name(const char *name)
{
    if (!strcasecmp(name, "DEFAULT") || !strcasecmp(name, "ALL"))
        cli_die(CLI_BAD_INPUT, "--node cannot be '%s', which is a reserved word in slurm.conf",
                name);
    for (const char *at = name; *at; at++) {
        if (strchr("#,;=[]{}\"\\", *at))
            cli_die(CLI_BAD_INPUT,
                    "--node must name one node, without Slurm's special character %c", *at);
    }
}

static bool is_mig(const struct proto_device *device)
{
    return device->vendor == PROTO_NVIDIA && device->partition[0];
}

/*
 * AutoDetect gives a GPU the longest type that is a part of its name. So beside a whole card, or
 * the same profile of another model, the profile alone would go to the wrong one.
 */
static struct phrase type_of_instance(const struct proto_device *device, struct proto_list all)
{
    struct phrase parent = instance_name(device->name, "");

    PROTO_EACH (const struct proto_device, other, all) {
        if (!is_mig(other) || strcmp(instance_name(other->name, "").text, parent.text) != 0)
            return instance_name(device->name, device->partition);
    }
    return plain_name(device->partition);
}

static struct phrase type_of_card(const struct proto_device *device, struct proto_list all)
{
    static const char *const brands[] = {"nvidia_", "tesla_",    "geforce_",
                                         "amd_",    "instinct_", "radeon_"};
    struct phrase name = plain_name(device->name);

    PROTO_EACH (const struct proto_device, other, all) {
        if (!strcmp(other->name, device->name) && other->sms != device->sms)
            name = card_name(device->name, device->sms);
    }
    const char *start = name.text;
    for (size_t i = 0; i < COUNT_OF(brands); i++) {
        size_t length = strlen(brands[i]);

        /* Slurm would read a type such as 8060 as a count. */
        if (!strncmp(start, brands[i], length) && isalpha((unsigned char)start[length]))
            start += length;
    }
    return phrase_format("%s", start);
}

/* Slurm's index of a GPU goes into *_VISIBLE_DEVICES, so it must count as the runtime does. */
static int compare_as_runtime(const void *left, const void *right)
{
    const struct proto_device *a = ((const struct card *)left)->device,
                              *b = ((const struct card *)right)->device;

    ORDER_BY(a->vendor, b->vendor);
    if (a->vendor == PROTO_AMD)
        ORDER_BY(a->ordinal, b->ordinal);
    return (a->index > b->index) - (a->index < b->index);
}

static void write_counts(FILE *stream, const char *gres, int64_t each, const struct card *cards,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t before = 0, alike = 0;

        for (size_t k = 0; k < count; k++) {
            bool same = strcmp(cards[k].type.text, cards[i].type.text) == 0;

            before += same && k < i;
            alike += same;
        }
        if (before == 0)
            fprintf(stream, "%s%s:%s:%" PRId64, i ? "," : "", gres, cards[i].type.text,
                    alike * each);
    }
}

static void write_gres_lines(FILE *stream, const char *node, const struct card *cards, size_t count)
{
    bool one_vendor = cards[0].device->vendor == cards[count - 1].device->vendor, in_order = true;

    for (size_t i = 0; i < count; i++) {
        const struct proto_device *device = cards[i].device;

        if (!device->device_file[0])
            cli_die(CLI_UNAVAILABLE, "the driver does not tell the device file of %s (%s)",
                    device->name, device->id);
        in_order &= i == 0 || strverscmp(cards[i - 1].device->device_file, device->device_file) < 0;
    }
    if (!one_vendor)
        fputs("# Slurm counts both vendors' GPUs together: this needs ConstrainDevices=yes.\n",
              stream);
    for (size_t i = 0; i < count; i++) {
        fprintf(stream, "NodeName=%s Name=gpu Type=%s File=%s", node, cards[i].type.text,
                cards[i].device->device_file);
        /* By default Slurm sets every vendor's variable, and HIP applies one after the other. */
        if (one_vendor)
            fprintf(stream, " Flags=%s_gpu_env", proto_vendor_names[cards[i].device->vendor]);
        /* Slurm counts by file name, unless the place of the -1 in Links says otherwise. */
        for (size_t k = 0; k < count && !in_order; k++)
            fprintf(stream, "%s%d", k ? "," : " Links=", k == i ? -1 : 0);
        fputs("\n", stream);
    }
}

/* A type that differs between slurm.conf and gres.conf makes a node invalid. */
void slurm_write_configuration(FILE *stream, const struct proto_export *export, int64_t shards)
{
    const struct proto_device *devices = export->devices.items;
    size_t count = export->devices.count;
    struct card *cards = cli_array(count, sizeof *cards);
    bool has_mig = false;

    if (count == 0)
        cli_die(CLI_UNAVAILABLE, "this node has no GPU to configure; see occ status");
    if (devices->missing_gpus.count > 0)
        cli_die(CLI_UNAVAILABLE, "without the missing GPU, Slurm would number the others wrongly");
    for (size_t i = 0; i < count; i++) {
        const struct proto_device *device = &devices[i];

        if (device->withheld_minors[0])
            cli_die(CLI_UNAVAILABLE, "a GPU is withheld from occd, and without it Slurm would "
                                     "number the others wrongly");
        cards[i] = (struct card){
            device, (is_mig(device) ? type_of_instance : type_of_card)(device, export->devices)};
        has_mig |= is_mig(device);
    }
    qsort(cards, count, sizeof *cards, compare_as_runtime);

    fprintf(stream, "# slurm.conf\nNodeName=%s Gres=", export->node);
    write_counts(stream, "gpu", 1, cards, count);
    /* Shards can have several types only where gres.conf gives their files. */
    fputs(shards ? "," : "", stream);
    if (shards && has_mig)
        fprintf(stream, "shard:%" PRId64, shards * (int64_t)count);
    else if (shards)
        write_counts(stream, "shard", shards, cards, count);
    fputs("\n# gres.conf\n", stream);
    /* Only Slurm's own detection gives a MIG instance its files and its UUID. */
    if (has_mig)
        fprintf(stream, "NodeName=%s AutoDetect=nvml\n", export->node);
    else
        write_gres_lines(stream, export->node, cards, count);
    for (size_t i = 0; i < count && shards && !has_mig; i++)
        fprintf(stream, "NodeName=%s Name=shard Type=%s File=%s Count=%" PRId64 "\n", export->node,
                cards[i].type.text, cards[i].device->device_file, shards);
}
