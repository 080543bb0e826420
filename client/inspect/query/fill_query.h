/* Puts a kernel's figures into a query, beside those that the user typed. */
#ifndef INSPECT_QUERY_FILL_QUERY_H
#define INSPECT_QUERY_FILL_QUERY_H

#include "client/inspect/kernel.h"
#include "proto/query.h"

/*
 * `kernel` holds the figures for the device, from inspect_figures_on(). A typed figure may ask what
 * would happen with another build. One that is lighter than this build sets the query's doubt.
 * `as_shown` is the caller's word that what the input does not show is absent.
 */
int inspect_fill_query(const struct inspect_kernel *kernel, const struct proto_device *device,
                       bool as_shown, struct proto_query *query, struct proto_notes *notes,
                       struct proto_error *error);

/* For a kernel whose image the device cannot load: says so, and fills only its recorded launch. */
void inspect_fill_unloadable(const struct inspect_kernel *kernel, const struct proto_device *device,
                             struct proto_query *query);

/* Keeps the first reason. */
void inspect_fill_doubt(struct proto_query *query, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
