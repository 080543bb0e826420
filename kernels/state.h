/* What the kernels and the worker share in device memory. The worker zeroes it before a launch. */
#ifndef KERNELS_STATE_H
#define KERNELS_STATE_H

#define ROLL_CLOSED 0x80000000u

/* A count of blocks that are resident together. See roll.h. */
struct roll {
    unsigned arrivals; /* with ROLL_CLOSED once a block has given up waiting */
    unsigned present;  /* the arrivals at that moment */
};

#define CENSUS_SM_IDS 4096

struct census_state {
    struct roll roll;
    unsigned sms[CENSUS_SM_IDS / 32]; /* a bit for each SM that a block ran on */
    /* Of hold.cu: its blocks beside the census, those before it, and those that gave up. */
    unsigned beside, before, expired;
};

/* A launch that completes is ready for another of the same grid. A roll that closed stays so. */
struct reduce_state {
    struct roll started;
    struct roll summed; /* AMD's grid barrier */
    float sum;
};

/* normalize.cu shares these with occd-driver-check. */

#define NORMALIZE_THREADS 1024
#define NORMALIZE_EACH 6 /* values that a thread keeps in registers */

/* The host zeroes it before a launch. */
struct normalize_state {
    struct roll roll;
    double sum_of_squares;
};

#endif
