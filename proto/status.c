#include "proto/status.h"

#include "proto/base/limits.h"

struct proto_nothing {
    char unused;
};
static const struct proto_field no_fields[0];
PROTO_MESSAGE(proto_nothing, no_fields);

static const struct proto_field hello_fields[] = {
    PROTO_TEXT(proto_hello, name),
    PROTO_TEXT(proto_hello, version),
    PROTO_COUNT(proto_hello, protocol),
    PROTO_NOTES(proto_hello, methods),
    PROTO_BOOL(proto_hello, admin, .flags = PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_hello, hello_fields);

static const struct proto_field vendor_status_fields[] = {
    PROTO_ENUM(proto_vendor_status, vendor, proto_vendor_names),
    PROTO_ENUM(proto_vendor_status, state, proto_outcome_names),
    PROTO_TEXT(proto_vendor_status, message),
    PROTO_COUNT(proto_vendor_status, devices),
    PROTO_BOOL(proto_vendor_status, kernels, .flags = PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_vendor_status, vendor_status_fields);

static const struct proto_field cache_status_fields[] = {
    PROTO_TEXT(proto_cache_status, path),
    PROTO_BOOL(proto_cache_status, writable, .flags = PROTO_ALWAYS),
    PROTO_TEXT(proto_cache_status, message),
};
PROTO_MESSAGE(proto_cache_status, cache_status_fields);

static const struct proto_field inventory_status_fields[] = {
    PROTO_TEXT(proto_inventory_status, path),      PROTO_COUNT(proto_inventory_status, nodes),
    PROTO_COUNT(proto_inventory_status, devices),  PROTO_COUNT(proto_inventory_status, kinds),
    PROTO_COUNT(proto_inventory_status, rejected),
};
PROTO_MESSAGE(proto_inventory_status, inventory_status_fields);

static const struct proto_field counters_fields[] = {
    PROTO_COUNT(proto_counters, requests),
    PROTO_COUNT(proto_counters, errors),
    PROTO_COUNT(proto_counters, fits),
    PROTO_COUNT(proto_counters, uncertain),
    PROTO_COUNT(proto_counters, does_not_fit),
    PROTO_COUNT(proto_counters, refused_connections),
    PROTO_COUNT(proto_counters, refused_requests),
    PROTO_COUNT(proto_counters, denied),
    PROTO_COUNT(proto_counters, enumerations),
    PROTO_COUNT(proto_counters, probes_passed),
    PROTO_COUNT(proto_counters, probes_failed),
    PROTO_COUNT(proto_counters, probes_refused),
    PROTO_COUNT(proto_counters, place_evaluations),
};
PROTO_MESSAGE(proto_counters, counters_fields);

static const struct proto_field disagreement_fields[] = {
    PROTO_TEXT(proto_disagreement, device),
    PROTO_MAP(proto_disagreement, measurement, &proto_measurement_message),
};
PROTO_MESSAGE(proto_disagreement, disagreement_fields);

static const struct proto_field status_fields[] = {
    PROTO_BOOL(proto_status, healthy, .flags = PROTO_REQUIRED | PROTO_ALWAYS),
    PROTO_BOOL(proto_status, paused, .flags = PROTO_ALWAYS),
    PROTO_BOOL(proto_status, starting),
    PROTO_BOOL(proto_status, enumerating),
    PROTO_NOTES(proto_status, problems, .flags = PROTO_ALWAYS),
    PROTO_TEXT(proto_status, version),
    PROTO_COUNT(proto_status, pid),
    PROTO_COUNT(proto_status, uptime),
    PROTO_COUNT(proto_status, connections),
    PROTO_COUNT(proto_status, probes_running),
    PROTO_COUNT(proto_status, probes_queued),
    PROTO_COUNT(proto_status, probes_stuck),
    PROTO_LIST(proto_status, vendors, 16, &proto_vendor_status_message, .flags = PROTO_ALWAYS),
    PROTO_LIST(proto_status, devices, PROTO_MAX_LIST, &proto_device_message, .flags = PROTO_ALWAYS),
    PROTO_LIST(proto_status, missing_gpus, PROTO_MAX_LIST, &proto_device_message),
    PROTO_LIST(proto_status, disagreements, PROTO_MAX_LIST, &proto_disagreement_message,
               .flags = PROTO_ALWAYS),
    PROTO_COUNT(proto_status, disagreement_count),
    PROTO_MAP(proto_status, cache, &proto_cache_status_message),
    PROTO_OPTIONAL(proto_status, inventory, &proto_inventory_status_message),
    PROTO_MAP(proto_status, counters, &proto_counters_message),
};
PROTO_MESSAGE(proto_status, status_fields);
