/* The names of GPUs of which a GRES type is some part, as with Slurm's AutoDetect. */
#ifndef CLI_SLURM_TYPES_H
#define CLI_SLURM_TYPES_H

#include "client/cli/print/phrases.h"

/* nvidia_a100-sxm4-80gb */
struct phrase slurm_plain_name(const char *name);

/* nvidia_a100-sxm4-80gb_108sm, which tells apart cards of one name. */
struct phrase slurm_card_name(const char *name, int64_t sms);

/* nvidia_a100_3g.40gb: Slurm's own, from the driver's name for a MIG instance. */
struct phrase slurm_instance_name(const char *name, const char *profile);

/*
 * 0 if the type cannot mean that GPU. Of a node's types it has the highest: one that names its MIG
 * profile, and then the longest, so that an L40S is not taken for an l4. `profile` may be blank.
 */
size_t slurm_type_rank(const char *type, const char *name, const char *profile, int64_t sms);

#endif
