/* Reads the baseline, which is a build or JSON, and lists the kernels of either side. */
#include <stdio.h>
#include <sys/stat.h>

#include "client/inspect/baseline/comparer.h"
#include "client/inspect/input/json.h"
#include "client/inspect/target.h"

#define OPENING_SIZE 4096

/* The message of an error that is set already gets this before it. */
static int blame_baseline(struct comparer *comparer, const char *place)
{
    struct proto_error cause = comparer->error;

    return proto_fail(&comparer->error, cause.code, "`baseline` %s%s%s", place,
                      place[0] ? ": " : "", cause.message);
}

/* A log may open with a bracket too, as in [1/20]. The blanks include a BOM and UTF-16's zeros. */
static bool opens_list_of_maps(struct inspect_bytes opening)
{
    char marks[2] = "";
    size_t count = 0;

    for (size_t i = 0; i < opening.size && count < sizeof marks; i++) {
        if (!strchr(" \t\r\n\xef\xbb\xbf\xfe\xff", opening.data[i]))
            marks[count++] = opening.data[i];
    }
    return marks[0] == '[' && (marks[1] == '{' || marks[1] == ']');
}

static int read_saved_row(struct comparer *comparer, const json_t *entry)
{
    struct proto_error *error = &comparer->error;
    char *text = json_dumps(entry, JSON_ENCODE_ANY);
    const json_t *open = json_object_get(entry, "open");
    struct occd_failure *failure;
    struct occd_kernel *kernel;
    struct saved_row row = {0};

    if (!text)
        return proto_no_memory(error);
    int code = occd_kernel_load(text, &kernel, &failure);
    free(text);
    if (comparer_take(comparer, code, failure, kernel) < 0 ||
        inspect_json_count(entry, "capacity", &row.capacity, error) < 0 ||
        inspect_json_count(entry, "threads", &row.threads, error) < 0 ||
        inspect_json_count(entry, "blocks_per_sm", &row.blocks_per_sm, error) < 0)
        return -1;
    if (row.threads == 0 || row.threads > LARGEST_BLOCK)
        return proto_fail(error, PROTO_INVALID, "\"threads\" must be from 1 to %d", LARGEST_BLOCK);
    row.kernel = kernel;
    for (size_t i = 0; i < json_array_size(open); i++) {
        const char *key = json_string_value(json_array_get(open, i));

        row.smem_was_open |= key && strcmp(key, "smem") == 0;
    }
    return array_add(&comparer->saved, &row, sizeof row) ? 0 : proto_no_memory(error);
}

static int read_saved_rows(struct comparer *comparer, struct inspect_bytes text)
{
    json_t *root = inspect_parse_json(text, &comparer->error);
    int outcome = root ? 0 : -1;

    for (size_t i = 0; outcome == 0 && i < json_array_size(root); i++) {
        if (read_saved_row(comparer, json_array_get(root, i)) < 0) {
            struct proto_error cause = comparer->error;

            outcome =
                proto_fail(&comparer->error, cause.code, "entry %zu: %s", i + 1, cause.message);
        }
    }
    json_decref(root);
    return outcome;
}

/* A build may be far too large to load, so this reads only the opening of a regular file. */
static bool file_opens_list_of_maps(const char *path)
{
    char opening[OPENING_SIZE];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(opening, 1, sizeof opening, file) : 0;

    if (file)
        fclose(file);
    return opens_list_of_maps((struct inspect_bytes){opening, size});
}

int comparer_read_baseline(struct comparer *comparer)
{
    const char *path = comparer->baseline;
    struct occd_failure *failure;
    struct stat about;
    mode_t mode = strcmp(path, "-") != 0 && stat(path, &about) == 0 ? about.st_mode : 0;
    bool is_build = S_ISDIR(mode) || (S_ISREG(mode) && !file_opens_list_of_maps(path));

    /* A pipe cannot be read again, so it is loaded whatever it holds. */
    if (!is_build && inspect_load_file(path, &comparer->contents, &comparer->error) < 0)
        return blame_baseline(comparer, path);
    struct inspect_bytes loaded = inspect_file_bytes(&comparer->contents);
    if (opens_list_of_maps(loaded))
        return read_saved_rows(comparer, loaded) < 0 ? blame_baseline(comparer, path) : 0;
    occd_build *build = comparer->builds[OLD] = occd_build_open(comparer->builds[NOW]->pattern);
    ARRAY_EACH (const char *, glob, comparer->builds[NOW]->collection->exclusions) {
        if (occd_build_exclude(build, *glob) != OCCD_OK)
            return proto_no_memory(&comparer->error);
    }
    int code = is_build ? occd_build_add_path(build, path, &failure)
                        : occd_build_add_memory(build, path, loaded.data, loaded.size, &failure);
    return comparer_take(comparer, code, failure, NULL) < 0 ? blame_baseline(comparer, "") : 0;
}

/* For a name and a file, the best image that the GPU can load. */
struct best_image {
    uint64_t key;
    int rank;
};

/* JSON does not say which images are one module's, so those of one name and file are taken
 * to be. */
static int keep_loaded(struct comparer *comparer, struct candidates *candidates, const char *target)
{
    const unsigned module = 1 << TRAIT_NAME | 1 << TRAIT_FOLDER | 1 << TRAIT_FILE;
    struct set best = SET_OF(struct best_image, rank);
    struct proto_device device;
    size_t kept = 0;
    int outcome = inspect_device_of(target, &device, &comparer->error);

    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; outcome == 0 && i < candidates->count; i++) {
            const struct candidate *candidate = &candidates->items[i];
            int rank = inspect_rank(inspect_listed(candidate->kernel)->kernel.image, &device);
            struct best_image *image =
                set_add(&best, &(struct best_image){pairing_key(candidate, module), 0});

            if (!image)
                outcome = proto_no_memory(&comparer->error);
            else if (round == 0 && rank > image->rank)
                image->rank = rank;
            else if (round == 1 && rank && rank == image->rank)
                candidates->items[kept++] = *candidate;
        }
    }
    candidates->count = kept;
    set_free(&best);
    return outcome;
}

static int list_saved(struct comparer *comparer, const char *target, struct candidates *candidates)
{
    const char *arch = comparer->search.arch, *pattern = comparer->builds[NOW]->pattern;
    size_t most = ARRAY_COUNT(struct saved_row, comparer->saved);

    *candidates = (struct candidates){
        comparer_own(comparer, calloc(most + 1, sizeof *candidates->items)), 0, 0};
    if (!candidates->items)
        return -1;
    ARRAY_EACH (const struct saved_row, row, comparer->saved) {
        struct candidate *candidate = &candidates->items[candidates->count];

        *candidate = (struct candidate){.kernel = row->kernel, .saved = row};
        if (!pairing_describe(candidate, &comparer->names))
            return proto_no_memory(&comparer->error);
        candidates->count +=
            (!arch || !row->kernel->target[0] || inspect_target_is(row->kernel->target, arch)) &&
            (candidate->name->matches || occd_kernel_matches(row->kernel, pattern) > 0);
    }
    return target ? keep_loaded(comparer, candidates, target) : 0;
}

int comparer_list(struct comparer *comparer, enum side side, const char *target,
                  struct candidates *candidates)
{
    struct occd_search search = comparer->search;
    struct occd_listing *listing;
    struct occd_failure *failure;

    if (!comparer->builds[side])
        return list_saved(comparer, target, candidates);
    search.device_target = target;
    int code = occd_list_kernels(comparer->builds[side], &search, &listing, &failure);
    if (comparer_take(comparer, code, failure, listing) < 0)
        return -1;
    if (listing->failures[0])
        return proto_fail(&comparer->error, PROTO_INVALID, "%s%s", side == OLD ? "`baseline` " : "",
                          listing->failures[0]);
    *candidates = (struct candidates){
        comparer_own(comparer, calloc(listing->count + 1, sizeof *candidates->items)),
        listing->count, listing->unfinished};
    for (size_t i = 0; candidates->items && i < listing->count; i++) {
        candidates->items[i].kernel = listing->kernels[i];
        if (!pairing_describe(&candidates->items[i], &comparer->names))
            return proto_no_memory(&comparer->error);
    }
    return candidates->items ? 0 : -1;
}
