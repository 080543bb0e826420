/* occ place */
#include "client/cli/print/print.h"
#include "client/cluster/kubernetes/kubernetes.h"

static void print_json(const struct placement *placement)
{
    const struct placed_gpu *gpu = placement->gpus;
    struct json json = {stdout};

    json_begin(&json, NULL, JSON_MAP);
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        json_begin(&json, proto_verdict_names[verdict], JSON_LIST);
        for (size_t i = 0; i < placement->counts[verdict]; i++, gpu++) {
            json_begin(&json, NULL, JSON_MAP | JSON_ONE_LINE);
            json_put_text(&json, "node", gpu->node);
            json_put_text(&json, "device", gpu->id);
            json_put_number(&json, "index", gpu->index);
            json_put_text(&json, "name", gpu->kind->name);
            json_put_text(&json, "arch", gpu->kind->arch);
            json_put_number(&json, "sms", gpu->kind->sms);
            json_put_number(&json, "capacity", gpu->kind->capacity);
            json_put_number(&json, "capacity_max", gpu->kind->capacity_max);
            json_put_text(&json, "reason", spelling_of(gpu->kind->reason).text);
            json_end(&json);
        }
        json_end(&json);
    }
    json_put_messages(&json, "rejected", &proto_rejection_message,
                      (struct proto_list){(void *)placement->rejected, placement->rejected_count});
    json_end(&json);
}

static enum cli_status list_gpus(struct placer *placer)
{
    struct placement placement = placement_ask(placer);
    bool may_fit = placement.counts[PROTO_UNCERTAIN] || placement_lacks_exports(&placement);

    if (placer->session->json)
        print_json(&placement);
    else
        placement_print(&placement);
    placement_warn_of_rejections(&placement);
    placement_free(&placement);
    return placement.counts[PROTO_FITS] ? CLI_OK : may_fit ? CLI_UNCERTAIN : CLI_FAILED;
}

enum {
    FORMAT_LIST = 1,
    FORMAT_K8S,
    FORMAT_DRA
};
static const char *const format_names[] = {"", "list", "k8s", "dra", NULL};

static enum cli_status run(struct session *session)
{
    struct placer placer = {.session = session};
    unsigned format = FORMAT_LIST, vendor = 0;
    bool catalog = false;
    const struct cli_option own[] = {
        {"inventory", "PATH", "a file or directory of exports (default the daemon's)",
         .text = &session->inventory},
        {"format", "NAME", "list (default), k8s (an affinity) or dra (selectors)",
         .choice = &format, .choices = format_names},
        {"catalog", NULL, "with k8s or dra: use the catalog, not an inventory", .flag = &catalog},
        {"vendor", "NAME", "with --catalog: nvidia (default) or amd", .choice = &vendor,
         .choices = proto_vendor_names},
        {0},
    };

    placer_add_options(&placer, &session->parser);
    session_parse(session, own);
    if (session->inventory && session->socket)
        cli_die(CLI_BAD_INPUT,
                "give --inventory or --socket, not both: a daemon has its own inventory");
    if (session->inventory && catalog)
        cli_die(CLI_BAD_INPUT, "give --inventory or --catalog, not both");
    if (catalog && format == FORMAT_LIST)
        cli_die(CLI_BAD_INPUT,
                "--catalog needs --format k8s or dra; occ fit --catalog gives a list");
    if (vendor && !catalog)
        cli_die(CLI_BAD_INPUT, "--vendor needs --catalog");
    placer_open(&placer);

    if (format == FORMAT_LIST)
        return list_gpus(&placer);
    if (format == FORMAT_K8S)
        return catalog ? affinity_from_catalog(&placer, vendor) : affinity_from_inventory(&placer);
    return catalog ? selector_from_catalog(&placer, vendor) : selector_from_inventory(&placer);
}

const struct cli_command cli_place = {
    .name = "place",
    .summary = "list the nodes and GPUs where a grid or a job fits",
    .description =
        "List the GPUs of an inventory where a grid fits, and the others by reason.\n"
        "Exits 0 if it fits anywhere, else 3 if that is uncertain or an export cannot\n"
        "be read, else 1.\n"
        "With k8s, only a node where it fits every GPU counts. With dra, each GPU does.\n"
        "With --job, a GPU fits if occ audit passes the job on it.\n",
    .examples = "  occ place --inventory /shared/inventory --threads 256 --regs 96 --blocks 264\n"
                "  occ place --inventory /shared/inventory --job job\n"
                "  occ place --format k8s --catalog --threads 256 --regs 96 --blocks 264\n"
                "  occ place --format dra --catalog --threads 256 --regs 96 --blocks 264\n",
    .run = run,
};
