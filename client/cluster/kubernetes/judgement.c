#include "client/cluster/kubernetes/judgement.h"

#include <stdlib.h>

#include "client/cli/print/phrases.h"

static enum proto_verdict ask(struct session *session, const struct proto_query *query,
                              struct judgement *judgement)
{
    const msgpack_object *result =
        exchange_call(session_client(session), "fit", &proto_query_message, query);
    struct proto_answer answer;

    if (proto_is_refused(&judgement->refusals, result ? NULL : &session->client->error, &answer))
        return answer.verdict;
    session_decode(session, result, &proto_answer_message, &answer);
    judgement->uncertain |= answer.verdict == PROTO_UNCERTAIN;
    judgement->cooperative |= query->launch == PROTO_COOPERATIVE;
    return answer.verdict;
}

size_t judgement_add(struct query_options *options, struct session *session,
                     struct proto_device device, struct judgement *judgement)
{
    bool mode_matters = device.vendor == PROTO_AMD && query_options_reads_builds(options);
    struct label kind = label_kind(&device);
    enum proto_verdict verdict = PROTO_DOES_NOT_FIT;
    size_t fitting = 0;

    label_set_add(&judgement->tried, kind.text);
    for (size_t mode = 0; mode < LABEL_MODE_COUNT; mode++) {
        struct proto_notes notes = {0};
        struct proto_query query;

        if (mode_matters)
            PROTO_SET_TEXT(device.target,
                           phrase_format("%s%s", device.arch, label_modes[mode].features).text);
        if (mode_matters || mode == 0) {
            query_options_for(options, &device, &query, &notes);
            PROTO_SET_TEXT(query.device, device.id);
            verdict = ask(session, &query, judgement);
            /* Of an entry with a range of SM counts, `sms` would choose the larger cards. */
            if (verdict == PROTO_FITS && proto_or(query.sms, 0) > device.sms) {
                verdict = PROTO_UNCERTAIN;
                judgement->uncertain = true;
            }
        }
        if (verdict == PROTO_FITS)
            fitting++;
        else
            label_set_add(&judgement->failed[mode], kind.text);
    }
    return fitting;
}

bool judgement_fits(const struct judgement *judgement, const char *kind, size_t mode)
{
    for (size_t i = 0; i < LABEL_MODE_COUNT; i++) {
        if ((mode == JUDGEMENT_ANY_MODE || mode == i) && label_set_has(&judgement->failed[i], kind))
            return false;
    }
    return label_set_has(&judgement->tried, kind);
}

void judgement_free(struct judgement *judgement)
{
    free(judgement->tried.items);
    for (size_t i = 0; i < LABEL_MODE_COUNT; i++)
        free(judgement->failed[i].items);
}
