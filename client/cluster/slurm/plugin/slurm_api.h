/* Slurm's interface, alike in every release. Its symbols are those of the program that loads us. */
#ifndef SLURM_SLURM_API_H
#define SLURM_SLURM_API_H

/* Later releases name a job by a struct, and take its number only with this. */
#define SLURM_BACKWARD_COMPAT

#pragma GCC visibility push(default)
#include <slurm/slurm.h>
#include <slurm/spank.h>
#pragma GCC visibility pop

/* NULL on failure. It lives in `*jobs`, which starts as NULL and the caller frees. */
static inline const slurm_job_info_t *load_job(uint32_t number, job_info_msg_t **jobs)
{
    slurm_load_job(jobs, number, SHOW_ALL);
    /* The other parts of an array or a heterogeneous job may come with it. */
    for (uint32_t i = 0; *jobs && i < (*jobs)->record_count; i++) {
        if ((*jobs)->job_array[i].job_id == number)
            return &(*jobs)->job_array[i];
    }
    return NULL;
}

#endif
