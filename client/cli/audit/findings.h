/* The rules that make a finding of a launch and its room, and put findings in order. */
#ifndef CLI_AUDIT_FINDINGS_H
#define CLI_AUDIT_FINDINGS_H

#include "client/cli/audit/audit.h"

enum audit_finding audit_finding_of(const struct audit_case *item);

static inline bool audit_exceeds(const struct audit_room *room)
{
    return proto_given(room->capacity_max) && room->blocks > room->capacity_max;
}

/* It is this very launch that finished although its grid was not resident at once. */
bool audit_ran_in_waves(const struct audit_case *item);

/* Whether only the launches that overlapped it keep it from fitting. */
bool audit_is_only_crowded(const struct audit_case *item);

/* Counts the subjects, chooses the featured case of each, and sorts them. */
void audit_rank(struct audit *audit);

enum cli_status audit_status(const struct audit *audit);

#endif
