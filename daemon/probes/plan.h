/* Turns a probe request into what the worker is to run. */
#ifndef PROBES_PLAN_H
#define PROBES_PLAN_H

#include "daemon/model/gpu.h"
#include "proto/probe.h"

/*
 * Checks the request against the GPU and fills in defaults. Its shapes then lie in `shapes`, which
 * has room for PROTO_MAX_PROBE_SHAPES.
 */
int probe_plan(const struct model_gpu *gpu, struct proto_probe_request *request,
               struct proto_probe_shape *shapes, struct proto_error *error);

/* Sets a measurement's `model`, `model_max` and `agrees`, also if it has a `setup`. */
int probe_compare(const struct proto_device *device, struct proto_measurement *measurement,
                  struct proto_error *error);

#endif
