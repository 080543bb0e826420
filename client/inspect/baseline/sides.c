/* Reads the baseline, which is a build or JSON, and lists the kernels of either side. */
#include <stdio.h>
#include <sys/stat.h>

#include "client/inspect/baseline/comparer.h"
#include "client/inspect/input/json.h"

#define OPENING_SIZE 4096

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

static void read_saved_rows(void *context)
{
    struct comparer *comparer = context;
    struct call *call = comparer->call;
    json_t *root = inspect_parse_json(inspect_file_bytes(&comparer->contents), &call->error),
           *entry;
    size_t index;

    call_check(call, call_defer(call, inspect_release_json, root) ? 0 : -1);
    json_array_foreach (root, index, entry) {
        const json_t *open = json_object_get(entry, "open");

        comparer->entry = index + 1;
        struct saved_row row = {.kernel = call_own(call, inspect_read_row(call, entry))};
        row.capacity = inspect_json_count(entry, "capacity", &call->error);
        row.threads = inspect_json_count(entry, "threads", &call->error);
        row.blocks_per_sm = inspect_json_count(entry, "blocks_per_sm", &call->error);
        call_check(call, call->error.code ? -1 : 0);
        if (row.threads == 0 || row.threads > LARGEST_BLOCK)
            call_fail(call, PROTO_INVALID, "\"threads\" must be from 1 to %d", LARGEST_BLOCK);
        for (size_t i = 0; i < json_array_size(open); i++) {
            const char *key = json_string_value(json_array_get(open, i));

            row.smem_was_open |= key && strcmp(key, "smem") == 0;
        }
        call_add(call, &comparer->saved, &row, sizeof row);
    }
}

/* A build may be far too large to load, so this reads only the opening of a regular file. */
static bool file_opens_list_of_maps(const char *path)
{
    char opening[OPENING_SIZE];
    SCOPED_FILE *file = fopen(path, "re");
    size_t size = file ? fread(opening, 1, sizeof opening, file) : 0;

    return opens_list_of_maps((struct inspect_bytes){opening, size});
}

void comparer_read_baseline(struct comparer *comparer)
{
    const char *path = comparer->baseline;
    struct call *call = comparer->call;
    struct stat about;
    mode_t mode = strcmp(path, "-") != 0 && stat(path, &about) == 0 ? about.st_mode : 0;
    bool is_build = S_ISDIR(mode) || (S_ISREG(mode) && !file_opens_list_of_maps(path));

    /* A pipe cannot be read again, so it is loaded whatever it holds. */
    if (!is_build && inspect_load_file(path, &comparer->contents, &call->error) < 0)
        call_fail(call, call->error.code, "`baseline` %s: %s", path, call->error.message);
    struct inspect_bytes loaded = inspect_file_bytes(&comparer->contents);
    if (opens_list_of_maps(loaded)) {
        if (call_try(call, read_saved_rows, comparer))
            return;
        call_fail(call, call->error.code, "`baseline` %s: %s%s", path,
                  comparer->entry ? call_format(call, "entry %zu: ", comparer->entry) : "",
                  call->error.message);
    }
    occd_build *build = comparer->builds[OLD] = occd_build_open(comparer->builds[NOW]->pattern);
    ARRAY_EACH (const char *, glob, comparer->builds[NOW]->collection->exclusions)
        call_check_code(call, occd_build_exclude(build, *glob));
    int code = is_build
                   ? occd_build_add_path(build, path, &call->inner)
                   : occd_build_add_memory(build, path, loaded.data, loaded.size, &call->inner);
    if (code != OCCD_OK)
        call_fail(call, code, "`baseline` %s", call_inner_message(call));
}

/* For a name and a file, the best image that the GPU can load. */
struct best_image {
    uint64_t key;
    int rank;
};

/* JSON does not say which images are one module's, so those of one name and file stand for one. */
static void keep_loaded(struct call *call, struct candidates *candidates, const char *target)
{
    const unsigned module = 1 << TRAIT_NAME | 1 << TRAIT_FOLDER | 1 << TRAIT_FILE;
    struct set *best = call_new_set(call, SET_OF(struct best_image, rank));
    struct proto_device device = call_device_of(call, target);
    size_t kept = 0;

    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < candidates->count; i++) {
            const struct candidate *candidate = &candidates->items[i];
            int rank = inspect_rank(inspect_listed(candidate->kernel)->kernel.image, &device);
            struct best_image *image = call_need(
                call, set_add(best, &(struct best_image){pairing_key(candidate, module), 0}));

            if (round == 0 && rank > image->rank)
                image->rank = rank;
            else if (round == 1 && rank && rank == image->rank)
                candidates->items[kept++] = *candidate;
        }
    }
    candidates->count = kept;
}

static struct candidates list_saved(struct comparer *comparer, const char *target)
{
    const char *arch = comparer->search.arch, *pattern = comparer->builds[NOW]->pattern;
    size_t most = ARRAY_COUNT(struct saved_row, comparer->saved);
    struct candidates found = {.items = call_new(comparer->call, most * sizeof *found.items)};

    ARRAY_EACH (const struct saved_row, row, comparer->saved) {
        struct candidate *candidate = &found.items[found.count];

        *candidate = (struct candidate){.kernel = row->kernel, .saved = row};
        pairing_describe(comparer, candidate);
        found.count +=
            (!arch || !row->kernel->target[0] || inspect_target_is(row->kernel->target, arch)) &&
            (candidate->name->matches || occd_kernel_matches(row->kernel, pattern) > 0);
    }
    if (target)
        keep_loaded(comparer->call, &found, target);
    return found;
}

struct candidates comparer_list(struct comparer *comparer, enum side side, const char *target)
{
    struct occd_search search = comparer->search;
    struct call *call = comparer->call;
    struct occd_listing *listing;

    if (!comparer->builds[side])
        return list_saved(comparer, target);
    search.device_target = target;
    call_check_code(call,
                    occd_list_kernels(comparer->builds[side], &search, &listing, &call->inner));
    call_own(call, listing);
    if (listing->failures[0])
        call_fail(call, PROTO_INVALID, "%s%s", side == OLD ? "`baseline` " : "",
                  listing->failures[0]);
    struct candidate *items = call_new(call, listing->count * sizeof *items);
    for (size_t i = 0; i < listing->count; i++) {
        items[i].kernel = listing->kernels[i];
        pairing_describe(comparer, &items[i]);
    }
    return (struct candidates){items, listing->count, listing->unfinished};
}
