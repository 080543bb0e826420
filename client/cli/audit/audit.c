/* occ audit */
#include "client/cli/audit/audit.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "client/cli/audit/explain.h"
#include "client/cli/audit/findings.h"
#include "client/cli/audit/gpus.h"
#include "client/cli/audit/judge.h"
#include "client/cli/audit/report.h"
#include "client/cli/inspect/handle.h"
#include "client/cli/print/atomic_file.h"
#include "client/cli/progress.h"

struct choices {
    bool all, whole;
    unsigned vendor;
    const char *html;
};

static void take_glob(void *context, const char *glob)
{
    struct audit *audit = context;

    if (audit->glob_count == AUDIT_MOST_GLOBS)
        cli_die(CLI_BAD_INPUT, "--persistent can be given %d times", AUDIT_MOST_GLOBS);
    audit->globs[audit->glob_count++] = glob;
}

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

static size_t parse(struct audit *audit, struct choices *choices, const struct cli_command *command,
                    char **arguments)
{
    struct cli_parser parser = {0}, of_fit = {0};
    const struct cli_option gpus[] = {
        {"all", NULL, "every GPU of this machine", .flag = &choices->all},
        {"catalog", NULL, "every catalog GPU of the files' vendor", .flag = &audit->catalog},
        {"vendor", "NAME", "with --catalog: nvidia or amd", .choice = &choices->vendor,
         .choices = proto_vendor_names},
        {"inventory", "PATH", "every kind of GPU in a file or directory of exports",
         .text = &audit->session.inventory},
        {0},
    };
    const struct cli_option kernels[] = {
        {"persistent", "GLOB", "these kernels need their whole grid; repeatable", .take = take_glob,
         .context = audit},
        {0},
    };
    const struct cli_option output[] = {
        {"long", NULL, "list every finding, not only the first few", .flag = &choices->whole},
        {"html", "FILE", "also write a page; - is standard output", .text = &choices->html},
        {0},
    };

    query_options_add(&audit->options, &of_fit, QUERY_OPTIONS_DEVICE | QUERY_OPTIONS_LAUNCH);
    borrow(&parser, "The GPUs (default the one that made the recording, or else device 0)", &of_fit,
           (const char *[]){"device", NULL});
    cli_add_options(&parser, NULL, gpus);
    borrow(&parser, "The job's share of each", &of_fit,
           (const char *[]){"sms", "sm-margin", "mps-percent", "with", "all-resident", NULL});
    cli_add_options(&parser, "The kernels", kernels);
    borrow(&parser, NULL, &of_fit, (const char *[]){"file", "kernel", "as-shown", NULL});
    borrow(&parser, "What the inputs do not show, or a launch to try", &of_fit,
           (const char *[]){"threads", "blocks", "programs", "smem", "cluster", "carveout", "regs",
                            "static-smem", "barriers", "sgprs", "scratch", NULL});
    session_add_options(&audit->session, &parser, output);
    size_t operands = cli_parse(&parser, command, arguments);
    size_t count = operands + audit->options.file_count;

    audit->inputs = (const char **)cli_allocated(calloc(count + 1, sizeof(char *)));
    for (size_t i = 0; i < count; i++)
        audit->inputs[i] = i < operands ? arguments[i] : audit->options.files[i - operands];
    return count;
}

static void check(const struct audit *audit, const struct choices *choices, size_t count)
{
    const struct session *session = &audit->session;

    if (count == 0)
        cli_die(CLI_BAD_INPUT, "audit needs a build, a recording, or both");
    if (!!audit->options.query.device + choices->all + audit->catalog + !!session->inventory > 1)
        cli_die(CLI_BAD_INPUT, "give only one of --device, --all, --catalog and --inventory");
    if (choices->vendor && !audit->catalog)
        cli_die(CLI_BAD_INPUT, "--vendor needs --catalog");
    if (session->inventory && session->socket)
        cli_die(CLI_BAD_INPUT, "give --inventory or --socket, not both");
    if (session->json && choices->html && strcmp(choices->html, "-") == 0)
        cli_die(CLI_BAD_INPUT, "give --json or --html -, not both");
}

static void open_inputs(struct audit *audit, size_t count)
{
    struct query_options *options = &audit->options;
    struct occd_failure *failure;

    audit->only = handle_resolve(options->pattern, audit->inputs, count);
    options->pattern = NULL;
    options->files[0] = audit->inputs[0];
    options->file_count = 1;
    query_options_check(options, false);
    occd_build_find_waits(options->build);
    for (size_t i = 1; i < count; i++) {
        if (progress_add_path(options->build, audit->inputs[i], &failure) != OCCD_OK)
            cli_die(CLI_BAD_INPUT, "%s", failure ? failure->message : "out of memory");
    }
}

static void add_gpus(struct audit *audit, const struct choices *choices)
{
    if (audit->options.query.device)
        audit_add_named_gpu(audit);
    else if (audit->session.inventory)
        audit_add_inventory(audit);
    else if (choices->all)
        audit_add_gpus(audit, session_gpus(&audit->session));
    else if (audit->catalog)
        audit_add_gpus(audit,
                       query_options_catalog(&audit->options, &audit->session, choices->vendor));
    audit->lacks_gpus |= choices->all && audit->session.lacks_gpus;
}

/* An audit of nothing must not pass for a clean one. */
static void check_subjects(const struct audit *audit)
{
    const struct occd_listing *listing = audit->why_absent;

    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        if (!(*subject)->left_out)
            return;
    }
    if (audit->subjects.length)
        cli_die(CLI_BAD_INPUT, "no kernel matches '%s'", audit->only);
    cli_die(listing->absence == OCCD_ABSENT_CANNOT_LOAD    ? CLI_FAILED
            : listing->absence == OCCD_ABSENT_INTERMEDIATE ? CLI_UNCERTAIN
                                                           : CLI_BAD_INPUT,
            "%s", listing->absence_message);
}

static void warn_of_limits(const struct audit *audit)
{
    struct proto_notes lines = {0};

    audit_summarize(audit, &lines);
    for (const char *line = proto_next_note(&lines, NULL); (line = proto_next_note(&lines, line));)
        cli_warn("%s", line);
}

static enum cli_status run(const struct cli_command *command, char **arguments)
{
    struct audit audit = {0};
    struct choices choices = {0};
    struct atomic_file page;
    size_t count = parse(&audit, &choices, command, arguments);

    check(&audit, &choices, count);
    FILE *html = choices.html ? atomic_file_open(&page, choices.html, OUTPUT_AUDIT_PAGE) : NULL;
    open_inputs(&audit, count);
    add_gpus(&audit, &choices);
    audit_judge(&audit);
    check_subjects(&audit);
    if (html) {
        audit_write_html(&audit, html);
        atomic_file_commit(&page);
    }
    if (audit.session.json) {
        audit_print_json(&audit);
        warn_of_limits(&audit);
    } else if (!html || strcmp(choices.html, "-") != 0) {
        audit_print(&audit, choices.whole);
    }
    for (const char *note = NULL; (note = proto_next_note(&audit.notes, note));)
        cli_warn("%s", note);

    enum cli_status status = audit_status(&audit);
    audit_free(&audit);
    return session_end(&audit.session, status);
}

const struct cli_command cli_audit = {
    .name = "audit",
    .operands = "INPUT...",
    .summary = "find the kernels that can hang, from builds and a profile",
    .description = "Find the kernels that wait for other blocks, and judge each launch that a\n"
                   "profiler recorded, or give the largest safe grid. An INPUT is a build or a\n"
                   "recording. Exits 1 if a grid is too large, and else 3 if one is suspect.\n",
    .examples = "  occ audit libtrain.so --device h20\n"
                "  occ audit trace.json.gz libtrain.so --sm-margin 20\n"
                "  occ audit trace.json.gz libtrain.so --catalog --html report.html\n",
    .run = run,
};
