/* What Kubernetes is told about a node. A pod may get any of its GPUs, so each label is of all. */
#ifndef CLI_KUBERNETES_LABELS_H
#define CLI_KUBERNETES_LABELS_H

#include <stdio.h>

#include "client/cli/session.h"
#include "proto/place.h"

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

/* Its place in label_modes, or LABEL_MODE_COUNT for a target that states none of them. */
size_t label_mode_of(const char *target);

/* Any text, with dashes for the characters that a label cannot hold. */
struct label label_of_text(const char *text);

/* sm_90-132, or with several dies gfx942-304-8. Typical GPUs of one kind answer alike. */
struct label label_kind(const struct proto_device *device);

/* The facts that an affinity rests on. All zeros is a node without GPUs. */
struct label_node {
    bool unconfirmed; /* some GPU's properties are in doubt: nothing below may be published */
    bool atypical, atypical_cooperative;
    size_t kind_count; /* above LABEL_KIND_SLOTS for too many */
    struct label kinds[LABEL_KIND_SLOTS];
    struct proto_buffer digests; /* one uint64_t for each distinct GPU */
};

/* Of all that can change an answer. It anonymizes the device's measurements. */
uint64_t label_digest(const struct proto_device *device);

void label_add_gpu(struct label_node *node, const struct proto_device *device, uint64_t digest);

/* Whether its kinds tell what fits on the node. */
bool label_has_kinds(const struct label_node *node);

/* Nodes with the same profile give the same answers. This releases the node's digests. */
struct label label_take_profile(struct label_node *node);

/* occ export --format nfd */
void export_write_nfd(FILE *stream, const struct proto_export *export);

/* Puts the listed GPUs in doubt if a vendor's driver failed, since it may hide others. */
void export_doubt_if_incomplete(struct session *session, struct proto_list devices);

#endif
