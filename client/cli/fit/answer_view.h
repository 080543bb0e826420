/* One answer, for people. */
#ifndef CLI_FIT_ANSWER_VIEW_H
#define CLI_FIT_ANSWER_VIEW_H

#include "client/cli/query_options.h"

/*
 * The device, the limits, the verdict if there is one, any advice, and the notes. The limits are
 * those of the figures as read, for which the session may be asked.
 */
void answer_print(struct session *session, const struct posed *posed,
                  const struct proto_answer *answer);

/* Drops the ranges of what the build leaves open. Returns whether there was one. */
bool answer_take_as_read(struct proto_query *query);

#endif
