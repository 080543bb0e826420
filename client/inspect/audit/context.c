/* What all of an audit works with: its memory, its way to fail, and its GPUs. */
#include "client/inspect/audit/audit.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/api/results.h"

void audit_fail(struct audit *audit, enum proto_code code, const char *format, ...)
{
    char message[sizeof audit->error.message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    proto_fail(&audit->error, code, "%s", message);
    longjmp(audit->on_failure, 1);
}

void audit_check(struct audit *audit, int code)
{
    if (inspect_check_client(audit->client, code, &audit->error) < 0)
        longjmp(audit->on_failure, 1);
}

void audit_check_failure(struct audit *audit, int code, struct occd_failure *failure)
{
    if (code != OCCD_OK)
        audit_fail(audit, code, "%s",
                   ((struct occd_failure *)audit_own(audit, failure, occd_free))->message);
}

void *audit_need(struct audit *audit, void *allocated)
{
    if (!allocated) {
        proto_no_memory(&audit->error);
        longjmp(audit->on_failure, 1);
    }
    return allocated;
}

void *audit_new(struct audit *audit, size_t size)
{
    /* A zone aligns to 4 bytes, so only sizes that are multiples of 8 keep pointers aligned. */
    size = (size + 8) & ~(size_t)7;
    return memset(audit_need(audit, msgpack_zone_malloc(audit->zone, size)), 0, size);
}

void *audit_copy(struct audit *audit, const void *from, size_t size)
{
    return memcpy(audit_new(audit, size), from, size);
}

void *audit_own(struct audit *audit, void *result, void (*release)(void *))
{
    if (!msgpack_zone_push_finalizer(audit->zone, release, audit_need(audit, result))) {
        release(result);
        audit_need(audit, NULL);
    }
    return result;
}

static void release_array(void *array)
{
    proto_buffer_free(array);
}

static void release_set(void *set)
{
    set_free(set);
}

struct set *audit_new_set(struct audit *audit, struct set empty)
{
    return audit_own(audit, audit_copy(audit, &empty, sizeof empty), release_set);
}

void audit_push(struct audit *audit, struct proto_buffer *pointers, const void *pointer)
{
    if (!pointers->data)
        audit_own(audit, pointers, release_array);
    audit_need(audit, array_add(pointers, (const void *)&pointer, sizeof pointer));
}

const char *audit_text(struct audit *audit, const char *marked)
{
    char *room = audit_new(audit, inspect_room_for_text(marked));

    return inspect_put_text(&room, marked, (unsigned)audit->options.flags);
}

static struct audit_gpu *new_gpu(struct audit *audit, const struct occd_device *device,
                                 const char *name, int64_t sms, int64_t copies)
{
    struct audit_gpu *gpu = audit_new(audit, sizeof *gpu);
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
        .shown = {.device = device, .description = audit_text(audit, text.text)},
        .name = name ? audit_copy(audit, name, strlen(name) + 1) : NULL,
        .sms = sms,
        .most_sms = proto_given(audit->typed.sms) || !proto_given(most) ? INT64_MAX : most,
        .copies = copies};
    return gpu;
}

static const struct occd_device *find_device(struct audit *audit, const char *name)
{
    struct occd_device *device;

    audit_check(audit, occd_find_device(audit->client, name, &device));
    return audit_own(audit, device, occd_free);
}

struct audit_gpu *audit_find_home(struct audit *audit, const struct occd_recorded_gpu *recorded)
{
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_failure *failure;

    ARRAY_EACH (struct audit_gpu *, home, audit->homes) {
        if ((*home)->recorded == recorded)
            return *home;
    }
    int code = occd_recorded_device(audit->client, recorded, OCCD_MARK_KEYS, &query, &failure);

    if (code == OCCD_ERROR_INVALID) {
        occd_free(failure);
        return NULL;
    }
    audit_check_failure(audit, code, failure);
    struct audit_gpu *home =
        new_gpu(audit, find_device(audit, query.device), query.device, query.sms, 1);

    home->recorded = recorded;
    audit_push(audit, &audit->homes, home);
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
    audit_push(audit, &audit->gpus, gpu);
}

static void add_named_gpu(struct audit *audit, const char *name, int64_t copies)
{
    const struct occd_device *device = find_device(audit, name);

    if (!proto_given(device->sms) && !proto_given(audit->typed.sms))
        audit_fail(audit, PROTO_INVALID,
                   "%s is an architecture, with no SM count: give `sms`, or name a GPU",
                   device->id);
    add_gpu(audit, new_gpu(audit, device, name, OCCD_UNSET, copies));
}

static struct occd_device **list_devices(struct audit *audit, enum occd_list list)
{
    struct occd_device **devices;

    audit_check(audit, occd_devices(audit->client, list, &devices));
    return (struct occd_device **)audit_own(audit, (void *)devices, occd_free);
}

static void add_catalog(struct audit *audit)
{
    int64_t vendor = audit->options.vendor;
    unsigned vendors = vendor ? 1u << vendor : occd_build_vendors(audit->build);

    for (struct occd_device **each = list_devices(audit, OCCD_LIST_CATALOG); *each; each++) {
        if ((vendors ? vendors : 1u << OCCD_NVIDIA) & 1u << (*each)->vendor)
            add_gpu(audit, new_gpu(audit, *each, (*each)->id, OCCD_UNSET, 1));
    }
}

/* A query without a device is about all the caller's GPUs, but each target loads its own image. */
static void add_own_gpus(struct audit *audit)
{
    struct occd_device **devices = list_devices(audit, OCCD_LIST_VISIBLE);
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
