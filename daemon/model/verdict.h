/* The model's entry points. Nothing under daemon/model does I/O or allocates. */
#ifndef MODEL_VERDICT_H
#define MODEL_VERDICT_H

#include "daemon/model/gpu.h"
#include "proto/answer.h"
#include "proto/probe.h"

/* Each gives a verdict if the query has a grid. A `brief` one gets only that and the capacities. */
enum model_question {
    MODEL_FIGURES, /* without notes */
    MODEL_OCCUPANCY,
    MODEL_LIMITER, /* with advice */
    MODEL_FIT,     /* needs a grid; with advice when that does not fit */
};

int model_answer(const struct model_gpu *gpu, const struct proto_query *query,
                 enum model_question question, struct proto_answer *answer,
                 struct proto_error *error);

/* Sets a measurement's `model`, `model_max` and `agrees`, from the rules alone. */
int model_judge(const struct proto_device *device, struct proto_measurement *measurement,
                struct proto_error *error);

#define MODEL_MAX_STEPS 256

/* The answers over all values of one resource, as far as they have been found. */
struct model_sweep {
    enum proto_axis over;
    int64_t current; /* the query's own value */
    size_t count;
    int differs_from; /* while above the last step: where that is known to have ended */
    struct proto_step steps[MODEL_MAX_STEPS];
};

void model_sweep_begin(struct model_sweep *sweep, enum proto_axis over);

/*
 * Does the work of one answer, so that the caller can stop between any two. False once the curve is
 * complete. The query must be one that model_answer() accepts.
 */
bool model_sweep_advance(const struct model_gpu *gpu, const struct proto_query *query,
                         struct model_sweep *sweep);

#endif
