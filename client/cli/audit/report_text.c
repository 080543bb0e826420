/* An audit on a terminal: the few worst findings, the tightest limits, and a count of the rest. */
#include <stdlib.h>

#include "client/cli/audit/explain.h"
#include "client/cli/audit/gpus.h"
#include "client/cli/audit/report.h"
#include "client/cli/inspect/short_names.h"
#include "client/cli/print/table.h"

#define FEW_FINDINGS 5
#define FEW_ROWS 10
#define HEADING_ROOM 88
#define COLUMN_ROOM 64

static char **names_of(struct audit_subject *const *subjects, size_t count, size_t room)
{
    const struct occd_kernel **kernels =
        (const struct occd_kernel **)cli_allocated(calloc(count + 1, sizeof(void *)));

    for (size_t i = 0; i < count; i++)
        kernels[i] = subjects[i]->featured->kernel;
    char **names = short_names_make(kernels, count, room);
    free((void *)kernels);
    return names;
}

static void print_finding(struct audit *audit, const struct audit_subject *subject,
                          const char *name)
{
    struct audit_question question;
    struct audit_explanation explanation;
    bool certain = subject->finding == AUDIT_TOO_LARGE;

    audit_explain(audit, subject->featured, &question, &explanation);
    terminal_print(certain ? STYLE_BAD : STYLE_DOUBT, certain ? "TOO LARGE  " : "SUSPECT    ");
    terminal_print(STYLE_BOLD, "%s", name);
    putchar('\n');
    terminal_paragraph(STYLE_DIM, "  where    ", audit_where(audit, subject).text);
    terminal_paragraph(STYLE_DIM, "  launch   ", explanation.launch.text);
    terminal_paragraph(STYLE_DIM, "  capacity ", explanation.capacity.text);
    terminal_paragraph(STYLE_DIM, "  cause    ", explanation.cause.text);
    if (explanation.change.text[0])
        terminal_paragraph(STYLE_DIM, "  change   ", explanation.change.text);
    for (const char *note = NULL; (note = proto_next_note(&explanation.notes, note));)
        terminal_paragraph(STYLE_DIM, "  note     ", note);
    putchar('\n');
}

/* Returns whether its capacity is a range. */
static bool add_row(struct table *table, const struct audit *audit,
                    const struct audit_subject *subject, const char *name)
{
    const struct audit_case *item = subject->featured;

    /* A limit is for every GPU, so the tightest stands for all. */
    ARRAY_EACH (struct audit_case, other, subject->cases) {
        if (other->room.capacity_max < item->room.capacity_max)
            item = other;
    }
    table_cell(table, item->finding == AUDIT_SAFE ? STYLE_GOOD : STYLE_PLAIN, "%s",
               audit_finding_phrase(item->finding));
    table_text(table, audit_need_phrase(item->need));
    table_number(table, item->threads);
    table_number(table, item->room.blocks);
    table_range(table, item->room.crowded, item->room.capacity_max);
    table_text(table, audit->gpus.length > sizeof *item->gpu ? item->gpu->device.id : "");
    table_text(table, name);
    return item->room.capacity < item->room.capacity_max;
}

static void print_rows(const struct audit *audit, struct audit_subject *const *subjects,
                       size_t count)
{
    char **names = names_of(subjects, count, COLUMN_ROOM);
    bool has_range = false;
    struct table table;

    if (audit->gpus.length == sizeof(struct audit_gpu))
        terminal_print(STYLE_BOLD, "%s\n", audit_gpu_phrase(subjects[0]->featured->gpu).text);
    table_begin(&table, "finding|waits|>threads|>blocks|>capacity|tightest on|kernel");
    for (size_t i = 0; i < count; i++)
        has_range |= add_row(&table, audit, subjects[i], names[i]);
    table_print(&table, 0);
    if (subjects[0]->finding == AUDIT_LIMIT)
        terminal_paragraph(STYLE_DIM, "",
                           has_range
                               ? "A grid up to the low end of the capacity is safe, in blocks "
                                 "of up to that many threads. --smem may narrow a range."
                               : "A grid up to the capacity is safe, in blocks of up to that "
                                 "many threads.");
    putchar('\n');
    short_names_free(names);
}

static size_t count_up_to(const struct audit *audit, enum audit_finding last)
{
    size_t count = 0;

    for (enum audit_finding finding = 0; finding <= last; finding++)
        count += audit->launch_tally[finding] + audit->kernel_tally[finding];
    return count;
}

static size_t at_most(size_t count, size_t few, bool whole)
{
    return whole || count < few ? count : few;
}

void audit_print(struct audit *audit, bool whole)
{
    struct audit_subject *const *subjects = (struct audit_subject **)audit->subjects.data;
    size_t findings = count_up_to(audit, AUDIT_SUSPECT), listed = count_up_to(audit, AUDIT_SAFE);
    size_t shown = at_most(findings, FEW_FINDINGS, whole), first_row = findings;
    char **names = names_of(subjects, shown, HEADING_ROOM);
    struct proto_notes lines = {0};

    for (size_t i = 0; i < shown; i++)
        print_finding(audit, subjects[i], names[i]);
    short_names_free(names);
    /* Beside a recording, the limits are those of kernels that the job did not run. */
    if (audit->has_launches && !whole)
        first_row = count_up_to(audit, AUDIT_LIMIT);
    size_t rows = findings && !whole ? 0 : at_most(listed - first_row, FEW_ROWS, whole);
    if (rows)
        print_rows(audit, subjects + first_row, rows);
    audit_summarize(audit, &lines);
    if (shown + rows < listed)
        proto_notef(&lines, "--long, --json and --html list the other %zu.", listed - shown - rows);
    for (const char *line = NULL; (line = proto_next_note(&lines, line));)
        terminal_paragraph(STYLE_PLAIN, "", line);
}
