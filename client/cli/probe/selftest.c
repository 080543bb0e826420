/* occ selftest: every probe on every GPU. */
#include <sys/stat.h>
#include <time.h>

#include "client/cli/print/print.h"
#include "client/cli/probe/probe.h"

static const struct step {
    const char *key; /* in the report */
    const char *title;
    enum proto_probe_name probe;
    int64_t n;
} steps[] = {
    {"capacity", "capacity", PROTO_PROBE_CAPACITY, PROTO_UNSET},
    {"reduce", "reduce", PROTO_PROBE_REDUCE, PROTO_UNSET},
    /* The default size is only twice some L2 caches, and fixed costs hide its bandwidth. */
    {"reduce_large", "reduce, 2^28 floats", PROTO_PROBE_REDUCE, 1 << 28},
    {"pdl", "pdl", PROTO_PROBE_PDL, PROTO_UNSET},
};

struct outcome {
    struct proto_probe_result result;
    struct proto_failure failure; /* its code is 0 if there is a result */
};

struct selftest {
    struct session *session;
    bool force;
    struct proto_list gpus;
    struct proto_buffer outcomes; /* so far: each GPU's steps in turn */
    enum cli_status status;
};

static void take_refusal(struct selftest *test, const struct step *step,
                         struct proto_failure *failure)
{
    const struct proto_error *error = &test->session->client->error;
    /* To lack dependent launch is no fault of a GPU. To lack the census leaves nothing tested. */
    bool excused = error->code == PROTO_UNSUPPORTED && step->probe != PROTO_PROBE_CAPACITY;

    if ((int)error->code >= OCCD_ERROR_ABSENT || error->code == PROTO_DENIED)
        session_die(test->session);
    failure->code = error->code;
    PROTO_SET_TEXT(failure->error, error->message);
    if (!excused)
        test->status = cli_worse(test->status, cli_status_of((int)error->code));
    if (!test->session->json)
        terminal_paragraph(excused ? STYLE_DIM : STYLE_BAD,
                           excused                       ? "  skipped: "
                           : error->code == PROTO_FAILED ? "  FAILED: "
                                                         : "  NOT RUN: ",
                           error->message);
}

static void run_step(struct selftest *test, const struct proto_device *device,
                     const struct step *step)
{
    struct proto_probe_request request;
    struct outcome outcome = {0};

    proto_init(&proto_probe_request_message, &request);
    request.kind = step->probe;
    request.force = test->force;
    request.set = step->probe == PROTO_PROBE_CAPACITY ? PROTO_SET_SELFTEST : 0;
    request.n = step->n;
    if (!test->session->json)
        printf("\n  %s\n", step->title);
    fflush(stdout);
    if (probe_run(test->session, device, &request, &outcome.result) < 0) {
        take_refusal(test, step, &outcome.failure);
    } else {
        test->status = cli_worse(test->status, outcome.result.passed ? CLI_OK : CLI_FAILED);
        if (!test->session->json)
            probe_print(&outcome.result, true);
    }
    cli_allocated(array_add(&test->outcomes, &outcome, sizeof outcome));
}

static void write_report(FILE *stream, const struct selftest *test)
{
    const struct outcome *outcomes = ARRAY_ITEMS(struct outcome, test->outcomes);
    size_t count = ARRAY_COUNT(struct outcome, test->outcomes);
    struct json json = {stream, .keeps_blanks = true};

    json_begin(&json, NULL, JSON_MAP);
    json_put_text(&json, "version", occd_version());
    json_put_number(&json, "time", time(NULL));
    json_put_flag(&json, "passed",
                  test->status == CLI_OK && count == test->gpus.count * COUNT_OF(steps));
    json.keeps_blanks = false;
    json_begin(&json, "devices", JSON_LIST);
    for (size_t gpu = 0, i = 0; i < count; gpu++) {
        json_begin(&json, NULL, JSON_MAP);
        json_put_message(&json, "device", &proto_device_message,
                         (const struct proto_device *)test->gpus.items + gpu);
        for (size_t step = 0; step < COUNT_OF(steps) && i < count; step++, i++) {
            if (outcomes[i].failure.code)
                json_put_message(&json, steps[step].key, &proto_failure_message,
                                 &outcomes[i].failure);
            else
                json_put_message(&json, steps[step].key, &proto_probe_result_message,
                                 &outcomes[i].result);
        }
        json_end(&json);
    }
    json_end(&json);
    json_end(&json);
}

/* A selftest that is killed leaves the steps that it has done. A pipe gets only the last report. */
static void save_progress(const struct selftest *test, const struct atomic_file *report)
{
    struct atomic_file output;
    struct stat file;

    if (!report->path || report->fd >= 0 ||
        (stat(report->path, &file) == 0 && !S_ISREG(file.st_mode)))
        return;
    write_report(atomic_file_open(&output, report->path, OUTPUT_SELFTEST_REPORT), test);
    atomic_file_commit(&output);
}

static void test_device(struct selftest *test, const struct proto_device *device,
                        const struct atomic_file *report)
{
    if (!test->session->json) {
        terminal_print(STYLE_BOLD, "%s", phrase_device(device).text);
        printf("\n%s\n", device->driver);
    }
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        run_step(test, device, &steps[i]);
        save_progress(test, report);
    }
    if (!test->session->json)
        putchar('\n');
}

static enum cli_status run(struct session *session)
{
    struct selftest test = {.session = session};
    const char *name = NULL, *path = NULL;
    struct atomic_file output = {0};
    const struct cli_option own[] = {
        {"device", "NAME", "only this GPU", "gpu", .text = &name},
        {"force", NULL, "run on a GPU that is busy, exclusive or under MPS", .flag = &test.force},
        {"report", "FILE", "also write every figure as JSON, to attach to a bug", .text = &path},
        {0},
    };

    session_parse(session, own);
    if (path)
        atomic_file_open(&output, path, OUTPUT_SELFTEST_REPORT);
    test.gpus = name ? (struct proto_list){(void *)session_device(session, name), 1}
                     : session_gpus(session);
    if (!name && session->lacks_gpus)
        test.status = CLI_UNAVAILABLE;
    PROTO_EACH (const struct proto_device, gpu, test.gpus)
        test_device(&test, gpu, &output);

    if (session->json)
        write_report(stdout, &test);
    else
        terminal_paragraph(
            test.status ? STYLE_BAD : STYLE_GOOD,
            test.status == CLI_OK       ? "PASSED"
            : test.status == CLI_FAILED ? "FAILED"
                                        : "INCOMPLETE",
            phrase_format(": %s", phrase_count((int64_t)test.gpus.count, "GPU").text).text);
    if (path) {
        write_report(output.stream, &test);
        atomic_file_commit(&output);
    }
    proto_buffer_free(&test.outcomes);
    return test.status;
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
