/* occ export */
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/print/print.h"
#include "client/cluster/kubernetes/kubernetes.h"
#include "client/cluster/slurm/slurm.h"
#include "proto/status.h"

#define DEFAULT_LIFETIME "24h"
#define MOST_SHARDS 1000000
#define LONGEST_LIFETIME (3650 * 86400)

enum format {
    FORMAT_JSON = 1,
    FORMAT_NFD,
    FORMAT_SLURM
};
static const char *const format_names[] = {"", "json", "nfd", "slurm", NULL};

static void name_node(struct proto_export *export, const char *name)
{
    char host[HOST_NAME_MAX + 1] = "";

    if (!name) {
        gethostname(host, sizeof host - 1);
        host[strcspn(host, ".")] = '\0';
        name = host;
    }
    PROTO_SET_TEXT(export->node, name);
    /* NODE/DEVICE names a GPU of an inventory. */
    if (!*name || strcmp(export->node, name) != 0 || strpbrk(name, "/ "))
        cli_die(CLI_BAD_INPUT, "--node must be a name of 1 to %d bytes, without a space or a slash",
                PROTO_NODE_SIZE - 1);
}

static enum cli_status run(struct session *session)
{
    struct proto_export export = {.format = PROTO_EXPORT_FORMAT, .version = PROTO_EXPORT_VERSION};
    const char *node = NULL, *path = NULL, *lifetime = DEFAULT_LIFETIME;
    struct proto_status status;
    struct atomic_file output;
    unsigned format = FORMAT_JSON;
    int64_t shards = 0;
    const struct cli_option own[] = {
        {"format", "NAME", "json (default), nfd (Kubernetes labels) or slurm", .choice = &format,
         .choices = format_names},
        {"node", "NAME", "this node's name (default the short host name)", .text = &node},
        {"output", "FILE", "replace this file in one step, instead of printing", "o",
         .text = &path},
        {"shards", "N", "slurm: also configure N shards on each GPU", .count = &shards},
        {"ttl", "TIME", "how long it holds, such as 15m (default " DEFAULT_LIFETIME ")",
         .text = &lifetime},
        {0},
    };

    session_parse(session, own);
    name_node(&export, node);
    if (format == FORMAT_SLURM)
        slurm_check_node_name(export.node);
    if (shards && (format != FORMAT_SLURM || shards > MOST_SHARDS))
        cli_die(CLI_BAD_INPUT, "--shards is for --format slurm, and at most %d", MOST_SHARDS);
    int64_t seconds = number_seconds("--ttl", lifetime);
    if (seconds < 1 || seconds > LONGEST_LIFETIME)
        cli_die(CLI_BAD_INPUT, "--ttl must be from 1s to 3650d");
    FILE *stream = atomic_file_open(&output, path,
                                    format == FORMAT_JSON  ? OUTPUT_EXPORT
                                    : format == FORMAT_NFD ? OUTPUT_LABELS
                                                           : OUTPUT_SLURM_LINES);

    export.devices = session_settled_gpus(session, true);
    session_status(session, "status", &status);
    bool incomplete = status_warn_of_failures(&status) || status.missing_gpus.count > 0;
    /* A failed driver may hide GPUs, and labels must hold for those too. */
    PROTO_EACH (struct proto_device, device, export.devices) {
        if (incomplete && format == FORMAT_NFD)
            PROTO_SET_TEXT(device->doubt, "a GPU may be missing");
    }
    export.time = time(NULL);
    export.expires = export.time + seconds;
    if (format == FORMAT_SLURM)
        slurm_write_configuration(stream, &export, shards);
    else if (format == FORMAT_NFD)
        labels_write(stream, &export);
    else
        json_write_message(stream, &proto_export_message, &export);
    atomic_file_commit(&output);
    return CLI_OK;
}

const struct cli_command cli_export = {
    .name = "export",
    .summary = "write this node's GPUs for an inventory",
    .description = "Write this node's GPUs and measurements as JSON. A directory of such files is\n"
                   "an inventory, for occ place.\n",
    .examples = "  occ export --node gpu17 --output /shared/inventory/gpu17.json\n",
    .run = run,
};
