#include "proto/place.h"

#include "proto/base/limits.h"

static const struct proto_field export_fields[] = {
    PROTO_TEXT(proto_export, format, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_export, version, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_export, node, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_export, time, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_export, expires, .flags = PROTO_REQUIRED),
    PROTO_LIST(proto_export, devices, 1024, &proto_device_message,
               .flags = PROTO_REQUIRED | PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_export, export_fields);

static const struct proto_field place_by_target_fields[] = {
    PROTO_LIST(proto_place_by_target, by_target, 256, &proto_query_message,
               .flags = PROTO_REQUIRED | PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_place_by_target, place_by_target_fields);

static const struct proto_field placement_fields[] = {
    PROTO_TEXT(proto_placement, node, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_placement, device, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_placement, kind, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_placement, index),
    PROTO_TEXT(proto_placement, pci),
};
PROTO_MESSAGE(proto_placement, placement_fields);

static const struct proto_field placement_kind_fields[] = {
    PROTO_TEXT(proto_placement_kind, name),
    PROTO_ENUM(proto_placement_kind, vendor, proto_vendor_names),
    PROTO_TEXT(proto_placement_kind, arch),
    PROTO_COUNT(proto_placement_kind, sms),
    PROTO_ENUM(proto_placement_kind, verdict, proto_verdict_names),
    PROTO_COUNT(proto_placement_kind, capacity),
    PROTO_COUNT(proto_placement_kind, capacity_max),
    PROTO_TEXT(proto_placement_kind, reason),
    PROTO_TEXT(proto_placement_kind, target),
    PROTO_TEXT(proto_placement_kind, partition),
};
PROTO_MESSAGE(proto_placement_kind, placement_kind_fields);

static const struct proto_field rejection_fields[] = {
    PROTO_TEXT(proto_rejection, file),
    PROTO_TEXT(proto_rejection, reason),
    PROTO_BOOL(proto_rejection, lost),
};
PROTO_MESSAGE(proto_rejection, rejection_fields);

static const struct proto_field place_result_fields[] = {
    PROTO_RAW(proto_place_result, fits, .flags = PROTO_REQUIRED),
    PROTO_RAW(proto_place_result, uncertain, .flags = PROTO_REQUIRED),
    PROTO_RAW(proto_place_result, does_not_fit, .flags = PROTO_REQUIRED),
    PROTO_RAW(proto_place_result, kinds, .flags = PROTO_REQUIRED),
    PROTO_RAW(proto_place_result, rejected, .flags = PROTO_REQUIRED),
};
PROTO_MESSAGE(proto_place_result, place_result_fields);

bool proto_is_refused(struct proto_refusals *refusals, const struct proto_error *error,
                      struct proto_answer *answer)
{
    refusals->any_verdict |= !error;
    if (!error || error->code != PROTO_INVALID)
        return false;
    refusals->last = *error;
    proto_init(&proto_answer_message, answer);
    answer->verdict = PROTO_DOES_NOT_FIT;
    return true;
}

bool proto_all_refused(const struct proto_refusals *refusals)
{
    return refusals->last.code && !refusals->any_verdict;
}
