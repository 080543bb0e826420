/* occ sweep */
#include "client/cli/fit/sweep_view.h"
#include "client/cli/print/atomic_file.h"
#include "client/cli/print/json.h"
#include "client/cli/print/spelling.h"

/* The figure that is swept need not be given. Returns whether it was made up. */
static bool assume_swept_figure(struct query_options *options)
{
    struct proto_kernel *kernel = &options->typed.kernel;
    int64_t *figure = options->typed.over == PROTO_OVER_THREADS ? &kernel->threads : &kernel->regs;
    bool missing = options->typed.over == PROTO_OVER_THREADS
                       ? !proto_given(kernel->threads)
                       : options->typed.over == PROTO_OVER_REGS && !proto_given(kernel->regs) &&
                             !proto_given(kernel->vgprs);

    if (missing && !options->file_count)
        *figure = 32;
    return missing && !options->file_count;
}

static enum cli_status run(const struct cli_command *command, char **arguments)
{
    struct cli_parser parser = {0};
    struct session session = {0};
    struct query_options options;
    struct proto_sweep sweep;
    struct posed posed;
    const char *svg = NULL;
    bool csv = false;
    const struct cli_option own[] = {
        {"over", "RESOURCE", "regs, threads or smem (default all three)",
         .choice = &options.typed.over, .choices = proto_axis_names},
        {"svg", "FILE", "also draw it into this file; - is standard output", .text = &svg},
        {"csv", NULL, "print the steps as CSV", .flag = &csv},
        {0},
    };

    query_options_add(&options, &parser, QUERY_OPTIONS_DEVICE | QUERY_OPTIONS_LAUNCH);
    session_add_options(&session, &parser, own);
    cli_parse(&parser, command, arguments);
    bool svg_is_printed = svg && strcmp(svg, "-") == 0;
    if (csv + session.json + svg_is_printed > 1)
        cli_die(CLI_BAD_INPUT, "give only one of --csv, --json and --svg -");
    bool assumed = assume_swept_figure(&options);
    query_options_check(&options, false);
    query_options_pose(&options, &session, &posed);
    /* Only now is it known that the file requires no block size. */
    if (posed.query.over == PROTO_OVER_THREADS && !proto_given(posed.query.kernel.threads)) {
        posed.query.kernel.threads = 32;
        assumed = true;
    }
    if (posed.query.cannot_load[0] || !proto_given(posed.query.kernel.threads) ||
        (!proto_given(posed.query.kernel.regs) && !proto_given(posed.query.kernel.vgprs)))
        cli_die(posed.query.cannot_load[0] ? CLI_FAILED
                : posed.query.doubt[0]     ? CLI_UNCERTAIN
                                           : CLI_BAD_INPUT,
                "nothing to draw: %s",
                posed.query.cannot_load[0] ? posed.query.cannot_load
                : posed.query.doubt[0]     ? spelling_of(posed.query.doubt).text
                                           : "--threads is missing");
    session_decode(&session, session_call(&session, "sweep", &proto_query_message, &posed.query),
                   &proto_sweep_message, &sweep);
    query_options_annotate(&posed, &sweep.answer);
    if (assumed)
        proto_notef(&sweep.answer.notes, "--%s was not given, so the current point is taken as 32",
                    proto_axis_names[options.typed.over]);

    if (svg) {
        struct atomic_file output;

        sweep_write_svg(atomic_file_open(&output, svg, OUTPUT_SVG), &posed, &sweep);
        atomic_file_commit(&output);
    }
    if (session.json)
        json_write_message(stdout, &proto_sweep_message, &sweep);
    else if (csv)
        sweep_print_csv(&sweep);
    else if (!svg_is_printed)
        sweep_print(&posed, &sweep);
    query_options_free(&options);
    return session_end(&session, CLI_OK);
}

const struct cli_command cli_sweep = {
    .name = "sweep",
    .summary = "draw occupancy and capacity against a resource",
    .description = "Draw occupancy and capacity against registers, block size or shared memory,\n"
                   "with each cliff and the kernel's own point.\n",
    .examples = "  occ sweep --device h100-sxm --threads 256 --regs 96 --smem 48K --over regs\n"
                "  occ sweep --device mi300x --threads 256 --regs 96 --sgprs 48 --svg sweep.svg\n",
    .run = run,
};
