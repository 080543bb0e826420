/* occ metrics: the status in Prometheus's text format. */
#include <inttypes.h>
#include <time.h>

#include "client/cli/print/print.h"
#include "client/cli/session.h"
#include "proto/status.h"

struct metric {
    FILE *stream;
    const char *name;
};

static struct metric describe(FILE *stream, const char *name, const char *help)
{
    fprintf(stream, "# HELP occd_%s %s\n# TYPE occd_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
    return (struct metric){stream, name};
}

/* `labels` holds names and values in turn, and ends with NULL. */
static void sample(struct metric metric, int64_t value, const char *const *labels)
{
    fprintf(metric.stream, "occd_%s", metric.name);
    for (const char *const *label = labels; *label; label += 2) {
        fprintf(metric.stream, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        for (const char *at = label[1]; *at; at++)
            fprintf(metric.stream, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        fputc('"', metric.stream);
    }
    fprintf(metric.stream, "%s %" PRId64 "\n", *labels ? "}" : "", value);
}

#define SAMPLE(metric, value, ...) sample(metric, value, (const char *const[]){__VA_ARGS__, NULL})

static void single(FILE *stream, const char *name, const char *help, int64_t value)
{
    SAMPLE(describe(stream, name, help), value, NULL);
}

static void write_counters(FILE *stream, const struct proto_counters *counters)
{
    single(stream, "requests_total", "Requests served.", counters->requests);
    single(stream, "request_errors_total", "Requests answered with an error.", counters->errors);
    single(stream, "enumerations_total", "Workers started to look for GPUs.",
           counters->enumerations);

    struct metric verdicts = describe(stream, "verdicts_total", "Verdicts given.");
    SAMPLE(verdicts, counters->fits, "verdict", "fits");
    SAMPLE(verdicts, counters->uncertain, "verdict", "uncertain");
    SAMPLE(verdicts, counters->does_not_fit, "verdict", "does_not_fit");

    struct metric refusals =
        describe(stream, "refusals_total",
                 "Connections and requests refused at a limit, and admin methods denied.");
    SAMPLE(refusals, counters->refused_connections, "kind", "connection");
    SAMPLE(refusals, counters->refused_requests, "kind", "request");
    SAMPLE(refusals, counters->denied, "kind", "permission");

    struct metric probes = describe(stream, "probes_total", "Probes that have ended.");
    SAMPLE(probes, counters->probes_passed, "result", "passed");
    SAMPLE(probes, counters->probes_failed, "result", "failed");
    SAMPLE(probes, counters->probes_refused, "result", "refused");
}

static void write_vendors(FILE *stream, struct proto_list list)
{
    struct metric metric = describe(stream, "devices", "GPUs, MIG instances and partitions.");

    PROTO_EACH (const struct proto_vendor_status, vendor, list)
        SAMPLE(metric, vendor->devices, "vendor", proto_vendor_names[vendor->vendor]);
    metric =
        describe(stream, "enumeration_failed", "Whether the vendor's last enumeration failed.");
    PROTO_EACH (const struct proto_vendor_status, vendor, list)
        SAMPLE(metric, vendor->state == PROTO_OUTCOME_FAILED, "vendor",
               proto_vendor_names[vendor->vendor]);
}

static void write_devices(FILE *stream, struct proto_list list)
{
    struct metric metric = describe(stream, "device_info", "What each device is.");

    PROTO_EACH (const struct proto_device, device, list)
        SAMPLE(metric, 1, "device", device->id, "name", device->name, "vendor",
               proto_vendor_names[device->vendor], "arch", device->arch, "driver", device->driver);
    metric = describe(stream, "device_multiprocessors", "SMs, CUs or WGPs.");
    PROTO_EACH (const struct proto_device, device, list)
        SAMPLE(metric, device->sms, "device", device->id);
    metric = describe(stream, "device_confirmed",
                      "Whether the device's properties are known to be current.");
    PROTO_EACH (const struct proto_device, device, list)
        SAMPLE(metric, !device->doubt[0], "device", device->id);
    metric = describe(stream, "device_can_probe", "0 if something keeps probes off the device.");
    PROTO_EACH (const struct proto_device, device, list)
        SAMPLE(metric, !device->cannot_probe[0], "device", device->id);
    metric = describe(stream, "device_probe_state",
                      "How the device's measurements compare with the model.");
    PROTO_EACH (const struct proto_device, device, list) {
        for (enum proto_probe_state state = PROTO_UNMEASURED; state <= PROTO_DISAGREES; state++)
            SAMPLE(metric, device->probe_state == state, "device", device->id, "state",
                   proto_probe_state_names[state]);
    }
    metric =
        describe(stream, "device_probe_age_seconds", "Time since the device's last measurement.");
    PROTO_EACH (const struct proto_device, device, list) {
        if (proto_given(device->probed_at))
            SAMPLE(metric, time(NULL) - device->probed_at, "device", device->id);
    }
}

static void write_status(FILE *stream, const struct proto_status *status)
{
    SAMPLE(describe(stream, "build_info", "The daemon's version."), 1, "version", status->version);
    single(stream, "healthy", "Whether occ status finds no problem.", status->healthy);
    single(stream, "paused", "Whether an admin has paused the daemon.", status->paused);
    single(stream, "uptime_seconds", "Time since the daemon started.", status->uptime);
    single(stream, "connections", "Open connections.", status->connections);
    single(stream, "cache_writable", "Whether the database can be written.",
           status->cache.writable);
    single(stream, "probes_running", "Probes that have a worker.", status->probes_running);
    single(stream, "probes_queued", "Probes that wait for their GPU.", status->probes_queued);
    single(stream, "disagreements", "Measurements in force that disagree with the model.",
           status->disagreement_count);
    single(stream, "missing_gpus",
           "GPUs that the kernel driver lists and a working runtime does not.",
           (int64_t)status->missing_gpus.count);
    write_counters(stream, &status->counters);
    write_vendors(stream, status->vendors);
    write_devices(stream, status->devices);
    if (status->inventory.present) {
        single(stream, "inventory_nodes", "Nodes in the inventory.", status->inventory.nodes);
        single(stream, "inventory_rejected", "Exports that are damaged or expired.",
               status->inventory.rejected);
    }
}

static enum cli_status run(struct session *session)
{
    struct proto_status status;
    struct proto_error error;
    struct atomic_file output;
    const char *path = NULL;
    const struct cli_option own[] = {
        {"output", "FILE", "replace this file in one step, instead of printing", "o",
         .text = &path},
        {0},
    };

    /* A private daemon's figures would hide that the service is down. */
    session->needs_service = true;
    session_parse(session, own);
    FILE *stream = atomic_file_open(&output, path, OUTPUT_METRICS);
    bool up = session_try_status(session, &status, &error);

    single(stream, "up", "Whether the service answered.", up);
    if (up)
        write_status(stream, &status);
    atomic_file_commit(&output);
    if (!up)
        cli_warn("%s", error.message);
    return up ? CLI_OK : CLI_UNAVAILABLE;
}

const struct cli_command cli_metrics = {
    .name = "metrics",
    .summary = "print the service's metrics for Prometheus",
    .description = "Print Prometheus text, for node_exporter's textfile collector. If the service\n"
                   "does not answer, print occd_up 0 and exit 4.\n",
    .examples = "  occ metrics --output /var/lib/prometheus/node-exporter/occd.prom\n",
    .lacks_json = true,
    .run = run,
};
