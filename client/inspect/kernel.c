
#include "client/inspect/kernel.h"

bool inspect_plausible(const struct inspect_figures *figures)
{
    int64_t values[sizeof *figures / sizeof(int64_t)];

    memcpy(values, figures, sizeof values);
    for (size_t i = 0; i < COUNT_OF(values); i++)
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

const char *occd_waits_name(enum occd_waits waits)
{
    static const char *const names[] = {[OCCD_WAITS_UNKNOWN] = "",
                                        [OCCD_WAITS_NONE_FOUND] = "none_found",
                                        [OCCD_WAITS_POLLS] = "polls",
                                        [OCCD_WAITS_GRID_SYNC] = "grid_sync"};

    return (size_t)waits < COUNT_OF(names) ? names[waits] : "";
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

/* How a member counts when copies of a kernel are compared and merged. */

enum rule {
    NEED,        /* the most holds, and a copy with more is heavier */
    MOST,        /* the most holds, but makes no copy heavier */
    BOUND,       /* the least that is given holds */
    BLOCK_BOUND, /* the same, among copies that require the same block */
    BLOCK,       /* the heaviest copy's holds, and a copy with more is heavier */
    MODE,        /* copies that differ in it are launched differently */
    CLUSTER,     /* the same, where none is 1 */
    SHOWN_MODE,  /* the same, where 0 is a copy that does not show it */
    WAIT,        /* the worst holds, and an unknown one is worse than none */
    OWN,         /* of one launch, or only reported in a unit that depends on the image */
};

/* A member without a row leaves this initializer short, which does not compile. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wmissing-braces"
#define ZERO(member, rule) 0,
__attribute__((unused)) static const struct inspect_kernel each_member = {
    NULL, NULL, INSPECT_KERNEL_MEMBERS(ZERO)};
#pragma GCC diagnostic pop

static bool launches_alike(enum rule rule, int64_t one, int64_t other)
{
    if (rule == CLUSTER)
        return proto_or(one, 1) == proto_or(other, 1);
    if (rule == SHOWN_MODE)
        return !one || !other || one == other;
    return (rule != MODE && rule != BLOCK) || one == other;
}

static bool covers(enum rule rule, int64_t one, int64_t other)
{
    return rule == NEED || rule == BLOCK ? one >= other : launches_alike(rule, one, other);
}

static bool is_same(enum rule rule, int64_t one, int64_t other)
{
    return rule == NEED || rule == BLOCK_BOUND ? one == other : launches_alike(rule, one, other);
}

static int64_t merge(enum rule rule, int64_t own, int64_t other, bool same_block)
{
    if (rule == WAIT && own <= OCCD_WAITS_NONE_FOUND && other <= OCCD_WAITS_NONE_FOUND)
        return least_of(own, other);
    if (rule == NEED || rule == MOST || rule == SHOWN_MODE || rule == WAIT)
        return other > own ? other : own;
    if (rule == BOUND || (rule == BLOCK_BOUND && same_block))
        return !proto_given(own) || (proto_given(other) && other < own) ? other : own;
    return own;
}

typedef bool member_test(enum rule rule, int64_t one, int64_t other);

static bool holds_for_each(member_test *test, const struct inspect_kernel *one,
                           const struct inspect_kernel *other)
{
#define AND_TEST(member, rule) &&test(rule, one->member, other->member)
    return true INSPECT_KERNEL_MEMBERS(AND_TEST);
}

bool inspect_covers(const struct inspect_kernel *one, const struct inspect_kernel *other)
{
    return holds_for_each(covers, one, other);
}

bool inspect_same_resources(const struct inspect_kernel *one, const struct inspect_kernel *other)
{
    return holds_for_each(is_same, one, other);
}

bool inspect_same_launch(const struct inspect_kernel *one, const struct inspect_kernel *other)
{
    return holds_for_each(launches_alike, one, other);
}

bool inspect_is_provisional(const struct inspect_image *image)
{
    return inspect_is_intermediate(image) || image->linkage == INSPECT_PRELINK ||
           image->form == INSPECT_REMARKS;
}

/* How much an image leaves open. The merged kernel keeps the one that leaves most. */
static int openness(const struct inspect_image *image)
{
    if (inspect_is_provisional(image))
        return 3;
    return image->linkage == INSPECT_UNCONFIRMED ? 2 : inspect_is_log(image);
}

void inspect_absorb(struct inspect_kernel *into, const struct inspect_kernel *copy)
{
    bool same_block = into->figures.required_threads == copy->figures.required_threads;

    into->partly_shown |=
        proto_given(into->figures.smem) != proto_given(copy->figures.smem) ||
        proto_given(into->figures.barriers) != proto_given(copy->figures.barriers);
#define MERGE(member, rule) into->member = merge(rule, into->member, copy->member, same_block);
    INSPECT_KERNEL_MEMBERS(MERGE)
    if (openness(copy->image) > openness(into->image))
        into->image = copy->image;
}
