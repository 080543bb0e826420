/* The module's functions: the calls of both libraries, during which other threads run. */
#include "client/python/extension/extension.h"

#define BUILD "occd.build"
#define LISTING "occd.listing"
#define QUESTION "occd.question"

/* Runs a call of the libraries on `client`. It gives false if that fails, and has then raised. */
#define WITH_CLIENT(state, capsule, failure, call)                                                 \
    __extension__({                                                                                \
        struct connection *connection = connection_enter(state, capsule);                          \
        occd_client *client = connection ? connection_client(connection) : NULL;                   \
        int code = connection ? (call) : OCCD_OK;                                                  \
        connection &&connection_leave(state, connection, code, failure);                           \
    })

/* The same for a call that needs no client. */
#define WITHOUT_GIL(state, failure, call)                                                          \
    __extension__({                                                                                \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        int code = (call);                                                                         \
        PyEval_RestoreThread(thread);                                                              \
        check_failure(state, code, failure);                                                       \
    })

/* The capsule owns the pointer and `context`. A failure releases only `context`. */
static PyObject *wrap(void *pointer, const char *name, void (*release)(PyObject *),
                      PyObject *context)
{
    PyObject *capsule = pointer ? PyCapsule_New(pointer, name, release) : PyErr_NoMemory();

    if (capsule)
        PyCapsule_SetContext(capsule, context);
    else
        Py_XDECREF(context);
    return capsule;
}

/* Questions */

static PyObject *ask(PyObject *module, PyObject *arguments,
                     int (*call)(occd_client *, const struct occd_query *, struct occd_answer **))
{
    struct state *state = PyModule_GetState(module);
    PyObject *capsule, *given, *result = NULL;
    struct occd_answer *answer = NULL;
    struct draft draft;
    const struct occd_question plain = {&draft.query, NULL}, *question = NULL;

    if (!PyArg_UnpackTuple(arguments, "ask", 2, 2, &capsule, &given))
        return NULL;
    PyObject *kept = PyList_New(0);
    if (kept && PyCapsule_CheckExact(given))
        question = PyCapsule_GetPointer(given, QUESTION);
    else if (read_draft(state, given, false, kept, &draft) && draft.is_plain)
        question = &plain;
    if (!question)
        result = PyErr_Occurred() ? NULL : retain(Py_None);
    else if (WITH_CLIENT(state, capsule, NULL, call(client, question->query, &answer)))
        result = show_answer(state, answer, question->query, question->notes);
    occd_free(answer);
    Py_XDECREF(kept);
    return result;
}

static PyObject *fit(PyObject *module, PyObject *arguments)
{
    return ask(module, arguments, occd_fit);
}

static PyObject *occupancy(PyObject *module, PyObject *arguments)
{
    return ask(module, arguments, occd_occupancy);
}

static PyObject *limiter(PyObject *module, PyObject *arguments)
{
    return ask(module, arguments, occd_limiter);
}

static PyObject *sweep(PyObject *module, PyObject *arguments)
{
    struct state *state = PyModule_GetState(module);
    PyObject *capsule, *over, *given;
    struct occd_step **steps = NULL;

    if (!PyArg_ParseTuple(arguments, "OOO", &capsule, &given, &over))
        return NULL;
    const struct occd_question *question = PyCapsule_GetPointer(given, QUESTION);
    int axis = question ? read_choice(state, "over", over, proto_axis_names) : 0;
    if (!axis ||
        !WITH_CLIENT(state, capsule, NULL, occd_sweep(client, question->query, axis, &steps)))
        return NULL;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && steps[i]; i++)
        list = keep_if(append(list, show_step(state, steps[i])), list);
    occd_free((void *)steps);
    return list;
}

struct batch {
    struct state *state;
    PyObject *kept;    /* what the queries point into */
    PyObject *results; /* for each candidate: a Refusal, a question, or None for plain keywords */
    struct proto_buffer queries;
};

static PyObject *make_refusal(const struct state *state, int code, const char *message,
                              const char *key)
{
    return PyObject_CallFunction(state->package.refusal_class, "N",
                                 make_error(state, code, message, key, NULL));
}

static bool add_candidate(struct batch *batch, const struct draft *shared, PyObject *candidate,
                          PyObject *prepare)
{
    struct draft draft = *shared;
    const struct occd_query *query = &draft.query;
    bool is_plain = draft.is_plain &&
                    read_keywords(batch->state, candidate, false, batch->kept, &draft) &&
                    finish_draft(batch->state, &draft) && draft.is_plain;

    /* The package meets any fault of the keywords again, and knows what to do about it. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyErr_Clear();
    PyObject *result =
        is_plain ? retain(Py_None)
                 : PyObject_CallFunction(prepare, "nO", PyList_Size(batch->results), candidate);
    if (result && PyCapsule_IsValid(result, QUESTION))
        query = ((const struct occd_question *)PyCapsule_GetPointer(result, QUESTION))->query;
    else if (!is_plain)
        return append(batch->results, result);
    /* A batch would take a query without a grid for one about occupancy. */
    if (query->blocks == OCCD_UNSET && query->grid_per_sm == OCCD_UNSET) {
        Py_DECREF(result);
        return append(batch->results,
                      make_refusal(batch->state, OCCD_ERROR_INVALID,
                                   "blocks is missing: the size of the grid", "blocks"));
    }
    return append(batch->results, result) &&
           (array_add(&batch->queries, query, sizeof *query) || PyErr_NoMemory());
}

/* Puts the answers, or else only the refusals, in the places of their candidates. */
static bool put_answers(struct batch *batch, struct occd_answer *const *answers, bool refusals)
{
    const struct occd_query *query = ARRAY_ITEMS(struct occd_query, batch->queries);
    bool whole = true;

    for (Py_ssize_t i = 0; whole && i < PyList_Size(batch->results); i++) {
        PyObject *sent = PyList_GetItem(batch->results, i);

        /* This candidate was refused before the batch was sent. */
        if ((PyObject *)Py_TYPE(sent) == batch->state->package.refusal_class)
            continue;
        const struct occd_answer *answer = *answers++;
        const struct occd_query *own = query++;
        if (!answer->error == refusals)
            continue;
        const struct occd_question *question =
            sent == Py_None ? NULL : PyCapsule_GetPointer(sent, QUESTION);
        PyObject *result =
            refusals ? make_refusal(batch->state, answer->error, answer->error_message,
                                    answer->error_key)
                     : show_answer(batch->state, answer, own, question ? question->notes : NULL);
        whole = result && PyList_SetItem(batch->results, i, result) == 0;
    }
    return whole;
}

/* What one of gc's functions without arguments gives, as a truth, or -1. */
static int call_collector(const struct state *state, const char *name)
{
    PyObject *result = PyObject_CallMethod(state->package.collector, name, NULL);
    int truth = result ? result == Py_True : -1;

    Py_XDECREF(result);
    return truth;
}

/*
 * Before 3.12, the collector would walk the new answers again and again, and find no garbage. Later
 * versions make it wait for C code by themselves. No Python code runs while it is off, so no other
 * thread or fork finds it so. That is why the refusals come afterwards.
 */
static bool put_all(struct batch *batch, struct occd_answer *const *answers)
{
    int collecting = call_collector(batch->state, "isenabled");
    PyObject *type, *error, *traceback;

    if (collecting < 0 || call_collector(batch->state, "disable") < 0)
        return false;
    bool whole = put_answers(batch, answers, false);
    PyErr_Fetch(&type, &error, &traceback);
    if (collecting)
        call_collector(batch->state, "enable");
    PyErr_Restore(type, error, traceback);
    return whole && put_answers(batch, answers, true);
}

static bool send_batch(struct batch *batch, PyObject *capsule)
{
    size_t count = ARRAY_COUNT(struct occd_query, batch->queries);
    SCOPED_FREE struct occd_answer **answers =
        (struct occd_answer **)calloc(count + 1, sizeof(void *));

    if (!answers)
        return PyErr_NoMemory();
    bool whole = WITH_CLIENT(batch->state, capsule, NULL,
                             occd_batch(client, ARRAY_ITEMS(struct occd_query, batch->queries),
                                        count, answers)) &&
                 put_all(batch, answers);
    for (size_t i = 0; i < count; i++)
        occd_free(answers[i]);
    return whole;
}

static PyObject *fit_many(PyObject *module, PyObject *arguments)
{
    struct state *state = PyModule_GetState(module);
    PyObject *capsule, *candidates, *keywords, *prepare, *candidate;
    struct draft shared = blank_draft;

    if (!PyArg_ParseTuple(arguments, "OOOO", &capsule, &candidates, &keywords, &prepare))
        return NULL;
    struct batch batch = {state, PyList_New(0), PyList_New(0), {0}};
    bool whole = batch.kept && batch.results;

    /* A bad value among the shared ones is a fault only of the candidates that take it. */
    if (whole && !read_keywords(state, keywords, false, batch.kept, &shared))
        shared.is_plain = false;
    if (whole && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    while (whole && !PyErr_Occurred() && (candidate = PyIter_Next(candidates))) {
        whole = add_candidate(&batch, &shared, candidate, prepare);
        Py_DECREF(candidate);
    }
    whole = whole && !PyErr_Occurred() && send_batch(&batch, capsule);
    proto_buffer_free(&batch.queries);
    Py_XDECREF(batch.kept);
    return keep_if(whole, batch.results);
}

/* Devices */

static PyObject *list_devices(PyObject *module, PyObject *arguments)
{
    struct state *state = PyModule_GetState(module);
    struct occd_device **devices = NULL;
    PyObject *capsule;
    int catalog;

    if (!PyArg_ParseTuple(arguments, "Op", &capsule, &catalog) ||
        !WITH_CLIENT(state, capsule, NULL,
                     occd_devices(client, catalog ? OCCD_LIST_CATALOG : OCCD_LIST_LOCAL, &devices)))
        return NULL;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && devices[i]; i++)
        list = keep_if(append(list, show_device(state, devices[i])), list);
    occd_free((void *)devices);
    return list;
}

static PyObject *find_device(PyObject *module, PyObject *arguments)
{
    struct state *state = PyModule_GetState(module);
    PyObject *capsule, *keywords, *kept = PyList_New(0), *result = NULL;
    struct occd_device *device = NULL;
    struct draft draft;

    if (PyArg_ParseTuple(arguments, "OO", &capsule, &keywords) &&
        read_draft(state, keywords, false, kept, &draft) &&
        WITH_CLIENT(state, capsule, NULL, occd_find_device(client, draft.query.device, &device)))
        result = show_device(state, device);
    occd_free(device);
    Py_XDECREF(kept);
    return result;
}

/* Builds */

static void close_build(PyObject *capsule)
{
    occd_build_close(PyCapsule_GetPointer(capsule, BUILD));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *open_build(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *pattern;
    PyObject *excluded;
    int waits;

    if (!PyArg_ParseTuple(arguments, "zpO!", &pattern, &waits, &PyTuple_Type, &excluded))
        return NULL;
    PyObject *contents = PyList_New(0);
    occd_build *build = contents ? occd_build_open(pattern) : NULL;

    if (waits)
        occd_build_find_waits(build);
    PyObject *capsule = wrap(build, BUILD, close_build, contents);
    for (Py_ssize_t i = 0; capsule && i < PyTuple_Size(excluded); i++) {
        const char *glob = PyBytes_AsString(PyTuple_GetItem(excluded, i));

        capsule = keep_if(glob && (occd_build_exclude(build, glob) == OCCD_OK || PyErr_NoMemory()),
                          capsule);
    }
    return capsule;
}

static PyObject *add_to_build(PyObject *module, PyObject *arguments)
{
    PyObject *capsule, *contents = NULL;
    const char *name, *metadata = NULL;
    struct occd_failure *failure;

    if (!PyArg_ParseTuple(arguments, "Oy|Ss", &capsule, &name, &contents, &metadata))
        return NULL;
    occd_build *build = PyCapsule_GetPointer(capsule, BUILD);
    if (!build || (contents && PyList_Append(PyCapsule_GetContext(capsule), contents) < 0))
        return NULL;
    const char *bytes = contents ? PyBytes_AsString(contents) : NULL;
    size_t size = contents ? (size_t)PyBytes_Size(contents) : 0;

    return WITHOUT_GIL(PyModule_GetState(module), failure,
                       metadata
                           ? occd_build_add_triton(build, name, bytes, size, metadata, &failure)
                       : bytes ? occd_build_add_memory(build, name, bytes, size, &failure)
                               : occd_build_add_path(build, name, &failure))
               ? retain(Py_None)
               : NULL;
}

struct rated_listing {
    struct occd_listing *listing;
    struct occd_rating **ratings;
};

static void free_listing(PyObject *capsule)
{
    struct rated_listing *rated = PyCapsule_GetPointer(capsule, LISTING);

    occd_free((void *)rated->ratings);
    occd_free(rated->listing);
    free(rated);
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

/* The build is read without the connection, which other threads can use meanwhile. */
static bool list_and_rate(const struct state *state, PyObject *capsule, occd_build *build,
                          struct occd_search *search, const struct occd_query *launch,
                          struct rated_listing *rated)
{
    struct occd_device *device = NULL;
    struct occd_failure *failure;

    if (launch->device &&
        !WITH_CLIENT(state, capsule, NULL, occd_find_device(client, launch->device, &device)))
        return false;
    search->device_target = device ? device->target : NULL;
    bool whole =
        WITHOUT_GIL(state, failure, occd_list_kernels(build, search, &rated->listing, &failure));
    occd_free(device);
    return whole && (rated->listing->count == 0 ||
                     WITH_CLIENT(state, capsule, failure,
                                 occd_rate(client, rated->listing->kernels, rated->listing->count,
                                           launch, 0, &rated->ratings, &failure)));
}

static PyObject *list_kernels(PyObject *module, PyObject *arguments)
{
    static const char *const row_names[] = {"", "launches", "kernels", NULL};
    struct state *state = PyModule_GetState(module);
    struct occd_search search = OCCD_SEARCH_INIT;
    PyObject *capsule, *owner, *keywords, *rows;
    struct draft launch;
    occd_build *build;

    if (!PyArg_ParseTuple(arguments, "OOOpO", &capsule, &owner, &keywords, &search.variants,
                          &rows) ||
        !(build = PyCapsule_GetPointer(owner, BUILD)) ||
        (rows != Py_None && !(search.rows = read_choice(state, "rows", rows, row_names))))
        return NULL;
    struct rated_listing *rated = calloc(1, sizeof *rated);
    PyObject *listing = wrap(rated, LISTING, free_listing, retain(owner)), *kept = PyList_New(0),
             *result = NULL;

    if (listing && read_draft(state, keywords, false, kept, &launch) &&
        list_and_rate(state, capsule, build, &search, &launch.query, rated))
        result = Py_BuildValue(
            "OnNNs", listing, (Py_ssize_t)rated->listing->count, show_texts(rated->listing->notes),
            show_texts(rated->listing->failures), rated->listing->absence_message);
    Py_XDECREF(listing);
    Py_XDECREF(kept);
    return result;
}

static PyObject *copy_kernels(PyObject *module, PyObject *arguments)
{
    PyObject *capsule, *kernel_class, *keep;
    const struct rated_listing *rated;

    if (!PyArg_ParseTuple(arguments, "OO!O", &capsule, &PyType_Type, &kernel_class, &keep) ||
        !(rated = PyCapsule_GetPointer(capsule, LISTING)))
        return NULL;
    return show_kernels(PyModule_GetState(module), kernel_class, rated->listing, rated->ratings,
                        keep);
}

static PyObject *save_kernel(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const struct rated_listing *rated;
    PyObject *capsule;
    Py_ssize_t place;
    char *text;

    if (!PyArg_ParseTuple(arguments, "On", &capsule, &place) ||
        !(rated = PyCapsule_GetPointer(capsule, LISTING)))
        return NULL;
    if ((size_t)place >= rated->listing->count)
        return PyErr_Format(PyExc_IndexError, "the listing has no kernel %zd", place);
    if (occd_kernel_save(rated->listing->kernels[place], &text) != OCCD_OK)
        return PyErr_NoMemory();
    PyObject *saved = PyBytes_FromString(text);
    occd_free(text);
    return saved;
}

/* The kernel of a question, and then those of its `with`. */
struct kernels {
    struct draft own;
    struct occd_query with[PROTO_MAX_WITH];
    struct occd_source sources[1 + PROTO_MAX_WITH];
    const struct occd_source *given[1 + PROTO_MAX_WITH];
    PyObject *kept;
};

/* An entry is a dict of keywords, and a build, a saved kernel or None. */
static bool read_kernel(const struct state *state, PyObject *entry, size_t place,
                        struct kernels *kernels)
{
    struct occd_source *source = &kernels->sources[place];
    struct draft other, *draft = place ? &other : &kernels->own;
    struct occd_kernel *loaded;
    struct occd_failure *failure;
    PyObject *keywords, *from;

    if (!PyArg_ParseTuple(entry, "OO", &keywords, &from) ||
        !read_draft(state, keywords, place > 0, kernels->kept, draft))
        return false;
    if (place)
        kernels->with[place - 1] = other.query;
    if (from == Py_None)
        return true;
    *source = (struct occd_source)OCCD_SOURCE_INIT;
    source->flags = draft->as_shown ? OCCD_AS_SHOWN : 0;
    kernels->given[place] = source;
    if (!PyBytes_Check(from))
        return (source->build = PyCapsule_GetPointer(from, BUILD));
    int code = occd_kernel_load(PyBytes_AsString(from), &loaded, &failure);
    source->kernel = loaded;
    return check_failure(state, code, failure);
}

/* A fault in the keywords of another kernel is one of `with`, as the libraries name theirs. */
static void blame_with(const struct state *state)
{
    PyObject *type, *error, *traceback;

    if (!PyErr_ExceptionMatches(PyExc_ValueError))
        return;
    PyErr_Fetch(&type, &error, &traceback);
    raise_error(PyObject_CallFunction(state->package.make_error, "sNs[]", "InvalidQuery",
                                      PyUnicode_FromFormat("with: %S", error), "with"));
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

static void free_question(PyObject *capsule)
{
    occd_free(PyCapsule_GetPointer(capsule, QUESTION));
}

/* The caller releases them in any case. */
static bool read_kernels(const struct state *state, PyObject *entries, struct kernels *kernels)
{
    size_t count = (size_t)PyTuple_Size(entries);
    bool whole = (kernels->kept = PyList_New(0));

    /* The library refuses a longer `with` by its count alone. */
    for (size_t i = 0; whole && i < Py_MIN(count, COUNT_OF(kernels->sources)); i++) {
        whole = read_kernel(state, PyTuple_GetItem(entries, (Py_ssize_t)i), i, kernels);
        if (!whole && i > 0)
            blame_with(state);
    }
    kernels->own.query.with = kernels->with;
    kernels->own.query.with_count = count - 1;
    return whole;
}

static void release_kernels(struct kernels *kernels)
{
    for (size_t i = 0; i < COUNT_OF(kernels->sources); i++)
        occd_free((void *)kernels->sources[i].kernel);
    Py_XDECREF(kernels->kept);
}

static PyObject *make_question(PyObject *module, PyObject *arguments)
{
    struct state *state = PyModule_GetState(module);
    struct occd_question_parts parts = OCCD_QUESTION_PARTS_INIT;
    struct occd_question *question = NULL;
    struct occd_failure *failure = NULL;
    struct kernels kernels = {0};
    PyObject *capsule, *entries;
    bool whole = PyArg_ParseTuple(arguments, "OO!", &capsule, &PyTuple_Type, &entries) &&
                 read_kernels(state, entries, &kernels);

    parts.query = &kernels.own.query;
    parts.source = kernels.given[0];
    parts.with_sources = &kernels.given[1];
    parts.programs = kernels.own.programs;
    parts.keeps_launch = kernels.own.keeps_launch;
    whole = whole && WITH_CLIENT(state, capsule, failure,
                                 occd_make_question(client, &parts, &question, &failure));
    release_kernels(&kernels);
    return whole ? wrap(question, QUESTION, free_question, NULL) : NULL;
}

/* For PyArg_ParseTuple(), this turns a tuple of bytes into an array of texts and a NULL. */
static int read_texts(PyObject *tuple, void *array)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(tuple); i <= count && !PyErr_Occurred(); i++) {
        const char *text = i < count ? PyBytes_AsString(PyTuple_GetItem(tuple, i)) : NULL;

        if (count > 0 && !array_add(array, (const void *)&text, sizeof text))
            PyErr_NoMemory();
    }
    return !PyErr_Occurred();
}

static PyObject *audit(PyObject *module, PyObject *arguments)
{
    struct state *state = PyModule_GetState(module);
    PyObject *capsule, *entries, *catalog, *vendor, *audit_class, *finding_class, *result = NULL;
    SCOPED_BUFFER devices = {0}, persistent = {0}, independent = {0};
    struct occd_audit_options options = OCCD_AUDIT_OPTIONS_INIT;
    struct occd_failure *failure = NULL;
    struct occd_audit *found = NULL;
    struct kernels kernels = {0};
    bool whole = PyArg_ParseTuple(arguments, "OO!zO&O&O&OOO!O!", &capsule, &PyTuple_Type, &entries,
                                  &options.kernel, read_texts, &devices, read_texts, &persistent,
                                  read_texts, &independent, &catalog, &vendor, &PyType_Type,
                                  &audit_class, &PyType_Type, &finding_class) &&
                 (catalog == Py_None || read_flag("catalog", catalog, &options.catalog)) &&
                 (vendor == Py_None ||
                  (options.vendor = read_choice(state, "vendor", vendor, proto_vendor_names))) &&
                 read_kernels(state, entries, &kernels);

    options.query = &kernels.own.query;
    options.with_sources = &kernels.given[1];
    options.programs = kernels.own.programs;
    options.devices = ARRAY_ITEMS(const char *const, devices);
    options.persistent = ARRAY_ITEMS(const char *const, persistent);
    options.independent = ARRAY_ITEMS(const char *const, independent);
    options.flags = kernels.sources[0].flags;
    if (whole &&
        WITH_CLIENT(state, capsule, failure,
                    occd_audit(client, kernels.sources[0].build, &options, &found, &failure)))
        result = show_audit(state, audit_class, finding_class, found);
    occd_audit_free(found);
    release_kernels(&kernels);
    return result;
}

static PyObject *compare(PyObject *module, PyObject *arguments)
{
    struct state *state = PyModule_GetState(module);
    PyObject *capsule, *owner, *keywords, *comparison_class, *finding_class, *result = NULL;
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_comparison *comparison = NULL;
    struct occd_failure *failure = NULL;
    const char *baseline;
    struct draft launch;
    occd_build *build;

    if (!PyArg_ParseTuple(arguments, "OOyzOO!O!", &capsule, &owner, &baseline, &search.arch,
                          &keywords, &PyType_Type, &comparison_class, &PyType_Type,
                          &finding_class) ||
        !(build = PyCapsule_GetPointer(owner, BUILD)))
        return NULL;
    PyObject *kept = PyList_New(0);
    if (read_draft(state, keywords, false, kept, &launch) &&
        WITH_CLIENT(state, capsule, failure,
                    occd_compare(client, build, baseline, &search, &launch.query,
                                 launch.as_shown ? OCCD_AS_SHOWN : 0, &comparison, &failure)))
        result = show_comparison(state, comparison_class, finding_class, comparison);
    occd_free(comparison);
    Py_XDECREF(kept);
    return result;
}

/* The module */

#define STATE_OBJECTS (sizeof(struct state) / sizeof(PyObject *))
#define PACKAGE_OBJECTS (sizeof(struct package) / sizeof(PyObject *))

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
    struct state *state = PyModule_GetState(module);
    PyObject **objects = (PyObject **)&state->package;

    if (PyTuple_Size(arguments) != PACKAGE_OBJECTS)
        return PyErr_Format(PyExc_ImportError, "the package is not that of occd %s",
                            occd_version());
    clear_state(module);
    for (size_t i = 0; i < PACKAGE_OBJECTS; i++)
        objects[i] = retain(PyTuple_GetItem(arguments, (Py_ssize_t)i));
    if (!(state->no_arguments = PyTuple_New(0)) || !(state->keywords = list_keywords()))
        return NULL;
    return PyUnicode_FromString(occd_version());
}

#define FUNCTION(name, description) {#name, name, METH_VARARGS, description}

static PyMethodDef functions[] = {
    FUNCTION(configure, "(*struct package) -> the libraries' version"),
    FUNCTION(open_connection,
             "(socket or b'', timeout in ms) -> a connection, made when first used"),
    {"close_connection", close_connection, METH_O, "(connection); a later call connects again"},
    FUNCTION(fit, "(connection, keywords or question) -> Answer, or None if it needs a question"),
    FUNCTION(occupancy, "as fit"),
    FUNCTION(limiter, "as fit"),
    FUNCTION(sweep, "(connection, question, over) -> Steps"),
    FUNCTION(fit_many, "(connection, iterator, shared, prepare) -> Answers and Refusals; "
                       "prepare(place, candidate) gives a question or a Refusal"),
    FUNCTION(list_devices, "(connection, catalog) -> Devices"),
    FUNCTION(find_device, "(connection, keywords) -> Device"),
    FUNCTION(open_build, "(pattern, waits, globs to exclude) -> build"),
    FUNCTION(add_to_build, "(build, path), or (build, name, contents[, Triton's metadata])"),
    FUNCTION(list_kernels, "(connection, build, keywords, variants, rows) -> "
                           "(listing, count, notes, failures, why it is empty)"),
    FUNCTION(copy_kernels, "(listing, class, keep) -> kernels, each with keep(place) as _saved"),
    FUNCTION(save_kernel, "(listing, place) -> bytes"),
    FUNCTION(make_question, "(connection, ((keywords, source), ...)) -> question"),
    FUNCTION(audit, "(connection, entries as above, kernel, devices, persistent, independent, "
                    "catalog, vendor, *classes)"),
    FUNCTION(compare, "(connection, build, baseline, arch, keywords, *classes)"),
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
