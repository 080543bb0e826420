/* occd_rate() finds the occupancy of many kernels. It asks once for each shape, in batches. */
#include <math.h>
#include <stdlib.h>

#include "client/inspect/api/listed.h"
#include "client/lib/request.h"

#define LARGEST_BLOCK 1024
#define NARROWEST_WARP 32

#define PLUS_ONE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
enum {
    MEMBER_COUNT = 0 INSPECT_KERNEL_MEMBERS(PLUS_ONE),
    KEY_COUNT = 0 PROTO_BUILD_KEYS(PLUS_ONE)
};

/* All that a rating depends on. It has no padding, so that its bytes can be compared. */
struct shape_key {
    int64_t members[MEMBER_COUNT];
    int64_t form, linkage, names_target;
    char target[PROTO_TARGET_SIZE];
};

struct shape {
    struct shape_key key;
    struct occd_query as_read; /* for the occupancy */
    struct occd_query ranged;  /* for the capacity */
    bool may_shrink;           /* the block size is ours to choose */
    bool pending;
    uint64_t open; /* a bit for each key of a build in which the two differ */
    char cannot_load[PROTO_REASON_SIZE], reason[PROTO_REASON_SIZE];
    struct occd_rating rating, *stored;
};

struct rater {
    struct call *call;
    struct occd_query launch;
    struct proto_query typed;
    struct occd_device *found; /* NULL for each kernel's own architecture */
    struct proto_device device;
    struct set *shapes;
    struct occd_query *queries; /* these two have room for each shape */
    struct occd_answer **answers;
};

static bool explain(struct shape *shape, const char *reason)
{
    PROTO_SET_TEXT(shape->reason, reason);
    return false;
}

static uint64_t differing_keys(const struct proto_build *one, const struct proto_build *other)
{
    uint64_t keys = 0;
    int index = 0;

#define DIFFER(key, ...) keys |= (uint64_t)(one->key != other->key) << index++;
    PROTO_BUILD_KEYS(DIFFER)
    return keys;
}

/* Leaves out the query's texts, which do not last. */
static void write_query(const struct rater *rater, const struct proto_query *query,
                        struct occd_query *to)
{
    *to = rater->launch;
    request_write(query, to);
    to->doubt = to->cannot_load = NULL;
    if (!proto_given(to->threads))
        to->threads = to->max_threads > 0 && to->max_threads < LARGEST_BLOCK ? to->max_threads
                                                                             : LARGEST_BLOCK;
}

/* Returns whether there is something to ask. */
static bool prepare_on(const struct rater *rater, const struct proto_device *device,
                       const struct inspect_kernel *kernel, struct shape *shape)
{
    struct proto_query as_read = rater->typed, ranged = rater->typed;
    struct inspect_kernel alone = *kernel;
    struct proto_notes notes = {0};
    struct proto_error error;

    /* A rating is that of a block that can launch, so unseen launch bounds are no doubt. */
    ranged.max_threads = as_read.max_threads = proto_or(ranged.max_threads, LARGEST_BLOCK);
    /* These bear on the grid alone. */
    alone.needs_cluster = alone.needs_pair = alone.cooperative = false;
    alone.launch.blocks = alone.launch.sms = alone.launch.regs_max = PROTO_UNSET;
    alone.launch.smem_above = alone.launch.static_above = 0;
    if (inspect_fill_query(&alone, device, true, &as_read, &notes, &error) < 0 ||
        inspect_fill_query(kernel, device, rater->call->flags & OCCD_AS_SHOWN, &ranged, &notes,
                           &error) < 0)
        return explain(shape, error.message);
    /* With a doubt the daemon would answer 0. What the figures allow says more, with the reason. */
    explain(shape, as_read.doubt[0] || kernel->needs_cluster ? as_read.doubt : ranged.doubt);
    shape->rating.doubtful = shape->reason[0] != '\0';
    shape->may_shrink = !proto_given(as_read.kernel.threads);
    shape->open = differing_keys(&as_read.build, &ranged.build);
    PROTO_SET_TEXT(shape->cannot_load, as_read.cannot_load);
    write_query(rater, &as_read, &shape->as_read);
    write_query(rater, &ranged, &shape->ranged);
    shape->ranged.doubt = ranged.doubt[0] ? "the figures are in doubt" : NULL;
    return true;
}

static bool prepare(const struct rater *rater, const struct inspect_kernel *kernel,
                    struct shape *shape)
{
    const char *target = shape->key.target;

    if (!rater->found && !target[0])
        return explain(shape, kernel->recorded
                                  ? "the recording names no architecture: give `arch` or `device`"
                                  : "the text names no architecture: give `arch` or `device`");
    if (!rater->found && strstr(target, "generic"))
        return explain(shape, "a generic target runs on several GPUs: give `device`");
    if (!proto_given(kernel->figures.regs))
        return explain(shape, kernel->recorded
                                  ? "the recording gives no register count: add the binary"
                                  : "the text gives no register count");
    if (!rater->found && !proto_target_vendor(target))
        return explain(shape, "its target is not known: give `device`");
    struct proto_device device = rater->found ? rater->device : call_device_of(rater->call, target);
    if (rater->found && !inspect_rank(kernel->image, &device))
        return explain(shape, "the device cannot load its image");
    return prepare_on(rater, &device, kernel, shape);
}

static void make_key(const struct rater *rater, struct inspect_kernel kernel, const char *target,
                     struct shape_key *key)
{
    int64_t *next = key->members;

    *key = (struct shape_key){.form = kernel.image->form,
                              .linkage = kernel.image->linkage,
                              .names_target = kernel.image->target[0] != '\0'};
    kernel.figures.spills = kernel.figures.sgpr_spills = 0;
#define TAKE(member, rule) *next++ = kernel.member;
    INSPECT_KERNEL_MEMBERS(TAKE)
    if (rater->found)
        PROTO_SET_TEXT(key->target, target);
    else
        proto_target_arch(key->target, target);
}

/* Returns the position of the kernel's shape. */
static size_t find_shape(struct rater *rater, const struct occd_kernel *shown)
{
    struct inspect_kernel kernel = inspect_listed(shown)->kernel;
    const char *target = shown->target[0] ? shown->target : rater->device.arch;
    struct shape_key key;

    kernel.figures = inspect_figures_on(&kernel, target);
    make_key(rater, kernel, target, &key);
    struct shape *shape = set_find(rater->shapes, &key);
    if (shape)
        return set_position(rater->shapes, shape);
    shape = set_add(rater->shapes, &(struct shape){.key = key,
                                                   .rating = {.threads = OCCD_UNSET,
                                                              .blocks_per_sm = OCCD_UNSET,
                                                              .warps_per_sm = OCCD_UNSET,
                                                              .occupancy = NAN,
                                                              .capacity = OCCD_UNSET,
                                                              .capacity_max = OCCD_UNSET}});
    call_need(rater->call, shape);
    shape->pending = prepare(rater, &kernel, shape);
    return rater->shapes->count - 1;
}

/* Leaves the shape pending if it is to be asked again, with a smaller block. */
static void take_occupancy(struct shape *shape, const struct occd_answer *answer)
{
    const uint64_t by_size = 1u << OCCD_THREADS | 1u << OCCD_REGISTERS | 1u << OCCD_SGPRS;
    struct occd_rating *rating = &shape->rating;
    int64_t *threads = &shape->as_read.threads;

    shape->pending = !answer->error && answer->blocks_per_sm == 0 && shape->may_shrink &&
                     *threads > NARROWEST_WARP && answer->limiters & by_size;
    if (shape->pending) {
        *threads = (*threads - 1) / NARROWEST_WARP * NARROWEST_WARP;
        return;
    }
    if (answer->error)
        explain(shape, answer->error_message);
    else if (answer->blocks_per_sm == 0 && answer->notes[0])
        explain(shape, answer->notes[0]);
    /* An architecture without rules has no limiter. */
    rating->known = !answer->error && (answer->blocks_per_sm > 0 || answer->limiters);
    if (!rating->known)
        return;
    rating->threads = shape->ranged.threads = *threads;
    rating->blocks_per_sm = answer->blocks_per_sm;
    rating->warps_per_sm = answer->warps_per_sm;
    rating->occupancy = answer->occupancy;
    rating->limiters = answer->limiters;
}

static void take_capacity(struct shape *shape, const struct occd_answer *answer)
{
    shape->pending = false;
    shape->rating.capacity = answer->capacity;
    shape->rating.capacity_max = answer->capacity_max;
}

static struct occd_query query_of(const struct rater *rater, const struct shape *shape, bool ranged)
{
    struct occd_query query = ranged ? shape->ranged : shape->as_read;

    query.device = rater->found ? rater->launch.device : shape->key.target;
    query.cannot_load = shape->cannot_load;
    return query;
}

/* Asks about the pending shapes, and returns whether there was one. */
static bool ask(struct rater *rater, bool ranged)
{
    struct call *call = rater->call;
    size_t count = 0;

    ARRAY_EACH (struct shape, shape, rater->shapes->items) {
        if (shape->pending)
            rater->queries[count++] = query_of(rater, shape, ranged);
    }
    call_check_code(call, count ? occd_batch(call->client, rater->queries, count, rater->answers)
                                : OCCD_OK);
    struct occd_answer **answer = rater->answers;
    ARRAY_EACH (struct shape, shape, rater->shapes->items) {
        if (shape->pending) {
            (ranged ? take_capacity : take_occupancy)(shape, *answer);
            occd_free(*answer++);
        }
    }
    return count > 0;
}

/* The upper end of a range, such as smem_max, stands for its key. */
static void name_open_keys(uint64_t open, struct proto_notes *names)
{
#define NAME(key, ...) #key,
    static const char *const keys[KEY_COUNT] = {PROTO_BUILD_KEYS(NAME)};

    names->count = names->used = 0;
    for (; open; open &= open - 1) {
        const char *key = keys[__builtin_ctzll(open)], *suffix = strstr(key, "_max");

        if (suffix)
            proto_notef(names, "%.*s", (int)(suffix - key), key);
    }
}

/* Kernels of one shape share their rating. */
static struct occd_rating **store(const struct rater *rater,
                                  const struct occd_kernel *const *kernels, const size_t *positions,
                                  size_t count)
{
    size_t size = (count + 1) * sizeof(void *);
    struct proto_notes open;

    ARRAY_EACH (struct shape, shape, rater->shapes->items) {
        name_open_keys(shape->open, &open);
        size += sizeof shape->rating + inspect_room_for_text(shape->reason) +
                inspect_room_for_notes(&open);
    }
    struct occd_rating **ratings = call_need(rater->call, calloc(1, size));
    char *room = (char *)(ratings + count + 1);
    ARRAY_EACH (struct shape, shape, rater->shapes->items) {
        shape->stored = memcpy(room, &shape->rating, sizeof shape->rating);
        room += sizeof shape->rating;
        name_open_keys(shape->open, &open);
        shape->stored->reason = inspect_put_text(&room, shape->reason, rater->call->flags);
        shape->stored->open = inspect_put_notes(&room, &open, rater->call->flags);
    }
    for (size_t i = 0; i < count; i++)
        ratings[i] =
            kernels[i] ? ((struct shape *)set_at(rater->shapes, positions[i]))->stored : NULL;
    return ratings;
}

static struct occd_rating **rate(struct call *call, const struct occd_kernel *const *kernels,
                                 size_t count, const struct occd_query *launch)
{
    struct rater rater = {call, OCCD_QUERY_INIT,
                          .shapes = call_new_set(call, SET_OF(struct shape, as_read))};
    size_t *positions = call_new(call, count * sizeof *positions);

    launch = launch ? launch : &rater.launch;
    inspect_read_query(call, launch, &rater.typed);
    rater.launch.device = launch->device;
    rater.launch.with = launch->with;
    rater.launch.with_count = launch->with_count;
    if (launch->device) {
        rater.found = call_find_device(call, launch->device);
        rater.device = call_device_of(call, rater.found->target);
    }
    for (size_t i = 0; i < count; i++)
        positions[i] = kernels[i] ? find_shape(&rater, kernels[i]) : 0;
    rater.queries = call_new(call, rater.shapes->count * sizeof *rater.queries);
    rater.answers = call_new(call, rater.shapes->count * sizeof(void *));
    while (ask(&rater, false))
        continue;
    ARRAY_EACH (struct shape, shape, rater.shapes->items)
        shape->pending = rater.found && shape->rating.known;
    ask(&rater, true);
    return store(&rater, kernels, positions, count);
}

int occd_rate(occd_client *client, const struct occd_kernel *const *kernels, size_t count,
              const struct occd_query *launch, unsigned flags, struct occd_rating ***ratings,
              struct occd_failure **failure)
{
    struct call call = {.client = client};

    *ratings = NULL;
    if (CALL_BEGINS(&call)) {
        call_set_flags(&call, flags);
        *ratings = rate(&call, kernels, count, launch);
    }
    return call_end(&call, failure);
}
