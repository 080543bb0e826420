#include "client/cli/session.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/print/print.h"

/* Longer than the daemon gives a driver at start-up. */
#define TIMEOUT_MS 25000

/* A private daemon holds up nobody else, so a cold driver may take its time. */
#define PRIVATE_WORKER_SECONDS 120
#define LONGEST_WORKER_SECONDS 3600
#define QUIET_SECONDS 3
#define ENUMERATION_POLL_MS 100
#define PROGRESS_AFTER_MS 300
#define PROGRESS_EVERY_MS 100

size_t session_parse(struct session *session, const struct cli_option *own)
{
    const struct cli_option common[] = {
        {"json", NULL, "print the result as JSON", .flag = &session->json},
        {"socket", "PATH", "the daemon's socket, in place of $OCCD_SOCKET",
         .text = &session->socket},
        {0},
    };

    if (own)
        cli_add_options(&session->parser, "Options", own);
    cli_add_options(&session->parser, own ? NULL : "Options",
                    common + session->command->lacks_json);
    return cli_parse(&session->parser, session->command, session->operands);
}

static int worker_seconds(void)
{
    const char *text = getenv("OCCD_WORKER_TIMEOUT");
    int64_t seconds =
        text && *text ? number_seconds("OCCD_WORKER_TIMEOUT", text) : PRIVATE_WORKER_SECONDS;

    if (seconds < 1 || seconds > LONGEST_WORKER_SECONDS)
        cli_die(CLI_BAD_INPUT, "OCCD_WORKER_TIMEOUT must be from 1s to 1h");
    return (int)seconds;
}

static int show_wait(void *context, int64_t milliseconds)
{
    struct session *session = context;
    int seconds = (int)(milliseconds / 1000), limit = worker_seconds();

    if (milliseconds < 0 && session->shows_wait)
        terminal_end_progress();
    /* A probe has no deadline, and shows its own progress. */
    bool shows = session->client->deadline != INT64_MAX && seconds >= QUIET_SECONDS;
    if (shows && !session->shows_wait)
        cli_warn("waiting up to %d s for the GPU's driver to start", limit);
    if (shows)
        terminal_progress(phrase_format("%d s", seconds).text, seconds, limit);
    session->shows_wait = shows;
    return 0;
}

static void use_private_daemon(struct session *session)
{
    struct occd_daemon_options options = OCCD_DAEMON_OPTIONS_INIT;

    options.always = 1;
    options.inventory = session->inventory;
    options.driver_seconds = worker_seconds();
    session->client = cli_allocated(occd_open_or_start(&options));
    session->private_daemon = true;
    /* An inventory takes as long to read as its size and its file system make it. */
    if (session->inventory)
        occd_set_timeout(session->client, -1);
    occd_set_wait_callback(session->client, show_wait, session);
}

static bool names_socket(const struct session *session)
{
    const char *variable = getenv("OCCD_SOCKET");

    return session->socket || (variable && *variable);
}

static int connect_to_service(struct session *session, struct proto_error *error)
{
    session->client = cli_allocated(occd_open(session->socket));
    occd_set_timeout(session->client, session->timeout_ms ? session->timeout_ms : TIMEOUT_MS);
    connection_start_deadline(session->client);
    if (connection_open(session->client) == 0)
        return 0;
    *error = session->client->error;
    occd_close(session->client);
    session->client = NULL;
    return -1;
}

/* NULL leaves the cause in `error`. */
static occd_client *try_client(struct session *session, struct proto_error *error)
{
    if (!session->client && !session->inventory && connect_to_service(session, error) < 0 &&
        ((int)error->code != OCCD_ERROR_ABSENT || names_socket(session) || session->needs_service))
        return NULL;
    if (!session->client)
        use_private_daemon(session);
    occd_mark_keys(session->client, 1);
    connection_start_deadline(session->client);
    if (session->deadline)
        session->client->deadline = session->deadline;
    return session->client;
}

bool session_try_status(struct session *session, struct proto_status *status,
                        struct proto_error *error)
{
    occd_client *client = try_client(session, error);

    if (!client)
        return false;
    int result =
        exchange_decode(client, exchange_call(client, "status", &proto_nothing_message, ""),
                        &proto_status_message, status);
    *error = client->error;
    return result == 0;
}

occd_client *session_client(struct session *session)
{
    struct proto_error error;

    if (!try_client(session, &error))
        cli_die_of(&error);
    return session->client;
}

void session_die(const struct session *session)
{
    cli_die_of(&session->client->error);
}

const msgpack_object *session_call(struct session *session, const char *method,
                                   const struct proto_message *message, const void *arguments)
{
    const msgpack_object *result =
        exchange_call(session_client(session), method, message, arguments);

    if (!result)
        session_die(session);
    return result;
}

void session_decode(struct session *session, const msgpack_object *result,
                    const struct proto_message *message, void *value)
{
    if (exchange_decode(session->client, result, message, value) < 0)
        session_die(session);
}

void session_status(struct session *session, const char *method, struct proto_status *status)
{
    session_decode(session, session_call(session, method, &proto_nothing_message, ""),
                   &proto_status_message, status);
}

bool status_warn_of_failures(const struct proto_status *status)
{
    bool any = false;

    PROTO_EACH (const struct proto_vendor_status, vendor, status->vendors) {
        if (vendor->state == PROTO_OUTCOME_FAILED) {
            cli_warn("%s: %s", proto_vendor_names[vendor->vendor], vendor->message);
            any = true;
        }
    }
    return any;
}

static struct proto_list fetch_devices(struct session *session,
                                       const struct proto_devices_request *request)
{
    struct proto_list devices;

    if (exchange_devices(session_client(session), request, cli_zone(), &devices) < 0)
        session_die(session);
    return devices;
}

static void warn_of_missing(struct session *session, struct proto_list devices)
{
    const struct proto_device *first = devices.items;

    for (size_t i = 0; devices.count && !session->has_warned && i < first->missing_gpus.count; i++)
        cli_warn(PROTO_MISSING((const struct proto_device *)first->missing_gpus.items + i));
    session->has_warned |= devices.count && first->missing_gpus.count;
    session->lacks_gpus |= devices.count && (first->missing_gpus.count || first->missing_vendor);
}

struct proto_list session_devices(struct session *session,
                                  const struct proto_devices_request *request)
{
    struct proto_list devices = fetch_devices(session, request);

    warn_of_missing(session, devices);
    return devices;
}

const char *devices_doubt(struct proto_list devices)
{
    PROTO_EACH (const struct proto_device, device, devices) {
        if (device->doubt[0])
            return device->doubt;
    }
    return NULL;
}

/* The wait is bounded, since the daemon clears `enumerating` once an enumeration is overdue. */
static void await_enumeration(struct session *session)
{
    for (struct proto_status status;; poll(NULL, 0, ENUMERATION_POLL_MS)) {
        session_status(session, "status", &status);
        if (!status.enumerating)
            return;
    }
}

struct proto_list session_settled_gpus(struct session *session, bool with_measurements)
{
    const struct proto_devices_request request = {.measurements = with_measurements};
    struct proto_list gpus = fetch_devices(session, &request);

    if (gpus.count == 0 || devices_doubt(gpus)) {
        await_enumeration(session);
        return session_devices(session, &request);
    }
    warn_of_missing(session, gpus);
    return gpus;
}

struct proto_list session_gpus(struct session *session)
{
    struct proto_list gpus = session_settled_gpus(session, false);

    /* Asked for device 0, the daemon says why there is none. */
    return gpus.count > 0
               ? gpus
               : session_devices(session, &(struct proto_devices_request){.device = "0"});
}

const struct proto_device *session_device(struct session *session, const char *name)
{
    const struct proto_device *device = gpus_describe(session_client(session), name, cli_zone());

    if (!device)
        session_die(session);
    return device;
}

void session_die_of(int code, const char *message)
{
    cli_die(cli_status_of(code), "%s%s", spelling_of(message).text,
            code == OCCD_ERROR_NO_GPU
                ? "; name one of the catalog, as in --device h100-sxm (see occ devices --catalog)"
                : "");
}

const struct occd_device *session_find_device(struct session *session, const char *name)
{
    struct occd_device *device;
    int code = occd_find_device(session_client(session), name, &device);

    if (code != OCCD_OK)
        session_die_of(code, occd_error_message(session->client));
    return cli_keep(device);
}

struct progress progress_begin(const char *label)
{
    return (struct progress){label, MILLISECONDS_NOW() + PROGRESS_AFTER_MS};
}

void progress_show(void *context, size_t done, size_t total)
{
    struct progress *progress = context;

    if (MILLISECONDS_NOW() < progress->next)
        return;
    progress->next = MILLISECONDS_NOW() + PROGRESS_EVERY_MS;
    terminal_progress(progress->label, (int64_t)done, (int64_t)total);
}

int progress_add_path(occd_build *build, const char *path, struct occd_failure **failure)
{
    struct progress progress = progress_begin("reading");

    occd_build_set_progress(build, progress_show, &progress);
    int result = occd_build_add_path(build, path, failure);
    occd_build_set_progress(build, NULL, NULL);
    terminal_end_progress();
    return result;
}
