/* occ devices, occ status, and the admin commands, which call their method and show the status. */
#include <inttypes.h>
#include <poll.h>
#include <time.h>

#include "client/cli/print/print.h"
#include "client/cli/probe/probe.h"
#include "client/cli/session.h"
#include "client/cluster/health/health.h"
#include "proto/status.h"

static void add_probe_state(struct table *table, const struct proto_device *device)
{
    struct phrase age = {""};

    if (proto_given(device->probed_at))
        age = phrase_format(", %s ago",
                            phrase_duration(most_of(time(NULL) - device->probed_at, 0)).text);
    table_cell(table, device->probe_state == PROTO_DISAGREES ? STYLE_BAD : STYLE_PLAIN, "%s%s",
               proto_probe_state_names[device->probe_state], age.text);
}

static void print_devices(struct proto_list devices, int indent)
{
    struct table table;

    table_begin(&table, ">#|device|name|arch|>SMs|>memory|partition|PCI|probe|id|state");
    PROTO_EACH (const struct proto_device, device, devices) {
        bool local = device->origin != PROTO_CATALOG;

        table_number(&table, device->index);
        table_cell(&table, STYLE_BOLD, "%s", local ? "" : device->id);
        table_text(&table, device->name);
        table_text(&table, device->arch);
        table_range(&table, device->sms, device->sms_max);
        table_text(&table, device->memory > 0
                               ? phrase_format("%.0f GiB", (double)device->memory / (1 << 30)).text
                               : "");
        table_text(&table, local ? device->partition : "");
        table_text(&table, device->pci);
        add_probe_state(&table, device);
        table_cell(&table, STYLE_DIM, "%s", local ? device->id : "");
        table_cell(&table, STYLE_DOUBT, "%s", device->doubt[0] ? "unconfirmed" : "");
    }
    table_print(&table, indent);
}

/* A list that lacks a vendor's GPUs must not pass for the whole. */
static enum cli_status warn_of_failures(struct session *session)
{
    struct proto_status status;

    session_status(session, "status", &status);
    return status_warn_of_failures(&status) && !status.devices.count ? CLI_UNAVAILABLE : CLI_OK;
}

static enum cli_status run_devices(struct session *session)
{
    struct proto_devices_request request = {0};
    const char *name = NULL;
    const struct cli_option own[] = {
        {"catalog", NULL, "list the GPUs that can be named without being present",
         .flag = &request.catalog},
        {"device", "NAME", "only this one", "gpu", .text = &name},
        {0},
    };

    session_parse(session, own);
    struct proto_list devices = name ? (struct proto_list){(void *)session_device(session, name), 1}
                                     : session_devices(session, &request);
    enum cli_status status = name || request.catalog ? CLI_OK : warn_of_failures(session);

    if (session->json) {
        json_put_messages(&(struct json){stdout}, NULL, &proto_device_message, devices);
    } else if (devices.count > 0) {
        print_devices(devices, 0);
    } else if (status == CLI_OK) {
        puts("This machine has no GPU. occ devices --catalog lists those that --device can name.");
    }
    return status;
}

const struct cli_command cli_devices = {
    .name = "devices",
    .summary = "list this machine's GPUs, or the catalog",
    .description = "List every GPU, MIG instance and partition of this machine, in PCI order.\n",
    .examples = "  occ devices\n"
                "  occ devices --catalog --json\n",
    .run = run_devices,
};

/* Health checkers allow 5 s. */
#define DEFAULT_TIMEOUT "4"
#define SHORTEST_TIMEOUT_MS 100
#define LONGEST_TIMEOUT_MS 3600000

#define START_UP_PATIENCE_MS 3000
#define START_UP_POLL_MS 25

static void print_item(const char *label, struct phrase value)
{
    terminal_paragraph(STYLE_DIM, phrase_format("  %-10s ", label).text, value.text);
}

static void print_vendor(const struct proto_vendor_status *vendor)
{
    static const char *const states[PROTO_OUTCOME_PENDING + 1] = {
        [PROTO_OUTCOME_NO_LIBRARY] = "no driver",
        [PROTO_OUTCOME_NO_DEVICE] = "no device",
        [PROTO_OUTCOME_FAILED] = "failed",
        [PROTO_OUTCOME_PENDING] = "not enumerated"};
    struct phrase text = phrase_count(vendor->devices, "device");

    if (vendor->state == PROTO_OUTCOME_OK && !vendor->kernels)
        text = phrase_format("%s; this build has no probe kernels for them", text.text);
    else if (states[vendor->state] && vendor->devices > 0)
        text = phrase_format("%s; %s from the cache", states[vendor->state], text.text);
    else if (states[vendor->state])
        text = phrase_format("%s", states[vendor->state]);
    /* A failure's message stands among the problems. */
    if (vendor->message[0] && vendor->state != PROTO_OUTCOME_FAILED)
        text = phrase_format("%s (%s)", text.text, vendor->message);
    print_item(proto_vendor_names[vendor->vendor], text);
}

static void print_service(const struct proto_status *status)
{
    const struct proto_counters *counters = &status->counters;

    print_item("service", phrase_format("occd %s, pid %" PRId64 ", up %s, %s", status->version,
                                        status->pid, phrase_duration(status->uptime).text,
                                        phrase_count(status->connections, "connection").text));
    print_item("requests",
               phrase_format("%" PRId64 ", with %s; verdicts: %" PRId64 " fits, %" PRId64
                             " uncertain, %" PRId64 " does not fit",
                             counters->requests, phrase_count(counters->errors, "error").text,
                             counters->fits, counters->uncertain, counters->does_not_fit));
    print_item("probes",
               phrase_format("%" PRId64 " running, %" PRId64 " queued; %" PRId64 " passed, %" PRId64
                             " failed, %" PRId64 " refused",
                             status->probes_running, status->probes_queued, counters->probes_passed,
                             counters->probes_failed, counters->probes_refused));
}

static void print_disagreements(const struct proto_status *status)
{
    struct table table;

    printf("\n  %s with the model", phrase_count(status->disagreement_count, "disagreement").text);
    if (status->disagreement_count > (int64_t)status->disagreements.count)
        printf(", of which the first %zu", status->disagreements.count);
    puts(":");
    measurements_begin(&table, "device");
    PROTO_EACH (const struct proto_disagreement, each, status->disagreements)
        measurements_add(&table, each->device, &each->measurement);
    table_print(&table, 2);
}

/* One line for each cause, with the GPUs that share it. */
static void print_probe_obstacles(struct proto_list list)
{
    const struct proto_device *devices = list.items;

    for (size_t i = 0; i < list.count; i++) {
        struct phrase indexes = {""};
        size_t first = list.count, count = 0;

        for (size_t k = 0; k < list.count && devices[i].cannot_probe[0]; k++) {
            if (strcmp(devices[k].cannot_probe, devices[i].cannot_probe) != 0)
                continue;
            first = count++ ? first : k;
            TEXT_ADD(indexes.text, ", ", "%" PRId64, devices[k].index);
        }
        if (first == i)
            terminal_paragraph(STYLE_DOUBT, "  cannot probe: ",
                               count == list.count
                                   ? devices[i].cannot_probe
                                   : phrase_format("device%s %s: %s", count > 1 ? "s" : "",
                                                   indexes.text, devices[i].cannot_probe)
                                         .text);
    }
}

static void print_status(const struct session *session, const struct proto_status *status)
{
    const struct proto_inventory_status *inventory = &status->inventory;

    terminal_print(status->healthy ? STYLE_GOOD : STYLE_BAD, "%s",
                   status->healthy  ? "HEALTHY"
                   : status->paused ? "PAUSED"
                                    : "NOT HEALTHY");
    printf(": %s", phrase_count((int64_t)status->devices.count, "GPU").text);
    if (status->missing_gpus.count > 0)
        printf(", and %zu missing", status->missing_gpus.count);
    if (status->enumerating && !status->starting)
        printf("; enumerating again");
    putchar('\n');
    for (const char *problem = NULL; (problem = proto_next_note(&status->problems, problem));)
        terminal_paragraph(STYLE_BAD, "  problem: ", problem);
    print_probe_obstacles(status->devices);
    putchar('\n');
    if (session->private_daemon)
        print_item("service",
                   phrase_format("not running; occ starts a private daemon for each command"));
    else
        print_service(status);
    PROTO_EACH (const struct proto_vendor_status, vendor, status->vendors)
        print_vendor(vendor);
    terminal_paragraph(STYLE_DIM, "  cache      ",
                       status->cache.message[0] ? status->cache.message : status->cache.path);
    if (inventory->present)
        print_item("inventory", phrase_format("%s: %s, %s", inventory->path,
                                              phrase_count(inventory->nodes, "node").text,
                                              phrase_count(inventory->devices, "GPU").text));
    if (status->devices.count > 0) {
        putchar('\n');
        print_devices(status->devices, 2);
    }
    if (status->disagreements.count > 0)
        print_disagreements(status);
}

/* The question itself may have started the service, so give its first enumeration a moment. */
static void fetch_status(struct session *session, const char *method, struct proto_status *status)
{
    int64_t patience = session->timeout_ms ? session->timeout_ms * 3 / 4 : START_UP_PATIENCE_MS;

    for (int64_t began = MILLISECONDS_NOW();; poll(NULL, 0, START_UP_POLL_MS), method = "status") {
        session_status(session, method, status);
        if (status->paused || session->private_daemon ||
            !health_has_vendor_in(status, PROTO_OUTCOME_PENDING) ||
            MILLISECONDS_NOW() - began > patience)
            return;
    }
}

static void show_status(const struct session *session, const struct proto_status *status)
{
    if (session->json)
        json_write_message(stdout, &proto_status_message, status);
    else
        print_status(session, status);
}

static enum cli_status run_status(struct session *session)
{
    struct proto_status status;
    const char *timeout = DEFAULT_TIMEOUT;
    int64_t expected = 0;
    bool check = false;
    const struct cli_option own[] = {
        {"check", NULL, "one line for a health checker; needs the service", .flag = &check},
        {"expect-gpus", "N", "fail with fewer GPUs, MIG instances and partitions",
         .count = &expected},
        {"timeout", "SECONDS", "how long the service may take (default " DEFAULT_TIMEOUT ")",
         .text = &timeout},
        {0},
    };

    session_parse(session, own);
    int64_t timeout_ms = number_milliseconds("--timeout", timeout);
    if (timeout_ms < SHORTEST_TIMEOUT_MS || timeout_ms > LONGEST_TIMEOUT_MS)
        cli_die(CLI_BAD_INPUT, "--timeout must be from 0.1s to 1h");
    if (check && session->json)
        cli_die(CLI_BAD_INPUT, "give --check or --json, not both");
    session->timeout_ms = (int)timeout_ms;
    if (check)
        return health_check(session, expected);

    fetch_status(session, "status", &status);
    if ((int64_t)status.devices.count < expected) {
        proto_note(&status.problems, health_shortfall(&status, expected).text);
        status.healthy = false;
    }
    show_status(session, &status);
    return status.healthy ? CLI_OK : CLI_FAILED;
}

static enum cli_status run_admin(struct session *session)
{
    struct proto_status status;

    session->needs_service = session->command != &cli_rescan;
    session_parse(session, NULL);
    fetch_status(session, session->command->name, &status);
    if (session->command == &cli_pause && !session->json)
        puts("Paused: occd has no worker, and stays off the GPUs until occ resume.");
    else
        show_status(session, &status);

    bool failed =
        session->command != &cli_pause &&
        (health_has_vendor_in(&status, PROTO_OUTCOME_FAILED) || status.missing_gpus.count > 0);
    return failed ? CLI_FAILED : CLI_OK;
}

const struct cli_command cli_status = {
    .name = "status",
    .summary = "show whether the node is healthy",
    .description =
        "Show the daemon, its drivers, its GPUs and any disagreement with the model.\n"
        "Exits 1 if the node is not healthy. With --check it prints one line, and exits\n"
        "1 only if the service cannot answer for every GPU.\n",
    .examples = "  occ status\n"
                "  occ status --json\n"
                "  occ status --check --expect-gpus 8\n",
    .run = run_status,
};

const struct cli_command cli_rescan = {
    .name = "rescan",
    .summary = "look for GPUs again",
    .description = "Enumerate the GPUs again, and show the status. For admins. Exits 1 if a\n"
                   "vendor's driver fails or a GPU is missing.\n",
    .examples = "  occ rescan\n",
    .run = run_admin,
};

const struct cli_command cli_pause = {
    .name = "pause",
    .summary = "keep the service off the GPUs",
    .description =
        "End any worker, and start none until occ resume, also across restarts, so that\n"
        "a GPU can be reset or repartitioned. Questions are still answered. For admins.\n",
    .examples = "  occ pause && nvidia-smi --gpu-reset; occ resume\n",
    .run = run_admin,
};

const struct cli_command cli_resume = {
    .name = "resume",
    .summary = "end a pause",
    .description = "End a pause, enumerate the GPUs again, and show the status. For admins.\n",
    .examples = "  occ resume\n",
    .run = run_admin,
};
