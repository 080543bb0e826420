/* The logs of ptxas and nvlink, and the text of cuobjdump -res-usage. */
#include "client/inspect/formats.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "client/inspect/input/text.h"
#include "client/inspect/log.h"

#define PEEK_SIZE 200

struct log {
    struct inspect_log lines;
    struct inspect_entry ptxas, nvlink; /* those still open */
    struct inspect_bytes described;     /* by ptxas's latest "Function properties" */
    struct inspect_figures frame;       /* its stack and spills */
    struct inspect_bytes dumped;        /* the name that awaits its row of cuobjdump */
    struct proto_sm dump_sm;
    bool dump_is_whole; /* it has its headings, so every row has a name */
    bool dumped_apart;  /* it has PTX that was compiled for a device link */
};

/* Old logs write sums, such as "28+16 bytes smem". Digits in groups give an impossible figure. */
static int64_t number_before(const char *line, const char *unit)
{
    const char *at = strstr(line, unit);
    int64_t sum = 0;

    if (!at)
        return PROTO_UNSET;
    for (;; at--) {
        const char *end = at;
        while (at > line && isdigit((unsigned char)at[-1]))
            at--;
        if (at == end || (at - line > 1 && strchr(",.", at[-1]) && isdigit((unsigned char)at[-2])))
            return -1;
        sum += inspect_read_number(at);
        if (at == line || at[-1] != '+')
            return sum;
    }
}

static int open_quoted(struct log *log, struct inspect_entry *entry, const char *name,
                       enum inspect_form form)
{
    size_t length = strcspn(name, "'");

    if (length == 0 || !name[length])
        return inspect_fail_line(&log->lines);
    return inspect_open_entry(&log->lines, entry, (struct inspect_bytes){name, length}, form);
}

static struct proto_sm sm_after(const char *line, const char *label)
{
    const char *target = inspect_past(line, label);

    return target ? proto_parse_sm(target) : (struct proto_sm){0};
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);

    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static bool starts_phrase(const char *message, const char *phrase)
{
    message = inspect_skip_blanks(message);
    return strlen(message) < strlen(phrase) && strncmp(message, phrase, strlen(message)) == 0;
}

/* Whether the next line is no tool's own, and matches the glob. */
static bool goes_on(const struct log *log, const char *pattern)
{
    char next[PEEK_SIZE];

    inspect_peek_line(&log->lines, next, sizeof next);
    return !strstr(next, "ptxas") && !strstr(next, "nvlink") &&
           fnmatch(pattern, next, FNM_EXTMATCH) == 0;
}

/* ptxas leaves shared memory out when it is zero, so a line that lost its end must not pass. */
static int check_absent_smem(const struct log *log, const char *line)
{
    static const char *const earlier[] = {" registers", " barriers", " bytes lmem", " stack size"};
    static const char *const later[] = {" bytes cmem", " textures", " surfaces", " samplers"};
    bool whole_item = false;

    for (size_t i = 0; i < COUNT_OF(later); i++)
        if (strstr(line, later[i]))
            return 0;
    for (size_t i = 0; i < COUNT_OF(earlier); i++)
        whole_item = whole_item || ends_with(line, earlier[i]);
    if (!whole_item || goes_on(log, "@(,*|*, used *|* bytes smem*|* bytes cumul*)"))
        return inspect_fail_line(&log->lines);
    if (!log->lines.rest)
        return INSPECT_FAIL(
            log->lines.reader,
            "line %zu has no line end, so it may be cut short before its shared memory",
            log->lines.line);
    return 0;
}

static int read_usage(struct log *log, struct inspect_entry *entry, const char *line)
{
    struct inspect_figures *figures = &entry->kernel.figures;

    figures->regs = number_before(line, " registers");
    figures->barriers = number_before(line, " barriers");
    figures->static_smem = proto_or(number_before(line, " bytes smem"), 0);
    figures->stack = most_of(figures->stack, number_before(line, " bytes cumulative stack"));
    if (!proto_given(figures->regs))
        return inspect_fail_line(&log->lines);
    if (!strstr(line, " bytes smem"))
        check_absent_smem(log, line);
    return inspect_close_entry(&log->lines, entry);
}

static bool is_usage(const char *line)
{
    return proto_given(inspect_number_after(line, "Used ")) ||
           proto_given(inspect_number_after(line, "used "));
}

/* Old logs name no target. */
static int open_compiled(struct log *log, const char *name)
{
    if (open_quoted(log, &log->ptxas, name, INSPECT_PTXAS_LOG) < 0)
        return -1;
    const char *rest = name + log->ptxas.name.size + 1, *target = inspect_past(rest, "for '");
    log->ptxas.sm = sm_after(rest, "for '");
    bool whole = target ? log->ptxas.sm.number && strchr(target, '\'')
                        : !starts_phrase(rest, "for '") || (!*rest && !goes_on(log, "*for 'sm_*"));
    return whole ? 0 : inspect_fail_line(&log->lines);
}

static int read_ptxas(struct log *log, const char *line)
{
    struct inspect_entry *entry = &log->ptxas;
    const char *name;

    if (starts_phrase(line, "Compiling entry function '"))
        return inspect_fail_line(&log->lines);
    if ((name = inspect_past(line, "Compiling entry function '")))
        return open_compiled(log, name);
    if ((name = inspect_past(line, "Function properties for "))) {
        log->described = inspect_string(name);
        log->frame = INSPECT_NO_FIGURES;
    }
    if (name || !is_usage(line))
        return 0;
    if (entry->name.size == 0)
        *entry = inspect_new_entry(
            &log->lines, log->described.size ? log->described : inspect_string(INSPECT_UNNAMED),
            INSPECT_PTXAS_LOG);
    if (inspect_equal(entry->name, log->described))
        entry->kernel.figures = log->frame;
    log->described.size = 0;
    return read_usage(log, entry, line);
}

static int read_frame(struct log *log, const char *line)
{
    log->frame.stack = number_before(line, " bytes stack frame");
    log->frame.spills = most_of(number_before(line, " bytes spill stores"),
                                number_before(line, " bytes spill loads"));
    if (log->ptxas.name.size && inspect_equal(log->ptxas.name, log->described))
        log->ptxas.kernel.figures = log->frame;
    return strstr(line, " bytes spill loads") || !log->described.size
               ? 0
               : inspect_fail_line(&log->lines);
}

static int read_nvlink(struct log *log, const char *line)
{
    struct inspect_entry *entry = &log->nvlink;
    const char *name = inspect_past(line, "Function properties for '");

    if (starts_phrase(line, "Function properties for '"))
        return inspect_fail_line(&log->lines);
    if (name)
        return open_quoted(log, entry, name, INSPECT_LINKED_LOG);
    if (!is_usage(line))
        return 0;
    if (entry->name.size == 0)
        *entry =
            inspect_new_entry(&log->lines, inspect_string(INSPECT_UNNAMED), INSPECT_LINKED_LOG);
    entry->linkage = INSPECT_LOADABLE;
    entry->sm = sm_after(line, "(target: ");
    entry->kernel.figures.stack = number_before(line, " stack");
    bool whole = entry->sm.number ? ends_with(line, ")")
                                  : ends_with(line, " bytes lmem") && !goes_on(log, "*(target:*");
    return whole && strstr(line, " bytes smem") ? read_usage(log, entry, line)
                                                : inspect_fail_line(&log->lines);
}

static int read_dump_row(struct log *log, const char *line)
{
    struct inspect_entry entry = inspect_new_entry(
        &log->lines, log->dumped.size ? log->dumped : inspect_string(INSPECT_UNNAMED),
        INSPECT_LINKED_LOG);
    struct inspect_figures *figures = &entry.kernel.figures;

    if (log->dumped.size == 0 && log->dump_is_whole)
        return INSPECT_FAIL(log->lines.reader,
                            "line %zu: the name above it is cut short or wrapped", log->lines.line);
    log->dumped.size = 0;
    entry.sm = log->dump_sm;
    figures->regs = inspect_number_after(line, "REG:");
    figures->stack = inspect_number_after(line, "STACK:");
    figures->static_smem = inspect_number_after(line, "SHARED:");
    entry.kernel.dynamic_stack = !proto_given(figures->stack);
    if (!proto_given(figures->static_smem) || !strstr(line, "LOCAL:"))
        return inspect_fail_line(&log->lines);
    /* A device function is listed like a kernel, but has no bank of parameters. */
    if (figures->regs == 0 || (strstr(line, "TEXTURE:") && !strstr(line, "CONSTANT[0]")))
        return 0;
    return inspect_close_entry(&log->lines, &entry);
}

/* Of "Function NAME:". Through c++filt, the name is a signature. */
static struct inspect_bytes dumped_name(const char *line)
{
    const char *name = inspect_past(line, "Function ");
    size_t length = name ? strlen(name) : 0;

    if (length < 2 || name[length - 1] != ':' ||
        (inspect_symbol_at(name).size != length - 1 && name[length - 2] != ')'))
        return (struct inspect_bytes){0};
    return (struct inspect_bytes){name, length - 1};
}

/* What follows "TOOL info :", or NULL. */
static const char *message_of(const char *line, const char *tool)
{
    const char *rest = inspect_past(line, tool);

    rest = rest ? inspect_skip_blanks(rest) : "";
    return *rest == ':' ? rest + 1 : NULL;
}

static int read_line(struct log *log, const char *line)
{
    struct inspect_bytes name;
    const char *message;

    if ((message = message_of(line, "ptxas info")))
        return read_ptxas(log, message);
    if ((message = message_of(line, "nvlink info")))
        return read_nvlink(log, message);
    if (proto_given(inspect_number_after(line, "REG:")) &&
        (log->dumped.size || strstr(line, " STACK:")))
        return read_dump_row(log, line);
    if (strstr(line, " bytes stack frame"))
        return read_frame(log, line);
    if (strstr(line, "arch = sm_"))
        log->dump_sm = sm_after(line, "arch = ");
    else if ((name = dumped_name(line)).size)
        log->dumped = name;
    log->dumped_apart |= strstr(line, "ptxasOptions") && strstr(line, "--compile-only");
    log->dump_is_whole = log->dump_is_whole || strstr(line, "Resource usage:");
    return 0;
}

static bool is_by_nvlink(const struct inspect_entry *entry)
{
    return entry->linkage == INSPECT_LOADABLE;
}

/* nvlink names no target when there is only one. This is ptxas's, unless it has several. */
static struct proto_sm only_target(const struct inspect_entry *entries, size_t count)
{
    struct proto_sm only = {0};

    for (size_t i = 0; i < count; i++) {
        if (entries[i].form != INSPECT_PTXAS_LOG)
            continue;
        if (only.number && only.number != entries[i].sm.number)
            return (struct proto_sm){0};
        only = entries[i].sm;
    }
    return only;
}

static int compare_lines(const void *left, const void *right)
{
    const struct inspect_entry *one = left, *other = right;

    return (one->line > other->line) - (one->line < other->line);
}

static int compare_targets(const void *left, const void *right)
{
    const struct inspect_entry *one = left, *other = right;

    return one->sm.number != other->sm.number ? one->sm.number - other->sm.number
                                              : compare_lines(left, right);
}

/* A link only adds to a kernel. Lower figures are those of another with the same name. */
static bool is_link_of(const struct inspect_entry *linked, const struct inspect_entry *compiled)
{
    const struct inspect_figures *after = &linked->kernel.figures,
                                 *before = &compiled->kernel.figures;

    return is_by_nvlink(linked) && compiled->form == INSPECT_PTXAS_LOG &&
           linked->sm.number == compiled->sm.number && after->regs >= before->regs &&
           after->barriers >= before->barriers &&
           inspect_without_reserve(after->static_smem, linked->sm) >= before->static_smem;
}

/* An entry of nvlink replaces the latest of ptxas for its target, and takes its spills. */
static void settle_links(const void *context, struct inspect_entry *entries, size_t count)
{
    const struct log *log = context;
    struct proto_sm only = only_target(entries, count);

    for (struct inspect_entry *entry = entries; entry < entries + count; entry++) {
        if (!is_by_nvlink(entry))
            entry->linkage = entry->form == INSPECT_LINKED_LOG && log->dumped_apart
                                 ? INSPECT_PRELINK
                                 : INSPECT_UNCONFIRMED;
        else if (!entry->sm.number)
            entry->sm = only;
    }
    qsort(entries, count, sizeof *entries, compare_targets);
    for (size_t i = 1; i < count; i++) {
        if (!is_link_of(&entries[i], &entries[i - 1]))
            continue;
        entries[i].sm = entries[i - 1].sm;
        entries[i].kernel.figures.spills = entries[i - 1].kernel.figures.spills;
        entries[i - 1].name.size = 0;
    }
    qsort(entries, count, sizeof *entries, compare_lines);
}

bool inspect_is_ptxas_log(const char *text)
{
    return strstr(text, "ptxas") || strstr(text, "nvlink") || strstr(text, "REG:") ||
           strstr(text, "Resource usage:");
}

int inspect_scan_ptxas_log(const struct inspect_scan *scan, char *text)
{
    struct log log = {.lines = {.reader = scan->reader, .rest = text}, .frame = INSPECT_NO_FIGURES};

    for (const char *line; (line = inspect_log_line(&log.lines));)
        read_line(&log, line);
    struct inspect_entry dump = inspect_new_entry(&log.lines, log.dumped, INSPECT_LINKED_LOG);
    inspect_check_closed(&log.lines, &log.ptxas);
    inspect_check_closed(&log.lines, &log.nvlink);
    if (log.dump_is_whole)
        inspect_check_closed(&log.lines, &dump);
    return inspect_add_entries(scan, &log.lines, settle_links, &log);
}
