/* Between the public structs, of this version or an earlier one, and those of the wire. */
#ifndef LIB_REQUEST_H
#define LIB_REQUEST_H

#include "client/lib/occd.h"
#include "proto/query.h"

struct request {
    const char *device; /* the caller's name for it, which is not yet in `query` */
    struct proto_query query;
    struct proto_shape with[PROTO_MAX_WITH];
};

/* The size of the struct as the caller was compiled with it. 0 for NULL. */
static inline size_t request_size(const struct occd_query *query)
{
    return query ? query->size : 0;
}

/* Fails unless this version can read a struct of that size. */
int request_check_size(size_t size, struct proto_error *error);

/* An entry of a caller's array, whose first entry has passed that check. */
static inline const struct occd_query *request_entry(const struct occd_query *array, size_t index)
{
    return (const struct occd_query *)((const char *)array + index * array->size);
}

/* `size` is the query's, or that of the first of its array. Members that it lacks are not given. */
int request_read(const struct occd_query *from, size_t size, struct request *request,
                 struct proto_error *error);

/* The same without `device` and `with`. */
int request_read_own(const struct occd_query *from, struct proto_query *to,
                     struct proto_error *error);

/* The other way, for the members that the struct's size has room for. It borrows the texts. */
void request_write(const struct proto_query *from, struct occd_query *to);

/* Whether a struct of that size has a member for each key that the query gives. */
bool request_holds(size_t size, const struct proto_query *query);

/* Fails on a figure that the wire's own table refuses, with no need of a daemon. */
int request_check_ranges(const struct proto_query *query, struct proto_error *error);

/* The public form of a device, which borrows its texts. */
struct occd_device request_show_device(const struct proto_device *device);

#endif
