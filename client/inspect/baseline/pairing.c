/* Finds each kernel's older self, although symbols, folders and the order of files have changed. */
#include <ctype.h>
#include <stdlib.h>

#include "client/inspect/baseline/comparer.h"

enum {
    NAME = 1 << TRAIT_NAME,
    BRIEF = 1 << TRAIT_BRIEF,
    FAMILY = 1 << TRAIT_FAMILY,
    FOLDER = 1 << TRAIT_FOLDER,
    FILE_NAME = 1 << TRAIT_FILE,
    LAUNCH = 1 << TRAIT_LAUNCH,
    FIGURES = 1 << TRAIT_FIGURES,
};

#define HEX_DIGITS "0123456789abcdef"
#define MODULE_HASH_DIGITS 8

struct figures pairing_figures(const struct occd_kernel *kernel)
{
    bool amd = kernel->vendor == OCCD_AMD;
    struct figures figures = {{
        {amd ? "VGPRs" : "registers", kernel->regs},
        {"SGPRs", kernel->sgprs},
        {"static shared memory", kernel->static_smem},
        {"dynamic shared memory", kernel->smem},
        {"scratch", amd ? kernel->stack : 0},
        {"dynamic stack", amd && kernel->dynamic_stack},
        {"barriers", kernel->barriers},
        {"launch bound", kernel->max_threads},
        {"required threads",
         kernel->recorded ? kernel->recorded->threads : kernel->required_threads},
        {"cluster size", kernel->cluster > 1 ? kernel->cluster : kernel->clustered},
        {"clusters sized at launch", kernel->needs_cluster},
        {"cooperative launch", kernel->cooperative},
        {"wave size", kernel->wave},
        {"CU mode", kernel->cu_mode},
        {"tensor memory", kernel->tensor_memory},
    }};

    for (size_t i = 0; i < FIGURE_COUNT; i++)
        figures.items[i].value = proto_or(figures.items[i].value, 0);
    return figures;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Reads the "3_abc" of a name that gives its own length. It is blank if the text is not that. */
static struct inspect_bytes counted_text(const char *text)
{
    char *end;
    size_t length = strtoul(text, &end, 10);

    if (*end != '_' || strnlen(end + 1, length) < length)
        return inspect_string("");
    return (struct inspect_bytes){end + 1, length};
}

/*
 * With relocatable device code, a kernel of internal linkage gets a hash of its build: nvcc puts
 * __nv_static_31_MODULE_ before the symbol, and clang puts .intern.HASH or the like after it.
 */
static struct inspect_bytes symbol_in_source(const char *symbol)
{
    static const char prefix[] = "__nv_static_";
    static const char *const suffixes[] = {".intern.", ".static.",   ".anon.",    ".__uniq.",
                                           ".llvm.",   "__intern__", "__static__"};

    if (starts_with(symbol, prefix)) {
        struct inspect_bytes module = counted_text(symbol + strlen(prefix));

        if (module.size && module.data[module.size] == '_' && module.data[module.size + 1])
            symbol = module.data + module.size + 1;
    }
    struct inspect_bytes own = inspect_string(symbol);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *suffix = memmem(own.data, own.size, suffixes[i], strlen(suffixes[i]));

        if (suffix && suffix > own.data)
            own.size = (size_t)(suffix - own.data);
    }
    return own;
}

/*
 * nvcc names a module 51ddda4d_8_train_cu_088d913f. Only the source's name in the middle lasts from
 * build to build, and it tells apart the kernels of two files' anonymous namespaces.
 */
static struct inspect_bytes source_in_symbol(const char *symbol)
{
    const char *mark = strstr(symbol, "_GLOBAL__N__");

    if (!mark)
        return inspect_string("");
    mark += strlen("_GLOBAL__N__");
    if (strspn(mark, HEX_DIGITS) != MODULE_HASH_DIGITS || mark[MODULE_HASH_DIGITS] != '_')
        return inspect_string("");
    return counted_text(mark + MODULE_HASH_DIGITS + 1);
}

/* These namespaces spell out the module, or a library's version and the targets of the build. */
static bool names_the_build(const char *word)
{
    static const char *const versioned[] = {"_V_", "CUB_", "THRUST_", "ROCPRIM_", "HIPCUB_"};

    for (size_t i = 0; i < COUNT_OF(versioned); i++) {
        if (starts_with(word, versioned[i]) && isdigit((unsigned char)word[strlen(versioned[i])]))
            return true;
    }
    return starts_with(word, "_INTERNAL_");
}

static uint64_t hash_lasting(uint64_t hash, struct inspect_bytes name)
{
    const char *kept = name.data, *end = name.data + name.size;

    for (const char *colons = kept; (colons = memmem(colons, (size_t)(end - colons), "::", 2));) {
        const char *word = colons;

        while (word > kept && (isalnum((unsigned char)word[-1]) || word[-1] == '_'))
            word--;
        colons += strlen("::");
        if (isupper((unsigned char)word[word[0] == '_']) && names_the_build(word)) {
            hash = hash_bytes(hash, kept, (size_t)(word - kept));
            kept = colons;
        }
    }
    return hash_bytes(hash, kept, (size_t)(end - kept));
}

/* Takes the last part off a path such as lib/x.a(train.o), and returns its hash. */
static uint64_t hash_last_part(struct inspect_bytes *path)
{
    size_t end = path->size, start = end;

    while (start > 0 && !strchr("/(", path->data[start - 1]))
        start--;
    path->size = start ? start - 1 : 0;
    return hash_bytes(HASH_START, path->data + start, end - start);
}

void pairing_describe(struct comparer *comparer, struct candidate *candidate)
{
    const struct occd_kernel *kernel = candidate->kernel;
    const struct inspect_name *name = candidate->name = call_need(
        comparer->call, (void *)inspect_intern(&comparer->names, symbol_in_source(kernel->name)));
    struct inspect_bytes source = source_in_symbol(kernel->name),
                         path = inspect_string(kernel->file);
    int64_t launch[] = {kernel->recorded ? kernel->recorded->threads : kernel->required_threads,
                        kernel->smem};
    struct figures figures = pairing_figures(kernel);
    uint64_t *traits = candidate->traits;

    traits[TRAIT_NAME] = hash_lasting(hash_bytes(HASH_START, source.data, source.size),
                                      inspect_string(name->demangled));
    traits[TRAIT_BRIEF] = hash_lasting(HASH_START, name->brief);
    traits[TRAIT_FAMILY] = hash_text(HASH_START, name->family);
    traits[TRAIT_FILE] = hash_last_part(&path);
    traits[TRAIT_FOLDER] = hash_last_part(&path);
    traits[TRAIT_LAUNCH] = hash_bytes(HASH_START, launch, sizeof launch);
    traits[TRAIT_FIGURES] = HASH_START;
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        traits[TRAIT_FIGURES] =
            hash_bytes(traits[TRAIT_FIGURES], &figures.items[i].value, sizeof(int64_t));
}

uint64_t pairing_key(const struct candidate *candidate, unsigned traits)
{
    uint64_t key = HASH_START;

    for (; traits; traits &= traits - 1)
        key = hash_bytes(key, &candidate->traits[__builtin_ctz(traits)], sizeof key);
    return key;
}

/* The kernel that holds more blocks comes first. */
static int compare_weights(const void *left, const void *right)
{
    const struct candidate *one = *(struct candidate *const *)left,
                           *other = *(struct candidate *const *)right;

    ORDER_BY(other->rating->blocks_per_sm, one->rating->blocks_per_sm);
    ORDER_BY(one->kernel->regs, other->kernel->regs);
    ORDER_BY(one->kernel->static_smem, other->kernel->static_smem);
    return (one > other) - (one < other);
}

/* Returns the unpaired ones, lightest first and ending with NULL. */
static struct candidate **rank_unpaired(struct call *call, struct candidates candidates,
                                        size_t *count)
{
    struct candidate **ranked = call_new(call, (candidates.count + 1) * sizeof(void *));

    *count = 0;
    for (size_t i = 0; i < candidates.count; i++) {
        if (candidates.items[i].pairing == PAIRING_NONE)
            ranked[(*count)++] = &candidates.items[i];
    }
    qsort((void *)ranked, *count, sizeof(void *), compare_weights);
    return ranked;
}

/* The unpaired old kernels that share a key, as a list through an array of links. */
struct queue {
    uint64_t key;
    size_t first; /* a position plus 1, or 0 at the end */
};

/*
 * In each round, it pairs one to one those that share the round's traits. Among several, the
 * lightest goes with the lightest, so that what is left of the baseline is its heaviest.
 */
static void pair_in_rounds(struct call *call, struct candidates olds, struct candidates news,
                           const unsigned *rounds, size_t round_count, enum pairing pairing)
{
    size_t old_count, new_count;
    struct candidate **ranked_olds = rank_unpaired(call, olds, &old_count);
    struct candidate **ranked_news = rank_unpaired(call, news, &new_count);
    struct set *queues = call_new_set(call, SET_OF(struct queue, first));
    size_t *links = call_new(call, old_count * sizeof *links);

    for (const unsigned *traits = rounds; traits < rounds + round_count; traits++) {
        for (size_t i = old_count; i-- > 0;) {
            if (ranked_olds[i]->pairing != PAIRING_NONE)
                continue;
            struct queue empty = {pairing_key(ranked_olds[i], *traits), 0};
            struct queue *queue = call_need(call, set_add(queues, &empty));

            links[i] = queue->first;
            queue->first = i + 1;
        }
        for (struct candidate **now = ranked_news; *now; now++) {
            struct queue *queue = (*now)->pairing != PAIRING_NONE
                                      ? NULL
                                      : set_find(queues, &(uint64_t){pairing_key(*now, *traits)});

            if (!queue || !queue->first)
                continue;
            struct candidate *old = ranked_olds[queue->first - 1];
            queue->first = links[queue->first - 1];
            old->pairing = (*now)->pairing = pairing;
            (*now)->partner = old;
        }
        set_free(queues);
    }
}

struct keyed {
    uint64_t key;
    const struct candidate *candidate;
};

/* Keeps a candidate for each key: the first, or with `heaviest` that one. */
static struct set *index_by(struct call *call, struct candidates candidates, unsigned traits,
                            bool heaviest)
{
    struct set *index = call_new_set(call, SET_OF(struct keyed, candidate));

    for (const struct candidate *each = candidates.items;
         each < candidates.items + candidates.count; each++) {
        struct keyed *kept =
            call_need(call, set_add(index, &(struct keyed){pairing_key(each, traits), each}));

        if (heaviest && compare_weights((const void *)&each, (const void *)&kept->candidate) > 0)
            kept->candidate = each;
    }
    return index;
}

static const struct candidate *look_up(const struct set *index, const struct candidate *like,
                                       unsigned traits)
{
    const struct keyed *found = set_find(index, &(uint64_t){pairing_key(like, traits)});

    return found ? found->candidate : NULL;
}

void pairing_by_name(struct call *call, struct candidates olds, struct candidates news)
{
    /* The file comes before the figures, or a copy that grew would pass as its heavier twin. */
    static const unsigned rounds[] = {
        NAME | FOLDER | FILE_NAME | FIGURES,
        NAME | FOLDER | FILE_NAME | LAUNCH,
        NAME | FILE_NAME | FIGURES,
        NAME | FILE_NAME | LAUNCH,
        NAME | FIGURES,
        NAME | LAUNCH,
        NAME,
        BRIEF | FIGURES,
        BRIEF,
    };
    const struct set *heaviest = index_by(call, olds, NAME, true);

    pair_in_rounds(call, olds, news, rounds, COUNT_OF(rounds), PAIRING_SAME);
    /* occd_fill() answers for the heaviest copy of a name, so one more copy can be a loss too. */
    for (struct candidate *now = news.items; now < news.items + news.count; now++) {
        if (now->pairing == PAIRING_NONE && (now->partner = look_up(heaviest, now, NAME)))
            now->pairing = PAIRING_SAME;
    }
}

void pairing_find_dropped(struct call *call, struct candidates olds, struct candidates news,
                          struct candidates elsewhere)
{
    static const unsigned rounds[] = {NAME | FILE_NAME, NAME, BRIEF};

    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        struct set *loaded = index_by(call, news, rounds[i], false);
        struct set *built = index_by(call, elsewhere, rounds[i], false);

        for (struct candidate *old = olds.items; old < olds.items + olds.count; old++) {
            if (old->pairing == PAIRING_NONE && !look_up(loaded, old, rounds[i]) &&
                (old->partner = look_up(built, old, rounds[i])))
                old->pairing = PAIRING_DROPPED;
        }
    }
}

void pairing_guess_renames(struct call *call, struct candidates olds, struct candidates news)
{
    static const unsigned rounds[] = {FAMILY | FIGURES, FAMILY, FIGURES, 0};

    pair_in_rounds(call, olds, news, rounds, COUNT_OF(rounds), PAIRING_RENAMED);
}
