/*
 * Decodes as much of NVIDIA's machine code as finding waits takes. NVIDIA does not publish the
 * encodings: the tests hold them against nvdisasm.
 */
#ifndef INSPECT_NVIDIA_SASS_H
#define INSPECT_NVIDIA_SASS_H

#include "client/inspect/waits/loop.h"

#define INSPECT_SASS_SIZE 16 /* of an instruction */

/* The first place of each kind. */
enum inspect_sass_place {
    INSPECT_SASS_R = 0,
    INSPECT_SASS_UR = 256,
    INSPECT_SASS_P = 512,
    INSPECT_SASS_UP = 520,
    INSPECT_SASS_BARRIER = 528, /* the result of a block's vote */
    INSPECT_SASS_SHARED,
    INSPECT_SASS_STACK = 576, /* a place for each word, as far as they go round */
};

/* Whether the encodings of sm_<number> are known. */
bool inspect_knows_sass(int number);

struct inspect_code inspect_sass_code(struct inspect_bytes text, int number);

/* The bits of enum inspect_sign for a function's own code. */
unsigned inspect_sass_signs(const struct inspect_code *code);

#endif
