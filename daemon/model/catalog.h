/* GPUs that can be named without being present. */
#ifndef MODEL_CATALOG_H
#define MODEL_CATALOG_H

#include "daemon/model/gpu.h"
#include "proto/base/set.h"

struct model_catalog_row {
    const char *id, *name, *arch;
    const char *partition; /* NULL for a whole GPU */
    const char *aliases;   /* other names, with '|' between them; may be NULL */
    uint16_t sms;
    uint16_t sms_max; /* 0 unless the name covers several counts; `sms` is then the fewest */
    uint16_t xcds;    /* 0 for a chip of one die */
    uint16_t sources; /* of the count, as a set of those that catalog_rows.c lists */
};

extern const struct model_catalog_row model_catalog_rows[];
extern const size_t model_catalog_row_count;

#define MODEL_CATALOG_ROOM 448
#define MODEL_CATALOG_ID_SLOTS 1024
#define MODEL_CATALOG_NAME_SLOTS 4096

/*
 * All but `by_id` is filled in at its first use, so pages that no request needs stay untouched. The
 * tables use open addressing, and a slot holds 1 + a row's position, or 0.
 */
struct model_catalog {
    size_t count;
    bool has_names;
    bool built[MODEL_CATALOG_ROOM];
    uint16_t by_id[MODEL_CATALOG_ID_SLOTS];
    uint16_t by_name[MODEL_CATALOG_NAME_SLOTS];
    struct model_gpu gpus[MODEL_CATALOG_ROOM];
};

/* The catalog starts as all zeros. */
void model_catalog_init(struct model_catalog *catalog);

/* The GPU at a position below `count`. It stays valid as long as the catalog. */
const struct model_gpu *model_catalog_at(struct model_catalog *catalog, size_t position);

/* The same GPU's device, for a listing: nothing is built. */
void model_catalog_describe(size_t position, struct proto_device *device);

/* The GPU with exactly this id, or NULL. */
const struct model_gpu *model_catalog_get(struct model_catalog *catalog, const char *id);

/*
 * The GPU that a person or a tool means by this name; an architecture, or a GPU with a target's
 * features, is built in `scratch`. Otherwise NULL, with an error that says how to describe it.
 */
const struct model_gpu *model_catalog_find(struct model_catalog *catalog, const char *name,
                                           struct model_gpu *scratch, struct proto_error *error);

/* A device that has nothing but a vendor's name, an architecture and its features. */
void model_describe(struct proto_device *device, const char *id, const char *name,
                    const char *arch);

/* Where a text's search begins in a table of `slots`. */
static inline size_t model_catalog_slot(const char *text, size_t slots)
{
    return hash_text(HASH_START, text) % slots;
}

#endif
