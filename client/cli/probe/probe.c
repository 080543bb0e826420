/* occ probe */
#include "client/cli/probe/probe.h"

#include <inttypes.h>
#include <time.h>

#include "client/cli/print/print.h"
#include "client/cli/query_options.h"

static void show_progress(void *device, const struct proto_progress *progress)
{
    terminal_progress(
        phrase_format("%s: %s", ((const struct proto_device *)device)->name, progress->stage).text,
        progress->done, progress->total);
}

int probe_run(struct session *session, const struct proto_device *device,
              struct proto_probe_request *request, struct proto_probe_result *result)
{
    occd_client *client = session_client(session);

    PROTO_SET_TEXT(request->device, device->id);
    request->progress = true;
    client->deadline = INT64_MAX;
    client->on_progress = show_progress;
    client->progress_context = (void *)device;
    terminal_progress("waiting for the GPU", 0, 1);
    const msgpack_object *reply =
        exchange_call(client, "probe", &proto_probe_request_message, request);
    terminal_end_progress();
    if (reply && proto_decode(&proto_probe_result_message, reply, PROTO_LENIENT, cli_zone(), result,
                              &client->error) < 0)
        cli_die(CLI_UNAVAILABLE, "the reply is not one of occd's: %s", client->error.message);
    return reply ? 0 : -1;
}

static void print_history(const struct proto_device *device)
{
    struct table table;

    terminal_print(STYLE_BOLD, "%s", phrase_device(device).text);
    puts(device->measurements.count ? "\n"
                                    : "\n\n  no measurement yet: occ probe capacity takes some");
    measurements_begin(&table, "time");
    PROTO_EACH (const struct proto_measurement, measurement, device->measurements) {
        time_t taken = (time_t)measurement->time;
        char text[32] = "";
        struct tm parts;

        if (localtime_r(&taken, &parts))
            strftime(text, sizeof text, "%F %R", &parts);
        measurements_add(&table, text, measurement);
    }
    table_print(&table, 2);
}

static void show_history(struct session *session, const char *name)
{
    struct proto_devices_request request = {.history = true};

    if (name)
        PROTO_SET_TEXT(request.device, session_device(session, name)->id);
    else
        session_gpus(session);
    struct proto_list devices = session_devices(session, &request);
    if (session->json) {
        json_put_messages(&(struct json){stdout}, NULL, &proto_device_message, devices);
        return;
    }
    PROTO_EACH (const struct proto_device, device, devices) {
        fputs(device == devices.items ? "" : "\n", stdout);
        print_history(device);
    }
}

/* A census has the kernel's resources, but not what only its launch would need. */
static void take_shape(struct query_options *options, const struct proto_device *device,
                       struct proto_probe_shape *shape)
{
    struct proto_notes notes = {0};
    struct proto_query query;

    query_options_for(options, device, &query, &notes);
    if (query.cannot_load[0] || query.doubt[0])
        cli_die(CLI_BAD_INPUT, "%s",
                query.cannot_load[0] ? query.cannot_load : spelling_of(query.doubt).text);
    int64_t threads = query.kernel.threads, required = query.required_threads;
    if (threads > proto_or(query.max_threads, threads) || threads != proto_or(required, threads))
        cli_die(CLI_BAD_INPUT, "--threads gives %" PRId64 ", but the kernel %s %" PRId64, threads,
                proto_given(required) ? "requires" : "allows at most",
                proto_or(required, query.max_threads));
    *shape = (struct proto_probe_shape){
        .kernel = query.kernel, .beside = PROTO_UNSET, .sms = PROTO_UNSET};
    if (options->build) {
        shape->kernel.barriers = options->query.barriers;
        if (query.kernel.barriers > 1)
            proto_note(&notes, "the probe uses one barrier, so the kernel's count may be lower");
    }
    query_options_remark(&notes, &(struct proto_notes){0});
}

static enum cli_status measure(struct session *session, struct query_options *options,
                               struct proto_probe_request *request, const char *svg)
{
    struct proto_probe_result result;
    struct proto_probe_shape shape;
    struct atomic_file output;

    if (request->kind == PROTO_PROBE_REDUCE) {
        request->threads = options->query.threads;
        options->query.threads = PROTO_UNSET;
    }
    bool has_shape = query_options_has_kernel(options);
    if (has_shape && request->kind != PROTO_PROBE_CAPACITY)
        cli_die(CLI_BAD_INPUT, "a kernel's figures are not for the %s probe",
                proto_probe_names[request->kind]);
    if (svg && request->kind != PROTO_PROBE_PDL)
        cli_die(CLI_BAD_INPUT, "--svg is for the pdl probe");
    if (has_shape)
        query_options_check(options, false);
    if (svg)
        atomic_file_open(&output, svg, OUTPUT_SVG);

    const struct proto_device *device = session_device(session, options->query.device);
    if (has_shape) {
        take_shape(options, device, &shape);
        request->shapes = (struct proto_list){&shape, 1};
    }
    if (probe_run(session, device, request, &result) < 0)
        session_die(session);
    request->shapes = (struct proto_list){0};
    if (session->json) {
        json_write_message(stdout, &proto_probe_result_message, &result);
    } else if (!svg || output.path) {
        terminal_print(STYLE_BOLD, "%s", phrase_device(device).text);
        puts("\n");
        probe_print(&result, false);
    }
    if (svg) {
        probe_write_pdl_svg(output.stream, device, result.pdl);
        atomic_file_commit(&output);
    }
    return result.passed ? CLI_OK : CLI_FAILED;
}

static enum cli_status run(struct session *session)
{
    struct proto_probe_request request;
    struct query_options options;
    const char *svg = NULL;
    const struct cli_option own[] = {
        {"force", NULL, "run on a GPU that is busy, exclusive or under MPS",
         .flag = &request.force},
        {"n", "N", "reduce: floats to sum (default 2^25)", .count = &request.n},
        {"max-blocks", "N", "reduce: the largest grid to use", .count = &request.max_blocks},
        {"iterations", "N", "reduce and pdl: timed launches (default 100)",
         .count = &request.iterations},
        {"svg", "FILE", "pdl: also draw the chart into this file", .text = &svg},
        {0},
    };
    enum cli_status status = CLI_OK;

    proto_init(&proto_probe_request_message, &request);
    query_options_add(&options, &session->parser, QUERY_OPTIONS_DEVICE);
    if (session_parse(session, own) != 1)
        cli_die(CLI_BAD_INPUT, "name one probe: capacity, reduce or pdl; or history");
    request.kind =
        proto_find_name(proto_probe_names, session->operands[0], strlen(session->operands[0]));
    if (request.kind)
        status = measure(session, &options, &request, svg);
    else if (strcmp(session->operands[0], "history") == 0)
        show_history(session, options.query.device);
    else
        cli_die(CLI_BAD_INPUT, "there is no probe '%s': name capacity, reduce or pdl; or history",
                session->operands[0]);
    return status;
}

const struct cli_command cli_probe = {
    .name = "probe",
    .operands = "capacity|reduce|pdl|history",
    .summary = "run a bundled kernel on a GPU",
    .description =
        "Run a bundled kernel on an idle GPU. For admins. Exits 1 if its check fails.\n"
        "\n"
        "  capacity  count the resident blocks of a kernel's shape, or of a standard set\n"
        "  reduce    time a cooperative sum; --threads is a power of two (default 256)\n"
        "  pdl       time a chain of kernels with and without dependent launch\n"
        "  history   list the counts that are kept; anyone may\n",
    .examples = "  occ probe capacity --threads 256 --regs 96 --smem 48K\n"
                "  occ probe reduce --device 1 --n 2^27\n"
                "  occ probe pdl --svg pdl.svg\n",
    .run = run,
};
