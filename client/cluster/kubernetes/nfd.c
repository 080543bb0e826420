/* A feature file for Node Feature Discovery, which makes each line a label of the node. */
#include <inttypes.h>
#include <time.h>

#include "client/cli/print/phrases.h"
#include "client/cluster/kubernetes/labels.h"
#include "proto/status.h"

/* What all of a node's GPUs have, or the worst of them. */
struct summary {
    const char *vendor, *arch, *mode;
    int64_t min_sms;
    bool cooperative, clusters, pdl;
    enum proto_probe_state probe;
};

static const char *mode_of(const struct proto_device *device)
{
    size_t mode = label_mode_of(device->target);

    return mode < LABEL_MODE_COUNT ? label_modes[mode].value : "other";
}

static const char *in_common(const char *so_far, const char *own)
{
    return !so_far || strcmp(so_far, own) == 0 ? own : "mixed";
}

static void summarize(struct summary *all, const struct proto_device *device)
{
    all->vendor = in_common(all->vendor, proto_vendor_names[device->vendor]);
    all->arch = in_common(all->arch, device->arch);
    if (device->vendor == PROTO_AMD)
        all->mode = in_common(all->mode, mode_of(device));
    if (device->sms < all->min_sms)
        all->min_sms = proto_or(device->sms, 0);
    all->cooperative &= device->cooperative;
    all->clusters &= device->clusters;
    all->pdl &= device->pdl;
    if (all->probe != PROTO_DISAGREES && device->probe_state != PROTO_AGREES)
        all->probe = device->probe_state == PROTO_DISAGREES ? PROTO_DISAGREES : PROTO_UNMEASURED;
}

static void write_label(FILE *stream, const char *name, const char *value)
{
    fprintf(stream, LABEL_PREFIX "%s=%s\n", name, label_of_text(value).text);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void write_summary(FILE *stream, const struct summary *all)
{
    write_label(stream, "vendor", all->vendor);
    write_label(stream, "arch", all->arch);
    if (all->mode)
        write_label(stream, "mode", all->mode);
    write_label(stream, "min-sms", phrase_format("%" PRId64, all->min_sms).text);
    write_label(stream, "cooperative", truth(all->cooperative));
    write_label(stream, "clusters", truth(all->clusters));
    write_label(stream, "pdl", truth(all->pdl));
    write_label(stream, "probe", proto_probe_state_names[all->probe]);
}

static void write_kinds(FILE *stream, const struct label_node *node)
{
    for (size_t i = 0; i < LABEL_KIND_SLOTS; i++)
        write_label(stream, phrase_format("kind-%zu", i + 1).text,
                    i < node->kind_count ? node->kinds[i].text : LABEL_NO_KIND);
    write_label(stream, "typical-cooperative", truth(!node->atypical_cooperative));
}

/* It holds for the lines that follow it. */
static void write_expiry(FILE *stream, time_t expires)
{
    char text[32];
    struct tm utc;

    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&expires, &utc));
    fprintf(stream, "# +expiry-time=%s\n", text);
}

void export_write_nfd(FILE *stream, const struct proto_export *export)
{
    const struct proto_device *devices = export->devices.items;
    struct summary all = {.min_sms = INT64_MAX,
                          .cooperative = true,
                          .clusters = true,
                          .pdl = true,
                          .probe = PROTO_AGREES};
    struct label_node node = {0};

    write_expiry(stream, (time_t)export->expires);
    if (export->devices.count == 0) {
        write_label(stream, "state", "no-gpu");
        return;
    }
    for (size_t i = 0; i < export->devices.count; i++) {
        summarize(&all, &devices[i]);
        label_add_gpu(&node, &devices[i], label_digest(&devices[i]));
    }
    struct label profile = label_take_profile(&node);
    write_label(stream, "state", node.unconfirmed ? "unconfirmed" : "confirmed");
    if (node.unconfirmed)
        return;
    write_summary(stream, &all);
    if (label_has_kinds(&node))
        write_kinds(stream, &node);
    write_label(stream, "profile", profile.text);
}

void export_doubt_if_incomplete(struct session *session, struct proto_list devices)
{
    struct proto_status status = {0};

    session_decode(session, session_call(session, "status", &proto_nothing_message, &status),
                   &proto_status_message, &status);
    const struct proto_vendor_status *vendors = status.vendors.items;
    bool incomplete = status.missing_gpus.count > 0;
    for (size_t i = 0; i < status.vendors.count; i++) {
        if (vendors[i].state != PROTO_OUTCOME_FAILED)
            continue;
        cli_warn("%s: %s", proto_vendor_names[vendors[i].vendor], vendors[i].message);
        incomplete = true;
    }
    for (size_t i = 0; incomplete && i < devices.count; i++)
        PROTO_SET_TEXT(((struct proto_device *)devices.items)[i].doubt, "a GPU may be missing");
}
