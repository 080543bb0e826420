/* occ selftest: every probe on every GPU. */
#include <time.h>

#include "client/cli/print/atomic_file.h"
#include "client/cli/print/json.h"
#include "client/cli/print/phrases.h"
#include "client/cli/probe/probe.h"

struct selftest {
    struct session session;
    bool force;
    enum cli_status status;
    struct proto_buffer devices; /* the report's entries so far */
};

static void print_result(const struct proto_probe_result *result)
{
    if (result->kind == PROTO_PROBE_CAPACITY)
        probe_print_counts(result->measurements, true);
    else if (result->reduce.present)
        probe_print_reduction(&result->reduce);
    else
        probe_print_pdl(result->pdl);
    terminal_notes(&result->notes, 0);
}

static void record_refusal(struct selftest *test, enum proto_probe_name probe,
                           const struct proto_error *error)
{
    /* To lack dependent launch is no fault of a GPU. To lack the census leaves nothing tested. */
    bool excused = error->code == PROTO_UNSUPPORTED && probe != PROTO_PROBE_CAPACITY;
    struct proto_failure failure = {.code = error->code};

    if ((int)error->code >= OCCD_ERROR_ABSENT || error->code == PROTO_DENIED)
        session_die(&test->session);
    PROTO_SET_TEXT(failure.error, error->message);
    proto_encode(&proto_failure_message, &failure, &test->devices);
    if (!excused)
        test->status = cli_worse(test->status, cli_status_of(error));
    if (!test->session.json)
        terminal_paragraph(excused ? STYLE_DIM : STYLE_BAD,
                           excused                       ? "  skipped: "
                           : error->code == PROTO_FAILED ? "  FAILED: "
                                                         : "  NOT RUN: ",
                           error->message);
}

static void run_probe(struct selftest *test, const struct proto_device *device,
                      enum proto_probe_name probe)
{
    struct proto_probe_request request;
    struct proto_probe_result result;

    proto_init(&proto_probe_request_message, &request);
    request.kind = probe;
    request.force = test->force;
    request.set = probe == PROTO_PROBE_CAPACITY ? PROTO_SET_SELFTEST : 0;
    if (!test->session.json)
        printf("\n  %s\n", proto_probe_names[probe]);
    fflush(stdout);
    proto_encode_text(proto_probe_names[probe], &test->devices);
    if (probe_run(&test->session, device, &request, &result) < 0) {
        record_refusal(test, probe, &test->session.client->error);
        return;
    }
    proto_encode(&proto_probe_result_message, &result, &test->devices);
    test->status = cli_worse(test->status, result.passed ? CLI_OK : CLI_FAILED);
    if (!test->session.json)
        print_result(&result);
}

static void test_device(struct selftest *test, const struct proto_device *device)
{
    if (!test->session.json) {
        terminal_print(STYLE_BOLD, "%s", phrase_device(device).text);
        printf("\n%s\n", device->driver);
    }
    msgpack_pack_map(PROTO_PACKER(&test->devices), 1 + PROTO_PROBE_PDL);
    proto_encode_text("device", &test->devices);
    proto_encode(&proto_device_message, device, &test->devices);
    for (enum proto_probe_name probe = PROTO_PROBE_CAPACITY; probe <= PROTO_PROBE_PDL; probe++)
        run_probe(test, device, probe);
    if (!test->session.json)
        putchar('\n');
}

static void write_report(FILE *stream, const struct selftest *test, size_t device_count)
{
    struct proto_buffer report = {.state = test->devices.state};

    msgpack_pack_map(PROTO_PACKER(&report), 4);
    proto_encode_text("version", &report);
    proto_encode_text(occd_version(), &report);
    proto_encode_text("time", &report);
    msgpack_pack_int64(PROTO_PACKER(&report), time(NULL));
    proto_encode_text("passed", &report);
    (test->status == CLI_OK ? msgpack_pack_true : msgpack_pack_false)(PROTO_PACKER(&report));
    proto_encode_text("devices", &report);
    msgpack_pack_array(PROTO_PACKER(&report), device_count);
    proto_buffer_append(&report, test->devices.data, test->devices.length);
    json_write_packed(stream, &report);
}

static enum cli_status run(const struct cli_command *command, char **arguments)
{
    struct cli_parser parser = {0};
    struct selftest test = {0};
    const char *name = NULL, *path = NULL;
    struct atomic_file output;
    const struct cli_option own[] = {
        {"device", "NAME", "only this GPU", "gpu", .text = &name},
        {"force", NULL, "run on a GPU that is busy, exclusive or under MPS", .flag = &test.force},
        {"report", "FILE", "also write every figure as JSON, to attach to a bug", .text = &path},
        {0},
    };

    session_add_options(&test.session, &parser, own);
    cli_parse(&parser, command, arguments);
    if (path)
        atomic_file_open(&output, path, OUTPUT_SELFTEST_REPORT);
    struct proto_list gpus =
        name ? (struct proto_list){(void *)session_device(&test.session, name), 1}
             : session_gpus(&test.session);
    if (!name && test.session.lacks_gpus)
        test.status = CLI_UNAVAILABLE;
    for (size_t i = 0; i < gpus.count; i++)
        test_device(&test, (const struct proto_device *)gpus.items + i);

    if (test.session.json)
        write_report(stdout, &test, gpus.count);
    else
        terminal_paragraph(
            test.status ? STYLE_BAD : STYLE_GOOD,
            test.status == CLI_OK       ? "PASSED"
            : test.status == CLI_FAILED ? "FAILED"
                                        : "INCOMPLETE",
            phrase_format(": %s", phrase_count((int64_t)gpus.count, "GPU").text).text);
    if (path) {
        write_report(output.stream, &test, gpus.count);
        atomic_file_commit(&output);
    }
    proto_buffer_free(&test.devices);
    return session_end(&test.session, test.status);
}

const struct cli_command cli_selftest = {
    .name = "selftest",
    .summary = "check the model against every GPU",
    .description = "Run all three probes on every GPU, and compare the model, the driver and the\n"
                   "count over a few hundred shapes. For admins. Exits 1 on a disagreement, and 4\n"
                   "if a GPU could not be tested.\n",
    .examples = "  occ selftest --report selftest.json\n",
    .run = run,
};
