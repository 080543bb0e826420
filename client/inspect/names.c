#include <ctype.h>
#include <fnmatch.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define HAVE_DECL_BASENAME 1
#include <demangle.h>

#include "client/inspect/input/text.h"
#include "client/inspect/names.h"

/* The demangler's stack grows with its input, and its output can grow exponentially. */
#define LONGEST_MANGLED 8192
#define LONGEST_DEMANGLED 65536
#define LONGEST_PLAIN_NAME 64

struct entry {
    struct inspect_bytes key;
    const struct inspect_name *name;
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

/* With -rdc, nvcc starts a static kernel with "__nv_static_", a length and an id of that length. */
static const char *without_file_id(const char *symbol)
{
    static const char prefix[] = "__nv_static_";
    char *id;

    if (strncmp(symbol, prefix, sizeof prefix - 1) != 0)
        return symbol;
    size_t length = strtoul(symbol + sizeof prefix - 1, &id, 10);

    return length < LONGEST_MANGLED && length + 2 < strlen(id) ? id + length + 2 : symbol;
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

/* The length of the anonymous namespace at the start, as GCC or NVIDIA spells it; or 0. */
static size_t length_of_anonymous(const char *text)
{
    const char *name = *text == '(' ? "(anonymous namespace)" : "<unnamed>";

    return *text == *name && strncmp(text, name, strlen(name)) == 0 ? strlen(name) : 0;
}

static struct name_parts split_name(const char *text)
{
    struct name_parts parts = {0};
    size_t at = 0;

    for (int depth = 0; text[at]; at++) {
        size_t anonymous = length_of_anonymous(text + at);

        if (anonymous) {
            at += anonymous - 1;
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

/* The first and last parts of a qualified name, and the template arguments that follow it. */
struct path {
    struct inspect_bytes outermost, last;
    const char *arguments; /* after the "<", or NULL */
};

static void add_part(struct path *path, const char *part, size_t length)
{
    if (!path->outermost.size)
        path->outermost = path->last;
    path->last = (struct inspect_bytes){part, length};
}

/* A symbol that the demangler refuses still starts with its parts, each after its length. */
static struct path read_mangled_path(const char *symbol)
{
    struct path path = {0};
    char *part;

    symbol += strlen("_Z") + strspn(symbol + strlen("_Z"), "NL");
    for (size_t length; isdigit((unsigned char)*symbol); symbol = part + length) {
        length = strtoul(symbol, &part, 10);
        length = strnlen(part, length);
        if (strncmp(part, "_GLOBAL__N", strlen("_GLOBAL__N")) != 0)
            add_part(&path, part, length);
    }
    path.arguments = *symbol == 'I' ? "" : NULL;
    return path;
}

static struct path read_path(const char *text)
{
    struct path path = {0};

    if (strncmp(text, "_Z", 2) == 0)
        return read_mangled_path(text);
    for (;; text += strlen("::")) {
        size_t length = length_of_anonymous(text);

        if (!length) {
            length = strcspn(text, ":<>(, ");
            add_part(&path, text, length);
        }
        text += length;
        if (strncmp(text, "::", 2) != 0)
            break;
    }
    path.arguments = *text == '<' ? text + 1 : NULL;
    return path;
}

/* CUTLASS and Composable Kernel launch every kernel through a few templates. */
static bool is_wrapper(struct path path)
{
    return path.arguments &&
           (INSPECT_STARTS(path.last, "enable_sm") || inspect_is(path.last, "kentry") ||
            (INSPECT_STARTS(path.outermost, "cutlass") &&
             (inspect_is(path.last, "Kernel") || inspect_is(path.last, "Kernel2") ||
              inspect_is(path.last, "device_kernel"))));
}

/*
 * Generators such as Tensile write a kernel's parameters into its name, as words with capitals or
 * tile sizes. Returns the length of what comes before them, with its "_", or 0 for a plain name.
 */
static size_t length_of_stem(struct inspect_bytes name)
{
    bool generated = name.size > LONGEST_PLAIN_NAME, lettered = false;
    size_t word = 0, stem = 0;

    for (size_t i = 1; i < name.size; i++) {
        unsigned char before = name.data[i - 1], own = name.data[i];

        if (before == '_' && lettered)
            word = i;
        lettered |= islower(own) != 0;
        generated |= word && ((i == word && isupper(own)) ||
                              (own == 'x' && isdigit(before) && i + 1 < name.size &&
                               isdigit((unsigned char)name.data[i + 1])));
        if (!stem && (isupper(own) || (isdigit(own) && isalpha(before))))
            stem = word;
        if (!stem && isdigit(before) && isalpha(own))
            stem = word;
    }
    return generated ? stem : 0;
}

const char *inspect_family(const char *demangled, char family[INSPECT_FAMILY_SIZE])
{
    struct path path = read_path(demangled + split_name(demangled).qualified);
    char text[2 * INSPECT_FAMILY_SIZE];

    while (is_wrapper(path)) {
        /* The wrapped type may follow numbers, such as the launch bounds. */
        struct path wrapped = read_path(path.arguments + strspn(path.arguments, "0123456789, "));

        if (!wrapped.last.size)
            break;
        path = wrapped;
    }
    if (!path.last.size)
        path = (struct path){.last = inspect_string(demangled)};
    size_t stem = path.arguments ? 0 : length_of_stem(path.last);
    snprintf(text, sizeof text, "%.*s%s%.*s%s", inspect_shown(path.outermost),
             path.outermost.size ? path.outermost.data : "", path.outermost.size ? "::" : "",
             stem ? (int)stem : inspect_shown(path.last), path.last.data, stem ? "*" : "");
    proto_clean_text(family, INSPECT_FAMILY_SIZE, text, strlen(text));
    return family;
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
    SCOPED_FREE char *copies = malloc(2 * size);

    if (!copies)
        return -1;
    return fnmatch(pattern, name->symbol, 0) == 0 || strcmp(pattern, name->family) == 0 ||
           matches_some_form(pattern, memcpy(copies, name->demangled, size), copies + size);
}

static char *copy_text(msgpack_zone *zone, const char *text, size_t length)
{
    char *copy = msgpack_zone_malloc(zone, inspect_round_up((int64_t)length + 1, 8));

    if (copy)
        proto_clean_text(copy, length + 1, text, length);
    return copy;
}

static const struct inspect_name *make_name(struct inspect_names *names, struct inspect_bytes key)
{
    struct inspect_name *name = msgpack_zone_malloc(names->zone, sizeof *name);
    char *symbol = copy_text(names->zone, key.data, key.size);
    char *demangled = symbol, family[INSPECT_FAMILY_SIZE];
    struct demangling demangling;

    if (symbol && demangle(without_file_id(symbol), &demangling))
        demangled = copy_text(names->zone, demangling.text, demangling.length);
    if (!name || !demangled)
        return NULL;
    inspect_family(demangled, family);
    *name = (struct inspect_name){symbol, demangled, brief_name(demangled),
                                  copy_text(names->zone, family, strlen(family)), true};
    if (!name->family)
        return NULL;
    int matches = names->pattern ? inspect_name_matches(name, names->pattern) : 1;
    name->matches = matches > 0;
    return matches < 0 ? NULL : name;
}

const struct inspect_name *inspect_intern(struct inspect_names *names, struct inspect_bytes symbol)
{
    if (!names->table.item_size)
        names->table = SET_BY_BYTES(struct entry);
    const struct entry *known = set_find(&names->table, &symbol);

    if (known)
        return known->name;
    struct entry entry = {.name = make_name(names, symbol)};
    if (!entry.name)
        return NULL;
    entry.key = inspect_string(entry.name->symbol);
    /* A symbol that had to be cleaned is found again by its own bytes. */
    if (!inspect_equal(entry.key, symbol)) {
        char *raw = msgpack_zone_malloc(names->zone, inspect_round_up((int64_t)symbol.size, 8));

        if (!raw)
            return NULL;
        entry.key = (struct inspect_bytes){memcpy(raw, symbol.data, symbol.size), symbol.size};
    }
    return set_add(&names->table, &entry) ? entry.name : NULL;
}

static struct inspect_guess bare_name(const char *text)
{
    struct name_parts parts = split_name(text);
    struct inspect_guess bare = {0};

    text += parts.unqualified;
    size_t stars = strspn(text, "*"), length = strcspn(text + stars, "<(*");
    proto_clean_text(bare.name, sizeof bare.name, text + stars, length);
    return bare;
}

void inspect_guess_name(const struct inspect_names *names, struct inspect_guess *best)
{
    struct inspect_guess wanted = bare_name(names->pattern ? names->pattern : "");
    const char *typed = wanted.name;

    for (size_t i = 0; names->pattern && i < names->table.count; i++) {
        const struct entry *entry = set_at(&names->table, i);
        struct inspect_guess bare = bare_name(entry->name->demangled);

        bare.distance = proto_edit_distance(typed, bare.name);
        bool is_near = bare.distance <= strlen(typed) / 3 ||
                       (strlen(typed) >= 3 && strcasestr(bare.name, typed));
        if (is_near && (!best->name[0] || bare.distance < best->distance ||
                        (bare.distance == best->distance && strcmp(bare.name, best->name) < 0)))
            *best = bare;
    }
}

void inspect_names_free(struct inspect_names *names)
{
    set_free(&names->table);
}

/* Hashes under which a recording's name of a kernel meets its build's. */

#define DIGITS "0123456789"

static uint64_t hash_without_spaces(const char *text)
{
    uint64_t hash = HASH_START;

    for (size_t length; *text; text += length + strspn(text + length, " ")) {
        length = strcspn(text, " ");
        hash = hash_bytes(hash, text, length);
    }
    return hash;
}

static const char *past_parentheses(const char *text)
{
    size_t depth = 0;

    do {
        depth += *text == '(';
        depth -= *text == ')';
    } while (*++text && depth);
    return text;
}

/* "4ul" and "(unsigned long)4" are one number, and so are "true" and "(bool)1". */
static uint64_t hash_word(uint64_t hash, struct inspect_bytes word)
{
    if (strncmp(word.data + word.size, "::", 2) == 0 || inspect_is(word, "const") ||
        inspect_is(word, "void"))
        return hash;
    if (inspect_is(word, "true") || inspect_is(word, "false"))
        word = inspect_string(word.data[0] == 't' ? "1" : "0");
    if (strspn(word.data, DIGITS))
        word.size = strspn(word.data, DIGITS);
    return hash_text(hash_bytes(hash, word.data, word.size), "");
}

/* A lambda is "{lambda(int)#2}", or "[lambda(int) (instance 2)]". */
static uint64_t hash_words(struct inspect_bytes brief)
{
    static const char unnamed[] = "<unnamed>", instance[] = "(instance ";
    uint64_t hash = HASH_START;

    for (const char *at = brief.data; at < brief.data + brief.size;) {
        struct inspect_bytes word = inspect_symbol_at(at);

        if (word.size) {
            hash = hash_word(hash, word);
            at += word.size;
        } else if (strncmp(at, unnamed, sizeof unnamed - 1) == 0) {
            at += sizeof unnamed - 1;
        } else if (strncmp(at, instance, sizeof instance - 1) == 0) {
            at += sizeof instance - 1;
        } else if (*at == '(') {
            at = past_parentheses(at);
        } else {
            hash = strchr("<>,*-", *at) ? hash_bytes(hash, at, 1) : hash;
            at++;
        }
    }
    return hash;
}

uint64_t inspect_hash_name(const struct inspect_name *name, enum inspect_name_key key)
{
    return key == INSPECT_BY_SYMBOL      ? hash_text(HASH_START, name->symbol)
           : key == INSPECT_BY_DEMANGLED ? hash_without_spaces(name->demangled)
                                         : hash_words(name->brief);
}
