/* What affinities and selectors share: sets of names, and the catalog's verdict for each name. */
#include <stdlib.h>

#include "client/cluster/kubernetes/kubernetes.h"

#define WRAP_COLUMN 76

struct name *names_find(const struct set *names, const char *text)
{
    return names->count ? set_find(names, &(struct name){text, strlen(text)}) : NULL;
}

struct name *names_add(struct set *names, const char *text)
{
    struct name *name = names_find(names, text);

    if (name || !text[0])
        return name;
    if (!names->count)
        *names = SET_BY_BYTES(struct name);
    return cli_allocated(set_add(names, &(struct name){cli_allocated(strdup(text)), strlen(text)}));
}

static int compare_names(const void *one, const void *other, void *context)
{
    int (*const *order)(const char *, const char *) = context;

    return (*order)(((const struct name *)one)->text, ((const struct name *)other)->text);
}

void names_sort(struct set *names, int (*order)(const char *, const char *))
{
    if (names->count)
        qsort_r(names->items.data, names->count, sizeof(struct name), compare_names,
                (void *)&order);
}

/* The quotes suit both CEL and YAML, which would take true or a profile of digits for no text. */
void names_write(FILE *stream, const struct set *names, size_t first, size_t end, int column,
                 int indent)
{
    fputc('[', stream);
    for (size_t i = first; i < end; i++) {
        if (i > first)
            column = column > WRAP_COLUMN ? fprintf(stream, ",\n%*s", indent, "")
                                          : column + fprintf(stream, ", ");
        column += fprintf(stream, "\"%s\"", ((const struct name *)set_at(names, i))->text);
    }
    fputc(']', stream);
}

void names_free(struct set *names)
{
    ARRAY_EACH (struct name, name, names->items)
        free((void *)name->text);
    set_free(names);
}

/* An entry of the catalog in one mode, or in all if its mode cannot matter. */
struct asked {
    const struct proto_device *entry;
    const char *features; /* of the mode, or blank */
    unsigned modes;
    int64_t sms;
    size_t name; /* its position in the survey's names */
};

static enum proto_verdict judge_grid(struct survey *survey, const struct asked *asked)
{
    struct proto_device entry = *asked->entry;
    struct session *session = &survey->placer->session;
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
    struct name *kept = names_add(&survey->names, name);

    for (unsigned mode = 0; kept && mode < (mode_matters ? LABEL_MODE_COUNT : 1); mode++) {
        struct asked asked = {entry, mode_matters ? label_modes[mode].features : "",
                              mode_matters ? 1u << mode : EVERY_MODE, sms,
                              set_position(&survey->names, kept)};

        kept->vendor = entry->vendor;
        cli_allocated(array_add(&survey->asked, &asked, sizeof asked));
    }
}

/* An audit cannot pick the larger cards of a range, so these must fit with the fewest SMs. */
static struct job_gpu *judge_job(struct survey *survey, const struct asked *asked, size_t count)
{
    struct job_gpu *gpus = cli_allocated(calloc(count + 1, sizeof *gpus));

    for (size_t i = 0; i < count; i++) {
        const struct proto_device *entry = asked[i].entry;

        gpus[i].name = asked[i].features[0]
                           ? phrase_format("%s (%s%s)", entry->id, entry->arch, asked[i].features)
                           : phrase_format("%s", entry->id);
        gpus[i].vendor = entry->vendor;
    }
    job_judge(survey->placer, gpus, count);
    for (size_t i = 0; i < count; i++) {
        if (gpus[i].verdict == PROTO_FITS &&
            survey->placer->options.query.sms > asked[i].entry->sms)
            gpus[i].verdict = PROTO_UNCERTAIN;
    }
    survey->cooperative = survey->placer->has_cooperative_launch;
    return gpus;
}

void survey_ask(struct survey *survey)
{
    const struct asked *asked = ARRAY_ITEMS(struct asked, survey->asked);
    size_t count = ARRAY_COUNT(struct asked, survey->asked);
    struct job_gpu *audited = survey->placer->is_job ? judge_job(survey, asked, count) : NULL;

    for (size_t i = 0; i < count; i++) {
        enum proto_verdict verdict = audited ? audited[i].verdict : judge_grid(survey, &asked[i]);
        struct name *name = set_at(&survey->names, asked[i].name);

        survey->uncertain |= verdict == PROTO_UNCERTAIN;
        name->failing_modes |= verdict == PROTO_FITS ? 0 : asked[i].modes;
    }
    free(audited);
    proto_buffer_free(&survey->asked);
}

bool survey_fits(const struct survey *survey, const char *name, unsigned modes)
{
    const struct name *found = names_find(&survey->names, name);

    return found && !(found->failing_modes & modes);
}

enum cli_status survey_conclude(struct survey *survey, bool admits, const char *place,
                                const char *output)
{
    names_free(&survey->names);
    if (admits)
        return CLI_OK;
    cli_warn("the %s %s no %s, so this %s", survey->placer->is_job ? "job" : "grid",
             survey->uncertain ? "is sure to fit on" : "fits on", place, output);
    return survey->uncertain ? CLI_UNCERTAIN : CLI_FAILED;
}
