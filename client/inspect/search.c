/* Chooses the images that a search needs, and gathers their kernels. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/decode_pool.h"
#include "client/inspect/target.h"

#define MOST_TARGETS 64

static bool may_be_for(const struct inspect_image *image, const char *arch)
{
    if (!image->target[0])
        return (inspect_vendor(image) == PROTO_NVIDIA) == (proto_parse_sm(arch).number != 0);
    /* Until it is decoded, a bare cubin may not show its suffix. */
    return inspect_target_is(image->target, arch) ||
           (!image->decoded && inspect_target_is(arch, image->target));
}

/* 0 for an image that the search has no use for. */
static int rank_for(const struct inspect_collection *collection, const struct inspect_image *image,
                    const struct inspect_search *search)
{
    if (inspect_has_failed(collection, image) || (search->arch && !may_be_for(image, search->arch)))
        return 0;
    return search->device ? inspect_rank(image, search->device) : 1;
}

static void choose_images(struct inspect_collection *collection,
                          const struct inspect_search *search, struct inspect_found *found)
{
    struct inspect_image *images = ARRAY_ITEMS(struct inspect_image, collection->images);
    size_t count = ARRAY_COUNT(struct inspect_image, collection->images);

    for (size_t first = 0, end; first < count; first = end) {
        int best = 0;
        bool finished = false;
        for (end = first; end < count && images[end].group == images[first].group; end++)
            best = (int)inspect_max(best, rank_for(collection, &images[end], search));
        for (size_t i = first; i < end; i++) {
            images[i].wanted = best && rank_for(collection, &images[i], search) == best;
            finished = finished || (images[i].wanted && !inspect_is_intermediate(&images[i]));
        }
        found->unfinished += best && !finished;
        if (!best && !inspect_has_failed(collection, &images[first]) && found->unsuited++ == 0)
            found->first_unsuited = &images[first];
    }
}

/* Whether the path is STEM.cubin or STEM.sm_90.cubin, beside `ptx` as STEM.ptx. */
static bool is_cubin_of(const char *path, const char *ptx)
{
    size_t stem = strlen(ptx) - strlen("ptx");

    return strncmp(path, ptx, stem) == 0 && !strchr(path + stem, '/') &&
           fnmatch("*.cubin", path, 0) == 0;
}

/* Compilers leave a cubin's PTX beside it. It is that cubin's source, and no second copy. */
static void set_sources_aside(struct inspect_collection *collection, struct inspect_found *found)
{
    struct inspect_image *images = ARRAY_ITEMS(struct inspect_image, collection->images);
    size_t count = ARRAY_COUNT(struct inspect_image, collection->images);

    for (struct inspect_image *ptx = images; ptx < images + count; ptx++) {
        if (!ptx->wanted || ptx->form != INSPECT_PTX || fnmatch("*.ptx", ptx->origin, 0) != 0)
            continue;
        for (size_t i = 0; i < count && ptx->wanted; i++)
            ptx->wanted = !(images[i].wanted && images[i].form == INSPECT_CUBIN &&
                            is_cubin_of(images[i].origin, ptx->origin));
        found->unfinished -= !ptx->wanted;
    }
}

static void set_unread_aside(struct inspect_collection *collection,
                             const struct inspect_search *search, struct inspect_found *found)
{
    for (size_t i = 0; i < ARRAY_COUNT(struct inspect_image, collection->images); i++) {
        struct inspect_image *image = &ARRAY_ITEMS(struct inspect_image, collection->images)[i];
        if (!image->wanted || !inspect_is_intermediate(image) ||
            (image->form == INSPECT_PTX && search->ptx))
            continue;
        image->wanted = false;
        if (found->unread++ == 0)
            found->first_unread = image;
    }
}

/* Equal for the copies of one kernel from before and after its device link. */
static int compare_identity(const void *left, const void *right)
{
    const struct inspect_kernel *one = *(const struct inspect_kernel *const *)left;
    const struct inspect_kernel *other = *(const struct inspect_kernel *const *)right;

    if (one->image->file != other->image->file)
        return one->image->file < other->image->file ? -1 : 1;
    int order = strcmp(one->name->symbol, other->name->symbol);
    return order ? order : strcmp(one->image->target, other->image->target);
}

/* An archive holds a kernel twice: in its object, and in the object of the device link. */
static int drop_superseded(struct inspect_found *found, struct proto_error *error)
{
    const struct inspect_kernel **linked = malloc((found->count + 1) * sizeof(void *));
    size_t linked_count = 0, kept = 0;

    if (!linked)
        return proto_no_memory(error);
    for (size_t i = 0; i < found->count; i++)
        if (found->kernels[i]->image->linkage != INSPECT_PRELINK &&
            !inspect_is_log(found->kernels[i]->image))
            linked[linked_count++] = found->kernels[i];
    if (linked_count < found->count)
        qsort(linked, linked_count, sizeof(void *), compare_identity);
    for (size_t i = 0; i < found->count; i++)
        if (found->kernels[i]->image->linkage != INSPECT_PRELINK ||
            !bsearch(&found->kernels[i], linked, linked_count, sizeof(void *), compare_identity))
            found->kernels[kept++] = found->kernels[i];
    found->count = kept;
    free(linked);
    return 0;
}

static int gather(struct inspect_collection *collection, struct inspect_found *found,
                  struct proto_error *error)
{
    struct inspect_image *images = ARRAY_ITEMS(struct inspect_image, collection->images);
    size_t count = ARRAY_COUNT(struct inspect_image, collection->images), total = 0;

    for (size_t i = 0; i < count; i++)
        total += images[i].wanted ? images[i].kernel_count : 0;
    if (!(found->kernels = calloc(total + 1, sizeof(void *))))
        return proto_no_memory(error);
    for (size_t i = 0; i < count && found->count < total; i++) {
        for (size_t k = 0; images[i].wanted && k < images[i].kernel_count; k++) {
            images[i].kernels[k].image = &images[i];
            found->kernels[found->count++] = &images[i].kernels[k];
        }
    }
    return drop_superseded(found, error);
}

int inspect_find(struct inspect_collection *collection, const struct inspect_search *search,
                 struct inspect_found *found, struct proto_error *error)
{
    /* Decoding may narrow a target, or show an image to be bitcode or its file to be corrupt. */
    for (int pass = 0; pass < 2; pass++) {
        *found = (struct inspect_found){0};
        choose_images(collection, search, found);
        if (search->device && search->ptx)
            set_sources_aside(collection, found);
        set_unread_aside(collection, search, found);
        inspect_decode_wanted(collection, search);
    }
    return gather(collection, found, error);
}

int inspect_fail_no_match(const struct inspect_collection *collection, const char *pattern,
                          struct proto_error *error)
{
    struct inspect_guess guess = {0};

    for (size_t i = 0; i < INSPECT_MAX_THREADS; i++)
        inspect_guess_name(&collection->readers[i].names, &guess);
    if (guess.name[0])
        return proto_fail(error, PROTO_INVALID, "no kernel matches '%s'; the nearest name is '%s'",
                          pattern, guess.name);
    return proto_fail(error, PROTO_INVALID, "no kernel matches '%s': occ inspect lists them",
                      pattern);
}

struct target_list {
    char names[MOST_TARGETS][PROTO_TARGET_SIZE + 8];
    size_t count;
};

static void add_target(struct target_list *list, const struct inspect_image *image)
{
    char *name = list->names[list->count];

    snprintf(name, sizeof list->names[0], "%s%s",
             image->target[0] ? image->target : proto_vendor_names[inspect_vendor(image)],
             image->form == INSPECT_PTX       ? " (PTX)"
             : inspect_is_intermediate(image) ? " (IR)"
                                              : "");
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return;
    list->count++;
}

static int compare_names(const void *one, const void *other)
{
    return strverscmp(one, other);
}

void inspect_list_targets(const struct inspect_collection *collection,
                          const struct inspect_found *found, char *text, size_t size)
{
    struct target_list list = {.count = 0};
    size_t count, used = 0;
    const struct inspect_image *images = inspect_images(collection, &count);

    for (size_t i = 0; i < (found ? found->count : count) && list.count < MOST_TARGETS; i++)
        add_target(&list, found ? found->kernels[i]->image : &images[i]);
    qsort(list.names, list.count, sizeof list.names[0], compare_names);
    text[0] = '\0';
    for (size_t i = 0; i < list.count && used < size; i++)
        used += snprintf(text + used, size - used, "%s%s", i ? ", " : "", list.names[i]);
}
