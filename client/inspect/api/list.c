/* Lists the kernels or the launches of a build. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/api/listed.h"

void inspect_show(struct inspect_listed *listed, const char *assumed)
{
    static const struct occd_kernel *const none[] = {NULL};
    const struct inspect_kernel *kernel = &listed->kernel;
    const struct inspect_image *image = kernel->image;
    const struct inspect_name *name = kernel->name;
    const char *target = image->target[0] ? image->target : assumed;
    const char *features = strchr(target, ':');
    struct inspect_figures figures = inspect_figures_on(kernel, target);

    if (features)
        proto_clean_text(listed->arch, sizeof listed->arch, target, (size_t)(features - target));
    listed->shown = (struct occd_kernel){
        .name = name->symbol,
        .demangled = name->demangled,
        .file = image->origin,
        .arch = features ? listed->arch : target,
        .target = target,
        .spill_unit = figures.spills > 0 ? inspect_spill_unit(image) : "",
        .vendor = (enum occd_vendor)inspect_vendor(image),
        .regs = figures.regs,
        .static_smem = figures.static_smem,
        .stack = figures.stack,
        .agprs = figures.agprs,
        .sgprs = figures.sgprs,
        .wave = figures.wave,
        .spills = figures.spills,
        .sgpr_spills = figures.sgpr_spills,
        .barriers = figures.barriers,
        .cluster = figures.cluster,
        .max_threads = figures.max_threads,
        .required_threads = figures.required_threads,
        .smem = figures.smem,
        .cu_mode = kernel->cu_mode,
        .tensor_memory = kernel->tensor_memory,
        .cooperative = kernel->cooperative,
        .dynamic_smem = kernel->dynamic_smem,
        .dynamic_stack = kernel->dynamic_stack,
        .provisional = image->linkage == INSPECT_PRELINK,
        .needs_cluster = kernel->needs_cluster,
        .padded = kernel->padded,
        .brief_start = (size_t)(name->brief.data - name->demangled),
        .brief_length = name->brief.size,
        .waits = kernel->waits,
        .family = name->family,
        .waits_for = inspect_waits_for(kernel),
        .clustered = kernel->clustered,
        .setmaxnreg = (uint64_t)kernel->setmaxnreg,
    };
    if (!kernel->recorded)
        return;
    listed->shown.recorded = &listed->record;
    if (kernel->launch.cluster > 1 && figures.cluster <= 1)
        listed->shown.cluster = kernel->launch.cluster;
    listed->record.threads = kernel->launch.threads;
    listed->record.blocks = kernel->launch.blocks;
    listed->record.joined = !inspect_is_recording(image) || kernel->waits;
    listed->record.overlaps = none;
    listed->record.regs = listed->record.shared = PROTO_UNSET;
}

int inspect_check_loading(const struct inspect_listed *listed, const struct proto_device *device,
                          struct proto_error *reason)
{
    const struct inspect_image *own = listed->kernel.image, *best = own;
    const char *name = device->target[0] ? device->target : device->arch;
    const char *built = own->target[0] ? own->target : proto_vendor_names[inspect_vendor(own)];

    for (size_t i = 0; i < listed->group_size; i++) {
        if (inspect_rank(&listed->group[i], device) > inspect_rank(best, device))
            best = &listed->group[i];
    }
    if (best != own)
        return proto_fail(reason, PROTO_INVALID,
                          "this `kernel` is the copy for %s, and %s would load the %s for %s: list "
                          "the kernels for that device",
                          built, name, inspect_is_intermediate(best) ? "intermediate code" : "one",
                          best->target);
    return inspect_rank(own, device) > 0;
}

int occd_kernel_matches(const struct occd_kernel *kernel, const char *pattern)
{
    return pattern ? inspect_name_matches(inspect_listed(kernel)->kernel.name, pattern) : 1;
}

/* occd_list_kernels() */

struct lister {
    struct call call;
    occd_build *build;
    struct occd_search wanted;
    struct proto_device device;
    struct inspect_search search;

    struct inspect_found found;
    size_t *variant_of;           /* each of those, if variants are wanted */
    struct inspect_rows launches; /* in their place */
    struct proto_buffer gaps;     /* of struct inspect_gap */
    struct proto_notes notes, asides;
    enum occd_absence absence;
    struct proto_error why_absent;
};

#define ABSENT(lister, kind, ...)                                                                  \
    ((lister)->absence = (kind), proto_fail(&(lister)->why_absent, PROTO_INVALID, __VA_ARGS__))

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void note_omissions(struct lister *lister)
{
    const struct inspect_found *found = &lister->found;
    const struct inspect_image *unread = found->first_unread;
    const struct proto_device *device = lister->search.device;

    inspect_note_omissions(lister->build->collection, &lister->notes);
    if (lister->wanted.gaps)
        return;
    if (unread)
        proto_notef(&lister->notes,
                    "passed over, as having no register counts: %zu image%s of intermediate code, "
                    "such as %s for %s in %s",
                    found->unread, plural(found->unread),
                    unread->form == INSPECT_PTX ? "PTX" : "IR", unread->target, unread->origin);
    if (device && !lister->search.arch && found->unsuited && found->count)
        proto_notef(&lister->notes,
                    "passed over, as having no image that %s can load: %zu module%s, such as one "
                    "in %s",
                    device->arch, found->unsuited, plural(found->unsuited),
                    found->first_unsuited->origin);
}

static void explain_absence(struct lister *lister)
{
    struct inspect_collection *collection = lister->build->collection;
    const char *pattern = lister->build->pattern, *arch = lister->search.arch;
    const struct proto_device *device = lister->search.device;
    struct inspect_search search = lister->search;
    char targets[sizeof lister->why_absent.message];

    search.ptx = true;
    struct inspect_found here = inspect_search(&lister->call, collection, &search);
    search.device = NULL;
    search.arch = NULL;
    struct inspect_found anywhere = inspect_search(&lister->call, collection, &search);

    inspect_list_targets(collection, anywhere.count ? &anywhere : NULL, targets, sizeof targets);
    if (pattern && anywhere.count == 0)
        ABSENT(lister, OCCD_ABSENT_NO_MATCH, "no kernel matches '%s'", pattern);
    else if (anywhere.count == 0 && anywhere.unread == 0)
        ABSENT(lister, OCCD_ABSENT_NO_KERNEL, "the GPU code holds no kernel");
    else if (here.count || here.unread || (!arch && !device))
        ABSENT(lister, OCCD_ABSENT_INTERMEDIATE,
               "there is only intermediate code, which has no register counts");
    else if (arch)
        ABSENT(lister, OCCD_ABSENT_NO_ARCH, "no kernel for %s%s%s: built for %s", arch,
               device ? " on " : "", device ? device->arch : "", targets);
    else
        ABSENT(lister, OCCD_ABSENT_CANNOT_LOAD, "no image that %s can load: built for %s",
               device->arch, targets);
}

/* Keeps the launches on the search's `arch`. With `variants`, an exact name wins over a glob. */
static void narrow_launches(struct lister *lister)
{
    struct inspect_rows *launches = &lister->launches;
    const char *arch = lister->search.arch, *pattern = lister->build->pattern;
    bool named = false;
    size_t kept = 0;

    for (size_t i = 0; lister->wanted.variants && pattern && i < launches->count; i++)
        named |= inspect_is_named(launches->rows[i].kernel.name, pattern);
    for (size_t i = 0; i < launches->count; i++) {
        const struct inspect_kernel *kernel = &launches->rows[i].kernel;
        const char *target = kernel->image->target;

        if (arch && (target[0] ? !inspect_target_is(target, arch)
                               : inspect_vendor(kernel->image) != proto_target_vendor(arch)))
            continue;
        if (!named || inspect_is_named(kernel->name, pattern))
            launches->rows[kept++] = launches->rows[i];
    }
    if (launches->count && !kept)
        ABSENT(lister, OCCD_ABSENT_NO_ARCH, "no launch ran on %s", arch);
    launches->count = kept;
}

static void note_unjoined(struct lister *lister)
{
    size_t unjoined = 0;

    for (size_t i = 0; i < lister->launches.count; i++)
        unjoined += !lister->launches.rows[i].joined && !lister->launches.rows[i].kernel.waits;
    if (unjoined && inspect_image_count(lister->build->collection))
        proto_notef(&lister->notes, "the builds have no kernel for %zu of %zu distinct launches",
                    unjoined, lister->launches.count);
}

/* Returns whether the launches are the listing. */
static bool search_launches(struct lister *lister)
{
    struct inspect_collection *collection = lister->build->collection;
    int64_t rows = lister->wanted.rows;

    if (rows == OCCD_ROWS_KERNELS)
        return false;
    if (rows == OCCD_ROWS_DEFAULT && !collection->launches.asked_for) {
        if (collection->launches.launched.count)
            proto_notef(&lister->notes, "passed over, as lying among builds: the recording %s",
                        ((struct inspect_launched *)set_at(&collection->launches.launched, 0))
                            ->image->origin);
        return false;
    }
    lister->launches = inspect_join(&lister->call, collection, &lister->search);
    if (rows == OCCD_ROWS_DEFAULT && lister->launches.count == 0)
        return false;
    if (rows == OCCD_ROWS_DEFAULT)
        narrow_launches(lister);
    else if (lister->launches.count == 0)
        ABSENT(lister, OCCD_ABSENT_NO_LAUNCH, "no launch is recorded");
    inspect_note_omissions(collection, &lister->notes);
    note_unjoined(lister);
    if (collection->launches.hidden)
        proto_notef(&lister->notes, "the recording hides the kernels of %" PRId64 " launch%s: %s",
                    collection->launches.hidden, collection->launches.hidden == 1 ? "" : "es",
                    collection->launches.hidden_step);
    return true;
}

static void search_kernels(struct lister *lister)
{
    struct inspect_collection *collection = lister->build->collection;

    lister->found = inspect_search(&lister->call, collection, &lister->search);
    note_omissions(lister);
    if (lister->found.count && lister->wanted.variants)
        lister->variant_of =
            inspect_number_variants(&lister->call, &lister->found, lister->build->pattern);
    else if (!lister->found.count && inspect_failure(collection, 0))
        ABSENT(lister, OCCD_ABSENT_UNREADABLE, "%s", inspect_failure(collection, 0)->message);
    else if (!lister->found.count)
        explain_absence(lister);
}

static void search_now(void *context)
{
    struct lister *lister = context;
    struct inspect_collection *collection = lister->build->collection;

    if (!search_launches(lister))
        search_kernels(lister);
    inspect_note_asides(collection, &lister->asides);
    if (lister->wanted.gaps && lister->search.device)
        call_check(&lister->call, inspect_find_gaps(collection, &lister->search, &lister->gaps,
                                                    &lister->call.error));
}

/* Completes a row that has its kernel. `previous` is the row before it, or NULL. */
static void show_row(const struct lister *lister, struct inspect_listed *row,
                     const struct inspect_listed *previous, const char *assumed)
{
    /* Some images are read for waits unasked. A listing does not depend on which. */
    if (!lister->search.waits)
        row->kernel.waits = OCCD_WAITS_UNKNOWN;
    if (previous && previous->kernel.image == row->kernel.image) {
        row->group = previous->group;
        row->group_size = previous->group_size;
    } else {
        row->group_size =
            inspect_find_group(lister->build->collection, row->kernel.image, &row->group);
    }
    inspect_show(row,
                 inspect_vendor(row->kernel.image) == proto_target_vendor(assumed) ? assumed : "");
}

/* Returns how many rows there are. */
static size_t make_rows(struct lister *lister, struct inspect_listed *rows, const char *assumed)
{
    size_t count = 0;

    for (size_t i = 0; i < lister->found.count; i++) {
        size_t row = lister->variant_of ? lister->variant_of[i] : i;

        if (row == count)
            rows[count++].kernel = *lister->found.kernels[i];
        else
            inspect_absorb(&rows[row].kernel, lister->found.kernels[i]);
    }
    for (size_t i = 0; i < count; i++)
        show_row(lister, &rows[i], i ? &rows[i - 1] : NULL, assumed);
    return count;
}

static void show_record(const struct inspect_launched *launched, struct occd_launch_record *record)
{
    const struct inspect_launch *launch = &launched->shape.launch;
    struct inspect_figures figures = inspect_figures_on(
        &(struct inspect_kernel){.image = launched->image, .figures = launched->shape.figures},
        launched->image->target);

    record->launches = launched->count;
    record->finished = launched->finished;
    record->gpu = launched->shape.gpu;
    if (proto_given(figures.regs))
        record->regs = most_of(figures.regs, launch->regs_max);
    if (proto_given(figures.smem) && proto_given(figures.static_smem))
        record->shared =
            figures.smem + launch->smem_above + figures.static_smem + launch->static_above;
}

static size_t make_launch_rows(const struct lister *lister, struct inspect_listed *rows,
                               const char *assumed)
{
    for (size_t i = 0; i < lister->launches.count; i++) {
        const struct inspect_launched *launched = lister->launches.rows[i].launched;
        struct inspect_listed *row = &rows[i];

        row->kernel = lister->launches.rows[i].kernel;
        show_row(lister, row, NULL, assumed);
        row->shown.file = launched->image->origin;
        show_record(launched, &row->record);
    }
    return lister->launches.count;
}

/* Takes room for `count` items, which is zeroed. */
static void *take_room(char **room, size_t count, size_t size)
{
    *room += count * size;
    return *room - count * size;
}

/* What is kept for each of the collection's launches, while their rows are linked. */
struct link {
    struct inspect_listed *row; /* or NULL */
    size_t overlap_count, stream_count;
    const struct occd_kernel **next_overlap;
    struct occd_stream *streams;
};

static size_t room_for_links(const struct lister *lister)
{
    const struct inspect_launches *launches = &lister->build->collection->launches;

    if (!lister->launches.count)
        return 0;
    return (2 * launches->overlaps.count + lister->launches.count) * sizeof(void *) +
           launches->placements.count * sizeof(struct occd_stream);
}

static int compare_streams(const void *left, const void *right)
{
    const struct occd_stream *one = left, *other = right;

    ORDER_BY(one->gpu, other->gpu);
    ORDER_BY(one->stream, other->stream);
    return 0;
}

/* Gives each launch's row its overlaps and its streams. `links` are zeros. */
static void link_launches(const struct lister *lister, struct link *links,
                          struct inspect_listed *rows, char **room)
{
    const struct inspect_launches *launches = &lister->build->collection->launches;

    ARRAY_EACH (struct inspect_overlap, pair, launches->overlaps.items) {
        links[pair->one].overlap_count++;
        links[pair->other].overlap_count++;
    }
    ARRAY_EACH (struct inspect_placement, placement, launches->placements.items)
        links[placement->launched].stream_count++;
    for (size_t i = 0; i < lister->launches.count; i++) {
        struct link *link =
            &links[set_position(&launches->launched, lister->launches.rows[i].launched)];

        link->row = &rows[i];
        rows[i].record.overlaps = link->next_overlap =
            take_room(room, link->overlap_count + 1, sizeof(void *));
        rows[i].record.streams = link->streams =
            take_room(room, link->stream_count, sizeof *link->streams);
    }
    ARRAY_EACH (struct inspect_overlap, pair, launches->overlaps.items) {
        struct link *one = &links[pair->one], *other = &links[pair->other];

        if (!one->row || !other->row)
            continue;
        *one->next_overlap++ = &other->row->shown;
        if (one != other)
            *other->next_overlap++ = &one->row->shown;
    }
    ARRAY_EACH (struct inspect_placement, placement, launches->placements.items) {
        struct link *link = &links[placement->launched];

        if (!link->row)
            continue;
        link->streams[link->row->record.stream_count++] =
            (struct occd_stream){placement->gpu, placement->stream};
        if (link->row->record.stream_count == link->stream_count)
            qsort(link->streams, link->stream_count, sizeof *link->streams, compare_streams);
    }
}

/* There is room for one more gap than was found, for the unreadable parts. */
static size_t room_for_gaps(const struct lister *lister)
{
    return (ARRAY_COUNT(struct inspect_gap, lister->gaps) + 1) *
           (sizeof(struct occd_gap) + sizeof(struct inspect_listed) + 2 * sizeof(void *));
}

static const struct occd_gap *const *put_gaps(const struct lister *lister, char **room)
{
    const struct inspect_omission *unreadable = &lister->build->collection->unreadable_parts;
    size_t count = ARRAY_COUNT(struct inspect_gap, lister->gaps);
    const struct occd_gap **array = take_room(room, count + 2, sizeof(void *));
    struct occd_gap *gaps = take_room(room, count + 1, sizeof *gaps);
    struct inspect_listed *rows = take_room(room, count, sizeof *rows);

    for (size_t i = 0; i < count; i++) {
        const struct inspect_gap *found = &ARRAY_ITEMS(struct inspect_gap, lister->gaps)[i];

        gaps[i] = (struct occd_gap){found->why, found->image->origin, found->built_for, NULL};
        array[i] = &gaps[i];
        if (!found->kernel)
            continue;
        rows[i].kernel = *found->kernel;
        show_row(lister, &rows[i], i ? &rows[i - 1] : NULL, "");
        gaps[i].kernel = &rows[i].shown;
    }
    if (unreadable->count && lister->wanted.gaps && lister->search.device) {
        gaps[count] = (struct occd_gap){OCCD_ABSENT_UNREADABLE, unreadable->first, "", NULL};
        array[count] = &gaps[count];
    }
    return array;
}

static size_t room_for_failures(const struct inspect_collection *collection)
{
    size_t count = inspect_failure_count(collection), room = (count + 1) * sizeof(char *);

    for (size_t i = 0; i < count; i++)
        room += inspect_room_for_text(inspect_failure(collection, i)->message);
    return room;
}

static const char *const *put_failures(char **room, const struct inspect_collection *collection)
{
    size_t count = inspect_failure_count(collection);
    const char **array = take_room(room, count + 1, sizeof(char *));

    for (size_t i = 0; i < count; i++)
        array[i] = inspect_put_text(room, inspect_failure(collection, i)->message, OCCD_MARK_KEYS);
    return array;
}

/* No text here names a key, so all is copied as it is. */
static struct occd_listing *make_listing(struct lister *lister)
{
    const struct inspect_collection *collection = lister->build->collection;
    const char *assumed = lister->search.arch ? lister->search.arch : lister->device.arch;
    size_t most = lister->found.count + lister->launches.count;
    struct link *links =
        call_new(&lister->call, collection->launches.launched.count * sizeof *links);
    struct occd_listing *listing = calloc(
        1, sizeof *listing + most * sizeof(struct inspect_listed) + (most + 1) * sizeof(void *) +
               inspect_room_for_text(assumed) + inspect_room_for_text(lister->why_absent.message) +
               inspect_room_for_notes(&lister->notes) + room_for_failures(collection) +
               inspect_room_for_notes(&lister->asides) + room_for_links(lister) +
               room_for_gaps(lister));

    call_need(&lister->call, listing);
    struct inspect_listed *rows = (struct inspect_listed *)(listing + 1);
    const struct occd_kernel **kernels = (const struct occd_kernel **)(rows + most);
    char *room = (char *)(kernels + most + 1);

    assumed = inspect_put_text(&room, assumed, OCCD_MARK_KEYS);
    listing->count = lister->launches.count ? make_launch_rows(lister, rows, assumed)
                                            : make_rows(lister, rows, assumed);
    if (lister->launches.count)
        link_launches(lister, links, rows, &room);
    for (size_t i = 0; i < listing->count; i++)
        kernels[i] = &rows[i].shown;
    listing->kernels = kernels;
    listing->failures = put_failures(&room, collection);
    listing->notes = inspect_put_notes(&room, &lister->notes, OCCD_MARK_KEYS);
    listing->asides = inspect_put_notes(&room, &lister->asides, OCCD_MARK_KEYS);
    listing->gaps = put_gaps(lister, &room);
    listing->hidden_launches = collection->launches.hidden;
    listing->hidden_step = collection->launches.hidden ? collection->launches.hidden_step : "";
    listing->unfinished = lister->found.unfinished;
    listing->absence = lister->absence;
    listing->absence_message = inspect_put_text(&room, lister->why_absent.message, OCCD_MARK_KEYS);
    return listing;
}

static void read_search(struct lister *lister, const struct occd_search *given)
{
    const struct occd_search *wanted = &lister->wanted;
    struct call *call = &lister->call;

    call_need(call, lister->build);
    call_check(call, inspect_widen(&lister->wanted, given, INSPECT_SIZE_UP_TO(occd_search, rows),
                                   "OCCD_SEARCH_INIT", &call->error));
    if (wanted->rows < OCCD_ROWS_DEFAULT || wanted->rows > OCCD_ROWS_KERNELS)
        call_fail(call, PROTO_INVALID, "`rows` must be an enum occd_rows");
    if (wanted->arch &&
        (!proto_target_vendor(wanted->arch) || strlen(wanted->arch) >= PROTO_TARGET_SIZE))
        call_fail(call, PROTO_INVALID, "`arch` must be a target such as sm_90 or gfx942, not '%s'",
                  wanted->arch);
    lister->search = (struct inspect_search){
        .device = wanted->device_target ? &lister->device : NULL,
        .arch = wanted->arch,
        .ptx = wanted->variants,
        .waits = lister->build->finds_waits,
        .interest = lister->build->interest,
        .progress = wanted->progress,
        .context = wanted->context,
    };
    if (wanted->device_target)
        lister->device = call_device_of(call, wanted->device_target);
}

int occd_list_kernels(occd_build *build, const struct occd_search *search,
                      struct occd_listing **listing, struct occd_failure **failure)
{
    struct lister lister = {.build = build, .wanted = OCCD_SEARCH_INIT};

    *listing = NULL;
    if (CALL_BEGINS(&lister.call)) {
        read_search(&lister, search);
        build->searched = true;
        call_read(&lister.call, search_now, &lister);
        *listing = make_listing(&lister);
    }
    proto_buffer_free(&lister.gaps);
    return call_end(&lister.call, failure);
}
