/* An audit on a terminal: the worst findings in words, and a line for each other family. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/audit/audit.h"
#include "client/cli/inspect/inspect.h"

#define FEW_IN_WORDS 3
#define FEW_NAMES 8
/* A table alone fills one screen, and beside findings in words it gets the rest of one. */
#define ROWS_ALONE 40
#define ROWS_BESIDE_WORDS 10
#define TITLE_ROOM 88
#define COLUMN_ROOM 64

typedef const struct occd_audit_family *const *family_cursor;

const char *audit_finding_phrase(enum occd_outcome finding)
{
    return finding == OCCD_TOO_LARGE ? "too large" : occd_outcome_name(finding);
}

struct phrase audit_family_size(const struct occd_audit_family *family)
{
    const struct occd_kernel *kernel = family->rows[0]->worst->kernel;

    if (kernel && kernel->recorded)
        return phrase_format("%zu launch%s", family->count, family->count == 1 ? "" : "es");
    return phrase_count((int64_t)family->count, kernel ? "kernel" : "file");
}

char **audit_row_names(const struct occd_audit_family *family, size_t room)
{
    const struct occd_kernel **kernels = cli_array(family->count, sizeof(void *));
    char **files = cli_array(family->count, sizeof *files);

    for (size_t i = 0; i < family->count; i++) {
        kernels[i] = family->rows[i]->worst->kernel;
        files[i] = (char *)family->rows[i]->worst->name;
    }
    return kernels[0] ? short_names_make(kernels, family->count, room) : files;
}

static void print_line(const char *label, const char *marked)
{
    if (marked[0])
        terminal_paragraph(STYLE_DIM, phrase_format("  %-8s ", label).text,
                           spelling_of(marked).text);
}

static void print_title(enum occd_outcome finding, const char *title)
{
    struct phrase label = phrase_format("%-10s ", audit_finding_phrase(finding));

    for (char *letter = label.text; *letter; letter++)
        *letter = (char)toupper(*letter);
    terminal_print(finding == OCCD_TOO_LARGE ? STYLE_BAD : STYLE_DOUBT, "%s", label.text);
    terminal_print(STYLE_BOLD, "%s", title);
    putchar('\n');
}

void audit_print_finding(const struct occd_finding *finding, const char *title, bool with_place)
{
    print_title(finding->finding, title);
    print_line("where", with_place ? finding->where : "");
    print_line("launch", finding->launch);
    print_line("capacity", finding->room);
    print_line("cause", finding->cause);
    print_line("change", finding->change);
    for (const char *const *note = finding->notes; *note; note++)
        print_line("note", *note);
}

static void print_in_words(const struct occd_audit *audit, const struct occd_audit_family *family,
                           bool whole)
{
    char **names = audit_row_names(family, TITLE_ROOM);

    for (size_t i = 0; i < (whole ? family->count : 1); i++) {
        bool stands_for_others = !whole && family->count > 1;

        audit_print_finding(family->rows[i]->worst,
                            stands_for_others
                                ? phrase_format("%s: %s, such as %s", family->name,
                                                audit_family_size(family).text, names[i])
                                      .text
                                : names[i],
                            audit->gpus[1]);
        putchar('\n');
    }
}

static bool has_same_cause(const struct occd_audit_family *one,
                           const struct occd_audit_family *other)
{
    return other && one->finding == other->finding &&
           strcmp(one->rows[0]->worst->cause, other->rows[0]->worst->cause) == 0;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct occd_audit_family *one = *(family_cursor)left, *other = *(family_cursor)right;

    ORDER_BY(other->count, one->count);
    return strcmp(one->name, other->name);
}

/* Prints the unexamined families that share the first one's cause, and returns the next family. */
static family_cursor print_unexamined(family_cursor first, bool whole)
{
    const struct occd_finding *example = (*first)->rows[0]->worst;
    struct occd_audit_family all = {.rows = (*first)->rows};
    size_t count = 0;

    for (; has_same_cause(*first, first[count]); count++)
        all.count += first[count]->count;
    family_cursor sorted =
        memcpy(cli_array(count, sizeof(void *)), (const void *)first, count * sizeof(void *));
    FILE *stream = cli_begin_text();

    qsort((void *)sorted, count, sizeof(void *), compare_sizes);
    for (size_t i = 0; i < count && (whole || i < FEW_NAMES); i++) {
        fprintf(stream, "%s%s", i ? ", " : "", sorted[i]->name);
        if (sorted[i]->count > 1)
            fprintf(stream, " (%zu)", sorted[i]->count);
    }
    if (!whole && count > FEW_NAMES)
        fprintf(stream, ", and %zu more", count - FEW_NAMES);
    const char *names = cli_keep(cli_end_text(stream));
    print_title(OCCD_UNEXAMINED, all.count == 1 ? names : audit_family_size(&all).text);
    if (all.count > 1)
        terminal_paragraph(STYLE_DIM, example->kernel ? "  families " : "  files    ", names);
    print_line("launch", all.count == 1 ? example->launch : "");
    print_line("capacity", all.count == 1 ? example->room : "");
    print_line("cause", example->cause);
    print_line("change", example->change);
    putchar('\n');
    return first + count;
}

static void add_range(struct table *table, int64_t low, int64_t high)
{
    if (proto_given(high))
        table_range(table, low, high);
    else
        table_text(table, "");
}

/* `family` may be a stand-in for one of a family's rows. */
static void add_row(struct table *table, const struct occd_audit *audit,
                    const struct occd_audit_family *family, struct footnotes *footnotes)
{
    const struct occd_finding *worst = family->rows[0]->worst;
    int64_t fewest = worst->blocks, most = worst->blocks;
    struct phrase references = {""};

    for (size_t i = 0; i < family->count; i++) {
        fewest = least_of(fewest, family->rows[i]->worst->blocks);
        most = most_of(most, family->rows[i]->worst->blocks);
    }
    if (family->capacity == 0 && family->why_zero[0])
        footnotes_refer(footnotes, spelling_of(family->why_zero).text, &references);
    table_cell(table,
               (enum terminal_style[]){0, STYLE_BAD, STYLE_DOUBT, STYLE_DOUBT, STYLE_PLAIN,
                                       STYLE_GOOD}[family->finding],
               "%s", audit_finding_phrase(family->finding));
    table_text(table, worst->kernel ? worst->need : "");
    table_number(table, (int64_t)family->count);
    add_range(table, family->least_threads, family->most_threads);
    add_range(table, fewest, most);
    add_range(table, family->capacity, family->capacity_max);
    table_text(table, references.text);
    table_text(table, audit->gpus[1] ? worst->gpu->device->id : "");
    table_text(table, family->name);
}

static void add_each_row(struct table *table, const struct occd_audit *audit,
                         const struct occd_audit_family *family, struct footnotes *footnotes)
{
    char **names = audit_row_names(family, COLUMN_ROOM);

    for (size_t i = 0; i < family->count; i++) {
        const struct occd_finding *worst = family->rows[i]->worst;

        add_row(table, audit,
                &(struct occd_audit_family){names[i], family->finding, &family->rows[i], 1,
                                            worst->threads, worst->threads, worst->capacity,
                                            worst->capacity_max, family->why_zero},
                footnotes);
    }
}

static bool has_launches(const struct occd_audit *audit)
{
    static const int64_t none[OCCD_OUTCOME_SLOTS];

    return memcmp(audit->launches, none, sizeof none) != 0;
}

/* Prints the families that were not told in words. Returns how many had no room. */
static size_t print_table(const struct occd_audit *audit, family_cursor family, size_t room,
                          bool whole)
{
    struct footnotes footnotes = {0};
    struct table table;
    size_t count = 0;
    bool has_limit = false, has_range = false;

    table_begin(&table, "finding|waits|>count|>threads|>blocks|>capacity|note|worst on|kernel");
    for (; *family; family++) {
        /* Beside a recording, the limits are those of kernels that the job did not run. */
        bool never_ran = (*family)->finding == OCCD_LIMIT && has_launches(audit) && !whole;

        if ((*family)->finding == OCCD_UNEXAMINED || never_ran || (count++ >= room && !whole))
            continue;
        (whole ? add_each_row : add_row)(&table, audit, *family, &footnotes);
        has_limit |= (*family)->finding == OCCD_LIMIT;
        has_range |=
            (*family)->finding == OCCD_LIMIT && (*family)->capacity < (*family)->capacity_max;
    }
    table_print(&table, 0);
    footnotes_print(&footnotes);
    if (has_limit)
        terminal_paragraph(STYLE_DIM, "",
                           has_range ? "A grid up to the low end of a limit is safe. --kernel with "
                                       "--threads and --smem narrows it."
                                     : "A grid up to a limit is safe, in blocks of up to that "
                                       "many threads.");
    if (count)
        putchar('\n');
    return whole || count < room ? 0 : count - room;
}

static void print_lines(const char *const *lines)
{
    for (; *lines; lines++)
        terminal_paragraph(STYLE_PLAIN, "", spelling_of(*lines).text);
}

void audit_print(const struct occd_audit *audit, bool whole)
{
    family_cursor told = audit->families, family;

    print_lines(audit->heading);
    putchar('\n');
    for (; *told && (*told)->finding < OCCD_UNEXAMINED &&
           (whole || told < audit->families + FEW_IN_WORDS);
         told++)
        print_in_words(audit, *told, whole);
    for (family = told; *family && (*family)->finding <= OCCD_UNEXAMINED;)
        family =
            (*family)->finding == OCCD_UNEXAMINED ? print_unexamined(family, whole) : family + 1;
    size_t hidden =
        print_table(audit, told, family > audit->families ? ROWS_BESIDE_WORDS : ROWS_ALONE, whole);

    terminal_paragraph(STYLE_PLAIN, "", audit->tally);
    print_lines(audit->warnings);
    if (whole)
        print_lines(audit->asides);
    if (hidden)
        printf("--long, --json and --html list %zu more famil%s.\n", hidden,
               hidden == 1 ? "y" : "ies");
}
