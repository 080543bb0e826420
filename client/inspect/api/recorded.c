/* The overlaps of listed launches, and the GPU that ran them. */
#include "client/inspect/api/listed.h"

#include <stdlib.h>

#include "client/inspect/api/results.h"
#include "client/lib/request.h"

size_t inspect_room_for_overlaps(const struct inspect_collection *collection,
                                 const struct inspect_rows *rows)
{
    return rows->count ? (2 * collection->launches.overlaps.count + rows->count) * sizeof(void *)
                       : 0;
}

/* What is kept for each of the collection's launches. */
struct link {
    struct inspect_listed *listed; /* or NULL */
    size_t count;
    const struct occd_kernel **next;
};

int inspect_link_overlaps(const struct inspect_collection *collection,
                          const struct inspect_rows *rows, struct inspect_listed *listed,
                          char **room, struct proto_error *error)
{
    const struct inspect_launches *launches = &collection->launches;
    struct link *links = calloc(launches->launched.count + 1, sizeof *links);

    if (!links)
        return proto_no_memory(error);
    for (size_t i = 0; i < rows->count; i++)
        links[set_position(&launches->launched, rows->rows[i].launched)].listed = &listed[i];
    for (size_t i = 0; i < launches->overlaps.count; i++) {
        const struct inspect_overlap *pair = set_at(&launches->overlaps, i);

        links[pair->one].count++;
        links[pair->other].count++;
    }
    for (struct link *link = links; link < links + launches->launched.count; link++) {
        if (!link->listed)
            continue;
        link->listed->record.overlaps = link->next = (const struct occd_kernel **)*room;
        *room += (link->count + 1) * sizeof(void *);
    }
    for (size_t i = 0; i < launches->overlaps.count; i++) {
        const struct inspect_overlap *pair = set_at(&launches->overlaps, i);
        struct link *one = &links[pair->one], *other = &links[pair->other];

        if (!one->listed || !other->listed)
            continue;
        *one->next++ = &other->listed->shown;
        if (one != other)
            *other->next++ = &one->listed->shown;
    }
    free(links);
    return 0;
}

struct gpu_search {
    occd_build *build;
    const struct occd_recorded_gpu *gpu;
    struct proto_error error;
};

static const char *name_of(const struct occd_recorded_gpu *gpu)
{
    return gpu->name[0] ? gpu->name : gpu->arch;
}

static int find_gpu(void *context)
{
    struct gpu_search *search = context;
    struct inspect_rows rows;
    int result =
        inspect_join(search->build->collection, &(struct inspect_search){0}, &rows, &search->error);

    for (size_t i = 0; result == 0 && i < rows.count; i++) {
        const struct inspect_launched *launched = rows.rows[i].launched;
        const struct occd_recorded_gpu *gpu = launched->shape.gpu;

        if (!gpu)
            result = proto_fail(&search->error, PROTO_INVALID,
                                "'%.300s' does not say which GPU made it: give `device`",
                                launched->image->origin);
        else if (search->gpu && search->gpu != gpu)
            result = proto_fail(&search->error, PROTO_INVALID,
                                "the launches ran on different GPUs, '%s' and '%s': give `device`",
                                name_of(search->gpu), name_of(gpu));
        search->gpu = gpu;
    }
    if (result == 0 && rows.count == 0 && inspect_image_count(search->build->collection) == 0 &&
        search->build->pattern)
        result = inspect_fail_no_match(search->build->collection, search->build->pattern,
                                       &search->error);
    free(rows.rows);
    return result;
}

int occd_build_recorded_gpu(occd_build *build, unsigned flags, const struct occd_recorded_gpu **gpu,
                            struct occd_failure **failure)
{
    struct gpu_search search = {.build = build};
    int outcome =
        build ? inspect_check_flags(flags, &search.error) : proto_no_memory(&search.error);

    if (build && outcome == 0 && build->collection->launches.asked_for) {
        build->searched = true;
        outcome = inspect_run_reading(find_gpu, &search);
    }
    *gpu = outcome == 0 ? search.gpu : NULL;
    return inspect_conclude(outcome, &search.error, NULL, flags, failure);
}

/* A partition, or a card with SMs turned off, may bear the name of the whole. */
static bool is_that_model(const struct occd_device *found, const struct occd_recorded_gpu *gpu)
{
    int64_t sms = proto_or(gpu->sms, found->sms);

    return found->origin == OCCD_ORIGIN_CATALOG &&
           (!gpu->arch[0] || strcmp(found->arch, gpu->arch) == 0) && sms >= found->sms &&
           sms <= proto_or(found->sms_max, found->sms);
}

static int name_device(occd_client *client, const struct occd_recorded_gpu *gpu,
                       struct occd_query *query, struct proto_error *error)
{
    struct occd_device *found = NULL;
    struct proto_query checked;

    if (request_read_own(query, &checked, error) < 0)
        return -1;
    if (!gpu)
        return proto_fail(error, PROTO_INVALID,
                          "the recording does not say which GPU made it: give `device`");
    /* Any digit-only name would be an ordinal, and ask about this machine's GPUs. */
    if (gpu->name[strspn(gpu->name, "0123456789")]) {
        int code = occd_find_device(client, gpu->name, &found);

        if (code != OCCD_ERROR_UNKNOWN_DEVICE && code != OCCD_ERROR_NO_GPU &&
            code != OCCD_ERROR_INVALID && inspect_check_client(client, code, error) < 0)
            return -1;
    }
    bool listed = found && is_that_model(found, gpu);
    bool counted = listed && proto_or(found->sms_max, found->sms) == found->sms;

    occd_free(found);
    if (!listed && !gpu->arch[0])
        return proto_fail(error, PROTO_INVALID,
                          "the recording's GPU, '%s', is not in the catalog: give `device`",
                          gpu->name);
    query->device = listed ? gpu->name : gpu->arch;
    if (!counted)
        query->sms = proto_or(query->sms, gpu->sms);
    return 0;
}

int occd_recorded_device(occd_client *client, const struct occd_recorded_gpu *gpu, unsigned flags,
                         struct occd_query *query, struct occd_failure **failure)
{
    struct proto_error error;
    int outcome = inspect_check_flags(flags, &error);

    if (outcome == 0)
        outcome = name_device(client, gpu, query, &error);
    return inspect_conclude(outcome, &error, NULL, flags, failure);
}
