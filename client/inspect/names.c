#include "client/inspect/names.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <stdlib.h>

#define HAVE_DECL_BASENAME 1
#include <demangle.h>
#include <hashtab.h>

#include "proto/base/hash.h"
#include "proto/base/text.h"

/* The demangler's stack grows with its input, and its output can grow exponentially. */
#define LONGEST_MANGLED 8192
#define LONGEST_DEMANGLED 65536

struct entry {
    struct inspect_bytes key;
    hashval_t hash;
    struct inspect_name name;
};

struct demangling {
    jmp_buf too_long;
    size_t length;
    char text[LONGEST_DEMANGLED];
};

static void append_piece(const char *piece, size_t length, void *context)
{
    struct demangling *demangling = context;

    if (length >= sizeof demangling->text - demangling->length)
        longjmp(demangling->too_long, 1);
    memcpy(demangling->text + demangling->length, piece, length);
    demangling->length += length;
}

static bool demangle(const char *symbol, struct demangling *demangling)
{
    demangling->length = 0;
    if (strncmp(symbol, "_Z", 2) != 0 || strlen(symbol) > LONGEST_MANGLED)
        return false;
    /* The callback form allocates nothing, so it is safe to jump out of. */
    if (setjmp(demangling->too_long))
        return false;
    return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      append_piece, demangling);
}

/* Where the parts of "void space::kernel<8>(float*)" start. */
struct name_parts {
    size_t qualified, unqualified, arguments, parameters;
};

/* Among template arguments, "((8)>(0))" and "(8)<" hold comparisons, not brackets. */
static size_t length_of_operand(const char *text)
{
    size_t length = 0;

    for (int depth = 0; text[length] && (depth > 0 || length == 0); length++)
        depth += (text[length] == '(') - (text[length] == ')');
    size_t sign = strspn(text + length, "<=");
    return length > strlen("()") && text[length + sign] == '(' ? length + sign : length;
}

static struct name_parts split_name(const char *text)
{
    static const char anonymous[] = "(anonymous namespace)", unnamed[] = "<unnamed>"; /* NVIDIA's */
    struct name_parts parts = {0};
    size_t at = 0;

    for (int depth = 0; text[at]; at++) {
        if (text[at] == '(' && strncmp(text + at, anonymous, sizeof anonymous - 1) == 0) {
            at += sizeof anonymous - 2;
        } else if (text[at] == '<' && strncmp(text + at, unnamed, sizeof unnamed - 1) == 0) {
            at += sizeof unnamed - 2;
        } else if (depth > 0 && text[at] == '(') {
            at += length_of_operand(text + at) - 1;
        } else if (text[at] == '<') {
            if (depth++ == 0)
                parts.arguments = at;
        } else if (depth > 0) {
            depth -= text[at] == '>';
        } else if (text[at] == '(') {
            break;
        } else if (text[at] == ' ') {
            parts.qualified = parts.unqualified = at + 1;
        } else if (text[at] == ':') {
            parts.unqualified = at + 1;
        }
    }
    parts.parameters = at;
    if (parts.arguments <= parts.unqualified)
        parts.arguments = at;
    return parts;
}

static struct inspect_bytes brief_name(const char *demangled)
{
    struct name_parts parts = split_name(demangled);

    if (parts.parameters == parts.qualified)
        return inspect_string(demangled);
    return (struct inspect_bytes){demangled + parts.qualified, parts.parameters - parts.qualified};
}

static void copy_without_spaces(char *to, const char *from)
{
    do {
        *to = *from;
        to += *from != ' ';
    } while (*from++);
}

/* The demangler writes "f<a, b<c> >", and people "f<a,b<c>>". */
static bool matches_text(const char *pattern, const char *text, char *scratch)
{
    if (strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0)
        return true;
    if (strchr(pattern, ' ') || !strpbrk(pattern, ",>"))
        return false;
    copy_without_spaces(scratch, text);
    return strcmp(pattern, scratch) == 0 || fnmatch(pattern, scratch, 0) == 0;
}

/* People leave out the return type, the namespace, the template arguments or the parameters. */
static bool matches_some_form(const char *pattern, char *demangled, char *scratch)
{
    struct name_parts parts = split_name(demangled);
    size_t starts[] = {0, parts.qualified, parts.unqualified};
    size_t ends[] = {strlen(demangled), parts.parameters, parts.arguments};
    bool found = false;

    for (size_t i = 0; i < 9 && !found; i++) {
        const char *start = demangled + starts[i % 3];
        char *end = demangled + ends[i / 3];
        char kept = *end;
        *end = '\0';
        found = matches_text(pattern, start, scratch);
        *end = kept;
    }
    return found;
}

int inspect_name_matches(const struct inspect_name *name, const char *pattern)
{
    size_t size = strlen(name->demangled) + 1;
    char *copies = malloc(2 * size);

    if (!copies)
        return -1;
    bool matches = fnmatch(pattern, name->symbol, 0) == 0 ||
                   matches_some_form(pattern, memcpy(copies, name->demangled, size), copies + size);
    free(copies);
    return matches;
}

static char *copy_text(msgpack_zone *zone, const char *text, size_t length)
{
    char *copy = msgpack_zone_malloc(zone, inspect_round_up((int64_t)length + 1, 8));

    if (copy)
        proto_clean_text(copy, length + 1, text, length);
    return copy;
}

static struct entry *make_entry(struct inspect_names *names, struct inspect_bytes key)
{
    struct entry *entry = msgpack_zone_malloc(names->zone, sizeof *entry);
    char *symbol = copy_text(names->zone, key.data, key.size);
    char *demangled = symbol;
    struct demangling demangling;

    if (symbol && demangle(symbol, &demangling))
        demangled = copy_text(names->zone, demangling.text, demangling.length);
    if (!entry || !demangled)
        return NULL;
    entry->key = (struct inspect_bytes){symbol, key.size};
    /* A name that had to be cleaned must still be found again. */
    if (strlen(symbol) != key.size || !inspect_equal(entry->key, key)) {
        char *raw = msgpack_zone_malloc(names->zone, inspect_round_up((int64_t)key.size, 8));
        if (!raw)
            return NULL;
        entry->key.data = memcpy(raw, key.data, key.size);
    }
    entry->name = (struct inspect_name){symbol, demangled, brief_name(demangled), true};
    int matches = names->pattern ? inspect_name_matches(&entry->name, names->pattern) : 1;
    entry->name.matches = matches > 0;
    return matches < 0 ? NULL : entry;
}

static hashval_t hash_entry(const void *entry)
{
    return ((const struct entry *)entry)->hash;
}

static int same_entry(const void *one, const void *other)
{
    return inspect_equal(((const struct entry *)one)->key, ((const struct entry *)other)->key);
}

const struct inspect_name *inspect_intern(struct inspect_names *names, struct inspect_bytes symbol)
{
    struct entry wanted = {.key = symbol,
                           .hash = (hashval_t)hash_bytes(HASH_START, symbol.data, symbol.size)};

    if (!names->table)
        names->table = htab_create_alloc(64, hash_entry, same_entry, NULL, calloc, free);
    if (!names->table)
        return NULL;
    void **slot = htab_find_slot_with_hash(names->table, &wanted, wanted.hash, INSERT);
    if (!slot)
        return NULL;
    struct entry *entry = *slot ? *slot : make_entry(names, symbol);
    if (!entry)
        return NULL;
    entry->hash = wanted.hash;
    *slot = entry;
    return &entry->name;
}

struct guessing {
    struct inspect_guess typed, *best;
};

static struct inspect_guess bare_name(const char *text)
{
    struct name_parts parts = split_name(text);
    struct inspect_guess bare = {0};

    text += parts.unqualified;
    size_t stars = strspn(text, "*"), length = strcspn(text + stars, "<(*");
    proto_clean_text(bare.name, sizeof bare.name, text + stars, length);
    return bare;
}

static int consider_entry(void **slot, void *context)
{
    const struct guessing *guessing = context;
    struct inspect_guess bare = bare_name(((const struct entry *)*slot)->name.demangled);
    struct inspect_guess *best = guessing->best;
    const char *typed = guessing->typed.name;

    bare.distance = proto_edit_distance(typed, bare.name);
    bool is_near =
        bare.distance <= strlen(typed) / 3 || (strlen(typed) >= 3 && strcasestr(bare.name, typed));
    if (is_near && (!best->name[0] || bare.distance < best->distance ||
                    (bare.distance == best->distance && strcmp(bare.name, best->name) < 0)))
        *best = bare;
    return 1;
}

void inspect_guess_name(const struct inspect_names *names, struct inspect_guess *guess)
{
    if (names->table && names->pattern)
        htab_traverse_noresize(names->table, consider_entry,
                               &(struct guessing){bare_name(names->pattern), guess});
}

void inspect_names_free(struct inspect_names *names)
{
    if (names->table)
        htab_delete(names->table);
    names->table = NULL;
}
