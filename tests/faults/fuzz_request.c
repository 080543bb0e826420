/*
 * The daemon's request path. The first byte chooses how the rest is cut into writes. An input that
 * holds the loop too long is a fault too.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/faults/rig.h"

/* The promise is 25 ms. The sanitizers slow what is not sliced by far more than this allows for. */
#define LONGEST_PASS_SECONDS (4 * 0.025)
#define TRIES 3 /* ASan pauses now and then */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the longest pass of the loop. */
static double run(const uint8_t *data, size_t size)
{
    static struct rig *rig;

    if (!rig)
        rig = rig_start("", rig_honest_worker);
    uint64_t changes = rig->daemon.discovery.store.syncs;
    rig_connect(rig);
    rig_exchange(rig, (const char *)data + 1, size - 1, size / (data[0] % 8 + 1u) + 1);
    rig_check_replies(rig);
    double longest = rig->longest_pass;
    /* So that a fault can be repeated from one input. */
    if (rig->daemon.discovery.store.syncs != changes) {
        rig_stop(rig);
        rig = NULL;
    }
    return longest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    double longest;

    for (int tries = 1; size > 0 && (longest = run(data, size)) > LONGEST_PASS_SECONDS; tries++) {
        if (tries == TRIES) {
            fprintf(stderr, "a slow input: it held the loop for %.0f ms\n", longest * 1e3);
            abort();
        }
    }
    return 0;
}
