/* Puts a kernel's figures into a query, beside those that the user typed. */
#include "client/inspect/query/query.h"

#include <inttypes.h>
#include <stdio.h>

#define MOST_REGS 255
#define MOST_AMD_REGS 512
#define MOST_BARRIERS 16
#define MOST_STATIC_SMEM 49152
#define MOST_PORTABLE_CLUSTER 8
/* HIP's stack for a kernel that cannot tell its own: by default, and the most that can be set. */
#define DEFAULT_AMD_STACK 1024
#define MOST_AMD_STACK 131056
#define WARPGROUP_THREADS 128
#define MOST_WARPGROUPS 8
#define MOST_SCRATCH (1 << 24)

void inspect_fill_doubt(struct proto_query *query, const char *format, ...)
{
    char text[sizeof query->doubt];

    if (query->doubt[0])
        return;
    FORMAT_ARGUMENTS(text, format);
    PROTO_SET_TEXT(query->doubt, text);
}

static void compare_typed(const char *key, int64_t typed, int64_t built, struct proto_query *query,
                          struct proto_notes *notes)
{
    if (!proto_given(built) || typed == built)
        return;
    if (typed < built)
        inspect_fill_doubt(
            query, "a what-if: `%s` gives %" PRId64 ", but the kernel as built needs %" PRId64, key,
            typed, built);
    else
        proto_notef(notes,
                    "`%s` gives %" PRId64 ", more than the %" PRId64 " of the kernel as built", key,
                    typed, built);
}

/* `least` is the smallest value that a query takes. */
static void fill_amount(const char *key, int64_t *typed, int64_t built, int64_t least,
                        struct proto_query *query, struct proto_notes *notes)
{
    if (proto_given(*typed))
        compare_typed(key, *typed, built, query, notes);
    else if (proto_given(built))
        *typed = most_of(built, least);
}

static void fill_amounts(const struct inspect_figures *built, const struct proto_device *device,
                         struct proto_query *query, struct proto_notes *notes)
{
    struct proto_kernel *typed = &query->kernel;

    if (proto_given(typed->vgprs))
        compare_typed("vgprs",
                      proto_total_vgprs(proto_parse_gfx(device->arch), typed->vgprs,
                                        proto_or(typed->agprs, 0)),
                      built->regs, query, notes);
    else
        fill_amount("regs", &typed->regs, built->regs, 1, query, notes);
    fill_amount("sgprs", &typed->sgprs, built->sgprs, 1, query, notes);
    fill_amount("static_smem", &typed->static_smem, built->static_smem, 0, query, notes);
    fill_amount("smem", &typed->smem, built->smem, 0, query, notes);
    fill_amount("barriers", &typed->barriers, built->barriers, 0, query, notes);
}

/* Fills a figure that no launch can change, so that a typed one must agree. */
static int fill_fixed(const char *key, int64_t *typed, int64_t built, struct proto_error *error)
{
    if (!proto_given(built))
        return 0;
    if (proto_or(*typed, built) != built)
        return proto_fail(error, PROTO_INVALID,
                          "`%s` gives %" PRId64 ", but the kernel was built for %" PRId64, key,
                          *typed, built);
    *typed = built;
    return 0;
}

static int fill_modes(const struct inspect_kernel *kernel, struct proto_query *query,
                      struct proto_error *error)
{
    struct proto_kernel *typed = &query->kernel;
    const struct inspect_figures *built = &kernel->figures;

    if (typed->cu_mode && !kernel->cu_mode && kernel->image->form != INSPECT_REMARKS &&
        proto_parse_gfx(kernel->image->target).wgp)
        return proto_fail(error, PROTO_INVALID, "`cu_mode`, but the kernel was built for WGP mode");
    typed->cu_mode |= kernel->cu_mode;
    typed->tensor_memory |= kernel->tensor_memory;
    typed->clustered |= kernel->clustered;
    if (fill_fixed("wave", &typed->wave, built->wave, error) < 0)
        return -1;
    /* A cluster of one block shows only in `clustered`. */
    if ((built->cluster > 1 || proto_given(typed->cluster)) &&
        fill_fixed("cluster", &typed->cluster, built->cluster, error) < 0)
        return -1;
    if (kernel->needs_cluster && !proto_given(typed->cluster))
        inspect_fill_doubt(
            query, "the kernel runs in clusters whose size its launch sets: give `cluster`");
    if (built->max_cluster > 0 && typed->cluster > built->max_cluster)
        snprintf(query->cannot_load, sizeof query->cannot_load,
                 "the kernel's launch bounds allow %" PRId64 " blocks in a cluster",
                 built->max_cluster);
    if (kernel->needs_pair && proto_or(typed->cluster, 2) % 2)
        PROTO_SET_TEXT(query->cannot_load, "the kernel's tensor memory instructions need pairs of "
                                           "blocks: its cluster size must be even");
    return 0;
}

static int fill_launch(const struct inspect_kernel *kernel, struct proto_query *query,
                       struct proto_error *error)
{
    const struct inspect_figures *built = &kernel->figures;

    if (built->max_threads > 0 && built->max_threads < proto_or(query->max_threads, INT64_MAX))
        query->max_threads = built->max_threads;
    if (built->required_threads > 0) {
        if (fill_fixed("required_threads", &query->required_threads, built->required_threads,
                       error) < 0)
            return -1;
        query->kernel.threads = proto_or(query->kernel.threads, built->required_threads);
    }
    if (kernel->cooperative && !query->launch)
        query->launch = PROTO_COOPERATIVE;
    if (kernel->launches_kernels && query->launch == PROTO_COOPERATIVE)
        PROTO_SET_TEXT(query->cannot_load,
                       "the kernel launches others, which a cooperative launch does not allow");
    return 0;
}

static void fill_geometry(const struct inspect_kernel *kernel, struct proto_query *query)
{
    query->kernel.threads = proto_or(query->kernel.threads, kernel->launch.threads);
    if (!proto_given(query->grid_per_sm))
        query->blocks = proto_or(query->blocks, kernel->launch.blocks);
}

void inspect_fill_unloadable(const struct inspect_kernel *kernel, const struct proto_device *device,
                             struct proto_query *query)
{
    const struct inspect_image *image = kernel->image;
    const char *built =
        image->target[0] ? image->target : proto_vendor_names[inspect_vendor(image)];

    snprintf(query->cannot_load, sizeof query->cannot_load, "no image that %s can load: %s %s",
             device->target[0] ? device->target : device->arch,
             inspect_is_recording(image) ? "recorded on" : "built for", built);
    if (kernel->recorded)
        fill_geometry(kernel, query);
}

static void fill_recorded(const struct inspect_kernel *kernel, struct proto_query *query,
                          struct proto_notes *notes)
{
    const struct inspect_launch *launch = &kernel->launch;

    fill_geometry(kernel, query);
    if (launch->cluster > 1 && kernel->figures.cluster <= 1)
        query->kernel.cluster = proto_or(query->kernel.cluster, launch->cluster);
    query->kernel.carveout = proto_or(query->kernel.carveout, launch->carveout);
    if (launch->sms == 0 && !proto_given(query->sms))
        inspect_fill_doubt(query, "it ran on a part of the GPU, whose size the recording does not "
                                  "show: give `sms`");
    if (launch->sms > 0 && launch->sms < proto_or(query->sms, INT64_MAX)) {
        query->sms = launch->sms;
        proto_notef(notes, "it ran in a context of %" PRId64 " SMs", launch->sms);
    }
}

static void doubt_source(const struct inspect_kernel *kernel, const struct proto_device *device,
                         struct proto_query *query)
{
    const struct inspect_image *image = kernel->image;
    struct proto_sm sm = proto_parse_sm(image->target);
    struct proto_sm own = proto_parse_sm(device->arch);

    if (image->form == INSPECT_PTX)
        inspect_fill_doubt(
            query,
            "only PTX (%s) can run on %s, and its registers are allocated when it is "
            "loaded: build for %s",
            image->target, device->arch, device->arch);
    if (image->linkage == INSPECT_PRELINK)
        inspect_fill_doubt(query,
                           "these figures are from before the device link, which can raise them: "
                           "give the linked file");
    if (image->form == INSPECT_REMARKS)
        inspect_fill_doubt(query,
                           "clang's remarks name no target, and leave out registers that only "
                           "the kernel descriptor asks for: give the object or the assembly");
    if (!inspect_is_recording(image) && proto_is_tegra(own) && sm.number &&
        sm.number != own.number && !sm.suffix)
        inspect_fill_doubt(query, "NVIDIA does not promise that code for %s loads on Tegra (%s)",
                           image->target, device->arch);
}

static void note_source(const struct inspect_image *image, const struct proto_device *device,
                        struct proto_notes *notes)
{
    if (image->form == INSPECT_PTXAS_LOG)
        proto_note(notes, "a ptxas log shows no launch bounds or cluster size, nor whether a "
                          "device link (-rdc) follows");
    if (image->form == INSPECT_LINKED_LOG)
        proto_note(notes, "this text shows no launch bounds or cluster size");
    if (!image->target[0])
        proto_notef(notes, "the %s names no architecture: taken to be %s",
                    inspect_is_recording(image) ? "recording" : "text", device->arch);
    const char *features = strchr(image->target, ':');
    if (features && !strchr(device->target, ':'))
        proto_notef(notes, "this image loads only on a GPU in the mode %s", features + 1);
}

/* A range that the caller gave stays, and so does a figure that the caller typed. */
static void open_range(int64_t *most, int64_t typed, int64_t worst)
{
    if (!proto_given(*most) && !proto_given(typed))
        *most = worst;
}

static bool has_tensor_memory(struct proto_sm sm)
{
    return sm.number / 10 == 10 || sm.number / 10 == 11;
}

static void open_nvidia_text(const struct inspect_kernel *kernel, const struct proto_kernel *typed,
                             const struct proto_device *device, struct proto_query *query)
{
    const struct inspect_image *image = kernel->image;
    const char *target = image->target[0] ? image->target : device->arch;
    struct proto_sm sm = proto_parse_sm(target);
    struct proto_build *build = &query->build;

    if (image->linkage == INSPECT_UNCONFIRMED) {
        open_range(&build->regs_max, typed->regs, MOST_REGS);
        open_range(&build->static_smem_max, typed->static_smem,
                   most_of(MOST_STATIC_SMEM, kernel->figures.static_smem));
        open_range(&build->barriers_max, typed->barriers, MOST_BARRIERS);
    }
    if (sm.number >= 90)
        open_range(&build->cluster_max, query->kernel.cluster, MOST_PORTABLE_CLUSTER);
    /* A text that names no target may be of the device's arch-specific one. */
    if (image->target[0] ? !sm.suffix : sm.number < 90)
        return;
    if (has_tensor_memory(sm) && !query->kernel.tensor_memory)
        inspect_fill_doubt(
            query, "code for %s may use tensor memory, and a log does not say: give the binary",
            target);
    if (!proto_given(build->setmaxnreg_regs))
        inspect_fill_doubt(query,
                           "code for %s may use setmaxnreg, and a log does not say: give the "
                           "binary, or `as_shown`",
                           target);
}

/* A block that ran had no more registers than let it be resident. */
static int64_t most_regs_that_ran(const struct proto_device *device, int64_t threads)
{
    struct proto_gfx gfx = proto_parse_gfx(device->arch);

    if (gfx.generation != 9 || !proto_given(threads))
        return MOST_AMD_REGS;
    int64_t waves_per_simd = (threads + 255) / 256, step = proto_vgpr_step(gfx, 64);
    return most_of((gfx.unified ? 512 : 256) / waves_per_simd / step * step, step);
}

/* Opens the ranges of a launch that is joined to no build. */
static void open_recorded(const struct inspect_kernel *kernel, const struct proto_kernel *typed,
                          const struct proto_device *device, struct proto_query *query,
                          struct proto_notes *notes)
{
    const char *ran_on = kernel->image->target;
    struct proto_sm sm = proto_parse_sm(device->arch);
    int64_t typed_regs = proto_or(typed->regs, typed->vgprs);

    /* Registers that were recorded on an unknown architecture may be those of another. */
    if (ran_on[0] ? strcmp(ran_on, device->arch) != 0 : proto_given(kernel->figures.regs)) {
        proto_notef(notes,
                    "it ran on %s, and its code for %s may need more: add the binary to `file`, "
                    "or give `as_shown`",
                    ran_on[0] ? ran_on : "an unknown architecture", device->arch);
        open_range(&query->build.regs_max, typed_regs,
                   sm.number ? MOST_REGS
                             : most_regs_that_ran(device, ran_on[0] ? PROTO_UNSET
                                                                    : kernel->launch.threads));
        if (proto_has_clusters(sm))
            open_range(&query->build.cluster_max, query->kernel.cluster, MOST_PORTABLE_CLUSTER);
    } else if (!proto_given(kernel->figures.regs)) {
        open_range(&query->build.regs_max, typed_regs,
                   sm.number ? MOST_REGS : most_regs_that_ran(device, kernel->launch.threads));
    }
    /* More dynamic shared memory comes on top of the static part of a total. */
    if (kernel->smem_is_total && kernel->figures.smem > 0 && typed->smem > kernel->figures.smem)
        open_range(&query->build.static_smem_max, typed->static_smem,
                   sm.number ? least_of(kernel->figures.smem, MOST_STATIC_SMEM)
                             : kernel->figures.smem);
    if (!proto_given(typed_regs))
        query->kernel.regs = proto_or(query->kernel.regs, 1);
    if (has_tensor_memory(sm) && !query->kernel.tensor_memory &&
        !(kernel->waits && strcmp(ran_on, device->arch) == 0))
        open_range(&query->build.tensor_memory_max, PROTO_UNSET, 1);
    if (proto_parse_gfx(device->arch).wgp && !proto_given(query->kernel.wave))
        inspect_fill_doubt(query, "a recording shows neither the wave size nor the mode: add the "
                                  "binary to `file`, or give `wave`");
}

/* A typed figure that the recorded one may have been rounded from is the kernel's own. */
static void settle_rounded(const struct inspect_launch *launch, const struct proto_kernel *typed,
                           struct inspect_figures *built)
{
    if (proto_given(built->smem) && typed->smem >= built->smem - launch->smem_below &&
        typed->smem <= built->smem + launch->smem_above)
        built->smem = typed->smem;
    if (proto_given(built->static_smem) &&
        typed->static_smem >= built->static_smem - launch->static_below &&
        typed->static_smem <= built->static_smem + launch->static_above)
        built->static_smem = typed->static_smem;
}

static void spread(int64_t *least, int64_t *most, int64_t typed, int64_t below, int64_t above)
{
    if (proto_given(typed) || !proto_given(*least) || below + above == 0)
        return;
    open_range(most, typed, least_of(*least + above, INT32_MAX));
    *least = most_of(*least - below, 0);
}

/* The caller's word cannot make a rounded figure exact. Wider ranges are opened first. */
static void open_rounded(const struct inspect_kernel *kernel, const struct proto_kernel *typed,
                         struct proto_query *query)
{
    const struct inspect_launch *launch = &kernel->launch;
    struct proto_kernel *figures = &query->kernel;

    spread(&figures->smem, &query->build.smem_max, typed->smem, launch->smem_below,
           launch->smem_above);
    spread(&figures->static_smem, &query->build.static_smem_max, typed->static_smem,
           launch->static_below, launch->static_above);
    if (proto_given(launch->regs_max))
        open_range(&query->build.regs_max, proto_or(typed->regs, typed->vgprs),
                   least_of(launch->regs_max, MOST_AMD_REGS));
}

/* Launch bounds may rule out any block but one that is known to have run. */
static void doubt_block(const struct inspect_kernel *kernel, struct proto_query *query)
{
    bool ran = kernel->recorded &&
               proto_or(kernel->launch.threads, query->kernel.threads) == query->kernel.threads;

    if ((inspect_is_log(kernel->image) || inspect_is_recording(kernel->image)) && !ran &&
        !proto_given(query->max_threads) && !proto_given(query->required_threads))
        inspect_fill_doubt(query,
                           "a %s shows no launch bounds, which may rule out this block: give "
                           "the binary, `max_threads` or `as_shown`",
                           inspect_is_log(kernel->image) ? "log" : "recording");
}

/* What the input does not show may be anything that a launch allows. */
static void open_unshown(const struct inspect_kernel *kernel, const struct proto_kernel *typed,
                         const struct proto_device *device, struct proto_query *query)
{
    const struct inspect_figures *built = &kernel->figures;

    if (!kernel->no_dynamic_smem && (!proto_given(built->smem) || kernel->partly_shown))
        open_range(&query->build.smem_max, typed->smem, INT32_MAX);
    if (!proto_given(built->static_smem))
        open_range(&query->build.static_smem_max, typed->static_smem, INT32_MAX);
    if (kernel->needs_rare_mode && !strchr(device->target, ':'))
        inspect_fill_doubt(query,
                           "the only image is for %s, and the GPU's mode is not known: "
                           "ask on its node, or give `as_shown`",
                           kernel->image->target);
    if (inspect_vendor(kernel->image) == PROTO_AMD)
        return;
    if (!proto_given(built->barriers) || kernel->partly_shown)
        open_range(&query->build.barriers_max, typed->barriers, MOST_BARRIERS);
    /* A cluster size of 1 settles the range, though it is not put into the query. */
    bool sized =
        proto_given(built->cluster) || (kernel->recorded && proto_given(kernel->launch.cluster));
    if (kernel->uses_clusters && !sized)
        open_range(&query->build.cluster_max, query->kernel.cluster,
                   built->max_cluster > 0 ? least_of(built->max_cluster, INSPECT_LARGEST_CLUSTER)
                                          : INSPECT_LARGEST_CLUSTER);
    if (kernel->recorded && !sized && proto_has_clusters(proto_parse_sm(device->arch)))
        open_range(&query->build.cluster_max, query->kernel.cluster, MOST_PORTABLE_CLUSTER);
    if (inspect_is_log(kernel->image))
        open_nvidia_text(kernel, typed, device, query);
}

/* Less scratch memory may be typed without a doubt: the caller vouches for the GPU's memory. */
static void fill_scratch(const struct inspect_kernel *kernel, bool as_shown,
                         struct proto_build *build)
{
    int64_t stack = kernel->figures.stack;

    if (kernel->dynamic_stack)
        stack = most_of(stack, as_shown ? DEFAULT_AMD_STACK : MOST_AMD_STACK);
    if (stack > 0 && !proto_given(build->scratch))
        build->scratch = least_of(stack, MOST_SCRATCH);
}

/* Registers a thread that a block needs at its launch, if its warpgroups need `units` in all. */
static int64_t average_regs(int64_t units, int64_t warpgroups)
{
    return most_of((units + warpgroups - 1) / warpgroups, 1) * INSPECT_SETMAXNREG_UNIT;
}

/*
 * setmaxnreg moves registers between the warpgroups of a block, and one that asks for more than the
 * others give up waits for ever. The code does not show how many warpgroups take each count. At
 * worst, one takes each count that gives registers up, and all others the highest. At best, one
 * takes the highest and all others the lowest.
 */
static void fill_setmaxnreg(const struct inspect_kernel *kernel, struct proto_query *query,
                            struct proto_notes *notes)
{
    /* Without a block size, the largest is the one that asks most of the lowest count. */
    int64_t threads = proto_or(query->kernel.threads, proto_or(query->max_threads, 1024));
    int64_t warpgroups = least_of((threads - 1) / WARPGROUP_THREADS + 1, MOST_WARPGROUPS);
    int64_t own = inspect_round_up(most_of(kernel->figures.regs, 1), INSPECT_SETMAXNREG_UNIT) /
                  INSPECT_SETMAXNREG_UNIT;
    int64_t highest = 63 - __builtin_clzll((uint64_t)kernel->setmaxnreg), lowest = own;
    int64_t worst = warpgroups * highest, givers = 0;
    char listed[INSPECT_SETMAXNREG_UNITS * sizeof "256, " + 1] = "";

    for (int64_t count = least_of(own - 1, highest); count > 0 && highest > own; count--) {
        if (kernel->setmaxnreg >> count & 1 && ++givers < warpgroups)
            worst -= highest - count;
    }
    for (int count = 0; count <= INSPECT_SETMAXNREG_UNITS; count++) {
        if (!(kernel->setmaxnreg >> count & 1))
            continue;
        lowest = least_of(lowest, count);
        TEXT_ADD(listed, ", ", "%d", count * INSPECT_SETMAXNREG_UNIT);
    }
    proto_notef(notes, "the kernel moves registers between warpgroups: setmaxnreg %s", listed);
    bool finished = kernel->finished && kernel->launch.threads == query->kernel.threads;
    bool typed = proto_given(query->build.setmaxnreg_regs);
    fill_amount("setmaxnreg_regs", &query->build.setmaxnreg_regs,
                average_regs(finished ? least_of(worst, warpgroups * own) : worst, warpgroups), 1,
                query, notes);
    /* A lone warpgroup may never reach the highest count. */
    if (!finished && !typed && warpgroups > 1 && !proto_given(query->build.setmaxnreg_regs_min))
        query->build.setmaxnreg_regs_min =
            average_regs(highest + (warpgroups - 1) * lowest, warpgroups);
}

static void note_kernel(const struct inspect_kernel *kernel, struct proto_notes *notes)
{
    const struct inspect_figures *built = &kernel->figures;

    if (kernel->recorded && !inspect_is_recording(kernel->image) &&
        (proto_given(kernel->launch.regs_max) || kernel->launch.static_above))
        proto_note(notes, "the kernel that was recorded needed more than this build of it does");
    /* Of builds, only Triton's have the dynamic shared memory. */
    if (!kernel->recorded && proto_given(built->smem) && built->cluster > 1)
        proto_notef(notes,
                    "Triton launches %" PRId64
                    " blocks for each program of its grid: `programs` counts those",
                    built->cluster);
    if (kernel->waits == OCCD_WAITS_GRID_SYNC)
        proto_note(notes, "the kernel has a grid sync, which needs a cooperative launch");
    if (kernel->waits == OCCD_WAITS_POLLS)
        proto_note(notes, "the kernel polls global memory: it may wait for other blocks");
    if (kernel->padded)
        proto_note(notes, "the kernel descriptor asks for more registers than the metadata shows");
    if (built->spills > 0)
        proto_notef(notes, "the kernel spills: %" PRId64 " %s", built->spills,
                    inspect_spill_unit(kernel->image));
    if (kernel->dynamic_stack)
        proto_note(notes, "the size of the kernel's stack is not known until it runs");
}

int inspect_fill_query(const struct inspect_kernel *kernel, const struct proto_device *device,
                       bool as_shown, struct proto_query *query, struct proto_notes *notes,
                       struct proto_error *error)
{
    const struct proto_kernel typed = query->kernel;

    if (proto_given(query->kernel.agprs) && !proto_given(query->kernel.vgprs))
        return proto_fail(error, PROTO_INVALID, "`agprs` needs `vgprs`, also with `file`");
    doubt_source(kernel, device, query);
    if (kernel->recorded)
        fill_recorded(kernel, query, notes);
    if (fill_modes(kernel, query, error) < 0 || fill_launch(kernel, query, error) < 0)
        return -1;
    struct inspect_figures built = kernel->figures;
    if (kernel->recorded)
        settle_rounded(&kernel->launch, &typed, &built);
    fill_amounts(&built, device, query, notes);
    if (!as_shown)
        open_unshown(kernel, &typed, device, query);
    if (!as_shown && inspect_is_recording(kernel->image))
        open_recorded(kernel, &typed, device, query, notes);
    if (!as_shown)
        doubt_block(kernel, query);
    if (kernel->recorded)
        open_rounded(kernel, &typed, query);
    if (inspect_vendor(kernel->image) == PROTO_AMD)
        fill_scratch(kernel, as_shown, &query->build);
    if (kernel->setmaxnreg)
        fill_setmaxnreg(kernel, query, notes);
    query->build.spills = proto_or(query->build.spills, kernel->figures.spills);
    note_source(kernel->image, device, notes);
    note_kernel(kernel, notes);
    return 0;
}
