/*
 * The Python package's one binding of liboccd and liboccd-inspect. The table at the end of module.c
 * describes its functions. Each PyObject that a function here returns is a new reference, or NULL
 * with an exception set; and so is false.
 */
#ifndef PYTHON_EXTENSION_H
#define PYTHON_EXTENSION_H

#include <Python.h>

#include "client/inspect/occd_inspect.h"
#include "proto/answer.h"

/* What the package lends the module, in the order of configure()'s arguments. */
struct package {
    PyObject *answer_class, *device_class, *step_class, *refusal_class;
    PyObject *verdicts; /* a tuple, by enum occd_verdict */
    PyObject *make_error, *refuse_keyword, *name_device, *find_rocm;
    PyObject *collector; /* the module gc */
};

/* Each interpreter has its own. It holds nothing but objects. */
struct state {
    struct package package;
    PyObject *no_arguments;
    PyObject *keywords;   /* a dict from each keyword to its row in queries.c */
    PyObject *names[512]; /* made when first used; results.c gives out the places */
};

static inline PyObject *retain(PyObject *object)
{
    Py_XINCREF(object);
    return object;
}

static inline PyObject *keep_if(bool whole, PyObject *object)
{
    if (!whole)
        Py_CLEAR(object);
    return object;
}

/* This releases `value`, and fails if it is NULL. */
static inline bool append(PyObject *list, PyObject *value)
{
    bool done = value && PyList_Append(list, value) == 0;

    Py_XDECREF(value);
    return done;
}

/* Keywords, in queries.c */

/* A query while its keywords are read. */
struct draft {
    struct occd_query query;
    int64_t programs;
    int64_t third; /* of a tuple of `threads` */
    int64_t as_shown;
    bool keeps_launch;
    bool is_plain; /* it has no build, programs or other kernels, and so needs no question */
};

PyObject *list_keywords(void);
extern const struct draft blank_draft;

/* Lays a dict over the draft. The query's texts go into `kept`, a list that must outlive it. */
bool read_keywords(const struct state *state, PyObject *given, bool is_other, PyObject *kept,
                   struct draft *draft);
bool finish_draft(const struct state *state, struct draft *draft);

/* Both of those, on a blank draft. `kept` may be the NULL of a failure. */
bool read_draft(const struct state *state, PyObject *given, bool is_other, PyObject *kept,
                struct draft *draft);

bool read_flag(const char *key, PyObject *value, int64_t *flag);

/* The place of a string among names that go from "" to NULL, or 0 with an exception. */
int read_choice(const struct state *state, const char *key, PyObject *value,
                const char *const *names);

/* Results, in results.c */

/* An instance of the package's exception for that code. `candidates` may be NULL. */
PyObject *make_error(const struct state *state, int code, const char *message, const char *key,
                     const char *const *candidates);

/* Raises the exception and releases it. NULL has raised another already. Returns false. */
bool raise_error(PyObject *error);

/* `notes` are those of the question, or NULL. */
PyObject *show_answer(struct state *state, const struct occd_answer *answer,
                      const struct occd_query *query, const char *const *notes);
PyObject *show_device(struct state *state, const struct occd_device *device);
PyObject *show_step(struct state *state, const struct occd_step *step);
PyObject *show_texts(const char *const *texts);

/* `keep` is called with each kernel's place, and gives what a question will need of it. */
PyObject *show_kernels(struct state *state, PyObject *kernel_class,
                       const struct occd_listing *listing, struct occd_rating *const *ratings,
                       PyObject *keep);
PyObject *show_comparison(struct state *state, PyObject *comparison_class, PyObject *finding_class,
                          const struct occd_comparison *comparison);
PyObject *show_audit(struct state *state, PyObject *audit_class, PyObject *finding_class,
                     const struct occd_audit *audit);

/* Connections, in connection.c */

struct connection;

PyObject *open_connection(PyObject *module, PyObject *arguments);
PyObject *close_connection(PyObject *module, PyObject *capsule);

/* Waits for the connection's turn, and gives up the GIL. NULL keeps the GIL, and has raised. */
struct connection *connection_enter(const struct state *state, PyObject *capsule);
occd_client *connection_client(const struct connection *connection);

/*
 * Takes the GIL back and ends the turn. Unless `code` is OCCD_OK, it raises the failure, or without
 * one the client's error. It releases the failure.
 */
bool connection_leave(const struct state *state, struct connection *connection, int code,
                      struct occd_failure *failure);

/* The same for a call that used no connection. */
bool check_failure(const struct state *state, int code, struct occd_failure *failure);

#endif
