/* From keywords to a packed query. */
#include "client/python/extension/extension.h"

static const struct occd_query blank_query = OCCD_QUERY_INIT;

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

PyObject *pack(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    struct draft draft = {.query = blank_query};

    if (!check_count(count, 2))
        return NULL;
    return pack_draft(&draft, write_keywords(&draft, arguments[0], arguments[1], NULL));
}

PyObject *pack_candidate(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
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
bool unpack(PyObject *packed, struct occd_query *query)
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
