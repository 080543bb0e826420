/* occ status --check: whether the service can answer for this node's GPUs, in one line. */
#ifndef CLI_ADMIN_HEALTH_H
#define CLI_ADMIN_HEALTH_H

#include "client/cli/print/print.h"
#include "client/cli/session.h"
#include "proto/status.h"

/* Prints the line within the session's timeout. The result is CLI_OK or CLI_FAILED. */
enum cli_status health_check(struct session *session, int64_t expected_gpus);

bool health_has_vendor_in(const struct proto_status *status, enum proto_outcome state);

/* Returns a phrase such as "found 7 GPUs, expected 8". */
struct phrase health_shortfall(const struct proto_status *status, int64_t expected_gpus);

#endif
