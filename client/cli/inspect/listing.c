/* The list of kernels as a table, as a summary, as JSON and as CSV. */
#include "client/cli/inspect/inspect.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define ROWS_AFTER_SUMMARY 20
#define NAME_IN_SUMMARY 80
#define FAMILIES_IN_SUMMARY 8

/* An unknown figure gets a question mark here, where the table would leave a blank. */
static void add_or_unknown(struct table *table, int64_t number)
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

    add_or_unknown(table, kernel->regs);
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
        add_or_unknown(table, launch->blocks);
    else
        table_text(table, "");
    if (listed_is_rated(row))
        table_number(table, row->rating->threads);
    else if (launch)
        add_or_unknown(table, launch->threads);
    else
        table_text(table, "");
}

static void add_rating(struct table *table, const struct listed *row)
{
    const struct occd_rating *rating = row->rating;

    if (!listed_is_rated(row)) {
        for (int i = 0; i < 6; i++)
            table_text(table, "");
        return;
    }
    table_number(table, rating->blocks_per_sm);
    table_number(table, rating->warps_per_sm);
    table_cell(table, rating->blocks_per_sm ? STYLE_PLAIN : STYLE_BAD, "%s",
               phrase_percent(rating->occupancy).text);
    table_range(table, rating->capacity, rating->capacity_max);
    table_number(table, row->kernel->cluster > 1 && proto_given(rating->capacity)
                            ? rating->capacity / row->kernel->cluster
                            : PROTO_UNSET);
    table_text(table, listed_limiters(row).text);
}

static struct phrase describe_open(const char *const *keys)
{
    struct phrase list = phrase_format("%s", keys[0]);

    for (keys++; *keys; keys++)
        list = phrase_format("%s%s%s", list.text, keys[1] ? ", " : " and ", *keys);
    return phrase_format("the input leaves %s open, so the occupancy may be lower", list.text);
}

static void add_notes(struct table *table, const struct listed *row, struct footnotes *footnotes)
{
    const struct occd_kernel *kernel = row->kernel;
    bool has_reason = row->rating && row->rating->reason[0];
    const char *const notes[] = {
        kernel->provisional && !(has_reason && row->rating->doubtful)
            ? "these figures are from before the device link, which can raise them"
            : NULL,
        kernel->padded ? "its descriptor asks for more registers than its metadata shows" : NULL,
        kernel->tensor_memory ? "it uses tensor memory" : NULL,
        kernel->cooperative ? "it is launched cooperatively" : NULL,
        kernel->cu_mode ? "it is built for CU mode" : NULL,
    };
    struct phrase references = {""};

    if (has_reason)
        footnotes_refer(footnotes, spelling_of(row->rating->reason).text, &references);
    if (row->rating && row->rating->known && row->rating->open[0])
        footnotes_refer(footnotes, describe_open(row->rating->open).text, &references);
    for (size_t i = 0; i < COUNT_OF(notes); i++) {
        if (notes[i])
            footnotes_refer(footnotes, notes[i], &references);
    }
    table_text(table, references.text);
}

/* Prints the first `count` rows. */
static void print_rows(const struct listing *listing, size_t count, size_t longest_name)
{
    const struct occd_kernel **kernels = cli_array(count, sizeof(void *));
    struct footnotes footnotes = {0};
    struct table table;
    bool has_nvidia = false, several_files = false;

    for (const struct listed *row = listing->rows; row < listing->rows + listing->count; row++) {
        has_nvidia |= row->kernel->vendor == OCCD_NVIDIA;
        several_files |= strcmp(row->kernel->file, listing->rows->kernel->file) != 0;
    }
    table_begin(&table,
                has_nvidia
                    ? "arch|>regs|>AGPR|>SGPR|>smem|>dynamic|>stack|>spills|>barriers|"
                      ">bounds|>cluster|>launches|>grid|>threads|>blocks/SM|>warps/SM|>occupancy|"
                      ">capacity|>programs|limiter|waits|notes|file|kernel"
                    : "arch|>VGPR|>AGPR|>SGPR|>LDS|>dynamic|>scratch|>spills|>barriers|"
                      ">bounds|>cluster|>launches|>grid|>threads|>blocks|>waves|>occupancy|"
                      ">capacity|>programs|limiter|waits|notes|file|kernel");
    for (const struct listed *row = listing->rows; row < listing->rows + count; row++) {
        char file[SHORT_NAMES_MOST_ROOM];

        PROTO_SET_TEXT(file, several_files ? row->kernel->file : "");
        table_text(&table, row->kernel->target);
        add_figures(&table, row);
        add_launch(&table, row);
        add_rating(&table, row);
        add_waits(&table, row->kernel, listing->waits);
        add_notes(&table, row, &footnotes);
        table_text(&table, file);
        table_text(&table, "");
        kernels[row - listing->rows] = row->kernel;
    }
    short_names_print_table(&table, kernels, count,
                            "warps/SM|waves|file|barriers|bounds|stack|scratch|AGPR|SGPR|occupancy|"
                            "limiter|cluster|spills|launches|dynamic|blocks/SM|blocks|threads",
                            longest_name);
    footnotes_print(&footnotes);
}

/* The GPU is named only if one model ran every launch. Else `arch` and `file` tell them apart. */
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
        terminal_print(STYLE_BOLD, "%s\n", phrase_gpu(listing->device).text);
    print_recorded_gpu(listing);
    print_rows(listing, listing->count, SHORT_NAMES_MOST_ROOM);
}

/* Writes a number as 40,000. */
static struct phrase grouped(size_t number)
{
    return number < 1000 ? phrase_format("%zu", number)
                         : phrase_format("%s,%03zu", grouped(number / 1000).text, number % 1000);
}

struct tally {
    struct set_key name; /* of a target or a family */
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
    tally->most_regs = most_of(tally->most_regs, kernel->regs);
    tally->most_smem = most_of(tally->most_smem, kernel->static_smem);
    if (listed_is_rated(row)) {
        tally->rated++;
        tally->low += row->rating->occupancy < 0.25;
        tally->occupancy_sum += row->rating->occupancy;
    }
}

static int compare_targets(const void *one, const void *other)
{
    return strverscmp(((const struct tally *)one)->name.data,
                      ((const struct tally *)other)->name.data);
}

static int compare_families(const void *left, const void *right)
{
    const struct tally *one = left, *other = right;

    ORDER_BY(other->kernels, one->kernels);
    return compare_targets(left, right);
}

/* Returns a tally for each target in their order, or for each family with the largest first. */
static struct set count_rows(const struct listing *listing, bool by_family)
{
    struct set tallies = SET_BY_BYTES(struct tally);

    for (const struct listed *row = listing->rows; row < listing->rows + listing->count; row++) {
        const char *name = by_family ? row->kernel->family : row->kernel->target;

        count_row(cli_allocated(set_add(&tallies, &(struct tally){{name, strlen(name)}})), row);
    }
    qsort(tallies.items.data, tallies.count, sizeof(struct tally),
          by_family ? compare_families : compare_targets);
    return tallies;
}

/* Prints the first `most` tallies, and releases them all. */
static void print_tallies(const struct listing *listing, const char *heading, struct set *tallies,
                          size_t most)
{
    struct table table;

    table_begin(&table,
                phrase_format("%s|>kernels|>most regs|>most smem|>with stack|>spilling|"
                              ">mean occupancy|>below 25%%|>grid sync|>polls|>waits unknown",
                              heading)
                    .text);
    for (size_t i = 0; i < tallies->count && i < most; i++) {
        const struct tally *tally = set_at(tallies, i);

        table_text(&table, tally->name.data);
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
    set_free(tallies);
}

void listing_print_summary(const struct listing *listing, const char *order)
{
    struct set targets = count_rows(listing, false), families = count_rows(listing, true);

    terminal_print(STYLE_BOLD, "%s %s for %s\n\n", grouped(listing->count).text,
                   listing_has_launches(listing) ? "distinct launches" : "kernels",
                   listing->device ? phrase_gpu(listing->device).text
                                   : phrase_count((int64_t)targets.count, "target").text);
    print_tallies(listing, "arch", &targets, SIZE_MAX);
    terminal_print(STYLE_BOLD, "\nThe largest families, of %s\n", grouped(families.count).text);
    print_tallies(listing, "family", &families, FAMILIES_IN_SUMMARY);
    terminal_print(STYLE_BOLD, "\nThe first %d by %s", ROWS_AFTER_SUMMARY, order);
    puts(" (--all lists every kernel, and --kernel chooses):");
    print_rows(listing, ROWS_AFTER_SUMMARY, NAME_IN_SUMMARY);
}

/* JSON and CSV */

/* One list of keys and values serves all three forms, so JSON and CSV have the same columns. */
struct line {
    enum {
        AS_JSON,
        AS_CSV_HEADING,
        AS_CSV_ROW
    } form;
    struct json *json; /* it also writes the numbers of CSV */
    size_t cells;
};

/* A spreadsheet reads dec2 and march1 as dates. */
static bool looks_like_date(const char *text)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    size_t letters = strcspn(text, "0123456789");

    if (letters < 3 || !text[letters] || text[letters + strspn(text + letters, "0123456789")])
        return false;
    for (size_t i = 0; i < COUNT_OF(months); i++) {
        if (strncasecmp(text, months[i], letters) == 0)
            return true;
    }
    return false;
}

/* Whether a spreadsheet would make a formula, a number, a date or a truth value of it. */
static bool needs_apostrophe(const char *text)
{
    return strchr("=+-@' ", text[0]) || isdigit((unsigned char)text[strspn(text, ".($")]) ||
           strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0 || looks_like_date(text);
}

static void print_csv_text(const char *raw)
{
    SCOPED_FREE char *text = cli_allocated(strdup(raw));

    proto_clean_text(text, strlen(raw) + 1, raw, strlen(raw));
    /* Where the list separator is a semicolon, one would start a cell of its own. */
    bool quoted = strpbrk(text, "\",;");
    const char *rest = text;

    fputs(quoted ? "\"" : "", stdout);
    fputs(needs_apostrophe(text) ? "'" : "", stdout);
    for (const char *quote; (quote = strchr(rest, '"')); rest = quote + 1)
        printf("%.*s\"\"", (int)(quote - rest), rest);
    fputs(rest, stdout);
    fputs(quoted ? "\"" : "", stdout);
}

/* Returns whether to write the value. It drops the key for CSV, whose rows have none. */
static bool begin_value(struct line *line, const char **key, bool is_known)
{
    if (line->form == AS_JSON)
        return true;
    if (line->cells++)
        putchar_unlocked(',');
    if (line->form == AS_CSV_HEADING)
        fputs(*key, stdout);
    *key = NULL;
    return line->form == AS_CSV_ROW && is_known;
}

static void write_text(struct line *line, const char *key, const char *text)
{
    if (line->form == AS_JSON)
        json_put_text(line->json, key, text);
    else if (begin_value(line, &key, text[0]))
        print_csv_text(text);
}

static void write_number(struct line *line, const char *key, int64_t number)
{
    if (begin_value(line, &key, proto_given(number)))
        json_put_number(line->json, key, number);
}

static void write_flag(struct line *line, const char *key, bool flag)
{
    if (begin_value(line, &key, flag))
        json_put_flag(line->json, key, flag);
}

/* `words` ends with NULL, and is NULL where they are unknown. */
static void write_words(struct line *line, const char *key, const char *const *words)
{
    if (!begin_value(line, &key, words) || !words)
        return;
    if (line->form == AS_JSON)
        json_put_texts(line->json, key, words);
    else
        print_csv_words(words);
}

/* `threads` stands where the rating has none. */
static void write_rating(struct line *line, const struct occd_rating *rating, int64_t threads)
{
    struct limiter_keys limiters = limiter_keys_of(rating->limiters);
    const char *key = "occupancy";
    bool known = rating->known;

    write_number(line, "threads", known ? rating->threads : threads);
    write_number(line, "blocks_per_sm", known ? rating->blocks_per_sm : PROTO_UNSET);
    write_number(line, "warps_per_sm", known ? rating->warps_per_sm : PROTO_UNSET);
    if (begin_value(line, &key, known))
        json_put_real(line->json, key, known ? rating->occupancy : NAN);
    write_words(line, "limiters", known ? limiters.items : NULL);
    write_text(line, "reason", rating->reason[0] ? spelling_of(rating->reason).text : "");
    write_words(line, "open", rating->open[0] ? rating->open : NULL);
    write_number(line, "capacity", known ? rating->capacity : PROTO_UNSET);
    write_number(line, "capacity_max", known ? rating->capacity_max : PROTO_UNSET);
}

static void write_launch(struct line *line, const struct occd_launch_record *launch)
{
    const struct occd_recorded_gpu *gpu = launch ? launch->gpu : NULL;

    write_number(line, "blocks", launch ? launch->blocks : PROTO_UNSET);
    write_number(line, "launches", launch ? launch->launches : PROTO_UNSET);
    write_flag(line, "joined", launch && launch->joined);
    write_text(line, "gpu", gpu ? gpu->name : "");
    write_number(line, "sms", gpu ? gpu->sms : PROTO_UNSET);
}

static void write_row(struct line *line, const struct listing *listing, const struct listed *row)
{
    static const char *const none[] = {NULL};
    static const struct occd_rating unrated = {.reason = "", .open = none};
    const struct occd_kernel *kernel = row->kernel;

    /* JSON has the first five keys even when they are unknown. */
    line->json->keeps_blanks = true;
    write_text(line, "name", kernel->name);
    write_text(line, "arch", kernel->arch);
    write_number(line, "regs", kernel->regs);
    write_number(line, "static_smem", kernel->static_smem);
    write_number(line, "stack", kernel->stack);
    line->json->keeps_blanks = false;
    write_text(line, "demangled", kernel->demangled);
    write_text(line, "file", kernel->file);
    write_text(line, "vendor", proto_vendor_names[kernel->vendor]);
    write_text(line, "target", kernel->target);
    write_number(line, "agprs", kernel->agprs);
    write_number(line, "sgprs", kernel->sgprs);
    write_number(line, "wave", kernel->wave);
    write_flag(line, "cu_mode", kernel->cu_mode);
    write_number(line, "spills", kernel->spills);
    write_text(line, "spill_unit", kernel->spill_unit);
    write_number(line, "sgpr_spills", kernel->sgpr_spills);
    write_number(line, "barriers", kernel->barriers);
    write_number(line, "cluster", kernel->cluster);
    write_flag(line, "tensor_memory", kernel->tensor_memory);
    write_number(line, "max_threads", kernel->max_threads);
    write_number(line, "required_threads", kernel->required_threads);
    write_number(line, "smem", kernel->smem);
    write_flag(line, "cooperative", kernel->cooperative);
    write_flag(line, "dynamic_smem", kernel->dynamic_smem);
    write_flag(line, "dynamic_stack", kernel->dynamic_stack);
    write_flag(line, "provisional", kernel->provisional);
    write_rating(line, row->rating ? row->rating : &unrated,
                 kernel->recorded ? kernel->recorded->threads : PROTO_UNSET);
    if (listing->waits)
        write_text(line, "waits", occd_waits_name(kernel->waits));
    if (listing_has_launches(listing))
        write_launch(line, kernel->recorded);
    /* These come last, so that the earlier columns of CSV keep their places. */
    write_text(line, "family", kernel->family);
    write_flag(line, "clustered", kernel->clustered);
    write_flag(line, "needs_cluster", kernel->needs_cluster);
    if (listing->waits)
        write_text(line, "waits_for", kernel->waits_for == OCCD_WAITS_FOR_GRID ? "grid" : "");
}

void rating_put_json(struct json *json, const char *key, const struct occd_rating *rating)
{
    bool kept_blanks = json->keeps_blanks;

    json->keeps_blanks = false;
    json_begin(json, key, JSON_MAP | JSON_ONE_LINE);
    write_rating(&(struct line){AS_JSON, json}, rating, PROTO_UNSET);
    json_end(json);
    json->keeps_blanks = kept_blanks;
}

void listing_print_json(const struct listing *listing)
{
    struct json json = {stdout};

    json_begin(&json, NULL, JSON_LIST);
    for (size_t i = 0; i < listing->count; i++) {
        json_begin(&json, NULL, JSON_MAP | JSON_ONE_LINE);
        write_row(&(struct line){AS_JSON, &json}, listing, &listing->rows[i]);
        json_end(&json);
    }
    json_end(&json);
}

void listing_print_csv(const struct listing *listing)
{
    struct occd_kernel blank = {"", "", "", "", "", "", OCCD_NVIDIA, .family = ""};
    struct json json = {stdout};

    write_row(&(struct line){AS_CSV_HEADING, &json}, listing, &(struct listed){&blank});
    putchar('\n');
    for (size_t i = 0; i < listing->count; i++) {
        write_row(&(struct line){AS_CSV_ROW, &json}, listing, &listing->rows[i]);
        putchar_unlocked('\n');
    }
}
