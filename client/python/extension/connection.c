/* A client of liboccd that threads and forked children may share, and that Ctrl-C interrupts. */
#include "client/python/extension/extension.h"

#include <pthread.h>

#define CAPSULE "occd.connection"
#define SIGNALS_EVERY_MS 50
/* A private daemon gives a driver nearly the client's whole timeout, within these seconds. */
#define SHORTEST_DRIVER_SECONDS 20
#define LONGEST_DRIVER_SECONDS 3600
#define DRIVER_MARGIN_SECONDS 2

struct connection {
    char *socket;   /* as the Client names it, or NULL */
    int timeout_ms; /* negative for none */

    pid_t process; /* that the lock belongs to */
    PyThread_type_lock lock;
    bool is_busy;
    pthread_t caller;      /* while it is busy */
    PyThreadState *thread; /* the caller's, which has given up the GIL */

    occd_client *client; /* NULL until it is first used */
    char *opened_for;    /* the socket that was named then, or NULL */
    char **daemon_environment, **variables;
};

/* The variables that liboccd reads all start with one of these. */
static bool is_about_gpus(const char *entry)
{
    static const char *const prefixes[] = {"CUDA_", "GPU_", "HIP_", "HSA_", "NVIDIA_", "ROC"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (*entry == *prefixes[i] && strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

/*
 * A copy in one allocation, after `first` unless that is NULL. The libraries run without the GIL,
 * and to read the process's own environment then can crash while another thread sets a variable.
 * It is the C environment that CUDA sees, and os.environ may lag behind it.
 */
static char **copy_environment(const char *first, bool only_gpus)
{
    SCOPED_BUFFER texts = {0};
    size_t count = first != NULL;

    if (first)
        proto_buffer_append(&texts, first, strlen(first) + 1);
    for (char **entry = environ; entry && *entry; entry++) {
        if (!only_gpus || is_about_gpus(*entry))
            count += proto_buffer_append(&texts, *entry, strlen(*entry) + 1) == 0;
    }
    char **copy = texts.state == PROTO_BUFFER_OK
                      ? (char **)malloc((count + 1) * sizeof *copy + texts.length)
                      : NULL;
    if (copy) {
        char *text = (char *)(copy + count + 1);

        if (texts.data)
            memcpy(text, texts.data, texts.length);
        for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
            copy[i] = text;
        copy[count] = NULL;
    }
    return copy;
}

/* Python runs its signal handlers only when asked. One that raises ends the call. */
static int check_signals(void *context, int64_t milliseconds)
{
    struct connection *connection = context;

    /* liboccd-inspect may use the client on a thread of its own, which Python does not know. */
    if (milliseconds < 0 || !pthread_equal(pthread_self(), connection->caller))
        return 0;
    PyEval_RestoreThread(connection->thread);
    int raised = PyErr_CheckSignals();
    connection->thread = PyEval_SaveThread();
    return raised;
}

static void close_client(struct connection *connection)
{
    occd_close(connection->client);
    free(connection->opened_for);
    free((void *)connection->daemon_environment);
    connection->client = NULL;
    connection->opened_for = NULL;
    connection->daemon_environment = NULL;
}

static occd_client *open_or_start(const struct state *state, struct connection *connection)
{
    struct occd_daemon_options options = OCCD_DAEMON_OPTIONS_INIT;
    int seconds = connection->timeout_ms < 0
                      ? LONGEST_DRIVER_SECONDS
                      : connection->timeout_ms / 1000 - DRIVER_MARGIN_SECONDS;
    PyObject *rocm =
        getenv("ROCM_PATH") ? retain(Py_None) : PyObject_CallObject(state->package.find_rocm, NULL);

    if (!rocm)
        return NULL;
    connection->daemon_environment =
        copy_environment(PyBytes_Check(rocm) ? PyBytes_AsString(rocm) : NULL, false);
    Py_DECREF(rocm);
    options.environment = (const char *const *)connection->daemon_environment;
    options.driver_seconds =
        Py_MIN(Py_MAX(seconds, SHORTEST_DRIVER_SECONDS), LONGEST_DRIVER_SECONDS);
    return options.environment ? occd_open_or_start(&options) : NULL;
}

/* Opens a client for the socket that is named now, if need be, and lends it the variables. */
static bool prepare_client(const struct state *state, struct connection *connection)
{
    const char *named = connection->socket ? connection->socket : getenv("OCCD_SOCKET");

    named = named ? named : "";
    if (!connection->client || strcmp(named, connection->opened_for) != 0) {
        close_client(connection);
        if ((connection->opened_for = strdup(named)))
            connection->client = *named ? occd_open(named) : open_or_start(state, connection);
        occd_set_timeout(connection->client, connection->timeout_ms);
        occd_set_wait_callback(connection->client, check_signals, connection);
    }
    free((void *)connection->variables);
    connection->variables = connection->client ? copy_environment(NULL, true) : NULL;
    occd_set_environment(connection->client, (const char *const *)connection->variables);
    if (!connection->variables && !PyErr_Occurred())
        PyErr_NoMemory();
    return connection->variables;
}

/* A thread that a forked child lacks may have held the lock, and left the client half changed. */
static bool follow_fork(struct connection *connection)
{
    if (connection->process == getpid())
        return true;
    if (connection->is_busy)
        connection->client = NULL;
    connection->is_busy = false;
    connection->lock = PyThread_allocate_lock();
    connection->process = connection->lock ? getpid() : 0;
    return connection->lock || PyErr_NoMemory();
}

static bool take_turn(const struct state *state, struct connection *connection)
{
    if (!follow_fork(connection))
        return false;
    if (connection->is_busy && pthread_equal(pthread_self(), connection->caller))
        return raise_error(
            make_error(state, OCCD_ERROR_CONNECTION,
                       "a signal's handler used the client whose call it interrupted", "", NULL));
    bool has_lock = PyThread_acquire_lock(connection->lock, NOWAIT_LOCK);
    for (int waited = 0; !has_lock; waited += connection->timeout_ms < 0 ? 0 : SIGNALS_EVERY_MS) {
        if (PyErr_CheckSignals() < 0)
            return false;
        if (connection->timeout_ms >= 0 && waited >= connection->timeout_ms)
            return raise_error(make_error(state, OCCD_ERROR_TIMEOUT,
                                          "other calls kept this client busy for its whole timeout",
                                          "", NULL));
        PyThreadState *thread = PyEval_SaveThread();
        has_lock = PyThread_acquire_lock_timed(connection->lock, SIGNALS_EVERY_MS * 1000L, 0) ==
                   PY_LOCK_ACQUIRED;
        PyEval_RestoreThread(thread);
    }
    connection->is_busy = true;
    connection->caller = pthread_self();
    return true;
}

static void end_turn(struct connection *connection)
{
    connection->is_busy = false;
    PyThread_release_lock(connection->lock);
}

struct connection *connection_enter(const struct state *state, PyObject *capsule)
{
    struct connection *connection = PyCapsule_GetPointer(capsule, CAPSULE);

    if (!connection || !take_turn(state, connection))
        return NULL;
    if (!prepare_client(state, connection)) {
        end_turn(connection);
        return NULL;
    }
    connection->thread = PyEval_SaveThread();
    return connection;
}

occd_client *connection_client(const struct connection *connection)
{
    return connection->client;
}

bool check_failure(const struct state *state, int code, struct occd_failure *failure)
{
    if (code != OCCD_OK && !PyErr_Occurred())
        raise_error(
            failure ? make_error(state, code, failure->message, failure->key, failure->candidates)
                    : PyErr_NoMemory());
    occd_free(failure);
    return code == OCCD_OK;
}

bool connection_leave(const struct state *state, struct connection *connection, int code,
                      struct occd_failure *failure)
{
    PyEval_RestoreThread(connection->thread);
    if (code == OCCD_OK || code == OCCD_ERROR_NO_MEMORY || failure || PyErr_Occurred()) {
        end_turn(connection);
        return check_failure(state, code, failure);
    }
    /* The next turn overwrites the client's error, and making the exception may start one. */
    struct proto_error error;
    PROTO_SET_TEXT(error.message, occd_error_message(connection->client));
    PROTO_SET_TEXT(error.key, occd_error_key(connection->client));
    end_turn(connection);
    return raise_error(make_error(state, code, error.message, error.key, NULL));
}

static void free_connection(PyObject *capsule)
{
    struct connection *connection = PyCapsule_GetPointer(capsule, CAPSULE);

    /* Only in a forked child can it be busy now. */
    if (!connection->is_busy)
        close_client(connection);
    if (connection->process == getpid())
        PyThread_free_lock(connection->lock);
    free((void *)connection->variables);
    free(connection->socket);
    free(connection);
}

PyObject *open_connection(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *socket;
    int timeout_ms;

    if (!PyArg_ParseTuple(arguments, "yi", &socket, &timeout_ms))
        return NULL;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(connection, CAPSULE, free_connection);
    if (!capsule) {
        free(connection);
        return NULL;
    }
    connection->timeout_ms = timeout_ms;
    return keep_if(!*socket || (connection->socket = strdup(socket)) || PyErr_NoMemory(), capsule);
}

PyObject *close_connection(PyObject *module, PyObject *capsule)
{
    struct connection *connection = PyCapsule_GetPointer(capsule, CAPSULE);

    if (!connection || !take_turn(PyModule_GetState(module), connection))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    close_client(connection);
    PyEval_RestoreThread(thread);
    end_turn(connection);
    return retain(Py_None);
}
