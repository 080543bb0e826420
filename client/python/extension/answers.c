/* From liboccd's answers to the package's dataclasses. */
#include "client/python/extension/extension.h"

/* These two release `value`, and fail if it is NULL. */
static bool put(PyObject *dict, PyObject *key, PyObject *value)
{
    bool done = value && PyDict_SetItem(dict, key, value) == 0;

    Py_XDECREF(value);
    return done;
}

static bool append(PyObject *list, PyObject *value)
{
    bool done = value && PyList_Append(list, value) == 0;

    Py_XDECREF(value);
    return done;
}

/* These two leave out what is not known. */
static bool put_figure(PyObject *dict, PyObject *key, int64_t figure)
{
    return figure == OCCD_UNSET || put(dict, key, PyLong_FromLongLong(figure));
}

static bool put_real(PyObject *dict, PyObject *key, double real)
{
    return isnan(real) || put(dict, key, PyFloat_FromDouble(real));
}

static PyObject *read_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

/* The last of `values` stands for every number from a later library. */
static PyObject *read_enum(PyObject *values, unsigned number)
{
    Py_ssize_t last = PyTuple_Size(values) - 1;

    return retain(PyTuple_GetItem(values, (Py_ssize_t)number < last ? (Py_ssize_t)number : last));
}

static PyObject *read_limits(const struct state *state, const struct occd_answer *answer)
{
    Py_ssize_t end = Py_MIN(PyTuple_Size(state->resources), OCCD_RESOURCE_SLOTS);
    PyObject *limits = PyDict_New();
    bool whole = limits;

    for (Py_ssize_t i = OCCD_THREADS; whole && i < end; i++)
        whole = put_figure(limits, PyTuple_GetItem(state->resources, i), answer->limits[i]);
    return keep_if(whole, limits);
}

static PyObject *read_limiters(const struct state *state, const struct occd_answer *answer)
{
    Py_ssize_t end = Py_MIN(PyTuple_Size(state->resources), OCCD_RESOURCE_SLOTS);
    PyObject *limiters = PyList_New(0);
    bool whole = limiters;

    for (Py_ssize_t i = OCCD_THREADS; whole && i < end; i++) {
        if (answer->limiters >> i & 1)
            whole = append(limiters, retain(PyTuple_GetItem(state->resources, i)));
    }
    return keep_if(whole, limiters);
}

#define PUT_FIGURE(dict, from, member) put_figure(dict, state->name.member, (from)->member)

static PyObject *read_amounts(const struct state *state, const struct occd_amounts *from)
{
    PyObject *to = PyDict_New();

    if (!to || !from)
        return to;
    return keep_if(PUT_FIGURE(to, from, threads) && PUT_FIGURE(to, from, regs) &&
                       PUT_FIGURE(to, from, sgprs) && PUT_FIGURE(to, from, smem) &&
                       PUT_FIGURE(to, from, static_smem) && PUT_FIGURE(to, from, barriers),
                   to);
}

static PyObject *read_tuning(const struct state *state, const struct occd_answer *from)
{
    PyObject *to = PyDict_New();

    return keep_if(to && put_figure(to, state->name.blocks_per_sm, from->advised_blocks_per_sm) &&
                       PUT_FIGURE(to, from, waves_per_eu) && PUT_FIGURE(to, from, best_threads) &&
                       put_real(to, state->name.best_occupancy, from->best_occupancy),
                   to);
}

static PyObject *read_notes(const char *const *note)
{
    PyObject *notes = PyList_New(0);
    bool whole = notes;

    for (; whole && *note; note++)
        whole = append(notes, read_text(*note));
    return keep_if(whole, notes);
}

/* A program is a cluster of blocks, whose size may be open. */
static int64_t count_programs(int64_t blocks, const struct occd_query *query)
{
    int64_t cluster = query->cluster > 1 ? query->cluster : 1;

    return blocks == OCCD_UNSET || query->cluster_max > cluster ? OCCD_UNSET : blocks / cluster;
}

static PyObject *read_figure(int64_t figure)
{
    return figure == OCCD_UNSET ? retain(Py_None) : PyLong_FromLongLong(figure);
}

static PyObject *read_real(double real)
{
    return isnan(real) ? retain(Py_None) : PyFloat_FromDouble(real);
}

/* As the __init__ of a frozen dataclass does it. */
static bool set(PyObject *object, PyObject *name, PyObject *value)
{
    bool done = value && PyObject_GenericSetAttr(object, name, value) == 0;

    Py_XDECREF(value);
    return done;
}

#define SET(member, value) set(to, state->name.member, value)
#define SET_FIGURE(member) SET(member, read_figure(from->member))

static bool set_members(const struct state *state, const struct occd_answer *from,
                        const struct occd_query *query, PyObject *to)
{
    return SET(device, read_text(from->device)) && SET(arch, read_text(from->arch)) &&
           SET(origin, read_enum(state->origins, from->origin)) &&
           SET(basis, read_enum(state->bases, from->basis)) && SET_FIGURE(blocks_per_sm) &&
           SET_FIGURE(warps_per_sm) && SET(occupancy, read_real(from->occupancy)) &&
           SET(limits, read_limits(state, from)) && SET(limiters, read_limiters(state, from)) &&
           SET_FIGURE(usable_sms) && SET_FIGURE(capacity) && SET_FIGURE(capacity_max) &&
           SET_FIGURE(blocks) && SET(verdict, read_enum(state->verdicts, from->verdict)) &&
           SET_FIGURE(waves) && SET(advice, read_amounts(state, from->advice)) &&
           SET(headroom, read_amounts(state, from->headroom)) &&
           SET(tuning, read_tuning(state, from)) && SET(notes, read_notes(from->notes)) &&
           SET(capacity_programs, read_figure(count_programs(from->capacity, query)));
}

PyObject *read_answer(const struct state *state, const struct occd_answer *from,
                      const struct occd_query *query)
{
    PyObject *answer = PyObject_CallObject(state->new_answer, NULL);

    return keep_if(answer && set_members(state, from, query, answer), answer);
}

/* What one of gc's functions without arguments gives, as a truth, or -1. */
static int call_collector(const struct state *state, const char *name)
{
    PyObject *result = PyObject_CallMethod(state->collector, name, NULL);
    int truth = result ? result == Py_True : -1;

    Py_XDECREF(result);
    return truth;
}

/*
 * Before 3.12, the collector would walk the new answers again and again, and find no garbage. Later
 * versions make it wait for C code by themselves. No Python code runs while it is off, so no other
 * thread or fork finds it so. That is why the refusals come afterwards.
 */
PyObject *read_answers(const struct state *state, struct occd_answer *const *raw,
                       const struct occd_query *queries, size_t count)
{
    int collecting = call_collector(state, "isenabled");

    if (collecting < 0 || call_collector(state, "disable") < 0)
        return NULL;
    PyObject *answers = PyList_New(0), *type, *error, *traceback;
    bool whole = answers;
    for (size_t i = 0; whole && i < count; i++)
        whole = append(answers,
                       raw[i]->error ? retain(Py_None) : read_answer(state, raw[i], &queries[i]));

    PyErr_Fetch(&type, &error, &traceback);
    if (collecting)
        call_collector(state, "enable");
    PyErr_Restore(type, error, traceback);

    for (size_t i = 0; whole && i < count; i++) {
        if (raw[i]->error) {
            PyObject *refusal = PyObject_CallFunction(state->refuse, "iyy", raw[i]->error,
                                                      raw[i]->error_message, raw[i]->error_key);

            whole = refusal && PyList_SetItem(answers, (Py_ssize_t)i, refusal) == 0;
        }
    }
    return keep_if(whole, answers);
}
