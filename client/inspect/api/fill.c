/* occd_fill() and occd_fill_with() */
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/inspect/api/results.h"
#include "client/inspect/query/query.h"
#include "client/lib/request.h"

struct filling {
    struct occd_source source;
    struct proto_device device;
    struct proto_query query;
    struct proto_notes notes, candidates;
    struct proto_error error;
};

struct stored_filled {
    struct occd_filled filled;
    struct proto_query query; /* for its texts */
};

static int read_source(struct filling *filling, const struct occd_source *given)
{
    const struct occd_source *source = &filling->source;

    if (inspect_widen(&filling->source, given, INSPECT_SIZE_UP_TO(occd_source, flags),
                      "OCCD_SOURCE_INIT", &filling->error) < 0)
        return -1;
    if (!source->build == !source->kernel)
        return proto_fail(&filling->error, PROTO_INVALID, "give either `build` or `kernel`");
    return inspect_check_flags(source->flags, &filling->error);
}

static int read_query(const struct occd_query *given, struct proto_query *query,
                      struct proto_error *error)
{
    if (request_read_own(given, query, error) < 0)
        return -1;
    /* Those of occd_inspect.h's first release and later have room for a doubt. */
    if (given->size < INSPECT_SIZE_UP_TO(occd_query, cannot_load))
        return proto_fail(error, PROTO_INVALID, "the query is from an occd.h without doubts");
    return request_check_ranges(query, error);
}

static int find_device(occd_client *client, const char *name, struct filling *filling)
{
    struct proto_error *error = &filling->error;
    struct occd_device *found;

    if (filling->source.device_target)
        return inspect_device_of(filling->source.device_target, &filling->device, error);
    if (inspect_check_client(client, occd_find_device(client, name, &found), error) < 0)
        return -1;
    int outcome = inspect_device_of(found->target, &filling->device, error);
    occd_free(found);
    return outcome;
}

static int fill_from_build(void *context)
{
    struct filling *filling = context;
    occd_build *build = filling->source.build;
    struct inspect_chooser chooser = {build->collection, build->pattern,
                                      filling->source.flags & OCCD_AS_SHOWN};

    build->searched = true;
    int chosen = inspect_choose_launch(&chooser, &filling->device, &filling->query, &filling->notes,
                                       &filling->candidates, &filling->error);
    if (chosen != 0)
        return chosen < 0 ? -1 : 0;
    return inspect_choose_kernel(&chooser, &filling->device, &filling->query, &filling->notes,
                                 &filling->candidates, &filling->error);
}

static int fill_from_kernel(struct filling *filling)
{
    const struct inspect_listed *listed = inspect_listed(filling->source.kernel);
    struct inspect_kernel kernel = listed->kernel;
    int loads = inspect_check_loading(listed, &filling->device, &filling->error);

    if (loads == 0)
        inspect_fill_unloadable(&kernel, &filling->device, &filling->query);
    if (loads <= 0)
        return loads;
    kernel.figures = inspect_figures_on(&kernel, filling->device.arch);
    inspect_note_kernel(&kernel, &filling->notes);
    if (kernel.from_row)
        inspect_fill_doubt(&filling->query,
                           "a listing does not hold all of a kernel's needs: give its build");
    return inspect_fill_query(&kernel, &filling->device, filling->source.flags & OCCD_AS_SHOWN,
                              &filling->query, &filling->notes, &filling->error);
}

/* Fills the filling's own query, which starts as `subject`, for the device of that name. */
static int fill(occd_client *client, const struct occd_source *source, const char *device,
                const struct occd_query *subject, struct filling *filling)
{
    if (read_source(filling, source) < 0 ||
        read_query(subject, &filling->query, &filling->error) < 0 ||
        find_device(client, device, filling) < 0)
        return -1;
    return filling->source.build ? inspect_run_reading(fill_from_build, filling)
                                 : fill_from_kernel(filling);
}

static struct stored_filled *store(struct filling *filling, const struct proto_query *query,
                                   const struct proto_notes *notes)
{
    struct stored_filled *stored = malloc(sizeof *stored + inspect_room_for_notes(notes));

    if (!stored) {
        proto_no_memory(&filling->error);
        return NULL;
    }
    char *room = (char *)(stored + 1);
    stored->query = *query;
    stored->filled.notes = inspect_put_notes(&room, notes, filling->source.flags);
    return stored;
}

/* To drop a figure for which an older program has no member could give a false `fits`. */
static void doubt_lost_figures(const struct proto_query *figures, const struct occd_query *subject,
                               struct proto_query *query)
{
    if (!request_holds(request_size(subject), figures))
        inspect_fill_doubt(query,
                           "the kernel has figures for which this program's occd.h has no room");
}

static int conclude(struct filling *filling, struct stored_filled *stored,
                    struct occd_filled **filled, struct occd_failure **failure)
{
    *filled = stored ? &stored->filled : NULL;
    return inspect_conclude(stored ? 0 : -1, &filling->error, &filling->candidates,
                            filling->source.flags, failure);
}

int occd_fill(occd_client *client, const struct occd_source *source, struct occd_query *query,
              struct occd_filled **filled, struct occd_failure **failure)
{
    struct filling filling = {.source = OCCD_SOURCE_INIT};
    struct stored_filled *stored = NULL;

    if (fill(client, source, query ? query->device : NULL, query, &filling) == 0) {
        doubt_lost_figures(&filling.query, query, &filling.query);
        stored = store(&filling, &filling.query, &filling.notes);
    }
    if (stored)
        request_write(&stored->query, query);
    return conclude(&filling, stored, filled, failure);
}

/* An entry of `with` has no place for a doubt, so the query takes it. */
static struct stored_filled *store_other(struct filling *filling, const struct occd_query *other,
                                         struct proto_query *query)
{
    struct proto_query *figures = &filling->query;
    struct proto_notes notes = {0};

    if (figures->cannot_load[0]) {
        proto_fail(&filling->error, PROTO_INVALID, "`with`: %s", figures->cannot_load);
        return NULL;
    }
    if (figures->doubt[0])
        inspect_fill_doubt(query, "`with`: %s", figures->doubt);
    /* Intermediate code has no registers yet. One gives the most that could fit. */
    if (figures->doubt[0] && !proto_given(figures->kernel.vgprs))
        figures->kernel.regs = proto_or(figures->kernel.regs, 1);
    figures->doubt[0] = '\0';
    doubt_lost_figures(figures, other, query);
    for (const char *note = NULL; (note = proto_next_note(&filling->notes, note));)
        proto_notef(&notes, "`with`: %s", note);
    return store(filling, query, &notes);
}

int occd_fill_with(occd_client *client, const struct occd_source *source, struct occd_query *query,
                   struct occd_query *other, struct occd_filled **filled,
                   struct occd_failure **failure)
{
    struct filling filling = {.source = OCCD_SOURCE_INIT};
    struct stored_filled *stored = NULL;
    struct proto_query own;

    if (read_query(query, &own, &filling.error) < 0)
        return conclude(&filling, NULL, filled, failure);
    if (fill(client, source, query->device, other, &filling) == 0)
        stored = store_other(&filling, other, &own);
    else if (filling.error.code == PROTO_INVALID)
        proto_fail_within(&filling.error, "with");
    if (stored) {
        request_write(&filling.query, other);
        request_write(&stored->query, query);
    }
    return conclude(&filling, stored, filled, failure);
}
