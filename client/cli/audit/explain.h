/* An audit in words, which the text, the JSON and the page share. */
#ifndef CLI_AUDIT_EXPLAIN_H
#define CLI_AUDIT_EXPLAIN_H

#include "client/cli/audit/question.h"

struct audit_explanation {
    struct phrase launch, capacity, cause;
    struct phrase change; /* blank where there is nothing to mend */
    struct proto_notes notes;
};

/* Asks the daemon again. `question` is left as the one that decided, or with a refusal. */
void audit_explain(struct audit *audit, const struct audit_case *item,
                   struct audit_question *question, struct audit_explanation *explanation);

/* too large, suspect, limit, safe */
const char *audit_finding_phrase(enum audit_finding finding);

/* grid sync, polls */
const char *audit_need_phrase(enum audit_need need);

/* on NVIDIA H20 (sm_90, 78 SMs), and on 3 more of 12 GPUs */
struct phrase audit_where(const struct audit *audit, const struct audit_subject *subject);

/* The line that counts everything, and then each limit of the audit itself. */
void audit_summarize(const struct audit *audit, struct proto_notes *lines);

#endif
