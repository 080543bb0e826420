/* A node's labels, and the facts about its GPUs that they are made of. */
#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <time.h>

#include "client/cluster/kubernetes/kubernetes.h"

const struct label_mode label_modes[LABEL_MODE_COUNT] = {
    {":sramecc+:xnack-", "sramecc-on.xnack-off"},
    {":sramecc+:xnack+", "sramecc-on.xnack-on"},
    {":sramecc-:xnack-", "sramecc-off.xnack-off"},
    {":sramecc-:xnack+", "sramecc-off.xnack-on"},
};

/* Characters that a label cannot hold become dashes. */
static struct label label_of_text(const char *text)
{
    struct label label = {""};
    size_t length = 0;

    for (; *text && length < sizeof label.text - 1; text++) {
        if (isalnum((unsigned char)*text))
            label.text[length++] = *text;
        else if (length > 0)
            label.text[length++] = (char)(strchr("_.", *text) ? *text : '-');
    }
    while (length > 0 && !isalnum((unsigned char)label.text[length - 1]))
        label.text[--length] = '\0';
    return label;
}

struct label label_kind(const struct proto_device *device)
{
    struct phrase kind = phrase_format("%s-%" PRId64, device->arch, proto_or(device->sms, 0));

    if (device->xcds > 1)
        kind = phrase_format("%s-%" PRId64, kind.text, device->xcds);
    return label_of_text(kind.text);
}

/* Hashes the buffer, and releases it. */
static uint64_t digest_of(struct proto_buffer *buffer)
{
    if (buffer->state != PROTO_BUFFER_OK)
        cli_allocated(NULL);
    uint64_t digest = hash_bytes(HASH_START, buffer->data, buffer->length);
    proto_buffer_free(buffer);
    return digest;
}

uint64_t label_digest(const struct proto_device *device)
{
    struct proto_device anonymous = *device;
    struct proto_buffer encoded = {0};

    proto_anonymize_device(&anonymous);
    proto_encode(&proto_device_message, &anonymous, &encoded);
    return digest_of(&encoded);
}

static void add_kind(struct label_node *node, struct label kind)
{
    if (node->kind_count > LABEL_KIND_SLOTS)
        return;
    for (size_t i = 0; i < node->kind_count; i++) {
        if (strcmp(node->kinds[i].text, kind.text) == 0)
            return;
    }
    if (node->kind_count < LABEL_KIND_SLOTS)
        node->kinds[node->kind_count] = kind;
    node->kind_count++;
}

/* The digests are big-endian and sorted, so the host and the order of its GPUs do not matter. */
static void add_digest(struct proto_buffer *digests, uint64_t digest)
{
    uint64_t bytes = htobe64(digest);
    size_t at = 0, end = digests->length;
    int order = -1;

    while (at < end && (order = memcmp(digests->data + at, &bytes, sizeof bytes)) < 0)
        at += sizeof bytes;
    if (order == 0 || proto_buffer_append(digests, (const char *)&bytes, sizeof bytes) < 0)
        return;
    memmove(digests->data + at + sizeof bytes, digests->data + at, end - at);
    memcpy(digests->data + at, &bytes, sizeof bytes);
}

void label_add_gpu(struct label_node *node, const struct proto_device *device, uint64_t digest)
{
    /* A pod may get a GPU that is withheld from occd. */
    node->unconfirmed |= device->doubt[0] || device->withheld_minors[0];
    node->atypical |= !device->typical || device->probe_state == PROTO_DISAGREES;
    node->atypical_cooperative |= !device->typical_cooperative;
    add_kind(node, label_kind(device));
    add_digest(&node->digests, digest);
}

bool label_has_kinds(const struct label_node *node)
{
    return !node->unconfirmed && !node->atypical && node->kind_count <= LABEL_KIND_SLOTS;
}

struct label label_take_profile(struct label_node *node)
{
    return label_of_text(phrase_format("%016" PRIx64, digest_of(&node->digests)).text);
}

/* What all of a node's GPUs have, or the worst of them. */
struct summary {
    const char *vendor, *arch, *mode;
    int64_t min_sms;
    bool cooperative, clusters, pdl;
    enum proto_probe_state probe;
};

static const char *mode_of(const struct proto_device *device)
{
    for (size_t i = 0; i < LABEL_MODE_COUNT; i++) {
        if (strcmp(device->target + strcspn(device->target, ":"), label_modes[i].features) == 0)
            return label_modes[i].value;
    }
    return "other";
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

/* The expiry holds for the lines that follow it. */
static void write_expiry(FILE *stream, time_t expires)
{
    char text[32];
    struct tm utc;

    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&expires, &utc));
    fprintf(stream, "# +expiry-time=%s\n", text);
}

void labels_write(FILE *stream, const struct proto_export *export)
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
