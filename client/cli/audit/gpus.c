#include "client/cli/audit/gpus.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cluster/placement/placement.h"

static struct audit_gpu gpu_of(const struct proto_device *device, const char *name)
{
    struct audit_gpu gpu = {.device = *device, .sms = PROTO_UNSET, .copies = 1};

    PROTO_SET_TEXT(gpu.name, name);
    return gpu;
}

static void add(struct audit *audit, const struct proto_device *device, const char *name)
{
    struct audit_gpu gpu = gpu_of(device, name);

    audit_append(&audit->gpus, &gpu, sizeof gpu);
}

void audit_add_named_gpu(struct audit *audit)
{
    const char *name = audit->options.query.device;
    const struct proto_device *device = session_named_device(&audit->session, name);

    if (!proto_given(device->sms) && !proto_given(audit->options.query.sms))
        cli_die(CLI_BAD_INPUT, "%s is an architecture, with no SM count: give --sms, or name a GPU",
                device->id);
    add(audit, device, name ? name : "");
}

void audit_add_gpus(struct audit *audit, struct proto_list devices)
{
    for (const struct proto_device *device = devices.items; devices.count--; device++)
        add(audit, device, device->id);
}

/* `place` tells which devices are alike, whatever the kernel. */
void audit_add_inventory(struct audit *audit)
{
    struct query_options any = {.query = OCCD_QUERY_INIT, .programs = OCCD_UNSET};

    any.query.threads = any.query.regs = any.query.blocks = 1;
    struct placement placement = placement_ask(&any, &audit->session);
    size_t count = placement.kind_count;
    struct audit_gpu *kinds = cli_allocated(calloc(count + 1, sizeof *kinds));

    placement_warn_of_rejections(&placement);
    audit->lacks_gpus = placement.rejected_count > 0;
    for (const struct placed_gpu *gpu = placement.gpus; gpu < placement.gpus + placement.count;
         gpu++) {
        struct audit_gpu *kind = &kinds[gpu->kind - placement.kinds];

        if (kind->copies++ == 0)
            PROTO_SET_TEXT(kind->name, phrase_format("%s/%" PRId64, gpu->node, gpu->index).text);
    }
    placement_free(&placement);
    for (struct audit_gpu *kind = kinds; kind < kinds + count; kind++) {
        if (!kind->copies)
            continue;
        kind->device = *session_device(&audit->session, kind->name);
        kind->sms = PROTO_UNSET;
        audit_append(&audit->gpus, kind, sizeof *kind);
    }
    free(kinds);
    if (!audit->gpus.length)
        cli_die(CLI_BAD_INPUT, "the inventory has no GPU in a valid export");
}

bool audit_find_home(struct audit *audit, const struct occd_recorded_gpu *recorded,
                     struct audit_gpu *gpu)
{
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_failure *failure;
    int error = occd_recorded_device(session_client(&audit->session), recorded, OCCD_MARK_KEYS,
                                     &query, &failure);

    if (error != OCCD_OK && error != OCCD_ERROR_INVALID)
        cli_die_of_failure(failure);
    occd_free(failure);
    if (error != OCCD_OK)
        return false;
    *gpu = gpu_of(session_device(&audit->session, query.device), query.device);
    gpu->recorded = recorded;
    if (query.sms != OCCD_UNSET)
        gpu->sms = query.sms;
    return true;
}

struct phrase audit_gpu_phrase(const struct audit_gpu *gpu)
{
    struct proto_device device = gpu->device;

    if (!proto_given(device.sms) && proto_given(gpu->sms))
        return phrase_format("a GPU of %s with %s", device.arch,
                             phrase_count(gpu->sms, phrase_sm(&device)).text);
    if (proto_given(gpu->sms)) {
        device.sms = gpu->sms;
        device.sms_max = PROTO_UNSET;
    }
    struct phrase text = phrase_device(&device);

    if (gpu->device.origin != PROTO_INVENTORY)
        return text;
    return gpu->copies > 1
               ? phrase_format("%s: %s and %" PRId64 " more", text.text, gpu->name, gpu->copies - 1)
               : phrase_format("%s: %s", text.text, gpu->name);
}
