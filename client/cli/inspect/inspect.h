/* What occ inspect lists, and what other commands borrow from it. */
#ifndef CLI_INSPECT_INSPECT_H
#define CLI_INSPECT_INSPECT_H

#include "client/cli/print/print.h"
#include "client/cli/query_options.h"

/* inspect.c: what other commands share with it */

/* Takes the value of --arch. `context` is a char[PROTO_TARGET_SIZE]. */
void take_target(void *context, const char *text);

/* As occd_rate(), with keys marked in the reasons. The ratings last until occ exits. */
struct occd_rating **rate_kernels(struct session *session, const struct occd_kernel *const *kernels,
                                  size_t count, const struct occd_query *launch, unsigned flags);

/* listing.c */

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

/* A listing's rows are all launches, or none is. */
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

/* Writes a map with the keys that occ inspect --json gives a rating. */
void rating_put_json(struct json *json, const char *key, const struct occd_rating *rating);

/* short_names.c: kernel names for a column, and the handles that stand for them */

#define SHORT_NAMES_MOST_ROOM 1000

/*
 * A text of at most `room` bytes for each kernel. One that --kernel would not take starts with the
 * kernel's handle. The array ends with NULL.
 */
char **short_names_make(const struct occd_kernel *const *kernels, size_t count, size_t room);

/*
 * Prints a table with a row for each kernel, whose blank last column gets its name. `spare` and
 * `usual` are as for table_fit().
 */
void short_names_print_table(struct table *table, const struct occd_kernel *const *kernels,
                             size_t count, const char *spare, size_t usual);

/* As occd_list_kernels(), but it dies on failure. The listing lasts as long as the build. */
const struct occd_listing *list_kernels(occd_build *build, const struct occd_search *search);

/*
 * What occd_build_open() takes for this --kernel: the symbol in these files if it is a handle, or
 * else the pattern itself. Dies if the handle names no one kernel.
 */
const char *handle_resolve(const char *pattern, const char *const *paths, size_t count);

#endif
