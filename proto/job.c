#include "proto/job.h"

const char *const proto_outcome_names[] = {
    "", "ok", "no_library", "no_device", "busy", "unsupported", "failed", "pending", NULL};

static const struct proto_field probe_job_fields[] = {
    PROTO_MAP(proto_probe_job, device, &proto_device_message, .flags = PROTO_REQUIRED),
    PROTO_MAP(proto_probe_job, request, &proto_probe_request_message, .flags = PROTO_REQUIRED),
    PROTO_BOOL(proto_probe_job, only_if_idle),
};
PROTO_MESSAGE(proto_probe_job, probe_job_fields);

static const struct proto_field job_fields[] = {
    PROTO_COUNT(proto_job, version, .flags = PROTO_REQUIRED),
    PROTO_ENUM(proto_job, vendor, proto_vendor_names, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_job, parent),
    PROTO_TEXT(proto_job, sysroot),
    PROTO_TEXT(proto_job, only),
    PROTO_OPTIONAL(proto_job, probe, &proto_probe_job_message),
};
PROTO_MESSAGE(proto_job, job_fields);

static const struct proto_field done_fields[] = {
    PROTO_ENUM(proto_done, outcome, proto_outcome_names, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_done, message),
    PROTO_BOOL(proto_done, lasting),
    PROTO_BOOL(proto_done, kernels),
    PROTO_NOTES(proto_done, notes),
};
PROTO_MESSAGE(proto_done, done_fields);
