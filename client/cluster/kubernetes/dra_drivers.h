/*
 * How the vendors' DRA drivers describe a device. Each name is made twice: here from what occd
 * knows, and by the scheduler, in CEL, from a ResourceSlice. A blank name cannot be made.
 */
#ifndef CLI_KUBERNETES_DRA_DRIVERS_H
#define CLI_KUBERNETES_DRA_DRIVERS_H

#include <stdio.h>

#include "client/cli/print/phrases.h"
#include "client/cluster/kubernetes/selector.h"
#include "proto/place.h"

/*
 * What all devices of its make have in common, with an SM count where the driver publishes one:
 * "NVIDIA H20", "NVIDIA H200 MIG 3g.71gb 60", "gfx942 cpx 38".
 */
struct phrase dra_model(const struct proto_placement_kind *kind);

/* What no other device has: "GPU-...", or "MIG-... 3g.71gb". AMD's driver publishes nothing such.
 */
struct phrase dra_identity(const struct proto_placement_kind *kind,
                           const struct proto_placement *device);

/*
 * What all devices on its board have, however that is partitioned: "GPU-...", or on AMD
 * "gfx942 0000:c1:00.0", which other nodes have too. occd does not know a MIG instance's.
 */
struct phrase dra_board(const struct proto_placement_kind *kind,
                        const struct proto_placement *device);

/* The scheduler's name for that board where a ResourceSlice lacks the attribute. */
struct phrase dra_unnamed_board(const struct proto_placement_kind *kind);

/*
 * Writes CEL that is false for all but the driver's GPUs, and binds those of `model`, `board` and
 * `identity` that the rule needs. No missing attribute makes it fail. A condition must follow, and
 * then the returned text.
 */
const char *dra_write_opening(FILE *stream, enum proto_vendor vendor,
                              const struct selector_rule *rule);

/* Names that NVIDIA's driver gives to GPUs which the catalog lists under another. Ends with NULL.
 */
extern const struct dra_product {
    const char *name;
    const char *entry; /* its id in the catalog */
} dra_other_products[];

#endif
