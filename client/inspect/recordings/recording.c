#include "client/inspect/recordings/recording.h"

#define MOST_LAUNCHES 1000000
#define MOST_PAIRS 16000000
#define MOST_DEVICES 65536
#define MOST_RUNNING 4096 /* on one GPU, which runs 128 at once */
#define LARGEST_BLOCK (1 << 20)
#define LARGEST_GRID ((int64_t)1 << 40)

/* Executions that are alike, on one stream. */
struct distinct {
    struct inspect_execution execution;
    uint32_t tag;      /* of its latest event, */
    uint32_t launched; /* and 1 + the position of that launch; or 0 */
    uint32_t busy;     /* the position of its device among `busy_gpus` */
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
    int64_t stream;
    uint64_t end;
    uint32_t launched;
};

/* The kernels that run on one device, at the time that the timeline has reached. */
struct busy_gpu {
    int64_t device;
    struct proto_buffer running;
};

struct inspect_execution inspect_blank_execution(enum proto_vendor vendor)
{
    return (struct inspect_execution){
        .shape = {.figures = INSPECT_NO_FIGURES, .launch = INSPECT_NO_LAUNCH, .vendor = vendor}};
}

struct inspect_recording inspect_begin_recording(const struct inspect_scan *scan,
                                                 inspect_completer *complete, void *context)
{
    struct inspect_launches *launches = &scan->collection->launches;

    if (!launches->launched.item_size) {
        launches->launched = SET_OF(struct inspect_launched, count);
        launches->overlaps = SET_OF_KEYS(struct inspect_overlap);
        launches->placements = SET_OF_KEYS(struct inspect_placement);
        launches->gpus = SET_OF(struct model, gpu);
    }
    return (struct inspect_recording){.scan = scan,
                                      .reader = scan->reader,
                                      .complete = complete,
                                      .context = context,
                                      .executions = SET_OF(struct distinct, tag),
                                      .devices = SET_OF(struct device, gpu),
                                      .busy_gpus = SET_OF(struct busy_gpu, running)};
}

void *inspect_keep(struct inspect_recording *recording, struct set *set, const void *item)
{
    void *added = set_add(set, item);

    if (!added)
        proto_no_memory(&recording->reader->error);
    return added;
}

/* NULL with the reader's error set. */
static void *add_up_to(struct inspect_recording *recording, struct set *set, const void *item,
                       size_t most, const char *what)
{
    void *added = inspect_keep(recording, set, item);

    if (!added || set->count <= most)
        return added;
    PROTO_FAIL_FIRST(&recording->reader->error, PROTO_LIMIT,
                     "it is over the limit of %zu %s: record fewer steps", most, what);
    return NULL;
}

/* The same for what all recordings share, whose limit is no one file's fault. */
static void *add_shared(struct inspect_recording *recording, struct set *set, const void *item,
                        size_t most, const char *what)
{
    void *added = add_up_to(recording, set, item, most, what);

    if (!added && set->count > most) {
        recording->scan->collection->launches.at_limit = true;
        proto_fail(
            &recording->reader->error, PROTO_LIMIT,
            "together they are over the limit of %zu %s: give fewer ranks, or record fewer steps",
            most, what);
    }
    return added;
}

void inspect_record_hidden(struct inspect_recording *recording, int64_t count, const char *step)
{
    struct inspect_launches *launches = &recording->scan->collection->launches;

    if (!count)
        return;
    launches->hidden += count;
    launches->hidden_step = recording->hidden_step = step;
}

const struct inspect_name *inspect_recorded_name(struct inspect_recording *recording,
                                                 struct inspect_bytes name)
{
    static const char *const suffixes[] = {".kd", " [clone .kd]", " (.kd)"};

    while (name.size && *name.data == ' ')
        name = inspect_after(name, 1);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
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

void inspect_set_geometry(struct inspect_recording *recording, const int64_t grid[3],
                          const int64_t block[3], bool in_items, struct inspect_launch *launch)
{
    launch->threads = launch->blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        bool valid =
            block[axis] >= 1 && block[axis] <= LARGEST_BLOCK / launch->threads && grid[axis] >= 1;
        int64_t blocks = valid && in_items ? (grid[axis] - 1) / block[axis] + 1 : grid[axis];

        if (!valid)
            INSPECT_FAIL(recording->reader, "damaged: a launch has no valid grid or block");
        else if (blocks > LARGEST_GRID / launch->blocks)
            PROTO_FAIL_FIRST(&recording->reader->error, PROTO_LIMIT,
                             "a grid is over the limit of 2^40 blocks");
        if (inspect_failed(recording->reader))
            return;
        launch->threads *= block[axis];
        launch->blocks *= blocks;
    }
}

void inspect_record_kernel(struct inspect_recording *recording, struct inspect_execution *execution,
                           int64_t start, int64_t end, uint32_t tag)
{
    execution->unfinished = start >= 0 && end < start;
    const struct distinct *distinct =
        add_up_to(recording, &recording->executions, &(struct distinct){.execution = *execution},
                  (size_t)2 * MOST_LAUNCHES, "distinct launches in its streams");

    if (!distinct)
        return;
    struct inspect_event event = {(uint64_t)start, (uint64_t)end,
                                  (uint32_t)set_position(&recording->executions, distinct), tag};
    /* Without times it keeps its place in the file, and overlaps nothing. */
    if (start < 0 || end < start)
        event.start = event.end = recording->untimed++;
    if (!inspect_add_event(&recording->timeline, event))
        proto_no_memory(&recording->reader->error);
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

void inspect_record_gpu(struct inspect_recording *recording, int64_t device,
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
        return;
    struct device *known = add_up_to(recording, &recording->devices, &(struct device){.id = device},
                                     MOST_DEVICES, "devices");
    if (known)
        known->gpu = find_model(recording, &model);
}

/* Launches of one recording share an image while their GPU stays the same. */
static const struct inspect_image *find_image(struct inspect_recording *recording,
                                              const struct inspect_shape *shape)
{
    struct inspect_image wanted = {.origin = recording->scan->origin,
                                   .file = recording->scan->file,
                                   .form = shape->vendor == PROTO_AMD ? INSPECT_AMD_RECORDING
                                                                      : INSPECT_NVIDIA_RECORDING,
                                   .linkage = INSPECT_LOADABLE,
                                   .decoded = true};

    if (shape->gpu && proto_target_vendor(shape->gpu->arch) == (enum proto_vendor)shape->vendor)
        PROTO_SET_TEXT(wanted.target, shape->gpu->arch);
    if (recording->image && strcmp(recording->image->target, wanted.target) == 0)
        return recording->image;
    struct inspect_image *image = inspect_allocate(recording->reader, sizeof *image);
    return recording->image = image ? memcpy(image, &wanted, sizeof wanted) : NULL;
}

/* KiB of shared memory of which a carve-out is a share. For an unknown chip the most is safe. */
static int64_t smem_pool(const struct occd_recorded_gpu *gpu)
{
    int sm = gpu ? proto_parse_sm(gpu->arch).number : 0;

    if (sm / 10 == 7)
        return sm == 75 ? 64 : 96;
    if (sm / 10 == 8 || sm / 10 == 12)
        return sm == 80 || sm == 87 ? 164 : 100;
    return 228;
}

/*
 * By default the driver configures the least shared memory that costs no block, and chooses anew
 * for another launch or GPU. Only a size that does cost one is the program's carve-out.
 */
static void find_carveout(struct inspect_shape *shape, int64_t configured)
{
    struct inspect_launch *launch = &shape->launch;
    int sm = shape->gpu ? proto_parse_sm(shape->gpu->arch).number : 0;
    int64_t pool = smem_pool(shape->gpu) * 1024,
            threads = inspect_round_up(most_of(launch->threads, 1), 32);
    int64_t regs = inspect_round_up(most_of(shape->figures.regs, 1), 8);
    int64_t cost = inspect_round_up(proto_or(shape->figures.smem, 0) + launch->smem_above +
                                        proto_or(shape->figures.static_smem, 0) +
                                        launch->static_above + (sm / 10 == 7 ? 0 : 1024),
                                    256);

    if (configured <= 0 || configured >= pool || cost == 0 || (sm && sm < 70))
        return;
    int64_t most = least_of(least_of(2048 / threads, 65536 / (regs * threads)), 32);
    if (configured / cost < least_of(most, pool / cost))
        launch->carveout = least_of(proto_or(launch->carveout, 100), 100 * configured / pool);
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

/* Finds the launch that the execution is part of. */
static void find_launch(struct inspect_recording *recording, struct distinct *distinct,
                        uint32_t tag)
{
    struct inspect_launches *launches = &recording->scan->collection->launches;
    struct set *set = &launches->launched;
    struct inspect_execution whole = distinct->execution;
    const struct device *device = set_find(&recording->devices, &whole.device);

    whole.shape.gpu = device ? device->gpu : recording->only_model;
    if (recording->complete)
        recording->complete(recording->context, &whole, tag);
    if (!is_plausible(&whole.shape))
        INSPECT_FAIL(recording->reader, "damaged: a figure of %.200s is out of range",
                     whole.shape.name->demangled);
    if (inspect_failed(recording->reader))
        return;
    find_carveout(&whole.shape, whole.configured_smem);
    struct inspect_launched *launched =
        add_shared(recording, set, &(struct inspect_launched){whole.shape, .call = whole.call},
                   MOST_LAUNCHES, "distinct launches");
    if (!launched || (!launched->image && !(launched->image = find_image(recording, &whole.shape))))
        return;
    launched->call.cooperative |= whole.call.cooperative;
    launched->call.plain &= whole.call.plain;
    launched->finished |= !whole.unfinished;
    distinct->tag = tag;
    uint32_t position = (uint32_t)set_position(set, launched);
    if (distinct->launched == position + 1)
        return;
    distinct->launched = position + 1;
    const struct busy_gpu *busy =
        add_up_to(recording, &recording->busy_gpus, &(struct busy_gpu){.device = whole.device},
                  MOST_DEVICES, "devices");
    if (!busy)
        return;
    distinct->busy = (uint32_t)set_position(&recording->busy_gpus, busy);
    struct inspect_placement placement = {position, launches->gpu_count + distinct->busy,
                                          proto_or(whole.stream, 0)};
    add_shared(recording, &launches->placements, &placement, MOST_PAIRS, "launches on streams");
}

/* Pairs a kernel with those that still run on its device at its start, and adds it to them. */
static int overlap(struct inspect_recording *recording, struct busy_gpu *busy, uint64_t start,
                   struct running next)
{
    struct running *kept = ARRAY_ITEMS(struct running, busy->running);
    size_t count = 0;

    ARRAY_EACH (struct running, other, busy->running) {
        if (other->end <= start)
            continue;
        bool lower = other->launched < next.launched;
        struct inspect_overlap pair = {lower ? other->launched : next.launched,
                                       lower ? next.launched : other->launched};

        if (other->stream == next.stream && other->launched == next.launched) {
            next.end = other->end > next.end ? other->end : next.end;
            continue;
        }
        if (other->stream != next.stream &&
            !add_shared(recording, &recording->scan->collection->launches.overlaps, &pair,
                        MOST_PAIRS, "pairs of launches that overlap"))
            return -1;
        kept[count++] = *other;
    }
    if (count == MOST_RUNNING)
        return proto_fail(&recording->reader->error, PROTO_LIMIT,
                          "it is over the limit of %d kernels that run at once on one GPU",
                          MOST_RUNNING);
    busy->running.length = count * sizeof next;
    return inspect_append(recording->reader, &busy->running, &next, sizeof next);
}

static void add_launches(struct inspect_recording *recording)
{
    struct inspect_launches *launches = &recording->scan->collection->launches;
    struct inspect_event event;

    if (!inspect_sort_events(&recording->timeline))
        proto_no_memory(&recording->reader->error);
    recording->only_model = find_only_model(&recording->devices);
    while (!inspect_failed(recording->reader) && inspect_next_event(&recording->timeline, &event)) {
        struct distinct *distinct = set_at(&recording->executions, event.subject);

        if (!distinct->launched || distinct->tag != event.tag)
            find_launch(recording, distinct, event.tag);
        if (inspect_failed(recording->reader))
            return;
        struct running next = {distinct->execution.stream, event.end, distinct->launched - 1};

        ((struct inspect_launched *)set_at(&launches->launched, next.launched))->count +=
            1 + distinct->execution.repeats;
        if (event.end > event.start)
            overlap(recording, set_at(&recording->busy_gpus, distinct->busy), event.start, next);
    }
}

/* A limit on the whole input fails once, and under no file's name. */
static void add_recording(struct inspect_recording *recording)
{
    struct inspect_collection *collection = recording->scan->collection;
    struct inspect_launches *launches = &collection->launches;
    struct proto_error *error = &recording->reader->error;

    if (!launches->at_limit)
        add_launches(recording);
    launches->gpu_count += (uint32_t)recording->busy_gpus.count;
    if (error->code && launches->at_limit) {
        inspect_fail_file(collection, SIZE_MAX, "the recordings", error);
        error->code = PROTO_OK;
    }
    if (!error->code)
        inspect_count_recording(recording->scan);
}

int inspect_end_recording(struct inspect_recording *recording)
{
    const struct inspect_source *source = recording->reader->source;

    if (source && source->error.code)
        recording->reader->error = source->error;
    if (recording->executions.count && !inspect_failed(recording->reader))
        add_recording(recording);
    else if (!*recording->scan->why_empty)
        INSPECT_FAIL(recording->reader, "the recording shows no kernel: %s",
                     recording->hidden_step ? recording->hidden_step
                                            : "profile the GPU's activity too");
    ARRAY_EACH (struct busy_gpu, busy, recording->busy_gpus.items)
        proto_buffer_free(&busy->running);
    set_free(&recording->busy_gpus);
    set_free(&recording->executions);
    set_free(&recording->devices);
    inspect_free_timeline(&recording->timeline);
    return inspect_failed(recording->reader) ? -1 : 0;
}
