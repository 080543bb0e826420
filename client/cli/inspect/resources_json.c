/* The report of occ resources as JSON. */
#include "client/cli/inspect/resources.h"
#include "client/cli/print/json.h"

static void put_profile(struct json *json, const int64_t *profile)
{
    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++)
        json_put_number(json, inspect_resource_keys[i], profile[i]);
}

static void put_groups(struct json *json, const struct inspect_functions *functions)
{
    json_begin(json, "groups", JSON_LIST);
    for (size_t first = 0, end; first < functions->count; first = end) {
        end = inspect_group_end(functions, first);
        json_begin(json, NULL, JSON_MAP);
        put_profile(json, functions->items[first].profile);
        json_begin(json, "functions", JSON_LIST | JSON_ONE_LINE);
        for (size_t i = first; i < end; i++)
            json_put_text(json, NULL, functions->items[i].name);
        json_end(json);
        json_end(json);
    }
    json_end(json);
}

static void put_checks(struct json *json, const char *key, const struct inspect_checks *checks)
{
    json_begin(json, key, JSON_MAP);
    for (size_t i = 0; i < checks->count; i++) {
        const struct inspect_check *check = &checks->items[i];

        json_begin(json, check->key, JSON_MAP | JSON_ONE_LINE);
        json_put_number(json, "value", check->value);
        json_put_number(json, "needed", check->needed);
        json_put_text(json, "status", report_status(check));
        json_end(json);
    }
    json_end(json);
}

static void put_dispatcher(struct json *json, const struct report *report)
{
    const struct inspect_dispatcher *dispatcher = &report->dispatcher;

    json_begin(json, "dispatcher", JSON_MAP);
    json_put_text(json, "target", dispatcher->target);
    json_begin(json, "kernels", JSON_LIST);
    for (size_t i = 0; i < dispatcher->count; i++) {
        const struct inspect_dispatch *kernel = &dispatcher->kernels[i];

        json_begin(json, NULL, JSON_MAP);
        json_put_text(json, "name", kernel->built.name->symbol);
        json_put_text(json, "demangled", kernel->built.name->demangled);
        json_put_flag(json, "calls", kernel->calls);
        put_checks(json, "descriptor", &kernel->descriptor);
        put_checks(json, "metadata", &kernel->metadata);
        rating_put_json(json, "occupancy", report_ratings(report, i).built);
        rating_put_json(json, "updated_occupancy", report_ratings(report, i).updated);
        json_end(json);
    }
    json_end(json);
    put_checks(json, "symbols", &dispatcher->maximums);
    json_end(json);
}

static void put_notes(struct json *json, const struct proto_notes *notes)
{
    for (const char *note = NULL; (note = proto_next_note(notes, note));)
        json_put_text(json, NULL, note);
}

void report_print_json(const struct report *report)
{
    struct json json = {stdout, .keeps_blanks = true};

    json_begin(&json, NULL, JSON_MAP);
    put_groups(&json, &report->functions);
    json_begin(&json, "maximums", JSON_MAP | JSON_ONE_LINE);
    put_profile(&json, report->functions.most);
    json_put_number(&json, "accum_offset", report->needs.accum_offset);
    json_put_number(&json, "next_free_vgpr", report->needs.next_free_vgpr);
    json_end(&json);
    if (report->path)
        put_dispatcher(&json, report);
    json_put_flag(&json, "needs_update", report->dispatcher.outdated > 0);
    json_begin(&json, "warnings", JSON_LIST | JSON_ONE_LINE);
    put_notes(&json, &report->functions.warnings);
    put_notes(&json, &report->dispatcher.warnings);
    json_end(&json);
    json_end(&json);
}
