/* occ inspect, and what its checks say on standard error. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

#include "client/cli/inspect/inspect.h"
#include "client/cli/query_options.h"

#define MOST_NAMED 10
#define LONGEST_NAME 200

struct findings {
    size_t failed, unanswered;
};

static struct phrase cut_name(const char *name, size_t length)
{
    return phrase_format("%.*s%s", length > LONGEST_NAME ? LONGEST_NAME : (int)length, name,
                         length > LONGEST_NAME ? "..." : "");
}

static struct phrase title_of(const char *name, size_t length, const char *target)
{
    return phrase_format("%s%s%s%s", cut_name(name, length).text, target[0] ? " (" : "", target,
                         target[0] ? ")" : "");
}

static void report(size_t *count, const struct listed *row, const char *finding)
{
    if ((*count)++ < MOST_NAMED)
        cli_warn("%s: %s",
                 title_of(listed_name(row), row->kernel->brief_length, row->kernel->target).text,
                 finding);
}

static enum cli_status sum_up(const char *flag, const struct findings *findings, size_t total)
{
    struct phrase kernels = phrase_count((int64_t)total, "kernel");

    if (findings->unanswered)
        cli_warn("%s is uncertain for %zu of %s", flag, findings->unanswered, kernels.text);
    if (findings->failed)
        cli_warn("%s fails for %zu of %s", flag, findings->failed, kernels.text);
    return findings->failed ? CLI_FAILED : findings->unanswered ? CLI_UNCERTAIN : CLI_OK;
}

static struct phrase describe_spills(const struct occd_kernel *kernel)
{
    if (kernel->vendor == OCCD_AMD)
        return phrase_format("spills %s and %s",
                             phrase_count(proto_or(kernel->spills, 0), "VGPR").text,
                             phrase_count(proto_or(kernel->sgpr_spills, 0), "SGPR").text);
    return phrase_format("spills (%" PRId64 " %s)", kernel->spills, kernel->spill_unit);
}

static enum cli_status check_spills(const struct listing *listing)
{
    struct findings findings = {0};

    for (const struct listed *row = listing->rows; row < listing->rows + listing->count; row++) {
        if (listed_spills(row))
            report(&findings.failed, row, describe_spills(row->kernel).text);
        else if (!proto_given(row->kernel->spills))
            report(&findings.unanswered, row, "the input does not show whether it spills");
    }
    return sum_up("--fail-on-spills", &findings, listing->count);
}

static struct phrase describe_shortfall(const struct listed *row)
{
    const struct occd_rating *rating = row->rating;

    if (rating->blocks_per_sm == 0)
        return phrase_format("%s", spelling_of(rating->reason).text);
    return phrase_format("%s with %" PRId64 " threads, limited by %s",
                         phrase_percent(rating->occupancy).text, rating->threads,
                         listed_limiters(row).text);
}

static enum cli_status check_occupancy(const struct listing *listing, double least)
{
    struct findings findings = {0};

    for (const struct listed *row = listing->rows; row < listing->rows + listing->count; row++) {
        /* Doubtful figures can only be too light, so a shortfall stands. */
        if (row->rating->known && row->rating->occupancy < least)
            report(&findings.failed, row, describe_shortfall(row).text);
        else if (!row->rating->known || row->rating->doubtful)
            report(&findings.unanswered, row, spelling_of(row->rating->reason).text);
    }
    return sum_up("--min-occupancy", &findings, listing->count);
}

static void report_regression(const struct occd_regression *found)
{
    struct phrase limiters =
        phrase_limiters((enum proto_vendor)found->vendor, (unsigned)found->limiters);
    struct phrase renamed = cut_name(found->renamed_from, strlen(found->renamed_from));
    bool is_loss = proto_given(found->threads);

    cli_warn("%s: %s%s%s%s%s%s", title_of(found->brief, strlen(found->brief), found->target).text,
             renamed.text[0] ? phrase_format("if it is %s renamed, ", renamed.text).text : "",
             spelling_of(found->reason).text, found->limiters ? ", limited by " : "", limiters.text,
             is_loss ? ": " : "",
             is_loss && !found->changes[0]
                 ? "the figures are the same, so the baseline had another launch or device"
                 : found->changes);
}

static enum cli_status check_baseline(const struct occd_comparison *comparison)
{
    for (const struct occd_regression *const *found = comparison->findings; *found; found++)
        report_regression(*found);
    for (const char *const *note = comparison->notes; *note; note++)
        cli_warn("--baseline is uncertain: %s", *note);
    if (comparison->added)
        cli_warn("--baseline lacks %zu of %s, which are not compared", comparison->added,
                 phrase_count((int64_t)(comparison->added + comparison->compared), "kernel").text);
    if (comparison->removed)
        cli_warn("this build lacks %s of --baseline",
                 phrase_count((int64_t)comparison->removed, "kernel").text);
    sum_up("--baseline", &(struct findings){comparison->failed, comparison->uncertain},
           comparison->compared);
    return (enum cli_status)comparison->gate;
}

enum order {
    BY_NAME = 1,
    BY_REGS,
    BY_SMEM,
    BY_STACK,
    BY_SPILLS,
    BY_OCCUPANCY,
    BY_WAITS
};
static const char *const order_names[] = {"",       "name",      "regs",  "smem", "stack",
                                          "spills", "occupancy", "waits", NULL};

struct inspection {
    const char *pattern, *baseline_path;
    char arch[PROTO_TARGET_SIZE];
    unsigned order;
    bool as_shown, all, csv, fail_on_spills, waits;
    double least_occupancy; /* 0 for no check */
    struct names excluded;

    struct session *session;
    const struct occd_device *device; /* or NULL */
    struct occd_query launch;
    struct occd_comparison *comparison; /* with the baseline, or NULL */
    struct occd_search search;
};

void take_target(void *context, const char *text)
{
    char *target = context;

    snprintf(target, PROTO_TARGET_SIZE, "%s%s", isdigit((unsigned char)text[0]) ? "sm_" : "", text);
    for (char *at = target; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (target[strspn(target, "abcdefghijklmnopqrstuvwxyz0123456789_:+-")] ||
        !proto_target_vendor(target))
        cli_die(CLI_BAD_INPUT, "--arch must be a target such as sm_90 or gfx942, not '%s'", text);
}

struct occd_rating **rate_kernels(struct session *session, const struct occd_kernel *const *kernels,
                                  size_t count, const struct occd_query *launch, unsigned flags)
{
    struct occd_rating **ratings;
    struct occd_failure *failure;

    if (occd_rate(session_client(session), kernels, count, launch, flags | OCCD_MARK_KEYS, &ratings,
                  &failure) != OCCD_OK)
        cli_die_of_failure(failure);
    return cli_keep(ratings);
}

static void take_share(void *context, const char *text)
{
    char *end;
    double number = strtod(text, &end);
    double share = *end == '%' || number > 1 ? number / 100 : number;

    if (end[*end == '%'] || !(share > 0 && share <= 1))
        cli_die(CLI_BAD_INPUT, "--min-occupancy must be a share such as 0.5 or 50%%, not '%s'",
                text);
    *(double *)context = share;
}

static size_t parse(struct inspection *inspection)
{
    struct session *session = inspection->session;
    const struct cli_option choice[] = {
        {"kernel", "GLOB", "only these kernels, by either form of the name",
         .text = &inspection->pattern},
        {"exclude", "GLOB", "pass over these files in folders; repeatable",
         .names = &inspection->excluded},
        {"arch", "TARGET", "only this target, such as sm_90 or gfx942", .take = take_target,
         .context = inspection->arch},
        {"device", "NAME", "what this GPU loads, with its occupancy", "gpu",
         .text = &inspection->launch.device},
        {0},
    };
    const struct cli_option launch[] = {
        {"threads", "N", "the block size (default the required or the largest)",
         .product = &inspection->launch.threads},
        {"smem", "BYTES", "dynamic shared memory, such as 48K", "lds",
         .bytes = &inspection->launch.smem},
        {"as-shown", NULL, "what the input does not show is absent", .flag = &inspection->as_shown},
        {0},
    };
    const struct cli_option checks[] = {
        {"fail-on-spills", NULL, "exit 1 if a kernel spills", .flag = &inspection->fail_on_spills},
        {"min-occupancy", "X", "exit 1 if a kernel is below this, such as 50%", .take = take_share,
         .context = &inspection->least_occupancy},
        {"baseline", "PATH", "exit 1 if a kernel lost blocks since this build or JSON",
         .text = &inspection->baseline_path},
        {0},
    };
    const struct cli_option output[] = {
        {"sort", "KEY", "name, regs, smem, stack, spills, occupancy or waits",
         .choice = &inspection->order, .choices = order_names},
        {"waits", NULL, "find grid syncs, and loops that poll global memory",
         .flag = &inspection->waits},
        {"all", NULL, "list every kernel of a large library", .flag = &inspection->all},
        {"csv", NULL, "print the result as CSV", .flag = &inspection->csv},
        {0},
    };

    cli_add_options(&session->parser, "The kernels", choice);
    cli_add_options(&session->parser, "The launch", launch);
    cli_add_options(&session->parser, "Checks", checks);
    size_t count = session_parse(session, output);
    if (count == 0)
        cli_die(CLI_BAD_INPUT, "inspect needs a file, a directory, or - for standard input");
    if (inspection->csv && inspection->session->json)
        cli_die(CLI_BAD_INPUT, "give --json or --csv, not both");
    inspection->waits |= inspection->order == BY_WAITS;
    query_options_check_ranges(&inspection->launch);
    return count;
}

/* AMD's kernels are rated unasked. If no kernel is rated, no daemon is needed. */
static struct listing make_rows(struct inspection *inspection, const struct occd_listing *found)
{
    const struct occd_query *launch = &inspection->launch;
    bool asked = launch->device || proto_given(launch->threads) || proto_given(launch->smem) ||
                 inspection->order == BY_OCCUPANCY || inspection->least_occupancy > 0;
    const struct occd_kernel **chosen = cli_array(found->count, sizeof(void *));
    struct listed *rows = cli_array(found->count, sizeof *rows);
    struct occd_rating **ratings = NULL;
    bool any = false;

    for (size_t i = 0; i < found->count; i++) {
        if (asked || found->kernels[i]->vendor == OCCD_AMD) {
            chosen[i] = found->kernels[i];
            any = true;
        }
    }
    if (any)
        ratings = rate_kernels(inspection->session, chosen, found->count, launch,
                               inspection->as_shown ? OCCD_AS_SHOWN : 0);
    for (size_t i = 0; i < found->count; i++)
        rows[i] = (struct listed){found->kernels[i], ratings ? ratings[i] : NULL, i};
    return (struct listing){rows, found->count, inspection->device, inspection->waits};
}

/* The worst kernels weigh the most, and those whose figure is unknown the least. */
static double weight_of(const struct listed *row, enum order order)
{
    const struct occd_kernel *kernel = row->kernel;

    switch (order) {
    case BY_REGS:
        return (double)kernel->regs;
    case BY_SMEM:
        return (double)(proto_or(kernel->static_smem, -1) + proto_or(kernel->smem, 0));
    case BY_STACK:
        return (double)kernel->stack;
    case BY_SPILLS:
        return (double)(proto_or(kernel->spills, -1) + proto_or(kernel->sgpr_spills, 0));
    case BY_WAITS:
        return kernel->waits == OCCD_WAITS_UNKNOWN ? OCCD_WAITS_NONE_FOUND + 0.5 : kernel->waits;
    default:
        return listed_is_rated(row) ? 1 - row->rating->occupancy : -1;
    }
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct listed *one = left, *other = right;
    enum order order = *(const unsigned *)context;
    int by_name = order == BY_NAME ? strcmp(listed_name(one), listed_name(other)) : 0;

    ORDER_BY(by_name, 0);
    if (order != BY_NAME)
        ORDER_BY(weight_of(other, order), weight_of(one, order));
    return (one->position > other->position) - (one->position < other->position);
}

static void print(struct inspection *inspection, struct listing *listing)
{
    bool summary = listing->count > LISTING_MOST_ROWS && !inspection->all && !inspection->csv &&
                   !inspection->session->json;
    unsigned order = inspection->order;

    if (summary && !order)
        order = inspection->waits ? BY_WAITS : BY_REGS;
    if (order)
        qsort_r(listing->rows, listing->count, sizeof *listing->rows, compare_rows, &order);
    if (inspection->session->json)
        listing_print_json(listing);
    else if (inspection->csv)
        listing_print_csv(listing);
    else if (summary)
        listing_print_summary(listing, order_names[order]);
    else
        listing_print(listing);
}

/* Says why no kernel is listed, unless a note has said that all have yet to be compiled. */
static enum cli_status explain_absence(const struct inspection *inspection,
                                       const struct occd_listing *found)
{
    if (found->absence == OCCD_ABSENT_INTERMEDIATE)
        return inspection->device ? CLI_UNCERTAIN : CLI_OK;
    cli_warn("%s", found->absence_message);
    return found->absence == OCCD_ABSENT_NO_KERNEL     ? CLI_OK
           : found->absence == OCCD_ABSENT_CANNOT_LOAD ? CLI_FAILED
                                                       : CLI_BAD_INPUT;
}

static enum cli_status check(struct inspection *inspection, const struct listing *listing,
                             const struct occd_listing *found)
{
    enum cli_status status = CLI_OK;

    if (inspection->fail_on_spills)
        status = check_spills(listing);
    if (inspection->least_occupancy > 0)
        status = cli_worse(status, check_occupancy(listing, inspection->least_occupancy));
    if (inspection->comparison)
        status = cli_worse(status, check_baseline(inspection->comparison));
    if ((inspection->fail_on_spills || inspection->least_occupancy > 0) && found->unfinished) {
        cli_warn("the check is uncertain for %s with only intermediate code",
                 phrase_count((int64_t)found->unfinished, "module").text);
        status = cli_worse(status, CLI_UNCERTAIN);
    }
    return status;
}

/* It comes before the listing is printed, so that a bad baseline gets only its error. */
static void compare(struct inspection *inspection, occd_build *build)
{
    struct occd_failure *failure;

    if (occd_compare(session_client(inspection->session), build, inspection->baseline_path,
                     &inspection->search, &inspection->launch,
                     OCCD_MARK_KEYS | (inspection->as_shown ? OCCD_AS_SHOWN : 0),
                     &inspection->comparison, &failure) != OCCD_OK)
        cli_die_of_failure(failure);
    cli_keep(inspection->comparison);
    terminal_end_progress();
}

static enum cli_status list(struct inspection *inspection, occd_build *build)
{
    const struct occd_listing *found = list_kernels(build, &inspection->search);
    struct listing listing = make_rows(inspection, found);
    enum cli_status status = CLI_OK;

    if (inspection->baseline_path && !found->failures[0] &&
        found->absence != OCCD_ABSENT_NO_MATCH && found->absence != OCCD_ABSENT_NO_ARCH)
        compare(inspection, build);
    if (found->absence != OCCD_ABSENT_UNREADABLE) {
        print(inspection, &listing);
        for (const char *const *note = found->notes; *note; note++)
            cli_warn("%s", *note);
        for (const char *const *aside = found->asides; *aside; aside++)
            cli_warn("%s", *aside);
        status = found->count ? CLI_OK : explain_absence(inspection, found);
        if (status != CLI_BAD_INPUT)
            status = cli_worse(status, check(inspection, &listing, found));
    }
    for (const char *const *failure = found->failures; *failure; failure++) {
        cli_warn("%s", *failure);
        status = CLI_BAD_INPUT;
    }
    return status;
}

static enum cli_status run(struct session *session)
{
    static char output_buffer[1 << 16];
    struct inspection inspection = {
        .session = session, .launch = OCCD_QUERY_INIT, .search = OCCD_SEARCH_INIT};
    size_t count = parse(&inspection);

    /* Only this thread prints, and a large library makes millions of calls. */
    __fsetlocking(stdout, FSETLOCKING_BYCALLER);
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    if (inspection.launch.device)
        inspection.device = session_find_device(inspection.session, inspection.launch.device);
    struct progress progress = progress_begin("reading kernels");
    inspection.search.device_target = inspection.device ? inspection.device->target : NULL;
    inspection.search.arch = inspection.arch[0] ? inspection.arch : NULL;
    inspection.search.progress = progress_show;
    inspection.search.context = &progress;
    occd_build *build = build_open(inspection.pattern, &inspection.excluded,
                                   (const char *const *)session->operands, count);
    if (inspection.waits)
        occd_build_find_waits(build);
    /* The listing names each file that fails. */
    for (size_t i = 0; i < count; i++)
        progress_add_path(build, session->operands[i], NULL);
    return list(&inspection, build);
}

const struct cli_command cli_inspect = {
    .name = "inspect",
    .operands = "PATH...",
    .summary = "list the kernels of a build or a log, with their resources",
    .description =
        "List the kernels of libraries, objects, cubins, code objects, assembly, Triton\n"
        "caches and compiler logs, or the launches of a profiler's recording. A PATH may\n"
        "be a directory, or - for standard input.\n"
        "Exits 1 if a check fails, 2 for a bad file, and 3 if a check is uncertain.\n",
    .examples = "  occ inspect libtrain.so --device h100-sxm\n"
                "  occ inspect build/ --kernel 'allreduce*' --fail-on-spills --min-occupancy 25%\n"
                "  nvcc -c -arch=sm_100 -Xptxas -v k.cu 2>&1 | occ inspect - --device b200\n",
    .run = run,
};
