/* From a build's launches and kernels to the questions that each GPU is asked about them. */
#include "client/inspect/api/listed.h"
#include "client/inspect/audit/audit.h"

#define LARGEST_BLOCK 1024
/* Every cluster size divides this, so a grid's common divisor with it has the grid's divisors. */
#define ALL_CLUSTER_SIZES 720720

/* What the files hold for the GPUs of one target. */
struct view {
    const char *target;
    const struct occd_query *typed; /* with the figures of its `with` for this target */
    struct proto_buffer variants;   /* of pointers; the launches come first */
    struct set *questions;          /* of struct shared, each a struct audit_question */
};

/* One copy of some bytes, so that equal ones have one address. */
struct shared {
    struct set_key key;
};

struct named_subject {
    struct set_key name;
    struct audit_subject *subject;
    bool is_launched;
};

/* What tells a launched kernel from its namesakes, such as an autotuner's other variants. */
struct launched {
    int64_t name; /* its position in `by_name` */
    int64_t regs, setmaxnreg, required_threads;
};

struct judge {
    struct audit *audit;
    struct set *by_name;  /* of struct named_subject */
    struct set *launched; /* of struct launched */
    struct set *shared;   /* the texts and the `with` arrays of the questions */
    struct proto_buffer *views, *batch;
    bool *matched; /* for each glob of `persistent` */
    bool has_answer;
    const char *refusal; /* the last that a kernel or a GPU gave */
};

static const void *share(struct audit *audit, struct set *set, const void *bytes, size_t size,
                         size_t room)
{
    const struct shared *found = set_find(set, &(struct shared){{bytes, size}});

    if (found)
        return found->key.data;
    const void *copy = memcpy(call_new(audit->call, room), bytes, size);

    call_need(audit->call, set_add(set, &(struct shared){{copy, size}}));
    return copy;
}

static const char *share_text(struct judge *judge, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 0;

    return size > 1 ? share(judge->audit, judge->shared, text, size, size) : NULL;
}

static int64_t common_divisor(int64_t one, int64_t other)
{
    return other ? common_divisor(other, one % other) : one;
}

/* Thousands of launches ask a few questions, once the grid is left out where it cannot matter. */
static const struct occd_query *add_question(struct judge *judge, struct view *view,
                                             struct occd_query query)
{
    size_t with_size = query.with_count * sizeof query;

    if (proto_given(query.blocks) && query.blocks % proto_or(query.cluster, 1) == 0)
        query.blocks =
            query.cluster_max > 1 ? common_divisor(query.blocks, ALL_CLUSTER_SIZES) : OCCD_UNSET;
    query.device = NULL;
    query.doubt = share_text(judge, query.doubt);
    query.cannot_load = share_text(judge, query.cannot_load);
    query.with =
        with_size ? share(judge->audit, judge->shared, query.with, with_size, with_size) : NULL;
    return share(judge->audit, view->questions, &query, sizeof query,
                 sizeof(struct audit_question));
}

/* A GPU that refuses a question, as one with fewer SMs than the margin does, has no room. */
static void ask_questions(struct judge *judge, const struct view *view, const struct audit_gpu *gpu)
{
    const struct shared *questions = ARRAY_ITEMS(struct shared, view->questions->items);
    size_t count = view->questions->count;
    struct call *call = judge->audit->call;
    char refusal[sizeof call->error.message] = "";

    /* One array serves every GPU, of which the catalog has hundreds. */
    judge->batch->length = 0;
    for (size_t i = 0; i < count; i++) {
        struct occd_query query = audit_query_on(questions[i].key.data, gpu);

        query.brief = !proto_given(query.grid_per_sm);
        call_add(call, judge->batch, &query, sizeof query);
    }
    const struct occd_query *queries = ARRAY_ITEMS(struct occd_query, *judge->batch);
    struct occd_answer **answers = call_new(call, count * sizeof(void *));

    call_check_code(call, occd_batch(call->client, queries, count, answers));
    for (size_t i = 0; i < count; i++) {
        const struct occd_answer *answer = answers[i];

        ((struct audit_question *)questions[i].key.data)->room =
            answer->error
                ? (struct audit_room){.blocks = queries[i].grid_per_sm}
                : (struct audit_room){answer->capacity, answer->capacity_max, answer->blocks};
        judge->has_answer |= !answer->error;
        if (answer->error)
            PROTO_SET_TEXT(refusal, answer->error_message);
        occd_free(answers[i]);
    }
    if (refusal[0])
        judge->refusal = share_text(judge, refusal);
}

static bool matches(struct audit *audit, const struct occd_kernel *kernel, const char *glob)
{
    int result = occd_kernel_matches(kernel, glob);

    if (result < 0)
        call_need(audit->call, NULL);
    return result;
}

/* Notes in `matched`, unless that is NULL, each glob that matches. */
static bool matches_any(struct audit *audit, const struct occd_kernel *kernel,
                        const char *const *globs, bool *matched)
{
    bool any = false;

    for (size_t i = 0; globs && globs[i]; i++) {
        if (!matches(audit, kernel, globs[i]))
            continue;
        any = true;
        if (matched)
            matched[i] = true;
    }
    return any;
}

static struct audit_subject *add_subject(struct audit *audit)
{
    struct audit_subject *subject = call_new(audit->call, sizeof *subject);

    call_push(audit->call, &audit->subjects, subject);
    return subject;
}

/* The entry is valid until the next call. */
static struct named_subject *entry_named(struct judge *judge, const char *name)
{
    return call_need(
        judge->audit->call,
        set_add(judge->by_name, &(struct named_subject){.name = {name, strlen(name)}}));
}

static struct launched launched_key(struct judge *judge, const struct occd_kernel *kernel)
{
    return (struct launched){
        (int64_t)set_position(judge->by_name, entry_named(judge, kernel->name)), kernel->regs,
        inspect_listed(kernel)->kernel.setmaxnreg, kernel->required_threads};
}

/* A launch speaks for its kernel. PTX has no figures, so there it speaks for all of that name. */
static bool is_launched(struct judge *judge, const struct occd_kernel *kernel)
{
    struct launched key = launched_key(judge, kernel);

    return entry_named(judge, kernel->name)->is_launched &&
           (kernel->regs == OCCD_UNSET || set_find(judge->launched, &key));
}

static struct audit_subject *subject_named(struct judge *judge, const char *name)
{
    struct named_subject *entry = entry_named(judge, name);

    if (!entry->subject)
        entry->subject = add_subject(judge->audit);
    return entry->subject;
}

static struct audit_variant variant_of(struct judge *judge, struct audit_subject *subject,
                                       const struct occd_kernel *kernel,
                                       const struct occd_kernel *with_waits)
{
    struct audit *audit = judge->audit;
    bool persistent = matches_any(audit, kernel, audit->options.persistent, judge->matched);
    enum occd_waits waits = with_waits->waits;

    return (struct audit_variant){
        .subject = subject,
        .kernel = kernel,
        .file = kernel->file,
        .waits = waits,
        .waits_for = with_waits->waits_for,
        .need = kernel->cooperative                            ? NEED_COOPERATIVE
                : persistent                                   ? NEED_PERSISTENT
                : waits == OCCD_WAITS_GRID_SYNC                ? NEED_GRID_SYNC
                : with_waits->waits_for == OCCD_WAITS_FOR_GRID ? NEED_GRID_BARRIER
                : waits == OCCD_WAITS_POLLS                    ? NEED_POLLS
                : waits == OCCD_WAITS_UNKNOWN                  ? NEED_UNKNOWN
                                                               : NEED_NONE,
        .is_accepted = !persistent && matches_any(audit, kernel, audit->options.independent, NULL),
        .threads = OCCD_UNSET,
        .blocks = OCCD_UNSET,
    };
}

static struct audit_variant *add_variant(struct judge *judge, struct view *view,
                                         struct audit_variant variant)
{
    struct audit_variant *kept = call_copy(judge->audit->call, &variant, sizeof variant);

    call_push(judge->audit->call, &view->variants, kept);
    return kept;
}

static const struct occd_listing *list(struct judge *judge, enum occd_rows rows, const char *target,
                                       bool finds_waits)
{
    struct audit *audit = judge->audit;
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *listing;
    bool found_waits = audit->build->finds_waits;
    const char *const *persistent = audit->options.persistent;

    search.device_target = target;
    search.rows = rows;
    search.gaps = search.variants = rows == OCCD_ROWS_KERNELS;
    search.progress = audit->options.progress;
    search.context = audit->options.context;
    audit->build->finds_waits = finds_waits;
    audit->build->interest = (struct inspect_interest){
        .needs_every_wait = audit_wants_every_limit(audit),
        .counts_gaps = !audit_has_typed_grid(audit) && !(persistent && persistent[0])};
    int code = occd_list_kernels(audit->build, &search, &listing, &audit->call->inner);

    audit->build->finds_waits = found_waits;
    audit->build->interest = (struct inspect_interest){0};
    call_check_code(audit->call, code);
    call_own(audit->call, listing);
    /* To leave a file out could hide the one kernel that hangs. */
    if (listing->failures[0])
        call_fail(audit->call, PROTO_INVALID, "%s", listing->failures[0]);
    return listing;
}

/* The typed figures with the kernel's, or with NULL, with only those of the `with` files. */
static bool fill(struct judge *judge, const char *target, const struct occd_query *typed,
                 const struct occd_kernel *kernel, bool takes_options, struct occd_query *query)
{
    struct audit *audit = judge->audit;
    struct occd_question_parts parts = OCCD_QUESTION_PARTS_INIT;
    struct occd_source source = OCCD_SOURCE_INIT;
    struct occd_question *question;

    source.kernel = kernel;
    source.flags = (unsigned)audit->options.flags | OCCD_MARK_KEYS;
    parts.query = typed;
    parts.source = kernel ? &source : NULL;
    parts.keeps_launch = typed->launch != OCCD_PERSISTENT;
    parts.with_sources = kernel ? NULL : audit->options.with_sources;
    parts.programs = kernel && takes_options ? audit->options.programs : OCCD_UNSET;
    parts.device_target = target;
    parts.flags = OCCD_MARK_KEYS;
    int code = occd_make_question(audit->call->client, &parts, &question, &audit->call->inner);

    if (code == OCCD_ERROR_INVALID && kernel) {
        judge->refusal = share_text(judge, call_inner_message(audit->call));
        return false;
    }
    call_check_code(audit->call, code);
    *query = *question->query;
    query->doubt = share_text(judge, query->doubt);
    query->cannot_load = share_text(judge, query->cannot_load);
    if (kernel) {
        query->with = typed->with;
        occd_free(question);
    } else {
        call_own(audit->call, question);
    }
    return true;
}

/* A kernel with no wait can still hang, if its warpgroups ask for more registers than it has. */
static bool is_worth_asking(const struct audit_variant *variant)
{
    return variant->need != NEED_NONE || inspect_listed(variant->kernel)->kernel.setmaxnreg;
}

/* Every AMD kernel states a largest block, which is 1,024 unless its author chose one. */
static bool has_bounds(const struct occd_kernel *kernel)
{
    return kernel->required_threads > 0 ||
           (kernel->max_threads > 0 &&
            (kernel->vendor == OCCD_NVIDIA || kernel->max_threads < LARGEST_BLOCK));
}

/* Gives the variant its questions. Its `threads` may hold the largest block that can launch. */
static void pose(struct judge *judge, struct view *view, struct audit_variant *variant)
{
    const struct occd_kernel *kernel = variant->kernel;
    const struct occd_launch_record *recorded = kernel->recorded;
    struct occd_query typed = *view->typed, query;

    variant->has_any_block = proto_given(variant->threads) && !has_bounds(kernel);
    typed.threads = proto_or(typed.threads, variant->threads);
    /* A cluster size of 1 settles it for a whole library, some of whose kernels state their own. */
    if (typed.cluster == 1 && kernel->cluster > 1)
        typed.cluster = OCCD_UNSET;
    if (!fill(judge, view->target, &typed, kernel, true, &query)) {
        variant->obstacle = UNSUITED_OPTIONS;
        variant->detail = judge->refusal;
        return;
    }
    variant->threads = query.threads;
    variant->blocks = query.blocks;
    variant->is_as_recorded =
        recorded && query.threads == recorded->threads && query.blocks == recorded->blocks;
    if (recorded && (!proto_given(query.threads) ||
                     (!proto_given(query.blocks) && !proto_given(query.grid_per_sm)))) {
        variant->obstacle = NO_SHAPE;
        return;
    }
    variant->alone = add_question(judge, view, query);
    if (variant->has_any_block && audit_has_typed_grid(judge->audit)) {
        query.threads = 1;
        query.setmaxnreg_regs_min = OCCD_UNSET;
        variant->in_small_blocks = add_question(judge, view, query);
    }
}

/* Only a rival's grid counts, as each of its blocks may take an SM, whatever its figures. */
static void pose_beside(struct judge *judge, struct view *view, struct audit_variant *variant)
{
    struct occd_query query = *variant->alone, with[PROTO_MAX_WITH];
    struct proto_buffer *kernels = call_new(judge->audit->call, sizeof *kernels);

    if (query.with_count)
        memcpy(with, query.with, query.with_count * sizeof query);
    query.with = with;
    for (const struct audit_variant *const *rival = variant->rivals; *rival; rival++) {
        call_push(judge->audit->call, kernels, (*rival)->kernel);
        /* The last entry takes the blocks of all that have no place. */
        if (query.with_count < PROTO_MAX_WITH) {
            with[query.with_count] = (struct occd_query)OCCD_QUERY_INIT;
            with[query.with_count].threads = with[query.with_count].regs = 1;
            with[query.with_count++].blocks = 0;
        }
        struct occd_query *last = &with[query.with_count - 1];

        last->blocks = least_of(last->blocks + audit_blocks_of(*rival), PROTO_MAX_SMS);
        if ((*rival)->alone)
            last->scratch = most_of(last->scratch, (*rival)->alone->scratch);
    }
    call_push(judge->audit->call, kernels, NULL);
    variant->rival_kernels = ARRAY_ITEMS(const struct occd_kernel *const, *kernels);
    variant->beside_rivals = add_question(judge, view, query);
}

static struct audit_subject *subject_at(const struct audit *audit, size_t index)
{
    return ARRAY_ITEMS(struct audit_subject *, audit->subjects)[index];
}

/* `at_home` is the listing for the GPUs that recorded them, whose code may show the waits. */
static void add_launches(struct judge *judge, struct view *view, const struct occd_listing *at_home)
{
    struct audit *audit = judge->audit;
    const struct occd_listing *launches = list(judge, OCCD_ROWS_LAUNCHES, view->target, true);

    for (size_t i = 0; i < audit->launch_count; i++) {
        const struct occd_kernel *kernel = launches->kernels[i];
        struct audit_subject *subject = subject_at(audit, i);
        struct audit_variant *variant = add_variant(
            judge, view,
            variant_of(judge, subject, kernel, kernel->waits ? kernel : at_home->kernels[i]));

        subject->left_out &= !matches(audit, kernel, audit->options.kernel);
        if (is_worth_asking(variant))
            pose(judge, view, variant);
        if (!kernel->recorded->joined)
            kernel = at_home->kernels[i];
        if (!kernel->recorded->joined || variant->obstacle == NO_SHAPE)
            continue;
        struct launched key = launched_key(judge, kernel);

        entry_named(judge, kernel->name)->is_launched = true;
        call_need(audit->call, set_add(judge->launched, &key));
    }
    audit_find_rivals(audit, &view->variants);
    ARRAY_EACH (struct audit_variant *, each, view->variants) {
        if ((*each)->rivals && (*each)->rivals[0])
            pose_beside(judge, view, *each);
    }
}

/* A grid that fits in the largest blocks fits in any, so those stand in for an unknown size. */
static void choose_threads(struct judge *judge, const struct audit_gpu *gpu,
                           struct audit_variant **variants, size_t count)
{
    struct audit *audit = judge->audit;
    const struct occd_kernel **kernels = call_new(audit->call, count * sizeof(void *));
    struct occd_query launch = OCCD_QUERY_INIT;
    struct occd_rating **ratings;

    launch.device = gpu->name;
    for (size_t i = 0; i < count; i++)
        kernels[i] = variants[i]->kernel;
    call_check_code(audit->call,
                    occd_rate(audit->call->client, kernels, count, &launch,
                              OCCD_AS_SHOWN | OCCD_MARK_KEYS, &ratings, &audit->call->inner));
    for (size_t i = 0; i < count; i++) {
        int64_t bound = proto_or(kernels[i]->required_threads, kernels[i]->max_threads);

        variants[i]->threads = proto_or(ratings[i]->threads, proto_or(bound, LARGEST_BLOCK));
    }
    occd_free((void *)ratings);
}

static void add_kernel(struct judge *judge, struct view *view, const struct occd_kernel *kernel,
                       const struct occd_kernel *with_waits)
{
    struct audit *audit = judge->audit;
    struct audit_variant variant = variant_of(judge, NULL, kernel, with_waits);
    bool may_hang_anyway = inspect_listed(kernel)->kernel.setmaxnreg;

    if (is_launched(judge, kernel))
        return;
    variant.subject = subject_named(judge, kernel->name);
    variant.subject->family = kernel->family;
    variant.subject->left_out = !matches(audit, kernel, audit->options.kernel);
    if (variant.subject->left_out)
        return;
    if (variant.need == NEED_PERSISTENT && !audit_has_typed_grid(audit) &&
        !entry_named(judge, kernel->name)->is_launched)
        variant.obstacle = NO_LAUNCH;
    if (may_hang_anyway || variant.obstacle ||
        (audit_gives_limits(audit) &&
         variant.need < (audit_has_typed_grid(audit) ? NEED_NONE : NEED_UNKNOWN)))
        add_variant(judge, view, variant);
    else
        audit_count_as(variant.subject, !audit_gives_limits(audit)  ? OCCD_NEVER_RAN
                                        : variant.need == NEED_NONE ? OCCD_NO_WAIT_FOUND
                                                                    : OCCD_UNKNOWN_WAITS);
}

struct named_kernel {
    struct set_key name;
    const struct occd_kernel *kernel;
};

static struct named_kernel named(const struct occd_kernel *kernel)
{
    return (struct named_kernel){{kernel->name, strlen(kernel->name)}, kernel};
}

static void add_kernels(struct judge *judge, struct view *view, const struct audit_gpu *gpu,
                        const struct occd_listing *listing)
{
    struct audit *audit = judge->audit;
    struct set *compiled = call_new_set(audit->call, SET_BY_BYTES(struct named_kernel));
    size_t first = ARRAY_COUNT(void *, view->variants);

    /* The driver compiles PTX itself, but the machine code for other GPUs shows its waits. */
    for (const struct occd_gap *const *gap = listing->gaps; *gap; gap++) {
        if ((*gap)->why == OCCD_ABSENT_INTERMEDIATE && (*gap)->kernel) {
            struct named_kernel entry = named((*gap)->kernel);

            call_need(audit->call, set_add(compiled, &entry));
        }
    }
    for (size_t i = 0; i < listing->count; i++) {
        const struct occd_kernel *kernel = listing->kernels[i];
        struct named_kernel key = named(kernel);
        const struct named_kernel *other =
            kernel->regs == OCCD_UNSET ? set_find(compiled, &key) : NULL;

        add_kernel(judge, view, kernel, other ? other->kernel : kernel);
    }
    struct audit_variant **added = ARRAY_ITEMS(struct audit_variant *, view->variants);
    size_t count = ARRAY_COUNT(void *, view->variants) - first;

    if (count && !proto_given(audit->typed.threads))
        choose_threads(judge, gpu, added + first, count);
    for (size_t i = 0; i < count; i++)
        pose(judge, view, added[first + i]);
}

static void add_file(struct judge *judge, struct view *view, const char *file,
                     enum audit_obstacle obstacle, const char *detail)
{
    struct audit_subject *subject = subject_named(judge, file);

    subject->is_file = true;
    add_variant(judge, view,
                (struct audit_variant){.subject = subject,
                                       .file = file,
                                       .detail = detail,
                                       .need = NEED_UNKNOWN,
                                       .obstacle = obstacle,
                                       .threads = OCCD_UNSET,
                                       .blocks = OCCD_UNSET});
}

/* A file of an input that has no code for the GPU. It goes by the address of its images' origin. */
struct unsuited_file {
    const char *origin;
    const struct inspect_input *input;
};

static struct set *find_unsuited_files(struct audit *audit, const char *target)
{
    struct set *files = call_new_set(audit->call, SET_OF(struct unsuited_file, input));
    const struct proto_buffer *inputs = &audit->build->inputs;
    struct proto_device device = call_device_of(audit->call, target);
    size_t count = inspect_image_count(audit->build->collection), end = 0;
    const struct inspect_image *images = INSPECT_IMAGES(audit->build->collection);

    ARRAY_EACH (struct inspect_input, input, *inputs) {
        bool is_last = (const char *)(input + 1) == inputs->data + inputs->length, has_code = false;
        size_t first = end;

        for (; end < count && (is_last || images[end].file < input[1].first_file); end++)
            has_code |= inspect_rank(&images[end], &device) &&
                        (images[end].kernel_count || inspect_is_intermediate(&images[end]));
        for (size_t i = first; i < end && !has_code; i++)
            call_need(audit->call,
                      set_add(files, &(struct unsuited_file){images[i].origin, input}));
    }
    return files;
}

/* What the GPU cannot load, and what cannot be read, is never hidden by what other files offer. */
static void add_gaps(struct judge *judge, struct view *view, const struct occd_listing *listing)
{
    struct audit *audit = judge->audit;
    const struct set *unsuited = find_unsuited_files(audit, view->target);
    const struct inspect_input *reported = NULL;
    struct set *loadable = call_new_set(audit->call, SET_BY_BYTES(struct named_kernel));

    for (size_t i = 0; i < listing->count && listing->gaps[0]; i++) {
        struct named_kernel entry = named(listing->kernels[i]);

        call_need(audit->call, set_add(loadable, &entry));
    }
    for (const struct occd_gap *const *each = listing->gaps; *each; each++) {
        const struct occd_gap *gap = *each;
        const struct unsuited_file *file = set_find(unsuited, (const void *)&gap->file);

        /* A library may have modules for other GPUs, but an input needs some for this one. */
        if (file && file->input != reported &&
            (!gap->kernel || matches(audit, gap->kernel, audit->options.kernel))) {
            reported = file->input;
            add_file(judge, view, reported->name, CANNOT_LOAD, gap->built_for);
        }
        if (!gap->kernel && gap->why != OCCD_ABSENT_CANNOT_LOAD)
            add_file(judge, view, gap->file, OPAQUE_FILE,
                     gap->why == OCCD_ABSENT_INTERMEDIATE ? gap->built_for : NULL);
        if (!gap->kernel || gap->why != OCCD_ABSENT_CANNOT_LOAD)
            continue;
        struct named_kernel key = named(gap->kernel);
        struct audit_variant variant = variant_of(judge, NULL, gap->kernel, gap->kernel);

        if (set_find(loadable, &key) || entry_named(judge, gap->kernel->name)->is_launched)
            continue;
        variant.subject = subject_named(judge, gap->kernel->name);
        variant.subject->left_out = !matches(audit, gap->kernel, audit->options.kernel);
        variant.obstacle = CANNOT_LOAD;
        variant.detail = gap->built_for;
        variant.blocks = audit->typed.blocks;
        if ((audit_has_typed_grid(audit) || variant.need == NEED_PERSISTENT) && !file)
            add_variant(judge, view, variant);
        else
            audit_count_as(variant.subject, OCCD_UNLOADABLE);
    }
}

static struct view *new_view(struct judge *judge, const char *target)
{
    struct view *view = call_new(judge->audit->call, sizeof *view);

    view->target = target;
    view->questions = call_new_set(judge->audit->call, SET_BY_BYTES(struct shared));
    return view;
}

static const struct view *view_for(struct judge *judge, const struct audit_gpu *gpu,
                                   const struct occd_listing *launches)
{
    struct audit *audit = judge->audit;

    ARRAY_EACH (struct view *, known, *judge->views) {
        if (strcmp((*known)->target, gpu->shown.device->target) == 0)
            return *known;
    }
    struct view *view = new_view(judge, gpu->shown.device->target);
    struct occd_query *typed = call_copy(audit->call, &audit->typed, sizeof *typed);

    if (audit->typed.with_count)
        fill(judge, view->target, &audit->typed, NULL, true, typed);
    view->typed = typed;
    if (audit->launch_count)
        add_launches(judge, view, launches);
    audit->kernels = list(judge, OCCD_ROWS_KERNELS, view->target, audit_gives_limits(audit));
    audit->has_builds |= audit->kernels->count || audit->kernels->gaps[0];
    add_kernels(judge, view, gpu, audit->kernels);
    add_gaps(judge, view, audit->kernels);
    if (launches->hidden_launches)
        add_file(judge, view, "launches that the recording does not show", HIDDEN_LAUNCHES,
                 launches->hidden_step);
    call_push(audit->call, judge->views, view);
    return view;
}

/* The recording vouches for the kernel that ran, and not for a heavier build of it. */
static void lower_to_record(const struct occd_launch_record *recorded, struct occd_query *query)
{
    int64_t dynamic = proto_or(query->smem, 0);

    if (!recorded->joined)
        return;
    if (proto_given(recorded->regs) && recorded->regs < query->regs) {
        query->regs = recorded->regs;
        query->agprs = OCCD_UNSET;
    }
    if (proto_given(recorded->shared) && recorded->shared - dynamic < query->static_smem)
        query->static_smem = most_of(recorded->shared - dynamic, 0);
}

/* Finds the room that each launch had on the GPU that recorded it. */
static void measure_at_home(struct judge *judge, const struct audit_gpu *home,
                            const struct occd_listing *launches)
{
    struct view *view = new_view(judge, home->shown.device->target);
    const struct occd_query **queries =
        call_new(judge->audit->call, launches->count * sizeof(void *));
    const struct occd_query blank = OCCD_QUERY_INIT;
    struct occd_query query;

    for (size_t i = 0; i < launches->count; i++) {
        const struct occd_kernel *kernel = launches->kernels[i];

        if (subject_at(judge->audit, i)->home != home ||
            !fill(judge, view->target, &blank, kernel, false, &query) ||
            !proto_given(query.threads))
            continue;
        lower_to_record(kernel->recorded, &query);
        queries[i] = add_question(judge, view, query);
    }
    ask_questions(judge, view, home);
    for (size_t i = 0; i < launches->count; i++) {
        if (queries[i])
            subject_at(judge->audit, i)->at_home = audit_room_of(queries[i]);
    }
}

static const struct occd_listing *read_launches(struct judge *judge)
{
    struct audit *audit = judge->audit;
    const struct occd_listing *launches = list(judge, OCCD_ROWS_LAUNCHES, NULL, true);
    const struct occd_audit_options *options = &audit->options;
    bool names_gpus = audit->typed.device || options->devices || options->catalog;

    audit->launch_count = launches->count;
    for (size_t i = 0; i < launches->count; i++) {
        const struct occd_kernel *kernel = launches->kernels[i];
        struct audit_subject *subject = add_subject(audit);

        audit->lacks_waits |= !kernel->waits && !kernel->recorded->joined;
        subject->is_launch = true;
        subject->left_out = !matches(audit, kernel, options->kernel);
        subject->home = audit_find_home(audit, kernel->recorded->gpu);
        if (!subject->home && !names_gpus && !subject->left_out)
            call_fail(audit->call, PROTO_INVALID,
                      "%s does not say which GPU made it: give `device`", kernel->file);
    }
    ARRAY_EACH (struct audit_gpu *, home, audit->homes)
        measure_at_home(judge, *home, launches);
    judge->has_answer = false;
    judge->refusal = NULL;
    return launches;
}

/* An audit of nothing must not pass for a clean one. */
static void check_something_was_judged(const struct judge *judge)
{
    struct audit *audit = judge->audit;
    const char *const *globs = audit->options.persistent;
    bool has_subject = false;

    ARRAY_EACH (struct audit_subject *, subject, audit->subjects)
        has_subject |= !(*subject)->left_out;
    if (!audit->subjects.length)
        call_fail(audit->call, PROTO_INVALID, "%s", audit->kernels->absence_message);
    if (!has_subject)
        call_fail(audit->call, PROTO_INVALID, "no kernel matches '%s'", audit->options.kernel);
    if (judge->refusal && !judge->has_answer)
        call_fail(audit->call, PROTO_INVALID, "%s", judge->refusal);
    for (size_t i = 0; globs && globs[i]; i++) {
        if (!judge->matched[i])
            call_fail(audit->call, PROTO_INVALID, "`persistent` '%s' matches no kernel", globs[i]);
    }
}

static bool counts_on(const struct audit *audit, const struct audit_subject *subject,
                      const struct audit_gpu *gpu)
{
    if (subject->left_out || !subject->is_launch)
        return !subject->left_out;
    if (audit->judges_at_home)
        return subject->home == gpu;
    /* A launch whose recording names no GPU may have run on this model too. */
    return !audit->options.prefers_own_model || !gpu->shown.is_recorded_model || !subject->home ||
           audit_is_same_model(subject->home, gpu);
}

void audit_judge(struct audit *audit)
{
    const struct occd_audit_options *options = &audit->options;
    struct judge judge = {.audit = audit,
                          .by_name = call_new_set(audit->call, SET_BY_BYTES(struct named_subject)),
                          .launched = call_new_set(audit->call, SET_OF_KEYS(struct launched)),
                          .shared = call_new_set(audit->call, SET_BY_BYTES(struct shared)),
                          .views = call_new(audit->call, sizeof(struct proto_buffer)),
                          .batch = call_new(audit->call, sizeof(struct proto_buffer))};
    size_t globs = 0;

    if (audit->build->pattern)
        call_fail(audit->call, PROTO_INVALID, "the build has a pattern: give it as `kernel`");
    while (options->persistent && options->persistent[globs])
        globs++;
    judge.matched = call_new(audit->call, globs);
    const struct occd_listing *launches = read_launches(&judge);

    audit_choose_gpus(audit);
    ARRAY_EACH (struct audit_gpu *, gpu, audit->gpus) {
        const struct view *view = view_for(&judge, *gpu, launches);

        ask_questions(&judge, view, *gpu);
        ARRAY_EACH (struct audit_variant *, variant, view->variants) {
            if (counts_on(audit, (*variant)->subject, *gpu))
                audit_judge_variant(audit, *variant, *gpu);
        }
        if (options->progress)
            options->progress(options->context, (*gpu)->shown.index + 1,
                              ARRAY_COUNT(void *, audit->gpus));
    }
    check_something_was_judged(&judge);
}
