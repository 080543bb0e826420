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

static bool fits_entry(struct survey *survey, const struct proto_device *entry, int64_t sms)
{
    struct session *session = survey->session;
    struct proto_answer answer;
    struct proto_query query;

    query_options_for(survey->options, entry, &query, &(struct proto_notes){0});
    PROTO_SET_TEXT(query.device, entry->id);
    query.sms = proto_or(query.sms, sms);
    const msgpack_object *result =
        exchange_call(session_client(session), "fit", &proto_query_message, &query);
    if (proto_is_refused(&survey->refusals, result ? NULL : &session->client->error, &answer))
        return false;
    session_decode(session, result, &proto_answer_message, &answer);
    /* A typed count of SMs would pick the larger cards of a range, and answer for them alone. */
    if (answer.verdict == PROTO_FITS && query.sms > proto_or(sms, entry->sms))
        answer.verdict = PROTO_UNCERTAIN;
    survey->uncertain |= answer.verdict == PROTO_UNCERTAIN;
    survey->cooperative |= query.launch == PROTO_COOPERATIVE;
    return answer.verdict == PROTO_FITS;
}

void survey_add(struct survey *survey, const char *name, struct proto_device entry, int64_t sms)
{
    bool mode_matters = entry.vendor == PROTO_AMD && query_options_reads_builds(survey->options);
    unsigned failing = mode_matters || fits_entry(survey, &entry, sms) ? 0 : EVERY_MODE;
    struct name *kept = names_add(&survey->names, name);

    for (unsigned mode = 0; mode_matters && mode < LABEL_MODE_COUNT; mode++) {
        PROTO_SET_TEXT(entry.target,
                       phrase_format("%s%s", entry.arch, label_modes[mode].features).text);
        failing |= (unsigned)!fits_entry(survey, &entry, sms) << mode;
    }
    if (kept) {
        kept->failing_modes |= failing;
        kept->vendor = entry.vendor;
    }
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
    cli_warn("the grid %s no %s, so this %s", survey->uncertain ? "is sure to fit on" : "fits on",
             place, output);
    return survey->uncertain ? CLI_UNCERTAIN : CLI_FAILED;
}
