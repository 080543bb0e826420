/* The methods that start or stop work on the GPUs. */
#include <stdlib.h>

#include "daemon/methods/methods.h"

#define MOST_ADMIN_CALLS 64
#define PAUSE_PATIENCE_MS 5000

enum action {
    RESCAN,
    PAUSE,
    RESUME
};

/* A rescan, pause or resume waits for the workers, then for the cache, and returns the status. */
struct admin_call {
    LIST_ENTRY(admin_call) link;
    struct method_context *context;
    struct call call;
    bool pausing;
    bool cut_short; /* a pause ended the scan that it waited for */
    uint64_t began_at;
    struct store_waiter waiter;
};

static bool has_workers(const struct method_context *context)
{
    return discovery_has_workers(context->discovery) ||
           probe_queue_load(context->probes).running > 0;
}

static void fail_if_not_paused(struct admin_call *admin, bool stored)
{
    const struct method_context *context = admin->context;
    struct proto_error error;

    if (!discovery_is_paused(context->discovery))
        proto_fail(&error, PROTO_BUSY, "another admin has resumed occd meanwhile");
    else if (has_workers(context))
        proto_fail(&error, PROTO_BUSY, "paused, but a killed worker is still stuck in the driver");
    else if (!stored)
        proto_fail(&error, PROTO_FAILED, "paused, but only until occd restarts: %s",
                   context->discovery->store.status.message);
    else
        return;
    call_fail(&admin->call, &error);
}

static void on_saved(struct store_waiter *waiter, bool stored)
{
    struct admin_call *admin = CONTAINER_OF(waiter, struct admin_call, waiter);
    msgpack_zone *zone = admin->context->server->zone;
    struct proto_status status;
    struct proto_error error;

    if (admin->pausing)
        fail_if_not_paused(admin, stored);
    if (admin->cut_short) {
        proto_fail(&error, PROTO_BUSY, "cancelled: occd was paused");
        call_fail(&admin->call, &error);
    }
    if (status_gather(admin->context, zone, &status, &error) == 0)
        call_reply(&admin->call, &proto_status_message, &status);
    else
        call_fail(&admin->call, &error);
    msgpack_zone_clear(zone);
    admin->context->admin_call_count--;
    free(admin);
}

static bool is_waiting(const struct admin_call *admin)
{
    const struct method_context *context = admin->context;

    if (context->discovery->stopped)
        return false;
    if (!admin->pausing)
        return discovery_is_scanning(context->discovery);
    return has_workers(context) &&
           uv_now(context->server->loop) - admin->began_at < PAUSE_PATIENCE_MS;
}

void admin_calls_advance(struct method_context *context)
{
    for (struct admin_call *admin = LIST_FIRST(&context->admin_calls), *next; admin; admin = next) {
        next = LIST_NEXT(admin, link);
        if (!is_waiting(admin)) {
            admin->cut_short = !admin->pausing && discovery_is_paused(context->discovery);
            LIST_REMOVE(admin, link);
            store_save(&context->discovery->store, &admin->waiter);
        }
    }
}

/* Whether the daemon is paused is not known until its cache is loaded. */
static bool is_store_loaded(struct request *request)
{
    discovery_start(context_of(request)->discovery);
    return context_of(request)->discovery->store.loaded;
}

/* Takes the request on, and answers once its effects are complete. */
static enum request_outcome administer(struct request *request, enum action action)
{
    struct method_context *context = context_of(request);

    if (request_decode(request, &proto_nothing_message, request) < 0)
        return REQUEST_FAILED;
    if (!is_store_loaded(request))
        return REQUEST_WAIT;
    if (context->admin_call_count == MOST_ADMIN_CALLS)
        return proto_fail(&request->error, PROTO_LIMIT,
                          "the limit of %d rescans, pauses and resumes at once is reached",
                          MOST_ADMIN_CALLS);
    struct admin_call *admin = malloc(sizeof *admin);
    if (!admin)
        return proto_no_memory(&request->error);
    if (action == RESCAN)
        discovery_rescan(context->discovery);
    else
        discovery_set_paused(context->discovery, action == PAUSE);
    if (action == PAUSE)
        probe_queue_cancel_all(context->probes, "cancelled: occd was paused");
    *admin = (struct admin_call){.context = context,
                                 .pausing = action == PAUSE,
                                 .began_at = uv_now(context->server->loop),
                                 .waiter.on_saved = on_saved};
    call_begin(&admin->call, request, NULL);
    LIST_INSERT_HEAD(&context->admin_calls, admin, link);
    context->admin_call_count++;
    admin_calls_advance(context);
    return REQUEST_DEFERRED;
}

enum request_outcome method_rescan(struct request *request)
{
    if (is_store_loaded(request) && discovery_is_paused(context_of(request)->discovery))
        return proto_fail(&request->error, PROTO_BUSY,
                          "occd is paused; occ resume also looks for GPUs again");
    return administer(request, RESCAN);
}

enum request_outcome method_pause(struct request *request)
{
    return administer(request, PAUSE);
}

enum request_outcome method_resume(struct request *request)
{
    return administer(request, RESUME);
}

enum request_outcome method_probe(struct request *request)
{
    struct proto_probe_request wanted;
    struct found_device found;

    if (request_decode(request, &proto_probe_request_message, &wanted) < 0)
        return REQUEST_FAILED;
    enum request_outcome outcome = find_device(request, wanted.device, &found);
    if (outcome != REQUEST_DONE)
        return outcome;
    if (!found.local)
        return proto_fail(
            &request->error, PROTO_NO_GPU,
            "a probe runs on a GPU of this machine, and %s is only a description of one",
            found.gpu->device.id);
    if (probe_queue_submit(context_of(request)->probes, found.local, &wanted, request,
                           &request->error) < 0)
        return REQUEST_FAILED;
    return REQUEST_DEFERRED;
}
