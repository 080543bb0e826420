#include "client/cluster/kubernetes/selector.h"

#include <stdlib.h>

#include "client/cli/command.h"
#include "client/cli/print/json.h"
#include "client/cluster/kubernetes/dra_drivers.h"

/* The API server's limits. A device must pass every selector of a request. */
#define LONGEST_EXPRESSION ((size_t)10 * 1024)
#define MOST_SELECTORS 32

#define WRAP_COLUMN 70

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* In the order of CEL's < on strings, and without repeats. */
static void sort(struct name_set *set)
{
    size_t kept = 0;

    if (set->sorted || set->count == 0)
        return;
    qsort((void *)set->items, set->count, sizeof *set->items, compare_names);
    for (size_t i = 0; i < set->count; i++) {
        if (kept > 0 && strcmp(set->items[kept - 1], set->items[i]) == 0)
            free(set->items[i]);
        else
            set->items[kept++] = set->items[i];
    }
    set->count = kept;
    set->sorted = true;
}

void name_set_add(struct name_set *set, const char *name)
{
    /* Neighbours in an inventory mostly repeat each other. */
    if (!name[0] || (set->count > 0 && strcmp(set->items[set->count - 1], name) == 0))
        return;
    if (set->count == set->capacity) {
        set->capacity = 2 * set->capacity + 16;
        set->items = (char **)cli_allocated(
            reallocarray((void *)set->items, set->capacity, sizeof *set->items));
    }
    set->items[set->count++] = cli_allocated(strdup(name));
    set->sorted = false;
}

bool name_set_has(struct name_set *set, const char *name)
{
    sort(set);
    return set->count > 0 && bsearch((const void *)&name, (const void *)set->items, set->count,
                                     sizeof *set->items, compare_names) != NULL;
}

void name_set_free(struct name_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->items[i]);
    free((void *)set->items);
}

/* One of several selectors, which share the long lists. */
struct part {
    size_t number, of;
};
static const struct part whole = {0, 1};

static size_t start_of(const struct name_set *set, struct part part)
{
    return set->count * part.number / part.of;
}

static size_t end_of(const struct name_set *set, struct part part)
{
    return set->count * (part.number + 1) / part.of;
}

static void write_membership(FILE *stream, const char *variable, const struct name_set *set,
                             struct part part)
{
    int column = fprintf(stream, "%s in [", variable);

    for (size_t i = start_of(set, part); i < end_of(set, part); i++) {
        if (i > start_of(set, part))
            column =
                column > WRAP_COLUMN ? fprintf(stream, ",\n  ") : column + fprintf(stream, ", ");
        column += fprintf(stream, "\"%s\"", set->items[i]);
    }
    fputc(']', stream);
}

/* Each part rules on one span of names, and lets those of the other spans pass. */
static void write_allowed(FILE *stream, const char *variable, const struct name_set *set,
                          struct part part)
{
    size_t start = start_of(set, part), end = end_of(set, part);

    if (start == end) {
        fputs(set->count > 0 ? "true" : "false", stream);
        return;
    }
    if (start > 0)
        fprintf(stream, "%s < \"%s\" ||\n", variable, set->items[start]);
    if (end < set->count)
        fprintf(stream, "%s >= \"%s\" ||\n", variable, set->items[end]);
    write_membership(stream, variable, set, part);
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

/* The caller frees it. */
static char *expression_of(const struct selector *selector, struct part part)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = cli_allocated(open_memstream(&text, &length));
    bool any = false;

    for (enum proto_vendor vendor = PROTO_NVIDIA; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        const struct selector_rule *rule = &selector->rules[vendor];

        if (rule->models.count == 0 && rule->identities.count == 0)
            continue;
        fputs(any ? " ||\n" : "", stream);
        any = true;
        const char *closing = dra_write_opening(stream, vendor, rule);
        write_condition(stream, rule, part);
        fputs(closing, stream);
    }
    /* A request without a selector may get any device. */
    fputs(any ? "" : "false", stream);
    if (ferror(stream) | fclose(stream))
        cli_allocated(NULL);
    return text;
}

static bool is_short_enough(const struct selector *selector, size_t parts)
{
    bool fits = true;

    for (size_t i = 0; fits && i < parts; i++) {
        char *expression = expression_of(selector, (struct part){i, parts});

        fits = strlen(expression) <= LONGEST_EXPRESSION;
        free(expression);
    }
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
        free(expression);
    }
    while (json.depth)
        json_end(&json);
}

void selector_clear(struct selector *selector)
{
    for (size_t vendor = 0; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        name_set_free(&selector->rules[vendor].models);
        name_set_free(&selector->rules[vendor].barred_boards);
        name_set_free(&selector->rules[vendor].identities);
    }
    *selector = (struct selector){0};
}

void selector_print(struct selector *selector, bool json)
{
    struct selector_rule *const end = selector->rules + PROTO_VENDOR_COUNT + 1;
    size_t parts = 1, listed = 0;

    for (struct selector_rule *rule = selector->rules; rule < end; rule++) {
        sort(&rule->models);
        sort(&rule->barred_boards);
        sort(&rule->identities);
        listed += rule->barred_boards.count + rule->identities.count;
    }
    while (!is_short_enough(selector, parts)) {
        if (++parts > MOST_SELECTORS)
            cli_die(CLI_BAD_INPUT,
                    "%zu GPUs must be named one by one, which is more than the %d selectors of a "
                    "request can hold: give part of the inventory, or --catalog",
                    listed, MOST_SELECTORS);
    }
    print_parts(selector, parts, json);
    selector_clear(selector);
}
