#include "tests/faults/rig.h"

#include <assert.h>
#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "daemon/model/verdict.h"
#include "daemon/server/connection.h"

struct worker_process {
    bool running, cancelled;
    struct proto_job job;
    const struct worker_process_callbacks *callbacks;
    void *owner;
};

/* A worker for each vendor, and one for each GPU that is probed. */
static struct worker_process children[64];
#define CHILDREN_END (children + sizeof children / sizeof children[0])

struct worker_process *worker_process_start(uv_loop_t *loop, const char *sysroot,
                                            struct proto_job *job, uint64_t deadline_ms,
                                            const struct worker_process_callbacks *callbacks,
                                            void *owner, struct proto_error *error)
{
    (void)loop, (void)sysroot, (void)deadline_ms;
    for (struct worker_process *process = children; process < CHILDREN_END; process++) {
        if (!process->running) {
            *process = (struct worker_process){true, false, *job, callbacks, owner};
            return process;
        }
    }
    proto_no_memory(error);
    return NULL;
}

void worker_process_cancel(struct worker_process *worker)
{
    worker->cancelled = true;
}

bool worker_process_is_stuck(const struct worker_process *worker)
{
    (void)worker;
    return false;
}

void worker_process_abandon(struct worker_process *worker)
{
    worker->running = false;
}

static void run_child(struct rig *rig, struct worker_process *process)
{
    /* Of a fixed size, so that only the daemon allocates. */
    static char bytes[1 << 18];
    struct proto_buffer output = {.data = bytes, .capacity = sizeof bytes, .limit = sizeof bytes};
    struct worker_report report;

    if (!process->cancelled) {
        worker_report_init(&report);
        rig->worker(&process->job, &output);
        worker_report_feed(&report, output.data, output.length);
        worker_report_fail(&report, "the worker gave no result");
        if (report.progressed && process->callbacks->on_progress)
            process->callbacks->on_progress(process->owner, &report.progress);
        process->callbacks->on_report(process->owner, &report);
        worker_report_free(&report);
    }
    process->running = false;
    process->callbacks->on_exit(process->owner);
}

static void describe_device(enum proto_vendor vendor, struct proto_buffer *output)
{
    bool nvidia = vendor == PROTO_NVIDIA;
    struct proto_device device;

    proto_init(&proto_device_message, &device);
    device.vendor = vendor;
    device.sms = nvidia ? 132 : 304;
    device.cooperative = true;
    device.clusters = device.pdl = nvidia;
    PROTO_SET_TEXT(device.name, nvidia ? "H100" : "MI300X");
    PROTO_SET_TEXT(device.arch, nvidia ? "sm_90" : "gfx942");
    PROTO_SET_TEXT(device.uuid, nvidia ? "GPU-0123abcd" : "GPU-4567abcd");
    PROTO_SET_TEXT(device.pci, nvidia ? "0000:1a:00.0" : "0000:c1:00.0");
    proto_rpc_notify("device", &proto_device_message, &device, output);
}

void rig_honest_worker(const struct proto_job *job, struct proto_buffer *output)
{
    const struct proto_list *shapes = &job->probe.request.shapes;
    struct proto_measurement measurement;
    struct proto_done done;

    if (!job->probe.present)
        describe_device(job->vendor, output);
    for (size_t i = 0; job->probe.present && i < shapes->count; i++) {
        proto_init(&proto_measurement_message, &measurement);
        measurement.kernel = ((const struct proto_probe_shape *)shapes->items)[i].kernel;
        measurement.count = measurement.sms_reached = job->probe.device.sms;
        measurement.repeats = 3;
        measurement.load = PROTO_LOAD_IDLE;
        /* One block on each SM would be a shortfall, after which nothing fits. */
        struct proto_measurement judged = measurement;
        if (model_judge(&job->probe.device, &judged, &(struct proto_error){0}) == 0 &&
            proto_or(judged.model, 0) > 0)
            measurement.count = judged.model;
        proto_rpc_notify("measurement", &proto_measurement_message, &measurement, output);
        proto_rpc_notify("progress", &proto_progress_message,
                         &(struct proto_progress){.done = (int64_t)i}, output);
    }
    proto_init(&proto_done_message, &done);
    done.outcome = PROTO_OUTCOME_OK;
    proto_rpc_notify("done", &proto_done_message, &done, output);
}

/* What does not fit is read all the same, and `length` then stays at the buffer's size. */
static bool collect(struct rig *rig)
{
    static char excess[1 << 16];
    size_t room = sizeof rig->replies - rig->length;
    ssize_t count = room ? read(rig->fd, rig->replies + rig->length, room)
                         : read(rig->fd, excess, sizeof excess);

    rig->hung_up |= count == 0 || (count < 0 && errno == ECONNRESET);
    rig->length += count > 0 && room ? (size_t)count : 0;
    return count > 0;
}

static bool has_threads(const struct daemon *daemon)
{
    return daemon->discovery.reading || daemon->discovery.store.syncing ||
           daemon->discovery.store.checking || daemon->inventory.looking;
}

static bool has_work(const struct daemon *daemon)
{
    const struct connection *connection = LIST_FIRST(&daemon->server.connections);

    return has_threads(daemon) ||
           (connection && (connection->state == CONNECTION_BEHIND || connection->output.length ||
                           connection->output.state != PROTO_BUFFER_OK));
}

static double cpu_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void settle(struct rig *rig)
{
    for (bool busy = true; busy;) {
        struct daemon *daemon = &rig->daemon;
        double began = cpu_seconds();

        uv_run(&daemon->loop, has_threads(daemon) ? UV_RUN_ONCE : UV_RUN_NOWAIT);
        double taken = cpu_seconds() - began;
        rig->longest_pass = taken > rig->longest_pass ? taken : rig->longest_pass;
        busy = false;
        for (struct worker_process *process = children; process < CHILDREN_END; process++) {
            busy |= process->running;
            if (process->running)
                run_child(rig, process);
        }
        while (collect(rig))
            continue;
        busy |= has_work(daemon);
    }
}

struct rig *rig_start(const char *db, rig_worker *worker)
{
    static struct rig rig;
    struct proto_error error;

    signal(SIGPIPE, SIG_IGN);
    memset(&rig.daemon, 0, sizeof rig.daemon);
    rig.worker = worker;
    rig.fd = -1;
    rig.daemon.options = (struct options){
        .sysroot = "/dev/null", .inventory = RIG_INVENTORY, .admin_group = NO_ADMIN_GROUP};
    snprintf(rig.daemon.options.db, sizeof rig.daemon.options.db, "%s", db);
    if (daemon_init(&rig.daemon, &error) < 0)
        abort();
    rig.daemon.log.least_urgent = LOG_EMERG;
    rig.daemon.server.most_connections = PROTO_MAX_CONNECTIONS;
    /* The loop does not turn without an active handle. */
    uv_signal_start(&rig.daemon.signals[0], NULL, SIGHUP);
    discovery_start(&rig.daemon.discovery);
    inventory_watch_tick(&rig.daemon.inventory);
    settle(&rig);
    return &rig;
}

static void disconnect(struct rig *rig)
{
    if (rig->fd >= 0)
        close(rig->fd);
    rig->fd = -1;
    while (rig->daemon.server.connection_count > 0)
        settle(rig);
    assert(rig->daemon.server.held.requests + rig->daemon.server.held.replies == 0);
}

void rig_stop(struct rig *rig)
{
    disconnect(rig);
    daemon_stop(&rig->daemon);
    uv_run(&rig->daemon.loop, UV_RUN_DEFAULT);
    daemon_free(&rig->daemon);
}

bool rig_connect(struct rig *rig)
{
    int ends[2];

    disconnect(rig);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    rig->fd = ends[0];
    rig->hung_up = false;
    server_adopt(&rig->daemon.server, ends[1]);
    /* The rig is its own peer, which the server does not trust. */
    if (rig->daemon.server.connection_count == 1)
        LIST_FIRST(&rig->daemon.server.connections)->admin = true;
    return rig->daemon.server.connection_count == 1;
}

void rig_exchange(struct rig *rig, const char *bytes, size_t count, size_t piece)
{
    rig->length = 0;
    rig->longest_pass = 0;
    piece = piece < SERVER_READ_SIZE ? piece : SERVER_READ_SIZE;
    for (size_t sent = 0; sent < count;) {
        ssize_t written = write(rig->fd, bytes + sent, piece < count - sent ? piece : count - sent);

        settle(rig);
        if (written < 0 && errno != EAGAIN)
            return;
        sent += written > 0 ? (size_t)written : 0;
    }
}

size_t rig_check_replies(const struct rig *rig)
{
    size_t count = 0;
    msgpack_unpacked unpacked;

    msgpack_unpacked_init(&unpacked);
    for (size_t at = 0; at < rig->length;) {
        if (msgpack_unpack_next(&unpacked, rig->replies, rig->length, &at) !=
            MSGPACK_UNPACK_SUCCESS) {
            assert(rig->length == sizeof rig->replies);
            break;
        }
        assert(unpacked.data.type == MSGPACK_OBJECT_ARRAY && unpacked.data.via.array.size >= 3);
        const msgpack_object *items = unpacked.data.via.array.ptr;
        if (items[0].via.u64 == 2)
            continue;
        assert(items[0].via.u64 == 1 && unpacked.data.via.array.size == 4);
        assert((items[2].type == MSGPACK_OBJECT_NIL) != (items[3].type == MSGPACK_OBJECT_NIL));
        count++;
    }
    msgpack_unpacked_destroy(&unpacked);
    return count;
}

static void pack(json_t *value, struct proto_buffer *bytes)
{
    const char *key;
    json_t *item;
    size_t index;

    if (json_is_object(value))
        msgpack_pack_map(PROTO_PACKER(bytes), json_object_size(value));
    else if (json_is_array(value))
        msgpack_pack_array(PROTO_PACKER(bytes), json_array_size(value));
    else if (json_is_string(value))
        proto_encode_text(json_string_value(value), bytes);
    else if (json_is_true(value))
        msgpack_pack_true(PROTO_PACKER(bytes));
    else
        msgpack_pack_int64(PROTO_PACKER(bytes), json_integer_value(value));
    json_array_foreach (value, index, item)
        pack(item, bytes);
    json_object_foreach (value, key, item) {
        proto_encode_text(key, bytes);
        pack(item, bytes);
    }
}

void rig_request(struct proto_buffer *bytes, const char *method, const char *json)
{
    json_t *arguments = json_loads(json, 0, NULL);

    assert(arguments);
    proto_rpc_begin_request(1, method, bytes);
    pack(arguments, bytes);
    json_decref(arguments);
}
