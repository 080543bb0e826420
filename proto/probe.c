#include "proto/probe.h"

#include <stdio.h>

#include "proto/base/limits.h"

const char *const proto_probe_names[] = {"", "capacity", "reduce", "pdl", NULL};
const char *const proto_shape_set_names[] = {"", "short", "standard", "selftest", NULL};
const char *const proto_setup_names[] = {"",          "function_carveout", "launch_carveout",
                                         "prefer_l1", "green_context",     NULL};
const char *const proto_load_names[] = {"", "idle", "busy", "unknown", NULL};
const char *const proto_cooperative_names[] = {"", "completed", "refused", "stalled", NULL};

#define SHAPE_FIELD(...) PROTO_KERNEL_FIELD(proto_probe_shape, __VA_ARGS__)
static const struct proto_field probe_shape_fields[] = {
    PROTO_KERNEL_KEYS(SHAPE_FIELD) /* threads, regs and the rest */
    PROTO_INT(proto_probe_shape, beside, 1, PROTO_MAX_SMS),
    PROTO_ENUM(proto_probe_shape, setup, proto_setup_names),
    PROTO_INT(proto_probe_shape, sms, 1, PROTO_MAX_SMS),
};
PROTO_MESSAGE(proto_probe_shape, probe_shape_fields);

void proto_note_shape(struct proto_notes *notes, const char *what,
                      const struct proto_probe_shape *shape, const char *why)
{
    const struct proto_kernel *kernel = &shape->kernel;
    char barriers[32] = "", cluster[32] = "", beside[32] = "";
    int64_t smem = proto_or(kernel->smem, 0) + proto_or(kernel->static_smem, 0);

    if (kernel->barriers > 1)
        snprintf(barriers, sizeof barriers, ", %d barriers", (int)kernel->barriers);
    if (kernel->cluster > 1 || kernel->clustered)
        snprintf(cluster, sizeof cluster, ", clusters of %d", (int)proto_or(kernel->cluster, 1));
    if (proto_given(shape->beside))
        snprintf(beside, sizeof beside, ", beside %d blocks", (int)shape->beside);
    proto_notef(notes, "%s %d threads, %d registers, %lld B of shared memory%s%s%s%s%s: %s", what,
                (int)proto_or(kernel->threads, 0), (int)proto_or(kernel->regs, 1), (long long)smem,
                barriers, cluster, beside, shape->setup ? ", " : "",
                proto_setup_names[shape->setup], why);
}

static const struct proto_field probe_request_fields[] = {
    PROTO_ENUM(proto_probe_request, kind, proto_probe_names, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_probe_request, device),
    PROTO_BOOL(proto_probe_request, force),
    PROTO_BOOL(proto_probe_request, progress),
    PROTO_LIST(proto_probe_request, shapes, PROTO_MAX_PROBE_SHAPES, &proto_probe_shape_message),
    PROTO_ENUM(proto_probe_request, set, proto_shape_set_names),
    PROTO_INT(proto_probe_request, n, 1, (int64_t)1 << 32),
    PROTO_INT(proto_probe_request, threads, 1, 1024),
    PROTO_INT(proto_probe_request, max_blocks, 1, INT32_MAX),
    PROTO_INT(proto_probe_request, iterations, 1, PROTO_MAX_ITERATIONS),
};
PROTO_MESSAGE(proto_probe_request, probe_request_fields);

static const struct proto_field progress_fields[] = {
    PROTO_COUNT(proto_progress, id),      PROTO_COUNT(proto_progress, done),
    PROTO_COUNT(proto_progress, total),   PROTO_TEXT(proto_progress, stage),
    PROTO_BOOL(proto_progress, counting),
};
PROTO_MESSAGE(proto_progress, progress_fields);

#define MEASURED_FIELD(...) PROTO_KERNEL_FIELD(proto_measurement, __VA_ARGS__)
static const struct proto_field measurement_fields[] = {
    PROTO_INT(proto_measurement, count, 0, 1 << 24, .flags = PROTO_REQUIRED),
    PROTO_KERNEL_KEYS(MEASURED_FIELD) /* threads, regs and the rest */
    PROTO_INT(proto_measurement, repeats, 1, 1000),
    PROTO_INT(proto_measurement, sms_reached, 1, PROTO_MAX_SMS),
    PROTO_INT(proto_measurement, driver, 0, INT32_MAX),
    PROTO_INT(proto_measurement, beside, 1, PROTO_MAX_SMS),
    PROTO_ENUM(proto_measurement, setup, proto_setup_names),
    PROTO_INT(proto_measurement, sms, 1, PROTO_MAX_SMS),
    PROTO_INT(proto_measurement, cooperative_blocks, 0, INT32_MAX),
    PROTO_ENUM(proto_measurement, cooperative, proto_cooperative_names),
    PROTO_ENUM(proto_measurement, one_more, proto_cooperative_names),
    PROTO_ENUM(proto_measurement, load, proto_load_names),
    PROTO_BOOL(proto_measurement, forced),
    PROTO_BOOL(proto_measurement, agrees, .flags = PROTO_ALWAYS),
    PROTO_BOOL(proto_measurement, retired),
    PROTO_COUNT(proto_measurement, model),
    PROTO_COUNT(proto_measurement, model_max),
    PROTO_COUNT(proto_measurement, time),
    PROTO_TEXT(proto_measurement, driver_version),
};
PROTO_MESSAGE(proto_measurement, measurement_fields);

static const struct proto_field reduction_fields[] = {
    PROTO_BOOL(proto_reduction, correct, .flags = PROTO_ALWAYS),
    PROTO_COUNT(proto_reduction, n),
    PROTO_COUNT(proto_reduction, threads),
    PROTO_COUNT(proto_reduction, blocks),
    PROTO_COUNT(proto_reduction, iterations),
    PROTO_REAL(proto_reduction, sum),
    PROTO_REAL(proto_reduction, expected),
    PROTO_REAL(proto_reduction, relative_error),
    PROTO_REAL(proto_reduction, seconds),
    PROTO_REAL(proto_reduction, gbps),
    PROTO_REAL(proto_reduction, cpu_seconds),
    PROTO_REAL(proto_reduction, speedup),
    PROTO_REAL(proto_reduction, copy_gbps),
    PROTO_REAL(proto_reduction, copy_ratio),
};
PROTO_MESSAGE(proto_reduction, reduction_fields);

static const struct proto_field bandwidth_fields[] = {
    PROTO_REAL(proto_bandwidth, p20),
    PROTO_REAL(proto_bandwidth, median),
    PROTO_REAL(proto_bandwidth, p80),
};
PROTO_MESSAGE(proto_bandwidth, bandwidth_fields);

static const struct proto_field pdl_point_fields[] = {
    PROTO_COUNT(proto_pdl_point, n, .flags = PROTO_REQUIRED),
    PROTO_MAP(proto_pdl_point, plain, &proto_bandwidth_message),
    PROTO_MAP(proto_pdl_point, pdl, &proto_bandwidth_message),
    PROTO_BOOL(proto_pdl_point, graph, .flags = PROTO_ALWAYS),
    PROTO_BOOL(proto_pdl_point, correct, .flags = PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_pdl_point, pdl_point_fields);

static const struct proto_field probe_result_fields[] = {
    PROTO_TEXT(proto_probe_result, device, .flags = PROTO_REQUIRED),
    PROTO_ENUM(proto_probe_result, kind, proto_probe_names, .flags = PROTO_REQUIRED),
    PROTO_BOOL(proto_probe_result, passed, .flags = PROTO_ALWAYS),
    PROTO_BOOL(proto_probe_result, stored, .flags = PROTO_ALWAYS),
    PROTO_LIST(proto_probe_result, measurements, PROTO_MAX_PROBE_SHAPES,
               &proto_measurement_message),
    PROTO_OPTIONAL(proto_probe_result, reduce, &proto_reduction_message),
    PROTO_LIST(proto_probe_result, pdl, 64, &proto_pdl_point_message),
    PROTO_NOTES(proto_probe_result, notes, .flags = PROTO_ALWAYS),
};
PROTO_MESSAGE(proto_probe_result, probe_result_fields);
