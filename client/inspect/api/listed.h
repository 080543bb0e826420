/* What stands behind the public types. */
#ifndef INSPECT_API_LISTED_H
#define INSPECT_API_LISTED_H

#include "client/inspect/collection.h"
#include "client/inspect/occd_inspect.h"
#include "client/inspect/query/query.h"

/* What stands behind a struct occd_kernel. */
struct inspect_listed {
    struct occd_kernel shown;
    struct inspect_kernel kernel; /* as it was read, before inspect_figures_on() */
    /* The images of its module, of which the driver loads one. Its own may be among them. */
    const struct inspect_image *group;
    size_t group_size;
    char arch[PROTO_TARGET_SIZE];
    struct occd_launch_record record; /* if the kernel is `recorded` */
};

static inline const struct inspect_listed *inspect_listed(const struct occd_kernel *shown)
{
    return (const struct inspect_listed *)shown;
}

/*
 * Makes `shown` from `kernel`, and of `record` what the kernel holds. `assumed` is borrowed: the
 * target, where its image names none.
 */
void inspect_show(struct inspect_listed *listed, const char *assumed);

/*
 * 1 if the device would load this kernel's image, and 0 if it can load none of the module's.
 * Fails if it would load another.
 */
int inspect_check_loading(const struct inspect_listed *listed, const struct proto_device *device,
                          struct proto_error *reason);

/* The kernel of an entry of occ inspect --json, which the caller frees. */
struct json_t;
struct occd_kernel *inspect_read_row(struct call *call, const struct json_t *entry);

/* A path or a name that was added. The collection's files are in the order of their inputs. */
struct inspect_input {
    char *name;
    size_t first_file;
};

struct occd_build {
    struct inspect_collection *collection;
    const char *pattern;        /* or NULL */
    struct proto_buffer inputs; /* of struct inspect_input */
    bool finds_waits;
    struct inspect_interest interest;
    bool searched; /* kernels now point to their images, which must not move */
};

static inline size_t inspect_failure_count(const struct inspect_collection *collection)
{
    return ARRAY_COUNT(struct proto_error, collection->failures);
}

#endif
