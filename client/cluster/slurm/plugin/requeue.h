/* Sends a batch job back to the queue from one of its tasks, with its owner's rights. */
#ifndef SLURM_REQUEUE_H
#define SLURM_REQUEUE_H

#include <stdbool.h>
#include <stdint.h>

struct requeue_request {
    uint32_t job;
    const char *node;
    bool is_script;      /* the task is the batch script, and not one of a step */
    bool node_is_faulty; /* else it only disagrees with the placement */
    int latest_seconds;  /* after the job's start; an older job has work to lose */
};

/* Tells the user what becomes of the job. The task must end afterwards, whatever that is. */
void requeue_job(const struct requeue_request *request);

#endif
