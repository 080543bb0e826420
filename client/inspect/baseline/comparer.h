/* The state of one occd_compare(). */
#ifndef INSPECT_BASELINE_COMPARER_H
#define INSPECT_BASELINE_COMPARER_H

#include "client/inspect/api/listed.h"

#define LARGEST_BLOCK 1024

enum side {
    OLD,
    NOW,
};

/* An entry of occ inspect --json. */
struct saved_row {
    const struct occd_kernel *kernel;
    int64_t threads, blocks_per_sm, capacity; /* unset if it was not rated */
    bool smem_was_open;
};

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

struct comparer {
    struct call *call;
    struct occd_query launch;
    struct occd_search search;
    const char *baseline;

    struct inspect_names names;
    struct inspect_file contents;    /* of the baseline */
    occd_build *builds[2];           /* by side; the old one is NULL for a baseline in JSON, */
    struct proto_buffer saved;       /* which has these rows instead */
    size_t entry;                    /* the number of the row that is being read */
    struct candidates everywhere[2]; /* for every target; listed when first needed */

    /* The GPU whose turn it is. Without the launch's device, that is each target of a build. */
    const char *target;
    const char *device; /* NULL if occd knows no such GPU */

    struct occd_comparison counts;
    size_t recognised; /* kernels that both builds have under one name */
    struct proto_buffer trials, findings;
    struct proto_notes notes;
};

/* pairing.c finds each kernel's older self, although symbols, folders and files have changed. */

/* The figures of a kernel that bear on how many of its blocks a GPU holds. */
#define FIGURE_COUNT 15
struct figures {
    struct {
        const char *name;
        int64_t value; /* 0 where the kernel has none */
    } items[FIGURE_COUNT];
};
struct figures pairing_figures(const struct occd_kernel *kernel);

/* Sets `name` and `traits`, under call_read() as it demangles. */
void pairing_describe(struct comparer *comparer, struct candidate *candidate);

/* The hash of those traits together. `traits` has bit (1 << enum trait) for each. */
uint64_t pairing_key(const struct candidate *candidate, unsigned traits);

/*
 * These three pair what is still unpaired, in this order. The first and the last need the ratings.
 * `elsewhere` are the new build's kernels for every target.
 */
void pairing_by_name(struct call *call, struct candidates olds, struct candidates news);
void pairing_find_dropped(struct call *call, struct candidates olds, struct candidates news,
                          struct candidates elsewhere);
void pairing_guess_renames(struct call *call, struct candidates olds, struct candidates news);

/* sides.c */

void comparer_read_baseline(struct comparer *comparer);

/* Lists the kernels that a GPU of this target would load, or all for NULL. */
struct candidates comparer_list(struct comparer *comparer, enum side side, const char *target);

/* trials.c */

/* Gives each candidate of both sides its `rating`. */
void comparer_rate(struct comparer *comparer, const struct candidates sides[2]);

/* Adds to `trials` the block sizes at which a new kernel and its partner are to be compared. */
void comparer_plan(struct comparer *comparer, const struct candidate *now);

/* Adds a finding for each pair that shows a loss, or may hide one. */
void comparer_try(struct comparer *comparer);

/* `unfinished` counts the new build's modules that offer this GPU only intermediate code. */
void comparer_report_dropped(struct comparer *comparer, const struct candidate *old,
                             size_t unfinished);

#endif
