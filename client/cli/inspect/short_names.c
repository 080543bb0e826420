/* Kernel names for a column. Of a template's instances that are too long, it keeps what differs. */
#include "client/cli/inspect/inspect.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHORT_SIGNATURE 60 /* a longer one loses its parameters */
#define SEPARATORS "<>(), "
#define GAP ".."
#define ANONYMOUS "(anonymous namespace)"
#define SHORT_WORD 8
#define LEAST_ROOM 44
#define HANDLE_LENGTH 9

/* A short stand-in for a kernel's symbol, such as @k3v9x2mq, which --kernel takes. */
struct handle {
    char text[HANDLE_LENGTH + 1];
};

static struct handle handle_of(const struct occd_kernel *kernel)
{
    static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz";
    uint64_t hash = hash_text(HASH_START, kernel->name);
    struct handle handle = {"@"};

    hash ^= hash >> 40;
    for (size_t i = 1; i < HANDLE_LENGTH; i++, hash /= 32)
        handle.text[i] = digits[hash % 32];
    return handle;
}

static char *find_symbol(const struct occd_listing *found, const char *handle)
{
    const char *symbol = NULL;

    for (size_t i = 0; i < found->count; i++) {
        if (strcmp(handle_of(found->kernels[i]).text, handle) != 0)
            continue;
        if (symbol && strcmp(symbol, found->kernels[i]->name) != 0)
            cli_die(CLI_BAD_INPUT, "two kernels have the handle %s: give a symbol, from --json",
                    handle);
        symbol = found->kernels[i]->name;
    }
    if (!symbol && found->failures[0])
        cli_die(CLI_BAD_INPUT, "%s", found->failures[0]);
    if (!symbol)
        cli_die(CLI_BAD_INPUT, "no kernel has the handle %s: occ inspect lists them", handle);
    return cli_format("%s", symbol);
}

const struct occd_listing *list_kernels(occd_build *build, const struct occd_search *search)
{
    struct occd_listing *found;
    struct occd_failure *failure;

    if (occd_list_kernels(build, search, &found, &failure) != OCCD_OK)
        cli_die_of_failure(failure);
    terminal_end_progress();
    return cli_keep(found);
}

const char *handle_resolve(const char *pattern, const char *const *paths, size_t count)
{
    struct stat about;

    if (!pattern || pattern[0] != '@')
        return pattern;
    occd_build *build = cli_allocated(occd_build_open(NULL));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(paths[i], "-") == 0 || (stat(paths[i], &about) == 0 && S_ISFIFO(about.st_mode)))
            cli_die(CLI_BAD_INPUT, "a handle needs its input twice: save the pipe to a file");
        occd_build_add_path(build, paths[i], NULL);
    }
    char *symbol = find_symbol(list_kernels(build, NULL), pattern);
    occd_build_close(build);
    return symbol;
}

struct word {
    const char *start;
    size_t length;
};

/* A kernel of a family: the instances of one template, or the overloads of one function. */
struct member {
    const struct occd_kernel *kernel;
    const char *name; /* without its return type */
    bool overloaded;
    char **result;
    struct word *words;
    size_t count;
};

/* Whether a family's members differ in each word, counted from the front and from the back. */
struct differences {
    bool *front, *back;
    size_t places;
};

static struct word unqualified(struct word word)
{
    for (const char *colon; (colon = memrchr(word.start, ':', word.length));) {
        word.length -= (size_t)(colon + 1 - word.start);
        word.start = colon + 1;
    }
    return word;
}

static size_t word_length(const char *word)
{
    size_t length = strcspn(word, SEPARATORS);

    while (strncmp(word + length, ANONYMOUS, strlen(ANONYMOUS)) == 0) {
        length += strlen(ANONYMOUS);
        length += strcspn(word + length, SEPARATORS);
    }
    return length;
}

/* The parameters follow from the template arguments, so they count only for an overload. */
static void split(struct member *member)
{
    const char *end =
        member->name + (member->overloaded ? strlen(member->name) : member->kernel->brief_length);
    const char *at = member->name;

    member->words = cli_allocated(calloc(strlen(at) / 2 + 1, sizeof *member->words));
    while (at < end) {
        struct word word = {at, word_length(at)};

        if (word.length)
            member->words[member->count++] = word;
        at += word.length ? word.length : 1;
    }
}

static bool same_word(struct word one, struct word other)
{
    return one.length == other.length && memcmp(one.start, other.start, one.length) == 0;
}

static struct differences find_differences(const struct member *family, size_t count)
{
    struct differences found = {.places = family->count};

    for (size_t i = 1; i < count; i++)
        found.places = (size_t)least_of((int64_t)found.places, (int64_t)family[i].count);
    found.front = cli_array(2 * found.places, sizeof(bool));
    found.back = found.front + found.places;
    for (const struct member *member = family + 1; member < family + count; member++) {
        for (size_t i = 0; i < found.places; i++) {
            found.front[i] |= !same_word(family->words[i], member->words[i]);
            found.back[i] |= !same_word(family->words[family->count - 1 - i],
                                        member->words[member->count - 1 - i]);
        }
    }
    return found;
}

static bool is_template(const struct member *member)
{
    return memchr(member->name, '>', member->kernel->brief_length);
}

static bool is_shared(const struct differences *differences, const struct member *member, size_t i)
{
    size_t from_back = member->count - 1 - i;

    return (i < differences->places && !differences->front[i]) ||
           (from_back < differences->places && !differences->back[from_back]);
}

/* Keeps both ends of what is too long. A cut never splits a character. */
static void write_cut(FILE *stream, struct word word, size_t room)
{
    size_t head = word.length, tail = word.length;

    if (word.length > room) {
        head = (room - strlen(GAP) + 1) / 2;
        tail = word.length - (room - strlen(GAP) - head);
        while (head && (word.start[head] & 0xc0) == 0x80)
            head--;
        while (tail < word.length && (word.start[tail] & 0xc0) == 0x80)
            tail++;
    }
    fprintf(stream, "%.*s%s%.*s", (int)head, word.start, head < tail ? GAP : "",
            (int)(word.length - tail), word.start + tail);
}

/* Returns a text such as <..128,64..half..>, where the gaps stand for what the family shares. */
static char *list_differences(const struct member *member, const struct differences *differences,
                              size_t word_room)
{
    FILE *stream = cli_begin_text();
    bool in_gap = false, any = false;

    fputc(is_template(member) ? '<' : '(', stream);
    for (size_t i = 0; i < member->count && ftell(stream) <= SHORT_NAMES_MOST_ROOM; i++) {
        struct word word = unqualified(member->words[i]);

        if (is_shared(differences, member, i) || !word.length) {
            fputs(in_gap ? "" : GAP, stream);
            in_gap = true;
        } else {
            fputs(any && !in_gap ? "," : "", stream);
            write_cut(stream, word, word_room);
            in_gap = false;
            any = true;
        }
    }
    fputc(is_template(member) ? '>' : ')', stream);
    return cli_end_text(stream);
}

/* The list has its long words cut if that alone makes it fit. */
static char *fit_differences(const struct member *member, const struct differences *differences,
                             size_t room)
{
    char *whole = list_differences(member, differences, SIZE_MAX);
    if (strlen(whole) <= room)
        return whole;
    char *cut = list_differences(member, differences, SHORT_WORD);
    bool fits = strlen(cut) <= room;

    free(fits ? whole : cut);
    return fits ? cut : whole;
}

static char *shorten(const struct member *member, const struct differences *differences,
                     size_t room)
{
    const struct occd_kernel *kernel = member->kernel;
    bool has_list = is_template(member) || member->overloaded;
    struct word stem = has_list ? (struct word){kernel->family, strlen(kernel->family)}
                                : (struct word){member->name, kernel->brief_length};

    room -= HANDLE_LENGTH + 1;
    /* The family's name gives way to the differences, down to a third of the room. */
    size_t least = room / 3;
    char *rest = has_list ? fit_differences(member, differences, room - least) : NULL;
    size_t length = rest ? strlen(rest) : 0;
    if (stem.length + length > room)
        stem = unqualified(stem);
    size_t stem_room = length < room - least ? room - length : least;
    FILE *stream = cli_begin_text();
    fprintf(stream, "%s ", handle_of(kernel).text);
    write_cut(stream, stem, stem_room);
    room -= stem.length < stem_room ? stem.length : stem_room;
    size_t shown = length > room ? room - strlen(GAP) : length;
    while (shown < length && shown && ((rest[shown] & 0xc0) == 0x80 || rest[shown - 1] == '.'))
        shown--;
    fprintf(stream, "%.*s%s", (int)shown, rest ? rest : "", shown < length ? GAP : "");
    free(rest);
    return cli_keep(cli_end_text(stream));
}

static struct word brief_of(const struct member *member)
{
    return (struct word){member->name, member->kernel->brief_length};
}

/* Gives each member its name as it is, where that fits. Returns whether all have one. */
static bool name_plainly(struct member *family, size_t count, size_t room)
{
    bool all = true;

    for (size_t first = 0, end; first < count; first = end) {
        /* Overloads are neighbours, and only their parameters tell them apart. */
        for (end = first + 1;
             end < count && same_word(brief_of(family + first), brief_of(family + end));)
            end++;
        bool overloaded = strcmp(family[first].name, family[end - 1].name) != 0;

        for (struct member *member = family + first; member < family + end; member++) {
            size_t length = strlen(member->name);

            member->overloaded = overloaded;
            if (!overloaded && (length > SHORT_SIGNATURE || length > room))
                length = member->kernel->brief_length;
            if (length <= room)
                *member->result = cli_keep(strndup(member->name, length));
            all &= length <= room;
        }
    }
    return all;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *one = left, *other = right;
    int order = strcmp(one->kernel->family, other->kernel->family);

    return order ? order : strcmp(one->name, other->name);
}

char **short_names_make(const struct occd_kernel *const *kernels, size_t count, size_t room)
{
    char **names = cli_array(count, sizeof(char *));
    struct member *members = cli_array(count, sizeof *members);

    for (size_t i = 0; i < count; i++)
        members[i] = (struct member){kernels[i], kernels[i]->demangled + kernels[i]->brief_start,
                                     false, &names[i]};
    qsort(members, count, sizeof *members, compare_members);
    for (struct member *family = members, *end; family < members + count; family = end) {
        for (end = family + 1;
             end < members + count && !strcmp(family->kernel->family, end->kernel->family);)
            end++;
        if (name_plainly(family, (size_t)(end - family), room))
            continue;
        for (struct member *member = family; member < end; member++)
            split(member);
        struct differences differences = find_differences(family, (size_t)(end - family));
        for (struct member *member = family; member < end; member++) {
            *member->result = shorten(member, &differences, room);
            free(member->words);
        }
    }
    return names;
}

void short_names_print_table(struct table *table, const struct occd_kernel *const *kernels,
                             size_t count, const char *spare, size_t usual)
{
    table->last = short_names_make(kernels, count, table_fit(table, spare, LEAST_ROOM, usual));
    table_print(table, 0);
}
