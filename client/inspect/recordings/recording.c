#include <stdio.h>

#include "client/inspect/recordings/recording.h"

#define MOST_LAUNCHES 250000
#define MOST_OVERLAPS 4000000
#define MOST_DEVICES 65536
#define MOST_RUNNING 256 /* twice what one GPU runs at once */
#define LARGEST_BLOCK (1 << 20)
#define LARGEST_GRID ((int64_t)1 << 40)

struct seen {
    struct inspect_sighting sighting;
    uint32_t tag;      /* of its latest event, */
    uint32_t launched; /* and 1 + the position of that launch; or 0 */
};

struct device {
    int64_t id;
    const struct occd_recorded_gpu *gpu;
};

struct model {
    char name[128], arch[PROTO_ARCH_SIZE];
    int64_t sms;
    const struct occd_recorded_gpu *gpu;
};

struct running {
    int64_t device, stream;
    uint64_t end;
    uint32_t launched;
};

struct inspect_sighting inspect_blank_sighting(enum proto_vendor vendor)
{
    return (struct inspect_sighting){
        .shape = {.figures = INSPECT_NO_FIGURES, .launch = INSPECT_NO_LAUNCH, .vendor = vendor}};
}

struct inspect_recording inspect_begin_recording(const struct inspect_scan *scan)
{
    struct inspect_launches *launches = &scan->collection->launches;

    if (!launches->launched.item_size) {
        launches->launched = SET_OF(struct inspect_launched, count);
        launches->overlaps = SET_OF_KEYS(struct inspect_overlap);
        launches->gpus = SET_OF(struct model, gpu);
    }
    return (struct inspect_recording){.scan = scan,
                                      .reader = scan->reader,
                                      .sightings = SET_OF(struct seen, tag),
                                      .devices = SET_OF(struct device, gpu)};
}

/* NULL with the reader's error set. */
static void *add_up_to(struct inspect_recording *recording, struct set *set, const void *item,
                       size_t most, const char *what)
{
    void *added = set_add(set, item);

    if (!added)
        proto_no_memory(&recording->reader->error);
    if (!added || set->count <= most)
        return added;
    proto_fail(&recording->reader->error, PROTO_LIMIT,
               "it is over the limit of %zu %s: record fewer steps", most, what);
    return NULL;
}

const struct inspect_name *inspect_recorded_name(struct inspect_recording *recording,
                                                 struct inspect_bytes name)
{
    static const char *const suffixes[] = {".kd", " [clone .kd]", " (.kd)"};

    for (size_t i = 0; i < sizeof suffixes / sizeof suffixes[0]; i++) {
        size_t length = strlen(suffixes[i]);

        if (name.size > length && inspect_is(inspect_after(name, name.size - length), suffixes[i]))
            name.size -= length;
    }
    const struct inspect_name *interned =
        inspect_intern(&recording->reader->names, name.size ? name : inspect_string("(unnamed)"));
    if (!interned)
        proto_no_memory(&recording->reader->error);
    return interned;
}

int inspect_set_geometry(struct inspect_recording *recording, const int64_t grid[3],
                         const int64_t block[3], bool in_items, struct inspect_launch *launch)
{
    launch->threads = launch->blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (block[axis] < 1 || block[axis] > LARGEST_BLOCK / launch->threads || grid[axis] < 1)
            return INSPECT_FAIL(recording->reader, "damaged: a launch has no valid grid or block");
        int64_t blocks = in_items ? (grid[axis] - 1) / block[axis] + 1 : grid[axis];

        if (blocks > LARGEST_GRID / launch->blocks)
            return proto_fail(&recording->reader->error, PROTO_LIMIT,
                              "a grid is over the limit of 2^40 blocks");
        launch->threads *= block[axis];
        launch->blocks *= blocks;
    }
    return 0;
}

int inspect_record_kernel(struct inspect_recording *recording,
                          const struct inspect_sighting *sighting, int64_t start, int64_t end,
                          uint32_t tag)
{
    const struct seen *seen =
        add_up_to(recording, &recording->sightings, &(struct seen){.sighting = *sighting},
                  (size_t)4 * MOST_LAUNCHES, "distinct launches in its streams");

    if (!seen)
        return -1;
    struct inspect_event event = {(uint64_t)start, (uint64_t)end,
                                  (uint32_t)set_position(&recording->sightings, seen), tag};
    /* Without times it keeps its place in the file, and overlaps nothing. */
    if (start < 0 || end < start)
        event.start = event.end = recording->untimed++;
    return inspect_timeline_add(&recording->timeline, event)
               ? 0
               : proto_no_memory(&recording->reader->error);
}

void inspect_name_capability(char arch[PROTO_TARGET_SIZE], int64_t major, int64_t minor)
{
    arch[0] = '\0';
    if (major > 0 && major < 100 && minor >= 0 && minor < 10)
        proto_name_sm(arch, (struct proto_sm){.number = (int)(10 * major + minor)});
}

static const struct occd_recorded_gpu *find_model(struct inspect_recording *recording,
                                                  const struct model *wanted)
{
    struct model *model = add_up_to(recording, &recording->scan->collection->launches.gpus, wanted,
                                    MOST_DEVICES, "models of GPU");

    if (!model || model->gpu)
        return model ? model->gpu : NULL;
    struct {
        struct occd_recorded_gpu gpu;
        struct model texts;
    } *kept = inspect_allocate(recording->reader, sizeof *kept);
    if (!kept)
        return NULL;
    kept->texts = *model;
    kept->gpu = (struct occd_recorded_gpu){kept->texts.name, kept->texts.arch, model->sms};
    return model->gpu = &kept->gpu;
}

int inspect_record_gpu(struct inspect_recording *recording, int64_t device,
                       struct inspect_bytes name, const char *arch, int64_t sms)
{
    struct model model = {.sms = sms > 0 && sms <= PROTO_MAX_SMS ? sms : PROTO_UNSET};
    char target[PROTO_TARGET_SIZE];

    if (name.size)
        proto_clean_text(model.name, sizeof model.name, name.data, name.size);
    proto_target_arch(target, arch);
    if (proto_target_vendor(target))
        PROTO_SET_TEXT(model.arch, target);
    if (!model.name[0] && !model.arch[0])
        return 0;
    struct device *known = add_up_to(recording, &recording->devices, &(struct device){.id = device},
                                     MOST_DEVICES, "devices");
    return known && (known->gpu = find_model(recording, &model)) ? 0 : -1;
}

static const struct inspect_image *make_image(struct inspect_recording *recording,
                                              const struct inspect_shape *shape)
{
    struct inspect_image *image = inspect_allocate(recording->reader, sizeof *image);

    if (!image)
        return NULL;
    *image = (struct inspect_image){.origin = recording->scan->origin,
                                    .file = recording->scan->file,
                                    .form = shape->vendor == PROTO_AMD ? INSPECT_AMD_RECORDING
                                                                       : INSPECT_NVIDIA_RECORDING,
                                    .linkage = INSPECT_LOADABLE,
                                    .decoded = true};
    if (shape->gpu && proto_target_vendor(shape->gpu->arch) == (enum proto_vendor)shape->vendor)
        PROTO_SET_TEXT(image->target, shape->gpu->arch);
    return image;
}

static bool is_plausible(const struct inspect_shape *shape)
{
    const struct inspect_launch *launch = &shape->launch;

    return inspect_plausible(&shape->figures) && proto_or(launch->cluster, 1) >= 1 &&
           launch->cluster <= INSPECT_LARGEST_CLUSTER && launch->carveout <= 100 &&
           launch->sms <= PROTO_MAX_SMS;
}

/* On a node of one model it does not matter how a format counts its devices. */
static const struct occd_recorded_gpu *find_only_model(const struct set *devices)
{
    const struct device *first = devices->count ? set_at(devices, 0) : NULL;

    for (size_t i = 1; i < devices->count; i++) {
        if (first[i].gpu != first->gpu)
            return NULL;
    }
    return first ? first->gpu : NULL;
}

/* Finds the launch that the sighting is part of. */
static int settle(struct inspect_recording *recording, struct seen *seen, uint32_t tag)
{
    struct set *set = &recording->scan->collection->launches.launched;
    struct inspect_sighting whole = seen->sighting;
    const struct device *device = set_find(&recording->devices, &whole.device);

    whole.shape.gpu = device ? device->gpu : recording->only_model;
    if (recording->complete && recording->complete(recording->context, &whole, tag) < 0)
        return -1;
    if (!is_plausible(&whole.shape))
        return INSPECT_FAIL(recording->reader, "damaged: a figure of %.200s is out of range",
                            whole.shape.name->demangled);
    struct inspect_launched *launched =
        add_up_to(recording, set, &(struct inspect_launched){whole.shape, .call = whole.call},
                  MOST_LAUNCHES, "distinct launches");
    if (!launched)
        return -1;
    if (!launched->image && !(launched->image = make_image(recording, &whole.shape)))
        return -1;
    launched->call.cooperative |= whole.call.cooperative;
    launched->call.plain &= whole.call.plain;
    seen->tag = tag;
    seen->launched = (uint32_t)set_position(set, launched) + 1;
    return 0;
}

/* Pairs a kernel with those that still run at its start, and adds it to them. */
static int overlap(struct inspect_recording *recording, struct running *running, size_t *count,
                   uint64_t start, struct running next)
{
    size_t kept = 0;

    for (const struct running *other = running; other < running + *count; other++) {
        if (other->end <= start)
            continue;
        bool beside = other->device == next.device, lower = other->launched < next.launched;
        struct inspect_overlap pair = {lower ? other->launched : next.launched,
                                       lower ? next.launched : other->launched};

        if (beside && other->stream == next.stream && other->launched == next.launched) {
            next.end = other->end > next.end ? other->end : next.end;
            continue;
        }
        if (beside && other->stream != next.stream &&
            !add_up_to(recording, &recording->scan->collection->launches.overlaps, &pair,
                       MOST_OVERLAPS, "pairs of launches that overlap"))
            return -1;
        running[kept++] = *other;
    }
    if (kept < MOST_RUNNING)
        running[kept++] = next;
    *count = kept;
    return 0;
}

static int add_launches(struct inspect_recording *recording)
{
    struct inspect_launches *launches = &recording->scan->collection->launches;
    struct running running[MOST_RUNNING];
    struct inspect_event event;
    size_t count = 0;

    if (!inspect_timeline_sort(&recording->timeline))
        return proto_no_memory(&recording->reader->error);
    recording->only_model = find_only_model(&recording->devices);
    while (inspect_timeline_next(&recording->timeline, &event)) {
        struct seen *seen = set_at(&recording->sightings, event.subject);

        if ((!seen->launched || seen->tag != event.tag) && settle(recording, seen, event.tag) < 0)
            return -1;
        struct running next = {seen->sighting.device, seen->sighting.stream, event.end,
                               seen->launched - 1};

        ((struct inspect_launched *)set_at(&launches->launched, next.launched))->count++;
        if (event.end > event.start && overlap(recording, running, &count, event.start, next) < 0)
            return -1;
    }
    launches->recordings++;
    return 0;
}

int inspect_end_recording(struct inspect_recording *recording, int result)
{
    const struct inspect_source *source = recording->reader->source;

    if (source && source->error.code) {
        recording->reader->error = source->error;
        result = -1;
    }
    if (result == 0 && recording->sightings.count)
        result = add_launches(recording);
    else if (result == 0 && !*recording->scan->foreign)
        *recording->scan->foreign = "the recording shows no kernel: profile the GPU's activity too";
    set_free(&recording->sightings);
    set_free(&recording->devices);
    inspect_timeline_free(&recording->timeline);
    return result;
}
