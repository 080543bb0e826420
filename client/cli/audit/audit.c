/* occ audit: its options, and its result as JSON. */
#include <inttypes.h>

#include "client/cli/audit/audit.h"
#include "client/cluster/placement/placement.h"

#define MOST_CHARTS 200

struct audit_command {
    struct session *session;
    struct query_options options;
    struct audit_job job;
    bool all, catalog, whole;
    unsigned vendor;
    const char *html;

    /* These are for --all and --inventory. Each device stands for so many GPUs. */
    struct names devices;
    int64_t *copies;
    bool lacks_gpus; /* some that were asked for cannot be judged */
};

/* The files give most figures, so only some of the options of occ fit apply. */
static void borrow(struct cli_parser *parser, const char *title, const struct cli_parser *of_fit,
                   const char *const *names)
{
    for (; *names; names++, title = NULL) {
        for (size_t i = 0; i < of_fit->count; i++) {
            if (strcmp(of_fit->options[i].name, *names) == 0)
                cli_add_options(parser, title, (struct cli_option[]){of_fit->options[i], {0}});
        }
    }
}

static void parse(struct audit_command *audit)
{
    struct session *session = audit->session;
    struct cli_parser *parser = &session->parser, of_fit = {0};
    const struct cli_option gpus[] = {
        {"all", NULL, "every GPU of this machine", .flag = &audit->all},
        {"catalog", NULL, "every catalog GPU of the files' vendor", .flag = &audit->catalog},
        {"vendor", "NAME", "with --catalog: nvidia or amd", .choice = &audit->vendor,
         .choices = proto_vendor_names},
        {"inventory", "PATH", "every kind of GPU in a file or directory of exports",
         .text = &audit->session->inventory},
        {0},
    };
    const struct cli_option output[] = {
        {"long", NULL, "list every kernel and launch, not only families", .flag = &audit->whole},
        {"html", "FILE", "also write a page; - is standard output", .text = &audit->html},
        {0},
    };

    query_options_add(&audit->options, &of_fit, QUERY_OPTIONS_DEVICE | QUERY_OPTIONS_LAUNCH);
    borrow(parser, "The GPUs (default the one that made the recording, or else yours)", &of_fit,
           (const char *[]){"device", NULL});
    cli_add_options(parser, NULL, gpus);
    borrow(parser, "The job's share of each", &of_fit,
           (const char *[]){"sms", "sm-margin", "mps-percent", "with", "all-resident", NULL});
    audit_job_add_options(&audit->job, parser, "The kernels");
    borrow(parser, NULL, &of_fit, (const char *[]){"file", "exclude", "kernel", "as-shown", NULL});
    borrow(parser, "What the inputs do not show, or a launch to try", &of_fit,
           (const char *[]){"threads", "blocks", "programs", "smem", "cluster", "carveout", "regs",
                            "static-smem", "barriers", "sgprs", "scratch", NULL});
    size_t operands = session_parse(session, output);

    for (size_t i = 0; i < operands; i++)
        names_add(&audit->job.inputs, session->operands[i]);
}

static void check(const struct audit_command *audit)
{
    const struct session *session = audit->session;

    if (!audit->job.inputs.count && !audit->options.file_count)
        cli_die(CLI_BAD_INPUT, "audit needs a build, a recording, or both");
    if (!!audit->options.query.device + audit->all + audit->catalog + !!session->inventory > 1)
        cli_die(CLI_BAD_INPUT, "give only one of --device, --all, --catalog and --inventory");
    if (audit->vendor && !audit->catalog)
        cli_die(CLI_BAD_INPUT, "--vendor needs --catalog");
    if (session->inventory && session->socket)
        cli_die(CLI_BAD_INPUT, "give --inventory or --socket, not both");
    if (session->json && audit->html && strcmp(audit->html, "-") == 0)
        cli_die(CLI_BAD_INPUT, "give --json or --html -, not both");
}

/* `place` tells which devices are alike, whatever the kernel, and one of each stands for all. */
static void add_inventory(struct audit_command *audit)
{
    struct placement placement = placement_list(audit->session);
    const char **first = (const char **)cli_array(placement.kind_count, sizeof *first);

    placement_warn_of_rejections(&placement);
    audit->lacks_gpus = placement.rejected_count > 0;
    audit->copies = cli_array(placement.kind_count, sizeof *audit->copies);
    for (const struct placed_gpu *gpu = placement.gpus; gpu < placement.gpus + placement.count;
         gpu++) {
        const char **name = &first[gpu->kind - placement.kinds];

        if (!*name)
            *name = cli_format("%s/%" PRId64, gpu->node, gpu->index);
        audit->copies[names_add(&audit->devices, *name)]++;
    }
    placement_free(&placement);
    if (!audit->devices.count)
        cli_die(CLI_BAD_INPUT, "the inventory has no GPU in a valid export");
}

static void add_local_gpus(struct audit_command *audit)
{
    struct proto_list gpus = session_gpus(audit->session);

    PROTO_EACH (const struct proto_device, gpu, gpus)
        names_add(&audit->devices, gpu->id);
    audit->lacks_gpus = audit->session->lacks_gpus;
}

static struct occd_audit *judge(struct audit_command *audit)
{
    struct occd_audit_options options = OCCD_AUDIT_OPTIONS_INIT;

    if (audit->session->inventory)
        add_inventory(audit);
    if (audit->all)
        add_local_gpus(audit);
    options.devices = audit->devices.items;
    options.copies = audit->copies;
    options.catalog = audit->catalog;
    options.vendor = audit->vendor;
    options.detail = audit->session->json          ? OCCD_EXPLAIN_ALL
                     : audit->whole || audit->html ? OCCD_EXPLAIN_ROWS
                                                   : OCCD_EXPLAIN_FAMILIES;
    options.charts = audit->html ? MOST_CHARTS : 0;
    return audit_job_run(&audit->job, &audit->options, audit->session, options);
}

static void put_names(struct json *json, const char *key, const struct occd_kernel *const *kernels)
{
    if (!*kernels)
        return;
    json_begin(json, key, JSON_LIST);
    for (; *kernels; kernels++)
        json_put_text(json, NULL, (*kernels)->name);
    json_end(json);
}

static void put_finding(struct json *json, const struct occd_finding *finding)
{
    const struct occd_kernel *kernel = finding->kernel;
    const struct occd_device *device = finding->gpu->device;

    json_begin(json, NULL, JSON_MAP | JSON_ONE_LINE);
    json_put_text(json, "name", finding->name);
    json_put_text(json, "family", finding->family);
    json_put_text(json, "device", device->id);
    json_put_text(json, "finding", occd_outcome_name(finding->finding));
    json->keeps_blanks = true;
    json_put_number(json, "capacity", finding->capacity);
    json_put_number(json, "capacity_max", finding->capacity_max);
    json->keeps_blanks = false;
    json_put_text(json, "waits", occd_waits_name(finding->waits));
    json_put_text(json, "waits_for", finding->waits_for == OCCD_WAITS_FOR_GRID ? "grid" : "");
    json_put_number(json, "threads", finding->threads);
    json_put_number(json, "blocks", finding->blocks);
    json_put_flag(json, "cooperative", kernel && kernel->cooperative);
    if (kernel && kernel->recorded) {
        json_put_number(json, "launches", kernel->recorded->launches);
        put_names(json, "overlaps", kernel->recorded->overlaps);
    }
    put_names(json, "rivals", finding->rivals);
    json_put_text(json, "demangled", finding->demangled);
    json_put_text(json, "file", finding->file);
    json_put_text(json, "device_name", device->name);
    json_put_text(json, "arch", device->arch);
    if (finding->finding <= OCCD_UNEXAMINED) {
        json_put_text(json, "cause", spelling_of(finding->cause).text);
        json_put_text(json, "change", spelling_of(finding->change).text);
        json_begin(json, "notes", JSON_LIST);
        for (const char *const *note = finding->notes; *note; note++)
            json_put_text(json, NULL, spelling_of(*note).text);
        json_end(json);
    }
    json_end(json);
}

static void print_json(const struct occd_audit *result)
{
    struct json json = {stdout};

    json_begin(&json, NULL, JSON_LIST);
    for (const struct occd_finding *const *finding = result->findings; *finding; finding++)
        put_finding(&json, *finding);
    json_end(&json);
    for (const char *const *warning = result->warnings; *warning; warning++)
        cli_warn("%s", spelling_of(*warning).text);
}

static enum cli_status run(struct session *session)
{
    struct audit_command audit = {.session = session};
    struct atomic_file page;

    parse(&audit);
    check(&audit);
    FILE *html = audit.html ? atomic_file_open(&page, audit.html, OUTPUT_AUDIT_PAGE) : NULL;
    audit_job_open(&audit.job, &audit.options);
    struct occd_audit *result = cli_keep(judge(&audit));

    if (html) {
        audit_write_html(result, audit.job.inputs.items, html);
        atomic_file_commit(&page);
    }
    if (audit.session->json)
        print_json(result);
    else if (!html || strcmp(audit.html, "-") != 0)
        audit_print(result, audit.whole);
    return result->status     ? (enum cli_status)result->status
           : audit.lacks_gpus ? CLI_UNCERTAIN
                              : CLI_OK;
}

const struct cli_command cli_audit = {
    .name = "audit",
    .operands = "INPUT...",
    .summary = "find the kernels that can hang, from builds and a profile",
    .description = "Find the kernels that wait for other blocks, and judge each launch that was\n"
                   "recorded, or give the largest safe grid. An INPUT is a build or a recording.\n"
                   "Exits 1 if a grid is too large, and else 3 if one is suspect or unexamined.\n",
    .examples = "  occ audit libtrain.so --device h20\n"
                "  occ audit trace.json.gz libtrain.so --sm-margin 20\n"
                "  occ audit trace.json.gz libtrain.so --catalog --html report.html\n",
    .run = run,
};
