/* The list of kernels as JSON and as CSV, written row by row. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/inspect/listing.h"
#include "client/cli/print/spelling.h"

/* One list of keys and values serves all three forms, so JSON and CSV have the same columns. */
struct line {
    enum {
        AS_JSON,
        AS_CSV_HEADING,
        AS_CSV_ROW
    } form;
    struct json json; /* it also writes the numbers of CSV */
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
    char *text = cli_allocated(strdup(raw));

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
    free(text);
}

/* Returns whether the value is to be written. For CSV, which has no keys in a row, it drops the
 * key. */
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

static void add_text(struct line *line, const char *key, const char *text)
{
    if (line->form == AS_JSON)
        json_put_text(&line->json, key, text);
    else if (begin_value(line, &key, text[0]))
        print_csv_text(text);
}

static void add_number(struct line *line, const char *key, int64_t number)
{
    if (begin_value(line, &key, proto_given(number)))
        json_put_number(&line->json, key, number);
}

static void add_flag(struct line *line, const char *key, bool flag)
{
    if (begin_value(line, &key, flag))
        json_put_flag(&line->json, key, flag);
}

/* `words` ends with NULL, and is NULL where they are unknown. CSV parts them by spaces. */
static void add_words(struct line *line, const char *key, const char *const *words)
{
    if (!begin_value(line, &key, words) || !words)
        return;
    if (line->form == AS_JSON)
        json_begin(&line->json, key, JSON_LIST);
    for (const char *const *word = words; *word; word++) {
        if (line->form == AS_JSON)
            json_put_text(&line->json, NULL, *word);
        else
            printf(word == words ? "%s" : " %s", *word);
    }
    if (line->form == AS_JSON)
        json_end(&line->json);
}

/* `threads` stands where the rating has none. */
static void add_rating(struct line *line, const struct occd_rating *rating, int64_t threads)
{
    const char *limiters[PROTO_RESOURCE_END] = {0}, **next = limiters, *key = "occupancy";
    bool known = rating->known;

    for (uint64_t set = rating->limiters; set; set &= set - 1)
        *next++ = proto_resource_names[__builtin_ctzll(set)];
    add_number(line, "threads", known ? rating->threads : threads);
    add_number(line, "blocks_per_sm", known ? rating->blocks_per_sm : PROTO_UNSET);
    add_number(line, "warps_per_sm", known ? rating->warps_per_sm : PROTO_UNSET);
    if (begin_value(line, &key, known))
        json_put_real(&line->json, key, known ? rating->occupancy : NAN);
    add_words(line, "limiters", known ? limiters : NULL);
    add_text(line, "reason", rating->reason[0] ? spelling_of(rating->reason).text : "");
    add_words(line, "open", rating->open[0] ? rating->open : NULL);
    add_number(line, "capacity", known ? rating->capacity : PROTO_UNSET);
    add_number(line, "capacity_max", known ? rating->capacity_max : PROTO_UNSET);
}

static void add_launch(struct line *line, const struct occd_launch_record *launch)
{
    const struct occd_recorded_gpu *gpu = launch ? launch->gpu : NULL;

    add_number(line, "blocks", launch ? launch->blocks : PROTO_UNSET);
    add_number(line, "launches", launch ? launch->launches : PROTO_UNSET);
    add_flag(line, "joined", launch && launch->joined);
    add_text(line, "gpu", gpu ? gpu->name : "");
    add_number(line, "sms", gpu ? gpu->sms : PROTO_UNSET);
}

static void add_row(struct line *line, const struct listing *listing, const struct listed *row)
{
    static const char *const none[] = {NULL};
    static const struct occd_rating unrated = {.reason = "", .open = none};
    const struct occd_kernel *kernel = row->kernel;

    /* JSON has the first five keys even when they are unknown. */
    line->json.keeps_blanks = true;
    add_text(line, "name", kernel->name);
    add_text(line, "arch", kernel->arch);
    add_number(line, "regs", kernel->regs);
    add_number(line, "static_smem", kernel->static_smem);
    add_number(line, "stack", kernel->stack);
    line->json.keeps_blanks = false;
    add_text(line, "demangled", kernel->demangled);
    add_text(line, "file", kernel->file);
    add_text(line, "vendor", proto_vendor_names[kernel->vendor]);
    add_text(line, "target", kernel->target);
    add_number(line, "agprs", kernel->agprs);
    add_number(line, "sgprs", kernel->sgprs);
    add_number(line, "wave", kernel->wave);
    add_flag(line, "cu_mode", kernel->cu_mode);
    add_number(line, "spills", kernel->spills);
    add_text(line, "spill_unit", kernel->spill_unit);
    add_number(line, "sgpr_spills", kernel->sgpr_spills);
    add_number(line, "barriers", kernel->barriers);
    add_number(line, "cluster", kernel->cluster);
    add_flag(line, "tensor_memory", kernel->tensor_memory);
    add_number(line, "max_threads", kernel->max_threads);
    add_number(line, "required_threads", kernel->required_threads);
    add_number(line, "smem", kernel->smem);
    add_flag(line, "cooperative", kernel->cooperative);
    add_flag(line, "dynamic_smem", kernel->dynamic_smem);
    add_flag(line, "dynamic_stack", kernel->dynamic_stack);
    add_flag(line, "provisional", kernel->provisional);
    add_rating(line, row->rating ? row->rating : &unrated,
               kernel->recorded ? kernel->recorded->threads : PROTO_UNSET);
    if (listing->waits)
        add_text(line, "waits", occd_waits_name(kernel->waits));
    if (listing_has_launches(listing))
        add_launch(line, kernel->recorded);
    /* These come last, so that the earlier columns of CSV keep their places. */
    add_text(line, "family", kernel->family);
    add_flag(line, "clustered", kernel->clustered);
    add_flag(line, "needs_cluster", kernel->needs_cluster);
    if (listing->waits)
        add_text(line, "waits_for", kernel->waits_for == OCCD_WAITS_FOR_GRID ? "grid" : "");
}

void rating_put_json(struct json *json, const char *key, const struct occd_rating *rating)
{
    struct line line = {AS_JSON, *json};

    line.json.keeps_blanks = false;
    json_begin(&line.json, key, JSON_MAP | JSON_ONE_LINE);
    add_rating(&line, rating, PROTO_UNSET);
    json_end(&line.json);
    line.json.keeps_blanks = json->keeps_blanks;
    *json = line.json;
}

void listing_print_json(const struct listing *listing)
{
    struct line line = {AS_JSON, {stdout}};

    json_begin(&line.json, NULL, JSON_LIST);
    for (size_t i = 0; i < listing->count; i++) {
        json_begin(&line.json, NULL, JSON_MAP | JSON_ONE_LINE);
        add_row(&line, listing, &listing->rows[i]);
        json_end(&line.json);
    }
    json_end(&line.json);
}

void listing_print_csv(const struct listing *listing)
{
    struct occd_kernel blank = {"", "", "", "", "", "", OCCD_NVIDIA, .family = ""};

    add_row(&(struct line){AS_CSV_HEADING}, listing, &(struct listed){&blank});
    putchar('\n');
    for (size_t i = 0; i < listing->count; i++) {
        add_row(&(struct line){AS_CSV_ROW, {stdout}}, listing, &listing->rows[i]);
        putchar_unlocked('\n');
    }
}
