/* What Nsight Compute prints: its details and raw pages, as text and as CSV. */
#include "client/inspect/formats.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/input/text.h"
#include "client/inspect/recordings/recording.h"

#define DIGITS "0123456789"
#define BLANKS " \t"
#define WARP_SIZE 32
#define SUMMARY "a summary has no single launches: print it without --print-summary"

enum metric {
    REGS,
    STATIC_SMEM,
    DYNAMIC_SMEM,
    THREADS,
    BLOCKS,
    CONFIGURED_SMEM,
    CLUSTER,
    BARRIERS,
    USED_SMS,
    IS_GREEN,
    DEVICE_SMS,
    MAJOR,
    MINOR,
    ACTIVE_WARPS,
    WAVES, /* in thousandths */
    NUMBERS_END,
    CACHE_CONFIG = NUMBERS_END,
    DEVICE_NAME,
    METRIC_END,
};

static const struct {
    const char *name, *label;
} metrics[METRIC_END] = {
    [REGS] = {"launch__registers_per_thread", "Registers Per Thread"},
    [STATIC_SMEM] = {"launch__shared_mem_per_block_static", "Static Shared Memory Per Block"},
    [DYNAMIC_SMEM] = {"launch__shared_mem_per_block_dynamic", "Dynamic Shared Memory Per Block"},
    [THREADS] = {"launch__block_size", "Block Size"},
    [BLOCKS] = {"launch__grid_size", "Grid Size"},
    [CONFIGURED_SMEM] = {"launch__shared_mem_config_size", "Shared Memory Configuration Size"},
    [CLUSTER] = {"launch__cluster_size", "Cluster Size"},
    [BARRIERS] = {"launch__barrier_count", NULL},
    [USED_SMS] = {"launch__sm_count", "# SMs"},
    [IS_GREEN] = {"launch__uses_green_context", "Uses Green Context"},
    [DEVICE_SMS] = {"device__attribute_multiprocessor_count", NULL},
    [MAJOR] = {"device__attribute_compute_capability_major", NULL},
    [MINOR] = {"device__attribute_compute_capability_minor", NULL},
    [ACTIVE_WARPS] = {"sm__maximum_warps_avg_per_active_cycle", "Theoretical Active Warps per SM"},
    [WAVES] = {"launch__waves_per_multiprocessor", "Waves Per SM"},
    [CACHE_CONFIG] = {"launch__func_cache_config", "Function Cache Configuration"},
    [DEVICE_NAME] = {"device__attribute_display_name", NULL},
};

struct gpu {
    int64_t device, capability;
    char name[128];
    int64_t fewest_sms, most_sms;
};

struct launch {
    const struct inspect_name *name; /* NULL before the first */
    size_t line;
    int64_t device, stream, capability;
    int64_t grid[3], block[3];
    int64_t numbers[NUMBERS_END], rounding[NUMBERS_END], carveout;
    char device_name[128];
};

struct ncu {
    struct inspect_recording recording;
    struct inspect_reader *reader;
    struct set gpus;
    struct launch launch;
    size_t line;
    unsigned shown; /* a bit for each resource that the launch before had */
    /* Only CSV has these. */
    uint64_t identity;             /* of the launch in hand, on the details page */
    const char *units[METRIC_END]; /* of the raw page, which has a column for each metric */
};

/* Its prefixes are powers of 1,000. */
static int scale_of(enum metric metric, const char *unit)
{
    if (metric != STATIC_SMEM && metric != DYNAMIC_SMEM && metric != CONFIGURED_SMEM)
        return metric == WAVES ? 3 : 0;
    return strncmp(unit, "Kbyte", 5) == 0              ? 3
           : strncmp(unit, "Mbyte", 5) == 0            ? 6
           : !unit[0] || strncmp(unit, "byte", 4) == 0 ? 0
                                                       : -1;
}

static int take_metric(struct ncu *ncu, enum metric metric, const char *unit, const char *value)
{
    struct launch *launch = &ncu->launch;
    int scale = scale_of(metric, unit);

    if (!value[0] || strstr(value, "n/a") || strcmp(value, "nan") == 0)
        return 0;
    if (metric == DEVICE_NAME)
        PROTO_SET_TEXT(launch->device_name, value);
    if (metric == CACHE_CONFIG)
        launch->carveout = strstr(value, "PreferL1")      ? 0
                           : strstr(value, "PreferEqual") ? 50
                                                          : PROTO_UNSET;
    if (metric >= NUMBERS_END)
        return 0;
    int64_t before = launch->numbers[metric], slack = launch->rounding[metric];

    launch->numbers[metric] = scale < 0
                                  ? INSPECT_BAD_NUMBER
                                  : inspect_parse_printed(value, scale, &launch->rounding[metric]);
    /* Another launch's first line is lost, or the lines of two processes are mixed. */
    if (metric <= BLOCKS && before >= 0 && launch->numbers[metric] >= 0 &&
        llabs(launch->numbers[metric] - before) > most_of(slack, launch->rounding[metric]))
        return INSPECT_FAIL(ncu->reader,
                            "line %zu: damaged: the launch at line %zu has two values of %s",
                            ncu->line, launch->line, metrics[metric].name);
    if (launch->numbers[metric] >= 0 || metric >= ACTIVE_WARPS)
        return 0;
    return INSPECT_FAIL(ncu->reader, "line %zu: damaged: %s is '%.40s%s%.20s'", ncu->line,
                        metrics[metric].name, value, unit[0] ? " " : "", unit);
}

/* Reads "(256, 256, 1)", and returns what follows; or NULL. */
static const char *read_axes(const char *text, int64_t axes[3])
{
    for (int axis = 0; axis < 3; axis++) {
        if (*text != (axis ? ',' : '('))
            return NULL;
        text = inspect_skip_blanks(text + 1);
        size_t length = strspn(text, DIGITS);

        axes[axis] = inspect_parse_count((struct inspect_bytes){text, length});
        text += length;
    }
    return *text == ')' ? text + 1 : NULL;
}

/* The details page does not count the SMs. But the waves are the grid over what they hold. */
static void bound_sms(const struct launch *launch, const struct inspect_launch *shape,
                      struct gpu *gpu)
{
    const int64_t *numbers = launch->numbers;
    int64_t sms =
        proto_or(numbers[DEVICE_SMS], numbers[IS_GREEN] > 0 ? PROTO_UNSET : numbers[USED_SMS]);

    if (sms > 0) {
        gpu->fewest_sms = gpu->most_sms = sms;
        return;
    }
    if (gpu->fewest_sms == gpu->most_sms || numbers[IS_GREEN] > 0 || numbers[CLUSTER] > 1 ||
        !proto_given(shape->blocks) || numbers[ACTIVE_WARPS] < 1 || numbers[ACTIVE_WARPS] > 64)
        return;
    int64_t per_sm = numbers[ACTIVE_WARPS] / ((shape->threads + WARP_SIZE - 1) / WARP_SIZE);
    int64_t slack = most_of(launch->rounding[WAVES], 1), grid = 1000 * shape->blocks;
    if (per_sm < 1 || numbers[WAVES] <= slack || numbers[WAVES] > grid + slack)
        return;
    int64_t most = per_sm * (numbers[WAVES] + slack), least = per_sm * (numbers[WAVES] - slack);
    gpu->fewest_sms = most_of(gpu->fewest_sms, (grid + most - 1) / most);
    gpu->most_sms = least_of(gpu->most_sms, grid / least);
}

static void add_gpu(struct ncu *ncu, struct inspect_execution *execution)
{
    const struct launch *launch = &ncu->launch;
    const int64_t *numbers = launch->numbers;
    struct gpu wanted = {launch->device, launch->capability, "", 1, PROTO_MAX_SMS};

    if (wanted.capability < 0 && numbers[MAJOR] >= 0 && numbers[MAJOR] < 100 && numbers[MINOR] >= 0)
        wanted.capability = 10 * numbers[MAJOR] + numbers[MINOR] % 10;
    PROTO_SET_TEXT(wanted.name, launch->device_name);
    struct gpu *gpu = inspect_keep(&ncu->recording, &ncu->gpus, &wanted);
    if (!gpu)
        return;
    bound_sms(launch, &execution->shape.launch, gpu);
    execution->device = (int64_t)set_position(&ncu->gpus, gpu);
}

static void read_geometry(struct ncu *ncu, struct inspect_launch *shape)
{
    const struct launch *launch = &ncu->launch;
    const int64_t grid[] = {launch->numbers[BLOCKS], 1, 1},
                  block[] = {launch->numbers[THREADS], 1, 1};

    if (launch->grid[0] && launch->block[0])
        inspect_set_geometry(&ncu->recording, launch->grid, launch->block, false, shape);
    else if (proto_given(grid[0]) && proto_given(block[0]))
        inspect_set_geometry(&ncu->recording, grid, block, false, shape);
}

static unsigned shown_resources(const struct launch *launch)
{
    unsigned shown = 0;

    for (int metric = REGS; metric <= DYNAMIC_SMEM; metric++)
        shown |= (unsigned)proto_given(launch->numbers[metric]) << metric;
    return shown;
}

static void end_launch(struct ncu *ncu)
{
    const struct launch *launch = &ncu->launch;
    const int64_t *numbers = launch->numbers;
    struct inspect_execution execution = inspect_blank_execution(PROTO_NVIDIA);
    struct inspect_shape *shape = &execution.shape;

    if (!launch->name || inspect_failed(ncu->reader))
        return;
    ncu->shown = shown_resources(launch);
    shape->name = launch->name;
    shape->traits = INSPECT_NVIDIA_NAME | (numbers[CLUSTER] > 0 ? INSPECT_CLUSTERED : 0);
    /* The size is whole KiB, and printed in rounded thousands. */
    execution.configured_smem =
        (least_of(most_of(numbers[CONFIGURED_SMEM], 0), INT32_MAX) + 512) / 1024 * 1024;
    execution.stream = launch->stream;
    shape->figures.regs = numbers[REGS];
    shape->figures.barriers = numbers[BARRIERS];
    shape->figures.static_smem = numbers[STATIC_SMEM];
    shape->figures.smem = numbers[DYNAMIC_SMEM];
    shape->launch.static_below = shape->launch.static_above = launch->rounding[STATIC_SMEM];
    shape->launch.smem_below = shape->launch.smem_above = launch->rounding[DYNAMIC_SMEM];
    shape->launch.cluster = numbers[CLUSTER] ? numbers[CLUSTER] : 1;
    shape->launch.carveout = launch->carveout;
    if (numbers[IS_GREEN] > 0)
        shape->launch.sms = proto_or(numbers[USED_SMS], 0);
    read_geometry(ncu, &shape->launch);
    add_gpu(ncu, &execution);
    inspect_record_kernel(&ncu->recording, &execution, PROTO_UNSET, PROTO_UNSET, 0);
}

static void begin_launch(struct ncu *ncu, struct inspect_bytes name, const char *device,
                         const char *stream, const char *capability)
{
    struct launch *launch = &ncu->launch;
    char digits[16];

    end_launch(ncu);
    snprintf(digits, sizeof digits, "%.*s", (int)strspn(capability, DIGITS ".,"), capability);
    *launch = (struct launch){
        .name = inspect_recorded_name(&ncu->recording, name),
        .line = ncu->line,
        .device = inspect_parse_count((struct inspect_bytes){device, strspn(device, DIGITS)}),
        .stream = inspect_parse_count((struct inspect_bytes){stream, strspn(stream, DIGITS)}),
        .capability = inspect_parse_printed(digits, 1, &(int64_t){0}),
        .carveout = PROTO_UNSET};
    for (int metric = 0; metric < NUMBERS_END; metric++)
        launch->numbers[metric] = PROTO_UNSET;
    if (capability[0] && launch->capability < 0)
        INSPECT_FAIL(ncu->reader, "line %zu: damaged: the CC is '%.20s'", ncu->line, capability);
    if (name.size == 0)
        INSPECT_FAIL(ncu->reader, "line %zu: damaged: the kernel has no name", ncu->line);
}

static int fail_cut(struct ncu *ncu)
{
    return INSPECT_FAIL(ncu->reader, "truncated: the launch at line %zu breaks off",
                        ncu->launch.line);
}

static void record_gpus(struct ncu *ncu)
{
    for (size_t i = 0; i < ncu->gpus.count; i++) {
        const struct gpu *gpu = set_at(&ncu->gpus, i);
        char arch[PROTO_TARGET_SIZE];

        inspect_name_capability(arch, gpu->capability / 10, gpu->capability % 10);
        inspect_record_gpu(&ncu->recording, (int64_t)i, inspect_string(gpu->name), arch,
                           gpu->fewest_sms == gpu->most_sms ? gpu->most_sms : PROTO_UNSET);
    }
}

static struct ncu begin(const struct inspect_scan *scan)
{
    return (struct ncu){.recording = inspect_begin_recording(scan, NULL, NULL),
                        .reader = scan->reader,
                        .gpus = SET_OF(struct gpu, fewest_sms)};
}

/* One run collects the same metrics for each launch. */
static int end(struct ncu *ncu)
{
    if (ncu->shown & ~shown_resources(&ncu->launch))
        fail_cut(ncu);
    end_launch(ncu);
    record_gpus(ncu);
    set_free(&ncu->gpus);
    return inspect_end_recording(&ncu->recording);
}

/* Text */

/* The rest of a launch's first line after its name and shape, or NULL. */
static const char *find_context(const char *text)
{
    for (const char *at = text; (at = strstr(at, ", Context ")); at++) {
        const char *number = at + strlen(", Context "), *after = number + strspn(number, DIGITS);

        if (after > number && strncmp(after, ", Stream ", 9) == 0)
            return at;
    }
    return NULL;
}

bool inspect_is_ncu_text(const char *text)
{
    return find_context(text) || (strstr(text, ", Invocations ") && strstr(text, "Metric Name"));
}

/* "NAME (1, 1, 1)x(32, 1, 1)", or from older releases "NAME, 2021-Jan-01 12:00:00". */
static void read_title(struct ncu *ncu, const char *line, const char *context)
{
    const char *device = inspect_past(context, ", Device "),
               *capability = inspect_past(context, ", CC ");
    const char *cross = memrchr(line, 'x', (size_t)(context - line));
    const char *opening = cross ? memrchr(line, '(', (size_t)(cross - line)) : NULL;
    const char *comma = memrchr(line, ',', (size_t)(context - line));
    int64_t grid[3], block[3];
    bool shaped =
        opening && read_axes(opening, grid) == cross && read_axes(cross + 1, block) == context;
    const char *end = shaped                                      ? opening
                      : comma && isdigit((unsigned char)comma[2]) ? comma
                                                                  : context;

    while (end > line && end[-1] == ' ')
        end--;
    begin_launch(ncu, (struct inspect_bytes){line, (size_t)(end - line)}, device ? device : "",
                 inspect_past(context, ", Stream "), capability ? capability : "");
    if (shaped) {
        memcpy(ncu->launch.grid, grid, sizeof grid);
        memcpy(ncu->launch.block, block, sizeof block);
    }
}

static char *past_word(char *line, const char *word)
{
    size_t length = word ? strlen(word) : 0;

    return word && strncmp(line, word, length) == 0 && isblank((unsigned char)line[length])
               ? line + length + strspn(line + length, BLANKS)
               : NULL;
}

/* A name or a label, a unit or none, and a value. Returns whether it is one of ours. */
static bool read_metric_line(struct ncu *ncu, char *line)
{
    for (int metric = 0; metric < METRIC_END; metric++) {
        char *rest = past_word(line, metrics[metric].name);
        const char *unit = "";

        if (!rest && !(rest = past_word(line, metrics[metric].label)))
            continue;
        char *gap = strpbrk(rest, BLANKS);
        if (metric < NUMBERS_END && gap && isalpha((unsigned char)*rest)) {
            unit = rest;
            *gap++ = '\0';
            rest = gap + strspn(gap, BLANKS);
        }
        take_metric(ncu, metric, unit, rest);
        return true;
    }
    return false;
}

struct page {
    bool prefixed;             /* each line has a time or a rank before its indent */
    bool rule_opens;           /* the line before was a title or a heading */
    bool in_section, in_table; /* the raw page has no sections, and does not close its table */
};

static void read_line(struct ncu *ncu, struct page *page, char *line, bool ended)
{
    const char *context = find_context(line);
    char *indent = strstr(line, "  ");

    if (context)
        page->prefixed = indent && indent < context;
    if (page->prefixed)
        line = indent ? indent + strspn(indent, BLANKS) : line + strlen(line);
    if (!*line)
        return;
    if (strncmp(line, "-----", 5) == 0)
        page->in_table = page->rule_opens && page->in_section;
    page->in_section |= strncmp(line, "Section: ", 9) == 0;
    page->rule_opens =
        context || strncmp(line, "Section: ", 9) == 0 || strncmp(line, "Metric Name", 11) == 0;
    if (context && !page->in_table)
        read_title(ncu, line, context);
    else if (context || (ncu->launch.name && read_metric_line(ncu, line) && !ended))
        fail_cut(ncu);
    else if (!ncu->launch.name && past_word(line, metrics[REGS].label))
        INSPECT_FAIL(ncu->reader, "line %zu: damaged: these figures follow no kernel's name",
                     ncu->line);
}

int inspect_scan_ncu_text(const struct inspect_scan *scan, char *text)
{
    struct ncu ncu = begin(scan);
    struct page page = {0};

    if (!find_context(text))
        INSPECT_FAIL(scan->reader, SUMMARY);
    for (char *line; !inspect_failed(scan->reader) && (line = inspect_next_line(&text));) {
        ncu.line++;
        read_line(&ncu, &page, line, text);
    }
    if (page.in_table || page.rule_opens)
        fail_cut(&ncu);
    return end(&ncu);
}

/* CSV */

/* The fields before these are the raw page's metrics. */
enum column {
    ID = METRIC_END,
    PROCESS,
    KERNEL_NAME,
    GRID,
    BLOCK,
    DEVICE,
    STREAM,
    CAPABILITY,
    METRIC_NAME,
    METRIC_UNIT,
    METRIC_VALUE,
    INVOCATIONS,
};

static void read_header(void *context, struct inspect_csv *csv)
{
    struct ncu *ncu = context;

    ncu->identity = 0;
    for (int metric = 0; metric < METRIC_END; metric++) {
        csv->columns[metric] = inspect_find_column(csv, metrics[metric].name);
        ncu->units[metric] = "";
    }
    if (inspect_has_column(csv, INVOCATIONS))
        INSPECT_FAIL(ncu->reader, SUMMARY);
    if (!inspect_has_column(csv, METRIC_NAME))
        return;
    if (!inspect_has_column(csv, METRIC_VALUE))
        INSPECT_FAIL(ncu->reader, "line %zu: truncated or damaged: no column is 'Metric Value'",
                     csv->line);
    /* Only the row of a rule goes on past the value. */
    csv->width = csv->columns[METRIC_VALUE] + 1;
}

static void begin_row(struct ncu *ncu, const struct inspect_csv *csv)
{
    struct launch *launch = &ncu->launch;

    begin_launch(ncu, inspect_string(inspect_cell(csv, KERNEL_NAME)), inspect_cell(csv, DEVICE),
                 inspect_cell(csv, STREAM), inspect_cell(csv, CAPABILITY));
    if (!read_axes(inspect_cell(csv, GRID), launch->grid) ||
        !read_axes(inspect_cell(csv, BLOCK), launch->block))
        launch->grid[0] = 0;
}

static void take_cell(struct ncu *ncu, const struct inspect_csv *csv, enum metric metric,
                      const char *unit, int field)
{
    if (inspect_may_be_cut(csv, field))
        fail_cut(ncu);
    take_metric(ncu, metric, unit, inspect_cell(csv, field));
}

static void read_raw_row(struct ncu *ncu, const struct inspect_csv *csv)
{
    bool has_units = !*inspect_cell(csv, KERNEL_NAME) && !*inspect_cell(csv, ID);

    if (!has_units)
        begin_row(ncu, csv);
    for (int metric = 0; metric < METRIC_END; metric++) {
        if (has_units)
            ncu->units[metric] = inspect_cell(csv, metric);
        else
            take_cell(ncu, csv, metric, ncu->units[metric], metric);
    }
}

static void read_row(void *context, const struct inspect_csv *csv)
{
    struct ncu *ncu = context;
    const char *name = inspect_cell(csv, METRIC_NAME);
    uint64_t identity = HASH_START;

    ncu->line = csv->line;
    if (!inspect_has_column(csv, METRIC_NAME)) {
        read_raw_row(ncu, csv);
        return;
    }
    for (int column = ID; column < METRIC_NAME; column++)
        identity = hash_text(identity, inspect_cell(csv, column));
    if (identity != ncu->identity)
        begin_row(ncu, csv);
    ncu->identity = identity;
    for (int metric = 0; metric < METRIC_END; metric++) {
        if (strcmp(name, metrics[metric].name) == 0 ||
            (metrics[metric].label && strcmp(name, metrics[metric].label) == 0))
            take_cell(ncu, csv, metric, inspect_cell(csv, METRIC_UNIT), METRIC_VALUE);
    }
}

static const struct inspect_csv_format pages = {
    .marks = {{"Kernel Name", "Metric Name"},
              {"Kernel Name", "Process ID"},
              {"Kernel Name", "launch__registers_per_thread"}},
    /* clang-format off */
    .headings = {[ID] = "ID", "Process ID", "Kernel Name", "Grid Size", "Block Size", "Device",
                 "Stream", "CC", "Metric Name", "Metric Unit", "Metric Value", "Invocations"},
    /* clang-format on */
    .amid_output = true,
    .header = read_header,
    .row = read_row,
};

bool inspect_is_ncu_csv(const char *text)
{
    return inspect_has_csv(text, &pages);
}

int inspect_scan_ncu_csv(const struct inspect_scan *scan, char *text)
{
    struct ncu ncu = begin(scan);

    inspect_read_csv(text, &pages, &ncu, &scan->reader->error);
    return end(&ncu);
}
