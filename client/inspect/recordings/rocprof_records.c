#include "client/inspect/recordings/rocprof_records.h"

#define LDS_STEP 512
#define SGPRS_OF_RDNA 128 /* which it reports for every kernel */
#define MOST_VGPRS 512

struct symbol {
    int64_t id;
    int64_t static_lds, vgprs, agprs, sgprs;
    size_t name, name_length; /* in `names`: few of a library's kernels run */
};

void inspect_rocprof_forget(struct rocprof *rocprof)
{
    for (int field = 0; field < NUMBERS_END; field++)
        rocprof->numbers[field] = PROTO_UNSET;
}

static int64_t in_process(const struct rocprof *rocprof, int64_t id)
{
    return (int64_t)(rocprof->process ^ (uint64_t)id);
}

static void weigh_registers(struct rocprof *rocprof, int64_t vgprs, int64_t agprs)
{
    rocprof->has_agprs |= agprs > 0;
    rocprof->has_odd_vgprs |= vgprs > 0 && vgprs % 8 != 0;
}

/*
 * Releases that do not know gfx950 decode its descriptors as gfx900's: they report half of the
 * registers, and no AGPRs. The later ones always report a multiple of 8 in all.
 */
static void correct_registers(const struct rocprof *rocprof, struct inspect_shape *shape)
{
    struct inspect_figures *figures = &shape->figures;
    const char *arch = shape->gpu ? shape->gpu->arch : "";

    if (figures->sgprs == 0 || figures->sgprs == SGPRS_OF_RDNA)
        figures->sgprs = PROTO_UNSET;
    if (figures->regs == 0)
        figures->regs = PROTO_UNSET;
    if (figures->regs < 0 || figures->regs > MOST_VGPRS)
        return;
    bool gfx95 = strncmp(arch, "gfx95", 5) == 0;
    if (!proto_given(figures->agprs) && (!arch[0] || proto_parse_gfx(arch).agprs)) {
        shape->launch.regs_max = MOST_VGPRS;
    } else if (gfx95 && !rocprof->has_agprs && rocprof->has_odd_vgprs) {
        figures->regs *= 2;
        figures->agprs = PROTO_UNSET;
    } else if ((gfx95 || !arch[0]) && !rocprof->has_agprs) {
        shape->launch.regs_max = 2 * figures->regs;
    }
}

static int complete(void *context, struct inspect_sighting *sighting,
                    uint32_t tag __attribute__((unused)))
{
    struct rocprof *rocprof = context;
    struct inspect_shape *shape = &sighting->shape;
    struct inspect_figures *figures = &shape->figures;

    if (!shape->name) {
        const struct symbol *symbol = set_find(&rocprof->symbols, &sighting->reference);

        if (!symbol)
            return INSPECT_FAIL(rocprof->recording.reader,
                                "damaged: a dispatch is of a kernel that is not among the symbols");
        struct inspect_bytes name = {rocprof->names.data + symbol->name, symbol->name_length};
        if (!(shape->name = inspect_recorded_name(&rocprof->recording, name)))
            return -1;
        figures->regs = symbol->vgprs;
        figures->agprs = symbol->agprs;
        figures->sgprs = symbol->sgprs;
        if (proto_given(symbol->static_lds) &&
            (figures->smem >= 0 || !proto_given(figures->smem))) {
            shape->traits = 0;
            figures->static_smem = symbol->static_lds;
            if (proto_given(figures->smem))
                figures->smem = inspect_max(figures->smem - inspect_max(symbol->static_lds, 0), 0);
        }
    }
    correct_registers(rocprof, shape);
    return 0;
}

/* Totals do not show whether each axis ends in a whole block. */
static int read_geometry(struct rocprof *rocprof, struct inspect_launch *launch)
{
    const int64_t *numbers = rocprof->numbers;
    const int64_t grid[] = {numbers[FLAT_GRID], 1, 1}, block[] = {numbers[FLAT_BLOCK], 1, 1};

    if (proto_given(numbers[GRID]) || !proto_given(numbers[FLAT_GRID]))
        return inspect_set_geometry(&rocprof->recording, &numbers[GRID], &numbers[BLOCK], true,
                                    launch);
    if (inspect_set_geometry(&rocprof->recording, grid, block, true, launch) < 0)
        return -1;
    if (grid[0] % block[0])
        launch->blocks = PROTO_UNSET;
    return 0;
}

int inspect_rocprof_add_dispatch(struct rocprof *rocprof, const struct inspect_name *name)
{
    const int64_t *numbers = rocprof->numbers;
    struct inspect_sighting sighting = inspect_blank_sighting(PROTO_AMD);
    struct inspect_shape *shape = &sighting.shape;
    struct inspect_figures *figures = &shape->figures;

    if (read_geometry(rocprof, &shape->launch) < 0)
        return -1;
    shape->name = name;
    figures->regs = numbers[VGPRS];
    figures->agprs = numbers[AGPRS];
    figures->sgprs = numbers[SGPRS];
    figures->stack = numbers[SCRATCH];
    if (numbers[WAVE] == 32 || numbers[WAVE] == 64)
        figures->wave = numbers[WAVE];
    if (proto_given(numbers[TOTAL_LDS])) {
        shape->traits = INSPECT_ONE_SMEM;
        figures->smem = numbers[TOTAL_LDS];
        figures->static_smem = 0;
    } else if (proto_given(numbers[STATIC_LDS])) {
        figures->static_smem = numbers[STATIC_LDS];
        shape->launch.static_below = numbers[STATIC_LDS] > 0 ? LDS_STEP - 1 : 0;
    }
    weigh_registers(rocprof, figures->regs, figures->agprs);
    sighting.device = in_process(rocprof, numbers[AGENT]);
    sighting.stream = (int64_t)((uint64_t)numbers[QUEUE] << 24 ^ (uint64_t)numbers[STREAM]);
    sighting.reference = name ? 0 : in_process(rocprof, numbers[KERNEL]);
    return inspect_record_kernel(&rocprof->recording, &sighting, numbers[START], numbers[END], 0);
}

int inspect_rocprof_add_symbol(struct rocprof *rocprof, struct inspect_bytes name)
{
    const int64_t *numbers = rocprof->numbers;
    struct symbol symbol = {in_process(rocprof, numbers[KERNEL]),
                            numbers[STATIC_LDS],
                            numbers[VGPRS],
                            numbers[AGPRS],
                            numbers[SGPRS],
                            rocprof->names.length,
                            name.size};

    weigh_registers(rocprof, symbol.vgprs, symbol.agprs);
    if (!set_add(&rocprof->symbols, &symbol))
        return proto_no_memory(&rocprof->recording.reader->error);
    return inspect_append(rocprof->recording.reader, &rocprof->names, name.data, name.size);
}

/* The CPUs are agents too. */
int inspect_rocprof_add_agent(struct rocprof *rocprof, struct inspect_bytes name,
                              struct inspect_bytes product)
{
    char arch[PROTO_TARGET_SIZE];
    int64_t cus = rocprof->numbers[CUS];

    proto_clean_text(arch, sizeof arch, name.data, name.size);
    if (proto_target_vendor(arch) != PROTO_AMD)
        return 0;
    return inspect_record_gpu(&rocprof->recording, in_process(rocprof, rocprof->numbers[AGENT]),
                              product, arch, cus > 0 && proto_parse_gfx(arch).wgp ? cus / 2 : cus);
}

void inspect_rocprof_begin(struct rocprof *rocprof, const struct inspect_scan *scan)
{
    *rocprof = (struct rocprof){.recording = inspect_begin_recording(scan),
                                .symbols = SET_OF(struct symbol, static_lds)};
    rocprof->recording.complete = complete;
    rocprof->recording.context = rocprof;
    inspect_rocprof_forget(rocprof);
}

int inspect_rocprof_end(struct rocprof *rocprof, int result)
{
    result = inspect_end_recording(&rocprof->recording, result);
    set_free(&rocprof->symbols);
    proto_buffer_free(&rocprof->names);
    return result;
}
