/* What normalize.cu and occd-driver-check share. */
#ifndef KERNELS_NORMALIZE_H
#define KERNELS_NORMALIZE_H

#include "kernels/state.h"

#define NORMALIZE_THREADS 1024
#define NORMALIZE_EACH 6 /* values that a thread keeps in registers */

/* The host zeroes it before a launch. */
struct normalize_state {
    struct roll roll;
    double sum_of_squares;
};

#endif
