#include "daemon/probes/idle.h"

#include "daemon/model/arith.h"

#define FIRST_WAIT_MS 5000
#define LONGEST_WAIT_FOR_JOB_MS 60000
#define LONGEST_WAIT_MS 600000 /* for MPS, exclusive mode or an unknown load to end */

static bool wants_probe(const struct local_gpu *local)
{
    const struct proto_device *device = &local->gpu.device;
    bool ruled_out = device->cannot_probe[0] && !local->idle.wait_ms; /* by the enumeration */

    return device->origin == PROTO_LIVE && device->probe_state == PROTO_UNMEASURED &&
           !device->doubt[0] && !ruled_out && !local->idle.over;
}

static void try_probe(struct probe_queue *queue, struct local_gpu *local)
{
    int64_t longest = local->gpu.device.cannot_probe[0] ? LONGEST_WAIT_MS : LONGEST_WAIT_FOR_JOB_MS;
    struct proto_probe_request request;
    struct proto_error error;

    proto_init(&proto_probe_request_message, &request);
    request.kind = PROTO_PROBE_CAPACITY;
    request.set = PROTO_SET_SHORT;
    if (probe_queue_submit(queue, local, &request, NULL, &error) < 0)
        log_event(queue->discovery->log, LOG_INFO, "no probe of %s for now: %s",
                  local->gpu.device.id, error.message);
    local->idle.wait_ms =
        (uint64_t)least_of(most_of((int64_t)local->idle.wait_ms * 2, FIRST_WAIT_MS), longest);
}

void idle_probes_advance(struct idle_probes *idle)
{
    const struct discovery *discovery = idle->queue->discovery;
    uint64_t now = uv_now(discovery->loop);

    if (!discovery->options->startup_probe || now < idle->not_before ||
        discovery_is_paused(discovery) || discovery_is_scanning(discovery))
        return;
    for (size_t i = 0; i < discovery->registry.count; i++) {
        struct local_gpu *local = &discovery->registry.gpus[i];

        if (!wants_probe(local))
            continue;
        /* The wait counts from the end of the last probe. */
        if (!probe_queue_holds(idle->queue, local)) {
            if (now < local->idle.due)
                continue;
            try_probe(idle->queue, local);
        }
        local->idle.due = now + local->idle.wait_ms;
    }
}

void idle_probes_hold_back(struct idle_probes *idle)
{
    idle->not_before = uv_now(idle->queue->discovery->loop) + FIRST_WAIT_MS;
}
