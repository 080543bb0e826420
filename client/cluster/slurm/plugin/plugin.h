/* The parts of the SPANK plugin. Slurm's symbols are those of the program that loads it. */
#ifndef SLURM_PLUGIN_H
#define SLURM_PLUGIN_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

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

/* run.c */

/* The exit statuses of occ. */
enum run_status {
    RUN_OK = 0,
    RUN_DOES_NOT_FIT = 1,
    RUN_BAD_INPUT = 2,
    RUN_UNCERTAIN = 3,
    RUN_UNAVAILABLE = 4, /* also if occ did not start, or died */
};

struct run {
    enum run_status status;
    char *output, *errors; /* never NULL; released by run_free() */
};

/* Both lists end with NULL. `write_input` may be NULL. */
void run_occ(struct run *run, const char *const *arguments, char *const *environment,
             void (*write_input)(FILE *stream));

void run_free(struct run *run);

/* settings.c */

struct settings {
    char occ[PATH_MAX];
    char socket[PATH_MAX];
    const char *inventory; /* borrowed; blank for the daemon's own */
    bool tolerate_absence;
    int wait_seconds;    /* for a faulty node to recover */
    int requeue_seconds; /* after a job's start; 0 for never */
};

/* `node` takes the place of %n in the socket's path. On failure it tells the user why. */
bool settings_read(struct settings *settings, int count, char **words, const char *node);

/* requeue.c */

struct requeue_request {
    uint32_t job;
    const char *node;
    bool is_script;      /* the task is the batch script, and not one of a step */
    bool node_is_faulty; /* else it only disagrees with the placement */
    int latest_seconds;  /* after the job's start; an older job has work to lose */
};

/* Tells the user what becomes of the job. The task must end afterwards, whatever that is. */
void requeue_job(const struct requeue_request *request);

/* steps.c */

/*
 * In an srun that starts a job. NULL, unless the filter must keep a type out of the per-node
 * request: then the fields that srun does not repeat in its step, job and perhaps task.
 */
const char *steps_prepare_first(void);

/* In an srun within a job. */
void steps_prepare_next(void);

/* On the node: takes what those have set out of a task's variables. */
void steps_clean_task(spank_t spank);

#endif
