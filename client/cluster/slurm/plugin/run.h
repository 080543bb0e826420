/* Runs occ with the caller's rights, and collects what it prints. */
#ifndef SLURM_RUN_H
#define SLURM_RUN_H

#include <stdio.h>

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

#endif
