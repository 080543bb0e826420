/* What occ inspect lists, and the forms in which it does. */
#ifndef CLI_INSPECT_LISTING_H
#define CLI_INSPECT_LISTING_H

#include "client/cli/inspect/rate.h"
#include "client/cli/print/phrases.h"

struct listed {
    const struct occd_kernel *kernel;
    const struct occd_rating *rating; /* NULL if it was not asked for; its reason marks keys */
    size_t position;                  /* in the files */
};

struct listing {
    struct listed *rows;
    size_t count;
    const struct occd_device *device; /* or NULL */
    bool waits;                       /* the user asked for them */
};

/* Beyond this many rows, a summary stands for most of them. */
#define LISTING_MOST_ROWS 200

/* Its rows are all launches, or none is. */
static inline bool listing_has_launches(const struct listing *listing)
{
    return listing->count && listing->rows->kernel->recorded;
}

static inline bool listed_spills(const struct listed *row)
{
    return row->kernel->spills > 0 || row->kernel->sgpr_spills > 0;
}

static inline bool listed_is_rated(const struct listed *row)
{
    return row->rating && row->rating->known;
}

static inline struct phrase listed_limiters(const struct listed *row)
{
    return phrase_limiters((enum proto_vendor)row->kernel->vendor, (unsigned)row->rating->limiters);
}

/* The demangled name without its return type. */
static inline const char *listed_name(const struct listed *row)
{
    return row->kernel->demangled + row->kernel->brief_start;
}

void listing_print(const struct listing *listing);

/* The summary and the first rows, which are in the order of this --sort key. */
void listing_print_summary(const struct listing *listing, const char *order);

void listing_print_json(const struct listing *listing);
void listing_print_csv(const struct listing *listing);

#endif
