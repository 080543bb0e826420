/* From a kernel or a recorded launch to a query. */
#ifndef INSPECT_QUERY_QUERY_H
#define INSPECT_QUERY_QUERY_H

#include "client/inspect/collection.h"
#include "client/inspect/kernel.h"
#include "proto/query.h"

/*
 * Puts a kernel's figures into a query, beside those that the user typed. `kernel` holds the
 * figures for the device, from inspect_figures_on(). A typed figure may ask what would happen with
 * another build. One that is lighter than this build sets the query's doubt. `as_shown` is the
 * caller's word that what the input does not show is absent.
 */
int inspect_fill_query(const struct inspect_kernel *kernel, const struct proto_device *device,
                       bool as_shown, struct proto_query *query, struct proto_notes *notes,
                       struct proto_error *error);

/* For a kernel whose image the device cannot load: says so, and fills only its recorded launch. */
void inspect_fill_unloadable(const struct inspect_kernel *kernel, const struct proto_device *device,
                             struct proto_query *query);

/* Sets the query's doubt, unless it has one. */
void inspect_fill_doubt(struct proto_query *query, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A recorded launch, joined by its name to the kernel of a build that it would run. */
struct inspect_row {
    const struct inspect_launched *launched;
    struct inspect_kernel kernel; /* with its launch; before inspect_figures_on() */
    bool joined;
};

/* In the order of the collection's launches. The caller frees `rows`. */
struct inspect_rows {
    struct inspect_row *rows;
    size_t count;
};

/*
 * The launches that match the collection's pattern, by their own name or their kernel's. Kernels
 * are those for the search's device, or else for the GPU that ran each launch. Where that is not
 * known either, it is taken to be the search's `arch`. Fails only without memory.
 */
int inspect_join(struct inspect_collection *collection, const struct inspect_search *search,
                 struct inspect_rows *rows, struct proto_error *error);

#define INSPECT_MOST_CANDIDATES 12

struct inspect_chooser {
    struct inspect_collection *collection;
    const char *pattern; /* the collection's */
    bool as_shown;
};

/*
 * Fills in what the query leaves unset, from the image that the driver would load on this device
 * (by its vendor, arch and target). Remarks are added to `notes`. When several kernels with
 * different resources match, it fails with PROTO_INVALID and lists them in `candidates`.
 */
int inspect_choose_kernel(const struct inspect_chooser *chooser, const struct proto_device *device,
                          struct proto_query *query, struct proto_notes *notes,
                          struct proto_notes *candidates, struct proto_error *error);

/*
 * Orders one or more kernels by name, and keeps those that bear the pattern as their name, if any
 * does. Returns the number of each one's variant, counted from 0 as they first appear; copies with
 * the same resources share one. The caller frees the array. NULL without memory.
 */
size_t *inspect_number_variants(struct inspect_found *found, const char *pattern);

/* Adds the note that says which kernel a query is about. */
void inspect_note_kernel(const struct inspect_kernel *kernel, struct proto_notes *notes);

/* Ends a list that has the first INSPECT_MOST_CANDIDATES of `count`. */
void inspect_note_unlisted(size_t count, struct proto_notes *candidates);

/*
 * As inspect_choose_kernel(), for a recorded launch. Returns 1 once the query is filled. 0 if the
 * builds' kernels are meant: no recording was asked for, or no launch matches.
 */
int inspect_choose_launch(const struct inspect_chooser *chooser, const struct proto_device *device,
                          struct proto_query *query, struct proto_notes *notes,
                          struct proto_notes *candidates, struct proto_error *error);

#endif
