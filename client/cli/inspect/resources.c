/* occ resources, and its report for people and as JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "client/cli/inspect/inspect.h"
#include "client/cli/query_options.h"
#include "client/inspect/api/listed.h"
#include "client/inspect/dispatcher/dispatcher.h"

#define PROFILE_HEADINGS ">VGPR|>AGPR|>SGPR|>scratch|>LDS|>VGPR spills|>SGPR spills|"

struct report {
    struct inspect_functions functions;
    char target[PROTO_TARGET_SIZE]; /* may be blank */
    struct inspect_needs needs;
    const char *path; /* of the dispatcher; without one NULL, and the rest is empty */
    struct inspect_dispatcher dispatcher;
    struct occd_rating **ratings; /* of each kernel as it is built, and then once it is updated */
};

static const char *status_of(const struct inspect_check *check)
{
    return check->ok ? "OK" : "NEEDS UPDATE";
}

/* A figure that only some functions lack is shown as unknown. */
static void add_profile(struct table *table, const int64_t *profile, const int64_t *most)
{
    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++) {
        if (profile && proto_given(profile[i]))
            table_number(table, profile[i]);
        else
            table_text(table, profile && proto_given(most[i]) ? "?" : "");
    }
}

static void print_functions(const struct inspect_functions *functions)
{
    struct table table;

    terminal_print(STYLE_BOLD, "%s in %s, heaviest first\n",
                   phrase_count((int64_t)functions->count, "function").text,
                   phrase_count((int64_t)functions->groups, "group").text);
    table_begin(&table, PROFILE_HEADINGS "function");
    ARRAY_EACH (const struct inspect_function, function, functions->items) {
        add_profile(&table, function->opens_group ? function->profile : NULL, functions->most);
        table_text(&table, function->name);
    }
    table_print(&table, 2);
}

static void print_maximums(const struct report *report)
{
    struct table table;

    terminal_print(STYLE_BOLD, "\nRequired maximums%s%s\n", report->target[0] ? " on " : "",
                   report->target);
    table_begin(&table, PROFILE_HEADINGS ">accum_offset|>next_free_vgpr");
    add_profile(&table, report->functions.most, report->functions.most);
    table_number(&table, report->needs.accum_offset);
    table_number(&table, report->needs.next_free_vgpr);
    table_print(&table, 2);
}

static void add_checks(struct table *table, const char *part, const struct inspect_checks *checks)
{
    for (size_t i = 0; i < checks->count; i++) {
        const struct inspect_check *check = &checks->items[i];

        table_text(table, i == 0 ? part : "");
        table_text(table, check->key);
        table_number(table, check->value);
        table_cell(table, check->ok ? STYLE_GOOD : STYLE_BAD, "%s", status_of(check));
        table_number(table, check->ok ? PROTO_UNSET : check->needed);
    }
}

static void print_rating(const char *label, const struct occd_rating *rating, const char *unit)
{
    if (!rating->known || rating->blocks_per_sm == 0)
        printf("  %s: %s\n", label, spelling_of(rating->reason).text);
    else
        printf("  %s: %s, %s of %" PRId64 " threads and %s a %s, limited by %s\n", label,
               phrase_percent(rating->occupancy).text,
               phrase_count(rating->blocks_per_sm, "block").text, rating->threads,
               phrase_count(rating->warps_per_sm, "wave").text, unit,
               phrase_limiters(PROTO_AMD, (unsigned)rating->limiters).text);
}

static void print_kernel(const struct report *report, size_t index)
{
    const struct inspect_dispatch *kernel = &report->dispatcher.kernels[index];
    const struct occd_rating *built = report->ratings[2 * index],
                             *updated = report->ratings[2 * index + 1];
    bool wgp = proto_parse_gfx(report->target).wgp && !kernel->built.cu_mode;
    struct table table;

    terminal_print(STYLE_BOLD, "\n%s", kernel->built.name->demangled);
    puts(kernel->calls ? "" : ", which calls none of the functions");
    table_begin(&table, "part|key|>value|status|>needed");
    add_checks(&table, "descriptor", &kernel->descriptor);
    add_checks(&table, "metadata", &kernel->metadata);
    table_print(&table, 2);
    print_rating("occupancy", built, wgp ? "WGP" : "CU");
    if (updated != built)
        print_rating("once updated", updated, wgp ? "WGP" : "CU");
}

static void print_dispatcher(const struct report *report)
{
    struct table table;

    for (size_t i = 0; i < report->dispatcher.count; i++)
        print_kernel(report, i);
    if (report->dispatcher.maximums.count)
        terminal_print(STYLE_BOLD, "\nThe file's maximums\n");
    table_begin(&table, "part|symbol|>value|status|>needed");
    add_checks(&table, "", &report->dispatcher.maximums);
    table_print(&table, 2);
}

static void print_conclusion(const struct report *report)
{
    size_t outdated = report->dispatcher.outdated;

    if (outdated)
        terminal_print(STYLE_BAD, "%s %s an update.\n",
                       phrase_count((int64_t)outdated, "value").text,
                       outdated == 1 ? "needs" : "need");
    else if (report->functions.incomplete)
        terminal_print(STYLE_DOUBT, "Uncertain: a function lacks a figure.\n");
    else
        terminal_print(STYLE_GOOD, "The dispatcher provides for every function.\n");
}

static void print_text(const struct report *report)
{
    print_functions(&report->functions);
    print_maximums(report);
    print_dispatcher(report);
    if (report->path || report->functions.warnings.count)
        putchar('\n');
    for (const char *note = NULL; (note = proto_next_note(&report->functions.warnings, note));)
        terminal_paragraph(STYLE_DOUBT, "warning: ", note);
    if (report->path)
        print_conclusion(report);
}

static void put_profile(struct json *json, const int64_t *profile)
{
    for (size_t i = 0; i < INSPECT_RESOURCE_COUNT; i++)
        json_put_number(json, inspect_resource_keys[i], profile[i]);
}

static void put_groups(struct json *json, const struct inspect_functions *functions)
{
    const struct inspect_function *each = ARRAY_ITEMS(struct inspect_function, functions->items);
    const struct inspect_function *end = each + functions->count;

    json_begin(json, "groups", JSON_LIST);
    while (each < end) {
        json_begin(json, NULL, JSON_MAP);
        put_profile(json, each->profile);
        json_begin(json, "functions", JSON_LIST | JSON_ONE_LINE);
        do
            json_put_text(json, NULL, each++->name);
        while (each < end && !each->opens_group);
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
        json_put_text(json, "status", status_of(check));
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
        rating_put_json(json, "occupancy", report->ratings[2 * i]);
        rating_put_json(json, "updated_occupancy", report->ratings[2 * i + 1]);
        json_end(json);
    }
    json_end(json);
    put_checks(json, "symbols", &dispatcher->maximums);
    json_end(json);
}

static void print_json(const struct report *report)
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
    json_put_notes(&json, "warnings", &report->functions.warnings);
    json_end(&json);
}

static void read_dispatcher(struct report *report)
{
    struct inspect_dispatcher *dispatcher = &report->dispatcher;
    struct proto_error error;

    if (inspect_read_dispatcher(dispatcher, report->path, &report->functions, &error) < 0)
        cli_die(CLI_BAD_INPUT, "%s", error.message);
    if (report->target[0] && !inspect_target_is(dispatcher->target, report->target))
        cli_die(CLI_BAD_INPUT, "%s: mixed targets: it is for %s, not %s", report->path,
                dispatcher->target, report->target);
    PROTO_SET_TEXT(report->target, dispatcher->target);
}

static void rate(struct report *report, struct session *session, const struct occd_query *launch)
{
    struct inspect_dispatcher *dispatcher = &report->dispatcher;
    struct inspect_image image = {.form = INSPECT_ASSEMBLY};
    size_t count = 2 * dispatcher->count;
    struct inspect_listed *listed = cli_array(count, sizeof *listed);
    const struct occd_kernel **kernels = cli_array(count, sizeof(void *));

    PROTO_SET_TEXT(image.target, report->target);
    for (size_t i = 0; i < count; i++) {
        listed[i].kernel =
            i % 2 ? dispatcher->kernels[i / 2].updated : dispatcher->kernels[i / 2].built;
        listed[i].kernel.image = &image;
        inspect_show(&listed[i], "");
        kernels[i] = &listed[i].shown;
    }
    report->ratings = rate_kernels(session, kernels, count, launch, OCCD_AS_SHOWN);
    for (size_t i = 0; i < dispatcher->count; i++) {
        const struct inspect_kernel *kernel = &dispatcher->kernels[i].updated;
        const struct occd_rating *rating = report->ratings[2 * i + 1];

        if (rating->known && !proto_given(launch->threads) &&
            rating->threads < kernel->figures.max_threads &&
            !proto_given(kernel->figures.required_threads))
            proto_notef(&report->functions.warnings,
                        "%.150s is built for %" PRId64
                        " threads, but with the registers needed a block can have %" PRId64,
                        kernel->name->demangled, kernel->figures.max_threads, rating->threads);
    }
}

static enum cli_status run(struct session *session)
{
    struct occd_query launch = OCCD_QUERY_INIT;
    struct report report = {0};
    struct proto_error error;
    const struct cli_option own[] = {
        {"arch", "TARGET", "the functions' target, where no dispatcher names it",
         .take = take_target, .context = report.target},
        {"threads", "N", "the block size (default each kernel's largest)",
         .product = &launch.threads},
        {0},
    };

    size_t count = session_parse(session, own);
    if (count < 1 || count > 2)
        cli_die(CLI_BAD_INPUT, "resources needs a directory, and at most one dispatcher after it");
    if (proto_parse_sm(report.target).number)
        cli_die(CLI_BAD_INPUT, "--arch must be an AMD target such as gfx942, not %s",
                report.target);
    query_options_check_ranges(&launch);
    report.path = session->operands[1];

    if (inspect_read_functions(&report.functions, session->operands[0], &error) < 0)
        cli_die(CLI_BAD_INPUT, "%s", error.message);
    if (report.path) {
        read_dispatcher(&report);
        rate(&report, session, &launch);
    } else if (!report.target[0]) {
        PROTO_SET_TEXT(report.target, report.functions.target);
    } else if (inspect_check_target(&report.functions, report.target, &error) < 0) {
        cli_die(CLI_BAD_INPUT, "%s: %s", session->operands[0], error.message);
    }
    report.needs = inspect_find_needs(&report.functions, report.target);
    (session->json ? print_json : print_text)(&report);

    enum cli_status status = report.dispatcher.outdated                   ? CLI_FAILED
                             : report.path && report.functions.incomplete ? CLI_UNCERTAIN
                                                                          : CLI_OK;
    inspect_dispatcher_free(&report.dispatcher);
    inspect_functions_free(&report.functions);
    return status;
}

const struct cli_command cli_resources = {
    .name = "resources",
    .operands = "DIRECTORY [DISPATCHER.s]",
    .summary = "check an AMD dispatcher kernel against the functions it calls",
    .description =
        "Group device functions, each described by a JSON file, by their resources, and\n"
        "check that a dispatcher's assembly provides the most that any of them needs.\n"
        "Exits 1 if a value needs an update, and 3 if a function lacks a figure.\n",
    .examples = "  occ resources build/resources/\n"
                "  occ resources build/resources/ dispatcher.s\n",
    .run = run,
};
