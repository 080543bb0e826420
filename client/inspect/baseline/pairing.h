/* Finds each kernel's older self, although symbols, folders and the order of files have changed. */
#ifndef INSPECT_BASELINE_PAIRING_H
#define INSPECT_BASELINE_PAIRING_H

#include "client/inspect/kernel.h"

/* What two kernels may have in common. */
enum trait {
    TRAIT_NAME,    /* the demangled name and its source file, without what a build adds to it */
    TRAIT_BRIEF,   /* that name without its parameters */
    TRAIT_FAMILY,  /* and without its template arguments */
    TRAIT_FOLDER,  /* the name of the folder or the archive that holds the file */
    TRAIT_FILE,    /* the file's own name */
    TRAIT_LAUNCH,  /* the block and the dynamic shared memory, which tell Triton's variants apart */
    TRAIT_FIGURES, /* all of pairing_figures() */
    TRAIT_COUNT
};

enum pairing {
    PAIRING_NONE,
    PAIRING_SAME,    /* `partner` is the same kernel in the other build */
    PAIRING_RENAMED, /* it has another name, and may be the same kernel */
    PAIRING_DROPPED, /* it is in the new build, but only in an image that this GPU does not load */
};

/* A kernel of either build, with what the pairing knows of it. */
struct candidate {
    const struct occd_kernel *kernel;
    const struct inspect_name *name;  /* of its symbol as the source spelt it */
    const struct saved_row *saved;    /* if it is from JSON */
    const struct occd_rating *rating; /* for the caller's launch, or else its own largest block */
    uint64_t traits[TRAIT_COUNT];     /* a hash of each */
    enum pairing pairing;
    const struct candidate *partner;
};

struct candidates {
    struct candidate *items;
    size_t count;
    size_t unfinished; /* modules that were left out for having only intermediate code */
};

/* The figures of a kernel that bear on how many of its blocks a GPU holds. */
#define FIGURE_COUNT 15
struct figures {
    struct {
        const char *name;
        int64_t value; /* 0 where the kernel has none */
    } items[FIGURE_COUNT];
};
struct figures pairing_figures(const struct occd_kernel *kernel);

/* Sets `name` and `traits`, under inspect_run_reading() as it demangles. False without memory. */
bool pairing_describe(struct candidate *candidate, struct inspect_names *names);

/* The hash of those traits together. `traits` has bit (1 << enum trait) for each. */
uint64_t pairing_key(const struct candidate *candidate, unsigned traits);

/*
 * These three pair what is still unpaired, in this order, and return false without memory. The
 * first and the last need the ratings. `elsewhere` are the new build's kernels for every target.
 */
bool pairing_by_name(struct candidates olds, struct candidates news);
bool pairing_find_dropped(struct candidates olds, struct candidates news,
                          struct candidates elsewhere);
bool pairing_guess_renames(struct candidates olds, struct candidates news);

#endif
