#include "client/inspect/kernel.h"

bool inspect_plausible(const struct inspect_figures *figures)
{
    int64_t values[sizeof *figures / sizeof(int64_t)];

    memcpy(values, figures, sizeof values);
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++)
        if (proto_given(values[i]) && (values[i] < 0 || values[i] > INT32_MAX))
            return false;
    return true;
}

enum proto_vendor inspect_vendor(const struct inspect_image *image)
{
    if (image->form == INSPECT_OPAQUE_IR)
        return proto_parse_sm(image->target).number ? PROTO_NVIDIA : PROTO_AMD;
    bool amd = image->form == INSPECT_CODE_OBJECT || image->form == INSPECT_ASSEMBLY ||
               image->form == INSPECT_REMARKS || image->form == INSPECT_AMD_RECORDING;
    return amd ? PROTO_AMD : PROTO_NVIDIA;
}

const char *inspect_spill_unit(const struct inspect_image *image)
{
    if (inspect_vendor(image) == PROTO_AMD)
        return "registers";
    return image->form == INSPECT_CUBIN ? "instructions" : "bytes";
}

struct inspect_figures inspect_figures_on(const struct inspect_kernel *kernel, const char *arch)
{
    const struct inspect_image *image = kernel->image;
    struct inspect_figures figures = kernel->figures;

    if (image->target[0])
        arch = image->target;
    /* For a kernel with calls, clang's remarks hold expressions in place of the counts. */
    if ((image->form == INSPECT_REMARKS || image->form == INSPECT_AMD_RECORDING) &&
        proto_given(figures.regs)) {
        struct proto_gfx gfx = proto_parse_gfx(arch);
        gfx.unified = gfx.unified || !gfx.agprs;
        figures.regs = proto_total_vgprs(gfx, figures.regs, proto_or(figures.agprs, 0));
    }
    if (image->form == INSPECT_LINKED_LOG && image->linkage != INSPECT_PRELINK)
        figures.static_smem = inspect_without_reserve(figures.static_smem, proto_parse_sm(arch));
    return figures;
}
