/* What occ does for Kubernetes: a node's labels, a pod's affinity and the selectors of a claim. */
#ifndef CLUSTER_KUBERNETES_H
#define CLUSTER_KUBERNETES_H

#include "client/cli/print/print.h"
#include "client/cluster/placement/placement.h"

/* Writes a feature file for Node Feature Discovery, which makes each line a label of the node. */
void labels_write(FILE *stream, const struct proto_export *export);

/* These print a nodeAffinity, or DRA's selectors. `vendor` is as for query_options_catalog(). */
enum cli_status affinity_from_inventory(struct placer *placer);
enum cli_status affinity_from_catalog(struct placer *placer, enum proto_vendor vendor);
enum cli_status selector_from_inventory(struct placer *placer);
enum cli_status selector_from_catalog(struct placer *placer, enum proto_vendor vendor);

/* labels.c. A pod may get any GPU of its node, so each label holds for all of them. */

/* Node Feature Discovery allows this namespace under any configuration. */
#define LABEL_PREFIX "feature.node.kubernetes.io/occd."

/* A node with more kinds of GPU than this is known by its profile alone. */
#define LABEL_KIND_SLOTS 4
#define LABEL_NO_KIND "none"

/* A valid value of a label. */
struct label {
    char text[64];
};

/* The states of sramecc and xnack, which decide the image that an AMD GPU loads. */
#define LABEL_MODE_COUNT 4
extern const struct label_mode {
    const char *features, *value;
} label_modes[LABEL_MODE_COUNT];

/* Typical GPUs of one kind answer alike. A kind is sm_90-132, or with 8 dies gfx942-304-8. */
struct label label_kind(const struct proto_device *device);

/* What an affinity needs to know of a node. All zeros is a node without GPUs. */
struct label_node {
    bool unconfirmed; /* some GPU's properties are in doubt: nothing below may be published */
    bool atypical, atypical_cooperative;
    size_t kind_count; /* above LABEL_KIND_SLOTS for too many */
    struct label kinds[LABEL_KIND_SLOTS];
    struct proto_buffer digests; /* one uint64_t for each distinct GPU */
};

/* The digest covers all that can change an answer. This anonymizes the device's measurements. */
uint64_t label_digest(const struct proto_device *device);

void label_add_gpu(struct label_node *node, const struct proto_device *device, uint64_t digest);

/* Whether its kinds tell what fits on the node. */
bool label_has_kinds(const struct label_node *node);

/* Nodes with the same profile give the same answers. This releases the node's digests. */
struct label label_take_profile(struct label_node *node);

/* survey.c */

#define EVERY_MODE ((1u << LABEL_MODE_COUNT) - 1)

/* Writes the names from `first` to `end` as ["a", "b"]. `column` is where it starts. */
void names_write(FILE *stream, const struct names *names, size_t first, size_t end, int column,
                 int indent);

/* An entry of the catalog in one mode, or in all if its mode cannot matter. */
struct surveyed {
    const char *name;
    const struct proto_device *entry;
    const char *features; /* of the mode, or blank */
    unsigned modes;       /* a bit for each of label_modes */
    int64_t sms;
    enum proto_verdict verdict;
};

/* What the catalog says of a grid, under the names by which the cluster knows GPUs. */
struct survey {
    struct placer *placer;
    struct proto_buffer asked; /* of struct surveyed */
    bool cooperative;          /* the launch is, by the flag or by a binary */
    bool uncertain;
    struct proto_refusals refusals;
};

/*
 * Adds an entry of the catalog under that name. A name that several entries share fits only if they
 * all do. `sms` picks the larger cards of a range, or is unset.
 */
void survey_add(struct survey *survey, const char *name, const struct proto_device *entry,
                int64_t sms);

/* Asks about all that were added, since a job takes one audit for them all. */
void survey_ask(struct survey *survey);

/* The modes in which the grid is not known to fit that name: all, if the catalog lacks it. */
unsigned survey_failing_modes(const struct survey *survey, const char *name);

/* Ends a placement. If it `admits` nothing, this says that the `output` matches no `place`. */
enum cli_status survey_conclude(struct survey *survey, bool admits, const char *place,
                                const char *output);

/*
 * dra_drivers.c: how the vendors' DRA drivers describe a device. Each name is made twice: here from
 * what occd knows, and by the scheduler, in CEL, from a ResourceSlice. One that cannot be made is
 * blank.
 */

/*
 * What all devices of one make share, with an SM count where the driver publishes one:
 * "NVIDIA H20", "NVIDIA H200 MIG 3g.71gb 60", "gfx942 cpx 38".
 */
struct phrase dra_model(const struct proto_placement_kind *kind);

/* A device's unique name is "GPU-..." or "MIG-... 3g.71gb". AMD's driver publishes none. */
struct phrase dra_identity(const struct placed_gpu *gpu);

/*
 * What all devices on one board share, however that is partitioned: "GPU-...", or on AMD
 * "gfx942 0000:c1:00.0", which other nodes have too. occd does not know a MIG instance's board.
 */
struct phrase dra_board(const struct placed_gpu *gpu);

/* The scheduler's name for a board where a ResourceSlice lacks the attribute. */
struct phrase dra_unnamed_board(const struct proto_placement_kind *kind);

/*
 * Writes CEL that is false for all but the driver's GPUs. It binds `model` for these models, and
 * with `names_devices` also `board` and `identity`. No missing attribute makes it fail. A condition
 * must follow, and then the returned text.
 */
const char *dra_write_opening(FILE *stream, enum proto_vendor vendor, const struct names *models,
                              bool names_devices);

/* NVIDIA's driver names these GPUs otherwise than the catalog does. The list ends with NULL. */
extern const struct dra_product {
    const char *name;
    const char *entry; /* its id in the catalog */
} dra_other_products[];

#endif
