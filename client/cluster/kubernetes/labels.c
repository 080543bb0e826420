#include "client/cluster/kubernetes/labels.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>

#include "client/cli/print/phrases.h"
#include "proto/base/hash.h"

const struct label_mode label_modes[LABEL_MODE_COUNT] = {
    {":sramecc+:xnack-", "sramecc-on.xnack-off"},
    {":sramecc+:xnack+", "sramecc-on.xnack-on"},
    {":sramecc-:xnack-", "sramecc-off.xnack-off"},
    {":sramecc-:xnack+", "sramecc-off.xnack-on"},
};

size_t label_mode_of(const char *target)
{
    const char *features = target + strcspn(target, ":");
    size_t mode = 0;

    while (mode < LABEL_MODE_COUNT && strcmp(features, label_modes[mode].features) != 0)
        mode++;
    return mode;
}

struct label label_of_text(const char *text)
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

/* Releases the buffer. */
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

/* Big-endian and sorted, so that neither the host nor the order of its GPUs matters. */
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
