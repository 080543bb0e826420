/* The selectors of a request in a ResourceClaim. dra_drivers.h has the names that they test. */
#ifndef CLI_KUBERNETES_SELECTOR_H
#define CLI_KUBERNETES_SELECTOR_H

#include "proto/base/target.h"
#include "proto/codec/codec.h"

/* It owns copies of its names, which may be many. All zeros is an empty one. */
struct name_set {
    char **items;
    size_t count, capacity;
    bool sorted;
};

/* A blank name is not added. */
void name_set_add(struct name_set *set, const char *name);
bool name_set_has(struct name_set *set, const char *name);
void name_set_free(struct name_set *set);

/* A device of a listed model passes unless its board is barred. Any other needs its identity. */
struct selector_rule {
    struct name_set models, barred_boards, identities;
};

/* All zeros is one that no device passes. */
struct selector {
    struct selector_rule rules[PROTO_VENDOR_COUNT + 1]; /* by vendor */
};

/* Releases its names, and leaves one that no device passes. */
void selector_clear(struct selector *selector);

/* Prints it as YAML or JSON, and releases it. Dies if it is more than Kubernetes takes. */
void selector_print(struct selector *selector, bool json);

#endif
