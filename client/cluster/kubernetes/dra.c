#include "client/cluster/kubernetes/dra.h"

#include <inttypes.h>

#include "client/cluster/kubernetes/dra_drivers.h"
#include "client/cluster/kubernetes/judgement.h"
#include "client/cluster/kubernetes/selector.h"
#include "client/cluster/placement/placement.h"

/* What the catalog says of models. One that several entries share must fit as each of them. */
struct survey {
    struct query_options *options;
    struct session *session;
    struct name_set *wanted; /* NULL for every model */
    struct judgement judgement;
    struct name_set fitting[PROTO_VENDOR_COUNT + 1], failing;
    bool depends_on_mode;
};

static struct phrase model_of(const struct proto_device *device, const char *name, int64_t sms)
{
    struct proto_placement_kind kind = {.vendor = device->vendor, .sms = sms};

    PROTO_SET_TEXT(kind.name, name);
    PROTO_SET_TEXT(kind.arch, device->arch);
    PROTO_SET_TEXT(kind.partition, device->partition);
    return dra_model(&kind);
}

/* An entry with a range of SM counts answers for both its ends. */
static void survey_entry(struct survey *survey, const struct proto_device *entry, const char *name)
{
    struct phrase fewest = model_of(entry, name, entry->sms);
    struct phrase most = model_of(entry, name, proto_or(entry->sms_max, entry->sms));

    if (!fewest.text[0] || (survey->wanted && !name_set_has(survey->wanted, fewest.text) &&
                            !name_set_has(survey->wanted, most.text)))
        return;
    size_t modes = judgement_add(survey->options, survey->session, *entry, &survey->judgement);
    struct name_set *set =
        modes == LABEL_MODE_COUNT ? &survey->fitting[entry->vendor] : &survey->failing;

    survey->depends_on_mode |= modes > 0 && modes < LABEL_MODE_COUNT;
    name_set_add(set, fewest.text);
    name_set_add(set, most.text);
}

static void survey_catalog(struct survey *survey, struct proto_list catalog)
{
    const struct proto_device *entries = catalog.items;
    bool has_nvidia = false;

    for (size_t i = 0; i < catalog.count; i++) {
        survey_entry(survey, &entries[i], entries[i].name);
        has_nvidia |= entries[i].vendor == PROTO_NVIDIA;
    }
    for (const struct dra_product *product = dra_other_products; has_nvidia && product->name;
         product++) {
        for (size_t i = 0; i < catalog.count; i++) {
            if (strcmp(entries[i].id, product->entry) == 0)
                survey_entry(survey, &entries[i], product->name);
        }
    }
}

static bool survey_vouches(struct survey *survey, enum proto_vendor vendor, const char *model)
{
    return name_set_has(&survey->fitting[vendor], model) && !name_set_has(&survey->failing, model);
}

static void survey_free(struct survey *survey)
{
    for (size_t vendor = 0; vendor <= PROTO_VENDOR_COUNT; vendor++)
        name_set_free(&survey->fitting[vendor]);
    name_set_free(&survey->failing);
    judgement_free(&survey->judgement);
}

static enum cli_status finish(struct selector *selector, const struct session *session,
                              bool admits_any, bool uncertain, const char *where)
{
    selector_print(selector, session->json);
    if (admits_any)
        return CLI_OK;
    cli_warn("the grid %s no %s, so this selector matches no device",
             uncertain ? "is sure to fit on" : "fits on", where);
    return uncertain ? CLI_UNCERTAIN : CLI_FAILED;
}

enum cli_status dra_place_from_catalog(struct query_options *options, struct session *session,
                                       enum proto_vendor vendor)
{
    struct survey survey = {.options = options, .session = session};
    struct selector selector = {0};
    bool admits_any = false;

    survey_catalog(&survey, query_options_catalog(options, session, vendor));
    if (proto_all_refused(&survey.judgement.refusals))
        cli_die_of(&survey.judgement.refusals.last);
    for (enum proto_vendor each = PROTO_NVIDIA; each <= PROTO_VENDOR_COUNT; each++) {
        for (size_t i = 0; i < survey.fitting[each].count; i++) {
            const char *model = survey.fitting[each].items[i];

            if (name_set_has(&survey.failing, model))
                continue;
            name_set_add(&selector.rules[each].models, model);
            admits_any = true;
        }
    }
    if (survey.depends_on_mode)
        cli_warn("left out the GPUs where the build needs a state of xnack or sramecc, which "
                 "AMD's DRA driver does not publish; an inventory knows it");
    bool uncertain = survey.judgement.uncertain || survey.depends_on_mode;
    survey_free(&survey);
    return finish(&selector, session, admits_any, uncertain, "GPU that the catalog can name");
}

/*
 * A selector is made from an inventory in three passes: which models may be admitted, which boards
 * must then be barred, and which devices are left to be named one by one.
 */
struct selection {
    struct placement placement;
    struct survey survey;
    struct selector selector;
    /* Likenesses of devices that cannot be barred; of admitted models; identities to keep out. */
    struct name_set spoilt, admitted, failing;
    size_t selected, left_out;
    struct phrase first_left_out;
};

/*
 * The driver may give a device a model that occd could not make, as for a MIG instance whose name
 * hides its profile. So two devices count as alike if they share their make or their size.
 */
static struct phrase size_of(const struct proto_placement_kind *kind)
{
    return phrase_format("%s/%" PRId64, kind->arch, kind->sms);
}

/* Without a MIG instance's SM count, of which the driver may publish more than CUDA finds. */
static struct phrase make_of(const struct proto_placement_kind *kind)
{
    return kind->vendor == PROTO_NVIDIA ? phrase_format("%s", kind->name) : dra_model(kind);
}

static void add_likeness(struct name_set *set, const struct proto_placement_kind *kind)
{
    name_set_add(set, make_of(kind).text);
    name_set_add(set, size_of(kind).text);
}

static bool has_likeness(struct name_set *set, const struct proto_placement_kind *kind)
{
    return name_set_has(set, make_of(kind).text) || name_set_has(set, size_of(kind).text);
}

typedef void visitor(struct selection *, const struct proto_placement_kind *,
                     const struct proto_placement *);

static void visit(struct selection *selection, enum proto_verdict verdict, visitor *function)
{
    for (size_t i = 0; i < placement_count(&selection->placement, verdict); i++) {
        struct proto_placement device;
        const struct proto_placement_kind *kind =
            placement_at(&selection->placement, verdict, i, &device);

        function(selection, kind, &device);
    }
}

static void visit_failing(struct selection *selection, visitor *function)
{
    visit(selection, PROTO_UNCERTAIN, function);
    visit(selection, PROTO_DOES_NOT_FIT, function);
}

static void note_failing(struct selection *selection, const struct proto_placement_kind *kind,
                         const struct proto_placement *device)
{
    name_set_add(&selection->failing, dra_identity(kind, device).text);
    if (!dra_board(kind, device).text[0])
        add_likeness(&selection->spoilt, kind);
}

/* For that reason an instance is admitted with each count that the catalog has for its profile. */
static void admit_other_counts(struct selection *selection, const struct proto_placement_kind *kind)
{
    const struct name_set *fitting = &selection->survey.fitting[kind->vendor];
    struct phrase start = phrase_format("%s ", kind->name);

    for (size_t i = 0; i < fitting->count; i++) {
        if (strncmp(fitting->items[i], start.text, strlen(start.text)) == 0 &&
            !name_set_has(&selection->survey.failing, fitting->items[i]))
            name_set_add(&selection->selector.rules[kind->vendor].models, fitting->items[i]);
    }
}

/* A model also admits devices that the inventory lacks. NVIDIA's name alone tells no SM count. */
static void admit_model(struct selection *selection, const struct proto_placement_kind *kind,
                        const struct proto_placement *device)
{
    struct phrase model = dra_model(kind);

    (void)device;
    if (!model.text[0] || has_likeness(&selection->spoilt, kind) ||
        (kind->vendor == PROTO_NVIDIA &&
         !survey_vouches(&selection->survey, kind->vendor, model.text)))
        return;
    name_set_add(&selection->selector.rules[kind->vendor].models, model.text);
    add_likeness(&selection->admitted, kind);
    if (kind->vendor == PROTO_NVIDIA && kind->partition[0])
        admit_other_counts(selection, kind);
}

static void bar_board(struct selection *selection, const struct proto_placement_kind *kind,
                      const struct proto_placement *device)
{
    struct name_set *barred = &selection->selector.rules[kind->vendor].barred_boards;

    if (!has_likeness(&selection->admitted, kind))
        return;
    name_set_add(barred, dra_board(kind, device).text);
    name_set_add(barred, dra_unnamed_board(kind).text);
}

static void admit_device(struct selection *selection, const struct proto_placement_kind *kind,
                         const struct proto_placement *device)
{
    struct selector_rule *rule = &selection->selector.rules[kind->vendor];
    struct phrase identity = dra_identity(kind, device);
    bool by_model = name_set_has(&rule->models, dra_model(kind).text);

    if (by_model ? name_set_has(&rule->barred_boards, dra_board(kind, device).text)
                 : !identity.text[0] || name_set_has(&selection->failing, identity.text)) {
        if (selection->left_out++ == 0)
            selection->first_left_out =
                phrase_format("%.255s/%" PRId64, device->node, device->index);
        return;
    }
    selection->selected++;
    if (!by_model)
        name_set_add(&rule->identities, identity.text);
}

static void survey_present_models(struct survey *survey)
{
    struct proto_list present =
        session_devices(survey->session, &(struct proto_devices_request){.inventory = true});
    const struct proto_device *devices = present.items;
    struct name_set models = {0};

    for (size_t i = 0; i < present.count; i++) {
        if (devices[i].vendor == PROTO_NVIDIA)
            name_set_add(&models, model_of(&devices[i], devices[i].name, devices[i].sms).text);
    }
    survey->wanted = &models;
    survey_catalog(
        survey, session_devices(survey->session, &(struct proto_devices_request){.catalog = true}));
    survey->wanted = NULL;
    name_set_free(&models);
}

enum cli_status dra_place_from_inventory(struct query_options *options, struct session *session)
{
    struct selection selection = {.survey = {.options = options, .session = session}};

    survey_present_models(&selection.survey);
    placement_ask(options, session, &selection.placement);
    placement_warn_of_rejections(&selection.placement);
    /* An export that was not used may hold a device of any model, which must not be admitted. */
    bool complete = selection.placement.rejected.count == 0;

    visit_failing(&selection, note_failing);
    if (complete)
        visit(&selection, PROTO_FITS, admit_model);
    visit_failing(&selection, bar_board);
    visit(&selection, PROTO_FITS, admit_device);

    if (selection.left_out > 0)
        cli_warn("left out, since the DRA driver does not tell it from a GPU %s: %s%s",
                 complete ? "where the grid may not fit" : "of an export that was not used",
                 selection.first_left_out.text,
                 selection.left_out > 1
                     ? phrase_format(" and %zu more", selection.left_out - 1).text
                     : "");
    if (selection.selected == 0)
        selector_clear(&selection.selector);
    bool uncertain = placement_lacks_exports(&selection.placement) || selection.left_out > 0 ||
                     placement_count(&selection.placement, PROTO_UNCERTAIN) > 0;
    name_set_free(&selection.spoilt);
    name_set_free(&selection.admitted);
    name_set_free(&selection.failing);
    survey_free(&selection.survey);
    return finish(&selection.selector, session, selection.selected > 0, uncertain,
                  selection.left_out > 0 ? "GPU that a selector can name" : "GPU of the inventory");
}
