/*
 * An error as it travels on the wire: a code for programs, one line for people.
 *
 * An error or a note marks each key that it names, as in "give `sm_margin`", and keeps the marks on
 * the wire. The front end that shows it spells the keys as its user would type them.
 */
#ifndef PROTO_BASE_ERROR_H
#define PROTO_BASE_ERROR_H

#include <stddef.h>

#define PROTO_KEY_SIZE 24

/* These numbers are public. */
enum proto_code {
    PROTO_OK = 0,
    PROTO_INVALID = 1,
    PROTO_UNKNOWN_METHOD = 2,
    PROTO_UNKNOWN_DEVICE = 3,
    PROTO_NO_GPU = 4,
    PROTO_DENIED = 5,
    PROTO_LIMIT = 6,
    PROTO_BUSY = 7,
    PROTO_UNSUPPORTED = 8,
    PROTO_FAILED = 9,
    PROTO_NO_MEMORY = 10,
};

struct proto_error {
    enum proto_code code;
    char key[PROTO_KEY_SIZE]; /* at fault: the first that the message marks, or blank */
    char message[512];
};

/* Fills in the error and returns -1. The message is cut to fit, and made safe to print. */
int proto_fail(struct proto_error *error, enum proto_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, unless the error is already set. Work can then go on, and be checked at its end. */
#define PROTO_FAIL_FIRST(error, ...) ((error)->code ? -1 : proto_fail(error, __VA_ARGS__))

/* Moves the fault to `key`, whose value held what was refused. Returns -1. */
int proto_fail_within(struct proto_error *error, const char *key);

/* proto_fail() for a failed allocation. */
int proto_no_memory(struct proto_error *error);

/* Gives a front end's word for a key: a constant, or `key` after changing it in place. */
#define PROTO_SPELT_KEY_SIZE (PROTO_KEY_SIZE + 8)
typedef const char *proto_speller(char key[PROTO_SPELT_KEY_SIZE]);

/*
 * Copies the text with each marked key spelt, cut to fit. What stands in 'quotes' is a user's, and
 * is left alone. Without a speller keys stay bare, and the copy may be the text itself.
 */
void proto_spell(char *spelt, size_t size, const char *marked, proto_speller *speller);

/* The first marked key, or a blank. */
void proto_first_key(char key[PROTO_KEY_SIZE], const char *marked);

#endif
