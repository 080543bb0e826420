/* The list of kernels as a table, and the summary of a large one. */
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/inspect/listing.h"
#include "client/cli/inspect/short_names.h"
#include "client/cli/print/spelling.h"
#include "client/cli/print/table.h"

#define ROWS_AFTER_SUMMARY 20
#define NAME_IN_SUMMARY 80
#define MOST_TARGETS 64

/* What all rows have in common decides the headings. */
struct layout {
    bool nvidia;
    bool several_files;
};

static struct layout find_layout(const struct listing *listing)
{
    struct layout layout = {0};

    for (size_t i = 0; i < listing->count; i++) {
        const struct occd_kernel *kernel = listing->rows[i].kernel;

        layout.nvidia |= kernel->vendor == OCCD_NVIDIA;
        layout.several_files |= strcmp(kernel->file, listing->rows[0].kernel->file) != 0;
    }
    return layout;
}

/* A figure whose absence is worth showing. */
static void add_needed(struct table *table, int64_t number)
{
    if (proto_given(number))
        table_number(table, number);
    else
        table_text(table, "?");
}

static void add_positive(struct table *table, int64_t number)
{
    table_number(table, number > 0 ? number : PROTO_UNSET);
}

static void add_spills(struct table *table, const struct listed *row)
{
    const struct occd_kernel *kernel = row->kernel;

    if (!proto_given(kernel->spills))
        table_text(table, kernel->recorded && !kernel->recorded->joined ? "" : "?");
    else if (!listed_spills(row))
        table_text(table, "0");
    else if (kernel->vendor == OCCD_AMD)
        table_cell(table, STYLE_DOUBT, "%" PRId64 " V, %" PRId64 " S", kernel->spills,
                   proto_or(kernel->sgpr_spills, 0));
    else
        table_cell(table, STYLE_DOUBT, "%" PRId64 " %s", kernel->spills,
                   strcmp(kernel->spill_unit, "bytes") == 0 ? "B" : "instr");
}

static void add_figures(struct table *table, const struct listed *row)
{
    const struct occd_kernel *kernel = row->kernel;

    add_needed(table, kernel->regs);
    table_number(table, kernel->agprs);
    table_number(table, kernel->sgprs);
    table_number(table, kernel->static_smem);
    table_number(table, kernel->smem);
    if (kernel->dynamic_stack)
        table_cell(table, STYLE_PLAIN, "%" PRId64 "+", proto_or(kernel->stack, 0));
    else
        table_number(table, kernel->stack);
    add_spills(table, row);
    table_number(table, kernel->barriers);
    if (kernel->required_threads > 0)
        table_cell(table, STYLE_PLAIN, "=%" PRId64, kernel->required_threads);
    else
        add_positive(table, kernel->max_threads);
    if (kernel->needs_cluster)
        table_text(table, "?");
    else
        add_positive(table, kernel->cluster);
}

static void add_waits(struct table *table, const struct occd_kernel *kernel, bool asked)
{
    bool is_barrier = kernel->waits == OCCD_WAITS_POLLS && kernel->waits_for == OCCD_WAITS_FOR_GRID;

    if (kernel->waits == OCCD_WAITS_UNKNOWN)
        table_text(table, asked ? "?" : "");
    else
        table_cell(table, kernel->waits == OCCD_WAITS_NONE_FOUND ? STYLE_PLAIN : STYLE_DOUBT,
                   "%s%s", occd_waits_name(kernel->waits), is_barrier ? " (grid)" : "");
}

static void add_launch(struct table *table, const struct listed *row)
{
    const struct occd_launch_record *launch = row->kernel->recorded;

    table_number(table, launch ? launch->launches : PROTO_UNSET);
    if (launch)
        add_needed(table, launch->blocks);
    else
        table_text(table, "");
    if (listed_is_rated(row))
        table_number(table, row->rating->threads);
    else if (launch)
        add_needed(table, launch->threads);
    else
        table_text(table, "");
}

static void add_rating(struct table *table, const struct listed *row)
{
    const struct occd_rating *rating = row->rating;

    if (!listed_is_rated(row)) {
        for (int i = 0; i < 5; i++)
            table_text(table, "");
        return;
    }
    table_number(table, rating->blocks_per_sm);
    table_number(table, rating->warps_per_sm);
    table_cell(table, rating->blocks_per_sm ? STYLE_PLAIN : STYLE_BAD, "%s",
               phrase_percent(rating->occupancy).text);
    table_range(table, rating->capacity, rating->capacity_max);
    table_text(table, listed_limiters(row).text);
}

/* Footnotes borrow their texts, so those that are made for a row are kept here. */
struct remarks {
    struct footnotes footnotes;
    void *texts; /* a tree of strings */
};

static int compare_texts(const void *one, const void *other)
{
    return strcmp(one, other);
}

static const char *keep(struct remarks *remarks, const char *text)
{
    void *node = tfind(text, &remarks->texts, compare_texts);

    if (!node)
        node = cli_allocated(tsearch(cli_allocated(strdup(text)), &remarks->texts, compare_texts));
    return *(const char **)node;
}

static struct phrase describe_open(const char *const *keys)
{
    struct phrase list = phrase_format("%s", keys[0]);

    for (keys++; *keys; keys++)
        list = phrase_format("%s%s%s", list.text, keys[1] ? ", " : " and ", *keys);
    return phrase_format("the input leaves %s open, so the occupancy may be lower", list.text);
}

static void add_notes(struct table *table, const struct listed *row, struct remarks *remarks)
{
    bool is_open = listed_is_rated(row) && row->rating->open[0];
    const struct occd_kernel *kernel = row->kernel;
    bool has_reason = row->rating && row->rating->reason[0];
    const struct {
        bool holds;
        const char *text;
    } notes[] = {
        {has_reason, has_reason ? keep(remarks, spelling_of(row->rating->reason).text) : ""},
        {is_open, is_open ? keep(remarks, describe_open(row->rating->open).text) : ""},
        {kernel->provisional && !(has_reason && row->rating->doubtful),
         "these figures are from before the device link, which can raise them"},
        {kernel->padded, "its descriptor asks for more registers than its metadata shows"},
        {kernel->tensor_memory, "it uses tensor memory"},
        {kernel->cooperative, "it is launched cooperatively"},
        {kernel->cu_mode, "it is built for CU mode"},
    };
    struct phrase references;

    references.text[0] = '\0';
    for (size_t i = 0; i < sizeof notes / sizeof notes[0]; i++) {
        if (notes[i].holds)
            footnotes_refer(&remarks->footnotes, notes[i].text, &references);
    }
    table_text(table, references.text);
}

/* `names` may be NULL, to measure the other columns. */
static void fill_table(struct table *table, const struct listing *listing, size_t count,
                       char *const *names, struct remarks *remarks)
{
    struct layout layout = find_layout(listing);

    table_begin(table,
                layout.nvidia
                    ? "arch|>regs|>AGPR|>SGPR|>smem|>dynamic|>stack|>spills|>barriers|"
                      ">bounds|>cluster|>launches|>grid|>threads|>blocks/SM|>warps/SM|>occupancy|"
                      ">capacity|limiter|waits|notes|file|kernel"
                    : "arch|>VGPR|>AGPR|>SGPR|>LDS|>dynamic|>scratch|>spills|>barriers|"
                      ">bounds|>cluster|>launches|>grid|>threads|>blocks|>waves|>occupancy|"
                      ">capacity|limiter|waits|notes|file|kernel");
    for (const struct listed *row = listing->rows; row < listing->rows + count; row++) {
        char file[SHORT_NAMES_MOST_ROOM];

        PROTO_SET_TEXT(file, layout.several_files ? row->kernel->file : "");
        table_text(table, row->kernel->target);
        add_figures(table, row);
        add_launch(table, row);
        add_rating(table, row);
        add_waits(table, row->kernel, listing->waits);
        add_notes(table, row, remarks);
        table_text(table, file);
        table_text(table, names ? names[row - listing->rows] : "");
    }
}

static void print_rows(const struct listing *listing, size_t count, size_t longest_name)
{
    const struct occd_kernel **kernels =
        (const struct occd_kernel **)cli_allocated(calloc(count + 1, sizeof(void *)));
    struct table_fit fit = {.room = longest_name};
    struct remarks remarks = {0};
    struct table table;

    for (size_t i = 0; i < count; i++)
        kernels[i] = listing->rows[i].kernel;
    if (terminal_columns()) {
        fill_table(&table, listing, count, NULL, &remarks);
        fit = table_fit(&table,
                        "warps/SM|waves|file|barriers|bounds|stack|scratch|AGPR|SGPR|occupancy|"
                        "limiter|cluster|spills|launches|dynamic|blocks/SM|blocks|threads",
                        SHORT_NAMES_LEAST_ROOM, longest_name);
    }
    char **names = short_names_make(kernels, count, fit.room);
    fill_table(&table, listing, count, names, &remarks);
    table_print_fitted(&table, &fit);
    footnotes_print(&remarks.footnotes);
    tdestroy(remarks.texts, free);
    short_names_free(names);
    free((void *)kernels);
}

/* Only where one model ran them all. Otherwise the rows' `arch` and `file` tell them apart. */
static void print_recorded_gpu(const struct listing *listing)
{
    const struct occd_recorded_gpu *gpu =
        listing_has_launches(listing) ? listing->rows->kernel->recorded->gpu : NULL;

    for (size_t i = 0; gpu && i < listing->count; i++)
        gpu = listing->rows[i].kernel->recorded->gpu == gpu ? gpu : NULL;
    if (gpu && gpu->name[0])
        printf("Recorded on %s\n", gpu->name);
}

void listing_print(const struct listing *listing)
{
    if (listing->device && listing->count)
        terminal_print(STYLE_BOLD, "%s\n", phrase_device(listing->device).text);
    print_recorded_gpu(listing);
    print_rows(listing, listing->count, SHORT_NAMES_MOST_ROOM);
}

/* 40,000 */
static struct phrase grouped(size_t number)
{
    return number < 1000 ? phrase_format("%zu", number)
                         : phrase_format("%s,%03zu", grouped(number / 1000).text, number % 1000);
}

struct tally {
    const char *target;
    size_t kernels, spilling, unknown, with_stack, rated, low;
    size_t waits[OCCD_WAITS_GRID_SYNC + 1];
    int64_t most_regs, most_smem;
    double occupancy_sum;
};

static void count_row(struct tally *tally, const struct listed *row)
{
    const struct occd_kernel *kernel = row->kernel;

    tally->kernels++;
    tally->waits[kernel->waits]++;
    tally->spilling += listed_spills(row);
    tally->unknown += !listed_spills(row) && !proto_given(kernel->spills);
    tally->with_stack += kernel->stack > 0 || kernel->dynamic_stack;
    if (kernel->regs > tally->most_regs)
        tally->most_regs = kernel->regs;
    if (kernel->static_smem > tally->most_smem)
        tally->most_smem = kernel->static_smem;
    if (listed_is_rated(row)) {
        tally->rated++;
        tally->low += row->rating->occupancy < 0.25;
        tally->occupancy_sum += row->rating->occupancy;
    }
}

static int compare_tallies(const void *one, const void *other)
{
    return strverscmp(((const struct tally *)one)->target, ((const struct tally *)other)->target);
}

/* Targets beyond the last tally share it. */
static size_t count_targets(const struct listing *listing, struct tally tallies[MOST_TARGETS])
{
    size_t count = 0;

    for (const struct listed *row = listing->rows; row < listing->rows + listing->count; row++) {
        size_t i = 0;

        while (i < count && i < MOST_TARGETS - 1 &&
               strcmp(tallies[i].target, row->kernel->target) != 0)
            i++;
        if (i == count)
            tallies[count++] =
                (struct tally){i == MOST_TARGETS - 1 ? "others" : row->kernel->target};
        count_row(&tallies[i], row);
    }
    qsort(tallies, count, sizeof *tallies, compare_tallies);
    return count;
}

void listing_print_summary(const struct listing *listing, const char *order)
{
    struct tally tallies[MOST_TARGETS];
    size_t count = count_targets(listing, tallies);
    struct table table;

    terminal_print(STYLE_BOLD, "%s %s for %s\n\n", grouped(listing->count).text,
                   listing_has_launches(listing) ? "distinct launches" : "kernels",
                   listing->device ? phrase_device(listing->device).text
                                   : phrase_count((int64_t)count, "target").text);
    table_begin(&table, "arch|>kernels|>most regs|>most smem|>with stack|>spilling|"
                        ">mean occupancy|>below 25%|>grid sync|>polls|>waits unknown");
    for (const struct tally *tally = tallies; tally < tallies + count; tally++) {
        table_text(&table, tally->target);
        table_text(&table, grouped(tally->kernels).text);
        table_number(&table, tally->most_regs);
        table_number(&table, tally->most_smem);
        table_text(&table, grouped(tally->with_stack).text);
        table_cell(&table, tally->spilling ? STYLE_DOUBT : STYLE_PLAIN, "%s%s%s",
                   grouped(tally->spilling).text, tally->unknown ? "-" : "",
                   tally->unknown ? grouped(tally->spilling + tally->unknown).text : "");
        table_text(&table, tally->rated
                               ? phrase_percent(tally->occupancy_sum / (double)tally->rated).text
                               : "");
        table_text(&table, tally->rated ? grouped(tally->low).text : "");
        table_text(&table, listing->waits ? grouped(tally->waits[OCCD_WAITS_GRID_SYNC]).text : "");
        table_text(&table, listing->waits ? grouped(tally->waits[OCCD_WAITS_POLLS]).text : "");
        table_text(&table, listing->waits ? grouped(tally->waits[OCCD_WAITS_UNKNOWN]).text : "");
    }
    table_print(&table, 0);
    terminal_print(STYLE_BOLD, "\nThe first %d by %s", ROWS_AFTER_SUMMARY, order);
    puts(" (--all lists every kernel, and --kernel chooses):");
    print_rows(listing, ROWS_AFTER_SUMMARY, NAME_IN_SUMMARY);
}
