/* What occ fit, occupancy, limiter and sweep share: asking, and the views of an answer. */
#ifndef CLI_FIT_VIEWS_H
#define CLI_FIT_VIEWS_H

#include "client/cli/print/print.h"
#include "client/cli/query_options.h"

/* occd_fit(), occd_occupancy() or occd_limiter(). */
typedef int fit_call(occd_client *client, const struct occd_query *query,
                     struct occd_answer **answer);

/* What it points to lasts until occ exits. */
struct reply {
    struct occd_question *question; /* NULL if the options rule the kernel out */
    struct occd_answer *answer;     /* NULL if there is a refusal */
    struct proto_notes notes;       /* the daemon's and the readers', with keys spelt as options */
    struct proto_error refusal;
};

/*
 * Makes the question as query_options_question() does, and asks it. A query that is not valid for
 * this device or this kernel leaves a refusal. Any other failure ends the process.
 */
void reply_ask(const struct query_options *options, struct session *session, fit_call *call,
               const struct proto_device *device, const struct occd_kernel *kernel,
               struct reply *reply);

/* The two halves of reply_ask(), between which the caller may change the question. */
void reply_begin(const struct query_options *options, struct session *session,
                 const struct proto_device *device, const struct occd_kernel *kernel,
                 struct reply *reply);
void reply_send(struct session *session, fit_call *call, struct reply *reply);

/* What an answer is about. */
struct asked {
    const struct occd_device *device;
    const struct occd_query *query;
};

/*
 * The device, the limits, the verdict if there is one, any advice, and the notes. The limits are
 * those of the figures as read, for which the session may be asked.
 */
void answer_print(struct session *session, const struct occd_device *device,
                  const struct reply *reply);

/* Writes the protocol's keys. */
void answer_put_json(struct json *json, const char *key, const struct reply *reply);

/* These print a table or a JSON array, and return the status of the worst verdict. */
enum cli_status table_of_gpus(const struct query_options *options, struct session *session,
                              fit_call *call, struct proto_list gpus);
enum cli_status table_of_variants(struct query_options *options, struct session *session,
                                  fit_call *call);

struct sweep_curve {
    enum occd_axis over;
    struct occd_step **steps; /* from occd_sweep() */
};

void sweep_print(const struct asked *asked, const struct sweep_curve *curves, size_t count);
void sweep_print_csv(const struct sweep_curve *curves, size_t count);
void sweep_put_json(struct json *json, const struct sweep_curve *curves, size_t count);
void sweep_write_svg(FILE *stream, const struct asked *asked, const struct occd_answer *answer,
                     const struct sweep_curve *curves, size_t count);

#endif
