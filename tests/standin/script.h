/*
 * The node that a stand-in library plays. __init__.py writes it to the file named by OCCD_STANDIN,
 * as lines of "key value". A line "device VENDOR" starts a device; the node's own keys come first.
 *
 * Like the libraries that they stand in for, the stand-ins keep their state in globals.
 */
#ifndef STANDIN_SCRIPT_H
#define STANDIN_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STANDIN_MAX_DEVICES 256

/* The node's or one device's lines, which end before the next "device". */
struct section {
    const char *key, *value;
};

const struct section *script_node(void);

/* The vendor's devices in the script's order, and NULL after the last. */
const struct section *script_device(const char *vendor, int index);

/* Opens a file that lies beside the script. */
int script_open(const char *name, int flags);

/* Reads the file again. Earlier sections stay valid. */
void script_reload(void);

/* These give "" and 0 for a key that is not there. */
const char *script_text(const struct section *section, const char *key);
int64_t script_number(const struct section *section, const char *key);

/* Copies a value as the vendors copy strings: cut to fit, with a NUL. */
void script_copy(const struct section *section, const char *key, char *text, size_t size);

/* Logs a call and plays its scripted fault. Returns the error to give, or 0. */
int script_enter(const char *call);

/* Records that the caller broke a documented rule, and returns `error`. */
int script_violation(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns from the calling function if a step gives an error. */
#define TRY(step)                                                                                  \
    do {                                                                                           \
        int try_status = (step);                                                                   \
        if (try_status)                                                                            \
            return try_status;                                                                     \
    } while (0)

#define ENTER() TRY(script_enter(__func__))

#define REQUIRE(condition, error)                                                                  \
    TRY((condition) ? 0 : (script_violation(error, "%s needs %s", __func__, #condition), error))

#endif
