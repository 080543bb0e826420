#include "client/cluster/kubernetes/affinity.h"

#include <assert.h>
#include <stdlib.h>

#include "client/cli/print/json.h"
#include "client/cli/print/phrases.h"

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define WRAP_COLUMN 80

/* Where the value is, or belongs. */
static size_t position_of(const struct label_set *set, const char *value)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (strverscmp(set->items[middle].text, value) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool label_set_has(const struct label_set *set, const char *value)
{
    size_t at = position_of(set, value);

    return at < set->count && strcmp(set->items[at].text, value) == 0;
}

void label_set_add(struct label_set *set, const char *value)
{
    if (label_set_has(set, value))
        return;
    size_t at = position_of(set, value);
    set->items = cli_allocated(reallocarray(set->items, set->count + 1, sizeof *set->items));
    memmove(&set->items[at + 1], &set->items[at], (set->count++ - at) * sizeof *set->items);
    set->items[at] = label_of_text(value);
}

struct affinity_term *affinity_add_term(struct affinity *affinity)
{
    assert(affinity->count < sizeof affinity->terms / sizeof affinity->terms[0]);
    return &affinity->terms[affinity->count++];
}

static struct label_set *add_requirement(struct affinity_term *term, const char *name,
                                         const char *test)
{
    assert(term->count < sizeof term->requirements / sizeof term->requirements[0]);
    struct affinity_requirement *requirement = &term->requirements[term->count++];

    PROTO_SET_TEXT(requirement->key, name);
    requirement->test = test;
    return &requirement->values;
}

struct label_set *affinity_require(struct affinity_term *term, const char *name)
{
    return add_requirement(term, phrase_format(LABEL_PREFIX "%s", name).text, "In");
}

/*
 * occd cannot see the MPS daemon of NVIDIA's device plugin, whose socket is in a folder of its own.
 * But that daemon runs only on nodes with this label.
 */
void affinity_avoid_mps(struct affinity *affinity)
{
    for (size_t i = 0; i < affinity->count; i++)
        label_set_add(add_requirement(&affinity->terms[i], "nvidia.com/mps.capable", "NotIn"),
                      "true");
}

/* Quoted, since YAML would take true or a profile of digits for something else. */
static void print_values(const struct label_set *values)
{
    int column = printf("        values: [");

    for (size_t i = 0; i < values->count; i++) {
        if (column > WRAP_COLUMN)
            column = printf(",\n                 ") - 2;
        else if (i > 0)
            column += printf(", ");
        column += printf("\"%s\"", values->items[i].text);
    }
    puts("]");
}

static void print_yaml(const struct affinity *affinity)
{
    puts("nodeAffinity:\n  " REQUIRED ":\n    nodeSelectorTerms:");
    for (size_t i = 0; i < affinity->count; i++) {
        puts("    - matchExpressions:");
        for (size_t k = 0; k < affinity->terms[i].count; k++) {
            const struct affinity_requirement *requirement = &affinity->terms[i].requirements[k];

            printf("      - key: %s\n        operator: %s\n", requirement->key, requirement->test);
            if (requirement->values.count > 0)
                print_values(&requirement->values);
        }
    }
}

static void put_requirement(struct json *json, const struct affinity_requirement *requirement)
{
    const struct label_set *values = &requirement->values;

    json_begin(json, NULL, JSON_MAP);
    json_put_text(json, "key", requirement->key);
    json_put_text(json, "operator", requirement->test);
    if (values->count > 0) {
        json_begin(json, "values", JSON_LIST | JSON_ONE_LINE);
        for (size_t i = 0; i < values->count; i++)
            json_put_text(json, NULL, values->items[i].text);
        json_end(json);
    }
    json_end(json);
}

static void print_json(const struct affinity *affinity)
{
    struct json json = {stdout};

    json_begin(&json, NULL, JSON_MAP);
    json_begin(&json, "nodeAffinity", JSON_MAP);
    json_begin(&json, REQUIRED, JSON_MAP);
    json_begin(&json, "nodeSelectorTerms", JSON_LIST);
    for (size_t i = 0; i < affinity->count; i++) {
        json_begin(&json, NULL, JSON_MAP);
        json_begin(&json, "matchExpressions", JSON_LIST);
        for (size_t k = 0; k < affinity->terms[i].count; k++)
            put_requirement(&json, &affinity->terms[i].requirements[k]);
        json_end(&json);
        json_end(&json);
    }
    while (json.depth)
        json_end(&json);
}

void affinity_print(struct affinity *affinity, bool json)
{
    /* A pod without an affinity may run anywhere, so nowhere takes a contradiction. */
    if (affinity->count == 0) {
        struct affinity_term *term = affinity_add_term(affinity);

        add_requirement(term, LABEL_PREFIX "fits-nowhere", "Exists");
        add_requirement(term, LABEL_PREFIX "fits-nowhere", "DoesNotExist");
    }
    (json ? print_json : print_yaml)(affinity);
    for (size_t i = 0; i < affinity->count; i++) {
        for (size_t k = 0; k < affinity->terms[i].count; k++)
            free(affinity->terms[i].requirements[k].values.items);
    }
}
