#include "client/lib/results.h"

#include <stdlib.h>

/* The public enums repeat the wire's numbers. */
#define SAME(a, b) _Static_assert((int)(a) == (int)(b), #a " must equal " #b)
SAME(OCCD_ERROR_NO_MEMORY, PROTO_NO_MEMORY);
SAME(OCCD_AMD, PROTO_AMD);
SAME(OCCD_ORIGIN_CATALOG, PROTO_CATALOG);
SAME(OCCD_DOES_NOT_FIT, PROTO_DOES_NOT_FIT);
SAME(OCCD_BASIS_MEASURED, PROTO_BY_MEASUREMENT);
SAME(OCCD_TENSOR_MEMORY, PROTO_TENSOR_MEMORY);
SAME(OCCD_OVER_SMEM, PROTO_OVER_SMEM);

struct stored_answer {
    struct occd_answer answer;
    struct occd_amounts advice, headroom;
    const char *notes[]; /* then every text */
};

struct stored_device {
    struct occd_device device;
    struct proto_device text;
};

void occd_free(void *result)
{
    free(result);
}

static const struct occd_amounts *copy_amounts(const struct proto_amounts *from,
                                               struct occd_amounts *to)
{
    if (!from->present)
        return NULL;
    *to = (struct occd_amounts){from->threads, from->regs,        from->sgprs,
                                from->smem,    from->static_smem, from->barriers};
    return to;
}

static void copy_figures(const struct proto_answer *from, struct occd_answer *to)
{
    struct proto_tuning tuning = from->tuning;

    if (!tuning.present)
        proto_init(&proto_tuning_message, &tuning);
    *to = (struct occd_answer){
        .verdict = (enum occd_verdict)from->verdict,
        .origin = (enum occd_origin)from->origin,
        .basis = (enum occd_basis)from->basis,
        .blocks_per_sm = from->blocks_per_sm,
        .warps_per_sm = from->warps_per_sm,
        .occupancy = from->occupancy,
        .limiters = from->limiters,
        .usable_sms = from->usable_sms,
        .capacity = from->capacity,
        .capacity_max = from->capacity_max,
        .blocks = from->blocks,
        .waves = from->waves,
        .advised_blocks_per_sm = tuning.blocks_per_sm,
        .waves_per_eu = tuning.waves_per_eu,
        .best_threads = tuning.best_threads,
        .best_occupancy = tuning.best_occupancy,
    };
    for (int i = 0; i < OCCD_RESOURCE_SLOTS; i++)
        to->limits[i] =
            i >= PROTO_THREADS && i < PROTO_RESOURCE_END ? from->limits.by_resource[i] : OCCD_UNSET;
}

static struct occd_answer *store_answer(const struct proto_answer *from, int error, const char *key,
                                        const char *message)
{
    const struct proto_notes *notes = &from->notes;
    size_t texts = strlen(from->device) + strlen(from->arch) + strlen(key) + strlen(message) + 4;
    struct stored_answer *stored =
        malloc(sizeof *stored + (notes->count + 1u) * sizeof(char *) + notes->used + texts);

    if (!stored)
        return NULL;
    struct occd_answer *answer = &stored->answer;
    char *text = (char *)&stored->notes[notes->count + 1];

    copy_figures(from, answer);
    answer->device = proto_store_text(&text, from->device);
    answer->arch = proto_store_text(&text, from->arch);
    answer->advice = copy_amounts(&from->advice, &stored->advice);
    answer->headroom = copy_amounts(&from->headroom, &stored->headroom);
    answer->notes = stored->notes;
    const char *note = NULL;
    for (size_t i = 0; i < notes->count; i++, text += strlen(text) + 1) {
        note = proto_next_note(notes, note);
        proto_spell(text, strlen(note) + 1, note, NULL);
        stored->notes[i] = text;
    }
    stored->notes[notes->count] = NULL;
    answer->error = error;
    answer->error_key = proto_store_text(&text, key);
    answer->error_message = proto_store_text(&text, message);
    return answer;
}

struct occd_answer *results_answer(const struct proto_answer *answer)
{
    return store_answer(answer, OCCD_OK, "", "");
}

void results_spell_error(struct proto_error *error)
{
    int code = (int)error->code;

    proto_spell(error->message, sizeof error->message, error->message, NULL);
    if (code == OCCD_ERROR_UNKNOWN_DEVICE || code == OCCD_ERROR_NO_GPU ||
        code == OCCD_ERROR_AMBIGUOUS)
        PROTO_SET_TEXT(error->key, "device");
}

struct occd_answer *results_refusal(const struct proto_error *error)
{
    struct proto_error spelt = *error;
    struct proto_answer blank;

    proto_init(&proto_answer_message, &blank);
    results_spell_error(&spelt);
    return store_answer(&blank, (int)spelt.code, spelt.key, spelt.message);
}

static struct occd_device *store_device(const struct proto_device *from,
                                        struct stored_device *stored)
{
    const struct proto_device *text = memcpy(&stored->text, from, sizeof *from);

    stored->device = (struct occd_device){
        .id = text->id,
        .name = text->name,
        .arch = text->arch,
        .uuid = text->uuid,
        .pci = text->pci,
        .partition = text->partition,
        .driver = text->driver,
        .doubt = text->doubt,
        .index = from->index,
        .sms = from->sms,
        .memory = from->memory,
        .vendor = (enum occd_vendor)from->vendor,
        .origin = (enum occd_origin)from->origin,
        .cooperative = from->cooperative,
        .clusters = from->clusters,
        .pdl = from->pdl,
        .sms_max = from->sms_max,
        .target = text->target[0] ? text->target : text->arch,
    };
    return &stored->device;
}

struct occd_device *results_device(const struct proto_device *device)
{
    struct stored_device *stored = malloc(sizeof *stored);

    return stored ? store_device(device, stored) : NULL;
}

/* Room for `count` pointers and a NULL, then for `count` items. */
static void *allocate_array(size_t count, size_t item_size)
{
    return calloc(count + 1, sizeof(void *) + item_size);
}

struct occd_device **results_devices(struct proto_list devices)
{
    struct occd_device **array = allocate_array(devices.count, sizeof(struct stored_device));

    for (size_t i = 0; array && i < devices.count; i++)
        array[i] = store_device((const struct proto_device *)devices.items + i,
                                (struct stored_device *)&array[devices.count + 1] + i);
    return array;
}

struct occd_step **results_steps(struct proto_list steps)
{
    struct occd_step **array = allocate_array(steps.count, sizeof(struct occd_step));

    for (size_t i = 0; array && i < steps.count; i++) {
        const struct proto_step *step = (const struct proto_step *)steps.items + i;

        array[i] = (struct occd_step *)&array[steps.count + 1] + i;
        *array[i] = (struct occd_step){step->from,          step->to,
                                       step->blocks_per_sm, step->occupancy,
                                       step->capacity,      step->capacity_max,
                                       step->limiters,      (enum occd_verdict)step->verdict};
    }
    return array;
}
