/* From keywords to a struct occd_query. The keys are those of proto/query_keys.h. */
#include "client/python/extension/extension.h"

enum kind {
    COUNT,
    BYTES = COUNT,
    DIMENSIONS,
    FLAG,
    TEXT,
    DEVICE,
    LAUNCH,
    PROGRAMS,
    AS_SHOWN,
    SOURCE, /* the package turns it into an occd_source, or into other kernels */
};

struct keyword {
    const char *name;
    enum kind kind;
    size_t offset;
    bool is_for_others; /* a kernel in `with` may have it too */
};

#define KERNEL_KEY(name, type, ...) {#name, type, offsetof(struct occd_query, name), true},
#define LAUNCH_KEY(name, type, ...)                                                                \
    {#name, type, offsetof(struct occd_query, name),                                               \
     offsetof(struct occd_query, name) == offsetof(struct occd_query, blocks)},

static const struct keyword keywords[] = {
    {"device", DEVICE, offsetof(struct occd_query, device), false},
    {"launch", LAUNCH, offsetof(struct occd_query, launch), false},
    {"programs", PROGRAMS, 0, false},
    {"file", SOURCE, 0, true},
    {"kernel", SOURCE, 0, true},
    {"exclude", SOURCE, 0, true},
    {"as_shown", AS_SHOWN, 0, true},
    {"with", SOURCE, 0, false},
    {"with_", SOURCE, 0, false},
    PROTO_KERNEL_KEYS(KERNEL_KEY) PROTO_BUILD_KEYS(KERNEL_KEY) PROTO_LAUNCH_KEYS(LAUNCH_KEY)};

const struct draft blank_draft = {
    .query = OCCD_QUERY_INIT, .programs = OCCD_UNSET, .third = OCCD_UNSET, .is_plain = true};

PyObject *list_keywords(void)
{
    PyObject *rows = PyDict_New();

    for (size_t i = 0; rows && i < COUNT_OF(keywords); i++) {
        PyObject *row = PyLong_FromSize_t(i);

        rows = keep_if(row && PyDict_SetItemString(rows, keywords[i].name, row) == 0, rows);
        Py_XDECREF(row);
    }
    return rows;
}

static bool refuse(const struct state *state, const char *key, const char *fault)
{
    char message[256];

    snprintf(message, sizeof message, "%s %s", key, fault);
    return raise_error(make_error(state, OCCD_ERROR_INVALID, message, key, NULL));
}

static bool refuse_type(const char *key, const char *expected, PyObject *value)
{
    PyObject *type = PyObject_GetAttrString((PyObject *)Py_TYPE(value), "__name__");

    if (type)
        PyErr_Format(PyExc_TypeError, "%s must be %s, not %U", key, expected, type);
    Py_XDECREF(type);
    return false;
}

/* A float is never rounded, and a bool is no number. */
static bool read_count(const struct state *state, const char *key, PyObject *value, int64_t *count)
{
    int overflow;

    if (!PyLong_CheckExact(value) && (PyBool_Check(value) || !PyIndex_Check(value)))
        return refuse_type(key, "an integer", value);
    *count = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (*count >= 0)
        return true;
    return !PyErr_Occurred() &&
           refuse(state, key, overflow > 0 ? "is too large" : "must not be negative");
}

static bool read_dimensions(const struct state *state, const char *key, PyObject *value,
                            int64_t *product, int64_t *third)
{
    int64_t side = 1;

    if (!PyTuple_Check(value))
        return read_count(state, key, value, product);
    Py_ssize_t count = PyTuple_Size(value);
    if (count < 1 || count > 3)
        return refuse(state, key, "must have 1 to 3 dimensions");
    *product = 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!read_count(state, key, PyTuple_GetItem(value, i), &side))
            return false;
        if (__builtin_mul_overflow(*product, side, product))
            return refuse(state, key, "is too large");
    }
    if (third && count == 3)
        *third = side;
    return true;
}

/* NumPy's booleans, 0 and 1 are taken too. */
bool read_flag(const char *key, PyObject *value, int64_t *flag)
{
    int is_true = PyObject_RichCompareBool(value, Py_True, Py_EQ);
    int is_false = is_true ? 0 : PyObject_RichCompareBool(value, Py_False, Py_EQ);

    *flag = is_true;
    if (is_true == 0 && is_false == 0)
        PyErr_Format(PyExc_TypeError, "%s must be True or False, not %R", key, value);
    return is_true > 0 || is_false > 0;
}

static bool read_text(const struct state *state, const char *key, PyObject *value, PyObject *kept,
                      const char **text)
{
    if (!PyUnicode_Check(value))
        return refuse_type(key, "a string", value);
    PyObject *bytes = PyUnicode_AsUTF8String(value);
    bool is_printable = bytes;

    PyErr_Clear(); /* a lone surrogate */
    if (bytes && !append(kept, bytes))
        return false;
    *text = bytes ? PyBytes_AsString(bytes) : NULL;
    for (Py_ssize_t i = bytes ? PyBytes_Size(bytes) : 0; i-- > 0;)
        is_printable &= (unsigned char)(*text)[i] >= ' ';
    return is_printable || refuse(state, key, "must be printable text");
}

static bool read_device(const struct state *state, PyObject *value, PyObject *kept,
                        const char **text)
{
    if (PyUnicode_Check(value))
        return read_text(state, "device", value, kept, text);
    PyObject *name = PyObject_CallFunctionObjArgs(state->package.name_device, value, NULL);
    bool whole = name && read_text(state, "device", name, kept, text);

    Py_XDECREF(name);
    return whole;
}

int read_choice(const struct state *state, const char *key, PyObject *value,
                const char *const *names)
{
    char fault[128] = "";

    for (int i = 1; names[i]; i++) {
        if (PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, names[i]) == 0)
            return i;
        TEXT_ADD(fault, ", ", i == 1 ? "must be one of %s" : "%s", names[i]);
    }
    return refuse(state, key, fault);
}

static bool read_value(const struct state *state, const struct keyword *keyword, PyObject *value,
                       PyObject *kept, struct draft *draft)
{
    void *member = (char *)&draft->query + keyword->offset;
    bool is_threads = member == &draft->query.threads;

    if (is_threads)
        draft->third = OCCD_UNSET;
    /* In a candidate, None takes back a shared value. */
    if (value == Py_None) {
        if (keyword->kind < PROGRAMS)
            memcpy(member, (const char *)&blank_draft.query + keyword->offset, sizeof(int64_t));
        return true;
    }
    draft->is_plain &= keyword->kind < PROGRAMS;
    switch (keyword->kind) {
    case COUNT:
        return read_count(state, keyword->name, value, member);
    case DIMENSIONS:
        return read_dimensions(state, keyword->name, value, member,
                               is_threads ? &draft->third : NULL);
    case FLAG:
        return read_flag(keyword->name, value, member);
    case TEXT:
        return read_text(state, keyword->name, value, kept, member);
    case DEVICE:
        return read_device(state, value, kept, member);
    case LAUNCH:
        /* The wire counts the same kinds from 1. */
        draft->query.launch = read_choice(state, keyword->name, value, proto_launch_names) - 1;
        draft->keeps_launch = true;
        return draft->query.launch >= 0;
    case PROGRAMS:
        return read_dimensions(state, keyword->name, value, &draft->programs, NULL);
    case AS_SHOWN:
        return read_flag(keyword->name, value, &draft->as_shown);
    default:
        return true;
    }
}

static bool read_keyword(const struct state *state, PyObject *key, PyObject *value, bool is_other,
                         PyObject *kept, struct draft *draft)
{
    PyObject *row = PyDict_GetItemWithError(state->keywords, key);
    const struct keyword *keyword = row ? &keywords[PyLong_AsLong(row)] : NULL;

    if (keyword && is_other && !keyword->is_for_others)
        PyErr_Format(PyExc_TypeError, "%s is not for a kernel in with", keyword->name);
    else if (keyword)
        return read_value(state, keyword, value, kept, draft);
    else if (!PyErr_Occurred())
        raise_error(PyObject_CallFunctionObjArgs(state->package.refuse_keyword, key,
                                                 state->keywords, NULL));
    return false;
}

bool read_keywords(const struct state *state, PyObject *given, bool is_other, PyObject *kept,
                   struct draft *draft)
{
    bool whole = PyDict_CheckExact(given) || refuse_type("a query", "a dict", given);
    PyObject *key, *value;

    for (Py_ssize_t at = 0; whole && PyDict_Next(given, &at, &key, &value);) {
        /* A value's __index__ may change the dict. */
        Py_INCREF(key);
        Py_INCREF(value);
        whole = read_keyword(state, key, value, is_other, kept, draft);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    return whole;
}

bool finish_draft(const struct state *state, struct draft *draft)
{
    if (draft->third == OCCD_UNSET)
        return true;
    if (proto_or(draft->query.threads_z, draft->third) != draft->third)
        return refuse(state, "threads_z", "is not the third of threads");
    draft->query.threads_z = draft->third;
    return true;
}

bool read_draft(const struct state *state, PyObject *given, bool is_other, PyObject *kept,
                struct draft *draft)
{
    *draft = blank_draft;
    return kept && read_keywords(state, given, is_other, kept, draft) && finish_draft(state, draft);
}
