#include "client/inspect/api/listed.h"

#include "client/inspect/target.h"

const char *occd_waits_name(enum occd_waits waits)
{
    switch (waits) {
    case OCCD_WAITS_NONE_FOUND:
        return "none_found";
    case OCCD_WAITS_POLLS:
        return "polls";
    case OCCD_WAITS_GRID_SYNC:
        return "grid_sync";
    default:
        return "";
    }
}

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
    };
    if (!kernel->recorded)
        return;
    listed->shown.recorded = &listed->record;
    if (kernel->launch.cluster > 1 && figures.cluster <= 1)
        listed->shown.cluster = kernel->launch.cluster;
    listed->record.threads = kernel->launch.threads;
    listed->record.blocks = kernel->launch.blocks;
    listed->record.joined = !inspect_is_recording(image);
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
