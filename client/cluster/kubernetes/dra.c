/* The selectors of a request in a ResourceClaim. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/print/print.h"
#include "client/cluster/kubernetes/kubernetes.h"

/* These are the API server's limits. A device must pass every selector of a request. */
#define LONGEST_EXPRESSION ((size_t)10 * 1024)
#define MOST_SELECTORS 32

/* A device of a listed model passes unless its board is barred. Any other needs its identity. */
struct selector_rule {
    struct names models, barred_boards, identities;
};

/* All zeros is one that no device passes. */
struct selector {
    struct selector_rule rules[PROTO_VENDOR_COUNT + 1]; /* by vendor */
};

/* Lists that are too long for one selector are divided among several. This is one of those. */
struct part {
    size_t number, of;
};
static const struct part whole = {0, 1};

static size_t start_of(const struct names *names, struct part part)
{
    return names->count * part.number / part.of;
}

static size_t end_of(const struct names *names, struct part part)
{
    return names->count * (part.number + 1) / part.of;
}

static void write_membership(FILE *stream, const char *variable, const struct names *names,
                             struct part part)
{
    names_write(stream, names, start_of(names, part), end_of(names, part),
                fprintf(stream, "%s in ", variable), 2);
}

/* Each part rules on one span of names, and lets those of the other spans pass. */
static void write_allowed(FILE *stream, const char *variable, const struct names *names,
                          struct part part)
{
    size_t start = start_of(names, part), end = end_of(names, part);

    if (start == end) {
        fputs(names->count > 0 ? "true" : "false", stream);
        return;
    }
    if (start > 0)
        fprintf(stream, "%s < \"%s\" ||\n", variable, names->items[start]);
    if (end < names->count)
        fprintf(stream, "%s >= \"%s\" ||\n", variable, names->items[end]);
    write_membership(stream, variable, names, part);
}

static void write_condition(FILE *stream, const struct selector_rule *rule, struct part part)
{
    if (rule->models.count == 0) {
        write_allowed(stream, "identity", &rule->identities, part);
        return;
    }
    if (rule->barred_boards.count == 0 && rule->identities.count == 0) {
        write_allowed(stream, "model", &rule->models, part);
        return;
    }
    /* All parts must take the same branch for a device, so each has every model. */
    write_membership(stream, "model", &rule->models, whole);
    if (rule->barred_boards.count > 0) {
        fputs("\n? !(", stream);
        write_membership(stream, "board", &rule->barred_boards, part);
        fputs(")\n: ", stream);
    } else {
        fputs(" ||\n", stream);
    }
    write_allowed(stream, "identity", &rule->identities, part);
}

/* Returns the CEL of one selector. */
static char *expression_of(const struct selector *selector, struct part part)
{
    FILE *stream = cli_begin_text();
    bool any = false;

    for (enum proto_vendor vendor = PROTO_NVIDIA; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        const struct selector_rule *rule = &selector->rules[vendor];

        if (rule->models.count == 0 && rule->identities.count == 0)
            continue;
        fputs(any ? " ||\n" : "", stream);
        any = true;
        const char *closing = dra_write_opening(
            stream, vendor, &rule->models, rule->barred_boards.count || rule->identities.count);
        write_condition(stream, rule, part);
        fputs(closing, stream);
    }
    /* A request without a selector may get any device. */
    fputs(any ? "" : "false", stream);
    return cli_keep(cli_end_text(stream));
}

static bool is_short_enough(const struct selector *selector, size_t parts)
{
    bool fits = true;

    for (size_t i = 0; fits && i < parts; i++)
        fits = strlen(expression_of(selector, (struct part){i, parts})) <= LONGEST_EXPRESSION;
    return fits;
}

static void print_yaml(const char *expression)
{
    fputs("- cel:\n    expression: |-\n      ", stdout);
    for (; *expression; expression++)
        *expression == '\n' ? fputs("\n      ", stdout) : putchar(*expression);
    putchar('\n');
}

static void put_expression(struct json *json, char *expression)
{
    /* The writer would turn a newline into a question mark. */
    for (char *newline = expression; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    json_begin(json, NULL, JSON_MAP);
    json_begin(json, "cel", JSON_MAP | JSON_ONE_LINE);
    json_put_text(json, "expression", expression);
    json_end(json);
    json_end(json);
}

static void print_parts(const struct selector *selector, size_t parts, bool as_json)
{
    struct json json = {stdout};

    if (as_json) {
        json_begin(&json, NULL, JSON_MAP);
        json_begin(&json, "selectors", JSON_LIST);
    } else {
        puts("selectors:");
    }
    for (size_t i = 0; i < parts; i++) {
        char *expression = expression_of(selector, (struct part){i, parts});

        if (as_json)
            put_expression(&json, expression);
        else
            print_yaml(expression);
    }
    while (json.depth)
        json_end(&json);
}

/* Prints the selector, or unless it `admits` a device one that is false. */
static enum cli_status finish(struct selector *selector, struct survey *survey, bool admits,
                              const char *place)
{
    struct selector_rule *const end = selector->rules + COUNT_OF(selector->rules);
    const struct selector *printed = admits ? selector : &(const struct selector){0};
    size_t parts = 1, listed = 0;

    /* CEL's < on strings has the order of strcmp(). */
    for (struct selector_rule *rule = selector->rules; rule < end; rule++) {
        names_sort(&rule->models, strcmp);
        names_sort(&rule->barred_boards, strcmp);
        names_sort(&rule->identities, strcmp);
        listed += rule->barred_boards.count + rule->identities.count;
    }
    while (!is_short_enough(printed, parts)) {
        if (++parts > MOST_SELECTORS)
            cli_die(CLI_BAD_INPUT,
                    "%zu GPUs must be named one by one, which is more than the %d selectors of a "
                    "request can hold: give part of the inventory, or --catalog",
                    listed, MOST_SELECTORS);
    }
    print_parts(printed, parts, survey->placer->session->json);
    return survey_conclude(survey, admits, place, "selector matches no device");
}

static struct phrase model_of(const struct proto_device *device, const char *name, int64_t sms)
{
    struct proto_placement_kind kind = {.vendor = device->vendor, .sms = sms};

    PROTO_SET_TEXT(kind.name, name);
    PROTO_SET_TEXT(kind.arch, device->arch);
    PROTO_SET_TEXT(kind.partition, device->partition);
    return dra_model(&kind);
}

/*
 * An entry with a range of SM counts stands for the model at each end. The count of a MIG instance
 * may be above what CUDA finds, so on NVIDIA both must fit with the fewest.
 */
static void survey_entry(struct survey *survey, const struct proto_device *entry, const char *name,
                         const struct names *wanted)
{
    struct phrase fewest = model_of(entry, name, entry->sms);
    struct phrase most = model_of(entry, name, proto_or(entry->sms_max, entry->sms));

    if (!fewest.text[0] ||
        (wanted && !names_have(wanted, fewest.text) && !names_have(wanted, most.text)))
        return;
    survey_add(survey, fewest.text, entry, PROTO_UNSET);
    if (strcmp(fewest.text, most.text) != 0)
        survey_add(survey, most.text, entry,
                   entry->vendor == PROTO_AMD ? entry->sms_max : PROTO_UNSET);
}

/* `wanted` are the models to ask about, or NULL for all. */
static void survey_models(struct survey *survey, struct proto_list catalog,
                          const struct names *wanted)
{
    PROTO_EACH (const struct proto_device, entry, catalog) {
        survey_entry(survey, entry, entry->name, wanted);
        for (const struct dra_product *product = dra_other_products; product->name; product++) {
            if (strcmp(entry->id, product->entry) == 0)
                survey_entry(survey, entry, product->name, wanted);
        }
    }
    survey_ask(survey);
}

enum cli_status selector_from_catalog(struct placer *placer, enum proto_vendor vendor)
{
    struct survey survey = {placer};
    struct selector selector = {0};
    bool admits = false, depends_on_mode = false;

    survey_models(&survey, query_options_catalog(&placer->options, placer->session, vendor), NULL);
    if (proto_all_refused(&survey.refusals))
        cli_die_of(&survey.refusals.last);
    ARRAY_EACH (const struct surveyed, model, survey.asked) {
        unsigned failing = survey_failing_modes(&survey, model->name);

        if (!failing)
            names_add(&selector.rules[model->entry->vendor].models, model->name);
        admits |= !failing;
        depends_on_mode |= failing && failing != EVERY_MODE;
    }
    if (depends_on_mode)
        cli_warn("left out the GPUs where the build needs a state of xnack or sramecc, which "
                 "AMD's DRA driver does not publish; --format k8s knows it");
    survey.uncertain |= depends_on_mode;
    return finish(&selector, &survey, admits, "GPU that the catalog can name");
}

/*
 * A selector is made from an inventory in three passes: which models may be admitted, which boards
 * must then be barred, and which devices are left to be named one by one.
 */
struct selection {
    struct survey survey;
    struct selector selector;
    /* The grid may not fit on these devices, so their identities are never listed. */
    struct names failing;
    /* A failing device without a board to bar rules out every model that looks like its own. */
    struct names unsafe_looks;
    /* A failing device needs its board barred only if it looks like an admitted model. */
    struct names admitted_looks;
};

/*
 * The driver may give a device a model that occd could not make, as for a MIG instance whose name
 * hides its profile. So two devices look alike if they share their make or their size.
 */
static struct phrase size_of(const struct proto_placement_kind *kind)
{
    return phrase_format("%s/%" PRId64, kind->arch, kind->sms);
}

/* The make omits a MIG instance's SM count, as the driver may publish more than CUDA finds. */
static struct phrase make_of(const struct proto_placement_kind *kind)
{
    return kind->vendor == PROTO_NVIDIA ? phrase_format("%s", kind->name) : dra_model(kind);
}

/* A name that the driver cannot make is blank, and no list may hold that. */
static void add_name(struct names *names, struct phrase name)
{
    if (name.text[0])
        names_add(names, name.text);
}

static void add_looks(struct names *names, const struct proto_placement_kind *kind)
{
    add_name(names, make_of(kind));
    add_name(names, size_of(kind));
}

static bool looks_like_any(struct names *names, const struct proto_placement_kind *kind)
{
    return names_have(names, make_of(kind).text) || names_have(names, size_of(kind).text);
}

/*
 * A model also admits devices that the inventory lacks, and that no probe has measured. So the
 * catalog must agree that the grid fits it.
 */
static void admit_model(struct selection *selection, const struct proto_placement_kind *kind)
{
    struct names *models = &selection->selector.rules[kind->vendor].models;
    struct phrase model = dra_model(kind), start = phrase_format("%s ", kind->name);

    if (looks_like_any(&selection->unsafe_looks, kind) ||
        survey_failing_modes(&selection->survey, model.text))
        return;
    names_add(models, model.text);
    add_looks(&selection->admitted_looks, kind);
    if (kind->vendor != PROTO_NVIDIA || !kind->partition[0])
        return;
    /* The driver may publish any count of SMs that the catalog has for this MIG profile. */
    ARRAY_EACH (const struct surveyed, other, selection->survey.asked) {
        if (strncmp(other->name, start.text, strlen(start.text)) == 0 &&
            !survey_failing_modes(&selection->survey, other->name))
            names_add(models, other->name);
    }
}

static void bar_board(struct selection *selection, const struct placed_gpu *gpu)
{
    struct names *barred = &selection->selector.rules[gpu->kind->vendor].barred_boards;

    if (!looks_like_any(&selection->admitted_looks, gpu->kind))
        return;
    add_name(barred, dra_board(gpu));
    add_name(barred, dra_unnamed_board(gpu->kind));
}

/* Returns whether the selector admits this fitting device, by its model or else by its identity. */
static bool admit_device(struct selection *selection, const struct placed_gpu *gpu)
{
    struct selector_rule *rule = &selection->selector.rules[gpu->kind->vendor];
    struct phrase identity = dra_identity(gpu);

    if (names_have(&rule->models, dra_model(gpu->kind).text))
        return !names_have(&rule->barred_boards, dra_board(gpu).text);
    if (!identity.text[0] || names_have(&selection->failing, identity.text))
        return false;
    names_add(&rule->identities, identity.text);
    return true;
}

static void admit_models(struct selection *selection, const struct placement *placement)
{
    const struct proto_placement_kind *const end = placement->kinds + placement->kind_count;
    struct names present = {0};

    for (const struct proto_placement_kind *kind = placement->kinds; kind < end; kind++)
        add_name(&present, dra_model(kind));
    survey_models(&selection->survey,
                  session_devices(selection->survey.placer->session,
                                  &(struct proto_devices_request){.catalog = true}),
                  &present);
    for (const struct proto_placement_kind *kind = placement->kinds; kind < end; kind++) {
        if (kind->verdict == PROTO_FITS)
            admit_model(selection, kind);
    }
}

enum cli_status selector_from_inventory(struct placer *placer)
{
    struct selection selection = {{placer}};
    struct placement placement = placement_ask(placer);
    const struct placed_gpu *const failing = placement.gpus + placement.counts[PROTO_FITS];
    const struct placed_gpu *const end = placement.gpus + placement.count, *first_left_out = NULL;
    size_t left_out = 0;

    placement_warn_of_rejections(&placement);
    for (const struct placed_gpu *gpu = failing; gpu < end; gpu++) {
        add_name(&selection.failing, dra_identity(gpu));
        if (!dra_board(gpu).text[0])
            add_looks(&selection.unsafe_looks, gpu->kind);
    }
    /* An export that was not used may hold a device of any model, which must not be admitted. */
    if (placement.count && !placement.rejected_count)
        admit_models(&selection, &placement);
    for (const struct placed_gpu *gpu = failing; gpu < end; gpu++)
        bar_board(&selection, gpu);
    for (const struct placed_gpu *gpu = placement.gpus; gpu < failing; gpu++) {
        if (!admit_device(&selection, gpu) && left_out++ == 0)
            first_left_out = gpu;
    }
    if (first_left_out)
        cli_warn("left out, since the DRA driver does not tell it from a GPU %s: %s/%" PRId64 "%s",
                 placement.rejected_count ? "of an export that was not used"
                                          : "where the grid may not fit",
                 first_left_out->node, first_left_out->index,
                 left_out > 1 ? phrase_format(" and %zu more", left_out - 1).text : "");
    selection.survey.uncertain =
        placement_lacks_exports(&placement) || left_out || placement.counts[PROTO_UNCERTAIN];
    placement_free(&placement);
    return finish(&selection.selector, &selection.survey, left_out < placement.counts[PROTO_FITS],
                  left_out ? "GPU that a selector can name" : "GPU of the inventory");
}
