/* Joins each recorded launch, by its name, to the kernel of a build that it would run. */
#include "client/inspect/query/query.h"

#include "client/inspect/collection.h"
#include "client/inspect/names.h"

#define FEWEST_CUPTI_REGS 16 /* that it reports, whatever the kernel needs */
#define AMD_VGPR_STEP 8

struct bucket {
    uint64_t hash;
    size_t first; /* 1 + a kernel's position */
};

/* What is left of a name's copies by a launch's block and registers. Many launches share one. */
struct shortlist {
    size_t key, first; /* the name's bucket */
    int64_t vendor, threads, on_own_arch, regs, regs_max;
    const struct inspect_kernel **copies;
    size_t count; /* 0 if the launch can be none of them */
    bool has_regs, alike;
    struct inspect_kernel merged;
};

/* The kernels that one GPU would load, by each key. A key's table is made when first needed. */
struct table {
    struct call *call;
    struct inspect_found found;
    struct set *buckets[INSPECT_NAME_KEY_COUNT];
    size_t *next[INSPECT_NAME_KEY_COUNT]; /* for each kernel, as a bucket's `first` */
    struct set *shortlists;
    const struct inspect_kernel **copies; /* of the name in hand */
    size_t count;
};

/* What is learnt of a launch from the builds' code for the architecture that it ran on. */
struct as_run {
    char arch[PROTO_TARGET_SIZE]; /* or blank */
    bool visited, matches;
    bool mismatched;     /* the builds' kernel of that name is not the one that ran */
    int64_t static_smem; /* of its kernel there, or PROTO_UNSET */
};

struct joiner {
    struct call *call;
    struct inspect_collection *collection;
    const struct inspect_search *search;
    struct inspect_rows *rows;
    struct as_run *as_run;
    struct set *names; /* the hashes of the launches' names */
};

struct inspect_found inspect_search(struct call *call, struct inspect_collection *collection,
                                    const struct inspect_search *search)
{
    struct inspect_found found;
    int outcome = inspect_find(collection, search, &found, &call->error);

    if (found.kernels)
        call_own(call, (const void *)found.kernels);
    call_check(call, outcome);
    return found;
}

static void index_by(struct table *table, enum inspect_name_key key)
{
    table->buckets[key] = call_new_set(table->call, SET_OF(struct bucket, first));
    table->next[key] = call_new(table->call, table->found.count * sizeof(size_t));
    for (size_t i = table->found.count; i-- > 0;) {
        struct bucket wanted = {inspect_hash_name(table->found.kernels[i]->name, key), 0};
        struct bucket *bucket = call_need(table->call, set_add(table->buckets[key], &wanted));

        table->next[key][i] = bucket->first;
        bucket->first = i + 1;
    }
}

/* Returns the strictest key that has a bucket for the name, and gives its `first`, or 0. */
static int look_up(struct table *table, const struct inspect_shape *shape, size_t *first)
{
    int key = -1,
        last = shape->traits & INSPECT_NVIDIA_NAME ? INSPECT_BY_WORDS : INSPECT_BY_DEMANGLED;

    for (*first = 0; !*first && key < last;) {
        key++;
        if (!table->next[key])
            index_by(table, key);
        uint64_t hash = inspect_hash_name(shape->name, key);
        const struct bucket *bucket = set_find(table->buckets[key], &hash);

        *first = bucket ? bucket->first : 0;
    }
    return key;
}

static struct inspect_kernel kernel_alone(const struct inspect_launched *launched)
{
    return (struct inspect_kernel){.name = launched->shape.name,
                                   .image = launched->image,
                                   .figures = launched->shape.figures,
                                   .launch = launched->shape.launch,
                                   .recorded = true,
                                   .clustered = launched->shape.traits & INSPECT_CLUSTERED,
                                   .waits = (enum occd_waits)launched->shape.waits,
                                   .waits_for = (enum occd_waits_for)launched->shape.waits_for,
                                   .setmaxnreg = launched->shape.setmaxnreg,
                                   .finished = launched->finished,
                                   .cu_mode = launched->shape.traits & INSPECT_CU_MODE,
                                   .tensor_memory = launched->shape.traits & INSPECT_TENSOR_MEMORY,
                                   .dynamic_stack = launched->shape.traits & INSPECT_DYNAMIC_STACK,
                                   .smem_is_total = launched->shape.traits & INSPECT_ONE_SMEM,
                                   .cooperative = launched->call.cooperative};
}

/* What the recording shows, by which the builds' kernels of its name are told apart. */
struct evidence {
    struct inspect_kernel ran;
    struct inspect_figures figures;
    const char *arch;
};

/* The count that a profiler would report. */
static int64_t regs_as_recorded(const struct inspect_kernel *kernel, int64_t regs)
{
    if (!proto_given(regs))
        return regs;
    return inspect_vendor(kernel->image) == PROTO_AMD ? inspect_round_up(regs, AMD_VGPR_STEP)
                                                      : most_of(regs, FEWEST_CUPTI_REGS);
}

static bool is_finished(const struct inspect_kernel *copy,
                        const struct evidence *evidence __attribute__((unused)))
{
    return !inspect_is_intermediate(copy->image);
}

static bool takes_block(const struct inspect_kernel *copy, const struct evidence *evidence)
{
    int64_t required = copy->figures.required_threads;

    return inspect_vendor(copy->image) == inspect_vendor(evidence->ran.image) &&
           (required <= 0 || proto_or(evidence->ran.launch.threads, required) == required);
}

static bool allows_block(const struct inspect_kernel *copy, const struct evidence *evidence)
{
    return copy->figures.max_threads <= 0 ||
           copy->figures.max_threads >= evidence->ran.launch.threads;
}

static bool is_binary(const struct inspect_kernel *copy,
                      const struct evidence *evidence __attribute__((unused)))
{
    return !inspect_is_log(copy->image) && !inspect_is_provisional(copy->image);
}

static bool has_regs(const struct inspect_kernel *copy, const struct evidence *evidence)
{
    int64_t regs = regs_as_recorded(copy, inspect_figures_on(copy, evidence->arch).regs);
    int64_t least = regs_as_recorded(copy, evidence->figures.regs);

    return regs >= least && regs <= most_of(least, evidence->ran.launch.regs_max);
}

/* An autotuner's variants share their name. */
static bool has_smem(const struct inspect_kernel *copy, const struct evidence *evidence)
{
    return proto_given(copy->figures.smem) &&
           (copy->figures.smem == evidence->figures.smem ||
            copy->figures.smem + proto_or(copy->figures.static_smem, 0) == evidence->figures.smem);
}

/* Keeps the copies that pass, if any does, and returns whether one did. */
static bool narrow(struct table *table,
                   bool (*test)(const struct inspect_kernel *copy, const struct evidence *evidence),
                   const struct evidence *evidence)
{
    size_t kept = 0;

    for (size_t i = 0; i < table->count; i++) {
        if (test(table->copies[i], evidence))
            table->copies[kept++] = table->copies[i];
    }
    table->count = kept ? kept : table->count;
    return kept > 0;
}

/*
 * Merges the copies, since any may be the one that ran. Forms count shared memory differently, so
 * only one form is merged. False if they differ in a mode, such as the cluster size, so that none
 * can stand for all.
 */
static bool merge_copies(const struct table *table, struct inspect_kernel *merged)
{
    struct inspect_figures *figures = &merged->figures;
    bool alike = true;

    *merged = *table->copies[0];
    for (size_t i = 1; i < table->count; i++) {
        struct inspect_kernel copy = *table->copies[i];

        if (copy.image->form != merged->image->form)
            continue;
        /* Only the launch tells which block it was. */
        if (copy.figures.required_threads != figures->required_threads) {
            figures->required_threads = copy.figures.required_threads = PROTO_UNSET;
            figures->max_threads = copy.figures.max_threads =
                most_of(figures->max_threads, copy.figures.max_threads);
        }
        alike &= inspect_same_launch(merged, &copy);
        inspect_absorb(merged, &copy);
    }
    return alike;
}

/* The result is valid until the next call. */
static const struct shortlist *shortlist_for(struct table *table, int key, size_t first,
                                             const struct evidence *evidence, bool on_own_arch)
{
    size_t known = table->shortlists->count;
    struct shortlist *list =
        set_add(table->shortlists,
                &(struct shortlist){.key = (size_t)key,
                                    .first = first,
                                    .vendor = inspect_vendor(evidence->ran.image),
                                    .threads = evidence->ran.launch.threads,
                                    .on_own_arch = on_own_arch,
                                    .regs = on_own_arch ? evidence->figures.regs : 0,
                                    .regs_max = on_own_arch ? evidence->ran.launch.regs_max : 0});

    call_need(table->call, list);
    if (table->shortlists->count == known)
        return list;
    table->count = 0;
    for (size_t at = first; at; at = table->next[key][at - 1])
        table->copies[table->count++] = table->found.kernels[at - 1];
    if (!narrow(table, is_finished, evidence) || !narrow(table, takes_block, evidence))
        return list;
    narrow(table, is_binary, evidence);
    narrow(table, allows_block, evidence);
    list->has_regs = on_own_arch && narrow(table, has_regs, evidence);
    list->alike = merge_copies(table, &list->merged);
    list->count = table->count;
    list->copies =
        call_copy(table->call, (const void *)table->copies, table->count * sizeof(void *));
    return list;
}

/* Where the recording shows more than the build, another build ran, and either may run next. */
static void allow_for_other_build(const struct evidence *evidence, bool one_smem,
                                  struct inspect_kernel *kernel)
{
    struct inspect_figures built = inspect_figures_on(kernel, evidence->arch);
    const struct inspect_launch *ran = &evidence->ran.launch;
    int64_t fixed = evidence->figures.static_smem;

    if (evidence->figures.regs > regs_as_recorded(kernel, built.regs))
        kernel->launch.regs_max = most_of(evidence->figures.regs, ran->regs_max);
    if (!one_smem && proto_given(fixed) && proto_given(built.static_smem) &&
        fixed - ran->static_below > built.static_smem)
        kernel->launch.static_above = fixed + ran->static_above - built.static_smem;
    kernel->figures.barriers = most_of(kernel->figures.barriers, evidence->figures.barriers);
    kernel->figures.stack = most_of(kernel->figures.stack, evidence->figures.stack);
}

/* Takes the static part out of a total. Without the kernel that ran, that part is a range. */
static int64_t dynamic_part(int64_t total, const struct as_run *as_run, const char *arch,
                            struct inspect_kernel *kernel)
{
    if (proto_given(as_run->static_smem))
        return most_of(total - as_run->static_smem, 0);
    if (kernel->no_dynamic_smem)
        return 0;
    kernel->launch.smem_above =
        least_of(total, proto_or(inspect_figures_on(kernel, arch).static_smem, 0));
    return total - kernel->launch.smem_above;
}

static void give_launch(struct inspect_row *row, const struct as_run *as_run,
                        const struct evidence *evidence, struct inspect_kernel kernel)
{
    const struct inspect_launched *launched = row->launched;
    struct proto_sm sm = proto_parse_sm(launched->image->target);
    bool one_smem = launched->shape.traits & INSPECT_ONE_SMEM;
    bool on_own_arch = strcmp(as_run->arch, evidence->arch) == 0;
    int64_t smem = evidence->figures.smem;

    kernel.recorded = true;
    kernel.clustered |= evidence->ran.clustered;
    kernel.finished = launched->finished && strcmp(launched->image->target, evidence->arch) == 0 &&
                      has_regs(&kernel, evidence);
    kernel.cooperative |= launched->call.cooperative;
    kernel.launch = launched->shape.launch;
    kernel.launch.regs_max = PROTO_UNSET;
    kernel.launch.static_below = kernel.launch.static_above = 0;
    if (launched->call.plain || (sm.number && !proto_has_clusters(sm)))
        kernel.launch.cluster = proto_or(kernel.launch.cluster, 1);
    if (on_own_arch)
        allow_for_other_build(evidence, one_smem, &kernel);
    if (one_smem && proto_given(smem))
        smem = dynamic_part(smem, as_run, evidence->arch, &kernel);
    /* Triton's JSON knows what its own code for another GPU asks for. */
    kernel.figures.smem =
        on_own_arch ? proto_or(smem, kernel.figures.smem) : most_of(smem, kernel.figures.smem);
    kernel.dynamic_smem &= !proto_given(kernel.figures.smem);
    row->kernel = kernel;
    row->joined = true;
}

/* Whether the kernel's module has nothing at all for the device. */
static bool cannot_load(const struct joiner *joiner, const struct inspect_image *own)
{
    const struct inspect_image *first;

    for (size_t count = inspect_find_group(joiner->collection, own, &first); count--; first++) {
        if (inspect_rank(first, joiner->search->device))
            return false;
    }
    return true;
}

static void unjoin(struct inspect_row *row)
{
    row->kernel = kernel_alone(row->launched);
    row->joined = false;
}

static void join_row(struct joiner *joiner, struct table *table, const char *arch, size_t position)
{
    struct inspect_row *row = &joiner->rows->rows[position];
    struct as_run *as_run = &joiner->as_run[position];
    struct evidence evidence = {.ran = kernel_alone(row->launched), .arch = arch};
    bool on_own_arch = strcmp(as_run->arch, arch) == 0;
    size_t first = 0;
    int key = look_up(table, &row->launched->shape, &first);

    /* No build can say more than the very code that ran. */
    if (!first || as_run->mismatched || (on_own_arch && evidence.ran.waits))
        return;
    evidence.figures = inspect_figures_on(&evidence.ran, as_run->arch);
    /* The recording knows more than intermediate code does. */
    unjoin(row);
    const struct shortlist *list = shortlist_for(table, key, first, &evidence, on_own_arch);

    if (!list->count)
        return;
    as_run->mismatched = on_own_arch && !list->has_regs && key == INSPECT_BY_WORDS;
    if (as_run->mismatched)
        return;
    struct inspect_kernel kernel = list->merged;
    bool alike = list->alike;
    if (on_own_arch) {
        table->count = list->count;
        memcpy((void *)table->copies, (const void *)list->copies, list->count * sizeof(void *));
        if (narrow(table, has_smem, &evidence))
            alike = merge_copies(table, &kernel);
        /* An architecture that is only assumed must not change which launches are listed. */
        as_run->matches = row->launched->image->target[0];
        as_run->static_smem = PROTO_UNSET;
        for (size_t i = 0; i < table->count; i++) {
            int64_t fixed = inspect_figures_on(table->copies[i], arch).static_smem;

            as_run->static_smem = i ? least_of(as_run->static_smem, fixed) : fixed;
        }
    }
    /* No copy's figures can stand for all, but any copy's wait may be the launch's. */
    if (!alike && kernel.waits > OCCD_WAITS_NONE_FOUND) {
        row->kernel.waits = kernel.waits;
        row->kernel.waits_for = kernel.waits_for;
    }
    const struct proto_device *device = joiner->search->device;
    if (alike && (!device || strcmp(device->arch, arch) == 0 || cannot_load(joiner, kernel.image)))
        give_launch(row, as_run, &evidence, kernel);
}

/* Joins the launches that ran on the device's architecture, or with `all` each one. */
static void join_on(struct joiner *joiner, const struct proto_device *device, bool all)
{
    struct inspect_search search = *joiner->search;
    struct table table = {
        joiner->call, .shortlists = call_new_set(joiner->call, SET_OF(struct shortlist, copies))};

    search.waits &= all || !search.device;
    search.launched = search.interest.needs_every_wait ? NULL : joiner->names;
    search.device = device;
    search.arch = NULL;
    search.ptx = true;
    table.found = inspect_search(joiner->call, joiner->collection, &search);
    table.copies = call_new(joiner->call, table.found.count * sizeof(void *));
    for (size_t i = 0; i < joiner->rows->count; i++) {
        if (all || strcmp(joiner->as_run[i].arch, device->arch) == 0) {
            joiner->as_run[i].visited = true;
            join_row(joiner, &table, device->arch, i);
        }
    }
}

/* A launch's own architecture comes first: only that code can be compared with the recording. */
static void join_all(struct joiner *joiner)
{
    const struct proto_device *device = joiner->search->device;
    /* One search serves a device of that architecture, unless its modes rule images out. */
    const char *same = device && !strchr(device->target, ':') ? device->arch : "";

    /* Only a kernel that look_up() can find needs its code searched, and the loosest key finds all.
     */
    ARRAY_EACH (struct inspect_launched, launched, joiner->collection->launches.launched.items) {
        uint64_t hash = inspect_hash_name(launched->shape.name, INSPECT_BY_WORDS);

        call_need(joiner->call, set_add(joiner->names, &hash));
    }
    for (size_t i = 0; i < joiner->rows->count; i++) {
        const struct as_run *as_run = &joiner->as_run[i];
        struct proto_device own = {.vendor = proto_target_vendor(as_run->arch)};

        if (as_run->visited || !own.vendor || strcmp(same, as_run->arch) == 0)
            continue;
        PROTO_SET_TEXT(own.arch, as_run->arch);
        join_on(joiner, &own, false);
    }
    if (device)
        join_on(joiner, device, true);
}

static void begin_rows(struct joiner *joiner, const struct set *set)
{
    const struct inspect_search *search = joiner->search;
    const char *assumed = search->device ? search->device->arch : search->arch ? search->arch : "";

    for (size_t i = 0; i < set->count; i++) {
        const struct inspect_launched *launched = set_at(set, i);

        if (!launched->count || inspect_has_failed(joiner->collection, launched->image))
            continue;
        struct as_run *as_run = &joiner->as_run[joiner->rows->count];
        proto_target_arch(as_run->arch,
                          launched->image->target[0] ? launched->image->target : assumed);
        as_run->static_smem = PROTO_UNSET;
        joiner->rows->rows[joiner->rows->count++] =
            (struct inspect_row){launched, kernel_alone(launched), false};
    }
}

struct inspect_rows inspect_join(struct call *call, struct inspect_collection *collection,
                                 const struct inspect_search *search)
{
    const struct set *set = &collection->launches.launched;
    struct inspect_rows rows = {call_new(call, set->count * sizeof *rows.rows), 0};
    struct joiner joiner = {call,
                            collection,
                            search,
                            &rows,
                            .as_run = call_new(call, set->count * sizeof *joiner.as_run),
                            .names = call_new_set(call, SET_OF_KEYS(uint64_t))};
    size_t kept = 0;

    inspect_end_adding(collection);
    begin_rows(&joiner, set);
    if (rows.count && inspect_image_count(collection))
        join_all(&joiner);
    for (size_t i = 0; i < rows.count; i++) {
        if (rows.rows[i].launched->shape.name->matches || joiner.as_run[i].matches)
            rows.rows[kept++] = rows.rows[i];
    }
    return (struct inspect_rows){rows.rows, kept};
}
