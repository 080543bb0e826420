/* A query's kernel at both ends of what is known about it. */
#ifndef MODEL_KERNEL_H
#define MODEL_KERNEL_H

#include "daemon/model/occupancy.h"

/* `stated` has the figures that were given, and the worst SGPR count if that was not. */
struct model_kernel {
    struct model_block worst, stated, best;
    struct model_occupancy at_worst, at_stated, at_best;
};

/* Whether no assignment of its warpgroups has the registers that their setmaxnreg asks for. */
static inline bool model_setmaxnreg_hangs(const struct proto_query *query,
                                          const struct model_kernel *kernel)
{
    return model_reg_cost(&kernel->worst) < query->build.setmaxnreg_regs_min && !query->doubt[0];
}

/* Fails as model_read_kernel() does. */
int model_bound_kernel(const struct model_gpu *gpu, const struct proto_query *query,
                       struct model_kernel *kernel, struct proto_error *error);

#endif
