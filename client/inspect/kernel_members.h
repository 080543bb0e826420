/*
 * Each figure and flag of a struct inspect_kernel, for code that treats them all: merging copies,
 * saving a kernel, and telling shapes apart. Beside each is its rule in query/merge_copies.c.
 */
#ifndef INSPECT_KERNEL_MEMBERS_H
#define INSPECT_KERNEL_MEMBERS_H

/* clang-format off */
#define INSPECT_KERNEL_MEMBERS(MEMBER)                                                             \
    MEMBER(figures.regs, NEED)                                                                     \
    MEMBER(figures.agprs, MOST)                                                                    \
    MEMBER(figures.sgprs, NEED)                                                                    \
    MEMBER(figures.static_smem, NEED)                                                              \
    MEMBER(figures.smem, NEED)                                                                     \
    MEMBER(figures.stack, MOST)                                                                    \
    MEMBER(figures.spills, OWN)                                                                    \
    MEMBER(figures.sgpr_spills, OWN)                                                               \
    MEMBER(figures.barriers, NEED)                                                                 \
    MEMBER(figures.max_threads, BLOCK_BOUND)                                                       \
    MEMBER(figures.required_threads, BLOCK)                                                        \
    MEMBER(figures.cluster, CLUSTER)                                                               \
    MEMBER(figures.max_cluster, BOUND)                                                             \
    MEMBER(figures.wave, MODE)                                                                     \
    MEMBER(launch.threads, OWN)                                                                    \
    MEMBER(launch.blocks, OWN)                                                                     \
    MEMBER(launch.cluster, OWN)                                                                    \
    MEMBER(launch.carveout, OWN)                                                                   \
    MEMBER(launch.sms, OWN)                                                                        \
    MEMBER(launch.regs_max, OWN)                                                                   \
    MEMBER(launch.smem_below, OWN)                                                                 \
    MEMBER(launch.smem_above, OWN)                                                                 \
    MEMBER(launch.static_below, OWN)                                                               \
    MEMBER(launch.static_above, OWN)                                                               \
    MEMBER(recorded, OWN)                                                                          \
    MEMBER(setmaxnreg, SHOWN_MODE)                                                                 \
    MEMBER(waits, WAIT)                                                                            \
    MEMBER(waits_for, MOST)                                                                        \
    MEMBER(cu_mode, MODE)                                                                          \
    MEMBER(tensor_memory, NEED)                                                                    \
    MEMBER(cooperative, MOST)                                                                      \
    MEMBER(dynamic_stack, MOST)                                                                    \
    MEMBER(dynamic_smem, MOST)                                                                     \
    MEMBER(needs_cluster, MOST)                                                                    \
    MEMBER(no_dynamic_smem, BOUND)                                                                 \
    MEMBER(padded, MOST)                                                                           \
    MEMBER(partly_shown, MOST)                                                                     \
    MEMBER(smem_is_total, MOST)                                                                    \
    MEMBER(clustered, NEED)                                                                        \
    MEMBER(from_row, MOST)
/* clang-format on */

#endif
