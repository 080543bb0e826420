/* A pod's required nodeAffinity. A node must meet every requirement of any one term. */
#ifndef CLI_KUBERNETES_AFFINITY_H
#define CLI_KUBERNETES_AFFINITY_H

#include "client/cluster/kubernetes/labels.h"

/* Sorted and without repeats. All zeros is an empty one. */
struct label_set {
    struct label *items;
    size_t count;
};

void label_set_add(struct label_set *set, const char *value);
bool label_set_has(const struct label_set *set, const char *value);

struct affinity_requirement {
    char key[64];
    const char *test; /* Kubernetes' operator */
    struct label_set values;
};

struct affinity_term {
    struct affinity_requirement requirements[LABEL_KIND_SLOTS + 3];
    size_t count;
};

/* All zeros is one that no node meets. */
struct affinity {
    struct affinity_term terms[LABEL_MODE_COUNT + 2];
    size_t count;
};

/* The caller gives it at least one requirement. */
struct affinity_term *affinity_add_term(struct affinity *affinity);

/* The label must have one of the values that the caller adds to the returned set. */
struct label_set *affinity_require(struct affinity_term *term, const char *name);

/* Adds to every term that the node does not share its GPUs by MPS. */
void affinity_avoid_mps(struct affinity *affinity);

/* Prints it as YAML or JSON, and releases it. */
void affinity_print(struct affinity *affinity, bool json);

#endif
