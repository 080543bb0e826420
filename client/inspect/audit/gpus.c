/* The GPUs of an audit: those that made its recordings, and those that it judges. */
#include <inttypes.h>

#include "client/inspect/audit/audit.h"

static struct audit_gpu *new_gpu(struct audit *audit, const struct occd_device *device,
                                 const char *name, int64_t sms, int64_t copies)
{
    struct audit_gpu *gpu = call_new(audit->call, sizeof *gpu);
    struct occd_device counted = *device;

    if (proto_given(sms)) {
        counted.sms = sms;
        counted.sms_max = OCCD_UNSET;
    }
    struct phrase text = phrase_gpu(&counted);

    if (!proto_given(device->sms) && proto_given(sms))
        text = phrase_format("a GPU of %s with %s", device->arch,
                             phrase_count(sms, phrase_unit(device, NULL)).text);
    if (device->origin == OCCD_ORIGIN_INVENTORY)
        text = phrase_format("%s: %s", text.text, name);
    if (copies > 1)
        text = phrase_format("%s and %" PRId64 " more", text.text, copies - 1);
    int64_t most = proto_or(counted.sms_max, counted.sms);

    *gpu = (struct audit_gpu){
        .shown = {.device = device, .description = call_text(audit->call, text.text)},
        .name = name ? call_copy(audit->call, name, strlen(name) + 1) : NULL,
        .sms = sms,
        .most_sms = proto_given(audit->typed.sms) || !proto_given(most) ? INT64_MAX : most,
        .copies = copies};
    return gpu;
}

struct audit_gpu *audit_find_home(struct audit *audit, const struct occd_recorded_gpu *recorded)
{
    struct occd_query query = OCCD_QUERY_INIT;

    ARRAY_EACH (struct audit_gpu *, home, audit->homes) {
        if ((*home)->recorded == recorded)
            return *home;
    }
    int code = occd_recorded_device(audit->call->client, recorded, OCCD_MARK_KEYS, &query,
                                    &audit->call->inner);

    if (code == OCCD_ERROR_INVALID) {
        call_inner_message(audit->call);
        return NULL;
    }
    call_check_code(audit->call, code);
    struct audit_gpu *home =
        new_gpu(audit, call_find_device(audit->call, query.device), query.device, query.sms, 1);

    home->recorded = recorded;
    call_push(audit->call, &audit->homes, home);
    return home;
}

bool audit_is_same_model(const struct audit_gpu *home, const struct audit_gpu *gpu)
{
    const struct occd_device *there = home->shown.device, *here = gpu->shown.device;

    /* A name of the catalog that covers several cards may stand for another than the recorded. */
    return home == gpu || (strcmp(there->arch, here->arch) == 0 && !proto_given(here->sms_max) &&
                           proto_or(home->sms, there->sms) == here->sms && here->name[0] &&
                           (strcmp(there->name, here->name) == 0 ||
                            strcmp(home->recorded->name, here->name) == 0));
}

static void add_gpu(struct audit *audit, struct audit_gpu *gpu)
{
    ARRAY_EACH (struct audit_gpu *, home, audit->homes)
        gpu->shown.is_recorded_model |= audit_is_same_model(*home, gpu);
    gpu->shown.index = ARRAY_COUNT(void *, audit->gpus);
    call_push(audit->call, &audit->gpus, gpu);
}

static void add_named_gpu(struct audit *audit, const char *name, int64_t copies)
{
    const struct occd_device *device = call_find_device(audit->call, name);

    if (!proto_given(device->sms) && !proto_given(audit->typed.sms))
        call_fail(audit->call, PROTO_INVALID,
                  "%s is an architecture, with no SM count: give `sms`, or name a GPU", device->id);
    add_gpu(audit, new_gpu(audit, device, name, OCCD_UNSET, copies));
}

static void add_catalog(struct audit *audit)
{
    int64_t vendor = audit->options.vendor;
    unsigned vendors = vendor ? 1u << vendor : occd_build_vendors(audit->build);

    for (struct occd_device **each = call_devices(audit->call, OCCD_LIST_CATALOG); *each; each++) {
        if ((vendors ? vendors : 1u << OCCD_NVIDIA) & 1u << (*each)->vendor)
            add_gpu(audit, new_gpu(audit, *each, (*each)->id, OCCD_UNSET, 1));
    }
}

/* A query without a device is about all the caller's GPUs, but each target loads its own image. */
static void add_own_gpus(struct audit *audit)
{
    struct occd_device **devices = call_devices(audit->call, OCCD_LIST_VISIBLE);
    bool are_alike = true;

    for (struct occd_device **each = devices; *each; each++)
        are_alike &=
            strcmp((*each)->target, devices[0]->target) == 0 && (*each)->sms == devices[0]->sms;
    if (are_alike)
        add_named_gpu(audit, NULL, 1);
    for (struct occd_device **each = devices; *each && !are_alike; each++)
        add_gpu(audit, new_gpu(audit, *each, (*each)->id, OCCD_UNSET, 1));
}

void audit_choose_gpus(struct audit *audit)
{
    const struct occd_audit_options *options = &audit->options;

    if (options->catalog) {
        add_catalog(audit);
    } else if (options->devices) {
        for (size_t i = 0; options->devices[i]; i++)
            add_named_gpu(audit, options->devices[i], options->copies ? options->copies[i] : 1);
    } else if (audit->typed.device) {
        add_named_gpu(audit, audit->typed.device, 1);
    } else if (audit->homes.length) {
        audit->judges_at_home = true;
        ARRAY_EACH (struct audit_gpu *, home, audit->homes)
            add_gpu(audit, *home);
    } else {
        add_own_gpus(audit);
    }
}
