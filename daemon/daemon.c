#include "daemon/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK_MS 1000
#define STOP_PATIENCE_MS 3000

static void on_discovery_event(struct discovery *discovery, enum discovery_event event)
{
    struct daemon *daemon = CONTAINER_OF(discovery, struct daemon, discovery);

    if (event == DISCOVERY_CHANGED) {
        probe_queue_cancel_all(&daemon->probes,
                               "cancelled: the driver or the partitioning changed");
        probe_queue_hold_back(&daemon->probes);
        return;
    }
    probe_queue_measure_idle(&daemon->probes);
    server_wake(&daemon->server);
    admin_calls_advance(&daemon->methods);
}

static void on_probe_worker_exit(struct probe_queue *probes)
{
    admin_calls_advance(&CONTAINER_OF(probes, struct daemon, probes)->methods);
}

static void on_inventory_loaded(struct inventory_watch *watch)
{
    server_wake(&CONTAINER_OF(watch, struct daemon, inventory)->server);
}

static void on_last_client_gone(struct server *server)
{
    daemon_stop(CONTAINER_OF(server, struct daemon, server));
}

static void on_tick(uv_timer_t *ticker)
{
    struct daemon *daemon = CONTAINER_OF(ticker, struct daemon, ticker);

    if (daemon->notifier.watchdog_ms)
        systemd_notify(&daemon->notifier, "WATCHDOG=1");
    discovery_tick(&daemon->discovery);
    probe_queue_tick(&daemon->probes);
    probe_queue_measure_idle(&daemon->probes);
    inventory_watch_tick(&daemon->inventory);
    admin_calls_advance(&daemon->methods);
    server_tick(&daemon->server);
    log_tick(&daemon->log);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct daemon *daemon = handle->data;

    if (number != SIGHUP) {
        daemon_stop(daemon);
        return;
    }
    log_event(&daemon->log, LOG_INFO, "SIGHUP: looking for GPUs again");
    discovery_rescan(&daemon->discovery);
    inventory_watch_rescan(&daemon->inventory);
}

int daemon_init(struct daemon *daemon, struct proto_error *error)
{
    const struct options *options = &daemon->options;
    uv_loop_t *loop = &daemon->loop;

    log_init(&daemon->log, options->stdio ? LOG_WARNING : LOG_INFO);
    int result = uv_loop_init(loop);
    if (result < 0)
        return proto_fail(error, PROTO_FAILED, "cannot start the event loop: %s",
                          uv_strerror(result));
    daemon->listener = (struct listener){.fd = -1, .lock_fd = -1};
    daemon->notifier.fd = -1;
    model_catalog_init(&daemon->catalog);

    daemon->discovery = (struct discovery){.loop = loop,
                                           .log = &daemon->log,
                                           .options = options,
                                           .counters = &daemon->counters,
                                           .on_event = on_discovery_event};
    discovery_init(&daemon->discovery);
    daemon->probes = (struct probe_queue){.discovery = &daemon->discovery,
                                          .on_worker_exit = on_probe_worker_exit};
    probe_queue_init(&daemon->probes);
    daemon->inventory = (struct inventory_watch){.loop = loop,
                                                 .log = &daemon->log,
                                                 .path = options->inventory,
                                                 .on_loaded = on_inventory_loaded};

    struct server *server = &daemon->server;
    server->loop = loop;
    server->log = &daemon->log;
    server->counters = &daemon->counters;
    server->admin_group = options->admin_group;
    server->dispatch = dispatch_method;
    server->context = &daemon->methods;
    server->on_empty = options->stdio ? on_last_client_gone : NULL;
    daemon->methods = (struct method_context){.options = options,
                                              .server = server,
                                              .catalog = &daemon->catalog,
                                              .discovery = &daemon->discovery,
                                              .probes = &daemon->probes,
                                              .inventory = &daemon->inventory,
                                              .started_at = uv_now(loop)};

    uv_timer_init(loop, &daemon->ticker);
    for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) {
        uv_signal_init(loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
    }
    return server_init(server, error);
}

static int start_service(struct daemon *daemon, struct proto_error *error)
{
    systemd_open_notifier(&daemon->notifier);
    if (listener_open(&daemon->listener, daemon->options.socket, error) < 0 ||
        server_listen(&daemon->server, daemon->listener.fd, error) < 0)
        return -1;
    log_event(&daemon->log, LOG_INFO, "occd %s is listening on %s", OCCD_BUILD_VERSION,
              daemon->listener.own_path ? daemon->listener.own_path
                                        : "the socket that it was passed");
    discovery_start(&daemon->discovery);
    systemd_notify(&daemon->notifier, "READY=1");
    return 0;
}

int daemon_start(struct daemon *daemon, struct proto_error *error)
{
    /* The handlers come first, so that whoever has seen the socket can signal the daemon. */
    uv_signal_start(&daemon->signals[0], on_signal, SIGTERM);
    uv_signal_start(&daemon->signals[1], on_signal, SIGINT);
    uv_signal_start(&daemon->signals[2], on_signal, SIGHUP);
    if ((daemon->options.stdio ? server_serve_stdio(&daemon->server, error)
                               : start_service(daemon, error)) < 0) {
        daemon_stop(daemon);
        return -1;
    }
    uint64_t tick = daemon->notifier.watchdog_ms / 3;
    tick = tick > 0 && tick < TICK_MS ? tick : TICK_MS;
    uv_timer_start(&daemon->ticker, on_tick, tick, tick);
    inventory_watch_tick(&daemon->inventory);
    return 0;
}

/* A thread is stuck in a driver's files or on a dead disk, and exit() would wait for it. */
static void on_stop_overdue(uv_timer_t *ticker)
{
    struct daemon *daemon = CONTAINER_OF(ticker, struct daemon, ticker);

    log_event(&daemon->log, LOG_WARNING, "stopping without waiting for a blocked read or write");
    _exit(EXIT_SUCCESS);
}

void daemon_stop(struct daemon *daemon)
{
    if (daemon->stopping)
        return;
    daemon->stopping = true;
    systemd_notify(&daemon->notifier, "STOPPING=1");
    server_stop(&daemon->server);
    listener_close(&daemon->listener);
    probe_queue_stop(&daemon->probes);
    discovery_stop(&daemon->discovery);
    admin_calls_advance(&daemon->methods);
    for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
    uv_timer_start(&daemon->ticker, on_stop_overdue, STOP_PATIENCE_MS, 0);
    uv_unref((uv_handle_t *)&daemon->ticker);
}

void daemon_free(struct daemon *daemon)
{
    uv_close((uv_handle_t *)&daemon->ticker, NULL);
    uv_run(&daemon->loop, UV_RUN_NOWAIT);
    uv_loop_close(&daemon->loop);
    systemd_close_notifier(&daemon->notifier);
    server_free(&daemon->server);
    inventory_watch_free(&daemon->inventory);
    discovery_free(&daemon->discovery);
    log_flush(&daemon->log);
}
