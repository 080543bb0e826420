/* The list of kernels as JSON and as CSV, written row by row. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/inspect/listing.h"
#include "client/cli/print/json.h"
#include "client/cli/print/spelling.h"

#define MOST_FIELDS 48
#define MOST_OPEN_KEYS 16
#define PROMISED_FIELDS 5 /* the first ones, which JSON has even when they are unknown */

/* A row's values. What is unknown or false is nil. */
struct record {
    msgpack_object_kv fields[MOST_FIELDS];
    uint32_t count;
    msgpack_object limiters[PROTO_RESOURCE_END], open[MOST_OPEN_KEYS];
    struct spelt reason;
};

static msgpack_object string_of(const char *text, size_t length)
{
    return (msgpack_object){.type = length ? MSGPACK_OBJECT_STR : MSGPACK_OBJECT_NIL,
                            .via.str = {(uint32_t)length, text}};
}

static void add(struct record *record, const char *key, msgpack_object value)
{
    record->fields[record->count++] = (msgpack_object_kv){string_of(key, strlen(key)), value};
}

static void add_if(struct record *record, const char *key, bool known, msgpack_object value)
{
    add(record, key, known ? value : (msgpack_object){.type = MSGPACK_OBJECT_NIL});
}

static void add_text(struct record *record, const char *key, const char *text)
{
    add(record, key, string_of(text, strlen(text)));
}

static void add_number(struct record *record, const char *key, int64_t number)
{
    add_if(record, key, proto_given(number),
           (msgpack_object){.type = MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = (uint64_t)number});
}

static void add_flag(struct record *record, const char *key, bool flag)
{
    add_if(record, key, flag,
           (msgpack_object){.type = MSGPACK_OBJECT_BOOLEAN, .via.boolean = true});
}

/* `threads` stands where the rating has none. */
static void add_rating(struct record *record, const struct occd_rating *rating, int64_t threads)
{
    bool known = rating->known;
    uint32_t count = 0;

    for (uint64_t set = rating->limiters; set; set &= set - 1) {
        const char *name = proto_resource_names[__builtin_ctzll(set)];

        record->limiters[count++] = string_of(name, strlen(name));
    }
    add_number(record, "threads", known ? rating->threads : threads);
    add_number(record, "blocks_per_sm", known ? rating->blocks_per_sm : PROTO_UNSET);
    add_number(record, "warps_per_sm", known ? rating->warps_per_sm : PROTO_UNSET);
    add_if(record, "occupancy", known,
           (msgpack_object){.type = MSGPACK_OBJECT_FLOAT64, .via.f64 = rating->occupancy});
    add_if(record, "limiters", known,
           (msgpack_object){.type = MSGPACK_OBJECT_ARRAY, .via.array = {count, record->limiters}});
    if (rating->reason[0])
        record->reason = spelling_of(rating->reason);
    add_text(record, "reason", rating->reason[0] ? record->reason.text : "");
    for (count = 0; rating->open[count] && count < MOST_OPEN_KEYS; count++)
        record->open[count] = string_of(rating->open[count], strlen(rating->open[count]));
    add_if(record, "open", count,
           (msgpack_object){.type = MSGPACK_OBJECT_ARRAY, .via.array = {count, record->open}});
    add_number(record, "capacity", known ? rating->capacity : PROTO_UNSET);
    add_number(record, "capacity_max", known ? rating->capacity_max : PROTO_UNSET);
}

static void add_launch(struct record *record, const struct occd_launch_record *launch)
{
    const struct occd_recorded_gpu *gpu = launch ? launch->gpu : NULL;

    add_number(record, "blocks", launch ? launch->blocks : PROTO_UNSET);
    add_number(record, "launches", launch ? launch->launches : PROTO_UNSET);
    add_flag(record, "joined", launch && launch->joined);
    add_text(record, "gpu", gpu ? gpu->name : "");
    add_number(record, "sms", gpu ? gpu->sms : PROTO_UNSET);
}

static void fill_record(struct record *record, const struct listing *listing,
                        const struct listed *row)
{
    static const char *const none[] = {NULL};
    static const struct occd_rating unrated = {.reason = "", .open = none};
    const struct occd_kernel *kernel = row->kernel;

    record->count = 0;
    add_text(record, "name", kernel->name);
    add_text(record, "arch", kernel->arch);
    add_number(record, "regs", kernel->regs);
    add_number(record, "static_smem", kernel->static_smem);
    add_number(record, "stack", kernel->stack);
    add_text(record, "demangled", kernel->demangled);
    add_text(record, "file", kernel->file);
    add_text(record, "vendor", proto_vendor_names[kernel->vendor]);
    add_text(record, "target", kernel->target);
    add_number(record, "agprs", kernel->agprs);
    add_number(record, "sgprs", kernel->sgprs);
    add_number(record, "wave", kernel->wave);
    add_flag(record, "cu_mode", kernel->cu_mode);
    add_number(record, "spills", kernel->spills);
    add_text(record, "spill_unit", kernel->spill_unit);
    add_number(record, "sgpr_spills", kernel->sgpr_spills);
    add_number(record, "barriers", kernel->barriers);
    add_number(record, "cluster", kernel->cluster);
    add_flag(record, "tensor_memory", kernel->tensor_memory);
    add_number(record, "max_threads", kernel->max_threads);
    add_number(record, "required_threads", kernel->required_threads);
    add_number(record, "smem", kernel->smem);
    add_flag(record, "cooperative", kernel->cooperative);
    add_flag(record, "dynamic_smem", kernel->dynamic_smem);
    add_flag(record, "dynamic_stack", kernel->dynamic_stack);
    add_flag(record, "provisional", kernel->provisional);
    add_rating(record, row->rating ? row->rating : &unrated,
               kernel->recorded ? kernel->recorded->threads : PROTO_UNSET);
    if (listing->waits)
        add_text(record, "waits", occd_waits_name(kernel->waits));
    if (listing_has_launches(listing))
        add_launch(record, kernel->recorded);
}

/* The fields as a map, without the unknown ones after the first `kept`. */
static msgpack_object map_of(struct record *record, uint32_t kept)
{
    for (uint32_t i = kept; i < record->count; i++) {
        if (record->fields[i].val.type != MSGPACK_OBJECT_NIL)
            record->fields[kept++] = record->fields[i];
    }
    return (msgpack_object){.type = MSGPACK_OBJECT_MAP, .via.map = {kept, record->fields}};
}

void rating_pack(const struct occd_rating *rating, struct proto_buffer *packed)
{
    struct record record = {0};

    add_rating(&record, rating, PROTO_UNSET);
    msgpack_pack_object(PROTO_PACKER(packed), map_of(&record, 0));
}

void listing_print_json(const struct listing *listing)
{
    struct record record;

    putchar('[');
    for (size_t i = 0; i < listing->count; i++) {
        fill_record(&record, listing, &listing->rows[i]);
        msgpack_object map = map_of(&record, PROMISED_FIELDS);
        fputs(i ? ",\n  " : "\n  ", stdout);
        json_write_item(stdout, &map);
    }
    puts(listing->count ? "\n]" : "]");
}

/* dec2 and march1 */
static bool looks_like_date(const char *text)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    size_t letters = strcspn(text, "0123456789");

    if (letters < 3 || !text[letters] || text[letters + strspn(text + letters, "0123456789")])
        return false;
    for (size_t i = 0; i < sizeof months / sizeof months[0]; i++) {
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

static void print_csv_text(msgpack_object_str string)
{
    char *text = cli_allocated(malloc(string.size + 1u));

    proto_clean_text(text, string.size + 1u, string.ptr, string.size);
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

static void print_csv_value(const msgpack_object *value)
{
    if (value->type == MSGPACK_OBJECT_STR) {
        print_csv_text(value->via.str);
    } else if (value->type == MSGPACK_OBJECT_ARRAY) {
        for (uint32_t i = 0; i < value->via.array.size; i++)
            printf(i ? " %s" : "%s", value->via.array.ptr[i].via.str.ptr);
    } else if (value->type != MSGPACK_OBJECT_NIL) {
        json_write_item(stdout, value);
    }
}

static void print_csv_line(const struct listing *listing, const struct listed *row, bool keys)
{
    struct record record;

    fill_record(&record, listing, row);
    for (uint32_t i = 0; i < record.count; i++) {
        print_csv_value(keys ? &record.fields[i].key : &record.fields[i].val);
        putchar_unlocked(i + 1 < record.count ? ',' : '\n');
    }
}

void listing_print_csv(const struct listing *listing)
{
    const struct listed blank = {&(struct occd_kernel){"", "", "", "", "", "", OCCD_NVIDIA}};

    print_csv_line(listing, &blank, true);
    for (size_t i = 0; i < listing->count; i++)
        print_csv_line(listing, &listing->rows[i], false);
}
