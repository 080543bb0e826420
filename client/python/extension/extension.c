/*
 * The Python package's work for each question, which ctypes makes slower than the daemon's answer:
 * keywords into a query, and an answer into its dataclass. occd/_extension.py describes each
 * function. What a keyword means, and each error, stays in Python.
 *
 * It is installed with liboccd, and so may serve an older package: change no function, only add.
 */
#include <Python.h>
#include <math.h>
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
#define AS_TEXT(name) #name,

/* Each interpreter has its own. */
struct state {
    struct {
        NAMES(AS_MEMBER)
    } name;
    /* From the package. The tuples are indexed by the enums. */
    PyObject *new_answer, *refuse, *origins, *bases, *verdicts, *resources;
};

static const struct occd_query blank_query = OCCD_QUERY_INIT;

static PyObject *retain(PyObject *object)
{
    Py_XINCREF(object);
    return object;
}

static bool check_count(Py_ssize_t count, Py_ssize_t expected)
{
    if (count != expected)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, not %zd", expected, count);
    return count == expected;
}

/* Queries */

struct draft {
    struct occd_query query;
    struct {
        size_t offset;   /* of the member that is to point to it */
        PyObject *bytes; /* owned */
    } texts[8];
    size_t text_count;
};

enum outcome {
    FAILED,
    WRITTEN,
    NOT_PLAIN
};

static bool is_printable_ascii(PyObject *bytes)
{
    const char *text = PyBytes_AsString(bytes);

    for (Py_ssize_t i = PyBytes_Size(bytes); i-- > 0;) {
        if (text[i] < ' ' || text[i] > '~')
            return false;
    }
    return true;
}

/* The value as an int or as bytes. The field's function is spared what it could only accept. */
static PyObject *convert(PyObject *field, PyObject *key, PyObject *value)
{
    bool usual = (PyObject *)Py_TYPE(value) == PyTuple_GetItem(field, 1);
    int overflow;

    if (usual && PyLong_CheckExact(value) && PyLong_AsLongLongAndOverflow(value, &overflow) >= 0)
        return retain(value);
    if (usual && PyUnicode_CheckExact(value)) {
        PyObject *bytes = PyUnicode_AsUTF8String(value);

        if (bytes && is_printable_ascii(bytes))
            return bytes;
        Py_XDECREF(bytes);
        PyErr_Clear();
    }
    return PyObject_CallFunctionObjArgs(PyTuple_GetItem(field, 2), key, value, NULL);
}

static enum outcome write_keyword(struct draft *draft, PyObject *fields, PyObject *key,
                                  PyObject *value)
{
    PyObject *field = PyDict_GetItemWithError(fields, key);

    if (!field)
        return PyErr_Occurred() ? FAILED : NOT_PLAIN;
    if (value == Py_None)
        return WRITTEN;
    size_t offset = PyLong_AsSize_t(PyTuple_GetItem(field, 0));
    if (offset > sizeof draft->query - sizeof(int64_t) ||
        draft->text_count == COUNT(draft->texts)) {
        PyErr_Format(PyExc_ImportError, "this liboccd is older than the package: it lacks %S", key);
        return FAILED;
    }
    /* A third dimension is a member of its own too. */
    if (offset == offsetof(struct occd_query, threads) && PyTuple_Check(value) &&
        PyTuple_Size(value) == 3)
        return NOT_PLAIN;
    PyObject *converted = convert(field, key, value);
    if (!converted)
        return FAILED;
    if (PyBytes_Check(converted)) {
        draft->texts[draft->text_count].offset = offset;
        draft->texts[draft->text_count++].bytes = converted;
        return WRITTEN;
    }
    int64_t number = PyLong_AsLongLong(converted);
    Py_DECREF(converted);
    memcpy((char *)&draft->query + offset, &number, sizeof number);
    return number == -1 ? FAILED : WRITTEN;
}

/* Passes over the keys of `winners`, which may be NULL. */
static enum outcome write_keywords(struct draft *draft, PyObject *fields, PyObject *keywords,
                                   PyObject *winners)
{
    enum outcome outcome = PyDict_CheckExact(keywords) ? WRITTEN : NOT_PLAIN;
    PyObject *key, *value;

    for (Py_ssize_t at = 0; outcome == WRITTEN && PyDict_Next(keywords, &at, &key, &value);) {
        /* A value's __index__ may change the dict. */
        Py_INCREF(key);
        Py_INCREF(value);
        int lost = winners ? PyDict_Contains(winners, key) : 0;
        outcome = lost < 0 ? FAILED : lost ? WRITTEN : write_keyword(draft, fields, key, value);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    return outcome;
}

/* The struct, and after it the texts that it points to. */
static PyObject *seal(struct draft *draft)
{
    Py_ssize_t size = sizeof draft->query;

    for (size_t i = 0; i < draft->text_count; i++)
        size += PyBytes_Size(draft->texts[i].bytes) + 1;
    PyObject *packed = PyBytes_FromStringAndSize(NULL, size);
    if (!packed)
        return NULL;
    char *start = PyBytes_AsString(packed), *text = start + sizeof draft->query;
    for (size_t i = 0; i < draft->text_count; i++) {
        memcpy((char *)&draft->query + draft->texts[i].offset, &text, sizeof text);
        text = mempcpy(text, PyBytes_AsString(draft->texts[i].bytes),
                       (size_t)PyBytes_Size(draft->texts[i].bytes) + 1);
    }
    memcpy(start, &draft->query, sizeof draft->query);
    return packed;
}

static PyObject *pack_draft(struct draft *draft, enum outcome outcome)
{
    PyObject *packed = outcome == WRITTEN  ? seal(draft)
                       : outcome == FAILED ? NULL
                                           : retain(Py_None);

    for (size_t i = 0; i < draft->text_count; i++)
        Py_DECREF(draft->texts[i].bytes);
    return packed;
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    struct draft draft = {.query = blank_query};

    if (!check_count(count, 2))
        return NULL;
    return pack_draft(&draft, write_keywords(&draft, arguments[0], arguments[1], NULL));
}

static PyObject *pack_candidate(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                Py_ssize_t count)
{
    struct draft draft = {.query = blank_query};

    if (!check_count(count, 3))
        return NULL;
    PyObject *fields = arguments[0], *candidate = arguments[1], *shared = arguments[2];
    enum outcome outcome = PyDict_CheckExact(candidate)
                               ? write_keywords(&draft, fields, shared, candidate)
                               : NOT_PLAIN;
    if (outcome == WRITTEN)
        outcome = write_keywords(&draft, fields, candidate, NULL);
    if (outcome == WRITTEN && draft.query.blocks == OCCD_UNSET &&
        draft.query.grid_per_sm == OCCD_UNSET)
        outcome = NOT_PLAIN;
    return pack_draft(&draft, outcome);
}

/* An older package's struct is shorter. */
static bool unpack(PyObject *packed, struct occd_query *query)
{
    Py_ssize_t length;
    char *bytes;

    if (!packed || PyBytes_AsStringAndSize(packed, &bytes, &length) < 0)
        return false;
    *query = blank_query;
    memcpy(query, bytes, (size_t)length < sizeof *query ? (size_t)length : sizeof *query);
    /* liboccd refuses a newer package's. */
    if (query->size < sizeof *query)
        query->size = sizeof *query;
    return true;
}

/* Answers */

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

static PyObject *keep_if(bool whole, PyObject *object)
{
    if (!whole)
        Py_CLEAR(object);
    return object;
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

static PyObject *read_answer(const struct state *state, const struct occd_answer *from,
                             const struct occd_query *query)
{
    if (from->error)
        return PyObject_CallFunction(state->refuse, "iyy", from->error, from->error_message,
                                     from->error_key);
    PyObject *answer = PyObject_CallObject(state->new_answer, NULL);

    return keep_if(answer && set_members(state, from, query, answer), answer);
}

/* Calls */

static PyObject *ask(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                     int (*question)(occd_client *, const struct occd_query *,
                                     struct occd_answer **))
{
    struct occd_query query;
    struct occd_answer *raw;

    if (!check_count(count, 2) || !unpack(arguments[1], &query))
        return NULL;
    occd_client *client = PyLong_AsVoidPtr(arguments[0]);
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int code = question(client, &query, &raw);
    PyEval_RestoreThread(thread);

    PyObject *result =
        code ? PyLong_FromLong(code) : read_answer(PyModule_GetState(module), raw, &query);
    occd_free(raw);
    return result;
}

static PyObject *fit(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    return ask(module, arguments, count, occd_fit);
}

static PyObject *occupancy(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    return ask(module, arguments, count, occd_occupancy);
}

static PyObject *limiter(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    return ask(module, arguments, count, occd_limiter);
}

static PyObject *run_batch(const struct state *state, occd_client *client,
                           const struct occd_query *queries, size_t count, struct occd_answer **raw)
{
    PyThreadState *thread = PyEval_SaveThread();
    int code = occd_batch(client, queries, count, raw);
    PyEval_RestoreThread(thread);

    if (code)
        return PyLong_FromLong(code);
    PyObject *answers = PyList_New(0);
    bool whole = answers;
    for (size_t i = 0; i < count; i++) {
        whole = whole && PyErr_CheckSignals() == 0 &&
                append(answers, read_answer(state, raw[i], &queries[i]));
        occd_free(raw[i]);
    }
    return keep_if(whole, answers);
}

static PyObject *batch(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    if (!check_count(count, 2))
        return NULL;
    occd_client *client = PyLong_AsVoidPtr(arguments[0]);
    Py_ssize_t length = PyErr_Occurred() ? -1 : PyList_Size(arguments[1]);
    if (length < 0)
        return NULL;
    struct occd_query *queries = PyMem_Malloc((size_t)length * sizeof *queries);
    struct occd_answer **raw = PyMem_Malloc((size_t)length * sizeof(struct occd_answer *));
    bool whole = (queries && raw) || PyErr_NoMemory();

    for (Py_ssize_t i = 0; whole && i < length; i++)
        whole = unpack(PyList_GetItem(arguments[1], i), &queries[i]);
    PyObject *result =
        whole ? run_batch(PyModule_GetState(module), client, queries, (size_t)length, raw) : NULL;
    PyMem_Free(queries);
    PyMem_Free(raw);
    return result;
}

static void free_environment(PyObject *capsule)
{
    char **entries = PyCapsule_GetPointer(capsule, NULL);

    for (char **entry = entries; *entry; entry++)
        free(*entry);
    free(entries);
}

/* Runs under the GIL, because getenv() can crash while another thread sets a variable. */
static PyObject *lend_environment(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                  Py_ssize_t count)
{
    if (!check_count(count, 2))
        return NULL;
    occd_client *client = PyLong_AsVoidPtr(arguments[0]);
    Py_ssize_t length = PyErr_Occurred() ? -1 : PyTuple_Size(arguments[1]);
    if (length < 0)
        return NULL;
    char **entries = calloc((size_t)length + 1, sizeof *entries), **entry = entries;
    PyObject *owner = entries ? PyCapsule_New(entries, NULL, free_environment) : PyErr_NoMemory();
    if (!owner) {
        free(entries);
        return NULL;
    }
    for (Py_ssize_t i = 0; i < length; i++) {
        const char *name = PyBytes_AsString(PyTuple_GetItem(arguments[1], i));
        const char *value = name ? getenv(name) : NULL;

        if (value && asprintf(entry++, "%s=%s", name, value) < 0) {
            *--entry = NULL;
            PyErr_NoMemory();
        }
        if (PyErr_Occurred())
            return keep_if(false, owner);
    }
    occd_set_environment(client, (const char *const *)entries);
    return owner;
}

/* The module */

#define STATE_OBJECTS (sizeof(struct state) / sizeof(PyObject *))

static int clear_state(PyObject *module)
{
    PyObject **objects = PyModule_GetState(module);

    for (size_t i = 0; i < STATE_OBJECTS; i++)
        Py_CLEAR(objects[i]);
    return 0;
}

static void free_state(void *module)
{
    clear_state(module);
}

static int visit_state(PyObject *module, visitproc visit, void *arg)
{
    PyObject **objects = PyModule_GetState(module);

    for (size_t i = 0; i < STATE_OBJECTS; i++)
        Py_VISIT(objects[i]);
    return 0;
}

static PyObject *configure(PyObject *module, PyObject *arguments)
{
    static const char *const names[] = {NAMES(AS_TEXT)};
    PyObject **objects = PyModule_GetState(module);
    struct state given = {0};

    if (!PyArg_ParseTuple(arguments, "OOO!O!O!O!", &given.new_answer, &given.refuse, &PyTuple_Type,
                          &given.origins, &PyTuple_Type, &given.bases, &PyTuple_Type,
                          &given.verdicts, &PyTuple_Type, &given.resources))
        return NULL;
    clear_state(module);
    memcpy(objects, &given, sizeof given);
    for (size_t i = 0; i < STATE_OBJECTS; i++)
        Py_XINCREF(objects[i]);
    for (size_t i = 0; i < COUNT(names); i++) {
        if (!(objects[i] = PyUnicode_InternFromString(names[i])))
            return NULL;
    }
    return retain(Py_None);
}

/* The limited API has it since 3.10, and every version since 3.7 takes it. */
#ifndef METH_FASTCALL
#define METH_FASTCALL 0x0080
#endif
#define FUNCTION(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef functions[] = {
    {"configure", configure, METH_VARARGS, NULL},
    FUNCTION(pack),
    FUNCTION(pack_candidate),
    FUNCTION(fit),
    FUNCTION(occupancy),
    FUNCTION(limiter),
    FUNCTION(batch),
    FUNCTION(lend_environment),
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,  .m_name = "occd_python",   .m_size = sizeof(struct state),
    .m_methods = functions, .m_traverse = visit_state, .m_clear = clear_state,
    .m_free = free_state,
};

PyMODINIT_FUNC PyInit_occd_python(void);

PyMODINIT_FUNC PyInit_occd_python(void)
{
    return PyModuleDef_Init(&definition);
}
