/* occ fit, occ occupancy, occ limiter and occ sweep */
#include "client/cli/fit/views.h"
#include "client/cli/print/print.h"

/* The block size or the registers of the current point, if the swept figure is not given. */
#define ASSUMED_FIGURE 32

/* Where the query names no device, the answer tells which of the caller's GPUs it is for. */
static const struct occd_device *device_of(struct session *session, const struct reply *reply)
{
    const char *named = reply->question->query->device;

    return session_find_device(session, named ? named : reply->answer->device);
}

static enum cli_status ask_one(const struct query_options *options, struct session *session,
                               fit_call *call)
{
    struct reply reply;

    reply_ask(options, session, call, NULL, NULL, &reply);
    if (!reply.answer)
        cli_die_of(&reply.refusal);
    if (session->json)
        answer_put_json(&(struct json){stdout}, NULL, &reply);
    else
        answer_print(session, device_of(session, &reply), &reply);
    return cli_status_of_verdict((enum proto_verdict)reply.answer->verdict);
}

static enum cli_status run(struct session *session)
{
    struct query_options options;
    bool all = false, catalog = false, variants = false;
    unsigned vendor = 0;
    const struct cli_option own[] = {
        {"all", NULL, "answer for every GPU of this machine", .flag = &all},
        {"catalog", NULL, "answer for every catalog GPU of the kernel's vendor", .flag = &catalog},
        {"vendor", "NAME", "with --catalog: nvidia (default) or amd", .choice = &vendor,
         .choices = proto_vendor_names},
        {"variants", NULL, "answer for every kernel of --file that matches", .flag = &variants},
        {0},
    };
    fit_call *call = session->command == &cli_fit       ? occd_fit
                     : session->command == &cli_limiter ? occd_limiter
                                                        : occd_occupancy;
    enum cli_status status;

    query_options_add(&options, &session->parser, QUERY_OPTIONS_DEVICE | QUERY_OPTIONS_LAUNCH);
    session_parse(session, own);
    if (all && (catalog || options.query.device))
        cli_die(CLI_BAD_INPUT, "give --all or %s, not both", catalog ? "--catalog" : "--device");
    if (vendor && !catalog)
        cli_die(CLI_BAD_INPUT, "--vendor needs --catalog");
    if (variants && (all || catalog))
        cli_die(CLI_BAD_INPUT, "give --variants or %s, not both", all ? "--all" : "--catalog");
    if (variants && !options.file_count)
        cli_die(CLI_BAD_INPUT, "--variants needs --file");
    query_options_check(&options, session->command == &cli_fit);

    if (all || catalog)
        status = table_of_gpus(&options, session, call,
                               all ? session_gpus(session)
                                   : query_options_catalog(&options, session, vendor));
    else if (variants)
        status = table_of_variants(&options, session, call);
    else
        status = ask_one(&options, session, call);
    if (all && session->lacks_gpus)
        status = cli_worse(status, CLI_UNCERTAIN);
    return session->command == &cli_fit ? status : CLI_OK;
}

/* The figure that is swept need not be given. Returns whether it was made up. */
static bool assume_swept_figure(unsigned over, struct occd_query *query)
{
    if (over == OCCD_OVER_THREADS && !proto_given(query->threads))
        query->threads = ASSUMED_FIGURE;
    else if (over == OCCD_OVER_REGS && !proto_given(query->regs) && !proto_given(query->vgprs))
        query->regs = ASSUMED_FIGURE;
    else
        return false;
    return true;
}

static void check_drawable(const struct occd_query *query)
{
    if (query->cannot_load)
        cli_die(CLI_FAILED, "nothing to draw: %s", spelling_of(query->cannot_load).text);
    if (!proto_given(query->threads) || (!proto_given(query->regs) && !proto_given(query->vgprs)))
        cli_die(query->doubt ? CLI_UNCERTAIN : CLI_BAD_INPUT, "nothing to draw: %s",
                query->doubt ? spelling_of(query->doubt).text : "--threads is missing");
}

/* The answer for the current point of a sweep. */
static void ask_current(struct query_options *options, struct session *session, unsigned over,
                        struct reply *reply)
{
    bool assumed = !options->file_count && assume_swept_figure(over, &options->query);

    query_options_check(options, false);
    reply_begin(options, session, NULL, NULL, reply);
    /* Only now is it known that the file requires no block size. */
    assumed |= over == OCCD_OVER_THREADS && assume_swept_figure(over, reply->question->query);
    check_drawable(reply->question->query);
    reply_send(session, occd_occupancy, reply);
    if (!reply->answer)
        cli_die_of(&reply->refusal);
    if (assumed)
        proto_notef(&reply->notes, "--%s was not given, so the current point is taken as %d",
                    proto_axis_names[over], ASSUMED_FIGURE);
}

static enum cli_status run_sweep(struct session *session)
{
    struct query_options options;
    struct sweep_curve curves[OCCD_OVER_SMEM];
    struct reply reply;
    unsigned over = 0;
    size_t count = 0;
    const char *svg = NULL;
    bool csv = false;
    const struct cli_option own[] = {
        {"over", "RESOURCE", "regs, threads or smem (default all three)", .choice = &over,
         .choices = proto_axis_names},
        {"svg", "FILE", "also draw it into this file; - is standard output", .text = &svg},
        {"csv", NULL, "print the steps as CSV", .flag = &csv},
        {0},
    };

    query_options_add(&options, &session->parser, QUERY_OPTIONS_DEVICE | QUERY_OPTIONS_LAUNCH);
    session_parse(session, own);
    bool svg_is_printed = svg && strcmp(svg, "-") == 0;
    if (csv + session->json + svg_is_printed > 1)
        cli_die(CLI_BAD_INPUT, "give only one of --csv, --json and --svg -");
    ask_current(&options, session, over, &reply);
    for (enum occd_axis axis = OCCD_OVER_REGS; axis <= OCCD_OVER_SMEM; axis++) {
        if (over && over != axis)
            continue;
        curves[count].over = axis;
        if (occd_sweep(session->client, reply.question->query, axis, &curves[count].steps) !=
            OCCD_OK)
            session_die(session);
        cli_keep(curves[count++].steps);
    }
    const struct asked asked = {device_of(session, &reply), reply.question->query};

    if (svg) {
        struct atomic_file output;

        sweep_write_svg(atomic_file_open(&output, svg, OUTPUT_SVG), &asked, reply.answer, curves,
                        count);
        atomic_file_commit(&output);
    }
    if (session->json) {
        struct json json = {stdout};

        json_begin(&json, NULL, JSON_MAP);
        answer_put_json(&json, "answer", &reply);
        sweep_put_json(&json, curves, count);
        json_end(&json);
    } else if (csv) {
        sweep_print_csv(curves, count);
    } else if (!svg_is_printed) {
        sweep_print(&asked, curves, count);
        fputs(reply.notes.count ? "\n" : "", stdout);
        terminal_notes(&reply.notes, 0);
    }
    return CLI_OK;
}

const struct cli_command cli_fit = {
    .name = "fit",
    .summary = "tell whether a grid is resident all at once",
    .description = "Tell whether all blocks of a grid are resident at once, and if not, what to\n"
                   "change. Exits 0 if it fits, 1 if it does not, and 3 if that is uncertain.\n",
    .examples = "  occ fit --device h100-sxm --threads 256 --regs 96 --smem 48K --blocks 264\n"
                "  occ fit --file libtrain.so --kernel 'allreduce*' --threads 512 --blocks 132\n"
                "  occ fit --catalog --threads 960 --regs 64 --blocks 96\n"
                "  occ fit --device b200 --threads 384 --regs 168 --blocks 1/sm --sm-margin 20\n",
    .run = run,
};

const struct cli_command cli_occupancy = {
    .name = "occupancy",
    .summary = "show the blocks per SM, the occupancy and the capacity",
    .description = "Show how many blocks each resource allows on one SM, the occupancy, and the\n"
                   "largest grid that is resident at once.\n",
    .examples = "  occ occupancy --device a100 --threads 224 --regs 92\n"
                "  occ occupancy --device gfx942 --threads 256 --vgprs 96 --agprs 32 --sgprs 48\n",
    .run = run,
};

const struct cli_command cli_limiter = {
    .name = "limiter",
    .summary = "show what limits the occupancy, and what to change",
    .description = "Show which resource limits the blocks per SM, the smallest change that allows\n"
                   "one more, and how much more of each resource costs nothing.\n",
    .examples = "  occ limiter --device h100-sxm --threads 256 --regs 96 --smem 48K\n"
                "  occ limiter --device mi300x --threads 64 --regs 32 --sgprs 92\n",
    .run = run,
};

const struct cli_command cli_sweep = {
    .name = "sweep",
    .summary = "draw occupancy and capacity against a resource",
    .description = "Draw occupancy and capacity against registers, block size or shared memory,\n"
                   "with each cliff and the kernel's own point.\n",
    .examples = "  occ sweep --device h100-sxm --threads 256 --regs 96 --smem 48K --over regs\n"
                "  occ sweep --device mi300x --threads 256 --regs 96 --sgprs 48 --svg sweep.svg\n",
    .run = run_sweep,
};
