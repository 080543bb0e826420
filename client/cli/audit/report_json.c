/* An audit as JSON: one entry for each finding on each GPU, written as it is made. */
#include <jansson.h>

#include "client/cli/audit/explain.h"
#include "client/cli/audit/report.h"

static json_t *number_or_none(int64_t number)
{
    return proto_given(number) ? json_integer(number) : NULL;
}

static const char *text_or_none(const char *text)
{
    return text[0] ? text : NULL;
}

static json_t *overlaps_of(const struct occd_kernel *kernel)
{
    size_t count = audit_overlaps(kernel);
    json_t *names = count ? json_array() : NULL;

    for (size_t i = 0; i < count; i++)
        json_array_append_new(names, json_string(kernel->recorded->overlaps[i]->name));
    return names;
}

static json_t *explanation_of(struct audit *audit, const struct audit_case *item)
{
    struct audit_question question;
    struct audit_explanation explanation;
    json_t *notes = json_array();

    audit_explain(audit, item, &question, &explanation);
    for (const char *note = NULL; (note = proto_next_note(&explanation.notes, note));)
        json_array_append_new(notes, json_string(note));
    return json_pack("{s:s, s:s*, s:o}", "cause", explanation.cause.text, "change",
                     text_or_none(explanation.change.text), "notes", notes);
}

static json_t *entry_of(struct audit *audit, const struct audit_case *item)
{
    const struct occd_kernel *kernel = item->kernel;
    const struct proto_device *device = &item->gpu->device;
    /* clang-format off */
    json_t *entry = json_pack(
        "{s:s, s:s, s:s, s:I, s:o?, s:s*, s:o*, s:o*, s:o*, s:o*, s:o*, s:s, s:s, s:s, s:s}",
        "name", kernel->name,
        "device", device->id,
        "finding", audit_finding_names[item->finding],
        "capacity", (json_int_t)item->room.crowded,
        "capacity_max", number_or_none(item->room.capacity_max),
        "waits", text_or_none(occd_waits_name(item->waits)),
        "threads", number_or_none(item->threads),
        "blocks", number_or_none(item->room.blocks),
        "launches", kernel->recorded ? number_or_none(kernel->recorded->launches) : NULL,
        "cooperative", kernel->cooperative ? json_true() : NULL,
        "overlaps", overlaps_of(kernel),
        "demangled", kernel->demangled,
        "file", kernel->file,
        "device_name", device->name,
        "arch", device->arch);
    /* clang-format on */

    if (item->finding <= AUDIT_SUSPECT &&
        json_object_update_new(entry, explanation_of(audit, item)) < 0)
        return cli_allocated(NULL);
    return cli_allocated(entry);
}

void audit_print_json(struct audit *audit)
{
    const char *separator = "[\n";

    for (enum audit_finding finding = 0; finding <= AUDIT_SAFE; finding++) {
        ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
            ARRAY_EACH (struct audit_case, item, (*subject)->cases) {
                if (item->finding != finding)
                    continue;
                json_t *entry = entry_of(audit, item);

                fputs(separator, stdout);
                json_dumpf(entry, stdout, 0);
                json_decref(entry);
                separator = ",\n";
            }
        }
    }
    puts(*separator == '[' ? "[]" : "\n]");
}
