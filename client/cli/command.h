/* occ's commands, how they end, and the memory that lasts until then. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <stdio.h>

#include "proto/answer.h"
#include "proto/base/set.h"

/* These numbers are public. */
enum cli_status {
    CLI_OK = 0,
    CLI_FAILED = 1, /* does not fit, or a check failed */
    CLI_BAD_INPUT = 2,
    CLI_UNCERTAIN = 3,
    CLI_UNAVAILABLE = 4, /* the daemon, the GPU or the permission */
};

struct session;

struct cli_command {
    const char *name;
    const char *operands; /* for the usage line, or NULL if it takes none */
    const char *summary;
    const char *description; /* whole lines of at most 80 columns */
    const char *examples;    /* likewise */
    bool lacks_json;         /* it has no --json */
    enum cli_status (*run)(struct session *session);
};

extern const struct cli_command cli_fit, cli_occupancy, cli_limiter, cli_sweep, cli_devices;
extern const struct cli_command cli_run, cli_audit, cli_inspect, cli_resources;
extern const struct cli_command cli_place, cli_export, cli_slurm;
extern const struct cli_command cli_probe, cli_selftest;
extern const struct cli_command cli_status, cli_metrics, cli_rescan, cli_pause, cli_resume;

/* One line on standard error, made safe to print. */
void cli_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, and the end of the process. */
_Noreturn void cli_die(enum cli_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Dies of bad input, with a message that marks its keys. */
_Noreturn void cli_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For an error of the daemon, the library or the readers. `code` is an enum occd_error. */
enum cli_status cli_status_of(int code);
_Noreturn void cli_die_of(const struct proto_error *error);

/* The same for a failure of liboccd-inspect, which may be NULL, and its candidates. */
struct occd_failure;
_Noreturn void cli_die_of_failure(const struct occd_failure *failure);

/* Returns the pointer, or dies if it is NULL. */
void *cli_allocated(void *pointer);

enum cli_status cli_status_of_verdict(enum proto_verdict verdict);

/* Of two results: bad input, then a failure, then what is unavailable, then a doubt. */
enum cli_status cli_worse(enum cli_status a, enum cli_status b);

/*
 * Memory that lasts until occ exits, so that no caller frees it. It is not for what a long loop
 * makes and drops. Each call ends the process if memory runs out.
 */

/* The zone that replies are decoded into if they must outlast the next request. */
msgpack_zone *cli_zone(void);

/* Holds on to something, so that a leak checker passes it, and returns it. NULL is no memory. */
void *cli_keep(void *allocated);

/* An array of zeros, with one item more than `count`, so that it can end with NULL. */
void *cli_array(size_t count, size_t size);

char *cli_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* One stream at a time can collect a text, which the caller then frees or keeps. */
FILE *cli_begin_text(void);
char *cli_end_text(FILE *stream);

/* Distinct texts in the order of their arrival. All zeros is an empty list. */
struct names {
    const char **items; /* copies, up to a NULL; or NULL if there is none */
    size_t count;
    struct names_store *store;
};

/* Adds the text unless it is there. Returns its position in the order of arrival. */
size_t names_add(struct names *names, const char *text);
bool names_have(const struct names *names, const char *text);

/* Sorts the `items`, with strcmp() or the like. */
void names_sort(struct names *names, int (*order)(const char *, const char *));

#endif
