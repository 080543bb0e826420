/* The module, and its calls of liboccd, which let other threads run. */
#include "client/python/extension/extension.h"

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

    PyObject *result = code ? PyLong_FromLong(code) : read_answers(state, raw, queries, count);
    for (size_t i = 0; i < count; i++)
        occd_free(raw[i]);
    return result;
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
    if (!entries)
        return PyErr_NoMemory();
    PyObject *owner = PyCapsule_New(entries, NULL, free_environment);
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

#define AS_TEXT(name) #name,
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

    if (!PyArg_ParseTuple(arguments, "OOOO!O!O!O!", &given.collector, &given.new_answer,
                          &given.refuse, &PyTuple_Type, &given.origins, &PyTuple_Type, &given.bases,
                          &PyTuple_Type, &given.verdicts, &PyTuple_Type, &given.resources))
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
