/*
 * The Python package's work for each question, for which ctypes would take many times as long as
 * the daemon. occd/_extension.py describes the module's functions. What a keyword means, and each
 * error about one, stays in Python.
 *
 * It is installed with liboccd, and so may serve an older package: change no function, only add.
 */
#ifndef PYTHON_EXTENSION_H
#define PYTHON_EXTENSION_H

#include <Python.h>
#include <stdbool.h>

#include "client/lib/occd.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* clang-format off */
#define NAMES(X)                                                                                   \
    X(device) X(arch) X(origin) X(basis) X(blocks_per_sm) X(warps_per_sm) X(occupancy) X(limits)   \
    X(limiters) X(usable_sms) X(capacity) X(capacity_max) X(blocks) X(verdict) X(waves) X(advice)  \
    X(headroom) X(tuning) X(notes) X(capacity_programs)                                            \
    X(threads) X(regs) X(sgprs) X(smem) X(static_smem) X(barriers)                                 \
    X(waves_per_eu) X(best_threads) X(best_occupancy)
/* clang-format on */
#define AS_MEMBER(name) PyObject *name;

/* Each interpreter has its own. */
struct state {
    struct {
        NAMES(AS_MEMBER)
    } name;
    /* From the package. The tuples are indexed by the enums. */
    PyObject *collector, *new_answer, *refuse, *origins, *bases, *verdicts, *resources;
};

static inline PyObject *retain(PyObject *object)
{
    Py_XINCREF(object);
    return object;
}

static inline bool check_count(Py_ssize_t count, Py_ssize_t expected)
{
    if (count != expected)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, not %zd", expected, count);
    return count == expected;
}

static inline PyObject *keep_if(bool whole, PyObject *object)
{
    if (!whole)
        Py_CLEAR(object);
    return object;
}

/* Each PyObject that these return is a new reference, or NULL with an exception set. */

PyObject *pack(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *pack_candidate(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
/* The query borrows its texts from `packed`. */
bool unpack(PyObject *packed, struct occd_query *query);

PyObject *read_answer(const struct state *state, const struct occd_answer *from,
                      const struct occd_query *query);
/* A list with an Answer or a Refusal for each. */
PyObject *read_answers(const struct state *state, struct occd_answer *const *raw,
                       const struct occd_query *queries, size_t count);

#endif
