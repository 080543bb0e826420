/* From a kernel or a recorded launch to a query. */
#ifndef INSPECT_QUERY_QUERY_H
#define INSPECT_QUERY_QUERY_H

#include "client/inspect/api/call.h"
#include "client/inspect/collection.h"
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

/* In the order of the collection's launches. */
struct inspect_rows {
    struct inspect_row *rows;
    size_t count;
};

/*
 * The launches that match the collection's pattern, by their own name or their kernel's. Kernels
 * are those for the search's device, or else for the GPU that ran each launch. Where that is not
 * known either, it is taken to be the search's `arch`.
 */
struct inspect_rows inspect_join(struct call *call, struct inspect_collection *collection,
                                 const struct inspect_search *search);

/* inspect_find() within a call. */
struct inspect_found inspect_search(struct call *call, struct inspect_collection *collection,
                                    const struct inspect_search *search);

/* Reads a caller's query but for its `device` and `with`, and checks its ranges. */
void inspect_read_query(struct call *call, const struct occd_query *given,
                        struct proto_query *query);

/* A query while it gets the figures of a source, for one device. */
struct inspect_filling {
    struct call *call;
    struct occd_source source;
    struct proto_device device; /* by its vendor, arch and target */
    struct proto_query query;
    struct proto_notes notes;
};

/*
 * Fills in what the query leaves unset, from the launch or else the kernel that the source's build
 * has for the device. When several with different resources match, it fails with candidates.
 */
void inspect_choose(struct inspect_filling *filling);

/*
 * Orders one or more kernels by name, and keeps those that bear the pattern as their name, if any
 * does. Returns the number of each one's variant, counted from 0 as they first appear; copies with
 * the same resources share one.
 */
size_t *inspect_number_variants(struct call *call, struct inspect_found *found,
                                const char *pattern);

/* Adds the note that says which kernel a query is about. */
void inspect_note_kernel(const struct inspect_kernel *kernel, struct proto_notes *notes);

#endif
