/* The remarks of clang's -Rpass-analysis=kernel-resource-usage. */
#include "client/inspect/formats.h"

#include "client/inspect/input/text.h"
#include "client/inspect/log.h"

#define NAME_LABEL "Function Name:"
#define TAG_START "[-R"
#define TAG_END "resource-usage]"

/* In clang's order. */
enum label {
    SGPRS,
    VGPRS,
    AGPRS,
    SCRATCH,
    DYNAMIC_STACK,
    SGPR_SPILLS,
    VGPR_SPILLS,
    LDS,
    LABEL_COUNT,
};

static const char *const labels[] = {
    "SGPRs:",         "VGPRs:",       "AGPRs:",       "[bytes/lane]:",
    "Dynamic Stack:", "SGPRs Spill:", "VGPRs Spill:", "[bytes/block]:"};

struct remarks {
    struct inspect_log lines;
    bool tagged; /* the lines end with the option that asked for them, as they do by default */
    struct inspect_entry entry;
    bool seen[LABEL_COUNT];
};

/* A value that ends its line may have lost its last characters to the next one. */
static bool is_whole(const struct remarks *remarks, const char *value)
{
    char next[256];

    if (!*value || strchr(value, ' '))
        return *value;
    inspect_peek_line(&remarks->lines, next, sizeof next);
    if (remarks->tagged)
        return strncmp(next, TAG_START, strlen(TAG_START)) == 0;
    return remarks->lines.rest && (!next[0] || next[inspect_symbol_at(next).size]);
}

/* For a kernel with calls, a value may be an expression, which is not known. */
static int64_t read_count(const char *value)
{
    char after = value[strspn(value, "0123456789")];

    return after == ' ' || !after ? inspect_read_number(value) : PROTO_UNSET;
}

/* Where the text starts below the name, it may start below any figure. Two are optional. */
static bool has_every_line(const struct remarks *remarks)
{
    bool begun = !inspect_is(remarks->entry.name, INSPECT_UNNAMED);

    for (enum label label = 0; label < LDS; label++) {
        begun = begun || remarks->seen[label];
        if (begun && !remarks->seen[label] && label != AGPRS && label != DYNAMIC_STACK)
            return false;
    }
    return true;
}

/* Only a kernel's remarks go on to its LDS. A device function's end with the spills. */
static void end_function(struct remarks *remarks)
{
    if (remarks->seen[VGPR_SPILLS] && has_every_line(remarks))
        remarks->entry.name.size = 0;
}

static int begin_function(struct remarks *remarks, struct inspect_bytes name)
{
    end_function(remarks);
    memset(remarks->seen, 0, sizeof remarks->seen);
    return inspect_open_entry(&remarks->lines, &remarks->entry, name, INSPECT_REMARKS);
}

static int end_kernel(struct remarks *remarks)
{
    struct inspect_figures *figures = &remarks->entry.kernel.figures;

    if (!proto_given(figures->static_smem))
        return inspect_fail_line(&remarks->lines);
    if (!has_every_line(remarks))
        return inspect_check_closed(&remarks->lines, &remarks->entry);
    /* The AGPRs are part of the count. */
    if (remarks->seen[AGPRS] && !proto_given(figures->agprs))
        figures->regs = PROTO_UNSET;
    return inspect_close_entry(&remarks->lines, &remarks->entry);
}

static int read_figure(struct remarks *remarks, enum label label, const char *value)
{
    struct inspect_kernel *kernel = &remarks->entry.kernel;
    struct inspect_figures *figures = &kernel->figures;
    int64_t *const places[] = {[SGPRS] = &figures->sgprs,
                               [VGPRS] = &figures->regs,
                               [AGPRS] = &figures->agprs,
                               [SCRATCH] = &figures->stack,
                               [SGPR_SPILLS] = &figures->sgpr_spills,
                               [VGPR_SPILLS] = &figures->spills,
                               [LDS] = &figures->static_smem};

    if (!is_whole(remarks, value))
        return inspect_fail_line(&remarks->lines);
    if (remarks->entry.name.size == 0 || remarks->seen[label])
        begin_function(remarks, inspect_string(INSPECT_UNNAMED));
    remarks->seen[label] = true;
    if (label == DYNAMIC_STACK)
        kernel->dynamic_stack = value[0] != 'F';
    else
        *places[label] = read_count(value);
    return label == LDS ? end_kernel(remarks) : 0;
}

static int read_remark(struct remarks *remarks, const char *line)
{
    const char *value = inspect_past(line, NAME_LABEL);

    if (value) {
        value = inspect_skip_blanks(value);
        return is_whole(remarks, value) ? begin_function(remarks, inspect_symbol_at(value))
                                        : inspect_fail_line(&remarks->lines);
    }
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if ((value = inspect_past(line, labels[label])))
            return read_figure(remarks, label, inspect_skip_blanks(value));
    return strstr(line, "LDS Size") && remarks->entry.name.size ? inspect_fail_line(&remarks->lines)
                                                                : 0;
}

bool inspect_has_remarks(const char *text)
{
    return strstr(text, "remark:");
}

int inspect_scan_remarks(const struct inspect_scan *scan, char *text)
{
    struct remarks remarks = {.lines = {.reader = scan->reader, .rest = text},
                              .tagged = strstr(text, TAG_START "pass-an") || strstr(text, TAG_END)};

    /* Wrapping may have parted a label from the word "remark". */
    for (const char *line; (line = inspect_log_line(&remarks.lines));)
        if (remarks.tagged || strstr(line, "remark:"))
            read_remark(&remarks, line);
    end_function(&remarks);
    inspect_check_closed(&remarks.lines, &remarks.entry);
    return inspect_add_entries(scan, &remarks.lines, NULL, NULL);
}
