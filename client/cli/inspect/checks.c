/* What --fail-on-spills, --min-occupancy and --baseline say on standard error. */
#include <inttypes.h>

#include "client/cli/inspect/listing.h"
#include "client/cli/print/spelling.h"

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

static enum cli_status findings_conclude(const char *flag, const struct findings *findings,
                                         size_t total)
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

enum cli_status listing_check_spills(const struct listing *listing)
{
    struct findings findings = {0};

    for (const struct listed *row = listing->rows; row < listing->rows + listing->count; row++) {
        if (listed_spills(row))
            report(&findings.failed, row, describe_spills(row->kernel).text);
        else if (!proto_given(row->kernel->spills))
            report(&findings.unanswered, row, "the input does not show whether it spills");
    }
    return findings_conclude("--fail-on-spills", &findings, listing->count);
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

enum cli_status listing_check_occupancy(const struct listing *listing, double least)
{
    struct findings findings = {0};

    for (const struct listed *row = listing->rows; row < listing->rows + listing->count; row++) {
        /* Doubtful figures can only be too light, so a shortfall stands. */
        if (row->rating->known && row->rating->occupancy < least)
            report(&findings.failed, row, describe_shortfall(row).text);
        else if (!row->rating->known || row->rating->doubtful)
            report(&findings.unanswered, row, spelling_of(row->rating->reason).text);
    }
    return findings_conclude("--min-occupancy", &findings, listing->count);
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

enum cli_status comparison_report(const struct occd_comparison *comparison)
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
    findings_conclude("--baseline", &(struct findings){comparison->failed, comparison->uncertain},
                      comparison->compared);
    return (enum cli_status)comparison->gate;
}
