/*
 * The way to a daemon: the service, or a private one for the length of the command. Also the
 * progress of long work, which quick work never shows.
 */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "client/cli/options.h"
#include "client/inspect/occd_inspect.h"
#include "client/lib/connection.h"
#include "proto/status.h"

/* One run of a command. */
struct session {
    const struct cli_command *command;
    struct cli_parser parser;
    char **operands; /* all the command's arguments, until they are parsed; they end with NULL */

    const char *socket;    /* --socket */
    bool json;             /* --json */
    const char *inventory; /* for a private daemon, which is then used even beside a service */
    bool needs_service;
    int timeout_ms;   /* for each of the service's answers, or 0 for the default */
    int64_t deadline; /* for all of them together, or 0 */

    occd_client *client;
    bool private_daemon;
    bool shows_wait; /* the wait for the daemon is on the terminal */
    bool has_warned; /* of missing GPUs */
    bool lacks_gpus; /* a list of the node's GPUs has left one out */
};

/* Adds the command's own options, if any, then --json and --socket. Then it is as cli_parse(). */
size_t session_parse(struct session *session, const struct cli_option *own);

/* Returns false, with the cause in `error`, if no daemon answers. */
bool session_try_status(struct session *session, struct proto_status *status,
                        struct proto_error *error);

/* Connects when first called, and starts a new deadline. From here on, failures end the process. */
occd_client *session_client(struct session *session);
_Noreturn void session_die(const struct session *session);

/* The result is valid until the next call. */
const msgpack_object *session_call(struct session *session, const char *method,
                                   const struct proto_message *message, const void *arguments);
void session_decode(struct session *session, const msgpack_object *result,
                    const struct proto_message *message, void *value);

/* Calls `status`, or an admin's method that answers with it. */
void session_status(struct session *session, const char *method, struct proto_status *status);

/* Warns of each vendor whose driver has failed, and returns whether there is one. */
bool status_warn_of_failures(const struct proto_status *status);

/* Why the first of these devices that is in doubt is so, or NULL. */
const char *devices_doubt(struct proto_list devices);

/* A lasting list of struct proto_device. The first list of local GPUs warns of missing ones. */
struct proto_list session_devices(struct session *session,
                                  const struct proto_devices_request *request);

/* The same for the local GPUs, after any enumeration that may end a doubt about them. */
struct proto_list session_settled_gpus(struct session *session, bool with_measurements);

/* The same, but it dies with the reason if there is none. */
struct proto_list session_gpus(struct session *session);

/* The device that the user means. NULL is their ordinal 0. */
const struct proto_device *session_device(struct session *session, const char *name);

/* The same through liboccd's public call, for a name that may be the catalog's. */
const struct occd_device *session_find_device(struct session *session, const char *name);

/* Dies of a failure about --device. Where there is no GPU, it suggests one of the catalog. */
_Noreturn void session_die_of(int code, const char *message);

struct progress {
    const char *label;
    int64_t next; /* when to draw again */
};

struct progress progress_begin(const char *label);

/* A callback for liboccd-inspect, whose context is a struct progress. */
void progress_show(void *context, size_t done, size_t total);

/* occd_build_add_path(), with the progress of a long trace. */
int progress_add_path(occd_build *build, const char *path, struct occd_failure **failure);

#endif
