#include "proto/answer.h"

#include "proto/base/limits.h"

const char *const proto_verdict_names[] = {"", "fits", "uncertain", "does_not_fit", NULL};
const char *const proto_basis_names[] = {"", "model", "driver", "measured", NULL};
const char *const proto_resource_names[] = {"",         "threads",       "registers",
                                            "sgprs",    "shared_memory", "blocks",
                                            "barriers", "tensor_memory", NULL};

static const struct proto_field limits_fields[] = {
    PROTO_COUNT(proto_limits, threads),       PROTO_COUNT(proto_limits, registers),
    PROTO_COUNT(proto_limits, sgprs),         PROTO_COUNT(proto_limits, shared_memory),
    PROTO_COUNT(proto_limits, blocks),        PROTO_COUNT(proto_limits, barriers),
    PROTO_COUNT(proto_limits, tensor_memory),
};
PROTO_MESSAGE(proto_limits, limits_fields);

static const struct proto_field amounts_fields[] = {
    PROTO_COUNT(proto_amounts, threads),     PROTO_COUNT(proto_amounts, regs),
    PROTO_COUNT(proto_amounts, sgprs),       PROTO_COUNT(proto_amounts, smem),
    PROTO_COUNT(proto_amounts, static_smem), PROTO_COUNT(proto_amounts, barriers),
};
PROTO_MESSAGE(proto_amounts, amounts_fields);

static const struct proto_field tuning_fields[] = {
    PROTO_COUNT(proto_tuning, blocks_per_sm),
    PROTO_COUNT(proto_tuning, waves_per_eu),
    PROTO_COUNT(proto_tuning, best_threads),
    PROTO_REAL(proto_tuning, best_occupancy),
};
PROTO_MESSAGE(proto_tuning, tuning_fields);

static const struct proto_field answer_fields[] = {
    PROTO_TEXT(proto_answer, device, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_answer, arch, .flags = PROTO_REQUIRED),
    PROTO_ENUM(proto_answer, origin, proto_origin_names),
    PROTO_ENUM(proto_answer, basis, proto_basis_names),
    PROTO_COUNT(proto_answer, blocks_per_sm),
    PROTO_COUNT(proto_answer, warps_per_sm),
    PROTO_REAL(proto_answer, occupancy),
    PROTO_MAP(proto_answer, limits, &proto_limits_message),
    PROTO_SET(proto_answer, limiters, proto_resource_names, .flags = PROTO_ALWAYS),
    PROTO_COUNT(proto_answer, usable_sms),
    PROTO_COUNT(proto_answer, capacity),
    PROTO_COUNT(proto_answer, capacity_max),
    PROTO_COUNT(proto_answer, blocks),
    PROTO_ENUM(proto_answer, verdict, proto_verdict_names),
    PROTO_COUNT(proto_answer, waves),
    PROTO_OPTIONAL(proto_answer, advice, &proto_amounts_message),
    PROTO_OPTIONAL(proto_answer, headroom, &proto_amounts_message),
    PROTO_OPTIONAL(proto_answer, tuning, &proto_tuning_message),
    PROTO_NOTES(proto_answer, notes, .flags = PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_answer, answer_fields);

static const struct proto_field brief_answer_fields[] = {
    PROTO_ENUM(proto_answer, verdict, proto_verdict_names),
    PROTO_COUNT(proto_answer, capacity),
    PROTO_COUNT(proto_answer, capacity_max),
};
PROTO_NAMED_MESSAGE(proto_brief_answer, proto_answer, brief_answer_fields);

int64_t proto_blocks_needed(const struct proto_query *query, const struct proto_answer *answer)
{
    /* Other kernels and clusters leave SMs of the share unused. */
    bool leaves_sms =
        (query->with.count > 0 || query->kernel.cluster > 1) && answer->blocks_per_sm > 0;
    int64_t sms = leaves_sms ? answer->capacity / answer->blocks_per_sm : answer->usable_sms;
    int64_t grid = proto_or(answer->blocks, query->blocks);

    return sms > 0 ? (grid - 1) / sms + 1 : INT64_MAX;
}

static const struct proto_field failure_fields[] = {
    PROTO_TEXT(proto_failure, error, .flags = PROTO_REQUIRED),
    PROTO_INT(proto_failure, code, 1, 255),
    PROTO_TEXT(proto_failure, device),
};
PROTO_MESSAGE(proto_failure, failure_fields);

static const struct proto_field step_fields[] = {
    PROTO_COUNT(proto_step, from, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_step, to, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_step, blocks_per_sm),
    PROTO_COUNT(proto_step, warps_per_sm),
    PROTO_REAL(proto_step, occupancy),
    PROTO_COUNT(proto_step, capacity),
    PROTO_COUNT(proto_step, capacity_max),
    PROTO_SET(proto_step, limiters, proto_resource_names, .flags = PROTO_ALWAYS),
    PROTO_ENUM(proto_step, verdict, proto_verdict_names),
};
PROTO_MESSAGE(proto_step, step_fields);

static const struct proto_field curve_fields[] = {
    PROTO_ENUM(proto_curve, over, proto_axis_names, .flags = PROTO_REQUIRED),
    PROTO_COUNT(proto_curve, current),
    PROTO_LIST(proto_curve, steps, PROTO_MAX_LIST, &proto_step_message, .flags = PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_curve, curve_fields);

static const struct proto_field sweep_fields[] = {
    PROTO_MAP(proto_sweep, answer, &proto_answer_message, .flags = PROTO_REQUIRED),
    PROTO_LIST(proto_sweep, curves, 8, &proto_curve_message),
};
PROTO_MESSAGE(proto_sweep, sweep_fields);
