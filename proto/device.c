#include "proto/device.h"

#include "proto/base/limits.h"
#include "proto/probe.h"

const char *const proto_origin_names[] = {"", "live", "cached", "inventory", "catalog", NULL};
const char *const proto_probe_state_names[] = {"", "unmeasured", "agrees", "disagrees", NULL};

/* The ranges keep a driver's nonsense out of the model's arithmetic. */
static const struct proto_field device_fields[] = {
    PROTO_TEXT(proto_device, name, .flags = PROTO_REQUIRED | PROTO_ALWAYS),
    PROTO_ENUM(proto_device, vendor, proto_vendor_names, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_device, arch, .flags = PROTO_REQUIRED),
    PROTO_INT(proto_device, sms, 1, PROTO_MAX_SMS),
    PROTO_INT(proto_device, sms_max, 1, PROTO_MAX_SMS),
    PROTO_TEXT(proto_device, id),
    PROTO_COUNT(proto_device, index),
    PROTO_ENUM(proto_device, origin, proto_origin_names),
    PROTO_TEXT(proto_device, target),
    PROTO_TEXT(proto_device, uuid),
    PROTO_TEXT(proto_device, pci),
    PROTO_INT(proto_device, ordinal, 0, 4095),
    PROTO_TEXT(proto_device, partition),
    PROTO_TEXT(proto_device, driver),
    PROTO_COUNT(proto_device, memory),
    PROTO_INT(proto_device, xcds, 1, 64),
    PROTO_BOOL(proto_device, cooperative, .flags = PROTO_ALWAYS),
    PROTO_BOOL(proto_device, clusters, .flags = PROTO_ALWAYS),
    PROTO_BOOL(proto_device, pdl, .flags = PROTO_ALWAYS),
    PROTO_BOOL(proto_device, mps),
    PROTO_INT(proto_device, threads_per_sm, 64, 8192),
    PROTO_INT(proto_device, threads_per_block, 32, 4096),
    PROTO_INT(proto_device, regs_per_sm, 1024, 1 << 20),
    PROTO_INT(proto_device, regs_per_block, 1024, 1 << 20),
    PROTO_INT(proto_device, smem_per_sm, 1024, 1 << 24),
    PROTO_INT(proto_device, smem_per_block, 1024, 1 << 24),
    PROTO_INT(proto_device, smem_reserved, 0, 1 << 16),
    PROTO_INT(proto_device, blocks_per_sm, 1, 256),
    PROTO_TEXT(proto_device, device_file),
    PROTO_TEXT(proto_device, doubt),
    PROTO_ENUM(proto_device, missing_vendor, proto_vendor_names),
    PROTO_BOOL(proto_device, missing),
    PROTO_INT(proto_device, missing_before, 0, PROTO_MAX_DEVICES),
    PROTO_TEXT(proto_device, withheld_minors),
    PROTO_LIST(proto_device, missing_gpus, PROTO_VENDOR_COUNT *PROTO_MAX_DEVICES,
               &proto_device_message),
    PROTO_ENUM(proto_device, probe_state, proto_probe_state_names),
    PROTO_COUNT(proto_device, probed_at),
    PROTO_TEXT(proto_device, cannot_probe),
    PROTO_LIST(proto_device, measurements, PROTO_MAX_LIST, &proto_measurement_message),
    PROTO_BOOL(proto_device, typical),
    PROTO_BOOL(proto_device, typical_cooperative),
};
PROTO_MESSAGE(proto_device, device_fields);

void proto_anonymize_device(struct proto_device *device)
{
    device->id[0] = device->uuid[0] = device->pci[0] = device->driver[0] = device->device_file[0] =
        '\0';
    device->index = device->ordinal = device->memory = device->probed_at = PROTO_UNSET;
    device->origin = PROTO_INVENTORY;
    device->cannot_probe[0] = device->withheld_minors[0] = '\0';
    device->missing_vendor = 0;
    device->missing_before = PROTO_UNSET;
    device->missing_gpus = (struct proto_list){0};
    PROTO_EACH (struct proto_measurement, measurement, device->measurements) {
        measurement->time = PROTO_UNSET;
        measurement->driver_version[0] = '\0';
        measurement->repeats = measurement->repeats >= 2 ? 2 : 1;
    }
}

static const struct proto_field devices_request_fields[] = {
    PROTO_BOOL(proto_devices_request, catalog),      PROTO_BOOL(proto_devices_request, inventory),
    PROTO_BOOL(proto_devices_request, measurements), PROTO_BOOL(proto_devices_request, history),
    PROTO_TEXT(proto_devices_request, device),
};
PROTO_MESSAGE(proto_devices_request, devices_request_fields);
