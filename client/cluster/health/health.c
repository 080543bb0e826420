#include "client/cluster/health/health.h"

#include <inttypes.h>
#include <poll.h>

/* node-problem-detector keeps only this many bytes of the line. */
#define LONGEST_LINE 80
#define CUT_MARK "..."
#define POLL_MS 50

struct finding {
    bool passed;
    bool provisional; /* an enumeration is under way */
    struct phrase text;
};

struct phrase health_shortfall(const struct proto_status *status, int64_t expected_gpus)
{
    return phrase_format("found %s, expected %" PRId64,
                         phrase_count((int64_t)status->devices.count, "GPU").text, expected_gpus);
}

bool health_has_vendor_in(const struct proto_status *status, enum proto_outcome state)
{
    PROTO_EACH (const struct proto_vendor_status, vendor, status->vendors) {
        if (vendor->state == state)
            return true;
    }
    return false;
}

/* A broken library of a vendor that has no GPU here fails no job. */
static const struct proto_vendor_status *find_failed_vendor(const struct proto_status *status)
{
    const struct proto_device *any = status->devices.items;

    PROTO_EACH (const struct proto_vendor_status, vendor, status->vendors) {
        if (vendor->state == PROTO_OUTCOME_FAILED &&
            (vendor->devices > 0 || status->devices.count == 0 ||
             any->missing_vendor == vendor->vendor))
            return vendor;
    }
    return NULL;
}

/*
 * What would fail a job here, or blank. The status's other problems, such as a full disk or a
 * pause that changed nothing, leave the answers right, and must not cost the cluster a node.
 */
static struct phrase find_fault(const struct proto_status *status, int64_t expected_gpus)
{
    const struct proto_vendor_status *failed = find_failed_vendor(status);
    const struct proto_device *missing = status->missing_gpus.items;
    const char *doubt = devices_doubt(status->devices);
    bool never_listed =
        status->devices.count == 0 && health_has_vendor_in(status, PROTO_OUTCOME_PENDING);

    if (failed)
        return phrase_format("%s: %s", proto_vendor_names[failed->vendor], failed->message);
    if (status->missing_gpus.count > 0)
        return phrase_format("%s missing, at %s: %s",
                             phrase_count((int64_t)status->missing_gpus.count, "GPU").text,
                             missing->pci, missing->doubt);
    if (status->probes_stuck > 0)
        return phrase_format("a probe is stuck in the driver; the GPU may need a reset");
    if (status->paused && (doubt || never_listed))
        return phrase_format("occd is paused, and cannot confirm the GPUs until occ resume");
    if (status->starting || never_listed)
        return phrase_format("the first enumeration has not ended yet");
    if (doubt && !status->enumerating)
        return phrase_format("%s", doubt);
    if ((int64_t)status->devices.count < expected_gpus)
        return health_shortfall(status, expected_gpus);
    return (struct phrase){""};
}

/* Returns what an admin should know of a node that passes, to follow the count of GPUs. */
static struct phrase find_remark(const struct proto_status *status)
{
    if (status->paused)
        return phrase_format("; paused");
    if (!status->healthy)
        return phrase_format("; %s", status->problems.text);
    PROTO_EACH (const struct proto_device, device, status->devices) {
        if (device->cannot_probe[0])
            return phrase_format("; cannot probe: %s", device->cannot_probe);
    }
    return (struct phrase){""};
}

static struct finding examine(const struct proto_status *status, int64_t expected_gpus)
{
    struct finding finding = {.provisional = status->starting || status->enumerating,
                              .text = find_fault(status, expected_gpus)};

    finding.passed = !finding.text.text[0];
    if (finding.passed)
        finding.text = phrase_format(
            "%s%s%s", phrase_count((int64_t)status->devices.count, "GPU").text,
            status->enumerating ? "; enumerating again" : "", find_remark(status).text);
    return finding;
}

static void print_line(const struct finding *finding)
{
    struct phrase whole =
        phrase_format("%s: %s", finding->passed ? "OK" : "FAIL", finding->text.text);
    bool cut = strlen(whole.text) > LONGEST_LINE;
    char line[LONGEST_LINE + 1];

    proto_clean_text(line, sizeof line - (cut ? strlen(CUT_MARK) : 0), whole.text,
                     strlen(whole.text));
    printf("%s%s\n", line, cut ? CUT_MARK : "");
}

enum cli_status health_check(struct session *session, int64_t expected_gpus)
{
    struct finding finding = {
        .text = phrase_format("occd did not answer within %g s", session->timeout_ms / 1000.0)};
    struct proto_status status;
    struct proto_error error;

    /* A private daemon's answer would hide that the service is down. */
    session->needs_service = true;
    /* A tenth of the time is left for this process's own start and end. */
    session->timeout_ms -= session->timeout_ms / 10;
    session->deadline = MILLISECONDS_NOW() + session->timeout_ms;
    do {
        if (session_try_status(session, &status, &error))
            finding = examine(&status, expected_gpus);
        else if ((int)error.code != OCCD_ERROR_TIMEOUT)
            finding = (struct finding){.text = phrase_format("%s", error.message)};
    } while (finding.provisional && MILLISECONDS_NOW() + POLL_MS < session->deadline &&
             poll(NULL, 0, POLL_MS) <= 0);
    print_line(&finding);
    return finding.passed ? CLI_OK : CLI_FAILED;
}
