/* What affinities and selectors share: lists of names, and the catalog's verdict for each name. */
#include "client/cluster/kubernetes/kubernetes.h"

#define WRAP_COLUMN 76

/* The quotes suit both CEL and YAML, which would take true or a profile of digits for no text. */
void names_write(FILE *stream, const struct names *names, size_t first, size_t end, int column,
                 int indent)
{
    fputc('[', stream);
    for (size_t i = first; i < end; i++) {
        if (i > first)
            column = column > WRAP_COLUMN ? fprintf(stream, ",\n%*s", indent, "")
                                          : column + fprintf(stream, ", ");
        column += fprintf(stream, "\"%s\"", names->items[i]);
    }
    fputc(']', stream);
}

static enum proto_verdict judge_grid(struct survey *survey, const struct surveyed *asked)
{
    struct proto_device entry = *asked->entry;
    struct session *session = survey->placer->session;
    struct proto_answer answer;
    struct proto_query query;

    if (asked->features[0])
        PROTO_SET_TEXT(entry.target, phrase_format("%s%s", entry.arch, asked->features).text);
    query_options_for(&survey->placer->options, &entry, &query, &(struct proto_notes){0});
    PROTO_SET_TEXT(query.device, entry.id);
    query.sms = proto_or(query.sms, asked->sms);
    const msgpack_object *result =
        exchange_call(session_client(session), "fit", &proto_query_message, &query);
    if (proto_is_refused(&survey->refusals, result ? NULL : &session->client->error, &answer))
        return answer.verdict;
    session_decode(session, result, &proto_answer_message, &answer);
    survey->cooperative |= query.launch == PROTO_COOPERATIVE;
    /* A typed count of SMs would pick the larger cards of a range, and answer for them alone. */
    return answer.verdict == PROTO_FITS && query.sms > proto_or(asked->sms, entry.sms)
               ? PROTO_UNCERTAIN
               : answer.verdict;
}

void survey_add(struct survey *survey, const char *name, const struct proto_device *entry,
                int64_t sms)
{
    bool mode_matters =
        entry->vendor == PROTO_AMD && query_options_reads_builds(&survey->placer->options);

    for (unsigned mode = 0; *name && mode < (mode_matters ? LABEL_MODE_COUNT : 1); mode++) {
        struct surveyed asked = {cli_keep(strdup(name)), entry,
                                 mode_matters ? label_modes[mode].features : "",
                                 mode_matters ? 1u << mode : EVERY_MODE, sms};

        cli_allocated(array_add(&survey->asked, &asked, sizeof asked));
    }
}

/* An audit cannot pick the larger cards of a range, so these must fit with the fewest SMs. */
static void judge_job(struct survey *survey)
{
    struct surveyed *asked = ARRAY_ITEMS(struct surveyed, survey->asked);
    size_t count = ARRAY_COUNT(struct surveyed, survey->asked);
    struct job_gpu *gpus = cli_array(count, sizeof *gpus);

    for (size_t i = 0; i < count; i++) {
        const struct proto_device *entry = asked[i].entry;

        gpus[i].name = asked[i].features[0]
                           ? cli_format("%s (%s%s)", entry->id, entry->arch, asked[i].features)
                           : entry->id;
        gpus[i].vendor = entry->vendor;
    }
    job_judge(survey->placer, gpus, count);
    for (size_t i = 0; i < count; i++) {
        bool needs_larger = survey->placer->options.query.sms > asked[i].entry->sms;

        asked[i].verdict =
            gpus[i].verdict == PROTO_FITS && needs_larger ? PROTO_UNCERTAIN : gpus[i].verdict;
    }
    survey->cooperative = survey->placer->has_cooperative_launch;
}

void survey_ask(struct survey *survey)
{
    if (survey->placer->job.inputs.count)
        judge_job(survey);
    ARRAY_EACH (struct surveyed, asked, survey->asked) {
        if (!survey->placer->job.inputs.count)
            asked->verdict = judge_grid(survey, asked);
        survey->uncertain |= asked->verdict == PROTO_UNCERTAIN;
    }
}

unsigned survey_failing_modes(const struct survey *survey, const char *name)
{
    unsigned fitting = 0, failing = 0;

    ARRAY_EACH (const struct surveyed, asked, survey->asked) {
        if (strcmp(asked->name, name) == 0)
            *(asked->verdict == PROTO_FITS ? &fitting : &failing) |= asked->modes;
    }
    return failing | (EVERY_MODE & ~fitting);
}

enum cli_status survey_conclude(struct survey *survey, bool admits, const char *place,
                                const char *output)
{
    proto_buffer_free(&survey->asked);
    if (admits)
        return CLI_OK;
    cli_warn("the %s %s no %s, so this %s", survey->placer->job.inputs.count ? "job" : "grid",
             survey->uncertain ? "is sure to fit on" : "fits on", place, output);
    return survey->uncertain ? CLI_UNCERTAIN : CLI_FAILED;
}
